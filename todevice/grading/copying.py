"""Answers that are the published solution or a classmate's, word for word.

Right code often agrees, and a false accusation is worse than a miss. So equal answers count only by
what nobody would write twice by chance: wording that is nowhere in the lessons, or a long run of
code. Each answer is digested once, when it is graded, and the class is then compared by digest.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from nbformat import NotebookNode

from todevice.course import cells, code
from todevice.course.template import Role, Slot, Template, slots
from todevice.grading.people import Student
from todevice.language import LOCALE, Translations

# The weight, in words of a comment, that shared answers need together. A class has many more pairs
# than students, so chance has more tries between classmates.
LIKE_SOLUTION, LIKE_CLASSMATE = 6, 10
_LONG_CODE = 12  # lines, which then weigh a word each
_PHRASE = 4  # so many words in a row are a quotation, if a lesson has them too

_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\d]{2,}")  # Chinese and Japanese have no spaces
_CHINESE = re.compile(r"[\u4e00-\u9fff]")
_CLAUSE = re.compile(r"[\u4e00-\u9fff]+")
_CODE_AND_COMMENT = re.compile(r"""((?:"[^"]*"|'[^']*'|[^#])*+)#*(.*)""")
_PASTED = re.compile(r"(Error|Warning):|https?://")
_MARKER = f"### BEGIN {cells.SOLUTION}"


@dataclass(frozen=True)
class Fingerprint:
    digest: str  # of the lines that are not the starter's
    weight: int
    is_solution: bool


@dataclass(frozen=True)
class Match:
    lesson: str
    students: list[Student]  # with `is_solution`, one student or one group
    answers: list[str]
    is_solution: bool


class CourseText:
    """All that students were given, in any lesson. To repeat it is not to copy."""

    def __init__(self, sources: Iterable[NotebookNode]) -> None:
        texts = [slot.released for source in sources for slot in slots(source)]
        self._code = {_split(line)[0] for text in texts for line in _lines(text)}
        self._phrases = {phrase for text in texts for phrase in _phrases(text)}

    def weigh(self, lines: list[str], *, is_code: bool) -> int:
        if not is_code:  # a right answer in prose has its words, as one in code has its calls
            return len(self._new_words(" ".join(lines))) // 2
        statements, comments = zip(*map(_split, lines), strict=True)
        prose = [text for text in comments if not _PASTED.search(text) and not _is_code(text)]
        words = {word for text in prose for word in self._new_words(text)}
        new = [text for text in set(statements) - self._code if _WORD.search(text)]
        return len(words) + (len(new) if len(new) >= _LONG_CODE else 0)

    def _new_words(self, text: str) -> set[str]:
        phrases = set(_phrases(text))
        given = phrases & self._phrases
        if _CHINESE.search(text):
            given |= phrases & _translated_phrases()
        quoted = {word for phrase in given for word in phrase}
        return {word for phrase in phrases for word in phrase} - quoted


def fingerprints(
    handed_in: NotebookNode, rebuilt: NotebookNode, lesson: Template, given: CourseText
) -> dict[str, Fingerprint]:
    """Of the answers that have any weight, by name."""
    release = handed_in.get("metadata", {}).get("todevice", {}).get("digest")
    found = {}
    for slot, text in _answers(rebuilt, lesson):
        if not (lines := _written(text, slot)):
            continue
        is_solution = lines == _written(slot.cell.source, slot)
        if not is_solution and release != lesson.stamp and _has_starter(slot):
            continue  # what looks new may be an earlier starter
        weight = given.weigh(lines, is_code=slot.is_code)
        if is_solution and _MARKER in text:  # no student was given one
            weight += LIKE_SOLUTION
        if weight:
            digest = hashlib.sha256("\n".join(lines).encode("utf-8", "replace")).hexdigest()
            found[slot.name] = Fingerprint(digest[:16], weight, is_solution)
    return found


class Comparison:
    """Takes each student's fingerprints once, and never looks at pairs."""

    def __init__(self) -> None:
        # Who has each answer, by author: a group is one author, and so is a student in none.
        self._authors: dict[tuple[str, str, Fingerprint], dict[str, list[Student]]] = {}

    def add(
        self, student: Student, group: str, lesson: str, answers: Mapping[str, Fingerprint]
    ) -> None:
        author = f"group {group.casefold()}" if group else student.key
        for name, fingerprint in answers.items():
            authors = self._authors.setdefault((lesson, name, fingerprint), {})
            authors.setdefault(author, []).append(student)

    def matches(self) -> list[Match]:
        """By lesson, and in each the most answers first."""
        shared: dict[tuple[str, bool, tuple[Student, ...]], dict[str, int]] = defaultdict(dict)
        for (lesson, name, fingerprint), authors in self._authors.items():
            if fingerprint.is_solution:
                for students in authors.values():
                    shared[lesson, True, tuple(students)][name] = fingerprint.weight
            elif len(authors) > 1:
                everyone = tuple(each for students in authors.values() for each in students)
                shared[lesson, False, everyone][name] = fingerprint.weight
        found = [
            Match(lesson, list(students), list(weights), is_solution)
            for (lesson, is_solution, students), weights in shared.items()
            if sum(weights.values()) >= (LIKE_SOLUTION if is_solution else LIKE_CLASSMATE)
        ]
        return sorted(found, key=lambda match: (match.lesson, -len(match.answers)))


def _answers(rebuilt: NotebookNode, lesson: Template) -> Iterator[tuple[Slot, str]]:
    """Less predictions. Where the stub is untouched, the answer may be in a cell of their own."""
    typed = {cells.grade_id(cell): cell.source for cell in rebuilt.cells if cells.is_answer(cell)}
    own = [cell.source for cell in rebuilt.cells if cells.is_added(cell)]
    for slot in lesson.having(Role.ANSWER):
        if any(
            each.is_blank and not each.is_function for each in code.read(slot.released).statements
        ):
            continue
        text = typed.get(slot.name, slot.released)
        if slot.is_unchanged(text):
            text = next((each for each in own[::-1] if code.read(each).binds & slot.asks_for), text)
        yield slot, text


def _written(answer: str, slot: Slot) -> list[str]:
    if _MARKER in answer:
        with suppress(cells.MarkerError):
            answer = cells.solved_version(answer)
    starter = set(_lines(slot.released))
    return [line for line in _lines(answer) if line not in starter]


def _has_starter(slot: Slot) -> bool:
    return any(region.kind == cells.STARTER for region in cells.find_regions(slot.cell.source))


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _split(line: str) -> tuple[str, str]:
    found = _CODE_AND_COMMENT.match(line)
    assert found is not None
    return found[1].strip(), found[2].strip()


def _is_code(comment: str) -> bool:
    return bool(re.search(r"[(=]", comment) and code.read(comment).statements)


@cache
def _translated_phrases() -> set[tuple[str, ...]]:
    """A Chinese "word" is two characters, and a quotation may start at either."""
    texts = Translations.read(LOCALE.glob("zh/*.po")).entries.values()
    runs = [each for text in texts for each in (text, *_CLAUSE.findall(text))]
    return {phrase for run in runs for start in (0, 1) for phrase in _phrases(run[start:])}


def _phrases(text: str) -> Iterator[tuple[str, ...]]:
    words = _WORD.findall(text.casefold())
    return zip(*(words[start:] for start in range(_PHRASE)), strict=False)
