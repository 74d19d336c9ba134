"""Compares scan's verdict on each extension module of an environment with what importing it does.

Prints one row of the table in docs/scan.md, and each disagreement on standard error.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import arguments

# Imports a package once, and then each of its modules in a process of its own.
IMPORTER = """
import importlib, json, os, signal, sys, traceback
report = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
def error_of(name):
    try:
        importlib.import_module(name)
    except BaseException:
        return traceback.format_exc()
    return ""
of_package = error_of(sys.argv[1])
for name in sys.argv[2:]:
    if os.fork() == 0:
        signal.alarm(600)
        print(json.dumps([name, of_package or error_of(name)]), file=report)
        os._exit(0)
    os.wait()
"""
LOADER_ERROR = re.compile(
    r"cannot open shared object file|undefined symbol|version `.*' not found|static TLS|file too short"
    r"|invalid ELF header|wrong ELF class|executable stack|ELF load command|killed by a signal"
    r"|(?i:(find|found|load|locate)[^\n]{0,60}(librar|lib[a-z])|library[^\n]{0,40}not found)"
)
COLUMNS = ["both load", "both fail", "stopped by a reported fault", "Python error", "missed", "false alarm"]


@dataclass
class Module:
    name: str
    path: str
    loads: bool


def dotted_name(path: str) -> str:
    below = re.split(r"/(?:site-packages|dist-packages|lib-dynload)/", path)[-1]
    return ".".join([*Path(below).parts[:-1], Path(below).name.split(".")[0]])


def import_errors(python: list[str], modules: list[Module]) -> dict[str, str]:
    by_package = defaultdict(list)
    for module in modules:
        by_package[module.name.split(".")[0]].append(module.name)
    errors = {module.name: "killed by a signal" for module in modules}
    for package, names in by_package.items():
        command = [*python, "-c", IMPORTER, package, *names]
        done = subprocess.run(command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True)
        errors.update(json.loads(line) for line in done.stdout.splitlines())
    return errors


def column_of(module: Module, error: str, alarms: list[dict[str, Any]]) -> str:
    if not error:
        return "both load" if module.loads else "false alarm"
    if not module.loads:
        return "both fail"
    # Such a module could load, but its package first imports one that cannot.
    named = [os.path.basename(path) for alarm in alarms for path in (alarm["culprit"], *alarm["affects"])]
    if any(name in error for name in named):
        return "stopped by a reported fault"
    return "missed" if LOADER_ERROR.search(error) else "Python error"


def compare(tool: Path, python: str, root: str | None = None, launcher: str = "") -> Counter[str]:
    command = [str(tool), "scan", "--format", "json", "--python", python, *(["--root", root] if root else [])]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    alarms = [finding for finding in report["findings"] if finding["severity"] != "note"]
    modules = [
        Module(dotted_name(file["path"]), file["path"], file["verdict"] == "loads")
        for file in report["files"]
        if file["role"] == "module"
    ]
    errors = import_errors(shlex.split(launcher) or [python], modules)
    counts = Counter(modules=len(modules), alarms=len(alarms))
    for module in modules:
        column = column_of(module, errors[module.name], alarms)
        counts[column] += 1
        if column in COLUMNS[3:]:
            print(f"{column}: {module.path}: {errors[module.name].strip()[-200:]!r}", file=sys.stderr)
    return counts


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--root", help="as for scan")
    parser.add_argument("--launcher", default="", help="starts that Python, as `chroot DIR python3` does")
    options = parser.parse_args()
    counts = compare(options.build / "bin/torchguard", options.python, options.root, options.launcher)
    columns = ["alarms", "modules", *COLUMNS]
    print("| " + " | ".join(columns) + " |")
    print("| " + " | ".join(str(counts[column]) for column in columns) + " |")


if __name__ == "__main__":
    main()
