"""Breaks real pip and conda environments as people do, applies a fix, and counts those that work again.

The fix is the first that `doctor` prints, or with --repair, `repair --yes`. It is harmful if it changes
torch's release, or if a scan then has an error that it did not have. This needs uv and micromamba on PATH,
and 15 GB.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from environments import copy_of
from measure import ROOT, arguments

NMS = "import torch, torchvision; torchvision.ops.nms(torch.rand(2, 4), torch.rand(2), 0.5)"
WHEEL = "$PIP download --no-deps --only-binary=:all: -d $T"
# As another machine's site-packages would be, if it were copied.
UNPACK = "for f in $T/*.whl; do python -m zipfile -e $f $SITE; done"
CONDA = "micromamba -y -p $ENV"


@dataclass
class Breakage:
    name: str
    base: str
    script: str  # for bash; see `settings`
    module: str
    check: str = ""  # default: import the module
    variables: dict[str, str] = field(default_factory=dict)


def release(base: str, requirement: str, module: str, check: str = "") -> Breakage:
    return Breakage(requirement, base, f"$PIP install --no-deps {requirement}", module, check)


def beside(healthy: str, requirement: str, module: str) -> Breakage:
    """A package is installed with what it needs, and then one release is replaced."""
    return Breakage(
        requirement, "2.16", f"$PIP install {healthy}; $PIP install --no-deps {requirement}", module
    )


BREAKAGES = [
    release("2.16", "torchvision==0.23.0", "torchvision", NMS),
    release("2.16", "torchaudio==2.8.0", "torchaudio"),
    release("2.16", "nvidia-nccl-cu12==2.21.5", "torch"),
    release("2.16", "nvidia-nccl-cu13==2.27.7", "torch"),
    release("2.16", "pyarrow==14.0.2", "pyarrow"),
    release("2.16", "opencv-python-headless==4.8.1.78", "cv2"),
    release("2.16", "scikit-learn==1.3.0", "sklearn"),
    Breakage("a CUDA wheel removed", "2.16", "$PIP uninstall -y nvidia-cusparselt-cu13", "torch"),
    Breakage("a bundled library lost", "2.16", "rm $SITE/pillow.libs/libtiff*", "PIL.Image"),
    Breakage(
        "a module cut short",
        "2.16",
        "f=$(echo $SITE/cv2/cv2*.so); head -c 99999 $f >$T/f; mv $T/f $f",
        "cv2",
    ),
    Breakage(
        "a wheel for aarch64",
        "2.16",
        f"{WHEEL} --platform manylinux2014_aarch64 safetensors==0.5.3; {UNPACK}",
        "safetensors",
    ),
    Breakage(
        "a wheel for Python 3.9", "2.16", f"{WHEEL} --python-version 3.9 regex==2024.11.6; {UNPACK}", "regex"
    ),
    Breakage(
        "pip interrupted",
        "2.16",
        "cd $SITE; for f in torchvision*; do mv $f '~'${f#t}; done; mkdir torchvision;"
        "cp '~orchvision'/*.py torchvision",
        "torchvision",
        NMS,
    ),
    Breakage(
        "an old torchvision on PYTHONPATH",
        "2.16",
        "$PIP install --no-deps --target $T/old torchvision==0.23.0",
        "torchvision",
        NMS,
        {"PYTHONPATH": "old"},
    ),
    release("2.8", "torchvision==0.29.2", "torchvision", NMS),
    release("2.8", "torchaudio==2.11.0", "torchaudio"),
    release("2.8", "torchao==0.18.0", "torchao"),
    release("2.8", "fbgemm-gpu-cpu==1.9.0", "fbgemm_gpu"),
    release("2.8", "nvidia-nvjitlink-cu12==12.1.105", "torch"),
    release("2.8", "nvidia-nccl-cu12==2.21.5", "torch"),
    Breakage(
        "pip's torchvision over conda's",
        "conda",
        "$PIP install --no-deps torchvision==0.23.0",
        "torchvision",
        NMS,
    ),
    Breakage("a dependency removed by force", "conda", f"{CONDA} remove --force libprotobuf", "torch"),
    Breakage(
        "a dependency of another release",
        "conda",
        f"{CONDA} remove --force libabseil; {CONDA} install --no-deps -c conda-forge libabseil=20240722",
        "torch",
    ),
    Breakage(
        "a file damaged in conda's cache too",
        "conda",
        f"{CONDA} install -c conda-forge cytoolz; truncate -s 5000 $SITE/cytoolz/itertoolz*.so",
        "cytoolz",
    ),
    Breakage(
        "an old torchvision in the user site",
        "conda",
        "$PIP install --no-deps --ignore-installed --user torchvision==0.23.0",
        "torchvision",
        NMS,
    ),
]

# In most of these no load fails.
BEYOND_THE_LOADER = [
    beside("pandas==2.2.3", "pandas==2.0.3", "pandas"),
    beside("matplotlib==3.9.2", "matplotlib==3.7.1", "matplotlib.pyplot"),
    release("2.16", "numpy==1.23.5", "sklearn"),
    beside("numba", "llvmlite==0.41.1", "numba"),
    beside("transformers==4.46.3", "tokenizers==0.15.2", "transformers"),
    beside("pydantic==2.9.2", "pydantic-core==2.14.6", "pydantic.main"),
    release("2.16", "typing-extensions==4.5.0", "torch"),
    Breakage("sympy removed", "2.16", "$PIP uninstall -y sympy", "torchvision", NMS),
    Breakage(
        "two companions left behind",
        "2.16",
        "$PIP install --no-deps torchvision==0.23.0 torchaudio==2.8.0",
        "torchvision torchaudio",
        f"{NMS}; import torchaudio",
    ),
    Breakage(
        "an old scipy copied over the new",
        "2.16",
        "$PIP install --no-deps --target $T/old scipy==1.13.1; cp -r --remove-destination $T/old/* $SITE",
        "scipy.stats",
    ),
    Breakage(
        "Pillow's sources from another release",
        "2.16",
        "$PIP install --no-deps --target $T/old pillow==9.5.0; cp --remove-destination $T/old/PIL/*.py $SITE/PIL",
        "PIL.Image",
    ),
    Breakage(
        "one of two OpenCV wheels uninstalled",
        "2.16",
        "$PIP install --no-deps opencv-python; $PIP uninstall -y opencv-python",
        "cv2",
        "import cv2; cv2.imread",
    ),
]


class BrokenCopy:
    def __init__(self, breakage: Breakage, directory: Path, tool: Path, base_python: str) -> None:
        self.tool = tool
        self.python = copy_of(breakage.base, directory, base_python)
        self.prefix = self.python.parents[1]
        self.env = {**os.environ, "PYTHONUSERBASE": str(self.prefix.parent / "user")}
        settings = {
            "ENV": self.prefix,
            "SITE": next(self.prefix.glob("lib/python3.*/site-packages")).resolve(),
            "T": self.prefix.parent,
            "PIP": f"{self.python} -m pip",
            "PATH": f"{self.python.parent}:{os.environ['PATH']}",
        }
        variables = {**self.env, **{name: str(value) for name, value in settings.items()}}
        subprocess.run(["bash", "-ec", breakage.script], env=variables, check=True, capture_output=True)
        self.env.update({name: str(self.prefix.parent / path) for name, path in breakage.variables.items()})

    def run(self, *command: object) -> subprocess.CompletedProcess[str]:
        words = [str(word) for word in command]
        return subprocess.run(
            words, env=self.env, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def report(self, command: str, *words: str) -> dict[str, Any]:
        done = self.run(self.tool, command, "--format", "json", "--python", self.python, *words)
        return dict(json.loads(done.stdout or "{}"))

    def state(self) -> tuple[str, set[str]]:
        """Its torch, and the packages that have errors."""
        report = self.report("scan")
        errors = {f["package"].split()[0] for f in report["findings"] if f["severity"] == "error"}
        return report["environments"][0]["torch"], errors

    def apply(self, fix: dict[str, Any]) -> str:
        for name, value in fix.get("env", {}).items():
            self.env.pop(name, None) if value is None else self.env.update({name: value})
        if fix.get("command"):
            self.run(*fix["command"])
        return str(fix.get("text", "no fix"))

    def alarms(self, module: str) -> list[dict[str, Any]]:
        return [f for f in self.report("doctor", *module.split())["findings"] if f["severity"] != "note"]

    def first_fix(self, alarms: list[dict[str, Any]]) -> str:
        return self.apply(alarms[0]["fixes"][0] if alarms and alarms[0]["fixes"] else {})

    def repair(self, module: str) -> str:
        """A variable that only the user can change is set as it is printed."""
        report = self.report("repair", "--yes", *module.split())
        if report.get("plan") and not report["applied"] and all(fix["env"] for fix in report["plan"]):
            return "; ".join(self.apply(fix) for fix in report["plan"])
        return "; ".join([*report.get("changes", []), report.get("verdict", "no report")])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--repair", action="store_true")
    parser.add_argument("--beyond", action="store_true", help="only those beyond the loader")
    parser.add_argument("--directory", type=Path, default=ROOT / "build/breakages")
    parser.add_argument("only", nargs="*", help="parts of the names of those to run")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for breakage in BEYOND_THE_LOADER if options.beyond else BREAKAGES + BEYOND_THE_LOADER:
        if options.only and not any(part in breakage.name for part in options.only):
            continue
        broken = BrokenCopy(
            breakage, options.directory, options.build.resolve() / "bin/torchguard", options.python
        )
        check = [broken.python, "-c", breakage.check or f"import {breakage.module}"]
        result, fix = "not broken", ""
        if broken.run(*check).returncode != 0:
            torch, errors = broken.state()
            alarms = broken.alarms(breakage.module)
            fix = broken.repair(breakage.module) if options.repair else broken.first_fix(alarms)
            fix += "".join(
                f"\n  {alarm['severity']}[{alarm['code']}]: {alarm['summary']}" for alarm in alarms
            )
            torch_after, errors_after = broken.state()
            is_harmful = torch_after != torch or not errors_after <= errors
            result = (
                "harmful" if is_harmful else "fixed" if broken.run(*check).returncode == 0 else "not fixed"
            )
        counts[result] += 1
        print(f"{result}: {breakage.name} ({breakage.base}): {fix}", flush=True)
    shutil.rmtree(options.directory / "copy", ignore_errors=True)
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
