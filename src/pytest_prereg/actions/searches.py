"""Writes a search's best trials into the ledger, so that a later study can take their settings."""

from ..errors import PreregError, listing
from ..plan.schema import CONFIRMATORY
from ..project import trust
from ..project.choices import recorded_search
from ..project.study import Study
from ..rules.outcome import METHODS
from ..scoring.search import MOST_CRASHED, as_recorded
from ..scoring.verdicts import Score, score
from .writing import Written, append, checked_reason, names_by_id, require_frozen


def record_search(study: Study, set_name: str | None, reason: str | None) -> tuple[Written | None, Score]:
    """Record each arm whose choice is new. One that has many crashed trials needs a reason."""
    if set_name not in (None, CONFIRMATORY):
        raise PreregError(f"only the {CONFIRMATORY} set of a search chooses, so leave out --runs.")
    scored = score(study, CONFIRMATORY)
    trust.require("record", scored.faults)
    version, run_set = require_frozen(study), scored.run_set
    if not (chosen := [selection for selection in scored.selections if selection.best]):
        reasons = dict.fromkeys(selection.reason for selection in scored.selections)
        raise PreregError(f"{study.name} has chosen nothing to record: {listing(reasons, 3)}.")
    due = {
        selection.arm: found
        for selection in chosen
        if (found := as_recorded(study, selection))
        != recorded_search(study.archive, f"{study.name}.{selection.arm}")
    }
    for arm, found in due.items():
        if reason is None and found["crashed"] > MOST_CRASHED * found["trials"]:
            raise PreregError(
                f"{found['crashed']} of the {found['trials']} trials of {arm} crashed, so it may have had "
                f"less tuning than the other arms. `{study.command('run')}` tries them again. If those "
                "settings just cannot work, say so with --reason."
            )
    if not due:
        return None, scored
    written = append(
        study,
        "record",
        set=run_set.name,
        plan=version.id,
        methods=METHODS,
        reason=None if reason is None else checked_reason(reason),
        entries={},
        searched=due,
        runs=names_by_id(study, [run for run in run_set.counted if run.key.arm in due]),
    )
    return written, scored
