"""`doctor --save`: the plain command fails before it, and works after it."""

import json

import pytest
import tomllib
from support import TOOL, Environment, library, run, tls_library

USES_F = "int f(void); int run(void) { return f(); }"


class BrokenEnvironment(Environment):
    def module(self, name, path, mode="RTLD_LOCAL"):
        (self.site / f"{name}.py").write_text(
            f"import ctypes\nctypes.CDLL('{path}', ctypes.{mode}).run()\n",
        )

    def shadowed(self):
        """Returns variables under which a stale copy hides the one beside the module `ops`."""
        core = library(self.site / "ops.libs/libcore.so", "int f(void) { return 1; }")
        self.module("ops", library(self.site / "ops.libs/libops.so", USES_F, core, "-Wl,-rpath,$ORIGIN"))
        return {"LD_LIBRARY_PATH": library(self.prefix.parent / "stale/libcore.so", "").parent}

    def works(self, *modules, **variables):
        return run(self.python, "-c", "import " + ", ".join(modules), **variables).returncode == 0

    def save(self, *arguments, **variables):
        return run(TOOL, "doctor", "--save", "--python", self.prefix, *arguments, **variables)

    def saved(self):
        return tomllib.loads((self.prefix / "etc/torchguard.toml").read_text())


@pytest.fixture
def env(tmp_path):
    return BrokenEnvironment(tmp_path / "env")


def test_a_chain_is_followed_to_its_end_and_the_undo_undoes_it(env):
    variables = env.shadowed()
    env.module("alloc", tls_library(env.site / "liballoc.so", 20000))
    assert not env.works("ops", **variables) and not env.works("alloc")
    done = env.save("ops", "alloc", **variables)
    assert done.returncode == 0, done.stdout
    assert env.works("ops", "alloc", **variables)
    assert [rule["library"] for rule in env.saved()["rule"]] == ["libcore.so"]
    assert "liballoc.so" in str(env.saved()["preload"])

    before = env.saved()
    assert env.save("ops", "alloc", **variables).returncode == 0 and env.saved() == before
    run("sh", "-ec", done.stdout.partition("To undo: ")[2], check=True, PATH=f"{TOOL.parent}:/bin")
    assert not env.works("alloc") and not (env.prefix / "etc/torchguard.toml").exists()


def test_a_missing_library_gets_a_rule_and_its_neighbours_stay_off_the_path(env):
    core = library(env.site / "other/lib/libcore.so", "int f(void) { return 1; }")
    env.module("ops", library(env.site / "libops.so", USES_F, core))
    env.module("neighbour", library(core.with_name("libnext.so"), "void run(void) {}").name)
    assert not env.works("ops")
    assert env.save("ops").returncode == 0
    assert env.works("ops") and not env.works("neighbour")


def test_a_scope_is_saved_for_a_command(env):
    env.module(
        "loud", library(env.site / "libloud.so", "void run() {} int f() { return *(int*)8; }"), "RTLD_GLOBAL"
    )
    env.shadowed()
    assert not env.works("loud", "ops")
    done = env.save("--", env.python, "-c", "import loud, ops")
    assert done.returncode == 0, done.stdout
    assert env.saved()["rule"][0]["scope"] == "local" and env.works("loud", "ops")


def test_a_scope_is_tried_and_saved_with_a_teams_inline_rules(env, tmp_path):
    env.module(
        "loud", library(env.site / "libloud.so", "void run() {} int f() { return *(int*)8; }"), "RTLD_GLOBAL"
    )
    env.shadowed()
    assert not env.works("loud", "ops")
    team = tmp_path / "team.toml"
    team.write_text("version = 1\nrule = [{library = 'libold.so', never = '/old'}]\n")
    done = env.save("--policy", team, "loud", "ops")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [rule.get("scope") for rule in tomllib.loads(team.read_text())["rule"]] == [None, "local"]


def test_a_teams_file_keeps_its_comments_and_nothing_else_changes(env, tmp_path):
    variables = env.shadowed()
    team = tmp_path / "repo/torchguard.toml"
    team.parent.mkdir()
    team.write_text("# Ours.\nversion = 1  # keep\n")
    before = sorted(env.prefix.rglob("*.pth"))
    assert env.save("--policy", team, "ops", **variables).returncode == 0
    assert team.read_text().startswith("# Ours.\nversion = 1  # keep\n")
    assert tomllib.loads(team.read_text())["rule"][0]["reason"] and str(env.prefix) not in team.read_text()
    assert sorted(env.prefix.rglob("*.pth")) == before and not env.works("ops", **variables)
    run(TOOL, "run", "--policy", team, "--", env.python, "-c", "import ops", check=True, **variables)


def test_a_fix_that_no_policy_can_hold_is_printed_and_not_saved(env):
    (env.site / "first.py").write_text("")
    (env.site / "second.py").write_text("import sys\nassert 'first' not in sys.modules\n")
    done = env.save("--format", "json", "first", "second")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["cure"] == ["import second before first"]
    assert not report["saving"]["saved"] and not (env.prefix / "etc").exists()
    assert list(env.site.glob("*.pth")) == []
