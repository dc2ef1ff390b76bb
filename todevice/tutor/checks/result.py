"""What a check found, as plain data. Messages, tables and pages are all rendered from it."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

from todevice.language import _, sentences
from todevice.tutor.words import aligned, blank, location

_MOST_LINES = 6

State = Literal[
    "passed",
    "recorded",  # a prediction of the right form; only a hidden check knows the rest
    "failed",
    "unanswered",
    "error",
    "timeout",
    "crashed",
    "not run",
]


@dataclass(frozen=True)
class CodeLine:
    """A line of the student's code."""

    place: str  # a cell or a file
    number: int
    function: str  # empty at the top level
    code: str


@dataclass(frozen=True)
class CheckResult:
    """No field holds the source of a check, which may be hidden."""

    state: State
    exercise: str = ""
    machine: str = ""  # the simulated one that the answer failed on
    message: str = ""  # what went wrong, where the next three do not tell it
    looked_at: str = ""
    seen: str = ""
    wanted: str = ""
    hint: str = ""
    lines: tuple[CodeLine, ...] = ()  # that led to `error`, innermost last
    error: str = ""  # its type and text
    note: str = ""  # explains `error`
    is_spoiler: bool = False  # a wrong prediction: any detail would give the right one away

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The reverse of `dataclasses.asdict`."""
        fields = fields | {"lines": tuple(CodeLine(**line) for line in fields["lines"])}
        return cls(**fields)

    @property
    def passed(self) -> bool:
        return self.state in ("passed", "recorded")

    def details(self) -> str:
        """What went wrong, for the student to read under a heading."""
        labels = aligned([_("Looked at:"), _("Saw:"), _("Wanted:"), _("Hint:")])
        texts = self.looked_at, self.seen, self.wanted, self.hint
        rows = [self.message] if self.message else []
        for label, text in zip(labels, texts, strict=True):
            if text:
                rows.append(f"{label} " + text.replace("\n", f"\n{blank(label)} "))
        for line in self.lines:
            rows.append(f"  {location(line.place, line.number, line.function)}")
            rows += [f"    {line.code}"] if line.code else []
        rows += [self.error] if self.error else []
        rows += ["", self.note] if self.note else []
        return "\n".join(rows)

    def __str__(self) -> str:
        if self.state == "passed":
            return _("Passed: {exercise}", exercise=self.exercise)
        if self.state == "recorded":
            return _(
                "Recorded: {exercise}. This check reads only the form of a prediction, so it may "
                "still be wrong.",
                exercise=self.exercise,
            )
        if self.state == "unanswered":
            heading = _(
                "Not answered yet: {exercise}.", exercise=self.exercise or _("this exercise")
            )
            return sentences(heading, self.message).rstrip()
        exercise = self.exercise or _("this check")
        heading = _("Not passed: {exercise}", exercise=exercise)
        if self.machine:
            heading = _(
                "Not passed: {exercise} (on {machine})", exercise=exercise, machine=self.machine
            )
        indent = "" if self.error else "  "
        return "\n".join([heading, *(indent + row for row in self.details().splitlines())])


def check_title(exercise: str, part: str) -> str:
    return f"{exercise} ({part})" if part else exercise


def error_result(error: BaseException, place_of: Callable[[str], str | None]) -> CheckResult:
    """`place_of` names a file of the student's, and gives None for a library's or a check's."""
    frames = [
        (frame.filename, frame.lineno, frame.name.removeprefix("<module>"), frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    try:
        text = str(error)
    except Exception:  # its class may be the student's
        text = ""
    if isinstance(error, SyntaxError) and error.filename:  # the line never ran, so has no frame
        frames.append((error.filename, error.lineno, "", error.text))
        text = error.msg
    lines = [
        CodeLine(place, number or 0, function, (code or "").strip())
        for file, number, function, code in frames
        if (place := place_of(file))
    ]
    name = type(error).__name__.replace("_IncompleteInputError", "SyntaxError")  # Python's own kind
    text = f"{name}: {text}".removesuffix(": ")
    return CheckResult("error", lines=tuple(lines[-_MOST_LINES:]), error=text)
