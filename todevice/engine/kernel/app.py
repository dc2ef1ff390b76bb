"""An ipykernel that knows whose cell it is running, without what a batch has no use for.

The engine puts one line of orders above each cell. They are taken off before IPython sees the
cell, and the report goes back in the signed reply, never through anything that a cell prints.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ipykernel.iostream import OutStream
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from IPython.core.compilerop import CachingCompiler
from jupyter_client.session import Session
from traitlets.config import Config

from todevice.engine.kernel.checking import LessonNames, run_check
from todevice.engine.kernel.guard import Guard
from todevice.engine.output import OUTPUTS, OutputBudget, bounded, short_error
from todevice.engine.verdict import Limits
from todevice.language import speaking
from todevice.tutor.checks.result import CheckResult, error_result

_CHANNELS = ("shell", "iopub", "stdin", "control")
_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")


class GradingKernel(IPythonKernel):
    shell: Any

    def prepare(self) -> None:
        for name in _INSTALLERS:
            self.shell.register_magic_function(_install_nothing, "line", name)
        self.shell.ask_exit = lambda: None  # `exit()` ends nothing
        self.shell.compile = self._compiler = _Compiler()
        self._names = LessonNames(self.shell.user_ns)
        self._guard = Guard(self)

    async def do_execute(self, code: str, *more: Any, **named: Any) -> dict[str, Any]:  # type: ignore[override]
        first_line, _, source = code.partition("\n")
        orders = json.loads(first_line)
        guard, names, streams = self._guard, self._names, (sys.stdout, sys.stderr)
        touched = guard.restore() if orders["role"] == "check" else []
        self._set_up(orders)
        with speaking(orders["language"]):
            if orders["role"] == "check":
                reply = {"status": "ok", "execution_count": self.shell.execution_count}
                result: CheckResult | None = self._check(source, orders["exercise"], touched)
            else:
                named = {key: named[key] for key in named.keys() & {"silent", "store_history"}}
                with names.watching(source, orders["role"]):
                    reply = await super().do_execute(source, *more, **named)
                result = self._last_error() if reply.get("status") == "error" else None
        touched += guard.restore()
        self._guard, self._names, (sys.stdout, sys.stderr) = guard, names, streams
        found = bounded(asdict(result)) if result else None
        return reply | {"report": {"token": orders["token"], "touched": touched, "result": found}}

    def _set_up(self, orders: dict[str, Any]) -> None:
        self._compiler.place = orders["place"]
        for name, text in orders.get("modules", {}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        if orders.get("no_shell"):
            self.shell.system = lambda command: None

    def _check(self, source: str, exercise: str, touched: list[str]) -> CheckResult:
        self.shell.execution_count += 1
        self._forward_input(False)
        try:
            place_of = self._compiler.place_of
            return run_check(source, exercise, self._names, self._guard, place_of, touched)
        finally:
            self._restore_input()

    def _last_error(self) -> CheckResult | None:
        ran = self.shell.last_execution_result
        errors = (ran.error_before_exec, ran.error_in_exec) if ran else ()
        error = next((each for each in errors if each is not None), None)
        return None if error is None else error_result(error, self._compiler.place_of)


def _install_nothing(line: str) -> None:
    print("Nothing is installed during grading.")


class _Compiler(CachingCompiler):
    """Names a cell for what it is: the execution counts of this run mean nothing to a student."""

    def __init__(self) -> None:
        super().__init__()
        self.place = ""  # of the cell that is about to run
        self._places: dict[str, str] = {}
        self._folder = Path.cwd()

    def cache(self, *arguments: Any, **named: Any) -> str:
        file = super().cache(*arguments, **named)
        self._places[file] = self.place
        return file

    def format_code_name(self, name: str) -> tuple[str, str] | None:
        if name not in self._places:
            return None
        first, _, rest = self._places[name].partition(" ")
        return first, rest

    def place_of(self, file: str) -> str | None:
        """The name of a cell or of a file that was handed in, and None for any other."""
        is_handed_in = Path(file).is_relative_to(self._folder)
        return Path(file).name if is_handed_in else self._places.get(file)


class _FrugalSession(Session):
    """Sends no more output than the grader would keep, and says when it left some out."""

    output_bytes = 0
    budget = OutputBudget(0)

    def send(self, stream: Any, message: Any, content: Any = None, *more: Any, **named: Any) -> Any:  # type: ignore[override]
        whole = not isinstance(message, str)
        kind, content = (message["msg_type"], message["content"]) if whole else (message, content)
        if kind == "execute_input":
            self.budget = OutputBudget(self.output_bytes)
            content = None
        elif kind == "status" and content["execution_state"] == "busy":
            content = None
        elif kind == "execute_reply":
            content = content | short_error(content) | {"payload": [], "cut": self.budget.was_cut}
        elif kind in (*OUTPUTS, "error"):
            content = self.budget.admit(kind, content)
        if content is None or kind.startswith("comm"):
            return None
        if whole:
            message, content = message | {"content": content}, None
        return super().send(stream, message, content, *more, **named)


class _LazyStream(OutStream):
    """ipykernel flushes several times for each cell, and each time waits for another thread."""

    _was_written = False

    def write(self, string: str) -> int | None:  # type: ignore[override]
        count = super().write(string)
        self._was_written = True
        return count

    def flush(self) -> None:
        if self._was_written:
            self._was_written = False
            super().flush()


class _App(IPKernelApp):
    """The key is never written down, the engine watches the process, and nobody debugs."""

    def _leave_out(self, *arguments: Any, **named: Any) -> None: ...

    init_connection_file = write_connection_file = init_heartbeat = _leave_out
    init_pdb = parse_command_line = _leave_out


def run(limits: Limits, transport: str, ip: str, announce: Callable[[dict], None]) -> None:
    """Serve until killed, with the working directory as home."""
    home = os.getcwd()
    os.environ.update(HOME=home, USERPROFILE=home, IPYTHONDIR=os.path.join(home, ".ipython"))
    tempfile.tempdir = None
    sys.path.append(home)  # for the modules that were handed in
    sys.argv[:] = ["ipykernel_launcher"]
    config = Config()
    config.HistoryManager.enabled = False
    config.Kernel._execute_sleep = 0  # it keeps output ahead of the reply, and we wait for both
    config.InteractiveShell.xmode = "Plain"  # the usual one parses every library file it quotes
    config.IPKernelApp.outstream_class = f"{__name__}.{_LazyStream.__name__}"
    session = _FrugalSession(key=os.urandom(16).hex().encode(), username="kernel")
    session.output_bytes = limits.cell_output_bytes
    app = _App.instance(
        config=config, session=session, kernel_class=GradingKernel, transport=transport, ip=ip
    )
    app.initialize([])
    app.kernel.prepare()
    ports = {f"{name}_port": getattr(app, f"{name}_port") for name in _CHANNELS}
    announce({"transport": transport, "ip": ip, "key": session.key.decode(), **ports})
    app.start()
