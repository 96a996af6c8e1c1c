"""A study's ledger: one file per event, named by its digest, and naming its parents by theirs."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing
from ..files import FORMAT, document_id, now, read_document, staged, to_json, write
from ..paths import EVENT_FILE, LEDGERS
from .snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Event:
    id: str
    path: str
    body: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.body[key]

    @property
    def kind(self) -> str:
        return self.body["kind"]

    @property
    def date(self) -> str:
        return self.body["time"][:10]

    @cached_property
    def snapshot(self) -> Snapshot:
        """For a freeze or an amendment: the version of the plan that it holds."""
        return Snapshot.from_event(self.body)


def _file_name(body: dict[str, Any]) -> str:
    return f"{body['number']:04d}-{body['kind']}-{document_id(body)}.json"


class Ledger:
    def __init__(self, root: Path, study: str) -> None:
        self.root, self.study = root, study
        self.folder = f"{LEDGERS}/{study}"
        self.faults: list[str] = []
        events = [event for path in sorted((root / self.folder).glob("[!.]*")) if (event := self._read(path))]
        self.events = {e.id: e for e in sorted(events, key=lambda e: (e["number"], e["time"], e.id))}
        """Oldest first."""
        for event in self.events.values() if not self.faults else ():
            if lost := [parent for parent in event["parents"] if parent not in self.events]:
                self.faults.append(
                    f"{event.path} follows the event {listing(lost)}, which is gone. Restore it."
                )

    def _read(self, file: Path) -> Event | None:
        path = f"{self.folder}/{file.name}"
        if not (name := EVENT_FILE.fullmatch(file.name)):
            self.faults.append(f"{path} is no ledger event. Give it back its name, or move it away.")
            return None
        try:
            body = read_document(file, name[3])
            if body["study"] != self.study or _file_name(body) != file.name:
                raise PreregError("was renamed or moved")
        except PreregError as error:
            self.faults.append(
                f"{path} {error}. Restore it: `git diff -- {path}` shows an uncommitted change."
            )
            return None
        return Event(name[3], path, body)

    def of_kind(self, *kinds: str) -> list[Event]:
        return [event for event in self.events.values() if event.kind in kinds]

    @property
    def versions(self) -> list[Event]:
        """The freeze and the amendments."""
        return self.of_kind("freeze", "amend")

    @property
    def current(self) -> Event | None:
        """The version of the plan in force. None for a draft."""
        return next(reversed(self.versions), None)

    @property
    def heads(self) -> list[Event]:
        parents = {parent for event in self.events.values() for parent in event["parents"]}
        return [event for event in self.events.values() if event.id not in parents]

    def versions_since(self, event: Event) -> list[Event]:
        """The versions of the plan that `event` knew nothing of: later ones, and those of other branches."""
        known = {event.id}
        for earlier in reversed(self.events.values()):
            if earlier.id in known:
                known.update(earlier["parents"])
        return [other for other in self.versions if other.id not in known]

    def versions_after(self, event: Event) -> list[Event]:
        """Those that follow from `event`. Another branch's count only through the amendment that joins it."""
        return [other for other in self.versions_since(event) if event not in self.versions_since(other)]

    @cached_property
    def retractions(self) -> dict[str, Event]:
        """By the id of each run that was set aside."""
        return {run: event for event in self.of_kind("retract") for run in event["runs"]}

    def append(self, kind: str, *, dry_run: bool = False, **content: Any) -> Event:
        """Write an event after all the present ones. The caller holds the project's lock."""
        body = {
            "format": FORMAT,
            "kind": kind,
            "study": self.study,
            "number": 1 + max((event["number"] for event in self.events.values()), default=0),
            "parents": sorted(head.id for head in self.heads),
            "time": now(),
            "harness": version("pytest-prereg"),
            **content,
        }
        body = json.loads(to_json(body))  # its digest must be that of what will be read back
        event = Event(document_id(body), f"{self.folder}/{_file_name(body)}", body)
        if not dry_run:
            with staged(self.root / event.path, within=self.root / self.folder) as stage:
                write(stage, to_json(body))
        self.events[event.id] = event
        return event
