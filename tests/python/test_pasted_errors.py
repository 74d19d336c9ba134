"""`explain --error` and `explain CODE`, which need no log and no files."""

import json
import re
import subprocess
import textwrap

import pytest
from support import ROOT, TOOL, library, run, tls_library

SECTIONS = dict(
    re.findall(r"^## `([a-z-]+)`\n(.*?)(?=^## )", (ROOT / "docs/findings.md").read_text(), re.M | re.S)
)
ERRORS = [
    (code, line)
    for code, text in SECTIONS.items()
    for block in re.findall(r"```text\n(.*?)```", text, re.S)[:1]
    for line in block.splitlines()
]
ADAPTER = (
    "ImportError: /opt/env/lib/python3.7/site-packages/torch/lib/libc10_npu.so: "
    "undefined symbol: _ZN3c1011StorageImpl17release_resourcesEv"
)
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n    import torch\n'


def folded(text, width):
    return "\n".join(
        line[start : start + width].rstrip()
        for line in text.splitlines()
        for start in range(0, len(line), width)
    )


def prefixed(text, *prefixes):
    return "\n".join(prefix + line for line in text.splitlines() for prefix in prefixes)


WAYS = {
    "alone": lambda error: error,
    "traceback": lambda error: TRACEBACK + error + "\n$ ",
    "windows": lambda error: "\ufeff" + (TRACEBACK + error + "\n").replace("\n", "\r\n"),
    "torchrun": lambda error: prefixed(TRACEBACK + error, "[rank0]: ", "[rank1]: "),
    "srun": lambda error: prefixed(TRACEBACK + error, " 3: "),
    "ci": lambda error: prefixed(TRACEBACK + error, "2026-03-01T10:00:00.1234567Z "),
    "pytest": lambda error: TRACEBACK + "E   " + error,
    "colour": lambda error: TRACEBACK
    + re.sub(r"^(\w+)(.*)", "\x1b[1;35m\\1\x1b[0m\x1b[35m\\2\x1b[0m", error),
    "json": lambda error: json.dumps({"log": TRACEBACK + error + "\n", "stream": "stderr"}),
    "80 columns": lambda error: folded(TRACEBACK + error, 80),
    "mail": lambda error: TRACEBACK
    + textwrap.fill(error, 72, break_long_words=False, break_on_hyphens=False),
}


def explained(text, *options):
    command = [TOOL, "explain", "--error", "-", *options]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", env={}, timeout=120)


def answer(text):
    return json.loads(explained(text, "--format", "json").stdout)


def codes(text):
    return [finding["code"] for finding in answer(text)["findings"]]


@pytest.mark.parametrize("way", WAYS)
def test_each_error_of_the_manual_leads_to_its_section(way):
    assert len(ERRORS) > 70
    assert [(code, line) for code, line in ERRORS if code not in codes(WAYS[way](line))] == []


@pytest.mark.parametrize("way", WAYS)
def test_the_symbol_and_its_usual_library_are_named(way):
    found = answer(WAYS[way](ADAPTER))
    (error,) = found["errors"]
    assert error["file"] == "/opt/env/lib/python3.7/site-packages/torch/lib/libc10_npu.so"
    assert (error["symbol"], error["usually_in"]) == ("c10::StorageImpl::release_resources()", "libc10.so")
    assert [finding["code"] for finding in found["findings"]] == ["wrong-library", "version-mismatch"]
    assert found["command"] == "torchguard doctor"


def test_an_error_that_a_warning_quotes():
    (error,) = answer(
        "image.py:13: UserWarning: Failed to load image Python extension: '/my env/torchvision/image.so: "
        "undefined symbol: _ZN3c104cuda9SetDeviceEi'If you don't plan on using image functionality"
    )["errors"]
    assert (error["file"], error["symbol"]) == ("/my env/torchvision/image.so", "c10::cuda::SetDevice(int)")


def test_the_fix_for_a_real_static_tls_error_works(tmp_path):
    allocator = tls_library(tmp_path / "liballocator.so", 100_000)
    program = ["/usr/bin/python3", "-c", f"import ctypes; ctypes.CDLL('{allocator}')"]
    failed = run(*program)
    assert "static TLS" in failed.stderr
    fix = answer(failed.stderr)["findings"][0]["fixes"][0]
    run(*program, check=True, **fix["env"])


