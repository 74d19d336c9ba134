"""Imports modules for a trial, and reports each step to a file.

Run as `python -c SOURCE REPORT WHERE MODULE...`, so that sys.path is what the user's own `python -c` has.
WHERE is "here"; "elsewhere", to leave the working directory out of that; or a directory to put in its place.
A MODULE such as "a:b,c" stands for `from a import b, c`.
A MODULE with a slash is a file below the import path or the prefix, which is loaded if it is there.
After them, "@device" tries one small operation on torch's accelerator, and "@driver" only asks NVIDIA's driver.
A record is four fields, each ended by a NUL. This has to run on Python 3.5.
"""

import contextlib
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


def import_module(name: str, members: str) -> object:
    module = importlib.import_module(name)
    if members:
        exec("from " + name + " import " + members, {})
    return module


def ask_nvidia_driver() -> bool:
    """Reports the first GPU that this process is given. Returns False if the driver says that there is none."""
    import ctypes

    stub, no_device, capability_major, capability_minor = 34, 100, 75, 76
    cuda, count, major, minor, gpu = (ctypes.c_int() for _ in range(5))
    name = ctypes.create_string_buffer(256)
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    status = driver.cuInit(0)
    if status in (stub, no_device):
        return False
    with contextlib.suppress(AttributeError):  # not every libcuda has each of these
        driver.cuDriverGetVersion(ctypes.byref(cuda))
        if status == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0:
            driver.cuDeviceGet(ctypes.byref(gpu), 0)
            driver.cuDeviceGetAttribute(ctypes.byref(major), capability_major, gpu)
            driver.cuDeviceGetAttribute(ctypes.byref(minor), capability_minor, gpu)
            driver.cuDeviceGetName(name, len(name), gpu)
    report(
        "device",
        name.value.decode("utf-8", "replace") or "the GPU",
        str(10 * major.value + minor.value),
        str(cuda.value),
    )
    return True


def try_device() -> int:
    torch = sys.modules.get("torch")
    if torch is None:
        return 0
    try:
        build = importlib.import_module("torch.version")
        if getattr(build, "cuda", None):
            kind = "cuda" if ask_nvidia_driver() else ""
        else:
            kind = "npu" if "torch_npu" in sys.modules else "cuda" if getattr(build, "hip", None) else ""
            if not kind or getattr(torch, kind).device_count() == 0:
                return 0
            report("device", getattr(torch, kind).get_device_name(0))
        if not kind:
            return 0
        total = (torch.ones(8, device=kind) + 1).sum().item()
        if total != 16:
            raise ArithmeticError("the device computed 8 * (1 + 1) as " + str(total))
    except Exception as error:
        report("device failed", "", describe(error), traceback.format_exc())
        return 1
    report("device works", "")
    return 0


def main() -> int:
    where, modules = sys.argv[2], sys.argv[3:]
    if where != "here" and sys.path[0] == "":
        sys.path[:1] = [] if where == "elsewhere" else [where]
    warnings.showwarning = report_warning
    for wanted in modules:
        if wanted == "@driver":
            return int(not ask_nvidia_driver())
        if wanted == "@device":
            return try_device()
        name, _, members = (wanted, "", "") if "/" in wanted else wanted.partition(":")
        report("begin", name)
        try:
            module = load_file(name) if "/" in name else import_module(name, members)
        except BaseException as error:  # whatever an import raises is the answer
            report("failed", name, describe(error), traceback.format_exc())
            return 1
        origin = getattr(module, "__file__", None) or ""
        report("imported", name, str(getattr(module, "__version__", "")), origin)
    return 0


if __name__ == "__main__":
    sys.exit(main())
