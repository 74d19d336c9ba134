"""`repair` with real pip and a wheelhouse. tests/slow/test_real_repair.py has conda and real torch."""

import json
import os
import pty
import shutil
import signal
import subprocess

import pytest
from support import TOOL, library, run, wait_until
from wheelhouse import contents, reasons

CRASH = "__attribute__((constructor)) static void start(void) { *(volatile int*)0 = 0; }"


@pytest.fixture
def env(broken):
    return broken


@pytest.mark.parametrize(("has_later", "change"), [(True, "dates 1.0 -> 1.1"), (False, "numpy 2.0 -> 1.26")])
def test_numpy_goes_back_only_if_no_release_of_the_package_works(env, has_later, change):
    check = "import numpy\nif numpy.major > 1: raise ValueError('numpy.dtype size changed, may indicate')"
    env.house.wheel("numpy", "1.26", {"numpy/__init__.py": "major = 1"})
    env.add(env.house.wheel("numpy", "2.0", {"numpy/__init__.py": "major = 2"}))
    env.add(env.house.wheel("dates", "1.0", {"dates/__init__.py": check}))
    if has_later:
        env.house.wheel("dates", "1.1", {"dates/__init__.py": "import numpy"})
    assert not env.works("dates")
    assert env.report(0, "--yes", "dates")["changes"] == [change]


def test_each_wrong_release_is_passed_over_and_the_undo_is_whole(env):
    env.house.extension("ops", "1.1", "2.8", requires=["helper"])
    env.house.wheel("helper", "1.0", {"helper.py": ""})
    env.house.extension("ops", "1.2", "2.8", source=CRASH)
    env.house.extension("ops", "1.3", "2.9")
    env.house.extension("ops", "1.4", "2.9", requires=["torch==2.9"])
    env.house.wheel("ops", "1.5", {"ops/__init__.py": ""})
    (env.house.wheels / "ops-1.6.tar.gz").write_text("a build would fail on this")
    before = contents(env.site)

    report = env.report(0, "--yes")
    assert report["repaired"] and report["changes"] == ["ops 1.0 -> 1.1", "helper 1.0 (new)"]
    assert env.works("ops") and env.releases() == ["helper-1.0", "ops-1.1", "torch-2.8"]
    assert not (env.site / "ops/old").exists()
    why = reasons(report)
    assert "no native code" in why["ops 1.5"] and "requires torch==2.9" in why["ops 1.4"]
    assert "another torch" in why["ops 1.3"] and "when it runs" in why["ops 1.2"]
    assert env.report(0, "--yes")["plan"] == []

    later = env.house.extension("audio", "1.0", "2.8")
    env.add(later)
    shutil.rmtree(env.house.wheels)
    assert env.repair("--undo").returncode == 0
    assert {path: digest for path, digest in contents(env.site).items() if "audio" not in str(path)} == before
    assert env.works("audio") and not (env.prefix / ".torchguard-repair").exists()


def test_nothing_changes_before_the_user_agrees(env):
    env.house.extension("ops", "1.1", "2.8")
    before = contents(env.prefix)
    report = env.report(1, "ops")
    assert "--yes" in report["verdict"] and report["plan"][0]["command"][-1] == "ops==1.1"
    for answer, status in ((b"n\n", 1), (b"y\n", 0)):
        assert contents(env.prefix) == before
        ours, theirs = pty.openpty()
        process = env.start_repair("ops", stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL)
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        assert b"candidate 1" in shown and b"ops 1.0 -> 1.1" in shown
        assert "another repair" in env.repair("--yes").stderr
        os.write(ours, answer)
        assert process.wait() == status
        os.close(ours)
    assert env.works("ops")

    (env.site / "ops/libops.so").unlink()
    refused = env.repair("--undo")
    assert refused.returncode == 2 and "libops.so" in refused.stderr and "ops-1.1" in env.releases()


