"""Calls an entry's frozen rules on simulated experiments."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..errors import RuleError, count
from ..project import trust
from ..rules.arrays import Source
from ..rules.outcome import NO_VERDICT, Outcome, conclude
from ..rules.rulebook import Result
from ..scoring.verdicts import Score
from .bands import checks_of, freedom_of
from .draws import Draws
from .method import choose, too_many
from .roster import Roster
from .simulated import Blended, Blends, Picked, Renamed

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
    replaced: bool = False
    """Whether whole runs stood in for a blend on which the rule erred."""

    @property
    def outcome(self) -> tuple[object, ...]:
        return self.verdict, self.found

    @property
    def all_met(self) -> bool:
        return not self.problem and all(state == "met" for state in self.states)


def _trial(outcome: Outcome, results: list[Result]) -> Trial:
    verdict = ERROR if outcome.verdict == NO_VERDICT else str(outcome)
    states = tuple(result.state for result in results)
    problem = "" if outcome.reached else outcome.reason
    return Trial(verdict, tuple(sorted(outcome.findings.items())), states, problem)


@contextmanager
def quietly() -> Iterator[None]:
    """A warning that a rule gives on one resample in ten would be printed, or raised, a hundred times."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def roster_of(score: Score) -> Roster:
    """The runs of a score whose verdicts can be trusted."""
    trust.require("record --reason", score.faults)
    return Roster.of(next(iter(score.judgements.values())).data)


class Simulation:
    """An entry's frozen rules, ready to be called on simulated experiments.

    The entry must have a verdict on the runs of `score`. `choose` first finds out how those runs may be
    resampled. `experiments` then turns a batch of `Draws` into arrays that a rule reads as it would the
    stored runs, and `trials` calls the rules on each.
    """

    def __init__(self, score: Score, name: str, roster: Roster) -> None:
        self.name, self.data, self._rules = name, score.judgements[name].data, score.rules
        self._entry, outcome = score.judgements[name].entry, score.judgements[name].outcome
        self.arms = sorted(outcome.arms)
        self.results = outcome.results
        self.real = _trial(outcome, list(outcome.results))
        sizes = [(arm, len(roster.kept[arm])) for arm in self.arms]
        smallest = min(size for _, size in sizes)
        for check in checks_of(outcome):  # a pairing may have fewer units than either arm
            assert check.figure is not None
            sizes += [(check.label, len(sample)) for sample in check.figure.samples.values()]
        for what, size in sizes:
            self.require(what, size)
        self.freedom = min(
            (freedom_of(check, smallest) for check in checks_of(outcome)), default=smallest - 1
        )
        self.method = choose(self.evaluate, self.data, roster)

    def require(self, what: str, size: int) -> None:
        if size < FEWEST:
            raise TooFew(f"{what} has {count(size, self.data.plan.unit_name)}, and resampling needs {FEWEST}")

    def evaluate(self, arrays: Source) -> list[Result]:
        return self._rules.evaluate(self.name, arrays)

    def trial(self, arrays: Source) -> Trial:
        results = self.evaluate(arrays)
        return _trial(conclude(self._entry, results), results)

    def draws(self, roster: Roster, batch: int, size: int, *, truths: int) -> Draws:
        return Draws(roster, batch, size, truths=truths, freedom=self.freedom)

    def experiments(self, data: Source, draws: Draws, *, whole: bool = False) -> list[Source]:
        roster, picks = draws.roster, cache(draws.picks)
        if whole or self.method.obstacle:
            each = [partial(lambda index, arm: picks(arm)[index], index) for index in range(draws.size)]
            return [
                Picked(data, places) if self.method.by_name else Renamed(data, places, roster.slots)
                for places in each
            ]

        @cache
        def weights(arm: str) -> np.ndarray:
            if too_many(roster, arm):  # an arm that the rule did not read on the real runs
                raise RuleError(f"{arm} has too many units to blend")
            return draws.blends(arm)

        @cache
        def present(arm: str) -> np.ndarray | None:
            return None if len(roster.kept[arm]) == len(roster.made[arm]) else picks(arm) >= 0

        blends = Blends(data, roster.slots.__getitem__, weights, present, self.method.bounded)
        return [Blended(blends, index) for index in range(draws.size)]

    def trials(self, data: Source, draws: Draws) -> list[Trial]:
        """How the entry comes out in each experiment that `draws` makes from `data`."""
        experiments = self.experiments(data, draws)
        if self.method.obstacle:
            return list(map(self.trial, experiments))
        # A blend may be a run that cannot be, such as a loss of 0 under a log. The rule is not to blame.
        with np.errstate(divide="raise", invalid="raise"):
            trials = list(map(self.trial, experiments))
        return [
            self.trial(whole)._replace(replaced=True) if trial.verdict == ERROR else trial
            for trial, whole in zip(trials, self.experiments(data, draws, whole=True), strict=True)
        ]
