"""Whether runs under two names are the same: by their program, settings and code, or by what they gave."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..plan.schema import StudyPlan, Unit
from ..project import code, inputs
from ..project.archive import Archive
from ..rules.arrays import Query
from ..rules.jackknife import inputs_of
from ..storage import cells
from ..storage.format import Code, Launch, SeenRun
from ..storage.runs import StoredRun
from ..storage.tables import number_text
from .reads import Column

DISTINCT_UNDER_ONE_SEED, DISTINCT_UNDER_ANOTHER, UNUSUAL_ROWS = 3, 5, 20
"""Values are the same by no coincidence if so many differ, or so many are not the commonest."""
Place = tuple[str, ...]
"""Some levels as texts, whatever their keys are called."""


def _files(found: Launch) -> Code:
    return {path: digest for path, digest in found["code"].items() if code.is_file(path)}


def _program(found: Launch) -> set[str]:
    """The paths and digests of its modules.

    A command's code may be the whole project, so a command has only itself and the files that it names.
    """
    files = _files(found)
    if found["function"] and not found["runner"]:
        words = [word.removeprefix("./") for word in found["function"].split()]
        named = files.keys() & {*words, *(f"{word.replace('.', '/')}.py" for word in words)}
        return {found["function"], *named, *(files[path] for path in named if path.endswith(".py"))}
    modules = [path for path in files if path.endswith(".py") and PurePosixPath(path).stem != "__init__"]
    return {*modules, *map(files.__getitem__, modules), *filter(None, [found["runner"]])}


def same_program(one: Launch, other: Launch) -> bool:
    """Whether they share a module, whatever was edited in between."""
    return not _program(one).isdisjoint(_program(other))


def same_settings(one: Launch, other: Launch) -> bool:
    """Whether some combination of each one's grid gives the runner the same settings."""
    if one["settings"] is None or other["settings"] is None:
        return False
    choices, other_choices = (
        {name: [value] for name, value in (found["settings"] or {}).items()} | found["grid"]
        for found in (one, other)
    )
    return choices.keys() == other_choices.keys() and all(
        any(value in other_choices[name] for value in values) for name, values in choices.items()
    )


def same_method(plan: StudyPlan, ours: Launch, other: Launch) -> bool:
    """Whether one program was given the same settings.

    Where settings do not tell the plan's arms apart, as with `ours: {}` and `forest: {}`, their names must.
    """
    if ours["function"] and other["function"] and ours["function"] != other["function"]:
        return False
    settings = plan.arms[ours["arm"]].settings
    goes_by_name = not settings or sum(arm.settings == settings for arm in plan.arms.values()) > 1
    if ours["reads_arm"] and goes_by_name and ours["arm"] != other["arm"]:
        return False
    return same_settings(ours, other) and same_program(ours, other)


def same_code(ours: Launch, other: Launch, *, planned_in: Path | None = None) -> bool:
    """Paths do not count, so that a copy of the code is the same. A launch lists only some of its files.

    Runs that are only planned would read the project's files as these are now.
    """
    shared = ours["code"].keys() & other["code"].keys()
    if any(ours["code"][name] != other["code"][name] for name in shared if inputs.path_in(name)):
        return False
    if planned_in and code.edited(planned_in, other["code"]):
        return False
    digests, other_digests = (set(_files(found).values()) for found in (ours, other))
    if not (digests and other_digests):
        return ours["runner"] == other["runner"]
    return digests <= other_digests or other_digests <= digests


def _text(level: Any) -> str:
    return number_text(float(level)) if isinstance(level, int | float) else str(level)


def _place(levels: Mapping[str, Any]) -> Place:
    return tuple(sorted(map(_text, levels.values())))


def _numbers(runs: Iterable[StoredRun], column: Column) -> np.ndarray:
    table, name = column
    parts = [cells.numbers(run.tables[table], run.manifest["tables"][table], name) for run in runs]
    return np.concatenate(parts)


