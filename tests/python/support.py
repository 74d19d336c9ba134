"""Shared by the Python tests, quick and slow."""

import json
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
TOOL = BUILD / "bin/torchguard"
SHIM = BUILD / "lib/libtorchguard.so"
PYTHON = "/usr/bin/python3"


def run(*argv, cwd=None, check=False, timeout=1800, **env):
    environment = {
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        **{name: str(value) for name, value in env.items()},
    }
    done = subprocess.run(
        [str(word) for word in argv],
        env=environment,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def wait_until(condition):
    """The limit only keeps a test that fails from hanging."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def library(path, source, *flags, compiler="gcc"):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [
        compiler,
        "-x",
        "c++" if compiler == "g++" else "c",
        "-",
        "-x",
        "none",
        "-shared",
        "-fPIC",
        "-o",
        path,
        f"-Wl,-soname,{path.name},--no-as-needed",
        *flags,
    ]
    subprocess.run([str(word) for word in command], input=source.encode(), check=True)
    return path


def tls_library(path, size):
    source = f"static __thread char block[{size}]; int run(void) {{ return ++block[0]; }}"
    return library(path, source, "-ftls-model=initial-exec")


def findings(logs):
    return json.loads(run(TOOL, "explain", "--format", "json", logs).stdout)["findings"]


def does_the_main_job(directory, *launcher, **env):
    """Debian's torch fails with a stale libc10, and works when it is started this way."""
    soname = (Path("/usr/lib/python3/dist-packages/torch/lib/libc10.so")).readlink().name
    env = {
        "HOME": directory,
        "LD_LIBRARY_PATH": library(directory / "aicpu_kernels" / soname, "").parent,
        **env,
    }
    program = [PYTHON, "-c", "import torch; print(torch.ones(3).sum().item())"]
    assert "undefined symbol" in run(*program, cwd=directory, LD_LIBRARY_PATH=env["LD_LIBRARY_PATH"]).stderr
    done = run(*launcher, *program, cwd=directory, check=True, **env)
    assert done.stdout == "3.0\n"
    assert f"note[redirected]: {soname} was taken from" in done.stderr  # the tool's wording, so it was found
    return done


class Environment:
    """A real virtual environment with nothing in it."""

    def __init__(self, prefix):
        run(PYTHON, "-m", "venv", "--without-pip", prefix, check=True)
        self.prefix, self.python = prefix, prefix / "bin/python"
        (self.site,) = prefix.glob("lib/*/site-packages")

    def enable(self, tool=TOOL):
        return run(tool, "enable", "--python", self.prefix, check=True)

    def policy(self, body):
        (self.prefix / "etc").mkdir(exist_ok=True)
        (self.prefix / "etc/torchguard.toml").write_text("version = 1\n" + body)

    def says(self, source, *options, **env):
        done = run(self.python, *options, "-c", source, check=True, **env)
        return done.stdout + done.stderr
