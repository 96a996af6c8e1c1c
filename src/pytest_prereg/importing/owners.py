"""Works out which run each row belongs to, from its own cells or by way of a run id."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ..errors import PreregError, count, listing
from ..plan.schema import Key, StudyPlan
from .filters import Selection, require_matches
from .labels import Labels, text_of
from .names import loose
from .options import Options
from .shapes import Block, Shape

Owned = tuple[Block, list[Key]]
"""A block, and the run of each of its rows."""


class Owners:
    def __init__(self, plan: StudyPlan, run_set: str, options: Options, shapes: Sequence[Shape]) -> None:
        self.plan, self.options, self.run_set = plan, options, run_set
        self.labels = Labels(plan, run_set, options)
        self.pattern = options.pattern(plan)
        self.planned = {arm: set(units) for arm, units in plan.units_of(run_set).items()}
        self.places: dict[Key, str] = {}
        """Where each run is first named."""
        self._by_id: dict[str, tuple[Key, str]] = {}
        self._ids: dict[tuple[str, Key], tuple[str, str]] = {}
        self._gone: set[Key | str] = set()
        """The runs, and the run ids, that a filter left out of one sheet, and so out of all."""
        self._shared: dict[Key | str, Selection] = {}
        """Those that a sheet has twice: once left out, and once kept."""
        self._selections = {shape: Selection(shape) for shape in shapes}
        require_matches(options, list(self._selections.values()))
        self._readers = {shape: self._reader(shape) for shape in shapes}
        for shape in shapes:
            self._note_gone(shape)
        self._keys: dict[Shape, dict[int, Key]] = {}
        # The sheets that give run ids their meaning come first.
        for shape in sorted(shapes, key=lambda shape: (self._readers[shape] is None, bool(shape.keys))):
            self._own(shape)

    @property
    def left_out(self) -> list[Key]:
        return sorted(key for key in self._gone if isinstance(key, tuple))

    def _reader(self, shape: Shape) -> Callable[[int], Key] | None:
        """What gives a row's run, if the sheet itself names arms and units."""
        sheet, unit = shape.sheet, self.plan.unit_name
        places = {name: shape.places[name] for name in ("arm", unit) if name in shape.places}
        split = shape.find(self.options.split[0]) if self.options.split else None
        parts = self.pattern[1] if self.pattern and split is not None else []
        places |= dict.fromkeys(parts, split or 0)
        only_arm = next(iter(self.plan.arms)) if len(self.plan.arms) == 1 else None
        if unit not in places or ("arm" not in places and only_arm is None):
            return None
        known: dict[tuple[str, type, str], Any] = {}

        def part(row: int, name: str, read: Callable[..., Any]) -> Any:
            cell = sheet.rows[row][places[name]]
            if (memo := (name, type(cell), str(cell))) not in known:
                if self.pattern and name in parts:
                    if not (fit := self.pattern[0].fullmatch(text_of(cell)[:200])):
                        raise PreregError(
                            f"{sheet.at(row)}: {text_of(cell)!r:.60} does not fit the template of --split. "
                            "Mend the template, or leave the row out with --without."
                        )
                    cell = fit[parts.index(name) + 1]
                known[memo] = read(sheet, row, sheet.header[places[name]], cell)
            return known[memo]

        return lambda row: Key(
            part(row, "arm", self.labels.arm) if "arm" in places else str(only_arm),
            part(row, unit, self.labels.unit),
        )

    def _names(self, shape: Shape, rows: Iterable[int]) -> set[Key | str]:
        names: set[Key | str] = set()
        for row in rows:
            if shape.id_place is not None:
                names.add(text_of(shape.sheet.rows[row][shape.id_place]))
            if read := self._readers[shape]:
                with suppress(PreregError):  # a row that is left out need not make sense
                    names.add(read(row))
        return names

    def _note_gone(self, shape: Shape) -> None:
        selection = self._selections[shape]
        if selection.biting:
            left_out = self._names(shape, set(range(len(shape.sheet.rows))) - set(selection.of_runs))
            kept = self._names(shape, selection.of_runs)
            self._gone |= left_out - kept
            if not shape.keys:
                self._shared |= dict.fromkeys(left_out & kept, selection)

    def _require_distinct(self, name: Key | str, place: str, shape: Shape) -> None:
        other = self._shared[name]
        if lacking := sorted(other.biting - self._selections[shape].found.keys()):
            raise PreregError(
                f"{place}: {repr(name) if isinstance(name, str) else self.plan.name_of(*name)} also names a "
                f"run that was left out of {other.sheet.name}, and these rows could be of either. Join the "
                "files on a column that tells the runs apart, with --run-id. If the filter only chooses "
                f"among one run's rows, name its table, as in TABLE:{lacking[0]}=..."
            )

    def _own(self, shape: Shape) -> None:
        sheet, read = shape.sheet, self._readers[shape]
        if read is None and shape.id_place is None:
            return
        keys = self._keys[shape] = {}
        rows, joined = self._selections[shape].of_runs, set(self._by_id)
        for row in rows:
            run_id = "" if shape.id_place is None else text_of(sheet.rows[row][shape.id_place])
            if run_id and run_id in self._gone:
                continue
            if read is None:
                keys[row] = self._run_of(run_id, sheet.at(row), shape)
            elif (key := read(row)) not in self._gone:
                keys[row] = key
                if key not in self.places:
                    self._admit(key, sheet.at(row))
                if run_id and shape.id_place is not None:
                    self._link(run_id, key, loose(sheet.header[shape.id_place]), sheet.at(row))
            if self._shared and (name := run_id if run_id in joined else keys.get(row)) in self._shared:
                self._require_distinct(name, sheet.at(row), shape)
        self._note_following(shape, len(rows) - len(keys), "row")

    def _note_following(self, shape: Shape, number: int, what: str) -> None:
        if number:
            note = f"left out {count(number, what)} of runs that were left out of another file"
            shape.sheet.notes.append(f"{shape.sheet.name}: {note}")

    def _admit(self, key: Key, place: str) -> None:
        if self.planned and key[1] not in self.planned.get(key[0], ()):
            units = sorted(self.planned.get(key[0], ()), key=str)
            raise PreregError(
                f"{place}: {self.plan.name_of(*key)} is not in the plan's set {self.run_set}, which gives "
                f"that arm: {listing(units)}. Leave it out with --without, or import into a new set."
            )
        self.places[key] = place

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

    def _run_of(self, run_id: str, place: str, shape: Shape) -> Key:
        if run_id not in self._by_id:
            raise PreregError(
                f"{place}: no file gives the arm and {self.plan.unit_name} of the run {run_id!r}. Name the "
                f"file that has them with --run-list, and its columns with --column. {shape.sheet.name} "
                f"has: {listing(shape.sheet.header)}."
            )
        return self._by_id[run_id][0]

    def blocks(self, shape: Shape) -> list[Owned]:
        rows = self._selections[shape].rows
        if (keys := self._keys.get(shape)) is not None:
            blocks = shape.blocks([row for row in rows if row in keys])
            return [(block, [keys[row] for row in block.rows]) for block in blocks]
        blocks = shape.chart(rows, self._gone.union(self._by_id)) if self.options.run_ids else []
        if not blocks:
            raise shape.lacks(
                self.plan.unit_name if "arm" in shape.places or len(self.plan.arms) == 1 else "arm",
                ", take it from the run's name with --split, or from another file with --run-id",
            )
        kept = [block for block in blocks if block.run_id not in self._gone]
        for block in kept:
            if block.run_id in self._shared:
                self._require_distinct(str(block.run_id), shape.sheet.top, shape)
        self._note_following(shape, len(blocks) - len(kept), "column")
        return [(b, [self._run_of(str(b.run_id), shape.sheet.top, shape)] * len(b.rows)) for b in kept]
