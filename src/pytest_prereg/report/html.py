"""Blocks as HTML, and an executed notebook as one page that loads nothing and runs nothing."""

import html
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import groupby
from typing import Any, assert_never

from .blocks import (
    Badge,
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Link,
    Mono,
    Paragraph,
    Remark,
    Strong,
    Table,
    Text,
    spans,
    visible,
)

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
<body class="prereg-page">
<main>
{body}
</main>
</body>
</html>
"""  # noqa: E501


def escape(text: str) -> str:
    return html.escape(visible(text))


def style() -> str:
    return f"<style>\n{files(__package__).joinpath('style.css').read_text(encoding='utf-8')}</style>"


def _text(text: Text) -> str:
    parts = []
    for span in spans(text):
        match span:
            case Strong():
                parts.append(f"<strong>{escape(span.text)}</strong>")
            case Mono():
                parts.append(f"<code>{escape(span.text)}</code>")
            case Remark():
                parts.append(f"<small><br>{escape(span.text)}</small>")
            case Badge():
                parts.append(f'<span class="verdict {span.tone}">{escape(span.text)}</span>')
            case Link():
                parts.append(f'<a href="#{escape(span.anchor)}">{escape(span.text)}</a>')
            case _:
                parts.append(escape(span))
    return "".join(parts)


def _table(table: Table) -> str:
    # Until a notebook is trusted, Jupyter drops its style sheet and sets every cell on the right.
    left = ' style="text-align:left"' * table.stacks
    kinds = [' class="number"' if i in table.numeric else left for i in range(len(table.header))]
    names = list(map(escape, table.header))
    head = "".join(f'<th scope="col"{kind}>{name}</th>' for kind, name in zip(kinds, names, strict=True))
    opens = [f"<td{k}" + f' data-label="{n}"' * table.stacks + ">" for k, n in zip(kinds, names, strict=True)]
    rows = (
        "".join(f"{opening}{_text(cell)}</td>" for opening, cell in zip(opens, row, strict=True))
        for row in table.rows
    )
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    frame = "frame" + " stacks" * table.stacks + " prose" * table.prose
    return (
        f'<div class="{frame}"><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>'
    )


def _code(code: Code) -> str:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    marked = highlight(visible(code.text), get_lexer_by_name(code.language), HtmlFormatter(nowrap=True))
    return f'<pre class="{code.language}">{marked}</pre>'


def _block(block: Block) -> str:
    match block:
        case Heading(level, text, anchor):
            return f"<h{level}" + f' id="{escape(anchor)}"' * bool(anchor) + f">{_text(text)}</h{level}>"
        case Paragraph(text, role):
            return f'<p class="{role}">{_text(text)}</p>'
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>"
        case Table():
            return _table(block)
        case Code():
            return _code(block)
        case Fold(title, blocks):
            return f"<details><summary>{escape(title)}</summary>{''.join(map(_block, blocks))}</details>"
        case _:
            assert_never(block)


def fragment(blocks: Iterable[Block]) -> str:
    """The two `ignore` classes keep Jupyter's MathJax, in its old and new releases, off a `$` in the text."""
    return (
        '<div class="prereg tex2jax_ignore mathjax_ignore">\n' + "\n".join(map(_block, blocks)) + "\n</div>"
    )


def _outputs(notebook: Any) -> Iterator[str]:
    shown = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    for is_picture, outputs in groupby(shown, lambda output: "image/png" in output.data):
        if not is_picture:
            yield from (output.data["text/html"].removeprefix(style()) for output in outputs)
            continue
        yield '<div class="panels">'
        for output in outputs:
            about = output.metadata["image/png"]
            yield (
                f'<img alt="{escape(about.alt)}" width="{about.width}" height="{about.height}" '
                f'src="data:image/png;base64,{output.data["image/png"]}">'
            )
        yield "</div>"


def page(notebook: Any) -> str:
    return PAGE.format(
        title=escape(notebook.metadata.title), style=style(), body="\n".join(_outputs(notebook))
    )
