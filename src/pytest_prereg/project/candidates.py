"""A gate's candidates. Each is a registered set of one arm, and is known by its launch records."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import PreregError, listing, suggest
from ..files import document_id, now
from ..paths import RESERVED
from ..plan.commands import fields_in
from ..plan.gate import own_templates
from ..plan.schema import CONFIRMATORY, REHEARSAL, SLUG, StudyPlan
from ..storage.format import Code, Launch
from ..storage.launches import launches_of
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from . import code, inputs, launches
from .archive import Archive

if TYPE_CHECKING:
    from .study import Study


class Candidate(NamedTuple):
    name: str
    values: dict[str, Any]
    """Of the settings that the plan opens."""
    inputs: Code
    """The digests of its own inputs."""
    identity: str
    """The same for two candidates that differ only in their names, and in where their inputs lie."""
    started: str
    version: str | None
    """The ledger event under which it began."""

    @property
    def settings_text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.values.items())


def _candidate(
    plan: StudyPlan, name: str, settings: Mapping[str, Any], facts: Code, started: str, version: str | None
) -> Candidate:
    opened = plan.arms[str(plan.candidate_arm)].candidate
    values = {setting: settings[setting] for setting in opened if setting in settings}
    own = inputs.own_among(facts)
    paths = fields_in(*own_templates(plan)) if own else []
    others = {setting: value for setting, value in values.items() if setting not in paths}
    return Candidate(name, values, own, document_id([sorted(own.values()), others]), started, version)


def _as_candidate(plan: StudyPlan, found: Launch) -> Candidate:
    return _candidate(
        plan, found["set"], found["settings"] or {}, found["code"], found["started"], found["ledger"]
    )


def _among(plan: StudyPlan, seen: Iterable[Launch]) -> dict[tuple[str, str], Candidate]:
    """The candidates that some launches of a gate tell of, by name and identity, oldest first."""
    first: dict[tuple[str, str], Candidate] = {}
    for launch in sorted(seen, key=lambda one: one["started"]):
        if launch["standing"] == CONFIRMATORY and launch["set"] != CONFIRMATORY:
            candidate = _as_candidate(plan, launch)
            first.setdefault((candidate.name, candidate.identity), candidate)
    return first


def every_candidate(study: Study) -> list[Candidate]:
    """Oldest first, with those that began on another branch or were deleted."""
    found = _among(study.plan, (one for one, _ in launches.noted(study) if launches.is_of(study, one)))
    found |= {(one.name, one.identity): one for one in study.candidates.values()}
    return sorted(found.values(), key=lambda one: one.started)


def candidates_of(archive: Archive, study: str, plan: StudyPlan) -> dict[str, Candidate]:
    """By name, oldest first. Runs are read only where their launch record is gone, which saves time."""
    if not plan.candidate_arm:
        return {}
    begun = archive.begun(study)
    marked = {CONFIRMATORY, *plan.sets, *(found["set"] for found in begun)}
    for name in set(archive.sets_of(study)) - marked:
        begun += launches_of(archive.reader(study, name).runs)
    found: dict[str, Candidate] = {}
    for candidate in _among(plan, begun).values():
        found.setdefault(candidate.name, candidate)
    return found


def proposed(study: Study, name: str, texts: Mapping[str, str]) -> Candidate:
    """The candidate of `--candidate NAME --set SETTING=TEXT`: a new one, or one that has begun already."""
    plan = study.plan
    if not plan.candidate_arm:
        raise PreregError(f"no arm of {study.name} has `candidate`, which lists the settings to leave open.")
    opened, earlier = plan.arms[plan.candidate_arm].candidate, study.candidates.get(name)
    if closed := [setting for setting in texts if setting not in opened]:
        raise PreregError(
            f"--set {closed[0]}: the plan does not open that setting. {suggest(closed[0], opened)}"
        )
    if not earlier:
        _require_free(study, name)
    values = earlier.values.copy() if earlier else {}
    paths = fields_in(*own_templates(plan))
    values |= {setting: _value(text, is_path=setting in paths) for setting, text in texts.items()}
    if unset := [setting for setting in opened if setting not in values]:
        raise PreregError(f"the candidate {name} needs --set {unset[0]}=VALUE.")
    if earlier and values != earlier.values:
        raise PreregError(
            f"there is a candidate {name} already, with {earlier.settings_text}. Give this one a new name."
        )
    if earlier:
        return earlier
    facts = inputs.own_facts(study.root, plan.filled(candidates={name: values}), name)
    return _candidate(
        plan, name, values, facts, now(), study.ledger.current.id if study.ledger.current else None
    )


def _require_free(study: Study, name: str) -> None:
    if not re.fullmatch(SLUG, name) or RESERVED.fullmatch(name):
        raise PreregError(f"{name!r} cannot name a candidate, which is also a folder. Use a name like v2-1.")
    sets = (CONFIRMATORY, REHEARSAL, *study.plan.sets, *study.candidates, *study.archive.sets_of(study.name))
    if taken := [other for other in sets if other.lower() == name.lower()]:
        raise PreregError(f"{study.name} has a set {taken[0]} already. Give the candidate a new name.")


def _value(text: str, *, is_path: bool) -> Any:
    """A number if it reads back as it was typed, so that 1.10 and 007 stay text."""
    if is_path:
        return Path(os.path.normpath(text)).as_posix()
    if re.fullmatch(r"true|false|-?(0|[1-9]\d{0,14})(\.\d+)?", text) and json.dumps(json.loads(text)) == text:
        return json.loads(text)
    return text


def require_comparable(study: Study, name: str) -> None:
    """Refuse a candidate's runs if its inputs have changed, or the code since the other arms ran."""
    if inputs.own_facts(study.root, study.plan, name) != study.candidates[name].inputs:
        raise PreregError(
            f"the candidate {name} began with other inputs than {study.candidates[name].settings_text} has "
            "now. Restore them, or give this one a new name."
        )
    others = study.sets[CONFIRMATORY]
    found = code.differences(others.counted, code.on_disk(study, others))
    if changed := [path for path, digests in found.items() if not all(digests.values())]:
        raise PreregError(
            f"the code has changed since {listing(study.plan.arms_run_in(CONFIRMATORY))} ran: "
            f"{listing(changed)}. A candidate is compared only with runs of the same code. Undo the edit, or "
            f"set those runs aside with `{study.command('retract')} --reason ...`, and the same command "
            f"makes them again.{code.not_code_hint(study.root, study.plan, changed)}"
        )


