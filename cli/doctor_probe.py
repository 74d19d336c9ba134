"""Imports modules for `torchguard doctor`, and reports each step to a file.

Run as `python -c SOURCE REPORT MODULE...`, so that sys.path is what the user's own `python -c` has.
A record is four fields, each ended by a NUL. This has to run on Python 3.6.
"""

import importlib
import importlib.machinery
import os
import sys
import traceback


def report(kind: str, module: str, first: str = "", second: str = "") -> None:
    fields = (field.replace("\0", "") + "\0" for field in (kind, module, first, second))
    with open(sys.argv[1], "ab") as file:
        file.write("".join(fields).encode("utf-8", "backslashreplace"))


def location(name: str, entry: str) -> str:
    """The package or module `name` in one entry of sys.path, or ''."""
    spec = importlib.machinery.PathFinder.find_spec(name, [entry])
    if spec is None or not spec.has_location or spec.origin is None:
        return ""
    return os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin


def report_shadowing(name: str) -> None:
    entries = [os.path.abspath(entry) for entry in sys.path]
    copies = [(entry, location(name, entry)) for entry in entries if location(name, entry)]
    if not copies or copies[0][0].endswith("-packages"):
        return
    for entry, path in copies[1:]:
        if entry.endswith("-packages") and not os.path.samefile(path, copies[0][1]):
            report("shadowed", name, copies[0][1], path)
            return


def main() -> int:
    modules = sys.argv[2:]
    for name in sorted({"torch"} | {module.split(".")[0] for module in modules}):
        report_shadowing(name)
    for name in modules:
        report("begin", name)
        try:
            module = importlib.import_module(name)
        except BaseException as error:  # whatever an import raises is the answer
            frames = traceback.format_exception(type(error), error, error.__traceback__)
            shown = [frame for frame in frames if "importlib" not in frame and "<string>" not in frame]
            report("failed", name, "".join(shown[:-1][-3:] + frames[-1:]))
            return 1
        origin = getattr(module, "__file__", None) or ""
        report("imported", name, str(getattr(module, "__version__", "")), origin)
    return 0


if __name__ == "__main__":
    sys.exit(main())
