"""Shared by the benchmarks: variants, interleaved timing, and ratios with their spread."""

from __future__ import annotations

import argparse
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Variant:
    name: str
    argv: Sequence[str]
    env: Mapping[str, str]
    seconds: list[float] = field(default_factory=list)
    peak_kb: list[int] = field(default_factory=list)

    def run(self) -> None:
        start = time.perf_counter()
        pid = os.posix_spawn(self.argv[0], list(self.argv), self.env)
        _, status, usage = os.wait4(pid, 0)
        self.seconds.append(time.perf_counter() - start)
        self.peak_kb.append(usage.ru_maxrss)
        if status != 0:
            raise SystemExit(f"{self.name} failed: {self.argv}")


def arguments(description: str | None, rounds: int | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="holds lib/ and bin/")
    parser.add_argument("--python", default="/usr/bin/python3", help="an interpreter that has torch")
    if rounds is not None:
        parser.add_argument("--rounds", type=int, default=rounds)
    return parser


def plain_env() -> dict[str, str]:
    return {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}


def guarded_env(build: Path, logs: Path, **more: str) -> dict[str, str]:
    shim = str(build.resolve() / "lib/libtorchguard.so")
    return {**plain_env(), "LD_PRELOAD": shim, "TORCHGUARD_LOG_DIR": str(logs), **more}


def interleave(variants: Sequence[Variant], rounds: int, scratch: Path | None = None) -> None:
    """Runs each variant once a round, in random order, after one round that is not counted."""
    shuffler = random.Random(1)
    for _ in range(rounds + 1):
        for variant in shuffler.sample(list(variants), len(variants)):
            variant.run()
        if scratch is not None:
            shutil.rmtree(scratch)
            scratch.mkdir()
    for variant in variants:
        del variant.seconds[0]


def median_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The median and its 95% bootstrap interval."""
    sampler = random.Random(1)
    medians = sorted(statistics.median(sampler.choices(values, k=len(values))) for _ in range(1000))
    return statistics.median(values), medians[25], medians[974]


def ratio_text(variant: Variant, baseline: Variant) -> str:
    pairs = zip(variant.seconds, baseline.seconds)
    return "{:.3f} ({:.3f} to {:.3f})".format(*median_with_interval([a / b for a, b in pairs]))


def added_ms(variant: Variant, baseline: Variant) -> tuple[float, float, float]:
    return median_with_interval([1000 * (a - b) for a, b in zip(variant.seconds, baseline.seconds)])


def compile_c(target: Path, source: str, *flags: object) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-O1", "-x", "c", "-", "-x", "none", "-o", target, *flags]
    subprocess.run([str(part) for part in command], input=source.encode(), check=True)
    return target


def log_bytes(directory: Path) -> int:
    return max(path.stat().st_size for path in directory.glob("*.jsonl"))
