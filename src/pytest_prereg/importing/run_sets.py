"""Stores tables made elsewhere as a retrospective run set: all of the runs, or none."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import PreregError, count, listing, suggest
from ..plan.schema import REHEARSAL, RETROSPECTIVE, SLUG, Key, StudyPlan
from ..project import audit, trust
from ..project.gitignore import keep_in_git
from ..project.provenance import stamp
from ..project.study import Study
from ..storage.runs import StoredRun, new_run, write_import
from ..storage.tables import encode
from .discovery import Folder
from .options import Options, scoped
from .owners import Owners
from .parts import Part, notes_on, require_options_used
from .sheets import NONE
from .tables import Tables


class Imported(NamedTuple):
    runs: list[StoredRun]
    notes: list[str]
    """What was ignored, left out, missing, or read under another name."""


def import_runs(study: Study, path: Path, name: str, options: Options, *, store: bool = True) -> Imported:
    """Import a folder that has a file per table, or one file."""
    plan = study.plan
    _require_retrospective(study, name)
    options = replace(options, root=study.root, effects=set())
    options.check(plan)
    trust.require("import", audit.faults_of(study))
    folder = Folder(plan, path, options)
    parts = folder.parts
    require_options_used(plan, options, parts)
    owners = Owners(plan, name, options, parts)
    _require_new(study, name, owners.places)
    tables = Tables(plan, options)
    for part in parts:
        if part.table:
            tables.add(part, owners.rows[part])
    for given, header in options.columns:  # one that no file has is a slip, not a column that the runs lack
        table, column = scoped(plan, given)
        having = (part for part in parts if column in part.columns and table in (None, part.table))
        if header != NONE and not any(part.headers[column] == header for part in having):
            known = dict.fromkeys(other for part in parts for other in part.sheet.unused)
            raise PreregError(f"--column {given}: no file has {header!r}. {suggest(header, known)}")
    options.require_effects()

    stamps = {arm: stamp(study, name, arm, imported=True) for arm in plan.arms}
    runs = []
    for key, place in sorted(owners.places.items()):
        outputs = {table: columns for table in tables.pieces if (columns := tables.of(key, table))}
        try:
            runs.append(new_run(stamps[key.arm], key, encode(plan, key.arm, outputs, whole=False, gaps=True)))
        except PreregError as error:
            raise PreregError(f"{place}: {plan.name_of(*key)}: {error}") from None
    _require_read(owners.rows, runs)
    if not any(run.tables for run in runs):
        raise PreregError(
            f"every value in {listing(part.sheet.name for part in parts)} is empty or left out. If the "
            "cells hold formulas, open the file in a spreadsheet and save it, so that they have values."
        )
    notes = [*folder.notes(), *notes_on(parts), *_lack_notes(plan, runs, tables.pieces)]
    if left_out := [plan.name_of(*key) for key in sorted(k for k in owners.gone if isinstance(k, Key))]:
        notes.append(f"left out {count(len(left_out), 'whole run')}: {listing(left_out)}")
    planned = study.sets[name].missing if owners.planned else []
    if missing := [plan.name_of(*key) for key in planned if key not in owners.places]:
        notes.append(f"{name} still lacks {listing(missing, 4)}. Entries that need them get no verdict.")
    if store:
        origin: dict[str, Any] = {"study": study.name, "set": name, "notes": notes}
        origin["files"] = {part.file.name: part.file.digest for part in parts}
        stated = vars(options) | {"root": None, "effects": None}
        origin["options"] = {option: value for option, value in stated.items() if value}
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


def _require_read(owned: Mapping[Part, Collection[Key]], runs: Sequence[StoredRun]) -> None:
    """A stored run is never replaced, so none may lack a column that its file has under a longer name."""
    stored = {run.key: run.manifest["tables"] for run in runs}
    used = {(part.sheet.name, header) for part in owned for header in part.sheet.used}
    for part, keys in owned.items():
        for name in (name for name in part.values if name not in part.columns):
            if not (near := [header for header in part.near(name) if (part.sheet.name, header) not in used]):
                continue
            for key in keys:
                summary = stored[key].get(str(part.table))
                wanted = name in part.plan.outputs[str(part.table)].values_of(key.arm)
                if wanted and not (summary and name in summary["columns"]):
                    raise PreregError(
                        f"{part.sheet.at()}: {part.plan.name_of(*key)} would be stored without {name!r}, and "
                        f"the file has {listing(map(repr, near))}. Name it with --column '{name}={near[0]}' "
                        f"or, if the runs have no {name}, say --column '{name}={NONE}'."
                    )


def _lack_notes(plan: StudyPlan, runs: Sequence[StoredRun], read: Collection[str]) -> Iterator[str]:
    """What the runs lack, and where they differ in length."""
    if absent := [table for table in plan.outputs if table not in read]:
        yield f"no file has the table {listing(absent)}. Entries that need it get no verdict."
    lacking: dict[str, list[str]] = defaultdict(list)
    lengths: dict[Any, dict[int, str]] = defaultdict(dict)
    for run, table in product(runs, read):
        summary, name = run.manifest["tables"].get(table), plan.name_of(*run.key)
        for column in plan.outputs[table].values_of(run.key.arm):
            if not summary or column not in summary["columns"]:
                lacking[f"{table}.{column}"].append(name)
        if summary and plan.seeded:  # items may well differ in size
            lengths[table, run.key.arm, run.key.levels].setdefault(summary["rows"], name)
    for table, sizes in {table: sizes for (table, *_), sizes in lengths.items() if len(sizes) > 1}.items():
        few, many = (f"{sizes[rows]} has {count(rows, 'row')}" for rows in (min(sizes), max(sizes)))
        yield f"{table}: the runs differ in length: {few}, and {many}"
    for column, names in lacking.items():
        which = "any run" if len(names) == len(runs) else listing(names, 4)
        yield f"no value of {column} for {which}. Entries that need it get no verdict."
