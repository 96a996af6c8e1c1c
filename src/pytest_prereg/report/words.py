"""The wording that the report's sections share."""

import json
import re
from collections.abc import Mapping
from typing import Any
from unicodedata import east_asian_width

from ..display.checks import bound_text, comparison
from ..project.study import Study
from ..rules.outcome import PARTIAL
from ..rules.trace import Check
from ..scoring.view import EntryView
from .blocks import Badge, Mono, Span, joined

NO_BREAK = "\N{NO-BREAK SPACE}"
UNADJUSTED = "unadjusted for stopping early"
_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
# Markdown sets a `$` as code too, and would run two adjacent spans of code into one.
_QUOTED = re.compile(r"(?<![`$])`([^`]+)`(?![`$])")


def prose(text: str) -> tuple[Span, ...]:
    """Text in which a name between backticks is set as code. Nothing else in it is markup."""
    parts = _QUOTED.split(text)
    return tuple(Mono(part) if index % 2 else part for index, part in enumerate(parts) if part)


def sentence(text: str) -> tuple[Span, ...]:
    """Prose with a full stop. Its first letter stays as it is, since it may be that of a name."""
    return prose(text if text.endswith((".", "!", "?")) else f"{text}.")


def columns_of(text: str) -> int:
    """The width of a text, in Latin letters."""
    if text.isascii():
        return len(text)
    return len(text) + sum(east_asian_width(character) in "WF" for character in text)


def compared(check: Check) -> tuple[str, str]:
    """A comparison's value and its bound."""
    value, bound = comparison(check)[0], bound_text(check)
    if check.op in _SIGNS:
        bound = _SIGNS[check.op] + bound.removeprefix(check.op)
    if check.center == 0 and not check.against_band:
        bound += " of 0"
    return value, bound


def badge(entry: EntryView) -> Badge:
    """A verdict, with a mark if it is a pass or a miss."""
    verdict = entry.verdict
    if verdict.missed:
        mark = "◐" if verdict.word == PARTIAL else "✗"
    else:
        mark = {True: "✓", False: "○", None: ""}[verdict.clear]
    return Badge(f"{mark}{NO_BREAK}{verdict}" if mark else str(verdict), entry.tone)


def value_text(value: Any) -> str:
    """A setting or a param, as the plan could spell it."""
    return json.dumps(value, ensure_ascii=False)


def when(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def anchor(study: Study, *place: object) -> str:
    """An id on the page. Entries and exhibits go by their number, since their names may be any text."""
    return ".".join(map(str, (study.name, *place)))


def entry_anchor(study: Study, entry: str) -> str:
    return anchor(study, "entry", 1 + list(study.plan.hypotheses).index(entry))


def assignments(values: Mapping[str, Any]) -> tuple[Span, ...]:
    return joined((Mono(f"{name} = {value_text(value)}") for name, value in values.items()), "; ")
