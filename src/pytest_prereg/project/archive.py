"""All that a project has stored, whether or not its plan still names it. Each part is read once."""

import gc
from functools import cache, cached_property, partial
from pathlib import Path

from ..paths import LEDGERS, runs_folder
from ..storage.format import Launch, SeenRun
from ..storage.git import Repository
from ..storage.launches import column_digests, launches_of, read_launch_records
from ..storage.ledger import Ledger
from ..storage.runs import Reader, StoredRun, subfolders


class Archive:
    def __init__(self, root: Path, repository: Repository) -> None:
        self.root, self.repository = root, repository
        self.ledger = cache(partial(Ledger, root))
        self.reader = cache(self._reader)
        self.launch_records = cache(partial(read_launch_records, root))
        self.launches = cache(self._launches)
        self.column_digests = cache(column_digests)

    @cached_property
    def studies_with_ledgers(self) -> list[str]:
        return subfolders(self.root / LEDGERS)

    @cached_property
    def studies_with_runs(self) -> list[str]:
        names = subfolders(self.root / "experiments")
        return [name for name in names if (self.root / runs_folder(name)).is_dir()]

    def sets_of(self, study: str) -> list[str]:
        return subfolders(self.root / runs_folder(study))

    def begun(self, study: str) -> list[Launch]:
        """The launches in a study's own launch records, oldest first."""
        records, _ = self.launch_records(study)
        return sorted((record["begun"] for record in records.values()), key=lambda one: one["started"])

    def attempt(self, run_id: str) -> StoredRun | None:
        """Of any study and set."""
        return self._attempts_by_id.get(run_id)

    def columns_of(self, run: SeenRun) -> list[str]:
        """The digests of a run's columns, as far as they are known."""
        stored = self.attempt(run["id"])
        return list(self.column_digests(stored).values()) if stored else run.get("columns", [])

    def with_columns(self, found: Launch) -> Launch:
        """A launch that is to be stored, and so must outlast its runs' files."""
        return {**found, "finished": [{**run, "columns": self.columns_of(run)} for run in found["finished"]]}

    @cached_property
    def _attempts_by_id(self) -> dict[str, StoredRun]:
        readers = (
            self.reader(study, name) for study in self.studies_with_runs for name in self.sets_of(study)
        )
        return {run.id: run for reader in readers for run in reader.runs}

    def _reader(self, study: str, run_set: str) -> Reader:
        reader, was_collecting = Reader(self.root, study, run_set), gc.isenabled()
        gc.disable()  # manifests hold no cycles, yet the collector would go through them again and again
        try:
            reader.read_set(f"{runs_folder(study)}/{run_set}")
        finally:
            if was_collecting:
                gc.enable()
        return reader

    def _launches(self, study: str) -> list[Launch]:
        """What a study's own launch records and attempts show to have begun."""
        found = [one["begun"] for one in self.launch_records(study)[0].values()]
        for name in self.sets_of(study):
            reader = self.reader(study, name)
            found += launches_of([*reader.runs, *(damage.run for damage in reader.damage if damage.run)])
        return found
