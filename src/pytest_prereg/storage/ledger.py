"""A study's ledger: one file per event, named by its digest, and naming its parents by theirs."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..errors import PreregError, listing
from ..files import canonical, document_id, now, to_json, write_whole
from ..paths import EVENT_FILE, ID_LENGTH, LEDGERS, TIMESTAMPS
from ..plan.schema import CONFIRMATORY, REPLICATION
from .documents import Unreadable, read_document
from .format import (
    FORMAT,
    AmendBody,
    EventBody,
    EventKind,
    LookBody,
    RecordBody,
    RetireBody,
    RetractBody,
    VersionBody,
)
from .snapshot import Snapshot

Body = TypeVar("Body", bound=EventBody, covariant=True)


@dataclass(frozen=True, eq=False)
class Event(Generic[Body]):
    id: str
    path: str
    body: Body
    ledger: "Ledger" = field(repr=False)

    @property
    def kind(self) -> EventKind:
        return self.body["kind"]

    @property
    def date(self) -> str:
        return self.body["time"][:10]

    @cached_property
    def snapshot(self: "Version") -> Snapshot:
        return Snapshot.from_event(self.body, self.ledger.origins(self))


Version = Event[VersionBody]
"""A freeze or an amendment: an event that holds a version of the plan."""


def draws_from_the_file(version: Version) -> bool:
    """Whether its seeds derive from the bytes of its token's file, as they did in format 2."""
    return version.body["format"] < 3 and bool(version.body["plan"].get("timestamp"))


def _file_name(body: EventBody) -> str:
    return f"{body['number']:04d}-{body['kind']}-{document_id(body)}.json"


def dated_part(body: EventBody) -> bytes:
    """What an authority dates: all of an event but its `origin`, which comes from the answer."""
    return canonical({key: value for key, value in body.items() if key != "origin"})


