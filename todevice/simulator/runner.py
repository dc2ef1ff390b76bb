"""Runs a program on a simulated machine, the way Python would run it.

Python's own shutdown would come after the machine has stopped. So the parts of it that run the
program's code (its threads, pools and exit functions) are done here.
"""

import atexit
import functools
import os
import runpy
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from todevice.simulator.hardware.machine import Machine
from todevice.simulator.lifecycle import build_machine, running
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import prune

_INTERRUPTED = 130


class Program(Protocol):
    """What to run. It knows nothing of the machine."""

    def execute(self, main: ModuleType) -> None:
        """Run as the empty module `main`. Changes to `sys.argv` and `sys.path` are undone."""


@dataclass(frozen=True)
class Script:
    """As `python PATH ARGS`."""

    path: str | os.PathLike[str]
    args: Sequence[str] = ()

    def execute(self, main: ModuleType) -> None:
        file = Path(self.path)
        main.__file__ = str(file.absolute())
        sys.argv = [str(self.path), *self.args]
        sys.path.insert(0, str(file.resolve().parent))
        # Given bytes, `compile` honours a byte-order mark or a coding line.
        exec(compile(file.read_bytes(), main.__file__, "exec"), vars(main))


@dataclass(frozen=True)
class MainModule:
    """As `python -m NAME ARGS`."""

    name: str
    args: Sequence[str] = ()

    def execute(self, main: ModuleType) -> None:
        sys.argv = ["-m", *self.args]
        sys.path.insert(0, os.getcwd())
        # What Python itself calls. `run_module` would take `__main__` away before threads finish.
        runpy._run_module_as_main(self.name)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class ConsoleScript:
    """A command that a Python package has installed, such as `torchrun`."""

    entry_point: EntryPoint
    args: Sequence[str] = ()

    def execute(self, main: ModuleType) -> None:
        sys.argv = [self.entry_point.name, *self.args]
        sys.exit(self.entry_point.load()())


def _status_of(work: Callable[[], object]) -> int:
    try:
        work()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        prune(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


class _Shutdown:
    """Notes what the script leaves behind, and finishes it in the order that Python would."""

    def __init__(self, patches: Patches) -> None:
        self._older_threads = set(threading.enumerate())
        self._pools: weakref.WeakSet[Executor] = weakref.WeakSet()
        self._exit_functions: list[tuple[Any, tuple[Any, ...], dict[str, Any]]] = []
        for kind in (ThreadPoolExecutor, ProcessPoolExecutor):
            patches.wrap(kind, "__init__", self._note_pool)
        patches.wrap(atexit, "register", self._register)
        patches.wrap(atexit, "unregister", self._unregister)

    def _note_pool(self, init: Original, /, pool: Executor, *args: Any, **kwargs: Any) -> None:
        init(pool, *args, **kwargs)
        self._pools.add(pool)

    def _register(self, register: Original, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A library's clean-up is for the end of the process. Frame 1 is that of `hidden`.
        if sys._getframe(2).f_globals.get("__name__") != "__main__":
            return register(function, *args, **kwargs)
        self._exit_functions.append((function, args, kwargs))
        return function

    def _unregister(self, unregister: Original, function: Any) -> None:
        self._exit_functions = [each for each in self._exit_functions if each[0] != function]
        unregister(function)

    def finish(self) -> None:
        for pool in list(self._pools):
            pool.shutdown()
        while threads := [
            t for t in set(threading.enumerate()) - self._older_threads if not t.daemon
        ]:
            threads[0].join()
        while self._exit_functions:
            function, args, kwargs = self._exit_functions.pop()
            _status_of(functools.partial(function, *args, **kwargs))


def run_program(
    program: Program, machine: Machine, watching: AbstractContextManager[None] | None = None
) -> int:
    """Return the program's exit status. CUDA_VISIBLE_DEVICES applies, as it would on hardware.

    `watching` is entered once the machine runs, and lasts until the program's threads have ended.
    """
    main = ModuleType("__main__")
    with Patches() as patches, running(machine), watching or nullcontext():
        patches.set(sys, argv=sys.argv[:], path=sys.path[:])
        patches.replace_item(sys.modules, "__main__", main)
        shutdown = _Shutdown(patches)
        status = _status_of(lambda: program.execute(main))
        return _status_of(shutdown.finish) or status


def run_script(
    path: str | os.PathLike[str], args: Sequence[str] = (), gpus: int = 1, **options: Any
) -> int:
    """Run a script on the machine that `build_machine` makes of `gpus` and `options`."""
    machine = build_machine(gpus, **options)
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no script at {path}")
    return run_program(Script(path, args), machine)
