"""The settings of a search's trials."""

import hashlib
import math
from typing import Any

from .schema import Range, StudyPlan, Trials

DIGITS = 4
"""A drawn setting is rounded to so many digits of its range, so that a paper can print it in full."""


def trials_of(name: str, plan: StudyPlan, before: StudyPlan | None, stored: Trials) -> Trials:
    """The settings of each trial.

    Those that were `stored` with the plan `before` stay as long as their space does. So another release of
    scipy cannot move them, and an amendment can add trials to those that were made.
    """
    if not plan.search:
        return {}
    number, trials = plan.search.trials, {}
    for arm, spec in plan.arms.items():
        is_as_before = before and arm in before.arms and before.arms[arm].space == spec.space
        kept = stored.get(arm, [])[:number] if is_as_before else []
        trials[arm] = kept if len(kept) == number else kept + _draw(name, spec.space, number)[len(kept) :]
    return trials


def _draw(study: str, space: dict[str, Range], number: int) -> list[dict[str, Any]]:
    """The start of a scrambled Sobol sequence. Arms of a study that have one space get the same trials."""
    from scipy.stats import qmc

    seed = int.from_bytes(hashlib.sha256(study.encode()).digest()[:8])
    points = qmc.Sobol(len(space), rng=seed).random_base2(math.ceil(math.log2(number)))[:number]
    return [
        {name: value_at(space[name], share) for name, share in zip(sorted(space), point, strict=True)}
        for point in points.tolist()
    ]


def value_at(span: Range, share: float) -> Any:
    """The value that lies a share, from 0 to just under 1, of the way through a range."""
    if span.one_of:
        return span.one_of[int(share * len(span.one_of))]
    if span.whole:
        first, last = span.whole
        return first + int(share * (last - first + 1))
    low, high = map(float, span.log or span.between or ())
    if span.log:
        value = math.exp((1 - share) * math.log(low) + share * math.log(high))
        scale = min(value, high - low)
    else:
        value, scale = low + share * (high - low), high - low
    return min(max(round(value, DIGITS - 1 - math.floor(math.log10(scale))), low), high)
