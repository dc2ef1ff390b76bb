"""A zip of the course for students, the same byte for byte whenever the course is the same.

It takes only what is listed here, so nothing else in an instructor's folder can get in. It has no
top folder: a file manager that replaced that folder would take the student's work/ with it.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from nbformat import NotebookNode

from todevice.course import build, files, layout, manual, materials
from todevice.course.layout import CourseError, Lesson
from todevice.course.translation import translating
from todevice.language import CHOICE_FILE, ENGLISH

_FILES = (
    "start.py",
    "pyproject.toml",
    "environment.yml",
    "LICENSE",
    "todevice/__init__.py",
    *manual.PAGES,
)
_PACKAGE_FILES = (
    "**/*.py",
    "**/*.toml",
    "**/templates/**/[!.]*",
    "course/drawings/*.svg",
    "locale/*/*.po",
    "data/files/[!.]*",
)
_README = Path(__file__).parent / "templates" / "bundle-readme.md.in"
_SIGNATURE = b"Made by todevice release"
_MARKER = re.compile(r"(BEGIN|END) (SOLUTION|HIDDEN TESTS)")


def write(root: Path, lessons: Sequence[Lesson], out: Path, language: str = ENGLISH) -> None:
    """Its students can change to any other language, since it holds all the catalogues."""
    _refuse_unfit(root, out)
    members = _course_files(root) | {"README.md": _README.read_bytes()}
    for lesson in lessons:
        notebook = translating.notebook(_student_notebook(lesson), lesson.name, language)
        own = {lesson.release.name: files.encode_notebook(notebook), **_student_files(lesson)}
        packed = _zip(own, zipfile.ZIP_STORED)
        members[f"{layout.RELEASE}/{lesson.name}{layout.PACKED}"] = packed
    for page in manual.PAGES:
        members[page] = manual.without_dead_links(page, members[page], members)
    if language != ENGLISH:
        members |= _translated_pages(members, language) | {CHOICE_FILE: f"{language}\n".encode()}
    files.write_whole(_zip(members, zipfile.ZIP_DEFLATED, _SIGNATURE), out)


def _translated_pages(members: Mapping[str, bytes], language: str) -> dict[str, bytes]:
    """Beside docs/, from which `todevice lab` makes a student's copy in any language."""
    pages = {}
    for page in ("README.md", *manual.PAGES):
        content = manual.translated(page, members[page], language)
        content = manual.without_dead_links(page, content, members)
        content = content.replace(b"](docs/", f"](docs-{language}/".encode())
        pages[page.replace("docs/", f"docs-{language}/")] = content
    return pages


def _refuse_unfit(root: Path, out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".zip":
        raise CourseError(f"--out needs the name of a zip file, such as week2.zip, not {out}.")
    for name in (layout.SOURCE, layout.RELEASE, layout.SOLUTIONS, "todevice"):
        if out.resolve().is_relative_to((root / name).resolve()):
            raise CourseError(f"{name}/ is part of the course itself. Put the zip somewhere else.")
    if out.exists() and not _is_bundle(out):  # it could be the class's submissions
        raise CourseError(f"{out} exists and is not an earlier release. Choose another name.")


def _is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _SIGNATURE
    except zipfile.BadZipFile:
        return False


def _course_files(root: Path) -> dict[str, bytes]:
    paths = [root / name for name in _FILES]
    for path in paths:
        if not path.is_file():
            raise CourseError(f"There is no {path}. Release from a whole copy of the course.")
    paths += [path for pattern in _PACKAGE_FILES for path in (root / "todevice").glob(pattern)]
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(root).parts)
    }


def _student_notebook(lesson: Lesson) -> NotebookNode:
    """Made afresh, since the one in notebooks/ reveals predictions, and may have been run."""
    release, _ = build.generate(lesson)
    if not build.matches(lesson.release, build.for_self_study(lesson, release)):
        raise _not_built(lesson, lesson.release)
    if any(_MARKER.search(cell.source) for cell in release.cells):
        raise CourseError(
            f"{layout.CONFIG} leaves solutions or hidden tests in {lesson.name}. Restore its "
            "GenerateAssignment.preprocessors."
        )
    return release


def _student_files(lesson: Lesson) -> Mapping[str, bytes]:
    given = materials.read(lesson.source.parent)
    if not materials.is_delivered(given, lesson.release.parent):  # so no build has tried them
        raise _not_built(lesson, lesson.release.with_name(materials.FOLDER))
    return given.contents


def _not_built(lesson: Lesson, path: Path) -> CourseError:
    return CourseError(
        f"{path.relative_to(lesson.root)} does not match its source. "
        f"Run `todevice build {lesson.name}`."
    )


def _zip(members: dict[str, bytes], compression: int, comment: bytes = b"") -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment
        for name, content in sorted(members.items()):
            entry = zipfile.ZipInfo(name, _date_of(content))
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix, on every system
            archive.writestr(entry, content, compression)
    return buffer.getvalue()


def _date_of(content: bytes) -> tuple[int, int, int, int, int, int]:
    """A date that changes with the content. With a fixed one, Python would go on running its cached
    copy of a module that a later bundle changed to another of the same size."""
    date = datetime(2020, 1, 1) + timedelta(seconds=2 * (zlib.crc32(content) % 2**24))
    return date.year, date.month, date.day, date.hour, date.minute, date.second
