"""The harness's errors, its exit statuses, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

OK = 0
MISS = 1
UNTRUSTED = 10


class PreregError(Exception):
    """Something the user can mend. The message says what and how, and is shown with no traceback."""


class RuleError(PreregError):
    """A rule asked for something that cannot give a sound verdict."""


class Undefined(RuleError):
    """A rule met a number, such as a NaN, that it might not meet on other runs."""


class Incomplete(PreregError):
    """The run set lacks something that a rule needs."""


def listing(things: Iterable[object], most: int = 8) -> str:
    names = [str(thing) for thing in things]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "none") + rest


def suggest(word: object, known: Iterable[object]) -> str:
    """The nearest of the known names, or else all of them."""
    names = [str(name) for name in known]
    by_lower = {name.lower(): name for name in names}
    if near := get_close_matches(str(word).lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Known: {listing(names, 12)}."


def count(n: int, noun: str) -> str:
    return f"{n} {noun}" + "s" * (n != 1)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
