"""Holds what is missing against the claim.

A verdict is that of the rows which have values. A judge may have failed on just the harmful answers, though,
and an arm may have diverged on just the hard data sets. So the rules are called again, with the missing rows
put back at one end of their range or the other, and an entry confirms only if it holds at each.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import count
from ..plan.kinds import FLAG
from ..rules.arrays import Arrays, Panel, Query, Relay, filtered
from ..rules.clarity import is_clear
from ..rules.columns import Columns
from ..rules.data import Data, RowSet
from ..rules.jackknife import Statistic, inputs_of
from ..rules.outcome import Outcome, conclude
from ..rules.rulebook import Result, Rulebook
from ..rules.trace import counterparts

Cell = tuple[Query, tuple[int, ...]]
"""What a query gives at one combination of the levels of its `by`."""


@dataclass(frozen=True)
class Missing:
    """What an entry's arms lack of the rows that it reads."""

    rows: int
    """Rows that have no value."""
    levels: int
    """Levels that an arm lacks altogether, such as a data set on which all its runs were excluded."""
    defaulted: int
    """Rows that were given the plan's `missing` value. They count like any other."""
    holds: bool | None
    """Whether it passes, and as clearly, wherever the missing values lie. None if it misses as it is."""

    @property
    def words(self) -> str:
        parts = []
        if lacking := [count(n, noun) for n, noun in ((self.rows, "row"), (self.levels, "whole level")) if n]:
            parts.append(f"{' and '.join(lacking)} missing")
            if self.holds is not None:
                parts[0] += f", and at the worst it {'still holds' if self.holds else 'does not hold'}"
        if self.defaulted:
            parts.append(f"{count(self.defaulted, 'row')} counted at the plan's `missing` value")
        return "; ".join(parts)


