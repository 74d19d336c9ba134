"""What the guard adds to `import torch`, beside LD_DEBUG and sotruss."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import Variant, added_ms, arguments, guarded_env, interleave, log_bytes, plain_env, ratio_text

IMPORT = "import torch"


def variants(argv: list[str], options: argparse.Namespace, output: Path, peers: bool) -> list[Variant]:
    result = [Variant("unguarded", argv, plain_env())]
    for detail in options.details:
        result.append(Variant(detail, argv, guarded_env(options.build, output, TORCHGUARD_DETAIL=detail)))
    if peers:
        debug = {"LD_DEBUG": "libs,bindings", "LD_DEBUG_OUTPUT": str(output / "debug")}
        result.append(Variant("LD_DEBUG", argv, {**plain_env(), **debug}))
        if sotruss := shutil.which("sotruss"):
            result.append(
                Variant("sotruss", [sotruss, "-o", str(output / "calls"), "--", *argv], plain_env())
            )
    return result


def native_loads(log: Path) -> str:
    """A program that makes the import's successful loads by path, and nothing else."""
    records = [json.loads(line) for line in log.read_text().splitlines()]
    loaded = {r["load"] for r in records if r["type"] == "result" and "object" in r}
    opens = [r for r in records if r["type"] == "open" and r["id"] in loaded and "/" in r.get("name", "")]
    loads = [(r["name"], r["flags"]) for r in opens]
    return (
        f"import _ctypes, os\nfor name, flags in {loads!r}:\n  _ctypes.dlopen(name, flags); os.write(3, b'|')"
    )


def loader_phases(python: str, program: str) -> dict[str, float]:
    """Milliseconds by phase, from when LD_DEBUG's lines arrive through a pipe."""
    script = program.replace("os.write(3, b'|')", "os.write(2, b'returned\\n')")
    marks = {
        b"dynamically loaded": "search and map",
        b"relocation processing": "relocation",
        b"calling init": "constructors",
        b"returned": "",
    }
    spent: dict[str, float] = {}
    phase, since = "", 0.0
    env = {**plain_env(), "LD_DEBUG": "files,reloc"}
    with subprocess.Popen([python, "-c", script], env=env, stderr=subprocess.PIPE) as child:
        started = False
        for line in child.stderr or []:
            started = started or b"returned" in line
            for mark, name in marks.items():
                if started and mark in line:
                    now = time.perf_counter()
                    spent[phase] = spent.get(phase, 0) + 1000 * (now - since)
                    phase, since = name, now
    del spent[""]
    return spent


def count(tool: list[str], pattern: str, variant: Variant) -> int:
    settings = [f"{name}={value}" for name, value in variant.env.items()]
    command = [*tool, "env", "PYTHONHASHSEED=0", *settings, *variant.argv]
    text = subprocess.run(command, capture_output=True, text=True, check=True, env=plain_env()).stderr
    return int(re.findall(pattern, text)[-1].replace(",", ""))


def print_counts(whole: list[Variant], instructions: bool) -> None:
    counters = [("system calls", ["strace", "-fc", "-Ucalls,name"], r"(\d+) total")]
    if instructions:
        valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]
        counters.append(
            ("instructions", [*valgrind, "--cachegrind-out-file=/dev/null"], r"I\s+refs:\s+([\d,]+)")
        )
    for name, tool, pattern in counters:
        counts = [count(tool, pattern, variant) for variant in whole]
        print(f"{name}:", ", ".join(f"{v.name} {n:,} ({n / counts[0]:.4f})" for v, n in zip(whole, counts)))


def main() -> None:
    parser = arguments(__doc__, rounds=30)
    parser.add_argument("--details", nargs="+", default=["brief", "libraries", "symbols", "all"])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--instructions", action="store_true", help="also count them with valgrind (slow)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        output = Path(name) / "output"
        argv = [options.python, "-c", IMPORT]
        Variant("sample", argv, guarded_env(options.build, output)).run()
        print(f"default log: {log_bytes(output) / 1e6:.2f} MB")
        program = native_loads(max(output.glob("*.jsonl"), key=lambda path: path.stat().st_size))

        whole = variants(argv, options, output, not options.no_peers)
        interleave(whole, options.rounds, output)
        import_ms = 1000 * statistics.median(whole[0].seconds)
        print(f"whole import: {import_ms:.0f} ms unguarded, {options.rounds} rounds")
        for variant in whole[1:]:
            memory = (statistics.median(variant.peak_kb) - statistics.median(whole[0].peak_kb)) / 1024
            print(f"  {variant.name:10} ratio {ratio_text(variant, whole[0])}, peak memory {memory:+.1f} MB")

        quiet = program.replace("; os.write(3, b'|')", "; pass") + "\nos._exit(0)"
        native = variants([options.python, "-S", "-c", quiet], options, output, peers=False)
        interleave(native, 2 * options.rounds, output)
        print(f"native loads alone: {1000 * statistics.median(native[0].seconds):.0f} ms unguarded")
        for variant in native[1:]:
            middle, low, high = added_ms(variant, native[0])
            print(
                f"  {variant.name:10} {middle:+.1f} ms ({low:+.1f} to {high:+.1f}), {middle / import_ms:.1%} of the import"
            )

        runs = [loader_phases(options.python, program) for _ in range(5)]
        for phase in runs[0]:
            spent = statistics.median(run[phase] for run in runs)
            print(f"loader's {phase}: {spent:.0f} ms, {spent / import_ms:.0%} of the import")
        print_counts(whole[: 1 + len(options.details)], options.instructions)


if __name__ == "__main__":
    main()
