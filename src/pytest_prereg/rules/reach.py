"""How far an interval reaches from its estimate: the formulas, which know nothing of runs or figures."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Reach(NamedTuple):
    """How far an interval goes below its estimate, and how far above."""

    down: float
    up: float

    def times(self, factor: float) -> "Reach":
        down, up = self if factor >= 0 else reversed(self)
        return Reach(down * abs(factor), up * abs(factor))

    def covering(self, other: "Reach") -> "Reach":
        return Reach(max(self.down, other.down), max(self.up, other.up))


POINT = Reach(0.0, 0.0)
SMALLEST_LOG_SHIFT = -60


@lru_cache(maxsize=1024)
def t_quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def normal_quantile(level: float) -> float:
    from scipy.special import ndtri

    return float(ndtri((1 + level) / 2))


def hall(error: float, quantile: float, skew: float) -> Reach:
    """A t interval under Hall's (1992) transformation. `skew` is that of the mean, and not of one unit."""

    def untransformed(t: float) -> float:
        root = math.cbrt(1 + skew * (t - skew / 6))
        return 3 * (t - skew / 6) / (root * root + root + 1)  # 3 (root − 1) / skew, even where skew is 0

    return Reach(error * untransformed(quantile), -error * untransformed(-quantile))


def clopper_pearson(share: float, trials: float, level: float) -> Reach:
    """The exact interval of a share of successes. The number of trials need not be whole."""
    from scipy.special import betaincinv

    hits, misses, tail = share * trials, (1 - share) * trials, (1 - level) / 2
    low = float(betaincinv(hits, misses + 1, tail)) if share > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - tail)) if share < 1 else 1.0
    return Reach(share - low, high - share)


def gaffke(values: np.ndarray, counts: np.ndarray, lowest: float, highest: float, level: float) -> Reach:
    """Gaffke's bounds on the mean of values that lie in a range. Each value stands for `counts` trials.

    One more trial is added at the end of the range, and the bound is a quantile of the mean of them all under
    weights from Dirichlet's distribution. No value can fall without taking both bounds down.
    """
    width = highest - lowest
    shares = ((values - lowest) / width).clip(0, 1)
    mean = float(counts @ shares / counts.sum())
    low, high = _low_end(shares, counts, level), 1 - _low_end(1 - shares, counts, level)
    return Reach(max(0.0, mean - low), max(0.0, high - mean)).times(width)


def _low_end(shares: np.ndarray, counts: np.ndarray, level: float) -> float:
    """The quantile, by Barndorff-Nielsen's saddlepoint approximation.

    The saddlepoint weighs each value by 1 / (value + shift), so one number is sought: the shift at which the
    tail has the right size. The mean under those weights is the quantile.
    """
    from scipy.optimize import brentq

    if not (top := float(shares.max())):
        return 0.0
    values, counts = np.append(shares / top, 0.0), np.append(counts, 1.0)
    total, wanted = float(counts.sum()), normal_quantile(level)

    def tilted_mean(shift: float) -> float:
        weights = counts / (values + shift)
        return float(weights @ values / weights.sum())

    def excess(log_shift: float) -> float:
        shift = math.exp(log_shift)
        ratios = (values + shift) / (tilted_mean(shift) + shift)
        root = math.sqrt(2 * float(counts @ np.log(ratios)))
        score = math.sqrt(float(counts @ (1 - 1 / ratios) ** 2))
        return root + math.log(score / root) / root - wanted

    if excess(SMALLEST_LOG_SHIFT) <= 0:  # as where only a small cluster lies above the end of the range
        return 0.0
    spread = math.sqrt(float(counts @ (values - counts @ values / total) ** 2))
    return top * tilted_mean(
        math.exp(brentq(excess, SMALLEST_LOG_SHIFT, math.log(1 + 10 * spread), xtol=1e-11))
    )
