"""Gathers all the runs whose results the author could have seen.

A *launch* is some runs of one arm that began. A verdict may rest only on the project's own files. So launches
that lie elsewhere, on another git ref or only in this machine's journal, are looked for by the commands that
write, and copied into the event or the launch record that they store.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import PreregError, count, listing
from ..files import document_id
from ..paths import runs_folder
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, StudyPlan, Unit
from ..storage.documents import parse_document
from ..storage.format import Launch
from ..storage.launches import Journal, launches_of, read_launch_records
from ..storage.runs import StoredRun, subfolders

if TYPE_CHECKING:
    from .study import Study

IN_THE_JOURNAL = "on this machine, and left no files in the project"


class Seen(NamedTuple):
    launch: Launch
    noted_by: str | None = None
    """The ledger event that holds it, which therefore came after it whatever the clocks said."""


def noted(study: Study) -> Iterator[Seen]:
    """What the study's own events and launch records say that commands found elsewhere."""
    for event in (*study.ledger.versions, *study.ledger.retractions):
        yield from (Seen(found, event.id) for found in event.body.get("elsewhere", ()))
    for one in study.launch_records.values():
        yield from map(Seen, one["elsewhere"])


def on_record(study: Study) -> list[Seen]:
    """Every launch that the project's files hold: of this study, of the others, and of retired ones."""
    archive = study.archive
    seen = list(noted(study))
    for name in archive.studies_with_runs:
        seen += map(Seen, archive.launches(name))
    for name in archive.studies_with_ledgers:
        if name != study.name and (retirement := archive.ledger(name).retirement):
            seen += map(Seen, retirement.body["elsewhere"])
    return seen


def is_of(study: Study, found: Launch) -> bool:
    """Whether these were registered runs of this very study."""
    return found["standing"] in REGISTERED and (
        found["study"] == study.name or found["ledger"] in study.ledger.events
    )


def is_on_another_ref(found: Launch) -> bool:
    """Runs outside the project are found either there or in the journal."""
    return found.get("where", IN_THE_JOURNAL) != IN_THE_JOURNAL


def _ids_on_disk(study: Study) -> set[str]:
    """The ids of every launch record and attempt in the project, from the names of files alone."""
    ids: set[str] = set()
    for name in subfolders(study.root / "experiments"):
        ids.update(read_launch_records(study.root, name)[0])
        for pattern in ("*/*/*", "*/import-*/*/*"):  # SET/PLACE/ID, with or without an import's folder
            ids.update(map(os.path.basename, glob.iglob(pattern, root_dir=study.root / runs_folder(name))))
    return ids


def _on_other_refs(study: Study, known: set[str]) -> Iterator[Launch]:
    """Adds the ids of what it finds to `known`."""
    repository = study.repository
    files = {
        file.name: file
        for file in repository.on_any_ref()
        if file.kind in ("run", "launch") and file.name not in known
    }
    by_commit: dict[str, tuple[list[Launch], list[StoredRun]]] = {}
    for file, content in zip(files.values(), repository.contents(files.values()), strict=True):
        begun, attempts = by_commit.setdefault(file.commit, ([], []))
        # One may have been committed damaged. Its launch record, or the journal, still tells of it.
        with suppress(PreregError):
            document = parse_document(content, file.name)
            if file.kind == "launch":
                begun.append(document["begun"])
            else:
                attempts.append(StoredRun(file.name, file.path, document, {}))
            known.add(file.name)
    for commit, (begun, attempts) in by_commit.items():
        where = repository.whereabouts(commit)
        for found in (*begun, *launches_of(attempts)):
            yield {**found, "where": where}


def _in_the_journal(journal: dict[str, Launch], known: set[str]) -> Iterator[Launch]:
    for launch_id, found in journal.items():
        absent = [run for run in found["finished"] if run["id"] not in known]
        if found["standing"] in REGISTERED:
            all_here = launch_id in known and not absent
        else:  # it has no launch record in the project, and may have been stopped partway
            stored = {run["unit"] for run in found["finished"]}
            all_here = not absent and stored.issuperset(found["units"])
        if not all_here:
            yield {**found, "finished": absent, "where": IN_THE_JOURNAL}


def _identity(found: Launch) -> str:
    return document_id({**found, "where": None})


def _registered_units(*plans: StudyPlan) -> set[Unit]:
    by_arm = (plan.units_of(name) for plan in plans for name in plan.registered_sets)
    return {unit for arms in by_arm for units in arms.values() for unit in units}


def _registered_settings(plan: StudyPlan) -> list[dict[str, Any]]:
    return [plan.settings_of(name, arm) for name in plan.registered_sets for arm in plan.arms]


