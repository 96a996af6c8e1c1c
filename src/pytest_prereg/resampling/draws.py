"""The random part of a batch of simulated experiments. It depends on rosters alone, never on a value."""

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from .axes import MOST_BLENDED
from .roster import Family, Places, Roster
from .sequences import contrasts, even_normals, generator

_Kept = TypeVar("_Kept")
STRANDS = 8
"""Experiments under the runs' own truth take turns among this many independent sequences."""
UNSEEN = 0.5
"""How many real units a kind of unit that none has shown is worth. This is Jeffreys' prior."""
WORTH = 0.5
"""What a real unit counts for in a wary truth, which doubles the doubt about a mean.

A bound or a rival is seldom far from the truth, so a result that clears it well was partly lucky.
"""
OUTLIER, FURTHER = 0.1, 10
"""After n real units, a wary blend has the chance 0.1 / n to lie ten times as far out as it would.

A few runs seldom include one that collapsed, and one is enough to widen a band or an interval past its bound.
"""


def _choose(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """For each number in a row of `uniform`, an index drawn by the same row of `weights`."""
    rows = np.arange(len(uniform))[:, None]
    edges = weights.cumsum(axis=1)
    found = np.searchsorted((edges / edges[:, -1:] + rows).ravel(), uniform + rows, side="right")
    return np.minimum(found - rows * weights.shape[1], weights.shape[1] - 1)


class Draws:
    """The experiments from `start` to `start + size`, of which `each` in turn share a truth.

    An experiment is drawn in two steps: a truth that the real units leave plausible, then new units under it.
    A plain bootstrap lacks the first step, which is half of the uncertainty or more. With `each` at 0 the
    truth is that of the real units themselves, as power supposes. `wary` draws, which are firmness's, take
    the real units at less than face value, as real replications call for: see `WORTH` and `OUTLIER`.

    `blends` and `picks` are the two ways to make new units. Either gives a unit one weight, or one draw, for
    all its columns, tables and arms, so these vary together as they did in the real runs. `strays` says which
    slots get a unit unlike any real one. Random numbers are kept by name, so every query meets the same.
    """

    def __init__(self, start: int, size: int, *, each: int, wary: bool = False) -> None:
        self.start, self.size, self.each, self.wary = start, size, each, wary
        self._worth = WORTH if wary else 1.0
        self.truths = size // each if each else 0
        self._kept: dict[Hashable, Any] = {}

    def _keep(self, name: Hashable, make: Callable[[], _Kept]) -> _Kept:
        if name not in self._kept:
            self._kept[name] = make()
        return cast(_Kept, self._kept[name])

    def _random(self, draw: Callable[[np.random.Generator], np.ndarray], *name: str | int) -> np.ndarray:
        return self._keep(name, lambda: draw(generator(self.start, self.each, *name)))

    def _by_truth(self, draw: Callable[[np.random.Generator], np.ndarray], *name: str | int) -> np.ndarray:
        """What `draw` gives for each truth, with a row for each experiment."""
        return self._random(lambda rng: draw(rng).repeat(self.each, axis=0), *name)

    def blends(self, roster: Roster, arm: str) -> np.ndarray:
        """Weights (experiment, slot, kept unit) that make each new unit from the real ones.

        A new unit is the mean plus a normal combination of the real deviations from it. For a mean, this is
        Student's predictive distribution.
        """
        return self._keep(("blends", roster, arm), lambda: self._blends(roster, arm))

    def _blends(self, roster: Roster, arm: str) -> np.ndarray:
        noise = self._noise(roster, roster.real_families[arm], roster.slot_families[arm])
        weights = np.zeros((self.size, len(roster.slots[arm]), len(roster.kept[arm])))
        for group in roster.places(arm):
            kept = group.donors >= 0
            if not kept.any():
                continue  # whatever these slots draw is excluded
            donors, rows = group.family_donors[kept], group.slots[:, None]
            members = group.members if len(group.members) else group.donors[kept]
            of_group = noise[:, group.family_slots[:, None], donors]
            weights[:, rows, group.donors[kept]] = self._deviations(of_group, roster, arm, donors)
            weights[:, rows, members] += 1 / len(members)
        return weights

    def _noise(self, roster: Roster, real: Family, new: Family) -> np.ndarray:
        """Normal numbers (experiment, slot, real unit)."""
        name = f"noise {roster.name} {real.name} {new.name}"

        def draw(rng: np.random.Generator) -> np.ndarray:
            noise = rng.standard_normal((self.size, len(new.units), len(real.units)))
            if self.wary:
                noise[rng.random(noise.shape[:2]) < OUTLIER / len(real.units)] *= FURTHER
            if self.each:
                return noise
            # Most rules turn on means, so those are spread evenly, and are the same at every size.
            blocks, basis = roster.slot_blocks(new), contrasts(len(real.units))
            means = even_normals(name, self.start, self.size, len(blocks) * len(basis), STRANDS)
            for block, mean in zip(blocks, np.split(means, len(blocks), axis=1), strict=True):
                drawn = noise[:, block].mean(axis=1)
                noise[:, block] += (mean @ basis / math.sqrt(len(block)) - drawn)[:, None]
            return noise

        return self._random(draw, name, len(new.units))

    def _deviations(self, noise: np.ndarray, roster: Roster, arm: str, donors: np.ndarray) -> np.ndarray:
        """The donors' weights in how far a new unit lies from their mean."""
        if len(donors) < 2:
            return np.zeros_like(noise)
        if self.each:
            real = roster.real_families[arm]
            name, basis = f"{roster.name} {real.name}", contrasts(len(real.units))
            first = self.start // self.each
            shifts = self._by_truth(
                lambda _: even_normals(name, first, self.truths, len(basis), 1) @ basis, "shift", name
            )
            noise = noise + shifts[:, None, donors] / math.sqrt(len(donors) * self._worth)
            if self.wary:
                noise = noise @ self._stretches(name, len(real.units), donors)
            else:
                # A chi-square that is made of one number for each unit is shared by the arms that share them.
                shape = self.truths, len(real.units)
                roots = self._by_truth(lambda rng: rng.standard_normal(shape), "spread", name)
                noise /= roots[:, donors].std(axis=1, ddof=1)[:, None, None]
        return (noise - noise.mean(axis=2, keepdims=True)) / math.sqrt(len(donors) - 1)

    def _stretches(self, name: str, units: int, donors: np.ndarray) -> np.ndarray:
        """(experiment, donor, donor): a doubt about the spread for each way in which the donors can deviate.

        With one doubt for all, the ratio of two arms' spreads would be taken as known. This is the inverse
        Wishart distribution under which any one column's variance has its usual posterior.
        """

        def make() -> np.ndarray:
            basis = contrasts(len(donors))
            shape = self.truths, 2 * units, units
            normals = self._by_truth(lambda rng: rng.standard_normal(shape), "spreads", name)
            rows = normals[:, : 2 * len(basis) - 1, donors] @ basis.T
            root = np.linalg.cholesky(rows.swapaxes(1, 2) @ rows / len(basis))
            return basis.T @ np.linalg.inv(root) @ basis

        return self._keep(("stretches", name, donors.tobytes()), make)

    def true_mean(self, roster: Roster, arm: str, *, whole: bool) -> np.ndarray:
        """Under the first truth, the weight of each kept unit in the true mean of an arm."""
        weights = np.zeros(len(roster.kept[arm]))
        for group in roster.places(arm):
            kept = group.donors >= 0
            if not kept.any():
                continue
            donors = group.family_donors[kept]
            if whole:
                shares = self._chances(roster, roster.real_families[arm])[0, donors] + 1e-12
            else:
                no_noise = np.zeros((self.size, 1, len(donors)))
                shares = 1 / len(donors) + self._deviations(no_noise, roster, arm, donors)[0, 0]
            weights[group.donors[kept]] += shares / shares.sum() * len(group.slots)
        return weights / weights.sum()

    def picks(self, roster: Roster, arm: str) -> np.ndarray:
        """For each experiment and slot, the index of a kept unit, or -1 where an excluded one was drawn.

        A truth is a chance for each unit, from Dirichlet's distribution: the Bayesian bootstrap.
        """
        return self._keep(("picks", roster, arm), lambda: self._picks(roster, arm))

    def _picks(self, roster: Roster, arm: str) -> np.ndarray:
        real, new = roster.real_families[arm], roster.slot_families[arm]
        drawn = self._drawn(roster, real, new)
        all_of_it = [(new.units, real.units, real.units)]
        if (
            len(real.units) > MOST_BLENDED
            and roster.kept[arm] == real.units
            and [*roster.groups[arm]] == all_of_it
        ):
            return drawn  # the usual case, in which the work below would change nothing
        picks = np.empty((self.size, len(roster.slots[arm])), int)
        for group in roster.places(arm):
            picks[:, group.slots] = group.donors[self._among_donors(drawn, roster, arm, group)]
        return picks

    def _bootstrapped(self, roster: Roster, real: Family) -> np.ndarray:
        """For many units, a truth is a plain resample of them.

        Nearly the same, and far quicker to draw on.
        """
        size = len(real.units)
        shape = self.truths, round(size * self._worth)
        return self._by_truth(lambda rng: rng.integers(size, size=shape), "truth", roster.name, real.name)

    def _chances(self, roster: Roster, real: Family) -> np.ndarray:
        size, name = len(real.units), ("chances", roster.name, real.name)
        if not self.each:
            return np.ones((self.size, size))
        if size <= MOST_BLENDED:
            return self._by_truth(lambda rng: rng.standard_gamma(self._worth, (self.truths, size)), *name)
        resamples = self._bootstrapped(roster, real)
        return self._random(
            lambda _: np.array([np.bincount(row, minlength=size) for row in resamples]), *name
        )

    def _drawn(self, roster: Roster, real: Family, new: Family) -> np.ndarray:
        """For each experiment and each of a family's slots, one of the family's real units."""
        shape = self.size, len(new.units)

        def draw(rng: np.random.Generator) -> np.ndarray:
            if not self.each:
                return rng.integers(len(real.units), size=shape)
            if len(real.units) <= MOST_BLENDED:
                return _choose(self._chances(roster, real), rng.random(shape))
            truths = self._bootstrapped(roster, real)
            return np.take_along_axis(truths, rng.integers(truths.shape[1], size=shape), axis=1)

        return self._random(draw, "drawn", roster.name, real.name, new.name, shape[1])

    def _among_donors(self, drawn: np.ndarray, roster: Roster, arm: str, group: Places) -> np.ndarray:
        real, new = roster.real_families[arm], roster.slot_families[arm]
        as_donor = np.full(len(real.units), -1)
        as_donor[group.family_donors] = np.arange(len(group.donors))
        chosen = as_donor[drawn[:, group.family_slots]]
        chances = self._chances(roster, real)[:, group.family_donors] + 1e-12
        shape = 2, self.size, len(new.units)
        uniform = self._random(lambda rng: rng.random(shape), "again", roster.name, new.name, shape[2])
        if (chosen < 0).any():  # an arm that lacks the slot's unit draws again among those that it has
            chosen = np.where(chosen >= 0, chosen, _choose(chances, uniform[0][:, group.family_slots]))
        if not roster.copies and min(len(group.slots), len(group.donors)) > 2:
            # Copies of one unit have no spread, which no real experiment shows. The last draws again.
            alike = np.flatnonzero((chosen == chosen[:, :1]).all(axis=1))
            chances[alike, chosen[alike, 0]] = 0
            chosen[alike, -1:] = _choose(chances[alike], uniform[1, alike, -1:])
        return chosen

    def strays(self, roster: Roster, arm: str, seen: int, kinds: int) -> np.ndarray:
        """For each experiment and slot, which of `kinds` unseen kinds of unit fills it, or `kinds` for none.

        The chances of the kinds are those that `seen` real units leave plausible. Every criterion meets the
        same numbers, so that one stray unit is a counterexample to all of them at once.
        """

        def draw() -> np.ndarray:
            weights = np.tile([UNSEEN] * kinds + [seen], (self.size, 1))
            if self.each:
                shape = self.truths, kinds
                name = "unseen", roster.name, arm if kinds > 1 else "", kinds
                weights[:, :-1] = self._by_truth(lambda rng: rng.standard_gamma(UNSEEN, shape), *name)
                weights[:, -1] = self._by_truth(lambda rng: rng.standard_gamma(seen, shape[0]), *name, seen)
            edges = weights.cumsum(axis=1)[:, :-1] / weights.sum(axis=1, keepdims=True)
            uniform = self.uniform((len(roster.slots[arm]),), "strays", roster.name, arm)
            return sum((uniform >= edge[:, None]).astype(np.int8) for edge in edges.T)  # type: ignore[return-value]

        return self._keep(("strays", roster, arm, seen, kinds), draw)

    def uniform(self, shape: tuple[int, ...], *name: str) -> np.ndarray:
        """Numbers from 0 to 1, of that shape for each experiment."""
        return self._random(lambda rng: rng.random((self.size, *shape), np.float32), *name, str(shape))
