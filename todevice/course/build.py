"""Make a lesson's notebooks/ and solutions/ from its source/, with nbgrader's pipelines.

The pipelines run in memory and without the gradebook, so a build that fails has changed nothing,
and no build touches an instructor's grades. The solution is then run on the simulator, and its
outputs are made fit to publish.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from importlib.util import find_spec
from itertools import dropwhile
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert import NotebookExporter
from nbformat import NotebookNode
from nbgrader.preprocessors import Execute, SaveCells
from traitlets.config import Config, PyFileConfigLoader

from todevice.course import cells, files, layout, materials, predictions
from todevice.course.config import configure
from todevice.course.layout import CourseError, Lesson
from todevice.course.lint import find_mistakes, missing_reasons
from todevice.course.materials import Materials
from todevice.course.translation.translating import secret_catalogue
from todevice.language import LANGUAGES

_CELL_TIMEOUT_S = 1800
_NOTE = "Note from To Device"
_WARNING_FOLDER = re.compile(r"^.*[/\\](?=[^/\\]+\.py:\d+: \w*Warning: )", re.MULTILINE)
_WARNING_IN_CELL = re.compile(r"^\d+\.py(?=:\d+: \w*Warning: )", re.MULTILINE)

Rehearsal = Callable[[Lesson, NotebookNode], list[str]]  # what fails if a solution is graded


def load_config(root: Path) -> Config:
    config = Config()
    configure(config)
    if (root / layout.CONFIG).is_file():
        try:
            config.merge(PyFileConfigLoader(layout.CONFIG, path=str(root)).load_config())
        except Exception as error:  # it is the instructor's own Python
            raise CourseError(f"{layout.CONFIG}: {type(error).__name__}: {error}") from error
    return config


def generate(lesson: Lesson) -> tuple[NotebookNode, NotebookNode]:
    """The lesson's release to a class, and its solution as yet unrun."""
    source = files.read_notebook(lesson.source)
    if mistakes := find_mistakes(lesson, source):
        raise _in_source(lesson, mistakes)
    config = load_config(lesson.root)
    release = _convert(lesson.name, source, config.GenerateAssignment.preprocessors, config)
    return release, _convert(lesson.name, source, config.GenerateSolution.preprocessors, config)


def for_self_study(lesson: Lesson, release: NotebookNode) -> NotebookNode:
    """What notebooks/ holds: the release, and the truth about each prediction."""
    source = files.read_notebook(lesson.source)
    if mistakes := missing_reasons(source):
        raise _in_source(lesson, mistakes)
    reasons = {each: secret_catalogue(lesson.root, lesson.name, each) for each in LANGUAGES}
    return predictions.with_reveals(release, source, reasons)


def build(lesson: Lesson, rehearse: Rehearsal | None = None) -> None:
    """The grader stands above this package, so the command hands it in as `rehearse`."""
    release, solution = generate(lesson)
    release = for_self_study(lesson, release)
    given = materials.read(lesson.source.parent)
    _protect_answers(lesson, release)
    _protect_files(lesson, given)
    if problems := _execute(solution, lesson.root, given):
        raise _in_source(lesson, problems)
    if rehearse and (problems := rehearse(lesson, solution)):
        raise _in_source(lesson, problems)
    _protect_answers(lesson, release)  # again, since the run may have taken minutes
    for notebook, path in ((release, lesson.release), (solution, lesson.solution)):
        materials.deliver(given, path.parent)
        files.write_notebook(notebook, path)


def missing_packages(lesson: Lesson) -> list[str]:
    """Those that the source's metadata lists under `todevice.needs`, and that are not installed."""
    needs = files.read_notebook(lesson.source).metadata.get("todevice", {}).get("needs", [])
    if not isinstance(needs, list) or not all(str(name).isidentifier() for name in needs):
        raise _in_source(lesson, ['its metadata\'s `needs` must be a list such as ["tensorflow"]'])
    return [name for name in map(str, needs) if find_spec(name) is None]


def stale_files(lesson: Lesson) -> Iterator[Path]:
    """The lesson's generated files that a build would change, outputs aside. Runs nothing."""
    release, solution = generate(lesson)
    if not matches(lesson.release, for_self_study(lesson, release)):
        yield lesson.release
    if not matches(lesson.solution, solution):
        yield lesson.solution
    given = materials.read(lesson.source.parent)
    for folder in (lesson.release.parent, lesson.solution.parent):
        if not materials.is_delivered(given, folder):
            yield folder / materials.FOLDER


def matches(path: Path, wanted: NotebookNode) -> bool:
    return path.is_file() and _inputs(files.read_notebook(path)) == _inputs(wanted)


def strays(root: Path) -> list[Path]:
    """Folders that no build accounts for, as after a lesson was renamed."""
    names = layout.notebook_names(root / layout.SOURCE)
    return [
        path
        for folder in (layout.SOURCE, layout.RELEASE, layout.SOLUTIONS)
        for path in sorted((root / folder).glob("[!.]*"))
        if path.name not in names and any(path.glob("*.ipynb"))
    ]


