"""GPU code of real wheels against cuobjdump, healthy stacks on each of their GPUs, and NVIDIA's real drivers."""

import json
import re
import shutil

import pytest
from builds import SLOW
from support import TOOL, Environment, run

STACKS = {
    "pip": ("570.26", [70, 75, 80, 86, 89, 90, 100, 103, 120, 121]),
    "pip-stack": ("595.45.04", [75, 80, 86, 89, 90, 100, 103, 120, 121]),
}


def alarms(python, *options, **variables):
    done = run(TOOL, "scan", "--format", "json", "--python", python, *options, **variables)
    found = json.loads(done.stdout)["findings"]
    return [
        one
        for one in found
        if one["code"] in ("no-device-code", "driver-mismatch") and one["severity"] != "note"
    ]


@pytest.mark.parametrize("stack", STACKS)
def test_torch_and_its_companions_pass_on_each_gpu_that_they_support(stack):
    driver, gpus = STACKS[stack]
    options = [f"--device=sm_{gpu}" for gpu in gpus]
    assert alarms(SLOW / stack, *options, "--driver", driver, "torch", "torchvision", "torchaudio") == []
    assert alarms(SLOW / stack, "--device=sm_61", "torch")[0]["culprit"].endswith("/libtorch_cuda.so")


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    "pattern", ["torchvision/_C*.so", "torch/lib/libtorch_cuda_linalg.so", "torch/lib/libtorch_cuda.so"]
)
def test_the_targets_of_a_file_are_those_that_cuobjdump_lists(stack, pattern, tmp_path):
    (file,) = (SLOW / stack).glob("lib/*/site-packages/" + pattern)
    (cuobjdump,) = (SLOW / "cuobjdump").glob("nvidia/*/bin/cuobjdump")
    listed = run(cuobjdump, "-lelf", "-lptx", file, check=True).stdout
    theirs = {
        ("sm_" if kind == "cubin" else "compute_") + target
        for target, kind in re.findall(r"sm_(\d+a?)f?\.(cubin|ptx)", listed)
    }
    env = Environment(tmp_path / "env")
    shutil.copy(file, env.site / "one.so")
    (finding,) = alarms(env.prefix, "--device=sm_30")
    ours = next(detail["text"] for detail in finding["details"] if detail["label"] == "it has")
    assert {target.rstrip("f") for target in ours.split()} == theirs


def with_driver(version, *command):
    """Starting a real driver as root makes /dev/nvidiactl, so it gets a /dev of its own."""
    if run("unshare", "-m", "true").returncode != 0:
        pytest.skip("a private /dev needs a mount namespace")
    (library,) = (SLOW / f"driver-{version}").resolve().glob("**/libcuda.so.1")
    private = 'mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && mknod -m 666 /dev/urandom c 1 9 && exec "$@"'
    return run("unshare", "-m", "sh", "-c", private, "sh", *command, LD_LIBRARY_PATH=library.parent)


def test_a_real_driver_that_is_too_old_for_real_torch():
    python = (SLOW / "pip-stack").resolve() / "bin/python"
    assert "too old" in with_driver(575, python, "-c", "import torch; torch.cuda.init()").stderr
    for what, severity in (
        (["torch"], "warning"),
        (["--", python, "-c", "import torch; torch.cuda.init()"], "error"),
    ):
        report = json.loads(
            with_driver(575, TOOL, "doctor", "--format", "json", "--python", python, *what).stdout
        )
        (finding,) = report["findings"]
        assert (finding["code"], finding["severity"]) == ("driver-mismatch", severity)
        assert "580" in finding["fixes"][0]["text"] and not report["healthy"]


def test_a_real_driver_that_is_new_enough_and_has_no_gpu():
    done = with_driver(595, TOOL, "doctor", "--python", SLOW / "pip-stack")
    assert done.returncode == 0 and "Healthy on the CPU" in done.stdout and "no GPU is visible" in done.stdout
