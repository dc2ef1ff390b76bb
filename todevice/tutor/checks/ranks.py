"""The notebook's side of `check.ranks`: write a job down, have it run, and read what came of it.

A notebook's process has threads, so it is not safe to fork, and a new one takes seconds to import
torch. So the first job starts a launcher (see `launcher`), which stays for the later ones.

A job and its outcomes are files in a temporary folder. What a rank wrote is read as data only.
"""

import atexit
import io
import json
import linecache
import marshal
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType
from typing import Any, Literal

import cloudpickle
import torch

from todevice.language import _, current
from todevice.simulator.hardware.machine import VISIBLE_DEVICES, Machine
from todevice.simulator.interrupts import uninterrupted
from todevice.tutor.checks.result import CheckResult
from todevice.tutor.notes import is_explaining
from todevice.tutor.notes.frames import file_label

MOST_RANKS = 16
# How a rank failed. The earliest kind explains the most: "bereft" has only lost a peer.
Ending = Literal["failed", "crashed", "stuck", "bereft"]
_ENDINGS: tuple[Ending, ...] = ("failed", "crashed", "stuck", "bereft")
_START = (
    "import sys; folder = sys.argv[1]; folder in sys.path or sys.path.insert(0, folder); "
    "from todevice.tutor.checks.launcher import main; main()"
)
_CLOSING_SECONDS = 3


@dataclass(frozen=True)
class Job:
    call: bytes  # the function and its arguments, to be unpickled on the rank's own machine
    size: int
    env: list[dict[str, str]] | None  # in place of torchrun's variables
    timeout: float
    machine: tuple[Any, ...] | None  # the specification of a simulated one
    language: str
    exercise: str
    check_file: str  # no line of it may be shown
    environment: dict[str, str]
    directory: str
    path: list[str]
    cells: dict[str, tuple[str, list[str]]]  # the label and lines of code that is in no file


class Launcher:
    def __init__(self) -> None:
        self.owner = os.getpid()
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("TODEVICE_RUN_AUDIT", None)  # a check is not audited, nor are its ranks
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(__file__).absolute().parents[3])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd=sys.prefix,  # Windows cannot delete a folder that a process is in
            env=environment,
            start_new_session=True,  # Ctrl-C is for the notebook, which then calls `close`
        )

    def run(self, folder: Path) -> list[int | None]:
        """The exit status of each rank, and None for one that had to be ended."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        reply = json.loads(self.process.stdout.readline() or '"their launcher has ended"')
        if isinstance(reply, str):
            raise RuntimeError(f"The ranks could not be run: {reply}")
        return reply

    def close(self) -> None:
        """Have it end its ranks and itself."""
        assert self.process.stdin and self.process.stdout
        with suppress(OSError):
            self.process.stdin.write(b"null\n")
        self.process.stdin.close()
        self.process.stdout.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_CLOSING_SECONDS)
        self.process.kill()
        self.process.wait()


_idle: list[Launcher] = []


@atexit.register
def close_launchers() -> None:
    while _idle:
        if (launcher := _idle.pop()).owner == os.getpid():
            launcher.close()


def _run(folder: Path) -> list[int | None]:
    if not all(each.owner == os.getpid() and each.process.poll() is None for each in _idle):
        close_launchers()
    launcher = _idle.pop() if _idle else Launcher()
    try:
        statuses = launcher.run(folder)
    except BaseException:
        uninterrupted(launcher.close)
        raise
    _idle.append(launcher)
    return statuses


def on_ranks(
    function: Callable[..., object],
    args: tuple[object, ...],
    size: int,
    env: Sequence[Mapping[str, object]] | None,
    timeout: float,
    exercise: str,
    check_file: str,
) -> list[Any] | CheckResult:
    """What each rank returned, or else why they did not all return."""
    _require_sense(function, size, env, timeout)
    machine, environment = Machine.running, dict(os.environ)
    if machine and environment.get(VISIBLE_DEVICES) == machine.ignored_visibility:
        environment.pop(VISIBLE_DEVICES, None)
    job = Job(
        _pickled(function, args),
        size,
        None if env is None else [{key: str(each[key]) for key in each} for each in env],
        timeout,
        machine.specification if machine else None,
        current(),
        *(exercise, check_file, environment, os.getcwd(), list(sys.path), _cells(check_file)),
    )
    with tempfile.TemporaryDirectory(prefix="todevice-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(job))
        statuses = _run(folder)
        for rank in range(size):
            print(_text(folder / f"{rank}.printed"), end="")
        files = [folder / f"{rank}.returned" for rank in range(size)]
        if any(status != 0 for status in statuses) or not all(map(Path.exists, files)):
            return _root_cause(job, folder, statuses)
        return [torch.load(file, weights_only=True) for file in files]


def _require_sense(function: object, size: int, env: Any, timeout: float) -> None:
    if not callable(function):
        raise TypeError(f"ranks needs a function to call, not {type(function).__name__}")
    if type(size) is not int or not 1 <= size <= MOST_RANKS:
        raise ValueError(f"size must be a whole number from 1 to {MOST_RANKS}, not {size!r}")
    if env is not None and [isinstance(each, Mapping) for each in env] != [True] * size:
        raise ValueError(f"env must be a list of {size} dicts, one for each rank")
    if not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")


class _Pickler(cloudpickle.Pickler):
    """Keeps code whole. cloudpickle drops its file's name, by which we show a rank's lines."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _pickled(function: Callable[..., object], args: tuple[object, ...]) -> bytes:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump((function, args))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            _(
                "Each rank gets a copy of the function's arguments and of the variables that it "
                "uses, and one of them cannot be copied ({error}). Make that one inside the "
                "function.",
                error=error,
            )
        ) from None
    return buffer.getvalue()


