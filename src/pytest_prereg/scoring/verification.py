"""What `prereg verify` finds: every fault and disclosure that needs no rule to be called."""

from dataclasses import dataclass

from ..errors import OK, UNTRUSTED, count
from ..project import artifacts, audit, disclosures, timestamps, witness
from ..project.project import Project
from ..project.study import Study
from ..project.trust import Fault, Kind


@dataclass(frozen=True)
class Verified:
    study: Study
    notes: list[str]
    faults: list[Fault]


class Verification:
    def __init__(
        self, project: Project, roots: timestamps.Roots | None = None, *, with_artifacts: bool = False
    ) -> None:
        self.faults = audit.project_faults(project.archive, project.document)
        self.notes = list(disclosures.of_project(project))
        self.studies = [
            Verified(
                study,
                [
                    *disclosures.of_study(study),
                    *disclosures.of_code(study),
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
        if with_artifacts:
            for verified in self.studies:
                sound, problems = artifacts.check(verified.study)
                verified.notes.append(f"{count(sound, 'artifact')} found as stored.")
                verified.faults.extend(Fault(Kind.RESTORABLE, problem) for problem in problems)

    @property
    def status(self) -> int:
        return UNTRUSTED if self.faults or any(verified.faults for verified in self.studies) else OK
