"""A student's folder -> a verdict on each lesson, from the checks that the student can see."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbformat import NotebookNode

from todevice.course import cells, files, layout, materials, places, reading, workspace
from todevice.course.layout import CourseError
from todevice.course.recognising import Catalogue, latest
from todevice.course.template import Template
from todevice.engine.arranging import listed
from todevice.engine.finished import Finished
from todevice.engine.judging import Engine
from todevice.engine.rebuilding import Rebuilt, rebuild
from todevice.engine.verdict import EngineError, Limits
from todevice.language import _, current, speaking
from todevice.tutor.checks.result import CheckResult

_MOST_KERNELS = 4  # each takes about half a GiB


@dataclass(frozen=True)
class Standing:
    lesson: str
    path: Path
    results: list[CheckResult] = field(default_factory=list)  # one an exercise, in order
    problem: str = ""  # why there are none
    is_missing: bool = False
    notes: list[str] = field(default_factory=list)
    tasks: dict[str, str] = field(default_factory=dict)  # the id of each exercise's first cell
    written: frozenset[str] = frozenset()  # the exercises that a person marks


@dataclass(frozen=True)
class _Copy:
    """The student's notebook of one lesson."""

    path: Path
    notebook: NotebookNode
    lesson: Template
    notes: list[str]


def default_folder(root: Path) -> Path:
    """The folder of lessons that the student stands in, or else work/."""
    course, here = set(layout.lesson_names(root / layout.RELEASE)), Path.cwd()
    for folder in (here, *here.parents):
        if course & set(layout.lesson_names(folder)):
            return folder
    if here != root and any(isinstance(each, _Copy) for each in _find(root, here, course).values()):
        return here
    return layout.default_work(root)


def lessons_of(root: Path, folder: Path) -> list[str]:
    """The course's lessons, and any others that the student's folder holds."""
    if not _notebooks_in(folder):
        raise CourseError(
            _(
                "{folder} holds no lessons. `todevice lab` makes your copy; if yours is somewhere "
                "else, name that folder.",
                folder=folder,
            )
        )
    return sorted({*layout.lesson_names(root / layout.RELEASE), *layout.lesson_names(folder)})


def standings(
    root: Path, folder: Path, limits: Limits, *, only: Sequence[str] = (), remember: bool = False
) -> Iterator[Standing]:
    """Each lesson's standing, in order, as soon as it is known.

    With `remember`, a lesson that has passed is noted in `folder`, and not run until it changes.
    """
    found = _find(root, folder, only or lessons_of(root, folder))
    lessons = [each.lesson for each in found.values() if isinstance(each, _Copy)]
    language = current()
    # Asking for one's progress must not repeat a `!rm`.
    engine = Engine(lessons, limits, isolated=False, shell=False, language=language)
    # The engine closes first, which on Ctrl+C ends the kernels that the threads are waiting on.
    with ThreadPoolExecutor(min(_MOST_KERNELS, os.cpu_count() or 1)) as threads, engine:

        def judge(name: str) -> Standing:
            with speaking(language):
                return _judge(engine, folder if remember else None, name, found[name])

        yield from threads.map(judge, found)


def _judge(engine: Engine, memory: Path | None, name: str, copy: _Copy | Standing) -> Standing:
    if isinstance(copy, Standing):
        return copy
    standing = Standing(
        name,
        copy.path,
        notes=copy.notes,
        tasks=places.tasks(slot.cell for slot in copy.lesson.slots),
        written=frozenset(s.name for s in copy.lesson.slots if cells.is_marked_by_hand(s.cell)),
    )
    rebuilt = rebuild(copy.notebook, copy.lesson)
    finished = Finished(memory, name, rebuilt) if memory else None
    if finished and (results := finished.results()):
        return replace(standing, results=_by_exercise(rebuilt, results))
    try:
        verdict = engine.run(rebuilt)
    except EngineError as error:
        return replace(standing, problem=_("{error}. Try `todevice doctor`.", error=error))
    if verdict.setup_error:
        cause = _(
            "The lesson's set-up failed. Try `todevice doctor`. Its {error}",
            error=verdict.setup_error,
        )
        return replace(standing, problem=cause)
    results = list(verdict.checks.values())
    if finished:
        finished.keep(results)
    return replace(standing, results=_by_exercise(rebuilt, results))


def _by_exercise(rebuilt: Rebuilt, checks: list[CheckResult]) -> list[CheckResult]:
    """Of an answer that a person marks, all that can be told is whether it is there."""
    remaining = iter(checks)
    found: dict[str, list[CheckResult]] = defaultdict(list)
    for cell in rebuilt.notebook.cells:
        name = cells.exercise(cell)
        if cells.is_check(cell):
            found[name].append(next(remaining))
        elif cells.is_marked_by_hand(cell):
            is_blank = name in rebuilt.unanswered
            found[name].append(CheckResult("unanswered" if is_blank else "recorded", name))
    return [replace(_deciding(results), exercise=name) for name, results in found.items()]


