"""When two numbers count as equal, so that rounding decides no verdict."""

import math

TIE = 1e-12
"""Numbers that agree to this share of their size are equal."""
MOST_SLACK, MOST_SLACK_SHARE = 1e-9, 1e-6
"""Rounding excuses no gap that is over both this and this share of the numbers compared."""


def rounding(size: float) -> float:
    """A bound on the error of a few float operations on numbers of this size."""
    return size * 2.0**-49


def order(a: float, b: float, slack: float = 0.0) -> int:
    """-1, 0 or 1, as `a` is below `b`, equal to it but for rounding, or above it.

    `slack` is the rounding error that they may have from larger numbers.
    """
    size = max(abs(a), abs(b))
    # One run with a score of 1e15 gives a slack near 2, which would make 0 equal to any usual bound.
    slack = min(slack, max(MOST_SLACK, MOST_SLACK_SHARE * size))
    if a == b or abs(a - b) <= slack + TIE * size < math.inf:
        return 0
    return 1 if a > b else -1
