"""A student's own copy of the lessons. This only adds to it; lab/updating.py brings corrections.

It is copied from the course's notebooks/. A bundle has each lesson there packed, as NAME.zip:
unzipping replaces files without asking, so a bundle holds none that a student could have typed in.
"""

import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nbformat import NotebookNode

from todevice.course import cells, files, layout, manual, materials
from todevice.course.layout import CourseError
from todevice.course.translation import translating
from todevice.language import ENGLISH, _

_VALIDATE_CONFIG = b"""\
# This marks your folder of lessons. `nbgrader validate` reads it, to run one as grading does.
from todevice.course.config import configure

configure(get_config())
"""


@dataclass
class Workspace:
    folder: Path
    lessons: list[str]
    copied: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the student may want to act on

    @property
    def first_lesson(self) -> Path:
        return layout.notebook_path(self.folder, self.lessons[0])


def prepare(root: Path, folder: Path, language: str = ENGLISH) -> Workspace:
    """Copy into `folder` the lessons that it lacks, with any answers already typed into them."""
    for name in (layout.SOURCE, layout.RELEASE, layout.SOLUTIONS):
        if folder.resolve().is_relative_to((root / name).resolve()):
            raise CourseError(f"{folder} is part of the course itself. Name a folder of your own.")
    if folder.exists() and not folder.is_dir():
        raise CourseError(f"{folder} is a file. Name a folder for your copy of the lessons.")
    workspace = Workspace(folder, layout.notebook_names(root / layout.RELEASE))
    for name in workspace.lessons:
        newest, answered = _newest(root, name), _answered(root, name)
        copy = layout.notebook_path(folder, name)
        if not copy.exists():
            files.write_whole(_first_copy(answered or newest, root, name, language), copy)
            if not (copy.parent / materials.FOLDER).exists():
                with suppress(CourseError):  # updating names the damage
                    materials.deliver(original_files(root, name), copy.parent)
            workspace.copied.append(name)
        elif answered and _is_unanswered(copy):
            workspace.notes.append(
                _(
                    "{other} has answers that your copy lacks. To get them, delete {copy} and "
                    "rerun.",
                    other=answered,
                    copy=copy,
                )
            )
    if not (folder / layout.CONFIG).exists():
        files.write_whole(_VALIDATE_CONFIG, folder / layout.CONFIG)
    manual.copy_into(root, folder, language)
    return workspace


def in_language(stored: bytes, path: Path, release: NotebookNode, language: str) -> bytes:
    """A copy of a lesson, with the prose that is still the lesson's own in today's translation."""
    present = files.parse_as_stored(stored, path)
    wanted = translating.notebook(files.parse_notebook(stored, path), path.stem, language, release)
    if language != ENGLISH:  # they hold the translations of their reasons
        reveals = {cell.id: cell.source for cell in release.cells if cells.is_reveal(cell)}
        for cell in filter(cells.is_reveal, wanted.cells):
            cell.source = reveals.get(cell.get("id"), cell.source)
    return stored if wanted.cells == present.cells else files.encode_notebook(wanted)


def read_original(root: Path, name: str) -> NotebookNode:
    """A lesson as the course gives it out, whether in a checkout, a bundle or a wheel."""
    path = _newest(root, name)
    return files.parse_notebook(_content(path), path)


def original_files(root: Path, name: str) -> materials.Materials:
    """The files/ that goes with `read_original`."""
    path = _newest(root, name)
    try:
        if path.suffix != layout.PACKED:
            return materials.read_delivered(path.parent)
        with zipfile.ZipFile(path) as packed:
            names = filter(materials.is_material, packed.namelist())
            return materials.Materials({each: packed.read(each) for each in names})
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise CourseError(f"The files of {name} are damaged. Get the course again.") from error


def _first_copy(path: Path, root: Path, name: str, language: str) -> bytes:
    content = _content(path)
    with suppress(CourseError):  # updating names the damage
        return in_language(content, path, read_original(root, name), language)
    return content


def _newest(root: Path, name: str) -> Path:
    """The packed one if there is one, since any notebook beside it came earlier or out of it."""
    packed = root / layout.RELEASE / f"{name}{layout.PACKED}"
    return packed if packed.is_file() else layout.Lesson(root, name).release


def _answered(root: Path, name: str) -> Path | None:
    """A notebook of this lesson in notebooks/ that someone has typed in."""
    for path in (layout.Lesson(root, name).release, root / layout.RELEASE / f"{name}.ipynb"):
        with suppress(CourseError):  # a damaged one stays where it is
            if path.is_file() and not files.is_untouched(files.read_notebook(path)):
                return path
    return None


def _content(path: Path) -> bytes:
    if path.suffix != layout.PACKED:
        return path.read_bytes()
    try:
        with zipfile.ZipFile(path) as packed:
            return packed.read(f"{path.stem}.ipynb")
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise CourseError(f"{path} is damaged. Unzip the course again.") from error


def _is_unanswered(copy: Path) -> bool:
    with suppress(CourseError, OSError):
        return files.is_untouched(files.read_notebook(copy))
    return False
