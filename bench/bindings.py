"""How well the logged bindings of `import torch` agree with LD_DEBUG=bindings."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from measure import Variant, arguments, guarded_env, plain_env

Binding = tuple[str, str, str]
HOOKED = {"dlopen", "dlmopen", "dlsym", "dlvsym", "dlclose", "dlerror"}  # these bind to the guard instead
real_path = functools.cache(os.path.realpath)


def reported(output: Path) -> set[Binding]:
    text = max(output.iterdir(), key=os.path.getsize).read_text()
    lines = re.findall(r"binding file (.*?) \[\d+\] to (.*?) \[\d+\]: \w+ symbol `(.*?)'", text)
    return {(real_path(user), symbol, real_path(provider)) for user, provider, symbol in lines}


def logged(build: Path, logs: Path) -> set[Binding]:
    log = max(logs.iterdir(), key=os.path.getsize)
    table = subprocess.check_output([build / "bin/torchguard", "symbols", "--format", "tsv", log], text=True)
    rows = (line.split("\t") for line in table.splitlines())
    return {(user, symbol, provider) for user, symbol, provider in rows}


def main() -> None:
    options = arguments(__doc__).parse_args()
    argv = [options.python, "-c", "import torch"]
    with tempfile.TemporaryDirectory() as debug, tempfile.TemporaryDirectory() as logs:
        Variant(
            "LD_DEBUG", argv, {**plain_env(), "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{debug}/out"}
        ).run()
        Variant("guarded", argv, guarded_env(options.build, Path(logs), TORCHGUARD_DETAIL="all")).run()
        truth, ours = reported(Path(debug)), logged(options.build, Path(logs))
    truth, ours = ({b for b in bindings if b[1] not in HOOKED} for bindings in (truth, ours))
    print(f"{len(truth):,} reported by the loader")
    for name, bindings in (("missed", truth - ours), ("invented", ours - truth)):
        print(
            f"{len(bindings)} {name} ({len(bindings) / len(truth):.3%}):",
            *sorted({b[1] for b in bindings})[:12],
        )


if __name__ == "__main__":
    main()
