"""One of the user's files, of any format."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing
from . import binary, grids, records
from .names import loose
from .options import Options
from .sheets import Sheet, Wanted, limit

KINDS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "workbook"),
}
FORMATS = "The formats are .csv, .tsv, .json, .jsonl, .parquet, .xlsx and TensorBoard's event files."


class File:
    """A file's bytes are read once, so that its digest is that of what was imported."""

    def __init__(self, path: Path, name: str, options: Options) -> None:
        self.path, self.name, self.options = path, name, options
        self.kind = KINDS.get(path.suffix.lower(), "events" if "tfevents" in path.name else None)

    @cached_property
    def content(self) -> bytes:
        limit(self.name, bytes=self.path.stat().st_size)
        return self.path.read_bytes()

    @cached_property
    def tabs(self) -> dict[str, list[list[Any]]]:
        """A workbook's sheets. Any other file has none."""
        return binary.read_workbook(self.name, self.content) if self.kind == "workbook" else {}

    def sheet(self, table: str | None, tab: str, wanted: Wanted) -> Sheet:
        if self.kind == "delimited":
            sheet = grids.read_delimited(self.name, self._text(), wanted)
        elif self.kind == "json":
            sheet = records.read_json(self.name, self._text(), wanted, self.options)
        elif self.kind == "parquet":
            sheet = binary.read_parquet(self.name, self.content)
        elif self.kind == "events":
            sheet = binary.read_events(self.name, self.path, len(self.content))
        elif self.kind == "workbook":
            tab = self._choose_tab(table, tab, wanted)
            rows, sheet = self.tabs[tab], Sheet(f"{self.name}#{tab}", [], [], ", row ", from_program=False)
            ranks = [(wanted.score(row), any(row)) for row in rows[: grids.MAX_TITLE_ROWS]]
            grids.fill(sheet, enumerate(rows, 1), ranks.index(max(ranks)))
        else:
            raise PreregError(f"{self.name} has no known extension. {FORMATS}")
        if not sheet.lines and self.kind != "events":
            raise PreregError(f"{sheet.name} has no rows of data.")
        return sheet

    def _text(self) -> str:
        try:
            # A byte that cannot be decoded does no harm in an ignored cell, and `label` refuses it in a key.
            text = self.content.decode(self.options.encoding or json.detect_encoding(self.content), "replace")
        except (LookupError, UnicodeError):
            raise PreregError(f"the encoding {self.options.encoding!r} is not known. Try cp1252.") from None
        if "\0" in text:
            raise PreregError(f"{self.name} is not text, or has another encoding than stated. {FORMATS}")
        return text.lstrip("\ufeff")

    def _choose_tab(self, table: str | None, asked: str, wanted: Wanted) -> str:
        """The sheet that was asked for, or has the table's name, or has its columns."""
        if asked in self.tabs:
            return asked
        fits = [tab for tab in self.tabs if loose(tab) == loose(asked or table or "")]
        if not fits and not asked:
            counts = {
                tab: max(map(wanted.score, rows[: grids.MAX_TITLE_ROWS])) for tab, rows in self.tabs.items()
            }
            fits = [tab for tab in counts if counts[tab] == max(counts.values())]
        if len(fits) != 1:
            way_out = f"Name one with --file {table}='{self.name}#SHEET'."
            raise PreregError(
                f"{self.name} has no one sheet named {asked or table or 'for the runs'!r}. Its sheets with "
                f"data are: {listing(self.tabs)}. {'Rename one.' if self.options.in_plan else way_out}"
            )
        return fits[0]
