"""`todevice.starter(name)`: give back the code that an exercise came with."""

import os
import re
from contextlib import chdir
from difflib import get_close_matches
from typing import Any

from IPython.core.getipython import get_ipython

from todevice.lab import here
from todevice.language import _, sentences

_ONLY_THE_CALL = re.compile(r"(import todevice[\s;]+)?(todevice\.)?starter\([^()\n]*\);?")


def starter(exercise: str) -> None:
    """Give back the code that an exercise came with, by the name that its check shows.

    It takes the place of this call, in a cell that holds nothing else. Otherwise it goes into a
    new cell below, so nothing that you typed is lost.
    """
    if not isinstance(exercise, str):
        raise TypeError(f"starter takes an exercise's name in quotes, not {exercise!r}")
    if "NBGRADER_EXECUTION" in os.environ:
        return
    starters = _starters(exercise)
    shell: Any = get_ipython()
    if len(starters) > 1 or not (shell and here.is_in_jupyter()):  # Colab would show no new cell
        for lesson, text in starters.items():
            print(
                _(
                    "# {exercise}, in {lesson}. Copy this into the exercise's cell.",
                    exercise=exercise,
                    lesson=lesson,
                ),
                text,
                sep="\n",
            )
        return
    (text,) = starters.values()
    is_alone = bool(_ONLY_THE_CALL.fullmatch(shell.history_manager.input_hist_raw[-1].strip()))
    shell.set_next_input(text, replace=is_alone)
    if is_alone:
        print(_("The code that {exercise} came with is in this cell.", exercise=exercise))
    else:
        print(_("The code that {exercise} came with is in the next cell.", exercise=exercise))


def _starters(exercise: str) -> dict[str, str]:
    """By lesson. Lessons may share a name, and then the one that is open counts."""
    from todevice.course import layout, workspace
    from todevice.course.template import Role, Template

    with chdir(here.folder()):
        root = layout.find_root(layout.RELEASE)
    path = here.notebook() or here.folder()
    lessons = layout.lesson_names(root / layout.RELEASE)
    opened = [name for name in lessons if path.name.startswith(name) or path.parent.name == name]
    found, known = {}, set()
    for lesson in dict.fromkeys([*opened, *lessons]):
        answers = Template.of_release(workspace.read_original(root, lesson)).having(Role.ANSWER)
        known |= {slot.name for slot in answers}
        for slot in answers:
            if slot.name == exercise:
                found[lesson] = slot.released
        if found and lesson in opened:
            break
    if not found:
        advice = _("Its name is in the first line of its check.")
        for name in get_close_matches(exercise, known, n=1):
            advice = _("Did you mean {name}?", name=repr(name))
        raise ValueError(
            sentences(_("There is no exercise {exercise}.", exercise=repr(exercise)), advice)
        )
    if lost := [lesson for lesson, text in found.items() if not text]:
        raise ValueError(
            _(
                "Someone has typed in the course's own copy of {lesson}, in {folder}, so its first "
                "code is gone. Download the course again.",
                lesson=lost[0],
                folder=root / layout.RELEASE,
            )
        )
    return found
