"""One of the user's files, of any format."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing
from . import binary, functions, grids, inspect_logs, records
from .names import loose
from .options import Options
from .sheets import NONE, Sheet, Wanted, limit

KINDS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "workbook"),
    ".eval": "inspect",
}
FORMATS = (
    "The formats are .csv, .tsv, .json, .jsonl, .parquet, .xlsx, .eval and TensorBoard's. "
    "--with reads any other."
)


class File:
    """A file's bytes are read once, so that its digest is that of what was imported."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.kind = KINDS.get(path.suffix.lower(), "events" if "tfevents" in path.name else None)
        self.later: list[File] = []
        """The files that the same run wrote after this one, if it was resumed."""

    @cached_property
    def content(self) -> bytes:
        limit(self.name, bytes=self.path.stat().st_size)
        return self.path.read_bytes()

    @cached_property
    def tabs(self) -> dict[str, list[list[Any]]]:
        """A workbook's sheets. Any other file has none."""
        return binary.read_workbook(self.name, self.content) if self.kind == "workbook" else {}

    @cached_property
    def scalars(self) -> list[binary.Scalar]:
        return binary.read_events(self.name, self.path, len(self.content))

    def sheet(self, table: str | None, tab: str, wanted: Wanted, options: Options) -> Sheet:
        if options.with_ and options.with_ != NONE:
            sheet = functions.read_with(options.with_, options.root, self.name, self.path)
        elif self.kind == "delimited":
            sheet = grids.read_delimited(self.name, self._text(options), wanted)
        elif self.kind == "json":
            sheet = records.read_json(self.name, self._text(options), wanted, options)
        elif self.kind == "inspect":
            text = inspect_logs.as_json(self.name, self.path, self.content)
            sheet = records.read_json(self.name, text, wanted, options)
        elif self.kind == "parquet":
            sheet = binary.read_parquet(self.name, self.content)
        elif self.kind == "events":
            sheet = binary.from_events(
                self.name, self.scalars, [one for f in self.later for one in f.scalars]
            )
        elif self.kind == "workbook":
            tab = self._choose_tab(table, tab, wanted, options)
            rows, sheet = self.tabs[tab], Sheet(f"{self.name}#{tab}", [], [], ", row ", from_program=False)
            ranks = [(wanted.score(row), any(row)) for row in rows[: grids.MAX_TITLE_ROWS]]
            place, header = grids.two_rows(rows[: grids.MAX_TITLE_ROWS], wanted) or (
                ranks.index(max(ranks)),
                [],
            )
            grids.fill(sheet, enumerate(rows, 1), place, header)
        else:
            raise PreregError(f"{self.name} has no known extension. {FORMATS}")
        if not sheet.lines and self.kind != "events":
            raise PreregError(f"{sheet.name} has no rows of data.")
        return sheet

    def _text(self, options: Options) -> str:
        options.effects.add("--encoding")
        try:
            # A byte that cannot be decoded does no harm in an ignored cell, and `label` refuses it in a key.
            text = self.content.decode(options.encoding or json.detect_encoding(self.content), "replace")
        except (LookupError, UnicodeError):
            raise PreregError(f"the encoding {options.encoding!r} is not known. Try cp1252.") from None
        if "\0" in text:
            raise PreregError(f"{self.name} is not text, or has another encoding than stated. {FORMATS}")
        return text.lstrip("\ufeff")

    def _choose_tab(self, table: str | None, asked: str, wanted: Wanted, options: Options) -> str:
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
                f"data are: {listing(self.tabs)}. {'Rename one.' if options.in_plan else way_out}"
            )
        return fits[0]


def link_resumed(files: Sequence[tuple[File, Mapping[str, str]]]) -> None:
    """Each file comes with the fields of its path. The names of a run's event files sort by their times."""
    runs: dict[object, list[File]] = {}
    for file, fields in sorted(files, key=lambda pair: pair[0].path, reverse=True):
        if file.kind == "events":
            later = runs.setdefault((file.path.parent, *fields.items()), [])
            file.later = later.copy()
            later.append(file)
