"""A real torchrun job in which one rank fails, and the manual's queries in Spark."""

import json
import os
import socket

import pytest
from builds import PYTHONS, SLOW
from cluster import QUESTIONS, make_history, views_for
from support import TOOL, library, run

TRAIN = """
import ctypes, os, sys, time, torch, torch.distributed as dist

class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        import _sqlite3
        return torch.ones(2)

dist.init_process_group("gloo")
for batch in torch.utils.data.DataLoader(Data(), num_workers=2):
    dist.all_reduce(batch)
if dist.get_rank() == 2:
    os.kill(os.getpid(), 9) if sys.argv[1] == "killed" else ctypes.CDLL("./libop.so")
time.sleep(600)
"""
ASK_SPARK = """
import json, sys
from pyspark.sql import SparkSession

builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
spark = builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
views, queries = json.loads(sys.argv[1])
for statement in views:
    spark.sql(statement)
print(json.dumps([[row[:3] for row in spark.sql(query).collect()] for query in queries]))
"""


def job_after(directory, before, inside, how):
    library(directory / "libop.so", "", gone := library(directory / "libgone.so", ""))
    gone.unlink()
    (directory / "train.py").write_text(TRAIN)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [
        PYTHONS["pip"],
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=4",
        "--master-addr=127.0.0.1",
    ]
    command = [*before, *torchrun, f"--master-port={port}", *inside, "train.py", how]
    logs = directory / "logs"
    done = run(
        *command, cwd=directory, TORCHGUARD_LOG_DIR=logs, TORCHGUARD_DETAIL="brief", GLOO_SOCKET_IFNAME="lo"
    )
    assert done.returncode == 1, done.stderr
    assert run(TOOL, "diff", logs).returncode == 0
    report = run(TOOL, "explain", "--verbose", "--format", "json", logs)
    assert int(report.stderr.partition("processes are of ")[2].split()[0]) <= 6
    return json.loads(report.stdout)["job"]


@pytest.mark.parametrize(("how", "why"), [("killed", "SIGKILL"), ("lacking", "libgone.so was not found")])
def test_with_run_around_each_rank_the_failed_is_told_from_the_stopped(tmp_path, how, why):
    job = job_after(tmp_path, [], ["--no-python", TOOL, "run", "--", PYTHONS["pip"]], how)
    assert (job["failed"], job["stopped"], job["missing_ranks"]) == ([2], [0, 1, 3], [])
    assert job["summary"].startswith("rank 2 on ") and why in job["summary"]


def test_with_run_around_torchrun_the_stopped_are_unknown(tmp_path):
    job = job_after(tmp_path, [TOOL, "run", "--"], [], "lacking")
    assert (job["failed"], job["stopped"], job["unknown"]) == ([2], [], [0, 1, 3])


def test_a_restart_by_torchrun_in_a_pod_hides_no_failure(tmp_path):
    (tmp_path / "train.py").write_text(
        "import _sqlite3, os, sys, time; time.sleep(2)\n"
        "sys.exit(3 * (os.environ['RANK'] + os.environ['TORCHELASTIC_RESTART_COUNT'] == '10'))"
    )
    torchrun = [
        PYTHONS["pip"],
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--max-restarts=1",
    ]
    command = [
        TOOL,
        "run",
        "--",
        *torchrun,
        "--nproc-per-node=2",
        "--no-python",
        TOOL,
        "run",
        "--",
        PYTHONS["pip"],
        "train.py",
    ]
    run(*command, cwd=tmp_path, check=True, TORCHGUARD_LOG_DIR="logs", RANK=0, WORLD_SIZE=1)
    job = json.loads(run(TOOL, "explain", "--format", "json", tmp_path / "logs").stdout)["job"]
    assert (job["restarts"], job["finished"], [other["failed"] for other in job["others"]]) == (
        1,
        [0, 1],
        [[1]],
    )


def test_spark_answers_the_manuals_questions(tmp_path):
    expected = make_history(tmp_path)
    done = run(
        (SLOW / "spark").resolve() / "bin/python",
        "-c",
        ASK_SPARK,
        json.dumps([views_for("Spark"), QUESTIONS]),
        cwd=tmp_path,
        check=True,
        PATH=f"{(SLOW / 'spark').resolve()}/bin:{os.defpath}",
        HOME=tmp_path,
        SPARK_LOCAL_IP="127.0.0.1",
    )
    assert [[tuple(row) for row in rows] for rows in json.loads(done.stdout.splitlines()[-1])] == expected
