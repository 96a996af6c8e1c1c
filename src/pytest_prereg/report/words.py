"""The wording that the report's sections share."""

import json
from collections.abc import Mapping
from typing import Any

from ..display.checks import comparison
from ..project.study import Study
from ..rules.outcome import DECIDED, FAIL, PARTIAL, PASS
from ..rules.trace import Check
from ..scoring.verdicts import Judgement, Score
from .blocks import Badge, Mono, Span, joined

_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
_MARKS = {PASS: "✓", PARTIAL: "◐", FAIL: "✗"}


def compared(check: Check) -> tuple[str, str]:
    """A comparison's value and its bound."""
    value, bound = comparison(check)
    return value, _SIGNS.get(check.op, check.op) + bound.removeprefix(check.op) + " of 0" * (
        check.center == 0
    )


def badge(score: Score, judgement: Judgement) -> Badge:
    """A verdict with a mark. As in the terminal, only what counts as confirmation is green."""
    outcome, text = judgement.outcome, judgement.text
    if outcome.verdict == DECIDED:
        text = f"✗ {text} (not as expected)" if outcome.missed else f"✓ {text}"
    elif outcome.reached:
        text = f"{_MARKS[outcome.verdict]} {text}"
    text = text.replace(" ", "\N{NO-BREAK SPACE}", outcome.reached)
    return Badge(text, "bad" if outcome.missed else "good" if score.confirms(judgement) else "plain")


def value_text(value: Any) -> str:
    """A setting or a param, as the plan could spell it."""
    return json.dumps(value, ensure_ascii=False)


def when(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def anchor(study: Study, *place: object) -> str:
    """Entries and figures go by their number, since their names may be any text."""
    return ".".join(map(str, (study.name, *place)))


def entry_anchor(study: Study, entry: str) -> str:
    return anchor(study, "entry", 1 + list(study.plan.hypotheses).index(entry))


def assignments(values: Mapping[str, Any]) -> tuple[Span, ...]:
    return joined([Mono(f"{name} = {value_text(value)}") for name, value in values.items()], "; ")
