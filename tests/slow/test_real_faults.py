"""Faults made from real torch binaries, and the healthy installs that they were made from."""

import json
import shutil

import pytest
from builds import CONDA, PIP_SITE, PYTHONS, SLOW
from support import ROOT, SHIM, TOOL, findings, library, run


def diagnose(tmp_path, build, program, error, code, **env):
    """Shows the fault without the guard, and returns the guard's finding for it."""
    assert error in run(PYTHONS[build], "-c", program, **env).stderr
    guarded = run(
        PYTHONS[build],
        "-c",
        program,
        LD_PRELOAD=SHIM,
        TORCHGUARD_MODE="warn",
        TORCHGUARD_LOG_DIR=tmp_path / "logs",
        **env,
    )
    assert f"error[{code}]" in guarded.stderr, guarded.stderr
    finding = findings(tmp_path / "logs")[0]
    print(finding["text"])
    assert finding["code"] == code
    if fixes := [fix["env"] for fix in finding["fixes"] if fix["env"]]:
        fixed = {name: value for name, value in {**env, **fixes[0]}.items() if value is not None}
        run(PYTHONS[build], "-c", program, check=True, TORCHGUARD_MODE="off", **fixed)
    return finding


@pytest.mark.parametrize("build", PYTHONS)
def test_healthy_installs_raise_no_alarm(build, tmp_path):
    done = run(
        TOOL,
        "doctor",
        "--format",
        "json",
        "--python",
        PYTHONS[build],
        "torch",
        "torchvision",
        "torchaudio",
        "sklearn.ensemble",
        check=True,
        HOME=tmp_path,
    )
    assert json.loads(done.stdout)["healthy"], done.stdout


@pytest.mark.parametrize("build", ["conda", "pip"])
def test_the_demo(build, tmp_path):
    done = run(ROOT / "scripts/demo", check=True, TORCHGUARD=TOOL, PYTHON=PYTHONS[build], HOME=tmp_path)
    assert "note[redirected]" in done.stdout and "tried: it works" in done.stdout


def test_libc10_of_another_torch(tmp_path):
    stale = shutil.copy(PIP_SITE / "torch/lib/libc10.so", tmp_path / "libc10.so.1.13")
    finding = diagnose(
        tmp_path, "debian", "import torch", "undefined symbol", "wrong-library", LD_LIBRARY_PATH=tmp_path
    )
    assert finding["culprit"] == str(stale) and finding["fixes"][0]["env"]
    run(PYTHONS["debian"], "-c", "import torch", check=True, LD_PRELOAD=SHIM, LD_LIBRARY_PATH=tmp_path)


def test_torchvision_built_for_another_torch(tmp_path):
    program = "import torch, torchvision; torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)"
    finding = diagnose(
        tmp_path,
        "pip",
        program,
        "Couldn't load custom C++ ops",
        "version-mismatch",
        PYTHONPATH=SLOW / "old/site-packages",
    )
    assert finding["summary"] == "torchvision 0.15.2 was built for CUDA 11, but torch 2.8.0 is for CUDA 12"


def test_the_systems_libstdcxx_loaded_first(tmp_path):
    early = library(tmp_path / "libearly.so", "", "-lstdc++", "-Wl,-rpath,/usr/lib/x86_64-linux-gnu")
    finding = diagnose(
        tmp_path,
        "conda",
        f"import ctypes; ctypes.CDLL('{early}'); import torch",
        "not found (required by",
        "symbol-version",
    )
    assert finding["culprit"] == "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"
    assert "libearly.so" in finding["text"] and finding["fixes"][0]["env"]


def test_two_openmp_runtimes(tmp_path):
    llvm = CONDA / "lib/libomp.so"
    program = f"import torch, ctypes; other = ctypes.CDLL('{llvm}'); torch.set_num_threads(5); print(other.omp_get_max_threads())"
    assert run(PYTHONS["pip"], "-c", program, check=True, OMP_NUM_THREADS=1).stdout == "1\n"
    done = run(TOOL, "run", "--", PYTHONS["pip"], "-c", program, check=True, TORCHGUARD_LOG_DIR=tmp_path)
    assert "warning[duplicate-runtime]" in done.stderr
    fix = findings(tmp_path)[0]["fixes"][0]["env"]
    assert run(PYTHONS["pip"], "-c", program, check=True, OMP_NUM_THREADS=1, **fix).stdout == "5\n"


def test_cxx11_abi(tmp_path):
    source = '#include <c10/util/Exception.h>\nvoid check(int n) { TORCH_CHECK(n > 0, "n is ", n); }'
    extension = library(
        tmp_path / "flash_attn.so",
        source,
        "-std=c++17",
        "-D_GLIBCXX_USE_CXX11_ABI=0",
        f"-I{PIP_SITE}/torch/include",
        PIP_SITE / "torch/lib/libc10.so",
        compiler="g++",
    )
    finding = diagnose(
        tmp_path, "pip", "import torch, flash_attn", "undefined symbol", "cxx-abi", PYTHONPATH=tmp_path
    )
    assert finding["culprit"] == str(extension) and "torch 2.8.0" in finding["text"]


def test_an_old_nvjitlink_under_the_real_cuda_wheels(tmp_path):
    # This torch's __init__ preloads the wheel's copy for itself; earlier ones went straight to this.
    program = f"import ctypes; ctypes.CDLL('{PIP_SITE}/torch/lib/libtorch_cuda.so')"
    (tmp_path / "map").write_text("libnvJitLink.so.12 { global: *; };")
    library(tmp_path / "libnvJitLink.so.12", "int older;", f"-Wl,--version-script={tmp_path}/map")
    assert (
        "undefined symbol: __nvJitLink" in run(PYTHONS["pip"], "-c", program, LD_LIBRARY_PATH=tmp_path).stderr
    )
    done = run(PYTHONS["pip"], "-c", program, check=True, LD_PRELOAD=SHIM, LD_LIBRARY_PATH=tmp_path)
    assert "note[redirected]: libnvJitLink.so.12" in done.stderr
