"""The student's code around an error: what was running, its variables, and what ran before it.

Nothing here runs that code again. Even `isinstance` and `getattr` can call a property, so a value
is read from types and dictionaries, and is UNKNOWN if it cannot be read that way.
"""

import ast
import inspect
import linecache
import warnings
from collections import OrderedDict, namedtuple
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from types import FrameType, MemberDescriptorType, TracebackType
from typing import Any, NamedTuple

import executing
from torch import nn

from todevice.language import _
from todevice.simulator.lines import is_library
from todevice.simulator.tracebacks import entries_of
from todevice.tutor.notes import magics
from todevice.tutor.notes.magics import Snippet, ipython
from todevice.tutor.search import is_a, registered
from todevice.tutor.words import location

UNKNOWN: Any = object()
_FIELDS = (MemberDescriptorType, type(vars(namedtuple("_", "field"))["field"]))
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_LONGEST_QUOTE = 60
LABELS: dict[str, str] = {}  # of cells, in a process that a notebook started


def file_label(filename: str) -> str:
    """A cell by its number, as the notebook shows it; a file by its name."""
    if filename in LABELS:
        return LABELS[filename]
    shell = ipython()
    if shell and not hasattr(shell.compile, "format_code_name"):  # IPython 7
        code = "".join(linecache.getlines(filename)).strip()
        numbers = (number for number, source in magics.cells() if code and source.strip() == code)
        return next((f"Cell In[{number}]" for number in numbers), Path(filename).name)
    label = shell.compile.format_code_name(filename) if shell else None
    return " ".join(label).rstrip() if label else Path(filename).name


def quote(node: ast.AST) -> str:
    text = ast.unparse(node)
    if '"' not in text and "\\" not in text:
        text = text.replace("'", '"')
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."


class Spot:
    """One frame of the student's code.

    `node` is the expression that was running there, and `path` leads to it from the file's tree.
    If a magic such as `%%time` started the frame, `magic` is the spot where that is written.
    """

    def __init__(
        self, entry: TracebackType, outer: "Spot | None", between: list[FrameType]
    ) -> None:
        self.frame, self.line = entry.tb_frame, entry.tb_lineno
        code = self.frame.f_code
        self.file = file_label(code.co_filename)
        self.magic: Spot | None = None
        self._snippet: Snippet | None = None
        if code.co_filename.startswith("<") and not linecache.getlines(code.co_filename):
            self._find_source(outer, between)
        self.node = _running_node(entry, self._snippet)
        self.line += self._snippet.lines_before if self._snippet else 0
        self.path = [self.node]
        while parent := getattr(self.path[0], "parent", None):
            self.path.insert(0, parent)
        # From Python 3.12 a comprehension has no frame, and its variables are gone by now.
        self._gone = {
            name.id
            for outer in self.path
            for loop in getattr(outer, "generators", ())
            for name in ast.walk(loop.target)
            if isinstance(name, ast.Name) and not code.co_name.endswith(("comp>", "<genexpr>"))
        }

    def _find_source(self, outer: "Spot | None", between: list[FrameType]) -> None:
        code = self.frame.f_code
        if outer and (snippet := magics.run_by(outer.node, between, self.frame)):
            self.file, self._snippet, self.magic = outer.file, snippet, outer
        elif outer and outer._snippet and magics.is_inside(code, outer.frame.f_code):
            self.file, self._snippet = outer.file, outer._snippet
        elif found := magics.defining(code):
            self.file, self._snippet = found

    def __str__(self) -> str:
        name = (self.magic or self).frame.f_code.co_name
        return location(self.file, self.line, "" if name.startswith("<") else name)

    def is_local(self, name: str) -> bool:
        code = self.frame.f_code
        own = name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
        return own or (self.magic is not None and self.magic.is_local(name))

    def instance(self) -> Any:
        """The `self` of a method, whatever it is called there."""
        code = self.frame.f_code
        owner = code.co_qualname.split(".")[-2:-1]
        is_method = code.co_argcount and owner not in ([], ["<locals>"])
        return self.lookup(code.co_varnames[0] if is_method else "self")

    def lookup(self, name: str) -> Any:
        if name in self._gone:
            return UNKNOWN
        value = self.frame.f_locals.get(name, UNKNOWN)
        if value is UNKNOWN and not self.is_local(name):
            return self.frame.f_globals.get(name, UNKNOWN)
        return value

    def value(self, node: ast.AST) -> Any:
        """What an expression is, if that can be read without running anything."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.lookup(name)
            case ast.Attribute(owner, name):
                return attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return _item(self.value(owner), self.value(key))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
        return UNKNOWN


def _running_node(entry: TracebackType, snippet: Snippet | None) -> ast.AST:
    """The expression, or else its statement. For code with no source, an empty tree."""
    with warnings.catch_warnings(action="ignore"):  # Python has given the file's own once already
        if snippet:
            source: Any = executing.Source("", snippet.source.splitlines(keepends=True))
            node, statements = None, source.statements_at_line(entry.tb_lineno)
        else:
            running: Any = executing.Source.executing(entry)
            source, node, statements = running.source, running.node, running.statements or ()
    if node is None and (snippet or len(statements) > 1):
        # In a cell, `executing` gives up on a line such as `a; b`, which its finder can tell apart.
        with suppress(Exception):
            finder: Any = executing.executing.NodeFinder
            node = finder(entry.tb_frame, statements, source.tree, entry.tb_lasti, source).result
    if snippet and source.tree:
        ast.increment_lineno(source.tree, snippet.lines_before)
    return node or max(statements, key=lambda each: each.col_offset, default=ast.Module([], []))


def attribute(owner: Any, name: str) -> Any:
    if owner is UNKNOWN:
        return UNKNOWN
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if is_a(found, _FIELDS) and not is_a(owner, type):
        with suppress(AttributeError):  # an empty slot
            return found.__get__(owner)
        return UNKNOWN
    if found is UNKNOWN:
        return dict(registered(owner)).get(f".{name}", UNKNOWN)
    return UNKNOWN if is_a(found, property) else found


def _item(owner: Any, key: Any) -> Any:
    if type(key) not in (int, str):
        return UNKNOWN
    if type(owner) in (nn.Sequential, nn.ModuleList):
        owner = list(owner._modules.values())
    elif type(owner) is nn.ModuleDict:
        owner = owner._modules
    if type(owner) in (dict, OrderedDict):
        return owner.get(key, UNKNOWN)
    if type(owner) in (list, tuple) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN


class Scene:
    """An error's message and its frames, innermost first.

    `spots` has the student's frames, and `below` those of the library that the student called.
    """

    def __init__(self, error: BaseException, message: str, in_check: bool) -> None:
        self.kind, self.message, self.in_check = type(error), message, in_check
        self.below: list[FrameType] = []
        own: list[tuple[TracebackType, list[FrameType]]] = []  # each with the frames that led to it
        for entry in magics.from_the_cell(entries_of(error)):
            if is_library(entry.tb_frame.f_code.co_filename):
                self.below.insert(0, entry.tb_frame)
            else:
                own.append((entry, self.below))
                self.below = []
        if in_check and own:  # the outermost file is the check's, and nothing of it may be shown
            files = [entry.tb_frame.f_code.co_filename for entry, _ in own]
            others = [each for each, file in zip(own, files, strict=True) if file != files[0]]
            own = [] if files[0] == files[-1] else others
        self.spots: list[Spot] = []
        for entry, between in own[-20:]:
            spot = Spot(entry, self.spots[0] if self.spots else None, between)
            self.spots[: 1 if spot.magic else 0] = [spot]  # the code stands in for its magic

    def running(self, kind: type) -> Iterator[tuple[Any, FrameType]]:
        """The library's objects of this kind whose methods were running, innermost first."""
        for frame in self.below:
            if is_a(owner := frame.f_locals.get("self"), kind):
                yield owner, frame

    def statements_before(self, spot: Spot, is_global: bool) -> Iterator["PastStatement"]:
        """What ran before `spot`, newest first. For a global, that includes earlier cells."""
        scopes = [node for node in spot.path if isinstance(node, _SCOPES)]
        yield from _backwards(scopes[-1] if scopes else spot.path[0], spot.file, spot)
        top = self.spots[-1]
        if scopes:
            names = (top.magic or top).frame.f_locals
            if is_global and top is not spot and names is spot.frame.f_globals:
                yield from self.statements_before(top, is_global)
        elif spot.magic:
            yield from self.statements_before(spot.magic, is_global)
        elif not self.in_check:
            cells = [(magics.cell_label(number), source) for number, source in magics.cells()]
            for label, source in list(dropwhile(lambda cell: cell[0] != spot.file, cells))[1:]:
                yield from _backwards(magics.parse(source), label, None)


