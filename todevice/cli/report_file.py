"""The file that `todevice audit --out` writes. It replaces nothing but an earlier report."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from todevice.course.layout import CourseError

if TYPE_CHECKING:
    from todevice.tutor.audit.report import AuditReport

_PAGES = (".html", ".htm")
_REPORTS_KEYS = {"findings", "card", "peak_memory", "step_time"}


def checked(out: Path) -> Path:
    """Call it before the program runs. The path is absolute, since a program can change folder."""
    if out.suffix.lower() not in (*_PAGES, ".json"):
        raise CourseError(f"--out needs a name that ends in .html or .json, not {out}.")
    if not out.parent.is_dir():
        raise CourseError(f"There is no folder {out.parent} to write {out.name} in.")
    if not _is_replaceable(out):
        raise CourseError(f"{out} exists and is not an audit's report. Give --out another name.")
    try:
        with out.open("ab") if out.exists() else tempfile.TemporaryFile(dir=out.resolve().parent):
            return out.absolute()
    except OSError as error:
        raise CourseError(f"Cannot write {out}: {error.strerror}.") from error


def write(report: "AuditReport", title: str, out: Path) -> None:
    from todevice.tutor.audit import page

    if not _is_replaceable(out):
        raise CourseError(f"The program wrote {out} itself, so the report was not saved there.")
    text = page.render(report, title) if out.suffix.lower() in _PAGES else report.to_json()
    out.write_bytes(text.encode())


def _is_replaceable(out: Path) -> bool:
    if not out.is_file():
        return not out.exists()
    if not (stored := out.read_bytes()):
        return True
    if out.suffix.lower() in _PAGES:
        from todevice.tutor.audit import page

        return stored.replace(b"\r\n", b"\n").startswith(page.START.encode())
    try:
        return json.loads(stored).keys() >= _REPORTS_KEYS
    except (ValueError, AttributeError, RecursionError):
        return False
