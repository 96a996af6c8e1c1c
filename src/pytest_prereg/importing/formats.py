"""Reads the formats that another library parses, and the files that the user's own function does."""

import io
import math
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..errors import PreregError, count, one_line
from ..plan.schema import FUNCTION, file_of
from ..storage.syntax import read_source
from .sheets import Column, Worksheet, from_arrow, limit

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_TRANSCRIPTS = {"messages", "events", "attachments", "store"}
"""The bulk of a log of Inspect, which holds no result."""


@contextmanager
def reading(name: str, kind: str, package: str) -> Iterator[None]:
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


def read_workbook(name: str, content: bytes) -> dict[str, list[list[Any]]]:
    """The rows of each sheet that has any. A cell that is merged downwards is in each of its rows."""
    tabs = {}
    with reading(name, "an Excel workbook", "python-calamine"):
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


def read_parquet(name: str, content: bytes) -> Worksheet:
    with reading(name, "Parquet", "pyarrow"):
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


def read_events(name: str, path: Path, size: int) -> list[Scalar]:
    scalars = []
    with reading(name, "TensorBoard's events", "tensorboard"):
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


def from_events(name: str, scalars: Sequence[Scalar], later: Sequence[Scalar]) -> Worksheet:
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


def inspect_as_json(name: str, path: Path, content: bytes) -> str:
    """A log's status and samples, as Inspect's JSON log has them. So both formats give the same columns."""
    with reading(name, "a log of Inspect", "inspect-ai"):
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


def read_with(function: str, root: Path, name: str, path: Path) -> Worksheet:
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
