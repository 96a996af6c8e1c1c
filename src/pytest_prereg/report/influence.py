"""How each run moves a figure that a rule computed itself, and that so has no value per run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..data import Data
from ..resampling.simulation import quietly
from ..resampling.sources import Picked
from ..rules import Result
from ..schema import Unit
from ..trace import Check
from ..verdicts import Score, Verdict

MOST_RUNS = 200
"""An entry that reads more is not called again for each."""
Spread = dict[str, dict[Unit, float]]
"""By arm and unit."""


def _without(data: Data, arm: str, unit: Unit) -> Picked:
    return Picked(data, lambda own: np.flatnonzero([(own, u) != (arm, unit) for u in data.units(own)]))


def _keyed(results: Sequence[Result]) -> Iterator[tuple[Any, Check]]:
    """Each comparison, with a key by which it is found again when the rules are called on other runs."""
    seen: Counter[Any] = Counter()
    for result in results:
        for check in result.trace.checks:
            seen[key := (result.criterion, check.label, check.op)] += 1
            yield (key, seen[key]), check


def left_out(score: Score, verdict: Verdict) -> dict[Check, Spread]:
    """Each comparison's value when the frozen rule is called with one run left out, for each run in turn."""
    data = score.data
    units = {arm: data.units(arm) for arm in data.plan.arms if arm in verdict.outcome.arms}
    spreads: dict[Check, Spread] = defaultdict(dict)
    if sum(map(len, units.values())) > MOST_RUNS:
        return spreads
    checks = dict(_keyed(verdict.outcome.results))
    for arm, own in units.items():
        for unit in own if len(own) > 1 else ():
            with quietly():
                results = score.study.rules.evaluate(verdict.name, _without(data, arm, unit))
            for key, check in _keyed(results):
                if key in checks:
                    spreads[checks[key]].setdefault(arm, {})[unit] = check.value
    return spreads


def own_values(data: Data, check: Check) -> Spread:
    """The value of each run behind a mean or a comparison. A paired one has the units of both arms."""
    samples = check.figure.samples if check.figure is not None else {}
    shared = [set(data.units(arm)) for arm in samples]
    spread = {}
    for arm, values in samples.items():
        units: Sequence[Unit] = data.units(arm)
        if len(units) != len(values):
            units = [unit for unit in units if all(unit in own for own in shared)]
        spread[arm] = dict(zip(units, values.tolist(), strict=True))
    return spread
