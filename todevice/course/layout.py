"""Where a course keeps its lessons: FOLDER/NAME/NAME.ipynb, one nbgrader assignment each.

A NAME that starts with `appendix-` is built and copied like a lesson, but is not counted as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SOURCE = "source"
RELEASE = "notebooks"
SOLUTIONS = "solutions"
SECRET_LOCALE = f"{SOLUTIONS}/locale"  # translations of hidden tests and of predictions' reasons
CONFIG = "nbgrader_config.py"
WORK = "work"
BEFORE_UPDATE = "before-update"  # in work/: what an update replaced, which never counts as work
APPENDIX_PREFIX = "appendix-"
PACKED = ".zip"  # a bundle has notebooks/NAME.zip; workspace.py says why

_PACKAGE = Path(__file__).resolve().parents[1]  # a wheel puts notebooks/ in here


class CourseError(Exception):
    """A problem that the user can mend. The message says what and where, with no traceback."""


def notebook_path(folder: Path, name: str) -> Path:
    return folder / name / f"{name}.ipynb"


def notebook_names(folder: Path) -> list[str]:
    """The lessons that `folder` holds, in course order, and then its appendices."""
    names = [path.name for path in folder.glob("*") if notebook_path(folder, path.name).is_file()]
    if folder.name == RELEASE:
        for pattern in ("[0-9]*-*", f"{APPENDIX_PREFIX}*"):
            names += [path.stem for path in folder.glob(pattern + PACKED)]
    return sorted(set(names), key=lambda name: (name.startswith(APPENDIX_PREFIX), name))


def lesson_names(folder: Path) -> list[str]:
    """The graded lessons that `folder` holds, in course order."""
    return [name for name in notebook_names(folder) if not name.startswith(APPENDIX_PREFIX)]


@dataclass(frozen=True)
class Lesson:
    root: Path
    name: str

    @property
    def source(self) -> Path:
        return notebook_path(self.root / SOURCE, self.name)

    @property
    def release(self) -> Path:
        return notebook_path(self.root / RELEASE, self.name)

    @property
    def solution(self) -> Path:
        return notebook_path(self.root / SOLUTIONS, self.name)


def find_root(folder: str) -> Path:
    """The course whose `folder` holds lessons: here, above here, or else with this package."""
    here = Path.cwd()
    for root in (here, *here.parents):
        if notebook_names(root / folder):
            return root
        if (root / CONFIG).is_file() and (root / SOURCE).is_dir():
            raise CourseError(f"{root / folder} holds no lessons (NAME/NAME.ipynb).")
    if folder == RELEASE:  # only ever for reading: a build writes to the course that it is run in
        for root in (_PACKAGE, _PACKAGE.parent):
            if notebook_names(root / folder):
                return root
    raise CourseError(f"There is no {folder}/ with lessons here. Run this in the course's folder.")


def default_work(root: Path) -> Path:
    """The student's copy. It is never inside an installed package, which an upgrade deletes."""
    if root != _PACKAGE:
        return root / WORK
    here = Path.cwd()
    for above in (here, *here.parents):
        for folder in (above / WORK, above):
            if (folder / CONFIG).is_file() and lesson_names(folder):
                return folder
    return here / WORK


def select_lessons(
    root: Path, wanted: Sequence[str] = (), *, appendices: bool = False
) -> list[Lesson]:
    """Every lesson in source/, or those `wanted`, each by its name, number or path."""
    names = (notebook_names if appendices else lesson_names)(root / SOURCE)
    chosen = set() if wanted else set(names)
    for word in wanted:
        key = Path(word).name.removesuffix(".ipynb")
        matches = [name for name in names if key in (name, name.partition("-")[0])]
        if not matches:
            raise CourseError(f"There is no lesson {word!r}. The lessons are: {', '.join(names)}.")
        chosen.update(matches)
    return [Lesson(root, name) for name in names if name in chosen]
