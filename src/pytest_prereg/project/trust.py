"""The one trust check: the kinds of fault, and which of them each command may go past."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from ..errors import PreregError

MOST_SHOWN = 20


class Kind(Enum):
    GIT = auto()
    """Git failed, so that the history cannot be checked."""
    UNLISTED = auto()
    """A frozen study has left the plan without being retired."""
    RESTORABLE = auto()
    """A stored file is gone, misplaced or not fetched, and there is a copy."""
    LEDGER = auto()
    """A ledger event is damaged or gone, and there may be no copy."""
    LOST_RUN = auto()
    """A run or a launch record is damaged or gone, and there may be no copy."""
    TOKEN = auto()
    """A timestamp token is damaged, gone or for another event."""
    FORK = auto()
    DRIFT = auto()
    UNFIT_RUN = auto()
    """A run is not one that the plan describes, or holds a value that it does not allow."""
    MIXED_CODE = auto()
    """The code differs between the runs of a set, and no amendment accepts that."""
    RULE = auto()
    """A rule could not be loaded, was kept from running, or gave no verdict."""
    MOVED_RECORD = auto()
    """A recorded outcome no longer comes out."""


class Fault(NamedTuple):
    """A reason for status 10."""

    kind: Kind
    text: str
    """The cause and the way out."""


_OF_THE_PLAN = {Kind.FORK, Kind.DRIFT}
_OF_THE_RUNS = {Kind.UNFIT_RUN, Kind.MIXED_CODE}

# A command goes past the faults that it mends, and those that cannot reach what it writes.
# A rehearsal writes nothing that is kept, and is not checked at all.
MAY_GO_PAST: dict[str, set[Kind]] = {
    "score": set(),  # pytest, and each command that only reads
    "freeze": set(),
    "record": set(),
    "record --reason": {Kind.MOVED_RECORD},
    "look": set(),
    "run": set(),
    "run a pilot": _OF_THE_PLAN | _OF_THE_RUNS,
    "import": _OF_THE_PLAN | _OF_THE_RUNS,
    "amend": _OF_THE_PLAN | _OF_THE_RUNS,
    "retract": {Kind.LOST_RUN, Kind.FORK, Kind.DRIFT} | _OF_THE_RUNS,
    "timestamp": {Kind.TOKEN, Kind.DRIFT} | _OF_THE_RUNS,
    "retire": set(Kind) - {Kind.GIT, Kind.RESTORABLE},
}


def require(command: str, faults: Iterable[Fault]) -> None:
    """Refuse, unless the command may go past each of the faults."""
    if stopping := [fault for fault in faults if fault.kind not in MAY_GO_PAST[command]]:
        raise PreregError("\n".join(shown(stopping)))


def shown(faults: Iterable[Fault]) -> list[str]:
    texts = list(dict.fromkeys(fault.text for fault in faults))
    if len(texts) > MOST_SHOWN:
        return [*texts[:MOST_SHOWN], f"... and {len(texts) - MOST_SHOWN} more."]
    return texts
