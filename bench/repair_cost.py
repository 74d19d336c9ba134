"""Times `repair` of one mismatched extension of a CUDA stack, against installing the right release by hand.

By hand is `pip install` and an import. The installer's cache is warm for both. This needs uv on PATH.
"""

from __future__ import annotations

import statistics
import time
from pathlib import Path

from environments import copy_of, quietly
from measure import ROOT, arguments


def main() -> None:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--directory", type=Path, default=ROOT / "build/breakages")
    options = parser.parse_args()
    python = copy_of("2.16", options.directory, options.python)
    install = [python, "-m", "pip", "install", "--no-deps"]
    ways = {
        "by hand": [[*install, "torchvision==0.29.2"], [python, "-c", "import torchvision"]],
        "repair": [[options.build / "bin/torchguard", "repair", "--yes", "--python", python, "torchvision"]],
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(options.rounds):
        for name, commands in ways.items():
            quietly(*install, "torchvision==0.23.0")
            start = time.perf_counter()
            for command in commands:
                quietly(*command)
            seconds[name].append(time.perf_counter() - start)
    by_hand, repair = (statistics.median(seconds[name]) for name in ways)
    print(f"by hand {by_hand:.1f} s, repair {repair:.1f} s, ratio {repair / by_hand:.1f}")


if __name__ == "__main__":
    main()
