"""The schema against the example policies, and the job example."""

import json

import jsonschema
import pytest
import tomllib
from support import BUILD, ROOT, TOOL, run

SCHEMA = jsonschema.Draft7Validator(json.loads((ROOT / "policy/torchguard.schema.json").read_text()))
POLICIES = [*ROOT.glob("examples/policies/*.toml"), *ROOT.glob("policy/presets/*.toml")]
RULE = 'version = 1\n[[rule]]\nlibrary = "a.so"\n'


@pytest.mark.parametrize("path", POLICIES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_schema_and_tool_accept_the_examples(path):
    SCHEMA.validate(tomllib.loads(path.read_text()))
    run(TOOL, "policy", "check", path, check=True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "version = 2",
        'version = 1\nmode = "off"',
        'version = 1\npresets = "acsend"',
        RULE,
        RULE + 'form = "/x"',
        RULE + 'required = "yes"',
        RULE + 'never = "/x"\nwhen = "missing"',
    ],
)
def test_schema_and_tool_reject_the_same_slips(text, tmp_path):
    (tmp_path / "torchguard.toml").write_text(text)
    assert not SCHEMA.is_valid(tomllib.loads(text))
    assert run(TOOL, "policy", "check", cwd=tmp_path).returncode == 1


def test_the_schema_knows_each_preset():
    assert set(SCHEMA.schema["definitions"]["preset"]["enum"]) == {
        path.stem for path in ROOT.glob("policy/presets/*")
    }


def test_the_slurm_script_with_a_stand_in_for_srun(tmp_path):
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\nfor i in 0 1; do SLURM_PROCID=$i SLURM_NTASKS=2 "$@" || exit; done\n')
    srun.chmod(0o755)
    (tmp_path / "train.py").write_text("import ssl")
    done = run(
        "bash",
        ROOT / "examples/slurm/train.sbatch",
        cwd=tmp_path,
        check=True,
        SLURM_JOB_ID=7,
        PATH=f"{tmp_path}:{BUILD}/bin:/usr/bin:/bin",
    )
    assert "2 ranks agree" in done.stdout and "passed" in done.stdout
