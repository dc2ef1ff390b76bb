"""Run a Python program, unmodified, on a simulated machine. Exits as the program does.

The Python processes that it starts, such as torchrun's workers, get the same kind of machine.
"""

import argparse
import re
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from todevice.course.layout import CourseError

SUMMARY = "run a script on a simulated machine"
EXAMPLE = "todevice run --gpus 2 torchrun --nproc-per-node 2 train.py --epochs 1"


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
        help="a script, or a Python command such as torchrun, and its arguments",
    )


def main(arguments: argparse.Namespace) -> int:
    words = arguments.command_line
    name, *args = words[1:] if words[0] == "--" and words[1:] else words
    # A mistake is known before the seconds that importing torch takes.
    command = None if arguments.is_module else _command_unless_script(name)
    try:
        from todevice.simulator import runner
    except (ImportError, RuntimeError) as error:  # torch is missing, broken, too old or too new
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CourseError(f"{cause}. `todevice doctor` says more.") from error
    from todevice.launch.run import run

    program: runner.Program
    if arguments.is_module:
        program = runner.MainModule(name, args)
    elif command:
        program = runner.ConsoleScript(command, args)
    else:
        program = runner.Script(name, args)
    machine_options = {
        "gpus": arguments.gpus,
        "memory": arguments.memory,
        "card": arguments.card,
        "compute": not arguments.no_compute,
        "mps": arguments.mps,
    }
    try:
        return run(program, machine_options, explain=not arguments.no_explain)
    except ValueError as error:  # about the machine: the program's own errors become an exit status
        raise CourseError(str(error)) from error


def _command_unless_script(name: str) -> EntryPoint | None:
    if Path(name).is_file():
        if name.lower().endswith(".ipynb"):
            raise CourseError(
                f"{name} is a notebook, not a script. `todevice lab` opens notebooks."
            )
        return None
    for command in entry_points(group="console_scripts", name=name):
        return command
    if re.fullmatch(r"py|python[\d.]*", name):
        raise CourseError(f"Leave out `{name}`: write `todevice run train.py`, or `-m MODULE`.")
    also = "" if Path(name).suffix else ", and no Python package here has such a command"
    raise CourseError(f"There is no script {name}{also}.")
