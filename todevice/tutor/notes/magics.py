"""The student's code inside IPython's magics, such as `%%time` and `%timeit`.

IPython turns a magic into a call, with the code as a string. The magic compiles that string under a
name such as `<timed exec>` and keeps no source for it. This file finds the source again.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple

from todevice.simulator.lines import is_library

_MOST_CELLS = 200
_SET_VARIABLES = ("time", "capture", "prun", "trace")  # `%timeit` keeps its own to itself


class Snippet(NamedTuple):
    """Code that a magic ran, and how many lines of its cell come before it."""

    source: str
    lines_before: int

    def tree(self) -> ast.Module:
        """With the cell's line numbers."""
        return ast.increment_lineno(parse(self.source), self.lines_before)


def ipython() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, ValueError):
        return ast.parse(source)
    return ast.Module([], [])


def cells() -> list[tuple[int, str]]:
    """The latest cells with their numbers, from the running one back."""
    shell = ipython()
    history = list(enumerate(shell.history_manager.input_hist_parsed)) if shell else []
    return history[-_MOST_CELLS:][::-1]


def cell_label(number: int) -> str:
    """As Jupyter shows it, unless the notebook runs as a program, whose shell has its own way."""
    return getattr(ipython(), "cell_label", "Cell In[{}]".format)(number)


def _magic(node: ast.AST) -> tuple[str, str, str | None]:
    """The name, line and body, if this is the call that stands for a magic."""
    match node:
        case ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), args):
            match [getattr(each, "value", None) for each in args]:
                case [str(name), str(line)]:
                    return name, line, None
                case [str(name), str(line), str(body)]:
                    return name, line, body
    return "", "", None


def _snippet(text: str, call: Any, body: str | None) -> Snippet:
    """`text` is the magic's body, or else the rest of its own line."""
    source = ipython().transform_cell(text)  # which may drop blank lines from the top
    start = call.lineno - 1 if body is None else call.lineno + _blank_lines(body)
    return Snippet(source, start - _blank_lines(source))


def _blank_lines(text: str) -> int:
    return re.split(r"\S", text, maxsplit=1)[0].count("\n")


def written_in(statement: ast.AST) -> Snippet | None:
    """The code of a magic that runs it as the cell itself would."""
    if not isinstance(statement, ast.Expr) or not ipython():
        return None
    name, line, body = _magic(statement.value)
    return _snippet(body or line, statement, body) if name in _SET_VARIABLES else None


def _is_a_magic(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "IPython.core.magics.execution"


def from_the_cell(entries: list[TracebackType]) -> list[TracebackType]:
    """In IPython 7, `%time` catches an error and shows it, so the traceback lacks the cell."""
    frame = entries[0].tb_frame if entries and _is_a_magic(entries[0].tb_frame) else None
    while frame and is_library(frame.f_code.co_filename) and (frame := frame.f_back):
        entries = [TracebackType(None, frame, frame.f_lasti, frame.f_lineno), *entries]
    return entries


def run_by(call: ast.AST, between: list[FrameType], frame: FrameType) -> Snippet | None:
    """The source of `frame`, if `call` is a magic that started it through the frames `between`.

    It is read from the magic's own variables, since only the magic knows where its options end.
    """
    name, _, body = _magic(call)
    for magic in between if name else ():
        if not _is_a_magic(magic):
            continue
        variable = {"time": "expr", "prun": "arg_str", "timeit": "cell"}.get(magic.f_code.co_name)
        # `%%timeit` first runs the rest of its own line, and only then starts the clock.
        if variable == "cell" and (body is None or "_t0" not in frame.f_locals):
            variable, body = "stmt", None
        if type(text := magic.f_locals.get(variable or "")) is str:
            return _snippet(text, call, body)
    return None


def defining(function: CodeType) -> tuple[str, Snippet] | None:
    """The cell whose magic defined a function, known by compiling to the very same code."""
    for number, source in cells():
        for snippet in _snippets_in(parse(source)):
            with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
                compiled = ipython().compile(snippet.source, function.co_filename, "exec")
                if is_inside(function, compiled):
                    return cell_label(number), snippet
    return None


def _snippets_in(tree: ast.AST) -> Iterator[Snippet]:
    for snippet in filter(None, map(written_in, ast.walk(tree))):
        yield snippet
        yield from _snippets_in(snippet.tree())


def is_inside(function: CodeType, outer: CodeType) -> bool:
    inner = [each for each in outer.co_consts if type(each) is CodeType]
    return any(each == function or is_inside(function, each) for each in inner)
