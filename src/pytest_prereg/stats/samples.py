"""What every test starts from: one number for each unit, and arguments that make sense."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..errors import Incomplete, RuleError, suggest
from ..rules.arguments import Measure, Runs, name_of
from ..rules.figure import Figure, PValue
from ..rules.intervals import Linear, NoInterval, Term, counted, no_spread
from ..rules.sample import Sample
from ..rules.ties import TIE
from ..rules.trace import current, refuse

Alternative = Literal["two-sided", "greater", "less"]
ALTERNATIVES = ("two-sided", "greater", "less")
UNSIDED = (
    "a test names no `alternative`, and a two-sided p-value is as small when the claim is the wrong way "
    "round. "
    "Give alternative='greater' or 'less', for the first arm, or 'two-sided' if either way would do."
)


def require_runs(runs: Any, measure: Any) -> None:
    if not isinstance(runs, Runs) or not (isinstance(measure, str) or callable(measure)):
        raise refuse(
            RuleError(
                "a test takes `runs`, a column and arms, as in stats.welch(runs, 'loss', 'new', 'base'). "
                "In place of the column, give a function(runs, arm) for numbers of your own."
            )
        )


def require_own_values(method: str, sample: Sample) -> None:
    """For a method that ranks, exchanges or draws units."""
    if sample.crossed:
        raise refuse(
            RuleError(
                f"no {method} holds over both {sample.unit_name} and {sample.noun}. Use `above` or a t test, "
                f"or `runs.over({sample.noun!r})`, which claims nothing of other {sample.unit_name}s."
            )
        )
    if sample.is_jackknifed:
        raise refuse(
            RuleError(
                f"a {method} needs a value for each unit, and {sample.origin.measure} has none. "
                "Use `compare`."
            )
        )


class Samples:
    """One arm, two paired arms, or two arms apart, with the mean or the difference that a method is about."""

    def __init__(
        self, method: str, runs: Runs, measure: Measure, arms: Sequence[str], *, paired: bool = False
    ) -> None:
        require_runs(runs, measure)
        if None in arms or (paired and len(arms) < 2):
            raise refuse(RuleError(f"this {method} needs two arms."))
        self.method, self.paired = method, paired
        if len(arms) == 1:
            self.each: tuple[Sample, ...] = (runs._sample(measure, arms[0]),)
        else:
            self.each = runs._two(measure, arms[0], arms[1], paired)
        for sample in self.each:
            if sample.size == math.inf:
                raise refuse(
                    Incomplete(f"no {method} for {name_of(measure)}: {sample.arm} has an infinite value")
                )
        self.estimate = runs._estimate(measure, self.each, paired)
        self.size = max(sample.size for sample in self.each)
        """Of the largest value, which sets how much of a spread may be only rounding."""
        self.noun = self.each[0].axes[0].noun
        """What is drawn independently."""
        self.require(2)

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
            raise refuse(RuleError(f"the {self.method} does not suit {column}. Use {instead}."))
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
        if isinstance(basis := self.estimate.basis, Linear) and basis.scarce:
            raise self.none("its flags or grades differ too seldom. Use `runs.compare(...).above`")

    @cached_property
    def groups(self) -> Mapping[str, Sample]:
        """The samples that vary independently: each arm's, or that of the pairs' differences."""
        if self.paired:
            return {"the pairing": self.each[0].holding(self.each[0].cells - self.each[1].cells)}
        return {sample.arm: sample for sample in self.each}

    def none(self, reason: str) -> Exception:
        return refuse(Incomplete(f"no {self.method} for {self.estimate.label}: {reason}"))

    def require(self, least: int) -> None:
        for name, sample in self.groups.items():
            for axis in sample.axes:
                if len(axis.names) < least:
                    raise self.none(
                        f"it needs {counted([least], axis.noun)}, and {name} has {len(axis.names)}"
                    )

    def require_spread(self) -> None:
        if all(np.ptp(sample.values) <= TIE * self.size for sample in self.groups.values()):
            raise self.none(no_spread(self.noun))

    @cached_property
    def spread(self) -> tuple[float, float]:
        """The estimate's standard error, and its degrees of freedom."""
        signed = zip((1, -1), self.each, strict=False)
        try:
            return Linear(*(Term(sign, sample, apart=not self.paired) for sign, sample in signed)).spread
        except NoInterval as reason:
            raise self.none(str(reason)) from None

    def figure(self, what: str, value: float) -> Figure:
        return Figure(f"{what} of {self.estimate.label}", value, about=self.estimate)

    def p(self, alternative: Alternative | None, less: float, greater: float, remark: str = "") -> Figure:
        """The p-value, from the chances of the two tails."""
        if alternative is None:
            current().objections.append(UNSIDED)
            alternative = "two-sided"
        p = {"less": less, "greater": greater}.get(alternative, min(1.0, 2 * min(less, greater)))
        opposite = {"less": greater, "greater": less}.get(alternative)
        return self.p_value(f"{self.method}, {alternative}{remark}", p, opposite)

    def p_value(self, test: str, p: float, opposite: float | None = None) -> Figure:
        return PValue(f"p ({test}) of {self.estimate.label}", p, about=self.estimate, opposite_p=opposite)


class Test:
    """The result of a test. Assert on its `p`."""

    def __init__(self, estimate: Figure, p: Figure, statistic: Figure) -> None:
        self.estimate, self.p, self.statistic = estimate, p, statistic

    __test__ = False  # pytest would collect it from a rule's file

    def __bool__(self) -> bool:
        raise refuse(RuleError("a test is not true or false. Compare its `.p` with a bound."))

    def __repr__(self) -> str:
        return repr(self.p)


def one_or_two(arm: str, other: str | None) -> list[str]:
    return [arm] if other is None else [arm, other]


def one_of(name: str, value: Any, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise refuse(RuleError(f"{name} cannot be {value!r:.60}. {suggest(value, options)}"))


def check_alternative(alternative: Any) -> None:
    if alternative is not None:
        one_of("alternative", alternative, ALTERNATIVES)