def _convert(name: str, source: NotebookNode, steps: Sequence[Any], config: Config) -> NotebookNode:
    exporter = NotebookExporter(config=config, default_preprocessors=[])
    for step in steps:
        if step not in (SaveCells, Execute):  # Execute passes over errors; ours does not
            exporter.register_preprocessor(step)
    resources = {"nbgrader": {"assignment": "", "notebook": name}}
    text, _ = exporter.from_notebook_node(deepcopy(source), resources)
    return nbformat.reads(text, as_version=4)


def _protect_answers(lesson: Lesson, release: NotebookNode) -> None:
    if not lesson.release.exists():
        return
    present = files.read_notebook(lesson.release)
    if not files.is_untouched(present) and files.digest(present) != files.digest(release):
        raise CourseError(
            f"Someone has typed in {lesson.release.relative_to(lesson.root)}, and a build would "
            "overwrite their answers. Move that file elsewhere, then build again."
        )


def _protect_files(lesson: Lesson, given: Materials) -> None:
    for folder in (lesson.release.parent, lesson.solution.parent):
        for name in materials.changed(given, folder):
            raise CourseError(
                f"Someone has changed {(folder / name).relative_to(lesson.root)}, and a build "
                "would overwrite it. Move that file elsewhere, then build again."
            )


def _inputs(notebook: NotebookNode) -> list[tuple[Any, ...]]:
    return [
        (cell.get("id"), cell.cell_type, cell.source, cell.metadata, cell.get("attachments"))
        for cell in notebook.cells
    ]


def _in_source(lesson: Lesson, problems: Sequence[str]) -> CourseError:
    where = lesson.source.relative_to(lesson.root)
    return CourseError("\n".join(f"{where}: {problem}" for problem in problems))


def _execute(notebook: NotebookNode, root: Path, given: Materials) -> list[str]:
    """Run every cell, beside only `given`. Returns what went wrong, naming the cells."""
    metadata = dict(notebook.metadata)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        materials.deliver(given, Path(scratch))
        if failure := _run(notebook, scratch):
            return [failure]
    notebook.metadata = metadata  # the kernel wrote its Python version there
    local_paths = [scratch, str(root), sys.prefix, str(Path.home()), tempfile.gettempdir()]
    problems = []
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "code":
            _tidy(cell)
            problems += [f"{cells.label(number, cell)}: {p}" for p in _problems(cell, local_paths)]
    return problems


def _run(notebook: NotebookNode, folder: str) -> str | None:
    started: list[str] = []
    client = NotebookClient(
        notebook,
        timeout=_CELL_TIMEOUT_S,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        extra_arguments=["--IPKernelApp.log_level=ERROR"],
        on_cell_start=lambda cell, cell_index: started.append(cells.label(cell_index + 1, cell)),
    )
    # The second variable picks this environment's `python3` kernel over one in the home folder.
    environment = os.environ | {"TODEVICE_BACKEND": "simulated", "JUPYTER_PREFER_ENV_PATH": "1"}
    environment["TODEVICE_LANG"] = "en"  # whatever its author reads
    environment["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # a first download would show a widget
    try:
        client.execute(cwd=folder, env=environment)
    except CellExecutionError as error:
        return f"{started[-1]}: it raised {error.ename}: {error.evalue}"
    except CellTimeoutError:
        return f"{started[-1]}: it ran for over {_CELL_TIMEOUT_S} s"
    except DeadKernelError:
        return f"{started[-1]}: the kernel died"
    return None


def _tidy(cell: NotebookNode) -> None:
    """Drop the file paths that Python puts in tracebacks and before warnings. A note stays."""
    for output in cell.outputs:
        if output.output_type == "error":
            note = list(dropwhile(lambda line: not line.startswith(_NOTE), output.traceback))
            last_line = f"\x1b[31m{output.ename}\x1b[39m: {output.evalue}"
            output.traceback = [last_line, "", *note] if note else [last_line]
        elif output.output_type == "stream" and output.name == "stderr":
            output.text = _WARNING_IN_CELL.sub("cell.py", _WARNING_FOLDER.sub("", output.text))


def _problems(cell: NotebookNode, local_paths: list[str]) -> Iterator[str]:
    raised = any(output.output_type == "error" for output in cell.outputs)
    if cells.MAY_RAISE in cells.tags(cell) and not raised:
        yield f"it is tagged `{cells.MAY_RAISE}`, but raised nothing"
    if any("widget" in kind for output in cell.outputs for kind in output.get("data", {})):
        yield "it shows a widget, which does not survive saving"
    text = "\n".join(_texts(cell))
    for path in local_paths:
        if Path(path).name and re.search(rf"(?<![\w.]){re.escape(path)}(?!\w)", text):
            yield f"its output shows the local path {path}"
            break


def _texts(cell: NotebookNode) -> Iterator[str]:
    for output in cell.outputs:
        yield output.get("text", "") + output.get("evalue", "")
        yield from output.get("traceback", [])
        for kind, value in output.get("data", {}).items():
            if kind not in ("image/png", "image/jpeg"):
                yield str(value)
