"""The machines of a pytest session, and what a failure on one of them looks like.

The suite's machine lasts as long as the process, as a real one does, so the tensors of modules and
wide fixtures stay usable. A marked test has a fresh machine inside it.
"""

import inspect
from collections.abc import Generator
from typing import Any

import pytest

from todevice.launch import inheritance
from todevice.simulator import simulate
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import Machine, running_machine
from todevice.simulator.lifecycle import build_machine, running
from todevice.simulator.patches import Patches
from todevice.tutor import notes


class SimulatedSession:
    def __init__(self) -> None:
        self._machines: list[Machine] = []  # the suite's, then a marked test's
        self._suite_options: dict[str, Any] | None = None
        self._test_options: dict[str, Any] | None = None  # of a machine that is yet to start

    def start_for_suite(self, config: pytest.Config, gpus: int) -> None:
        self._suite_options = {"gpus": gpus}
        machine = build_machine(gpus)
        self._suite = Patches()
        config.add_cleanup(self._suite.close)
        self._suite.enter_context(running(machine))
        inheritance.install(self._suite)
        self._machines.append(machine)

    def pytest_report_header(self) -> list[str]:
        return [f"todevice: simulated GPUs: {machine.installed}" for machine in self._machines]

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # xdist's controller runs no test, and its workers start machines of their own.
        if self._suite_options and not session.config.pluginmanager.has_plugin("dsession"):
            inheritance.pass_on(self._suite, self._suite_options, notes.is_explaining())

    def prepare_for_test(self, marker: pytest.Mark) -> None:
        """Its machine starts only after the fixtures that outlive it have been set up."""
        options = inspect.signature(simulate).bind(*marker.args, **marker.kwargs)
        options.apply_defaults()
        build_machine(**options.arguments)  # refuses bad values
        self._test_options = options.arguments

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> None:
        if request.scope == "function":
            self._start_for_test(request.node)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._start_for_test(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._test_options = None  # its set-up may have failed first

    def _start_for_test(self, item: pytest.Item) -> None:
        options, self._test_options = self._test_options, None
        if options is None:
            return
        patches = Patches()
        item.addfinalizer(patches.close)  # the test's first, so the last to run
        patches.enter_context(simulate(**options))
        inheritance.pass_on(patches, options, notes.is_explaining())
        if not self._machines:
            inheritance.install(patches)
        self._machines.append(running_machine())

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """After each phase of a test: amend its outcome, of which pytest then makes the report."""
        error = call.excinfo.value if call.excinfo else None
        note = notes.note_lines(error) if error else []  # while the machine is as the error left it
        unseen = self._recover()
        if call.when == "teardown":
            del self._machines[1 if self._suite_options else 0 :]
        if error is None or isinstance(error, pytest.skip.Exception):
            if unseen:
                call.excinfo = _failure(unseen)
            return
        notes.tidy(error)
        for text in filter(None, ("\n".join(note), unseen)):
            if text not in getattr(error, "__notes__", ()):  # a fixture's error is raised again
                error.add_note(text)
        if error.__traceback__:
            call.excinfo = pytest.ExceptionInfo.from_exception(error)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """The same for the code that a test module runs as it is imported."""
        report = yield
        call = getattr(report, "call", None)
        if call and call.excinfo and (note := notes.note_lines(call.excinfo.value)):
            report.longrepr = "\n".join([report.longreprtext, *note])
        if (unseen := self._recover()) and not report.failed:
            report.outcome, report.longrepr = "failed", unseen
        return report

    def _recover(self) -> str:
        """Undo a device-side assert, as no real GPU can. Describe one that nothing waited for."""
        unseen = ""
        for machine in self._machines:
            if machine.failed_assertion and not machine.halted:
                unseen = f"Nothing waited for a kernel that failed:\n{machine.failed_assertion}"
                if machine.kind is CUDA:
                    unseen += "\nTo see which line launched it, set CUDA_LAUNCH_BLOCKING=1."
            machine.failed_assertion, machine.halted = None, False
        return unseen


def _failure(message: str) -> pytest.ExceptionInfo[BaseException]:
    try:
        pytest.fail(message, pytrace=False)
    except pytest.fail.Exception as failure:
        return pytest.ExceptionInfo.from_exception(failure)
