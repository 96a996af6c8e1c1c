"""Labelled numbers that note each comparison made on them, and what else a rule may put on record."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..errors import Incomplete, RuleError, Undefined, suggest
from .trace import ACTIVE, Check, current, refuse

TIE = 1e-12
"""Numbers that agree to this share of their size are equal, so that rounding decides no verdict."""
BAND = "seed band"
Band = Callable[[], float | str]
"""Gives a seed band, or the reason why there is none. Most are never asked for, so it is a function."""


def _number(value: Any, label: str) -> float:
    if type(value) is not float:
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, Real):
            raise refuse(RuleError(f"{label} must be one number, not {value!r:.60}."))
        value = float(value)
    if value != value:
        raise refuse(Undefined(f"{label} is NaN, and no verdict can rest on that."))
    return value


def order(a: float, b: float, slack: float = 0.0) -> int:
    """-1, 0 or 1, as `a` is below `b`, equal to it but for rounding, or above it."""
    if a == b or abs(a - b) <= slack + TIE * max(abs(a), abs(b)) < math.inf:
        return 0
    return 1 if a > b else -1


class Figure:
    """A measured number. Compare it as you would a float: the value and the bound go on record."""

    __slots__ = ("_band", "label", "samples", "slack", "value")
    __array_ufunc__ = None  # so that `numpy_scalar < figure` comes here too

    def __init__(
        self,
        label: str,
        value: Any,
        *,
        band: Band | None = None,
        slack: float = 0.0,
        samples: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.label = label
        self.value = _number(value, label)
        self._band = band
        self.slack = slack if math.isfinite(slack) else 0.0
        """The rounding error that may have come from larger numbers, as in a difference of close means."""
        self.samples = samples or {}
        """By arm: the value of each unit behind this figure."""

    @property
    def band_or_reason(self) -> float | str | None:
        return self._band() if self._band else None

    @property
    def band_or_none(self) -> float | None:
        return band if isinstance(band := self.band_or_reason, float) else None

    @property
    def band(self) -> Figure:
        """Two standard errors of this mean or comparison."""
        band = self.band_or_reason
        if band is None:
            raise refuse(RuleError(f"{self.label} has no seed band. Use `runs.mean` or `runs.compare`."))
        if isinstance(band, str):
            raise refuse(Incomplete(f"no seed band for {self.label}: {band}"))
        return Figure(BAND, band)

    def named(self, label: str) -> Figure:
        """The same figure under another label."""
        return Figure(str(label), self.value, band=self._band, slack=self.slack, samples=self.samples)

    def _operand(self, other: Any) -> tuple[float, float, str | None]:
        if isinstance(other, Figure):
            return other.value, other.slack, other.label
        return _number(other, f"what {self.label} is set against"), 0.0, None

    def _check(self, op: str, other: Any, signs: tuple[int, ...], center: Any = None) -> bool:
        bound, slack, bound_label = self._operand(other)
        value = self.value
        if center is not None:
            center, center_slack, _ = self._operand(center)
            slack += center_slack + rounding(abs(center))
            value = _number(abs(value - center), self.label)
        met = order(value, bound, self.slack + slack) in signs
        if trace := ACTIVE.get():
            trace.checks.append(Check(self.label, self.value, op, bound, met, self, bound_label, center))
        return met

    def within(self, distance: float | Figure, *, of: float | Figure = 0.0) -> bool:
        """Whether it is at most `distance` from `of`, in either direction."""
        return self._check("within", distance, (-1, 0), center=of)

    def within_band(self) -> bool:
        """Whether it is at most its own seed band from zero, in either direction."""
        return self.within(self.band)

    def __lt__(self, other: float | Figure) -> bool:
        return self._check("<", other, (-1,))

    def __le__(self, other: float | Figure) -> bool:
        return self._check("<=", other, (-1, 0))

    def __gt__(self, other: float | Figure) -> bool:
        return self._check(">", other, (1,))

    def __ge__(self, other: float | Figure) -> bool:
        return self._check(">=", other, (0, 1))

    def __eq__(self, other: object) -> bool:
        return self._check("==", other, (0,))

    def __ne__(self, other: object) -> bool:
        return self._check("!=", other, (-1, 1))

    def _combine(self, sign: str, other: Any, *, flipped: bool = False) -> Figure:
        value, slack, label = self._operand(other)
        sides = [
            (self.value, self.slack, f"({self.label})"),
            (value, slack, f"({label})" if label else f"{value:g}"),
        ]
        (a, a_slack, a_label), (b, b_slack, b_label) = reversed(sides) if flipped else sides
        name = f"{a_label} {sign} {b_label}"
        scale: float | None  # of the band, which survives only a constant shift or factor
        if sign in "+-":
            result, scale = a + b if sign == "+" else a - b, 1.0
            slack = a_slack + b_slack + rounding(max(abs(a), abs(b)))
        elif sign == "*":
            result, slack, scale = a * b, abs(a) * b_slack + abs(b) * a_slack, abs(value)
        elif abs(b) <= b_slack:
            raise refuse(Undefined(f"{name} divides by zero."))
        else:
            result, scale = a / b, None if flipped else 1 / abs(b)
            slack = (a_slack + abs(result) * b_slack) / abs(b)
        if label or scale is None or self._band is None:
            return Figure(name, result, slack=slack)
        own, factor = self._band, scale
        return Figure(
            name, result, slack=slack, band=lambda: b if isinstance(b := own(), str) else b * factor
        )

    def __add__(self, other: float | Figure) -> Figure:
        return self._combine("+", other)

    def __radd__(self, other: float) -> Figure:
        return self._combine("+", other, flipped=True)

    def __sub__(self, other: float | Figure) -> Figure:
        return self._combine("-", other)

    def __rsub__(self, other: float) -> Figure:
        return self._combine("-", other, flipped=True)

    def __mul__(self, other: float | Figure) -> Figure:
        return self._combine("*", other)

    def __rmul__(self, other: float) -> Figure:
        return self._combine("*", other, flipped=True)

    def __truediv__(self, other: float | Figure) -> Figure:
        return self._combine("/", other)

    def __rtruediv__(self, other: float) -> Figure:
        return self._combine("/", other, flipped=True)

    def __neg__(self) -> Figure:
        return Figure(f"-({self.label})", -self.value, band=self._band, slack=self.slack)

    def __abs__(self) -> Figure:
        return Figure(f"|{self.label}|", abs(self.value), band=self._band, slack=self.slack)

    def __float__(self) -> float:
        return self.value

    def __bool__(self) -> bool:
        raise refuse(RuleError(f"{self.label} is a number, not true or false. Compare it with a bound."))

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return f"<{self.label}: {self.value:.6g}>"


def rounding(size: float) -> float:
    """A bound on the error of a few float operations on numbers of this size."""
    return size * 2.0**-49


def figure(label: str, value: float | Figure | np.number) -> Figure:
    """Label a number that the rule computed itself, so that comparisons on it go on record."""
    if not isinstance(label, str):
        raise refuse(RuleError(f"figure() takes a label and then a number; its label was {label!r:.60}."))
    return value.named(label) if isinstance(value, Figure) else Figure(label, value)


def note(label: str, value: float | Figure | np.number | Iterable[float] | str | bool) -> None:
    """Put a figure, a list of numbers, a truth value or a text on record. It decides nothing."""
    label = str(label)
    plain: Any = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(plain, str | bool):
        current().notes[label] = plain
    elif isinstance(plain, Iterable):
        current().notes[label] = [_number(float(item), label) for item in plain]
    else:
        current().notes[label] = figure(label, plain)


def found(label: str, things: Iterable[Any]) -> Figure:
    """Put a set of things on record as part of the entry's outcome, and give their number."""
    names = {" / ".join(map(str, thing)) if isinstance(thing, tuple) else str(thing) for thing in things}
    current().findings[str(label)] = tuple(sorted(names))
    return Figure(str(label), len(names))


