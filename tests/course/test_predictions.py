"""Someone who works alone learns the truth about a prediction. A class does not."""

import io
import re
import shutil
import zipfile
from copy import deepcopy

import nbformat
import pytest

from tests.course import stock, toy
from tests.grading import handins
from todevice import check
from todevice.course import build, bundle, cells, files, layout, predictions, reading
from todevice.course.template import Template
from todevice.engine.rebuilding import rebuild
from todevice.tutor.checks import blocks, truths

ANSWER = """\
first = ...  # a + b
second = ...
### BEGIN SOLUTION
first = "cpu # µ"  # nothing has moved
# `b` is a copy,
# so it keeps its value.
second = 2
### END SOLUTION"""
CHECK = """\
with check.exercise("guess"):
    check.choice(first, ["cpu # µ", "cuda"], "first")
    check.choice(second, [1, 2], "second")"""


@pytest.fixture
def predicting(lesson):
    toy.edit(lesson.source, "guess", ANSWER)
    toy.edit(lesson.source, "guess_check", CHECK)
    return lesson


def for_self_study(lesson):
    return build.for_self_study(lesson, build.generate(lesson)[0])


@pytest.fixture
def told(predicting, monkeypatch, capsys):
    """What the student reads after running some code, and then the cell below the check."""
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda data, raw: shown.append(data))
    monkeypatch.setattr(blocks._tally, "passed", {})
    reveal = toy.cell(for_self_study(predicting), "guess-reveal").source

    def run(*code):
        names = {"check": check}
        for each in code:
            exec(each, names)
        capsys.readouterr()
        exec(reveal, names)
        return capsys.readouterr().out + "".join(each["text/markdown"] for each in shown)

    return run


def test_a_student_who_has_answered_reads_the_truth_and_the_reason(told):
    assert told("first, second = 'cuda', 2", CHECK).splitlines() == [
        "**You got 1 of 2 right.**",
        "",
        """- ✗ **`first` is `"cpu # µ"`, and you said `'cuda'`.** Nothing has moved.""",
        "- ✓ `second` is `2`. `b` is a copy, so it keeps its value.",
    ]


@pytest.mark.parametrize(
    "code",
    [
        [],
        ["first, second = 'cuda', ..."],
        ["first, second = 'typo', 7"],
        ["first, second = 'cuda', 2", CHECK, "second = ..."],
    ],
)
def test_nothing_is_told_before_the_check_has_recorded_an_answer(told, code):
    assert re.fullmatch(r"Make your prediction first: [^`]*", told(*code))


def test_the_cell_is_folded_below_the_check_and_cannot_be_read_at_a_glance(predicting):
    notebook = for_self_study(predicting)
    nbformat.validate(notebook)
    (reveal,) = filter(cells.is_reveal, notebook.cells)
    assert notebook.cells[notebook.cells.index(reveal) - 1].id == "guess_check"
    assert reveal.metadata.jupyter.source_hidden
    assert "moved" not in reveal.source
    assert files.is_untouched(notebook)


def test_what_a_stored_notebook_holds_can_still_be_read():
    assert truths.decode("W1siYSIsICIxIiwgIldoeS4iXV0=") == [("a", "1", "Why.", {})]


def test_no_release_to_a_class_holds_it(predicting, tmp_path):
    files.write_notebook(for_self_study(predicting), predicting.release)
    secrets = [truths.encode(predictions.truths(ANSWER)), "check.reveal(", "nothing has moved"]
    assert secrets[0] in predicting.release.read_text(encoding="utf-8")
    for name in ("start.py", "pyproject.toml", "environment.yml", "LICENSE"):
        shutil.copy(toy.ROOT / name, predicting.root)
    shutil.copytree(toy.ROOT / "docs", predicting.root / "docs")
    files.write_whole(b"", predicting.root / "todevice/__init__.py")

    bundle.write(predicting.root, [predicting], tmp_path / "week.zip")
    with zipfile.ZipFile(tmp_path / "week.zip") as outer:
        packed = io.BytesIO(outer.read(f"notebooks/{predicting.name}.zip"))
    with zipfile.ZipFile(packed) as inner:
        ours = inner.read(predicting.release.name).decode()
    stock.nbgrader(predicting.root, "generate_assignment", predicting.name)
    theirs = layout.notebook_path(predicting.root / "release", predicting.name).read_text("utf-8")
    for text in (ours, theirs):
        assert "check.choice(first" in text
        assert [secret for secret in secrets if secret in text] == []


@pytest.mark.parametrize("save", [deepcopy, handins.stripped])
@pytest.mark.parametrize("is_folded", [True, False])
def test_grading_notices_neither_the_cell_nor_what_is_folded(predicting, save, is_folded):
    notebook = for_self_study(predicting)
    release = Template.of_release(notebook)
    for cell in notebook.cells:
        cell.metadata["jupyter"] = {"source_hidden": True} if is_folded else {}
    handed, _ = reading.read(handins.saved(save(notebook)))
    for lesson in (Template.of_source(files.read_notebook(predicting.source)), release):
        rebuilt = rebuild(handed, lesson)
        assert (rebuilt.repairs, rebuilt.notes, rebuilt.is_blank) == ([], [], True)
        assert not any("reveal" in cell.source for cell in rebuilt.notebook.cells)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("  # nothing has moved", "", '`first = "cpu # µ"` needs a comment that gives the reason'),
        ("# nothing has moved", "#", "needs a comment that gives the reason"),
        ("second = 2", "second = first", "the value of `second` must be a literal"),
        ("second = 2", "second, _ = 2, 3", "the solution has no line `second = VALUE"),
    ],
)
def test_the_build_refuses_a_prediction_that_it_cannot_explain(predicting, old, new, says):
    toy.edit(predicting.source, "guess", ANSWER.replace(old, new))
    with pytest.raises(layout.CourseError, match=rf"cell 8 \(guess\): .*{re.escape(says)}"):
        build.build(predicting)
    assert not predicting.release.exists()


def test_a_worked_solution_keeps_the_question_and_loses_the_blanks(predicting):
    assert toy.cell(build.generate(predicting)[1], "guess").source.splitlines() == [
        "# a + b",
        'first = "cpu # µ"  # nothing has moved',
        "# `b` is a copy,",
        "# so it keeps its value.",
        "second = 2",
    ]