class Ledger:
    """The events of one study.

    Each event names as its parents the events that had no follower when it was written. One author makes a
    chain. Two branches of a repository make a fork, which git merges with no conflict since no file changes,
    and which the next amendment joins. So "before" means "among its ancestors", and never rests on a clock.
    """

    def __init__(self, root: Path, study: str) -> None:
        self.root, self.study = root, study
        self.folder = f"{LEDGERS}/{study}"
        self.damage: list[str] = []
        files = [file for file in sorted((root / self.folder).glob("[!.]*")) if file.name != TIMESTAMPS]
        found = filter(None, map(self._read, files))
        in_order = sorted(found, key=lambda event: (event.body["number"], event.body["time"], event.id))
        self.events: dict[str, Event[EventBody]] = {event.id: event for event in in_order}
        """Oldest first."""
        self._ancestors: dict[str, set[str]] = {}
        if not self.damage:  # an altered event would be reported again, as its follower's lost parent
            for event in in_order:
                if lost := [parent for parent in event.body["parents"] if parent not in self.events]:
                    self.damage.append(
                        f"{event.path} follows the event {listing(lost)}, which is gone. Restore it."
                    )

    def _read(self, file: Path) -> Event[EventBody] | None:
        path = f"{self.folder}/{file.name}"
        if not (name := EVENT_FILE.fullmatch(file.name)):
            self.damage.append(f"{path} is no ledger event. Give it back its name, or move it away.")
            return None
        try:
            body: EventBody = read_document(file, name[3])
        except PreregError as error:
            way_out = "" if isinstance(error, Unreadable) else " Restore it from git or a backup."
            self.damage.append(f"{path} {error}.{way_out}")
            return None
        if body["study"] != self.study or _file_name(body) != file.name:
            self.damage.append(
                f"{path} was renamed or moved. Put it back at {LEDGERS}/{body['study']}/{_file_name(body)}."
            )
            return None
        return Event(name[3], path, body, self)

    def _of_kind(self, *kinds: EventKind) -> list[Any]:
        return [event for event in self.events.values() if event.kind in kinds]

    @property
    def versions(self) -> list[Version]:
        return self._of_kind("freeze", "amend")

    @property
    def amendments(self) -> list[Event[AmendBody]]:
        return self._of_kind("amend")

    @property
    def records(self) -> list[Event[RecordBody]]:
        return self._of_kind("record")

    @property
    def retractions(self) -> list[Event[RetractBody]]:
        return self._of_kind("retract")

    @property
    def looks(self) -> list[Event[LookBody]]:
        return self._of_kind("look")

    @property
    def retirement(self) -> Event[RetireBody] | None:
        return next(iter(self._of_kind("retire")), None)

    @property
    def current(self) -> Version | None:
        """The version of the plan in force. None for a draft."""
        return next(reversed(self.versions), None)

    def version(self, event_id: str | None) -> Version | None:
        return next((event for event in self.versions if event.id == event_id), None)

    @property
    def heads(self) -> list[Event[EventBody]]:
        parents = {parent for event in self.events.values() for parent in event.body["parents"]}
        return [event for event in self.events.values() if event.id not in parents]

    def known_to(self, event: Event[EventBody]) -> set[str]:
        """The ids of an event and of all its ancestors."""
        if event.id not in self._ancestors:
            known = self._ancestors[event.id] = {event.id}
            for earlier in reversed(self.events.values()):
                if earlier.id in known:
                    known.update(earlier.body["parents"])
        return self._ancestors[event.id]

    def versions_after(self, event: Event[EventBody]) -> list[Version]:
        """Those that follow from `event`. Another branch's count through the amendment that joins it."""
        return [other for other in self.versions if other.id != event.id and event.id in self.known_to(other)]

    @property
    def retracted(self) -> dict[str, Event[RetractBody]]:
        """The event that set each run aside, by the run's id."""
        return {run: event for event in self.retractions for run in event.body["runs"]}

    def token_files(self, event: Event[EventBody]) -> list[Path]:
        """There is one at most, unless two branches each asked for one.

        It is named for its event and its digest.
        """
        return sorted((self.root / self.folder / TIMESTAMPS).glob(f"{event.id}-*.tsr"))

    def add_token(self, event: Event[EventBody], content: bytes) -> None:
        folder = self.root / self.folder
        name = f"{event.id}-{hashlib.sha256(content).hexdigest()[:ID_LENGTH]}.tsr"
        write_whole({folder / TIMESTAMPS / name: content}, within=folder)

    def drawn_from(self, version: Version, run_set: str) -> Version:
        return self.version(version.body.get("draws", {}).get(run_set)) or version

    def origins(self, version: Version) -> dict[str, str]:
        """By registered set: the SHA-256 that its drawn seeds derive from."""
        sets = version.body["plan"].get("sets", {})
        names = (CONFIRMATORY, *(name for name in sets if sets[name]["standing"] == REPLICATION))
        return {name: self._origin_of(self.drawn_from(version, name)) for name in names}

    def _origin_of(self, version: Version) -> str:
        if origin := version.body.get("origin"):
            return origin
        tokens = self.token_files(version) if draws_from_the_file(version) else []
        return hashlib.sha256(tokens[0].read_bytes() if tokens else canonical(version.body)).hexdigest()

    def append(
        self, kind: EventKind, *, dry_run: bool = False, authority: str | None = None, **content: Any
    ) -> Event[Any]:
        """Write an event after all the present ones. The caller holds the project's lock."""
        head: EventBody = {
            "format": FORMAT,
            "kind": kind,
            "study": self.study,
            "number": 1 + max((event.body["number"] for event in self.events.values()), default=0),
            "parents": sorted(head.id for head in self.heads),
            "time": now(),
            "harness": version("pytest-prereg"),
        }
        body = json.loads(to_json({**head, **content}))  # its digest must be that of what will be read back
        token = None
        if authority and not dry_run:
            from .tokens import Token, request_token

            token = request_token(authority, dated_part(body))
            body["origin"] = Token(token).origin
        event = Event(document_id(body), f"{self.folder}/{_file_name(body)}", body, self)
        if not dry_run:
            if token:  # the token first, since one with no event is only debris
                self.add_token(event, token)
            write_whole({self.root / event.path: to_json(body)}, within=self.root / self.folder)
        self.events[event.id] = event
        return event
