"""Shared by the benchmarks that install real packages. They need uv and micromamba on PATH."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path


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


def import_error(python: Path, module: str) -> str:
    """What a failing import printed; empty if it works."""
    done = subprocess.run(
        [python, "-c", f"import {module}"], cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return "" if done.returncode == 0 else done.stderr + ("killed by a signal" if done.returncode < 0 else " ")
