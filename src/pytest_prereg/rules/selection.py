"""Makes samples, and the figures of their means, from the rows that a rule has selected.

`Runs` is what a rule sees of a `Selection`. Its figures, and the methods of `stats`, come from a `Sampler`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import Incomplete, PreregError, Undefined
from ..plan.kinds import CONSTANT, FLAG, GRADE, Kind, guess_kind
from .arrays import (
    Arrays,
    Filters,
    Level,
    Over,
    Panel,
    Query,
    Scale,
    Shift,
    Shifted,
    all_flags,
    filtered,
    table_of,
)
from .figure import Figure
from .intervals import Basis, Linear, Term
from .sample import Origin, Sample
from .ties import MOST_SLACK
from .trace import ACTIVE, Trace, refuse

MOST_FLIPPED = 8
"""Of the queries that a function asks: so many are each set against all the others, to find its range."""
_Answer = TypeVar("_Answer")
_Function = Callable[[Arrays], Any]
"""A rule's function of one arm, as it is called on any arrays."""


def _ask(question: Callable[[Any], _Answer], about: Any) -> _Answer:
    """Put a question to the arrays. If they refuse it, that stands even if the rule catches the error."""
    try:
        return question(about)
    except PreregError as error:
        raise refuse(error) from None


class Selection(NamedTuple):
    """Some rows of the runs, and what a claim about them is over."""

    arrays: Arrays
    trace: Trace | None = None
    """Notes what is read, from whichever thread."""
    table: str | None = None
    where: Filters = ()
    over: Over | None = None
    alongside: tuple[Query, ...] = ()
    apart: bool = False
    read: dict[Query, Panel | None] | None = None
    """Within a rule's function: its queries of value columns. Their panels tell the units of its numbers."""

    def _reading(self, *arms: str) -> Trace:
        """The rule's trace, in which these arms are now noted as read."""
        trace = ACTIVE.get() or self.trace or Trace()
        trace.arms.update(arms)
        return trace

    def query(self, column: str, arm: str, by: Filters = ()) -> Query:
        apart = self.apart and self.over is not None
        return Query(self.table, self.where, column, arm, by, self.over, self.alongside, apart)

    def cells(self, query: Query) -> tuple[np.ndarray, Panel | None]:
        """Each unit's mean and, in a claim over a key, the panel that they come from."""
        if self.over and (clash := [key for key, _ in query.by if key in self.over.keys]):
            raise refuse(f"the claim is over {clash[0]}, so that cannot be held fixed as well.")
        self._reading(query.arm).averaged.append(query)
        if self.over is None:
            cells, panel = _ask(self.arrays.values, query), None
        else:
            panel = _ask(self.arrays.panel, query)
            cells = panel.values if self.over.seeds else panel.values[0]
        if self.read is not None:
            self.read[query] = panel
        return cells, panel

    def rows(self, column: str, arm: str) -> Sequence[np.ndarray]:
        if self.over:
            raise refuse(f"there are no rows over {self.over.key}. Use `values`, with `by`.")
        query = Query(self.table, self.where, column, arm)
        self._reading(arm).listed.append(query)
        if self.read is not None and self.arrays.plan.tables_with(column, None):
            self.read[query] = None
        return _ask(self.arrays.rows, query)

    def levels(self, key: str, arm: str) -> tuple[Level, ...]:
        query = Query(self.table, self.where, key, arm)
        self._reading(arm).keys_listed.append(query)
        return _ask(self.arrays.levels, query)

    def units(self, arm: str) -> tuple[Any, ...]:
        trace = self._reading(arm)
        if self.over is None:
            return _ask(self.arrays.units, arm)
        plan, query = self.arrays.plan, Query(self.table, self.where, self.over.key, arm, over=self.over)
        table = _ask(partial(table_of, plan, keys=True, values=False), query)
        query = self.query(plan.outputs[table].values_of(arm)[0], arm)._replace(table=table)
        trace.averaged.append(query)
        return _ask(self.arrays.panel, query).levels

    def lines_up(self, queries: tuple[Query, ...]) -> bool:
        self._reading(*[query.arm for query in queries])
        return _ask(self.arrays.line_up, queries)


