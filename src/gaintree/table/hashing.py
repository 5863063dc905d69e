"""Hashing rows, to find copies and to know a table again."""

import zlib
from collections.abc import Iterable

import numpy as np

from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Floats
from gaintree.schema import Column
from gaintree.table.table import TypedColumn, Values

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
ROWS_PER_BLOCK = 2**14  # so that every pass over a block, and over its columns, hits the cache


def update_hashes(hashes: Array, values: Values) -> None:
    """Mix one more column into each row's 64-bit hash. The integer 2 hashes as the float does."""
    numbers = np.add(values.data, 0.0, dtype=np.float64)  # adding 0 turns -0 into 0
    is_float = values.data.dtype.kind == "f"  # then the copy is quicker to look through
    numbers[np.isnan(numbers) if is_float else values.is_missing()] = np.nan
    hashes ^= numbers.view(np.uint64)
    hashes ^= hashes >> _HALF
    hashes *= _ODD
    hashes ^= hashes >> _HALF


def hash_rows(
    columns: Iterable[TypedColumn], n_rows: int, seed: int = 0, n_threads: int = 1
) -> Array:
    """Return a 64-bit hash of each row that does not depend on the other rows or on the dtypes."""
    hashes = np.full(n_rows, seed % 2**64, np.uint64)
    inputs = [(values, _list_checksums(column)) for column, values in columns]

    def hash_block(rows: slice) -> None:
        for values, checksums in inputs:
            update_hashes(hashes[rows], _normalize_values(values.take(rows), checksums))
        hashes[rows] *= _ODD  # so that the last column reaches the high bits as fully as the others

    map_in_threads(hash_block, split_range(n_rows, n_rows // ROWS_PER_BLOCK), n_threads)
    return hashes


def to_unit_interval(hashes: Array) -> Floats:
    """Map hashes to floats that are uniform in [0, 1)."""
    return np.asarray((hashes >> np.uint64(11)) * 2.0**-53)


def _list_checksums(column: Column) -> Floats | None:
    """Return a checksum of each category's text, by code, or None for other columns."""
    if not column.is_category:
        return None
    texts = (str(category).removesuffix(".0").lower() for category in column.categories)
    checksums = [zlib.crc32(text.encode(errors="replace")) for text in texts]
    return np.array([*checksums, -1, np.nan])  # UNSEEN, then MISSING


def _normalize_values(values: Values, checksums: Floats | None) -> Values:
    """Replace codes by their checksums, and round numbers as a CSV round trip could."""
    if checksums is not None:
        return Values(checksums[values.data])
    if values.data.dtype != np.float64:
        return values
    with np.errstate(over="ignore"):
        is_integer = np.floor(values.data) == values.data
        return Values(np.where(is_integer, values.data, values.data.astype(np.float32)))
