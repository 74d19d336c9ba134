"""A policy and a lock that were written for pip's torch 2.8, the upgrade to 2.16, and the tutorial on Debian's torch."""

import json
from pathlib import Path

from builds import PYTHONS, SLOW
from support import TOOL, Environment, library, run
from test_tutorial import follow_the_tutorial, shell  # noqa: F401

OLD, NEW = PYTHONS["pip"], (SLOW / "pip-stack").resolve() / "bin/python"


def test_the_policy_survives_the_upgrade_and_the_lock_names_it(tmp_path):
    def tool(*arguments, **variables):
        return run(TOOL, *arguments, cwd=tmp_path, HOME=tmp_path, **variables)

    assert tool("run", "--", OLD, "-c", "import torch").returncode == 0
    (tmp_path / "torchguard.toml").write_text(policy := tool("policy", "init").stdout)
    assert policy.count("[[rule]]") == policy.count("reason = ") == 1
    assert tool("lock").returncode == tool("check", "--strict", "--locked").returncode == 0

    assert (
        tool("run", "--", NEW, "-c", "import torch").returncode == tool("check", "--strict").returncode == 0
    )
    review = json.loads(tool("check", "--locked", "--format", "json").stdout)
    assert not review["passed"]
    assert ("torch", "2.8.0", "2.16.0") in [
        (one["name"], one["before"], one["after"]) for one in review["lock"]["packages"]
    ]

    stale = library(tmp_path / "toolkit/libnccl.so.2", "").parent
    source = "import ctypes; ctypes.CDLL('libnccl.so.2'); import torch"
    for python in (OLD, NEW):
        assert "undefined symbol" in run(python, "-c", source, LD_LIBRARY_PATH=stale).stderr
        done = tool("run", "--", python, "-c", source, LD_LIBRARY_PATH=stale)
        assert done.returncode == 0 and "note[redirected]: libnccl.so.2" in done.stderr


def test_the_tutorial_with_debians_torch(shell, tmp_path):  # noqa: F811
    environment, site = Environment(tmp_path / "env"), Path("/usr/lib/python3/dist-packages")
    for name in ("torch", "typing_extensions.py"):
        (environment.site / name).symlink_to(site / name)
    soname = (site / "torch/lib/libc10.so").readlink().name
    follow_the_tutorial(shell, environment, library(tmp_path / "aicpu_kernels" / soname, ""))
