"""`run` changes nothing about how a program is signalled, stopped and killed."""

import contextlib
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import PYTHON, TOOL, run, wait_until

# It notes each signal that it gets. Real-time signals queue in order, so the last one marks the end.
COUNTER = """
import os, signal, sys
if "own-group" in sys.argv:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
with open("seen", "w", buffering=1) as seen:
    print(os.getpid(), file=seen)
    while (number := signal.sigwait(signal.valid_signals())) != signal.SIGRTMAX:
        print(int(number), file=seen)
"""
SLEEPER = "import os, time; print(os.getpid(), file=open('seen', 'w'), flush=True); time.sleep(300)"


def state_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "gone"


def lines_seen(directory):
    seen = directory / "seen"
    return [int(word) for word in seen.read_text().split()] if seen.exists() else []


class Job:
    """`run` in a process group of its own."""

    def __init__(self, directory, source, *arguments):
        self.directory = directory
        self.run = subprocess.Popen(
            [TOOL, "run", "--", PYTHON, "-c", source, *arguments],
            cwd=directory,
            env={"TORCHGUARD_LOG_DIR": str(directory / "logs")},
            process_group=0,
        )
        wait_until(lambda: lines_seen(directory))
        self.program = lines_seen(directory)[0]
        children = Path(f"/proc/{self.run.pid}/task/{self.run.pid}/children").read_text().split()
        self.processes = [self.run.pid, *map(int, children)]

    def named(self, text):
        """What `pkill -f` would take of this job."""
        return [pid for pid in self.processes if text.encode() in Path(f"/proc/{pid}/cmdline").read_bytes()]

    def signals_seen(self):
        self.run.send_signal(signal.SIGRTMAX)
        assert self.run.wait(60) == 0
        return lines_seen(self.directory)[1:]


@pytest.fixture
def start(tmp_path):
    jobs = []
    yield lambda *arguments: jobs.append(Job(tmp_path, *arguments)) or jobs[-1]
    for job in jobs:
        job.run.kill()
        job.run.wait()


TARGETS = {
    "group": lambda job: [-job.run.pid],
    "each": lambda job: job.processes,
    "each-backwards": lambda job: job.processes[::-1],
    "run": lambda job: [job.run.pid],
    "program": lambda job: [job.program],
    "by-our-name": lambda job: job.named("torchguard"),
    "by-its-argument": lambda job: job.named("train.py"),
}


@pytest.mark.parametrize("target", TARGETS)
def test_a_signal_reaches_the_program_once(start, tmp_path, target):
    job = start(COUNTER, "train.py")
    sent = [signal.SIGTERM, signal.SIGUSR1, signal.SIGXCPU, signal.SIGURG, signal.SIGRTMIN + 1]
    for count, number in enumerate(sent, 1):
        for pid in TARGETS[target](job):
            os.kill(pid, number)
        wait_until(lambda count=count: len(lines_seen(tmp_path)) > count)
    assert job.signals_seen() == sent


def test_an_earlier_signal_to_the_group_does_not_swallow_one_to_run(start, tmp_path):
    job = start(COUNTER)
    os.killpg(job.run.pid, signal.SIGTERM)
    wait_until(lambda: len(lines_seen(tmp_path)) == 2)
    run("kill", "-TERM", job.run.pid, check=True)
    assert job.signals_seen() == [signal.SIGTERM] * 2


def test_a_program_in_a_group_of_its_own_still_gets_ours(start):
    job = start(COUNTER, "own-group")
    os.killpg(job.run.pid, signal.SIGTERM)
    assert job.signals_seen() == [signal.SIGTERM]


def test_killing_run_ends_all_that_it_started(start):
    job = start(SLEEPER)
    job.run.kill()
    wait_until(lambda: all(state_of(pid) in ("Z", "gone") for pid in job.processes))
    assert job.run.wait() == -signal.SIGKILL


