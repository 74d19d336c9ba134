"""Installs popular packages with native code, and compares scan's verdict on each with a real import.

It needs uv and micromamba on PATH. It prints one row of the table in docs/scan.md, and each disagreement
on standard error. The packages are in census.txt.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from environments import create, import_error
from measure import ROOT, arguments
from scan_agreement import LOADER_ERROR

COLUMNS = [
    "packages",
    "cannot be imported",
    "missed",
    "false errors",
    "true warnings",
    "false warnings",
    "NumPy 1",
]


def normal(name: str) -> str:
    return name.lower().replace("_", "-")


def is_true(python: Path, alarm: dict[str, Any], broken: set[str]) -> bool:
    """An error must be of a package that fails; a warning too, or else the module that it names must fail."""
    if normal(alarm["package"].split()[0]) in broken:
        return True
    named = [detail["text"] for detail in alarm["details"] if detail["label"] == "imported by"]
    # The package may have come as another's requirement.
    modules = [name.split()[0].replace("-", "_") for name in [*named, alarm["package"]]]
    return any(LOADER_ERROR.search(import_error(python, module)) for module in modules)


def judge(tool: Path, python: Path, packages: dict[str, str]) -> Counter[str]:
    scan = subprocess.run([tool, "scan", "--format", "json", "--python", python], stdout=subprocess.PIPE)
    alarms = [finding for finding in json.loads(scan.stdout)["findings"] if finding["severity"] != "note"]
    errors = {name: import_error(python, module) for name, module in packages.items()}
    broken = {normal(name) for name, error in errors.items() if error}
    counts = Counter(packages=len(packages))

    def disagree(column: str, text: str) -> None:
        counts[column] += 1
        print(f"{column}: {python.parents[1].name}: {text}", file=sys.stderr)

    for name, error in errors.items():
        if not error:
            continue
        if not LOADER_ERROR.search(error):
            disagree("Python error", f"{name}: {error.strip().splitlines()[-1][:200]}")
            continue
        counts["cannot be imported"] += 1
        if not any(normal(a["package"].split()[0]) == normal(name) or a["culprit"] in error for a in alarms):
            disagree("missed", f"{name}: {error.strip()[-200:]!r}")
    for alarm in alarms:
        # No import shows whether a module that was built with an old pybind11 misreads an array.
        if alarm["severity"] == "warning" and "pybind11 before 2.12" in alarm["text"]:
            disagree("NumPy 1", alarm["summary"])
        elif not is_true(python, alarm, broken):
            disagree(f"false {alarm['severity']}s", f"{alarm['package']}: {alarm['summary']}")
        elif alarm["severity"] == "warning":
            counts["true warnings"] += 1
    return counts


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--half", choices=["a", "b"], help="default: both")
    parser.add_argument("--directory", type=Path, default=ROOT / "build/census", help="for the environments")
    parser.add_argument("--keep", action="store_true", help="keep them for another run")
    options = parser.parse_args()
    text = (ROOT / "bench/census.txt").read_text()
    lines = [line.split() for line in text.splitlines() if line and not line.startswith("#")]
    counts: Counter[str] = Counter()
    for number, (source, *words) in enumerate(lines):
        if options.half not in (None, "ab"[number % 2]):
            continue
        packages = {word.split(":")[0]: word.split(":")[-1] for word in words}
        directory = options.directory / f"{number}-{source}"
        try:
            python = create(directory, source, list(packages), options.python)
        except subprocess.CalledProcessError as failure:
            print(f"not installed: {directory.name}: {failure.stderr.strip()[-400:]}", file=sys.stderr)
            continue
        counts += judge(options.build / "bin/torchguard", python, packages)
        if not options.keep:
            shutil.rmtree(directory)
    print("| " + " | ".join(COLUMNS) + " |")
    print("| " + " | ".join(str(counts[column]) for column in COLUMNS) + " |")


if __name__ == "__main__":
    main()
