"""One study as it stands on disk: its plan, ledger and run sets."""

from functools import cached_property
from pathlib import Path

from ..errors import PreregError, suggest
from ..paths import LOCAL
from ..plan.schema import CONFIRMATORY, REHEARSAL, StudyPlan
from ..plan.yamlfile import Document
from ..rules.rulebook import Rulebook
from ..storage.git import Witness
from ..storage.ledger import Ledger
from ..storage.runs import Reader, subfolders
from ..storage.runsets import RunSet
from ..storage.snapshot import Snapshot
from ..storage.syntax import digest_program, program
from . import audit


class Study:
    def __init__(self, root: Path, name: str, plan: StudyPlan, document: Document, witness: Witness) -> None:
        self.root, self.name, self.plan, self.document, self.witness = root, name, plan, document, witness

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.root, self.name)

    @cached_property
    def snapshot(self) -> Snapshot:
        """The plan and the frozen files as they are now."""
        return Snapshot.take(self.root, self.plan)

    def load_rules(self) -> Rulebook:
        """In modules of their own, which keep nothing from an earlier scoring."""
        return Rulebook(self.root, self.name, self.snapshot, self.document)

    rules = cached_property(load_rules)

    @cached_property
    def runner_sources(self) -> dict[str, str]:
        return program(self.root, str(self.plan.runner).partition(":")[0])

    @cached_property
    def runner_digest(self) -> str:
        return digest_program(str(self.plan.runner), self.runner_sources)

    @property
    def frozen(self) -> bool:
        return self.ledger.current is not None

    def folder_of(self, run_set: str) -> str:
        return f"{LOCAL if run_set == REHEARSAL else 'experiments'}/{self.name}/runs/{run_set}"

    @cached_property
    def readers(self) -> dict[str, Reader]:
        """For each set that the plan declares or that has attempts, but for the rehearsal."""
        declared = [CONFIRMATORY, *self.plan.sets]
        on_disk = subfolders((self.root / self.folder_of(CONFIRMATORY)).parent)
        readers = {name: self.read(name) for name in dict.fromkeys(declared + on_disk) if name != REHEARSAL}
        return {name: reader for name, reader in readers.items() if name in declared or reader.paths}

    def read(self, run_set: str) -> Reader:
        reader = Reader(self.root, self.name, run_set)
        reader.read_set(self.folder_of(run_set))
        return reader

    def _run_set(self, name: str, reader: Reader) -> RunSet:
        return RunSet(self.plan, name, self.folder_of(name), reader.runs, self.ledger.retractions)

    @cached_property
    def sets(self) -> dict[str, RunSet]:
        return {name: self._run_set(name, reader) for name, reader in self.readers.items()}

    def has_set(self, name: str) -> bool:
        return self.plan.rehearsal is not None if name == REHEARSAL else name in self.sets

    def run_set(self, name: str | None = None) -> RunSet:
        """A set by name. By default the confirmatory one or, until that has been attempted, the preview."""
        if name is None:
            previewed = self.plan.preview in self.sets and not self.sets[CONFIRMATORY].attempts
            return self.sets[str(self.plan.preview) if previewed else CONFIRMATORY]
        if not self.has_set(name):
            if name == REHEARSAL:
                raise PreregError(
                    f"{self.name} has no `rehearsal`. Add one to the plan, with reduced settings."
                )
            raise PreregError(f"{self.name} has no run set {name!r}. {suggest(name, self.sets)}")
        if name != REHEARSAL:
            return self.sets[name]
        rehearsal = self._run_set(name, reader := self.read(name))
        if faults := reader.faults or list(audit.run_faults(self, rehearsal)):
            raise PreregError(faults[0])
        return rehearsal

    @cached_property
    def faults(self) -> list[str]:
        """Each reason why no verdict of this study can be trusted, with the way out."""
        return audit.record_faults(self) + audit.plan_faults(self) + audit.set_faults(self)


def refuse_on(faults: list[str]) -> None:
    if faults:
        raise PreregError("\n".join(audit.shortened(faults)))
