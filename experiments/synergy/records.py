"""Read a JSON, JSON Lines, CSV or TSV file as records, each with its place in the file for messages."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

Row = tuple[str, dict[str, Any]]  # where it stands in its file, and its fields

_DELIMITERS = "\t,;|"  # where a header holds several, the earliest of these parts it
_MAX_TITLE_LINES = 20
_SNIFFED_CHARACTERS = 1000  # the sniffer's time grows faster than a line's length


def read_rows(path: Path, columns: Sequence[str], *, keyed: bool = False) -> list[Row]:
    """A file's records. With `keyed`, JSON may map each value of the first column to the other fields."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return entries(read_json(path), str(path), columns[0] if keyed else None)
    if suffix in (".jsonl", ".ndjson"):
        lines = {f"{path}, line {number}": line for number, line in enumerate(_lines(path), 1)}
        return [_record(place, _json(line, place)) for place, line in lines.items() if line.strip()]
    if suffix in (".csv", ".tsv", ".txt"):
        return list(_table(path, columns))
    raise ValueError(f"{path}: the name must end in .jsonl, .json, .csv or .tsv")


def read_json(path: Path) -> Any:
    """A JSON file's content. Numbers stay as they were typed, since an id may look like one."""
    return _json("".join(_lines(path)), str(path))


def _lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines()
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text: save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"
        ) from None


def _json(text: str, place: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)!r} is given twice")
        return found

    try:
        return json.loads(text, object_pairs_hook=once_each, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place} is not valid JSON: {error}") from None


def entries(data: Any, place: str, key: str | None) -> list[Row]:
    """The records of a JSON list, or of a JSON object whose names are the values of the field `key`."""
    if isinstance(data, list):
        return [_record(f"{place}, entry {number}", entry) for number, entry in enumerate(data, 1)]
    if not (key and isinstance(data, dict)):
        raise ValueError(f"{place} must hold a list of records; name a file of one record per line .jsonl")
    rows = [_record(f"{place}, {name!r}", entry) for name, entry in data.items()]
    return [(where, {**row, key: name}) for name, (where, row) in zip(data, rows, strict=True)]


def _record(place: str, entry: Any) -> Row:
    if not isinstance(entry, dict):
        raise ValueError(f"{place} must be a record with named fields, not {entry!r:.40}")
    return place, {_heading(name): value for name, value in entry.items()}


def _heading(name: str) -> str:
    return re.sub(r"[ -]+", "_", name.strip().lower())


def _header(path: Path, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number, delimiter and names of the first line that names all the columns."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        with suppress(csv.Error):  # a title has no delimiter
            # The header alone is sniffed, since the commas of the sentences below it would mislead.
            delimiter = sniffer.sniff(line[:_SNIFFED_CHARACTERS], _DELIMITERS).delimiter
            (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            names = [_heading(cell) for cell in cells]
            if set(columns) <= set(names):
                return number, delimiter, names
    raise ValueError(f"{path} needs a header line with the columns {', '.join(columns)}")


def _table(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    lines = _lines(path)
    header, delimiter, names = _header(path, lines, columns)
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]}")
    reader = csv.reader(lines[header:], delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            place = f"{path}, line {header + reader.line_num}"
            if not "".join(cells).strip() or [_heading(cell) for cell in cells] == names:
                continue
            if len(cells) != len(names):
                raise ValueError(
                    f"{place} has {len(cells)} cells under {len(names)} headings: "
                    f"give every cell, and quote text that holds {delimiter!r}"
                )
            yield place, {name: cell for name, cell in zip(names, cells, strict=True) if name}
    except csv.Error as error:
        raise ValueError(f"{path}, line {header + reader.line_num}: check its quotes ({error})") from None
