"""Runs a program, and answers for the processes that it starts.

They are found by descent, never by name or process group, so no other process can be signalled.
"""

import json
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import psutil

from todevice.language import _
from todevice.launch import inheritance
from todevice.launch.startup import sitecustomize as startup
from todevice.simulator.lifecycle import build_machine
from todevice.simulator.lines import is_library
from todevice.simulator.patches import Original, Patches
from todevice.simulator.runner import Program, run_program
from todevice.tutor.notes import explaining

if sys.platform != "win32":
    import fcntl


class _Lifeline:
    """The file that tells the run's Python processes when it is over, and how it went."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="todevice-run-"))
        self._file = (self.folder / startup.LIFELINE).open("wb", buffering=0)
        self._file.write(b"%d" % os.getpid())
        if sys.platform != "win32":
            fcntl.flock(self._file, fcntl.LOCK_EX)
            os.register_at_fork(after_in_child=self._change_ends)

    @property
    def is_ours(self) -> bool:
        return not self._file.closed

    def let_go(self, succeeded: bool) -> None:
        if self.is_ours:
            if succeeded:
                self._file.truncate(0)
            self._file.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _change_ends(self) -> None:
        """A fork shares the lock, and would keep it after the run was killed."""
        if self.is_ours:
            self._file.close()
            startup.hold_lifeline()
            os.register_at_fork(after_in_child=startup.hold_lifeline)

    def install(self, patches: Patches) -> None:
        """A program that leaves by these has not been killed."""
        patches.wrap(os, "_exit", self._exit)
        patches.wrap(os, "execv", self._replace_program)
        patches.wrap(os, "execve", self._replace_program)

    def _exit(self, leave: Original, /, status: int) -> None:
        self.let_go(succeeded=status == 0)
        leave(status)

    def _replace_program(self, replace: Original, /, *args: Any, **kwargs: Any) -> None:
        self.let_go(succeeded=True)
        replace(*args, **kwargs)


def run(
    program: Program,
    machine_options: dict[str, Any],
    explain: bool = True,
    watching: AbstractContextManager[None] | None = None,
) -> int:
    """Return the exit status. Unless that is 0, no process that the program started is left.

    The options are `build_machine`'s, which raises ValueError for bad ones.
    """
    machine = build_machine(**machine_options)
    older = set(psutil.Process().children())
    lifeline, status = _Lifeline(), 1
    try:
        with Patches() as patches:
            inheritance.pass_on(patches, machine_options, explain, lifeline.folder)
            inheritance.install(patches)
            lifeline.install(patches)
            patches.callback(setattr, sys, "excepthook", sys.excepthook)
            if sys.excepthook is sys.__excepthook__ and sys.version_info < (3, 13):
                sys.excepthook = traceback.print_exception  # the built-in one cannot quote a cell
            startup.leave_word_of_uncaught_errors()
            with explaining(explain):
                status = run_program(program, machine, watching)
        if status and lifeline.is_ours:  # a fork of the program comes this way too
            _end(set(psutil.Process().children()) - older)
            if explain:
                _repeat_first_error(lifeline.folder)
    finally:
        lifeline.let_go(succeeded=status == 0)
    return status


def _end(children: Iterable[psutil.Process]) -> None:
    """End these processes and their descendants, politely at first."""
    # It removes the others' semaphores and shared memory, and then ends with this process.
    tracker = resource_tracker._resource_tracker._pid  # type: ignore[attr-defined]
    family = [child for child in children if child.pid != tracker]
    for child in family[:]:
        with suppress(psutil.Error):
            family += child.children(recursive=True)
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        _signal_and_wait(family, signal)


def _signal_and_wait(
    processes: list[psutil.Process], signal: Callable[[psutil.Process], None]
) -> None:
    for process in filter(_is_alive, processes):
        with suppress(psutil.Error):
            signal(process)  # psutil refuses if the id has passed to another process
    # Not `wait_procs`, which would take the exit statuses that their owners will ask for.
    deadline = time.monotonic() + startup.GRACE_SECONDS
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _repeat_first_error(folder: Path) -> None:
    """A launcher follows its worker's error with a screenful of its own, which hides the cause."""
    words = [json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))]
    own = [word["error"] for word in words if word["pid"] == os.getpid()]
    if not words or words[0]["error"] in own:
        return
    word = words[0]
    heading = _("the first error was in a process that the program started:")
    if word["rank"]:
        heading = _("the first error was in rank {rank}:", rank=word["rank"])
    frames = [tuple(frame) for frame in word["frames"] if not is_library(frame[0])]
    print(f"\ntodevice run: {heading}", file=sys.stderr)
    print(*traceback.format_list(frames), word["error"], sep="", file=sys.stderr)
    for line in word["note"]:
        print(line, file=sys.stderr)
