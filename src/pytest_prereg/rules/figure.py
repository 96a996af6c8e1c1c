"""Labelled numbers that note each comparison made on them, and what else a rule may put on record."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..errors import Incomplete, RuleError, Undefined, suggest
from . import arithmetic
from .intervals import LEVEL, Basis, NoInterval, no_spread
from .ties import TIE, order, rounding
from .trace import ACTIVE, Check, current, refuse

Band = Callable[[], float | str]
"""Gives a seed band, or the reason why there is none. Most are never asked for, so it is a function."""


def _number(value: Any, label: str) -> float:
    if isinstance(value, float):  # numpy's too, and far quicker than the tests below
        value = float(value)
    else:
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, Real):
            raise refuse(RuleError(f"{label} must be one number, not {value!r:.60}."))
        value = float(value)
    if value != value:
        raise refuse(Undefined(f"{label} is NaN, and no verdict can rest on that."))
    return value


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise refuse(RuleError(f"{name} must be a finite number from the plan's params, not {value!r:.60}."))
    return float(value)


def confidence(level: Any) -> float:
    # Below a half, it is far more likely to be an alpha, which would give a narrow interval and easy passes.
    if not 0.5 <= (level := finite("level", level)) < 1:
        raise refuse(RuleError(f"level is a confidence from 0.5 to below 1, such as 0.95, not {level:g}."))
    return level


class Interval(NamedTuple):
    low: Figure
    high: Figure


class Figure:
    """A measured number, which knows how sure it is. Each comparison made on it goes on record.

    `above`, `below` and `between` ask whether its whole interval lies on one side of a bound. The plain
    operators compare its value alone.
    """

    __slots__ = ("_about", "_band", "basis", "is_band", "label", "opposite_p", "samples", "slack", "value")
    __array_ufunc__ = None  # so that `numpy_scalar < figure` comes here too
    role = "value"

    def __init__(
        self,
        label: str,
        value: Any,
        *,
        band: Band | None = None,
        slack: float = 0.0,
        samples: Mapping[str, np.ndarray] | None = None,
        basis: Basis | None = None,
        about: Figure | None = None,
        is_band: bool = False,
        opposite_p: float | None = None,
    ) -> None:
        self.label = label
        self.value = _number(value, label)
        self._band, self._about = band, about
        self.slack = slack if math.isfinite(slack) else 0.0
        """The rounding error that may have come from larger numbers, as in a difference of close means."""
        self.samples = samples or {}
        """By arm: the value of each unit, if this is their mean, or the difference or ratio of two means."""
        self.basis = basis
        """None for a number that the rule worked out itself, and for one that is `about` an estimate."""
        self.is_band = is_band
        """Whether it is a seed band, or a multiple of one. That stands for zero, with room for noise."""
        self.opposite_p = opposite_p
        """For a one-sided p-value, that of the test the other way round."""

    @property
    def estimate(self) -> Figure:
        """The figure itself or, for a p-value or the end of an interval, the estimate that it is about."""
        return self if self._about is None else self._about

    def ends(self, level: float = LEVEL) -> tuple[float, float] | str | None:
        """The ends of its interval, or why its samples give none, or None if it has no samples."""
        if self.basis is None:
            return None
        try:
            down, up = self.basis.reach(level)
        except NoInterval as reason:
            return str(reason)
        if not math.isfinite(self.value + down + up):
            return "it is infinite"
        return self.value - down, self.value + up

    def _required_ends(self, level: float) -> tuple[float, float]:
        ends = self.ends(confidence(level))
        if ends is None:
            raise refuse(
                RuleError(
                    f"{self.label} has no interval, since the harness does not know its error. A number of "
                    "the rule's own has none, nor has a p-value, an interval's end, or arithmetic between "
                    "figures after `abs`, `median`, `best` or `worst`: take those last. Compare it with < or "
                    ">, or give `runs.mean` a function(runs, arm) with one number for each unit."
                )
            )
        if isinstance(ends, str):
            raise refuse(Incomplete(f"no interval for {self.label}: {ends}"))
        return ends

    def interval(self, level: float = LEVEL) -> Interval:
        """The ends of its two-sided confidence interval, as figures."""
        return self.with_ends("interval", level, *self._required_ends(level))

    def with_ends(self, kind: str, level: float, low: float, high: float) -> Interval:
        name = f"end of the {level * 100:g}% {kind} of {self.label}"
        return Interval(
            End(f"low {name}", low, slack=self.slack, about=self),
            End(f"high {name}", high, slack=self.slack, about=self),
        )

    def _clears(self, op: str, other: float | Figure, level: float) -> bool:
        if isinstance(other, Figure) and other.basis:  # the bound has an error too
            return (self - other)._clears(op, 0.0, level)
        bound, slack, bound_figure = self._operand(other)
        low, high = self._required_ends(level)
        end, side = (low, 1) if op == "above" else (high, -1)
        met = order(end, bound, self.slack + slack) == side
        return current().add(
            Check(self.label, self.value, op, bound, met, self, bound_figure, end=end, level=level)
        )

    def above(self, bound: float | Figure, *, level: float = LEVEL) -> bool:
        """Whether its whole interval is above the bound."""
        return self._clears("above", bound, level)

    def below(self, bound: float | Figure, *, level: float = LEVEL) -> bool:
        """Whether its whole interval is below the bound."""
        return self._clears("below", bound, level)

    def between(self, low: float | Figure, high: float | Figure, *, level: float = LEVEL) -> bool:
        """Whether its whole interval is between two bounds."""
        constant = not (isinstance(low, Figure) or isinstance(high, Figure))
        if constant and not self._operand(low)[0] < self._operand(high)[0]:
            raise refuse(RuleError(f"between takes the lower bound first, and got {low!r} and {high!r}."))
        return all([self.above(low, level=level), self.below(high, level=level)])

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
        # Any gap at all would beat a band that is no more than rounding.
        only_rounding = not isinstance(band, str) and rounding(band) <= TIE * self.slack
        if only_rounding and self.basis and self.basis.standard_error is None:
            band = no_spread(self.basis.samples[0].noun)
        if isinstance(band, str):
            raise refuse(Incomplete(f"no seed band for {self.label}: {band}"))
        return Figure("seed band", band, is_band=True)

    def named(self, label: str) -> Figure:
        """The same figure under another label."""
        return type(self)(
            str(label),
            self.value,
            band=self._band,
            slack=self.slack,
            samples=self.samples,
            basis=self.basis,
            about=self._about,
            is_band=self.is_band,
            opposite_p=self.opposite_p,
        )

    def _operand(self, other: Any) -> tuple[float, float, Figure | None]:
        if isinstance(other, Figure):
            return other.value, other.slack, other
        return _number(other, f"what {self.label} is set against"), 0.0, None

    def _check(self, op: str, other: Any, signs: tuple[int, ...], center: Any = None) -> bool:
        bound, slack, bound_figure = self._operand(other)
        value, center_figure = self.value, None
        if center is not None:
            center, center_slack, center_figure = self._operand(center)
            slack += center_slack + rounding(abs(center))
            value = _number(abs(value - center), self.label)
        met = order(value, bound, self.slack + slack) in signs
        return current().add(
            Check(self.label, self.value, op, bound, met, self, bound_figure, center, center_figure)
        )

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
        constant = not isinstance(other, Figure)
        if constant:
            other = Figure(f"what {self.label} is set against", other)
        other_label = f"{other.value:g}" if constant else f"({other.label})"
        left, right = (other, self) if flipped else (self, other)
        name = f"{other_label} {sign} ({self.label})" if flipped else f"({self.label}) {sign} {other_label}"
        a, b = left.value, right.value
        # The slopes say how the result moves with each side.
        if sign in "+-":
            result, slopes = (a + b, (1.0, 1.0)) if sign == "+" else (a - b, (1.0, -1.0))
            slack = left.slack + right.slack + rounding(max(abs(a), abs(b)))
        elif sign == "*":
            result, slopes = a * b, (b, a)
            slack = abs(a) * right.slack + abs(b) * left.slack
        elif abs(b) <= right.slack:
            raise refuse(Undefined(f"{name} divides by zero."))
        else:
            result, slopes = a / b, (1 / b, -a / b / b)
            slack = (left.slack + abs(result) * right.slack) / abs(b)

        if not constant:
            joint = arithmetic.combined(left.basis, a, sign, right.basis, b)
            return Figure(name, result, slack=slack, basis=joint)
        if sign == "/" and flipped:
            basis = self.basis and arithmetic.scaled(arithmetic.inverted(self.basis, b), a)
            return Figure(name, result, slack=slack, basis=basis, about=self._about)
        if self.is_band and sign in "*/":
            return Figure(name, result, is_band=True)
        return self._rescaled(name, result, slopes[flipped], slack)

    def _rescaled(self, label: str, value: float, factor: float, slack: float) -> Figure:
        """The figure after a constant factor or shift, which alone keep its band."""

        def band() -> float | str:
            assert self._band
            before = self._band()
            return before if isinstance(before, str) else before * abs(factor)

        basis = self.basis and arithmetic.scaled(self.basis, factor)
        kind = PValue if isinstance(self, PValue) and factor > 0 else Figure
        return kind(
            label, value, band=band if self._band else None, slack=slack, basis=basis, about=self._about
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
        if self.is_band:
            return Figure(f"-({self.label})", -self.value, is_band=True)
        return self._rescaled(f"-({self.label})", -self.value, -1.0, self.slack)

    def __abs__(self) -> Figure:
        basis = self.basis and arithmetic.folded(self.basis, self.value)
        return Figure(
            f"|{self.label}|",
            abs(self.value),
            band=self._band,
            slack=self.slack,
            basis=basis,
            about=self._about,
        )

    def __float__(self) -> float:
        return self.value

    def __bool__(self) -> bool:
        raise refuse(RuleError(f"{self.label} is a number, not true or false. Compare it with a bound."))

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return f"<{self.label}: {self.value:.6g}>"


class PValue(Figure):
    """A figure of which only a small value shows anything."""

    __slots__ = ()
    role = "p-value"

    @property
    def p(self) -> PValue:
        """Itself, so that `.p` works on the result of every test."""
        return self


class End(Figure):
    """One end of an interval."""

    __slots__ = ()
    role = "end"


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
