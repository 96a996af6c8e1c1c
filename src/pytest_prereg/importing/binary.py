"""Reads the binary formats, each with a library that an extra installs."""

import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import PreregError, count
from .sheets import Column, Sheet, limit

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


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


def read_parquet(name: str, content: bytes) -> Sheet:
    with reading(name, "Parquet", "pyarrow"):
        from pyarrow import BufferReader, parquet, types

        file = parquet.ParquetFile(BufferReader(content))
        about = file.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limit(name, rows=about.num_rows, cells=about.num_rows * about.num_columns, bytes=size)
        table = file.read(use_threads=False)
        while any(map(types.is_struct, table.schema.types)):
            table = table.flatten()
        sheet = Sheet(name, [], range(1, len(table) + 1), prefix=", row ")
        for header, cells in zip(table.column_names, table.columns, strict=True):
            if types.is_float32(cells.type):  # by way of text, so that 0.1 stays 0.1, as in a CSV file
                cells = cells.cast("string").cast("float64")
            elif types.is_temporal(cells.type):  # nanoseconds have no Python type
                cells = cells.cast("string")
            sheet.columns.append(Column(header.strip(), cells.to_pylist()))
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


def from_events(name: str, scalars: Sequence[Scalar], later: Sequence[Scalar]) -> Sheet:
    """A row for each scalar. As in TensorBoard, a run that resumes drops what it had from that step on."""
    resumed, kept, dropped = min((one.step for one in later if one.tag is None), default=math.inf), [], 0
    for scalar in reversed(scalars):
        if scalar.tag is None:
            resumed = min(resumed, scalar.step)
        elif scalar.step < resumed:
            kept.append(scalar)
        else:
            dropped += 1
    columns = [Column(header, [one[i] for one in reversed(kept)]) for i, header in enumerate(Scalar._fields)]
    notes = [f"left out {count(dropped, 'scalar')} that the run purged when it resumed"] if dropped else []
    return Sheet(name, columns, range(1, len(kept) + 1), ", scalar ", notes=notes)


def from_frame(name: str, frame: Any) -> Sheet:
    """A pandas DataFrame. A named index gives columns, and a header of several rows is joined with dots."""
    if any(frame.index.names):
        frame = frame.reset_index()
    limit(name, rows=len(frame), cells=frame.size)
    sheet = Sheet(name, [], range(1, len(frame) + 1), ", row ")
    for header, cells in frame.items():
        parts = map(str, header) if isinstance(header, tuple) else [str(header)]
        # A NaN is read as the empty cell that pandas would save, and a float32 by its shortest decimal.
        values = cells.astype(str).astype(float) if cells.dtype == "float32" else cells
        listed = [None if gap else cell for cell, gap in zip(values.tolist(), cells.isna(), strict=True)]
        sheet.columns.append(Column(".".join(filter(None, parts)).strip(), listed))
    return sheet
