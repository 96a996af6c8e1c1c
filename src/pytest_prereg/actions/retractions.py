"""Sets runs aside."""

from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from ..errors import PreregError, listing, suggest
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from ..plan.selection import select
from ..project import audit, launches, trust
from ..project.study import Study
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
    choices: list[tuple[str, Sequence[str], Callable[[StoredRun], str]]] = [("id", ids, lambda run: run.id)]
    if runner is not None:
        choices.append(("runner", [runner[:8]], lambda run: (run.manifest["runner"] or "")[:8]))
    for what, wanted, value_of in choices:
        known = set(map(value_of, runs))
        if runs and (unknown := [value for value in wanted if value not in known]):
            raise PreregError(
                f"no such run of {run_set} has the {what} {unknown[0]!r}. "
                f"{suggest(unknown[0], sorted(known))}"
            )
        runs = [run for run in runs if not wanted or value_of(run) in wanted]
    return runs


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
