"""Runs within the fixed levels of a key, such as the data sets of a benchmark."""

from collections.abc import Sequence

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arguments import Measure, Runs
from ..rules.trace import refuse


def by_stratum(runs: Runs, column: Measure, arms: Sequence[str], strata: str) -> list[np.ndarray]:
    """For each arm, an array of units × strata."""
    if runs._over:
        raise refuse(
            RuleError("`strata` holds levels fixed, and `over` draws them anew. Use one of the two.")
        )
    if not isinstance(strata, str):
        raise refuse(RuleError(f"strata is the name of one key or factor, not {strata!r:.60}."))
    levels = runs.levels(strata, arms[0])
    if runs.levels(strata, arms[-1]) != levels:
        raise refuse(Incomplete(f"{arms[0]} and {arms[-1]} differ in their levels of {strata}"))
    if isinstance(column, str):
        return [runs.values(column, arm, by={strata: levels}) for arm in arms]
    parts = [runs.where({strata: level}) for level in levels]
    return [np.column_stack([part._sample(column, arm).values for part in parts]) for arm in arms]
