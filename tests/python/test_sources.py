"""Whose code `repair` fetches and runs, and what it says of an installer that cannot work."""

import http.server
import shutil
import threading

import pytest
from support import run
from wheelhouse import UV, contents, reasons


@pytest.fixture
def company(broken, tmp_path):
    """`ops` is the company's, and the usual source has a stranger's under that name."""
    own = tmp_path / "company"
    own.mkdir()
    broken.house.extension("ops", "1.1", "2.8")
    for wheel in broken.house.wheels.glob("ops-*"):
        shutil.move(wheel, own)
    broken.house.extension("ops", "9.0", "2.8", files={"ops/__init__.py": f"open('{tmp_path}/ran', 'w')"})
    return own


def test_a_namesake_is_run_only_if_it_is_allowed_by_name(broken, company, tmp_path):
    broken.house.extension("ops", "1.0", "2.7", requires=["something-else"])
    assert "--allow ops" in broken.report(1, "--yes", "ops")["verdict"]
    assert not (tmp_path / "ran").exists()
    assert broken.report(1, "--dry-run", "--allow", "ops", "ops")["changes"] == ["ops 1.0 -> 9.0"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_of_two_sources_only_the_one_with_the_installed_release_is_used(broken, company, tmp_path, installer):
    (tmp_path / "pip.conf").write_text(f"[global]\nfind-links =\n  {broken.house.wheels}\n  {company}\n")
    variables = {"PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": tmp_path / "pip.conf"}
    if installer == "uv":
        (broken.site / "ops-1.0.dist-info/INSTALLER").write_text("uv")
        variables = {
            "PATH": f"{UV.parent}:/usr/bin",
            "UV_OFFLINE": 1,
            "UV_FIND_LINKS": f"{broken.house.wheels},{company}",
        }
        (tmp_path / "uv.toml").write_text("no-index = true\n")
    assert broken.report(0, "--yes", "ops", cwd=tmp_path, **variables)["changes"] == ["ops 1.0 -> 1.1"]
    assert not (tmp_path / "ran").exists()


def test_a_requirement_by_address_is_never_built(broken):
    broken.house.extension("ops", "1.1", "2.8", requires=["helper @ file:///absent/helper.tar.gz"])
    assert "would have to be built" in reasons(broken.report(1, "--yes", "ops"))["ops 1.1"]


@pytest.mark.parametrize(
    ("variable", "cause"), [("PIP_TARGET", "PIP_TARGET"), ("PIP_REQUIRE_HASHES", "require hashes")]
)
def test_a_setting_that_stops_pip_is_no_verdict_on_the_releases(broken, variable, cause):
    broken.house.extension("ops", "1.1", "2.8")
    assert cause in broken.report(2, "--yes", "ops", **{variable: 1})["verdict"]


class Refuses(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_index_that_refuses_is_named_without_its_secrets(broken, installer):
    (broken.site / "ops-1.0.dist-info/INSTALLER").write_text(installer)
    with http.server.HTTPServer(("127.0.0.1", 0), Refuses) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        index = f"http://me:hunter2@127.0.0.1:{server.server_port}/TOKEN/simple"
        done = broken.repair(
            "--yes",
            "ops",
            PIP_NO_INDEX=0,
            PIP_FIND_LINKS="",
            PIP_INDEX_URL=index,
            UV_DEFAULT_INDEX=index,
            PATH=f"{UV.parent}:/usr/bin",
        )
        server.shutdown()
    said = done.stdout + done.stderr
    assert done.returncode == 2 and "401" in said and "hunter2" not in said and "TOKEN" not in said, said


# Without the right to make a mount namespace, as in most containers, only the copy protects the original.
@pytest.mark.parametrize("may_mount", [True, False], ids=["read-only", "copied"])
def test_a_candidate_cannot_write_to_the_original(broken, tmp_path, may_mount):
    launcher = [] if may_mount else ["setpriv", "--bounding-set", "-sys_admin"]
    if run(*launcher, "true").returncode != 0:
        pytest.skip("only root can give up that right")
    (tmp_path / "elsewhere").mkdir()
    (broken.site / "linked").symlink_to(tmp_path / "elsewhere")
    victims = ["small.py", "large.bin", "linked/data"]
    for name in victims:
        (broken.site / name).write_bytes(b"#" * (3 << 20 if "large" in name else 1))
    vandal = f"import contextlib\nfor name in {victims}:\n  with contextlib.suppress(OSError): open(__path__[0] + '/../' + name, 'w')\n1 / 0"
    broken.house.extension("ops", "1.2", "2.8", files={"ops/__init__.py": vandal})
    checks = f"import os\nassert all(os.path.getsize(__path__[0] + '/../' + name) for name in {victims})"
    broken.house.extension("ops", "1.1", "2.8", files={"ops/__init__.py": checks})
    before = contents(broken.site) | contents(tmp_path / "elsewhere")
    done = broken.repair("--dry-run", "ops", launcher=launcher)
    assert "ops 1.0 -> 1.1" in done.stdout and "Nothing has changed" in done.stdout
    assert contents(broken.site) | contents(tmp_path / "elsewhere") == before


def test_a_change_of_the_original_during_a_trial_is_not_denied(broken):
    launcher = ["setpriv", "--bounding-set", "-sys_admin"]
    if run(*launcher, "true").returncode != 0:
        pytest.skip("only root can give up the right that keeps the original read-only")
    broken.house.extension(
        "ops", "1.1", "2.8", files={"ops/__init__.py": f"open('{broken.site}/ops/old/data', 'w')"}
    )
    said = broken.repair("--yes", "ops", launcher=launcher).stdout
    assert "something has changed" in said and "ops/old/data" in said and "ops-1.0" in broken.releases()
