"""What all the actions share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import PreregError, one_line
from ..project import launches
from ..project.gitignore import keep_in_git
from ..project.study import Study
from ..storage.ledger import Event, Version
from ..storage.runs import StoredRun


class Written(NamedTuple):
    event: Event[Any]
    notes: list[str]
    """What the user should be told besides."""


def checked_reason(text: str) -> str:
    if not (reason := one_line(text)):
        raise PreregError("--reason is empty. Say why: it stays on record.")
    return reason


def append(study: Study, kind: Any, *, dry_run: bool = False, **content: Any) -> Written:
    notes = [] if dry_run else keep_in_git(study)
    notes += launches.told(study, content.get("elsewhere", ()))
    return Written(study.ledger.append(kind, dry_run=dry_run, **content), notes)


def require_frozen(study: Study) -> Version:
    if study.ledger.current is None:
        raise PreregError(f"{study.name} is a draft. Edit it freely, then run `prereg freeze {study.name}`.")
    return study.ledger.current


def names_by_id(study: Study, runs: Sequence[StoredRun]) -> dict[str, str]:
    return {run.id: study.plan.name_of(*run.key) for run in runs}
