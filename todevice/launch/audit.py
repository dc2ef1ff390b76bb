"""Runs a program under the audit's watcher, and joins the reports of all its processes."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from todevice.launch.run import run
from todevice.launch.watching import VARIABLE, ProcessAudit
from todevice.simulator.runner import Program
from todevice.tutor.audit.report import AuditReport


def audit(
    program: Program,
    machine_options: dict[str, Any],
    most_steps: int | None = None,
    explain: bool = True,
) -> AuditReport:
    """As `run`. Each process is stopped once it has taken `most_steps` steps."""
    pid = os.getpid()
    with tempfile.TemporaryDirectory(prefix="todevice-audit-", ignore_cleanup_errors=True) as name:
        own = ProcessAudit(Path(name), most_steps, is_child=False)
        os.environ[VARIABLE] = json.dumps([name, most_steps])
        try:
            status = run(program, machine_options, explain, own.watching())
        finally:
            os.environ.pop(VARIABLE, None)
        if os.getpid() != pid:  # a fork of the program comes this way too
            sys.stdout.flush()
            os._exit(status)
        files = sorted(Path(name).glob("*.json"), key=lambda file: int(file.stem))
        texts = [file.read_text(encoding="utf-8") for file in files]
    children = [AuditReport.from_json(text) for text in texts if text]
    return own.watcher.report(failed=status != 0).joined(children, lost=texts.count(""))
