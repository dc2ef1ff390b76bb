"""Runs a lesson's cells in this process, so that trying an answer costs no kernel."""

import contextlib
import io
import itertools
import linecache
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import todevice
from todevice.course import cells, materials
from todevice.tutor.notes import explaining

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Verdict:
    error: str = ""  # the exception's type and text
    shown: str = ""  # what a student reads

    @property
    def passed(self):
        return not self.error


class Notebook:
    """The variables of one notebook."""

    def __init__(self):
        self.names = {"__name__": "__main__"}

    def run(self, *sources):
        """Run cells in order, as far as the first that raises."""
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                for source in sources:
                    exec(_compile(source), self.names)
        except Exception as error:
            text = f"{type(error).__name__}: {error}"
            render = getattr(error, "_render_traceback_", None)
            return Verdict(text, "\n".join(render()) if render else text)
        return Verdict()


def _compile(source):
    # Checks tell the student's frames from their own by file name, and quote the student's lines.
    name = f"cell-{next(_numbers)}"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(cells.parse(source), name, "exec")


@contextlib.contextmanager
def new_notebook(given=None, mps=False):
    """A notebook that leaves nothing behind: `setup()` keeps a machine that it finds running."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        todevice.simulate(mps=True) if mps else todevice.simulate(4),
        explaining(True),  # lesson 06 switches the notes off
        mock.patch.dict(os.environ),
        _beside(given, folder) if given else contextlib.nullcontext(),
    ):
        yield Notebook()


@contextlib.contextmanager
def _beside(given, folder):
    """Every lesson's modules are in a package called `files`, so none may stay imported."""
    materials.deliver(given, Path(folder))
    try:
        with mock.patch.object(sys, "path", [*sys.path, folder]):
            yield
    finally:
        for name in [each for each in sys.modules if each.partition(".")[0] == materials.FOLDER]:
            del sys.modules[name]
