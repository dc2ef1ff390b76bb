"""Bring the lessons in a student's folder up to date with the course, and lose nothing of theirs.

Whatever they typed in is copied to before-update/ first, and each file is then replaced whole. So
a run may be stopped at any moment, and the next one finishes it.
"""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from nbformat import NotebookNode

from todevice.course import files, layout, materials, workspace
from todevice.course.history import History, version
from todevice.course.layout import CourseError
from todevice.course.recognising import Catalogue, Recognised
from todevice.course.translation import translating
from todevice.engine.carrying import carry
from todevice.language import ENGLISH, N_, _

_LATER_S = 2  # enough for any editor and file system to see that a file has changed
_REWORDED = N_("The text of {lessons} is now in the language that you chose. Your work is kept.")
_WAITS = N_(
    "The text of {lessons} cannot change while the course is open in JupyterLab (process "
    "{process}). Save your work, choose File > Shut Down in each JupyterLab, and start again."
)
_OLDER = N_(
    "The course seems to have an older version of {name} than yours, which stays. To take the "
    "course's all the same, delete {file} and rerun."
)
_TYPED_IN = N_(
    "{name} has been corrected, but someone has typed in the course's copy, in notebooks/. Get it "
    "again."
)
_OTHER = N_("{name} has been corrected, but {path} holds another lesson. Rename it and rerun.")
_OPEN = N_(
    "{name} has been corrected, but the course is still open in JupyterLab (process {process}). "
    "To get the correction, save your work, choose File > Shut Down in each JupyterLab, and start "
    "again."
)
_NOT_OURS = N_(
    "{path} is not the course's, which grading uses. To get that, rename yours and rerun."
)


def update(root: Path, folder: Path, language: str = ENGLISH) -> list[str]:
    """Returns what to tell the student. One bad file does not hold back the other lessons."""
    said: list[str] = []
    reworded = []
    for name in layout.notebook_names(root / layout.RELEASE):
        try:
            said.extend(_update(root, folder, name, language))
            if _reword(root, folder, name, language):
                reworded.append(name)
        except CourseError as error:
            said.append(_note(_("{error} (left as it is)", error=error)))
        except (OSError, UnicodeError) as error:
            cause = _("{name} could not be brought up to date: {error}", name=name, error=error)
            said.append(_note(cause))
    if not all(line.startswith(_note("").strip()) for line in said):
        said.append(
            _("Run an updated lesson's checks again. If it is still open, reload it first.")
        )
    if reworded and (process := _server_in(folder)):
        said.append(_note(_(_WAITS, lessons=", ".join(reworded), process=process)))
    elif reworded:
        said.append(_(_REWORDED, lessons=", ".join(reworded)))
    return said


def _note(text: str) -> str:
    return _("Note: {text}", text=text)


def _reword(root: Path, folder: Path, name: str, language: str) -> bool:
    """Whether the language or the translation has changed. Only the lesson's prose is replaced,
    and only if no JupyterLab could save over it."""
    path = layout.notebook_path(folder, name)
    stored = path.read_bytes()
    content = workspace.in_language(stored, path, workspace.read_original(root, name), language)
    if content != stored and not _server_in(folder):
        if not files.is_untouched(files.parse_notebook(stored, path)):
            _keep(stored, folder, path)
        _overwrite(path, stored, content)
    return content != stored


def _update(root: Path, folder: Path, name: str, language: str) -> Iterator[str]:
    path = layout.notebook_path(folder, name)
    stored = path.read_bytes()
    mine, release = files.parse_notebook(stored, path), workspace.read_original(root, name)
    given, history = workspace.original_files(root, name), History(folder, name)
    old, new = _stamp(mine), _stamp(release)
    is_corrected = bool(old and new) and old != new

    is_familiar = history.has_had(old)
    if is_corrected and not is_familiar and _is_lesson(mine, name, release):
        history.add(version(old, materials.Materials()))  # it came some other way, or long ago
        is_familiar = True
    differs = is_corrected or materials.corrected(given, path.parent)
    if differs and history.was_replaced(version(new, given)):
        yield _note(_(_OLDER, name=name, file=history.order_file))
        return
    if is_corrected and (obstacle := _obstacle(folder, name, mine, release, is_familiar)):
        yield _note(obstacle)
        return
    history.add(version(new, given))
    if files.is_untouched(release):
        history.add_cells(new, release)
    yield from _update_files(given, folder, name)
    if is_corrected:
        yield _replace(folder, name, stored, mine, release, history, language)


