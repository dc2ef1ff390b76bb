"""The real lessons are told apart, and rebuilt as they are."""

import pytest

from tests.course.toy import ROOT
from tests.grading import handins
from todevice.course import cells, files, layout
from todevice.course.recognising import Catalogue
from todevice.course.template import Template
from todevice.engine import rebuilding
from todevice.grading import intake

NAMES = layout.lesson_names(ROOT / layout.SOURCE)


def read(folder, name):
    return files.read_notebook(layout.notebook_path(ROOT / folder, name))


@pytest.fixture(scope="module")
def sources():
    return {name: read(layout.SOURCE, name) for name in NAMES}


def hand_in(folder, notebook, sources):
    handins.write(folder, {"ada/x.ipynb": handins.saved(notebook)})
    return list(intake.collect([folder], sources))


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("folder", [layout.RELEASE, layout.SOLUTIONS])
@pytest.mark.parametrize("name", NAMES)
def test_a_lesson_needs_no_repair(tmp_path, sources, name, folder, strip):
    notebook = read(folder, name)
    answers = {cells.grade_id(c): c.source for c in notebook.cells if cells.is_answer(c)}
    (found,) = hand_in(tmp_path, handins.stripped(notebook) if strip else notebook, sources)
    rebuilt = rebuilding.rebuild(found.load(), Template.of_source(sources[name]))
    assert (found.lesson, rebuilt.repairs, rebuilt.notes) == (name, [], [])
    assert rebuilt.unanswered == (set(answers) if folder == layout.RELEASE else set())
    kept = rebuilt.notebook.cells
    assert [cell.id for cell in kept] == [cell.id for cell in sources[name].cells]
    assert {cells.grade_id(c): c.source for c in kept if cells.is_answer(c)} == answers
    assert not any("todevice" in cell.metadata for cell in kept)


@pytest.mark.parametrize("name", NAMES)
def test_a_lesson_is_known_after_half_of_it_has_changed(tmp_path, sources, name):
    notebook = handins.stripped(read(layout.RELEASE, name))
    for cell in notebook.cells[::2]:
        cell.source = "# as an older release had it"
    (found,) = hand_in(tmp_path, notebook, sources)
    assert found.lesson == name


@pytest.mark.parametrize("name", NAMES)
def test_a_lesson_that_is_not_given_is_not_taken_for_another(tmp_path, sources, name):
    others = {each: source for each, source in sources.items() if each != name}
    (found,) = hand_in(tmp_path, read(layout.SOLUTIONS, name), others)
    assert "matches no lesson" in found.cause


@pytest.mark.parametrize("name", NAMES)
def test_work_is_told_from_a_fresh_copy(sources, name):
    blank, solved = (
        handins.stripped(read(each, name)) for each in (layout.RELEASE, layout.SOLUTIONS)
    )
    for lesson in (sources[name], read(layout.RELEASE, name)):  # for `grade`, and for `progress`
        catalogue = Catalogue({name: lesson})
        assert catalogue.count_answers(blank, name) == 0 < catalogue.count_answers(solved, name)


def test_the_appendix_is_passed_over(tmp_path, sources):
    appendix = handins.stripped(read(layout.RELEASE, "appendix-tensorflow"))
    assert hand_in(tmp_path, appendix, sources) == []
