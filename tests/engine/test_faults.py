"""One cell's trouble costs at most its own exercise."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import nbformat
import psutil
import pytest
import zmq

from tests.course import toy
from tests.engine.notebooks import (
    RIGHT,
    WRONG,
    Runner,
    can_isolate,
    kinds,
    notebook,
    output_of,
    printed,
)
from todevice.engine import judging
from todevice.engine.client import CellClient
from todevice.engine.verdict import EngineError, Limits

ALL_PASS = ["passed"] * 3
STUBBORN = "while True:\n    try:\n        __import__('time').sleep(9)\n    except:\n        pass"


def in_answer(body):
    return "def double(x):\n" + "\n".join(f"    {line}" for line in body.split("\n"))


@pytest.mark.parametrize(
    ("answer", "kind", "says"),
    [
        (RIGHT, "passed", "Passed: double"),
        (WRONG, "failed", "AssertionError"),
        (
            in_answer("raise NotImplementedError()"),
            "error",
            "line 2, in double\n    raise NotImplementedError()",
        ),
        ("def double(x:", "error", "line 1\n    def double(x:\nSyntaxError"),
        (in_answer("return x / 0"), "error", "return x / 0\nZeroDivisionError"),
        (in_answer("raise SystemExit"), "error", "SystemExit"),
        (in_answer("return input()"), "error", "StdinNotImplementedError"),
        (in_answer("os._exit(0)"), "crashed", "exited with status 0"),
        ("os._exit(3)", "crashed", "exited with status 3"),
        (in_answer("os.abort()"), "crashed", "killed the kernel"),
    ],
)
def test_each_ending_of_an_answer(runner, answer, kind, says):
    outcome = runner.run(notebook(answer))
    assert kinds(outcome) == ["passed", kind, "passed"]
    assert says in str(outcome.checks["double_check"])
    assert outcome.checks["double_check"].passed == (kind == "passed")
    assert not outcome.review
    outputs = toy.cell(outcome.notebook, "double_check").outputs
    assert [each.output_type for each in outputs] == ([] if kind == "passed" else ["error"])
    assert "hidden-words" not in repr((outcome.checks, outputs))
    nbformat.validate(outcome.notebook)


def test_a_hang_that_catches_everything_loses_one_exercise(isolated):
    limits = Limits(cell_seconds=2)
    with Runner(limits, isolated=isolated) as runner:
        outcome = runner.run(notebook(in_answer(STUBBORN), before=["print('once')"]))
    assert kinds(outcome) == ["passed", "timeout", "passed"]
    assert outcome.notes == ["cell 6 (double_check) did not finish in 2 seconds"]
    assert printed(outcome).count("once") == 1


def test_the_notebook_has_a_limit_of_its_own():
    limits = Limits(notebook_seconds=2)
    with Runner(limits, isolated=can_isolate()) as runner:
        outcome = runner.run(notebook(before=[STUBBORN]))
    assert kinds(outcome) == ["passed", "not run", "not run"]
    assert "ran out of its 2 seconds" in outcome.review[0]


def test_added_cells_cost_nothing(runner):
    troubles = [
        *("1 / 0", "exit()", "quit()", "import sys; sys.exit(1)", "input()", "os._exit(1)"),
        *("raise KeyboardInterrupt", "sys.stdin.read()", "def (", "len?", "print('\\ud800')"),
        *("raise ValueError('\\ud800')", "display({'text/plain': 3}, raw=True)", "'\0'"),
        *("import asyncio\nawait asyncio.sleep(0)", "sys.stdout = None", "%matplotlib nothing"),
    ]
    outcome = runner.run(notebook(after=troubles))
    assert (kinds(outcome), outcome.review) == (ALL_PASS, [])
    assert len(outcome.notes) == 1
    nbformat.writes(outcome.notebook).encode("utf-8")


def test_a_right_answer_that_warns_keeps_its_marks(runner):
    outcome = runner.run(notebook(in_answer("import warnings; warnings.warn('old')\nreturn 2 * x")))
    assert kinds(outcome) == ALL_PASS
    (output,) = toy.cell(outcome.notebook, "double_check").outputs
    assert output.name == "stdout" and "old" in output.text


@pytest.mark.parametrize(
    "flood",
    [
        "print('x' * 30_000_000)",
        "display({'text/html': 'x' * 30_000_000}, raw=True)",
        "for n in range(1200): print(n, flush=True)",
    ],
)
def test_long_output_is_cut(runner, flood):
    outcome = runner.run(notebook(before=[flood], after=["print('still shown')"]))
    assert kinds(outcome) == ALL_PASS
    assert len(json.dumps(outcome.notebook)) < runner.limits.cell_output_bytes + 50_000
    assert "[Output cut here.]" in printed(outcome) and "still shown" in printed(outcome)
    assert "was cut" in outcome.notes[0]


def test_the_cells_together_have_an_output_limit(runner):
    floods = ["print('x' * 2_000_000)"] * 6 + ["raise ValueError('x' * 30_000_000)"]
    outcome = runner.run(notebook(before=floods))
    assert kinds(outcome) == ALL_PASS
    assert len(json.dumps(outcome.notebook)) < runner.limits.notebook_output_bytes + 50_000


def test_only_slow_cells_are_skipped(runner):
    given = notebook(WRONG)
    toy.cell(given, "double_check").metadata["tags"] = ["skip-execution", "raises-exception"]
    given.cells.append(toy.code("long", "print('trained')", tags=["slow"]))
    given.cells.append(toy.code("other", "print('ran')", tags=["skip-execution"]))
    outcome = runner.run(given)
    assert kinds(outcome) == ["passed", "failed", "passed"]
    assert "ran" in printed(outcome) and "trained" not in printed(outcome)


def test_pip_installs_nothing(runner):
    assert output_of(runner, "%pip install ./nothing") == "Nothing is installed during grading."


def test_a_failing_lesson_cell_asks_for_review(runner):
    given = notebook()
    given.cells.append(toy.code("helper", "import not_there", locked=True))
    assert "raised ModuleNotFoundError" in runner.run(given).review[0]


def test_notebooks_run_side_by_side_and_share_nothing(runner):
    def run(number):
        return output_of(
            runner, f"import os\nopen('f{number}', 'w')\nprint(__import__('glob').glob('f*'))"
        )

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(run, range(4))) == [f"['f{n}']" for n in range(4)]


def test_closing_the_runner_gives_no_verdict(isolated):
    with ThreadPoolExecutor(1) as threads:
        with Runner(isolated=isolated) as runner:
            job = threads.submit(runner.run, notebook(STUBBORN))
            time.sleep(1.5)
        with pytest.raises(EngineError):
            job.result(timeout=30)


def test_a_kernel_killed_between_two_cells_costs_nothing(runner, monkeypatch):
    run_cell, killed = CellClient.run_cell, []

    async def kill_first(client, source, *rest):
        if source == RIGHT and not killed:
            killed.append(kernel_of(client))
            killed[0].kill()
            while client.kc.shell_channel.socket.get(zmq.EVENTS) & zmq.POLLOUT:
                await asyncio.sleep(0.01)  # until ZeroMQ knows that nobody listens
        return await run_cell(client, source, *rest)

    def kernel_of(client):
        parent = psutil.Process(client._process.pid)
        return [parent, *parent.children(recursive=True)][-1]

    monkeypatch.setattr(CellClient, "run_cell", kill_first)
    assert kinds(runner.run(notebook(RIGHT))) == ALL_PASS
    assert killed


def test_a_kernel_that_cannot_start_is_an_error_and_no_zero(isolated, monkeypatch):
    monkeypatch.setattr(judging, "imports_for", lambda code: ["todevice.not_there"])
    broken = Runner(isolated=isolated)
    with broken, pytest.raises(EngineError, match="not_there"):
        broken.run(notebook())
