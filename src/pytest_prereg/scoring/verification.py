"""What `prereg verify` finds: every fault and disclosure that needs no verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..errors import OK, UNTRUSTED, count
from ..plan.schema import REPLICATION
from ..project import artifacts, audit, disclosures, timestamps, witness
from ..project.project import Project
from ..project.study import Study
from ..project.trust import Fault, Kind


@dataclass(frozen=True)
class Verified:
    study: Study
    notes: list[str]
    faults: list[Fault]


def _unmade(study: Study) -> Iterator[str]:
    """A replication that is registered and never made would otherwise pass unseen."""
    for name, run_set in study.sets.items():
        if study.frozen and run_set.standing == REPLICATION and run_set.missing:
            made = f"{len(run_set.runs) or 'none'} of its {count(len(run_set.planned), 'run')}"
            yield f"the replication {name} is registered, and has {made}."


class Verification:
    def __init__(
        self,
        project: Project,
        roots: timestamps.Roots | None = None,
        *,
        with_artifacts: bool = False,
        check_looks: Callable[[Study], tuple[list[Fault], list[str]]] | None = None,
    ) -> None:
        """`check_looks` gives the faults and notes of a study's looks, which it has to simulate."""
        self.faults = audit.project_faults(project.archive, project.document)
        self.notes = list(disclosures.of_project(project))
        self.studies = [
            Verified(
                study,
                [
                    *disclosures.of_study(study),
                    *disclosures.of_code(study),
                    *_unmade(study),
                    witness.order(study),
                    *timestamps.order(study, roots),
                ],
                [
                    fault
                    for fault in (*audit.faults_of(study), *timestamps.faults(study, roots))
                    if fault not in self.faults
                ],
            )
            for study in project.studies.values()
        ]
        for verified in self.studies:
            if check_looks and verified.study.ledger.looks and not (self.faults or verified.faults):
                faults, notes = check_looks(verified.study)
                verified.faults.extend(faults)
                verified.notes.extend(notes)
        if with_artifacts:
            for verified in self.studies:
                sound, problems = artifacts.check(verified.study)
                verified.notes.append(f"{count(sound, 'artifact')} found as stored.")
                verified.faults.extend(Fault(Kind.RESTORABLE, problem) for problem in problems)

    @property
    def status(self) -> int:
        return UNTRUSTED if self.faults or any(verified.faults for verified in self.studies) else OK