def _cells(check_file: str) -> dict[str, tuple[str, list[str]]]:
    return {
        file: (file_label(file), entry[2])
        for file, entry in list(linecache.cache.items())
        if len(entry) == 4 and entry[1] is None and file != check_file
    }


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


def _root_cause(job: Job, folder: Path, statuses: list[int | None]) -> CheckResult:
    failures: dict[int, tuple[Ending, CheckResult]] = {}
    for rank, status in enumerate(statuses):
        if status is not None and (told := _text(folder / f"{rank}.failure")):
            ending, fields = json.loads(told)
            failures[rank] = ending, CheckResult.from_dict(fields)
        elif status is not None and (status or not (folder / f"{rank}.returned").exists()):
            last_words = _text(folder / f"{rank}.stderr").strip().rpartition("\n")[2].strip()
            message = _(
                "Rank {rank}'s process ended, with status {status}, before it returned.",
                rank=rank,
                status=status,
            )
            failures[rank] = "crashed", CheckResult("error", message=message, error=last_words)
    if not failures:
        return _hang(job, {}, statuses)
    first = min(failures, key=lambda rank: _ENDINGS.index(failures[rank][0]))
    ending, result = failures[first]
    if ending == "stuck":
        return _hang(job, {rank: each for rank, (_, each) in failures.items()}, statuses)
    return replace(
        result,
        state=result.state if result.state in ("failed", "unanswered") else "error",
        note=result.note if is_explaining() else "",
    )


def _hang(job: Job, stuck: dict[int, CheckResult], statuses: list[int | None]) -> CheckResult:
    rows = [
        _("The ranks had not all finished after {timeout} seconds.", timeout=f"{job.timeout:g}")
    ]
    for rank, status in enumerate(statuses):
        lines = stuck[rank].lines[-1:] if rank in stuck else ()
        doing = (
            _("Rank {rank} was at:", rank=rank)
            if lines
            else _("Rank {rank} was still running.", rank=rank)
        )
        doing = _("Rank {rank} had finished.", rank=rank) if status == 0 else doing
        rows.append(CheckResult("failed", message=doing, lines=lines).details())
    hint = _("Every rank must make the same collective calls, in the same order.")
    return CheckResult("failed", message="\n".join(rows), hint=hint)
