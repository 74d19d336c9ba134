"""Starts this environment's Python again, under torchguard.

`torchguard enable` wrote this, with the +torchguard-* files that import it. `torchguard disable`
removes them all; so can you.

A preload or a tunable takes effect only when a process starts. So the first start asks the tool for
the variables, and replaces itself with a second, which puts the variables back for its children.

This runs at every start, on Python 3.5 and later: it imports nothing that is not already loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

# `enable` fills these in. A relative path starts at the site directory, so that it can move with it.
PREFIX = b""
TOOL = b""
TOOL_OWNER = 0

HERE = os.fsencode(os.path.dirname(__file__))
SITE = os.path.dirname(HERE)
# The second start has these: the process's name, the names of what was changed, and each old value.
NAME, CHANGED, OLD = b"_TORCHGUARD_NAME", b"_TORCHGUARD_CHANGED", b"_TORCHGUARD_OLD_"
SECONDS_FOR_THE_TOOL = 30


class Off(Exception):
    """Why the guard cannot be turned on."""


def say(text: str) -> None:
    if sys.stderr is None or os.environ.get("TORCHGUARD_VERBOSITY") == "quiet":
        return
    try:  # noqa: SIM105  (contextlib is not loaded)
        os.write(2, ("torchguard: " + text + "\n").encode("utf-8", "backslashreplace"))
    except OSError:
        pass


def shown(path: bytes) -> str:
    return repr(os.fsdecode(os.path.normpath(path)))


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def same_file(a: "str | bytes", b: "str | bytes") -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)


def callers() -> "list[FrameType]":
    frames = [sys._getframe()]
    while frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    return frames


def is_starting() -> bool:
    """A running program gets here through site.addsitedir(), or by making a subinterpreter."""
    frame = callers()[-1]
    if frame.f_code.co_name != "_find_and_load" or frame.f_locals.get("name") != "site":
        return False
    try:  # only the main interpreter has this module by now, and may call this
        sys.modules["_signal"].set_wakeup_fd(-1)
    except (KeyError, ValueError):
        return False
    return True


def is_embedded() -> bool:
    """Such a host may have done anything before it came to Python, and may claim to be sys.executable."""
    path = os.readlink("/proc/self/exe")  # emulators answer for the link, but not for the file
    program = os.path.basename(path)
    if program.startswith(("ld-", "ld.so")):
        raise Off("Python was started through " + repr(program))
    is_python = program.rstrip("0123456789.dmt") in ("python", "platform-python")
    if is_python and not same_file(path, sys.executable or "") and not is_guarded():
        raise Off("Python was started under another name, so it cannot be started again")
    return not is_python or not same_file(path, sys.executable or "")


def is_guarded() -> bool:
    return b"/libtorchguard.so" in read("/proc/self/maps")


def is_layered() -> bool:
    """Another environment has added this one's packages with a .pth file, as `uv run --with` does."""
    readers = ("addpackage", "_exec_imports", "_execute_start_entrypoints")
    return sum(frame.f_code.co_name in readers for frame in callers()) > 1


def has_edited_preloads(before: "dict[bytes, bytes]") -> bool:
    """A profiler takes itself out of LD_PRELOAD as it starts, and would not survive a second start."""
    after_it = (b"\0" + read("/proc/self/environ")).partition(b"\0LD_PRELOAD=")[2].split(b"\0")[1:-1]
    was_cut = bool(after_it) and b"=" not in after_it[0]
    return was_cut or before.get(b"LD_PRELOAD") != os.environb.get(b"LD_PRELOAD")


def environment_at_start() -> "dict[bytes, bytes]":
    """Python has already changed its own, if it had to choose a locale."""
    text = b"\0" + read("/proc/self/environ")
    # Some glibcs cut this value into pieces where it lies.
    tunables = b"\0GLIBC_TUNABLES=" + os.environb.get(b"GLIBC_TUNABLES", b"")
    at = text.find(tunables.partition(b":")[0])
    if at >= 0 and text[at : at + len(tunables)].replace(b"\0", b":") == tunables.replace(b"\0", b":"):
        text = text[:at] + tunables + text[at + len(tunables) :]
    environment = {}  # type: dict[bytes, bytes]
    for entry in text.split(b"\0"):
        name, equals, value = entry.partition(b"=")
        if name and equals:
            environment.setdefault(name, value)
    return environment


def arguments_at_start() -> "list[bytes]":
    text = read("/proc/self/cmdline")
    kernel = [int(part) for part in os.uname().release.split(".")[:2] if part.isdigit()]
    if kernel < [4, 2] and len(text) == os.sysconf("SC_PAGE_SIZE"):
        raise Off("this kernel shows only one page of the command line")
    return text.split(b"\0")[:-1]