def _news(study: Study, launches: Iterable[Launch]) -> list[Launch]:
    """Those that the study's record does not hold yet, each once."""
    held = {_identity(seen.launch) for seen in noted(study)}
    distinct = {_identity(launch): launch for launch in launches}
    return [launch for identity, launch in distinct.items() if identity not in held]


def find_elsewhere(study: Study, *, lost: Iterable[str] = ()) -> list[Launch]:
    """The runs that lie on other git refs, or that only the journal remembers.

    `lost` ones count as absent.
    """
    # The journal first. Other jobs may be at work, and each writes a run to disk before it notes it there.
    journal = Journal(study.repository).launches()
    known = _ids_on_disk(study) - set(lost)
    on_refs = list(_on_other_refs(study, known))
    noted_here = {run["id"]: run for found in journal.values() for run in found["finished"]}
    for found in on_refs:  # only their manifests were read, and the journal may know their columns
        found["finished"] = [noted_here.get(run["id"], run) for run in found["finished"]]
    units, settings = _registered_units(study.plan), _registered_settings(study.plan)

    def bears(launch: Launch) -> bool:
        # Under other seeds it may have given the same values. Each study notes its own rehearsals.
        alike = launch["settings"] in settings and (
            launch["standing"] != REHEARSAL or launch["study"] == study.name
        )
        return alike or is_of(study, launch) or not units.isdisjoint(launch["units"])

    return _news(study, filter(bears, [*on_refs, *_in_the_journal(journal, known)]))


def find_beside(study: Study) -> list[Launch]:
    """The project's other runs that have the settings of one of the study's arms, and one of its units.

    They are noted since a pilot can be deleted. A registered run cannot, and is noted only to put it before
    the study whatever the clocks say. For that the first of its kind is enough.
    """
    archive, units, settings = study.archive, _registered_units(study.plan), _registered_settings(study.plan)
    others = (found for name in archive.studies_with_runs for found in archive.launches(name))
    pilots, registered = [], dict[int, Launch]()
    for found in sorted(others, key=lambda found: found["started"]):
        if is_of(study, found) or found["settings"] not in settings or units.isdisjoint(found["units"]):
            continue
        if found["standing"] in REGISTERED:
            registered.setdefault(settings.index(found["settings"] or {}), found)
        else:
            pilots.append(found)
    return _news(study, map(archive.with_columns, [*pilots, *registered.values()]))


def still_elsewhere(study: Study) -> Iterator[Launch]:
    """What the study's record says was found elsewhere, less all that has come into the project since."""
    launch_records = {_identity({**one, "started": ""}) for one in study.archive.begun(study.name)}
    for found, _ in noted(study):
        if "where" in found and is_of(study, found):
            absent = [run for run in found["finished"] if not study.archive.attempt(run["id"])]
            as_launched: Launch = {**found, "started": "", "finished": []}
            if absent or not (found["finished"] or _identity(as_launched) in launch_records):
                yield {**found, "finished": absent}


def told(study: Study, launches: Iterable[Launch]) -> Iterator[str]:
    """For a reader: a sentence for each place, outside the project, in which runs of the study were found."""
    places: dict[tuple[str, str], list[Launch]] = {}
    for found in launches:
        if "where" in found and is_of(study, found):
            places.setdefault((found["set"], found["where"]), []).append(found)
    for (run_set, where), group in places.items():
        arms = listing(dict.fromkeys(found["arm"] for found in group))
        finished = len({run["id"] for found in group for run in found["finished"]})
        if where != IN_THE_JOURNAL:
            yield f"{run_set} runs of {arms} were found {where}, {finished} of them finished."
        else:
            yield f"{run_set} runs of {arms} began {where} ({count(finished, 'finished run')})."


def refuse_overlap(study: Study, name: str, runs: Iterable[tuple[Key, Any]]) -> None:
    """Refuse runs of the unregistered set `name`, each a key and its settings, that are also registered."""
    plan, others = study.plan, f"other {study.plan.unit_name}s"
    if name == REHEARSAL:  # it leaves no record, so no settings make it safe
        units = _registered_units(plan, *(version.snapshot.plan for version in study.ledger.versions))
        if shared := dict.fromkeys(repr(key.unit) for key, _ in runs if key.unit in units):
            raise PreregError(
                f"the rehearsal would show how the registered {plan.unit_name}s {listing(shared, 3)} come "
                f"out, and it leaves no record. Give it {others}."
            )
        return
    registered = {key for run_set in plan.registered_sets for key in plan.keys_of(run_set)}
    settings = {arm: plan.settings_of(CONFIRMATORY, arm) for arm in plan.arms}
    if same := {key: None for key, given in runs if key in registered and given == settings[key.arm]}:
        names = listing((plan.name_of(*key) for key in same), 3)
        raise PreregError(
            f"the set {name} has the very runs that are registered ({names}), so these could confirm "
            f"nothing. Give one of the two {others}."
        )
