"""What the runs behind an entry's figures show that the figures do not. None of it changes a verdict."""

from collections.abc import Iterator

from ..rules.arrays import Data, Query, all_flags, filtered
from ..rules.outcome import Outcome
from ..rules.trace import Trace


def caveats(data: Data, outcome: Outcome) -> list[str]:
    traces = [result.trace for result in outcome.results]
    found = [line for trace in traces for line in (*_uneven_rows(data, trace), *_constant_flags(data, trace))]
    return list(dict.fromkeys(found))


def _uneven_rows(data: Data, trace: Trace) -> Iterator[str]:
    """A run that lacks the hard questions, or its last steps, has a mean that is not like the others'."""
    row_sets: dict[Query, set[tuple[int, int]]] = {}
    for query in dict.fromkeys(trace.averaged):
        if query.over is None:
            row_sets.setdefault(query._replace(arm=""), set()).update(data.row_sets(query))
    for query, distinct in row_sets.items():
        if len(distinct) < 2:
            continue
        fewest, most, unit = min(distinct)[0], max(distinct)[0], data.plan.unit_name
        how = f"one {unit} has {fewest:,} and another {most:,}" if fewest < most else "their keys differ"
        yield f"its means of {filtered(query.column, query.where)} are not over the same rows: {how}"


def _constant_flags(data: Data, trace: Trace) -> Iterator[str]:
    """Successes in a row have an exact interval of their own, but inside a function they have no spread."""
    judged = (check.figure.estimate for check in trace.checks if check.asserted and check.figure is not None)
    for sample in (sample for figure in judged if figure.basis for sample in figure.basis.samples):
        if sample.over or sample.trials or not callable(sample.origin.measure):
            continue
        for query in dict.fromkeys(trace.averaged):
            values = data.values(query) if query.arm == sample.arm and not query.over else None
            if values is not None and values.min() == values.max() and all_flags(values):
                yield (
                    f"{query.column} is {values.min():g} for every {data.plan.unit_name} of {query.arm}, and "
                    "the interval of a function of it takes that for certain"
                )
