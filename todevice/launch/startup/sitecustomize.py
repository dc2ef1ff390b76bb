"""Joins a Python process to the `todevice run` that it descends from.

The run puts this folder on PYTHONPATH, so Python imports this file as it starts. From then on the
process starts the run's machine when it imports torch, leaves word of an uncaught error, and ends
itself if the run fails or is killed.

Any Python may run this, and most of them never need torch. So it imports next to nothing.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

if sys.platform != "win32":
    import fcntl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

MACHINE = "TODEVICE_RUN_MACHINE"  # the variable that describes the machine
FOLDER = "TODEVICE_RUN_FOLDER"  # and the one that names the run's temporary folder
LIFELINE = "lifeline"  # a file there: locked by the run, and emptied only if the run succeeds
GRACE_SECONDS = 3  # between asking a process to end and ending it
_INHERITANCE = "todevice.launch.inheritance"  # imports this file again, under its full name


def hold_lifeline() -> None:
    """End this process when the run is over, unless it succeeded."""
    try:
        lifeline = os.open(os.path.join(os.environ[FOLDER], LIFELINE), os.O_RDONLY)
    except (KeyError, OSError):  # it is over already, and this process was meant to outlast it
        return
    _thread.start_new_thread(_end_with_the_run, (lifeline,))


def _end_with_the_run(lifeline: int) -> None:
    try:
        _wait_for_the_run(lifeline)
        succeeded = os.fstat(lifeline).st_size == 0
    except OSError:  # the program has closed the file, as a daemon does
        return
    if not succeeded:
        os.kill(os.getpid(), 15)  # SIGTERM, which lets it save its work
        time.sleep(GRACE_SECONDS)
        os._exit(1)


def _wait_for_the_run(lifeline: int) -> None:
    if sys.platform == "win32":
        import _winapi
        from contextlib import suppress

        with suppress(OSError, ValueError):  # it has gone already
            run = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(os.read(lifeline, 20)))
            _winapi.WaitForSingleObject(run, _winapi.INFINITE)
    else:
        fcntl.flock(lifeline, fcntl.LOCK_SH)  # the system unlocks it however the run ends


def leave_word(error: BaseException) -> None:
    """Write down an error for the run, which repeats the first one after the launcher's output."""
    import json
    import traceback
    from contextlib import suppress

    if not isinstance(error, Exception):
        return
    when = time.time_ns()
    notes = sys.modules.get("todevice.tutor.notes")
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        rank = str(distributed.get_rank())
    else:
        rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK", "")
    word = {
        "pid": os.getpid(),
        "rank": rank,
        "frames": [list(frame) for frame in traceback.extract_tb(error.__traceback__)],
        "error": "".join(traceback.format_exception_only(type(error), error)).rstrip(),
        "note": notes.note_lines(error) if notes else [],
    }
    with suppress(KeyError, OSError):  # the run is over
        name = os.path.join(os.environ[FOLDER], f"{when}-{os.getpid()}")
        with open(name, "w", encoding="utf-8") as file:
            json.dump(word, file)
        os.replace(name, f"{name}.json")  # whole or not at all: a launcher may end this process


def leave_word_of_uncaught_errors() -> None:
    show = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, entries: Any) -> None:
        leave_word(error)
        show(kind, error, entries)

    sys.excepthook = excepthook


class _TorchWatcher:
    """Starts the machine as soon as torch has been imported.

    Or todevice: otherwise one of its modules would import torch, and be needed while half made.
    """

    def __init__(self, machine: str) -> None:
        self._machine = machine

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in ("torch", "todevice"):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None or spec.origin is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_start(module: ModuleType) -> None:
            del loader.exec_module
            sys.meta_path.remove(self)
            execute(module)
            self._start()

        loader.exec_module = execute_and_start
        return spec

    def _start(self) -> None:
        try:
            inheritance = __import__(_INHERITANCE, fromlist=["start_machine"])
        except (ImportError, RuntimeError) as error:  # as in another environment's Python
            print(f"todevice run: {sys.executable} has no simulated GPU: {error}", file=sys.stderr)
        else:
            inheritance.start_machine(self._machine)


def _import_the_hidden_sitecustomize() -> None:
    """Some systems and tools have a file of this name too."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    try:
        _import_the_hidden_sitecustomize()
    finally:
        if MACHINE in os.environ:
            sys.meta_path.insert(0, _TorchWatcher(os.environ[MACHINE]))
            leave_word_of_uncaught_errors()
            hold_lifeline()
            if sys.platform != "win32":
                os.register_at_fork(after_in_child=hold_lifeline)  # a fork has no threads
