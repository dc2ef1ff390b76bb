"""Which lesson a notebook is, by how much of each lesson it holds.

Lines of text, cell ids and the names that exercises ask for are three separate signs, so a notebook
is still known after an editor has dropped one of them or the lesson has changed another.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from nbformat import NotebookNode

from todevice.course import cells, code, files, layout, template
from todevice.course.reading import STRING

APPENDIX = layout.APPENDIX_PREFIX  # as a lesson's name, any appendix that the course did not name
_CLEAR = 0.3  # the share of a lesson's lines or ids that leaves no doubt
_SHORT_LINE = 12
_SAME_TIME_S = 60  # files that were copied or unpacked together differ by about this much
_COPY_NUMBER = re.compile(r"(?:\(|-|-Copy)(\d{1,3})\)?\.ipynb$")
_APPENDIX_TITLE = re.compile(r"\s*# Appendix\b")


@dataclass(frozen=True)
class Recognised:
    lesson: str
    is_clear: bool  # as opposed to a few answers in a notebook of the student's own


@dataclass(frozen=True)
class _Signs:
    lines: frozenset[str]
    ids: frozenset[str]
    names: frozenset[str]


class Catalogue:
    def __init__(self, lessons: Mapping[str, NotebookNode]) -> None:
        self.lessons = lessons
        self._slots = {name: template.slots(source) for name, source in lessons.items()}
        self._signs = {name: _lesson_signs(slots) for name, slots in self._slots.items()}
        seen = Counter(sign for each in self._signs.values() for sign in each.lines | each.ids)
        self._shared = {sign for sign, times in seen.items() if times > 1}

    def recognise(self, notebook: NotebookNode, path: str) -> Recognised | None:
        handed = template.handed_cells(notebook)
        lines = _lines(cell.text for cell in handed)
        ids = frozenset(sign for cell in handed for sign in (cell.id, cell.grade_id))
        named = self.named_in(path)
        shares = {
            name: (_share(signs.lines, lines), _share(signs.ids, ids))
            for name, signs in self._signs.items()
        }
        best = max(shares, key=lambda name: (sum(shares[name]), name == named), default=None)
        if best is not None and max(shares[best]) >= _CLEAR:
            return Recognised(best, is_clear=True)
        if any(_APPENDIX_TITLE.match(cell.text) for cell in handed[:3]):
            return Recognised(APPENDIX, is_clear=True)
        written = [code.read(cell.text).binds for cell in handed if cell.kind == "code"]
        names = frozenset(name for each in written for name in each)
        hits = {
            name: answers + (name == named) + self._own_signs(name, lines | ids)
            for name, signs in self._signs.items()
            if (answers := len(signs.names & names))
        }
        # Lessons share some names and lines, so a long notebook needs more than a short one.
        if lesson := _leader(hits, least=2 if named in hits else max(2, len(handed) // 2)):
            return Recognised(lesson, is_clear=False)
        return Recognised(APPENDIX, is_clear=False) if APPENDIX in path.lower() else None

    def count_answers(self, notebook: NotebookNode, lesson: str) -> int:
        """Roughly how many exercises were typed in: enough to tell work from a fresh copy."""
        if files.is_untouched(notebook):
            return 0
        slots = self._slots[lesson]
        given = {code.plain(slot.released) for slot in slots}
        if files.is_untouched(self.lessons[lesson]):  # a release, whose answers are its starters
            given |= {code.plain(slot.cell.source) for slot in slots}
        typed = [c for c in template.handed_cells(notebook) if code.plain(c.text) not in given]
        names = {name for cell in typed for name in (cell.grade_id, *code.read(cell.text).binds)}
        answers = [slot for slot in slots if cells.is_answer(slot.cell)]
        return sum(not names.isdisjoint({slot.name, *slot.asks_for}) for slot in answers)

    def guess(self, text: str, path: str) -> str | None:
        """The lesson of a file that cannot be read as a notebook, from what is left of it."""
        text = text[:1_000_000]
        strings = [text]
        for found in islice(STRING.finditer(text), 20_000):
            with suppress(ValueError):
                strings.append(json.loads(found[0]))
        signs = _lines(strings) | frozenset(strings)
        hits = {name: self._own_signs(name, signs) for name in self._signs}
        return _leader(hits, least=2) or self.named_in(path)

    def named_in(self, path: str) -> str | None:
        """The lesson whose name comes last in `path`."""
        path = path.lower()
        found = [(path.rfind(name.lower()), len(name), name) for name in self.lessons]
        at, _, name = max(found, default=(-1, 0, ""))
        return name if at >= 0 else None

    def _own_signs(self, name: str, found: frozenset[str]) -> int:
        signs = self._signs[name]
        return len(((signs.lines | signs.ids) & found) - self._shared)


def latest(copies: Sequence[tuple[str, float, int]]) -> int:
    """The index of the copy that counts, given each one's file name, time and number of answers."""
    newest = max(modified for _, modified, _ in copies)

    def merit(index: int) -> tuple[bool, int, int, float, int]:
        name, modified, answered = copies[index]
        number = int(found[1]) if (found := _COPY_NUMBER.search(name)) else 0
        return modified > newest - _SAME_TIME_S, answered, number, modified, index

    return max(range(len(copies)), key=merit)


def _lesson_signs(slots: list[template.Slot]) -> _Signs:
    ids = {sign for slot in slots for sign in (slot.cell.get("id"), slot.name) if sign}
    names = frozenset(name for slot in slots for name in slot.asks_for)
    return _Signs(_lines(slot.released for slot in slots), frozenset(ids), names)


def _lines(texts: Iterable[str]) -> frozenset[str]:
    lines = (line.strip() for text in texts for line in text[:100_000].splitlines())
    return frozenset(line for line in lines if len(line) >= _SHORT_LINE)


def _share(wanted: frozenset[str], found: frozenset[str]) -> float:
    return len(wanted & found) / (len(wanted) or 1)


def _leader(hits: dict[str, int], least: int) -> str | None:
    top = max(hits.values(), default=0)
    leaders = [name for name, count in hits.items() if count == top]
    return leaders[0] if top >= least and len(leaders) == 1 else None
