"""`enable` and `disable` on real virtual environments, and the environment's own policy."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import PYTHON, ROOT, SHIM, TOOL, Environment, library, run, tls_library

GUARDED = "print('libtorchguard' in open('/proc/self/maps').read())"
OFF = "torchguard: the guard is off: "


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")


def copy_of_the_build(directory):
    for file, place in ((TOOL, "bin"), (SHIM, "lib")):
        (directory / place).mkdir(parents=True)
        shutil.copy(file, directory / place)
    return directory / "bin/torchguard"


def loads(*libraries):
    return f"import ctypes; print(*(ctypes.CDLL(path).run() for path in {[*map(str, libraries)]}))"


def needs_root():
    if os.geteuid() != 0 or run("unshare", "-m", "true").returncode != 0:
        pytest.skip("changing user and mounts needs root")


def test_twice_is_once_and_disable_removes_what_was_added(env):
    before = sorted(env.prefix.rglob("*"))
    show = [TOOL, "policy", "show", "--python", env.python]
    assert "enabled: no\n" in run(*show).stdout and env.says(GUARDED) == "False\n"
    env.enable()
    files = {path: path.stat().st_mtime_ns for path in env.prefix.rglob("*")}
    assert "already" in env.enable().stdout
    assert {path: path.stat().st_mtime_ns for path in env.prefix.rglob("*")} == files
    assert "enabled: yes\n" in run(*show).stdout and env.says(GUARDED, "-I") == "True\n"
    assert env.says(GUARDED, TORCHGUARD_MODE="off") == "False\n"
    run(TOOL, "disable", "--python", env.prefix, check=True)
    assert sorted(env.prefix.rglob("*")) == before


@pytest.mark.parametrize(
    "sample", sorted(ROOT.glob("tests/samples/*/hook")), ids=lambda path: path.parent.name
)
def test_a_released_hook_works_with_this_tool_and_is_removed(env, sample):
    before = sorted(env.prefix.rglob("*"))
    shutil.copytree(sample, env.site, dirs_exist_ok=True)
    (source,) = env.site.glob("_torchguard_*/__init__.py")
    source.write_text(source.read_text().replace("/srv/demo/bin/torchguard", str(TOOL)))
    assert env.says(GUARDED) == "True\n"
    run(TOOL, "disable", "--python", env.prefix, check=True)
    assert sorted(env.prefix.rglob("*")) == before


def test_the_program_sees_no_difference(env, tmp_path):
    script = tmp_path / "my-job"
    script.write_text(f"""#!{env.python} -bbWerror
import os, signal, subprocess, sys
print(os.getpid() == int(os.environ.pop("PID")), sys.argv, sys.flags, sys.path, list(os.environ.items()), input())
with open("/proc/self/status") as status:
    print([line for line in status if line.startswith(("Name", "SigBlk", "SigIgn", "SigPnd", "Umask"))])
print(os.listdir("/proc/self/fd"), signal.alarm(0), repr(subprocess.check_output("env")))
""")
    script.chmod(0o755)
    command = ["sh", "-c", f'echo typed | sh -c \'trap "" CHLD; PID=$$ exec {script} "a b" "" \udcff\'']
    tunables = "glibc.malloc.check=0:glibc.malloc.perturb=0"
    variables = {"LANG": "C", "LD_PRELOAD": "", "GLIBC_TUNABLES": tunables}
    before = run(*command, check=True, **variables)
    assert before.stdout.startswith("True") and "utf8_mode=1" in before.stdout and "my-job" in before.stdout
    env.policy("static_tls = 4096")
    env.enable()
    after = run(*command, check=True, **variables)
    assert (after.stdout, after.stderr) == (before.stdout, "")


def test_a_preloaded_sanitizer_stays_first(env):
    env.enable()
    sanitizer = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    assert env.says(GUARDED, LD_PRELOAD=sanitizer, ASAN_OPTIONS="detect_leaks=0") == "True\n"


def test_spawned_workers_are_guarded_and_other_children_are_not(env, tmp_path):
    (tmp_path / "job.py").write_text("""
