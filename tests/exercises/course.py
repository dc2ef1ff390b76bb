"""Each lesson's exercises, read from source/, with the trial answers from answers/."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from tests.exercises.mutants import mutants_of
from tests.exercises.runner import new_notebook
from todevice.course import cells, layout, materials
from todevice.course.files import read_notebook

ANSWERS = Path(__file__).with_name("answers")
ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Exercise:
    name: str
    source: str  # the answer cell, with its markers
    check: str  # all of its checks, one after another
    locked: tuple[str, ...]  # the locked cells above the last check
    trials: dict  # its entry in the answers file
    parts: dict = field(default_factory=dict)  # each check alone, by its part
    given: materials.Materials | None = None  # the lesson's files/

    @property
    def solution(self):
        return cells.solved_version(self.source)

    @property
    def starter(self):
        return cells.student_version(self.source)

    @property
    def is_prediction(self):
        return "check.choice(" in self.visible_check

    @property
    def visible_check(self):
        lines = self.check.split("\n")
        for region in reversed(cells.find_regions(self.check)):
            del lines[region.begin : region.end + 1]
        return "\n".join(lines)

    @functools.cached_property
    def mutants(self):
        return {} if self.is_prediction else mutants_of(self.source)

    def new_notebook(self):
        """An empty notebook, on the kind of machine that the lesson's `setup()` asks for."""
        return new_notebook(self.given, any("setup(mps=True" in cell for cell in self.locked))

    def attempt(self, answer, *, hidden=True):
        """The verdict on one answer, in a notebook where no other exercise has been answered."""
        with self.new_notebook() as notebook:
            ready = notebook.run(*self.locked, answer)
            assert ready.passed, f"{self.name} fails before its check:\n{ready.shown}\n\n{answer}"
            return notebook.run(self.check if hidden else self.visible_check)

    def parts_passed(self, answer, *, hidden=True):
        """Those of several checks whose points an answer earns."""
        if len(self.parts) < 2:
            return set()
        alone = {part: replace(self, check=check) for part, check in self.parts.items()}
        return {part for part, each in alone.items() if each.attempt(answer, hidden=hidden).passed}

    def survivors(self):
        """The names of the mutants that earn full marks."""
        return [name for name, code in self.mutants.items() if self.attempt(code).passed]


def read_answers(lesson):
    path = ANSWERS / f"{lesson}.yaml"
    return (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}


def exercises_in(notebook, answers, given=None):
    found, locked, sources, parts = {}, [], {}, {}
    for cell in notebook.cells:
        name = cells.exercise(cell)
        if cell.cell_type != "code" or not name or cells.SLOW in cells.tags(cell):
            continue
        if cells.is_check(cell):
            own = parts.setdefault(name, {})
            own[cells.split_check_id(cells.grade_id(cell))[1]] = cell.source
            check, trials = "\n".join(own.values()), answers.get(name) or {}
            found[name] = Exercise(name, sources[name], check, tuple(locked), trials, own, given)
        elif cells.is_answer(cell):
            sources[name] = cell.source
        else:
            locked.append(cell.source)
    return list(found.values())


@functools.cache
def exercises_of(lesson):
    source = layout.Lesson(ROOT, lesson).source
    return exercises_in(read_notebook(source), read_answers(lesson), materials.read(source.parent))


def lessons(wanted=()):
    return [lesson.name for lesson in layout.select_lessons(ROOT, wanted)]
