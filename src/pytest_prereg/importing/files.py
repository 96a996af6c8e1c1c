"""One of the user's files, of any format. Delimited text and JSON are parsed in modules of their own."""

import io
import json
import math
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..errors import PreregError, count, listing, one_line
from ..files import digest_bytes
from ..plan.schema import FUNCTION, file_of
from ..storage.syntax import read_source
from .delimited import MAX_TITLE_ROWS, read_delimited, read_tab
from .json_files import read_json
from .names import loose
from .options import Options
from .sheets import NONE, Column, Wanted, Worksheet, from_arrow, limit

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
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_TRANSCRIPTS = {"messages", "events", "attachments", "store"}
"""The bulk of a log of Inspect, which holds no result."""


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
        return _read_workbook(self.name, self._read()) if self.kind == "workbook" else {}

    @cached_property
    def scalars(self) -> list["Scalar"]:
        return _read_events(self.name, self.path, len(self._read()))

    def sheet(self, table: str | None, tab: str, wanted: Wanted, options: Options) -> Worksheet:
        name = self.name
        if options.with_ and options.with_ != NONE:
            self._read()
            sheet = _read_with(options.with_, options.root, name, self.path)
        elif self.kind == "delimited":
            sheet = read_delimited(name, self._text(options).encode(errors="replace"), wanted)
        elif self.kind == "json":
            sheet = read_json(name, self._text(options), wanted, options)
        elif self.kind == "inspect":
            sheet = read_json(name, _inspect_as_json(name, self.path, self._read()), wanted, options)
        elif self.kind == "parquet":
            sheet = _read_parquet(name, self._read())
        elif self.kind == "events":
            return _from_events(name, self.scalars, [one for f in self.later for one in f.scalars])
        elif self.kind == "workbook":
            tab = self._choose_tab(table, tab, wanted, options)
            sheet = read_tab(f"{name}#{tab}", self.tabs[tab], wanted)
        else:
            raise PreregError(f"{name} has no known extension. {FORMATS}")
        if not len(sheet.lines):
            raise PreregError(f"{sheet.name} has no rows of data.")
        return sheet

    def _text(self, options: Options) -> str:
        """A byte that is no text is harmless in an ignored cell, and refused in a key."""
        options.effects.add("--encoding")
        content = self._read()
        try:
            text = content.decode(options.encoding or json.detect_encoding(content), "replace")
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


@contextmanager
def _reading(name: str, kind: str, package: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise PreregError(f"reading {name} needs {package}. Run: pip install {package}") from None
    except PreregError:
        raise
    except Exception as error:  # each library has its kinds of error, and its decompressor has more
        raise PreregError(
            f"{name} cannot be read as {kind} ({error!s:.120}). It may be cut short, locked with a "
            "password, or of another format."
        ) from None


def _read_workbook(name: str, content: bytes) -> dict[str, list[list[Any]]]:
    """The rows of each sheet that has any. A cell that is merged downwards is in each of its rows."""
    tabs = {}
    with _reading(name, "an Excel workbook", "python-calamine"):
        from python_calamine import CalamineWorkbook, CellError

        with zipfile.ZipFile(io.BytesIO(content)) as parts:
            limit(f"{name}, unpacked,", bytes=sum(part.file_size for part in parts.infolist()))
            # The library allocates a sheet's whole rectangle, so one stray cell can exhaust the memory.
            for part in parts.namelist():
                if "worksheets/" in part and (cells := _FILLED_CELL.findall(parts.read(part))):
                    letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
                    width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))
                    height = max(int(row) for _, row in cells)
                    limit(f"{name}, as far as {letters.decode()}{height},", rows=height, cells=height * width)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for title in book.sheet_names:
            tab = book.get_sheet_by_name(title, load_merged_cells=True)
            rows = tabs[title] = [
                [cell.value if isinstance(cell, CellError) else cell for cell in row]
                for row in tab.to_python(skip_empty_area=False, preserve_errors=True)
            ]
            for (top, left), (bottom, _) in tab.merged_cell_ranges:
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
    return {title: rows for title, rows in tabs.items() if rows}


def _read_parquet(name: str, content: bytes) -> Worksheet:
    with _reading(name, "Parquet", "pyarrow"):
        from pyarrow import BufferReader, parquet, types

        file = parquet.ParquetFile(BufferReader(content))
        about = file.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limit(name, rows=about.num_rows, cells=about.num_rows * about.num_columns, bytes=size)
        table = file.read(use_threads=False)
        while any(map(types.is_struct, table.schema.types)):
            table = table.flatten()
        sheet = Worksheet.numbered(name, "row", [], len(table))
        for header, cells in zip(table.column_names, table.columns, strict=True):
            if types.is_float32(cells.type):  # by way of text, so that 0.1 stays 0.1, as in a CSV file
                cells = cells.cast("string").cast("float64")
            elif types.is_temporal(cells.type):  # nanoseconds have no Python type
                cells = cells.cast("string")
            if cells.type in ("string", "large_string", "int64", "double"):
                sheet.columns.append(from_arrow(header.strip(), cells))
            else:
                sheet.columns.append(Column.of(header.strip(), cells.to_pylist()))
    return sheet


