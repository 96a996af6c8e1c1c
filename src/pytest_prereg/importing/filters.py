"""Applies --where and --without to a sheet, and refuses runs that their tracker marks as unfinished."""

from collections.abc import Sequence

from ..errors import PreregError, count, listing, suggest
from .labels import text_of, value_of
from .names import loose
from .options import Options
from .shapes import Filter, Shape

UNFINISHED = {"crashed", "failed", "killed", "running", "scheduled", "pending", "preempted", "preempting"}


class Selection:
    """A plain filter chooses runs. One that names a table chooses rows, and their runs stay in the set."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.sheet = shape, shape.sheet
        self.found: dict[str, set[str]] = {}
        """For each filter whose column is here: the texts in that column."""
        self.biting: set[str] = set()
        """The plain filters that left a row out."""
        self._allowed: set[tuple[int, str]] = set()
        self.of_runs = self._apply(range(len(self.sheet.rows)), plain=True)
        self.rows = self._apply(self.of_runs, plain=False)
        self._require_finished()

    def _apply(self, rows: Sequence[int], *, plain: bool) -> Sequence[int]:
        for own in self.shape.filters:
            if own.plain == plain and (place := self.shape.find(own.header)) is not None:
                kept = self._kept(own, place, rows)
                self.biting |= {own.name} if plain and len(kept) < len(rows) else set()
                rows = kept
        return rows

    def _kept(self, own: Filter, place: int, rows: Sequence[int]) -> list[int]:
        sheet, keep = self.sheet, own.option == "--where"
        texts = [text_of(row[place]) for row in sheet.rows]
        distinct = self.found[own.name] = set(texts)
        # Arms and run ids may be 1 and 001, so a value that a cell has exactly names no other spelling.
        exact = (
            distinct & set(own.values)
            if place in (self.shape.places.get("arm"), self.shape.id_place)
            else set()
        )
        wanted = {value_of(value) for value in own.values if value not in exact}
        named = exact | {text for text in distinct if value_of(text) in wanted}
        self._allowed |= {(place, text) for text in named if keep}
        if gone := [texts[row] for row in rows if (texts[row] in named) != keep]:
            sheet.notes.append(
                f"{sheet.name}: {own.option} left out {count(len(gone), 'row')}, "
                f"with {sheet.header[place]} {listing(map(repr, dict.fromkeys(gone)), 4)}"
            )
        return [row for row in rows if (texts[row] in named) == keep]

    def _require_finished(self) -> None:
        for place, header in enumerate(self.sheet.header):
            if loose(header) in ("state", "status") and place not in self.shape.places.values():
                for row in self.rows:
                    state = text_of(self.sheet.rows[row][place])
                    if state.lower() in UNFINISHED and (place, state) not in self._allowed:
                        raise PreregError(
                            f"{self.sheet.at(row)}: this run's {header} is {state!r}, so its values may not "
                            f"be final. Leave such runs out with --where {header}=finished, or keep them by "
                            f"adding --where {header}={state} too."
                        )


def require_matches(options: Options, selections: Sequence[Selection]) -> None:
    """A filter that fits no row is a slip, and would keep or drop the wrong runs."""
    for name, value in (*options.where, *options.without):
        if not (columns := [own.found[name] for own in selections if name in own.found]):
            raise PreregError(f"no file has the column {name!r} that --where or --without names.")
        texts = set().union(*columns)
        if value not in texts and value_of(value) not in map(value_of, texts):
            raise PreregError(f"{name}={value}: no row has {value!r} there. {suggest(value, sorted(texts))}")
    if not any(own.rows for own in selections):
        raise PreregError("--where and --without leave no row to import.")
