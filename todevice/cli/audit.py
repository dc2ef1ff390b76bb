"""Run a program on a simulated machine, and report its device mistakes and its waste, worst first.

Exits with 0 for no findings, 1 for findings, and 2 if the program failed or could not be audited.
The comment `# todevice: ignore[RULE]` silences a line.
"""

import argparse

from todevice.cli import common, program, report_file
from todevice.course.layout import CourseError

SUMMARY = "find a program's device mistakes and its waste"
EXAMPLE = "todevice audit --card T4 --steps 20 train.py --batch-size 64"
ERROR_STATUS = 2  # since 1 means findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=_steps, metavar="N", help="stop after N optimizer steps")
    parser.add_argument(
        "--out", type=common.path, metavar="FILE", help="also write the report, as .html or .json"
    )
    program.add_arguments(parser)


def _steps(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"it must be a whole number from 1 up, not {word!r}")
    return int(word)


def main(arguments: argparse.Namespace) -> int:
    out = arguments.out and report_file.checked(arguments.out)
    chosen = program.chosen(arguments)
    from todevice.launch.audit import audit
    from todevice.tutor.audit import terminal

    options = program.machine_options(arguments)
    try:
        report = audit(chosen, options, arguments.steps, explain=not arguments.no_explain)
    except ValueError as error:  # about the machine: the program's own errors are in the report
        raise CourseError(str(error)) from error
    terminal.show(report)
    if out:
        report_file.write(report, program.name(arguments), out)
    return report.exit_status
