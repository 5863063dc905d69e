"""Sorted entries: the form in which every learner reads a column.

An entry is one row's value in one column, as a 64-bit unsigned integer:

    | key: 32 bits | row: 31 bits | lowest bit of the row's class |

Keys order as the column's values do, and are equal exactly when the values are. A category's key
is its code, and a missing value has the highest key of all. So sorting the integers sorts the
column, and a scan finds ties, missing values and (for two classes) the label without leaving the
array.
"""

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._jit.intrinsics import prefetch
from gaintree._util.typing import Array, Bools, Ints

MISSING_KEY = np.uint64(2**32 - 1)
_LOW_HALF = np.uint64(2**32 - 1)
_HALF = np.uint64(32)
_ONE = np.uint64(1)
_LINE, _AHEAD = np.uint64(8), np.uint64(512)  # entries in a cache line, and in a page


@inlined
def get_key(entry: np.uint64) -> np.uint64:
    return entry >> _HALF


@inlined
def get_row(entry: np.uint64) -> np.uint64:
    return (entry & _LOW_HALF) >> _ONE


@inlined
def get_label_bit(entry: np.uint64) -> np.uint64:
    return entry & _ONE


@inlined
def with_key(entry: np.uint64, key: np.uint64) -> np.uint64:
    return key << _HALF | entry & _LOW_HALF


@inlined
def have_different_keys(entries: Array, first: int, second: int) -> bool:
    """Whether two positions hold different values."""
    return bool((entries[np.uint64(first)] ^ entries[np.uint64(second)]) > _LOW_HALF)


@inlined
def is_cut(entries: Array, position: int) -> bool:
    """Whether a threshold can fall just before this position."""
    return have_different_keys(entries, position - 1, position)


@inlined
def count_non_missing(entries: Array) -> int:
    """How many of these sorted entries come before the missing values."""
    n_non_missing = len(entries)
    while n_non_missing and get_key(entries[n_non_missing - 1]) == MISSING_KEY:
        n_non_missing -= 1
    return n_non_missing


@inlined
def prefetch_entries(entries: Array, position: np.uint64, count: int | np.uint64) -> None:
    """Prefetch entries a page further on. The hardware's prefetcher stops at each page's end."""
    if position + _AHEAD < np.uint64(len(entries)):
        for line in range(np.uint64(count) // _LINE):
            prefetch(entries, position + _AHEAD + line * _LINE)


@lean_kernel
def filter_entries(entries: Array, row_mask: Bools, output_entries: Array) -> None:
    """Copy each column's entries of the wanted rows. They stay sorted, so folds need no sort."""
    for column in range(len(entries)):
        source, target = entries[column], output_entries[column]
        read_index, write_index = np.uint64(0), np.uint64(0)
        while write_index < np.uint64(len(target)):
            target[write_index] = source[read_index]
            write_index += np.uint64(row_mask[get_row(source[read_index])])
            read_index += _ONE


def get_rows(entries: Array) -> Ints:
    """`get_row` for a whole array, outside kernels."""
    return np.asarray((entries & _LOW_HALF) >> _ONE).astype(np.int64)


def get_keys(entries: Array) -> Ints:
    """`get_key` for a whole array, outside kernels."""
    return np.asarray(entries >> _HALF).astype(np.int64)
