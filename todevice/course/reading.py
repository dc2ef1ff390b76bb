"""Bytes -> a notebook's cells, or the reason that they are not a notebook.

nbformat's reader rejects a file for faults in parts that grading never uses. This one takes each
cell's text, identity and pasted pictures, and drops outputs and all other metadata unread. The
Python files beside a notebook travel inside it, so that one value holds all that is graded.
"""

import base64
import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath, PurePosixPath
from typing import Any

import chardet
from nbformat import NotebookNode, from_dict

from todevice.course.template import handed_cells
from todevice.course.translation.originals import in_english, language_of
from todevice.language import LANGUAGES

CELLS = 1_000
CODE_CHARACTERS = 500_000
JSON_DEPTH = 100
JSON_VALUES = 1_000_000
PICTURE_BYTES = 8 * 2**20  # of all the pictures in a notebook
MODULES = 50
MODULE_BYTES = 2**20  # of all the Python files beside a notebook

LANGUAGE = "todevice_language"  # in the metadata of what was handed in as a translation

STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)  # of JSON, and perhaps cut off
_UNFINISHED = re.compile(r"[\\\w.+-]{0,8}")  # all that a cut leaves of a word, number or escape
_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_ASCII_RUN = re.compile(rb"(?<=[ -~])[\t-\r\x1a\x1b -~]{8,}")
_SIGNATURES = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a zip or an Office document",
    b"{\\rtf": "an RTF document",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}
_PICTURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "image/gif": b"GIF8"}
_NOT_MODULES = {
    *("venv", "site-packages", "dist-packages", "node_modules", "__pycache__", "__MACOSX"),
    "nbgrader_config.py",
}
_ENVIRONMENT = re.compile(r"(^|/)(lib(64)?/python\d|bin/activate|Scripts/activate)")
_SCRIPT = re.compile(r"^(?:import |from \S+ import |def |class |# ?%%|# In\[|#!)", re.MULTILINE)


class UnreadableError(Exception):
    """A file cannot be graded. The message is the cause, and does not name the file."""


def decode(content: bytes, western: str = "cp1252") -> tuple[str, str]:
    """The text, and the name of its encoding: a form of Unicode, `western` or Chinese."""
    content = content.removeprefix(codecs.BOM_UTF8)
    # Pages of ASCII would outvote the few words that tell one encoding from another.
    sample = _ASCII_RUN.sub(b" ", content)
    found = chardet.detect(sample, include_encodings=["ascii", *_UNICODE, western, "gb18030"])
    encoding = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
    return content.decode(encoding, "replace"), encoding


def _document(content: bytes) -> tuple[dict[str, Any], str]:
    """The JSON of a notebook, and the name of its encoding."""
    if not content.strip(b"\0"):  # as a crash or a failed sync leaves it
        raise UnreadableError("is empty")
    for signature, kind in _SIGNATURES.items():
        if content.startswith(signature):
            raise UnreadableError(f"is {kind}, not a notebook")
    text, encoding = decode(content)
    data = _parse(text.strip("\0\x1a \t\r\n"))
    if "worksheets" in data:
        raise UnreadableError("is in notebook format 3; open it in JupyterLab and save it")
    if not isinstance(data.get("cells"), list):
        raise UnreadableError("is JSON with no cells, not a notebook")
    return data, encoding


def python_cells(content: bytes) -> list[tuple[int, str, list[str]]]:
    """To run a notebook: each code cell's number among all the cells, its text and its tags."""
    data, _ = _document(content)
    match data:
        case {"metadata": {"kernelspec": {"language": str(language)}}} if language.strip():
            if "python" not in language.lower():
                raise UnreadableError(f"is a notebook in {language}, not in Python")
    found = []
    for number, stored in enumerate(data["cells"], 1):
        if (cell := _cell(number, stored)).cell_type == "code":
            tags = cell.metadata.get("tags") if isinstance(cell.metadata, dict) else None
            found.append((number, cell.source, tags if isinstance(tags, list) else []))
    return found


def read(content: bytes) -> tuple[NotebookNode, list[str]]:
    data, encoding = _document(content)
    repairs = [] if encoding == "utf-8" else [f"read as {encoding}"]
    if len(data["cells"]) > CELLS:
        raise UnreadableError(f"has more than {CELLS:,} cells")
    cells = [_cell(number, cell) for number, cell in enumerate(data["cells"], 1)]
    if sum(len(cell.source) for cell in cells if cell.cell_type == "code") > CODE_CHARACTERS:
        raise UnreadableError(f"has more than {CODE_CHARACTERS:,} characters of code")
    notebook = NotebookNode(nbformat=4, nbformat_minor=5, metadata=_stamp(data), cells=cells)
    _restore_english(notebook)
    for cell, kept in zip(cells, handed_cells(notebook), strict=True):
        marks = {"nbgrader": {"grade_id": kept.grade_id, "grade": kept.claims_check}}
        marks["nbgrader"] |= {"as_given": True} if kept.is_as_given else {}
        cell.update(id=kept.id, metadata=marks if kept.grade_id else {}, execution_count=kept.ran)
    return notebook, repairs + _keep_pictures(cells, data["cells"])


def is_module(relative_path: str | PurePath) -> bool:
    """Whether a file at this path below a notebook's folder is Python code of the student's own."""
    path = relative_path if isinstance(relative_path, str) else relative_path.as_posix()
    is_plain = path.endswith(".py") and path.isprintable() and not re.search(r"[\\:]", path)
    return (
        is_plain
        and not _ENVIRONMENT.search(path)
        and all(
            0 < len(part.encode()) < 256 and part[0] != "." and part not in _NOT_MODULES
            for part in path.split("/")
        )
    )


