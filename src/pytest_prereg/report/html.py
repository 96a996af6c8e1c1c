"""Blocks as HTML, and a report as one page that loads nothing and runs nothing."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import assert_never

from rich.cells import cell_len

from ..files import digest_bytes
from . import blocks
from .blocks import Block, Code, Image, Table, Text, plain, spans, visible, without_remarks
from .spreadsheet import as_csv

PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="generator" content="pytest-prereg">
<link rel="icon" href="data:,">
<title>{title}</title>
{style}
</head>
<body class="prereg-page" id="the.top">
<main>
{body}
</main>
</body>
</html>
"""  # noqa: E501

PRINT_SWITCH = (
    '<p class="print-switch"><label><input type="checkbox" id="the.whole"> Print everything, with the plots, '
    "rules and appendices</label></p>"
)

# Widths in characters of a table's type. No table scrolls, since paper cannot and a phone hides that it does.
PAPER, PHONE = 84, 40
GUTTER = 2
LONGEST_UNBROKEN = 20
_LONG_WORD = re.compile(rf"(\S{{{LONGEST_UNBROKEN + 1},}})")
_TAGS = {blocks.Strong: "strong", blocks.Mono: "code", blocks.Removed: "del", blocks.Added: "ins"}


def escape(text: str) -> str:
    return html.escape(visible(text))


def style() -> str:
    return f"<style>\n{files(__package__).joinpath('style.css').read_text(encoding='utf-8')}</style>"


def _breakable(text: str) -> str:
    """Text whose long words, such as digests, may break anywhere.

    Other words keep a column from shrinking.
    """
    parts = _LONG_WORD.split(visible(text))
    parts[::2] = map(html.escape, parts[::2])
    parts[1::2] = (f'<span class="long">{html.escape(word)}</span>' for word in parts[1::2])
    return "".join(parts)


def _span(span: blocks.Span) -> str:
    text = _breakable(span.text if isinstance(span, blocks.Marked) else plain(span))
    match span:
        case blocks.Sparkline():
            return span.svg + text
        case blocks.Remark():
            return f"<small><br>{text}</small>"
        case blocks.Badge():
            return f'<span class="verdict {span.tone}">{text}</span>'
        case blocks.Link():
            return f'<a href="#{escape(span.anchor)}">{text}</a>'
        case blocks.Marked() if tag := _TAGS.get(type(span)):
            return f"<{tag}>{text}</{tag}>"
    return text


def _text(text: Text) -> str:
    return "".join(map(_span, spans(text)))


def _widths(table: Table, column: int) -> tuple[int, int]:
    """The least width that a column can do with, and its width if no cell wraps."""
    cells = (without_remarks(row[column]) for row in table.shown)
    lines = [line for own, remarks in cells for line in (plain(own), *remarks)]
    words = " ".join([table.header[column], *lines]).split(" ")
    least = min(LONGEST_UNBROKEN, max(map(cell_len, words)))
    natural = max(least, max(map(cell_len, lines), default=0))
    return (natural if column in table.numeric else least) + GUTTER, natural + GUTTER


def _column_groups(least: Sequence[int]) -> list[list[int]]:
    """The columns, in groups that each fit on paper and each begin with the one that names a row."""
    groups = [[0]]
    for column in range(1, len(least)):
        if groups[-1][1:] and sum(least[other] for other in groups[-1]) + least[column] > PAPER:
            groups.append([0])
        groups[-1].append(column)
    return groups


def _grid(table: Table, columns: Sequence[int], *, stacks: bool) -> str:
    """Some columns of a table. If it `stacks`, a phone shows each row as a card, with labelled cells."""
    head, openings = [], []
    for column in columns:
        # Until a notebook is trusted, Jupyter drops its style sheet and sets every cell on the right.
        kind = ' class="number"' if column in table.numeric else ' style="text-align:left"'
        name = table.header[column]
        head.append(f'<th scope="col"{kind}>{_breakable(name)}</th>')
        openings.append(f'<td{kind} data-label="{escape(name)}">' if stacks else f"<td{kind}>")
    body = "\n".join(
        f"<tr>{''.join(f'{td}{_text(row[c])}</td>' for td, c in zip(openings, columns, strict=True))}</tr>"
        for row in table.shown
    )
    frame = "frame verdicts" if table.of_verdicts else "frame stacks" if stacks else "frame"
    return (
        f'<div class="{frame}"><table><thead><tr>{"".join(head)}</tr></thead><tbody>\n{body}\n</tbody>'
        "</table></div>"
    )


