"""Symbol clashes between real packages, and healthy stacks that have as many takeovers."""

import json

import pytest
from builds import CONDA, PYTHONS, SLOW
from support import SHIM, TOOL, findings, library, run

BOTH = f"{SLOW.resolve()}/recent/site-packages:{SLOW.resolve()}/tensorflow/site-packages"
PYTHON = PYTHONS["debian"]


@pytest.fixture
def python(tmp_path):
    """Sees recent wheels of torch, triton and TensorFlow, and none of Debian's packages."""
    run(PYTHON, "-m", "venv", "--without-pip", tmp_path / "env", check=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "wheels.pth").write_text(BOTH.replace(":", "\n"))
    return tmp_path / "env/bin/python"


def clash_of(python, program):
    assert run(python, "-c", program).returncode < 0
    report = json.loads(run(TOOL, "doctor", "--format", "json", "--", python, "-c", program).stdout)
    finding = report["findings"][0]
    assert (finding["code"], finding["severity"]) == ("symbol-clash", "error"), report
    return finding


def policies_that_fix(finding, python, program, directory):
    rules = [fix["policy"] for fix in finding["fixes"] if fix["policy"] and fix["verified"]]
    policy = directory / "fix.toml"
    for rule in rules:
        policy.write_text("version = 1\n" + rule)
        run(python, "-c", program, check=True, LD_PRELOAD=SHIM, TORCHGUARD_POLICY=policy)
    return len(rules)


def test_tensorflow_then_triton(python, tmp_path):
    program = "import tensorflow, triton"
    finding = clash_of(python, program)
    assert "libtensorflow_framework" in finding["culprit"]
    assert {"tensorflow", "triton"} <= {entry["package"] for entry in finding["packages"]}
    assert policies_that_fix(finding, python, program, tmp_path) == 2


def test_a_global_openblas_then_torch(python, tmp_path):
    program = (
        f"import ctypes; ctypes.CDLL('{SLOW.resolve()}/openblas/lib/libopenblas.so.0', ctypes.RTLD_GLOBAL);"
        "import torch; torch.bmm(torch.ones(4, 64, 64), torch.ones(4, 64, 64))"
    )
    finding = clash_of(python, program)
    assert "libopenblas" in finding["culprit"]
    assert policies_that_fix(finding, python, program, tmp_path) == 2


def test_a_static_libstdcxx_then_condas_torch(tmp_path):
    source = (
        '#include <sstream>\nextern "C" int run() { std::ostringstream s; s << 1.5; return s.str().size(); }'
    )
    early = library(tmp_path / "libearly.so", source, "-static-libstdc++", compiler="g++")
    program = f"import ctypes; ctypes.CDLL('{early}').run(); import torch; torch.ones(2) @ torch.ones(2); torch.__config__.show()"
    finding = clash_of(CONDA / "bin/python", program)
    assert finding["culprit"] == str(early)
    fix = finding["fixes"][0]
    assert fix["verified"]
    run(CONDA / "bin/python", "-c", program, check=True, **fix["env"])


WILD = "numpy.ctypeslib.as_array(ctypes.cast(4096, ctypes.POINTER(ctypes.c_float)), (256, 256))"
BUGS = {
    "blas": f"a = {WILD}; a @ a",
    "operator": f"a = torch.from_numpy({WILD}); a + a",
    "terminate": "ctypes.CDLL('libstdc++.so.6')._ZSt19__throw_logic_errorPKc(b'mine')",
    "at-exit": "c = ctypes.CDLL(None); c.__cxa_atexit(c.free, ctypes.c_void_p(4096), None)",
}


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.parametrize("stack", ["conda", "debian", "pip"])
def test_a_programs_own_crash_is_not_blamed_on_healthy_takeovers(stack, bug):
    command = [PYTHONS[stack], "-c", f"import ctypes, torch, numpy, sklearn.ensemble; {BUGS[bug]}"]
    assert run(*command).returncode < 0
    report = json.loads(run(TOOL, "doctor", "--format", "json", "--", *command).stdout)
    assert [finding["code"] for finding in report["findings"] if finding["severity"] != "note"] == ["crash"]


@pytest.mark.parametrize("stack", ["conda", "debian", "tensorflow"])
def test_healthy_takeovers_stay_silent(stack, python, tmp_path):
    """conda's torch has MKL, and Debian's has OpenBLAS."""
    modules = "torch, triton, tensorflow" if stack == "tensorflow" else "torch, sklearn.ensemble"
    command = [PYTHONS.get(stack, python), "-c", f"import {modules}; torch.ones(2) @ torch.ones(2); 1 / 0"]
    logs = tmp_path / "logs"
    done = run(*command, LD_PRELOAD=SHIM, TORCHGUARD_LOG_DIR=logs)
    assert "ZeroDivisionError" in done.stderr and "torchguard:" not in done.stderr
    assert json.loads(run(TOOL, "symbols", "--takeovers", "--format", "json", logs).stdout)["takeovers"]
    assert [finding["text"] for finding in findings(logs) if finding["severity"] != "note"] == []
    assert "not the loader's" in run(TOOL, "doctor", "--", *command).stdout
