"""Stores tables made elsewhere as a retrospective run set: all of the runs, or none."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import PreregError, count, listing
from ..files import digest_bytes
from ..plan.schema import REHEARSAL, RETROSPECTIVE, SLUG, Key, StudyPlan
from ..project import audit, trust
from ..project.gitignore import keep_in_git
from ..project.provenance import stamp
from ..project.study import Study
from ..storage.runs import StoredRun, new_run, write_import
from ..storage.tables import encode
from .accounts import reading_notes, require_columns_used, require_options_used
from .discovery import Folder
from .options import Options
from .owners import Owners
from .tables import Tables


class Imported(NamedTuple):
    runs: list[StoredRun]
    notes: list[str]
    """What was ignored, left out, missing, or read under another name."""


def import_runs(
    study: Study, path: Path, name: str, options: Options | None = None, *, store: bool = True
) -> Imported:
    """Import a folder that has a file per table, or one file."""
    plan, options = study.plan, options or Options()
    _require_retrospective(study, name)
    options.check(plan)
    trust.require("import", audit.faults_of(study))
    folder = Folder(plan, path, options)
    parts = folder.parts
    require_options_used(options, parts)
    owners = Owners(plan, name, options, parts)
    _require_new(study, name, owners.places)
    tables = Tables(plan, options)
    for part in parts:
        if part.table:
            tables.add(part, owners.of_rows[part])
    require_columns_used(plan, options, parts)

    stamps = {arm: stamp(study, name, arm, imported=True) for arm in plan.arms}
    runs = []
    for key, place in sorted(owners.places.items()):
        outputs = {table: columns for table in tables.rows if (columns := tables.of(key, table))}
        try:
            runs.append(new_run(stamps[key.arm], key, encode(plan, key.arm, outputs, whole=False, gaps=True)))
        except PreregError as error:
            raise PreregError(f"{place}: {plan.name_of(*key)}: {error}") from None
    if not any(run.tables for run in runs):
        raise PreregError(
            f"every value in {listing(part.sheet.name for part in parts)} is empty or left out. If the "
            "cells hold formulas, open the file in a spreadsheet and save it, so that they have values."
        )
    notes = [*folder.notes(), *reading_notes(parts), *tables.notes, *_lack_notes(plan, runs, tables.rows)]
    if left_out := [plan.name_of(*key) for key in sorted(k for k in owners.gone if isinstance(k, Key))]:
        notes.append(f"left out {count(len(left_out), 'whole run')}: {listing(left_out)}")
    planned = study.sets[name].missing if owners.planned else []
    if missing := [plan.name_of(*key) for key in planned if key not in owners.places]:
        notes.append(f"{name} still lacks {listing(missing, 4)}. Entries that need them get no verdict.")
    if store:
        files = {file.name: digest_bytes(file.content) for file in folder.files}
        origin = {
            "study": study.name,
            "set": name,
            "files": files,
            "options": options.given(),
            "notes": notes,
        }
        # A command line or a header may hold bytes that are no text.
        origin = json.loads(json.dumps(origin, ensure_ascii=False).encode(errors="replace"))
        notes += keep_in_git(study, name)
        write_import(study.root / study.folder_of(name), runs, origin)
    return Imported(runs, notes)


def _require_retrospective(study: Study, name: str) -> None:
    if not re.fullmatch(SLUG, name):
        raise PreregError(f"{name!r} cannot name a set. Use letters, digits, - and _, as in --as pilot.")
    known = next((other for other in [*study.sets, REHEARSAL] if other.lower() == name.lower()), name)
    if study.plan.standing_of(known) != RETROSPECTIVE:
        raise PreregError(
            f"an import is retrospective, and {name!r} cannot name such a set: only runs made under the "
            "freeze can confirm. Try --as pilot."
        )
    if known != name:
        raise PreregError(f"there is a set {known!r}, and some disks cannot tell {name!r} from it. Use that.")


def _require_new(study: Study, name: str, places: dict[Key, str]) -> None:
    held = study.sets[name].runs if name in study.sets else {}
    if again := [key for key in places if key in held]:
        names = listing((study.plan.name_of(*key) for key in again), 4)
        raise PreregError(
            f"{places[again[0]]}: {name} already has {names}, and a stored run is never replaced. Import "
            "into a new set, leave those out, or first set the earlier ones aside with "
            f"`prereg retract {study.name} --runs {name} --reason ...`."
        )


def _lack_notes(plan: StudyPlan, runs: Sequence[StoredRun], read: Collection[str]) -> Iterator[str]:
    """What the runs lack, and where they differ in length."""
    unscored = "Entries that need it get no verdict."
    if absent := [table for table in plan.outputs if table not in read]:
        yield f"no file has the table {listing(absent)}. {unscored}"
    columns_by_runs: dict[tuple[Key, ...], list[str]] = defaultdict(list)
    for table in read:
        lacking: dict[str, list[Key]] = {column: [] for column in plan.outputs[table].values}
        lengths: dict[Any, dict[int, Key]] = defaultdict(dict)
        for run in runs:
            summary = run.manifest["tables"].get(table)
            for column in plan.outputs[table].values_of(run.key.arm):
                if not summary or column not in summary["columns"]:
                    lacking[column].append(run.key)
            if summary:
                lengths[run.key.arm, run.key.levels].setdefault(summary["rows"], run.key)
        for column, keys in lacking.items():
            if keys:
                columns_by_runs[tuple(keys)].append(f"{table}.{column}")
        # Items may well differ in size. Where seeds do, a run or a file may have been cut short.
        if plan.seeded and len(uneven := max(lengths.values(), key=len, default={})) > 1:
            few, many = (
                f"{plan.name_of(*uneven[n])} has {count(n, 'row')}" for n in (min(uneven), max(uneven))
            )
            yield f"{table}: the runs differ in length: {few}, and {many}"
    for these, columns in columns_by_runs.items():
        names = "any run" if len(these) == len(runs) else listing((plan.name_of(*key) for key in these), 4)
        yield f"no value of {listing(columns)} for {names}. {unscored}"
