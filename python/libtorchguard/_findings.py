from __future__ import annotations

import ctypes
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from ._paths import tool_path


@dataclass(frozen=True)
class Fix:
    text: str
    env: dict[str, str | None]
    command: list[str] = field(default_factory=list)
    policy: str = ""


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    summary: str
    culprit: str
    fixes: list[Fix]
    text: str

    def __str__(self) -> str:
        return f"torchguard: {self.text}"


def _environment_at_start() -> dict[str, str]:
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def is_active() -> bool:
    """Whether this process runs under the guard."""
    mapped = b"/libtorchguard.so" in Path("/proc/self/maps").read_bytes()
    return mapped and _environment_at_start().get("TORCHGUARD_MODE") != "off"


def log_path() -> Path | None:
    """This process's log, if it has written one."""
    try:
        path = os.fsdecode(
            ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "torchguard_log_path")))
        )
    except ValueError:  # not guarded
        return None
    # A fork child has its parent's until it writes its own.
    return Path(path) if re.search(rf"-{os.getpid()}(-[^/]*)?\.jsonl$", path) else None


def findings() -> list[Finding]:
    """What `torchguard explain` says of this process so far, errors first."""
    if not is_active():
        raise RuntimeError(
            "this process is not guarded; start it with `torchguard run --`, or after `torchguard enable`"
        )
    log = log_path()
    if log is None:
        return []
    done = subprocess.run([str(tool_path()), "explain", "--format", "json", str(log)], capture_output=True)
    if done.returncode not in (0, 1):
        raise RuntimeError(os.fsdecode(done.stderr).strip())
    return [
        Finding(
            f["code"],
            f["severity"],
            f["summary"],
            f["culprit"],
            [Fix(x["text"], x["env"], x["command"], x["policy"]) for x in f["fixes"]],
            f["text"],
        )
        for f in json.loads(done.stdout)["findings"]
    ]
