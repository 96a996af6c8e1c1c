"""The things that write to a ledger. Each takes a study that was read under the project's lock."""

from .records import record
from .retracting import retire, retract
from .versions import amend, freeze, timestamp

__all__ = ["amend", "freeze", "record", "retire", "retract", "timestamp"]
