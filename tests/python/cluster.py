"""The scripts and queries of docs/clusters.md, and a small cluster's history to put them to."""

import re

from support import BUILD, ROOT, library, run

PAGE = (ROOT / "docs/clusters.md").read_text()
SCRIPTS = re.findall(r"```sh\n(#!.*?)```", PAGE, re.S)
SQL = re.findall(r"```sql\n(.*?)```", PAGE, re.S)
QUESTIONS = [block.strip().rstrip(";") for block in SQL if not block.startswith("--")]

# Four tasks on two nodes. A node has a disk and a library path of its own, and its logs get its name.
SRUN = r"""#!/bin/bash
tasks=4 status=0
while [[ $1 == --* ]]; do [[ $1 == --ntasks=* ]] && tasks=${1#*=}; shift; done
for ((task = 0; task < tasks; task++)); do
  node=node$((task * 2 / tasks))
  logs=${TORCHGUARD_LOG_DIR/#$TMPDIR/$TMPDIR/$node}
  SLURM_PROCID=$task SLURM_NTASKS=$tasks TORCHGUARD_LOG_DIR=$logs LD_LIBRARY_PATH=$PWD/$SLURM_JOB_ID/$task \
    "${@/#$TMPDIR/$TMPDIR/$node}" || status=$?
  [[ -d $logs ]] && sed -i "1s/\"host\":\"$HOSTNAME\"/\"host\":\"$node\"/" "$logs"/*.jsonl
done
exit $status
"""
TRAIN = """import ctypes, os
ctypes.CDLL("libnccl.so.2")
if os.fork() == 0:
    import _sqlite3
    os._exit(0)
os.wait()
"""


def views_for(engine):
    (block,) = [block for block in SQL if block.startswith(f"-- {engine}\n")]
    return [statement for statement in block.split(";") if statement.strip()]


def submit(directory, script, job, builds):
    """Runs a batch script. Each task finds the build of NCCL that is named for it, or an empty file."""
    (directory / "srun").write_text(SRUN)
    (directory / "srun").chmod(0o755)
    (directory / "train.py").write_text(TRAIN)
    for task, build in enumerate(builds):
        original = directory / f"builds/{build}/libnccl.so.2"
        if build and not original.exists():
            library(original, "", f"-Wl,--build-id=0x{build}")
        (directory / f"{job}/{task}").mkdir(parents=True)
        (directory / f"{job}/{task}/libnccl.so.2").write_bytes(original.read_bytes() if build else b"")
    path = f"{directory}:{BUILD}/bin:/usr/bin:/bin"
    variables = {"SLURM_JOB_ID": job, "SLURM_JOB_NUM_NODES": 2, "TMPDIR": directory / "local"}
    return run("bash", "-c", script, cwd=directory, PATH=path, **variables)


def make_history(directory):
    """Exports three jobs, and returns the answer to each of the page's questions, without the times."""
    good, bad = "aa" * 20, "5f3a9c0e41d7" + "00" * 14
    for job, builds in {7: [good] * 4, 8: [good, good, good, bad], 9: [bad, None, bad, bad]}.items():
        done = submit(directory, SCRIPTS[1], job, builds)
        assert done.returncode == (job == 9), done.stderr
    assert not list(directory.glob("local/*/*"))
    return [
        [("8", 1, f"{directory}/8/3/libnccl.so.2"), ("9", 3, f"{directory}/9/0/libnccl.so.2")],
        [("node1", "libnccl.so.2", 1)],
        [("bad-file", f"{directory}/9/1/libnccl.so.2", 1)],
    ]
