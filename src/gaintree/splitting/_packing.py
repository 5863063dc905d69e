"""Turning values into entries (see `entries`), around a sort that NumPy does."""

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Array
from gaintree.splitting.entries import MISSING_KEY, get_key, get_row, with_key

TILE = 512  # rows read together: all their columns stay in cache while each is written out
SHORT_RUN = 24
_ONE, _ALL = np.uint64(1), np.uint64(2**64 - 1)


@lean_kernel
def pack_entries(matrix: Array, tags: Array, entries: Array, first: int, stop: int) -> None:
    """Put each value of the rows [first, stop) in the bits above its row's tag.

    A tag is the lower half of an entry, and a float32 fits the upper half exactly. A float64 takes
    every bit that the tags leave free, so few different values get equal keys.
    `rank_float64_entries` separates those.
    """
    tag_mask = np.uint64(2**32 - 1) if matrix.itemsize == 4 else _get_tag_mask(tags)
    for tile in range(first, stop, TILE):
        rows = slice(tile, min(tile + TILE, stop))
        tile_tags = tags[rows]
        for column in range(matrix.shape[1]):
            values, packed = matrix[rows, column], entries[column, rows]
            for i in range(len(packed)):
                packed[i] = _to_ordered_bits(values, i) & (_ALL ^ tag_mask) | np.uint64(
                    tile_tags[i]
                )


@inlined
def _to_ordered_bits(values: Array, i: int) -> np.uint64:
    """A float's bits, at the top of 64 and rearranged so that they order as unsigned integers."""
    if isinstance(values[i], np.float32):  # adding 0 turns -0 into 0
        bits = np.uint64(np.float32(values[i] + np.float32(0)).view(np.uint32)) << np.uint64(32)
    else:
        bits = np.float64(values[i] + 0.0).view(np.uint64)
    flip = np.uint64(2**63) + (bits >> np.uint64(63)) * np.uint64(2**63 - 1)  # negatives: every bit
    return _ALL if np.isnan(values[i]) else bits ^ flip


@lean_kernel
def sort_by_counting(keys: Array, n_keys: int, tags: Array, offsets: Array, entries: Array) -> None:
    """Write a column with few keys straight into order. The key `n_keys` means missing.

    `offsets` holds `n_keys` + 2 zeros.
    """
    for row in range(len(keys)):
        offsets[np.uint64(keys[row]) + np.uint64(1)] += 1
    for lower in range(n_keys):
        offsets[lower + 1] += offsets[lower]
    for row in range(len(keys)):
        key = np.uint64(keys[row])
        entries[offsets[key]] = with_key(
            np.uint64(tags[row]), MISSING_KEY if key == n_keys else key
        )
        offsets[key] += 1


@inlined
def _get_tag_mask(tags: Array) -> np.uint64:
    """All the bits that any of the tags may use."""
    mask = _ONE
    while mask < tags[len(tags) - 1]:
        mask += mask + _ONE
    return mask


@lean_kernel
def rank_float64_entries(entries: Array, values: Array, tags: Array) -> bool:
    """Make entries of sorted float64s: order each run of equal keys, and key by rank.

    Gives up, returning False, at a long run whose values differ: NumPy sorts those faster.
    """
    tag_mask, n_non_missing = _get_tag_mask(tags), np.uint64(len(entries))
    while n_non_missing and get_key(entries[n_non_missing - _ONE]) == MISSING_KEY:
        n_non_missing -= _ONE
        entries[n_non_missing] = with_key(entries[n_non_missing] & tag_mask, MISSING_KEY)
    rank = start = np.uint64(0)
    while start < n_non_missing:
        stop, first = start + _ONE, entries[start]
        entries[start] = with_key(first & tag_mask, rank)
        all_equal = True
        while stop < n_non_missing and entries[stop] ^ first <= tag_mask:
            entries[stop] = with_key(entries[stop] & tag_mask, rank)
            all_equal &= values[get_row(entries[stop])] == values[get_row(entries[start])]
            stop += _ONE
        if not all_equal:
            if stop - start > SHORT_RUN:
                return False
            rank = _order_run(entries, values, start, stop, rank)
        rank, start = rank + _ONE, stop
    return True


@inlined
def _order_run(
    entries: Array, values: Array, start: np.uint64, stop: np.uint64, rank: np.uint64
) -> np.uint64:
    """Sort a short run by insertion, key it from `rank` on, and give the last rank used."""
    for i in range(start + _ONE, stop):
        entry, index = entries[i], np.uint64(i)
        while index > start and values[get_row(entries[index - _ONE])] > values[get_row(entry)]:
            entries[index] = entries[index - _ONE]
            index -= _ONE
        entries[index] = entry
    for i in range(start + _ONE, stop):
        rank += np.uint64(values[get_row(entries[i])] != values[get_row(entries[i - _ONE])])
        entries[i] = with_key(entries[i], rank)
    return rank
