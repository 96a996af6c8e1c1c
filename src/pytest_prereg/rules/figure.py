"""Labelled numbers that note each comparison made on them, and what else a rule may put on record."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import Incomplete, Undefined, suggest
from . import arithmetic
from .intervals import LEVEL, Basis, NoInterval, no_spread
from .ties import TIE, order, rounding
from .trace import ACTIVE, Check, current, refuse

SIGNS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1), "==": (0,), "!=": (-1, 1), "within": (-1, 0)}
"""For each comparison of a value with a bound: the results of `order` that meet it."""
Ends = tuple[float, float]
_NUMPY = (np.ndarray, np.generic)


def _number(value: Any, label: str) -> float:
    if not isinstance(value, float):  # numpy's is one too, and this is far quicker than the tests below
        if isinstance(value, _NUMPY) and value.size == 1:
            value = value.item()
        if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Real)):
            raise refuse(f"{label} must be one number, not {value!r:.60}.")
    if value != value:
        raise refuse(f"{label} is NaN, and no verdict can rest on that.", Undefined)
    return float(value)


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)) or not math.isfinite(value):
        raise refuse(f"{name} must be a finite number from the plan's params, not {value!r:.60}.")
    return float(value)


def confidence(level: Any) -> float:
    # Below a half, it is far more likely to be an alpha, which would give a narrow interval and easy passes.
    if not 0.5 <= (level := finite("level", level)) < 1:
        raise refuse(f"level is a confidence from 0.5 to below 1, such as 0.95, not {level:g}.")
    return level


class Interval(NamedTuple):
    """The ends of a confidence interval. Each is a figure, so comparisons on it go on record."""

    low: Figure
    """The lower end."""
    high: Figure
    """The upper end."""


@dataclass(slots=True, eq=False, repr=False)
class Figure:
    """A labelled number that knows how sure it is. Each comparison made on it goes on record.

    A rule gets figures from `runs`, from `stats` and from `figure`, and makes none itself.

    `above`, `below` and `between` ask whether its whole interval lies on one side of a bound. A claim that is
    false at its bound passes them about one time in 40. The operators `<`, `<=`, `>`, `>=`, `==` and `!=`
    compare its value alone, with a number or another figure. Numbers that differ only by rounding are equal.

    `+`, `-`, `*`, `/` and `abs` give a new figure, with its own interval.
    """

    label: str
    """What the verdict table and the report call it."""
    value: float
    """The bare number."""
    _: KW_ONLY
    # None for a number that the rule worked out itself, and for one that is `about` an estimate.
    basis: Basis | None = None
    # For a p-value or the end of an interval: the estimate that it is about.
    about: Figure | None = None
    # The rounding error that may have come from larger numbers, as in a difference of close means.
    slack: float = 0.0
    # By arm: the value of each unit, if this is their mean, or the difference or ratio of two means.
    samples: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Gives a seed band, or raises `NoInterval`. Most bands are never asked for, so it is a function.
    find_band: Callable[[], float] | None = None
    # Whether it is a seed band, or a multiple of one. That stands for zero, with room for noise.
    is_band: bool = False
    # For a one-sided p-value, that of the test the other way round.
    opposite_p: float | None = None
    _ends: dict[float, Ends | str] = field(default_factory=dict, init=False)

    role: ClassVar[str] = "value"
    is_end: ClassVar[bool] = False
    __array_ufunc__ = None  # so that `numpy_scalar < figure` comes here too

    def __post_init__(self) -> None:
        self.value = _number(self.value, self.label)
        if not math.isfinite(self.slack):
            self.slack = 0.0

    @property
    def estimate(self) -> Figure:
        """The figure itself or, for a p-value or the end of an interval, the estimate that it is about.

        :meta private:
        """
        return self if self.about is None else self.about

    def ends(self, level: float = LEVEL) -> Ends | str | None:
        """The ends of its interval, or why its samples give none, or None if it has no samples.

        :meta private:
        """
        if self.basis and level not in self._ends:
            try:
                down, up = self.basis.reach(level)
                is_finite = math.isfinite(self.value + down + up)
                self._ends[level] = (self.value - down, self.value + up) if is_finite else "it is infinite"
            except NoInterval as reason:
                self._ends[level] = str(reason)
        return self._ends.get(level)

    def _required_ends(self, level: float) -> Ends:
        if (ends := self.ends(confidence(level))) is None:
            raise refuse(
                f"{self.label} has no interval, since the harness does not know its error. A number of "
                "the rule's own has none, nor has a p-value, an interval's end, or arithmetic between "
                "figures after `abs`, `median`, `best` or `worst`: take those last. Compare it with < or "
                ">, or give `runs.mean` a function(runs, arm) with one number for each unit."
            )
        if isinstance(ends, str):
            raise refuse(f"no interval for {self.label}: {ends}", Incomplete)
        return ends

    def interval(self, level: float = LEVEL) -> Interval:
        """Its two-sided confidence interval, whose `.low` and `.high` are figures.

        `level` is from 0.5 to below 1, and 0.95 by default. A sample that supports no interval, such as
        one seed, leaves the entry incomplete.
        """
        return interval_of(self, "interval", level, *self._required_ends(level))

    def above(self, bound: float | Figure, *, level: float = LEVEL) -> bool:
        """Whether its whole interval is above the bound.

        If the bound is a figure from the runs too, it goes by the interval of the difference.
        """
        return self._clears("above", bound, level)

    def below(self, bound: float | Figure, *, level: float = LEVEL) -> bool:
        """Whether its whole interval is below the bound.

        `not gain.below(0)` shows only that the runs are too few. To claim no harm, write
        `gain.above(-params.margin)`.
        """
        return self._clears("below", bound, level)

    def between(self, low: float | Figure, high: float | Figure, *, level: float = LEVEL) -> bool:
        """Whether its whole interval is between two bounds, the lower one first."""
        constant = not (isinstance(low, Figure) or isinstance(high, Figure))
        if constant and not self._operand(low)[0] < self._operand(high)[0]:
            raise refuse(f"between takes the lower bound first, and got {low!r} and {high!r}.")
        return all([self.above(low, level=level), self.below(high, level=level)])

    def _clears(self, op: str, other: float | Figure, level: float) -> bool:
        if isinstance(other, Figure) and other.basis:  # the bound has an error too
            return (self - other)._clears(op, 0.0, level)
        bound, slack, bound_figure = self._operand(other)
        low, high = self._required_ends(level)
        end, side = (low, 1) if op == "above" else (high, -1)
        met = order(end, bound, self.slack + slack) == side
        check = Check(self.label, self.value, op, bound, met, self, bound_figure, end=end, level=level)
        return current().add(check)

    def within(self, distance: float | Figure, *, of: float | Figure = 0.0) -> bool:
        """Whether its value is at most `distance` from `of`, in either direction."""
        return self._check("within", distance, center=of)

    def within_band(self) -> bool:
        """Whether its value is at most its own seed band from zero. Noisy runs pass this most easily."""
        return self.within(self.band)

    @property
    def band(self) -> Figure:
        """Its seed band, as a figure: two standard errors of a mean or a comparison.

        That is 2σ/√n for a mean or with `paired=True`, and otherwise 2σ√(1/n₁ + 1/n₂), with σ² pooled. It is
        no confidence interval. One seed, or seeds that all agree, leave the entry incomplete.
        """
        if not (self.find_band and self.basis):
            raise refuse(f"{self.label} has no seed band. Use `runs.mean` or `runs.compare`.")
        try:
            band = self.find_band()
            # Any gap at all would beat a band that is no more than rounding.
            if rounding(band) <= TIE * self.slack and self.basis.standard_error is None:
                raise NoInterval(no_spread(self.basis.samples[0].noun))
        except NoInterval as reason:
            raise refuse(f"no seed band for {self.label}: {reason}", Incomplete) from None
        return Figure("seed band", band, is_band=True)

    @property
    def band_or_none(self) -> float | None:
        try:
            return self.find_band() if self.find_band else None
        except NoInterval:
            return None

    def named(self, label: str) -> Figure:
        """The same figure under another label."""
        return replace(self, label=str(label))

    def _operand(self, other: Any) -> tuple[float, float, Figure | None]:
        if isinstance(other, Figure):
            return other.value, other.slack, other
        return _number(other, f"what {self.label} is set against"), 0.0, None

    def _check(self, op: str, other: Any, center: Any = None) -> bool:
        bound, slack, bound_figure = self._operand(other)
        value, center_figure = self.value, None
        if center is not None:
            center, center_slack, center_figure = self._operand(center)
            slack += center_slack + rounding(abs(center))
            value = _number(abs(value - center), self.label)
        met = order(value, bound, self.slack + slack) in SIGNS[op]
        check = Check(self.label, self.value, op, bound, met, self, bound_figure, center, center_figure)
        return current().add(check)

    def __lt__(self, other: float | Figure) -> bool:
        return self._check("<", other)

    def __le__(self, other: float | Figure) -> bool:
        return self._check("<=", other)

    def __gt__(self, other: float | Figure) -> bool:
        return self._check(">", other)

    def __ge__(self, other: float | Figure) -> bool:
        return self._check(">=", other)

    def __eq__(self, other: object) -> bool:
        return self._check("==", other)

    def __ne__(self, other: object) -> bool:
        return self._check("!=", other)

    def _combine(self, sign: str, other: Any, *, flipped: bool = False) -> Figure:
        constant = not isinstance(other, Figure)
        if constant:
            other = Figure(f"what {self.label} is set against", other)
        other_label = f"{other.value:g}" if constant else f"({other.label})"
        left, right = (other, self) if flipped else (self, other)
        name = f"{other_label} {sign} ({self.label})" if flipped else f"({self.label}) {sign} {other_label}"
        a, b = left.value, right.value
        if sign in "+-":
            result = a + b if sign == "+" else a - b
            slack = left.slack + right.slack + rounding(max(abs(a), abs(b)))
        elif sign == "*":
            result, slack = a * b, abs(a) * right.slack + abs(b) * left.slack
        elif abs(b) <= right.slack:
            raise refuse(f"{name} divides by zero.", Undefined)
        else:
            result, slack = a / b, (left.slack + abs(a / b) * right.slack) / abs(b)

        if not constant:
            joint = arithmetic.combined(left.basis, a, sign, right.basis, b)
            return Figure(name, result, slack=slack, basis=joint)
        if sign == "/" and flipped:
            basis = self.basis and arithmetic.scaled(arithmetic.inverted(self.basis, b), a)
            return Figure(name, result, slack=slack, basis=basis, about=self.about)
        if self.is_band and sign in "*/":
            return Figure(name, result, is_band=True)
        return self._rescaled(name, result, arithmetic.slopes(a, sign, b)[flipped], slack)

    def _rescaled(self, label: str, value: float, factor: float, slack: float) -> Figure:
        """The figure after a constant factor or shift, which alone keep its band."""
        band = (lambda: abs(factor) * find()) if (find := self.find_band) else None
        basis = self.basis and arithmetic.scaled(self.basis, factor)
        kind = PValue if isinstance(self, PValue) and factor > 0 else Figure
        return kind(label, value, find_band=band, slack=slack, basis=basis, about=self.about)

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
        label, basis = f"|{self.label}|", self.basis and arithmetic.folded(self.basis, self.value)
        return Figure(
            label, abs(self.value), find_band=self.find_band, slack=self.slack, basis=basis, about=self.about
        )

    def __float__(self) -> float:
        return self.value

    def __bool__(self) -> bool:
        raise refuse(f"{self.label} is a number, not true or false. Compare it with a bound.")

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
    role, is_end = "end", True


def interval_of(estimate: Figure, kind: str, level: float, low: float, high: float) -> Interval:
    name = f"end of the {level * 100:g}% {kind} of {estimate.label}"
    return Interval(
        End(f"low {name}", low, slack=estimate.slack, about=estimate),
        End(f"high {name}", high, slack=estimate.slack, about=estimate),
    )


def figure(label: str, value: float | Figure | np.number) -> Figure:
    """Label a number that the rule computed itself, so that comparisons on it go on record.

    It has no interval, so compare it with `<` or `>`. Given a figure, this only renames it.
    """
    if not isinstance(label, str):
        raise refuse(f"figure() takes a label and then a number; its label was {label!r:.60}.")
    return value.named(label) if isinstance(value, Figure) else Figure(label, _number(value, label))


def note(label: str, value: float | Figure | np.number | Iterable[float] | str | bool) -> None:
    """Show a figure, a number, a list of numbers, a truth value or a text. It decides nothing."""
    label = str(label)
    plain: Any = value.tolist() if isinstance(value, _NUMPY) else value
    if isinstance(plain, (str, bool)):
        current().notes[label] = plain
    elif isinstance(plain, (list, Iterable)):
        current().notes[label] = [_number(float(item), label) for item in plain]
    else:
        current().notes[label] = figure(label, plain)


def found(label: str, things: Iterable[Any]) -> Figure:
    """Make a set of things part of the entry's outcome, and give their number as a figure.

    Records and firmness then hold to that set, as they do to the verdict::

        found("arms that beat sgd", [arm for arm, gain in gains.items() if gain.above(0)])
    """
    names = {" / ".join(map(str, thing)) if isinstance(thing, tuple) else str(thing) for thing in things}
    current().findings[str(label)] = tuple(sorted(names))
    return Figure(str(label), len(names))


class Decision:
    """The option that a rule took. Compare it with the one expected."""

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
        raise refuse("a decision is not true or false. Compare it with the option expected.")

    def __repr__(self) -> str:
        return repr(self.option)


def _option(option: object) -> object:
    if (trace := ACTIVE.get()) and not trace.options:
        raise refuse("only an entry of kind `decision` can decide.")
    if trace and not (isinstance(option, str) and option in trace.options):
        raise refuse(f"{option!r} is not one of the entry's options. {suggest(option, trace.options)}")
    return option


def decide(option: str, *, because: str) -> Decision:
    """Take one of the `options` of an entry of kind `decision`, and say why. An entry decides once.

    Compare the result with the option that was expected::

        choice = decide("adam" if gain.above(0) else "sgd", because="by the final loss")
        assert choice == params.expected
    """
    _option(option)
    trace = current()
    if trace.decision and trace.decision[0] != option:
        raise refuse(f"the rule decided twice: {trace.decision[0]!r}, then {option!r}.")
    trace.decision = (option, str(because))
    return Decision(option)
