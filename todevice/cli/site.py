"""Make a website of the lessons and the manual, with no solutions and no hidden tests. It runs no
lesson: the outputs are those of the last `todevice build`."""

import argparse

from todevice import language
from todevice.cli import common
from todevice.course import layout

SUMMARY = "make a website of the lessons and the manual"
EXAMPLE = "todevice site --out site --lang en zh"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        required=True,
        type=common.path,
        metavar="DIR",
        help="a new or empty folder, or an earlier site to replace",
    )
    add(
        "--lang",
        nargs="+",
        choices=language.LANGUAGES,
        default=[language.ENGLISH],
        help="its language (default: en). A second goes in a subfolder, and the two are linked",
    )


def main(arguments: argparse.Namespace) -> int:
    for module in ("myst_nb", "furo", "sphinx_copybutton", "nbgrader"):
        common.need(module, ".[instructor,site]")
    root = layout.find_root(layout.SOURCE)
    with common.quick_imports():
        from todevice.course.site import publishing

    publishing.write(root, arguments.out, arguments.lang)
    print(f"Wrote the site in {arguments.out}. To read it, open http://localhost:8000 after:")
    print(f'  python3 -m http.server --bind 127.0.0.1 --directory "{arguments.out}"')
    return 0
