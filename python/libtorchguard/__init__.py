"""Where torchguard is installed, and what it has found in this process.

Importing this does not turn the guard on: that takes `torchguard enable`, or LD_PRELOAD at the start.
"""

from ._findings import Finding, Fix, findings, is_active, log_path
from ._ipython import load_ipython_extension
from ._paths import library_path, tool_path

__all__ = [
    "Finding",
    "Fix",
    "findings",
    "is_active",
    "library_path",
    "load_ipython_extension",
    "log_path",
    "tool_path",
]
