"""What an entry's rules read: on the real runs or, while those are lacking, on made-up numbers."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from ..errors import PreregError
from ..plan.schema import StudyPlan
from ..rules.arrays import Arrays, Query, table_of
from ..rules.data import Data
from ..rules.jackknife import inputs_of
from ..rules.outcome import Outcome, conclude
from ..rules.rulebook import Rulebook
from ..rules.trace import Check, Trace
from .made_up import Layout, MadeUp, Truth

Column = tuple[str, str]
"""A table, and one of its value columns."""


@dataclass(frozen=True)
class Reads:
    plan: StudyPlan
    outcome: Outcome
    """With every criterion called to its end, past any miss. It has no verdict if one could not be."""
    queries: list[list[Query]]
    """For each criterion: the values that it asked for, each with its table."""
    comparisons: list[frozenset[str]]
    """The arms of each comparison that an `assert` rests on."""

    @property
    def arms(self) -> frozenset[str]:
        return self.outcome.arms

    def columns_of(self, queries: Iterable[Query]) -> set[Column]:
        named = ((str(query.table), name) for query in queries for name in inputs_of(query.column))
        return {(table, name) for table, name in named if name in self.plan.outputs[table].values}

    @cached_property
    def columns(self) -> set[Column]:
        return self.columns_of(chain(*self.queries))

    def columns_of_kind(self, *names: str) -> set[Column]:
        kinds = {(table, name): self.plan.outputs[table].kind_of(name) for table, name in self.columns}
        return {column for column, kind in kinds.items() if kind and kind.name in names}


def _with_tables(plan: StudyPlan, trace: Trace) -> Iterator[Query]:
    for query in trace.queries:
        with suppress(PreregError):  # the runs have refused it in their own words
            yield query._replace(table=table_of(plan, query, keys=True))


def _arms_of(check: Check, trace: Trace) -> frozenset[str]:
    """A number of the rule's own may come from any arm that its criterion read."""
    arms: set[str] = set()
    for figure in (check.figure, check.bound_figure, check.center_figure):
        if figure is not None:
            basis = figure.estimate.basis
            arms |= {sample.arm for sample in basis.samples} if basis else trace.arms
    return frozenset(arms if arms and arms <= trace.arms else trace.arms)


def _reads_on(rules: Rulebook, entry: str, arrays: Arrays) -> Reads:
    with warnings.catch_warnings(action="ignore"):
        results = rules.evaluate(entry, arrays, lenient=True)
    traces, comparisons = [result.trace for result in results], []
    for trace in traces:
        deciding = [_arms_of(check, trace) for check in trace.comparisons if check.asserted]
        comparisons += deciding or [frozenset(trace.arms)]
    outcome = conclude(rules.snapshot.plan.hypotheses[entry], results)
    return Reads(
        arrays.plan, outcome, [list(_with_tables(arrays.plan, trace)) for trace in traces], comparisons
    )


def planned_reads(rules: Rulebook, entry: str, plan: StudyPlan) -> Reads:
    layout = Layout(plan)
    reads = _reads_on(rules, entry, MadeUp(layout, Truth(), 0))
    # The layout learns the levels that the rules name as it goes, so it may have lacked one the first time.
    return reads if reads.outcome.reached else _reads_on(rules, entry, MadeUp(layout, Truth(), 0))


def reads_of(rules: Rulebook, entry: str, data: Data) -> Reads:
    real = _reads_on(rules, entry, data)
    if real.outcome.reached:
        return real
    foreseen = planned_reads(rules, entry, data.plan)
    return foreseen if foreseen.outcome.reached or foreseen.arms > real.arms else real