def bears_on(study: Study, run_set: str, found: Launch) -> bool:
    """Whether some runs could have shown a set's results.

    Of a gate's own runs, only those with a candidate's inputs could. The other arms are known anyway.
    """
    plan = study.plan
    is_ours = found["study"] == study.name or found["ledger"] in study.ledger.events
    if not (plan.candidate_arm and is_ours and plan.standing_of(run_set) == CONFIRMATORY):
        return True
    if found["set"] == CONFIRMATORY:
        return False
    if run_set == CONFIRMATORY:  # which stands for all the candidates
        return found["standing"] == CONFIRMATORY
    return (
        found["set"] == run_set or _as_candidate(plan, found).identity == study.candidates[run_set].identity
    )


def set_to_score(study: Study, name: str | None) -> RunSet:
    """A set as its rules read it. In a gate, the confirmatory set stands for the newest candidate."""
    if study.candidates and name in (None, CONFIRMATORY):
        name = next(reversed(study.candidates))
    if not (ours := study.candidates.get(name or "")):
        return study.run_set(name)
    alike = (one for one in every_candidate(study) if one.identity == ours.identity)
    return with_other_arms(study, ours.name, [one for one in alike if one.started < ours.started])


def with_other_arms(study: Study, name: str, earlier: Sequence[Candidate] = ()) -> RunSet:
    """A candidate's set as rules read it, with the runs of the arms that it is compared with.

    The runs of `earlier` candidates, which had the same inputs, are its first attempts, and are set aside.
    """
    own, others = study.sets[name], study.sets[CONFIRMATORY]
    began, retracted = min(one.started for one in (study.candidates[name], *earlier)), study.ledger.retracted
    # What was retracted before any of its results could be seen was no attempt at this comparison.
    borrowed = [
        run for run in others.attempts if run.id not in retracted or retracted[run.id].body["time"] > began
    ]
    first = [
        _with_settings(run, study.candidates[name].values)
        for one in earlier
        if one.name != name and one.name in study.sets
        for run in study.sets[one.name].attempts
        if run.shows_a_result
    ]
    set_aside = {*retracted, *(run.id for run in first)}
    whole = RunSet(study.plan, name, own.folder, [*borrowed, *first, *own.attempts], set_aside)
    whole.planned = others.planned + own.planned
    whole.draws_on = frozenset([CONFIRMATORY, *(one.name for one in earlier)])
    return whole


def _with_settings(run: StoredRun, values: Mapping[str, Any]) -> StoredRun:
    manifest = run.manifest.copy()
    manifest["settings"] = {**(manifest["settings"] or {}), **values}
    return StoredRun(run.id, run.path, manifest, run.tables, run.listings)
