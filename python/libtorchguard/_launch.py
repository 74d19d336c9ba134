"""Replaces this process with the tool, or with a guarded program."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from typing import NoReturn

from ._paths import library_path, tool_path


def _become(argv: list[str], environment: dict[str, str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would pass that on
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, environment)


def tool() -> NoReturn:
    """The `torchguard` command. Its default interpreter is the one that it was installed for."""
    _become([str(tool_path()), *sys.argv[1:]], {"TORCHGUARD_PYTHON": sys.executable, **os.environ})


def kernel(arguments: list[str]) -> NoReturn:
    """An IPython kernel under the guard and the policy of the notebook's directory."""
    done = subprocess.run(
        [str(tool_path()), "env", "--format", "json", "--python", sys.executable], stdout=subprocess.PIPE
    )
    # With an unusable policy the kernel must still start, so that the cell can say what is wrong.
    preload = f"{library_path()}:{os.environ.get('LD_PRELOAD', '')}"
    guard = json.loads(done.stdout)["env"] if done.returncode == 0 else {"LD_PRELOAD": preload}
    # The extension prints the findings, and every kernel keeps a log for it to read.
    environment = {
        **os.environ,
        **guard,
        "TORCHGUARD_VERBOSITY": "quiet",
        "TORCHGUARD_RUN": f"kernel.{os.getpid()}",
    }
    _become(
        [
            sys.executable,
            "-m",
            "ipykernel_launcher",
            "--IPKernelApp.extra_extensions=libtorchguard",
            *arguments,
        ],
        environment,
    )
