"""Each rule finds its fault, and is silent about the innocent code that looks like it.

In cases.txt, a line that ends in a rule's name must get that finding. No other line may get any.
"""

import re
from pathlib import Path

import pytest

from tests.audit.programs import audited
from todevice.tutor.audit.report import LESSONS

HERE = Path(__file__).parent
_, *PARTS = re.split(r"(?m)^== (.*)\n", (HERE / "cases.txt").read_text(encoding="utf-8"))
CASES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


def assert_marked_lines_are_found(folder, name, **machine):
    report, text = audited(folder, CASES[name], **machine)
    marked = {
        (rule, line.strip())
        for line in text.splitlines()
        if (rule := line.rpartition("# ")[2]) in LESSONS
    }
    assert not report.failed
    assert {(each.rule, each.code) for each in report.findings} == marked
    for each in report.findings:
        assert each.file == str(folder / "train.py")
        assert text.splitlines()[each.line - 1].strip() == each.code


@pytest.mark.parametrize("name", CASES)
def test_a_case(tmp_path, name):
    assert_marked_lines_are_found(tmp_path, name)


@pytest.mark.parametrize("machine", [{"mps": True}, {"compute": False}], ids=str)
def test_on_a_mac_and_without_values(tmp_path, machine):
    starts = ("wait: a running", "copy: the same", "growth: a list", "trained: a plain", "cpu: the")
    for start in (*starts, "trained: inputs", "eval: no", "copy: a data set"):
        (name,) = (name for name in CASES if name.startswith(start))
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        assert_marked_lines_are_found(folder, name, **machine)


def test_findings_name_what_is_at_fault(tmp_path):
    code = [
        text for name, text in CASES.items() if name.startswith(("trained: a pl", "growth: a l"))
    ]
    report, _ = audited(tmp_path, "".join(code))
    assert [each.message.split("`")[1] for each in report.findings] == [
        *("net.layers", "net.scale", "net.shift", "history['loss']")
    ]
    assert "never learn: 144." in report.findings[0].cost


def test_every_rule_has_a_case_and_a_lesson():
    for rule, lesson in LESSONS.items():
        assert any(f"# {rule}\n" in code for code in CASES.values())
        assert (HERE.parents[1] / "source" / lesson).is_dir()
