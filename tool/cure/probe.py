"""Imports modules for `torchguard doctor`, and reports each step to a file.

Run as `python -c SOURCE REPORT WHERE MODULE...`, so that sys.path is what the user's own `python -c` has.
If WHERE is "elsewhere", the working directory is left out of it.
A MODULE with a slash is a file below the import path or the prefix, which is loaded if it is there.
A record is four fields, each ended by a NUL. This has to run on Python 3.5.
"""

import importlib
import os
import sys
import traceback
import warnings


def report(kind: str, module: str, first: str = "", second: str = "") -> None:
    fields = (field.replace("\0", "") + "\0" for field in (kind, module, first, second))
    with open(sys.argv[1], "ab") as file:
        file.write("".join(fields).encode("utf-8", "backslashreplace"))


def earlier_errors(error: BaseException) -> "list[BaseException]":
    """The few that led to it, latest first."""
    chain = [error]
    while len(chain) < 4:
        earlier = chain[-1].__cause__ or chain[-1].__context__
        if earlier is None:
            break
        chain.append(earlier)
    return chain[1:]


def describe(error: BaseException) -> str:
    """The end of its traceback, after the errors that led to it: torch hides the loader's behind its own."""
    frames = ["Traceback (most recent call last):\n", *traceback.format_tb(error.__traceback__)]
    lines = [frame for frame in frames if "importlib" not in frame and "<string>" not in frame][-3:]
    lines += traceback.format_exception_only(type(error), error)
    for earlier in earlier_errors(error):
        lines.insert(0, "".join(traceback.format_exception_only(type(earlier), earlier)) + "which led to:\n")
    return "".join(lines)


def report_warning(message: object, category: type, *_place: object, **_more: object) -> None:
    report("warning", category.__name__, str(message))


def load_file(name: str) -> object:
    import ctypes

    for directory in [*sys.path, sys.prefix]:
        if os.path.lexists(os.path.join(directory, name)):
            ctypes.CDLL(os.path.abspath(os.path.join(directory, name)))
            break
    return None


def main() -> int:
    modules = sys.argv[3:]
    if sys.argv[2] == "elsewhere" and sys.path[0] == "":
        del sys.path[0]
    warnings.showwarning = report_warning
    for name in modules:
        report("begin", name)
        try:
            module = load_file(name) if "/" in name else importlib.import_module(name)
        except BaseException as error:  # whatever an import raises is the answer
            report("failed", name, describe(error), traceback.format_exc())
            return 1
        origin = getattr(module, "__file__", None) or ""
        report("imported", name, str(getattr(module, "__version__", "")), origin)
    return 0


if __name__ == "__main__":
    sys.exit(main())
