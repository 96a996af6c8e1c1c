"""A run set: the runs that it should hold, the attempts on record, and which of them count."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property

from ..plan.schema import REGISTERED, Key, Level, StudyPlan, Unit, combinations
from .runs import Damage, StoredRun
from .schedule import Schedule


@dataclass(eq=False)
class RunSet:
    plan: StudyPlan
    name: str
    folder: str
    attempts: list[StoredRun]
    retracted: Container[str]
    """The ids of the attempts that were set aside."""
    damage: list[Damage] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    """The folder of every attempt on disk, sound or not."""
    schedule: Schedule | None = None
    """For the confirmatory set of a study with looks."""
    draws_on: frozenset[str] = frozenset()
    """For a candidate as rules read it: the other sets whose attempts are among its own."""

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
        found: dict[str, set[Unit]] = {arm: set() for arm in self.plan.arms}
        for arm, unit, _ in (run.key for run in self.attempts):
            if arm in found and isinstance(unit, kind):
                found[arm].add(unit)
        return {arm: tuple(sorted(units)) for arm, units in found.items() if units}

    @cached_property
    def grid(self) -> dict[str, list[Level]]:
        """The plan's levels.

        A set that takes its runs from an import has those of them that were imported.
        """
        grid = self.plan.grid_of(self.name)
        if self.plan.units_of(self.name):
            return grid
        found = {pair for run in self.attempts for pair in run.key.levels}
        return {factor: [level for level in grid[factor] if (factor, level) in found] for factor in grid}

    @cached_property
    def counted(self) -> list[StoredRun]:
        """The attempts that finished and were not retracted.

        Where the plan excludes runs that diverge, a run is also finished once its runner has given up on it.
        """
        finished = [run for run in self.attempts if not run.failed and run.id not in self.retracted]
        if self.plan.divergence_rule is None:
            return finished
        done = {run.key for run in finished}
        last = {run.key: run for run in oldest_first(self.attempts)}
        given_up = (run for key, run in last.items() if run.given_up and key not in done)
        return finished + [run for run in given_up if run.id not in self.retracted]

    @cached_property
    def runs(self) -> dict[Key, StoredRun]:
        return {run.key: run for run in self.counted}

    @cached_property
    def planned(self) -> list[Key]:
        every_combination, arms = combinations(self.grid), set(self.plan.arms_run_in(self.name))
        return [
            Key(arm, unit, levels)
            for arm, units in self.units.items()
            if arm in arms
            for levels in every_combination
            for unit in units
        ]

    @property
    def missing(self) -> list[Key]:
        """The runs to make now: with looks, only those of the present one."""
        missing = [key for key in self.planned if key not in self.runs]
        return list(filter(self.schedule.wants, missing)) if self.schedule else missing

    @property
    def look_is_due(self) -> bool:
        return self.schedule is not None and self.schedule.has_a_look_to_take and not self.missing


def oldest_first(runs: list[StoredRun]) -> list[StoredRun]:
    return sorted(runs, key=lambda run: run.manifest["stored"])
