"""What a document is made of. Every `str` here is plain text, which each format escapes in its own way."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..display.checks import number
from ..errors import printable

Tone = Literal["good", "bad", "plain"]
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def visible(text: str) -> str:
    """Text with its control characters spelt out, so that none can hide or reorder what a reader sees."""
    if text.isprintable():
        return text
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], printable(text))


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Mono:
    text: str


@dataclass(frozen=True)
class Remark:
    """A line in small type under what stands before it in a table's cell."""

    text: str


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str


@dataclass(frozen=True)
class Removed:
    text: str


@dataclass(frozen=True)
class Added:
    text: str


@dataclass(slots=True)
class Number:
    """A number, which a page rounds and a download holds in full."""

    value: float
    rounded: str | None = None
    """How to show it, if not with the usual digits."""

    @property
    def text(self) -> str:
        return self.rounded or number(self.value)


@dataclass(frozen=True)
class Sparkline:
    """A small plot in a table's cell, which shows what the cell's text says. Its SVG is markup."""

    svg: str
    text: str = ""


Span = str | Sparkline | Strong | Mono | Remark | Badge | Link | Removed | Added | Number
Text = Span | tuple[Span, ...]


def spans(text: Text) -> tuple[Span, ...]:
    return text if isinstance(text, tuple) else (text,)


def joined(parts: Iterable[Span], separator: str = ", ") -> tuple[Span, ...]:
    return tuple(span for part in parts for span in (separator, part))[1:]


def plain(text: Text) -> str:
    """Text with no type to mark it. Changes are marked as `git diff --word-diff` marks them."""
    match text:
        case str():
            return text
        case tuple():
            return "".join(map(plain, text))
        case Remark():
            return f" ({text.text})"
        case Removed():
            return f"[-{text.text}-]"
        case Added():
            return f"{{+{text.text}+}}"
        case _:
            return text.text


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
    role: Literal["body", "aside"] = "body"


@dataclass(frozen=True)
class Table:
    name: str
    """What its download is called."""
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    numeric: Sequence[int] = ()
    """The columns to align on the right, and to keep on one line."""
    most_shown: int | None = None
    """For a table that grows with the runs: the rows past this many are in its download alone."""
    naming: int = 1
    """How many columns, from the left, name a row. Each part of a table that is too wide repeats them."""
    download: "Table | None" = None
    """What to download in its place, if its cells hold several numbers each."""
    of_verdicts: bool = False
    """A page sets the verdicts more tightly than other tables."""

    @property
    def shown(self) -> Sequence[Sequence[Text]]:
        return self.rows[: self.most_shown]


@dataclass(frozen=True)
class Code:
    text: str
    language: Literal["python", "diff", "sh"]


@dataclass(frozen=True)
class Fold:
    """Blocks that a reader sees on request."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Picture:
    """A panel of an exhibit."""

    media_type: Literal["image/svg+xml", "image/png"]
    content: bytes
    alt: str
    width: int
    height: int
    """In CSS pixels."""


@dataclass(frozen=True)
class Drawing:
    """A plot that the report draws itself. Its SVG is markup, with all its text escaped."""

    svg: str
    alt: str


Block = Heading | Paragraph | Bullets | Table | Code | Fold
Image = Picture | Drawing
MOST_RUNS_LISTED = 200
