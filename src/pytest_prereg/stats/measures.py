"""What may take the place of a column, in `runs.mean`, `runs.compare` or a test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arguments import Runs
from ..rules.arrays import all_flags
from ..rules.jackknife import Statistic
from ..rules.trace import refuse


def of(function: Callable[..., Any], *columns: str) -> Statistic:
    """A function of all an arm's selected rows, such as an AUC. It is given one array for each column.

    Its interval is the jackknife's, which leaves out one unit or cluster at a time.
    """
    if not (callable(function) and columns and all(type(column) is str for column in columns)):
        raise refuse(
            RuleError(
                "of takes a function and the columns to give it, as in stats.of(f1_score, 'label', 'guess')."
            )
        )
    return Statistic(function, columns)


def slope(column: str, *, along: str) -> Callable[[Runs, str], np.ndarray]:
    """Each unit's least-squares slope of a column along a numeric key or factor."""

    def measure(runs: Runs, arm: str) -> np.ndarray:
        levels = runs.levels(along, arm)
        if isinstance(levels[0], str):
            raise refuse(RuleError(f"a slope needs a key of numbers, and {along} holds text."))
        if len(levels) < 2:
            raise refuse(Incomplete(f"a slope needs two levels of {along}, and {arm} has one"))
        values = runs.values(column, arm, by={along: levels})
        if not np.isfinite(values).all():
            raise refuse(Incomplete(f"no slope of {column}: {arm} has an infinite value"))
        centred = np.array(levels, float) - np.array(levels, float).mean()
        # Taken from each unit's first value, so that a flat line has a slope of exactly 0.
        return (values - values[..., :1]) @ centred / (centred @ centred)

    measure.__name__ = f"slope of {column} along {along}"
    return measure


def pass_at(column: str, *, k: int) -> Callable[[Runs, str], np.ndarray]:
    """For each question, the unbiased estimate of the chance that one of `k` attempts has a 1."""
    if isinstance(k, bool) or not isinstance(k, int) or k < 1:
        raise refuse(RuleError(f"k is a whole number from 1, not {k!r:.60}."))

    def measure(runs: Runs, arm: str) -> np.ndarray:
        attempts, hits = _attempts(runs, column, arm)
        if attempts.min() < k:
            raise refuse(
                Incomplete(f"pass@{k} needs {k} attempts at each question, and {arm} has {attempts.min()}")
            )
        before = np.arange(k)  # the attempts drawn so far, which all missed
        chances_to_miss = ((attempts - hits)[..., None] - before).clip(min=0) / (attempts[..., None] - before)
        return 1 - chances_to_miss.prod(axis=-1)

    measure.__name__ = f"pass@{k} of {column}"
    return measure


def _attempts(runs: Runs, column: str, arm: str) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the number of its rows, and of those that hold a 1."""
    no_flags = Incomplete(f"pass@k needs values that are all 0 or 1, and {column} of {arm} has others")
    if runs._over is None:
        if runs._plan.seeded:
            raise refuse(RuleError("pass@k is a chance for each question. Name them with `runs.over(...)`."))
        rows = runs.rows(column, arm)
        if not all(map(all_flags, rows)):
            raise refuse(no_flags)
        return np.array([len(attempts) for attempts in rows]), np.array([attempts.sum() for attempts in rows])
    panel = runs._panel(runs._query(column, arm)._replace(whole_levels=True))
    shares = panel.values if runs._over.seeds else panel.values[0]
    if not panel.trials:
        raise refuse(no_flags)
    if panel.uneven:
        raise refuse(
            Incomplete(f"pass@k needs as many attempts at each {runs._over.key}, and those of {arm} differ")
        )
    return np.full(shares.shape, panel.trials), (shares * panel.trials).round()
