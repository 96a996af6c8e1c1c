"""The two arguments of a rule: `runs` and `params`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..errors import PreregError, RuleError, listing, suggest
from ..plan.schema import Unit
from .arrays import Arrays, Filters, Level, Query, filtered
from .figure import Figure, rounding
from .trace import ACTIVE, refuse

By = str | Sequence[str] | Mapping[str, Iterable[Level]]
_Answer = TypeVar("_Answer")


def _mean(values: np.ndarray) -> tuple[float, float]:
    """A mean, and the most that rounding can have moved it."""
    numbers = values.tolist()
    return math.fsum(numbers) / len(numbers), rounding(max(map(abs, numbers)))


def _levels(wanted: Any) -> tuple[Level, ...]:
    return (wanted,) if isinstance(wanted, str) or not isinstance(wanted, Iterable) else tuple(wanted)


def _places(units: Iterable[Unit]) -> dict[tuple[Unit, int], int]:
    """Where each unit stands. A resample may hold a unit twice, and then it makes two pairs."""
    seen: dict[Unit, int] = {}
    places = {}
    for place, unit in enumerate(units):
        seen[unit] = seen.get(unit, 0) + 1
        places[unit, seen[unit]] = place
    return places


class Runs:
    """The runs being scored, or a selection of their rows. A unit counts once, however many rows it has."""

    __slots__ = ("_source", "_table", "_where")

    def __init__(self, source: Arrays, table: str | None = None, where: Filters = ()) -> None:
        self._source, self._table, self._where = source, table, where

    def table(self, name: str) -> "Runs":
        """One table. Without this, a column is looked for in all of them."""
        return Runs(self._source, name, self._where)

    def where(self, keys: Mapping[str, Any] | None = None, /, **more: Any) -> "Runs":
        """The rows whose keys have these values. A list allows any of its values."""
        added = tuple((key, _levels(wanted)) for key, wanted in {**(keys or {}), **more}.items())
        return Runs(self._source, self._table, self._where + added)

    @property
    def arms(self) -> tuple[str, ...]:
        """The plan's arms, sorted."""
        return tuple(sorted(self._source.plan.arms))

    def _ask(self, question: Callable[[Any], _Answer], about: Any, arm: str) -> _Answer:
        if trace := ACTIVE.get():
            trace.arms.add(arm)
        try:
            return question(about)
        except PreregError as error:
            raise refuse(error) from None

    def units(self, arm: str) -> tuple[Unit, ...]:
        """An arm's seeds or items, in the order in which `values` and `rows` give them."""
        return self._ask(self._source.units, arm, arm)

    def levels(self, key: str, arm: str) -> tuple[Level, ...]:
        """The values that a key takes in the selected rows of an arm, sorted."""
        return self._ask(self._source.levels, Query(self._table, self._where, key, arm), arm)

    def values(self, column: str, arm: str, *, by: By = ()) -> np.ndarray:
        """Each unit's mean over its selected rows.

        `by` adds an axis for each key that it names: with the sorted levels or, as a mapping, with those
        given, in their order. Every unit must have every cell.
        """
        if isinstance(by, Mapping):
            axes = tuple((key, _levels(wanted)) for key, wanted in by.items())
        else:
            axes = tuple((key, self.levels(key, arm)) for key in ([by] if isinstance(by, str) else by))
        return self._ask(self._source.values, Query(self._table, self._where, column, arm, axes), arm)

    def rows(self, column: str, arm: str) -> Sequence[np.ndarray]:
        """For each unit, an array of its selected rows, in the order of their keys."""
        return self._ask(self._source.rows, Query(self._table, self._where, column, arm), arm)

    def _label(self, column: str, arms: str) -> str:
        return f"{filtered(column, self._where)}: {arms}"

    def _band(self, samples: Mapping[str, np.ndarray]) -> float | str:
        """2σ·√(Σ 1/n), with σ² pooled over the samples by their degrees of freedom."""
        squares, freedom, weight = 0.0, 0, 0.0
        for name, values in samples.items():
            if len(values) < 2:
                return f"{name} has one {self._source.plan.unit_name}"
            if (mean := _mean(values)[0]) == math.inf:
                return f"{name} has an infinite value"
            deviations = values - mean
            squares += float(deviations @ deviations)
            freedom += len(values) - 1
            weight += 1 / len(values)
        return 2 * math.sqrt(squares / freedom * weight)

    def mean(self, column: str, arm: str) -> Figure:
        """The mean over an arm's units. Its band is 2σ/√n."""
        samples = {arm: self.values(column, arm)}
        mean, slack = _mean(samples[arm])
        return Figure(
            self._label(column, arm), mean, band=lambda: self._band(samples), slack=slack, samples=samples
        )

    def _two(self, column: str, arm: str, other: str) -> dict[str, np.ndarray]:
        if arm == other:
            raise refuse(RuleError(f"{arm!r} is set against itself, which can show nothing."))
        return {arm: self.values(column, arm), other: self.values(column, other)}

    def compare(self, column: str, arm: str, other: str, *, paired: bool = False) -> Figure:
        """The mean of `arm` less the mean of `other`, with their seed band.

        Paired, it is the mean of the differences on the units that both have, with the band of that mean.
        """
        samples = spread = self._two(column, arm, other)
        label = self._label(column, f"{arm} - {other}") + ", paired" * paired
        if paired:
            samples = self._shared(samples)
            with np.errstate(invalid="ignore"):
                spread = {"the pairing": samples[arm] - samples[other]}
        (a, a_slack), (b, b_slack) = map(_mean, samples.values())
        return Figure(label, a - b, band=lambda: self._band(spread), slack=a_slack + b_slack, samples=samples)

    def _shared(self, samples: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        places = {arm: _places(self.units(arm)) for arm in samples}
        first, second = places.values()
        if not (shared := [unit for unit in first if unit in second]):
            raise refuse(
                RuleError(f"{listing(samples)} have no {self._source.plan.unit_name} in common to pair.")
            )
        return {arm: values[[places[arm][unit] for unit in shared]] for arm, values in samples.items()}

    def ratio(self, column: str, arm: str, other: str) -> Figure:
        """The mean of `arm` over the mean of `other`."""
        samples = self._two(column, arm, other)
        ratio = self.mean(column, arm) / self.mean(column, other)
        return Figure(
            self._label(column, f"{arm} / {other}"), ratio.value, slack=ratio.slack, samples=samples
        )


class Params(Mapping[str, Any]):
    """An entry's params, by attribute or by key, and read-only. Lists come as tuples; keys come sorted."""

    def __init__(self, values: Mapping[str, Any], where: str) -> None:
        self.__dict__["_where"] = where
        self.__dict__["_values"] = {key: self._fixed(values[key]) for key in sorted(values)}

    def _fixed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return Params(value, self._where)
        return tuple(map(self._fixed, value)) if isinstance(value, list) else value

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            raise refuse(RuleError(f"{self._where}: there is no param {key!r}. {suggest(key, self._values)}"))
        return self._values[key]

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        return self[key]

    def __setattr__(self, key: str, value: Any) -> None:
        raise refuse(RuleError(f"params are read-only: set {key!r} in the plan."))

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Params({self._values})"
