"""`todevice.progress()`: the student's standing, shown in a cell."""

import os
from contextlib import chdir

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle

from todevice.lab import here
from todevice.language import N_, _
from todevice.tutor.words import listed

_WAIT = N_("Checking your saved answers…")
_NOTHING_SAVED = N_(
    "There is no saved lesson in {folder} to check. That is usual in Colab: there, choose "
    "Runtime > Run all, and read what each check says."
)


def progress(lesson: str | None = None) -> None:
    """Show how far you are in each lesson, with a link to your next exercise.

    Given a lesson's name or number, such as "03-to-vs-cuda" or "03", show each of its exercises.
    The visible checks run on your saved answers, in a new kernel.
    """
    if not isinstance(lesson, str | None):
        raise TypeError(f'progress takes a lesson\'s name, such as "03-to-vs-cuda", not {lesson!r}')
    if "NBGRADER_EXECUTION" in os.environ:  # this very notebook is being checked
        return
    output = DisplayHandle() if hasattr(get_ipython(), "kernel") else None
    if output:
        output.display({"text/plain": _(_WAIT)}, raw=True)
    try:
        shown = _report(lesson, output)
    except BaseException:
        if output:
            output.update({"text/plain": ""}, raw=True)
        raise
    if output:
        output.update(shown, raw=True)
    else:
        print(shown["text/plain"])


def _report(lesson: str | None, output: DisplayHandle | None) -> dict[str, str]:
    is_saved = output is not None and here.save(output, _(_WAIT))
    if output:
        output.update({"text/plain": _(_WAIT)}, raw=True)

    from todevice.course import layout
    from todevice.engine import progress as engine
    from todevice.engine.verdict import Limits
    from todevice.lab.report import ProgressReport

    start = here.folder()
    try:
        with chdir(start):
            root = layout.find_root(layout.RELEASE)
            folder = engine.default_folder(root)
        names = engine.lessons_of(root, folder)
    except layout.CourseError:
        return {"text/plain": _(_NOTHING_SAVED, folder=start)}
    wanted = [name for name in names if lesson in (None, name, name.partition("-")[0])]
    if not wanted:
        raise ValueError(
            _(
                "There is no lesson {lesson}. The lessons are: {names}.",
                lesson=repr(lesson),
                names=listed(names),
            )
        )

    found = []
    for standing in engine.standings(root, folder, Limits(), only=wanted, remember=True):
        found.append(standing)
        if output and len(found) < len(wanted):
            output.update({"text/plain": f"{_(_WAIT)} {wanted[len(found)]}"}, raw=True)
    report = ProgressReport(found, start, here.notebook() if is_saved else None)
    return report.of_course() if lesson is None else report.of_lesson()
