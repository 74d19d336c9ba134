"""Tries an import order for `torchguard doctor`, in a program whose source is left alone.

It is found as sitecustomize, in a directory that is first on PYTHONPATH. The file `modules` beside it names
what to import, and the file `imported` tells that this was done. This has to run on Python 3.5.
"""

import contextlib
import importlib
import os
import sys


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    own = sys.modules.pop("sitecustomize")
    with contextlib.suppress(ImportError):
        importlib.import_module("sitecustomize")  # the one that this file hides
    sys.modules.setdefault("sitecustomize", own)
    with open(os.path.join(here, "modules"), encoding="utf-8") as names:
        for name in names.read().split():
            importlib.import_module(name)
    open(os.path.join(here, "imported"), "wb").close()


main()
