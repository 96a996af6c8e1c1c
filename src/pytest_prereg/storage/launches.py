"""Launch records, which say that registered runs began, and the journal, which remembers that apart."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import PreregError
from ..files import document_id, to_json, untracked_folder, write_whole
from ..paths import LAUNCH_FILE, LOCAL, runs_folder
from ..plan.schema import Key, Level, Unit
from .documents import read_document
from .format import Launch, LaunchRecord, SeenRun, Stamp, TableSummary
from .git import Repository
from .runs import Damage, StoredRun
from .tables import csv_columns, file_type

MOST_COLUMNS = 50
"""Of one table, whose keys come first. Its further columns are compared with others only as a whole."""


def read_launch_records(root: Path, study: str) -> tuple[dict[str, LaunchRecord], list[Damage]]:
    """A study's launch records by their ids, and those that cannot be read."""
    launch_records, damage = {}, []
    for file in sorted((root / runs_folder(study)).glob("begun-*")):
        if name := LAUNCH_FILE.fullmatch(file.name):
            path = f"{runs_folder(study)}/{file.name}"
            try:
                launch_records[name[1]] = read_document(file, name[1])
            except PreregError as error:
                damage.append(Damage.of(path, error, name[1], path))
    return launch_records, damage


def write_launch_record(root: Path, record: LaunchRecord) -> None:
    folder = root / runs_folder(record["begun"]["study"])
    write_whole({folder / f"begun-{document_id(record)}.json": to_json(record)}, within=folder)


def launch_of(
    stamp: Stamp, arm: str, units: Iterable[Unit], grid: dict[str, list[Level]], started: str
) -> Launch:
    found: Launch = {
        "study": stamp["study"],
        "set": stamp["set"],
        "standing": stamp["standing"],
        "ledger": stamp["ledger"],
        "arm": arm,
        "units": list(units),
        "grid": grid,
        "settings": stamp["settings"],
        "runner": stamp["runner"],
        "code": stamp.get("code", {}),
        "function": stamp.get("function"),
        "reads_arm": stamp.get("reads_arm", True),
        "started": started,
        "finished": [],
    }
    if "chosen" in stamp:
        found["chosen"] = stamp["chosen"]
    return found


def _seen(run: StoredRun) -> SeenRun:
    return {"id": run.id, "unit": run.key.unit, "levels": dict(run.key.levels), "result": run.result}


def column_digests(run: StoredRun) -> dict[tuple[str, str], str]:
    """By table and column. They show the same numbers under other names, or beside other columns."""
    digests = {}
    for table, summary in run.manifest["tables"].items():
        if table in run.tables:
            for column, content in islice(_columns_in(run.tables[table], summary), MOST_COLUMNS):
                digests[table, column] = f"{zlib.crc32(content):08x}"
    return digests


def _columns_in(content: bytes, summary: TableSummary) -> Iterator[tuple[str, bytes]]:
    if file_type(summary) == "csv":
        return ((name, ",".join(cells).encode()) for name, cells in csv_columns(content, summary).items())
    from .cells import as_bytes  # which loads numpy

    return ((name, as_bytes(content, summary, name)) for name in summary["columns"])


def key_of(arm: str, run: SeenRun) -> Key:
    return Key(arm, run["unit"], tuple(sorted(run["levels"].items())))


def launches_of(attempts: Iterable[StoredRun]) -> list[Launch]:
    """One launch for each group of attempts that differ only in their units."""
    groups: dict[tuple[Any, ...], Launch] = {}
    for run in attempts:
        manifest, (arm, unit, levels) = run.manifest, run.key
        started = manifest.get("started", manifest["stored"])
        origin = map(manifest.get, ("study", "set", "plan", "ledger", "runner"))
        group = (*origin, arm, levels, *manifest.get("code", {}).values())
        if (found := groups.get(group)) is None:
            grid = {factor: [level] for factor, level in levels}
            found = groups[group] = launch_of(manifest, arm, [], grid, started)
        found["started"] = min(found["started"], started)
        found["units"].append(unit)
        if run.shows_a_result:
            found["finished"].append(_seen(run))
    return list(groups.values())


class Journal:
    """This machine's memory of the runs that began and finished on it, pilots and rehearsals included.

    It lies in git's own folder, where no switch, stash, reset or clean reaches it, or with no repository in
    .prereg/. It is never read for a verdict: commands copy into the record what it has and the project lacks.
    For each launch it has ID.json, and ID.finished with a line for each run. Any process may append there.
    """

    def __init__(self, repository: Repository) -> None:
        self._folders = [repository.root / LOCAL / "journal"]
        self._prefix = ""
        if place := repository.place:
            self._prefix = place.prefix
            if os.access(place.git_folder, os.W_OK):
                self._folders.append(place.git_folder / "prereg-journal")

    def note_begun(self, launch_id: str, begun: Launch) -> None:
        folder = self._folders[-1]
        if not (folder / f"{launch_id}.json").exists():
            content = json.dumps({"prefix": self._prefix, "begun": begun}).encode()
            write_whole({folder / f"{launch_id}.json": content}, within=untracked_folder(folder), sync=False)

    def note_finished(self, launch_id: str, run: StoredRun) -> None:
        columns: Any = {"columns": list(column_digests(run).values())}
        with open(f"{self._folders[-1]}/{launch_id}.finished", "ab", buffering=0) as file:
            # It begins with the line end, so that a line that a kill cut short spoils no other.
            file.write(b"\n" + json.dumps(_seen(run) | columns).encode())

    def launches(self) -> dict[str, Launch]:
        """By the id of the launch record, each with the runs that finished under it."""
        found: dict[str, Launch] = {}
        for file in sorted(file for folder in self._folders for file in folder.glob("*.json")):
            for noted in _whole_lines(file):
                begun = found.setdefault(file.stem, noted["begun"])
                begun["finished"] += _whole_lines(file.with_suffix(".finished"))
                if noted["prefix"] != self._prefix:  # another project of this repository has its own names
                    begun["study"] = f"{noted['prefix'] or './'}{noted['begun']['study']}"
        return found


def _whole_lines(file: Path) -> Iterator[Any]:
    if not file.exists():
        return
    for line in file.read_bytes().split(b"\n"):
        with suppress(ValueError):
            yield json.loads(line)
