"""Tells a rule that holds an interval to a number from the runs, as if that number had no error.

With a baseline's bare mean for a bound, two equal arms pass one time in four if the baseline is the noisier.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..rules.arrays import Query
from ..rules.figure import End
from ..rules.rulebook import Result
from ..rules.trace import Check
from .made_up import MOST_PROBED, NUDGE, Probe, interval_claims, nudge, samples_of


def exact_baselines(probe: Probe) -> Iterator[str]:
    if probe.kind == "flags":  # which a nudge would turn into other values
        return
    for query in probe.queries[:MOST_PROBED]:
        nudged = probe.call(query, nudge)
        turned = probe.call(query, partial(np.roll, shift=1, axis=1 if query.over else 0))
        by_criterion = zip(probe.plain, nudged, turned, strict=True)
        if any(_takes_for_exact(query, *results) for results in by_criterion):
            yield (
                f"a rule sets an interval or a test against a number that it takes from {query.column} of "
                f"{query.arm}, as if that had no error. Leave both as figures, as in `runs.compare(...)`, "
                "`runs.ratio(...)` or `one.above(other)`."
            )


def _takes_for_exact(query: Query, plain: Result, nudged: Result, turned: Result) -> bool:
    """Whether a claim moves with a query's values, and its interval knows nothing of their spread.

    `nudged` is the criterion's result with those values a little higher, and `turned` with each passed on to
    the next unit. A function that pairs units uses the values soundly, and shows that when they turn.
    """
    for check, *others in zip(_claims(plain), _claims(nudged), _claims(turned), strict=False):
        moves = not math.isclose(_margin(check), _margin(others[0]), rel_tol=NUDGE / 1e4)
        pairs = not math.isclose(_held(check), _held(others[1]), rel_tol=NUDGE / 1e4)
        if moves and not pairs and not _is_among_its_samples(query, check):
            return True
    return False


def _claims(result: Result) -> Iterator[Check]:
    for check in interval_claims(result.trace):
        assert check.figure is not None
        # Holm's p-values depend on one another, and two intervals that do not meet both have their error.
        is_a_test = check.figure.role == "p-value" and not result.trace.families
        is_an_end = check.figure.role == "end" and not isinstance(check.bound_figure, End)
        if check.end is not None or is_a_test or is_an_end:
            yield check


def _margin(check: Check) -> float:
    assert check.figure is not None
    value = check.figure.estimate.value if check.figure.role == "end" else check.figure.value
    return float(value - check.bound)


def _held(check: Check) -> float:
    return float(check.value if check.end is None else check.end)


def _is_among_its_samples(query: Query, check: Check) -> bool:
    return any(
        not isinstance(sample.origin.measure, str) or sample.origin == (query.column, query.where)
        for sample in samples_of(check)
        if sample.arm == query.arm
    )
