"""Permutation tests. Values are sorted first, so that no result depends on the order of rows or units."""

import numpy as np

from ..rules.arguments import Measure, Runs
from ..rules.figure import Figure
from ..rules.ties import TIE, rounding
from . import designs
from .samples import Alternative, Samples, check_alternative, require_own_values
from .student import t_tails


def permutation(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    paired: bool = False,
    alternative: Alternative | None = None,
    resamples: int = designs.RESAMPLES,
) -> Figure:
    """The p-value of a difference in means, by exchanging the arms' units: exact, if `resamples` allows."""
    check_alternative(alternative)
    samples = Samples("permutation test", runs, column, [arm, other], paired=paired)
    require_own_values(samples.method, samples.each[0])
    samples.require_exchangeable()
    if paired:
        groups = [np.sort(pairs.by_cluster(pairs.values)) for pairs in samples.groups.values()]
    else:
        groups = [np.sort(sample.cluster_values) for sample in samples.each]
    designs.require_room(sum(map(len, groups)), resamples)
    if abs(samples.estimate.value) <= samples.estimate.slack:
        samples.require_spread()
    tie = rounding(samples.size) * sum(len(sample.values) for sample in samples.groups.values())

    # With arms of one size, t orders the splits just as the sum does.
    studentised = not paired and len(groups[0]) != len(groups[1])

    # One of the arms always leads, so that naming them the other way round gives the same p-value.
    if paired:
        turned = samples.estimate.value < 0
        values = np.sort(-groups[0]) if turned else groups[0]
        design, exact = designs.flips(len(values), resamples)
        null, seen = designs.sums(design, values), values.sum()
    else:
        turned = groups[1].tolist() < groups[0].tolist()
        values = np.sort(np.concatenate(groups))
        middle = values[len(values) // 2]
        values, lead = values - middle, groups[turned] - middle
        design, exact = designs.splits(len(values), len(lead), resamples)
        if studentised:
            null, seen, tie = _studentised(design, values, lead, tie)
        else:
            null, seen = designs.sums(design, values), lead.sum()

    itself = 0 if exact else 1  # the real split is one of the ways, so no p-value is 0
    less, greater = (
        (np.count_nonzero(tail) + itself) / (len(null) + itself)
        for tail in (null <= seen + tie, null >= seen - tie)
    )
    tails = (greater, less) if turned else (less, greater)
    # Even by t, five noisy runs against twenty quiet ones would reject equal means one time in six.
    if studentised and any(np.ptp(group) > TIE * samples.size for group in groups):
        tails = np.maximum(tails, t_tails(samples, 0)).tolist()
    return samples.p(alternative, *tails)


def _studentised(
    design: np.ndarray, values: np.ndarray, lead: np.ndarray, tie: float
) -> tuple[np.ndarray, float, float]:
    """Welch's t for each split and for the real one, and the margin within which two of them are tied.

    A bare difference in means would take a small, noisy arm for one whose mean differs.
    """
    scale = float(np.abs(values).max())
    values, lead = values / scale, lead / scale
    n, m = len(lead), len(values) - len(lead)
    sums = np.append(designs.sums(design, values), lead.sum())
    squares = np.append(designs.sums(design, values**2), lead @ lead)
    other_sums, other_squares = values.sum() - sums, values @ values - squares
    variance = (squares - sums**2 / n) / (n * (n - 1)) + (other_squares - other_sums**2 / m) / (m * (m - 1))
    errors = np.sqrt(variance.clip(min=1e-14))
    t = (sums / n - other_sums / m) / errors
    return t[:-1], t[-1], (tie / scale / errors[-1] + 1e-12) * (1 + abs(t[-1]))
