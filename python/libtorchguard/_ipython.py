"""`%load_ext libtorchguard`: shows findings in the cell that caused them."""

from __future__ import annotations

import sys
from typing import Any

from ._findings import findings, is_active, log_path


class CellWatcher:
    def __init__(self) -> None:
        self._shown: set[tuple[str, str]] = set()
        self._log_size = 0

    def after_cell(self, result: object) -> None:
        error = getattr(result, "error_in_exec", None)
        log = log_path()
        size = log.stat().st_size if log else 0
        if size == self._log_size and error is None:
            return
        self._log_size = size
        for finding in findings():
            if finding.severity == "note":  # a probe, unless the exception is about it
                matters = finding.code == "redirected" or (
                    error is not None and finding.culprit in str(error)
                )
            else:
                matters = finding.severity == "error" or error is not None
            if matters and (finding.code, finding.culprit) not in self._shown:
                self._shown.add((finding.code, finding.culprit))
                print(finding, file=sys.stderr)
                for fix in (
                    finding.fixes if finding.severity == "note" and finding.code != "redirected" else []
                ):
                    print(f"  fix: {fix.text}", file=sys.stderr)


def load_ipython_extension(shell: Any) -> None:  # noqa: ANN401  (IPython is optional)
    if is_active():
        shell.events.register("post_run_cell", CellWatcher().after_cell)
    else:
        print(
            "torchguard: this kernel is not guarded; run `torchguard enable` and restart it, or `python -m libtorchguard install-kernel` and switch to that",
            file=sys.stderr,
        )
