"""Finds the passages of Markdown and of a drawing that are translated, each as a whole."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from mistune import BlockParser, BlockState

_CODE_BLOCKS = ("fenced_code", "indent_code")
_NO_WORDS = re.compile(r"`[^`]*`|<!--.*?-->|<[^>]*>", re.DOTALL)
_PARTS = {  # blocks of which only a part is words
    "heading": re.compile(r"#+ +(.*)"),
    "title of a folded part": re.compile(r"<details>\s*<summary>(.*)</summary>"),
    "what a picture shows": re.compile(r"!\[(.*)\]\([^()\s]*\)", re.DOTALL),
}
_LABEL = re.compile(r"<(text|title)\b[^>]*>(.*?)</\1>", re.DOTALL)


class Passage(NamedTuple):
    text: str
    start: int
    role: str = ""  # for the translator

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class _Blocks(BlockParser):
    """Notes where each outermost block starts and ends, which mistune's tokens do not say."""

    def __init__(self, markdown: str) -> None:
        super().__init__()
        self.edges = {0, len(markdown)}
        self.kinds: dict[int, str | None] = {}
        state = BlockState()
        state.process(markdown + "\n")
        self.parse(state)

    def parse_method(self, m: re.Match[str], state: BlockState) -> int | None:
        end = super().parse_method(m, state)
        if end and state.parent is None:
            self.edges |= {m.start(), end}
            self.kinds[m.start()] = m.lastgroup
        return end


def blocks(markdown: str) -> Iterator[Passage]:
    """Each paragraph, heading, list, table and piece of HTML. Code is left out."""
    found = _Blocks(markdown)
    for start, end in pairwise(sorted(found.edges)):
        text = markdown[start:end].strip()
        if text and found.kinds.get(start) not in _CODE_BLOCKS:
            yield Passage(text, markdown.index(text, start))


def in_markdown(markdown: str) -> Iterator[Passage]:
    """A heading that is all code, as PyTorch's errors are, has nothing to translate."""
    for block in blocks(markdown):
        for role, pattern in _PARTS.items():
            if part := pattern.fullmatch(block.text):
                block = Passage(part[1], block.start + part.start(1), role)
                break
        if _has_words(block.text):
            yield block


def in_drawing(svg: str) -> Iterator[Passage]:
    for label in _LABEL.finditer(svg):
        if _has_words(label[2]):
            yield Passage(label[2], label.start(2), label[1])


def _has_words(text: str) -> bool:
    return bool(re.search("[A-Za-z]{2}", _NO_WORDS.sub("", text)))