def test_torch_moves_last_and_only_if_the_others_can_stay(env):
    shutil.rmtree(env.site / "ops-1.0.dist-info")
    env.add(env.house.extension("ops", "1.0", "2.7", requires=["torch==2.7"]))
    env.add(env.house.extension("audio", "1.0", "2.8"))
    assert "would break audio 1.0" in reasons(env.report(1, "--yes", "ops"))["torch 2.7"]
    for path in env.site.glob("audio*"):
        shutil.rmtree(path)
    wheel = env.site / "torch-2.8.dist-info/WHEEL"
    wheel.write_text("Tag: cp311-cp311-linux_aarch64\n")
    assert "not from a public index" in reasons(env.report(1, "--yes", "ops"))["torch"]
    wheel.write_text("Tag: py3-none-any\n")
    assert env.report(0, "--yes", "ops")["changes"] == ["torch 2.8 -> 2.7"] and env.works("ops")


@pytest.mark.parametrize("size", [0, 2000], ids=["a failed load", "a bus error"])
def test_a_damaged_torch_is_restored_first(env, size):
    env.house.extension("ops", "1.1", "2.8")
    os.truncate(env.site / "torch/lib/libc10.so", size)
    assert env.report(0, "--yes", "ops")["changes"] == ["torch 2.8 (again)", "ops 1.0 -> 1.1"]


def test_a_setting_and_an_install_are_one_plan(env, tmp_path):
    env.house.extension("ops", "1.1", "2.8")
    core = library(env.site / "pad.libs/libcore.so", "int f(void) { return 1; }")
    pad = library(env.site / "pad.libs/libpad.so", "int f(void); void* keep = f;", core, "-Wl,-rpath,$ORIGIN")
    (env.site / "pad.py").write_text(
        f"import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/pad.libs/{pad.name}')"
    )
    stale = {"LD_LIBRARY_PATH": library(tmp_path / "stale/libcore.so", "").parent}
    before = contents(env.prefix)
    assert len(env.report(0, "--yes", "pad", "ops", **stale)["plan"]) == 2
    assert env.works("pad, ops", **stale)
    assert env.repair("--undo").returncode == 0 and contents(env.prefix) == before


def test_a_variable_is_proved_and_left_to_the_user(env, tmp_path):
    shutil.move(env.site / "ops", tmp_path / "ops")
    env.add(env.house.extension("ops", "1.0", "2.8"))
    report = env.report(1, "--yes", "ops", PYTHONPATH=tmp_path)
    assert report["plan"][0]["env"] == {"PYTHONPATH": None} and not report["applied"]


# The trial in the real environment is the last moment at which the old state can be had back.
@pytest.mark.parametrize("how", ["fails", "SIGTERM", "SIGKILL"])
def test_a_repair_that_does_not_get_through_leaves_the_old_state(env, tmp_path, how):
    mark = tmp_path / "mark"
    act = (
        "sys.exit(3)" if how == "fails" else f"open('{mark}', 'w').write(str(os.getppid())); time.sleep(100)"
    )
    code = f"import os, sys, time, ctypes, torch\nif sys.prefix == '{env.prefix}': {act}\n"
    env.house.extension("ops", "1.1", "2.8", files={"ops/__init__.py": code})
    before = contents(env.site)
    process = env.start_repair("--yes", "ops", stdout=subprocess.PIPE, text=True)
    if how != "fails":
        wait_until(lambda: mark.exists() and mark.read_text())
        os.kill(int(mark.read_text()), getattr(signal, how))
    output, _ = process.communicate()
    if how == "SIGKILL":
        assert env.repair("--undo").returncode == 0
        for left in (tmp_path / "tmp").iterdir():
            shutil.rmtree(left)
    else:
        assert process.returncode == 1 and "was taken back" in output
    assert contents(env.site) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")
