"""The harness's errors, its exit statuses, and the wording that its messages share."""

import re
import textwrap
from collections.abc import Iterable
from difflib import get_close_matches

OK = 0
MISS = 1
UNTRUSTED = 10

_STEERING = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


class PreregError(Exception):
    """Something that the user can mend. The message says what and how.

    Commands show it with no traceback, and end with status 10.
    """


class RuleError(PreregError):
    """A rule asked for something that cannot give a sound verdict."""


class Undefined(RuleError):
    """A rule met a number, such as a NaN, that it might not meet on other runs."""


class Incomplete(PreregError):
    """A kind of `PreregError`: the runs lack something that was asked for, such as an arm or enough seeds.

    In a rule, it leaves the entry incomplete, with the message as the reason.
    """


def listing(things: Iterable[object], most: int = 8) -> str:
    names = [str(thing) for thing in things]
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return ", ".join(names) or "none"


def suggest(word: object, known: Iterable[object]) -> str:
    """The nearest of the known names, or else all of them."""
    names = [str(name) for name in known]
    by_lower = {name.lower(): name for name in names}
    if near := get_close_matches(str(word).lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Known: {listing(names, 12)}."


def count(n: int, noun: str) -> str:
    return f"1 {noun}" if n == 1 else f"{n} {noun}s"


def opening(text: str) -> str:
    """As many of a text's first words as suit a remark."""
    return textwrap.shorten(text, 120, placeholder=" ...")


def printable(text: str) -> str:
    """Text for a terminal, with each character that could move or reorder other text spelt out."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
