"""Experiments of made-up numbers, in the shape of a plan's runs. Rules are tried on them before a freeze."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..errors import PreregError, RuleError, suggest
from ..plan.kinds import CONSTANT, FLAG, NUMBER, TIME, Kind
from ..plan.schema import CONFIRMATORY, StudyPlan, Unit
from ..rules.arrays import MANY_TRIALS, Filters, Level, Over, Panel, Query, Scale, require_arm, table_of
from ..rules.data import Data
from ..rules.jackknife import Statistic, pseudo_values

LEVELS, LEVELS_WITHIN = 20, 10
"""Of a key that the plan does not count: if a rule goes through its levels, and if it only averages them."""
MOST_CELLS, MOST_JACKKNIFED = 100_000, 40
"""Limits on an arm's rows, and on the levels that a statistic leaves out in turn, so that draws are quick."""
EFFECT = 0.5
"""The spread of the luck that a run, a level or a cluster gives all its rows, beside a row's own of 1."""
USUAL = 0.73
"""The mean of a number. Like an accuracy it can be taken from 1, and no round baseline cancels it."""
VARIATION = 0.03
"""The spread of a time, as a share of its mean."""
NEGLIGIBLE = 1e-8
CELLS = 2000
"""Drawing so many is as much work as answering one query."""
UNIT = ""
"""Stands for the plan's seeds or items, among the keys of an effect."""
Effects = frozenset[tuple[str, ...]]


def effects_of(over: Over | None) -> Effects:
    """The things that a claim takes for a sample, each of which has luck of its own."""
    if over is None:
        return frozenset({(UNIT,)})
    return frozenset({over.keys, over.keys[:1], *[(UNIT,)] * over.seeds})


