"""Feedback: a page for each student and lesson, and one for each student with all their lessons.

Both are a frame around sections, one for each lesson. A section is costly, since it needs the
notebook, so it is rendered only when its result has changed, and is otherwise cut from its page.
"""

import io
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from todevice.grading.export.pages import design, render
from todevice.grading.export.translated import in_their_language
from todevice.grading.export.writer import Writer, file_state
from todevice.grading.people import Student
from todevice.grading.records import digest
from todevice.grading.results import LessonResult, read_work

FEEDBACK = "feedback"
BY_LESSON = "feedback-by-lesson"
_START, _END = b"<!-- lessons -->\n", b"<!-- end of lessons -->"  # as in feedback.html
_HISTORY = re.compile(rb"<!-- history -->.*?<!-- end of history -->", re.DOTALL)  # in lesson.html


def own_page(key: str) -> str:
    return f"{FEEDBACK}/{key}.html"


def lesson_page(key: str, lesson: str) -> str:
    return f"{BY_LESSON}/{lesson}/{key}.html"


def stamp_of(*sources: object) -> str:
    return digest(repr((design(), sources)).encode("utf-8", "replace"))


class Feedback:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._stamps: dict[str, str] = {}  # of each section, by its page
        self._drafts: dict[str, tuple[int, int]] = {}  # where each new section is in the spool

    def __enter__(self) -> Self:
        self._spool = tempfile.TemporaryFile()
        return self

    def __exit__(self, *error: object) -> None:
        self._spool.close()

    def draft(self, result: LessonResult) -> None:
        """Render the section now, if it has changed. The name above it is not known yet."""
        page = _page(result)
        shown = replace(result, notes=[], addresses=[])
        stamp = self._stamps[page] = stamp_of(shown, file_state(result.notebook or ""))
        if not self._writer.stamp(page).startswith(stamp):
            shown, work = in_their_language(result, read_work(result.notebook))
            section = render("lesson.html", result=shown, work=work)
            self._drafts[page] = self._spool.seek(0, io.SEEK_END), self._spool.write(section)

    def write(self, student: Student, name: str, results: Sequence[LessonResult]) -> None:
        for result in results:
            if _page(result) not in self._stamps:  # nothing was handed in
                self.draft(result)
            if result.lesson:
                self._write(_page(result), name, [result])
        self._write(own_page(student.key), name, results)

    def stamp(self, result: LessonResult) -> str:
        return self._stamps[_page(result)]

    def shared_page(self, name: str, members: Sequence[LessonResult]) -> bytes | None:
        """One page for all who share an upload. None if it would show them one member's affairs."""
        sections = set(map(self._section, members))
        if len(sections) > 1:
            sections = {_HISTORY.sub(b"", each, count=1) for each in sections}
        return _framed(name, members[:1], sections) if len(sections) == 1 else None

    def _section(self, result: LessonResult) -> bytes:
        if draft := self._drafts.get(_page(result)):
            self._spool.seek(draft[0])
            return self._spool.read(draft[1])
        page = (self._writer.folder / _page(result)).read_bytes()
        return page.partition(_START)[2].rpartition(_END)[0]

    def _write(self, page: str, name: str, results: Sequence[LessonResult]) -> None:
        first, *rest = map(self.stamp, results)
        stamp = first + stamp_of(name, rest)
        if self._writer.stamp(page) == stamp:
            self._writer.keep_page(page)
        else:
            sections = map(self._section, results)
            self._writer.write_page(page, stamp, _framed(name, results, sections))


def _framed(name: str, results: Sequence[LessonResult], sections: Iterable[bytes]) -> bytes:
    head, _, foot = render("feedback.html", name=name, results=results).partition(_START)
    return b"".join([head, _START, *sections, foot])


def _page(result: LessonResult) -> str:
    return lesson_page(result.student.key, result.lesson)
