"""Putting the stored submissions through the engine, and knowing which of them need it.

`attempt` runs on any thread and changes nothing. `save` writes the notebook, and then commits the
marks with the digests of what they stand on, so a run that is killed between the two grades again.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import astuple, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import nbformat
from nbformat import NotebookNode
from nbgrader.utils import compute_checksum
from tqdm import tqdm

from todevice.course import cells, files, reading
from todevice.course.layout import CourseError
from todevice.engine.judging import Engine
from todevice.engine.processes.forked import WarmProcess, sandbox_faults
from todevice.engine.verdict import EngineError, Limits
from todevice.grading import changes, records, tables
from todevice.grading.copying import CourseText, fingerprints
from todevice.grading.folder import Folder
from todevice.grading.gradebook import Book
from todevice.grading.masters import Master
from todevice.grading.records import Run, WorkRecord

_MAY_BE_A_LIMIT = {"error", "timeout", "crashed", "not run"}
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    isolated: bool = True
    limits: Limits = field(default_factory=Limits)
    warm: WarmProcess | None = None


@dataclass(frozen=True)
class Outcome:
    run: Run
    notebook: bytes
    unanswered: set[str]


def check_isolation(options: Options) -> None:
    if not options.isolated:
        print("Not isolated: students' code can reach your files and network.", file=sys.stderr)
    elif missing := sandbox_faults():
        lacks = "; ".join(each.rstrip(".") for each in missing)
        raise CourseError(
            f"Students' code cannot be fully isolated here ({lacks}). Nothing was run. "
            "Add --no-isolation to run it with your own rights."
        )


def attempt(
    folder: Folder, student_key: str, master: Master, engine: Engine, given: CourseText
) -> Outcome | str:
    """The outcome, or why there is none: one notebook must never stop the class."""
    try:
        content = folder.submitted(student_key, master.name).read_bytes()
        handed_in = nbformat.from_dict(json.loads(content))
        verdict = engine.judge(handed_in, master.template)
        answers = fingerprints(handed_in, verdict.notebook, master.template, given)
        _add_checksums(verdict.notebook, master)
        if language := handed_in.metadata.get(reading.LANGUAGE):
            verdict.notebook.metadata[reading.LANGUAGE] = language
        executed = json.dumps(verdict.notebook, indent=1).encode("ascii")
    except EngineError as error:  # the next student would fare no better
        raise CourseError(f"{str(error).rstrip('.')}. What was graded is kept.") from error
    except (json.JSONDecodeError, UnicodeDecodeError, FileNotFoundError):
        return "The grader failed: its copy in submitted/ is damaged or gone. Grade the file again."
    except Exception as error:
        return f"The grader failed on this notebook ({type(error).__name__}: {str(error)[:200]})."
    run = Run(
        submitted=records.digest(content),
        lesson=master.digest,
        autograded=records.digest(executed),
        limits="" if verdict.starved else _describe(engine.limits),  # which makes it out of date
        checks=verdict.checks,
        repairs=verdict.repairs,
        review=verdict.review,
        notes=verdict.notes,
        cell_seconds=verdict.cell_seconds,
        fingerprints=answers,
    )
    return Outcome(run, executed, verdict.unanswered)


def _add_checksums(notebook: NotebookNode, master: Master) -> None:
    """By these nbgrader tells an untouched answer."""
    released = {cells.grade_id(cell): cell for cell in master.recorded.cells}
    for cell in notebook.cells:
        if name := cells.grade_id(cell):
            checksum = compute_checksum(released[name])
            cell.metadata.nbgrader.update(checksum=checksum, cell_type=cell.cell_type)


def save(folder: Folder, book: Book, student_key: str, lesson: str, made: Outcome | str) -> None:
    record = book.record(student_key, lesson)
    assert record is not None
    if isinstance(made, str):
        record.failure = made
    else:
        files.write_whole(made.notebook, folder.autograded(student_key, lesson))
        _save_marks(book, record, made)
    book.save(record)
    book.commit()


def _save_marks(book: Book, record: WorkRecord, made: Outcome) -> None:
    old, new = record.run, replace(made.run)  # a group shares `made`
    resubmitted = old is not None and old.submitted != new.submitted
    if resubmitted:
        changes.blame(record, changes.NEW_WORK)
    if old and old.lesson != new.lesson:
        changes.blame(record, changes.NEW_LESSON)
    elif old and not resubmitted:
        changes.blame(record, changes.RUN_AGAIN)
    if old and old.lesson != new.lesson and not resubmitted:
        new.repairs = old.repairs  # a check that we added is not one that the student deleted
    passed = {name: check.passed for name, check in new.checks.items()}
    submission = book.save_marks(record, passed, made.unanswered, resubmitted=resubmitted)
    # Reasons that a person has already looked at do not raise the flag again.
    if old is None or resubmitted or old.review != new.review:
        if new.review or record.refusals:
            submission.flagged = True
        elif old and old.review:
            submission.flagged = False
    if record.submitted != new.submitted:  # our copy was replaced, and intake has not seen it
        record.submitted, record.content = new.submitted, None
    record.run, record.failure = new, None


def _describe(limits: Limits) -> str:
    return json.dumps([float(value) for value in astuple(limits)])


def _is_current(folder: Folder, record: WorkRecord, master: Master, limits: str) -> bool:
    run, place = record.run, (record.student.key, record.lesson)
    if run is None or record.failure or run.lesson != master.digest:
        return False
    met_a_limit = any(check.state in _MAY_BE_A_LIMIT for check in run.checks.values())
    return (
        run.submitted == record.submitted
        and (run.limits == limits or not met_a_limit)
        and records.file_digest(folder.submitted(*place)) in (run.submitted, None)
        and records.file_digest(folder.autograded(*place)) == run.autograded
    )


def out_of_date(
    folder: Folder, book: Book, ready: Mapping[str, Master], limits: Limits
) -> tuple[list[tuple[list[str], Master]], int]:
    """Whose lessons need grading, and how many do not. A group's work is run once for them all."""
    stale: dict[tuple[str, str], tuple[list[str], Master]] = {}
    unchanged = 0
    booked, described = tables.booked(book), _describe(limits)
    for record in book.records():
        if record.submitted and (master := ready.get(record.lesson)):
            is_booked = (record.student.key, record.lesson) in booked
            if is_booked and _is_current(folder, record, master, described):
                unchanged += 1
            else:
                key = record.student.key
                is_shared = any(each.group for each in record.attempts)
                work = is_shared and records.file_digest(folder.submitted(key, record.lesson))
                stale.setdefault((work or key, record.lesson), ([], master))[0].append(key)
    return list(stale.values()), unchanged