def add_modules(notebook: NotebookNode, files: Iterable[tuple[str, bytes]]) -> list[str]:
    """Put those of `files` that are modules into `metadata.todevice.modules`, as {path: text}.

    The nearest to the notebook go first, whatever order they come in. Returns notes on the rest.
    """
    found = {path: content for path, content in files if is_module(path)}
    folders = {str(folder) for path in found for folder in PurePosixPath(path).parents}
    modules: dict[str, str] = {}
    left_out, room = [], MODULE_BYTES
    for path in sorted(found.keys() - folders, key=lambda path: (path.count("/"), path)):
        if len(modules) < MODULES and len(found[path]) <= room:
            room -= len(found[path])
            modules[path] = _clean(decode(found[path])[0])
        else:
            left_out.append(path)
    if modules:
        notebook.metadata.setdefault("todevice", NotebookNode())["modules"] = modules
    if not left_out:
        return []
    more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
    limit = f"{MODULES} Python files and {MODULE_BYTES >> 20} MiB"
    return [f"left out {left_out[0]}{more}: the limit beside a notebook is {limit}"]


def _restore_english(notebook: NotebookNode) -> None:
    """Notes the language that it was in, for the student's feedback."""
    for cell in notebook.cells:
        if cell.cell_type != "code" and (language := language_of(cell.source)) in LANGUAGES:
            cell.source = _clean(in_english(cell.source))
            notebook.metadata[LANGUAGE] = language


def _keep_pictures(cells: list[NotebookNode], originals: list[dict[str, Any]]) -> list[str]:
    room = PICTURE_BYTES
    for cell, original in zip(cells, originals, strict=True):
        attached = original.get("attachments")
        if cell.cell_type != "markdown" or not isinstance(attached, dict):
            continue
        for name, bundle in attached.items():
            for kind, content in _pictures(bundle):
                room -= len(content)
                if room < 0:
                    return [f"left out the pictures past the first {PICTURE_BYTES >> 20} MiB"]
                kept = cell.setdefault("attachments", NotebookNode())
                kept[_clean(name)] = {kind: base64.b64encode(content).decode("ascii")}
    return []


def _pictures(bundle: Any) -> Iterator[tuple[str, bytes]]:
    """The forms of one attachment that really are the picture that they claim to be."""
    for kind, signature in _PICTURES.items():
        with suppress(TypeError, KeyError, ValueError):
            content = base64.b64decode("".join("".join(bundle[kind]).split()), validate=True)
            if content.startswith(signature):
                yield kind, content


def _clean(text: str) -> str:
    """With Unix line ends, and without half characters, which cannot be saved."""
    return re.sub(r"\r+\n?", "\n", text).encode("utf-8", "replace").decode()


def _parse(text: str) -> dict[str, Any]:
    if not text:
        raise UnreadableError("is empty")
    if text.startswith("<"):
        raise UnreadableError("is a web page (HTML), not a notebook")
    if not text.startswith("{"):
        kind = "a Python script" if _SCRIPT.search(text[:10_000]) else "some other kind of file"
        raise UnreadableError(f"is {kind}, not a notebook")
    # A parsed value takes some 30 times its bytes, so they are counted first.
    if _values(text) > JSON_VALUES and (
        text.count('"') > 8 * JSON_VALUES or _values(STRING.sub("", text)) > JSON_VALUES
    ):
        raise UnreadableError(f"holds more than {JSON_VALUES:,} values; clear its outputs")
    too_deep = UnreadableError(f"is nested more than {JSON_DEPTH} levels deep")
    try:
        data: dict[str, Any] = json.loads(text, strict=False, parse_int=_small_int)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise UnreadableError(_fault(text, error)) from error
    level: list[Any] = [data]
    for _ in range(JSON_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inside for each in values if isinstance(each, dict | list)]
    if level:
        raise too_deep
    return data


def _values(text: str) -> int:
    return sum(map(text.count, ",[{"))


def _small_int(digits: str) -> int | None:
    return int(digits) if len(digits) < 20 else None  # Python refuses very long ones


def _fault(text: str, error: json.JSONDecodeError) -> str:
    if "\n<<<<<<< " in text:
        return "holds the markers of a Git merge conflict"
    if error.msg.startswith("Unterminated") or _UNFINISHED.fullmatch(text, error.pos):
        return "is cut off before its end (truncated)"
    return f"is damaged: its JSON is invalid at line {error.lineno}, column {error.colno}"


def _cell(number: int, cell: Any) -> NotebookNode:
    source = (cell.get("source") or "") if isinstance(cell, dict) else None
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    if not isinstance(source, str):
        raise UnreadableError(f"is damaged: cell {number} holds no text")
    kind = cell.get("cell_type")
    return NotebookNode(
        cell_type=kind if kind in ("markdown", "raw") else "code",
        source=_clean(source),
        **{key: cell.get(key) for key in ("id", "metadata", "execution_count")},
    )


def _stamp(data: dict[str, Any]) -> NotebookNode:
    """All that is kept of the notebook's metadata: which release it was."""
    match data:
        case {"metadata": {"todevice": {"digest": str(digest)}}}:
            return from_dict({"todevice": {"digest": digest}})
    return NotebookNode()
