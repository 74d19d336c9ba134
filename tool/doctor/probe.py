"""Imports modules for `torchguard doctor`, and reports each step to a file.

Run as `python -c SOURCE REPORT MODULE...`, so that sys.path is what the user's own `python -c` has.
A record is four fields, each ended by a NUL. This has to run on Python 3.5.
"""

import glob
import importlib
import importlib.machinery
import os
import sys
import traceback
import warnings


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


def earlier_errors(error: BaseException) -> "list[BaseException]":
    """The few that led to it, latest first."""
    chain = [error]
    while len(chain) < 4:
        earlier = chain[-1].__cause__ or chain[-1].__context__
        if earlier is None:
            break
        chain.append(earlier)
    return chain[1:]


def report_other_python(name: str, error: BaseException) -> None:
    """A compiled module that is tagged for another Python seems to this one not to be there."""
    names = [name.split(".")[0]]
    for link in [error, *earlier_errors(error)]:
        if isinstance(link, ImportError) and link.name:
            names.append(link.name.split(".")[0])
    for top in reversed(names):
        package = next(filter(None, (location(top, os.path.abspath(entry)) for entry in sys.path)), "")
        tagged = (
            sorted(glob.glob(glob.escape(package) + "/**/*.cpython-*.so", recursive=True)) if package else []
        )
        if tagged and not any(path.endswith(importlib.machinery.EXTENSION_SUFFIXES[0]) for path in tagged):
            report("foreign", top, tagged[0], "{}.{}".format(*sys.version_info))
            return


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


def main() -> int:
    modules = sys.argv[2:]
    warnings.showwarning = report_warning
    for name in sorted({"torch"} | {module.split(".")[0] for module in modules}):
        report_shadowing(name)
    for name in modules:
        report("begin", name)
        try:
            module = importlib.import_module(name)
        except BaseException as error:  # whatever an import raises is the answer
            report("failed", name, describe(error))
            report_other_python(name, error)
            return 1
        origin = getattr(module, "__file__", None) or ""
        report("imported", name, str(getattr(module, "__version__", "")), origin)
    return 0


if __name__ == "__main__":
    sys.exit(main())
