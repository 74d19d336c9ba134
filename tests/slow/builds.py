"""The real torch builds that scripts/test-slow fetches."""

from pathlib import Path

from support import BUILD, PYTHON

SLOW = BUILD / "slow"
CONDA = (SLOW / "conda").resolve()
PIP_SITE = (SLOW / "pip").resolve() / "lib/python3.11/site-packages"
RECENT_SITE = (SLOW / "recent/site-packages").resolve()
PYTHONS = {
    "debian": Path(PYTHON),
    "conda": CONDA / "bin/python",
    "pip": (SLOW / "pip").resolve() / "bin/python",
}
