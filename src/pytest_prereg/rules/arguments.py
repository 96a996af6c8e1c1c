"""The two arguments of a rule: `runs` and `params`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..errors import Incomplete, PreregError, RuleError, Undefined, suggest
from ..plan.schema import StudyPlan
from .arrays import Arrays, Filters, Level, Over, Panel, Query, filtered, table_of
from .figure import Band, Figure
from .functions import scale_of_function
from .intervals import Linear, Term
from .jackknife import Statistic
from .medians import median_of
from .sample import Origin, Sample
from .ties import MOST_SLACK
from .trace import ACTIVE, Trace, refuse

By = str | Sequence[str] | Mapping[str, Iterable[Level]]
_Function = Callable[["Runs", str], Any]
Measure = str | _Function
"""A column, a statistic from `stats.of`, or a function(runs, arm) that gives one number for each unit."""
_Answer = TypeVar("_Answer")


def _levels(wanted: Any) -> tuple[Level, ...]:
    # The built-in types are named first, since a test for `Iterable` is slow.
    if isinstance(wanted, (str, float, int)) or not isinstance(wanted, (tuple, Iterable)):
        return (wanted,)
    return tuple(wanted)


def name_of(measure: Measure) -> str:
    if isinstance(measure, str):
        return measure
    if not callable(measure):
        raise refuse(RuleError(f"a column is a name, or a function(runs, arm), not {measure!r:.60}."))
    name = getattr(measure, "__name__", "<lambda>")
    return "derived value" if name == "<lambda>" else name


def _stored(column: str) -> str:
    if isinstance(column, Statistic):
        raise refuse(
            RuleError(f"{column} has no value for one unit. Give it to `mean`, `compare` or `ratio`.")
        )
    return column


def _band(basis: Linear, *, paired: bool = False) -> Band:
    """Twice the standard error: 2σ·√(Σ 1/n), with σ² pooled over the samples by their degrees of freedom."""

    def band() -> float | str:
        samples, noun = basis.samples, basis.samples[0].noun
        for sample in samples:
            if sample.size == math.inf:
                return f"{sample.arm} has an infinite value"
        if any(sample.clustered or sample.crossed for sample in samples):
            if basis.fewest < 2:
                return f"it is over {basis.words}"
            return 2 * (basis.standard_error or 0.0)
        groups = {sample.arm: sample for sample in samples}
        if paired:
            groups = {"the pairing": samples[0].holding(samples[0].values - samples[1].values)}
        squares, freedom, weight = 0.0, 0, 0.0
        for name, sample in groups.items():
            if len(sample.values) < 2:
                return f"{name} has one {noun}"
            deviations = sample.values - sample.mean
            squares += float(deviations @ deviations)
            freedom += len(deviations) - 1
            weight += 1 / len(deviations)
        return 2 * math.sqrt(squares / freedom * weight)

    return band


def _by_arm(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    return {sample.arm: sample.values for sample in samples if not sample.is_jackknifed}


def _difference(first: Sample, second: Sample) -> float:
    if MOST_SLACK < first.slack + second.slack < math.inf:
        # A huge value, such as a "worst score", would round the digits of the others away.
        a, b = (sum(map(Fraction, s.values.tolist())) / len(s.values) for s in (first, second))
        return float(a - b)
    return first.mean - second.mean


@dataclass
class _Reader:
    """How the runs are read for one figure."""

    alongside: tuple[Query, ...] = ()
    apart: bool = False
    read: dict[Query, Panel | None] = field(default_factory=dict)
    """The queries of value columns so far. Their panels tell the units of a function's numbers."""


