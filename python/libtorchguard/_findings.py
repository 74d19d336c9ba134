from __future__ import annotations

import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from ._paths import tool_path


@dataclass(frozen=True)
class Fix:
    text: str
    env: dict[str, str | None]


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


def _start_time() -> float:
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def is_active() -> bool:
    """Whether this process runs under the guard."""
    mapped = b"/libtorchguard.so" in Path("/proc/self/maps").read_bytes()
    return mapped and _environment_at_start().get("TORCHGUARD_MODE") != "off"


def log_path() -> Path | None:
    """This process's log, if it has written one."""
    environment = _environment_at_start()
    state = environment.get("XDG_STATE_HOME") or f"{environment.get('HOME', '')}/.local/state"
    directory = Path(environment.get("TORCHGUARD_LOG_DIR") or f"{state}/torchguard")
    host = re.sub(r"[^A-Za-z0-9._-]", "", os.uname().nodename)[:64]
    names = re.compile(rf"(\d{{16}})-{re.escape(host)}-{os.getpid()}(-.*)?\.jsonl")
    # An earlier process may have had the same pid.
    earliest = (_start_time() - 1) * 1e6
    matches = (names.fullmatch(path.name) for path in sorted(directory.glob("*.jsonl"), reverse=True))
    return next((directory / match[0] for match in matches if match and int(match[1]) >= earliest), None)


def findings() -> list[Finding]:
    """What `torchguard explain` says of this process so far, errors first."""
    if not is_active():
        raise RuntimeError(
            'this process is not guarded; start it with `torchguard run --` or eval "$(torchguard env)"'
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
            [Fix(x["text"], x["env"]) for x in f["fixes"]],
            f["text"],
        )
        for f in json.loads(done.stdout)["findings"]
    ]