class PastStatement(NamedTuple):
    """A statement before the error. `certain` is false in a branch that may not have run."""

    statement: ast.stmt
    file: str
    certain: bool

    def place(self, scene: Scene) -> str:
        number = self.statement.lineno
        if self.file == scene.spots[0].file:
            return _("Line {number}", number=number)
        return _("Line {number} of {file}", number=number, file=self.file)


def _backwards(
    block: ast.AST, file: str, end: Spot | None, certain: bool = True
) -> Iterator[PastStatement]:
    for node in reversed(list(ast.iter_child_nodes(block))):
        if not isinstance(node, (ast.stmt, ast.ExceptHandler, ast.match_case)):
            continue
        is_running = end is not None and node in end.path
        if end and not is_running and getattr(node, "lineno", 0) > end.line:
            continue
        if isinstance(node, _SCOPES) or _is_check(node):
            continue
        # The failing line's own branch ran. Its sibling, the `else`, did not.
        sure = certain and _surely_ran(block, node, end)
        if not is_running and (snippet := magics.written_in(node)):
            yield from _backwards(snippet.tree(), file, None, sure)
        yield from _backwards(node, file, end, sure)
        if isinstance(node, ast.stmt) and (not is_running or hasattr(node, "body")):
            yield PastStatement(node, file, sure)


def _surely_ran(block: ast.AST, node: ast.AST, end: Spot | None) -> bool:
    if isinstance(block, (ast.Module, ast.With, *_SCOPES)):
        return True
    branches = [getattr(block, field, []) for field in ("body", "orelse", "finalbody")]
    return end is not None and any(node in b and set(b) & set(end.path) for b in branches)


def _is_check(node: ast.AST) -> bool:
    """A check's variables are its own, and its source may be hidden."""
    return isinstance(node, ast.With) and "check.exercise(" in ast.unparse(node.items[0])


def assigned(statement: ast.AST) -> Iterator[str]:
    """The code of each target that a statement sets or deletes."""
    for node in ast.iter_child_nodes(statement):
        if isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            yield ast.unparse(node)
        if not isinstance(node, ast.stmt):
            yield from assigned(node)
