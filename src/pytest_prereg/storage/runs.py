"""Runs on disk. An attempt is a folder named by the digest of its manifest, which has its tables' digests."""

import hashlib
import json
import os
import re
from collections import UserDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import PreregError
from ..files import document_id, now, staged, to_json, write
from ..paths import ID_LENGTH, ID_PATTERN, LOCAL, MANIFEST, RESERVED, runs_folder
from ..plan.schema import REHEARSAL, RETROSPECTIVE, Key
from .documents import Unreadable, read_checked, read_document
from .format import FORMAT, ImportManifest, Manifest, Stamp
from .listings import Listing
from .tables import Output, file_name

IMPORT_MANIFEST = "import.json"
_ATTEMPT = re.compile(ID_PATTERN)
_IMPORT = re.compile(f"import-({ID_PATTERN})")
_UNSAFE = re.compile(r"[^a-z0-9_-]+")
_on_one_line = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
MOST_KEPT = 64_000
"""Bytes of one table that stay in memory once it has been checked."""


class Failure(StrEnum):
    """Why an attempt is no finished run. It is all that is stored of that, since a message may be private."""

    GAVE_UP = "gave up"
    CRASHED = "crashed"
    STOPPED = "stopped"
    OUT_OF_TIME = "out of time"
    CODE_CHANGED = "code changed"
    UNFIT = "unfit outputs"
    MISCOUNTED = "wrong number of rows"


@dataclass(eq=False, slots=True)
class StoredRun:
    id: str
    path: str
    manifest: Manifest
    tables: Mapping[str, bytes]
    listings: tuple[Listing, ...] = ()
    """That of the project's files and then, if it read very many, that of those."""
    key: Key = field(init=False)

    def __post_init__(self) -> None:
        levels = tuple(sorted(self.manifest.get("levels", {}).items()))
        self.key = Key(self.manifest["arm"], self.manifest["unit"], levels)

    @property
    def failed(self) -> bool:
        return self.manifest["error"] is not None

    @property
    def given_up(self) -> bool:
        """Whether it failed by the runner's own word, and not by a crash."""
        return self.manifest.get("given_up", False)

    @property
    def shows_a_result(self) -> bool:
        """Whether it finished, was given up, or failed only after it had given a one-row table."""
        return not self.failed or self.given_up or bool(self.manifest["tables"])

    @property
    def result(self) -> str:
        """One digest for all its tables, whichever way they are stored."""
        digests = (
            f"{name} {one.get('csv_digest', one['digest'])}" for name, one in self.manifest["tables"].items()
        )
        return hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()[:ID_LENGTH]


def place_of(key: Key) -> str:
    """The folder of a run's attempts. It is for readers: the manifest says whose run it is."""
    parts = [
        _UNSAFE.sub("-", str(part).lower())[:40] for part in (key.arm, *dict(key.levels).values(), key.unit)
    ]
    if RESERVED.fullmatch(parts[0]):
        parts[0] += "_"
    return f"{'.'.join(parts[:-1]):.120}.{parts[-1]}"


def new_run(
    stamp: Stamp, key: Key, tables: Mapping[str, Output], failure: Failure | None = None
) -> StoredRun:
    """A run that is yet to be written. Its path is that within its set."""
    manifest: Manifest = {
        "format": FORMAT,
        "arm": key.arm,
        "unit": key.unit,
        **stamp,  # type: ignore[typeddict-item]
        "stored": now(),
        "error": failure and failure.value,
        "tables": {name: table.summary for name, table in sorted(tables.items())},
    }
    if key.levels:
        manifest["levels"] = dict(key.levels)
    if failure is Failure.GAVE_UP:
        manifest["given_up"] = True
    run_id = document_id(manifest)
    contents = {name: table.content for name, table in tables.items()}
    return StoredRun(run_id, f"{place_of(key)}/{run_id}", manifest, contents)


def _write_files(folder: Path, run: StoredRun, *, sync: bool) -> None:
    folder.mkdir(parents=True)
    # A key to a line. To indent all of it would take json's slow encoder, and longer than a quick run does.
    lines = ",\n".join(f' "{key}": {_on_one_line(value)}' for key, value in run.manifest.items())
    write(f"{folder}/{MANIFEST}", f"{{\n{lines}\n}}\n".encode(), sync=sync)
    for name, content in run.tables.items():
        write(f"{folder}/{file_name(name, run.manifest['tables'][name])}", content, sync=sync)


def write_run(set_folder: Path, run: StoredRun, *, sync: bool) -> None:
    with staged(set_folder / run.path, within=set_folder.parent) as stage:
        _write_files(stage, run, sync=sync)


def write_import(set_folder: Path, runs: Sequence[StoredRun], origin: Mapping[str, Any]) -> None:
    """Store runs together or not at all, with a list of them, so that none can go missing unseen."""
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


