"""What a student earned in a lesson: the gradebook's marks, with the grader's reasons beside them.

Scores and statuses are worked out on each reading, so they follow what is done in the formgrader.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from nbformat import NotebookNode
from nbformat.v4 import to_notebook
from nbgrader import utils

from todevice.course import cells
from todevice.grading import tables
from todevice.grading.copying import Fingerprint
from todevice.grading.folder import Folder
from todevice.grading.gradebook import Book, open_book
from todevice.grading.people import ReturnAddress, Student
from todevice.grading.records import PinnedComment, Run, WorkRecord, digest, file_digest
from todevice.grading.tables import Booked, Given
from todevice.tutor.checks.result import CheckResult, check_title

Status = Literal["graded", "repaired", "unreadable", "missing", "review"]

_WHY_NO_MARKS = {
    "failed": "failed",
    "unanswered": "not answered",
    "error": "raised an error",
    "timeout": "ran out of time",
    "crashed": "crashed",
    "not run": "did not run",
}


@dataclass(frozen=True, slots=True)
class ExerciseResult:
    name: str  # of the answer, and in brackets the part if it has several checks
    score: float
    max_score: float
    check: CheckResult | None = None  # none for an answer that only a person marks
    comment: str = ""  # typed in the formgrader
    by_hand: bool = False  # whether `score` was given or changed in the formgrader
    has_changed: bool = False  # whether the answer is another than the comment was written on
    is_blank: bool = False  # whether an answer that only a person marks is as it was released
    part: str = ""  # which of the answer's checks this is

    @property
    def answer(self) -> str:
        return self.name.removesuffix(check_title("", self.part))

    @property
    def kind(self) -> str:
        if self.check:
            return self.check.state
        return "unanswered" if self.is_blank else "manual"


@dataclass(frozen=True, slots=True)
class LessonResult:
    student: Student
    lesson: str  # empty for an unreadable file whose lesson is not known
    score: float  # after any penalty
    max_score: float
    status: Status
    notes: list[str] = field(default_factory=list)  # for the instructor
    exercises: list[ExerciseResult] = field(default_factory=list)  # none if nothing was graded
    notebook: Path | None = None  # as it was run: it holds the hidden tests
    refusals: list[str] = field(default_factory=list)  # why the latest files could not be read
    handed_in: datetime | None = None  # of the work that counts; none if nothing says when
    due: datetime | None = None  # for this student, so with any extension
    days_late: int = 0  # days begun; 0 also if that is not known
    penalty: float = 0.0  # the points that were taken off
    penalty_reason: str = ""  # a sentence for the student: what was taken off, and why
    not_counted: list[str] = field(default_factory=list)  # for the student: on their other work
    earlier_score: float | None = None  # the mark before it last changed; none if it never has
    change_reason: str = ""  # what changed it, such as "new work"
    group: str = ""  # if the work that counts is a group's
    addresses: list[ReturnAddress] = field(default_factory=list)  # of each attempt, oldest first
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)  # by which copies are told

    @property
    def score_before_penalty(self) -> float:
        return round(self.score + self.penalty, 6)


@dataclass
class ExerciseWork:
    """An exercise's part of a graded notebook, less its check."""

    question: str = ""
    cells: list[NotebookNode] = field(default_factory=list)  # the student's own

    def digest(self) -> str:
        typed = [(cell.source.strip(), cell.get("attachments") or {}) for cell in self.cells]
        return digest(json.dumps(typed, sort_keys=True).encode("ascii"))


