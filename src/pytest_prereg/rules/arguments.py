"""The two arguments of a rule: `runs` and `params`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..errors import suggest
from .arrays import Arrays, Filters, Level, Over
from .figure import Figure
from .jackknife import Statistic
from .medians import median_of
from .selection import Sampler, Selection
from .trace import ACTIVE, refuse

By = str | Sequence[str] | Mapping[str, Iterable[Level]]
Measure = str | Callable[["Runs", str], Any]
"""A column, a statistic from `stats.of`, or a function(runs, arm) that gives one number for each unit."""


def _levels(wanted: Any) -> tuple[Level, ...]:
    # The built-in types are tried first, since a test for `Iterable` is slow.
    if type(wanted) is tuple:
        return wanted
    is_one = isinstance(wanted, (str, float, int)) or not isinstance(wanted, Iterable)
    return (wanted,) if is_one else tuple(wanted)


def _stored(column: str) -> str:
    if isinstance(column, Statistic):
        raise refuse(f"{column} has no value for one unit. Give it to `mean`, `compare` or `ratio`.")
    return column


class Runs:
    """The runs being scored, or a selection of their rows. A rule gets it as its argument `runs`.

    A unit is one of the plan's seeds or items, unless `over` says that the claim is about something else.
    Each unit counts once: its selected rows are averaged first.

    `mean`, `compare`, `ratio` and `median` give a `Figure`. Their `column` is a column's name, a statistic
    from `stats.of`, or a function(runs, arm) that returns one number for each unit, in the order of `values`.
    The factors of a grid are key columns of every table.
    """

    __slots__ = ("_selection",)

    def __init__(self, source: Arrays | Selection) -> None:
        self._selection = source if isinstance(source, Selection) else Selection(source)

    def table(self, name: str) -> Self:
        """The rows of one table.

        Without this, a column is looked for in all of them, and the one-row table wins a tie.
        """
        return type(self)(self._selection._replace(table=name))

    def where(self, keys: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """The rows whose keys or factors have these levels, as in `runs.where(step=[1900, 2000])`.

        A list allows any of its levels. Keys that are no Python names go in a mapping. A level that no row
        has, or a unit with no selected row, is an error.
        """
        added = tuple([(key, _levels(wanted)) for key, wanted in {**(keys or {}), **more}.items()])
        return type(self)(self._selection._replace(where=self._selection.where + added))

    def over(self, *keys: str, clusters: str | None = None) -> Self:
        """The same rows, for a claim about other levels of a key or factor, such as other data sets.

        Each level is a unit, and the seeds are averaged unless "seed" is named too. `clusters` is the key
        whose levels are drawn anew, each with all its units, as a passage comes with its questions::

            runs.over("data")
            runs.over("seed", "question", clusters="passage")

        Arms are compared on the levels that both have, and the others count as missing.
        """
        plan = self._selection.arrays.plan
        seed_names = (plan.unit_name, "seed" if plan.seeded else "item")
        others = [key for key in keys if key not in seed_names]
        texts = all(isinstance(key, str) for key in keys) and isinstance(clusters, str | None)
        if not (keys and texts) or len(others) > 1:
            raise refuse(
                f"over takes one key or factor, or {plan.unit_name!r} and one, as in "
                f"runs.over({plan.unit_name!r}, 'question', clusters='passage'). It got {keys!r:.60}."
            )
        if clusters is not None and (not others or clusters in (*keys, *seed_names)):
            raise refuse(
                "clusters names a second key, which groups the levels of the first, as in "
                f"runs.over('question', clusters='passage'). It got {clusters!r}."
            )
        over = Over(others[0], clusters, seeds=len(keys) > 1) if others else None
        return type(self)(self._selection._replace(over=over))

    def mean(self, column: Measure, arm: str) -> Figure:
        """The mean over an arm's units. The column's kind chooses its interval."""
        sampler = sampler_of(self, column)
        return sampler.estimate(sampler.each(arm))

    def compare(self, column: Measure, arm: str, other: str, *, paired: bool | None = None) -> Figure:
        """The mean of `arm` less the mean of `other`.

        By default its interval pairs the units that both arms have. `paired=True` also drops the other
        units, and gives it the seed band of the differences. `paired=False` pairs none: Welch's interval.
        """
        sampler = sampler_of(self, column)
        return sampler.estimate(sampler.two(arm, other, paired), paired)

    def ratio(self, column: Measure, arm: str, other: str, *, paired: bool | None = None) -> Figure:
        """The mean of `arm` over the mean of `other`. Units pair as in `compare`.

        Its interval is Fieller's, and it has none if the divisor may be zero.
        """
        sampler = sampler_of(self, column)
        top, bottom = (
            sampler.estimate([sample], None if paired else paired)
            for sample in sampler.two(arm, other, paired)
        )
        ratio = (top / bottom).named(sampler.label(f"{arm} / {other}") + (", paired" if paired else ""))
        ratio.samples = {**top.samples, **bottom.samples}
        return ratio

    def median(
        self, column: Measure, arm: str, other: str | None = None, *, paired: bool | None = None
    ) -> Figure:
        """The median over an arm's units or, with `other`, Hodges and Lehmann's estimate of its lead.

        It suits runs that sometimes collapse. The interval is exact, and at 95% one arm needs 6 units. Two
        arms that share units are paired on those alone, unless `paired=False`.
        """
        return median_of(sampler_of(self, column), arm, other, paired)

    def values(self, column: str, arm: str, *, by: By = ()) -> np.ndarray:
        """Each unit's mean over its selected rows, as a read-only array.

        Over both seeds and a key, it is seeds × levels. `by` adds an axis for each key that it names: with
        the sorted levels or, as in `by={"step": [20, 10]}`, with those given. Every unit must have each cell.
        """
        if not by:
            axes: Filters = ()
        elif isinstance(by, (dict, Mapping)):
            axes = tuple([(key, _levels(wanted)) for key, wanted in by.items()])
        else:
            keys = dict.fromkeys([by] if isinstance(by, str) else by)
            axes = tuple([(key, self.levels(key, arm)) for key in keys])
        return self._selection.cells(self._selection.query(_stored(column), arm, axes))[0]

    def rows(self, column: str, arm: str) -> Sequence[np.ndarray]:
        """For each unit, an array of its selected rows in the order of their keys. Not under `over`."""
        return self._selection.rows(_stored(column), arm)

    def units(self, arm: str) -> tuple[Any, ...]:
        """An arm's seeds or items, or the levels that the claim is over, in the order of `values`."""
        return self._selection.units(arm)

    def levels(self, key: str, arm: str) -> tuple[Level, ...]:
        """The levels that a key or factor has in the selected rows of an arm, sorted."""
        return self._selection.levels(key, arm)

    @property
    def arms(self) -> tuple[str, ...]:
        """The plan's arms, sorted."""
        return tuple(sorted(self._selection.arrays.plan.arms))