def _stamp(notebook: NotebookNode) -> str:
    match notebook.metadata:
        case {"todevice": {"digest": str(digest)}} if digest.isalnum():
            return digest
    return ""


def _is_lesson(mine: NotebookNode, name: str, release: NotebookNode) -> bool:
    return Catalogue({name: release}).recognise(mine, "") == Recognised(name, is_clear=True)


def _obstacle(
    folder: Path, name: str, mine: NotebookNode, release: NotebookNode, is_familiar: bool
) -> str:
    if not files.is_untouched(release):
        return _(_TYPED_IN, name=name)
    if not (is_familiar or files.is_untouched(mine)):
        return _(_OTHER, name=name, path=layout.notebook_path(folder, name))
    if process := _server_in(folder):
        return _(_OPEN, name=name, process=process)
    return ""


def _server_in(folder: Path) -> int | None:
    """A JupyterLab that may hold unsaved work. One that serves more than `folder`, as on a hub,
    may never stop, so it is left to ask the student when it finds that a file has changed."""
    try:
        from jupyter_server.serverapp import list_running_servers
    except ImportError:
        return None
    for server in list_running_servers():
        is_here = Path(server.get("root_dir", os.sep)).resolve() == folder.resolve()
        if is_here and server["pid"] != os.getpid():  # a container gives out the same ids again
            return int(server["pid"])
    return None


def _replace(
    folder: Path,
    name: str,
    stored: bytes,
    mine: NotebookNode,
    release: NotebookNode,
    history: History,
    language: str,
) -> str:
    path = layout.notebook_path(folder, name)
    said, new = _("Updated {name}.", name=name), release
    if not files.is_untouched(mine):
        kept = _keep(stored, folder, path)
        new = carry(mine, release, history.cells_of(_stamp(mine)))
        said = _(
            "Updated {name}, with your work in it. The old notebook is now {kept}",
            name=name,
            kept=kept,
        )
    _overwrite(
        path, stored, files.encode_notebook(translating.notebook(new, name, language, release))
    )
    return said


def _overwrite(path: Path, stored: bytes, content: bytes) -> None:
    saved = path.stat().st_mtime
    if path.read_bytes() != stored:
        raise CourseError(_("{path} was saved during its update. Close it and rerun.", path=path))
    files.write_whole(content, path.resolve())
    # Its time says where the student stopped, and which of two copies counts.
    os.utime(path, (saved + _LATER_S, saved + _LATER_S))


def _update_files(given: materials.Materials, folder: Path, name: str) -> Iterator[str]:
    beside = folder / name
    corrected = materials.corrected(given, beside)
    for each in materials.changed(given, beside):
        if each in corrected and (beside / each).is_file():
            kept = _keep((beside / each).read_bytes(), folder, beside / each)
            (beside / each).unlink()
            yield _("Your version of {file} is now {kept}", file=f"{name}/{each}", kept=kept)
    left = materials.deliver(given, beside)
    if arrived := [each for each in corrected if each not in left]:
        yield _("Updated {files} in {name}.", files=", ".join(arrived), name=name)
    yield from (_note(_(_NOT_OURS, path=beside / each)) for each in left)


def _keep(content: bytes, folder: Path, path: Path) -> Path:
    """Under a number of its own, unless a run that was stopped has kept the same already."""
    place = folder / layout.BEFORE_UPDATE / path.relative_to(folder)
    numbered = (place.with_stem(f"{place.stem}-{number}") for number in count(1))
    kept = next(each for each in numbered if not each.exists() or each.read_bytes() == content)
    if not kept.exists():
        files.write_whole(content, kept)
    return kept
