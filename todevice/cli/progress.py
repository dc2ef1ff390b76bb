"""Run the visible checks on your saved answers. Shows how far you are in each lesson, and the next
exercise. Your files are not changed."""

import argparse
from pathlib import Path

from todevice import language
from todevice.cli import common
from todevice.course import layout
from todevice.engine.verdict import Limits

SUMMARY = "show how far you are, and the next exercise"
EXAMPLE = "todevice progress my-lessons"

_LONGEST_TIMEOUT_S = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=common.path,
        metavar="DIR",
        help="your copy (default: the one that you are in, or work/)",
    )
    parser.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for one cell (default: 60)"
    )


def main(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.timeout <= _LONGEST_TIMEOUT_S:
        raise layout.CourseError(f"--timeout must be above 0 and at most {_LONGEST_TIMEOUT_S}.")
    with common.quick_imports():
        from todevice.engine import progress
        from todevice.lab import report

    root = layout.find_root(layout.RELEASE)
    folder = arguments.folder or progress.default_folder(root)
    if folder.is_relative_to(Path.cwd()):
        folder = folder.relative_to(Path.cwd())
    width = max(map(len, progress.lessons_of(root, folder)))
    for_notebook = max(Limits.notebook_seconds, 10 * arguments.timeout)
    found = []
    with language.speaking(language.usual(root, folder)):
        for standing in progress.standings(root, folder, Limits(arguments.timeout, for_notebook)):
            print(report.line(standing, width), flush=True)
            found.append(standing)
        print(f"\n{report.closing(found)}")
    return 0
