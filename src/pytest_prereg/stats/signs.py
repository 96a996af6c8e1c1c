"""The chance of a sum as extreme as the one seen, if each of its scores could as well have the other sign."""

import math

import numpy as np

MOST_EXACT = 50
"""Scores of differing sizes. With more, their sum is close to normal."""
FINEST = 200
"""Larger or fractional scores are rounded to whole numbers up to this. Any scores give a valid test."""


def sign_flip_tails(scores: np.ndarray) -> tuple[float, float]:
    """The chances of a sum that is at most the scores', and of one that is at least as large."""
    from scipy.special import bdtr, ndtr

    scores = scores[np.abs(scores) > 1e-9]
    sizes, n = np.abs(scores), len(scores)
    if not n:
        return 1.0, 1.0
    if np.ptp(sizes) <= 1e-9:
        positive = int((scores > 0).sum())
        return float(bdtr(positive, n, 0.5)), float(bdtr(n - positive, n, 0.5))
    if n > MOST_EXACT:
        z = scores.sum() / math.sqrt(scores @ scores)
        return float(ndtr(z)), float(ndtr(-z))
    if sizes.max() > FINEST or not np.allclose(sizes, sizes.round()):
        sizes = sizes * (FINEST / sizes.max())
    whole = sizes.round().astype(int)
    # ways[s] counts the subsets of the scores that add up to s.
    ways = np.zeros(whole.sum() + 1)
    ways[0] = 1
    for size in whole.tolist():
        ways[size:] = ways[size:] + ways[: len(ways) - size]
    seen = whole[scores > 0].sum()
    return float(ways[: seen + 1].sum() / 2**n), float(ways[seen:].sum() / 2**n)
