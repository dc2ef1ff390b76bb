"""Lessons and pages in another language. Whatever a catalogue lacks stays in English."""

import base64
import re
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path

from nbformat import NotebookNode

from todevice.course import cells, inlining, layout
from todevice.course.translation import originals, passages
from todevice.course.translation.passages import Passage
from todevice.language import ENGLISH, Translations, catalogue

COMMON = "common"
NOTICE = "*A model made this translation, and no native speaker has reviewed it.*"
_LOCAL_LINK = re.compile(r"\[([^\[\]]+)\]\([\w./-]+(?:#[\w-]+)?\)")
_DRAWING = re.compile(r"(?<=\]\(data:image/svg\+xml;base64,)[\w+/=]+(?=\))")


def notebook(
    english: NotebookNode, lesson: str, language: str, given: NotebookNode | None = None
) -> NotebookNode:
    """A copy with its prose translated. In a student's copy, only that which was `given`."""
    if language == ENGLISH:
        return english
    translated = deepcopy(english)
    known = {cell.source for cell in (given or english).cells if not cells.is_answer(cell)}
    prose = [c for c in translated.cells if c.cell_type == "markdown" and c.source in known]
    texts = [markdown(cell.source, lesson, language) for cell in prose]
    is_said = any(originals.language_of(cell.source) for cell in english.cells[:1])  # and edited
    if not is_said and texts != [cell.source for cell in prose]:
        texts[0] = _with_notice(texts[0], language)
    for cell, text in zip(prose, texts, strict=True):
        if text != cell.source:
            cell.source = originals.with_original(text, cell.source, language)
    return translated


def markdown(english: str, lesson: str, language: str) -> str:
    """One of a lesson's cells, with the drawings that are in it."""
    own, common = catalogue(lesson, language), catalogue(COMMON, language)
    text = _replace(english, passages.in_markdown(english), lambda p: common.match(own.get(p.text)))
    return _DRAWING.sub(lambda found: _inlined(found[0], own), text)


def drawing(svg: str, name: str, translations: Translations) -> str:
    return _replace(svg, passages.in_drawing(svg), lambda each: translations.get(each.text, name))


def page(english: str, path: str, language: str) -> str:
    """A page such as "docs/mac.md". A heading keeps its English anchor, which links use."""
    entries = catalogue(page_catalogue(path), language).entries
    by_words = {_LOCAL_LINK.sub(r"\1", each): each for each in entries}

    def translate(passage: Passage) -> str:
        # A bundle's pages have lost their links to what it does not hold.
        known = by_words.get(_LOCAL_LINK.sub(r"\1", passage.text), "")
        has_links = all(link[0] in known for link in _LOCAL_LINK.finditer(passage.text))
        text = entries.get(passage.text) or (entries[known] if known and has_links else "")
        if text and passage.role == "heading":
            return f'<a id="{anchor(passage.text)}"></a>{text}'
        return text or passage.text

    text = _replace(english, passages.in_markdown(english), translate)
    return text if text == english else _with_notice(text, language)


def page_catalogue(path: str) -> str:
    return f"manual-{Path(path).stem.lower()}"


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def secret_catalogue(root: Path, lesson: str, language: str) -> Translations:
    return Translations.read([root / layout.SECRET_LOCALE / language / f"{lesson}.po"])


def _inlined(encoded: str, translations: Translations) -> str:
    """A notebook holds a drawing without its name, so that is found by the content."""
    for path in inlining.DRAWINGS.glob("*.svg"):
        svg = path.read_text(encoding="utf-8")
        if base64.b64encode(svg.encode()).decode() == encoded:
            return base64.b64encode(drawing(svg, path.name, translations).encode()).decode()
    return encoded


def _replace(text: str, found: Iterable[Passage], translate: Callable[[Passage], str]) -> str:
    for passage in reversed(list(found)):
        text = text[: passage.start] + translate(passage) + text[passage.end :]
    return text


def _with_notice(text: str, language: str) -> str:
    title, _, rest = text.partition("\n") if text.startswith("#") else ("", "", text)
    parts = title, catalogue(COMMON, language).get(NOTICE), rest.lstrip("\n")
    return "\n\n".join(filter(None, parts))
