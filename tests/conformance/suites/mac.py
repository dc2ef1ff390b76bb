"""What a Mac's GPU answers: the snippets in mac/rules.txt, and the scripts beside it.

There is no reference for this suite. Its answers were written from PyTorch's source and from
reports, so each gives only the start of the text, and `--on mps` is what can prove one wrong.
"""

from functools import partial
from pathlib import Path

from ..case import Case, printable
from . import scripts, statements

FOLDER = Path(__file__).parents[1] / "mac"


def _ask(source, start):
    answer = statements.ask(source, "mps")
    return start if answer.startswith(start) else answer


def _every_case():
    topic = ""
    for paragraph in (FOLDER / "rules.txt").read_text(encoding="utf-8").split("\n\n")[1:]:
        if paragraph.startswith("## "):
            topic = paragraph[3:]
            continue
        template, start = paragraph.strip().removeprefix("@fallback\n").split("\n-> ")
        for source in statements.alternatives(template):
            yield Case(
                f"{topic}: {printable(source)}",
                "",
                partial(_ask, source, start),
                expected=start,
                mps=True,
                falls_back=paragraph.startswith("@fallback"),
            )
    for path in sorted(FOLDER.glob("*.py")):
        yield Case(path.stem, "", partial(scripts.run, path), expected=scripts.FINISHES, mps=True)


def cases(keyword):
    return [case for case in _every_case() if keyword in case.name]
