"""What `prereg verify` finds: every fault and disclosure that needs no verdict."""

from collections.abc import Callable

from ..errors import count
from ..plan.schema import REPLICATION
from . import audit, disclosures, inputs, timestamps, witness
from .study import Study
from .trust import Fault, Kind

Findings = tuple[list[Fault], list[str]]
"""Faults, and notes."""


def verify(
    study: Study,
    roots: timestamps.Roots | None,
    check_looks: Callable[[Study], Findings],
    *,
    with_artifacts: bool,
) -> Findings:
    """The faults include the project's. `check_looks` has to simulate, and so comes from a layer above."""
    faults = [*audit.faults_of(study), *timestamps.faults(study, roots)]
    notes = [*disclosures.of_study(study), *disclosures.of_code(study)]
    for name, run_set in study.sets.items():
        if study.frozen and run_set.standing == REPLICATION and run_set.missing:  # or it would pass unseen
            made = f"{len(run_set.runs) or 'none'} of its {count(len(run_set.planned), 'run')}"
            notes.append(f"the replication {name} is registered, and has {made}.")
    notes += [witness.order(study), *timestamps.order(study, roots)]
    if study.ledger.looks and not faults:
        faults, of_looks = check_looks(study)
        notes += of_looks
    if with_artifacts:
        altered, found = _check_artifacts(study)
        return faults + altered, notes + found
    return faults, notes


def _check_artifacts(study: Study) -> Findings:
    """Check the files that runs keep outside git against the digests in their manifests."""
    sound, faults = 0, []
    for name, run_set in study.sets.items():
        for run in run_set.counted:
            for path, digest in run.manifest.get("artifacts", {}).items():
                file, what = study.root / path, f"{name}: {study.plan.name_of(*run.key)}: its artifact {path}"
                if not file.is_file():
                    faults.append(f"{what} is not here. Copy it from where it was made.")
                elif inputs.sha256(file) != digest:
                    faults.append(f"{what} was altered. Restore it from a backup.")
                else:
                    sound += 1
    return [Fault(Kind.RESTORABLE, text) for text in faults], [f"{count(sound, 'artifact')} found as stored."]
