"""Lines for a terminal. Prose takes at most 100 columns."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..project import trust

WIDTH = 100
_COMMAND = re.compile("`(prereg|git) [^`]*`")


class Line(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


def wrapped(
    text: str, indent: int = 0, colour: str | None = None, *, hang: int = 0, width: int = WIDTH
) -> Iterator[Line]:
    """Prose within the width. Lines that are indented, such as those of a diff, are kept as they are."""
    wrapper = textwrap.TextWrapper(
        width, " " * indent, " " * (indent + hang), break_long_words=False, break_on_hyphens=False
    )
    for part in text.split("\n"):
        if part.startswith("    "):
            yield Line(" " * indent + part, colour)
            continue
        # A command is not broken, so that it can be pasted.
        whole = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), part)
        yield from (Line(line.replace("\0", " "), colour) for line in wrapper.wrap(whole))


def aligned(rows: Sequence[Sequence[str]], widest: int = 24) -> list[str]:
    """Rows of cells, in columns. A cell that is wider than `widest` pushes only its own row aside."""
    lengths = (map(len, column) for column in zip(*rows, strict=True))
    widths = [max(length for length in column if length <= widest) for column in lengths]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def bullet(note: str, indent: int = 0, colour: str | None = None, *, width: int = WIDTH) -> Iterator[Line]:
    return wrapped(f"- {note}", indent, colour, hang=2, width=width)


def bullets(notes: Iterable[str], indent: int = 0) -> Iterator[Line]:
    return (line for note in notes for line in bullet(note, indent))


def forecast_lines(forecast: Mapping[str, Iterable[str]], indent: int = 0) -> Iterator[Line]:
    for heading, advice in forecast.items():
        yield from wrapped(heading, indent, hang=2)
        for sentence in advice:
            yield from wrapped(sentence, indent + 2, hang=2)


def fault_lines(faults: Iterable[trust.Fault]) -> Iterator[Line]:
    for text in trust.shown(faults):
        yield from wrapped(f"! {text}", 0, "red", hang=2)
