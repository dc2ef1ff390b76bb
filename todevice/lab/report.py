"""Standings in words: as text for a terminal, and as a page with links for a notebook."""

import os
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from urllib.parse import quote

from todevice.engine.progress import Standing
from todevice.language import N_, _, ngettext, pgettext, sentences
from todevice.tutor.checks.result import CheckResult
from todevice.tutor.words import labelled, listed, padded, printable

_STATES = {
    "passed": N_("Passed"),
    "recorded": N_("Recorded"),
    "written": N_("Written"),
    "unanswered": N_("Not answered yet"),
}
_CELL = '<td style="text-align: left; vertical-align: top">{}</td>'


def line(standing: Standing, width: int) -> str:
    done, detail = _summary(standing)
    return f"{standing.lesson:<{width}}  {padded(done, 13)}  {detail}".rstrip()


def closing(standings: Sequence[Standing]) -> str:
    """What follows the lines."""
    if found := _next(standings):
        standing, number, result = found
        message = "" if result.state == "unanswered" else textwrap.indent(str(result), "  ")
        last = _(
            "Next: {exercise}, exercise {number} in {path}",
            exercise=result.exercise,
            number=number,
            path=standing.path,
        )
        last = f"{last}\n{message}".rstrip()
    else:
        last = _nothing_next(standings)
    text = "\n\n".join([*_remarks(standings), last])
    # An error's text is the student's, and must not be able to steer the terminal.
    return "\n".join(map(printable, text.split("\n")))


@dataclass(frozen=True)
class ProgressReport:
    standings: Sequence[Standing]
    start: Path  # the folder that links start from
    just_saved: Path | None

    def of_course(self) -> dict[str, str]:
        rows = [
            [each.lesson if each.is_missing else self._link(each), *map(escape, _summary(each))]
            for each in self.standings
        ]
        if found := _next(self.standings):
            standing, number, result = found
            words = _(
                "exercise {number} of {lesson} ({exercise})",
                number=number,
                lesson=standing.lesson,
                exercise=result.exercise,
            )
            label = _("Next:")
            last = f"<p><b>{label}</b> {self._link(standing, result, words)}</p>{_details(result)}"
        else:
            last = _paragraph(_nothing_next(self.standings))
        return self._page(_table(rows), last, _("Each lesson counts as you last saved it."))

    def of_lesson(self) -> dict[str, str]:
        standing = self.standings[0]
        if not standing.results:
            title = _("{lesson}: {summary}.", lesson=standing.lesson, summary=_summary(standing)[0])
            return self._page(_paragraph(title), "", "")
        rows = [
            [
                self._link(standing, result, _("Exercise {number}", number=number)),
                escape(result.exercise),
                _state(result, standing) + _details(result),
            ]
            for number, result in enumerate(standing.results, 1)
        ]
        left = sum(not result.passed for result in standing.results)
        count = ngettext(
            "{left} of {n} exercise left", "{left} of {n} exercises left", len(rows), left=left
        )
        title = _(
            "{lesson}: {summary}.", lesson=standing.lesson, summary=count if left else _("all done")
        )
        heading = f"<p><b>{escape(title)}</b></p>"
        return self._page(heading + _table(rows), "", self._when_saved(standing.path))

    def _when_saved(self, path: Path) -> str:
        if self.just_saved and self.just_saved.samefile(path):
            return _("Your answers are saved in {name}.", name=path.name)
        minutes = round((time.time() - path.stat().st_mtime) / 60)
        when = _("This is {name} as it was last saved.", name=path.name)
        if 0 < minutes < 120:
            when = ngettext(
                "This is {name} as it was last saved, {n} minute ago.",
                "This is {name} as it was last saved, {n} minutes ago.",
                minutes,
                name=path.name,
            )
        return sentences(when, _("If you have typed in it since, save it and run this cell again."))

    def _page(self, first: str, last: str, saved: str) -> dict[str, str]:
        remarks = "".join(map(_paragraph, [*_remarks(self.standings), saved]))
        width = max(len(each.lesson) for each in self.standings)
        lines = [line(each, width) for each in self.standings]
        return {
            "text/html": first + remarks + last,
            "text/plain": "\n".join([*lines, "", closing(self.standings)]),
        }

    def _link(self, standing: Standing, result: CheckResult | None = None, words: str = "") -> str:
        address = quote(Path(os.path.relpath(standing.path, self.start)).as_posix())
        if result and (cell := standing.tasks.get(result.exercise)):
            address += f"#cell-id={quote(cell)}"
        return f'<a href="{address}">{escape(words or standing.lesson)}</a>'


