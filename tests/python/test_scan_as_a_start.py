"""`scan` sees what a start or an installer would see."""

import json
import shutil
import zipfile

import pytest
from support import TOOL, library, run
from wheelhouse import Wheelhouse

from installs import Installs, alarms, headlines


@pytest.fixture
def env(tmp_path):
    return Installs(tmp_path)


@pytest.mark.parametrize("before", ["", "from . import _gpu"])
def test_a_file_has_one_severity_by_name_and_by_path(env, before):
    env.native("comm", "1.0", before)
    env.module("comm/_gpu.so", "", library(env.directory / "far/away/libgone.so", ""))
    by_name = headlines(env.scan("comm"))
    assert by_name == ["error missing-library" if before else "note missing-library"]
    assert headlines(env.tool("scan", env.site / "comm")) == by_name
    assert headlines(env.tool("scan", env.site / "comm/_gpu.so")) == by_name
    assert env.tool("scan", env.site / "comm/_C.so") == []


def test_a_scan_takes_the_torch_that_is_named(env):
    library(env.site / "torch/lib/libc10.so", "")
    own = library(env.directory / "own/lib/libc10.so", "")
    env.module("ops.so", "", own, f"-Wl,--disable-new-dtags,-rpath,{own.parent}")
    env.policy('[[rule]]\nlibrary = "libc10.so"\nfrom = "${TORCH}/lib"\n')
    env.variables["TORCHGUARD_TORCH"] = env.site / "torch"
    assert headlines(alarms(env.scan("ops"))) == ["error policy-violation"]
    env.variables["TORCHGUARD_TORCH"] = own.parents[1]
    assert alarms(env.scan("ops")) == []


def root_with_glibc(root):
    for word in run("ldd", "/bin/true").stdout.split():
        if word.startswith("/"):
            (root / word[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(word, root / word[1:])
    return root


def program(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".c").write_text(source)
    run("gcc", path.with_suffix(".c"), "-o", path, "-Wl,--no-as-needed", *flags, check=True)
    return path


def test_a_bundle_starts_in_its_directory_and_through_env(env):
    root = root_with_glibc(env.directory / "bundle/rootfs")
    program(root / "app/srv", "int main(void) { return 0; }", library(root / "app/lib/libf.so", ""))

    def scan(*words):
        process = {"args": words, "cwd": "/app", "env": ["LD_LIBRARY_PATH=lib"]}
        (root.parent / "config.json").write_text(json.dumps({"process": process}))
        return headlines(env.tool("scan", "--root", root.parent))

    assert scan("./srv") == scan("/usr/bin/env", "-i", "LD_LIBRARY_PATH=/app/lib", "./srv") == []
    assert scan("env", "-u", "LD_LIBRARY_PATH", "./srv") == ["error missing-library"]
    (root / "etc").mkdir()
    (root / "etc/ld.so.preload").write_text("# for srv\n/app/lib/libf.so\n")
    assert scan("env", "-u", "LD_LIBRARY_PATH", "./srv") == []


def test_a_library_in_the_nix_store(env):
    root = root_with_glibc(env.directory / "root")
    program(
        root / "app", "int main(void) { return 0; }", library(root / "nix/store/abc-z-1.3/lib/libz9.so.1", "")
    )
    (finding,) = env.tool("scan", "--root", root, "/app")
    assert finding["fixes"][0]["env"] == {"LD_LIBRARY_PATH": "/nix/store/abc-z-1.3/lib"}


def test_a_frozen_program_takes_its_own_libraries_first(env):
    own = env.directory / "dist/_internal"
    launcher = program(own.parent / "train", "int main(void) { return 0; }")
    library(own / "ops/libops.so", "", library(own / "libdep.so", ""), library(own / "libgone.so", ""))
    (own / "base_library.zip").touch()
    assert env.tool("scan", launcher) == []
    (own / "libgone.so").unlink()
    assert [finding["culprit"] for finding in env.tool("scan", launcher)] == ["libgone.so"]


def test_with_refuses_what_an_installer_would(env):
    house = Wheelhouse(env.directory / "house")
    wheel = house.wheel("ops", "1.0", {"ops.py": ""})
    assert env.scan("--with", wheel) == []
    (finding,) = env.scan("--with", shutil.copy(wheel, wheel.with_name("ops-1.0-py3-none-win_amd64.whl")))
    assert "is for win_amd64" in finding["summary"]
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("ops-1.0.dist-info/METADATA", "Name: ops\nVersion: 1.0\nRequires-Python: <3.6\n")
        archive.writestr("ops-1.0.dist-info/RECORD", "")
    assert "requires Python <3.6" in env.scan("--with", wheel)[0]["summary"]
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("ops/data", "")
        archive.getinfo("ops/data").file_size = 3 << 29
    done = run(TOOL, "scan", "--python", env.python, "--with", wheel)
    assert (done.returncode, "1536 MB, and the limit is 1024 MB" in done.stderr) == (2, True)
