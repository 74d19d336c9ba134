"""A command that fails in an import is run once, and its imports stand in for it."""

import json

import pytest
from support import TOOL, run
from test_save import BrokenEnvironment

STARTS = "open('starts', 'a').write('x')\n"
WORK = "open('model.pt', 'w').write('step 0')\n"
PROGRAMS = {
    "a script": ({"train.py": STARTS + "import json, ops\n" + WORK}, ["train.py", "--token=SECRET"]),
    "-c": ({}, ["-u", "-c", STARTS + "from ops import ctypes\n" + WORK]),
    "-m": (
        {
            "app/__init__.py": "",
            "app/__main__.py": STARTS + "from . import nets\n" + WORK,
            "app/nets.py": "import ops",
        },
        ["-m", "app"],
    ),
    "in a function": ({"train.py": STARTS + "def main():\n    import ops\nmain()\n" + WORK}, ["train.py"]),
    "by name": (
        {"train.py": STARTS + "import importlib\nimportlib.import_module('ops')\n" + WORK},
        ["train.py"],
    ),
    "a module that works as it is imported": (
        {"src/train.py": STARTS + "import loop\n", "src/loop.py": "import ops\n" + WORK},
        ["src/train.py"],
    ),
    "a module from a path that the script adds": (
        {
            "train.py": STARTS + "import ops, sys\nsys.path.append('more')\nimport extra\n" + WORK,
            "more/extra.py": "",
        },
        ["train.py"],
    ),
    "behind a shell script": (
        {"train.py": STARTS + "import ops\n" + WORK, "job.sh": 'exec "$1" train.py'},
        None,
    ),
}


@pytest.mark.parametrize("kind", PROGRAMS)
def test_doctor_saves_a_fix_and_never_does_the_work(tmp_path, kind):
    env = BrokenEnvironment(tmp_path / "env")
    variables = env.shadowed()
    files, arguments = PROGRAMS[kind]
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [env.python, *arguments] if arguments else ["sh", "job.sh", env.python]
    done = run(TOOL, "doctor", "--save", "--format", "json", "--", *command, cwd=tmp_path, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ops" in json.loads(done.stdout)["stand_in"] and "SECRET" not in done.stdout + done.stderr
    assert (tmp_path / "starts").read_text() == "x" and not (tmp_path / "model.pt").exists()
    run(*command, cwd=tmp_path, check=True, **variables)


def test_a_fault_that_only_the_command_shows_is_tried_only_with_leave(broken, tmp_path):
    lazy = {"ops/__init__.py": "import ctypes, torch\ndef run(): ctypes.CDLL(__path__[0] + '/libops.so')\n"}
    broken.add(broken.house.extension("ops", "1.0", "2.7", files=lazy))
    broken.house.extension("ops", "1.1", "2.8", files=lazy)
    (tmp_path / "train.py").write_text(STARTS + "import ops, time\nops.run()\ntime.sleep(600)\n")
    report = broken.report(1, "--dry-run", "train.py", cwd=tmp_path)
    assert report["changes"] == ["ops 1.0 -> 1.1"] and report["plan"][0]["verified"] is None
    assert (tmp_path / "starts").read_text() == "x"
    assert broken.report(0, "--yes", "--timeout", 3, "train.py", cwd=tmp_path)["repaired"]


def test_doctor_names_each_broken_import_and_ends_with_the_next_step(broken, tmp_path):
    broken.add(broken.house.extension("audio", "1.0", "2.9"))
    (tmp_path / "train.py").write_text("import ops\nimport json\nimport audio\n")
    said = run(TOOL, "doctor", "--python", broken.prefix, "train.py", cwd=tmp_path).stdout
    assert "ops 1.0 was built" in said and "audio 1.0 was built" in said
    assert "torchguard repair" in said.splitlines()[-1]


def test_a_command_of_another_environment_than_the_named_one_is_bad_usage(broken, tmp_path):
    other = BrokenEnvironment(tmp_path / "other")
    for command in (
        [other.python, "-c", "pass"],
        ["sh", "-c", f"{other.python} -c 'import ctypes; ctypes.CDLL(1)'"],
    ):
        done = broken.repair("--yes", "--", *command)
        assert done.returncode == 2 and "but the command runs" in done.stderr