def sampler_of(runs: Runs, column: Measure) -> Sampler:
    """What a figure or a test takes its samples from."""
    if not isinstance(runs, Runs):
        raise refuse(
            "a test takes `runs`, a column and arms, as in stats.welch(runs, 'loss', 'new', 'base'). "
            "In place of the column, give a function(runs, arm) for numbers of your own."
        )
    if not (isinstance(column, str) or callable(column)):
        raise refuse(f"a column is a name, or a function(runs, arm), not {column!r:.60}.")
    return Sampler(runs._selection, column, Runs)


class Params(Mapping[str, Any]):
    """An entry's thresholds from the plan, as `params.name` or `params["name"]`.

    They are read-only, lists come as tuples, and a mapping's keys come sorted. A param named `keys`,
    `values`, `items` or `get` needs the brackets. A freeze refuses an entry with a param that no rule reads.
    """

    def __init__(self, values: Mapping[str, Any], where: str, *, nested: bool = False) -> None:
        self.__dict__["_nested"] = nested
        self.__dict__["_where"] = where
        self.__dict__["_values"] = {key: self._fixed(values[key]) for key in sorted(values)}

    def _fixed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return Params(value, self._where, nested=True)
        return tuple(map(self._fixed, value)) if isinstance(value, list) else value

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            raise refuse(f"{self._where}: there is no param {key!r}. {suggest(key, self._values)}")
        if (trace := ACTIVE.get()) and not self._nested:
            trace.params_read.add(key)
        return self._values[key]

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        return self[key]

    def __setattr__(self, key: str, value: Any) -> None:
        raise refuse(f"params are read-only: set {key!r} in the plan.")

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        if (trace := ACTIVE.get()) and not self._nested:  # though a miss may end the loop early
            trace.params_read.update(self._values)
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Params({self._values})"
