"""The lint that keeps each folder from including those after it."""

import shutil

import pytest
from support import ROOT, run


@pytest.mark.parametrize(
    ("folder", "header", "passes"),
    [
        ("tool/doctor", "tool/scan/scan.hpp", True),
        ("tool/process", "tool/diagnose/fault.hpp", False),
        ("tool/cli", "shim/guard.hpp", False),
        ("shim", "tool/world/world.hpp", False),
        ("loader", "trace/log.hpp", False),
    ],
)
def test_an_include_may_go_only_one_way(tmp_path, folder, header, passes):
    for name in ("base", "loader", "installs", "trace", "policy", "shim", "tool"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / folder / "new.cpp").write_text(f'#include "{header}"\n')
    done = run(ROOT / "scripts/check-includes", tmp_path)
    assert (done.returncode == 0, header in done.stdout) == (passes, not passes)
