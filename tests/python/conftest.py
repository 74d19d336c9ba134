import signal

import pytest
from wheelhouse import Repairable

# A shell's background job and nohup start with these ignored. Children would inherit that, and the tool
# rightly leaves an ignored signal alone.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture
def broken(tmp_path):
    """An environment with pip, and a release of `ops` for another torch."""
    env = Repairable(tmp_path)
    env.add(env.house.extension("ops", "1.0", "2.7", files={"ops/old/data": "1"}))
    assert not env.works("ops")
    yield env
    assert not list((tmp_path / "tmp").iterdir())
