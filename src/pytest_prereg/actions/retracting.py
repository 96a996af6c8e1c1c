"""Sets runs aside, or a whole study."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from ..errors import PreregError, listing, suggest
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from ..plan.selection import select
from ..project import audit, launches, trust
from ..project.study import Study
from ..scoring.history import recorded
from ..scoring.verdicts import Score, further_scores, score
from ..scoring.view import view_of
from ..storage.runs import StoredRun, place_of
from .writing import Written, append, checked_reason, names_by_id


def retract(
    study: Study,
    reason: str,
    *,
    run_set: str = CONFIRMATORY,
    only: Sequence[str] = (),
    ids: Sequence[str] = (),
    runner: str | None = None,
    lost: bool = False,
) -> Written:
    """Set runs aside. Their files stay, and every verdict table says that they were retracted.

    Runs whose files are damaged or gone are taken with `lost`, by their ids, or with the whole set.
    """
    reason = checked_reason(reason)
    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not on record, so there is nothing to retract. Rehearse again.")
    trust.require("retract", audit.faults_of(study))
    if len(study.ledger.heads) > 1:  # this event would join the fork, and only an amendment may
        trust.require("score", audit.plan_faults(study))
    losses = {loss.id: loss for loss in audit.losses(study) if loss.run_set == run_set}
    if lost and not losses:
        raise PreregError(f"no run of {run_set} is damaged or lost.")
    if not lost and (only or ids or runner is not None):
        losses = {run_id: loss for run_id, loss in losses.items() if run_id in ids}
    sound_ids = [run_id for run_id in ids if run_id not in losses]
    runs = []
    if not lost and (sound_ids or not ids):
        runs = _chosen(study, run_set, only, sound_ids, runner)
    if not runs and not losses:
        hint = ""
        if others := [name for name, other in study.sets.items() if other.counted]:
            hint = f" Name a set with --runs: {listing(others)}."
        raise PreregError(f"{run_set} has no runs to retract.{hint}")
    content: dict[str, Any] = {"set": run_set, "reason": reason, "runs": names_by_id(study, runs)}
    if losses:
        content["runs"] |= _names_of_lost(study, run_set, list(losses.values()))
        content |= {"lost": list(losses), "elsewhere": launches.find_elsewhere(study, lost=losses)}
    return append(study, "retract", **content)


def _chosen(
    study: Study, run_set: str, only: Sequence[str], ids: Sequence[str], runner: str | None
) -> list[StoredRun]:
    runs = study.run_set(run_set).counted
    if runs and only:
        keys = set(select(study.plan, [run.key for run in runs], only, f"the set {run_set}"))
        runs = [run for run in runs if run.key in keys]
    if runs and ids:
        _require_among("id", ids, {run.id for run in runs}, run_set)
        runs = [run for run in runs if run.id in ids]
    if runs and runner is not None:
        digests = {run: (run.manifest["runner"] or "")[:8] for run in runs}
        _require_among("runner", [runner[:8]], set(digests.values()), run_set)
        runs = [run for run in runs if digests[run] == runner[:8]]
    return runs


def _require_among(what: str, wanted: Sequence[str], known: set[str], run_set: str) -> None:
    if unknown := [value for value in wanted if value not in known]:
        hint = suggest(unknown[0], sorted(known))
        raise PreregError(f"no such run of {run_set} has the {what} {unknown[0]!r}. {hint}")


def _names_of_lost(study: Study, run_set: str, losses: list[audit.Loss]) -> dict[str, str]:
    """A run whose manifest is lost is known by its folder, if no other run has the same."""
    by_place: dict[str, list[Key]] = {}
    for key in study.plan.keys_of(run_set):
        by_place.setdefault(place_of(key), []).append(key)
    names = {}
    for loss in losses:
        keys = [loss.run.key] if loss.run else by_place.get(PurePosixPath(loss.name).parent.name, [])
        names[loss.id] = study.plan.name_of(*keys[0]) if len(keys) == 1 else loss.name
    return names


def retire(study: Study, reason: str) -> Written:
    """End a study. `study` is as its ledger has it, so that it may have left the plan already."""
    reason = checked_reason(reason)
    faults = [fault for fault in audit.faults_of(study) if fault.kind != trust.Kind.UNLISTED]
    trust.require("retire", faults)
    if not study.frozen and not faults:
        raise PreregError(f"{study.name} is a draft, and has nothing to retire. Remove it from the plan.")
    first = score(study, CONFIRMATORY, faults=faults)
    view, verdicts = view_of(first), {}
    for one in (view, *map(view_of, further_scores(first))):
        if one.score.run_set.attempts or one.score.faults:
            verdicts[one.score.run_set.name] = "; ".join([one.in_brief, *_earlier_verdicts(one.score)])
    for tried in view.candidates:
        verdicts.setdefault(tried.candidate.name, tried.in_brief)
    for name, outcomes in first.withdrawn_sets.items():
        verdicts[f"{name}, withdrawn"] = "; ".join(f"{entry} {gave}" for entry, gave in outcomes.items())
    # Its runs may now be deleted, and a later study that repeats them must still be known for that.
    seen = list(map(study.archive.with_columns, study.archive.launches(study.name)))
    seen += [launch for launch, _ in launches.noted(study)] + launches.find_elsewhere(study)
    return Written(study.ledger.append("retire", reason=reason, verdicts=verdicts, elsewhere=seen), [])


def _earlier_verdicts(scored: Score) -> list[str]:
    """What a retraction, an amendment or damage would otherwise keep out of a retired study's line."""
    earlier = [f"{name} had {gone.original_text}" for name, gone in scored.withdrawn.items()]
    for name, judgement in scored.judgements.items():
        original = judgement.hindsight.original if judgement.hindsight else None
        had = [one.verdict for one in (judgement.standing.on_first_attempts, original) if one and one.reached]
        had += [one["verdict"] for one in recorded(scored.study.ledger, scored.run_set.name, name).values()]
        earlier += [f"{name} had {word}" for word in dict.fromkeys(had) if word != judgement.verdict.word]
    return earlier
