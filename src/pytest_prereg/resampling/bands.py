"""What a comparison with the seed band leaves open."""

import math
from typing import Any

from ..rules.outcome import Outcome
from .probes import numeric


def allowed(outcome: Outcome) -> list[dict[str, Any]]:
    """For each figure that a rule held within its band: the far end of its 95% interval.

    A figure that was to exceed its band, and did not, counts too: the rule then acts as if it were zero.
    """
    found = {}
    for check in (check for result in outcome.results for check in numeric(result)):
        if not check.against_band or check.figure is None or check.band is None:
            continue
        side = math.copysign(1, check.bound)
        if check.met and check.op in (("<", "<=") if side < 0 else (">", ">=")):
            continue
        if isinstance(ends := check.figure.ends(), tuple):
            center = check.center or 0.0
            if check.op == "within":
                side = math.copysign(1, check.value - center)
            limit = {"value": check.value - center, "band": check.band, "largest": ends[side > 0] - center}
            found[check.label] = {"label": check.label} | limit
    return list(found.values())
