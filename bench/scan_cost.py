"""`torchguard scan` against a loop of ldd over the same files, and on ten times as many files."""

from __future__ import annotations

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Variant, arguments, compile_c, interleave, plain_env, ratio_text

# ldd and scan both exit with 1 for what they find.
SCAN = '"$0" scan --python "$1" >/dev/null; [ $? -le 1 ]'
LDD_LOOP = 'while IFS= read -r file; do ldd "$file"; done <"$0" >/dev/null 2>&1; true'
MODULE = "int f(void); void* PyInit__C(void) { return (void*)(long)f(); }"


def scan(name: str, tool: Path, python: object) -> Variant:
    return Variant(name, ["/bin/sh", "-c", SCAN, str(tool), str(python)], plain_env())


def row(variant: Variant, baseline: Variant) -> str:
    seconds, megabytes = statistics.median(variant.seconds), max(variant.peak_kb) / 1024
    return f"| {variant.name} | {seconds:.2f} s | {megabytes:.0f} MB | {ratio_text(variant, baseline)} |"


def against_ldd(tool: Path, python: str, scratch: Path) -> list[Variant]:
    command = [str(tool), "scan", "--format", "json", "--python", python]
    report = json.loads(subprocess.run(command, env=plain_env(), stdout=subprocess.PIPE).stdout)
    files = [Path(file["path"]) for file in report["files"]]
    (scratch / "files").write_text("".join(f"{file}\n" for file in files))
    size = sum(file.stat().st_size for file in files if file.exists()) / 1e9
    return [
        Variant("a loop of `ldd`", ["/bin/sh", "-c", LDD_LOOP, str(scratch / "files")], plain_env()),
        scan(f"`scan`: {len(files):,} files, {size:.1f} GB", tool, python),
    ]


def environment_of(packages: int, scratch: Path) -> Path:
    """Each package is a wheel of one module and the library that it needs."""
    prefix = scratch / f"env{packages}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    site = next(prefix.glob("lib/*/site-packages"))
    library = compile_c(scratch / "libf.so", "int f(void) { return 0; }", "-shared", "-Wl,-soname,libf.so")
    module = compile_c(scratch / "_C.so", MODULE, "-shared", "-fPIC", library, "-Wl,-rpath,$ORIGIN")
    for name in (f"package{number}" for number in range(packages)):
        info = site / f"{name}-1.0.dist-info"
        info.mkdir()
        (site / name).mkdir()
        (site / name / "__init__.py").write_text("from . import _C\n")
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "INSTALLER").write_text("pip\n")
        copies = [Path(shutil.copy(file, site / name)) for file in (library, module)]
        (info / "RECORD").write_text("".join(f"{name}/{c.name},,{c.stat().st_size}\n" for c in copies))
    return prefix


def main() -> None:
    options = arguments(__doc__, rounds=5).parse_args()
    tool = options.build.resolve() / "bin/torchguard"
    print("| | Median | Peak memory | Against the first of its pair |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        growth = [
            scan(f"`scan`: {2 * count:,} small files", tool, environment_of(count, scratch))
            for count in (275, 2750)
        ]
        for pair in (against_ldd(tool, options.python, scratch), growth):
            interleave(pair, options.rounds)
            print(row(pair[0], pair[0]), row(pair[1], pair[0]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
