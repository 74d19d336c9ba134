"""Each way to install the local build, tried from a clean directory on the main job."""

import os
import re
import shutil
import sys

import pytest
from jupyter_client.manager import start_new_kernel
from support import BUILD, PYTHON, ROOT, does_the_main_job, library, run, tls_library


def in_private_system(tmp_path, setup):
    """A launcher under which changes to /usr and /etc are seen by one command alone."""
    mounts = ""
    for name in ("usr", "etc", "var"):
        upper, work = tmp_path / f"overlay/{name}", tmp_path / f"overlay/{name}.work"
        upper.mkdir(parents=True), work.mkdir()
        mounts += f"mount -t overlay none -o lowerdir=/{name},upperdir={upper},workdir={work} /{name} && "
    if run("unshare", "-m", "sh", "-c", mounts + "true").returncode != 0:
        pytest.skip("a private overlay of /usr needs root and overlayfs")
    script = (
        f'{mounts} PATH=$PATH:/sbin LD_LIBRARY_PATH= {setup} >&2 && LD_PRELOAD=libtorchguard.so exec "$@"'
    )
    return ["unshare", "-m", "sh", "-c", script, "sh"]


def test_cmake_install_makes_the_bare_name_work(tmp_path):
    does_the_main_job(tmp_path, *in_private_system(tmp_path, f"cmake --install {BUILD}"))


def test_the_deb(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, check=True)
    (package,) = tmp_path.glob("torchguard_*.deb")
    does_the_main_job(tmp_path, *in_private_system(tmp_path, f"dpkg -i {package}"))


