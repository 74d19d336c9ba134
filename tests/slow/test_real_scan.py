"""`scan` against what importing each extension module really does."""

import json
import os
import shutil

import pytest
from builds import PYTHONS, SLOW
from support import PYTHON, ROOT, TOOL, run

STACKS = {
    "debian": PYTHONS["debian"],
    "conda": SLOW.resolve() / "conda-stack/bin/python",
    "pip": SLOW.resolve() / "pip-stack/bin/python",
}


def agreement(python):
    done = run(PYTHON, "-B", ROOT / "bench/scan_agreement.py", "--python", python, check=True)
    print(done.stdout + done.stderr)
    names, counts = (line.strip("| ").split(" | ") for line in done.stdout.splitlines())
    return dict(zip(names, map(int, counts), strict=True))


@pytest.mark.parametrize("stack", STACKS)
def test_a_fresh_stack_has_no_warning(stack):
    run(TOOL, "scan", "--strict", "--python", STACKS[stack], check=True)
    counts = agreement(STACKS[stack])
    assert counts["both load"] > 100 and counts["missed"] == counts["false alarm"] == 0


def test_five_faults_at_once():
    prefix = SLOW.resolve() / "broken-stack"
    shutil.rmtree(prefix, ignore_errors=True)
    run("cp", "-al", SLOW.resolve() / "pip-stack", prefix, check=True)
    python, site = prefix / "bin/python", prefix / "lib/python3.11/site-packages"
    install = ["install", "--no-deps", "--only-binary=:all:"]
    foreign = ["--target", site, "--platform", "manylinux2014_aarch64", "safetensors==0.5.3"]
    for arguments in (["torchvision==0.23.0"], foreign):
        run(python, "-m", "pip", *install, *arguments, check=True, **os.environ)
    next(site.glob("scikit_learn.libs/libgomp*")).unlink()
    for pattern, size in (
        ("pillow.libs/libtiff*", 0),
        ("onnxruntime/capi/onnxruntime_pybind11_state*", 100000),
    ):
        path = next(site.glob(pattern))
        content = path.read_bytes()
        path.unlink()  # it is shared
        path.write_bytes(content[:size])

    counts = agreement(python)
    assert counts["both fail"] > 5 and counts["missed"] == counts["false alarm"] == 0
    report = json.loads(run(TOOL, "scan", "--format", "json", "--python", python).stdout)
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    broken = {finding["package"].split()[0] for finding in errors}
    assert broken == {"torchvision", "safetensors", "scikit-learn", "pillow", "onnxruntime"}
    for finding in errors:
        run(*finding["fixes"][0]["command"], check=True, **os.environ)
    run(TOOL, "scan", "--strict", "--python", python, check=True)
    run(python, "-c", "import torchvision, safetensors, sklearn.ensemble, PIL.Image, onnxruntime", check=True)
    shutil.rmtree(prefix)


def test_a_root_with_the_aarch64_wheels_of_torch_and_torch_npu():
    root = SLOW.resolve() / "board"
    shutil.rmtree(root, ignore_errors=True)
    run("cp", "-al", SLOW / "aarch64/root", root, check=True)
    site = root / "usr/local/lib/python3.11/dist-packages"
    site.mkdir(parents=True)
    run("cp", "-al", f"{SLOW}/aarch64/site-packages/.", site, check=True)
    assert "aarch64" in run(TOOL, "scan", "--strict", "--root", root, "torch", check=True).stdout

    run("cp", "-al", f"{SLOW}/aarch64/npu/.", site, check=True)
    report = json.loads(run(TOOL, "scan", "--format", "json", "--root", root, "torch", "torch_npu").stdout)
    alarms = [(f["severity"], f["culprit"]) for f in report["findings"] if f["severity"] != "note"]
    assert alarms == [("error", "libhccl.so"), ("warning", "libatb.so")]  # neither CANN nor NNAL is there
    shutil.rmtree(root)
