"""Reading and writing notebooks, and telling whether someone has typed in one.

A release carries a digest of its own cells. So an edit shows without the source that it was
built from, which may have changed since or, on a student's machine, may not be there.
"""

import hashlib
import json
import os
import textwrap
import warnings
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from todevice.course import cells, closing
from todevice.course.layout import CourseError
from todevice.course.translation import originals


def read_notebook(path: Path) -> NotebookNode:
    return parse_notebook(path.read_bytes(), path)


def parse_notebook(stored: bytes, path: Path) -> NotebookNode:
    """In English, even if it is stored as a translation."""
    notebook = parse_as_stored(stored, path)
    for cell in notebook.cells:
        cell.source = originals.in_english(cell.source)
    return notebook


def parse_as_stored(stored: bytes, path: Path) -> NotebookNode:
    """Read a notebook as it stands: nbformat's own reader would invent missing cell ids."""
    try:
        # Given bytes, json allows for a byte-order mark and for UTF-16.
        content = json.loads(stored)
    except (ValueError, RecursionError) as error:
        raise CourseError(f"{path} is not a notebook saved as UTF-8 JSON: {error}") from error
    if not isinstance(content, dict) or content.get("nbformat") != 4:
        raise CourseError(f"{path} is not a Jupyter notebook of format 4.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about cell ids, which it repairs in this copy
            nbformat.validate(json.loads(json.dumps(content)))
        notebook = nbformat.v4.to_notebook(content)
    except (nbformat.ValidationError, AssertionError, KeyError, TypeError) as error:
        cause = textwrap.shorten(str(error).partition("\n")[0], 120) or type(error).__name__
        raise CourseError(f"{path} is a damaged notebook: {cause}") from error
    for cell in notebook.cells:
        cell.source = cell.source.replace("\r\n", "\n")
    return notebook


def encode_notebook(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    write_whole(encode_notebook(notebook), path)


def write_whole(content: bytes, path: Path) -> None:
    """Write all of a file or none of it, even if the process is stopped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def counted_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """All but those that a build adds for the student's comfort, which are no part of the work."""
    return [c for c in notebook.cells if not (cells.is_reveal(c) or closing.is_closing(c))]


def digest(notebook: NotebookNode) -> str:
    """A digest of the typed text. A run adds outputs and an empty cell, but no text."""
    text = [cell.source.strip() for cell in counted_cells(notebook) if cell.source.strip()]
    return hashlib.sha256(json.dumps(text).encode("ascii")).hexdigest()[:16]


def stamp(notebook: NotebookNode) -> None:
    notebook.metadata["todevice"] = {"digest": digest(notebook)}


def is_untouched(notebook: NotebookNode) -> bool:
    stamped = notebook.metadata.get("todevice")
    return isinstance(stamped, dict) and stamped.get("digest") == digest(notebook)