class Layout:
    """The rows of a made-up run. A plan does not list a key's levels, so they follow from what is asked.

    A key has the levels that the rules name. If they also take it whole, it has those of `pilot`, or further
    ones that are made up, as many as the table's `rows` call for.
    """

    def __init__(self, plan: StudyPlan, pilot: Data | None = None) -> None:
        self.plan, self.units, self._pilot = plan, plan.units_of(CONFIRMATORY), pilot
        self._named: dict[tuple[str, str], set[Level]] = defaultdict(set)
        self._open: dict[tuple[str, str], int] = {}
        self._nested: set[tuple[str, str]] = set()
        self._jackknifed: set[str] = set()
        self.partners: dict[tuple[str, str], str] = {}
        """For a statistic of two columns, such as an AUC: by the table and the second, the first."""
        self._tables: dict[Query, str] = {}
        self._levels: dict[str, dict[str, tuple[Level, ...]]] = {}

    def table_for(self, query: Query) -> str:
        """The table that a query reads, which from now on has the rows that it asks for."""
        if query not in self._tables:
            table = table_of(self.plan, query, keys=True)
            self._note(table, query)
            self._tables[query] = table
            self._levels.pop(table, None)
        return self._tables[query]

    def _note(self, table: str, query: Query) -> None:
        kinds = self.plan.outputs[table].keys
        for key, wanted in query.where + query.by:
            for level in wanted:
                known = self.plan.grid.get(key, ())
                if level not in known if known else isinstance(level, str) != (kinds[key] == "text"):
                    raise RuleError(f"no row of {table!r} has {key} = {level!r}. {suggest(level, known)}")
                self._named[table, key].add(level if isinstance(level, str) else float(level))
        listed = (query.column, *(query.over.keys if query.over else ()))
        for key in kinds.keys() - dict(query.where + query.by).keys():
            size = LEVELS if key in listed else LEVELS_WITHIN
            self._open[table, key] = max(size, self._open.get((table, key), 0))
        if query.over and query.over.clusters:
            self._nested.add((table, query.over.key))
        if isinstance(query.column, Statistic):
            self._jackknifed.add(table)
            first, *others = (name for name in query.column.columns if name not in (*kinds, *self.plan.grid))
            self.partners |= {(table, other): first for other in others}

    def levels(self, table: str) -> dict[str, tuple[Level, ...]]:
        """By factor and key. A run has a row for each combination."""
        if table not in self._levels:
            levels = {key: self._named[table, key].copy() for key in self.plan.outputs[table].keys}
            for key, size in self._sizes(table, {key: len(named) for key, named in levels.items()}).items():
                for level in [*self._of_pilot(table, key), *self._invented(table, key, size)]:
                    if len(levels[key]) < size:
                        levels[key].add(level)
            levels = {factor: set(grid) for factor, grid in self.plan.grid.items()} | levels
            self._levels[table] = {key: tuple(sorted(found)) for key, found in levels.items()}
        return self._levels[table]

    def _of_pilot(self, table: str, key: str) -> tuple[Level, ...]:
        if self._pilot and (table, key) not in self._nested:
            for arm in self.plan.arms:
                with suppress(PreregError):
                    return self._pilot.levels(Query(table, (), key, arm))
        return ()

    def _invented(self, table: str, key: str, size: int) -> list[Level]:
        is_text = self.plan.outputs[table].keys[key] == "text"
        return [f"{key} {number:05}" if is_text else float(number) for number in range(1, size + 1)]

    def _sizes(self, table: str, sizes: dict[str, int]) -> dict[str, int]:
        named = {key: max(size, 2) for key, size in sizes.items()}
        if not (free := [key for key in sizes if (table, key) in self._open]):
            return sizes
        for key in free:
            usual = LEVELS_WITHIN if (table, key) in self._nested else self._open[table, key]
            sizes[key] = max(sizes[key], len(self._of_pilot(table, key)) or usual)
        if rows := self.plan.outputs[table].rows:
            main = max(free, key=lambda key: ((table, key) not in self._nested, self._open[table, key]))
            others = math.prod(size for key, size in sizes.items() if key != main)
            sizes[main] = max(named[main], rows // others)
        if table in self._jackknifed:
            sizes |= {key: min(sizes[key], max(named[key], MOST_JACKKNIFED)) for key in free}
        runs = max(map(len, self.units.values())) * math.prod(map(len, self.plan.grid.values()))
        while runs * math.prod(sizes.values()) > MOST_CELLS and any(sizes[key] > named[key] for key in free):
            key = max((key for key in free if sizes[key] > named[key]), key=sizes.__getitem__)
            sizes[key] = max(named[key], sizes[key] // 2)
        return sizes


class Move(NamedTuple):
    """A change in the true mean of some rows.

    `amount` is added to a number, to the logarithm of a time, and to the log odds of a flag or grade.
    """

    table: str
    column: str
    arms: frozenset[str]
    where: Filters = ()
    amount: float = 0.0
    partner: str = ""
    """With one, the mean stays, and `amount` is added to Fisher's z of the correlation with that column."""


class Truth(NamedTuple):
    """What an experiment is drawn from. But for `moves`, the arms are exchangeable.

    A number or a time has the mean `USUAL`, and a flag or a grade the middle of its range.
    """

    spread: float = 0.07
    """Of a number."""
    undeclared: Kind = NUMBER
    """What a column is taken for if the plan does not say."""
    infinite: bool = False
    """Whether half of the units hold +inf, in the columns where the plan allows it."""
    effects: Effects = frozenset()
    moves: tuple[Move, ...] = ()
    noiseless: bool = False
    """Whether each row lies so near its true mean that a rule's verdict is the truth of its claim."""
    repeats: int = 1
    """So many times the planned seeds or items."""

    def kind_of(self, plan: StudyPlan, table: str, column: str) -> Kind:
        return plan.outputs[table].kind_of(column) or self.undeclared

    def moved(self, move: Move, amount: float) -> "Truth":
        return self._replace(moves=(*self.moves, move._replace(amount=amount))) if amount else self


class MadeUp:
    """One experiment. Every answer is cut from the same rows, so a rule that picks among them shows it."""

    def __init__(self, layout: Layout, truth: Truth, draw: int) -> None:
        self.plan, self._layout, self._truth, self._draw = layout.plan, layout, truth, draw
        self.asked: Counter[Query] = Counter()
        """The queries of value columns, each with its table."""
        self.work = 1.0
        """What it has cost, in queries. Unlike a time, that is the same on every machine."""
        self._cells: dict[tuple[object, ...], np.ndarray] = {}

    def units(self, arm: str) -> tuple[Unit, ...]:
        require_arm(self.plan.arms, arm)
        units = self._layout.units[arm]
        return units if self._truth.repeats == 1 else tuple(range(len(units) * self._truth.repeats))

    def _noise(self, name: tuple[str, ...], keys: list[str], shape: tuple[int, ...]) -> np.ndarray:
        """Standard normal numbers, of which those in one run, level or cluster share some luck."""
        random = np.random.default_rng([self._draw, zlib.crc32(ascii(name).encode())])
        effects = [effect for effect in sorted(self._truth.effects) if set(effect) <= set(keys)]
        noise = random.standard_normal(shape)
        for effect in effects:
            noise += EFFECT * random.standard_normal(np.where([key in effect for key in keys], shape, 1))
        return noise / math.sqrt(1 + len(effects) * EFFECT**2)

    def _column(self, table: str, column: str, arm: str) -> np.ndarray:
        """An axis for the arm's units, and one for each factor and key."""
        levels, truth = self._layout.levels(table), self._truth
        shape = (len(self.units(arm)), *map(len, levels.values()))
        if column in levels:
            sizes = [size if key == column else 1 for key, size in zip(levels, shape[1:], strict=True)]
            return np.broadcast_to(np.reshape(levels[column], sizes), shape)
        if (name := (table, column, arm, shape)) in self._cells:
            return self._cells[name]
        shifts, z = np.zeros(shape[1:]), 0.0
        for move in truth.moves:
            if (move.table, move.column) != (table, column) or arm not in move.arms:
                continue
            if move.partner:
                z += move.amount
            else:
                shifts[np.ix_(*_places(levels, move.where)) if move.where else ...] += move.amount
        noise = self._noise((table, column, arm), [UNIT, *levels], shape)
        if z:
            other = self._noise((table, self._layout.partners[table, column], arm), [UNIT, *levels], shape)
            noise = math.tanh(z) * other + noise / math.cosh(z)
        cells = self._cells[name] = _values(truth.kind_of(self.plan, table, column), truth, shifts, noise)
        if truth.infinite and column in self.plan.outputs[table].infinite:
            cells[noise.reshape(len(noise), -1)[:, 0] > 0] = np.inf
        return cells

    def _selected(self, query: Query, column: str, first: Sequence[str] = ()) -> np.ndarray:
        """An axis for the units, one for each key in `first` and in `query.by`, and one for the rows left."""
        table = self._layout.table_for(query)
        levels, cells = self._layout.levels(table), self._column(table, column, query.arm)
        self.work += 1 + cells.size / CELLS
        if column not in levels:
            self.asked[query._replace(table=table, column=column)] += 1
        if query.where or query.by:
            cells = cells[np.ix_(range(len(cells)), *_places(levels, query.where + query.by))]
        axes = [1 + list(levels).index(key) for key in (*first, *dict(query.by))]
        cells = cells.transpose(0, *axes, *(axis for axis in range(1, cells.ndim) if axis not in axes))
        return cells.reshape(*cells.shape[: 1 + len(axes)], -1)

    def _jackknifed(self, query: Query, first: Sequence[str], sizes: np.ndarray | None) -> np.ndarray:
        """A statistic's pseudo-values: for the units or, with `first`, for the levels of those keys."""
        assert isinstance(query.column, Statistic)
        inputs = [self._selected(query, name, first) for name in query.column.columns]
        inputs = [np.moveaxis(cells, 0, -1) for cells in inputs] if first else inputs
        units = math.prod(inputs[0].shape[: len(first) or 1])
        self.work += units
        unit_of_row = np.arange(units).repeat(inputs[0].size // units)
        return pseudo_values(query.column, query.arm, [cells.ravel() for cells in inputs], unit_of_row, sizes)

    def values(self, query: Query) -> np.ndarray:
        if isinstance(query.column, Statistic):
            return self._jackknifed(query, (), None)
        table_of(self.plan, query)  # refuses a key
        return self._selected(query, query.column).mean(axis=-1)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return list(self._selected(query, query.column))

    def levels(self, query: Query) -> tuple[Level, ...]:
        table = table_of(self.plan, query, keys=True, values=False)
        self._layout.table_for(query._replace(table=table))
        return self._chosen(table, query, query.column)

    def _chosen(self, table: str, query: Query, key: str) -> tuple[Level, ...]:
        levels = self._layout.levels(table)
        return tuple(levels[key][place] for place in _places(levels, query.where)[list(levels).index(key)])

    def panel(self, query: Query) -> Panel:
        over = query.over
        assert over
        table = self._layout.table_for(query._replace(table=table_of(self.plan, query)))
        clusters, levels = (self._chosen(table, query, key) for key in (over.keys[0], over.key))
        sizes = np.full(len(clusters), len(levels) if over.clusters else 1)
        seeds = self.units(query.arm) if over.seeds else ()
        trials = 0
        if isinstance(query.column, Statistic):
            values = self._jackknifed(query, over.keys, sizes)[None]
            if over.seeds:
                of_seeds = self._jackknifed(query, (), None)
                values = values + (of_seeds - of_seeds.mean())[:, None]
        else:
            cells = self._selected(query, query.column, over.keys)
            along_by = cells.shape[1 + len(over.keys) : -1]
            values = cells.mean(axis=-1).reshape(len(cells), sizes.sum(), *along_by)
            values = values if over.seeds else values.mean(axis=0, keepdims=True)
            if self.scale(query).kind == FLAG:
                trials = cells.size // values.size
        levels = levels * len(clusters) if over.clusters else levels
        return Panel(values, seeds, levels, clusters, sizes, trials)

    def scale(self, query: Query) -> Scale:
        table, over = self._layout.table_for(query), query.over
        if isinstance(query.column, Statistic):
            return Scale(NUMBER)
        kind = self._truth.kind_of(self.plan, table, query.column)
        declared = self.plan.outputs[table].kind_of(query.column) is not None
        if not kind.is_trial or self._truth.noiseless:
            return Scale(CONSTANT if kind == CONSTANT else NUMBER, declared)
        seeds, *_, rows = self._selected(query, query.column, over.keys if over else ()).shape
        whole_runs = self.plan.seeded and (over is None or over.key in self.plan.grid)
        of_unit = rows * seeds if over else rows
        return Scale(kind, declared, of_unit == 1, of_unit if whole_runs and rows >= MANY_TRIALS else 1)

    def line_up(self, queries: tuple[Query, ...]) -> bool:
        return True


def _places(levels: dict[str, tuple[Level, ...]], filters: Filters) -> list[list[int]]:
    """For each key, the places of the levels that the filters leave. The last filter gives their order."""
    places = {key: list(range(len(of_key))) for key, of_key in levels.items()}
    for key, wanted in filters:
        left = {levels[key][place]: place for place in places[key]}
        places[key] = [left[level] for level in wanted if level in left]
        if not places[key] or len(set(wanted)) < len(wanted):
            raise RuleError(f"the levels asked of {key} must be distinct, and one at least: {wanted!r:.80}.")
    return list(places.values())


def _values(kind: Kind, truth: Truth, shifts: np.ndarray, noise: np.ndarray) -> np.ndarray:
    if kind == TIME:
        return USUAL * np.exp(shifts + (NEGLIGIBLE if truth.noiseless else VARIATION) * noise)
    if not kind.is_trial:
        spread = 0 if kind == CONSTANT else NEGLIGIBLE if truth.noiseless else truth.spread
        return USUAL + shifts + spread * (1 + abs(shifts) / 100) * noise  # so that rounding leaves some
    from scipy.special import erf, expit, ndtri

    share = expit(shifts)
    if truth.noiseless:
        outcomes = share + NEGLIGIBLE * noise
    elif kind == FLAG:
        outcomes = noise < ndtri(share)
    else:  # evenly on both sides, so that the median is the mean
        outcomes = share + np.minimum(share, 1 - share) * erf(noise / math.sqrt(2))
    return kind.lowest + (kind.highest - kind.lowest) * np.asarray(outcomes, float)