class Values:
    """Some columns of one arm's runs, to be set against earlier runs whatever those called them."""

    def __init__(self, archive: Archive, runs: Iterable[StoredRun], columns: Collection[Column]) -> None:
        self._archive, self._digests = archive, archive.column_digests
        self._runs: dict[Place, dict[Unit, StoredRun]] = defaultdict(dict)
        for run in runs:
            tables = run.manifest["tables"]
            if all(table in run.tables and name in tables[table]["columns"] for table, name in columns):
                self._runs[_place(dict(run.key.levels))][run.key.unit] = run

    def _pairs(self, earlier: Sequence[Launch]) -> list[tuple[StoredRun, list[SeenRun]]]:
        """Each run with the earlier attempts of its unit or, if they share none, of its rank among units."""
        theirs: dict[Place, dict[Unit, list[SeenRun]]] = defaultdict(lambda: defaultdict(list))
        for seen in (run for found in earlier for run in found["finished"]):
            theirs[_place(seen["levels"])][seen["unit"]].append(seen)
        pairs = []
        for place in self._runs.keys() & theirs.keys():
            ours, others = self._runs[place], theirs[place]
            units = [(unit, unit) for unit in ours if unit in others]
            ranked = (sorted(side, key=lambda unit: (len(str(unit)), str(unit))) for side in (ours, others))
            pairs += [(ours[one], others[other]) for one, other in units or zip(*ranked, strict=False)]
        return pairs

    def _gave(self, run: StoredRun, column: Column, attempts: list[SeenRun]) -> bool:
        digest = self._digests(run).get(column)
        return any(
            seen["result"] == run.result or digest in self._archive.columns_of(seen) for seen in attempts
        )

    def repeat(self, earlier: Sequence[Launch], columns: Collection[Column], *, alone: bool) -> bool:
        """Whether the earlier runs gave these very columns, beyond coincidence.

        If they are `alone` in deciding the entry, one number is enough, if it is not round and no seed
        moves it.
        """
        pairs = self._pairs(earlier)
        if not pairs or not all(self._gave(run, one, seen) for run, seen in pairs for one in columns):
            return False
        same_units = all(run.key.unit == seen[0]["unit"] for run, seen in pairs)
        for column in columns:
            values, counts = np.unique(_numbers((run for run, _ in pairs), column), return_counts=True)
            if len(values) >= (DISTINCT_UNDER_ONE_SEED if same_units else DISTINCT_UNDER_ANOTHER):
                return True
            if counts.sum() - counts.max() >= UNUSUAL_ROWS:
                return True
            is_round = all(float(f"{value:.3g}") == value for value in values[np.isfinite(values)])
            if alone and not is_round and self.ignore_the_seed([column]):
                return True
        return False

    def ignore_the_seed(self, columns: Collection[Column]) -> bool:
        """Whether all the units gave the same, in each combination of a grid."""
        return all(
            len({self._digests(run).get(column, run.result) for run in runs.values()}) == 1
            for runs in self._runs.values()
            for column in columns
        )


def levels_at(fixed: Mapping[str, Any], query: Query, rows: Mapping[str, np.ndarray]) -> set[Place]:
    """The levels of what a claim is over, in the rows that it selects. `fixed` holds for all the rows."""
    assert query.over
    size = len(next(iter(rows.values()))) if rows else 1
    columns = {key: np.full(size, _text(level), object) for key, level in fixed.items()} | dict(rows)
    if not columns.keys() >= set(query.over.keys):
        return set()
    selected = np.ones(size, bool)
    for key, wanted in query.where + query.by:
        if key in columns:
            texts = set(map(_text, wanted))
            selected &= [text in texts for text in columns[key]]
    return set(zip(*(columns[key][selected] for key in query.over.keys), strict=True))


def levels_in(run: StoredRun, query: Query) -> set[Place]:
    """The levels at which a run gave the query's column. A level may have been one of its settings."""
    given = (run.manifest["settings"] or {}) | dict(run.key.levels)
    fixed, levels = {key: given[key] for key in query.keys if key in given}, set()
    for table, summary in run.manifest["tables"].items():
        if table in run.tables and {*summary["columns"], *given} >= set(inputs_of(query.column)):
            keys = [key for key in query.keys if key in summary["columns"]]
            rows = {key: cells.texts(run.tables[table], summary, key) for key in keys}
            levels |= levels_at(fixed, query, rows)
    return levels