class Sampler:
    """Takes samples of one column or function from a selection."""

    def __init__(
        self, selection: Selection, measure: str | Callable[..., Any], as_runs: Callable[[Selection], Any]
    ) -> None:
        """`as_runs` gives what a function is called with."""
        self.selection, self.measure, self._as_runs = selection, measure, as_runs
        name = measure if isinstance(measure, str) else getattr(measure, "__name__", "<lambda>")
        self.name = "derived value" if name == "<lambda>" else name

    def two(self, arm: str, other: str, paired: bool | None) -> Sequence[Sample]:
        """If they are `paired`, of only the units that both arms have."""
        if arm == other:
            raise refuse(f"{arm!r} is set against itself, which can show nothing.")
        if paired is not None and not paired:
            return self.each(arm, apart=True) + self.each(other, apart=True)
        first, second = self.each(arm, other)
        if (shared := first.shared_with(second) if paired else (first, second)) is None:
            noun = f"{first.noun} or no {first.unit_name}" if first.crossed else first.noun
            raise refuse(f"{arm}, {other} have no {noun} in common to pair.")
        return shared

    def each(self, *arms: str, apart: bool = False) -> list[Sample]:
        """A sample of each arm, from the rows that all of them have."""
        if not isinstance(column := self.measure, str):
            return self._of_function(arms, apart)
        rows = self.selection if apart == self.selection.apart else self.selection._replace(apart=apart)
        if len(arms) > 1 and not rows.alongside:  # within a function, that may be settled already
            together = tuple([rows.query(column, arm) for arm in sorted(arms)])
            rows = rows if rows.lines_up(together) else rows._replace(alongside=together)
        queries = [rows.query(column, arm) for arm in arms]
        return [self._sample(one.arm, *rows.cells(one), partial(rows.arrays.scale, one)) for one in queries]

    def _sample(self, arm: str, cells: np.ndarray, panel: Panel | None, scale: Callable[[], Scale]) -> Sample:
        rows, origin = self.selection, Origin(self.measure, self.selection.where)
        units = panel.levels if panel else rows.units(arm)
        return Sample(arm, cells, units, rows.arrays.plan.unit_name, rows.over, panel, origin, scale)

    def _call(self, rows: Selection, arm: str) -> Any:
        assert callable(self.measure)
        return self.measure(self._as_runs(rows), arm)

    def _of_function(self, arms: Sequence[str], apart: bool) -> list[Sample]:
        """Only a call shows what a function reads. If some of that lacks rows, it is called again without."""
        alongside: tuple[Query, ...] = ()
        while True:
            each = {arm: self.selection._replace(alongside=alongside, apart=apart, read={}) for arm in arms}
            try:
                given = {arm: self._call(each[arm], arm) for arm in arms}
            except ValueError:  # as numpy raises for columns of two lengths
                if not (alongside := self._out_of_line(alongside, each.values())):
                    raise
            else:
                if not (alongside := self._out_of_line(alongside, each.values())):
                    return [self._of_cells(arm, np.asarray(given[arm], float), each[arm]) for arm in arms]

    def _out_of_line(self, before: tuple[Query, ...], each: Iterable[Selection]) -> tuple[Query, ...]:
        """All that has been read, if more of it must be read alongside the rest. Otherwise nothing."""
        read = [q._replace(alongside=()) if before else q for rows in each for q in rows.read or ()]
        queries = tuple(dict.fromkeys([*before, *read]))
        return () if len(queries) < 2 or queries == before or self.selection.lines_up(queries) else queries

    def _of_cells(self, arm: str, cells: np.ndarray, rows: Selection) -> Sample:
        """The sample of what the function gave, when it was called on `rows`."""
        read, name, panel = rows.read or {}, self.name, None
        if rows.over is None:
            shape: tuple[int, ...] = (len(rows.units(arm)),)
        else:
            panels = list(filter(None, read.values()))
            if not panels or any(other.levels != panels[0].levels for other in panels):
                raise refuse(f"{name} must read `values` of its `runs`, each with the same {rows.over.key}.")
            shape = panels[0].values.shape[0 if rows.over.seeds else 1 : 2]
            panel = panels[0]._replace(values=np.atleast_2d(cells), trials=0)
        if cells.shape != shape:
            raise refuse(
                f"{name} gave the shape {cells.shape} for {arm}, whose units have the shape {shape}. It must "
                "give one number for each unit. Rows within a unit are not independent: average them."
            )
        if np.isnan(cells).any():
            raise refuse(f"{name} gave NaN for {arm}, and no verdict can rest on that.", Undefined)
        if cells.min() == -math.inf:
            raise refuse(f"{name} gave -inf for {arm}, which no test can use", Incomplete)
        if self.selection.read is not None:
            self.selection.read.update(read)

        def on(arrays: Arrays) -> Any:
            return self._call(rows._replace(arrays=arrays, trace=None, read={}), arm)

        return self._sample(arm, cells, panel, partial(_scale_of, on, rows.arrays, list(read), cells))

    def label(self, arms: str) -> str:
        label = f"{filtered(self.name, self.selection.where)}: {arms}"
        if (over := self.selection.over) is None:
            return label
        seeds = f"{self.selection.arrays.plan.unit_name} and " if over.seeds else ""
        clusters = f" in {over.clusters}" if over.clusters else ""
        return f"{label}, over {seeds}{over.key}{clusters}"

    def estimate(self, samples: Sequence[Sample], paired: bool | None = None) -> Figure:
        """The mean of one sample, or the difference between the means of two."""
        apart = paired is not None and not paired
        linear = Linear(*[Term(sign, sample, apart) for sign, sample in zip((1, -1), samples, strict=False)])
        basis = Basis(linear, linear.reach, linear)
        label = self.label(" - ".join([sample.arm for sample in samples]))
        return Figure(
            f"{label}, paired" if paired else label,
            samples[0].mean if len(samples) == 1 else _difference(*samples),
            find_band=partial(basis.seed_band, paired=bool(paired)),
            slack=sum([sample.slack for sample in samples]),
            samples={sample.arm: sample.values for sample in samples if not sample.is_jackknifed},
            basis=basis,
        )