class Runs:
    """The runs being scored, or a selection of their rows. A unit counts once, however many rows it has.

    A unit is one of the plan's seeds or items, unless `over` says that the claim is about something else.
    """

    __slots__ = ("_arrays", "_over", "_reader", "_table", "_trace", "_where")

    def __init__(
        self,
        arrays: Arrays,
        table: str | None = None,
        where: Filters = (),
        over: Over | None = None,
        reader: _Reader | None = None,
        trace: Trace | None = None,
    ) -> None:
        """What is read is noted in `trace`, from whichever thread."""
        self._arrays, self._table, self._where, self._over = arrays, table, where, over
        self._reader, self._trace = reader, trace

    def table(self, name: str) -> "Runs":
        """One table. Without this, a column is looked for in all of them."""
        return Runs(self._arrays, name, self._where, self._over, self._reader, self._trace)

    def where(self, keys: Mapping[str, Any] | None = None, /, **more: Any) -> "Runs":
        """The rows whose keys have these values. A list allows any of its values."""
        added = tuple((key, _levels(wanted)) for key, wanted in {**(keys or {}), **more}.items())
        return Runs(self._arrays, self._table, self._where + added, self._over, self._reader, self._trace)

    def over(self, *keys: str, clusters: str | None = None) -> "Runs":
        """The same rows, for a claim about other levels of a key or factor, such as other data sets.

        Each level is a unit, and the seeds are averaged unless "seed" is named too. `clusters` is the key
        whose levels are drawn anew, each with all its units, as a passage comes with its questions.
        """
        plan = self._plan
        seed_names = (plan.unit_name, "seed" if plan.seeded else "item")
        others = [key for key in keys if key not in seed_names]
        texts = all(isinstance(key, str) for key in keys) and isinstance(clusters, str | None)
        if not (keys and texts) or len(others) > 1:
            raise refuse(
                RuleError(
                    f"over takes one key or factor, or {plan.unit_name!r} and one, as in "
                    f"runs.over({plan.unit_name!r}, 'question', clusters='passage'). It got {keys!r:.60}."
                )
            )
        if clusters is not None and (not others or clusters in (*keys, *seed_names)):
            raise refuse(
                RuleError(
                    "clusters names a second key, which groups the levels of the first, as in "
                    f"runs.over('question', clusters='passage'). It got {clusters!r}."
                )
            )
        over = Over(others[0], clusters, seeds=len(keys) > 1) if others else None
        return Runs(self._arrays, self._table, self._where, over, self._reader, self._trace)

    @property
    def _plan(self) -> StudyPlan:
        return self._arrays.plan

    @property
    def arms(self) -> tuple[str, ...]:
        """The plan's arms, sorted."""
        return tuple(sorted(self._plan.arms))

    def _ask(self, question: Callable[[Any], _Answer], about: Any, arm: str) -> _Answer:
        if trace := ACTIVE.get() or self._trace:
            trace.arms.add(arm)
        try:
            return question(about)
        except PreregError as error:
            raise refuse(error) from None

    def _average(self, question: Callable[[Query], _Answer], query: Query) -> _Answer:
        if trace := ACTIVE.get() or self._trace:
            trace.averaged.append(query)
        return self._ask(question, query, query.arm)

    def _query(self, column: str, arm: str, by: Filters = ()) -> Query:
        if self._reader is None:
            return Query(self._table, self._where, column, arm, by, self._over)
        apart = self._reader.apart and self._over is not None
        return Query(self._table, self._where, column, arm, by, self._over, self._reader.alongside, apart)

    def _means(self, query: Query) -> np.ndarray:
        means = self._average(self._arrays.values, query)
        if self._reader:
            self._reader.read[query] = None
        return means

    def _panel(self, query: Query) -> Panel:
        assert self._over
        if clash := [key for key, _ in query.by if key in self._over.keys]:
            raise refuse(RuleError(f"the claim is over {clash[0]}, so that cannot be held fixed as well."))
        panel = self._average(self._arrays.panel, query)
        if self._reader:
            self._reader.read[query] = panel
        return panel

    def units(self, arm: str) -> tuple[Any, ...]:
        """An arm's seeds or items, or the levels that the claim is over, in the order of `values`."""
        if self._over is None:
            return self._ask(self._arrays.units, arm, arm)
        query = Query(self._table, self._where, self._over.key, arm, over=self._over)
        table = self._ask(lambda query: table_of(self._plan, query, keys=True, values=False), query, arm)
        query = self.table(table)._query(self._plan.outputs[table].values_of(arm)[0], arm)
        return self._average(self._arrays.panel, query).levels

    def levels(self, key: str, arm: str) -> tuple[Level, ...]:
        """The values that a key takes in the selected rows of an arm, sorted."""
        return self._ask(self._arrays.levels, Query(self._table, self._where, key, arm), arm)

    def _axes(self, arm: str, by: By) -> Filters:
        if isinstance(by, (dict, Mapping)):
            return tuple([(key, _levels(wanted)) for key, wanted in by.items()])
        return tuple((key, self.levels(key, arm)) for key in ([by] if isinstance(by, str) else by))

    def values(self, column: str, arm: str, *, by: By = ()) -> np.ndarray:
        """Each unit's mean over its selected rows. Over both seeds and a key, it is seeds × levels.

        `by` adds an axis for each key that it names: with the sorted levels or, as a mapping, with those
        given, in their order. Every unit must have every cell.
        """
        query = self._query(_stored(column), arm, self._axes(arm, by) if by else ())
        if self._over is None:
            return self._means(query)
        values = self._panel(query).values
        return values if self._over.seeds else values[0]

    def rows(self, column: str, arm: str) -> Sequence[np.ndarray]:
        """For each unit, an array of its selected rows, in the order of their keys."""
        if self._over:
            raise refuse(RuleError(f"there are no rows over {self._over.key}. Use `values`, with `by`."))
        query = Query(self._table, self._where, _stored(column), arm)
        if trace := ACTIVE.get() or self._trace:
            trace.listed.append(query)
        rows = self._ask(self._arrays.rows, query, arm)
        if self._reader and any(column in table.values for table in self._plan.outputs.values()):
            self._reader.read[query] = None
        return rows

    def _through(self, reader: _Reader, arrays: Arrays | None = None) -> "Runs":
        trace = None if arrays else self._trace  # other numbers than the rule's are no part of what it read
        return Runs(arrays or self._arrays, self._table, self._where, self._over, reader, trace)

    def _samples(self, measure: Measure, arms: Sequence[str], *, apart: bool = False) -> list[Sample]:
        """A sample of each arm. Unless they are `apart`, of the rows that all of them have."""
        if apart and len(arms) > 1:
            return [self._samples(measure, [arm], apart=True)[0] for arm in arms]
        if not isinstance(measure, str):
            return self._derived_samples(measure, arms, apart)
        outer = self._reader  # a function may call on a figure, and so read through it
        reader = _Reader(outer.alongside if outer else (), apart, outer.read if outer else {})
        runs = self._through(reader)
        if len(arms) > 1 and not reader.alongside:
            queries = tuple(runs._query(measure, arm) for arm in sorted(arms))
            reader.alongside = () if self._line_up(queries) else queries
        return [runs._stored_sample(runs._query(measure, arm)) for arm in arms]

    def _line_up(self, queries: tuple[Query, ...]) -> bool:
        if trace := ACTIVE.get() or self._trace:
            trace.arms.update(query.arm for query in queries)
        return self._ask(self._arrays.line_up, queries, queries[0].arm)

    def _sample(self, measure: Measure, arm: str) -> Sample:
        return self._samples(measure, [arm])[0]

    def _stored_sample(self, query: Query) -> Sample:
        arrays, arm, origin = self._arrays, query.arm, Origin(query.column, self._where)
        scale = partial(arrays.scale, query)
        if self._over:
            return Sample.of_panel(arm, self._plan, self._over, self._panel(query), origin, scale)
        return Sample(
            arm, self._means(query), self._plan, partial(arrays.units, arm), None, None, origin, scale
        )

    def _derived_samples(self, measure: _Function, arms: Sequence[str], apart: bool) -> list[Sample]:
        """Only a call shows what a function reads. If some of that lacks rows, it is called again without."""
        name_of(measure)
        alongside: tuple[Query, ...] = ()
        while True:
            readers = [_Reader(alongside, apart) for _ in arms]
            try:
                given = [measure(self._through(one), arm) for one, arm in zip(readers, arms, strict=True)]
            except ValueError:  # as numpy raises for columns of two lengths
                if not (alongside := self._out_of_line(readers)):
                    raise
            else:
                if not (alongside := self._out_of_line(readers)):
                    return list(map(partial(self._derived_sample, measure), arms, given, readers))

    def _out_of_line(self, readers: Sequence[_Reader]) -> tuple[Query, ...]:
        """All that has been read, if more of it must be read alongside the rest. Otherwise nothing."""
        before = readers[0].alongside
        read = [query._replace(alongside=()) if before else query for one in readers for query in one.read]
        queries = tuple(dict.fromkeys([*before, *read]))
        return () if len(queries) < 2 or queries == before or self._line_up(queries) else queries

    def _derived_sample(self, measure: _Function, arm: str, given: Any, reader: _Reader) -> Sample:
        name, plan, cells = name_of(measure), self._plan, np.asarray(given, float)
        panels = [panel for panel in reader.read.values() if panel]
        if self._over is None:
            units = self.units(arm)
            blank = Sample(arm, np.zeros(len(units)), plan, lambda: units)
        elif panels and all(panel.levels == panels[0].levels for panel in panels):
            zeros = np.zeros(panels[0].values.shape[:2])
            blank = Sample.of_panel(arm, plan, self._over, panels[0]._replace(values=zeros))
        else:
            raise refuse(
                RuleError(
                    f"{name} must read `values` of the runs that it is given, each with the same "
                    f"{self._over.key}."
                )
            )
        if cells.shape != blank.cells.shape:
            raise refuse(
                RuleError(
                    f"{name} gave the shape {cells.shape} for {arm}, whose units have the shape "
                    f"{blank.cells.shape}. It must give one number for each unit. Rows within a unit are not "
                    "independent: average them."
                )
            )
        if np.isnan(cells).any():
            raise refuse(Undefined(f"{name} gave NaN for {arm}, and no verdict can rest on that."))
        if np.isneginf(cells).any():
            raise refuse(Incomplete(f"{name} gave -inf for {arm}, which no test can use"))

        def on(arrays: Arrays) -> Any:
            return measure(self._through(_Reader(reader.alongside, reader.apart), arrays), arm)

        if self._reader:
            self._reader.read |= reader.read
        scale = partial(scale_of_function, on, self._arrays, list(reader.read), cells)
        return blank.holding(cells, Origin(measure, self._where), scale)

    def _label(self, measure: Measure, arms: str) -> str:
        label = f"{filtered(name_of(measure), self._where)}: {arms}"
        if self._over is None:
            return label
        seeds = f"{self._plan.unit_name} and " if self._over.seeds else ""
        clusters = f" in {self._over.clusters}" if self._over.clusters else ""
        return f"{label}, over {seeds}{self._over.key}{clusters}"

    def mean(self, column: Measure, arm: str) -> Figure:
        """The mean over an arm's units. Its band is 2σ/√n."""
        return self._estimate(column, [self._sample(column, arm)], None)

    def _estimate(self, column: Measure, samples: Sequence[Sample], paired: bool | None) -> Figure:
        """The mean of one sample, or the difference between the means of two."""
        apart = paired is not None and not paired
        basis = Linear(*(Term(sign, sample, apart) for sign, sample in zip((1, -1), samples, strict=False)))
        label = self._label(column, " - ".join(sample.arm for sample in samples))
        return Figure(
            f"{label}, paired" if paired else label,
            samples[0].mean if len(samples) == 1 else _difference(*samples),
            band=_band(basis, paired=bool(paired)),
            slack=sum(sample.slack for sample in samples),
            samples=_by_arm(samples),
            basis=basis,
        )

    def _two(self, column: Measure, arm: str, other: str, paired: bool | None) -> tuple[Sample, Sample]:
        if arm == other:
            raise refuse(RuleError(f"{arm!r} is set against itself, which can show nothing."))
        first, second = self._samples(column, [arm, other], apart=paired is not None and not paired)
        if paired:
            if (shared := first.shared_with(second)) is None:
                noun = f"{first.noun} or no {first.unit_name}" if first.crossed else first.noun
                raise refuse(RuleError(f"{arm}, {other} have no {noun} in common to pair."))
            return shared
        return first, second

    def compare(self, column: Measure, arm: str, other: str, *, paired: bool | None = None) -> Figure:
        """The mean of `arm` less the mean of `other`. Its interval pairs the units that both have.

        With `paired=True` it drops the other seeds, and its band is that of the differences. With
        `paired=False` the interval is Welch's, whatever the units are called.
        """
        return self._estimate(column, self._two(column, arm, other, paired), paired)

    def ratio(self, column: Measure, arm: str, other: str, *, paired: bool | None = None) -> Figure:
        """The mean of `arm` over the mean of `other`. Units pair as in `compare`."""
        samples = self._two(column, arm, other, paired)
        top, bottom = (self._estimate(column, [sample], None if paired else paired) for sample in samples)
        label = self._label(column, f"{arm} / {other}")
        ratio = (top / bottom).named(f"{label}, paired" if paired else label)
        ratio.samples = _by_arm(samples)
        return ratio

    def median(
        self, column: Measure, arm: str, other: str | None = None, *, paired: bool | None = None
    ) -> Figure:
        """The median over an arm's units or, with `other`, Hodges and Lehmann's estimate of its lead.

        The interval is exact. Two arms that share units are paired on those, unless `paired=False`.
        """
        if other is None:
            return median_of(
                f"median of {self._label(column, arm)}", [self._sample(column, arm)], apart=False
            )
        first, second = self._two(column, arm, other, paired)
        if paired is None and (shared := first.shared_with(second)):
            first, second = shared
        apart = not first.has_levels_of(second) if paired is None else not paired
        label = f"median shift of {self._label(column, f'{arm} - {other}')}"
        return median_of(label, [first, second], apart=apart)


class Params(Mapping[str, Any]):
    """An entry's params, by attribute or by key, and read-only. Lists come as tuples; keys come sorted."""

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
            raise refuse(RuleError(f"{self._where}: there is no param {key!r}. {suggest(key, self._values)}"))
        if (trace := ACTIVE.get()) and not self._nested:
            trace.params_read.add(key)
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
        if (trace := ACTIVE.get()) and not self._nested:  # though a miss may end the loop early
            trace.params_read.update(self._values)
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Params({self._values})"