def _summary(standing: Standing) -> tuple[str, str]:
    if standing.problem or standing.is_missing:
        return _("missing") if standing.is_missing else _("not checked"), ""
    results = standing.results
    counts = Counter(_kind(result, standing) for result in results)
    if counts["unanswered"] == len(results):
        return _("not started") if results else _("no exercises"), ""
    parts = [_("{count} passed", count=counts["passed"])]
    if recorded := counts["recorded"]:
        parts.append(ngettext("{n} prediction recorded", "{n} predictions recorded", recorded))
    if counts["written"]:
        parts.append(_("{count} written", count=counts["written"]))
    if failed := [r.exercise for r in results if not r.passed and r.state != "unanswered"]:
        parts.append(_("not passed: {names}", names=listed(failed)))
    done = _("{done} of {total} done", done=sum(r.passed for r in results), total=len(results))
    return done, pgettext("between the items of a list", "; ").join(parts)


def _remarks(standings: Sequence[Standing]) -> Iterator[str]:
    """Paragraphs."""
    remarks = [
        labelled(each.lesson, text)
        for each in standings
        for text in (each.problem, *each.notes)
        if text
    ]
    if any(each.is_missing for each in standings):
        remarks.append(_("`todevice lab` copies the lessons that are missing."))
    if remarks:
        yield "\n".join(remarks)
    kinds = {_kind(result, each) for each in standings for result in each.results}
    if "recorded" in kinds:
        yield _("A recorded prediction has the right form. It may still be wrong.")
    if "written" in kinds:
        yield _("A written answer is marked by a person. Nothing here has read it.")


def _next(standings: Sequence[Standing]) -> tuple[Standing, int, CheckResult] | None:
    for standing in standings:
        for number, result in enumerate(standing.results, 1):
            if not result.passed:
                return standing, number, result
    return None


def _nothing_next(standings: Sequence[Standing]) -> str:
    if any(standing.problem for standing in standings):
        return _("Next: see to the lessons that could not be checked.")
    if any(each.is_missing for each in standings):
        return _("Every exercise here is done.")
    return _("Every exercise is done.")


def _kind(result: CheckResult, standing: Standing) -> str:
    is_written = result.state == "recorded" and result.exercise in standing.written
    return "written" if is_written else result.state


def _state(result: CheckResult, standing: Standing) -> str:
    words = _(_STATES.get(_kind(result, standing), N_("Not passed")))
    return words if result.passed else f"<b>{words}</b>"


def _details(result: CheckResult) -> str:
    """The check in the student's own kernel may have passed, so they need to see why not here."""
    if result.passed or result.state == "unanswered":
        return ""
    text = f'<pre style="margin: 0.5em 0; white-space: pre-wrap">{escape(str(result))}</pre>'
    summary = _("What the check said")
    return f"<details><summary>{summary}</summary>{text}</details>"


def _table(rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr>{''.join(map(_CELL.format, row))}</tr>" for row in rows)
    # Two dollar signs in an error's text are no formula.
    return f'<table class="tex2jax_ignore mathjax_ignore" style="font-size: 1em">{body}</table>'


def _paragraph(text: str) -> str:
    return "<p>" + escape(text).replace("\n", "<br>") + "</p>" if text else ""
