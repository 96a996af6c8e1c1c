"""What may take the place of a column, in `runs.mean`, `runs.compare` or a test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Incomplete
from ..rules.arguments import Runs, sampler_of
from ..rules.arrays import all_flags
from ..rules.jackknife import Statistic
from ..rules.trace import refuse


def of(function: Callable[..., Any], *columns: str) -> Statistic:
    """A function of all an arm's selected rows, such as an AUC, in place of a column.

    It is given one array for each column named, with the seeds pooled. Keys and factors are columns too::

        auc = stats.of(roc_auc_score, "label", "score")
        assert runs.over("question").compare(auc, "ours", "base").above(0)

    It goes into `mean`, `compare`, `ratio` and the t tests. Its interval is the jackknife's, which leaves out
    one unit or cluster at a time. So the function must be smooth, as a maximum or a quantile is not, and must
    not depend on the order of the rows. If no unit changes it, it has no interval.
    """
    if not (callable(function) and columns and all(type(column) is str for column in columns)):
        raise refuse("of takes a function and the columns to give it, as in stats.of(f1, 'label', 'guess').")
    return Statistic(function, columns)


def slope(column: str, *, along: str) -> Callable[[Runs, str], np.ndarray]:
    """Each unit's least-squares slope of a column along a numeric key or factor, in place of a column.

    This claims that the loss falls::

        assert runs.mean(stats.slope("loss", along="step"), "adam").below(0)
    """

    def measure(runs: Runs, arm: str) -> np.ndarray:
        levels = runs.levels(along, arm)
        if isinstance(levels[0], str):
            raise refuse(f"a slope needs a key of numbers, and {along} holds text.")
        if len(levels) < 2:
            raise refuse(f"a slope needs two levels of {along}, and {arm} has one", Incomplete)
        values = runs.values(column, arm, by={along: levels})
        if not np.isfinite(values).all():
            raise refuse(f"no slope of {column}: {arm} has an infinite value", Incomplete)
        centred = np.array(levels, float) - np.array(levels, float).mean()
        # Taken from each unit's first value, so that a flat line has a slope of exactly 0.
        return (values - values[..., :1]) @ centred / (centred @ centred)

    measure.__name__ = f"slope of {column} along {along}"
    return measure


def pass_at(column: str, *, k: int) -> Callable[[Runs, str], np.ndarray]:
    """For each question, the unbiased chance that one of `k` attempts has a 1, in place of a column of flags.

    Under `runs.over("question")`, a question's attempts are all its rows under every seed, and each question
    needs as many. One with an unscored attempt is left out as missing. Where the plan's items are the
    questions, they may differ in their attempts.
    """
    if isinstance(k, bool) or not isinstance(k, int) or k < 1:
        raise refuse(f"k is a whole number from 1, not {k!r:.60}.")

    def measure(runs: Runs, arm: str) -> np.ndarray:
        attempts, hits = _attempts(runs, column, arm)
        if (fewest := attempts.min()) < k:
            raise refuse(f"pass@{k} needs {k} attempts at each question, and {arm} has {fewest}", Incomplete)
        before = np.arange(k)  # the attempts drawn so far, which all missed
        chances_to_miss = ((attempts - hits)[..., None] - before).clip(min=0) / (attempts[..., None] - before)
        return 1 - chances_to_miss.prod(axis=-1)

    measure.__name__ = f"pass@{k} of {column}"
    return measure


def _attempts(runs: Runs, column: str, arm: str) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the number of its rows, and of those that hold a 1."""
    selection = sampler_of(runs, column).selection
    no_flags = f"pass@k needs values that are all 0 or 1, and {column} of {arm} has others"
    if (over := selection.over) is None:
        if selection.arrays.plan.seeded:
            raise refuse("pass@k is a chance for each question. Name them with `runs.over(...)`.")
        rows = runs.rows(column, arm)
        if not all(map(all_flags, rows)):
            raise refuse(no_flags, Incomplete)
        return np.array([len(attempts) for attempts in rows]), np.array([attempts.sum() for attempts in rows])
    shares, panel = selection.cells(selection.query(column, arm)._replace(whole_levels=True))
    if not (panel and panel.trials):
        raise refuse(no_flags, Incomplete)
    if panel.uneven:
        raise refuse(f"pass@k needs as many attempts at each {over.key}, and {arm}'s differ", Incomplete)
    return np.full(shares.shape, panel.trials), (shares * panel.trials).round()
