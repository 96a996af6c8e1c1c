"""Blocks as Markdown with GitHub's tables and no HTML, so that a registry's form shows it too."""

import re
from collections.abc import Iterable
from typing import assert_never

from . import blocks
from .blocks import Block, Link, Mono, Strong, Text, plain, spans, visible

_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~\#]
    | (?<![^\W_])_ | _(?![^\W_])              # within a word, an underscore is no markup
    | @ | :(?=/|[\w+-]+:) | (?<=www)\.        # a mention, a link or an emoji
    | (?:^|(?<=^\ ))[-+]                     # the start of a list
    """,
    re.VERBOSE,
)
_NUMBERED = re.compile(r"^( ?\d+)([.)](?: |$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    text = re.sub(r"\s+", " ", visible(text))
    text = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text)).translate(_ENTITIES)
    # Sites that typeset mathematics differ on `\$`, but all leave a code span alone.
    return re.sub(r"\$+", r"`\g<0>`", text)


def _text(text: Text) -> str:
    parts = []
    for span in spans(text):
        if isinstance(span, Mono) and re.fullmatch(r"[^`|\\\s]+( [^`|\\\s]+)*", span.text):
            parts.append(f"`{visible(span.text)}`")
        elif isinstance(span, Strong | Link):
            parts.append(f"**{escape(span.text).strip()}**")
        else:
            parts.append(escape(plain(span)))
    return "".join(parts).strip()


def _block(block: Block) -> str:
    match block:
        case blocks.Heading(level, text):
            return f"{'#' * level} {_text(text)}"
        case blocks.Paragraph(text, "notice"):
            return f"> {_text(text)}"
        case blocks.Paragraph(text):
            return _text(text)
        case blocks.Bullets(items):
            return "\n".join(f"- {_text(item)}" for item in items)
        case blocks.Table(header=header, numeric=numeric):
            rule = ["--:" if i in numeric else "---" for i in range(len(header))]
            lines = [map(_text, header), rule, *(map(_text, row) for row in block.shown)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case blocks.Code(text, language):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}{language}\n{visible(text).rstrip()}\n{fence}"
        case blocks.Fold(title, folded):
            return "\n\n".join([_text(Strong(title)), *map(_block, folded)])
        case blocks.Image(alt):
            return escape(alt)
        case _:
            assert_never(block)


def document(content: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, content)) + "\n"
