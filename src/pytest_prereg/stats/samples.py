"""What every test starts from: one number for each unit, and arguments that make sense."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import Incomplete, RuleError, Undefined, suggest
from ..rules.arguments import Runs
from ..rules.figure import TIE, Figure
from ..rules.trace import refuse

Measure = str | Callable[[Runs, str], Any]
"""A column, or a function of the runs and an arm that gives one number for each unit."""
Alternative = Literal["two-sided", "greater", "less"]
ALTERNATIVES = ("two-sided", "greater", "less")


class Interval(NamedTuple):
    low: Figure
    high: Figure


class _Derived(Runs):
    """Runs whose every column is what a rule's own function gives."""

    __slots__ = ("_measure", "_runs")

    def __init__(self, runs: Runs, measure: Callable[[Runs, str], Any]) -> None:
        super().__init__(runs._source, runs._table, runs._where)
        self._runs, self._measure = runs, measure

    def values(self, column: str, arm: str, *, by: Any = ()) -> np.ndarray:
        values, units = np.asarray(self._measure(self._runs, arm), float), len(self.units(arm))
        if values.shape != (units,):
            raise refuse(
                RuleError(
                    f"{column} gave the shape {values.shape} for {arm}, which has {units} units. A test "
                    "takes one number for each unit. Rows within a unit are not independent: average them."
                )
            )
        if np.isnan(values).any():
            raise refuse(Undefined(f"{column} gave NaN for {arm}, and no verdict can rest on that."))
        if np.isneginf(values).any():
            raise refuse(Incomplete(f"{column} gave -inf for {arm}, which no test can use"))
        return values


def checked(runs: Runs, measure: Measure) -> tuple[Runs, str]:
    """Runs and a column that give the measure."""
    if not isinstance(runs, Runs) or not (isinstance(measure, str) or callable(measure)):
        raise refuse(
            RuleError(
                "a test takes `runs`, a column and arms, as in stats.welch(runs, 'loss', 'new', 'base'). "
                "In place of the column, give a function(runs, arm) for numbers of your own."
            )
        )
    if isinstance(measure, str):
        return runs, measure
    name = getattr(measure, "__name__", "<lambda>")
    return _Derived(runs, measure), "derived value" if name == "<lambda>" else name


class Samples:
    """One arm, the differences of paired arms, or two arms apart."""

    def __init__(
        self, method: str, runs: Runs, measure: Measure, arm: str, other: str | None, *, paired: bool = False
    ) -> None:
        runs, column = checked(runs, measure)
        if other is None and (paired or method in ("Welch test", "permutation test")):
            raise refuse(RuleError(f"this {method} needs two arms."))
        self.method, self.unit = method, runs._source.plan.unit_name
        for name in (arm,) if other is None else (arm, other):
            if not np.isfinite(runs.values(column, name)).all():
                raise refuse(Incomplete(f"no {method} for {column}: {name} has an infinite value"))
        self.estimate = (
            runs.mean(column, arm) if other is None else runs.compare(column, arm, other, paired=paired)
        )
        own = self.estimate.samples
        self.size = max(float(np.abs(values).max()) for values in own.values())
        """Of the largest value, which sets how much of a spread may be only rounding."""
        self.groups: Mapping[str, np.ndarray] = {"the pairing": own[arm] - own[str(other)]} if paired else own
        self.require(2)

    def none(self, reason: str) -> Exception:
        return refuse(Incomplete(f"no {self.method} for {self.estimate.label}: {reason}"))

    def require(self, least: int) -> None:
        for name, values in self.groups.items():
            if len(values) < least:
                raise self.none(f"it needs {least} {self.unit}s, and {name} has {len(values)}")

    def require_spread(self) -> None:
        if all(values.max() - values.min() <= TIE * self.size for values in self.groups.values()):
            raise self.none(f"every {self.unit} gives the same, so there is no spread to judge it by")

    def figure(self, what: str, value: float, *, slack: float = 0.0) -> Figure:
        return Figure(f"{what} of {self.estimate.label}", value, slack=slack)

    def interval(self, kind: str, level: float, low: float, high: float) -> Interval:
        name, slack = f"end of the {level * 100:g}% {kind}", self.estimate.slack
        return Interval(
            self.figure(f"low {name}", low, slack=slack), self.figure(f"high {name}", high, slack=slack)
        )


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise refuse(RuleError(f"{name} must be a finite number from the plan's params, not {value!r:.60}."))
    return float(value)


def confidence(level: Any) -> float:
    # Below a half, it is far more likely to be an alpha, which would give a narrow interval and easy passes.
    if not 0.5 <= (level := number("level", level)) < 1:
        raise refuse(RuleError(f"level is a confidence from 0.5 to below 1, such as 0.95, not {level:g}."))
    return level


def one_of(name: str, value: Any, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise refuse(RuleError(f"{name} cannot be {value!r:.60}. {suggest(value, options)}"))


def sided(alternative: str, less: float, greater: float) -> float:
    """A p-value from the chances of the two tails."""
    return {"less": less, "greater": greater}.get(alternative, min(1.0, 2 * min(less, greater)))
