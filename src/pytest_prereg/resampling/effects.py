"""A true effect that the user states, put into the pilot's runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..errors import PreregError, RuleError
from ..rules.arrays import Arrays, Level, Panel, Query, Relay, table_of
from ..rules.data import Data
from .axes import Axes, by_unit
from .draws import Draws, generator
from .roster import Roster
from .simulation import Simulation


class Effect(NamedTuple):
    """The true mean of `arm` is `size`, or that much above the mean of `other`."""

    column: str
    """`column`, `table.column` or `table.column[key=level,key=level]`."""
    arm: str
    other: str | None
    size: float

    def __str__(self) -> str:
        arms = self.arm if self.other is None else f"{self.arm} - {self.other}"
        return f"{self.column}: {arms} = {self.size:g}"


def _selection(data: Data, text: str, arm: str) -> Query:
    outputs = data.plan.outputs
    columns = {column for table in outputs.values() for column in table.values}
    filters = ""
    if text.endswith("]") and text not in columns:
        text, _, filters = text[:-1].partition("[")
    pairs = [
        [side.strip() for side in pair.partition("=")[::2]] for pair in filters.split(",") if pair.strip()
    ]
    table, dot, column = text.partition(".")
    query = Query(table, (), column, arm) if dot and text not in columns else Query(None, (), text, arm)
    name = table_of(data.plan, query._replace(where=tuple((key, ()) for key, _ in pairs)))
    where: dict[str, tuple[Level, ...]] = {}
    numeric = {key for key, kind in outputs[name].keys.items() if kind == "number"}
    numeric |= {factor for factor, levels in data.plan.grid.items() if not isinstance(levels[0], str)}
    for key, level in pairs:
        try:
            where[key] = (*where.get(key, ()), float(level) if key in numeric else level)
        except ValueError:
            raise RuleError(f"{key} is a number, and {level!r} is not.") from None
    return query._replace(table=name, where=tuple(where.items()))


class _Push(NamedTuple):
    """A step of `amount` on the way from the pilot to `pushed`, in which the rows of `moved` are changed."""

    moved: Query
    pushed: Data
    amount: float
    is_chance: bool


class _Pushed(Relay):
    """`base`, plus the push's share of the difference between `real` and `pushed`.

    Given the number of an `experiment`, each single case goes all the way or stays, with that share as its
    chance. A mean over many cases still moves by the share.
    """

    def __init__(
        self, base: Arrays, push: _Push, real: Arrays, pushed: Arrays, experiment: int | None = None
    ) -> None:
        super().__init__(base)
        self._push, self._real, self._pushed, self._experiment = push, real, pushed, experiment

    def _touches(self, query: Query) -> bool:
        return (query.arm, query.column) == (self._push.moved.arm, self._push.moved.column)

    def _step(self, real: np.ndarray, pushed: np.ndarray, axis: int = 0, single: bool = True) -> np.ndarray:
        """`single` says that each place along `axis` is one case."""
        whole_way = np.subtract(pushed, real, out=np.zeros(real.shape), where=pushed != real)
        if self._experiment is None or not single:
            return self._push.amount * whole_way
        shape = (real.shape[axis], *[1] * (real.ndim - axis - 1))
        lots = generator("thrown", self._experiment, repr(self._push.moved)).random(shape)
        return whole_way * (lots < self._push.amount)

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        if not self._touches(query):
            return values
        single = len(self._push.pushed.rows(query._replace(by=()))[0]) <= values[0].size
        return values + self._step(self._real.values(query), self._pushed.values(query), single=single)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        rows = self.base.rows(query)
        if not self._touches(query):
            return rows
        real, pushed = (np.concatenate(arrays.rows(query)) for arrays in (self._real, self._pushed))
        moved = np.concatenate(rows) + self._step(real, pushed)
        return np.split(moved, np.cumsum([len(run) for run in rows])[:-1])

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        if not self._touches(query):
            return panel
        real, pushed = self._real.panel(query), self._pushed.panel(query)
        values = panel.values + self._step(real.values, pushed.values, axis=1)
        return panel._replace(values=values, trials=min(panel.trials, pushed.trials))


class _Checked:
    """An effect that the pilot can bear, with the pilot as it would be if the effect's rows were pushed."""

    def __init__(self, axes: Axes, effect: Effect) -> None:
        self.effect, self._data = effect, axes.data
        try:
            if not np.isfinite(effect.size):
                raise RuleError("its size must be a finite number.")
            if effect.arm == effect.other:
                raise RuleError("it sets an arm against itself.")
            self.moved = _selection(axes.data, effect.column, effect.arm)
            self.queries = [self.moved]
            if effect.other is not None:
                self.queries.append(self.moved._replace(arm=effect.other))
            if not all(np.isfinite(axes.data.values(query)).all() for query in self.queries):
                raise RuleError("the pilot holds +inf there, so it has no mean to move.")
        except PreregError as error:
            raise PreregError(f"cannot apply {effect}: {error}") from None
        self.is_chance = axes.holds_flags(self.moved)

    @cached_property
    def raised(self) -> Data:
        return self._data.altered(self.moved, np.ones_like if self.is_chance else lambda rows: rows + 1)

    @cached_property
    def lowered(self) -> Data:
        return self._data.altered(self.moved, np.zeros_like)

    def push(self, mean: float, target: float) -> _Push:
        """What takes the true mean of the moved rows from `mean` to `target`."""
        if not self.is_chance:
            return _Push(self.moved, self.raised, target - mean, is_chance=False)
        mean, target = np.clip([mean, target], 0, 1).tolist()
        if target > mean:
            return _Push(self.moved, self.raised, (target - mean) / (1 - mean), is_chance=True)
        return _Push(self.moved, self.lowered, (mean - target) / (mean or 1), is_chance=True)


