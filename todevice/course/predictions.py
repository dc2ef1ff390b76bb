"""A prediction's blanks, truths and reasons, and the cell that tells them to a lone student.

    guess = ...
    ### BEGIN SOLUTION
    guess = "cpu"  # The reason, here or on the lines above.
    ### END SOLUTION

That cell is added after nbgrader's pipeline, so no release to a class can hold it.
"""

import ast
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import NamedTuple

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from todevice.course import cells
from todevice.language import Translations
from todevice.tutor.checks.truths import Truth, encode

_REVEAL = """\
# Were you right? Run this to see.
check.reveal("{name}", "{encoded}")"""


class _Assignment(NamedTuple):
    name: str
    value: ast.expr
    written: str  # the value, as it is spelt
    comments: list[str]  # those directly above it, then the one at its end
    lines: range  # the indices of all of that


def with_reveals(
    release: NotebookNode, source: NotebookNode, reasons: Mapping[str, Translations]
) -> NotebookNode:
    """The release for someone who works alone: a folded cell follows each prediction's check.

    The cell also holds the `reasons` in each language, since no student has their catalogues.
    """
    answers = {cells.grade_id(cell): cell for cell in source.cells if cells.is_answer(cell)}
    alone = deepcopy(release)
    for at, cell in reversed(list(enumerate(release.cells))):
        if cells.is_check(cell) and cells.is_prediction(cell.source):
            name = cells.exercise(cell)
            answer = answers.pop(name, None)  # so only its last check is followed
            if answer and (found := truths(answer.source)):
                found = [_translated(truth, reasons) for truth in found]
                reveal = new_code_cell(_REVEAL.format(name=name, encoded=encode(found)))
                reveal.id = f"{name[:57]}-reveal"  # an id has at most 64 characters
                reveal.metadata = {"editable": False, "jupyter": {"source_hidden": True}}
                alone.cells.insert(at + 1, reveal)
    return alone


def _translated(truth: Truth, reasons: Mapping[str, Translations]) -> Truth:
    texts = {language: known.entries.get(truth.reason) for language, known in reasons.items()}
    return truth._replace(translations={language: text for language, text in texts.items() if text})


def truths(answer: str) -> list[Truth]:
    return [
        Truth(solved.name, solved.written, " ".join(filter(None, solved.comments)))
        for _, solved in _pairs(answer)
        if solved
    ]


def mistakes(answer: str) -> Iterator[str]:
    for blank, solved in _pairs(answer):
        if solved is None:
            yield f"the solution has no line `{blank.name} = VALUE  # the reason`"
            continue
        if not any(solved.comments):
            yield f"`{solved.name} = {solved.written}` needs a comment that gives the reason"
        try:
            ast.literal_eval(solved.value)
        except ValueError:
            yield f"the value of `{solved.name}` must be a literal, such as 3, True or 'cpu'"


def without_blanks(answer: str) -> str:
    """Drop each `name = ...` that the solution fills. Its comment moves to the solution's line."""
    lines: list[str | None] = [*answer.split("\n")]
    for blank, solved in _pairs(answer):
        if solved:
            at = solved.lines.start
            lines[at] = "".join(f"# {each}".rstrip() + "\n" for each in blank.comments) + str(
                lines[at]
            )
            lines[blank.lines.start : blank.lines.stop] = [None] * len(blank.lines)
    return "\n".join(line for line in lines if line is not None)


def _pairs(answer: str) -> list[tuple[_Assignment, _Assignment | None]]:
    """Each blank, with the last line that gives its name a value."""
    found = list(_assignments(answer))
    blanks = [each for each in found if each.written == "..."]
    solved = {each.name: each for each in found if each.written != "..."}
    return [(blank, solved.get(blank.name)) for blank in blanks]


def _assignments(answer: str) -> Iterator[_Assignment]:
    lines = answer.split("\n")
    free = 0  # the first line that no statement has taken
    for node in cells.parse(answer).body:
        first, end = node.lineno - 1, node.end_lineno or node.lineno
        match node:
            case ast.Assign([ast.Name(name)], value):
                start = first
                while start > free and lines[start - 1][:2] in ("#", "# "):  # so not a marker
                    start -= 1
                after = lines[end - 1].encode()[node.end_col_offset :].decode().strip()
                comments = [*lines[start:first], *([after] if after.startswith("#") else [])]
                written = ast.get_source_segment(answer, value) or ""
                written = ast.unparse(value) if "\n" in written else written
                words = [each[1:].strip() for each in comments]
                yield _Assignment(name, value, written, words, range(start, end))
        free = end
