"""Stores tables made elsewhere as a retrospective run set: all of the runs, or none."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import PreregError, count, listing, suggest
from ..files import digest_bytes
from ..plan.schema import MAX_RUNS, REHEARSAL, RETROSPECTIVE, SLUG, Key
from ..project import audit, trust
from ..project.gitignore import keep_in_git
from ..project.provenance import stamp
from ..project.study import Study
from ..storage.runs import StoredRun, new_run, write_import
from ..storage.tables import encode
from .discovery import Sources
from .options import Options, scoped
from .owners import Owners
from .shapes import Shape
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
    sources = Sources(plan, path, options)
    shapes = [Shape(plan, source, options) for source in sources.found]
    _require_named(options, shapes)
    owners = Owners(plan, name, options, shapes)
    if len(owners.places) > MAX_RUNS:
        raise PreregError(
            f"the files have {len(owners.places):,} runs, over the limit of {MAX_RUNS:,} for one import. "
            "Check that the arm and unit columns are the right ones, or import them in parts."
        )
    _require_new(study, name, owners.places)
    tables = Tables(plan, options)
    for shape in shapes:
        tables.add(shape, owners.blocks(shape))
    _require_mapped(study, options, shapes)

    stamps = {arm: stamp(study, name, arm, imported=True) for arm in plan.arms}
    runs = []
    for key, place in sorted(owners.places.items()):
        arm, unit = key.arm, key.unit
        own = tables.of(key)
        try:
            runs.append(new_run(stamps[arm], key, encode(plan, arm, own, whole=False)))
        except PreregError as error:
            raise PreregError(f"{place}: {plan.name_of(arm, unit)}: {error}") from None
    if not any(run.tables for run in runs):
        raise PreregError(
            f"every value in {listing(source.name for source in sources.found)} is empty or left out. If the "
            "cells hold formulas, open the file in a spreadsheet and save it, so that they have values."
        )
    notes = [*_reading_notes(sources, shapes), *tables.notes(len(runs))]
    if left_out := [plan.name_of(*key) for key in owners.left_out]:
        notes.append(f"left out {count(len(left_out), 'whole run')}: {listing(left_out)}")
    planned = study.sets[name].missing if owners.planned else []
    if missing := [plan.name_of(*key) for key in planned if key not in owners.places]:
        notes.append(f"{name} still lacks {listing(missing, 4)}. Entries that need them get no verdict.")
    if store:
        files = {source.file.name: digest_bytes(source.file.content) for source in sources.found}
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
    known = next((own for own in [*study.sets, REHEARSAL] if own.lower() == name.lower()), name)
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


def _require_named(options: Options, shapes: Sequence[Shape]) -> None:
    wanted = [("--run-id", [header]) for header in options.run_ids]
    wanted += [("--split", [options.split[0]])] if options.split else []
    wanted += [("--long", list(options.long))] if options.long else []
    for option, headers in wanted:
        if not any(all(shape.find(header) is not None for header in headers) for shape in shapes):
            known = dict.fromkeys(name for shape in shapes for name in shape.sheet.header)
            raise PreregError(
                f"{option}: no file has the column{'s' * (len(headers) > 1)} "
                f"{' and '.join(map(repr, headers))}. {suggest(headers[0], known)}"
            )


def _require_mapped(study: Study, options: Options, shapes: Sequence[Shape]) -> None:
    """A column that the user named and no file has is a slip, not a column that the runs lack."""
    for name, header in options.columns:
        table, column = scoped(study.plan, name)
        own = [shape for shape in shapes if table in (None, shape.table)]
        if not any(column in shape.seen and shape.headers[column] == header for shape in own):
            known = dict.fromkeys(other for shape in own for other in shape.ignored)
            raise PreregError(f"--column {name}: no file has {header!r}. {suggest(header, known)}")


def _reading_notes(sources: Sources, shapes: Sequence[Shape]) -> Iterator[str]:
    if unused := sources.unused:
        yield f"ignored {listing(unused)}"
    yield from map(str, sources.unreadable.values())
    for name in dict.fromkeys(shape.sheet.name for shape in shapes):
        own = [shape for shape in shapes if shape.sheet.name == name]
        yield from dict.fromkeys(note for shape in own for note in shape.sheet.notes)
        if renamed := dict.fromkeys(note for shape in own for note in shape.notes):
            yield f"{name}: read {listing(renamed, 20)}"
        if ignored := [repr(h) for h in own[0].ignored if all(h in shape.ignored for shape in own[1:])]:
            yield f"{name}: ignored the column{'s' * (len(ignored) > 1)} {listing(ignored, 20)}"
