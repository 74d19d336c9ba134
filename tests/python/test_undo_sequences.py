"""Seeded sequences of repairs, kills, the user's own installs and edits, copies and undos, with real uv.

After each step nothing of the user's is lost, and the environment is whole. Only a kill in the moment when files get
their names can leave it otherwise, and then an undo or the user's own install must make it whole.
TORCHGUARD_TEST_SECONDS=N goes on with further seeds for that long, and TORCHGUARD_TEST_SEED is the first.
"""

import base64
import csv
import hashlib
import itertools
import os
import random
import shutil
import time

import pytest
from support import TOOL, run
from wheelhouse import UV, Repairable, contents

CALLS = ["?rename,?renameat,?renameat2"] * 3 + [
    "?unlink,?unlinkat",
    "?link,?linkat",
    "?mkdir,?mkdirat",
    "fsync",
]
MANIFEST = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['torch==2.8', 'ops==1.0']\n"


@pytest.fixture
def world(tmp_path):
    made = Repairable(tmp_path)
    made.use_uv(tmp_path)
    made.house.extension("ops", "1.0", "2.7", files={"ops/old/data": "1", "ops/part": "a file"})
    made.house.extension(
        "ops", "1.1", "2.8", files={"ops/new/data": "2", "ops/part/x": ""}, requires=["helper"]
    )
    made.house.extension("ops", "1.2", "2.9")
    made.house.wheel("helper", "1.0", {"helper/__init__.py": ""})
    made.house.wheel("reports", "1.0", {"reports.py": "import helper"}, requires=["helper"])
    return made


