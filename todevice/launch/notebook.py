"""Runs a notebook as a program: its cells in order, in an IPython shell of this very process.

To Python each cell is a file, such as `train.ipynb, cell 3`, with the lines that the cell has on
screen. So tracebacks, notes and findings name a notebook's lines just as they name a script's.
"""

import ast
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any, NamedTuple

import IPython
from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

from todevice.simulator.lines import cell_file, split_cell
from todevice.simulator.tracebacks import entries_of
from todevice.tutor import notes

_IPYTHON = os.path.join(os.path.dirname(IPython.__file__), "")
_MACHINERY = (_IPYTHON, __file__)
_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")
_CONTINUED_MAGIC = re.compile(r"^[ \t]*(?:\w+ *= *)?[!%]\w(?:.*\\\n)+.*", re.MULTILINE)
_TIMED_CELL = re.compile(r"\A(\s*)%%time[ \t]*(?:#.*)?$", re.MULTILINE)
_TIMED_LINE = re.compile(r"get_ipython\(\)\.run_line_magic\('time', (.(?!--).*)\)$", re.MULTILINE)


class NotebookCell(NamedTuple):
    number: int  # from 1, among cells of every kind
    source: str
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class NotebookProgram:
    """As "Restart Kernel and Run All Cells", in the notebook's folder. Nothing is saved."""

    path: str | os.PathLike[str]
    cells: Sequence[NotebookCell]
    args: Sequence[str] = ()

    def execute(self, main: ModuleType) -> None:
        file = Path(self.path).absolute()
        sys.argv = [str(self.path), *self.args]
        sys.path.insert(0, "")  # as in a kernel, where imports follow `%cd`
        try:
            with chdir(file.parent), _new_shell(main) as shell:
                for cell in self.cells:
                    if "skip-execution" not in cell.tags:
                        shell.run_notebook_cell(cell, cell_file(str(file), cell.number))
        except BaseException as error:
            _drop_machinery(error)
            raise  # a bare `raise` adds no frame


class _CellCompiler(CachingCompiler):
    file = ""  # of the running cell

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return self.file

    def format_code_name(self, name: str) -> None:
        """A cell's file name says it all."""

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
        # `%timeit` keeps no source. As part of IPython, its code is put down to the magic's line.
        file = _IPYTHON + filename if filename.startswith("<") else filename
        return super().__call__(source, file, symbol, **options)


class _HeadlessShell(InteractiveShell):
    """It has no windows, and raises the errors that IPython would show."""

    compile: _CellCompiler
    history_manager: Any
    system = InteractiveShell.system_raw
    _error: BaseException | None = None
    _source = ""

    def run_notebook_cell(self, cell: NotebookCell, file: str) -> None:
        self.compile.file, self._source = file, cell.source
        self.execution_count = cell.number + 1  # IPython counts a cell before it runs it
        # The notes look through earlier cells for the line that left a tensor where it is.
        history = self.history_manager.input_hist_parsed
        history += [""] * (cell.number - len(history))
        history.append(self.transform_cell(cell.source))
        try:
            self.run_cell(cell.source)
        except Exception as error:
            notes.note_lines(error)  # worked out now, while there is a shell to ask
            if "raises-exception" not in cell.tags:
                raise
            _drop_machinery(error)
            sys.excepthook(type(error), error, error.__traceback__)

    def cell_label(self, number: int) -> str:
        """What the notes call a cell."""
        return cell_file(os.path.basename(split_cell(self.compile.file)[0]), number)

    def run_cell(self, raw_cell: str, *args: Any, **kwargs: Any) -> ExecutionResult:
        """A magic such as `%%capture` comes here with its body, which keeps its line numbers."""
        above, found, _ = self._source.rpartition(raw_cell.strip() or "\0")
        if found and above.strip():
            raw_cell = re.sub(r"(?m)^(?=.)", "# ", above.rpartition("\n")[0]) + f"\n{found}"
        result = super().run_cell(raw_cell, *args, **kwargs)
        sys.stdout.flush()
        error, self._error = result.error_before_exec or result.error_in_exec or self._error, None
        if error is not None:
            raise error
        return result

    def transform_cell(self, raw_cell: str) -> str:
        """Python, with every line in its place. `%time` goes: it would time the simulator."""
        source = _TIMED_CELL.sub(r"\1# %%time", raw_cell)
        if not source.lstrip().startswith("%%"):  # the body of another magic may not be Python
            source = _CONTINUED_MAGIC.sub(_on_one_line, source)
        body = _BLANK_LINES.sub("", source, count=1)
        python = "\n" * (source.count("\n") - body.count("\n")) + super().transform_cell(body)
        return _TIMED_LINE.sub(lambda m: self.transform_cell(ast.literal_eval(m[1]))[:-1], python)

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        self._error = sys.exception()  # `%run` has no other way to report one

    showsyntaxerror = showindentationerror = showtraceback

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        return super().enable_matplotlib("inline")

    def ask_exit(self) -> None:
        raise SystemExit


def _on_one_line(magic: re.Match[str]) -> str:
    """IPython would join the lines too, but without the blank ones that stand in for them."""
    return magic[0].replace("\\\n", " ") + "\n" * magic[0].count("\n")


@contextmanager
def _new_shell(main: ModuleType) -> Iterator[_HeadlessShell]:
    """It reads none of the user's IPython settings, and leaves no history."""
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"separate_in": ""})
    config.DisplayFormatter.active_types = ["text/plain"]
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"  # as a kernel sets it
    warnings.filterwarnings("ignore", "To exit: use", module="IPython")
    with tempfile.TemporaryDirectory(prefix="todevice-ipython-") as folder:
        try:
            yield _HeadlessShell.instance(
                config=config, ipython_dir=folder, user_module=main, compiler_class=_CellCompiler
            )
        finally:
            _HeadlessShell.clear_instance()


def _drop_machinery(error: BaseException) -> None:
    """The traceback starts at a cell, and has none of IPython's frames."""
    entries = entries_of(error)
    files = [entry.tb_frame.f_code.co_filename for entry in entries]
    first = next((at for at, file in enumerate(files) if split_cell(file)[1]), len(files))
    kept = None
    for entry, file in reversed(list(zip(entries, files, strict=True))[first:]):
        if not (file.startswith(_MACHINERY) or "__tracebackhide__" in entry.tb_frame.f_locals):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    if kept or isinstance(error, SyntaxError) or files[-1].startswith(_IPYTHON):
        error.__traceback__ = kept
