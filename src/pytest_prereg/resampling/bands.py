"""What a comparison with the seed band leaves open."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..rules.figure import BAND
from ..rules.outcome import Outcome
from ..rules.trace import Check

CONFIDENCE = 0.95


def checks_of(outcome: Outcome) -> Iterator[Check]:
    """The comparisons of numbers that an entry made."""
    return (check for result in outcome.results for check in result.trace.checks if check.figure is not None)


def freedom_of(check: Check, smallest_arm: int) -> int:
    """The degrees of freedom in a figure's spread. One that the rule derived gets the fewest possible."""
    assert check.figure is not None
    samples = list(check.figure.samples.values())
    if not samples:
        return smallest_arm - 1
    sizes = [len(sample) for sample in samples]
    if len(sizes) == 2 and sizes[0] == sizes[1] and (band := check.band) is not None:
        pooled = 2 * math.sqrt(sum(np.var(sample, ddof=1) for sample in samples) / sizes[0])
        if not math.isclose(band, pooled):  # then it is the band of paired differences
            return sizes[0] - 1
    return sum(sizes) - len(sizes)


def allowed(outcome: Outcome, smallest_arm: int) -> list[dict[str, Any]]:
    """For each figure that a rule held within its band: the far end of its 95% interval.

    A figure that was to exceed its band, and did not, counts too: the rule then acts as if it were zero.
    """
    found = {}
    for check in checks_of(outcome):
        band = check.bound if check.band is None and check.bound_label == BAND else check.band
        if BAND not in (check.bound_label or "") or band is None:
            continue
        side = math.copysign(1, check.bound)
        if check.met and check.op in (("<", "<=") if side < 0 else (">", ">=")):
            continue
        from scipy.special import stdtrit

        reach = float(stdtrit(max(1, freedom_of(check, smallest_arm)), (1 + CONFIDENCE) / 2)) * band / 2
        value = check.value - (check.center or 0.0)
        if check.op == "within":
            side = math.copysign(1, value)
        if math.isfinite(largest := value + side * reach):
            found[check.label] = {"label": check.label, "value": value, "band": band, "largest": largest}
    return list(found.values())