def _difference(first: Sample, second: Sample) -> float:
    if MOST_SLACK < first.slack + second.slack < math.inf:
        # A huge value, such as a "worst score", would round the digits of the others away.
        a, b = (sum(map(Fraction, s.values.tolist())) / len(s.values) for s in (first, second))
        return float(a - b)
    return first.mean - second.mean


def _scale_of(function: _Function, arrays: Arrays, read: list[Query], cells: np.ndarray) -> Scale:
    """What kind of number a function gives, going by the queries that it `read`. `cells` is what it gave.

    The runs need not show its range: a score that counts only if the run converged may still be 0 in the
    next. So the function is called again, with the flags and grades that it reads at the ends of theirs.
    """
    scales = {query: arrays.scale(query) for query in read}
    if scales and all(scale.kind == CONSTANT for scale in scales.values()):
        return Scale(CONSTANT)
    bounded = {query: scale for query, scale in scales.items() if scale.kind.is_trial}
    possible = _at_the_ends(function, arrays, bounded, cells) if bounded else None
    if possible is None:
        return Scale(guess_kind(cells), single=True)
    kind, open_ended = Kind("grade", float(possible.min()), float(possible.max())), len(bounded) < len(scales)
    if kind == GRADE and not open_ended and all(scale.kind == FLAG for scale in bounded.values()):
        kind = FLAG  # a share of successes, such as pass@k
    single = all(scale.single for scale in bounded.values()) and all_flags(possible)
    trials = min(scale.trials for scale in bounded.values())
    return Scale(kind, single=single, trials=trials, open_ended=open_ended)


def _at_the_ends(
    function: _Function, arrays: Arrays, bounded: Mapping[Query, Scale], cells: np.ndarray
) -> np.ndarray | None:
    """Its real values, and those with its trials at their ends. None if that shows no finite range."""
    # A range of one point puts every value there.
    lows = {query: Shift(0, scale.kind.lowest, scale.kind.lowest) for query, scale in bounded.items()}
    highs = {query: Shift(0, scale.kind.highest, scale.kind.highest) for query, scale in bounded.items()}
    corners = [lows, highs]
    for query in list(bounded)[:MOST_FLIPPED] if len(bounded) > 1 else ():
        corners += [lows | {query: highs[query]}, highs | {query: lows[query]}]
    token = ACTIVE.set(None)  # these calls are no part of the rule
    try:
        with np.errstate(all="ignore"):
            ends = np.array([function(Shifted(arrays, corner)) for corner in corners], float)
    except Exception:  # it need not be defined there
        return None
    finally:
        ACTIVE.reset(token)
    possible = np.append(ends, cells)
    return possible if np.isfinite(possible).all() and np.ptp(possible) else None
