"""A run set: the runs that it should hold, the attempts on record, and which of them count."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..plan.schema import REGISTERED, Key, StudyPlan, Unit
from .runs import StoredRun


@dataclass(eq=False)
class RunSet:
    plan: StudyPlan
    name: str
    folder: str
    attempts: list[StoredRun]
    retracted: Container[str]

    @property
    def standing(self) -> str:
        return self.plan.standing_of(self.name)

    @property
    def registered(self) -> bool:
        return self.standing in REGISTERED

    @cached_property
    def units(self) -> dict[str, tuple[Unit, ...]]:
        """By arm: what the plan declares or, for a set that it gives no units, what was imported."""
        if planned := self.plan.units_of(self.name):
            return planned
        kind = int if self.plan.seeded else str
        keys = sorted({run.key for run in self.attempts if isinstance(run.key[1], kind)})
        found = {arm: tuple(unit for own, unit in keys if own == arm) for arm in self.plan.arms}
        return {arm: units for arm, units in found.items() if units}

    @cached_property
    def standing_runs(self) -> list[StoredRun]:
        """The attempts that finished and were not retracted.

        Where the plan excludes runs that diverge, a run is also finished once its runner has given up on it.
        """
        finished = [run for run in self.attempts if not run.failed and run.id not in self.retracted]
        if self.plan.divergence_rule is None:
            return finished
        done = {run.key for run in finished}
        last = {run.key: run for run in sorted(self.attempts, key=lambda run: run["stored"])}
        given_up = (run for key, run in last.items() if run.given_up and key not in done)
        return finished + [run for run in given_up if run.id not in self.retracted]

    @cached_property
    def runs(self) -> dict[Key, StoredRun]:
        return {run.key: run for run in self.standing_runs}

    def planned(self) -> Iterator[Key]:
        return ((arm, unit) for arm, units in self.units.items() for unit in units)

    @property
    def missing(self) -> list[Key]:
        return [key for key in self.planned() if key not in self.runs]

    def ids(self, arm: str) -> list[str]:
        return sorted(run.id for run in self.standing_runs if run["arm"] == arm)
