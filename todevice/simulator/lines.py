"""Which line of the user's code is running: the innermost one outside any library."""

import functools
import linecache
import os
import re
import sys
import sysconfig
import warnings
from types import CodeType, FrameType
from typing import NamedTuple

import torch

_LIBRARIES = tuple(
    os.path.normcase(os.path.join(folder, ""))
    for folder in (
        os.path.dirname(os.path.dirname(__file__)),
        os.path.dirname(torch.__file__),
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    )
)


class Line(NamedTuple):
    file: str
    number: int
    function: str  # empty at the top level of a cell or script
    code: str


Site = tuple[CodeType, int] | None  # a line, in the form that is quickest to note
UNKNOWN = Line("", 0, "", "(inside a library)")


def cell_file(notebook: str, cell: int) -> str:
    """The file name of a cell's code, in a notebook that is run as a program."""
    return f"{notebook}, cell {cell}"


def split_cell(file: str) -> tuple[str, int | None]:
    """The notebook and the cell that `cell_file` was given. Any other file has no cell."""
    found = re.fullmatch(r"(?is)(.*\.ipynb), cell (\d+)", file)
    return (found[1], int(found[2])) if found else (file, None)


@functools.cache
def is_library(file: str) -> bool:
    """Whether a file is not the user's own code. This package counts as a library."""
    if file.startswith("<frozen") or "site-packages" in file.split(os.sep):
        return True
    return os.path.normcase(file).startswith(_LIBRARIES)


def _users_frame(frame: FrameType | None) -> FrameType | None:
    while frame and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _function_name(code: CodeType) -> str:
    """Without `<listcomp>` and its kin, which differ between versions of Python."""
    parts = code.co_qualname.split(".")
    while parts and parts[-1].startswith("<"):
        parts.pop()
    return ".".join(parts).rpartition("<locals>.")[2]


def current_site(depth: int = 2) -> Site:
    """The search starts `depth` frames up, since each frame that is looked at costs time."""
    frame = _users_frame(sys._getframe(depth))
    return (frame.f_code, frame.f_lineno or 0) if frame else None


def line_at(site: Site) -> Line:
    if site is None:
        return UNKNOWN
    code, number = site
    text = linecache.getline(code.co_filename, number).strip()
    return Line(code.co_filename, number, _function_name(code), text)


def warn_at_users_line(message: str, category: type[Warning] = UserWarning) -> None:
    frame, depth = sys._getframe(), 1
    while frame.f_back and is_library(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)


class LineFinder:
    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._known: dict[tuple[str, int], Line] = {}

    def current(self) -> Line:
        # Real CUDA runs backward on a thread of its own, while the user's thread waits for it.
        frame = _users_frame(sys._getframe(1)) or _users_frame(
            sys._current_frames().get(self._thread)
        )
        if frame is None:
            return UNKNOWN
        key = (frame.f_code.co_filename, frame.f_lineno or 0)
        if key not in self._known:
            self._known[key] = line_at((frame.f_code, key[1]))
        return self._known[key]
