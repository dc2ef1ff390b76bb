"""An appendix is built and copied like a lesson, but is not graded, and may need a package."""

import importlib.util
import os
import re
import shutil
import subprocess

import nbformat
import pytest

from tests.course import stock, toy
from todevice.cli import main
from todevice.course import build, cells, files, layout, workspace
from todevice.engine.progress import lessons_of

TENSORFLOW = layout.Lesson(toy.ROOT, "appendix-tensorflow")


def add_appendix(root, needs):
    appendix = layout.Lesson(root, "appendix-toy")
    notebook = toy.notebook()
    notebook.cells = [toy.code("demo", "print('ran')")]
    notebook.metadata["todevice"] = {"needs": needs}
    files.write_notebook(notebook, appendix.source)
    return appendix


def test_a_missing_package_skips_the_build_but_not_the_check(built, capsys):
    appendix = add_appendix(built.root, ["json"])
    assert main(["build", "appendix"]) == 0
    solution = appendix.solution.read_bytes()
    assert nbformat.reads(solution, as_version=4).cells[0].outputs[0].text == "ran\n"

    add_appendix(built.root, ["json", "not_installed"])
    assert main(["build", "--check"]) == 0
    toy.edit(appendix.source, "demo", "import not_installed")
    capsys.readouterr()
    assert main(["build", "appendix"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Skipping appendix-toy: to build it, first `pip install not_installed`.",
        "Done.",
    ]
    assert appendix.solution.read_bytes() == solution
    assert main(["build", "--check"]) == 1


@pytest.mark.parametrize("needs", ["tensorflow", ["tensorflow>=2"], [3]])
def test_needs_must_be_a_list_of_names(lesson, needs):
    with pytest.raises(layout.CourseError, match="must be a list"):
        build.missing_packages(add_appendix(lesson.root, needs))


def test_students_get_the_appendix_but_progress_leaves_it_out(built):
    appendix = add_appendix(built.root, [])
    files.write_notebook(build.generate(appendix)[0], appendix.release)
    copy = workspace.prepare(built.root, built.root / "work")
    assert copy.copied == [built.name, appendix.name]
    assert lessons_of(built.root, copy.folder) == [built.name]
    assert layout.select_lessons(built.root) == [built]


def test_the_documented_pattern_keeps_it_from_nbgrader(lesson):
    add_appendix(lesson.root, [])
    stock.nbgrader(lesson.root, "generate_assignment", "[0-9]*")
    assert layout.notebook_names(lesson.root / "release") == [lesson.name]
    assert "appendix" not in stock.nbgrader(lesson.root, "db", "assignment", "list")


def test_the_tensorflow_appendix_is_current_and_ungraded():
    assert list(build.stale_files(TENSORFLOW)) == []
    for cell in files.read_notebook(TENSORFLOW.source).cells:
        assert not (cells.grade_id(cell) or cell.get("outputs")), cell.id
        for link in re.findall(r"\]\((\.[^)#]*)", cell.source):
            assert (TENSORFLOW.release.parent / link).exists(), link


def test_a_student_without_tensorflow_is_told_how_to_add_it(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "tensorflow" else find_spec(name, *rest),
    )
    with pytest.raises(ModuleNotFoundError, match="%pip install tensorflow"):
        exec(toy.cell(files.read_notebook(TENSORFLOW.release), "setup").source, {})


@pytest.mark.skipif(os.name == "nt", reason="CI is a shell script")
@pytest.mark.parametrize(
    "statuses", [(0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]
)
def test_ci_runs_every_part_and_fails_if_any_does(tmp_path, statuses):
    appendix, site, reference, tests = statuses
    ci = shutil.copytree(toy.ROOT / ".ci", tmp_path / ".ci")
    (ci / "tools").write_text("#!/bin/sh\n", encoding="utf-8")  # it would install a browser
    for name, status in (("appendix", appendix), ("site", site), ("reference", reference)):
        (ci / name).write_text(f"#!/bin/sh\necho ran {name}\nexit {status}", encoding="utf-8")
    start = f"import sys\nif 'test' in sys.argv:\n    print('ran tests')\n    sys.exit({tests})"
    (tmp_path / "start.py").write_text(start, encoding="utf-8")
    result = subprocess.run([ci / "run"], capture_output=True, encoding="utf-8")
    ran = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("ran ")]
    assert ran == ["appendix", "site", "reference", "tests"]
    assert result.returncode == max(statuses)
