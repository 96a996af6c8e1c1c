"""The lists of runs that a researcher's own loop or array job goes through."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..plan.schema import CONFIRMATORY, Key
from ..project.project import Project
from ..project.study import Study
from ..rules.hook import unwatched
from . import lookup, unsaved
from .attempts import planned_units
from .claims import Claims
from .script import has_ranks

Listed = tuple[Any, ...]
"""The arm, the seed or item and, in a study with a grid, a mapping of each factor to its level."""
_TASK_IDS = ("SLURM_ARRAY_TASK_ID", "PBS_ARRAY_INDEX", "SGE_TASK_ID", "LSB_JOBINDEX")


def _listed(key: Key) -> Listed:
    return (key.arm, key.unit, dict(key.levels)) if key.levels else (key.arm, key.unit)


def planned_runs(study: str, *, runs: str = CONFIRMATORY, root: Path | str = ".") -> list[Listed]:
    """Every run of a set, finished or not, in the order in which `prereg run --index` counts them."""
    with unwatched():
        opened = Project(root).study(study)
        planned_units(opened, runs)
        return list(map(_listed, opened.plan.keys_run_in(runs)))


def missing_runs(study: str, *, runs: str = CONFIRMATORY, root: Path | str = ".") -> list[Listed]:
    """The runs that a set still lacks. Loops over it in several processes share them out."""
    with unwatched():
        opened = Project(root).study(study)
        planned_units(opened, runs)
        if any(unsaved.folder_of(opened, runs).glob("*.json.gz")):
            with Claims(opened.root, study, runs).hold(opened.plan.keys_run_in(runs)) as claimed:
                unsaved.store_kept(opened, runs, set(claimed))
        return _Missing(opened, runs)


class _Missing(list[Listed]):
    """A list whose loop passes over the runs that another process has taken up since it was made.

    A loop *reserves* the run that it has come to until it goes on to the next, and other loops pass over that
    run. A reservation is no claim, so the body of the loop is free to hand the run to another process.
    """

    def __init__(self, study: Study, run_set: str) -> None:
        super().__init__(map(_listed, study.run_set(run_set).missing))
        self._study, self._run_set = study, run_set
        self._given: set[Key] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, int) and str(place) in map(os.environ.get, _TASK_IDS):
            warnings.warn(
                "missing_runs shrinks as other jobs finish, so an array would skip runs. "
                "Take the task's run from planned_runs.",
                stacklevel=2,
            )
        return super().__getitem__(place)

    def __iter__(self) -> Iterator[Listed]:
        if has_ranks():  # all ranks must go through the same runs
            yield from self[:]
            return
        place = (self._study.root, self._study.name, self._run_set)
        claims, reservations = Claims(*place), Claims(*place, kind="reservations")
        waiting = self[:]
        # Another loop may only have been looking, so the runs that it had reserved get a second try.
        for _ in range(2):
            passed_over = []
            for run in waiting:
                key = Key(run[0], run[1], tuple(sorted(run[2].items())) if run[2:] else ())
                with reservations.hold([key]) as reserved:
                    if key in self._given or (reserved and self._is_free(key, claims)):
                        self._given.add(key)
                        yield run
                    elif not reserved:
                        passed_over.append(run)
            waiting = passed_over

    def _is_free(self, key: Key, claims: Claims) -> bool:
        return not claims.is_taken(key) and not lookup.attempts_at(self._study, self._run_set, key).runs