def load(out_dir: Path) -> Iterator[LessonResult]:
    """Every result in `out_dir`, by student and then by lesson, with marks given by hand."""
    folder = Folder(out_dir)
    with open_book(folder.gradebook) as book:
        points, rows, grades = book.lessons(), tables.booked(book), tables.grades(book)
        comments: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for key, lesson, name, text in tables.comments(book):
            comments[key, lesson][name] = text
        for record in book.records():
            entry = record.student.key, record.lesson
            if record.run and (row := rows.get(entry)):
                notebook, given = _graded_notebook(folder, record), grades[row.notebook_id]
                outdated = _changed_since_commented(record, record.run, notebook)
                exercises = _exercises(record.run, given, comments[entry], outdated)
                status, notes = _judge(record, record.run, row, given, exercises)
                most = points[record.lesson]
                marks = row.final_score, most, status, notes, exercises, notebook
                result = LessonResult(record.student, record.lesson, *marks, record.refusals)
                yield _with_history(result, record, row)
            else:
                yield _ungraded(record, points.get(record.lesson, 0.0))


def read_work(notebook: Path | None) -> dict[str, ExerciseWork]:
    """By exercise, and under "" the rest of the student's cells."""
    work = {"": ExerciseWork()}
    current, prose = ExerciseWork(), ""
    # Added cells join the written answer above, or else the next check.
    written: ExerciseWork | None = None
    for cell in to_notebook(json.loads(notebook.read_bytes())).cells if notebook else []:
        if cells.is_inherited(cell):
            continue
        if cells.is_added(cell):
            is_file = "module" in cell.metadata.todevice
            (work[""] if is_file else written or current).cells.append(cell)
            continue
        if cells.is_hint(cell):  # it stands between a question and its answer
            continue
        written = None
        if cells.is_answer(cell):
            current.question = current.question or prose
            current.cells.append(cell)
            work[cells.grade_id(cell)] = current
        if utils.is_grade(cell) or utils.is_task(cell):
            shared = work.setdefault(cells.exercise(cell), current)  # by an answer's checks
            if shared is not current:
                shared.cells += current.cells
            work[cells.title(cell)] = shared
            written = None if cells.is_check(cell) else current
            current = ExerciseWork()
        is_prose = cell.cell_type == "markdown" and not (written or cells.is_answer(cell))
        prose = cell.source if is_prose else ""
    work[""].cells += current.cells
    return work


def pin_comments(folder: Folder, book: Book) -> None:
    """Note which answer each new comment was written on, before newer work can replace it."""
    for key, lesson, name, text in tables.comments(book):
        record = book.record(key, lesson)
        if record is None or (name in record.commented and record.commented[name].text == text):
            continue
        if record.run and (work := read_work(_graded_notebook(folder, record)).get(name)):
            record.commented[name] = PinnedComment(text, work.digest(), record.run.autograded)
            book.save(record)


def _graded_notebook(folder: Folder, record: WorkRecord) -> Path | None:
    """None if it is gone, or is not as the grader left it."""
    path = folder.autograded(record.student.key, record.lesson)
    return path if record.run and file_digest(path) == record.run.autograded else None


def _ungraded(record: WorkRecord, max_score: float) -> LessonResult:
    whose, refusals = (record.student, record.lesson), record.refusals
    if record.submitted is None:
        return LessonResult(*whose, 0.0, max_score, "unreadable", refusals, refusals=refusals)
    notes = [record.failure or "Not graded yet: run `todevice grade` again.", *refusals]
    return LessonResult(*whose, 0.0, max_score, "review", notes, refusals=refusals)


def _changed_since_commented(record: WorkRecord, run: Run, notebook: Path | None) -> set[str]:
    pins = {name: pin for name, pin in record.commented.items() if pin.notebook != run.autograded}
    work = read_work(notebook) if pins else {}
    return {name for name in pins.keys() & work if work[name].digest() != pins[name].answer}


def _with_history(result: LessonResult, record: WorkRecord, row: Booked) -> LessonResult:
    timing = record.timing
    return replace(
        result,
        handed_in=timing.handed_in,
        due=timing.due,
        days_late=timing.days_late,
        penalty=round(row.score - row.final_score, 6),
        penalty_reason=timing.reason,
        not_counted=timing.not_counted,
        earlier_score=record.earlier_score if record.change_reason else None,
        change_reason=record.change_reason,
        group=timing.group,
        addresses=list(dict.fromkeys(each.address for each in record.attempts if each.address)),
        fingerprints=record.run.fingerprints if record.run else {},
    )


