"""Answers what one run needs to know of its set, without reading all the others."""

from collections import defaultdict

from ..files import document_id
from ..paths import LOCAL
from ..plan.schema import REGISTERED, Key
from ..project.study import Study
from ..storage.launches import Journal, key_of
from ..storage.runs import Reader, subfolders
from ..storage.runsets import RunSet

MOST_SAMPLED = 300


def attempts_at(study: Study, run_set: str, key: Key) -> RunSet:
    """The set with only the attempts at one run."""
    reader, folder = Reader(study.root, study.name, run_set), study.folder_of(run_set)
    imports = study.plan.standing_of(run_set) not in REGISTERED and (study.root / folder).is_dir()
    reader.read_attempts(folder, key, imports=imports)
    return study.set_from(reader)


def sample_of(study: Study, run_set: str) -> RunSet:
    """The set or, if it is large, runs from both ends of each arm and combination.

    The runs of a set agree on their code, so these few nearly always show whether a new one would differ.
    Scoring compares them all.
    """
    folder = study.folder_of(run_set)
    groups = defaultdict(list)
    for place in subfolders(study.root / folder):
        if "." in place:  # an import has no code
            groups[place.rpartition(".")[0]].append(place)
    reader = Reader(study.root, study.name, run_set)
    share, retracted = max(1, MOST_SAMPLED // (2 * len(groups) or 1)), study.ledger.retracted
    # A search has a combination for each trial, so there may be too many to read from each.
    for places in list(groups.values())[:: 1 + len(groups) // MOST_SAMPLED]:
        for end in (0, -1):
            wanted = share
            while places and wanted:
                known = len(reader.runs)
                reader.read_place(f"{folder}/{places.pop(end)}")
                wanted -= any(not run.failed and run.id not in retracted for run in reader.runs[known:])
    return study.set_from(reader)


def may_lie_elsewhere(study: Study, run_set: str, key: Key) -> bool:
    """Whether a search of git's other refs and the journal could find runs that the last one did not.

    That search reads the whole history, which each job of an array cannot afford.
    """
    repository, file = study.repository, study.root / LOCAL / study.name / f"refs-{run_set}"
    others = repository.head and repository.ask("for-each-ref", "--no-merged", "HEAD")
    if others and not (file.exists() and file.read_text() == document_id(others)):
        return True
    for mark_id, found in Journal(repository).launches().items():
        if (found["study"], found["set"]) != (study.name, run_set):
            continue
        of_this_unit = (run for run in found["finished"] if run["unit"] == key.unit)
        if mark_id not in study.marks or any(key_of(found["arm"], run) == key for run in of_this_unit):
            return True
    return False


def note_search(study: Study, run_set: str) -> None:
    repository, file = study.repository, study.root / LOCAL / study.name / f"refs-{run_set}"
    if others := repository.head and repository.ask("for-each-ref", "--no-merged", "HEAD"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(document_id(others))
