"""Long tables in pyarrow's hands. Nothing imports this module until it has such a table.

pyarrow's own conversions from and to numpy import pandas, which takes longer than reading a hundred runs. So
arrays are passed as buffers.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from random import Random

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from .tables import number_text

SPELT_ALIKE = (1e-4, 1e9)
"""Between these sizes, neither pyarrow nor Python writes a number with an exponent."""


def from_numpy(values: np.ndarray, gaps: np.ndarray | None = None) -> pa.Array:
    valid = pa.py_buffer(np.packbits(~gaps, bitorder="little")) if gaps is not None and gaps.any() else None
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def to_numpy(array: pa.Array, dtype: type = float) -> np.ndarray:
    """With NaN for null."""
    if array.null_count:
        array = array.fill_null(from_numpy(np.array([np.nan]))[0])
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def in_one_piece(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # which would copy even one


@lru_cache(maxsize=4)
def _sample(rows: int) -> pa.Array:
    """So many rows that some are alike, if the cells of their column repeat at all often."""
    return from_numpy(np.array(Random(0).sample(range(rows), min(rows, 4 * math.isqrt(rows))), int))


def _has_repeats(cells: pa.Array) -> bool:
    """By a sample, since to look at every cell takes longer than to parse them."""
    sample = cells.take(_sample(len(cells)))
    return len(sample.unique()) < len(sample)


def factorize(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells, and each row's place among them. A column with few repeats is left as it is."""
    if not _has_repeats(cells):
        return cells, np.arange(len(cells), dtype=np.int32)
    coded = cells.dictionary_encode(null_encoding="encode")
    return coded.dictionary, to_numpy(coded.indices, np.int32)


def number_texts(values: np.ndarray, gaps: np.ndarray) -> pa.Array:
    """The `number_text` of each value, and an empty text for a gap."""
    bits, codes = factorize(from_numpy(values.view(np.int64)))  # as floats, -0 might be taken for 0
    distinct = to_numpy(bits)
    sizes, places = np.abs(distinct), np.arange(len(distinct))
    others = np.flatnonzero(~((sizes >= SPELT_ALIKE[0]) & (sizes < SPELT_ALIKE[1])))
    places[others] = len(distinct) + np.arange(len(others))
    spelt = from_texts([*map(number_text, distinct[others].tolist()), ""])
    texts = pa.concat_arrays([from_numpy(distinct).cast(pa.large_string()), spelt])
    return texts.take(from_numpy(np.where(gaps, len(texts) - 1, places[codes])))


def digest_of_csv(header: str, fields: Sequence[pa.Array]) -> str:
    """The SHA-256 of a CSV file that has this first line and these columns."""
    from pyarrow.compute import binary_join_element_wise as join  # slow to load, and no verdict needs it

    comma, line_end, nothing = from_texts([",", "\n", ""])
    lines = join(*fields[:-1], join(fields[-1], nothing, line_end), comma)
    _, ends, text = lines.buffers()
    digest = hashlib.sha256(f"{header}\n".encode())
    digest.update(text[: np.frombuffer(ends, np.int64)[len(lines)]])
    return digest.hexdigest()


def write_parquet(columns: Mapping[str, pa.Array]) -> bytes:
    table, file = pa.Table.from_arrays(list(columns.values()), list(columns)), pa.BufferOutputStream()
    repeating = [name for name, cells in columns.items() if _has_repeats(cells)]
    parquet.write_table(table, file, compression="zstd", use_dictionary=repeating, write_statistics=False)
    return file.getvalue().to_pybytes()


def texts_in(content: bytes) -> bytes:
    """Each text in a Parquet file, on a line of its own. They are compressed, so a search would miss them."""
    table = parquet.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    columns = (column for column in table.columns if column.type == pa.large_string())
    return "\n".join([*table.column_names, *(text for one in columns for text in one.to_pylist())]).encode()


def read_column(content: bytes, column: str) -> pa.Array:
    table = parquet.ParquetFile(pa.BufferReader(content)).read([column], use_threads=False)
    return in_one_piece(table.column(0))