class Choice:
    """The option that a decision took. Compare it with the one expected."""

    def __init__(self, option: str) -> None:
        self.option = option

    def _check(self, op: str, other: object) -> bool:
        met = (self.option == _option(other)) == (op == "==")
        current().checks.append(Check("decision", self.option, op, other, met))
        return met

    def __eq__(self, other: object) -> bool:
        return self._check("==", other)

    def __ne__(self, other: object) -> bool:
        return self._check("!=", other)

    def __bool__(self) -> bool:
        raise refuse(RuleError("a decision is not true or false. Compare it with the option expected."))

    def __repr__(self) -> str:
        return repr(self.option)


def _option(option: object) -> object:
    if (trace := ACTIVE.get()) and not trace.options:
        raise refuse(RuleError("only an entry of kind `decision` can decide."))
    if trace and not (isinstance(option, str) and option in trace.options):
        raise refuse(
            RuleError(f"{option!r} is not one of the entry's options. {suggest(option, trace.options)}")
        )
    return option


def decide(option: str, *, because: str) -> Choice:
    """Take one of a decision's declared options, and say why."""
    _option(option)
    trace = current()
    if trace.decision and trace.decision[0] != option:
        raise refuse(RuleError(f"the rule decided twice: {trace.decision[0]!r}, then {option!r}."))
    trace.decision = (option, str(because))
    return Choice(option)
