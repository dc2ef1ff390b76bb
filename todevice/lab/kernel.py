"""An IPython extension for the errors of a student who has just come back.

`todevice lab` loads it as a kernel starts, since in a new kernel no cell has imported anything yet.
It speaks only in a lesson, and loads nothing until then.
"""

import json
import sys
from typing import Any

from todevice.lab import here
from todevice.language import N_, _

_SET_UP = [
    N_("The lesson's set-up cell has not run yet. Python forgets everything when it restarts."),
    N_("Click this cell and choose Run > Run All Above Selected Cell. Then run this cell again."),
]


def load_ipython_extension(shell: Any) -> None:
    """Not with `set_custom_exc`: it has one slot, which belongs to the user."""
    show = shell._showtraceback

    def with_advice(kind: type, error: BaseException, lines: list[str]) -> None:
        show(kind, error, _advised(error, lines))

    shell._showtraceback = with_advice


def _advised(error: BaseException, lines: list[str]) -> list[str]:
    if hasattr(error, "check_result"):
        # A kernel that outlived the page still has the old answer, so the check cannot tell.
        name = error.check_result().exercise
        if _saved_cells().get(name) == "" and "todevice.starter(" not in "".join(lines):
            offer = _('To get its code back, run todevice.starter("{name}") in it.', name=name)
            return [*lines, "", _("The exercise's cell was empty when you last saved."), offer]
    is_new_kernel = "todevice.tutor.session" not in sys.modules
    if isinstance(error, NameError) and is_new_kernel and "setup" in _saved_cells():
        # A check's traceback would show the code that its cell keeps folded.
        advice = list(map(_, _SET_UP))
        return advice if error.name == "check" else [*lines, "", *advice]
    return lines


def _saved_cells() -> dict[str, str]:
    """The text of the notebook's answers and locked cells, by their grade_id."""
    path = here.notebook()
    try:
        return {
            cell["metadata"]["nbgrader"]["grade_id"]: "".join(cell["source"]).strip()
            for cell in (json.loads(path.read_bytes())["cells"] if path else [])
            if "grade_id" in cell["metadata"].get("nbgrader", {})
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # no advice is better than a second error on top of the first
