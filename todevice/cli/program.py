"""What `run` and `audit` share: which program to run, and on which machine."""

import argparse
import re
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from todevice.cli.common import quick_imports
from todevice.course.layout import CourseError

if TYPE_CHECKING:
    from todevice.simulator.runner import Program

_FOR_NOTEBOOKS = ("IPython", "nbformat", "chardet")  # a script needs none of them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpus", type=int, default=1, metavar="N", help="default: 1; 0 is a laptop"
    )
    parser.add_argument("--mps", action="store_true", help="a Mac: an Apple GPU, and no CUDA")
    parser.add_argument("--card", metavar="NAME", help="a real card to simulate, such as T4")
    parser.add_argument("--memory", metavar="SIZE", help="per GPU (default: the card's, or 16GiB)")
    parser.add_argument(
        "--no-compute", action="store_true", help="work out memory and time, but no values"
    )
    parser.add_argument(
        "--no-explain", action="store_true", help="show a device error with no note after it"
    )
    parser.add_argument(
        "-m", action="store_true", dest="is_module", help="SCRIPT is a module, as in python -m"
    )
    # One positional for both, since argparse would take a `--` that follows a separate SCRIPT.
    parser.add_argument(
        "command_line",
        nargs=argparse.PARSER,
        metavar="SCRIPT",
        help="a script, a notebook, or a Python command such as torchrun, and its arguments",
    )


def machine_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "gpus": arguments.gpus,
        "memory": arguments.memory,
        "card": arguments.card,
        "compute": not arguments.no_compute,
        "mps": arguments.mps,
    }


def name(arguments: argparse.Namespace) -> str:
    """The program's, as it was typed."""
    return _words(arguments)[0]


def chosen(arguments: argparse.Namespace) -> "Program":
    """A mistake is known before the seconds that importing torch takes."""
    name, *args = _words(arguments)
    command = None if arguments.is_module else _command_unless_file(name)
    is_notebook = not arguments.is_module and name.lower().endswith(".ipynb")
    cells = _cells_of(name) if is_notebook else []
    try:
        from todevice.simulator import runner
    except (ImportError, RuntimeError) as error:  # torch is missing, broken, too old or too new
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CourseError(f"{cause}. `todevice doctor` says more.") from error

    if is_notebook:
        from todevice.launch.notebook import NotebookCell, NotebookProgram

        return NotebookProgram(name, [NotebookCell(*cell) for cell in cells], args)
    if arguments.is_module:
        return runner.MainModule(name, args)
    return runner.ConsoleScript(command, args) if command else runner.Script(name, args)


def _words(arguments: argparse.Namespace) -> list[str]:
    words = arguments.command_line
    return words[1:] if words[0] == "--" and words[1:] else words


def _command_unless_file(name: str) -> EntryPoint | None:
    if Path(name).is_file():
        return None
    for command in entry_points(group="console_scripts", name=name):
        return command
    if re.fullmatch(r"py|python[\d.]*", name):
        raise CourseError(f"Leave out `{name}`: write just `train.py`, or `-m MODULE`.")
    if name.lower().endswith(".ipynb"):
        raise CourseError(f"There is no notebook {name}.")
    if Path(name).suffix:
        raise CourseError(f"There is no script {name}.")
    raise CourseError(f"There is no script {name}, and no Python package here has such a command.")


def _cells_of(name: str) -> list[tuple[int, str, list[str]]]:
    if missing := " ".join(module for module in _FOR_NOTEBOOKS if not find_spec(module)):
        raise CourseError(f"A notebook needs more than a script does: pip install {missing}")
    with quick_imports():
        from todevice.course import reading

    try:
        return reading.python_cells(Path(name).read_bytes())
    except reading.UnreadableError as cause:
        raise CourseError(f"{name} {cause}.") from cause
