"""Make a zip of the course for students, with no solutions and no hidden tests. They unzip it and
run `python3 start.py`. A later zip can be unzipped over it, and loses none of their answers."""

import argparse

from todevice.cli import common
from todevice.course import layout
from todevice.language import ENGLISH

SUMMARY = "make a zip for students, without the solutions"
EXAMPLE = "todevice release --out week2.zip 02 03"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lessons", nargs="*", metavar="LESSON", help="name or number (default: all)")
    add(
        "--out",
        required=True,
        type=common.path,
        metavar="FILE.zip",
        help="a new file, or an earlier release to replace",
    )
    common.add_language(parser, "the language that it opens in (default: en)")


def main(arguments: argparse.Namespace) -> int:
    common.need_instructor_tools()
    root = layout.find_root(layout.SOURCE)
    lessons = layout.select_lessons(root, arguments.lessons, appendices=True)
    from todevice.course import bundle

    bundle.write(root, lessons, arguments.out, arguments.lang or ENGLISH)
    print(f"Wrote {arguments.out}, with {', '.join(lesson.name for lesson in lessons)}.")
    print("Students unzip it and run `python3 start.py`.")
    return 0
