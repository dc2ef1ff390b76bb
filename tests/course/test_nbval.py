"""nbval has several ways to pass in silence. None of them may apply to solutions/."""

import ast
import re
import subprocess
import sys

import pytest
from nbval.plugin import find_comment_markers, get_sanitize_patterns

from tests.course import toy
from tests.nbval_plugin import SANITIZE_RULES
from todevice.course import cells, files, layout

LESSONS = layout.select_lessons(toy.ROOT, appendices=True)

# The only cells whose output is not compared, by cell id. Each asserts on what it produces.
UNCOMPARED = {
    "00-setup": {"real-machine", "real-smoke-test", "doctor"},
    "01-devices": {"count-cores"},
    "05-resnet18": {"classify", "train", "evaluate"},
    "11-capstone": {"laptop"},
    "13-profiling": {
        "first-profile",
        "gpu-profile",
        "loop-profile",
        "starved-timeline",
        "slow-timeline",
    },
    "14-fine-tuning": {"weights", "train", "confusion", "laptop"},
}

# Except these reports on the real machine, where any answer is right. Each must show this line.
REPORTS = {"real-machine": "Can use an NVIDIA GPU: ", "doctor": "cpu: passed"}

# nbval compares no image. So each picture names the cell that asserts on what it draws, or None
# if it shows only data that ships with the course.
PICTURES = {
    "05-resnet18": {"photo": None, "curve": "train", "plot-error": None, "grid": "evaluate"},
    "14-fine-tuning": {"look": None, "confusion": "confusion"},
}


@pytest.fixture(params=LESSONS, ids=lambda lesson: lesson.name)
def solution(request):
    notebook = files.read_notebook(request.param.solution)
    return request.param.name, [cell for cell in notebook.cells if cell.cell_type == "code"]


def asserts(cell):
    return any(isinstance(node, ast.Assert) for node in ast.walk(cells.parse(cell.source)))


def test_every_cell_was_run_in_order(solution):
    _, code = solution
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))


def test_a_cell_that_may_raise_stores_its_error(solution):
    for cell in solution[1]:
        raised = any(output.output_type == "error" for output in cell.outputs)
        assert raised == (cells.MAY_RAISE in cells.tags(cell)), cell.id


def test_no_cell_hides_from_nbval(solution):
    for cell in solution[1]:
        assert not list(find_comment_markers(cell.source)), cell.id
        assert not re.search(r"^\s*(\w+ = )?!(?!=)|^%%(bash|sh|capture)", cell.source, re.M), (
            cell.id
        )


def test_uncompared_cells_are_listed_and_assert(solution):
    name, code = solution
    ignoring = {"nbval-ignore-output", "pytest-validate-ignore-output"}
    uncompared = [cell for cell in code if ignoring.intersection(cells.tags(cell))]
    assert {cell.id for cell in uncompared} == UNCOMPARED.get(name, set())
    for cell in uncompared:
        if name == "00-setup" and cell.id in REPORTS:
            assert REPORTS[cell.id] in cell.outputs[0].text, cell.id
        else:
            assert asserts(cell), cell.id


def test_pictures_are_listed_and_vouched_for(solution):
    name, code = solution
    kinds = {cell.id: {k for out in cell.outputs for k in out.get("data", {})} for cell in code}
    listed = PICTURES.get(name, {})
    assert {id_ for id_ in kinds if kinds[id_] & {"image/png", "image/jpeg"}} == listed.keys()
    assert set(filter(None, listed.values())) <= {cell.id for cell in code if asserts(cell)}


def test_no_output_holds_a_local_path(solution):
    for cell in solution[1]:
        texts = [
            {**output, "data": output.get("data", {}).get("text/plain")} for output in cell.outputs
        ]
        assert not re.search(r"site-packages|ipykernel_\d|/(tmp|home|root|Users)/", str(texts)), (
            cell.id
        )


def sanitized(text):
    for pattern, replacement in get_sanitize_patterns(SANITIZE_RULES.read_text(encoding="utf-8")):
        text = re.sub(pattern, replacement, text)
    return text


def test_sanitising_hides_no_result():
    text = "accuracy 0.98 at 0.10, 78% of 2048\ntensor([1., 2.], device='cuda:1') 16.00 GiB"
    assert sanitized(text) == text
    assert sanitized("<F object at 0x7f01ab23>") == sanitized("<F object at 0x000001D2C3>")
    assert sanitized("/a b/12.py:3: UserWarning: x") == sanitized("cell.py:3: UserWarning: x")
    assert sanitized("a.py:3: UserWarning: x") != sanitized("a.py:3: UserWarning: y")
    assert sanitized("Cell In[15], line 5") == sanitized("Cell In[1], line 5")
    assert sanitized("Cell In[1], line 5") != sanitized("Cell In[1], line 6")


def test_the_test_command_runs_solutions_strictly(built, pytestconfig):
    assert layout.SOLUTIONS in pytestconfig.getini("testpaths")
    toy.edit(built.solution, "long", "print('changed')")
    toy.edit(built.solution, "error", "json = None")
    command = [sys.executable, "-m", "pytest", "-c", toy.ROOT / "pyproject.toml", built.solution]
    result = subprocess.run(
        [*command, "-p", "no:cacheprovider"],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    assert "2 failed, 8 passed" in result.stdout, result.stdout + result.stderr
