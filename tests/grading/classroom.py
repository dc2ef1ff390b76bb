"""A toy class, graded through the real command."""

import csv
import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest
from nbgrader.api import Gradebook

from tests.course import stock, toy
from todevice.cli import main
from todevice.course import build
from todevice.course.layout import Lesson
from todevice.engine.processes.forked import sandbox_faults

LESSON = "01-toy"
FULL = 7  # double 1, guess 2, shout 4
ISOLATED = not sandbox_faults()
FLAGS = [] if ISOLATED else ["--no-isolation"]
needs_isolation = pytest.mark.skipif(not ISOLATED, reason="this machine cannot isolate code")


@dataclass
class Classroom:
    root: Path

    def __post_init__(self):
        self.inbox, self.out = self.root / "handed in", self.root / "graded é #1"
        self.lesson = toy.make_lesson(self.root / "course")
        self.rebuild()

    def rebuild(self):
        self._versions = {LESSON: build.generate(self.lesson)}

    def add_lesson(self, name):
        notebook = toy.notebook()
        text = nbformat.writes(notebook).replace("A toy lesson", "Another matter entirely")
        for old, new in (("double", "twice"), ("guess", "bet"), ("shout", "yell")):
            text = text.replace(old, new)
        lesson = Lesson(self.lesson.root, name)
        lesson.source.parent.mkdir()
        lesson.source.write_text(text, encoding="utf-8")
        self._versions[name] = build.generate(lesson)

    def blank(self, lesson=LESSON):
        return nbformat.from_dict(json.loads(json.dumps(self._versions[lesson][0])))

    def solved(self, lesson=LESSON, **answers):
        notebook = stock.answered(self.blank(lesson), self._versions[lesson][1])
        for name, source in answers.items():
            toy.cell(notebook, name).source = source
        return notebook

    def hand_in(self, student, content, name=f"{LESSON}.ipynb", inbox=None):
        path = (inbox or self.inbox) / student / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else as_text(content).encode())
        return path

    def words(self, *options, inputs=None):
        inputs = [self.inbox] if inputs is None else inputs
        places = ["--out", self.out, "--course", self.lesson.root]
        return [str(word) for word in ("grade", *inputs, *places, *FLAGS, *options)]

    def grade(self, *options, inputs=None):
        assert main(self.words(*options, inputs=inputs)) == 0
        return self.rows()

    def rows(self, lesson=LESSON):
        with (self.out / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["lesson"] == lesson]
        assert len({row["student"] for row in rows}) == len(rows)
        return {row["student"]: row for row in rows}

    def exported(self):
        """What stock `nbgrader export` makes of the folder."""
        stock.nbgrader(self.out, "export")
        with (self.out / "nbgrader-grades.csv").open(encoding="utf-8", newline="") as file:
            return {
                row["student_id"]: (float(row["score"]), float(row["max_score"]))
                for row in csv.DictReader(file)
            }

    @contextmanager
    def gradebook(self):
        with Gradebook(f"sqlite:///{self.out / 'gradebook.db'}", "todevice") as gradebook:
            yield gradebook
            gradebook.db.commit()

    @contextmanager
    def editing(self):
        source = nbformat.read(self.lesson.source, as_version=4)
        yield source
        nbformat.write(source, self.lesson.source)


def as_text(notebook):
    return json.dumps(notebook, indent=1, ensure_ascii=False)


def standing(row):
    return float(row["score"] or 0), row["status"]


def snapshot(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