class _Completion:
    """The rows that one query would read if nothing were missing. `peers` ask the same of each arm."""

    def __init__(self, data: Data, query: Query, peers: Sequence[Query]) -> None:
        self.data, self.query, self.peers = data, query, peers
        self.stored = self.columns = data.columns_of(query)
        self.spec = data.plan.outputs[self.stored.table]
        self.measured = [name for name in inputs_of(query.column) if name in self.spec.values]
        self.levels: set[tuple[str, str]] = set()
        if query.over:
            self._restore_emptied_runs()
        if query.over and not query.apart:
            self._restore_levels_of_peers()
        self.gaps = self._gaps()

    def _selected(self, columns: Columns, among: np.ndarray | None = None) -> np.ndarray:
        """Which rows the query's filters let through, with a value or without."""
        among = np.ones(len(columns.run_of_row), bool) if among is None else among
        selected = np.zeros_like(among)
        selected[columns.select("", self.query.where, self.query.by, among)[0]] = True
        return selected

    def _add(self, keys: Mapping[str, np.ndarray], named_by: Sequence[str]) -> None:
        """Gives the arm rows with these keys, as far as the query selects them."""
        query = self.query
        kept = np.ones(len(next(iter(keys.values()))), bool)
        for key, wanted in query.where + query.by:
            kept &= np.isin(keys[key], np.array(wanted, keys[key].dtype))
        if not kept.any():
            return
        keys = {key: levels[kept] for key, levels in keys.items()}
        names = zip(*(keys[key].tolist() for key in named_by), strict=True)
        self.levels |= {(query.arm, repr(name)) for name in names}
        units = self.data.units(query.arm) if query.over and query.over.seeds else self.stored.unit_of_run[:1]
        for unit in units:
            self.columns = self.columns.extended(unit, keys, self.measured)

    def _restore_emptied_runs(self) -> None:
        """Combinations of the grid in which the exclusion rules took every run. One run stands for each."""
        excluded = {excluded.key.levels for excluded in self.data.excluded(self.query.arm)}
        sources = [self.data.columns_of(peer) for peer in self.peers]
        for levels in sorted(excluded - {run.key.levels for run in self.stored.runs}):
            # Its rows would have been those of another arm there, or else those of any run.
            alike = ((c, i) for c in sources for i, run in enumerate(c.runs) if run.key.levels == levels)
            source, run = next(alike, (self.stored, 0))
            keys = {key: source.column(key)[source.run_of_row == run] for key in source.keys}
            keys |= {factor: np.full_like(keys[factor], level) for factor, level in levels}
            self._add(keys, [factor for factor, _ in levels])

    def _restore_levels_of_peers(self) -> None:
        assert self.query.over
        over = self.query.over.keys
        for peer in self.peers:
            theirs = self.data.columns_of(peer)
            if peer.arm == self.query.arm or peer.apart:
                continue
            mine, selected = self._selected(self.columns), self._selected(theirs)
            if self.columns.groups(over, mine)[0] == theirs.groups(over, selected)[0]:
                continue
            shared = np.isin(theirs.fingerprints(over), self.columns.fingerprints(over)[mine])
            # Arms with no level in common are separate samples.
            if (selected & shared).any() and len(lacking := np.flatnonzero(selected & ~shared)):
                lacking = lacking[np.unique(theirs.fingerprints(theirs.keys)[lacking], return_index=True)[1]]
                self._add({key: theirs.column(key)[lacking] for key in theirs.keys}, over)

    def _gaps(self) -> np.ndarray:
        """Which of the selected rows are missing."""
        columns, query = self.columns, self.query
        if not self.measured or not (gaps := columns.gaps(query.column)).any():
            return np.zeros(len(columns.run_of_row), bool)
        gaps = self._selected(columns, gaps)
        if self._may_be_a_log():
            prints = [
                theirs.fingerprints(theirs.keys)[~theirs.gaps(query.column)]
                for theirs in map(self.data.columns_of, self.peers)
            ]
            stored = len(self.stored.run_of_row)
            gaps[:stored] &= np.isin(self.stored.fingerprints(columns.keys), np.concatenate(prints))
        return gaps

    def _may_be_a_log(self) -> bool:
        """A log has a validation loss at only some steps. A step at which no run has one is not missing."""
        query = self.query
        kinds = [self.spec.kind_of(name) for name in self.measured]
        over_rows = query.over is not None and query.over.key in self.spec.keys
        if self.spec.rows or over_rows or any(kind and kind.is_trial for kind in kinds):
            return False
        return not isinstance(query.column, Statistic) and self.data.scale(query).kind != FLAG

    def _range_of(self, name: str) -> tuple[float, float]:
        """That of its kind or, for a number, that of the values which the entry's arms have."""
        scale = self.data.scale(self.query._replace(column=name))
        if scale.kind.is_trial and scale.declared:
            return scale.ends
        sources = map(self.data.columns_of, self.peers)
        seen = np.concatenate([columns.column(name)[self._selected(columns)] for columns in sources])
        seen = np.append(seen, scale.ends if scale.kind.is_trial else [])
        return float(np.nanmin(seen)), float(np.nanmax(seen))

    def _filled(self, side: int) -> Data:
        """With the missing rows at their lowest, or with a `side` of 1 at their highest."""
        if not self.gaps.any():
            return self.data
        ranges = {name: self._range_of(name) for name in self.measured}
        empty = {name: self.gaps & np.isnan(self.columns.column(name)) for name in self.measured}
        filled = {
            name: np.where(empty[name], ranges[name][side], self.columns.column(name)) for name in empty
        }
        if isinstance(statistic := self.query.column, Statistic):
            # A high score helps an AUC on one row and hurts it on the next, so each is tried both ways.
            inputs, selected = self.columns.parsed | filled, self._selected(self.columns)

            def value() -> float:
                return (2 * side - 1) * statistic.of([inputs[name][selected] for name in statistic.columns])

            furthest = value()
            for name, row in [(column, row) for column in empty for row in np.flatnonzero(empty[column])]:
                filled[name][row] = ranges[name][1 - side]
                if (tried := value()) > furthest:
                    furthest = tried
                else:
                    filled[name][row] = ranges[name][side]
        return self.data.with_columns(self.columns.replacing(filled))

    @cached_property
    def ends(self) -> tuple[Data, Data]:
        return self._filled(0), self._filled(1)

    @property
    def cells(self) -> list[Cell]:
        shape = [len(wanted) for _, wanted in self.query.by]
        places = np.unique(self.columns.select("", (), self.query.by, self.gaps)[1])
        every = list(np.ndindex(*shape))
        return [(self.query, every[place]) for place in places]

    def stored_rows(self, marked: np.ndarray) -> set[tuple[str, str, int]]:
        rows = np.flatnonzero(marked[: len(self.stored.run_of_row)])
        return {(self.stored.table, self.query.arm, row) for row in rows.tolist()}

    @property
    def defaulted(self) -> set[tuple[str, str, int]]:
        marks = [self.stored.defaulted[name] for name in self.measured if name in self.stored.defaulted]
        return self.stored_rows(self._selected(self.stored, np.any(marks, axis=0))) if marks else set()