import multiprocessing, subprocess
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print("libtorchguard" in pool.apply(eval, ["open('/proc/self/maps').read()"]))
    print(b"libtorchguard" in subprocess.check_output(["cat", "/proc/self/maps"]))""")
    env.enable()
    assert run(env.python, tmp_path / "job.py", check=True).stdout == "True\nFalse\n"


@pytest.mark.parametrize(
    "late",
    [
        "import site; site.main()",
        "import site; site.addsitedir({site!r})",
        "import _xxsubinterpreters as interpreters; interpreters.create(isolated=False)",
    ],
)
def test_a_running_program_is_not_started_again(env, late):
    enable = f"import os; os.system('{TOOL} enable --python {env.python} >/dev/null')"
    forget = "import importlib; importlib.invalidate_caches()"
    source = f"print('once', flush=True); {enable}; {forget}; {late.format(site=str(env.site))}; {GUARDED}"
    assert env.says(source) == "once\nFalse\n"
    assert env.says(GUARDED) == "True\n"


def test_an_embedded_interpreter_is_not_started_again(env):
    host = env.prefix / "bin/host"
    (host.with_suffix(".c")).write_text(f"""int puts(const char*), fflush(void*), Py_BytesMain(int, char**);
int main(int, char** argv) {{
  puts("once"), fflush(0);
  return Py_BytesMain(3, (char*[]){{argv[0], "-c", "import sys; print(sys.prefix); {GUARDED}"}});
}}""")
    run("gcc", host.with_suffix(".c"), "-l:libpython3.11.so.1", "-o", host, check=True)
    env.enable()
    done = run(host, check=True)
    assert done.stdout + done.stderr == f"once\n{env.prefix}\nFalse\n"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda copy: shutil.rmtree(copy), "bin/torchguard' is gone"),
        (lambda copy: os.truncate(copy / "bin/torchguard", 10000), "gave no answer"),
        (lambda copy: os.remove(copy / "lib/libtorchguard.so"), "libtorchguard.so is missing"),
        (lambda copy: os.truncate(copy / "lib/libtorchguard.so", 0), "cannot be preloaded"),
        (lambda copy: os.truncate(copy / "lib/libtorchguard.so", 10000), "killed by signal 7"),
    ],
    ids=["gone", "cut tool", "no library", "empty library", "cut library"],
)
def test_python_runs_on_when_the_guard_is_damaged(env, tmp_path, damage, cause):
    env.enable(copy_of_the_build(tmp_path / "copy"))
    damage(tmp_path / "copy")
    answer, line = env.says(GUARDED).splitlines()
    assert answer == "False" and line.startswith(OFF) and cause in line
    assert "yes, but Python starts unguarded" in run(TOOL, "policy", "show", "--python", env.python).stdout


def test_enable_repairs_a_damaged_hook(env):
    env.enable()
    (compiled,) = env.site.glob("_torchguard_*/__pycache__/*.pyc")
    os.truncate(compiled, 100)
    assert env.says(GUARDED) == f"False\n{OFF}its hook is damaged; run `torchguard enable` again\n"
    env.enable()
    assert env.says(GUARDED) == "True\n"


def test_python_runs_on_when_the_policy_would_stop_it(env, tmp_path):
    env.enable()
    needy = library(tmp_path / "libneedy.so", "", library(tmp_path / "libabsent.so", ""))
    crashing = library(
        tmp_path / "libcrash.so", "__attribute__((constructor)) void f() { __builtin_trap(); }"
    )
    for body, cause in [
        ("preload = [", "etc/torchguard.toml:2:"),
        (f"preload = '{needy}'", "libabsent.so: cannot open"),
        (f"preload = '{crashing}'", "libcrash.so, libtorchguard.so: it was killed"),
    ]:
        env.policy(body)
        answer, line = env.says(GUARDED).splitlines()
        assert answer == "False" and line.startswith(OFF) and cause in line


def test_python_runs_on_without_proc(env):
    needs_root()
    env.enable()
    hidden = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    done = run(*hidden, env.python, "-c", "print(1)", check=True)
    assert done.stdout == "1\n" and done.stderr.startswith(OFF) and done.stderr.count("\n") == 1


def test_an_environment_moves_with_its_guard_and_its_fix(env, tmp_path):
    tls_library(env.prefix / "lib/libbig.so", 4096)
    env.policy("preload = '../lib/libbig.so'")
    env.enable(copy_of_the_build(env.site / "libtorchguard"))
    moved = env.prefix.rename(tmp_path / "库")
    done = run(moved / "bin/python", "-c", loads(moved / "lib/libbig.so"), check=True)
    assert done.stdout + done.stderr == "1\n"
    assert "no longer" in run(TOOL, "disable", "--python", moved, check=True).stdout


def test_the_systems_python_without_root(tmp_path):
    needs_root()
    copy_of_the_build(tmp_path / "app")
    tls_library(tmp_path / "libbig.so", 4096)
    home = tmp_path / "home"
    home.mkdir()
    os.chown(home, 4321, 4321)
    tmp_path.chmod(0o755)
    setup = (
        f'mount --bind {tmp_path} /mnt && cd / && exec setpriv --reuid=4321 --regid=4321 --clear-groups "$@"'
    )

    def as_user(*argv):
        return run("unshare", "-m", "sh", "-c", setup, "sh", *argv, check=True, HOME="/mnt/home").stdout

    assert "by this user" in as_user("/mnt/app/bin/torchguard", "enable", "--python", PYTHON)
    assert as_user(PYTHON, "-c", GUARDED) == "True\n"
    as_user(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", "/mnt/home/other")
    assert as_user("/mnt/home/other/bin/python", "-c", GUARDED) == "False\n"
    shutil.rmtree(home / "other")
    own = home / ".local/etc/torchguard/usr.toml"
    own.parent.mkdir(parents=True)
    own.write_text("version = 1\npreload = '/mnt/libbig.so'")
    assert as_user(PYTHON, "-c", loads("/mnt/libbig.so")) == "1\n"
    for directory in ("etc", "state"):
        shutil.rmtree(home / ".local" / directory)
    as_user("/mnt/app/bin/torchguard", "disable", "--python", PYTHON)
    assert list(home.iterdir()) == []


def test_static_tls_under_run_env_and_enable(env, tmp_path):
    program = loads(*(tls_library(tmp_path / f"lib{n}.so", 1500) for n in range(3)))
    assert "static TLS" in run(env.python, "-c", program).stderr
    env.policy("static_tls = 8192")
    assert run(TOOL, "run", "--", env.python, "-c", program, HOME=tmp_path).stdout == "1 1 1\n"
    exports = [TOOL, "env", "--format", "json", "--python", env.python]
    assert env.says(program, **json.loads(run(*exports).stdout)["env"]) == "1 1 1\n"
    larger = run(*exports, GLIBC_TUNABLES="glibc.rtld.optional_static_tls=16384").stdout
    assert "8192" not in larger
    env.enable()
    assert env.says(program, GLIBC_TUNABLES="glibc.malloc.check=0") == "1 1 1\n"
    assert env.says(program, LD_PRELOAD=SHIM) == "1 1 1\n"


def test_static_tls_on_a_loader_without_the_tunable_says_to_preload(env, tmp_path):
    (real,) = Path("/lib").glob("*-linux-gnu/ld-linux-*.so.?")
    (tmp_path / "ld.so").write_bytes(real.read_bytes().replace(b"optional_static_tls", b"x" * 19))
    (tmp_path / "main.c").write_text("int main() {}")
    env.python.unlink()
    run("gcc", tmp_path / "main.c", f"-Wl,--dynamic-linker={tmp_path}/ld.so", "-o", env.python, check=True)
    env.policy("static_tls = 8192")
    (line,) = run(TOOL, "env", "--python", env.python, check=True).stderr.splitlines()
    assert "before 2.32" in line and "`preload`" in line


def test_the_environments_policy_is_trusted_and_lies_under_the_projects(env, tmp_path):
    project = tmp_path / "project"
    for name, answer in (("project/ours", 1), ("other/theirs", 2)):
        library(tmp_path / name / "libx.so", f"int run() {{ return {answer}; }}")
    big = tls_library(tmp_path / "libbig.so", 4096)
    env.policy(f"preload = '{big}'\n[[rule]]\nlibrary = 'libx.so'\nfrom = '{project}/ours'")
    env.enable()
    (project / "torchguard.toml").write_text("version = 1\npreload = []\n")
    quiet = {"cwd": project, "TORCHGUARD_VERBOSITY": "quiet"}
    assert env.says(loads("libx.so", big), **quiet) == "1 1\n"
    (project / "torchguard.toml").write_text(
        f"version = 1\n[[rule]]\nlibrary = 'libx.so'\nfrom = '{tmp_path}/other/theirs'"
    )
    assert env.says(loads("libx.so", big), **quiet) == "2 1\n"

    (env.prefix / "etc/torchguard.toml").chmod(0o666)
    assert "was not used, because it is world-writable" in run(TOOL, "env", "--python", env.python).stderr


def test_what_cannot_be_enabled_is_an_error(tmp_path):
    for command in ("enable", "disable"):
        for python in (tmp_path, tmp_path / "absent", "/bin/true"):
            done = run(TOOL, command, "--python", python)
            assert done.returncode == 2 and str(python) in done.stderr


def test_a_blocked_sigchld_is_not_left_pending(env):
    look = "import signal; print(sorted(signal.sigpending()), sorted(signal.pthread_sigmask(0, [])))"
    start = f"import os, signal as s; s.pthread_sigmask(0, [s.SIGCHLD, s.SIGUSR1, s.SIGALRM]); s.raise_signal(s.SIGUSR1); os.execv('{env.python}', ['{env.python}', '-c', {look!r}])"
    plain = run(PYTHON, "-c", start, check=True).stdout
    env.enable()
    assert "SIGUSR1" in plain and run(PYTHON, "-c", start, check=True).stdout == plain


@pytest.mark.parametrize("edit", ['unsetenv("LD_PRELOAD")', '*getenv("LD_PRELOAD") = 0'])
def test_a_preload_that_removes_itself_stays_as_it_would(env, tmp_path, edit):
    source = (
        f"#include <stdlib.h>\nint mark; __attribute__((constructor)) static void start(void) {{ {edit}; }}"
    )
    profiler = library(tmp_path / "libprofiler.so", source)
    look = (
        "import ctypes, os; print(hasattr(ctypes.CDLL(None), 'mark'), os.environ.get('LD_PRELOAD') or None)"
    )
    assert env.says(look, LD_PRELOAD=profiler) == "True None\n"
    env.enable()
    assert env.says(look, LD_PRELOAD=profiler).startswith("True None\n" + OFF + "a preload has edited")


def test_a_python_that_cannot_be_guarded_says_so(env, tmp_path):
    env.enable()
    renamed = run("bash", "-c", f'exec -a "{env.python}: worker" {env.python} -c "{GUARDED}"')
    assert renamed.stdout == "False\n" and renamed.stderr.startswith(OFF + "Python was started under another")
    layer = Environment(tmp_path / "layer")
    (layer.site / "overlay.pth").write_text(f"import site; site.addsitedir('{env.site}')")
    assert layer.says(GUARDED).startswith("False\n" + OFF + "this Python only borrows")


def test_disable_removes_what_is_left_of_a_hook(env):
    before = sorted(env.prefix.rglob("*"))
    env.enable()
    next(env.site.glob("*.pth")).unlink()
    run(TOOL, "disable", "--python", env.prefix, check=True)
    assert sorted(env.prefix.rglob("*")) == before