def _table(table: Table) -> str:
    columns = range(len(table.header))
    if table.of_verdicts:
        parts = [_grid(table, columns, stacks=False)]
    else:
        least, natural = zip(*(_widths(table, column) for column in columns), strict=True)
        parts = [
            _grid(table, group, stacks=sum(natural[column] for column in group) > PHONE)
            for group in _column_groups(least)
        ]
    if len(table.shown) < len(table.rows):
        parts.append(
            f'<p class="aside">These are the first {len(table.shown)} of {len(table.rows):,} rows. '
            "The download in report.html has them all.</p>"
        )
    content = table.download or as_csv(table.header, table.rows)
    # Titles may repeat, and a digest keeps two tables from sharing a file's name.
    name = re.sub(r"\W+", "-", table.name).strip("-")[:80] + f"-{digest_bytes(content):.6}.csv"
    address = _address("text/csv;charset=utf-8", content)
    parts.append(f'<p class="download"><a download="{escape(name)}" href="{address}">Download CSV</a></p>')
    return "".join(parts)


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def _code(code: Code) -> str:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    markup = highlight(visible(code.text), get_lexer_by_name(code.language), HtmlFormatter(nowrap=True))
    # Most tokens are names, operators and spaces, which the style sheet leaves as they are.
    return "<pre>" + re.sub(r'<span class="[nopw]">([^<]*)</span>', r"\1", markup) + "</pre>"


def _block(block: Block) -> str:
    match block:
        case blocks.Heading(level, text, anchor):
            name = f' id="{escape(anchor)}"' if anchor else ""
            return f"<h{level}{name}>{_text(text)}</h{level}>"
        case blocks.Paragraph(text, role):
            return f'<p class="{role}">{_text(text)}</p>'
        case blocks.Bullets(items, role):
            return f'<ul class="{role}">{"".join(f"<li>{_text(item)}</li>" for item in items)}</ul>'
        case blocks.Fold(title, folded):
            return f"<details><summary>{escape(title)}</summary>{''.join(map(_block, folded))}</details>"
        case Table():
            return _table(block)
        case Code():
            return _code(block)
        case Image(alt, content, media_type, size):
            if size is None:
                return content.decode()
            address = _address(media_type, content)
            return f'<img alt="{escape(alt)}" width="{size[0]}" height="{size[1]}" src="{address}">'
        case _:
            assert_never(block)


def fragment(stretch: Sequence[Block], *, long_form: bool = False) -> str:
    """Text, or images side by side. With `long_form`, it is printed only on request."""
    # The two `ignore` classes keep Jupyter's MathJax, in its old and new releases, off a `$` in the text.
    classes = "prereg tex2jax_ignore mathjax_ignore" + (" long-form" if long_form else "")
    if all(isinstance(block, Image) for block in stretch):
        classes = "panels"
    return f'<div class="{classes}">\n' + "\n".join(map(_block, stretch)) + "\n</div>"


def page(title: str, findings: Iterable[str], studies: Mapping[str, Iterable[str]]) -> str:
    """The fragments of the findings, and then those of each study."""
    lines = ["<section>", *findings, PRINT_SWITCH, "</section>"]
    for name, fragments in studies.items():
        # The bar stays in view for as long as its study does.
        bar = f'<nav><a href="#the.top">↑ Findings</a> <a href="#{escape(name)}">{escape(name)}</a></nav>'
        lines += ["<section>", bar, *fragments, "</section>"]
    return PAGE.format(title=escape(title), style=style(), body="\n".join(lines))
