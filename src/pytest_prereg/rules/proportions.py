"""Intervals for means of zeros and ones, which keep their level near 0 and 1, where Student's t does not.

All rest on Clopper and Pearson's exact interval. Rows that are not independent count as a smaller number
that are, as Korn and Graubard proposed. Intervals are combined by Zou and Donner's method, which adds
the squares of their reaches on each side.
"""

import math
from typing import NamedTuple

import numpy as np

from .sample import Sample
from .unseen import Span


class Reach(NamedTuple):
    """How far an interval goes below its estimate, and how far above."""

    down: float
    up: float

    def times(self, factor: float) -> "Reach":
        down, up = self if factor >= 0 else reversed(self)
        return Reach(down * abs(factor), up * abs(factor))

    def at_least(self, reach: float) -> "Reach":
        return Reach(max(self.down, reach), max(self.up, reach))

    def covering(self, other: "Reach") -> "Reach":
        return Reach(max(self.down, other.down), max(self.up, other.up))


def exact(share: float, trials: float, level: float) -> Reach:
    """Clopper and Pearson's interval. The number of trials need not be whole."""
    from scipy.special import betaincinv

    hits, misses, tail = share * trials, (1 - share) * trials, (1 - level) / 2
    low = float(betaincinv(hits, misses + 1, tail)) if share > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - tail)) if share < 1 else 1.0
    return Reach(share - low, high - share)


def _cautious_trials(sample: Sample, rare: np.ndarray) -> float:
    """The trials that a sample is worth at most, given which of its units show the rarer outcome.

    A few events cannot show whether events come in whole clusters. With none, each cluster counts as one
    trial, and the caution fades as more clusters have some.
    """
    clusters = sample.by_cluster(rare.astype(int)) > 0
    doubt = (1 - float(clusters.mean())) / (int(clusters.sum()) + 1)
    return sample.trials / (1 + (sample.trials / sample.independent_units - 1) * doubt)


def _is_plain(sample: Sample) -> bool:
    """Whether each trial is a unit that was drawn independently."""
    return sample.trials == sample.independent_units


def trials_worth(share: float, t_reach: float, level: float) -> float:
    """So few trials that their interval is as wide as a t interval. With no spread, any number."""
    from scipy.special import ndtri

    if not (t_reach and 0 < share < 1):
        return math.inf
    return share * (1 - share) * float(ndtri((1 + level) / 2) / t_reach) ** 2


def _within_span(reach: Reach, values: np.ndarray, sample: Sample, span: Span, level: float) -> Reach:
    """Widened for a unit that was not met, and cut off at the ends of the range."""
    assert sample.panel
    down, up = reach.covering(Reach(*span.reach(values, sample.panel.sizes, level)))
    mean = float(values.mean())
    return Reach(min(down, max(0.0, mean - span.lowest)), min(up, max(0.0, span.highest - mean)))


def _exact_of_mean(sample: Sample, t_reach: float, level: float) -> Reach:
    if _is_plain(sample):
        return exact(sample.mean, sample.trials, level)
    rare = sample.values > 0 if sample.mean <= 0.5 else sample.values < 1
    trials = min(_cautious_trials(sample, rare), trials_worth(sample.mean, t_reach, level))
    return exact(sample.mean, trials, level)


def of_mean(sample: Sample, t_reach: float, level: float) -> Reach:
    reach = _exact_of_mean(sample, t_reach, level) if sample.trials else Reach(t_reach, t_reach)
    if sample.trials and callable(sample.origin.measure):
        # It may be a difference that no unit has yet made negative, and the exact interval never reaches 0.
        reach = reach.covering(Reach(min(t_reach, sample.mean), min(t_reach, 1 - sample.mean)))
    if sample.span and not _is_plain(sample):
        return _within_span(reach, sample.values, sample, sample.span, level)
    return reach


def _reach_of_lead(won: float, fewer_won: float, lost: float, more_lost: float) -> float:
    """How far the share won less the share lost may fall, given how far each may move."""
    if not (won and lost):  # a share of 0 has no correlation, so it is taken at the end of the interval
        won, lost = won - fewer_won, lost + more_lost
    # A pair that is won cannot be lost, so the two shares move against each other.
    opposition = min(1.0, math.sqrt(won * lost / ((1 - won) * (1 - lost)))) if won and lost < 1 else 0.0
    return math.sqrt(fewer_won**2 + more_lost**2 + 2 * opposition * fewer_won * more_lost)


def of_pairs(first: Sample, second: Sample, t_reach: float, level: float) -> Reach:
    differences = first.values - second.values
    reach = Reach(0.0, 0.0)
    if first.trials and second.trials:
        reach = _exact_of_pairs(first, second, differences, level)
    if _is_plain(first) and _is_plain(second):
        return reach
    assert first.span and second.span
    return _within_span(reach.at_least(t_reach), differences, first, first.span.less(second.span), level)


def _exact_of_pairs(first: Sample, second: Sample, differences: np.ndarray, level: float) -> Reach:
    """The interval of a paired difference: the share of pairs won, less the share lost."""
    won, lost = float(differences.clip(min=0).mean()), float(-differences.clip(max=0).mean())
    trials = min(_cautious_trials(sample, differences != 0) for sample in (first, second))
    wins, losses = exact(won, trials, level), exact(lost, trials, level)
    reach = Reach(
        _reach_of_lead(won, wins.down, lost, losses.up), _reach_of_lead(lost, losses.down, won, wins.up)
    )
    return Reach(min(reach.down, 1 + won - lost), min(reach.up, 1 - won + lost))
