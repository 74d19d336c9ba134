"""`repair` in projects of real Poetry, PDM and pixi, and with real conda, mamba and micromamba."""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from builds import SLOW
from support import PYTHON, run
from wheelhouse import Repairable, contents

TOOLS = [SLOW.resolve() / "project-tools/bin", SLOW.resolve() / "conda-tools/bin"]
ONLINE = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PIP_", "VIRTUAL_ENV", "CONDA_"))
}
HEAD = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'\n"
POETRY = "[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = 'own'\nurl = 'INDEX'\n"
PDM = "[tool.pdm]\ndistribution = false\n[[tool.pdm.source]]\nname = 'pypi'\nurl = 'INDEX'\n"
# With its own map, pixi asks no server which conda package stands for which wheel.
PIXI = """[workspace]
channels = ['conda-forge']
platforms = ['linux-64']
conda-pypi-map = { conda-forge = 'map.json' }
[dependencies]
python = '3.12.*'
"""
PIXI_WHEELS = PIXI + "[pypi-options]\nindex-url = 'INDEX'\n[pypi-dependencies]\ntorch = '==2.8'\n"

# Each manifest, and what of it must change.
PROJECTS = {
    "poetry, free": (HEAD + "dependencies = ['torch==2.8', 'ops']\n" + POETRY, None),
    "poetry, inherited": (HEAD + "dependencies = ['torch==2.8', 'suite']\n" + POETRY, None),
    "poetry, in a group": (
        HEAD
        + "dependencies = ['torch==2.8']\n"
        + POETRY
        + "[tool.poetry.group.dev.dependencies]\nops = {version = '^1.2', source = 'own'}\n",
        ("'^1.2'", '"==1.1"'),
    ),
    "pdm, inherited": (HEAD + "dependencies = ['torch==2.8', 'suite']\n" + PDM, None),
    "pdm, in a group": (
        HEAD + "dependencies = ['torch==2.8']\n[dependency-groups]\ndev = ['ops==1.0']\n" + PDM,
        ("'ops==1.0'", '"ops==1.1"'),
    ),
    "pixi, inherited": (PIXI_WHEELS + "suite = '*'\n", None),
    "pixi, in a feature": (
        PIXI_WHEELS + "[feature.gpu.pypi-dependencies]\nops = '==1.0'\n[environments]\ndefault = ['gpu']\n",
        ("'==1.0'", '"==1.1"'),
    ),
}
SYNC = {"poetry": ["sync"], "pdm": ["sync", "--clean"], "pixi": ["install", "--locked"]}


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def env(tmp_path):
    made = Repairable(tmp_path)
    for version, torch in (("1.0", "2.7"), ("1.1", "2.8"), ("1.2", "2.9")):
        made.house.extension("ops", version, torch, requires=["helper"] if version == "1.1" else [])
    made.house.wheel("helper", "1.0", {"helper.py": ""})
    made.house.wheel("suite", "1.0", {"suite.py": ""}, requires=["ops"])
    for wheel in made.house.wheels.iterdir():
        (folder := tmp_path / "index" / wheel.name.partition("-")[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, folder)
    made.project = tmp_path / "project"
    made.project.mkdir()
    made.variables = {
        **ONLINE,
        "PATH": ":".join(map(str, ["/usr/bin:/bin", *TOOLS, Path(shutil.which("micromamba")).parent])),
        "PIP_NO_INDEX": 1,
        "PDM_CHECK_UPDATE": "false",
        "POETRY_CACHE_DIR": tmp_path / "poetry",
        "POETRY_KEYRING_ENABLED": "false",
    }
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path / "index")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        made.index = f"http://127.0.0.1:{server.server_port}"
        yield made
        server.shutdown()


def in_project(env, *command):
    return run(*command, cwd=env.project, check=True, **env.variables)


def start_project(env, tool, text):
    manifest = env.project / ("pixi.toml" if tool == "pixi" else "pyproject.toml")
    manifest.write_text(text.replace("INDEX", env.index))
    (env.project / "map.json").write_text("{}")
    if tool == "pdm":
        in_project(env, PYTHON, "-m", "venv", "--without-pip", ".venv")
    in_project(env, tool, "install")
    env.prefix = env.project / (".pixi/envs/default" if tool == "pixi" else ".venv")
    if tool == "poetry":  # it keeps the environment in its cache
        env.prefix = Path(in_project(env, tool, "env", "info", "--path").stdout.strip())
    env.python = env.prefix / "bin/python"
    return manifest


