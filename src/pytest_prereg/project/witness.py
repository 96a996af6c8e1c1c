"""Git as a second witness: nothing that was committed has gone, and the plan came before its runs."""

import os
import shlex
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache

from ..errors import count
from ..paths import MANIFEST
from ..storage.git import Committed, GitError, Repository
from .study import Study
from .trust import Fault, Kind


def first_added(repository: Repository, study: str) -> dict[str, Committed]:
    """Each stored file of a study that history ever held, by its name, since it may have been moved."""
    return {file.name: file for file in repository.history if file.study == study}


def removals(repository: Repository, files: Iterable[Committed], present: Container[str]) -> Iterator[Fault]:
    """A fault for each commit that held files whose names are not among those `present`."""
    gone: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for file in files:
        if file.name not in present:
            gone[file.commit, file.prefix, file.kind].append(file.path.removesuffix(f"/{MANIFEST}"))
    for (commit, prefix, _), paths in gone.items():
        which = f"{paths[0]} (and {len(paths) - 1} more)" if len(paths) > 1 else paths[0]
        if (repository.root / paths[0]).exists():
            text = f"{which} is in the wrong folder. Move it to runs/SET/ARM.UNIT/ of its study."
        else:
            text = (
                f"{which} was committed and is now gone. "
                f"Restore it with `{_restoring(repository, commit, prefix, os.path.commonpath(paths))}`. "
                "To change a plan, amend it; to set runs aside, retract them; to end a study, retire it."
            )
        yield Fault(Kind.RESTORABLE, text)


def _restoring(repository: Repository, commit: str, prefix: str, path: str) -> str:
    assert repository.place
    if prefix == repository.place.prefix:
        return f"git checkout {commit:.10} -- {shlex.quote(path)}"
    top = "../" * repository.place.prefix.count("/") or "."
    return f"git -C {top} archive {shlex.quote(f'{commit:.10}:{prefix}')} {shlex.quote(path)} | tar -x"


def order(study: Study) -> str:
    """What git shows of the order of each registered run and the version of the plan that it ran under."""
    try:
        return _order(study)
    except GitError:
        return "git order not checked: git failed."


def _order(study: Study) -> str:
    repository, events = study.repository, study.ledger.events
    if not repository.place:
        return "git order not checked: there is no git repository here. Verify in a full clone to check it."
    if repository.place.shallow:
        return "git order not checked: this is a shallow clone. Run `git fetch --unshallow` to check it."
    first, descendants = first_added(repository, study.name), cache(repository.descendants)
    runs = uncommitted = unproven = 0
    for run in (run for run_set in study.sets.values() for run in run_set.attempts):
        if (version := events.get(run.manifest["ledger"] or "")) is None:
            continue
        runs += not run.failed
        version_file = version.path.rpartition("/")[2]
        if run.id not in first or version_file not in first:
            uncommitted += 1
        elif first[run.id].commit not in descendants(first[version_file].commit):
            unproven += 1
    if unproven:
        return f"git order unproven: the plan has no commit before that of {count(unproven, 'run')}."
    if uncommitted:
        return f"git order not checked: {count(uncommitted, 'run')} not committed yet, or their plan is not."
    if not runs:
        return "git order: there are no registered runs yet."
    return f"git order checked: the plan was committed before its {count(runs, 'run')}."
