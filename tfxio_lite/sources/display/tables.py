"""Tables for a terminal and for HTML. Whatever the data holds comes out as inert text."""

import html
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

_BYTE_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")
_NUMBER = re.compile(r"([≈<>]?[-+]?([\d,.]+(e[-+]?\d+)?(%| \w?B)?|inf|nan)|-|null|)")


class Markup(str):
    """HTML of our own making, which a table's cell holds as it is."""


def printable(text: str) -> str:
    r"""Escape whatever a terminal would act on, so that stored text stays text, on one line.

    >>> print(printable("caf\u00e9\x1b[2J\n"))
    café\x1b[2J\n
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape(value: object) -> str:
    """Return a value as the text of an HTML element or attribute.

    >>> escape("<b>$x$")
    '&lt;b&gt;$x$'
    """
    return html.escape(printable(str(value)))


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def format_bytes(size: float) -> str:
    """Return a size in decimal units.

    >>> format_bytes(999), format_bytes(1_234_567)
    ('999 B', '1.2 MB')
    """
    power = 0
    while size >= 999.95 and power < len(_BYTE_UNITS) - 1:
        size, power = size / 1000, power + 1
    return f"{size:.{1 if power else 0}f} {_BYTE_UNITS[power]}"


def format_number(value: float) -> str:
    """Return a whole number in full, and any other to five digits or to its decimal point.

    >>> [format_number(value) for value in (1234567.0, 0.123456, 12345.6, 1e300)]
    ['1,234,567', '0.12346', '12,346', '1e+300']
    """
    if isinstance(value, int) or (abs(value) < 1e15 and (value % 1 == 0 or abs(value) >= 1e4)):
        return f"{round(value):,}"
    return f"{value:,.5g}"


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun.

    >>> format_count(1, "row"), format_count(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_share(share: float) -> str:
    """Return a percentage that reads 0% or 100% only if it is.

    >>> [format_share(share) for share in (0, 0.00001, 0.256, 0.99999, 1)]
    ['0%', '<0.1%', '25.6%', '>99.9%', '100%']
    """
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns. Those of numbers are set to the right.

    >>> print(text_table(["split", "rows"], [["train", "1,000"], ["test", 50]]))
    split   rows
    train  1,000
    test      50
    """
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    columns = []
    for column in zip(*lines, strict=True):
        width, is_numeric = max(map(_width, column)), _is_numeric(column[1:])
        padded = ((cell, " " * (width - _width(cell))) for cell in column)
        columns.append([gap + cell if is_numeric else cell + gap for cell, gap in padded])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a `<table>` that takes its colours from the notebook around it."""
    body = [[cell if isinstance(cell, Markup) else str(cell) for cell in row] for row in rows]
    sides = [
        "right" if _is_numeric([row[i] for row in body]) else "left" for i in range(len(header))
    ]

    def line(tag: str, cells: Sequence[str]) -> str:
        contents = (cell if isinstance(cell, Markup) else escape(cell) for cell in cells)
        pairs = zip(sides, contents, strict=True)
        inner = (f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)
        return f"<tr>{''.join(inner)}</tr>"

    lines = "".join(line("td", row) for row in body)
    return f"<table><thead>{line('th', header)}</thead><tbody>{lines}</tbody></table>"


def html_panel(title: str, facts: Iterable[str], sections: Mapping[str, str]) -> str:
    """Return a notebook's display: a title, a line of facts, and HTML under each caption."""
    line = " · ".join(map(escape, facts))
    parts = [f"<p><strong>{escape(title)}</strong> {line}</p>"]
    parts += [
        f"<details open><summary>{escape(caption)}</summary>"
        f'<div style="overflow-x:auto">{content}</div></details>'
        for caption, content in sections.items()
    ]
    # These classes keep MathJax from reading a name such as `x$values` as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _is_numeric(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _width(text: str) -> int:
    """Return the number of terminal cells that a text takes."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)
