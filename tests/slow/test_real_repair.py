"""`repair` with real uv, and the benchmarks on real breakages and healthy packages."""

import json
import os
import shutil

import pytest
from builds import SLOW
from support import PYTHON, ROOT, run
from wheelhouse import Repairable, contents

UV = SLOW.resolve() / "uv/bin/uv"
ONLINE = {**os.environ, "PATH": f"{UV.parent}:{os.environ['PATH']}"}


@pytest.fixture
def env(tmp_path):
    made = Repairable(tmp_path)
    made.house.extension("ops", "1.0", "2.7")
    made.house.extension("ops", "1.1", "2.8")
    made.house.extension("ops", "1.2", "2.9")
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{made.house.wheels}']\n")
    made.variables.update(PATH=ONLINE["PATH"], UV_CONFIG_FILE=tmp_path / "uv.toml")
    return made


def test_uv_in_an_environment_with_no_pip(env):
    run(UV, "venv", "--clear", "--python", PYTHON, env.prefix, check=True, **env.variables)
    run(UV, "pip", "install", "--python", env.prefix, "torch==2.8", "ops==1.0", check=True, **env.variables)
    before = contents(env.site)
    assert env.report(0, "--yes")["plan"][0]["command"][0] == str(UV)
    assert env.works("ops") and "ops-1.1" in env.releases()
    run(UV, "pip", "check", "--python", env.prefix, check=True, **env.variables)
    assert env.repair("--undo").returncode == 0 and contents(env.site) == before


def test_an_externally_managed_python_gets_the_plan_and_a_refusal(env, tmp_path):
    prefix = tmp_path / "system"
    standard = prefix / "lib/python3.11"
    standard.mkdir(parents=True)
    (prefix / "bin").mkdir()
    shutil.copy("/usr/bin/python3.11", prefix / "bin")
    for name in os.listdir("/usr/lib/python3.11"):
        (standard / name).symlink_to(f"/usr/lib/python3.11/{name}")
    env.add(env.house.wheels / "ops-1.0-py3-none-any.whl")
    shutil.copytree(env.site, prefix / "local/lib/python3.11/dist-packages", symlinks=True)
    env.prefix = prefix / "bin/python3.11"
    before = contents(prefix / "local")
    report = env.report(2, "--yes", "ops")
    assert "externally managed" in report["verdict"] and report["changes"] == ["ops 1.0 -> 1.1"]
    assert contents(prefix / "local") == before


@pytest.mark.parametrize(("options", "least"), [([], 0.8), (["--repair"], 0.9)])
def test_real_breakages_are_fixed(options, least):
    done = run(PYTHON, "-B", ROOT / "bench/breakages.py", *options, check=True, timeout=7200, **ONLINE)
    print(done.stdout)
    counts = json.loads(done.stdout.splitlines()[-1])
    assert "harmful" not in counts and counts["fixed"] >= least * (
        counts["fixed"] + counts.get("not fixed", 0)
    )
