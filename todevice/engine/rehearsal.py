"""A lesson's solution, graded as if a student had handed it in.

The build's own run has every cell and all the author's rights. This one skips `slow` cells, keeps
the time limits and, where there is a sandbox, sees no file but the lesson's own.
"""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from nbformat import NotebookNode

from todevice.course import cells, code, files, layout, materials, reading
from todevice.course.template import Template
from todevice.engine.judging import Engine
from todevice.engine.processes.forked import sandbox_faults
from todevice.engine.verdict import EngineError, Verdict
from todevice.language import ENGLISH, speaking

_SYSTEM_FOLDERS = ("dev", "etc", "proc", "sys")
_HOW_GRADING_DIFFERS = (
    f"Grading skips `{cells.SLOW}` cells, has no network, and has no files but those in "
    f"{materials.FOLDER}/, which are read-only."
)


def problems(lesson: layout.Lesson, solution: NotebookNode) -> list[str]:
    """Why the solution, which runs for its author, would fail elsewhere. Each names its cell."""
    source = files.read_notebook(lesson.source)
    template = Template.of_source(source, materials.read(lesson.source.parent))
    if found := [*_absolute_paths(source)]:
        return found
    if lesson.name.startswith(layout.APPENDIX_PREFIX):  # nobody grades one
        return []
    hidden = [lesson.root / name for name in (layout.SOURCE, layout.SOLUTIONS)]
    try:
        handed_in, _ = reading.read(files.encode_notebook(solution))
        with Engine([template], isolated=not sandbox_faults(), hidden=hidden) as engine:
            verdict = engine.judge(handed_in, template)
    except reading.UnreadableError as error:
        return [f"the grader would refuse the solution, which {error}"]
    except EngineError as error:
        return [f"the solution could not be graded: {error}"]
    with speaking(ENGLISH):
        return [*_failures(source, verdict)][:1]  # the rest mostly follow from it


def _failures(source: NotebookNode, verdict: Verdict) -> Iterator[str]:
    ran = {cell.id: cell for cell in verdict.notebook.cells}
    for number, cell in enumerate(source.cells, 1):
        outputs = ran.get(cell.id, {}).get("outputs", [])
        error = next((each for each in outputs if each.output_type == "error"), None)
        if error is None:
            continue
        is_raised = error.ename not in ("Timeout", "Crashed")  # the engine's own two
        if is_raised and cells.MAY_RAISE in cells.tags(cell):
            continue
        what = f"{error.ename}: {error.evalue}"
        if cells.is_check(cell):
            result = verdict.checks[cells.grade_id(cell)]
            what = result.error or result.details() or "it is not answered"
        why = _from_slow_cell(source.cells[: number - 1], what) or _HOW_GRADING_DIFFERS
        what = " ".join(what.split()).rstrip(".")
        yield f"{cells.label(number, cell)}: it fails when it is graded: {what}. {why}"


def _from_slow_cell(above: list[NotebookNode], error: str) -> str:
    for number, cell in enumerate(above, 1):
        if cell.cell_type == "code" and cells.SLOW in cells.tags(cell):
            for name in sorted(code.read(cell.source).binds):
                if f"name '{name}' is not defined" in error:
                    where = cells.label(number, cell)
                    return f"Grading skips {where}, which defines it, for its tag `{cells.SLOW}`."
    return ""


def _absolute_paths(source: NotebookNode) -> Iterator[str]:
    """With no sandbox, or in a cell that grading skips, such a path would go unnoticed."""
    for number, cell in enumerate(source.cells, 1):
        if cell.cell_type != "code":
            continue
        for node in ast.walk(cells.parse(cell.source)):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and _is_authors_file(text):
                yield (
                    f"{cells.label(number, cell)}: students and the grader have no {text}; "
                    f'put it in the lesson\'s {materials.FOLDER}/, and write "files/NAME"'
                )


def _is_authors_file(text: str) -> bool:
    if not text.isprintable():
        return False
    path = Path(os.path.expanduser(text))
    is_own = path.is_absolute() and len(path.parts) > 2 and path.parts[1] not in _SYSTEM_FOLDERS
    return is_own and os.path.isfile(path)
