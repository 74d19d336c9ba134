"""The tutorial's commands in one shell, as they are written, and those of the CI example."""

import os
import re
import shutil
import sys

import pytest
from support import BUILD, PYTHON, ROOT, Environment, library, run
from wheelhouse import Wheelhouse

# The last section needs PyPI, and the slow suite has that repair.
STEPS = (ROOT / "docs/tutorial.md").read_text().partition("## A package that does not fit")[0]


@pytest.fixture
def shell(tmp_path):
    """Runs a script with uv, whose only index has tiny stand-ins for torch and psycopg2."""
    house = Wheelhouse(tmp_path / "house")
    ssl = library(tmp_path / "libssl-3e69114b.so.1.1", "")
    files = {
        f"psycopg2_binary.libs/{ssl.name}": ssl.read_bytes(),
        "psycopg2/__init__.py": f"import ctypes, ssl; ctypes.CDLL(__path__[0] + '_binary.libs/{ssl.name}')",
    }
    house.wheel("psycopg2_binary", "2.9.9", files)
    (tmp_path / "bin").mkdir()
    uv = shutil.which("uv", path=f"{sys.prefix}/bin:{os.environ['PATH']}")
    assert uv, "uv is one of scripts/requirements.txt"
    (tmp_path / "bin/uv").symlink_to(uv)
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{house.wheels}"]\n')
    (tmp_path / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    (tmp_path / "project").mkdir()
    variables = {
        "HOME": tmp_path,
        "UV_CONFIG_FILE": tmp_path / "uv.toml",
        "UV_PYTHON": PYTHON,
        "UV_OFFLINE": 1,
    }
    path = f"{BUILD}/bin:{tmp_path}/bin:/usr/bin:/bin"
    return lambda script, **more: run(
        "bash", "-c", script, cwd=tmp_path / "project", PATH=path, **variables, **more
    )


def follow_the_tutorial(shell, environment, stale):
    """`environment` has a torch that the library `stale` breaks."""
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", STEPS, re.M)
    script = f"git init -q; source {environment.prefix}/bin/activate; export LD_LIBRARY_PATH={stale.parent}; exec 2>&1\n"
    script += "".join(f'{command}\necho "[status $?]"\n' for command, _ in steps)
    results = re.findall(r"(.*?)\[status (\d+)\]\n", shell(script).stdout, re.S)

    assert len(results) == len(steps)
    for (command, shown), (output, status) in zip(steps, results):
        assert (status != "0") == bool(re.search("^(ImportError|FAILED):", shown, re.M)), (
            command + "\n" + output
        )
        for phrase in re.findall(
            r"\w+\[[a-z-]+\]|^passed:|^wrote |\S+ \S+ is new$|\w+: 2 copies", shown, re.M
        ):
            assert phrase in output, command


def test_each_command_ends_as_the_page_shows(shell, tmp_path):
    environment = Environment(tmp_path / "env")
    torch = environment.site / "torch"
    core = library(torch / "lib/libc10.so", "int core;")
    library(
        torch / "lib/libtorch_global_deps.so",
        "extern int core; int *use = &core;",
        core,
        "-Wl,-rpath,$ORIGIN",
    )
    (torch / "__init__.py").write_text(
        "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libtorch_global_deps.so'); ones = range"
    )
    follow_the_tutorial(shell, environment, library(tmp_path / "aicpu_kernels/libc10.so", ""))


def test_the_workflow_passes_then_fails_a_new_library_until_the_lock_is_updated(shell, tmp_path):
    first, update = re.findall(r"```sh\n(.*?)```", (ROOT / "examples/ci/README.md").read_text(), re.S)
    workflow = re.findall(
        r"run: ((?:uv|torchguard) .*)", (ROOT / "examples/ci/github-actions.yml").read_text()
    )
    summary = tmp_path / "summary.md"

    def gate(logs):
        return shell(
            "set -e\n" + "\n".join(workflow), TORCHGUARD_LOG_DIR=tmp_path / logs, GITHUB_STEP_SUMMARY=summary
        ).returncode

    assert (
        shell(
            f"set -e; uv init --bare; uv add torch==2.8; echo 'import torch' >pytest.py\n{first}"
        ).returncode
        == 0
    )
    assert gate("main") == 0
    assert 'failures="0"' in (tmp_path / "project/torchguard.xml").read_text()
    shell("uv add psycopg2-binary; echo 'import psycopg2' >>pytest.py")
    assert gate("branch") == 1
    assert "- `psycopg2-binary 2.9.9 is new`\n  - new: `libssl-3e69114b.so.1.1`" in summary.read_text()
    shell(update)
    assert gate("updated") == 0
