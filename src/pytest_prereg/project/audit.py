"""Finds the faults that need no rule to be called: where the ledger, plan, runs and git disagree."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import PreregError, listing
from ..paths import ID_LENGTH, LEDGERS, PLAN_FILE, runs_folder
from ..plan.schema import CONFIRMATORY, REHEARSAL, RETROSPECTIVE, Key
from ..plan.yamlfile import Document
from ..storage.git import GitError
from ..storage.runs import Damage, StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.snapshot import data_changes
from ..storage.tables import illegal_values
from . import code, timestamps, witness
from .archive import Archive
from .study import Study
from .trust import Fault, Kind

MOST_IDS = 200


def faults_of(study: Study, run_set: RunSet | None = None) -> list[Fault]:
    """The faults of a study and of the project around it.

    With `run_set`, the runs of the other sets are checked for damage, but not held to the plan.
    """
    study.repository.read_ahead()
    sets = [run_set] if run_set else list(study.sets.values())
    faults = [*plan_faults(study), *(fault for one in sets for fault in run_faults(study, one))]
    return [*project_faults(study.archive, study.document), *_record_faults(study), *faults]


def faults_of_one_run(study: Study, attempts: RunSet) -> list[Fault]:
    """The faults that show without reading other runs or git, so that a loop over runs stays linear."""
    return [
        *_unlisted(study.archive, study.document),
        *_ledger_faults(study),
        *_damage_faults(study, attempts.name, attempts.damage),
        *plan_faults(study),
    ]


def project_faults(archive: Archive, document: Document) -> list[Fault]:
    """The faults that void every study: git fails, or a study was made to vanish by deleting or renaming."""
    faults, repository = list(_unlisted(archive, document)), archive.repository
    try:
        for name in vanished(archive, document, with_runs=True):
            events = (file for file in witness.first_added(repository, name).values() if file.kind == "event")
            faults += witness.removals(repository, events, ())
    except GitError as error:
        faults.append(Fault(Kind.GIT, f"{error} Mend that, or verify in a fresh, full clone."))
    return faults


def _unlisted(archive: Archive, document: Document) -> Iterator[Fault]:
    for name in (name for name in archive.studies_with_ledgers if name not in document.data["studies"]):
        ledger = archive.ledger(name)
        if (ledger.current or ledger.damage) and not ledger.retirement:
            way_out = f"Put it back, or end it with `prereg retire {name} --reason ...`."
            yield Fault(
                Kind.UNLISTED, f"the study {name!r} has a ledger, but is not in {PLAN_FILE}. {way_out}"
            )


def vanished(archive: Archive, document: Document, *, with_runs: bool) -> list[str]:
    """The studies whose freeze git once held, and which have left both the plan and the ledgers."""
    history = [file for file in archive.repository.history if file.kind != "token"]
    frozen = {file.study for file in history if "-freeze-" in file.name}
    ran = {file.study for file in history if "-freeze-" not in file.name and "-amend-" not in file.name}
    return [
        name
        for name in sorted(frozen - document.data["studies"].keys())
        if not any((archive.root / LEDGERS / name).glob("*.json"))
        and with_runs == (name in ran or (archive.root / runs_folder(name) / CONFIRMATORY).is_dir())
    ]


def _last_resort(study: Study, problem: str) -> Fault:
    way_out = f"If there is no copy, end the study with `{study.command('retire')} --reason ...`."
    return Fault(Kind.LEDGER, f"{problem} {way_out}")


def _ledger_faults(study: Study) -> list[Fault]:
    return [*(_last_resort(study, problem) for problem in study.ledger.damage), *timestamps.faults(study)]


class Loss(NamedTuple):
    """A run, an import's list or a launch record that is not on disk, and not yet retracted."""

    id: str
    run_set: str
    name: str
    run: StoredRun | None = None


def _written_off(study: Study) -> set[str]:
    """The ids of what a retraction has disclosed as lost."""
    return {lost for event in study.ledger.retractions for lost in event.body.get("lost", ())}


def _present(study: Study) -> set[str]:
    """The names of the study's stored files that are on disk, sound or not."""
    names = {path.rpartition("/")[2] for run_set in study.sets.values() for path in run_set.paths}
    launch_records = (study.root / runs_folder(study.name)).glob("begun-*.json")
    names |= {file.stem.removeprefix("begun-") for file in launch_records}
    return names | {file.name for file in (study.root / study.ledger.folder).rglob("*")}