class Story:
    def __init__(self, world, directory, seed):
        self.random, self.variables = random.Random(seed), world.variables
        self.top = directory / "0"
        self.top.mkdir(parents=True)
        if seed % 2:
            (self.top / "pyproject.toml").write_text(MANIFEST)
            self.uv("sync")
        else:
            self.uv("venv")
            self.uv("pip", "install", "--python", ".venv", "torch==2.8", "ops==1.0")
        self.own = {}  # what the user has written, by its path below the top
        self.originals = {}  # of the copies, with their contents
        self.before_repairs = []  # None once the user has changed something
        self.may_be_half_done = False
        self.told = []

    @property
    def site(self):
        return next(self.top.glob(".venv/lib/*/site-packages"))

    def uv(self, *words):
        run(UV, *words, cwd=self.top, check=True, UV_LINK_MODE="copy", **self.variables)

    def state(self):
        return {
            path.relative_to(self.top): digest
            for path, digest in contents(self.top).items()
            if ".torchguard-" not in str(path)
        }

    def tool(self, *words, killed=False):
        calls = self.random.choice(CALLS)
        inject = f"inject={calls}:signal=KILL:when={self.random.randint(1, 24)}"
        launcher = (
            ["strace", "-qf", "-b", "execve", "-o", "/dev/null", "-e", f"trace={calls}", "-e", inject]
            if killed
            else []
        )
        return run(*launcher, TOOL, "repair", "--python", self.top / ".venv", *words, **self.variables)

    def repair(self, killed=False):
        before, journals = self.state(), self.journals()
        done = self.tool("--yes", "ops", killed=killed)
        if self.journals() > journals:
            self.before_repairs.append(before)
        else:
            assert self.state() == before
        if done.returncode == 0:
            run(self.top / ".venv/bin/python", "-B", "-c", "import ops", check=True)
        self.may_be_half_done |= done.returncode < 0

    def journals(self):
        return len(list(self.top.glob(".venv/.torchguard-repair/*/journal")))

    def undo(self, killed=False):
        before, journals = self.state(), self.journals()
        done = self.tool("--undo", killed=killed)
        if self.journals() < journals:
            expected = self.before_repairs.pop()
            assert expected in (None, self.state())
            self.may_be_half_done &= expected is None
        elif done.returncode >= 0:
            assert self.state() == before
            assert not journals or self.before_repairs[-1] is None, done.stderr
        self.may_be_half_done |= done.returncode < 0

    def killed_repair(self):
        self.repair(killed=True)

    def killed_undo(self):
        self.undo(killed=True)

    def user_has_acted(self):
        self.before_repairs = [None] * len(self.before_repairs)

    def install(self):
        wanted = self.random.choice([["ops==1.0"], ["ops==1.2"], ["reports"]])
        if self.faults():  # the user mends it by hand
            for path in [*self.site.glob("ops*"), *self.site.glob("helper*")]:
                shutil.rmtree(path)
            wanted = ["ops==1.0", "helper"]
        self.uv("pip", "install", "--python", ".venv", *wanted)
        self.own = {name: text for name, text in self.own.items() if (self.top / name).exists()}
        self.may_be_half_done = False
        self.user_has_acted()

    def edit(self):
        folders = [
            path for path in (self.site / "ops", self.site / "ops/new", self.site / "helper") if path.is_dir()
        ]
        path = self.random.choice([*(folder / "mine.txt" for folder in folders), self.top / "pyproject.toml"])
        text = f"# edit {len(self.told)}\n"
        with open(path, "a") as file:
            file.write(text)
        self.own.setdefault(path.relative_to(self.top), []).append(text)
        self.user_has_acted()

    def copy(self):
        copy = self.top.with_name(str(len(self.told)))
        if self.random.random() < 0.3:
            self.top.rename(copy)
        else:
            run("cp", "-a", self.top, copy, check=True)
            self.originals[self.top] = contents(self.top)
        self.top = copy

    def faults(self):
        """What keeps it from being one release of each package, with all its files and no others."""
        faults, listed = [], set()
        infos = sorted(self.site.glob("*.dist-info"))
        for info in infos:
            if not (info / "RECORD").exists():
                faults.append(info)
                continue
            for name, digest, _ in csv.reader((info / "RECORD").read_text().splitlines()):
                listed.add(path := self.site / name)
                now = (
                    path.is_file()
                    and base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode()
                )
                if not now or digest not in ("", "sha256=" + now.rstrip("=")):
                    faults.append(path)
        names = [info.name.partition("-")[0] for info in infos]
        needs_helper = "reports" in names or (self.site / "ops-1.1.dist-info").exists()
        if names.count("ops") != 1 or (needs_helper and "helper" not in names):
            faults.append(names)
        known = ("mine.txt", "_virtualenv", ".torchguard-draft", ".lock")
        return faults + [
            path for path in contents(self.site) if path not in listed and not path.name.startswith(known)
        ]

    def step(self):
        actions = [
            self.repair,
            self.killed_repair,
            self.killed_repair,
            self.undo,
            self.undo,
            self.killed_undo,
        ]
        action = self.random.choice([*actions, self.install, self.install, self.edit, self.copy])
        self.told.append(action.__name__)
        action()
        assert self.may_be_half_done or not self.faults()
        for name, texts in self.own.items():
            assert all(text in (self.top / name).read_text() for text in texts)
        assert all(contents(top) == files for top, files in self.originals.items())


def test_no_sequence_loses_anything(world, tmp_path):
    deadline = time.monotonic() + int(os.environ.get("TORCHGUARD_TEST_SECONDS", 0))
    first = int(os.environ.get("TORCHGUARD_TEST_SEED", 0))
    for seed in itertools.count(first):
        if seed >= first + 4 and time.monotonic() > deadline:
            break
        story = Story(world, tmp_path / "story", seed)
        try:
            for _ in range(10):
                story.step()
            if story.faults():
                story.undo()
                assert not story.faults()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {story.told}") from error
        for left in [tmp_path / "story", *(tmp_path / "tmp").glob("torchguard-*")]:
            shutil.rmtree(left)
    print(f"{seed - first} sequences of 10 steps")
