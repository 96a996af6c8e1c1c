"""All that a project has stored, whether or not its plan still names it. Each part is read once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

from ..paths import LEDGERS, runs_folder
from ..storage.format import Launch, LaunchRecord, SeenRun
from ..storage.git import Repository
from ..storage.launches import column_digests, launches_of, read_launch_records
from ..storage.ledger import Ledger
from ..storage.runs import Damage, Reader, StoredRun, subfolders


@contextmanager
def _no_sweeping() -> Iterator[None]:
    """Manifests hold no cycles, yet the garbage collector would go through all of them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Archive:
    def __init__(self, root: Path, repository: Repository) -> None:
        self.root, self.repository = root, repository
        self.ledger = cache(self._ledger)
        self.reader = cache(self._reader)
        self.launch_records = cache(self._launch_records)
        self.launches = cache(self._launches)
        self.column_digests = cache(column_digests)

    @cached_property
    def studies_with_ledgers(self) -> list[str]:
        return subfolders(self.root / LEDGERS)

    @cached_property
    def studies_with_runs(self) -> list[str]:
        return [
            name for name in subfolders(self.root / "experiments") if (self.root / runs_folder(name)).is_dir()
        ]

    def sets_of(self, study: str) -> list[str]:
        return subfolders(self.root / runs_folder(study))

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

    def _ledger(self, study: str) -> Ledger:
        return Ledger(self.root, study)

    def _reader(self, study: str, run_set: str) -> Reader:
        reader = Reader(self.root, study, run_set)
        with _no_sweeping():
            reader.read_set(f"{runs_folder(study)}/{run_set}")
        return reader

    def _launch_records(self, study: str) -> tuple[dict[str, LaunchRecord], list[Damage]]:
        return read_launch_records(self.root, study)

    def _launches(self, study: str) -> list[Launch]:
        """What a study's own launch records and attempts show to have begun."""
        found = [one["begun"] for one in self.launch_records(study)[0].values()]
        for name in self.sets_of(study):
            reader = self.reader(study, name)
            found += launches_of([*reader.runs, *(damage.run for damage in reader.damage if damage.run)])
        return found
