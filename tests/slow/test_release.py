"""What scripts/release writes, and pip from a git URL."""

import os
import tarfile
import zipfile

import pytest
from builds import SLOW
from support import PYTHON, ROOT, does_the_main_job, library, run


def released(pattern):
    files = sorted((ROOT / "dist").glob(pattern))
    if not files:
        pytest.skip("run scripts/release first")
    return files[-1]


def unpack(arch, directory):
    with tarfile.open(released(f"torchguard-*-{arch}.tar.gz")) as archive:
        archive.extractall(directory)
    return next(directory.glob("torchguard-*"))


def installed_by_pip(requirement, directory):
    run(PYTHON, "-m", "venv", directory / "venv", check=True)
    run(directory / "venv/bin/pip", "install", requirement, cwd=directory, check=True, **os.environ)
    return directory / "venv/bin/torchguard"


def test_the_tarball(tmp_path):
    prefix = unpack("x86_64", tmp_path)
    does_the_main_job(tmp_path, LD_PRELOAD=prefix / "lib/libtorchguard.so")
    assert (prefix / "share/doc/torchguard/licenses/libdw-dev").exists()
    assert "endbr64" in run("objdump", "--disassemble=dlopen", prefix / "lib/libtorchguard.so").stdout


def test_the_manylinux_wheel(tmp_path):
    does_the_main_job(tmp_path, installed_by_pip(released("*manylinux*x86_64.whl"), tmp_path), "run", "--")


def test_pip_from_a_git_url(tmp_path):
    does_the_main_job(tmp_path, installed_by_pip(f"git+{ROOT.as_uri()}", tmp_path), "run", "--")


def test_aarch64_files_suit_64_kb_pages_and_match_the_wheel(tmp_path):
    prefix = unpack("aarch64", tmp_path)
    code = run("aarch64-linux-gnu-objdump", "--disassemble=dlopen", prefix / "lib/libtorchguard.so").stdout
    assert all(instruction in code for instruction in ("bti\tc", "paciasp", "autiasp", "br\tx16"))
    with zipfile.ZipFile(released("*manylinux*aarch64.whl")) as wheel:
        for name in ("lib/libtorchguard.so", "bin/torchguard"):
            segments = [
                line.split()
                for line in run("readelf", "-lW", prefix / name).stdout.splitlines()
                if "LOAD" in line
            ]
            assert {segment[-1] for segment in segments} == {"0x10000"}
            assert wheel.read(f"libtorchguard/{name}") == (prefix / name).read_bytes()


def test_a_real_aarch64_wheel_with_a_stale_libc10(tmp_path):
    prefix, root, site = unpack("aarch64", tmp_path), SLOW / "aarch64/root", SLOW / "aarch64/site-packages"
    compiler = "aarch64-linux-gnu-gcc"
    stale = library(tmp_path / "aicpu_kernels/libc10.so", "int older;", compiler=compiler)
    adapter = library(tmp_path / "libc10_npu.so", "", stale, compiler=compiler)
    qemu = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root, "-E", f"LD_LIBRARY_PATH={stale.parent}"]
    python = [
        root / "usr/bin/python3.11",
        "-c",
        f"import ctypes; ctypes.CDLL('{adapter}'); import torch; print(torch.ones(3).sum().item())",
    ]
    env = {"PYTHONPATH": site, "PYTHONHOME": root / "usr", "TORCHGUARD_LOG_DIR": tmp_path / "logs"}
    assert "undefined symbol" in run(*qemu, *python, **env).stderr
    assert (
        run(*qemu, "-E", f"LD_PRELOAD={prefix}/lib/libtorchguard.so", *python, check=True, **env).stdout
        == "3.0\n"
    )
    explained = run(
        "qemu-aarch64", prefix / "bin/torchguard", "explain", tmp_path / "logs", check=True
    ).stdout
    assert "aarch64" in explained and f"libc10.so was taken from {site}/torch/lib" in explained
