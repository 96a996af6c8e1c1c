"""Blocks as HTML, and a report as one page that loads nothing and runs nothing."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from typing import assert_never

from ..files import digest_bytes
from .blocks import (
    Added,
    Badge,
    Block,
    Bullets,
    Code,
    Drawing,
    Fold,
    Heading,
    Image,
    Link,
    Mono,
    Number,
    Paragraph,
    Remark,
    Removed,
    Sparkline,
    Strong,
    Table,
    Text,
    plain,
    spans,
    visible,
)
from .changes import marked
from .spreadsheet import as_csv
from .words import columns_of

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
_TAGS = {Strong: "strong", Mono: "code", Removed: "del", Added: "ins"}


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


def _text(text: Text) -> str:
    parts = []
    for span in spans(text):
        match span:
            case str() | Number():
                parts.append(_breakable(plain(span)))
            case Sparkline():
                parts.append(span.svg)
            case Remark():
                parts.append(f"<small><br>{_breakable(span.text)}</small>")
            case Badge():
                parts.append(f'<span class="verdict {span.tone}">{_breakable(span.text)}</span>')
            case Link():
                parts.append(f'<a href="#{escape(span.anchor)}">{_breakable(span.text)}</a>')
            case _:
                parts.append(f"<{_TAGS[type(span)]}>{_breakable(span.text)}</{_TAGS[type(span)]}>")
    return "".join(parts)


def _lines(cell: Text) -> list[str]:
    """A cell's text, and each remark under it."""
    remarks = [span.text for span in spans(cell) if isinstance(span, Remark)]
    return [plain(tuple(span for span in spans(cell) if not isinstance(span, Remark))), *remarks]


def _widths(table: Table, column: int) -> tuple[int, int]:
    """The least width that a column can do with, and its width if no cell wraps."""
    cells = [line for row in table.shown for line in _lines(row[column])]
    words = " ".join([table.header[column], *cells]).split(" ")
    least = min(LONGEST_UNBROKEN, max(map(columns_of, words)))
    natural = max(least, max(map(columns_of, cells), default=0))
    if column in table.numeric:
        return natural + GUTTER, natural + GUTTER
    return least + GUTTER, natural + GUTTER


def _column_groups(least: Sequence[int], naming: int) -> list[list[int]]:
    """The columns, in groups that each fit on paper and each begin with those that name a row."""
    groups = [list(range(naming))]
    for column in range(naming, len(least)):
        if len(groups[-1]) > naming and sum(least[other] for other in groups[-1]) + least[column] > PAPER:
            groups.append(list(range(naming)))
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
            for group in _column_groups(least, table.naming)
        ]
    if len(table.shown) < len(table.rows):
        parts.append(
            f'<p class="aside">These are the first {len(table.shown)} of {len(table.rows):,} rows. '
            "The download in report.html has them all.</p>"
        )
    content = as_csv(table)
    # Titles may repeat, and a digest keeps two tables from sharing a file's name.
    name = re.sub(r"\W+", "-", table.name).strip("-")[:80] + f"-{digest_bytes(content):.6}"
    address = f"data:text/csv;charset=utf-8;base64,{b64encode(content).decode()}"
    parts.append(
        f'<p class="download"><a download="{escape(name)}.csv" href="{address}">Download CSV</a></p>'
    )
    return "".join(parts)


def _diff(text: str) -> str:
    """A unified diff, with the changed words marked within each stretch of changed lines."""
    shown = []
    for changed, group in groupby(text.split("\n"), lambda line: bool(re.match(r"(?!---|\+\+\+)[-+]", line))):
        lines = list(group)
        if not changed:
            shown.append(escape("\n".join(lines)))
            continue
        old, new = ("\n".join(line for line in lines if line[0] == sign) for sign in "-+")
        # Both sides get the same sign while they are compared, or every line would count as changed.
        pieces = marked(old, re.sub(r"(?m)^\+", "-", new))
        if old:
            shown.append(f'<span class="gd">{_text(tuple(p for p in pieces if type(p) is not Added))}</span>')
        if new:
            markup = _text(tuple(piece for piece in pieces if type(piece) is not Removed))
            shown.append('<span class="gi">' + re.sub(r"(?m)^((?:<[^>]*>)*)-", r"\1+", markup) + "</span>")
    return "\n".join(shown)


def _code(code: Code) -> str:
    if code.language == "diff":
        return f'<pre class="diff">{_diff(code.text)}</pre>'
    if code.language == "sh":
        return f"<pre>{escape(code.text)}</pre>"
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers.python import PythonLexer

    markup = highlight(visible(code.text), PythonLexer(), HtmlFormatter(nowrap=True))
    # Most tokens are names, operators and spaces, which the style sheet leaves as they are.
    return "<pre>" + re.sub(r'<span class="[nopw]">([^<]*)</span>', r"\1", markup) + "</pre>"


def _block(block: Block) -> str:
    match block:
        case Heading(level, text, ""):
            return f"<h{level}>{_text(text)}</h{level}>"
        case Heading(level, text, anchor):
            return f'<h{level} id="{escape(anchor)}">{_text(text)}</h{level}>'
        case Paragraph(text, role):
            return f'<p class="{role}">{_text(text)}</p>'
        case Bullets(items, role):
            return f'<ul class="{role}">{"".join(f"<li>{_text(item)}</li>" for item in items)}</ul>'
        case Table():
            return _table(block)
        case Code():
            return _code(block)
        case Fold(title, blocks):
            return f"<details><summary>{escape(title)}</summary>{''.join(map(_block, blocks))}</details>"
        case _:
            assert_never(block)


def fragment(blocks: Iterable[Block], *, long_form: bool = False) -> str:
    """With `long_form`, it is printed only if the reader asks for everything."""
    # The two `ignore` classes keep Jupyter's MathJax, in its old and new releases, off a `$` in the text.
    classes = "prereg tex2jax_ignore mathjax_ignore" + (" long-form" if long_form else "")
    return f'<div class="{classes}">\n' + "\n".join(map(_block, blocks)) + "\n</div>"


def _image(image: Image) -> str:
    if isinstance(image, Drawing):
        return image.svg
    return (
        f'<img alt="{escape(image.alt)}" width="{image.width}" height="{image.height}" '
        f'src="data:{image.media_type};base64,{b64encode(image.content).decode()}">'
    )


def _chapter(study: str | None, parts: Iterable[str | Image]) -> Iterator[str]:
    yield "<section>"
    if study is not None:  # the bar stays in view for as long as its study does
        yield f'<nav><a href="#the.top">↑ Findings</a> <a href="#{escape(study)}">{escape(study)}</a></nav>'
    for is_markup, group in groupby(parts, lambda part: isinstance(part, str)):
        markup = "\n".join(part if isinstance(part, str) else _image(part) for part in group)
        yield markup if is_markup else f'<div class="panels">\n{markup}\n</div>'
    if study is None:
        yield PRINT_SWITCH
    yield "</section>"


def page(title: str, chapters: Iterable[tuple[str | None, Iterable[str | Image]]]) -> str:
    """Each chapter is the name of its study, if it has one, with its fragments and images."""
    body = "\n".join(line for study, parts in chapters for line in _chapter(study, parts))
    return PAGE.format(title=escape(title), style=style(), body=body)