def grade_all(
    folder: Folder,
    book: Book,
    stale: list[tuple[list[str], Master]],
    options: Options,
    hidden: list[Path],
    sources: Iterable[NotebookNode],
) -> int:
    """Returns on how many notebooks the grader itself failed."""
    if not stale:
        return 0
    failed = 0
    jobs = options.jobs or _cores()
    engine = Engine(
        {master.name: master.template for _, master in stale}.values(),
        options.limits,
        isolated=options.isolated,
        hidden=[path.resolve() for path in hidden if path.exists()],
        warm=options.warm,
    )
    queue, given = iter(stale), CourseText(sources)
    started: dict[Future[Outcome | str], tuple[list[str], str]] = {}
    # The engine closes first, which on Ctrl+C ends the kernels that the threads are waiting on.
    with ThreadPoolExecutor(jobs) as threads, engine, progress_bar(stale, "Grading") as bar:
        while True:
            # A short queue keeps each core busy while marks are saved, and memory level.
            for keys, master in islice(queue, 2 * jobs - len(started)):
                job = threads.submit(attempt, folder, keys[0], master, engine, given)
                started[job] = keys, master.name
            if not started:
                break
            # With no timeout, Windows would not see Ctrl+C.
            for job in wait(started, timeout=1, return_when=FIRST_COMPLETED).done:
                keys, lesson = started.pop(job)
                for key in keys:
                    save(folder, book, key, lesson, job.result())
                failed += isinstance(job.result(), str)
                bar.update()
    return failed


def progress_bar(items: Iterable[T], title: str, *, leave: bool = True) -> "tqdm[T]":
    interval = 0.1 if sys.stderr.isatty() else 10  # keeps a log file short
    delay = 0 if leave else 1
    return tqdm(items, title, unit=" notebooks", mininterval=interval, leave=leave, delay=delay)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
