"""Runs on disk. An attempt is a folder named by the digest of its manifest, which has its tables' digests."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import PreregError
from ..files import FORMAT, digest_bytes, document_id, now, read_document, staged, to_json, write
from ..paths import ID_PATTERN, MANIFEST
from ..plan.schema import Key, Unit
from .tables import Output

IMPORT_MANIFEST = "import.json"
_ATTEMPT = re.compile(ID_PATTERN)
_IMPORT = re.compile(f"import-({ID_PATTERN})")
_UNSAFE = re.compile(r"[^a-z0-9_-]+")
RESTORE = "Restore it from git or a backup. If it was never committed or recorded, delete its folder."


@dataclass(eq=False, slots=True)
class StoredRun:
    id: str
    path: str
    manifest: dict[str, Any]
    tables: dict[str, bytes]

    def __getitem__(self, key: str) -> Any:
        return self.manifest[key]

    @property
    def key(self) -> Key:
        return self.manifest["arm"], self.manifest["unit"]

    @property
    def failed(self) -> bool:
        return self.manifest["error"] is not None

    @property
    def given_up(self) -> bool:
        """Whether it failed by the runner's own word, and not by a crash."""
        return self.manifest.get("given_up", False)


def place_of(arm: str, unit: Unit) -> str:
    """The folder of a run's attempts. It is for readers: the manifest says whose run it is."""
    return ".".join(_UNSAFE.sub("-", str(part).lower())[:40] for part in (f"{arm}", unit))


def new_run(
    stamp: Mapping[str, Any], arm: str, unit: Unit, tables: Mapping[str, Output], error: str | None = None
) -> StoredRun:
    """A run that is yet to be written. Its path is that within its set."""
    summaries = {name: table.summary for name, table in sorted(tables.items())}
    manifest = {"format": FORMAT, "arm": arm, "unit": unit, **stamp}
    manifest |= {"stored": now(), "error": error, "tables": summaries}
    run_id = document_id(manifest)
    contents = {name: table.content for name, table in tables.items()}
    return StoredRun(run_id, f"{place_of(arm, unit)}/{run_id}", manifest, contents)


def _write_files(folder: Path, run: StoredRun, *, sync: bool) -> None:
    folder.mkdir(parents=True)
    write(folder / MANIFEST, to_json(run.manifest), sync=sync)
    for name, content in run.tables.items():
        write(folder / f"{name}.csv", content, sync=sync)


def write_run(set_folder: Path, run: StoredRun, *, sync: bool) -> None:
    with staged(set_folder / run.path, within=set_folder.parent) as stage:
        _write_files(stage, run, sync=sync)


def write_import(set_folder: Path, runs: Iterable[StoredRun], origin: Mapping[str, Any]) -> None:
    """Store runs together or not at all, with a list of them, so that none can go missing unseen."""
    runs = list(runs)
    manifest = {"format": FORMAT, **origin, "runs": sorted(run.path for run in runs)}
    with staged(set_folder / f"import-{document_id(manifest)}", within=set_folder.parent) as stage:
        for run in runs:
            _write_files(stage / run.path, run, sync=False)  # the files that they came from still exist
        write(stage / IMPORT_MANIFEST, to_json(manifest))


def subfolders(path: str | Path) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return sorted(entry.name for entry in entries if entry.name[0] != "." and entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []


class Reader:
    """Reads the runs under a set's folder, and notes each one that is not as it was written."""

    def __init__(self, root: Path, study: str, run_set: str) -> None:
        self.root, self.owner = str(root), (study, run_set)
        self.runs: list[StoredRun] = []
        self.faults: list[str] = []
        self.paths: set[str] = set()
        """Of every attempt found, sound or not."""

    def read_set(self, folder: str) -> None:
        for name in subfolders(f"{self.root}/{folder}"):
            if batch := _IMPORT.fullmatch(name):
                self._read_import(f"{folder}/{name}", batch[1])
            else:
                self.read_place(f"{folder}/{name}")

    def read_place(self, place: str) -> None:
        for name in subfolders(f"{self.root}/{place}"):
            path = f"{place}/{name}"
            if _ATTEMPT.fullmatch(name) or os.path.exists(f"{self.root}/{path}/{MANIFEST}"):
                self.paths.add(path)
                try:
                    run = self._read_run(path, name)
                except PreregError as error:
                    self.faults.append(f"{error}. {RESTORE}")
                    continue
                if (run["study"], run["set"]) == self.owner:
                    self.runs.append(run)
                else:
                    origin = f"the set {run['set']} of {run['study']}"
                    self.faults.append(
                        f"{path} was moved here from {origin}. Move it back, or delete a copy."
                    )

    def _read_import(self, folder: str, batch_id: str) -> None:
        before = set(self.paths)
        self.read_set(folder)
        try:
            listed = read_document(f"{self.root}/{folder}/{IMPORT_MANIFEST}", batch_id)["runs"]
        except PreregError as error:
            self.faults.append(f"{folder}/{IMPORT_MANIFEST} {error}. {RESTORE}")
            return
        for path in sorted({f"{folder}/{path}" for path in listed} ^ (self.paths - before)):
            state = "is no part of this import. Move it away" if path in self.paths else "is gone. Restore it"
            self.faults.append(f"the run {path} {state}.")

    def _read_run(self, path: str, run_id: str) -> StoredRun:
        try:
            manifest = read_document(f"{self.root}/{path}/{MANIFEST}", run_id)
        except PreregError as error:
            raise PreregError(f"{path}/{MANIFEST} {error}") from None
        tables = {}
        for name, summary in manifest["tables"].items():
            try:
                with open(f"{self.root}/{path}/{name}.csv", "rb", buffering=0) as file:
                    tables[name] = file.read()
            except OSError as error:
                raise PreregError(f"{path}/{name}.csv cannot be read ({error.strerror})") from None
            if (found := digest_bytes(tables[name])) != summary["digest"]:
                raise PreregError(
                    f"{path}/{name}.csv was altered (digest {summary['digest']:.12} -> {found:.12})"
                )
        return StoredRun(run_id, path, manifest, tables)