def test_root_leaves_an_environment_to_its_owner(env):
    env.house.extension("ops", "1.1", "2.8", files={"ops/new/data": ""})
    run("chown", "-R", "2001:3000", env.prefix, check=True)
    (env.site / "ops/old").chmod(0o2750)

    def states():
        paths = (path for path in env.prefix.rglob("*") if "__pycache__" not in path.parts)
        return {path: (path.lstat().st_uid, path.lstat().st_gid, path.lstat().st_mode) for path in paths}

    before = states()
    env.report(0, "--yes", "ops", launcher=["sh", "-c", 'umask 077; exec "$@"', "sh"])
    assert {state[:2] for state in states().values()} == {(2001, 3000)}
    assert (env.site / "ops/new/data").stat().st_mode & 0o777 == 0o644
    assert env.repair("--undo").returncode == 0 and states() == before


def test_an_undo_spares_what_a_later_install_needs(env):
    env.house.extension("ops", "1.1", "2.8", requires=["helper"])
    env.house.wheel("helper", "1.0", {"helper.py": ""})
    env.report(0, "--yes", "ops")
    env.add(env.house.wheel("reports", "1.0", {"reports.py": "import helper"}, requires=["helper"]))
    before = contents(env.prefix)
    refused = env.repair("--undo")
    assert (
        refused.returncode == 2
        and "reports 1.0 was installed after the repair, and requires helper" in refused.stderr
    )
    assert contents(env.prefix) == before


def test_a_missing_library_is_fixed_only_by_a_release_that_brings_it(env, tmp_path):
    opens = "import ctypes; ctypes.CDLL('libtonekit.so.1')"
    env.add(env.house.wheel("tones", "1.0", {"tones/__init__.py": opens}))
    bundled = library(tmp_path / "libtonekit.so.1", "").read_bytes()
    own = "import ctypes; ctypes.CDLL(__path__[0] + '/libtonekit.so.1')"
    env.house.wheel("tones", "2.0", {"tones/__init__.py": own, "tones/libtonekit.so.1": bundled})
    env.house.wheel("tones", "3.0", {"tones/__init__.py": "def play(): " + opens})
    report = env.report(0, "--yes", "tones")
    assert report["changes"] == ["tones 1.0 -> 2.0"] and "does not bring" in reasons(report)["tones 3.0"]


def test_an_entry_of_a_compilers_cache_is_moved_aside(env, tmp_path):
    (kernel := tmp_path / "inductor/ab/cabc.main.so").parent.mkdir(parents=True)
    kernel.touch()
    (env.site / "net.py").write_text(
        f"import ctypes, os, torch\nif os.path.exists('{kernel}'): ctypes.CDLL('{kernel}')"
    )
    report = env.report(0, "--yes", "net", TORCHINDUCTOR_CACHE_DIR=tmp_path / "inductor")
    assert report["files"] == [str(kernel)] and not kernel.exists()
    assert env.repair("--undo").returncode == 0 and kernel.exists()


def test_a_bug_of_the_users_is_not_repaired(env):
    report = env.report(1, "--yes", "--", env.python, "-c", "raise ValueError('mine')")
    assert report["plan"] == report["rejected"] == [] and "or library is at fault" in report["verdict"]


def test_a_wheel_is_judged_before_it_is_installed(env, tmp_path):
    def errors_with(wheel):
        done = run(TOOL, "scan", "--format", "json", "--python", env.prefix, "--with", wheel, **env.variables)
        assert "torchguard-" not in done.stdout
        return [f["package"] for f in json.loads(done.stdout)["findings"] if f["severity"] == "error"]

    env.add(env.house.extension("audio", "1.0", "2.8"))
    before = contents(env.prefix)
    loud = {"loud.pth": f"import os; os.mkdir('{tmp_path}/ran')"}
    assert errors_with(env.house.extension("ops", "1.1", "2.8", files=loud)) == []
    assert errors_with(env.house.extension("ops", "1.2", "2.9")) == ["ops 1.2"]
    assert errors_with(env.house.wheels / "torch-2.7-py3-none-any.whl") == ["audio 1.0"]
    assert contents(env.prefix) == before and not (tmp_path / "ran").exists()

    (tmp_path / "bad.whl").write_text("no archive")
    done = run(TOOL, "scan", "--python", env.prefix, "--with", tmp_path / "bad.whl")
    assert done.returncode == 2 and "not a zip file" in done.stderr