def find_tool() -> bytes:
    tool = os.path.join(SITE, TOOL)
    if not os.path.exists(tool):
        pth = os.path.join(SITE, b"+torchguard-" + HERE.rpartition(b"_")[2] + b".pth")
        raise Off("{} is gone; run `torchguard enable` again, or delete {}".format(shown(tool), shown(pth)))
    # Anyone could put a program where one was unpacked under /tmp.
    if os.stat(tool).st_uid not in (0, TOOL_OWNER, os.geteuid(), os.stat(HERE).st_uid):
        raise Off(shown(tool) + " now belongs to another user")
    return tool


def ask_tool(environment: "dict[bytes, bytes]") -> "list[bytes]":
    """A line to print, and then NAME=VALUE for each variable to set. See before_start.cpp."""
    tool = find_tool()
    signals = sys.modules["_signal"]
    was_pending = signals.SIGCHLD in signals.sigpending()
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as answer:
        try:
            child = os.fork()
            if child == 0:
                become_tool(tool, writer, environment)
        finally:
            os.close(writer)
        fields = answer.read().split(b"\0")
    try:  # noqa: SIM105
        os.waitpid(child, 0)
    except ChildProcessError:  # SIGCHLD is ignored
        pass
    if not was_pending and signals.SIGCHLD in signals.sigpending():  # it is blocked, and the tool's
        signals.sigtimedwait([signals.SIGCHLD], 0)
    if len(fields) < 2 or fields.pop() != b"end":
        raise Off(shown(tool) + " gave no answer")
    return fields


def become_tool(tool: bytes, output: int, environment: "dict[bytes, bytes]") -> None:
    try:
        for descriptor in (1, 2):
            os.dup2(output, descriptor)
            os.set_inheritable(descriptor, True)
        signals = sys.modules["_signal"]
        signals.pthread_sigmask(signals.SIG_SETMASK, [])
        signals.signal(signals.SIGALRM, signals.SIG_DFL)
        signals.alarm(SECONDS_FOR_THE_TOOL)
        os.execve(tool, [tool, b"before-start", os.fsencode(sys.executable)], environment)
    finally:
        os._exit(127)


def start_again() -> None:
    before = environment_at_start()
    if CHANGED in before:  # another hook has seen to it
        return
    if "vgpreload" in os.environ.get("LD_PRELOAD", ""):
        raise Off("a second start would leave Valgrind behind")
    changes = {}
    user_base = getattr(sys.modules["site"], "USER_BASE", None)
    if user_base and b"HOME" not in before:  # as in a service; the guard does not read /etc/passwd
        changes[b"PYTHONUSERBASE"] = os.fsencode(user_base)
    remark, *entries = ask_tool({**before, **changes})
    if remark:
        say(remark.decode("utf-8", "replace"))
    if not entries:
        return
    if has_edited_preloads(before):
        raise Off("a preload has edited LD_PRELOAD, as profilers do; use `torchguard run`")
    changes.update(entry.partition(b"=")[::2] for entry in entries)
    notes = {OLD + name: before[name] for name in changes if name in before}
    notes.update({CHANGED: b",".join(changes), NAME: read("/proc/self/comm")[:-1]})
    before.update(changes)
    before.update(notes)
    os.execve(sys.executable, arguments_at_start(), before)


def put_back() -> None:
    for name in os.environb.pop(CHANGED).split(b","):
        if OLD + name in os.environb:
            os.environb[name] = os.environb.pop(OLD + name)
        else:
            os.environb.pop(name, None)
    try:  # a script's process has the script's name, which pgrep and killall go by
        process_name = os.environb.pop(NAME)
        with open("/proc/self/comm", "wb", buffering=0) as file:
            file.write(process_name)
    except OSError:
        pass


def main() -> None:
    try:
        is_wanted = os.environ.get("TORCHGUARD_MODE") != "off"
        # The user's site directory also serves other interpreters, and a venv may see its base's.
        if not same_file(os.path.join(SITE, PREFIX), sys.prefix):
            if is_wanted and is_layered() and is_starting() and not is_guarded():
                raise Off("this Python only borrows the packages of " + shown(os.path.join(SITE, PREFIX)))
        elif CHANGED in os.environb:
            put_back()
        elif is_wanted and is_starting() and not is_embedded():
            start_again()
    except Off as reason:
        say("the guard is off: {}".format(reason))
    except Exception as error:  # nothing may keep Python from starting
        say("the guard is off: {}: {}".format(type(error).__name__, error))


def entry_point() -> None:
    """For the .start file. The import has done the work, once however often the file is read."""


main()