def _damage_by_set(study: Study) -> dict[str, list[Damage]]:
    by_set = {name: run_set.damage for name, run_set in study.sets.items()}
    by_set[CONFIRMATORY] = by_set[CONFIRMATORY] + study.archive.launch_records(study.name)[1]
    return by_set


def _named_but_gone(study: Study) -> Iterator[tuple[str, list[Loss]]]:
    """For each event that names runs which are not on disk: its path, and those runs."""
    stood_in_for = {run.id for run_set in study.sets.values() for run in run_set.attempts if run.failed}
    accounted = _present(study) | _written_off(study) | stood_in_for
    for event in (*study.ledger.records, *study.ledger.looks, *study.ledger.retractions):
        named = event.body["runs"].items()
        if gone := [Loss(run, event.body["set"], name) for run, name in named if run not in accounted]:
            yield event.path, gone


def losses(study: Study) -> list[Loss]:
    found = [loss for _, gone in _named_but_gone(study) for loss in gone]
    for name, damages in _damage_by_set(study).items():
        found += [Loss(damage.lost_id, name, damage.path, damage.run) for damage in damages if damage.lost_id]
    disclosed = _written_off(study)
    return [loss for loss in found if loss.id not in disclosed]


def _lost(study: Study, run_set: str, problem: str) -> Fault:
    return Fault(
        Kind.LOST_RUN,
        f"{problem}. Restore it from git or a backup. If there is no sound copy, disclose the loss with "
        f"`{study.command('retract', run_set)} --lost --reason ...`.",
    )


def _damage_faults(study: Study, run_set: str, damages: list[Damage]) -> Iterator[Fault]:
    disclosed = _written_off(study)
    for damage in damages:
        if damage.lost_id is None:
            yield Fault(Kind.RESTORABLE, f"{damage.problem}.")
        elif damage.lost_id not in disclosed:
            yield _lost(study, run_set, damage.problem)


def _record_faults(study: Study) -> list[Fault]:
    """Damage to what is on record."""
    faults = _ledger_faults(study)
    for name, damages in _damage_by_set(study).items():
        faults += _damage_faults(study, name, damages)
    try:
        committed = witness.first_added(study.repository, study.name).values()
    except GitError:
        return faults  # that is a fault of the project
    # Earlier releases let a token be replaced.
    replaceable = {event.id for event in study.ledger.events.values() if event.body["format"] < 3}
    held = [file for file in committed if file.kind != "token" or file.name[:ID_LENGTH] not in replaceable]
    if removals := list(witness.removals(study.repository, held, _present(study) | _written_off(study))):
        return faults + removals  # restoring these may mend the rest
    for path, gone in _named_but_gone(study):
        problem = f"{path} names runs that are gone: {listing(loss.name for loss in gone)}"
        faults.append(_lost(study, gone[0].run_set, problem))
    if not study.ledger.damage:
        used = {begun["ledger"] for begun in study.archive.begun(study.name)}
        used |= {run.manifest["ledger"] for run_set in study.sets.values() for run in run_set.attempts}
        for event in sorted(filter(None, used - study.ledger.events.keys())):
            problem = f"runs began under the ledger event {event}, which is gone."
            faults.append(_last_resort(study, f"{problem} Restore it to {study.ledger.folder}."))
    return faults


def plan_faults(study: Study) -> Iterator[Fault]:
    """What an amendment mends: a fork in the ledger, and drift."""
    amend, ledger = f"`{study.command('amend')} --reason ...`", study.ledger
    if ledger.damage:
        return
    if len(ledger.heads) > 1 and study.frozen:
        yield Fault(
            Kind.FORK,
            f"the ledger has a fork: {listing(head.path for head in ledger.heads)} were written on separate "
            f"branches. Check that the merged plan is the one you mean, then join them with {amend}.",
        )
        return
    try:
        now = study.snapshot
        changes = now.changes_since(ledger.current.snapshot) if ledger.current else []
    except PreregError as error:
        yield Fault(Kind.DRIFT, str(error))
        return
    if changes:
        diff = "\n".join(f"    {line}" for line in changes)
        way_out = (
            f"Undo the change, or disclose it with {amend}. With `--dry-run`, that says what it would cost."
        )
        yield Fault(Kind.DRIFT, f"the plan has drifted from what was frozen:\n{diff}\n{way_out}")


