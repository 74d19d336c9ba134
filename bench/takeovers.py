"""What the analysis of symbol clashes costs, on the log of a process that has TensorFlow and torch."""

from __future__ import annotations

import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import Variant, arguments, guarded_env, interleave, plain_env, ratio_text

IMPORTS = "import torch, triton, tensorflow"


def quiet(name: str, *command: object) -> Variant:
    script = '"$@" >/dev/null 2>&1; [ $? -le 1 ]'
    return Variant(name, ["/bin/sh", "-c", script, "sh", *map(str, command)], plain_env())


def main() -> None:
    options = arguments(__doc__, rounds=5).parse_args()
    tool = options.build.resolve() / "bin/torchguard"
    with tempfile.TemporaryDirectory() as logs:
        subprocess.run([options.python, "-c", IMPORTS], check=True, capture_output=True)
        crash = [str(tool), "run", "--", options.python, "-c", IMPORTS + ", os; os.kill(os.getpid(), 11)"]
        subprocess.run(crash, env=guarded_env(options.build, Path(logs)), capture_output=True)
        variants = [
            quiet("The imports themselves", options.python, "-c", IMPORTS),
            quiet("`explain`, after a crash", tool, "explain", logs),
            quiet("`symbols --takeovers`", tool, "symbols", "--takeovers", logs),
        ]
        interleave(variants, options.rounds)
    print("| | Median | Peak memory | Against the imports |\n|---|---|---|---|")
    for variant in variants:
        seconds, megabytes = statistics.median(variant.seconds), max(variant.peak_kb) / 1024
        print(
            f"| {variant.name} | {seconds:.2f} s | {megabytes:.0f} MB | {ratio_text(variant, variants[0])} |"
        )


if __name__ == "__main__":
    main()
