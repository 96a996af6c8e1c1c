"""What a document is made of, and the wording that its sections share.

Every `str` here is plain text, which each format escapes in its own way.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ..display.checks import number
from ..errors import printable
from ..project.study import Study
from ..scoring.view import Tone

NO_BREAK, DIGIT_SPACE = "\N{NO-BREAK SPACE}", "\N{FIGURE SPACE}"
UNADJUSTED = "unadjusted for stopping early"
MOST_RUNS_LISTED = 200
_NOT_IN_XML = re.compile("[\ufffe\uffff]")
# Markdown sets a `$` as code too, and would run two adjacent spans of code into one.
_QUOTED = re.compile(r"(?<![`$])`([^`]+)`(?![`$])")


@dataclass(frozen=True)
class Marked:
    """Text that is set in a way of its own."""

    text: str
    as_plain: ClassVar[str] = "{}"


class Strong(Marked):
    """Bold type."""


class Mono(Marked):
    """A name or a value, set as code."""


class Numeric(Marked):
    """Words with numbers among them, which LaTeX sets as mathematics."""


class Remark(Marked):
    """A line in small type under what stands before it in a table's cell."""

    as_plain = " ({})"


class Removed(Marked):
    """What an amendment took out. Plain text marks it as `git diff --word-diff` does."""

    as_plain = "[-{}-]"


class Added(Marked):
    """What an amendment put in."""

    as_plain = "{{+{}+}}"


@dataclass(frozen=True)
class Badge(Marked):
    tone: Tone = "plain"


@dataclass(frozen=True)
class Link(Marked):
    anchor: str


@dataclass(frozen=True)
class Sparkline(Marked):
    """Text with a small plot of what it says. The SVG is markup."""

    svg: str


Span = str | float | Marked
"""A page rounds a number, and a download holds it in full."""
Text = Span | tuple[Span, ...]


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
    download: bytes = b""
    """A CSV file to offer in its place, if its cells hold several numbers each."""
    of_verdicts: bool = False
    """A page sets the verdicts more tightly than other tables."""

    @property
    def shown(self) -> Sequence[Sequence[Text]]:
        return self.rows[: self.most_shown]


@dataclass(frozen=True)
class Code:
    text: str
    language: Literal["python", "diff", "sh", "text"]


@dataclass(frozen=True)
class Fold:
    """Blocks that a reader sees on request."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Image:
    alt: str
    content: bytes
    media_type: Literal["image/svg+xml", "image/png"] = "image/svg+xml"
    size: tuple[int, int] | None = None
    """In CSS pixels. The report's own SVG needs none: its text is escaped, so it can be part of the page."""


Block = Heading | Paragraph | Bullets | Table | Code | Fold | Image


def visible(text: str) -> str:
    """Text with its control characters spelt out, so that none can hide or reorder what a reader sees."""
    if text.isprintable():
        return text
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], printable(text))


def spans(text: Text) -> tuple[Span, ...]:
    return text if isinstance(text, tuple) else (text,)


def without_remarks(cell: Text) -> tuple[tuple[Span, ...], list[str]]:
    """A cell's own text, and the remarks under it."""
    remarks = [span.text for span in spans(cell) if isinstance(span, Remark)]
    return tuple(span for span in spans(cell) if not isinstance(span, Remark)), remarks


def joined(parts: Iterable[Span], separator: str = ", ") -> tuple[Span, ...]:
    return tuple(span for part in parts for span in (separator, part))[1:]


def plain(text: Text) -> str:
    """Text with no type to mark it."""
    match text:
        case str():
            return text
        case tuple():
            return "".join(map(plain, text))
        case Marked():
            return text.as_plain.format(text.text)
        case _:
            return number(text)


def prose(text: str) -> tuple[Span, ...]:
    """Text in which a name between backticks is set as code. Nothing else in it is markup."""
    parts = _QUOTED.split(text)
    return tuple(Mono(part) if index % 2 else part for index, part in enumerate(parts) if part)


def with_stop(text: str) -> str:
    """Its first letter stays as it is, since it may be that of a name."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def sentences(lines: Iterable[str], role: Literal["body", "aside"] = "body") -> list[Block]:
    """A list with a sentence for each line, or nothing if there is no line."""
    items = [prose(with_stop(line)) for line in lines]
    return [Bullets(items, role)] if items else []


def value_text(value: Any) -> str:
    """A setting or a param, as the plan could spell it."""
    return json.dumps(value, ensure_ascii=False)


def assignments(values: Mapping[str, Any]) -> tuple[Span, ...]:
    return joined((Mono(f"{name} = {value_text(value)}") for name, value in values.items()), "; ")


def anchor(study: Study, *place: object) -> str:
    """An id on the page. Entries and exhibits go by their number, since their names may be any text."""
    return ".".join(map(str, (study.name, *place)))


def entry_link(study: Study, entry: str) -> Link:
    return Link(entry, anchor(study, "entry", 1 + list(study.plan.hypotheses).index(entry)))
