"""One of the user's files, of any format."""

import codecs
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing
from ..files import digest_bytes
from . import formats
from .delimited import MAX_TITLE_ROWS, read_delimited, read_tab
from .json_files import read_json
from .names import loose
from .options import Options
from .sheets import NONE, Wanted, Worksheet, limit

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
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.kind = KINDS.get(path.suffix.lower(), "events" if "tfevents" in path.name else None)
        self.digest = ""
        """Of the bytes that were read. They are not kept, since an import may have thousands of files."""
        self.later: list[File] = []
        """The files that the same run wrote after this one, if it was resumed."""

    def _read(self) -> bytes:
        limit(self.name, bytes=self.path.stat().st_size)
        content, before = self.path.read_bytes(), self.digest
        self.digest = digest_bytes(content)
        if before not in ("", self.digest):
            raise PreregError(f"{self.name} changed while it was being read. Wait until it is complete.")
        return content

    @cached_property
    def tabs(self) -> dict[str, list[list[Any]]]:
        """A workbook's sheets. Any other file has none."""
        return formats.read_workbook(self.name, self._read()) if self.kind == "workbook" else {}

    @cached_property
    def scalars(self) -> list[formats.Scalar]:
        return formats.read_events(self.name, self.path, len(self._read()))

    def sheet(self, table: str | None, tab: str, wanted: Wanted, options: Options) -> Worksheet:
        name = self.name
        if options.with_ and options.with_ != NONE:
            self._read()
            sheet = formats.read_with(options.with_, options.root, name, self.path)
        elif self.kind == "delimited":
            sheet = read_delimited(name, self._text(options), wanted)
        elif self.kind == "json":
            sheet = read_json(name, self._text(options).decode(errors="replace"), wanted, options)
        elif self.kind == "inspect":
            sheet = read_json(name, formats.inspect_as_json(name, self.path, self._read()), wanted, options)
        elif self.kind == "parquet":
            sheet = formats.read_parquet(name, self._read())
        elif self.kind == "events":
            return formats.from_events(name, self.scalars, [one for f in self.later for one in f.scalars])
        elif self.kind == "workbook":
            tab = self._choose_tab(table, tab, wanted, options)
            sheet = read_tab(f"{name}#{tab}", self.tabs[tab], wanted)
        else:
            raise PreregError(f"{name} has no known extension. {FORMATS}")
        if not len(sheet.lines):
            raise PreregError(f"{sheet.name} has no rows of data.")
        return sheet

    def _text(self, options: Options) -> bytes:
        """As UTF-8. A byte that is no text is harmless in an ignored cell, and refused in a key."""
        options.effects.add("--encoding")
        text = self._read()
        if (encoding := options.encoding or json.detect_encoding(text)) != "utf-8":
            try:
                text = text.decode(encoding, "replace").lstrip("\ufeff").encode(errors="replace")
            except (LookupError, UnicodeError):
                raise PreregError(f"the encoding {encoding!r} is not known. Try cp1252.") from None
        if b"\0" in text:
            raise PreregError(f"{self.name} is not text, or has another encoding than stated. {FORMATS}")
        return text.removeprefix(codecs.BOM_UTF8)

    def _choose_tab(self, table: str | None, asked: str, wanted: Wanted, options: Options) -> str:
        """The sheet that was asked for, or has the table's name, or has its columns."""
        if asked in self.tabs:
            return asked
        fits = [tab for tab in self.tabs if loose(tab) == loose(asked or table or "")]
        if not fits and not asked:
            counts = {tab: max(map(wanted.score, rows[:MAX_TITLE_ROWS])) for tab, rows in self.tabs.items()}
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
