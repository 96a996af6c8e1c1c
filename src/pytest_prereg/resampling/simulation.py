"""Calls an entry's frozen rules on simulated experiments."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import PreregError
from ..rules.arrays import Arrays, Query
from ..rules.clarity import is_clear
from ..rules.data import Data
from ..rules.intervals import counted
from ..rules.outcome import NO_VERDICT, conclude
from ..rules.rulebook import Criterion, Result, Rulebook
from .axes import Axes, by_unit
from .draws import Draws
from .experiments import Experiments, Method, levels_by_unit
from .pseudo_runs import PseudoRun, extremes

CHECKED = 24
"""So many experiments show what a rule reads in its other branches, and whether a method fits it."""
EXTREMES = "it counts runs or takes the most extreme"
FEWEST = 3
"""Two units give one difference, which says nearly nothing of a spread."""
ERROR = "rule error"


class TooFew(Exception):
    """The runs cannot say how another experiment would come out. The message says which."""


class Repeat(NamedTuple):
    """How an entry came out in one experiment."""

    verdict: str
    """With the option taken, for a decision."""
    found: tuple[tuple[str, tuple[str, ...]], ...]
    states: tuple[str, ...]
    """Of each criterion."""
    problem: str
    """Why there is no verdict."""
    arms: frozenset[str]
    """Those that its rules read."""
    clear: bool
    """Whether every criterion is clearly met. Only a look works that out."""
    replaced: bool = False
    """Whether whole runs stood in for predicted ones on which the rule erred."""
    look: int | None = None
    """The size at which a replay of the study's looks stopped early."""

    @property
    def outcome(self) -> tuple[object, ...]:
        return self.verdict, self.found, self.clear

    @property
    def all_met(self) -> bool:
        return not self.problem and all(state == "met" for state in self.states)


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
    """An entry's frozen rules, ready to be called on experiments that are simulated from `data`.

    The entry must have a verdict there. `experiments` turns a batch of `Draws` into arrays that a rule reads
    as it would the stored runs, and `trials` calls the rules on each. A caller may wrap the arrays in
    between, as power does for a stated effect.
    """

    def __init__(self, rules: Rulebook, name: str, data: Data) -> None:
        self.name, self.data, self.rules, self.axes = name, data, rules, Axes.of(data)
        self.entry, self.criteria = rules.snapshot.plan.hypotheses[name], rules.criteria[name]
        self.real = self.trial(data)
        self.read: dict[Criterion, list[Query]] = {}
        """What each criterion reads, in any branch."""
        self.reason: str | None = None
        """Why every unit is drawn whole."""
        self._keep_pairs()
        self._choose_a_method()
        self.queries = list(dict.fromkeys(chain(*self.read.values())))
        self.arms = sorted({query.arm for query in self.queries} | self.real.arms)
        seeded = {query.arm for query in self.queries if not query.over or query.over.seeds}
        self.seeded_arms = sorted(seeded) if self.queries else self.arms
        """The arms whose runs a new experiment would make anew."""
        self.keys = {self.axes.noun(query): query for query in reversed(self.queries) if query.over}
        """The keys whose levels or clusters it would draw anew, each with a query that is over it."""
        for arm in self.seeded_arms:
            require(arm, len(self.axes.seeds.kept[arm]), data.plan.unit_name)
        for query in self.queries:
            require(query.arm, len(self.axes.roster(query).kept[query.arm]), self.axes.noun(query))

    def _keep_pairs(self) -> None:
        """Where a figure leaves out the units that have no partner, a new pair is made from real pairs."""
        paired, kept = set(), self.axes.seeds.kept
        for result in self.rules.evaluate(self.name, self.data, lenient=True):
            for check in result.trace.checks:
                if not (basis := check.figure.estimate.basis if check.figure is not None else None):
                    continue
                if basis.fewest < FEWEST:
                    raise TooFew(f"{check.label} is over {basis.words}, and resampling needs {FEWEST}")
                if any(not one.over and len(one.values) < len(kept[one.arm]) for one in basis.samples):
                    paired |= {sample.arm for sample in basis.samples}
        if paired:
            self.axes = replace(self.axes, seeds=self.axes.seeds.pairing(sorted(paired)))

    def _reproduces(self, method: Method) -> bool:
        """A predictive check: whether each criterion ever comes out as it really did, as an identity may not.

        On the way it notes what they read.
        """
        experiments = [self.data, *Experiments(self.data, self.axes, Draws(0, CHECKED, each=1), method)]
        fits = True
        for criterion in self.criteria:
            real, *others = results = [self.rules.call(criterion, runs, lenient=True) for runs in experiments]
            fits &= any(other.state == real.state for other in others)
            asked = set().union(self.read.get(criterion, ()), *(result.trace.queries for result in results))
            self.read[criterion] = sorted(filter(self._has_values, asked), key=repr)
            if method is Method.PREDICTIVE and any(map(self._reads_rows, results)):
                self.reason = "it reads single rows"
        return fits

    def _has_values(self, query: Query) -> bool:
        """A query for the rows of a key has none, nor has one that the runs cannot answer."""
        with suppress(PreregError):
            return by_unit(self.data, query).size > 0
        return False

    def _reads_rows(self, result: Result) -> bool:
        """Whether a rule could tell which rows a unit has."""
        for query in result.trace.keys_listed:
            with suppress(PreregError):
                if min(map(len, levels_by_unit(self.data, query))) < len(self.data.levels(query)):
                    return True
        return bool(result.trace.listed)

    def _choose_a_method(self) -> None:
        if not self._reproduces(Method.PREDICTIVE):
            self.reason = self.reason or "only real runs can give its outcome"
        self.method = Method.BOOTSTRAP if self.reason else Method.PREDICTIVE
        if self.reason and not self._reproduces(Method.BOOTSTRAP) and self._reproduces(Method.BY_NAME):
            self.method, self.reason = Method.BY_NAME, "its figures depend on which unit is which"
        self.pseudo_runs: dict[Query, PseudoRun] = {}
        copies = not self.reason and any(map(self.axes.is_flag, chain(*self.read.values())))
        for criterion, read in self.read.items():
            found = extremes(partial(self.rules.call, criterion, lenient=True), self.axes, read)
            seen = sum(len(self.axes.roster(query).kept[query.arm]) for query in found)
            self.pseudo_runs |= {query: PseudoRun(shift, seen) for query, shift in found.items() if shift}
            if found and self.method is not Method.BY_NAME:
                self.method, self.reason, copies = Method.BOOTSTRAP, EXTREMES, True
        self.axes = replace(self.axes, seeds=replace(self.axes.seeds, copies=copies))

    @property
    def varied(self) -> list[str]:
        """The nouns for what a new experiment would draw anew."""
        seeds = [self.data.plan.unit_name] if self.seeded_arms else []
        return seeds + sorted(self.keys)

    @property
    def remarks(self) -> dict[str, Any]:
        """How the entry is simulated, as plain data."""
        whole = [self.axes.why_whole(query, self.axes.roster(query)) for query in self.queries]
        reason = self.reason or (whole[0] if whole and all(whole) else None)
        optional = {
            "method": (Method.BOOTSTRAP if reason else Method.PREDICTIVE).value,
            "over": self.varied if self.keys else None,
            "reason": reason,
            "pseudo_runs": sorted({query.column for query in self.pseudo_runs}),
        }
        return {key: value for key, value in optional.items() if value}

    def trial(self, arrays: Arrays, *, at_a_look: bool = False) -> Repeat:
        """How the entry comes out. At a look, a weak pass is another outcome than a clear one."""
        results = self.rules.evaluate(self.name, arrays)
        outcome = conclude(self.entry, results)
        verdict = ERROR if outcome.verdict == NO_VERDICT else str(outcome)
        found, states = tuple(sorted(outcome.findings.items())), tuple([result.state for result in results])
        may_be_clear = at_a_look and outcome.reached and not outcome.missed
        clear = may_be_clear and all(is_clear(self.rules, result, arrays) for result in results)
        return Repeat(verdict, found, states, "" if outcome.reached else outcome.reason, outcome.arms, clear)

    def experiments(self, base: Arrays, axes: Axes, draws: Draws, whole: bool = False) -> Experiments:
        """With `whole`, by the bootstrap."""
        method = Method.BOOTSTRAP if whole and not self.reason else self.method
        return Experiments(base, axes, draws, method, self.pseudo_runs)

    def trials(
        self, make: Callable[[bool], Iterable[Arrays]], judge: Callable[[Arrays], Repeat] | None = None
    ) -> list[Repeat]:
        """How the entry comes out in each experiment that `make` gives. Its argument is `whole`."""
        judge = judge or self.trial
        if self.reason:
            return list(map(judge, make(False)))
        # A predicted run may be one that cannot be, such as a loss of 0 under a log.
        with np.errstate(divide="raise", invalid="raise"):
            trials = list(map(judge, make(False)))
        if all(trial.verdict != ERROR for trial in trials):
            return trials
        return [
            judge(whole)._replace(replaced=True) if trial.verdict == ERROR else trial
            for trial, whole in zip(trials, make(True), strict=True)
        ]
