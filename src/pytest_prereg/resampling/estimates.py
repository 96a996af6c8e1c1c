"""Chances from simulated experiments, with no more of those than the stated precision takes."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist

import numpy as np

from .draws import Draws
from .simulation import Repeat, standard_error

FIRST, BATCH, MOST = 32, 128, 4096
PRECISION = 0.01
LEVEL = 0.8
"""An interval holds the chance under this share of the truths that the pilot leaves plausible."""
CLEAR = 3
"""A chance that lies this many standard errors from a goal is taken to lie on that side of it."""
NEAR = 50
"""A size is found to within one part in this many."""
Event = Callable[[Repeat], bool]


class Tally:
    """The trials of one design under the pilot's own truth. `more` adds a batch."""

    def __init__(self, simulate: Callable[[Draws], list[Repeat]]) -> None:
        self._simulate = simulate
        self.trials: list[Repeat] = []

    def more(self) -> None:
        done = len(self.trials)
        self.trials += self._simulate(Draws(done, min(max(FIRST, done), BATCH), each=0))

    def share(self, event: Event) -> float:
        return sum(map(event, self.trials)) / len(self.trials)

    def error(self, event: Event) -> float:
        return standard_error(sum(map(event, self.trials)), len(self.trials))

    def settle(self, events: Callable[[], Iterable[Event]]) -> None:
        """Simulate until each of the `events` so far is precise enough."""
        self.more()
        while len(self.trials) < MOST and any(self.error(event) > PRECISION for event in events()):
            self.more()

    def against(self, event: Event, goal: float) -> float:
        """An event's chance, from just enough trials to tell which side of `goal` it is on, if any can."""
        while True:
            self.more()
            share, error = self.share(event), self.error(event)
            at_the_goal = np.sqrt(goal * (1 - goal) / len(self.trials))
            clear = abs(share - goal) > CLEAR * (at_the_goal if len(self.trials) < 2 * BATCH else error)
            if clear or error <= PRECISION or len(self.trials) >= MOST:
                return share


def fewest(chance_at: Callable[[int], float], goal: float, least: int, most: int) -> int | None:
    """The smallest size whose chance is `goal` or more, to within the precision of a chance."""
    low, high = (least - 1, 0.0), None
    size = least
    while True:
        chance = chance_at(size)
        step = max(1, size // NEAR)
        if goal <= chance <= goal + 2 * PRECISION:
            return size
        low, high = (low, (size, chance)) if chance > goal else ((size, chance), high)
        if high is None:
            if size == most:
                return None
            size = min(most, 2 * size)
        elif high[0] - low[0] <= step:
            return high[0]
        elif goal - PRECISION <= chance < goal:
            return size + step
        else:
            # The normal quantile of a test's power is close to a line in the root of the size.
            quantiles = [NormalDist().inv_cdf(min(max(p, 0.02), 0.995)) for p in (goal, low[1], high[1])]
            root = np.interp(quantiles[0], quantiles[1:], np.sqrt([low[0], high[0]]))
            margin = max(1, (high[0] - low[0]) // 8)
            size = min(max(math.ceil(root**2), low[0] + margin), high[0] - margin)


def interval(batches: Sequence[Sequence[Repeat]], event: Event, chance: float) -> list[float]:
    """The middle of an event's chances under many truths, given a few trials under each.

    A few trials scatter far more than the chances do. So the distribution of chances that would give this
    scatter is fitted, by some steps of expectation maximisation, which stop early to keep it smooth.
    """
    each = len(batches[0])
    counts = np.bincount([sum(map(event, batch)) for batch in batches], minlength=each + 1)
    if len(batches) in (counts[0], counts[-1]):
        low = high = float(counts[-1] > 0)
    else:
        grid, hits = np.sin(np.linspace(0, np.pi / 2, 61)) ** 2, np.arange(each + 1)[:, None]
        likelihood, weights = grid**hits * (1 - grid) ** (each - hits), np.ones(len(grid))
        for _ in range(30):
            weights = weights * ((counts / (likelihood @ weights + 1e-300)) @ likelihood) / len(batches)
        low, high = np.interp(
            [(1 - LEVEL) / 2, (1 + LEVEL) / 2], weights.cumsum() - weights / 2, grid
        ).tolist()
    return [min(low, chance), max(high, chance)]
