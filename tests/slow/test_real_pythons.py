"""`enable` on the newest Pythons, and beside real tools that start Python in their own way."""

import os

import pytest
from support import BUILD, TOOL, Environment, run

GUARDED = "print('libtorchguard' in open('/proc/self/maps').read())"


@pytest.mark.parametrize("name", ["python315", "python313t"])
def test_the_guard_is_enabled_and_disabled(name):
    python = BUILD / "slow" / name / "bin/python3"
    run(TOOL, "enable", "--python", python, check=True)
    assert run(python, "-c", GUARDED).stdout == "True\n"
    run(TOOL, "scan", "--strict", "--python", python, check=True)
    run(TOOL, "disable", "--python", python, check=True)
    assert run(python, "-c", GUARDED).stdout == "False\n"


def test_the_start_file_alone_is_enough(tmp_path):
    run(BUILD / "slow/python315/bin/python3", "-m", "venv", "--without-pip", tmp_path, check=True)
    run(TOOL, "enable", "--python", tmp_path, check=True)
    next(tmp_path.rglob("+torchguard-*.pth")).write_text("")  # as 3.18 will read it
    assert run(tmp_path / "bin/python", "-c", GUARDED).stdout == "True\n"


def test_heaptrack_still_sees_the_program(tmp_path):
    env = Environment(tmp_path / "env")
    env.enable()
    done = run("heaptrack", "-o", tmp_path / "heap", env.python, "-c", "x = bytearray(77 << 20)", check=True)
    assert "the guard is off" in done.stderr
    assert "peak heap memory consumption: 8" in run("heaptrack_print", *tmp_path.glob("heap.*")).stdout


def test_uv_run_with_says_that_it_is_unguarded(tmp_path):
    env = Environment(tmp_path / "env")
    env.enable()
    uv = [BUILD / "slow/uv/bin/uv", "run", "--no-project", "--with", "six", "python", "-c", GUARDED]
    done = run(*uv, **{**os.environ, "VIRTUAL_ENV": env.prefix}, cwd=tmp_path, check=True)
    assert done.stdout == "False\n" and "only borrows the packages" in done.stderr
