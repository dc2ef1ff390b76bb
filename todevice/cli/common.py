"""What the commands share: checks that turn a user's mistake into one line."""

import argparse
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from todevice.course.layout import CourseError
from todevice.language import LANGUAGES


def path(word: str) -> Path:
    """An argparse type."""
    if not word:  # as from an unset shell variable; Path would read it as this folder
        raise argparse.ArgumentTypeError("it is empty")
    try:
        return Path(word).expanduser()
    except RuntimeError:
        raise argparse.ArgumentTypeError(f"{word} names no user's home folder") from None


def add_language(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--lang", choices=LANGUAGES, help=f"{help}; zh is Simplified Chinese")


def lacking(module: str | None, install: str = ".") -> str:
    # The package is on no index, so only the course's folder can supply it.
    return f'This needs {module}. In the course\'s folder: pip install "{install}"'


def need(module: str, install: str = ".") -> None:
    if find_spec(module) is None:
        raise CourseError(lacking(module, install))


def need_instructor_tools() -> None:
    need("nbgrader", ".[instructor]")


@contextmanager
def quick_imports() -> Iterator[None]:
    # jsonschema would spend two seconds on this grammar of addresses, which nothing here uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.disable()  # modules make many objects and next to no garbage
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
