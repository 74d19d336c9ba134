"""Shared by the benchmarks that install real packages. They need uv and micromamba on PATH."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

STACKS = {
    "2.16": "torch==2.16.0 torchvision==0.29.2 torchaudio==2.11.1 scikit-learn opencv-python-headless pyarrow",
    "2.8": "torch==2.8.0 torchvision==0.23.0 torchaudio==2.8.0",
    "conda": "pytorch-cpu=2.10 torchvision pip",
}


def quietly(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True)


def create(directory: Path, source: str, packages: Sequence[str], base: str) -> Path:
    """Returns the interpreter of an environment from `pypi` or `conda`. One that is complete is used again."""
    if not (directory / ".complete").exists():
        shutil.rmtree(directory, ignore_errors=True)
        if source == "conda":
            channel = ["--override-channels", "-c", "conda-forge"]
            quietly("micromamba", "create", "-y", "-p", directory, *channel, "python=3.12", *packages)
        else:
            quietly("uv", "venv", "--seed", "--python", base, directory)
            quietly("uv", "pip", "install", "--python", directory, "--only-binary", ":all:", *packages)
        (directory / ".complete").touch()
    return directory / "bin/python"


def copy_of(stack: str, directory: Path, base: str) -> Path:
    """Returns the interpreter of a new copy of a stack, whose files are hard links. It replaces the last copy."""
    original, copy = directory / stack, directory / "copy/env"
    python = create(original, "conda" if stack == "conda" else "pypi", STACKS[stack].split(), base)
    if not (original / ".compiled").exists():
        quietly(python, "-c", "import torchvision, pip._internal.commands.install")
        (original / ".compiled").touch()
    shutil.rmtree(copy.parent, ignore_errors=True)
    copy.parent.mkdir()
    quietly("cp", "-al", original, copy)
    if stack == "conda":  # conda writes into these
        shutil.rmtree(copy / "conda-meta")
        shutil.copytree(original / "conda-meta", copy / "conda-meta")
    return copy / "bin/python"


def import_error(python: Path, module: str) -> str:
    """What a failing import printed; empty if it works."""
    done = subprocess.run(
        [python, "-c", f"import {module}"], cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return (
        "" if done.returncode == 0 else done.stderr + ("killed by a signal" if done.returncode < 0 else " ")
    )
