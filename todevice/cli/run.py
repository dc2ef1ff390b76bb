"""Run a Python program or a notebook, unmodified, on a simulated machine. Exits as it does.

The Python processes that it starts, such as torchrun's workers, get the same kind of machine.
"""

import argparse

from todevice.cli import program
from todevice.course.layout import CourseError

SUMMARY = "run a script or a notebook on a simulated machine"
EXAMPLE = "todevice run --gpus 2 torchrun --nproc-per-node 2 train.py --epochs 1"

add_arguments = program.add_arguments


def main(arguments: argparse.Namespace) -> int:
    chosen = program.chosen(arguments)
    from todevice.launch.run import run

    try:
        return run(chosen, program.machine_options(arguments), explain=not arguments.no_explain)
    except ValueError as error:  # about the machine: the program's own errors become an exit status
        raise CourseError(str(error)) from error
