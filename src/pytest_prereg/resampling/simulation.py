"""Calls an entry's frozen rules on simulated experiments."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..rules.arrays import Arrays, Data
from ..rules.intervals import counted
from ..rules.outcome import NO_VERDICT, Outcome, conclude
from ..rules.rulebook import Result, Rulebook
from .axes import Axes
from .draws import Draws
from .experiments import Experiments
from .method import choose
from .probes import numeric
from .second_method import second_method
from .strays import strays

FEWEST = 3
"""Two units give one difference, which says nearly nothing of a spread."""
ERROR = "rule error"


class TooFew(Exception):
    """The runs cannot say how another experiment would come out. The message says which."""


class Trial(NamedTuple):
    """How an entry came out in one experiment."""

    verdict: str
    """With the option taken, for a decision."""
    found: tuple[tuple[str, tuple[str, ...]], ...]
    states: tuple[str, ...]
    """Of each criterion."""
    problem: str = ""
    """Why there is no verdict."""
    decides: bool = False
    replaced: bool = False
    """Whether whole runs stood in for a blend on which the rule erred."""
    look: int | None = None
    """The size at which a replay of the study's looks stopped early."""

    @property
    def outcome(self) -> tuple[object, ...]:
        return self.verdict, self.found

    @property
    def all_met(self) -> bool:
        return not self.problem and all(state == "met" for state in self.states)


def _trial(outcome: Outcome, results: Iterable[Result]) -> Trial:
    verdict = ERROR if outcome.verdict == NO_VERDICT else str(outcome)
    states = tuple(result.state for result in results)
    problem = "" if outcome.reached else outcome.reason
    return Trial(
        verdict, tuple(sorted(outcome.findings.items())), states, problem, outcome.decision is not None
    )


def standard_error(hits: int, total: int) -> float:
    """The standard error of a share, which is not zero just because a few draws all agree."""
    share = (hits + 1) / (total + 2)
    return float((share * (1 - share) / total) ** 0.5)


@contextmanager
def quietly() -> Iterator[None]:
    """A warning that a rule gives on one resample in ten would be printed, or raised, a hundred times."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def require(what: str, size: int, noun: str) -> None:
    if size < FEWEST:
        raise TooFew(f"{what} has {counted([size], noun)}, and resampling needs {FEWEST}")


class Simulation:
    """An entry's frozen rules, ready to be called on simulated experiments.

    The entry must have a verdict on `data`. `choose` first finds out how those runs may be
    resampled. `experiments` then turns a batch of `Draws` into arrays that a rule reads as it would the
    stored runs, and `trials` calls the rules on each. A caller may wrap the arrays in between, as power does
    for a stated effect.
    """

    def __init__(self, rules: Rulebook, name: str, data: Data, axes: Axes | None = None) -> None:
        self.name, self.data, self._rules = name, data, rules
        self._entry = rules.snapshot.plan.hypotheses[name]
        self.results = self.evaluate(data)
        outcome = conclude(self._entry, self.results)
        self.real = _trial(outcome, self.results)
        self.method = choose(partial(self.evaluate, lenient=True), axes or Axes.of(self.data))
        self.axes, queries = self.method.axes, self.method.queries
        self.arms = sorted({query.arm for query in queries} | outcome.arms)
        unit = self.data.plan.unit_name
        seeded = {query.arm for query in queries if not query.over or query.over.seeds}
        self.seeded_arms = sorted(seeded) if queries else self.arms
        """The arms whose runs a new experiment would make anew."""
        self.keys = {self.axes.noun(query): query for query in reversed(queries) if query.over}
        """The keys whose levels or clusters it would draw anew, each with a query that is over it."""
        for arm in self.seeded_arms:
            require(arm, len(self.axes.seeds.kept[arm]), unit)
        for query in queries:
            require(query.arm, len(self.axes.roster(query).kept[query.arm]), self.axes.noun(query))
        for result in self.method.results:
            for check in numeric(result):  # a pairing may have fewer units than either arm
                basis = check.figure.estimate.basis if check.figure is not None else None
                if basis and basis.fewest < FEWEST:
                    raise TooFew(f"{check.label} is over {basis.words}, and resampling needs {FEWEST}")

    @cached_property
    def second(self) -> Self | None:
        """The same simulation by a second method, where one suits the entry as well as its own."""
        if not (method := second_method(partial(self.evaluate, lenient=True), self.method)):
            return None
        other = copy.copy(self)
        other.method = method
        return other

    @property
    def varied(self) -> list[str]:
        """The nouns for what a new experiment would draw anew."""
        seeds = [self.data.plan.unit_name] if self.seeded_arms else []
        return seeds + sorted(self.keys)

    @property
    def remarks(self) -> dict[str, Any]:
        """What is out of the ordinary in how the entry is simulated, as plain data."""
        optional = {
            "over": self.varied if self.keys else None,
            "reason": self.method.obstacle,
            "strays": sorted({example.query.column for example in self.method.counterexamples}),
        }
        return {key: value for key, value in optional.items() if value}

    def evaluate(self, arrays: Arrays, *, lenient: bool = False) -> list[Result]:
        return self._rules.evaluate(self.name, arrays, lenient=lenient)

    def trial(self, arrays: Arrays) -> Trial:
        return self.trial_of(self.evaluate(arrays))

    def trial_of(self, results: list[Result]) -> Trial:
        return _trial(conclude(self._entry, results), results)

    def experiments(
        self,
        base: Arrays,
        axes: Axes,
        draws: Draws,
        whole: bool = False,
        stated: Iterable[tuple[str, str]] = (),
        *,
        smears: bool = False,
    ) -> Experiments:
        """With `whole`, nothing is blended.

        `stated` names each (arm, column) whose mean is taken as known.
        """
        recipe = replace(self.method.recipe, whole=whole or self.method.recipe.whole, smears=smears)
        ends = strays(axes, draws, self.method.counterexamples, set(stated))
        return Experiments(base, axes, draws, recipe, ends)

    def trials(
        self, make: Callable[[bool], Iterable[Arrays]], judge: Callable[[Arrays], Trial] | None = None
    ) -> list[Trial]:
        """How the entry comes out in each experiment that `make` gives. Its argument is `whole`."""
        judge = judge or self.trial
        if self.method.obstacle:
            return list(map(judge, make(False)))
        # A blend may be a run that cannot be, such as a loss of 0 under a log. The rule is not to blame.
        with np.errstate(divide="raise", invalid="raise"):
            trials = list(map(judge, make(False)))
        if all(trial.verdict != ERROR for trial in trials):
            return trials
        return [
            judge(whole)._replace(replaced=True) if trial.verdict == ERROR else trial
            for trial, whole in zip(trials, make(True), strict=True)
        ]
