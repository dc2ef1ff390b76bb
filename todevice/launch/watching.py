"""Keeps each process of an audited program under a watcher.

A child process leaves a file in a temporary folder when it begins to work, and its report in that
file when it ends. So an empty file tells of work that the audit cannot answer for.
"""

import atexit
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch.distributed as dist

from todevice.simulator.patches import Original, Patches
from todevice.tutor.audit.watcher import Watcher

VARIABLE = "TODEVICE_RUN_AUDIT"  # the folder, and the most steps


class ProcessAudit:
    """The audit of this process and, after a fork, of the new one."""

    def __init__(self, folder: Path, most_steps: int | None, is_child: bool) -> None:
        self.watcher = Watcher(most_steps)
        self.watcher.on_first_work = self._sign_in
        self._folder, self._is_child = folder, is_child
        self._is_watching = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        with Patches() as patches, self.watcher.watching():
            patches.wrap(BaseProcess, "_bootstrap", self._run_process)
            if sys.platform != "win32":
                os.register_at_fork(after_in_child=self._after_fork)
            self._is_watching = True
            try:
                yield
            finally:
                self._leave_report(failed=False)
                self._is_watching = False
                if self.watcher.has_stopped and dist.is_available() and dist.is_initialized():
                    dist.destroy_process_group()  # or the program would be blamed for leaving it

    def _after_fork(self) -> None:
        if self._is_watching:
            self._is_child = True
            self.watcher.begin()

    def _run_process(self, bootstrap: Original, /, *args: Any, **kwargs: Any) -> Any:
        """A process of `multiprocessing` may end without its exit functions."""
        status = bootstrap(*args, **kwargs)
        self._leave_report(failed=status != 0)
        return status

    def _write(self, text: str) -> None:
        with suppress(OSError):  # the audit is over
            draft = self._folder / f"{os.getpid()}.draft"
            draft.write_text(text, encoding="utf-8")
            draft.replace(draft.with_suffix(".json"))

    def _sign_in(self) -> None:
        if self._is_child:
            self._write("")

    def _leave_report(self, failed: bool) -> None:
        if self._is_child and self._is_watching and self.watcher.has_worked:
            self._is_watching = False
            self.watcher.end()
            self._write(self.watcher.report(failed).to_json(pictures=True))


def join_audit() -> None:
    """In a child process whose machine has just started."""
    if VARIABLE in os.environ:
        folder, most_steps = json.loads(os.environ[VARIABLE])
        lasting = ExitStack()
        lasting.enter_context(ProcessAudit(Path(folder), most_steps, is_child=True).watching())
        atexit.register(lasting.close)