@pytest.mark.parametrize("kind", PROJECTS)
def test_a_repair_survives_the_next_sync(env, kind):
    tool, (text, change) = kind.partition(",")[0], PROJECTS[kind]
    manifest = start_project(env, tool, text)
    assert not env.works("ops")
    before, declared = contents(env.project) | contents(env.prefix), manifest.read_text()
    env.report(0, "--yes", "ops", cwd=env.project)
    assert manifest.read_text() == (declared.replace(*change) if change else declared)
    assert env.repair("--undo").returncode == 0 and contents(env.project) | contents(env.prefix) == before

    env.report(0, "--yes", "ops", cwd=env.project)
    in_project(env, tool, *SYNC[tool])
    assert env.works("ops, helper")


@pytest.mark.parametrize("kind", ["poetry, in a group", "pdm, in a group", "pixi, in a feature"])
def test_the_printed_command_goes_through_the_project(env, kind):
    tool = kind.partition(",")[0]
    manifest = start_project(env, tool, PROJECTS[kind][0])
    run(
        *env.report(1, "--dry-run", "ops", cwd=env.project)["plan"][0]["command"],
        cwd="/",
        check=True,
        **env.variables,
    )
    in_project(env, tool, *SYNC[tool])
    assert env.works("ops") and manifest.read_text().count("ops") == 1


def without_the_systems_copy(prefix):
    """`import sqlite3` fails, whatever libsqlite3 the system has."""
    (library,) = (path for path in prefix.glob("lib/libsqlite3.so*") if not path.is_symlink())
    library.unlink()
    library.write_bytes(b"")
    assert run(prefix / "bin/python", "-c", "import sqlite3").returncode != 0


def test_pixi_restores_one_of_condas_packages_with_no_sync(env):
    start_project(env, "pixi", PIXI)
    without_the_systems_copy(env.prefix)
    before = contents(env.project)
    assert env.report(0, "--yes", "sqlite3")["changes"][0].startswith("libsqlite ")
    assert env.repair("--undo").returncode == 0 and contents(env.project) == before
    env.report(0, "--yes", "sqlite3")
    in_project(env, "pixi", *SYNC["pixi"])
    assert env.works("sqlite3")


@pytest.mark.parametrize("tool", ["conda", "mamba", "micromamba"])
def test_conda_brings_back_what_was_removed_and_leaves_no_trace(env, tmp_path, tool):
    env.prefix = prefix = tmp_path / "conda"
    env.python = prefix / "bin/python"
    env.variables.update(
        HOME=tmp_path, CONDA_PKGS_DIRS=SLOW.resolve() / "conda-cache", CONDA_CHANNELS="conda-forge"
    )
    if "SSL_CERT_FILE" in ONLINE:  # mamba does not go by that, and its own settings are in the real HOME
        env.variables["MAMBA_SSL_VERIFY"] = ONLINE["SSL_CERT_FILE"]
    options = ["-y", "-p", prefix, "--override-channels", "-c", "conda-forge"]
    in_project(env, tool, "create", *options, "python=3.12", "sentencepiece-python")
    in_project(env, tool, "remove", "-y", "-p", prefix, "--force", "libsentencepiece")
    assert not env.works("sentencepiece")
    listed = tmp_path / ".conda/environments.txt"
    before, history, known = contents(prefix), (prefix / "conda-meta/history").read_text(), listed.read_text()

    assert env.report(0, "--yes", "sentencepiece")["changes"][0].startswith("libsentencepiece ")
    assert (
        env.works("sentencepiece")
        and f"prefix={prefix}" in (prefix / "lib/pkgconfig/sentencepiece.pc").read_text()
    )
    assert (prefix / "conda-meta/history").read_text() == history and listed.read_text() == known
    assert "libsentencepiece" in in_project(env, tool, "list", "-p", prefix).stdout
    assert b"/torchguard-" not in (prefix / "lib/libsentencepiece.so").read_bytes()
    assert "altered" not in in_project(env, "conda", "doctor", "-p", prefix).stdout.replace(
        "no packages with altered", ""
    )
    assert env.repair("--undo").returncode == 0 and contents(prefix) == before
