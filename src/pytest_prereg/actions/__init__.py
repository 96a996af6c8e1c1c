"""The things that write to a ledger. Each takes a study that was read under the project's lock."""

from .records import record
from .retirement import retire
from .retractions import retract
from .searches import record_search
from .versions import amend, freeze, timestamp

__all__ = ["amend", "freeze", "record", "record_search", "retire", "retract", "timestamp"]
