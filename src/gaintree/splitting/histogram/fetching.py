"""Fetching the rows of some bins, as the sorted entries that a scan reads."""

import numpy as np

from gaintree._jit.decorators import as_int, lean_kernel
from gaintree._jit.intrinsics import prefetch
from gaintree._util.typing import Array, Bools
from gaintree.splitting.entries import MISSING_KEY, get_row, with_key
from gaintree.splitting.histogram.keys import HIGHEST, LOWEST, to_key
from gaintree.splitting.radix import N_OFFSETS, radix_sort

_ONE, _HALF = np.uint64(1), np.uint64(32)
_AHEAD = np.uint64(24)  # values asked for early: each lies in a cache line of its own


def fetch_sorted_entries(
    values: Array, rows: Array, codes: Array, bin_mask: Bools, n_entries: int
) -> Array:
    """The entries of those `rows` whose bins are in `bin_mask`. None may be for missing values.

    `rows` are entries without keys.
    """
    entries, scratch = np.empty((2, n_entries + 1), np.uint64)
    _fetch_entries(values, rows, codes, bin_mask, entries, scratch, np.empty(N_OFFSETS, np.uint32))
    return np.asarray(entries[:n_entries])


@lean_kernel
def _fetch_entries(
    values: Array,
    rows: Array,
    codes: Array,
    bin_mask: Bools,
    entries: Array,
    scratch: Array,
    offsets: Array,
) -> None:
    n_selected = np.uint64(0)
    for i in range(np.uint64(len(rows))):  # a wasted write costs less than a branch
        entries[n_selected] = i
        n_selected += np.uint64(bin_mask[codes[i]])
    entries = entries[: as_int(n_selected)]
    for i in range(n_selected):
        entries[i] = rows[entries[i]]
    low, high = HIGHEST, LOWEST
    for i in range(n_selected):
        prefetch(values, get_row(entries[min(i + _AHEAD, n_selected - _ONE)]))
        key = to_key(values[get_row(entries[i])])
        low, high, scratch[i] = min(low, key), max(high, key), key
    for i in range(n_selected):
        entries[i] = with_key(entries[i], scratch[i] - np.uint64(low))
    radix_sort(entries, as_int(_HALF), scratch, offsets)
    if np.uint64(high - low) < MISSING_KEY:
        return

    # An entry has room for half of a key. Sort again by the upper halves, and then key by rank.
    for i in range(n_selected):
        upper = np.uint64(to_key(values[get_row(entries[i])]) - low) >> _HALF
        entries[i] = with_key(entries[i], upper)
    radix_sort(entries, as_int(_HALF), scratch, offsets)
    rank, last = np.uint64(0), low
    for i in range(n_selected):
        key = to_key(values[get_row(entries[i])])
        rank, last = rank + np.uint64(key != last), key
        entries[i] = with_key(entries[i], rank)
