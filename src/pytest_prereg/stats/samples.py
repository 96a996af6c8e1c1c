"""What every test starts from: one number for each unit, and arguments that make sense."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from ..errors import Incomplete, suggest
from ..rules.arguments import Measure, Runs, sampler_of
from ..rules.figure import Figure, PValue
from ..rules.intervals import NoInterval, counted
from ..rules.sample import Sample, independent
from ..rules.trace import current, refuse

Alternative = Literal["two-sided", "greater", "less"]
Best = Literal["highest", "lowest"]
ALTERNATIVES, BESTS = get_args(Alternative), get_args(Best)
UNSIDED = (
    "a test names no `alternative`, and a two-sided p-value is as small when the claim is the wrong way "
    "round. Give alternative='greater' or 'less', for the first arm, or 'two-sided' if either way would do."
)


def one_of(name: str, value: Any, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise refuse(f"{name} cannot be {value!r:.60}. {suggest(value, options)}")


def require_own_values(method: str, sample: Sample, *, may_be_crossed: bool = False) -> None:
    """For a method that ranks, exchanges or draws units."""
    if sample.crossed and not may_be_crossed:
        raise refuse(
            f"no {method} holds over both {sample.unit_name} and {sample.noun}. Use `above` or a t test, "
            f"or `runs.over({sample.noun!r})`, which claims nothing of other {sample.unit_name}s."
        )
    if sample.is_jackknifed:
        measure = sample.origin.measure
        raise refuse(f"a {method} needs a value for each unit, and {measure} has none. Use `compare`.")


def by_stratum(runs: Runs, column: Measure, arms: Sequence[str], strata: str) -> list[np.ndarray]:
    """For each arm, an array of units × the fixed levels of a key, such as the data sets of a benchmark."""
    if sampler_of(runs, column).selection.over:
        raise refuse("`strata` holds levels fixed, and `over` draws them anew. Use one of the two.")
    if not isinstance(strata, str):
        raise refuse(f"strata is the name of one key or factor, not {strata!r:.60}.")
    levels = runs.levels(strata, arms[0])
    if runs.levels(strata, arms[-1]) != levels:
        raise refuse(f"{arms[0]} and {arms[-1]} differ in their levels of {strata}", Incomplete)
    if isinstance(column, str):
        return [runs.values(column, arm, by={strata: levels}) for arm in arms]
    samplers = [sampler_of(runs.where({strata: level}), column) for level in levels]
    return [np.column_stack([sampler.each(arm)[0].values for sampler in samplers]) for arm in arms]


class Samples:
    """One arm, two paired arms, or two arms apart, with the mean or the difference that a method is about."""

    def __init__(
        self,
        method: str,
        runs: Runs,
        column: Measure,
        arms: Sequence[str],
        paired: bool = False,
        alternative: Alternative | None = None,
    ) -> None:
        sampler = sampler_of(runs, column)
        if alternative is not None:
            one_of("alternative", alternative, ALTERNATIVES)
        if None in arms or (paired and len(arms) < 2):
            raise refuse(f"this {method} needs two arms.")
        self.method, self.paired, self.alternative = method, bool(paired), alternative
        self.each = sampler.each(*arms) if len(arms) == 1 else sampler.two(arms[0], arms[1], self.paired)
        for sample in self.each:
            if sample.size == math.inf:
                problem = f"no {method} for {sampler.name}: {sample.arm} has an infinite value"
                raise refuse(problem, Incomplete)
        self.estimate = sampler.estimate(self.each, self.paired)
        assert self.estimate.basis
        self.design = self.estimate.basis.design
        self.size = max(sample.size for sample in self.each)
        """Of the largest value, which sets how much of a spread may be only rounding."""
        self.noun = self.each[0].axes[0].noun
        """What is drawn independently."""
        self.require(2)

    @cached_property
    def groups(self) -> list[Sample]:
        """The samples that vary independently."""
        return list(independent(self.each, paired=self.paired).values())

    def none(self, reason: str) -> Exception:
        return refuse(f"no {self.method} for {self.estimate.label}: {reason}", Incomplete)

    def require(self, least: int) -> None:
        for sample in self.each:
            for axis in sample.axes:
                if (size := len(axis.names)) < least:
                    name = "the pairing" if self.paired else sample.arm
                    raise self.none(f"it needs {counted([least], axis.noun)}, and {name} has {size}")

    def require_numbers(self) -> None:
        """For a method that trusts the spread of the units, which rare outcomes make too small."""
        if not all(sample.is_of_trials for sample in self.each):
            return
        scale, alone = self.each[0].scale, len(self.each) == 1
        instead = "`runs.mean(...).above`" if alone else "`runs.compare(...).above`"
        if scale.declared and (alone or scale.kind.name == "flag"):
            if not alone:
                instead += ", or `stats.mcnemar`" if self.paired else ", or `stats.permutation`"
            column = f"{self.each[0].origin.measure}, which is {scale.kind.words}"
            raise refuse(f"the {self.method} does not suit {column}. Use {instead}.")
        if alone:
            raise self.none(f"its values look like flags or grades. Use {instead}, or declare them numbers")
        self._require_differences()

    def require_exchangeable(self) -> None:
        """For a test that exchanges units. It is exact for single trials, but not for means of several.

        An arm that slips on many questions and one that always fails on a few may have the same mean.
        """
        if all(sample.is_of_trials for sample in self.each) and not self.each[0].scale.single:
            self._require_differences()

    def _require_differences(self) -> None:
        if self.design.scarce:
            raise self.none("its flags or grades differ too seldom. Use `runs.compare(...).above`")

    @property
    def spread(self) -> tuple[float, float]:
        """The estimate's standard error, and its degrees of freedom."""
        try:
            return self.design.spread
        except NoInterval as reason:
            raise self.none(str(reason)) from None

    def t_tails(self, null: float) -> tuple[float, float]:
        """The chances of a t at most theirs, and of one at least as large, if `null` is the truth."""
        from scipy.special import stdtr

        error, freedom = self.spread
        t = (self.estimate.value - null) / error
        return float(stdtr(freedom, t)), float(stdtr(freedom, -t))

    def figure(self, what: str, value: float) -> Figure:
        return Figure(f"{what} of {self.estimate.label}", value, about=self.estimate)

    def p(self, less: float, greater: float, remark: str = "") -> Figure:
        """The p-value, from the chances of the two tails."""
        if self.alternative is None:
            current().objections.append(UNSIDED)
        side = self.alternative or "two-sided"
        one_sided = {"less": (less, greater), "greater": (greater, less)}
        p, opposite = one_sided.get(side, (min(1.0, 2 * min(less, greater)), None))
        return self.p_value(f"{self.method}, {side}{remark}", p, opposite)

    def p_value(self, test: str, p: float, opposite: float | None = None) -> Figure:
        return PValue(f"p ({test}) of {self.estimate.label}", p, about=self.estimate, opposite_p=opposite)


class Test:
    """The result of a test. Assert on its `p`, as in `test.p < params.alpha`."""

    __test__ = False  # pytest would collect it from a rule's file

    estimate: Figure
    """What the test is about, with its interval: a mean, or `arm` less `other`."""
    p: Figure
    """The p-value. Only a small one shows anything."""
    statistic: Figure
    """The test's statistic."""

    def __init__(self, estimate: Figure, p: Figure, statistic: Figure) -> None:
        self.estimate, self.p, self.statistic = estimate, p, statistic

    def __bool__(self) -> bool:
        raise refuse("a test is not true or false. Compare its `.p` with a bound.")

    def __repr__(self) -> str:
        return repr(self.p)


def one_or_two(arm: str, other: str | None) -> list[str]:
    return [arm] if other is None else [arm, other]
