"""Reads the files that one run of a command wrote, as a table's `columns` and `read` describe them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing
from ..plan.schema import Key, StudyPlan
from .files import File, link_resumed
from .names import loose, meaning
from .numbers import MEASURED, Numbers
from .options import Options
from .parts import Part, notes_on, require_options_used
from .sheets import Wanted, limit, text_of
from .tables import Tables, with_gaps


def read_table(
    root: Path, plan: StudyPlan, table: str, run: Key, files: Sequence[tuple[Path, Mapping[str, str]]]
) -> tuple[dict[str, Any], list[str]]:
    """A run's table as columns, and notes on what was ignored. Each file comes with the keys in its path."""
    spec, options = plan.outputs[table], Options.of_plan(plan, table, root)
    opened = [(File(path, path.name), keys) for path, keys in files]
    link_resumed(opened)
    parts, rows = [], 0
    for file, keys in opened:
        parts.append(Part(plan, options, table, file, keys))
        limit(f"{file.name}, with the files before it,", rows=(rows := rows + len(parts[-1].rows)))
    require_options_used(plan, options, parts)
    tables = Tables(plan, options)
    for part in parts:
        tables.add(part, {run: part.rows})
        # It is no refusal, since a script may derive its seeds from the one that it is given.
        seeds = (cell for one in part.sheet.columns if loose(one.header) == "seed" for cell in one.distinct)
        if plan.seeded and not {meaning(text_of(cell)) for cell in seeds} <= {"", run.unit}:
            part.sheet.notes.append("its seed is not the run's. Check that the script uses {seed}.")
    columns = tables.of(run, table)
    for name in spec.values_of(run.arm):
        if not any(name in part.columns for part in parts):
            raise parts[0].lacks(name)
        if name not in columns:
            raise PreregError(f"{listing(part.sheet.name for part in parts)}: {name!r} is always empty.")
    return columns, list(notes_on(parts))


def columns_in(path: Path) -> dict[str, list[Any]]:
    """A file's columns, for drafting a plan: numbers as floats, other cells as text, and gaps as None."""
    options = Options(in_plan=True)
    sheet = File(path, path.name).sheet(None, "", Wanted(set(), set(), set()), options)
    columns: dict[str, list[Any]] = {}
    for column in sheet.columns:
        columns[column.header] = [text_of(cell) or None for cell in column.cells()]
        with suppress(PreregError):
            values, states = Numbers(sheet, [column], options).read(column)
            columns[column.header] = with_gaps(values, states != MEASURED)
    return columns
