"""Each `# Fails` snippet of the troubleshooting page raises its heading's text, and each fix runs.

A comment under a heading, such as `<!-- machine: gpus=0 -->`, says what its snippets need.
"""

import contextlib
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

import todevice

PAGE = (Path(__file__).parents[2] / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
SNIPPET = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IMPORTS, *SNIPPETS = SNIPPET.findall(PAGE)
(EVERY_RANK,) = [code for code in SNIPPETS if code.startswith("# Every rank\n")]
SNIPPETS.remove(EVERY_RANK)

pytestmark = pytest.mark.filterwarnings("error::todevice.RaceWarning")

MACHINES = {
    "": {},
    "gpus=0": {"gpus": 0},
    "gpus=2": {"gpus": 2},
    "memory=64MiB": {"memory": "64MiB"},
    "mps": {"mps": True},
    "mps, memory=64MiB": {"mps": True, "memory": "64MiB"},
    "mkldnn": {},
    "fork": {},
    "ranks": {"gpus": 2},
}
MISSING = {
    "cpu-build": torch.backends.cuda.is_built(),
    "mkldnn": not torch.backends.mkldnn.is_available(),
    "fork": sys.platform != "linux",
}


class Case(NamedTuple):
    text: str
    machine: str
    fails: str
    works: str


def read_cases():
    for entry in PAGE.split("\n### ")[1:]:
        text = entry.partition("\n")[0].strip("`")
        machine = "".join(re.findall(r"<!-- machine: (.*) -->", entry))
        snippets = [code for code in SNIPPET.findall(entry) if code != EVERY_RANK]
        for fails, works in zip(snippets[::2], snippets[1::2], strict=True):
            yield Case(text, machine, fails, works)


CASES = list(read_cases())


@pytest.fixture(params=CASES, ids=lambda case: case.text[:60])
def case(request, tmp_path, monkeypatch):
    """The case, with its machine running and the page's checkpoint in the working directory."""
    machine = request.param.machine
    if MISSING.get(machine):
        pytest.skip(f"needs {machine}")
    monkeypatch.chdir(tmp_path)
    if "gpu1.pt" in request.param.fails:
        with todevice.simulate(gpus=2):
            torch.save({"weight": torch.ones(3, device="cuda:1")}, "gpu1.pt")
    is_real = machine == "cpu-build"
    with contextlib.nullcontext() if is_real else todevice.simulate(**MACHINES[machine]):
        yield request.param


def run(case, code):
    if case.machine == "ranks":
        todevice.check.ranks(exec, IMPORTS + EVERY_RANK + code, {})
    else:
        exec(IMPORTS + code, {})


def test_the_failing_snippet_raises_the_heading(case):
    with pytest.raises(Exception, match=re.escape(case.text)):
        run(case, case.fails)


def test_the_fix_raises_nothing(case):
    run(case, case.works)
    if torch.cuda.is_available():
        torch.cuda.synchronize()  # a device-side assert shows only at a wait


def test_every_heading_and_snippet_is_in_a_labelled_pair():
    assert [code for case in CASES for code in (case.fails, case.works)] == SNIPPETS
    assert {case.text for case in CASES} == set(re.findall(r"^### `(.*)`$", PAGE, re.MULTILINE))
    assert {(case.fails[:8], case.works[:8]) for case in CASES} == {("# Fails\n", "# Works\n")}
