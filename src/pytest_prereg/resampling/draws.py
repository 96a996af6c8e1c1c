"""The random part of a batch of simulated experiments. It depends on rosters alone, never on a value."""

import math
import zlib
from typing import Any

import numpy as np

from ..rules.data import remembered
from .roster import Roster

PSEUDO = 0.5
"""How many real units a pseudo-run counts for. This is Jeffreys' prior."""


def generator(*name: int | str) -> np.random.Generator:
    """Each name has a stream of its own, so the order in which a rule reads its arms changes nothing."""
    return np.random.default_rng([zlib.crc32(str(part).encode()) for part in name])


def _choose(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """For each number in a row of `uniform`, an index drawn by the same row of `weights`."""
    rows = np.arange(len(uniform))[:, None]
    edges = weights.cumsum(axis=1)
    found = np.searchsorted((edges / edges[:, -1:] + rows).ravel(), uniform + rows, side="right")
    return np.minimum(found - rows * weights.shape[1], weights.shape[1] - 1)


class Draws:
    """The experiments from `start` to `start + size`, of which `each` in turn share a truth.

    An experiment comes from the posterior predictive distribution, in two steps: a truth that the real units
    leave plausible, and then new units under it. With `each` at 0 the truth is that of the real units
    themselves, as power supposes.

    `weights` and `picks` are the two ways to make new units. Either gives a real unit one number for all its
    columns, tables and arms, so these vary together as they did in the real runs.
    """

    def __init__(self, start: int, size: int, *, each: int) -> None:
        self.start, self.size, self.each = start, size, each
        self._answers: dict[Any, Any] = {}

    @remembered
    def _random(self, distribution: str, shape: tuple[int, ...], *name: str) -> np.ndarray:
        """Numbers of that shape for each experiment, from a distribution that takes no parameter."""
        draw = getattr(generator(self.start, self.each, *name), distribution)
        return np.asarray(draw((self.size, *shape)))

    def _by_truth(self, numbers: np.ndarray) -> np.ndarray:
        """Gives the experiments that share a truth the numbers of the first."""
        return numbers[:: self.each].repeat(self.each, axis=0)

    def _of_real_units(self, distribution: str, roster: Roster, arm: str, name: str) -> np.ndarray:
        real = roster.real_families[arm]
        return self._by_truth(self._random(distribution, (len(real.units),), name, roster.name, real.name))

    def _of_slots(self, distribution: str, roster: Roster, arm: str, name: str, *more: int) -> np.ndarray:
        real, new = roster.real_families[arm], roster.slot_families[arm]
        return self._random(distribution, (len(new.units), *more), name, roster.name, real.name, new.name)

    @remembered
    def weights(self, roster: Roster, arm: str) -> np.ndarray:
        """(experiment, slot, kept unit): each new unit as a weighted sum of the real ones.

        It is their mean plus a normal combination of their deviations from it. For any one column, that is
        Student's predictive distribution.
        """
        noise = self._of_slots("standard_normal", roster, arm, "noise", len(roster.real_families[arm].units))
        weights = np.zeros((self.size, len(roster.slots[arm]), len(roster.kept[arm])))
        for group in roster.places(arm):
            if not (kept := group.donors >= 0).any():
                continue  # whatever these slots draw is excluded
            donors, rows = group.family_donors[kept], group.slots[:, None]
            members = group.members if len(group.members) else group.donors[kept]
            of_group = noise[:, group.family_slots[:, None], donors]
            weights[:, rows, group.donors[kept]] = self._deviations(of_group, roster, arm, donors)
            weights[:, rows, members] += 1 / len(members)
        return weights

    def _deviations(self, noise: np.ndarray, roster: Roster, arm: str, donors: np.ndarray) -> np.ndarray:
        """The donors' weights in how far a new unit lies from their mean."""
        if len(donors) < 2:
            return np.zeros_like(noise)
        if self.each:
            # A chi-square that is made of one number for each unit is shared by the arms that share them.
            shifts, roots = (self._of_real_units("standard_normal", roster, arm, x) for x in ("mean", "sd"))
            noise = noise + shifts[:, None, donors] / math.sqrt(len(donors))
            noise /= roots[:, donors].std(axis=1, ddof=1)[:, None, None]
        return (noise - noise.mean(axis=2, keepdims=True)) / math.sqrt(len(donors) - 1)

    def _chances(self, roster: Roster, arm: str) -> np.ndarray:
        """(experiment, real unit): a truth of the Bayesian bootstrap, up to a factor."""
        if not self.each:
            return np.ones((self.size, len(roster.real_families[arm].units)))
        return self._of_real_units("standard_exponential", roster, arm, "chances")

    @remembered
    def picks(self, roster: Roster, arm: str) -> np.ndarray:
        """(experiment, slot): the index of a kept unit, or -1 where an excluded one was drawn."""
        chances = self._chances(roster, arm)
        first, again = (self._of_slots("random", roster, arm, name) for name in ("first", "again"))
        # Equal chances need no search, which is slow among thousands of questions.
        drawn = _choose(chances, first) if self.each else (first * chances.shape[1]).astype(int)
        picks = np.empty((self.size, len(roster.slots[arm])), int)
        for group in roster.places(arm):
            as_donor = np.full(chances.shape[1], -1)
            as_donor[group.family_donors] = np.arange(len(group.donors))
            chosen, of_donors = as_donor[drawn[:, group.family_slots]], chances[:, group.family_donors]
            if (chosen < 0).any():  # an arm that lacks the slot's unit draws again among those that it has
                chosen = np.where(chosen >= 0, chosen, _choose(of_donors, again[:, group.family_slots]))
            if not roster.copies and min(len(group.slots), len(group.donors)) > 2:
                # Copies of one unit have no spread, which no real experiment shows. The last draws again.
                alike = np.flatnonzero((chosen == chosen[:, :1]).all(axis=1))
                of_donors[alike, chosen[alike, 0]] = 0
                chosen[alike, -1:] = _choose(of_donors[alike], again[alike, -1:])
            picks[:, group.slots] = group.donors[chosen]
        return picks

    def true_mean(self, roster: Roster, arm: str, *, whole: bool) -> np.ndarray:
        """Under the first truth, the weight of each kept unit in the true mean of an arm."""
        weights = np.zeros(len(roster.kept[arm]))
        for group in roster.places(arm):
            if not (kept := group.donors >= 0).any():
                continue
            donors = group.family_donors[kept]
            if whole:
                shares = self._chances(roster, arm)[0, donors]
            else:
                no_noise = np.zeros((self.size, 1, len(donors)))
                shares = 1 / len(donors) + self._deviations(no_noise, roster, arm, donors)[0, 0]
            weights[group.donors[kept]] += shares / shares.sum() * len(group.slots)
        return weights / weights.sum()

    def pseudo_runs(self, roster: Roster, arm: str, seen: int, kinds: int) -> np.ndarray:
        """(experiment, slot): which of some kinds of pseudo-run fills it, or `kinds` for none.

        Their chances are those that `seen` real units leave plausible.
        """
        random = generator(self.start, self.each, "pseudo", roster.name, arm)
        weights = np.tile([PSEUDO] * kinds + [seen], (self.size, 1))
        if self.each:
            weights = self._by_truth(random.standard_gamma(weights))
        return _choose(weights, random.random((self.size, len(roster.slots[arm]))))
