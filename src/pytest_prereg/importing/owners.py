"""Works out which run each row belongs to, from its cells or by way of a run id."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import PreregError, listing
from ..plan.schema import MAX_RUNS, Key, StudyPlan
from .labels import Labels, label
from .names import loose
from .options import Options
from .parts import Part
from .sheets import Column, group_rows


class Owners:
    """The run of each row of each part.

    A part that names arms and units also gives them to its run ids, so that other parts need only the id.
    A run that a filter leaves out of one part is left out of all.
    """

    def __init__(self, plan: StudyPlan, run_set: str, options: Options, parts: Sequence[Part]) -> None:
        self.plan, self.options, self.run_set = plan, options, run_set
        self.labels, self.planned = Labels(plan, run_set, options), set(plan.keys_of(run_set))
        self.fields = ["arm", plan.unit_name, *plan.grid]
        self.places: dict[Key, str] = {}
        """Where each run is first named."""
        self.gone: set[Key | str] = set()
        self._shared: dict[Key | str, Part] = {}
        """The runs and ids that a part has twice: once left out, and once kept."""
        self._links: dict[str, tuple[Key, str]] = {}
        """The run of each id, with the place that first gave it."""
        self._ids: dict[tuple[str, Key], tuple[str, str]] = {}
        """The other way round, for each column of ids."""
        self._seeds: dict[Any, int] = {}
        if options.number_seeds:
            if not plan.seeded or any(plan.unit_name in part.columns for part in parts):
                raise PreregError("--number-seeds is for files that have no seeds, in a study that has.")
            for part in filter(self._by_row, parts):
                part.sheet.notes.append(
                    "took each row for an independent run. Checkpoints of one run need a key"
                )
            if not options.run_ids and len({part.table for part in parts}) > 1:
                raise PreregError("with --number-seeds, only --run-id can join the tables of one run.")
        for part in parts:
            if len(part.of_runs) < len(part.sheet.lines):
                left_out = np.setdiff1d(part.sheet.rows, part.of_runs)
                dropped, kept = self._names(part, left_out), self._names(part, part.of_runs)
                self.gone |= dropped - kept
                if not part.keys:
                    self._shared |= dict.fromkeys(dropped & kept, part)
        in_order = sorted(parts, key=lambda part: (bool(self._lacking(part)), bool(part.keys)))
        self.rows = {part: self._rows_by_run(part) for part in in_order}

    def _rows_by_run(self, part: Part) -> dict[Key, np.ndarray]:
        joined = set(self._links) if self._shared else set()
        firsts, groups = group_rows(self._deciding(part), part.of_runs)
        runs: dict[Key | None, int] = {None: 0}
        numbers = [runs.setdefault(self._run_of(part, joined, row), len(runs)) for row in firsts]
        run_of_row = np.zeros(len(part.sheet.lines), int)
        run_of_row[part.of_runs] = np.array(numbers, int)[groups]
        owners = run_of_row[part.rows]
        if not owners.all():
            gone = part.sheet.rows_gone(part.rows, part.rows[owners > 0])
            part.sheet.notes.append(f"left out {gone} of runs left out of another file")
        ends = np.cumsum(np.bincount(owners, minlength=len(runs)))
        split = np.split(part.rows[np.argsort(owners, kind="stable")], ends[:-1])
        return {run: rows for run, rows in zip(runs, split, strict=True) if run and len(rows)}

    def _lacking(self, part: Part) -> list[str]:
        implied = {"arm": len(self.plan.arms) == 1, self.plan.unit_name: self.options.number_seeds}
        return [name for name in self.fields if name not in part.columns and not implied.get(name)]

    def _by_row(self, part: Part) -> bool:
        """Whether --number-seeds takes each row for a run. If not, it takes each id, or else each file."""
        return self.options.number_seeds and not (part.run_id or part.keys or part.logged)

    def _deciding(self, part: Part) -> list[Column]:
        if self._by_row(part):
            return [Column.counting("", len(part.sheet.lines))]
        return list(filter(None, [*map(part.columns.get, self.fields), part.run_id]))

    def _id(self, part: Part, row: int) -> str:
        ids = part.run_id
        return label(part.sheet, ids, row, self.options) if ids and ids.text(row) else ""

    def _key(self, part: Part, row: int) -> Key:
        plan, columns = self.plan, part.columns
        cells = {n: self.labels.read(n, part.sheet, columns[n], row) for n in self.fields if n in columns}
        arm, levels = cells.get("arm", next(iter(plan.arms))), tuple((f, cells[f]) for f in sorted(plan.grid))
        if plan.unit_name in cells:
            return Key(arm, cells[plan.unit_name], levels)
        # No two arms share a number, since an interval would pair runs that have nothing in common.
        file = None if part.keyed_by_path else part
        run = self._id(part, row) or (file, arm, levels, self._by_row(part) and row)
        return Key(arm, self._seeds.setdefault(run, len(self._seeds) + 1), levels)

    def _names(self, part: Part, rows: np.ndarray) -> set[Key | str]:
        """The runs and the ids of some rows. A row that is left out need not make sense."""
        names: set[Key | str] = set()
        for row in group_rows(self._deciding(part), rows)[0]:
            with suppress(PreregError):
                names.add(self._id(part, row))
                if not (self._lacking(part) or self.options.number_seeds):
                    names.add(self._key(part, row))
        return names - {""}

    def _run_of(self, part: Part, joined: set[str], row: int) -> Key | None:
        run_id, place, lacking = self._id(part, row), part.sheet.at(row), self._lacking(part)
        if run_id in self.gone:
            return None
        if lacking and run_id not in self._links:
            if part.run_id:
                raise PreregError(
                    f"{place}: no file gives the {' and '.join(lacking)} of the run {run_id!r}. Name one "
                    "with --run-list."
                )
            more = ", or take it from a path with --file, a name with --split, or another file with --run-id"
            if lacking == ["seed"]:
                more += ". If none was recorded, use --number-seeds"
            raise part.lacks(lacking[0], more)
        key = self._links[run_id][0] if lacking else self._key(part, row)
        if key in self.gone:
            return None
        name = self.plan.name_of(*key)
        if self.planned and key not in self.planned:
            raise PreregError(
                f"{place}: {name} is not in the plan's set {self.run_set}. Use --without, or a new set."
            )
        self.places.setdefault(key, place)
        if len(self.places) > MAX_RUNS:
            raise PreregError(f"{place}: the runs are over the limit of {MAX_RUNS:,}. Import them in parts.")
        if run_id and part.run_id and not lacking:
            first, there = self._links.setdefault(run_id, (key, place))
            if first != key:
                raise PreregError(
                    f"{place}: {run_id!r} is {name}, and another run at {there}. Give --run-id a column "
                    "that tells the runs apart."
                )
            first_id, there = self._ids.setdefault((loose(part.run_id.header), key), (run_id, place))
            if first_id != run_id:
                raise PreregError(
                    f"{place}: {name} is there twice, as {run_id!r} and, at {there}, as {first_id!r}. "
                    "Leave one out with --without."
                )
        shared_name = run_id if run_id in joined else key
        if (other := self._shared.get(shared_name)) and (filters := other.biting - part.filtered.keys()):
            raise PreregError(
                f"{place}: {name} also names a run that was left out of {other.sheet.name}, and these rows "
                "could be of either. Give --run-id a column that tells the runs apart or, if the filter only "
                f"chooses among one run's rows, name its table, as in TABLE:{listing(sorted(filters), 1)}=..."
            )
        return key