def _judge(
    record: WorkRecord, run: Run, row: Booked, given: list[Given], exercises: list[ExerciseResult]
) -> tuple[Status, list[str]]:
    """The status, and the notes for the instructor."""
    repairs, timing = [*record.repairs, *run.repairs], record.timing
    notes = [*repairs, *record.notes, *run.notes, *filter(None, [timing.reason])]
    notes += timing.not_counted
    if timing.was_late_before:
        notes.append("The work that this replaces was handed in late.")
    if by_hand := [exercise.name for exercise in exercises if exercise.by_hand]:
        notes.append(f"Marked by hand: {', '.join(by_hand)}.")
    if changed := [exercise.name for exercise in exercises if exercise.has_changed]:
        notes.append(f"Changed since you commented: {', '.join(changed)}.")
    for name, kept in record.set_aside.items():
        typed = ", ".join(map(repr, kept.values()))
        notes.append(f"{name} has left the lesson; what it was given by hand is kept: {typed}.")
    earlier, score = record.earlier_score, row.final_score
    if earlier is not None and record.change_reason:
        notes.append(f"Changed from {earlier:g} to {score:g} by {record.change_reason}.")
    elif earlier is not None and earlier > score:  # format 1 kept no reason
        notes.append(f"This replaces work that scored {earlier:g}.")
    if row.score == 0:
        notes.append(_why_zero(exercises))

    flags = [*run.review, *(f"Graded the last readable work. {each}" for each in record.refusals)]
    waiting = _waiting(record, run, given)
    if row.flagged and not flags:
        flags = ["Flagged in the formgrader."]
    status: Status = "repaired" if repairs else "graded"
    if row.flagged or waiting:
        status = "review"
    return status, [*waiting, *flags, *notes]


def _exercises(
    run: Run, given: list[Given], comments: dict[str, str], changed: set[str]
) -> list[ExerciseResult]:
    order = {name: number for number, name in enumerate(run.checks)}
    exercises = []
    for grade in sorted(given, key=lambda row: order.get(row.name, len(order))):
        check = run.checks.get(grade.name)
        answer, part = cells.split_check_id(grade.name) if check else (grade.name, "")
        comment = comments.pop(answer, "")
        each = ExerciseResult(
            check_title(answer, part),
            grade.score,
            grade.max_score,
            check,
            comment,
            by_hand=grade.manual_score is not None or bool(grade.extra_credit),
            has_changed=bool(comment) and answer in changed,
            is_blank=check is None and grade.auto_score is not None,  # only a blank scores itself
            part=part,
        )
        exercises.append(each)
    for name, comment in comments.items():  # on answers that carry no points
        exercises.append(ExerciseResult(name, 0, 0, comment=comment, has_changed=name in changed))
    return exercises


def _waiting(record: WorkRecord, run: Run, given: list[Given]) -> list[str]:
    """What a person still has to do."""
    waiting = [
        f"{grade.name} needs a mark by hand."
        if grade.manual_score is None
        else f"{grade.name} was marked by hand before the work or the lesson changed."
        for grade in given
        if grade.needs_manual_grade
    ]
    if record.failure:
        waiting.append(f"{record.failure} The score is that of the last grading.")
    elif run.submitted != record.submitted:
        waiting.append("Newer work is not graded yet: run `todevice grade` again.")
    return waiting


def _why_zero(exercises: list[ExerciseResult]) -> str:
    marked = [exercise for exercise in exercises if exercise.max_score]
    if not marked:
        return "The lesson carries no points."
    if all(exercise.kind == "unanswered" and not exercise.by_hand for exercise in marked):
        return "No exercise was answered."
    groups: dict[str, list[str]] = {}
    for exercise in marked:
        why = "marked by hand" if exercise.by_hand else _WHY_NO_MARKS.get(exercise.kind, "no mark")
        groups.setdefault(why, []).append(exercise.name)
    return " ".join(f"{why.capitalize()}: {', '.join(names)}." for why, names in groups.items())
