"""Environments broken with real packages. Each gets its package and a command, and the command repairs it."""

import json
import os
import shutil
import subprocess

import pytest
from builds import RECENT_SITE, SLOW
from support import PYTHON, TOOL, findings, run


class Environment:
    """A virtual environment of hard links to a real CUDA torch, or only to its pip."""

    def __init__(self, directory, packages):
        self.directory, self.python = directory, directory / "env/bin/python"
        self.site = directory / "env/lib/python3.11/site-packages"
        run(PYTHON, "-m", "venv", "--without-pip", directory / "env", check=True)
        run("cp", "-al", *RECENT_SITE.glob(packages), self.site, check=True)

    def pip(self, arguments):
        words = arguments.format(site=self.site).split()
        run(self.python, "-m", "pip", *words, check=True, **os.environ)

    def replace(self, pattern, change):
        """Writes a new file, since the old one is shared."""
        (path,) = self.site.glob(pattern)
        content = path.read_bytes()
        path.unlink()
        if change is not None:
            path.write_bytes(change(content))


@pytest.fixture
def scratch(tmp_path_factory):
    """On the file system of the packages, for hard links."""
    directory = SLOW.resolve() / tmp_path_factory.mktemp("scratch").name
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    yield directory
    shutil.rmtree(directory)


def alarms(python, program, logs):
    done = run(TOOL, "run", "--", python, "-c", program, TORCHGUARD_LOG_DIR=logs, PATH=os.environ["PATH"])
    return done, [finding for finding in findings(logs) if finding["severity"] != "note"]


def is_repaired(python, program, error, package, directory):
    """Shows the fault without the guard, and runs the first fix of the first finding."""
    assert error in run(python, "-c", program).stderr
    finding = alarms(python, program, directory / "broken")[1][0]
    print(finding["text"])
    assert package in finding["text"]
    command = finding["fixes"][0]["command"]
    assert command
    subprocess.run(command, cwd="/", stdin=subprocess.DEVNULL, check=True)
    done, left = alarms(python, program, directory / "repaired")
    assert done.returncode == 0, done.stderr
    assert [finding["text"] for finding in left] == []


# How it is broken, the program, its error, and the package to name.
WITH_TORCH = {
    "old torchvision": ("install --no-deps torchvision==0.23.0", "import torchvision", "nms does not exist", "torchvision 0.23.0"),
    "old torchaudio": ("install --no-deps torchaudio==2.8.0", "import torchaudio", "Could not load", "torchaudio 2.8.0"),
    "old xformers": ("install --no-deps xformers==0.0.32.post2", "import xformers.ops", "libcudart.so.12", "xformers 0.0.32"),
    "old nccl": ("install --no-deps nvidia-nccl-cu13==2.27.7", "import torch", "undefined symbol", "nvidia-nccl-cu13 2.27.7"),
    "nccl for CUDA 12": ("install --no-deps nvidia-nccl-cu12==2.21.5", "import torch", "undefined symbol", "nvidia-nccl-cu12"),
    "no cusparselt": ("uninstall -y nvidia-cusparselt-cu13", "import torch", "libcusparseLt", "nvidia-cusparselt-cu13"),
}  # fmt: skip
FOREIGN = "install --no-deps --only-binary=:all: --target {site} safetensors==0.5.3 --platform "
WITHOUT_TORCH = {
    "pandas for NumPy 1": ("install pandas==2.0.3", "import pandas", "dtype size changed", "pandas 2.0.3"),
    "pyarrow for NumPy 1": ("install pyarrow==14.0.2 numpy", "import pyarrow", "failed to import", "pyarrow 14.0.2"),
    "aarch64 wheel": (FOREIGN + "manylinux2014_aarch64", "import safetensors", "cannot open", "safetensors 0.5.3"),
    "musl wheel": (FOREIGN + "musllinux_1_2_x86_64", "import safetensors", "libc.so", "safetensors 0.5.3"),
}  # fmt: skip


@pytest.mark.parametrize("case", [*WITH_TORCH, *WITHOUT_TORCH])
def test_a_wrong_install(case, scratch):
    env = Environment(scratch, "*" if case in WITH_TORCH else "pip*")
    breaking, program, error, package = {**WITH_TORCH, **WITHOUT_TORCH}[case]
    torch = list(env.site.glob("torch-*"))
    env.pip(breaking)
    is_repaired(env.python, program, error, package, scratch)
    assert list(env.site.glob("torch-*")) == torch


