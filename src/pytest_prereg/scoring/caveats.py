"""What the runs behind an entry's figures show that the figures do not. None of it changes a verdict."""

from collections.abc import Iterator

from ..rules.arrays import Level, Query, filtered
from ..rules.data import Data, RowSet
from ..rules.outcome import Outcome


def caveats(data: Data, outcome: Outcome) -> list[str]:
    traces = [result.trace for result in outcome.results]
    finders = (_uneven_rows, _levels_that_a_run_lacks)
    asked = dict.fromkeys(query for trace in traces for query in trace.averaged)
    # The count of missing rows tells of these already.
    unscored = {(query.table, query.column) for query in asked if _has_unscored_trials(data, query)}
    found = []
    for trace in traces:
        queries = [
            query for query in dict.fromkeys(trace.averaged) if (query.table, query.column) not in unscored
        ]
        found += [line for finder in finders for line in finder(data, queries)]
    return list(dict.fromkeys(found))


def _has_unscored_trials(data: Data, query: Query) -> bool:
    return data.scale(query).kind.is_trial and bool(data.columns_of(query).gaps(query.column).any())


def _other_rows(query: Query, how: str) -> str:
    return f"its means of {filtered(query.column, query.where)} are not over the same rows: {how}"


def _uneven_rows(data: Data, queries: list[Query]) -> Iterator[str]:
    """A run that lacks the hard questions, or its last steps, has a mean that is not like the others'."""
    row_sets: dict[tuple[Query, tuple[Level, ...]], set[RowSet]] = {}
    for query in queries:
        of_any_arm = query._replace(arm="")
        for rows in data.row_sets(query):
            row_sets.setdefault((of_any_arm, rows.place), set()).add(rows)
    widest: dict[Query, tuple[int, ...]] = {}
    for (query, _), distinct in row_sets.items():
        if len(distinct) > 1:
            sizes = [rows.size for rows in distinct]
            widest[query] = max(widest.get(query, ()), (max(sizes) - min(sizes), min(sizes), max(sizes)))
    for query, (gap, fewest, most) in widest.items():
        where = f"at one level of {query.over.key}, " if query.over else ""
        how = f"{where}one {data.plan.unit_name} has {fewest:,} and another {most:,}"
        yield _other_rows(query, how if gap else "their keys differ")


def _levels_that_a_run_lacks(data: Data, queries: list[Query]) -> Iterator[str]:
    """Where seeds are averaged, a question that timed out under some is left to those that answered it."""
    for query in queries:
        if not query.over or query.over.seeds or query.over.key in data.plan.grid:
            continue
        if not data.row_sets(query) and not data.excluded(query.arm) and data.panel(query).uneven:
            yield _other_rows(query, f"some runs of {query.arm} lack a {query.over.key} that others have")
