"""examples/libtorch: a C++ program on a real LibTorch."""

import pytest
from builds import PYTHONS
from support import ROOT, TOOL, run


@pytest.mark.parametrize("name", ["conda", "pip"])
def test_the_example_fails_and_is_fixed(name):
    done = run(ROOT / "examples/libtorch/run", check=True, PYTHON=PYTHONS[name], TORCHGUARD=TOOL)
    assert "symbol lookup error" in done.stdout
    assert "(preset torch)" in done.stdout
    assert done.stdout.count("the sum is 12") == 3