class _Refilled(Relay):
    """The runs with every missing row put back: at its highest in the `raised` cells, else at its lowest."""

    def __init__(self, data: Data, completions: Mapping[Query, _Completion], raised: frozenset[Cell]) -> None:
        super().__init__(data)
        self._completions, self._raised = completions, raised

    def _ends(self, query: Query) -> tuple[Arrays, Arrays]:
        completion = self._completions.get(query)
        return completion.ends if completion else (self.base, self.base)

    def _mixed(self, query: Query, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
        raised = np.zeros([len(wanted) for _, wanted in query.by], bool)
        for place in (place for asked, place in self._raised if asked == query):
            raised[place] = True
        return np.where(raised, highest, lowest)

    def values(self, query: Query) -> np.ndarray:
        return self._mixed(query, *(end.values(query) for end in self._ends(query)))

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return self._ends(query)[(query, ()) in self._raised].rows(query)

    def panel(self, query: Query) -> Panel:
        lowest, highest = (end.panel(query) for end in self._ends(query))
        return lowest._replace(values=self._mixed(query, lowest.values, highest.values))

    def line_up(self, queries: tuple[Query, ...]) -> bool:
        return True  # nothing is left out


def _extremes(
    cells: Sequence[Cell], call: Callable[[frozenset[Cell]], list[Result]]
) -> Iterator[frozenset[Cell]]:
    """The ways to raise some cells that take each comparison's figure furthest down, and furthest up."""
    every, lowest = frozenset(cells), call(frozenset())
    helping: dict[object, set[Cell]] = defaultdict(set)
    yield from (frozenset(), every)
    for cell in cells:
        yield frozenset([cell])
        for before, after in zip(lowest, call(frozenset([cell])), strict=True):
            for check, moved in counterparts(before.trace.checks, after.trace.checks).items():
                if check.figure is not None and moved.value - moved.bound > check.value - check.bound:
                    helping[check].add(cell)
    for raised in helping.values():
        yield from (frozenset(raised), every - raised)


def missing_of(rules: Rulebook, name: str, data: Data, outcome: Outcome) -> Missing | None:
    """None if the entry has no verdict, or lacks nothing."""
    if not outcome.reached:
        return None
    asked = [query for result in outcome.results for query in result.trace.queries]
    peers: dict[Query, list[Query]] = defaultdict(list)
    queries = list(dict.fromkeys(query._replace(alongside=()) for query in asked))
    for query in queries:
        peers[query._replace(arm="")].append(query)
    completions = {query: _Completion(data, query, peers[query._replace(arm="")]) for query in queries}
    rows = set().union(*(one.stored_rows(one.gaps) for one in completions.values()))
    levels = set().union(*(one.levels for one in completions.values()))
    if not (rows or levels):  # a function's selections may differ in levels that no arm could supply
        for query in (query for query in asked if query.over and query.alongside):
            lost = set(data.panel(query._replace(alongside=())).levels) - set(data.panel(query).levels)
            levels |= {(query.arm, repr(level)) for level in lost}
    defaulted = set().union(*(one.defaulted for one in completions.values()))
    if not (rows or levels or defaulted):
        return None
    if outcome.missed or not (rows or levels):
        return Missing(len(rows), len(levels), len(defaulted), None if outcome.missed else True)

    clear = [place for place, result in enumerate(outcome.results) if is_clear(rules, result, data)]

    def call(raised: frozenset[Cell]) -> list[Result]:
        return rules.evaluate(name, _Refilled(data, completions, raised), lenient=True)

    def holds(raised: frozenset[Cell]) -> bool:
        arrays = _Refilled(data, completions, raised)
        again = conclude(rules.snapshot.plan.hypotheses[name], rules.evaluate(name, arrays))
        if str(again) != str(outcome) or again.missed:
            return False
        return all(is_clear(rules, again.results[place], arrays) for place in clear)

    cells = [cell for completion in completions.values() for cell in completion.cells]
    return Missing(len(rows), len(levels), len(defaulted), all(map(holds, _extremes(cells, call))))


def uneven_rows(data: Data, outcome: Outcome) -> list[str]:
    """Remarks on means that are not over the same rows. They change no verdict.

    A run that lacks the hard questions, or its last steps, has a mean that is not like the others'.
    """
    by_criterion = [dict.fromkeys(result.trace.averaged) for result in outcome.results]
    unscored = {  # the count of missing rows tells of these already
        (query.table, query.column)
        for query in set().union(*by_criterion)
        if data.columns_of(query).gaps(query.column).any() and data.scale(query).kind.is_trial
    }
    remarks = []
    for queries in by_criterion:
        scored = [query for query in queries if (query.table, query.column) not in unscored]
        for query, how in _unevenness(data, scored):
            column = filtered(query.column, query.where)
            remarks.append(f"its means of {column} are not over the same rows: {how}")
    return list(dict.fromkeys(remarks))


def _unevenness(data: Data, queries: list[Query]) -> Iterator[tuple[Query, str]]:
    row_sets: dict[tuple[Query, object], set[RowSet]] = defaultdict(set)
    for query in queries:
        for rows in data.row_sets(query):
            row_sets[query._replace(arm=""), rows.place].add(rows)
    widest: dict[Query, tuple[int, ...]] = {}
    for (query, _), distinct in row_sets.items():
        if len(sizes := [rows.size for rows in distinct]) > 1:
            widest[query] = max(widest.get(query, ()), (max(sizes) - min(sizes), min(sizes), max(sizes)))
    for query, (gap, fewest, most) in widest.items():
        where = f"at one level of {query.over.key}, " if query.over else ""
        how = f"{where}one {data.plan.unit_name} has {fewest:,} and another {most:,}"
        yield query, how if gap else "their keys differ"
    # Where seeds are averaged, a question that timed out under some is left to those that answered it.
    for query in queries:
        if not query.over or query.over.seeds or query.over.key in data.plan.grid:
            continue
        if not data.row_sets(query) and not data.excluded(query.arm) and data.panel(query).uneven:
            yield query, f"some runs of {query.arm} lack a {query.over.key} that others have"