def _unfit_runs(study: Study, run_set: RunSet) -> dict[str, list[StoredRun]]:
    """A set's counted runs that no verdict can rest on, by what is wrong with them."""
    plan, standing = study.plan, run_set.standing
    planned, seen = set(run_set.planned), set[Key]()
    settings = {arm: plan.settings_of(run_set.name, arm) for arm in plan.arms}
    unfit: dict[str, list[StoredRun]] = defaultdict(list)
    for run in oldest_first(run_set.counted):
        manifest, problem = run.manifest, None
        if standing == RETROSPECTIVE and manifest["ledger"]:
            continue  # its set was withdrawn after results, and is scored under the plan that it had
        as_planned = run.key in planned and manifest["settings"] == settings[run.key.arm]
        if not as_planned and run_set.name in plan.candidates and manifest["plan"] != study.snapshot.digest:
            continue  # a candidate is held to the plan that it ran under
        if run.key not in planned:
            problem = "not in the plan"
        elif run.key in seen:
            problem = "there twice"
        elif plan.divergence_rule is None and (illegal := illegal_values(plan, manifest["tables"])):
            problem = f"{listing(illegal)}, which the plan neither allows nor excludes (`diverged: true`)"
        elif manifest["standing"] != standing:
            problem = f"made as {manifest['standing']}, and the plan now has the set as {standing}"
        elif damaged := next(filter(None, (listed.problem for listed in run.listings)), None):
            problem = f"the listing {runs_folder(study.name)}/{damaged}. Restore it from git or a backup"
        elif run_set.registered and not manifest["ledger"]:
            problem = "not made under a frozen plan"
        elif standing != RETROSPECTIVE and not as_planned:
            changes = listing(data_changes(manifest["settings"], settings[run.key.arm], ""), 3)
            problem = f"made with other settings than the plan has now ({changes})"
        if problem:
            unfit[problem].append(run)
        seen.add(run.key)
    return unfit


def run_faults(study: Study, run_set: RunSet) -> Iterator[Fault]:
    """What a retraction mends: runs that the plan does not describe, or that no verdict can rest on."""
    name_of, retract = study.plan.name_of, study.command("retract", run_set.name)
    again = f"Run `prereg run {study.name} --rehearse` again." if run_set.name == REHEARSAL else ""
    for damage in run_set.damage if again else ():  # that of other sets is damage to the record
        yield Fault(Kind.UNFIT_RUN, f"{REHEARSAL}: {damage.problem}. {again}")
    for problem, runs in _unfit_runs(study, run_set).items():
        names = listing(name_of(*run.key) for run in runs)
        way_out = again or f"To set that aside: `{retract} {_selecting(run_set, runs)} --reason ...`."
        yield Fault(Kind.UNFIT_RUN, f"{run_set.name}: {names}: {problem}. {way_out}")
    if not again and (changed := code.unaccepted(study, run_set)):
        earlier, later, *_ = next(iter(changed.values())).values()
        text = (
            f"{run_set.name}: the code changed partway through the set: {listing(changed)} had one form for "
            f"{listing((name_of(*run.key) for run in earlier), 3)}, and another for "
            f"{name_of(*later[0].key)}. "
        )
        if run_set.registered:
            text += f"{code.harmless_hint(study)} "
        text += f"Set the earlier runs aside with `{retract} {_selecting(run_set, earlier)} --reason ...`"
        if study.frozen:
            text += f", or accept both with `{study.command('amend')} --reason ...`"
        yield Fault(Kind.MIXED_CODE, f"{text}.")


def _selecting(run_set: RunSet, runs: list[StoredRun]) -> str:
    """The options of `prereg retract` that pick these runs."""
    arms = {run.key.arm for run in runs}
    if len(runs) == sum(run.key.arm in arms for run in run_set.counted):
        return shlex.join(["--only", *sorted(arms)])
    return " ".join(f"--id {run.id}" for run in runs[:MOST_IDS])
