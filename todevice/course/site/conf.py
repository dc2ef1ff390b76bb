"""Sphinx's settings, and what we add to it: GitHub's anchors and links, and search by an error."""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from docutils import nodes  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish
from sphinx.util import logging

_PLAN = json.loads(Path(os.environ["TODEVICE_SITE_PLAN"]).read_bytes())  # from pages.py
_ERRORS_PAGE = "docs/troubleshooting"
_HAN = "\u3400-\u9fff"

project = html_title = "To Device"
language = _PLAN["locale"]
extensions = ["myst_nb", "sphinx_copybutton", "sphinx.ext.githubpages"]
smartquotes = False  # they would change the text of errors
suppress_warnings = ["myst.header", "misc.highlighting_failure"]

myst_all_links_external = True  # `_mend_links` resolves them
myst_enable_extensions = ["attrs_block"]
nb_execution_mode = "off"
nb_render_error_lexer = "text"
copybutton_selector = ".cell_input pre, section > div[class^=highlight-]:not(.failure) pre"

html_theme = "furo"
pygments_dark_style = "github-dark"
html_theme_options = {"top_of_page_buttons": [], "announcement": _PLAN["words"]["notice"]}
templates_path = ["templates"]
html_static_path = ["templates/static"]
html_css_files = ["site.css"]
html_js_files = ["search.js"]
html_context = {"words": _PLAN["words"], "elsewhere": _PLAN["elsewhere"], "here": _PLAN["here"]}
html_copy_source = html_use_index = html_show_copyright = html_show_sphinx = False


class PairsOfCharacters(SearchEnglish):
    """Chinese has no spaces, so each two neighbouring characters count as a word.

    Sphinx's own Chinese search splits the pages with a dictionary but not the query, and so finds
    nothing for a phrase. search.js splits a query in this same way.
    """

    lang = "zh"

    def split(self, input: str) -> list[str]:
        runs = re.findall(f"[{_HAN}]+", input)
        pairs = [first + second for run in runs for first, second in pairwise(run)]
        return super().split(re.sub(f"[{_HAN}]", " ", input)) + pairs + [*"".join(runs)]


def setup(app: Sphinx) -> None:
    app.add_search_language(PairsOfCharacters)
    app.connect("doctree-read", _name_sections, priority=400)  # before the contents are collected
    app.connect("doctree-read", _mend_links)
    app.connect("html-page-context", _list_errors)


def _name_sections(app: Sphinx, doctree: nodes.document) -> None:
    """Give each section the anchor that GitHub gives its English heading, in every language."""
    if english := _PLAN["english"].get(_page(app)):
        for section, anchor in zip(doctree.findall(nodes.section), _anchors(english), strict=True):
            section["ids"] = [anchor]


def _anchors(markdown: str) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for token, inline in pairwise(MarkdownIt().parse(markdown)):
        if token.type == "heading_open" and token.level == 0:
            title = "".join(child.content for child in inline.children or ())
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def _mend_links(app: Sphinx, doctree: nodes.document) -> None:
    """A link to a file that the site leaves out, such as solutions/, keeps only its words."""
    for link in list(doctree.findall(nodes.reference)):
        url = urlsplit(link.get("refuri", ""))
        if url.scheme or url.netloc or not url.path:
            continue
        target = posixpath.join(posixpath.dirname(_page(app)), unquote(url.path))
        target = posixpath.normpath(target)
        if Path(app.srcdir, target).is_file():
            link["refuri"] = url._replace(path=posixpath.splitext(url.path)[0] + ".html").geturl()
            link["internal"] = True
        elif Path(app.outdir, target).is_file():
            continue
        elif Path(_PLAN["root"], target).exists():
            link.replace_self(link.children)
        else:
            logging.getLogger(__name__).warning(f"{_page(app)} links to {url.path}: no such file")


def _list_errors(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Hand the search page each heading of Troubleshooting that is the text of an error."""
    if page == "search" and _ERRORS_PAGE in app.env.found_docs:
        context["cures"] = [
            {
                "error": section[0].astext(),
                "link": f"{_ERRORS_PAGE}.html#{section['ids'][0]}",
                "cause": section.next_node(nodes.paragraph).astext(),
            }
            for section in app.env.get_doctree(_ERRORS_PAGE).findall(nodes.section)
            if all(isinstance(part, nodes.literal) for part in section[0].children)
        ]


def _page(app: Sphinx) -> str:
    return Path(app.env.doc2path(app.env.docname, base=False)).as_posix()