def test_an_error_in_chinese_names_the_library_and_its_package():
    text = "./app: error while loading shared libraries: libGL.so.1: 无法打开共享对象文件: 没有那个文件或目录"
    assert "apt install libgl1" in answer(text)["findings"][0]["fixes"][0]["text"]


def test_a_real_symbol_error_names_the_library(tmp_path):
    lazy = library(tmp_path / "liblazy.so", "int gone(void); int run(void) { return gone(); }")
    failed = run("/usr/bin/python3", "-c", f"import ctypes; ctypes.CDLL('{lazy}')")
    (error,) = answer(failed.stderr)["errors"]
    assert (error["file"], error["symbol"]) == (str(lazy), "gone")


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("ModuleNotFoundError: No module named 'tbe'", "missing-module", "set_env.sh"),
        (
            "ModuleNotFoundError: No module named 'vision.functional_tensor'",
            "version-mismatch",
            "this release",
        ),
        ("libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent", "version-mismatch", "mkl<2024.1"),
        ("libtorch_npu.so: undefined symbol: aclrtGetDeviceUtilizationRate", "version-mismatch", "CANN"),
        ("RuntimeError: DataLoader worker (pid 9) is killed by signal: Bus error.", "crash", "/dev/shm"),
        ("AssertionError: Torch not compiled with CUDA enabled", "no-device-code", "JetPack"),
        (
            "Could not load library libcudnn_cnn_infer.so.8. Error: libcuda.so: cannot open shared object file",
            "missing-library",
            "WSL",
        ),
    ],
)
def test_the_likeliest_cause_is_first(text, code, words):
    first = answer(text)["findings"][0]
    assert first["code"] == code and words in first["text"]


def test_a_warning_is_not_taken_for_the_cause():
    warning = "10:00:01.5: W dso_loader.cc:64] dlerror: libnvinfer.so.7: cannot open shared object file\n"
    assert "knows only a warning" in explained(warning + TRACEBACK + "KeyError: 'label'").stdout
    assert codes(warning + TRACEBACK + "OMP: Error #15")[0] == "duplicate-runtime"


def test_no_package_is_suggested_by_a_modules_name():
    assert "pip" not in explained("ModuleNotFoundError: No module named 'internal_ops'").stdout
    assert "setuptools<81" in explained("ModuleNotFoundError: No module named 'pkg_resources'").stdout


@pytest.mark.parametrize(
    "text",
    [
        "ValueError: my own bug",
        "RuntimeError: out of memory",
        "mkdir: cannot create directory '/data': Permission denied",
        "gcc: internal error: unsupported version 3",
        "KeyError: symbol not found in vocabulary",
        "epoch 3: loss 0.561103, step 1500001",
        "train.py:12: requires a GPU",
        "ld.lld: error: undefined symbol: main",
    ],
)
def test_no_cause_is_made_up(text):
    done = explained(TRACEBACK + text)
    assert (done.returncode, codes(text)) == (1, [])
    assert done.stdout.endswith("torchguard doctor -- COMMAND\n")


@pytest.mark.parametrize(
    ("text", "said"), [("", "no text"), ("x\n" * 5_000_000, "8 MB")], ids=["empty", "long"]
)
def test_input_that_cannot_be_explained(text, said):
    done = explained(text)
    assert done.returncode == 2 and said in done.stderr


def test_what_is_no_log_gets_a_pointer(tmp_path):
    (tmp_path / "job.out").write_text(TRACEBACK + ADAPTER)
    for words in (["explain", "job.out"], ["libs", "job.out"], ["explain", ADAPTER]):
        done = run(TOOL, *words, cwd=tmp_path)
        assert done.returncode == 2 and "torchguard explain --error" in done.stderr


def test_each_code_has_its_section():
    schema = json.loads((ROOT / "policy/torchguard.schema.json").read_text())
    assert set(SECTIONS) >= set(schema["definitions"]["ignores"]["items"]["properties"]["code"]["enum"])
    for code in SECTIONS:
        text = run(TOOL, "explain", code, check=True).stdout
        assert text.startswith(code + "\n") and "Cause." in text and "What to do." in text
        assert "```" not in text and "\n## " not in text
    assert "`static-tls`?" in run(TOOL, "explain", "static-tsl").stderr


def test_a_log_that_has_a_codes_name_is_still_read(tmp_path):
    (tmp_path / "crash").symlink_to(ROOT / "tests/samples/format-1/static-tls.jsonl")
    assert "error[static-tls]" in run(TOOL, "explain", "crash", cwd=tmp_path).stdout
