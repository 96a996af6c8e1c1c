"""Works out which run each row belongs to, from its cells or by way of a run id."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..errors import PreregError, count, listing
from ..plan.schema import MAX_RUNS, Key, StudyPlan
from .labels import Labels, label
from .names import loose
from .options import Options
from .parts import Part
from .sheets import Column, Sheet, text_of
from .templates import Template


class Naming:
    """The columns of a sheet that say whose each row is."""

    def __init__(self, owners: "Owners", part: Part, sheet: Sheet) -> None:
        plan, options = owners.plan, owners.options
        self.owners, self.sheet = owners, sheet
        self.run_id = next(filter(None, map(sheet.find, options.run_ids)), None)
        self.split = sheet.find(options.split[0]) if options.split else None
        names = ["arm", plan.unit_name, *plan.grid]
        self.columns = {name: column for name, column in part.columns_of(sheet).items() if name in names}
        given = {*self.columns, *(owners.template.fields if owners.template and self.split else ())}
        if options.number_seeds:
            if plan.unit_name in given:
                raise PreregError(f"{sheet.top}: this gives seeds, so --number-seeds has nothing to number.")
            given.add(plan.unit_name)
        if len(plan.arms) == 1:
            given.add("arm")
        self.lacking = [name for name in names if name not in given]
        self.deciding = list(filter(None, [*self.columns.values(), self.split, self.run_id]))
        # With no seed and no id, a run is a row of a table of one row for each, and else a whole file.
        self.by_row = options.number_seeds and not (self.run_id or part.keys or part.is_long)
        if self.by_row:
            self.deciding.append(Column("", range(len(sheet.lines))))

    def id_of(self, row: int) -> str:
        if self.run_id and text_of(self.run_id.cells[row]):
            return label(self.sheet, self.run_id, row, self.owners.options)
        return ""

    def key_of(self, row: int) -> Key:
        owners, plan = self.owners, self.owners.plan
        cells = {name: (column, row) for name, column in self.columns.items()}
        if self.split and owners.template:
            if (fields := owners.template.read(text_of(self.split.cells[row]))) is None:
                problem = "does not fit the template of --split. Mend that, or leave it out with --without."
                raise self.sheet.refusal(self.split, row, problem)
            for name, text in fields.items():
                cells[name] = Column(self.split.header, {row: text}), row  # type: ignore[arg-type]
        found = {name: owners.labels.read(name, self.sheet, *cell) for name, cell in cells.items()}
        arm = found.get("arm", next(iter(plan.arms)))
        levels = tuple((factor, found[factor]) for factor in sorted(plan.grid))
        if plan.unit_name in found:
            return Key(arm, found[plan.unit_name], levels)
        # No two arms share a number, since an interval would pair runs that have nothing in common.
        run = self.id_of(row) or (self.sheet, row if self.by_row else None, arm, levels)
        return Key(arm, owners.numbers.setdefault(run, len(owners.numbers) + 1), levels)

    def names(self) -> set[Key | str]:
        """The runs and the run ids of the sheet, as far as its rows make sense."""
        names: set[Key | str] = set()

        def note(row: int) -> None:
            with suppress(PreregError):
                names.add(self.id_of(row))
                if not (self.lacking or self.owners.options.number_seeds):
                    names.add(self.key_of(row))

        self.sheet.each_row(self.deciding, note)
        return names - {""}


class Owners:
    """The run of each row of each part.

    A part that names arms and units also gives them to its run ids, so that other parts need only the id. A
    run that a filter leaves out of one part is left out of all.
    """

    def __init__(self, plan: StudyPlan, run_set: str, options: Options, parts: Sequence[Part]) -> None:
        self.plan, self.options, self.run_set = plan, options, run_set
        self.labels = Labels(plan, run_set, options)
        self.template = Template(options.split[1], plan) if options.split else None
        self.planned = set(plan.keys_of(run_set))
        self.numbers: dict[Any, int] = {}
        """The seed that --number-seeds gave each run."""
        self.places: dict[Key, str] = {}
        """Where each run is first named."""
        self.gone: set[Key | str] = set()
        self._by_id: dict[str, tuple[Key, str]] = {}
        self._ids: dict[tuple[str, Key], tuple[str, str]] = {}
        self._shared: dict[Key | str, Part] = {}
        """The names that a part has twice: once left out, and once kept."""
        namings = {part: Naming(self, part, part.of_runs) for part in parts}
        if options.number_seeds and not options.run_ids and len({part.table for part in parts}) > 1:
            raise PreregError("with --number-seeds, only --run-id can join the tables of one run.")
        for part in parts:
            if part.left_out.lines:
                left_out, kept = Naming(self, part, part.left_out).names(), namings[part].names()
                self.gone |= left_out - kept
                if not part.keys:
                    self._shared |= dict.fromkeys(left_out & kept, part)
        in_order = sorted(parts, key=lambda part: (bool(namings[part].lacking), bool(part.keys)))
        self.of_rows = {part: self._runs_of(part, namings[part]) for part in in_order}

    def _runs_of(self, part: Part, naming: Naming) -> list[Key | None]:
        """The run of each of a part's rows, or None if it was left out."""
        sheet = naming.sheet
        if naming.lacking and not naming.run_id:
            name = naming.lacking[0]
            more = (
                ", take it from a path with --file, from a name with --split, or from another file with "
                "--run-id"
            )
            if name == self.plan.unit_name and self.plan.seeded:
                more += ". If no seed was recorded, use --number-seeds"
            raise part.lacks(name, more)
        joined = set(self._by_id) if self._shared else set()

        def run_of(row: int) -> Key | None:
            run_id, place = naming.id_of(row), sheet.at(row)
            if run_id in self.gone:
                return None
            if not naming.lacking:
                key = naming.key_of(row)
                if key in self.gone:
                    return None
                self._admit(key, place)
                if run_id and naming.run_id:
                    self._link(run_id, key, loose(naming.run_id.header), place)
            elif run_id in self._by_id:
                key = self._by_id[run_id][0]
            else:
                raise PreregError(
                    f"{place}: no file gives the {' and '.join(naming.lacking)} of the run {run_id!r}. Name "
                    "the "
                    f"file that does with --run-list, and its columns with --column. {sheet.name} has: "
                    f"{listing(sheet.header)}."
                )
            self._require_distinct(run_id if run_id in joined else key, place, part)
            return key

        runs = sheet.each_row(naming.deciding, run_of)
        if following := runs.count(None):
            note = f"left out {count(following, 'row')} of runs that were left out of another file"
            sheet.notes.append(f"{sheet.name}: {note}")
        return [runs[row] for row in part.rows]

    def _require_distinct(self, name: Key | str, place: str, part: Part) -> None:
        other = self._shared.get(name)
        if other and (lacking := sorted(other.biting - part.filtered.keys())):
            raise PreregError(
                f"{place}: {repr(name) if isinstance(name, str) else self.plan.name_of(*name)} also names a "
                f"run that was left out of {other.sheet.name}, and these rows could be of either. Join the "
                "files on a column that tells the runs apart, with --run-id. If the filter only chooses "
                f"among one run's rows, name its table, as in TABLE:{lacking[0]}=..."
            )

    def _admit(self, key: Key, place: str) -> None:
        if self.planned and key not in self.planned:
            units = sorted(self.plan.units_of(self.run_set).get(key.arm, ()), key=str)
            raise PreregError(
                f"{place}: {self.plan.name_of(*key)} is not in the plan's set {self.run_set}, which gives "
                f"that arm: {listing(units)}. Leave it out with --without, or import into a new set."
            )
        self.places.setdefault(key, place)
        if len(self.places) > MAX_RUNS:
            raise PreregError(
                f"{place}: the runs are over the limit of {MAX_RUNS:,} for one import. Check that the arm "
                "and "
                "unit columns are the right ones, or import them in parts."
            )

    def _link(self, run_id: str, key: Key, kind: str, place: str) -> None:
        first, there = self._by_id.setdefault(run_id, (key, place))
        if first != key:
            raise PreregError(
                f"{place}: the run id {run_id!r} is given to {self.plan.name_of(*key)}, and at {there} to "
                f"{self.plan.name_of(*first)}. Give --run-id a column that tells the runs apart."
            )
        other, there = self._ids.setdefault((kind, key), (run_id, place))
        if other != run_id:
            raise PreregError(
                f"{place}: {self.plan.name_of(*key)} is there twice, as {run_id!r} and, at {there}, as "
                f"{other!r}. Leave one out with --without."
            )
