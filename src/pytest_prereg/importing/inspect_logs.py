"""Reads Inspect's `.eval` logs, through Inspect's own reader."""

import io
import zipfile
from pathlib import Path

from .binary import reading
from .sheets import limit

_TRANSCRIPTS = {"messages", "events", "attachments", "store"}
"""The bulk of a log, which holds no result."""


def as_json(name: str, path: Path, content: bytes) -> str:
    """A log's status and samples, as Inspect's JSON log has them. So both formats give the same columns."""
    with reading(name, "a log of Inspect", "inspect-ai"):
        from inspect_ai.log import read_eval_log

        with zipfile.ZipFile(io.BytesIO(content)) as parts:
            limit(name, rows=len(parts.infolist()))
        log = read_eval_log(path.resolve(), format="eval", exclude_fields=_TRANSCRIPTS)
        return log.model_dump_json(
            include={"status", "samples"}, exclude={"samples": {"__all__": _TRANSCRIPTS}}, exclude_none=True
        )
