"""The run that `start_run` gives, which takes its outputs piece by piece."""

from dataclasses import dataclass, field
from typing import Any

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from ..storage.tables import as_columns
from . import stops
from .api import Run

Row = dict[str, Any]


def _plain(cell: Any) -> Any:
    """A tensor as a Python number, so that a later change in place leaves what was logged alone."""
    return cell.tolist() if hasattr(cell, "tolist") else cell


@dataclass(eq=False, kw_only=True)
class OpenRun(Run):
    plan: StudyPlan = field(repr=False)
    rows: dict[str, list[Row]] = field(default_factory=dict, repr=False)
    heard_before: int = field(default=0, repr=False)
    cut_short: set[str] = field(default_factory=set, repr=False)
    """The tables that were logged to after a stop."""
    _by_keys: dict[tuple[str, str], Row] = field(default_factory=dict, repr=False)

    @property
    def is_stopped(self) -> bool:
        return len(stops.heard()) > self.heard_before

    def log(self, table: str | None = None, data: Any = None, /, **columns: Any) -> None:
        """Add one row as keywords, or many as a DataFrame, a list of rows or a mapping of columns.

        A row's columns may come in several calls that have the same keys. With no table named, it is the
        one-row table.
        """
        tables = {name: spec for name, spec in self.plan.outputs.items() if spec.values_of(self.arm)}
        if table is None:
            plain = [name for name, spec in tables.items() if not spec.keys]
            if len(plain) != 1:
                raise PreregError(f"name the table to log to: {listing(tables)}.")
            table = plain[0]
        if not isinstance(table, str) or table not in tables:
            raise PreregError(
                f"the plan gives the arm {self.arm} no table {table!r:.60}. {suggest(table, tables)}"
            )
        try:
            given = as_columns(columns if data is None else as_columns(data) | columns)
        except PreregError as error:
            raise PreregError(f"the table {table!r} {error}.") from None
        if self.is_stopped:
            self.cut_short.add(table)
        for cells in zip(*given.values(), strict=True):
            self._add(table, dict(zip(given, map(_plain, cells), strict=True)))

    def _add(self, table: str, row: Row) -> None:
        """What does not fit is refused at the end, with the outputs saved.

        To raise now would lose the run.
        """
        spec = self.plan.outputs[table]
        keys = [row.get(name) for name in spec.keys]
        identity = (table, repr([float(key) if isinstance(key, int) else key for key in keys]))
        earlier = self._by_keys.get(identity)
        measured = [name for name in spec.values if row.get(name) is not None]
        if earlier is not None and all(earlier.get(name) in (None, row[name]) for name in measured):
            earlier.update({name: cell for name, cell in row.items() if cell is not None})
        else:
            self._by_keys[identity] = row
            self.rows.setdefault(table, []).append(row)
