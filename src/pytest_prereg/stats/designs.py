"""Resamples as rows of weights on a sample's sorted values. They depend on its size alone, so they are kept.

A rule is then one matrix product on each call. The draws come from RandomState, whose stream numpy has
promised never to change, so that a recorded figure comes out again after any upgrade.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import numpy as np

from ..rules.trace import refuse

RESAMPLES = 9999
MAX_WEIGHTS = 200_000_000
_CHUNK = 250_000
"""Weights at a time. A design up to 8 times this is kept as floats, and a larger one as bytes."""


def require_room(units: int, resamples: int) -> None:
    if type(resamples) is not int or not 999 <= resamples <= 1_000_000:
        raise refuse(f"resamples is a whole number from 999 to 1,000,000, not {resamples!r:.60}.")
    if units * resamples > MAX_WEIGHTS:
        raise refuse(
            f"{resamples:,} resamples of {units:,} units are over the limit of {MAX_WEIGHTS:,} "
            "values. Take fewer, or a t test, which is accurate with this many units."
        )


def _built(rows: int, size: int, stream: int, draw: Callable[..., np.ndarray]) -> np.ndarray:
    """`draw` takes a generator and a number of rows."""
    random = np.random.RandomState([size, stream])
    design = np.empty((rows, size), float if rows * size <= 8 * _CHUNK else np.int8)
    step = max(1, _CHUNK // size)
    for start in range(0, rows, step):
        design[start : start + step] = draw(random, min(step, rows - start))
    return design


def sums(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    if design.dtype == float:
        return design @ values
    step = max(1, _CHUNK // len(values))
    return np.concatenate([design[i : i + step].astype(float) @ values for i in range(0, len(design), step)])


@lru_cache(maxsize=8)
def splits(size: int, chosen: int, resamples: int) -> tuple[np.ndarray, bool]:
    """Ways to pick `chosen` of the values, and whether these are all the ways."""
    if (ways := math.comb(size, chosen)) <= resamples:
        design = np.zeros((ways, size), np.int8)
        np.put_along_axis(design, np.array(list(combinations(range(size), chosen))), 1, axis=1)
        return design, True

    def draw(random: np.random.RandomState, rows: int) -> np.ndarray:
        lots = random.random_sample((rows, size))
        return lots < np.partition(lots, chosen, axis=1)[:, chosen, None]

    return _built(resamples, size, 0, draw), False


@lru_cache(maxsize=8)
def flips(size: int, resamples: int) -> tuple[np.ndarray, bool]:
    """Ways to give each value a sign, and whether these are all the ways."""
    if 2**size <= resamples:
        return 1.0 - 2 * (np.arange(2**size)[:, None] >> np.arange(size) & 1), True
    design = _built(resamples, size, 0, lambda random, rows: 1 - 2 * (random.rand(rows, size) < 0.5))
    return design, False


@lru_cache(maxsize=8)
def redraws(size: int, trim: int, resamples: int, stream: int) -> np.ndarray:
    """How often each value is in a draw with replacement, once the `trim` lowest and highest are cut off."""

    def draw(random: np.random.RandomState, rows: int) -> np.ndarray:
        picks = random.randint(size, size=(rows, size), dtype=np.int64) + size * np.arange(rows)[:, None]
        counts = np.bincount(picks.ravel(), minlength=rows * size).reshape(rows, size)
        return np.diff(counts.cumsum(axis=1).clip(trim, size - trim), prepend=trim) if trim else counts

    return _built(resamples, size, stream, draw)


@lru_cache(maxsize=4)
def stratified(size: int, strata: int, resamples: int, stream: int) -> np.ndarray:
    """How often each value is in a draw with replacement within each stratum: (strata · size) × resamples.

    Each stratum takes the draws of one table, in an order of its own and with its values shuffled. That
    needs one random number for each stratum and resample, where fresh draws would need `size`.
    """
    table = np.ascontiguousarray(redraws(size, 0, resamples, stream).T, dtype=np.int8)
    random = np.random.RandomState([size, strata, stream])
    return np.concatenate(
        [table.take(random.permutation(resamples), axis=1)[random.permutation(size)] for _ in range(strata)]
    )


def trimmed_sums(design: np.ndarray, values: np.ndarray, trim: int) -> np.ndarray:
    """For each column of a stratified design, the sum of its draws but for the `trim` lowest and highest."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    # The sum is that of the highest value, less each step up to it for every kept draw below that step.
    below = np.zeros(design.shape[1], np.int32)
    totals = np.full(design.shape[1], (len(values) - 2 * trim) * ordered[-1])
    for place, step in zip(order.tolist(), np.diff(ordered).tolist(), strict=False):
        below += design[place]
        if step:
            totals -= step * (below.clip(trim, len(values) - trim) - trim)
    return totals
