"""An audit's report as one HTML page. It has no script, loads nothing, and escapes every value."""

import html
import re
from xml.etree import ElementTree

from todevice.language import ENGLISH, _, current
from todevice.tutor.audit.report import AuditReport, Finding
from todevice.tutor.pictures.drawing import Picture
from todevice.tutor.words import location, printable

# Every page starts so, which tells an earlier report from a file that must not be replaced.
START = '<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="todevice audit">\n'
_PICTURE_WIDTH = 768  # pixels, as wide as the text
_STYLE = """
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f4f5f7; --line: #d8dce2; --text: #1c2127; --quiet: #59626e;
  --good: #19713a; --bad: #b4400b;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #15181c; --panel: #20252b; --line: #373e47; --text: #e6e9ed; --quiet: #a0a9b4;
    --good: #66cc88; --bad: #f59b66;
  }
}
body { margin: 0; background: var(--page); color: var(--text); font: 16px/1.5 system-ui; }
main { max-width: 48rem; margin: 0 auto; padding: 2rem 1rem 4rem; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.7rem; line-height: 1.25; }
h2 { margin: 2.2rem 0 .7rem; font-size: 1.25rem; }
h3 { margin: 0; font-size: 1rem; }
p, ul { margin: .5rem 0; }
ul { padding-left: 1.2rem; }
code, pre { font-family: ui-monospace, Consolas, "DejaVu Sans Mono", monospace; font-size: .87em; }
code, pre { background: var(--panel); border-radius: 4px; padding: .1em .3em; }
pre { margin: .5rem 0; padding: .6rem .8rem; white-space: pre-wrap; }
article { margin: .8rem 0; padding: .8rem 1rem; border: 1px solid var(--line); border-radius: 8px; }
article { border-left: 4px solid var(--bad); break-inside: avoid; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem .9rem; margin: 0; }
dd { margin: 0; }
dt, .quiet { color: var(--quiet); }
figure { margin: 0; overflow-x: auto; }
.verdict { font-size: 1.15rem; font-weight: 600; }
.good { color: var(--good); }
.bad { color: var(--bad); }
@media (max-width: 30rem) { dl { display: block; } dd { margin-bottom: .4rem; } }
"""


def render(report: AuditReport, title: str) -> str:
    """`title` names the program."""
    heading = _("Audit of {title}", title=title)
    body = [
        _tag("h1", _text(heading)),
        _tag("p", report.verdict(), style="verdict bad" if report.exit_status else "verdict good"),
        _tag("ul", *(_tag("li", _prose(each)) for each in report.opening())),
        *(_tag("p", _prose(each), style="quiet") for each in report.caveats()),
    ]
    if report.findings:
        body += [_tag("h2", _("Findings, worst first")), *map(_finding, report.findings)]
    for name, words in (("timeline", _("Where the time goes")), ("memory", _("GPU memory"))):
        if name in report.pictures:
            body += [_tag("h2", words), _figure(report.pictures[name])]
    caution = _("The program ran on a simulated machine. Its times are modelled, not measured.")
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", _text(heading)),
        _tag("style", _STYLE),
    ]
    main = _tag("main", *body, _tag("p", caution, style="quiet"))
    if current() != ENGLISH:  # not in START, by which a report of any language is known
        main = main.replace("<main>", f'<main lang="{current()}">', 1)
    return START + "\n".join([*head, main, "</html>\n"])


def _finding(finding: Finding) -> str:
    facts = {_("Cost"): finding.cost, _("Change"): finding.change, _("Lesson"): finding.lesson}
    return _tag(
        "article",
        _tag("h3", _text(finding.rule), style="bad"),
        _tag("div", _text(location(finding.source, finding.line)), style="quiet"),
        _tag("pre", _text(finding.code)) if finding.code else "",
        _tag("p", _prose(finding.message)),
        _tag("dl", *(_tag("dt", k) + _tag("dd", _prose(v)) for k, v in facts.items() if v)),
    )


def _figure(svg: str) -> str:
    """For a reader who cannot see it, a picture's own words describe it."""
    words = " ".join(ElementTree.fromstring(svg).itertext())
    return _tag("figure", Picture(svg, words, _PICTURE_WIDTH)._repr_html_())


def _tag(name: str, *markup: str, style: str = "") -> str:
    start = f'{name} class="{style}"' if style else name
    return f"<{start}>" + "\n".join(markup) + f"</{name}>"


def _text(words: str) -> str:
    return html.escape(printable(words))


def _prose(sentence: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _text(sentence))