class Stated:
    """Effects, checked against an entry's pilot. Each moves its first arm by whatever makes it true.

    A measured value is shifted before anything is resampled. A row of 0 or 1 cannot be shifted, so its chance
    moves: each case in a simulated experiment turns to 1, or to 0, with the chance that gives the stated
    mean.
    """

    def __init__(self, simulation: Simulation, effects: Sequence[Effect]) -> None:
        self._simulation, self._data = simulation, simulation.data
        # A difference is measured from where the other arm ends up, so the means come first.
        in_order = sorted(effects, key=lambda effect: effect.other is not None)
        self._checked = [_Checked(simulation.axes, effect) for effect in in_order]
        moved = self._along(self._pushes(lambda arrays, query: float(arrays.values(query).mean())))
        for checked in self._checked:
            first, *others = (float(moved.values(query).mean()) for query in checked.queries)
            target = checked.effect.size + sum(others)
            if checked.is_chance and not -1e-9 <= target <= 1 + 1e-9:
                raise PreregError(
                    f"cannot apply {checked.effect}: the rows are 0 or 1, and that would take the chance of "
                    f"a 1 in {checked.effect.arm} to {target:.3g}."
                )
            if abs(first - target) > 1e-9 * max(map(abs, [first, *others, 1e-3])):
                raise PreregError(
                    f"another effect undoes {checked.effect}. Each moves its first arm: "
                    "give an arm one effect, before any that is measured from it."
                )
        self.reaching = [checked.effect for checked in self._checked if self._reaches(checked)]
        """The effects that move something that the entry reads."""

    def _reaches(self, checked: _Checked) -> bool:
        ends = (checked.raised, checked.lowered if checked.is_chance else self._data)
        return any(
            (by_unit(ends[0], query) != by_unit(ends[1], query)).any()
            for query in self._simulation.queries
            if (query.arm, query.column) == (checked.moved.arm, checked.moved.column)
        )

    def _along(self, pushes: Iterable[_Push]) -> Arrays:
        """The pilot after some pushes."""
        moved: Arrays = self._data
        for push in pushes:
            moved = _Pushed(moved, push, self._data, push.pushed)
        return moved

    def _pushes(self, true_mean: Callable[[Arrays, Query], float]) -> list[_Push]:
        pushes: list[_Push] = []
        for checked in self._checked:
            mean, *others = (true_mean(self._along(pushes), query) for query in checked.queries)
            pushes.append(checked.push(mean, checked.effect.size + sum(others)))
        return pushes

    def _true_mean(self, axes: Axes, draws: Draws, arrays: Arrays, query: Query) -> float:
        """The mean of a selection under the first truth of `draws`, over what the entry's claim is over."""
        simulation = self._simulation
        table = table_of(self._data.plan, query)
        alike = (
            q for q in simulation.queries if (table_of(self._data.plan, q), q.column) == (table, query.column)
        )
        query = query._replace(over=next((read.over for read in alike), None))

        def weights(roster: Roster) -> np.ndarray:
            whole = bool(simulation.reason or axes.why_whole(query, roster))
            return draws.true_mean(roster, query.arm, whole=whole)

        if query.over is None:
            return float(weights(axes.seeds) @ arrays.values(query))
        panel = arrays.panel(query)
        by_level = weights(axes.seeds) @ panel.values if query.over.seeds else panel.values[0]
        return float(np.average(by_level, weights=weights(axes.roster(query)).repeat(panel.sizes)))

    def experiments(self, axes: Axes, draws: Draws, whole: bool) -> Iterator[Arrays]:
        """The experiments of `draws`, which must have one truth at most if an effect reaches the entry."""
        checked = self._checked if self.reaching else []
        pushes = self._pushes(partial(self._true_mean, axes, draws)) if checked else []
        chances = [push for push in pushes if push.is_chance]
        bases = [self._along(push for push in pushes if not push.is_chance), *(one.pushed for one in chances)]
        stated = [(query.arm, query.column) for one in checked for query in one.queries]
        batch = self._simulation.experiments(self._data, axes, draws, whole)
        batches = [replace(batch, base=base, stated=stated) for base in bases]
        for index, (real, *pushed) in enumerate(zip(*batches, strict=True), draws.start):
            arrays = real
            for push, at_the_end in zip(chances, pushed, strict=True):
                arrays = _Pushed(arrays, push, real, at_the_end, index)
            yield arrays
