"""`todevice.trace()` and the `%%trace` cell magic: record some code, and show what it moved.

A trace shows a table of copies and waits, a timeline, the GPU memory in use, and a roofline.
"""

import ast
import html
from itertools import zip_longest
from typing import Any

from todevice.language import N_, _, ngettext
from todevice.simulator.hardware.kinds import MPS
from todevice.tracing import Recording, Route
from todevice.tutor.pictures.charts import draw_memory, draw_timeline
from todevice.tutor.pictures.drawing import (
    Picture,
)
from todevice.tutor.pictures.roofline import draw_roofline
from todevice.tutor.words import (
    columns,
    place,
    shorten,
    size_text,
)

MOST_LINES = 25
_HEADINGS = [
    N_("Where"),
    N_("Code"),
    N_("Copies"),
    N_("Size"),
    N_("Direction"),
    N_("Waits"),
    N_("Why it waits"),
]
_NUMERIC = (2, 3, 5)
_NOTHING = N_("No copies between devices, and no waits for a GPU.")
_CAUSES = {
    "item": N_("reads a value"),
    "copy": N_("blocking copy"),
    "print": N_("prints a tensor"),
    "synchronize": N_("synchronize"),
    **dict.fromkeys(("index", "index_put", "index_put_impl"), N_("mask as index")),
    "unique2": "unique",
}


class Trace(Recording):
    """Shows itself as a table of copies and waits, grouped by source line."""

    def timeline(self) -> Picture:
        """What the CPU, the copies and the GPU did, in modelled time."""
        return draw_timeline(self)

    def roofline(self) -> Picture:
        """Each operator's modelled speed, under the most that the card's cores and memory allow."""
        return draw_roofline(self)

    def memory(self) -> Picture:
        """The GPU memory in use after each allocation, as a panel for each GPU."""
        return draw_memory(self)

    def __repr__(self) -> str:
        if not self.traffic:
            return _(_NOTHING)
        rows = [list(map(_, _HEADINGS)), *_rows(self)]
        widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
        return "\n".join(_text_row(row, widths) for row in rows)

    def _repr_html_(self) -> str:
        if not self.traffic:
            return f"<p>{_(_NOTHING)}</p>"
        *rows, total = _rows(self)
        head, foot = _html_row(list(map(_, _HEADINGS[2:])), "th"), _html_row(total[2:], "th")
        body = "".join(_html_line(*row[:2]) + _html_row(row[2:], "td") for row in rows)
        body += _html_line(*total[:2]) + foot
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def trace() -> Trace:
    """Record the copies, waits and GPU memory of a block: `with todevice.trace() as t:`.

    Afterwards `t` is a table, and `t.timeline()`, `t.memory()` and `t.roofline()` are pictures.
    `t.copies`, `t.bytes_copied`, `t.syncs` and `t.peak_memory` are ints. `t.time` is modelled
    seconds, and `t.busy` is the share of them in which a GPU computes.
    """
    return Trace()


def trace_cell(line: str, cell: str) -> Any:
    """Run the cell, then show its copies and waits, its timeline and its GPU memory."""
    from IPython import get_ipython
    from IPython.core.error import UsageError
    from IPython.display import display

    __tracebackhide__ = True
    if line.partition("#")[0].strip():
        raise UsageError("%%trace takes no arguments. Put the code on the lines below it.")
    shell: Any = get_ipython()
    # The comment stands for the magic's own line, so that line numbers are those of the cell.
    source = shell.transform_cell(f"# %%trace\n{cell}")
    file = shell.compile.cache(source, max(shell.execution_count - 1, 0))
    body = shell.transform_ast(shell.compile.ast_parse(source, file))
    last = None
    if body.body and isinstance(statement := body.body[-1], ast.Expr):
        body.body.pop()
        last = shell.compile(ast.Expression(statement.value), file, "eval")
    code, recorded = shell.compile(body, file, "exec"), trace()
    try:
        with recorded:
            exec(code, shell.user_global_ns, shell.user_ns)
            return eval(last, shell.user_global_ns, shell.user_ns) if last else None
    finally:  # also after an error: the memory chart explains running out of memory
        display(recorded, recorded.timeline(), recorded.memory())


def _direction(route: Route) -> str:
    ends = f"{route.source} -> {route.destination}"
    if "cpu" not in (route.source, route.destination) or MPS.name in ends:  # pinning is no faster
        return ends
    return (
        _("{route}, pinned", route=ends) if route.pinned else _("{route}, not pinned", route=ends)
    )


def _rows(recording: Recording) -> list[list[str]]:
    """In the order that the lines first ran. Of too many, the busiest are kept."""
    traffic = recording.traffic
    busiest = sorted(traffic, key=lambda k: -traffic[k].copies.total() - traffic[k].waits.total())
    shown, rows = set(busiest[:MOST_LINES]), []
    for line in filter(shown.__contains__, traffic):
        own, label = traffic[line], [place(line), shorten(line.code, 52)]
        for route, wait in zip_longest(own.copies, own.waits):
            copies, waits = ["", "", ""], ["", ""]
            if route:
                copies = [f"{own.copies[route]:,}", size_text(own.nbytes[route]), _direction(route)]
            if wait:
                waits = [f"{own.waits[wait]:,}", _(_CAUSES[wait]) if wait in _CAUSES else wait]
            rows.append([*label, *copies, *waits])
            label = ["", ""]
    if len(traffic) > len(shown):
        more = ngettext("{n} more line", "{n} more lines", len(traffic) - len(shown))
        rows.append(["...", more, *[""] * 5])
    size = size_text(recording.bytes_copied)
    return [*rows, [_("Total"), "", f"{recording.copies:,}", size, "", f"{recording.syncs:,}", ""]]


def _text_row(row: list[str], widths: list[int]) -> str:
    cells = []
    for at, cell in enumerate(row):
        spaces = " " * (widths[at] - columns(cell))
        cells.append(spaces + cell if at in _NUMERIC else cell + spaces)
    return "  ".join(cells).rstrip()


def _html_line(where: str, code: str) -> str:
    """A source line has a row of its own above its figures, so that the table stays narrow."""
    # JupyterLab would typeset what stands between two dollar signs, except in <code>.
    content = f"<b>{html.escape(where)}</b>" + (
        f" <code>{html.escape(code)}</code>" if code else ""
    )
    style = "padding:4px;text-align:left;word-break:break-word"
    return f'<tr><td colspan="5" style="{style}">{content}</td></tr>' if where else ""


def _html_row(figures: list[str], tag: str) -> str:
    cells = []
    for at, cell in enumerate(figures, 2):
        style = "right;white-space:nowrap" if at in _NUMERIC else "left"
        style += ";word-break:keep-all" if columns(cell) > len(cell) else ""
        content = html.escape(cell.replace("->", "→"))  # a line could break inside `->`
        cells.append(f'<{tag} style="padding:4px;text-align:{style}">{content}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>" if any(figures) else ""
