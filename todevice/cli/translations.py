"""List the text that a translation lacks, or whose English has changed since. Students see that
text in English. See docs/translating.md."""

import argparse
import textwrap

from todevice.course import layout
from todevice.language import ENGLISH, LANGUAGES

SUMMARY = "list the text that is not translated, or is out of date"
EXAMPLE = "todevice translations --update"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--update", action="store_true", help="also write today's English into the .po files"
    )


def main(arguments: argparse.Namespace) -> int:
    root = layout.find_root(layout.SOURCE)
    from todevice.course.translation import catalogues

    for language in sorted(set(LANGUAGES) - {ENGLISH}):
        done = total = 0
        for path, originals in catalogues.wanted(root, language).items():
            catalogue = catalogues.refreshed(path, originals, language)
            gaps = list(catalogues.gaps(catalogue))
            for state, english in gaps:
                opening = textwrap.shorten(english, 70, placeholder="...")
                print(f"{path.relative_to(root).as_posix()}: {state}: {opening}")
            done, total = done + len(catalogue) - len(gaps), total + len(catalogue)
            if arguments.update:
                catalogues.write(catalogue, path)
        print(f"{language}: {done:,} of {total:,} passages are translated.")
    return 0
