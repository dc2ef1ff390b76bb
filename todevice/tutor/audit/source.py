"""The user's source: where a program is, the syntax there, and the comments that silence a rule."""

import ast
import functools
import linecache
import os
import re
import sys
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from todevice.language import _
from todevice.simulator.lines import UNKNOWN, Line, is_library, line_at, split_cell
from todevice.tutor.audit.report import LESSONS, Finding

_TORCH = os.path.dirname(torch.__file__)
# What stands between the user's own call and its effect. Any other library acts for itself.
_GO_BETWEENS = (
    os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep,
    *(os.path.join(_TORCH, name) for name in ("_tensor", "_ops.py", "overrides.py", "_compile.py")),
    *(os.path.join(_TORCH, name, "") for name in ("cuda", "mps", "accelerator", "_dynamo")),
    *(os.path.join(_TORCH, "utils", name) for name in ("_device.py", "_contextlib.py")),
)
_IGNORE = re.compile(r"#\s*todevice:\s*ignore\b\s*(?:\[([^\]]*)\])?")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Instruction(NamedTuple):
    file: str  # code objects are equal across files
    code: CodeType
    offset: int

    @property
    def position(self) -> tuple[int | None, ...]:
        return next(islice(self.code.co_positions(), self.offset // 2, None))

    @property
    def line(self) -> Line:
        return line_at((self.code, self.position[0] or 0))

    @property
    def node(self) -> Any:
        """The expression that it belongs to, or None without the source."""
        return next((n for n in reversed(nodes_of(self.file)) if _span(n) == self.position), None)


Stack = tuple[Instruction, ...]  # the user's frames, innermost first


def users_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not is_library(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def current_stack() -> Stack:
    return tuple(Instruction(f.f_code.co_filename, f.f_code, f.f_lasti) for f in users_frames())


def line_of(stack: Stack) -> Line:
    return stack[0].line if stack else UNKNOWN


def is_users_own_call(*also: str) -> bool:
    """Whether the user's line asked for what is happening, and no library that it called."""
    frame: FrameType | None = sys._getframe(1)
    while frame and is_library(file := frame.f_code.co_filename):
        if not file.startswith(_GO_BETWEENS) and frame.f_code.co_name not in also:
            return False
        frame = frame.f_back
    return frame is not None


def _span(node: ast.AST) -> tuple[int | None, ...]:
    names = ("lineno", "end_lineno", "col_offset", "end_col_offset")
    return tuple(getattr(node, name, None) for name in names)


def nodes_of(file: str) -> list[Any]:
    """Outer nodes come first, and each knows its `parent`."""
    return _parse("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> list[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them once already
            nodes: list[Any] = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return []
    nodes[0].parent = None
    for node in nodes:
        for child in ast.iter_child_nodes(node):
            child.parent = node  # type: ignore[attr-defined]
    return nodes


def around(node: Any, kinds: type | tuple[type, ...]) -> Any:
    """The innermost node of these kinds that has `node` inside it."""
    while (node := node.parent) and not isinstance(node, kinds):
        pass
    return node


def last_name(node: ast.AST) -> str:
    """`b`, for `b`, `a.b` and `a.b[0]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return str(getattr(node, "attr", getattr(node, "id", "")))


def line_in(file: str, node: Any) -> Line:
    return Line(file, node.lineno, "", linecache.getline(file, node.lineno).strip())


def finding(rule: str, line: Line, *sentences: str, weight: float = 0, **values: object) -> Finding:
    """The sentences are the message, the cost and the change, with `values` to fill them."""
    message, cost, change = (_(sentence, **values) for sentence in sentences)
    file, cell = split_cell(line.file)
    return Finding(
        rule, file, line.number, line.code, message, cost, change, LESSONS[rule], weight, cell
    )


def ignored_rules(file: str, number: int) -> set[str]:
    """Those named in a comment on any line of the statement. A bare `ignore` names them all."""
    rules: set[str] = set()
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(iter(linecache.getlines(file)).__next__):
            if token.type == tokenize.COMMENT and (comment := _IGNORE.search(token.string)):
                rules |= set(LESSONS if comment[1] is None else re.findall(r"[^\s,]+", comment[1]))
            elif token.type == tokenize.NEWLINE:  # the end of a statement, or of a block's header
                if token.start[0] >= number:
                    return rules
                rules = set()
    return set()