@pytest.mark.parametrize(
    ("change", "error"),
    [(None, "cannot open"), (lambda old: old[:40], "file too short")],
    ids=["lost", "cut"],
)
def test_a_damaged_wheel(change, error, scratch):
    env = Environment(scratch, "[pP][iI]*")
    env.replace("pillow.libs/libtiff*", change)
    is_repaired(env.python, "import PIL.Image", error, "pillow 13.0.0", scratch)


def test_an_environment_of_uv_has_no_pip(scratch, monkeypatch):
    monkeypatch.setenv("PATH", f"{SLOW.resolve()}/uv/bin:{os.environ['PATH']}")
    python = scratch / "env/bin/python"
    run("uv", "venv", "--python", PYTHON, scratch / "env", check=True, **os.environ)
    run("uv", "pip", "install", "--python", python, "pandas==2.0.3", check=True, **os.environ)
    is_repaired(python, "import pandas", "dtype size changed", "pandas 2.0.3", scratch)
    next(scratch.glob("env/lib/*/site-packages/numpy.libs/libgfortran*")).unlink()
    is_repaired(python, "import numpy", "libgfortran", "numpy 1.26.4", scratch / "again")


def test_a_conda_package_with_an_empty_file(scratch):
    create = ["micromamba", "create", "--yes", "--prefix", scratch / "env", "--override-channels"]
    run(*create, "-c", "conda-forge", "python=3.12", "pillow", check=True, **os.environ)
    for path in scratch.glob("env/lib/libtiff.so.*.*"):
        path.unlink()  # it is shared with the cache
        path.touch()
    is_repaired(scratch / "env/bin/python", "import PIL.Image", "libtiff", "libtiff 4.", scratch)


HEALTHY = {
    "torch, torchvision, torchaudio": "",
    "torch, bitsandbytes, cv2, pyarrow.parquet, sklearn.ensemble": "bitsandbytes==0.50.2 opencv-python-headless==5.1.0.95 pyarrow==27.0.0 scikit-learn==1.9.1",
}


@pytest.mark.parametrize("modules", HEALTHY)
def test_a_bug_in_a_healthy_stack_raises_no_alarm(modules, scratch):
    env = Environment(scratch, "*")
    if HEALTHY[modules]:
        env.pip("install --no-compile " + HEALTHY[modules])
    program = (
        f"import {modules}; torch.ones(2, requires_grad=True).sum().backward(); raise ValueError('my bug')"
    )
    done, found = alarms(env.python, program, scratch / "logs")
    assert "my bug" in done.stderr and [finding["text"] for finding in found] == []


def test_doctor_on_python_35(tmp_path):
    (tmp_path / "warns.py").write_text("import warnings\nwarnings.warn('no ops')\n")
    (tmp_path / "fails.py").write_text("import ctypes\nctypes.CDLL('libabsent.so.1')\n")
    done = run(
        TOOL, "doctor", "--format", "json", "--python", SLOW / "python35", "warns", "fails", cwd=tmp_path
    )
    report = json.loads(done.stdout)
    assert report["imports"][0]["warnings"] == ["UserWarning: no ops"]
    assert report["findings"][0]["culprit"] == "libabsent.so.1"


def test_rpm_names_a_system_library(tmp_path):
    """In a private view of /opt and /var/lib, so that nothing is really installed."""
    if run("unshare", "-m", "true").returncode != 0:
        pytest.skip("private mounts need root")
    (tmp_path / "kml.spec").write_text(
        "Name: kml\nVersion: 2.4\nRelease: 1\nSummary: x\nLicense: x\n%description\nx\n"
        "%install\nmkdir -p %{buildroot}/opt/kml; touch %{buildroot}/opt/kml/libkblas.so\n%files\n/opt/kml/libkblas.so\n"
    )
    run("rpmbuild", "-bb", tmp_path / "kml.spec", check=True, HOME=tmp_path)
    (package,) = tmp_path.glob("rpmbuild/RPMS/*/kml-2*.rpm")
    setup = 'mount -t tmpfs none /opt && mount -t tmpfs none /var/lib && rpm --dbpath /var/lib/rpm -i --nodeps "$0" && exec "$@"'
    program = [PYTHON, "-c", "import ctypes; ctypes.CDLL('/opt/kml/libkblas.so')"]
    done = run("unshare", "-m", "sh", "-c", setup, package, TOOL, "run", "--", *program, HOME=tmp_path)
    assert "kml 2.4-1 (libkblas.so)" in done.stderr and "reinstall -y kml" in done.stderr, done.stderr