def test_an_install_can_move_and_has_its_manual_and_completion(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first", check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "with space")
    tool = prefix / "bin/torchguard"
    does_the_main_job(tmp_path, tool, "run", "--")
    for name in ("libc.so.6", "libstdc++.so.6"):
        library(tmp_path / "hostile" / name, "", "-nostdlib")
    assert "torchguard" in run(tool, "--version", check=True, LD_LIBRARY_PATH=tmp_path / "hostile").stdout

    manual = run("man", "--warnings", "-l", prefix / "share/man/man1/torchguard.1", check=True)
    assert "TORCHGUARD_LOG_DIR" in manual.stdout and not manual.stderr
    script = (
        'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _torchguard; echo "${COMPREPLY[*]}"'
    )
    complete = ["bash", "-c", script, "bash", prefix / "share/bash-completion/completions/torchguard", tool]
    assert run(*complete, "d").stdout == "diff disable doctor\n"
    assert run(*complete, "check", "--format", "ju").stdout == "junit\n"
    assert run(*complete, "explain", "--r").stdout == "--redact\n"


def test_a_locked_down_container(tmp_path_factory):
    """Another user, no home, a read-only root, a noexec temporary directory and no capabilities."""
    if os.geteuid() != 0 or run("unshare", "-m", "true").returncode != 0:
        pytest.skip("changing user and mounts needs root")
    work = tmp_path_factory.mktemp("container")
    run("cmake", "--install", BUILD, "--prefix", work / "app", check=True)
    setup = f"""mount --bind {work} /mnt && mount -o remount,bind,ro /mnt && mount -t tmpfs -o noexec none /tmp &&
                mount -o remount,bind,ro / && chmod 1777 /tmp && cd / && export HOME=/nonexistent LD_LIBRARY_PATH=/mnt/aicpu_kernels &&
                exec setpriv --reuid=4321 --regid=4321 --clear-groups --no-new-privs --bounding-set=-all "$@" """
    work.chmod(0o755)
    container = ["unshare", "-m", "sh", "-c", setup, "sh"]
    assert (
        "no log is kept"
        in does_the_main_job(work, *container, "env", "LD_PRELOAD=/mnt/app/lib/libtorchguard.so").stderr
    )
    assert (
        "torchguard explain /tmp/"
        in does_the_main_job(work, *container, "/mnt/app/bin/torchguard", "run", "--").stderr
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A wheel of the local build, installed outside the checkout. tests/slow builds one from source."""
    work = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    run(
        *pip,
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        f"--config-settings=cmake.define.TORCHGUARD_PREBUILT={BUILD}",
        "-w",
        work,
        ROOT,
        check=True,
    )
    run(
        *pip,
        "install",
        "--no-index",
        "--target",
        work / "site",
        *work.glob("libtorchguard-*.whl"),
        check=True,
    )
    yield work / "site"
    shutil.rmtree(work)


def test_the_wheels_command_and_functions(site, tmp_path):
    does_the_main_job(tmp_path, site / "bin/torchguard", "run", "--", PYTHONPATH=site)
    path = run(sys.executable, "-m", "libtorchguard", "path", check=True, PYTHONPATH=site).stdout.strip()
    program = f"""
import ctypes, libtorchguard
assert libtorchguard.findings() == []
try: ctypes.CDLL('{tls_library(tmp_path / "libbig.so", 4096)}')
except OSError: print([(f.code, list(f.fixes[0].env)) for f in libtorchguard.findings()])"""
    done = run(sys.executable, "-c", program, check=True, PYTHONPATH=site, HOME=tmp_path, LD_PRELOAD=path)
    assert done.stdout == "[('static-tls', ['LD_PRELOAD'])]\n"
    assert "not guarded" in run(sys.executable, "-c", program, PYTHONPATH=site).stderr


def test_the_wheel_enables_its_environment_and_can_be_uninstalled(site, tmp_path):
    run(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "env", check=True)
    python = tmp_path / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-index", "--no-compile", *site.parent.glob("*.whl"), check=True)
    run(tmp_path / "env/bin/torchguard", "enable", check=True)
    assert run(python, "-c", "import libtorchguard; print(libtorchguard.is_active())").stdout == "True\n"
    run(*pip, "uninstall", "--yes", "libtorchguard", check=True)
    done = run(python, "-c", "print(1)", check=True)
    assert done.stdout == "1\n" and done.stderr.count("\n") == 1
    os.remove(re.search("the guard is off: .* delete '(.*)'", done.stderr)[1])
    assert run(python, "-c", "pass", check=True).stderr == ""


def test_the_log_path_survives_a_change_of_directory(site, tmp_path):
    program = "import os, libtorchguard; os.chdir('/'); print(libtorchguard.log_path())"
    assert run(sys.executable, "-c", program, PYTHONPATH=site).stdout == "None\n"
    guard = {"LD_PRELOAD": site / "libtorchguard/lib/libtorchguard.so", "TORCHGUARD_LOG_DIR": "logs"}
    done = run(sys.executable, "-c", program, cwd=tmp_path, PYTHONPATH=site, **guard)
    assert [done.stdout.strip()] == [str(log) for log in (tmp_path / "logs").iterdir()]


def test_a_real_kernel_shows_the_finding_in_the_failing_cell(site, tmp_path, monkeypatch):
    run(
        sys.executable,
        "-m",
        "libtorchguard",
        "install-kernel",
        "--prefix",
        tmp_path,
        check=True,
        PYTHONPATH=site,
        HOME=tmp_path,
    )
    for name, value in {
        "JUPYTER_PATH": tmp_path / "share/jupyter",
        "PYTHONPATH": site,
        "HOME": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))
    manager, client = start_new_kernel(kernel_name="torchguard", cwd=str(tmp_path))

    def cell(code):
        texts = []
        client.execute_interactive(
            code, timeout=120, output_hook=lambda message: texts.append(message["content"].get("text", ""))
        )
        return "".join(texts)

    try:
        assert cell("import ctypes") == ""
        assert (
            cell(f"ctypes.CDLL('{tls_library(tmp_path / 'libbig.so', 4096)}')").count("error[static-tls]")
            == 1
        )
        assert "libabsent.so was not found" in cell("ctypes.CDLL('libabsent.so')")
        assert cell("1 / 0") == ""
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
