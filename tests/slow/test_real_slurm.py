"""Jobs under a real Slurm, on a cluster of one node that each run of this file sets up for itself."""

import getpass
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from cluster import SCRIPTS
from support import BUILD, TOOL, run, wait_until

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""
# As trainers do, it saves a checkpoint at the first SIGTERM, and takes a second for "stop now".
TRAINER = """
import os, signal, sys, time, _sqlite3
rank = os.environ["SLURM_PROCID"]
def save(*_):
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    time.sleep(1)
    open(f"checkpoint-{rank}", "w").close()
    sys.exit(143)
signal.signal(signal.SIGTERM, save)
signal.signal(signal.SIGUSR1, lambda *_: print("usr1", file=open(f"ready-{rank}", "a")))
open(f"ready-{rank}", "w").close()
time.sleep(600)
"""
EXITS = "import _sqlite3, os, sys; sys.exit(3 * (os.environ['SLURM_PROCID'] == sys.argv[1]))"


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def slurm():
    """Runs one of Slurm's commands."""
    with tempfile.TemporaryDirectory() as name:
        home, host = Path(name), socket.gethostname().partition(".")[0]
        ports = [free_port(), free_port()]
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(home=home, host=host, ports=ports, user=getpass.getuser())
        )
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(64))
        variables = {"SLURM_CONF": str(home / "slurm.conf"), "PATH": f"{BUILD}/bin:/usr/sbin:/usr/bin:/bin"}
        munged = [
            "munged",
            "-Ff",
            f"--socket={home}/munge",
            f"--key-file={home}/key",
            f"--pid-file={home}/munged.pid",
            f"--seed-file={home}/seed",
        ]
        daemons = [subprocess.Popen(munged, env=variables)]
        try:
            wait_until((home / "munge").exists)
            daemons += [
                subprocess.Popen([daemon, "-D"], env=variables, cwd=home)
                for daemon in ("slurmctld", "slurmd")
            ]
            wait_until(lambda: "idle" in run("sinfo", **variables).stdout)
            yield lambda *argv, cwd=None: run(*argv, cwd=cwd, **variables)
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def submit(slurm, directory, body, *options):
    (directory / "trainer.py").write_text(TRAINER)
    (directory / "exits.py").write_text(EXITS)
    (directory / "job.sh").write_text(f"#!/bin/bash\nexport TORCHGUARD_LOG_DIR=$PWD/logs\n{body}\n")
    return slurm("sbatch", "--parsable", *options, "job.sh", cwd=directory).stdout.strip()


def verdict(directory):
    return json.loads(run(TOOL, "explain", "--format", "json", directory / "logs").stdout)["job"]


def test_a_step_that_failed_is_not_hidden_by_the_next(slurm, tmp_path):
    body = "srun torchguard run -- python3 exits.py 2; srun -n2 torchguard run -- python3 exits.py none"
    submit(slurm, tmp_path, "torchguard run -- python3 exits.py none; " + body, "--wait", "-n4")
    job = verdict(tmp_path)
    assert (job["step"], job["size"], job["failed"], job["finished"]) == ("0", 4, [2], [0, 1, 3])
    assert "failed in step 0: exit status 3" in job["summary"]
    assert [(other["step"], other["size"], other["finished"]) for other in job["others"]] == [
        ("1", 2, [0, 1])
    ]
    assert run(TOOL, "check", tmp_path / "logs").returncode == 0


def test_the_jobs_of_an_array_in_one_directory_stay_apart(slurm, tmp_path):
    submit(
        slurm,
        tmp_path,
        "srun torchguard run -- python3 exits.py $SLURM_ARRAY_TASK_ID",
        "--wait",
        "-n2",
        "--array=1-3%1",
    )
    job = verdict(tmp_path)
    assert [other["failed"] for other in job["others"]] == [[1], []]
    assert f"finished in job {job['id']}, but rank 1 failed in job {job['others'][0]['id']}" in job["summary"]


@pytest.mark.parametrize("repeat", range(3))
def test_scancel_signals_each_task_once(slurm, tmp_path, repeat):
    number = submit(slurm, tmp_path, "srun torchguard run -- python3 trainer.py", "-n4")
    wait_until(lambda: len(list(tmp_path.glob("ready-*"))) == 4)
    slurm("scancel", "--signal=USR1", number)
    wait_until(lambda: all(path.read_text() for path in tmp_path.glob("ready-*")))
    slurm("scancel", number)
    wait_until(lambda: not slurm("squeue", "--noheader").stdout)
    assert [path.read_text() for path in tmp_path.glob("ready-*")] == ["usr1\n"] * 4
    assert len(list(tmp_path.glob("checkpoint-*"))) == 4
    assert verdict(tmp_path)["stopped"] == [0, 1, 2, 3]


@pytest.mark.parametrize("script", SCRIPTS, ids=["explain", "export"])
def test_the_manuals_scripts(slurm, tmp_path, script):
    (tmp_path / "train.py").write_text("import _sqlite3")
    (tmp_path / "job.sh").write_text(script)
    assert slurm("sbatch", "--wait", "--nodes=1", "--output=out", "job.sh", cwd=tmp_path).returncode == 0
    output = (tmp_path / "out").read_text()
    assert "all 8 ranks finished" in output or "exported 8 processes" in output