def test_a_signal_to_the_group_is_recorded_as_the_ending(start, tmp_path):
    job = start(SLEEPER)
    os.killpg(job.run.pid, signal.SIGTERM)
    assert job.run.wait(60) == -signal.SIGTERM
    assert "the program was stopped (SIGTERM)" in run(TOOL, "explain", tmp_path / "logs").stdout


def test_run_stops_with_its_program_unless_only_that_is_paused(start):
    job = start(SLEEPER)
    job.run.send_signal(signal.SIGTSTP)
    wait_until(lambda: state_of(job.run.pid) == state_of(job.program) == "T")
    job.run.send_signal(signal.SIGCONT)
    wait_until(lambda: state_of(job.program) == "S")
    os.kill(job.program, signal.SIGSTOP)
    wait_until(lambda: state_of(job.program) == "T")
    time.sleep(0.1)
    os.kill(job.program, signal.SIGKILL)
    assert job.run.wait(60) == -signal.SIGKILL


@pytest.fixture
def terminal(tmp_path):
    """Starts a command as the leader of a terminal's session."""
    leaders = []

    def start(*command):
        pid, keyboard = pty.fork()
        if pid == 0:
            os.chdir(tmp_path)
            os.execve(command[0], command, {"TORCHGUARD_LOG_DIR": str(tmp_path / "logs")})
        leaders.append(pid)
        return keyboard

    yield start
    for pid in leaders:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def test_ctrl_z_fg_and_ctrl_c_in_a_shell(terminal, tmp_path):
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    keyboard = terminal("/bin/bash", "--norc", "-i")
    os.write(keyboard, f"{TOOL} run -- {PYTHON} sleeper.py\n".encode())
    wait_until(lambda: lines_seen(tmp_path))
    (program,) = lines_seen(tmp_path)
    os.write(keyboard, b"\x1a")
    wait_until(lambda: os.tcgetpgrp(keyboard) != os.getpgid(program))
    assert state_of(program) == "T"
    os.write(keyboard, b"fg\n")
    wait_until(lambda: state_of(program) == "S")
    os.write(keyboard, b"\x03")
    wait_until(lambda: state_of(program) == "gone")
    os.write(keyboard, b"echo $? >>seen\n")
    wait_until(lambda: len(lines_seen(tmp_path)) == 2)
    assert lines_seen(tmp_path)[1] == 130


def test_ctrl_c_comes_once_and_a_hangup_is_passed_on(terminal, tmp_path):
    keyboard = terminal(str(TOOL), "run", "--", PYTHON, "-c", COUNTER)
    wait_until(lambda: lines_seen(tmp_path))
    os.write(keyboard, b"\x03")
    wait_until(lambda: signal.SIGINT in lines_seen(tmp_path)[1:])
    os.close(keyboard)
    wait_until(lambda: signal.SIGHUP in lines_seen(tmp_path)[1:])
    assert lines_seen(tmp_path)[1:3] == [signal.SIGINT, signal.SIGHUP]


@pytest.mark.parametrize("source", ["import ctypes; ctypes.string_at(0)", "raise SystemExit(127)"])
def test_no_line_or_report_has_the_arguments(tmp_path, source):
    done = run(TOOL, "run", PYTHON, "-c", source, "--api-key", "SECRET", TORCHGUARD_LOG_DIR=tmp_path)
    assert f"torchguard doctor -- {PYTHON} ..." in done.stderr
    texts = [done.stderr, *(log.read_text() for log in tmp_path.iterdir())]
    texts += [
        run(TOOL, "explain", "--format", form, tmp_path).stdout for form in ("json", "markdown", "html")
    ]
    texts.append(run(TOOL, "run", "--api-key=SECRET", "--", PYTHON, "SECRET").stderr)
    texts.append(run(TOOL, "run", "--", "API_KEY=SECRET", PYTHON).stderr)
    assert [text for text in texts if "SECRET" in text] == []
