"""Real suites give the same results with and without the guard."""

import xml.etree.ElementTree as ET

import pytest
from builds import PYTHONS
from support import PYTHON, SHIM, findings, run

TRAINING = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 1))
compiled, optimizer = torch.compile(model), torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.utils.data.TensorDataset(torch.randn(64, 8), torch.randn(64, 1))
for x, y in torch.utils.data.DataLoader(data, batch_size=16, num_workers=1):
    loss = torch.nn.functional.mse_loss(compiled(x), y)
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(loss.item().hex())
"""


@pytest.mark.parametrize("suite", ["test_ctypes", "test_importlib", "test_subprocess", "test_threading"])
def test_cpython(suite, tmp_path):
    def outcomes(**env):
        run(
            PYTHON,
            "-m",
            "test",
            suite,
            "--junit-xml",
            tmp_path / "report.xml",
            cwd=tmp_path,
            HOME=tmp_path,
            **env,
        )
        cases = ET.parse(tmp_path / "report.xml").iter("testcase")
        return {
            case.get("name"): [part.tag for part in case if not part.tag.startswith("system")]
            for case in cases
        }

    plain = outcomes()
    assert len(plain) > 100
    assert outcomes(LD_PRELOAD=SHIM, TORCHGUARD_LOG_DIR=tmp_path / "logs") == plain
    assert any((tmp_path / "logs").iterdir())


def test_a_training_loop_with_torch_compile(tmp_path):
    plain = run(
        PYTHONS["pip"], "-c", TRAINING, check=True, HOME=tmp_path, TORCHINDUCTOR_CACHE_DIR=tmp_path / "a"
    )
    guarded = run(
        PYTHONS["pip"],
        "-c",
        TRAINING,
        check=True,
        HOME=tmp_path,
        TORCHINDUCTOR_CACHE_DIR=tmp_path / "b",
        LD_PRELOAD=SHIM,
        TORCHGUARD_LOG_DIR=tmp_path / "logs",
    )
    assert len(plain.stdout.split()) == 4
    assert guarded.stdout == plain.stdout and "torchguard" not in guarded.stderr
    assert [finding["text"] for finding in findings(tmp_path / "logs") if finding["severity"] != "note"] == []
