import json

import nbformat
import pytest

from tests.course import toy
from todevice.course import build, cells
from todevice.course.files import read_notebook
from todevice.course.layout import CourseError


def sources(path):
    return {cell.id: cell.source for cell in read_notebook(path).cells}


def test_release_has_stubs_starters_and_no_secrets(built):
    release = sources(built.release)
    assert (
        release["double"] == "def double(x):\n    # YOUR CODE HERE\n    raise NotImplementedError()"
    )
    assert release["guess"] == "guess = ...\n# Replace each ... above with your answer."
    assert release["shout"] == "def shout(text):\n    text.upper()  # ?\n\n    return text"
    assert release["double_check"] == "with nullcontext():\n    assert double(1) == 2"


def test_a_stub_outside_a_function_does_not_raise():
    source = "### BEGIN SOLUTION\ndef f():\n    return 1\n### END SOLUTION"
    assert cells.student_version(source) == "# YOUR ANSWER HERE"


def test_only_the_release_lets_checks_fail(built):
    for path, tags in ((built.release, ["raises-exception"]), (built.solution, None)):
        assert toy.cell(read_notebook(path), "guess_check").metadata.get("tags") == tags


def test_solution_has_no_markers_or_starter(built):
    solution = sources(built.solution)
    assert solution["shout"] == "def shout(text):\n    return text.upper()"
    assert solution["double_check"].endswith("== 2\n\n    assert double(21) == 42")


@pytest.mark.parametrize(
    "starter",
    [
        "    ### BEGIN STARTER\n    # x.add(1)\n    ### END STARTER",
        "### BEGIN STARTER\n#     x.add(1)\n### END STARTER",
    ],
)
def test_starter_inside_a_function(starter):
    solution = "    ### BEGIN SOLUTION\n    x = x.add(1)\n    ### END SOLUTION"
    source = f"def f(x):\n{starter}\n{solution}\n    return x"
    assert cells.student_version(source) == "def f(x):\n    x.add(1)\n    return x"


def test_rebuild_is_the_same_byte_for_byte_and_on_the_simulator(built, monkeypatch):
    monkeypatch.setenv("TODEVICE_BACKEND", "cuda")
    before = built.release.read_bytes(), built.solution.read_bytes()
    build.build(built)
    assert (built.release.read_bytes(), built.solution.read_bytes()) == before
    assert toy.cell(read_notebook(built.solution), "demo").outputs[0].text == "simulated\n"
    assert not (built.root / "gradebook.db").exists()


def test_warnings_and_tracebacks_lose_their_paths(lesson):
    toy.edit(lesson.source, "demo", "warnings.warn('old')")
    build.build(lesson)
    solution = read_notebook(lesson.solution)
    assert toy.cell(solution, "demo").outputs[0].text.startswith("cell.py:1: UserWarning: old\n")
    (line,) = toy.cell(solution, "error").outputs[0].traceback
    assert line.endswith("Expecting value: line 1 column 1 (char 0)")


def test_an_error_keeps_its_note(lesson):
    code = "import torch, todevice\ntodevice.explain()\ntorch.device('gpu')"
    toy.edit(lesson.source, "error", code)
    build.build(lesson)
    error, gap, *note = toy.cell(read_notebook(lesson.solution), "error").outputs[0].traceback
    assert error.endswith("device string: gpu") and not gap
    assert note[0].startswith("Note from To Device") and "cuda" in " ".join(note)


def test_a_wrong_solution_fails_the_build_and_changes_nothing(built):
    before = built.release.read_bytes(), built.solution.read_bytes()
    toy.edit(built.source, "double", toy.WRITE.replace("2 * x", "x + 1").replace("(x)", "(x=0)"))
    with pytest.raises(CourseError, match=r"cell 7 \(double_check\): it raised AssertionError"):
        build.build(built)
    assert (built.release.read_bytes(), built.solution.read_bytes()) == before


def test_a_download_from_the_hub_leaves_no_progress_bar(lesson):
    toy.edit(lesson.source, "demo", "from huggingface_hub.utils import tqdm\n\nlist(tqdm([1]))")
    build.build(lesson)
    (output,) = toy.cell(read_notebook(lesson.solution), "demo").outputs
    assert output.data == {"text/plain": "[1]"}


def test_outputs_that_must_not_be_published(lesson):
    widget = "display({'application/vnd.jupyter.widget-view+json': {}}, raw=True)"
    toy.edit(lesson.source, "demo", "os.getcwd()")
    toy.edit(lesson.source, "error", "1 + 1")
    toy.edit(lesson.source, "long", widget)
    with pytest.raises(CourseError) as caught:
        build.build(lesson)
    path, silent, shown = str(caught.value).splitlines()
    assert "cell 3 (demo): its output shows the local path" in path
    assert "cell 4 (error): it is tagged `raises-exception`, but raised nothing" in silent
    assert "cell 5 (long): it shows a widget" in shown


@pytest.mark.parametrize("where", ["answer", "demo", "new cell", "stripped metadata"])
def test_typed_work_is_never_overwritten(built, where):
    notebook = read_notebook(built.release)
    if where == "new cell":
        notebook.cells.append(nbformat.v4.new_code_cell("def double(x): return x + x"))
    else:
        toy.cell(notebook, "demo" if where == "demo" else "double").source = "mine = 1"
    if where == "stripped metadata":
        notebook.metadata = {}
    nbformat.write(notebook, built.release)
    before = built.release.read_bytes()
    with pytest.raises(CourseError, match="Someone has typed in"):
        build.build(built)
    assert built.release.read_bytes() == before


def test_a_release_that_was_only_run_is_replaced_when_the_source_changes(built):
    notebook = read_notebook(built.release)
    toy.cell(notebook, "demo").outputs = [nbformat.v4.new_output("stream", text="None\n")]
    notebook.cells.append(nbformat.v4.new_code_cell(""))
    nbformat.write(notebook, built.release)
    toy.edit(built.source, "title", "# A new title")
    build.build(built)
    assert sources(built.release)["title"] == "# A new title"


def test_staleness_follows_what_each_notebook_holds(built):
    assert list(build.stale_files(built)) == []
    toy.edit(built.source, "double_check", toy.WRITE_CHECK.replace("21) == 42", "4) == 8"))
    assert list(build.stale_files(built)) == [built.solution]
    toy.edit(built.source, "long", tags=[])
    assert list(build.stale_files(built)) == [built.release, built.solution]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_source_saved_on_windows_builds_the_same(built, encoding):
    text = built.source.read_text(encoding="utf-8").replace('\\n"', '\\r\\n"')
    built.source.write_text(text, encoding=encoding, newline="\r\n")
    assert list(build.stale_files(built)) == []


@pytest.mark.parametrize(
    "content",
    [
        "",
        "<html>",
        "[]",
        '{"nbformat": 3}',
        '{"nbformat": 4}',
        json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [1]}),
    ],
)
def test_a_damaged_notebook_is_named(lesson, content):
    lesson.source.write_text(content, encoding="utf-8")
    with pytest.raises(CourseError, match=r"01-toy\.ipynb is (not a|a damaged)"):
        build.build(lesson)
