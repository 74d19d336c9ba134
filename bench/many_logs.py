"""How long the tool takes over the logs of a large job, and how much memory."""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from measure import Variant, arguments, compile_c, guarded_env, interleave, plain_env

RANK = """
import ctypes, os, sys, torch
ctypes.CDLL(sys.argv[1])
if os.fork() == 0:
    import _sqlite3
    os._exit(0)
os.wait()
"""


@dataclass
class Reader(Variant):
    cpu_seconds: list[float] = field(default_factory=list)

    def run(self) -> None:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        super().run()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.cpu_seconds.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def copy_log(sample: bytes, job: Path, rank: int, number: int, options: argparse.Namespace) -> None:
    """A real log as that of another process, with its own rank, host, pid, run, threads and times."""
    first, rest = sample.split(b"\n", 1)
    process = json.loads(first)
    process.update(
        rank=rank, rank_from="RANK", world_size=options.ranks, host=f"node{rank // 8:04}", run=f"r{rank}"
    )
    process.update(pid=1000 + 100 * rank + number, parent=1000 + 100 * rank if number else 1)
    process["started"] += 10 * rank + number
    if "parent_log" in process:
        process["parent_log"] = f"{rank}-0.jsonl"
    if options.unlike:
        process["cwd"] = f"/scratch/{rank}"
        process["environment"]["TRITON_CACHE_DIR"] = f"/scratch/{rank}/triton"
        rest = rest.replace(b"/cache/kernel.so", b"/cache-%d/kernel.so" % rank)
    if options.all_different:
        process["environment"]["PATH"] += f":/scratch/{rank}/bin"
    rest = re.sub(
        rb'(,"time":|,"thread":)(\d+)', lambda found: b"%s%d" % (found[1], int(found[2]) + rank), rest
    )
    text = json.dumps(process, separators=(",", ":")).encode() + b"\n" + rest
    (job / f"{rank}-{number}.jsonl").write_bytes(text)


def main() -> None:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--workers", type=int, default=0, help="forked by each rank")
    parser.add_argument("--detail", default="symbols", help="TORCHGUARD_DETAIL")
    parser.add_argument("--unlike", action="store_true", help="each rank has its own directory and cache")
    parser.add_argument("--all-different", action="store_true", help="the worst case: each rank is diagnosed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        sample, job = Path(name) / "sample", Path(name) / "job"
        env = guarded_env(options.build, sample, TORCHGUARD_DETAIL=options.detail)
        kernel = compile_c(Path(name) / "cache/kernel.so", "int kernel;", "-shared")
        Variant("sample", [options.python, "-c", RANK, str(kernel)], env).run()
        leader, worker = (path.read_bytes() for path in sorted(sample.iterdir()))
        job.mkdir()
        for rank in range(options.ranks):
            for number in range(options.workers + 1):
                copy_log(worker if number else leader, job, rank, number, options)
        tool = str(options.build.resolve() / "bin/torchguard")
        cat = ["/bin/sh", "-c", 'cd "$1" && ls -U | xargs cat >/dev/null', "sh", str(job)]
        variants = [Reader("cat", cat, plain_env())]
        variants += [
            Reader(
                command, ["/bin/sh", "-c", 'exec "$@" >/dev/null', "sh", tool, command, str(job)], plain_env()
            )
            for command in ("diff", "check", "explain")
        ]
        interleave(variants, options.rounds)
        sizes = [os.path.getsize(path) for path in job.iterdir()]
        print(f"{options.ranks} ranks, {len(sizes)} logs, {sum(sizes) / 1e9:.2f} GB")
        for variant in variants:
            del variant.cpu_seconds[0]  # of the round that is not counted
            wall, cpu = (statistics.median(times) for times in (variant.seconds, variant.cpu_seconds))
            print(
                f"  {variant.name:8} {wall:.2f} s ({wall / statistics.median(variants[0].seconds):.1f} times cat), "
                f"{cpu:.2f} s of CPU ({cpu / statistics.median(variants[0].cpu_seconds):.1f} times cat), "
                f"at most {max(variant.peak_kb) / 1024:.0f} MB"
            )


if __name__ == "__main__":
    main()
