"""How long the tool takes over the logs of a large job, and how much memory."""

from __future__ import annotations

import json
import os
import statistics
import tempfile
from pathlib import Path

from measure import Variant, arguments, guarded_env, interleave, plain_env


def write_job(sample: Path, job: Path, ranks: int) -> None:
    """Copies of one real log, each with its own rank, host and pid."""
    first, rest = sample.read_bytes().split(b"\n", 1)
    job.mkdir()
    for rank in range(ranks):
        process = {
            **json.loads(first),
            "rank": rank,
            "rank_from": "RANK",
            "world_size": ranks,
            "host": f"node{rank // 8:03}",
            "pid": 1000 + rank,
        }
        (job / f"{rank}.jsonl").write_bytes(json.dumps(process).encode() + b"\n" + rest)


def main() -> None:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--ranks", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        sample, job = Path(name) / "sample", Path(name) / "job"
        Variant("sample", [options.python, "-c", "import torch"], guarded_env(options.build, sample)).run()
        write_job(max(sample.iterdir(), key=os.path.getsize), job, options.ranks)
        tool = str(options.build.resolve() / "bin/torchguard")
        quietly = ["/bin/sh", "-c", 'exec "$@" >/dev/null', "sh"]
        variants = [Variant("cat", [*quietly, "cat", *map(str, job.iterdir())], plain_env())]
        variants += [
            Variant(command, [*quietly, tool, command, str(job)], plain_env())
            for command in ("diff", "check", "explain")
        ]
        interleave(variants, options.rounds)
        print(
            f"{options.ranks} logs, {sum(map(os.path.getsize, job.iterdir())) / 1e9:.2f} GB, in the page cache"
        )
        for variant in variants:
            seconds = statistics.median(variant.seconds)
            print(
                f"  {variant.name:8} {seconds:.2f} s ({seconds / statistics.median(variants[0].seconds):.1f} times cat), "
                f"at most {max(variant.peak_kb) / 1024:.0f} MB"
            )


if __name__ == "__main__":
    main()
