"""The whole class in figures, gathered one result at a time, for the report."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from todevice.grading.copying import Comparison
from todevice.grading.export.pages import clip, is_timed
from todevice.grading.people import Student
from todevice.grading.records import digest
from todevice.grading.results import ExerciseResult, LessonResult
from todevice.tutor.checks.result import CheckResult

BINS = 10
LOW = 0.5  # the share of a lesson's points below which a student may need help
_TOP = 10
_MOST_MISTAKES = 200  # distinct ones for an exercise
_LONGEST_FIELD = 500  # of a mistake
_INCIDENTAL = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?|0x[0-9a-f]+")  # fractions and addresses


@dataclass
class ExerciseScores:
    """How the class did on one exercise."""

    lesson: str
    name: str
    full: int = 0
    wrong: int = 0
    blank: int = 0
    mistakes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[CheckResult, Student]] = field(default_factory=dict)  # one of each

    @property
    def total(self) -> int:
        return self.full + self.wrong + self.blank

    def add(self, result: ExerciseResult, student: Student) -> None:
        if result.score >= result.max_score:
            self.full += 1
        elif result.kind == "unanswered":
            self.blank += 1
        else:
            self.wrong += 1
            if result.check and not result.check.passed and result.kind != "not run":
                self._count(result.check, student)

    def _count(self, check: CheckResult, student: Student) -> None:
        """Mistakes are the same if they differ only in the student's lines, or in fractions."""
        told = ("message", "looked_at", "seen", "wanted", "hint", "error")
        short: dict[str, Any] = {name: clip(getattr(check, name), _LONGEST_FIELD) for name in told}
        mistake = digest(_INCIDENTAL.sub("#", str((check.state, *short.values()))).encode())
        if mistake not in self.mistakes and len(self.mistakes) == _MOST_MISTAKES:
            rarest = min(self.mistakes, key=self.mistakes.__getitem__)
            del self.mistakes[rarest], self.examples[rarest]
        self.mistakes[mistake] += 1
        if mistake not in self.examples:
            self.examples[mistake] = replace(check, lines=(), note="", **short), student


@dataclass
class LessonScores:
    """How the class did in one lesson."""

    name: str
    max_score: float
    scores: list[float] = field(default_factory=list)  # of the notebooks that were graded
    statuses: Counter[str] = field(default_factory=Counter)

    def bins(self) -> list[int]:
        """How many are in each tenth of the points. The last bin includes full marks."""
        tenths = (int(round(BINS * score / (self.max_score or 1), 6)) for score in self.scores)
        counts = Counter(min(max(tenth, 0), BINS - 1) for tenth in tenths)
        return [counts[tenth] for tenth in range(BINS)]


class Tally:
    """A row for each result, and running counts for each lesson and exercise."""

    def __init__(self) -> None:
        self.rows: list[LessonResult] = []
        self.names: dict[str, str] = {}  # as the pages show them, by key
        self._own: dict[str, list[LessonResult]] = {}  # the rows, by key
        self.exercises: dict[tuple[str, str], ExerciseScores] = {}
        self.copies = Comparison()

    def add_exercises(self, result: LessonResult) -> None:
        for each in result.exercises:
            if each.max_score and (each.kind != "manual" or each.by_hand):
                key = result.lesson, each.name
                if key not in self.exercises:
                    self.exercises[key] = ExerciseScores(*key)
                self.exercises[key].add(each, result.student)

    def add_student(self, name: str, results: list[LessonResult], group: str = "") -> None:
        """`group` is theirs on the roster, even where its members each handed in their own."""
        key = results[0].student.key
        self.names[key], self._own[key] = name, results
        self.rows += results
        for each in results:
            self.copies.add(each.student, each.group or group, each.lesson, each.fingerprints)

    def by_student(self) -> list[list[LessonResult]]:
        keys = sorted(self.names, key=lambda key: (self.names[key].casefold(), key))
        return [self._own[key] for key in keys]

    def lessons(self) -> list[LessonScores]:
        found: dict[str, LessonScores] = {}
        for row in self.rows:
            if row.lesson not in found:
                found[row.lesson] = LessonScores(row.lesson, row.max_score)
            found[row.lesson].statuses[row.status] += 1
            if row.exercises:
                found[row.lesson].scores.append(row.score)
        return [found[name] for name in sorted(found) if name]

    def low(self) -> list[LessonResult]:
        settled = (row for row in self.rows if row.status in ("graded", "repaired"))
        low = (row for row in settled if row.score < LOW * row.max_score)
        return sorted(low, key=lambda row: row.score / row.max_score)

    def changed(self) -> list[LessonResult]:
        return _latest_first(row for row in self.rows if row.earlier_score is not None)

    def late(self) -> list[LessonResult]:
        """By the term's dates, or failing those by the platform's word."""
        return _latest_first(
            row
            for row in self.rows
            if row.status != "missing" and (row.days_late if is_timed(row) else row.student.late)
        )

    def by_hand(self) -> list[tuple[LessonResult, ExerciseResult]]:
        """Each mark and comment."""
        exercises = ((row, each) for row in self.rows for each in row.exercises)
        return [(row, each) for row, each in exercises if each.by_hand or each.comment]

    def hardest(self) -> list[ExerciseScores]:
        hard = (each for each in self.exercises.values() if each.full < each.total)
        return sorted(hard, key=lambda each: each.full / each.total)[:_TOP]

    def commonest(self) -> list[tuple[int, ExerciseScores, CheckResult, Student]]:
        """How many made the mistake, where, what the check found, and one student who did."""
        found = [
            (count, exercise, *exercise.examples[mistake])
            for exercise in self.exercises.values()
            for mistake, count in exercise.mistakes.most_common(_TOP)
        ]
        return sorted(found, key=lambda mistake: -mistake[0])[:_TOP]


def _latest_first(rows: Iterable[LessonResult]) -> list[LessonResult]:
    return sorted(rows, key=lambda row: row.lesson, reverse=True)
