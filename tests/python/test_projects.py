"""`repair` and `doctor` in a project of real uv. tests/slow/test_real_projects.py has Poetry, PDM and pixi."""

import json

import pytest
from support import PYTHON, TOOL, run
from wheelhouse import UV, Repairable, contents

HEAD = "[project]\nname = '{}'\nversion = '1'\nrequires-python = '>=3.9'\n"
APP = HEAD.format("app")


@pytest.fixture
def env(tmp_path):
    made = Repairable(tmp_path)
    made.use_uv(tmp_path)
    for version, torch in (("1.0", "2.7"), ("1.1", "2.8"), ("1.2", "2.9")):
        made.house.extension("ops", version, torch, requires=["helper"] if version == "1.1" else [])
    made.house.wheel("helper", "1.0", {"helper.py": ""})
    made.house.wheel("suite", "1.0", {"suite.py": ""}, requires=["ops"])
    made.project = tmp_path / "project"
    made.prefix = made.project / ".venv"
    made.python = made.prefix / "bin/python"
    return made


def sync(env, files=None):
    for name, text in (files or {}).items():
        (env.project / name).parent.mkdir(parents=True, exist_ok=True)
        (env.project / name).write_text(text)
    everything = ["--all-extras", "--all-packages", *([] if files else ["--locked"])]
    run(UV, "sync", *everything, cwd=env.project, check=True, **env.variables)


# The manifests, and what of them must change.
PROJECTS = {
    "a range that allows it": ({"pyproject.toml": APP + "dependencies = ['torch==2.8', 'ops>=1']\n"}, {}),
    "inherited": ({"pyproject.toml": APP + "dependencies = ['torch==2.8', 'suite']\n"}, {}),
    "pinned in an extra": (
        {
            "pyproject.toml": "\ufeff"
            + APP
            + "dependencies = ['torch==2.8']\r\n[project.optional-dependencies]\r\ngpu = ['ops==1.2; os_name == \"posix\"']  # why\r\n"
        },
        {"'ops==1.2; os_name == \"posix\"'": "\"ops==1.1; os_name == 'posix'\""},
    ),
    "free in the project, and pinned in a group": (
        {
            "pyproject.toml": APP
            + "dependencies = ['torch==2.8', 'ops']\n[dependency-groups]\ndev = ['ops==1.0']\n"
        },
        {"'ops==1.0'": '"ops==1.1"'},
    ),
    "pinned in a member": (
        {
            "pyproject.toml": APP
            + "dependencies = ['torch==2.8']\n[tool.uv.workspace]\nmembers = ['parts/*']\n",
            "parts/nets/pyproject.toml": HEAD.format("nets") + "dependencies = ['ops>=1.2']\n",
        },
        {"'ops>=1.2'": '"ops==1.1"'},
    ),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_a_repair_survives_the_next_sync_and_changes_a_declaration_only_where_it_must(env, kind):
    files, changes = PROJECTS[kind]
    sync(env, files)
    assert not env.works("ops")
    before = contents(env.project)
    report = env.report(0, "--yes", "ops")
    changed = {
        str(path)
        for path, digest in contents(env.project).items()
        if ".venv" not in str(path) and before[path] != digest
    }
    assert changed == set(report["files"])
    for name, text in files.items():
        for old, new in changes.items():
            text = text.replace(old, new)
        assert (env.project / name).read_bytes() == text.encode()
    sync(env)
    assert env.works("ops, helper")
    assert env.repair("--undo").returncode == 0 and contents(env.project) == before


def test_the_plan_by_hand_keeps_a_tool_in_its_group(env):
    sync(
        env,
        {"pyproject.toml": APP + "dependencies = ['torch==2.8']\n[dependency-groups]\ndev = ['ops==1.0']\n"},
    )
    (env.project / "requirements-dev.txt").write_text("torch\nops==1.0 \\\n  --hash=sha256:0\n")
    report = env.report(1, "--dry-run", "ops")
    assert "requirements-dev.txt:2 still asks for ops==1.0" in report["notes"][0]
    run(*report["plan"][0]["command"], cwd="/", check=True, **env.variables)
    sync(env)
    assert (
        env.works("ops")
        and "ops" not in (env.project / "pyproject.toml").read_text().partition("[dependency-groups]")[0]
    )


def test_each_command_takes_the_projects_environment_unless_another_is_chosen(env, tmp_path):
    sync(env, {"pyproject.toml": APP + "dependencies = ['torch==2.8', 'ops']\n", "src/train.py": ""})

    def python_line(command, **variables):
        return run(
            TOOL, *command, cwd=env.project / "src", **{**env.variables, **variables}
        ).stdout.splitlines()[1]

    for command in (["scan"], ["doctor", "ops"], ["repair", "--dry-run"]):
        assert f"{env.prefix}/bin" in python_line(command) and "of this project" in python_line(command)
    assert "activated" in python_line(["scan"], VIRTUAL_ENV=tmp_path / "env")
    assert "of this project" in python_line(["scan"], CONDA_PREFIX=tmp_path / "env", CONDA_DEFAULT_ENV="base")
    assert "TORCHGUARD_PYTHON" in python_line(
        ["scan"], VIRTUAL_ENV=tmp_path / "env", TORCHGUARD_PYTHON=tmp_path / "env"
    )
    assert (
        json.loads(run(TOOL, "doctor", "--format", "json", "json", cwd=tmp_path).stdout)["python"] == PYTHON
    )