def _deciding(results: list[CheckResult]) -> CheckResult:
    """An exercise is done when all of its checks pass."""
    failed = [each for each in results if not each.passed]
    if not failed:
        return max(results, key=lambda each: each.state == "recorded")
    if len(results) == 1 or failed[0].state == "unanswered":
        return failed[0]
    count = _(
        "{passed} of its {total} checks passed. In {check}:",
        passed=len(results) - len(failed),
        total=len(results),
        check=failed[0].exercise,
    )
    return replace(failed[0], message=f"{count}\n{failed[0].message}".strip())


def _find(root: Path, folder: Path, lessons: Iterable[str]) -> dict[str, _Copy | Standing]:
    """For each lesson its notebook, which is known by its content, or why there is none."""
    releases = _releases(root)
    catalogue = Catalogue(releases)
    holding: dict[str, dict[Path, NotebookNode]] = defaultdict(dict)
    problems: dict[Path, str] = {}
    for path in _notebooks_in(folder):
        try:
            notebook = reading.read(path.read_bytes())[0]
            if known := catalogue.recognise(notebook, path.name):
                holding[known.lesson][path] = notebook
            elif path.stem not in releases:  # an instructor's own lesson brings its checks with it
                releases[path.stem] = files.read_notebook(path)
                holding[path.stem][path] = notebook
            held = (
                _("the lesson {lesson}", lesson=known.lesson) if known else _("none of this lesson")
            )
            problems[path] = _("{path} holds {held}. Rename that file.", path=path, held=held)
        except reading.UnreadableError as error:
            problems[path] = f"{path} {error}."
        except (CourseError, OSError) as error:
            problems[path] = str(error)

    found: dict[str, _Copy | Standing] = {}
    for name in lessons:
        usual = layout.notebook_path(folder, name)
        if name in holding:
            try:
                found[name] = _choose(root, holding[name], usual, name, releases[name])
            except CourseError as error:  # about the lesson's files
                found[name] = Standing(name, usual, [], str(error))
        else:
            found[name] = Standing(name, usual, [], problems.get(usual, ""), usual not in problems)
    return found


def _choose(
    root: Path, copies: dict[Path, NotebookNode], usual: Path, name: str, release: NotebookNode
) -> _Copy:
    """As grading would choose among them."""
    catalogue = Catalogue({name: release})
    answers = {path: catalogue.count_answers(notebook, name) for path, notebook in copies.items()}
    paths = [path for path in copies if answers[path]] or [
        usual if usual in copies else min(copies)
    ]
    path = paths[latest([(each.name, each.stat().st_mtime, answers[each]) for each in paths])]
    notes = [] if path == usual else [_("Found in {path}.", path=path)]
    if others := [str(each) for each in paths if each != path]:
        notes = [_("Checked {path}, not {others}.", path=path, others=", ".join(others))]
    given = _materials(root, name, path.parent)
    modules = dict(_modules_in(path.parent))
    foreign = [each for each in modules if given.displaces(each) and each not in given.contents]
    if unused := [*materials.changed(given, path.parent), *sorted(foreign)]:
        notes.append(
            _(
                "Checked with the course's own files/, as in grading, not your {names}.",
                names=listed(unused),
            )
        )
    own = [(each, content) for each, content in modules.items() if not given.displaces(each)]
    notes += reading.add_modules(copies[path], own)
    return _Copy(path, copies[path], Template.of_release(release, given), notes)


def _materials(root: Path, name: str, beside: Path) -> materials.Materials:
    """The course's, or, for a lesson that came by itself, those that came with it."""
    if name in layout.lesson_names(root / layout.RELEASE):
        return workspace.original_files(root, name)
    return materials.read(beside)


def _releases(root: Path) -> dict[str, NotebookNode]:
    releases = {}
    for name in layout.lesson_names(root / layout.RELEASE):
        with suppress(CourseError, OSError):  # then the copy's own checks must serve
            releases[name] = workspace.read_original(root, name)
    return releases


def _notebooks_in(folder: Path) -> list[Path]:
    paths = [*folder.glob("[!.]*.ipynb"), *folder.glob("[!.]*/[!.]*.ipynb")]
    return sorted(path for path in paths if path.is_file())


def _modules_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in folder.rglob("*.py"):
        name = path.relative_to(folder).as_posix()
        if reading.is_module(name) and path.is_file():
            yield name, path.read_bytes()
