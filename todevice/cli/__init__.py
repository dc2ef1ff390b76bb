"""The `todevice` command. Each subcommand is one module that parses, calls and prints.

A module gives `SUMMARY`, `EXAMPLE`, `add_arguments(parser)` and `main(arguments) -> int`. It
imports its machinery inside `main`, so that `--help` answers at once and without torch.
"""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from todevice.cli import (
    audit,
    build,
    common,
    doctor,
    grade,
    lab,
    progress,
    release,
    run,
    site,
    translations,
)
from todevice.course.layout import CourseError

_COMMANDS = {
    "lab": lab,
    "progress": progress,
    "doctor": doctor,
    "run": run,
    "audit": audit,
    "build": build,
    "release": release,
    "site": site,
    "grade": grade,
    "translations": translations,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line: the usage that argparse puts first hides the mistake."""
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _make_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    if not words:
        parser.print_help()
        return 0
    passed_on: list[str] = []
    if words[0] == "lab":
        words[1:], passed_on = lab.split_words(words[1:])
    runs_a_script = words[0] in ("run", "audit")  # whose output is its own
    if not runs_a_script and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a name's letters
    arguments, extra = parser.parse_known_args(words, argparse.Namespace(passed_on=passed_on))
    if extra:
        arguments.parser.error(f"it does not take {' '.join(map(repr, extra))}")
    try:
        return int(_COMMANDS[arguments.command].main(arguments))
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 1
    except (CourseError, OSError, ModuleNotFoundError) as error:
        print(f"todevice {arguments.command}: {_in_words(error)}", file=sys.stderr)
        return int(getattr(_COMMANDS[arguments.command], "ERROR_STATUS", 1))
    except KeyboardInterrupt:
        return 130


def _in_words(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):  # as after `pip install --no-deps`
        return common.lacking(error.name)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Make room and run this again: what was saved is kept."
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"Cannot use {error.filename2 or error.filename}: {error.strerror}."
    return str(error)


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="todevice",
        description="Learn PyTorch devices on a simulated CUDA machine.",
        epilog="`todevice COMMAND --help` says more about each. To begin: todevice lab",
    )
    parser.add_argument("--version", action="version", version=f"todevice {version('todevice')}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.SUMMARY,
            description=command.__doc__,
            epilog=f"example: {command.EXAMPLE}",
            allow_abbrev=False,
        )
        subparser.set_defaults(parser=subparser)
        command.add_arguments(subparser)
    return parser
