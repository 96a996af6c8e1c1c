"""How the values of a run that was made again differ from the stored ones."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from .cells import decode, numbers
from .runs import StoredRun
from .runsets import RunSet


class Unlike(Exception):
    """Two runs differ in more than their values."""


class Gap(NamedTuple):
    """How one stored value differs from the new one."""

    share: float
    """Of the stored value's size or, if that is more, of the median size of its column in the arm."""
    place: str
    stored: float
    remade: float


def _cells(run: StoredRun, table: str, keys: Sequence[str]) -> dict[str, Sequence[str]]:
    """Less the rows that have no value, which an earlier release did not store."""
    columns = decode(run.tables[table], run.manifest["tables"][table])
    scored = [any(row) for row in zip(*(columns[name] for name in columns if name not in keys), strict=True)]
    return {name: list(compress(cells, scored)) for name, cells in columns.items()}


class Differences:
    """A difference counts as a share of the stored value, so that the units of a column play no part.

    But a value near zero is often what is left of two larger ones, and has their rounding errors. So a value
    counts as no smaller than the median of its column.
    """

    def __init__(self, run_set: RunSet) -> None:
        self.run_set = run_set
        self._median_size = cache(self._median_size_of)

    def largest(self, stored: StoredRun, new: StoredRun, reason: str) -> Gap | None:
        """`reason` is why the new run gave up, if it did."""
        if stored.failed != new.failed:
            raise Unlike(f"the runner gave up: {reason}" if new.failed else "the stored run had given up")
        if new.failed or new.result == stored.result:
            return None
        if not (tables := [table for table in stored.tables if table in new.tables]):
            raise Unlike("it has none of the stored tables")
        return max((gap for table in tables for gap in self._gaps_in(stored, new, table)), default=None)

    def _median_size_of(self, arm: str, table: str, column: str) -> float:
        sizes = np.concatenate(
            [
                np.abs(numbers(run.tables[table], summary, column))
                for run in self.run_set.counted
                if run.key.arm == arm and (summary := run.manifest["tables"].get(table))
                if column in summary["columns"]
            ]
        )
        sizes = sizes[np.isfinite(sizes)]
        return float(np.median(sizes)) if len(sizes) else 0.0

    def _gaps_in(self, stored: StoredRun, new: StoredRun, table: str) -> Iterator[Gap]:
        """The largest in each column that differs."""
        spec = self.run_set.plan.outputs[table]
        keys = sorted(spec.keys)
        before, after = _cells(stored, table, keys), _cells(new, table, keys)
        if any(before.get(key) != after[key] for key in keys):
            rows = [run.manifest["tables"][table]["rows"] for run in (stored, new)]
            raise Unlike(f"the rows of {table} have other keys: {rows[0]} were stored, and {rows[1]} came")
        # An amendment may have added a column, or dropped one.
        for column in (name for name in spec.values if name in before and name in after):
            if before[column] == after[column] or ((kind := spec.kind_of(column)) and kind.name == "time"):
                continue
            old, now = (np.array([cell or "nan" for cell in one[column]], float) for one in (before, after))
            with np.errstate(all="ignore"):
                sizes = np.maximum(np.abs(old), self._median_size(stored.key.arm, table, column))
                shares = np.nan_to_num(np.abs(now - old) / sizes, nan=math.inf, posinf=math.inf)
            shares[(old == now) | (np.isnan(old) & np.isnan(now))] = 0
            row = int(shares.argmax())
            place = f"{table}.{column}"
            if keys:
                place += f" [{', '.join(f'{key}={before[key][row]}' for key in keys)}]"
            if shares[row]:
                yield Gap(float(shares[row]), place, float(old[row]), float(now[row]))
