"""pytest, run in a process of its own on the small suites in suites/. Each launch serves many."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

HERE = Path(__file__).parent
ASSERT = "index out of bounds"
UNSEEN = "Nothing waited for a kernel that failed"


class Run:
    def __init__(self, folder, *words, first=""):
        """Only the plug-ins that are named get loaded, whether or not they are installed."""
        main = f"import sys, pytest\n{first}\nsys.exit(pytest.main())"
        words = ["-p", "todevice.pytest_plugin", "--junitxml=out.xml", "--strict-markers", *words]
        variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(HERE.parents[1])}
        done = subprocess.run(
            [sys.executable, "-Xutf8", "-c", main, *words],
            cwd=folder,
            env={**os.environ, **variables},
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        self.status, self.printed = done.returncode, done.stdout + done.stderr
        self.passed, self.others = set(), {}
        if (folder / "out.xml").exists():
            for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
                if len(case):
                    self.others[case.get("name")] = f"{case[0].tag}: {case[0].text}"
                else:
                    self.passed.add(case.get("name"))


def suite(name, folder):
    for file in (HERE / "suites" / name).glob("*.py"):
        shutil.copy(file, folder / file.name.removeprefix("its_"))
    return folder


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = suite("whole", tmp_path_factory.mktemp("whole"))
    (folder / "pytest.ini").write_text("[pytest]\naddopts = --simulate-gpus 2", encoding="utf-8")
    return Run(folder, "--continue-on-collection-errors")


def test_only_the_faulty_tests_of_a_suite_fail(whole):
    assert "todevice: simulated GPUs: 2" in whole.printed
    assert whole.others.keys() == {
        *("test_mixing", "test_mixing_in_unittest", "test_an_assert", "test_an_unseen_assert"),
        *("test_an_unseen_assert_and_a_failure", "test_an_unseen_assert_and_a_skip"),
        *("test_an_assert_in_teardown", "test_an_assert_in_a_wide_fixture_of_a_marked_test"),
        *("test_imported_with_an_assert", "test_imported_with_mixing"),
    }, whole.printed
    assert len(whole.passed) == 8


@pytest.mark.parametrize(
    ("test", "kind", "parts"),
    [
        ("mixing", "failure", ["Note from To Device", "`GLOBAL` is on cuda:0"]),
        ("mixing_in_unittest", "failure", ["`GLOBAL` is on cuda:0"]),
        ("imported_with_mixing", "error", ["Note from To Device", "is on cpu"]),
        ("an_assert", "failure", ["device-side assert triggered", "Note from To Device"]),
        ("an_unseen_assert", "failure", [UNSEEN, ASSERT, "CUDA_LAUNCH_BLOCKING=1"]),
        ("an_unseen_assert_and_a_failure", "failure", ["its own fault", UNSEEN]),
        ("an_unseen_assert_and_a_skip", "failure", [UNSEEN]),
        ("an_assert_in_teardown", "error", [UNSEEN]),
        ("an_assert_in_a_wide_fixture_of_a_marked_test", "error", [UNSEEN]),
        ("imported_with_an_assert", "error", [UNSEEN]),
    ],
)
def test_a_failure_says_why(whole, test, kind, parts):
    report = whole.others[f"test_{test}"]
    assert report.startswith(kind)
    assert [part for part in parts if part not in report] == [], report


def test_a_traceback_reads_as_on_a_gpu(whole):
    assert "functional.py" in whole.others["test_mixing"]
    frames = [line for line in whole.printed.splitlines() if line.startswith(">") or ".py:" in line]
    for ours in (os.path.join("todevice", "simulator"), "overrides.py", "handle_torch_function("):
        assert not [line for line in frames if ours in line]


def test_a_race_is_in_the_summary(whole):
    assert "RaceWarning" in whole.printed.partition("test_suite.py::test_a_race\n")[2]


def test_a_marker_needs_no_flag(tmp_path):
    run = Run(suite("marked", tmp_path))
    assert len(run.passed) == 9, run.printed
    assert UNSEEN in run.others.pop("test_an_unseen_assert")
    assert {name: text.partition(",")[0] for name, text in run.others.items()} == {
        "test_bad[gpus]": "error: pytest.mark.simulate: gpus must be a whole number from 0 to 16",
        "test_bad[name]": "error: pytest.mark.simulate: got an unexpected keyword argument 'gpu'",
    }


def test_an_xdist_worker_has_the_machine(tmp_path):
    tests = ["test_suite.py", "-k", "before_collection or test_an_assert or stay_usable"]
    run = Run(suite("whole", tmp_path), "-p", "xdist.plugin", "-n1", "--simulate-gpus=2", *tests)
    assert run.passed == {"test_it_began_before_collection", "test_tensors_stay_usable"}
    assert "Note from To Device" in run.others["test_an_assert"]


def test_unasked_it_does_nothing(tmp_path):
    test = """
import os, sys
def test_nothing(request):
    ours = {name for name in sys.modules if name.startswith(("torch", "todevice"))}
    assert ours == {"todevice", "todevice.pytest_plugin"}
    assert request.fixturenames == ["request"]
    assert not [name for name in os.environ if name.startswith("TODEVICE_RUN")]
"""
    (tmp_path / "test_it.py").write_text(test, encoding="utf-8")
    run = Run(tmp_path)
    assert run.passed == {"test_nothing"}, run.printed
    assert "todevice:" not in run.printed


def test_without_torch_only_what_asks_for_it_fails(tmp_path):
    tests = "import pytest\ndef test_plain(): pass\n@pytest.mark.simulate\ndef test_marked(): pass"
    (tmp_path / "test_it.py").write_text(tests, encoding="utf-8")
    (hiding := tmp_path / "hiding").mkdir()
    absent = "raise ModuleNotFoundError(\"No module named 'torch'\")"
    (hiding / "torch.py").write_text(absent, encoding="utf-8")
    no_torch = f"sys.path.insert(0, {str(hiding)!r})"
    run = Run(tmp_path, first=no_torch)
    assert run.passed == {"test_plain"}
    assert run.others["test_marked"].endswith("cannot start: No module named 'torch'")
    run = Run(tmp_path, "--simulate-gpus=1", first=no_torch)
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert run.printed.startswith("ERROR: --simulate-gpus: the simulator cannot start")


def test_a_count_that_is_no_number_is_a_usage_error(tmp_path):
    run = Run(tmp_path, "--simulate-gpus=two")
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert "--simulate-gpus: invalid int value: 'two'" in run.printed