class Scalar(NamedTuple):
    step: int
    tag: str | None
    """None where the run was resumed from this step."""
    value: str = ""


def _read_events(name: str, path: Path, size: int) -> list[Scalar]:
    scalars = []
    with _reading(name, "TensorBoard's events", "tensorboard"):
        from numpy import float32
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.util.tensor_util import make_ndarray

        read = 0
        for record in RawEventFileLoader(str(path)).Load():
            read += len(record) + 16  # its frame holds a length and two checksums
            event = Event.FromString(record)
            if event.session_log.status == SessionLog.START:
                scalars.append(Scalar(event.step, None))
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    scalars.append(Scalar(event.step, value.tag, str(float32(value.simple_value))))
                elif value.HasField("tensor") and not value.tensor.tensor_shape.dim:
                    scalars.append(Scalar(event.step, value.tag, str(make_ndarray(value.tensor))))
            limit(name, rows=len(scalars))
        if read != size:  # the library stops at damage in silence, since the file may still be growing
            raise ValueError(f"it breaks off after {read:,} of {size:,} bytes")
    return scalars


def _from_events(name: str, scalars: Sequence[Scalar], later: Sequence[Scalar]) -> Worksheet:
    """A row for each scalar. As in TensorBoard, a run that resumes drops what it had from that step on."""
    resumed, kept, dropped = min((one.step for one in later if one.tag is None), default=math.inf), [], 0
    for scalar in reversed(scalars):
        if scalar.tag is None:
            resumed = min(resumed, scalar.step)
        elif scalar.step < resumed:
            kept.append(scalar)
        else:
            dropped += 1
    columns = [Column.of(header, (one[i] for one in kept[::-1])) for i, header in enumerate(Scalar._fields)]
    sheet = Worksheet.numbered(name, "scalar", columns, len(kept))
    if dropped:
        sheet.notes.append(f"left out {count(dropped, 'scalar')} that the run purged when it resumed")
    return sheet


def _inspect_as_json(name: str, path: Path, content: bytes) -> str:
    """A log's status and samples, as Inspect's JSON log has them. So both formats give the same columns."""
    with _reading(name, "a log of Inspect", "inspect-ai"):
        from inspect_ai.log import read_eval_log

        with zipfile.ZipFile(io.BytesIO(content)) as parts:
            limit(name, rows=len(parts.infolist()))
        log = read_eval_log(path.resolve(), format="eval", exclude_fields=_TRANSCRIPTS)
        return log.model_dump_json(
            include={"status", "samples"}, exclude={"samples": {"__all__": _TRANSCRIPTS}}, exclude_none=True
        )


@lru_cache
def _module(path: str, source: str) -> ModuleType:
    """The project is not put on Python's path, so that all of the function's own code is in this one file."""
    module = sys.modules[f"prereg reader {path}"] = ModuleType(f"prereg reader {path}")
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _read_with(function: str, root: Path, name: str, path: Path) -> Worksheet:
    if not re.fullmatch(FUNCTION, function):
        raise PreregError(f"--with takes module:function, as in readers:read_log, and not {function!r}.")
    if not (root / (file := file_of(function))).is_file():
        raise PreregError(f"{function} names the file {file}, which the project lacks.")
    try:
        read = getattr(_module(file, read_source(root, file)), function.split(":")[1])
        frame = read(path)
    except (Exception, SystemExit) as error:
        raise PreregError(
            f"{name}: {function} raised {type(error).__name__}: {one_line(str(error))}"
        ) from None
    if not isinstance(frame, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        raise PreregError(
            f"{name}: {function} must give a pandas DataFrame, and gave {type(frame).__name__}."
        )
    return _from_frame(name, frame)


def _from_frame(name: str, frame: Any) -> Worksheet:
    """A pandas DataFrame. A named index gives columns, and a header of several rows is joined with dots."""
    if any(frame.index.names):
        frame = frame.reset_index()
    limit(name, rows=len(frame), cells=frame.size)
    sheet = Worksheet.numbered(name, "row", [], len(frame))
    for header, cells in frame.items():
        parts = map(str, header) if isinstance(header, tuple) else [str(header)]
        # A NaN is read as the empty cell that pandas would save, and a float32 by its shortest decimal.
        values = cells.astype(str).astype(float) if cells.dtype == "float32" else cells
        listed = [None if gap else cell for cell, gap in zip(values.tolist(), cells.isna(), strict=True)]
        sheet.columns.append(Column.of(".".join(filter(None, parts)).strip(), listed))
    return sheet