class Damage(NamedTuple):
    """A stored file that is not as it was written."""

    problem: str
    lost_id: str | None = None
    """The run or import whose content is lost, unless there is a copy.

    None if `problem` names the way out.
    """
    path: str = ""
    run: StoredRun | None = None
    """The run, if only its tables are damaged."""

    @classmethod
    def of(
        cls, file: str, error: Exception, lost_id: str, path: str, run: StoredRun | None = None
    ) -> "Damage":
        problem = f"{file} {error}"
        return cls(problem, path=path) if isinstance(error, Unreadable) else cls(problem, lost_id, path, run)


class Reader:
    """Reads the runs under a set's folder, and notes each one that is not as it was written."""

    def __init__(self, root: Path, study: str, run_set: str) -> None:
        self.root, self.study, self.run_set = os.path.abspath(root), study, run_set
        self.runs: list[StoredRun] = []
        self.damage: list[Damage] = []
        self.paths: set[str] = set()
        """Of every attempt found, sound or not."""
        home = f"{LOCAL}/{study}/runs" if run_set == REHEARSAL else runs_folder(study)
        self._listing = cache(partial(Listing, root / home))

    def read_set(self, folder: str) -> None:
        for name in subfolders(f"{self.root}/{folder}"):
            if batch := _IMPORT.fullmatch(name):
                self._read_import(f"{folder}/{name}", batch[1])
            else:
                self.read_place(f"{folder}/{name}")

    def read_attempts(self, folder: str, key: Key, *, imports: bool) -> None:
        """Read the folders of one run alone, so that a loop over thousands of runs stays linear."""
        place = place_of(key)
        batches = filter(_IMPORT.fullmatch, os.listdir(f"{self.root}/{folder}")) if imports else ()
        for home in (folder, *(f"{folder}/{name}" for name in batches)):
            # Format 1 gave the names that Windows reserves no underscore.
            for name in {place, place.replace("_.", ".", 1)}:
                self.read_place(f"{home}/{name}")

    def read_place(self, place: str) -> None:
        for name in subfolders(f"{self.root}/{place}"):
            path = f"{place}/{name}"
            if _ATTEMPT.fullmatch(name) or os.path.exists(f"{self.root}/{path}/{MANIFEST}"):
                self.paths.add(path)
                self._read_run(path, name)

    def _read_import(self, folder: str, batch_id: str) -> None:
        before = set(self.paths)
        self.read_set(folder)
        try:
            manifest: ImportManifest = read_document(f"{self.root}/{folder}/{IMPORT_MANIFEST}", batch_id)
        except PreregError as error:
            self.damage.append(Damage.of(f"{folder}/{IMPORT_MANIFEST}", error, batch_id, folder))
            return
        listed, found = {f"{folder}/{path}" for path in manifest["runs"]}, self.paths - before
        for path in sorted(listed - found):
            self.damage.append(Damage(f"the run {path} is gone", path.rpartition("/")[2], path))
        for path in sorted(found - listed):
            self.damage.append(Damage(f"the run {path} is no part of this import. Move it away"))

    def _read_run(self, path: str, run_id: str) -> None:
        try:
            manifest: Manifest = read_document(f"{self.root}/{path}/{MANIFEST}", run_id)
        except PreregError as error:
            self.damage.append(Damage.of(f"{path}/{MANIFEST}", error, run_id, path))
            return
        # A draft may be renamed with its pilots, which confirm nothing under either name.
        same_study = manifest["study"] == self.study or manifest["standing"] == RETROSPECTIVE
        if manifest["set"] != self.run_set or not same_study:
            origin = f"the set {manifest['set']} of {manifest['study']}"
            self.damage.append(Damage(f"{path} was moved here from {origin}. Move it back, or delete a copy"))
            return
        tables = _LazyTables()
        for name, summary in manifest["tables"].items():
            file = f"{path}/{file_name(name, summary)}"
            try:
                content = read_checked(f"{self.root}/{file}", summary["digest"])
            except PreregError as error:
                self.damage.append(
                    Damage.of(file, error, run_id, path, StoredRun(run_id, path, manifest, {}))
                )
                return
            is_small = len(content) <= MOST_KEPT
            tables[name] = content if is_small else (self.root, file, summary["digest"])
        listings = tuple(map(self._listing, manifest.get("listings", ())))
        if manifest["error"] is not None:
            run_id = manifest.get("in_place_of", run_id)
        self.runs.append(StoredRun(run_id, path, manifest, tables, listings))


class _LazyTables(UserDict[str, Any]):
    """A run's tables. For a large one it holds the root, the file and the digest, and reads it anew."""

    def __getitem__(self, name: str) -> bytes:
        if isinstance(self.data[name], bytes):
            return self.data[name]
        root, file, digest = self.data[name]
        try:
            return read_checked(f"{root}/{file}", digest)
        except PreregError as error:
            raise PreregError(f"{file} {error}. It was sound when the set was opened.") from None
