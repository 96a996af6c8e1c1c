"""The random part of a batch of simulated experiments. It depends on the roster alone, never on a value.

An experiment is drawn in two steps: a truth that the real runs leave plausible, then new runs under it.
A plain bootstrap lacks the first step, which is half of the uncertainty or more.
"""

import math
import zlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from ..plan.schema import Unit
from .roster import Family, Group, Roster

Generator = np.random.Generator


def _places(units: Iterable[Unit], among: Family | Iterable[Unit]) -> np.ndarray:
    places = among.places if isinstance(among, Family) else {unit: i for i, unit in enumerate(among)}
    return np.array([places.get(unit, -1) for unit in units], int)


def _choose(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """For each number in a row of `uniform`, an index drawn by the same row of `weights`."""
    rows = np.arange(len(uniform))[:, None]
    edges = weights.cumsum(axis=1)
    found = np.searchsorted((edges / edges[:, -1:] + rows).ravel(), uniform + rows, side="right")
    return np.minimum(found - rows * weights.shape[1], weights.shape[1] - 1)


class Draws:
    """`size` experiments under `truths` plausible truths: one each, one for all, or 0 for the runs' own.

    `freedom` is the degrees of freedom with which the runs estimate their spread.
    """

    def __init__(self, roster: Roster, batch: int, size: int, *, truths: int, freedom: float) -> None:
        self.roster, self.batch, self.size, self.truths, self.freedom = roster, batch, size, truths, freedom
        self._drawn: dict[Hashable, Any] = {}

    def _random(self, draw: Callable[[Generator], np.ndarray], *name: str) -> np.ndarray:
        """Each name has a stream of its own, so the order in which a rule reads its arms changes nothing."""
        if name not in self._drawn:
            key = [self.batch, self.truths, *(zlib.crc32(part.encode()) for part in name)]
            self._drawn[name] = draw(np.random.default_rng(key))
        return self._drawn[name]

    def blends(self, arm: str) -> np.ndarray:
        """Weights (experiment, slot, kept run) that make each new run from the real ones.

        A new run is the mean plus a normal combination of the runs' deviations from it. A unit has one weight
        for all its columns, tables and arms, so these vary together as they did in the real runs. For a mean,
        this is Student's predictive distribution.
        """
        roster, kept = self.roster, self.roster.kept[arm]
        real, new = roster.real_families[arm], roster.slot_families[arm]
        shape = self.size, len(new.places), len(real.places)
        noise = self._random(lambda rng: rng.standard_normal(shape), "noise", real.name, new.name)
        weights = np.zeros((self.size, len(roster.slots[arm]), len(kept)))
        for group in roster.groups[arm]:
            if not (donors := [unit for unit in group.donors if unit in kept]):
                continue  # whatever these slots draw is excluded
            members = [unit for unit in group.members if unit in kept] or donors
            donor_noise = noise[:, _places(group.slots, new)[:, None], _places(donors, real)]
            rows = _places(group.slots, roster.slots[arm])[:, None]
            weights[:, rows, _places(donors, kept)] = self._deviations(donor_noise, donors, real)
            weights[:, rows, _places(members, kept)] += 1 / len(members)
        return weights

    def _deviations(self, noise: np.ndarray, donors: list[Unit], real: Family) -> np.ndarray:
        """The donors' weights in how far a new run lies from their mean."""
        if self.truths:
            shape = self.truths, 1, len(real.places)
            shift = self._random(lambda rng: rng.standard_normal(shape), "shift", real.name)
            squares = self._random(lambda rng: rng.chisquare(self.freedom, (self.truths, 1, 1)), "spread")
            noise = noise + shift[..., _places(donors, real)] / math.sqrt(len(donors))
            noise *= np.sqrt(self.freedom / squares)
        return (noise - noise.mean(axis=2, keepdims=True)) / math.sqrt(max(1, len(donors) - 1))

    def true_mean(self, arm: str, *, whole: bool) -> np.ndarray:
        """Under the first truth, the weight of each kept run in the true mean of an arm of one group."""
        [group], kept, real = self.roster.groups[arm], self.roster.kept[arm], self.roster.real_families[arm]
        donors = sorted(set(group.donors).intersection(kept))
        if whole:
            weights = self._chances(real)[0, _places(donors, real)]
        else:
            weights = 1 / len(donors) + self._deviations(np.zeros((1, 1, len(donors))), donors, real)[0, 0]
        return np.bincount(_places(donors, kept), weights / weights.sum(), len(kept))

    def picks(self, arm: str) -> np.ndarray:
        """For each experiment and slot, the index of a kept run, or -1 where an excluded one was drawn.

        A truth is a chance for each unit, uniform on the simplex: the Bayesian bootstrap.
        """
        roster = self.roster
        picks = np.empty((self.size, len(roster.slots[arm])), int)
        for group in roster.groups[arm]:
            chosen = _places(group.donors, roster.kept[arm])[self._donors(arm, group)]
            picks[:, _places(group.slots, roster.slots[arm])] = chosen
        return picks

    def _chances(self, real: Family) -> np.ndarray:
        chances = np.ones((self.size, len(real.places)))
        if self.truths:
            shape = self.truths, len(real.places)
            chances *= self._random(lambda rng: rng.standard_exponential(shape), "chances", real.name)
        return chances

    def _donors(self, arm: str, group: Group) -> np.ndarray:
        real, new = self.roster.real_families[arm], self.roster.slot_families[arm]
        chances = self._chances(real)
        uniform = self._random(
            lambda rng: rng.random((3, self.size, len(new.places))), "picks", real.name, new.name
        )[..., _places(group.slots, new)]
        # A slot draws one unit for all its arms. An arm that lacks that unit draws again among its own.
        shared = _places(real.places, group.donors)[_choose(chances, uniform[0])]
        donor_chances = chances[:, _places(group.donors, real)]
        chosen = np.where(shared >= 0, shared, _choose(donor_chances, uniform[1]))
        if min(len(group.slots), len(group.donors)) > 2:
            # Copies of one run have no spread, which no real experiment shows. The last draws again.
            alike = np.flatnonzero((chosen == chosen[:, :1]).all(axis=1))
            donor_chances[alike, chosen[alike, 0]] = 0
            chosen[alike, -1:] = _choose(donor_chances[alike], uniform[2, alike, -1:])
        return chosen
