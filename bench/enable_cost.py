"""What `enable` adds to each start of an interpreter, beside one bare start."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import Variant, added_ms, arguments, interleave, plain_env

ALLOWANCE_MS = 5
FIX = f'preload = "/usr/lib/{os.uname().machine}-linux-gnu/libjemalloc.so.2"\nstatic_tls = 8192\n'


def starts_of(name: str, python: str, prefix: Path, tool: Path | None = None, policy: str = "") -> Variant:
    """`python -c pass` in a new virtual environment."""
    subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
    if policy:
        (prefix / "etc").mkdir()
        (prefix / "etc/torchguard.toml").write_text("version = 1\n" + policy)
    if tool is not None:
        subprocess.run([tool, "enable", "--python", prefix], check=True, stdout=subprocess.DEVNULL)
    return Variant(name, [str(prefix / "bin/python"), "-c", "pass"], plain_env())


def main() -> None:
    options = arguments(__doc__, rounds=300).parse_args()
    tool = options.build.resolve() / "bin/torchguard"
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        bare = starts_of("bare", options.python, Path(name, "bare"))
        enabled = starts_of("enabled", options.python, Path(name, "enabled"), tool)
        fixed = starts_of("with jemalloc and static_tls", options.python, Path(name, "fixed"), tool, FIX)
        skipped = Variant("TORCHGUARD_MODE=off", enabled.argv, {**plain_env(), "TORCHGUARD_MODE": "off"})
        interleave([bare, enabled, fixed, skipped], options.rounds)
    start = 1000 * statistics.median(bare.seconds)
    print(f"bare start: {start:.1f} ms; the aim is to add at most {start + ALLOWANCE_MS:.1f} ms")
    for variant in (enabled, fixed, skipped):
        added, low, high = added_ms(variant, bare)
        print(f"{variant.name}: +{added:.1f} ms ({low:.1f} to {high:.1f}), {added / start:.2f} bare starts")


if __name__ == "__main__":
    main()
