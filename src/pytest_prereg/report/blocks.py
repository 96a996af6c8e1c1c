"""What a document is made of. Every `str` here is plain text, which each format escapes in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
Tone = Literal["good", "bad", "plain"]


def visible(text: str) -> str:
    """Text with its control characters spelt out, so that none can hide or reorder what a reader sees."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Mono:
    text: str


@dataclass(frozen=True)
class Remark:
    """On what stands before it, in a table's cell."""

    text: str


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str


Span = str | Strong | Mono | Remark | Badge | Link
Text = Span | tuple[Span, ...]


def spans(text: Text) -> tuple[Span, ...]:
    return text if isinstance(text, tuple) else (text,)


def joined(parts: Sequence[Span], separator: str = ", ") -> tuple[Span, ...]:
    return tuple(span for part in parts for span in (separator, part))[1:]


@dataclass(frozen=True)
class Heading:
    level: int
    text: Text
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: Text
    role: Literal["body", "aside", "notice"] = "body"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    numeric: Sequence[int] = ()
    """The columns to align on the right."""
    stacks: bool = False
    """Whether a narrow screen shows each row as a card. Otherwise the table scrolls."""
    prose: bool = False
    """Whether the first column holds sentences, and so needs half the width."""


@dataclass(frozen=True)
class Code:
    text: str
    language: Literal["python", "diff"]


@dataclass(frozen=True)
class Fold:
    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Picture:
    png: bytes
    alt: str
    width: int
    height: int
    """In CSS pixels. The image has twice as many."""


Block = Heading | Paragraph | Bullets | Table | Code | Fold
