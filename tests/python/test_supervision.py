"""`doctor` owns what it starts."""

import signal
import subprocess
from pathlib import Path

import pytest
from support import PYTHON, TOOL, run, wait_until

LAUNCHER = """
import os, signal, subprocess, sys, time
worker = subprocess.Popen(["sleep", "300"], start_new_session=True)
print(os.getpid(), worker.pid, file=open(sys.argv[1] + ".new", "w"), flush=True)
os.rename(sys.argv[1] + ".new", sys.argv[1])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
"""


def is_gone(pids):
    return not any(Path("/proc", pid).exists() for pid in pids.read_text().split())


@pytest.mark.parametrize("options", [[], ["--no-ptrace"]])
@pytest.mark.parametrize(
    "ending", ["sys.exit(0)", "sys.exit(1)", "time.sleep(300)", "os.kill(0, signal.SIGSTOP)"]
)
def test_no_process_outlives_it(tmp_path, options, ending):
    done = run(
        TOOL, "doctor", "--timeout", 1, *options, "--", PYTHON, "-c", LAUNCHER + ending, tmp_path / "pids"
    )
    assert is_gone(tmp_path / "pids")
    assert ("Healthy" in done.stdout) == (ending == "sys.exit(0)")
    assert "left 1 process running" in done.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
@pytest.mark.parametrize("ending", ["time.sleep(300)", "os.kill(0, signal.SIGSTOP)"])
def test_a_signal_ends_all_though_nobody_reads(tmp_path, stop, ending):
    source = "print('x' * 1000000, flush=True)" + LAUNCHER + ending
    command = [TOOL, "doctor", "--", PYTHON, "-c", source, tmp_path / "pids"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as doctor:
        wait_until((tmp_path / "pids").exists)
        doctor.send_signal(stop)
        assert doctor.wait(60) != 0
        wait_until(lambda: is_gone(tmp_path / "pids"))
        assert b"Healthy" not in doctor.stdout.read()


def test_a_slow_reader_delays_no_timeout_and_loses_no_output(tmp_path):
    script = f"seq 200000; echo last >/dev/stderr; echo $$ >{tmp_path}/new; mv {tmp_path}/new {tmp_path}/pids; exec sleep 300"
    command = [TOOL, "doctor", "--timeout", "2", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as doctor:
        wait_until(lambda: (tmp_path / "pids").exists() and is_gone(tmp_path / "pids"))
        lines = doctor.stdout.read().splitlines()
    assert lines[1:200002] == [*map(str, range(1, 200001)), "last"]
    assert "did not finish" in "".join(lines[200002:])
