"""What `doctor --save` keeps harms nothing else, and it keeps all of it or nothing."""

import json
import os
import signal
import subprocess

import pytest
from support import TOOL, library, run, wait_until
from test_save import USES_F, BrokenEnvironment

DEFINES_F = "int f(void) { return 1; }"


@pytest.fixture
def env(tmp_path):
    """`sick` gets a stale libcodec from LD_LIBRARY_PATH, ahead of the right one."""
    env = BrokenEnvironment(tmp_path / "env")
    env.good = library(tmp_path / "new/libcodec.so.1", DEFINES_F)
    env.stale = library(tmp_path / "old/libcodec.so.1", "int old(void) { return 1; }")
    env.variables = {"LD_LIBRARY_PATH": f"{env.stale.parent}:{env.good.parent}"}
    env.module("sick", library(env.site / "sick_lib/libsick.so", USES_F, env.good))
    assert not env.works("sick", **env.variables)
    return env


def add_package_with_its_own_codec(env):
    own = library(env.site / "well_lib/libcodec.so.1", "int own(void) { return 1; }")
    source = "int own(void); int run(void) { return own(); }"
    env.module(
        "well", library(own.parent / "libwell.so", source, own, "-Wl,--disable-new-dtags,-rpath,$ORIGIN")
    )


def test_a_saved_rule_is_only_for_the_package_that_it_fixes(env):
    add_package_with_its_own_codec(env)
    source = "int old(void); int run(void) { return old(); }"
    env.module("aged", library(env.site / "aged_lib/libaged.so", source, env.stale))
    assert env.save("sick", **env.variables).returncode == 0
    assert all(env.works(name, **env.variables) for name in ("sick", "well", "aged"))
    assert 'for = "${PREFIX}/lib/' in (env.prefix / "etc/torchguard.toml").read_text()


def test_a_preload_that_would_break_another_package_is_not_saved(env, tmp_path):
    add_package_with_its_own_codec(env)
    definer = library(env.site / "loose_lib/libcodec.so.1", DEFINES_F)
    env.module("loose", library(definer.parent / "libloose.so", USES_F))
    assert env.works("loose", LD_PRELOAD=definer) and not env.works("well", LD_PRELOAD=definer)
    done = env.save("loose")
    assert done.returncode == 1 and "this fix would break well_lib" in done.stdout
    assert env.works("well") and not (env.prefix / "etc").exists()


def test_a_module_of_pythons_is_never_preloaded(env):
    source = (
        "static __thread char b[4096]; int run(void) { return ++b[0]; } void *PyInit_big(void) { return 0; }"
    )
    library(env.site / "big.so", source, "-ftls-model=initial-exec")
    report = json.loads(run(TOOL, "doctor", "--format", "json", "--python", env.prefix, "big").stdout)
    (finding,) = report["findings"]
    assert finding["code"] == "static-tls" and finding["fixes"]
    assert not any("LD_PRELOAD" in fix["env"] for fix in finding["fixes"])


def in_the_last_proof(env, tmp_path, then):
    """An import that does something only in the run that has the saved file."""
    (env.site / "job.py").write_text(
        f"import os, sick, time\nfile = '{env.prefix}/etc/torchguard.toml'\n"
        f"if os.path.exists(file) and 'libcodec' in open(file).read():\n    {then}\n"
    )
    return [TOOL, "doctor", "--save", "--python", env.python, "job"]


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda s: s.name
)
def test_a_signal_in_the_proof_leaves_the_old_state(env, tmp_path, stop):
    (scratch := tmp_path / "tmp").mkdir()
    command = in_the_last_proof(env, tmp_path, f"open('{tmp_path}/proving', 'w'); time.sleep(60)")
    variables = {**env.variables, "TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    before = sorted(env.prefix.rglob("*"))
    with subprocess.Popen(
        command, env=variables, stderr=subprocess.DEVNULL, start_new_session=True
    ) as doctor:
        wait_until((tmp_path / "proving").exists)
        os.killpg(doctor.pid, stop)
    assert doctor.returncode != 0
    wait_until(lambda: not any(scratch.iterdir()) and not (env.prefix / ".torchguard-repair").exists())
    assert sorted(env.prefix.rglob("*")) == before


def test_taking_a_fix_back_keeps_an_edit_made_meanwhile(env, tmp_path):
    env.policy("# ours\n")
    command = in_the_last_proof(
        env, tmp_path, "print('# theirs', file=open(file, 'a'), flush=True); os._exit(3)"
    )
    assert "taken out again" in run(*command, **env.variables).stdout
    assert (env.prefix / "etc/torchguard.toml").read_text() == "version = 1\n# ours\n# theirs\n"


def test_a_linked_policy_works_by_the_links_name(env, tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/shared.toml").write_text("version = 1\n")
    (link := tmp_path / "linked.toml").symlink_to("config/shared.toml")
    assert env.save("--policy", link, "sick", **env.variables).returncode == 0 and link.is_symlink()
    run(TOOL, "run", "--policy", link, "--", env.python, "-c", "import sick", check=True, **env.variables)


def test_a_fix_that_needs_the_file_named_says_so(env, tmp_path):
    done = env.save("--policy", "torchguard.toml", "sick", cwd=tmp_path, **env.variables)
    assert done.returncode == 0 and "only when that file is named" in done.stdout
    assert (
        run(TOOL, "run", "--", env.python, "-c", "import sick", cwd=tmp_path, **env.variables).returncode == 1
    )


def test_a_trial_keeps_the_found_policy_and_its_relative_paths(env, tmp_path):
    library(env.prefix / "opt/libcodec.so.1", DEFINES_F)
    (tmp_path / "torchguard.toml").write_text(
        'version = 1\n[[rule]]\nlibrary = "libcodec.so.1"\nfrom = "env/opt"\n'
    )
    env.module(
        "loud",
        library(
            env.site / "a/libx.so", "int g(void) { return *(volatile int *)0; } int run(void) { return 0; }"
        ),
        "RTLD_GLOBAL",
    )
    env.module(
        "victim",
        library(env.site / "b/liby.so", "int g(void) { return 1; } int run(void) { return g() + 1; }"),
    )
    env.enable()
    done = run(
        TOOL,
        "doctor",
        "--format",
        "json",
        "--python",
        env.prefix,
        "sick",
        "loud",
        "victim",
        cwd=tmp_path,
        **env.variables,
    )
    assert 'scope = "local"' in json.loads(done.stdout)["cure"][0]


def test_what_a_trial_breaks_is_no_finding(env, tmp_path):
    library(
        env.good,
        DEFINES_F + "__attribute__((constructor)) static void start(void) { *(volatile int *)0 = 0; }",
    )
    report = json.loads(
        run(TOOL, "doctor", "--format", "json", "--python", env.prefix, "sick", **env.variables).stdout
    )
    (finding,) = report["findings"]
    assert finding["code"] == "wrong-library" and "signal 11" in finding["fixes"][0]["next_error"]
