"""What the commands look like in a terminal of 80 columns, and in a pipe."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from support import SHIM, TOOL, Environment, library, run


def in_terminal(*argv, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    variables = {
        "PATH": "/usr/bin:/bin",
        "TERM": "xterm",
        **{name: str(value) for name, value in env.items()},
    }
    child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=variables)
    os.close(theirs)
    output = b""
    with pytest.raises(OSError):  # once all have closed it
        while True:
            output += os.read(ours, 4096)
    os.close(ours)
    child.wait()
    return output.decode().replace("\r\n", "\n")


def on_screen(output):
    """The lines that stay, without their colours."""
    return [
        re.sub(r"\x1b\[[0-9;]*m", "", line.rpartition("\r\x1b[K")[2]) for line in output.rstrip().split("\n")
    ]


@pytest.fixture
def broken(tmp_path):
    """A stale copy on a long LD_LIBRARY_PATH stops `import app`."""
    env = Environment(tmp_path / "env")
    right = library(env.site / "app/libcore.so", "int core(void) { return 1; }")
    source = "int core(void); int run(void) { return core(); }"
    user = library(env.site / "app/libuser.so", source, right, "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    (env.site / "app/__init__.py").write_text(f"import ctypes; ctypes.CDLL('{user}')")
    stale = library(tmp_path / "stale/libcore.so", "").parent
    path = ":".join([*(f"/opt/module{number}/lib" for number in range(20)), str(stale), "/opt/last/lib"])
    env.variables = {"HOME": tmp_path, "LD_LIBRARY_PATH": path}
    assert "undefined symbol: core" in run(env.python, "-c", "import app", **env.variables).stderr
    return env


def expect_to_fit(lines):
    """A command, a quotation or a single word may be longer."""
    for line in lines:
        assert len(line) <= 80 or re.match(r" *(export |torchguard \w|\| |\S+$|[\w ]+: +\S+$)", line), line


def test_doctor_opens_with_its_verdict_and_ends_with_the_next_step(broken):
    done = run(TOOL, "doctor", "--python", broken.prefix, "app", **broken.variables)
    lines = done.stdout.splitlines()
    assert lines[0] == "The import failed. A fix was tried, and it works."
    assert lines[-1] == f"To keep that: torchguard doctor --save --python {broken.prefix}/bin/python3 app"
    assert f"take {broken.variables['HOME']}/stale off LD_LIBRARY_PATH" in done.stdout
    assert (done.stdout + done.stderr).count("/opt/module19/lib:/opt/last/lib") == 1
    assert "\x1b" not in done.stdout + done.stderr


def test_doctor_in_a_terminal(broken):
    output = in_terminal(TOOL, "doctor", "--python", broken.prefix, "app", **broken.variables)
    assert "\r\x1b[Ktrying: " in output
    assert "\x1b[1mThe import failed." in output and "\x1b[1;32m  fix: " in output
    lines = on_screen(output)
    assert lines[0].startswith("The import failed.")
    assert any("~/stale/libcore.so" in line for line in lines)
    assert any(".../site-packages/app/" in line for line in lines)
    expect_to_fit(lines)
    command = next(line for line in lines if line.lstrip().startswith("export "))
    run("bash", "-c", f"{command}; {broken.python} -c 'import app'", check=True, **broken.variables)


def test_the_guard_and_the_other_reports_in_a_terminal(broken):
    live = on_screen(in_terminal(broken.python, "-c", "import app", LD_PRELOAD=SHIM, **broken.variables))
    start = next(number for number, line in enumerate(live) if line.startswith("torchguard: error["))
    assert any("~/stale/libcore.so" in line for line in live[start:])
    expect_to_fit(live[start:])
    for words, verdict in (
        (["explain"], "verdict: "),
        (["scan", "--python", broken.prefix], "FAILED: "),
        (["repair", "--dry-run", "--python", broken.prefix, "app"], "Nothing has changed"),
    ):
        output = in_terminal(TOOL, *words, NO_COLOR=1, **broken.variables)
        assert not re.search(r"\x1b\[[0-9;]*m", output)
        lines = on_screen(output)
        assert lines[0].startswith(verdict) and re.match("To |torchguard ", lines[-1]), output
        expect_to_fit(lines)
