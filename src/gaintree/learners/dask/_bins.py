"""Summing a shard's rows into the bins that the client asks for."""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, kernel, lean_kernel
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.splitting.histogram.keys import HIGHEST, LOWEST, to_key
from gaintree.splitting.stopping import Limits, get_stop_reason

TILE = 512  # rows that take each step of a bisection together
N_SLOTS = 2**12  # equal ranges of keys, each with a first guess at its bin
MIN_ROWS_TO_GUESS = 2**12  # at a node, to repay filling the slots


class Bins(NamedTuple):
    """One column's bins at some of the open nodes. Each node's first bin is for missing values."""

    nodes: Ints
    starts: Ints  # nodes[i] has the bins [starts[i], starts[i + 1]): at least two
    edges: Ints  # the lowest key of each bin
    is_requested: Bools


class RowsByNode(NamedTuple):
    """A shard's rows, node by node. A row's *position* is its index in this order."""

    rows: Ints
    starts: Ints


class BinnedRows(NamedTuple):
    """Rows with their keys and bins in one column."""

    position: Ints
    key: Ints
    bin: Ints


class BinUpdates(NamedTuple):
    """What each position adds to its bin: an increment of one sum and, for regression, a weight."""

    sum_index: Ints
    increment: Floats
    weight: Floats  # is added to sum 0; empty for classes


@lean_kernel
def find_bins(
    data: Array, missing: Bools, by_node: RowsByNode, bins: Bins, binned: BinnedRows, guesses: Ints
) -> int:
    """Bin the rows that may be in requested bins, and count them. `missing` may be empty.

    `guesses` is a buffer of `N_SLOTS` elements.
    """
    n_binned = 0
    for i, node in enumerate(bins.nodes):
        missing_bin, stop = bins.starts[i], bins.starts[i + 1]
        low = LOWEST if bins.is_requested[missing_bin + 1] else bins.edges[missing_bin + 2]
        high = HIGHEST if bins.is_requested[stop - 1] else bins.edges[stop - 1] - 1
        edges = bins.edges[missing_bin + 1 : stop]
        n_rows = by_node.starts[node + 1] - by_node.starts[node]
        is_guessed = len(edges) > 8 and n_rows >= MIN_ROWS_TO_GUESS
        shift, n_candidates = np.uint64(0), len(edges)
        if is_guessed:
            shift, n_candidates = _fill_guesses(edges, guesses)
        for tile in range(by_node.starts[node], by_node.starts[node + 1], TILE):
            positions = tile, min(tile + TILE, by_node.starts[node + 1])
            new_rows = slice(
                n_binned, _gather_keys(data, by_node.rows, positions, low, high, binned, n_binned)
            )
            keys, bin_indices = binned.key[new_rows], binned.bin[new_rows]
            for index in range(len(keys)):
                guess = _guess_bin(edges, guesses, shift, keys[index]) if is_guessed else 0
                bin_indices[index] = missing_bin + 1 + min(guess, len(edges) - n_candidates)
            _bisect_edges(bins.edges, n_candidates, keys, bin_indices)
            if len(missing):
                for index in range(new_rows.start, new_rows.stop):
                    is_missing = missing[by_node.rows[binned.position[index]]]
                    binned.bin[index] = missing_bin if is_missing else binned.bin[index]
            n_binned = new_rows.stop
    return n_binned


@inlined
def _gather_keys(
    data: Array,
    rows: Ints,
    positions: tuple[int, int],
    low: int,
    high: int,
    binned: BinnedRows,
    n: int,
) -> int:
    """Append to the `n` found so far the rows with keys from low to high, without a branch."""
    for position in range(positions[0], positions[1]):
        key = to_key(data[np.uint64(rows[np.uint64(position)])])
        binned.position[np.uint64(n)], binned.key[np.uint64(n)] = position, key
        n += (low <= key) & (key <= high)
    return n


@inlined
def _fill_guesses(edges: Ints, guesses: Ints) -> tuple[np.uint64, int]:
    """Store a bin that each slot's keys reach. Return the keys' shift, and a slot's most bins.

    The slots cover the keys from the second edge to the last.
    """
    span, shift = _subtract_keys(edges[len(edges) - 1], edges[1]), np.uint64(0)
    while span >> shift >= N_SLOTS:
        shift += np.uint64(1)
    bin_index, max_bins = as_int(1), as_int(1)
    for slot in range(as_int(span >> shift) + 1):
        guesses[slot] = bin_index
        while (
            bin_index + 1 < len(edges)
            and as_int(_subtract_keys(edges[bin_index + 1], edges[1]) >> shift) <= slot
        ):
            bin_index += 1
        max_bins = max(max_bins, bin_index - guesses[slot] + 1)
    return shift, max_bins


@inlined
def _guess_bin(edges: Ints, guesses: Ints, shift: np.uint64, key: int) -> int:
    """Return a bin that `key` reaches, at most one slot's bins before its own."""
    clipped = min(max(key, edges[1]), edges[len(edges) - 1])
    return as_int(guesses[_subtract_keys(clipped, edges[1]) >> shift] * (key >= edges[1]))


@inlined
def _subtract_keys(high: int, low: int) -> np.uint64:
    """The difference can exceed 2**63, so it is taken unsigned."""
    return np.uint64(high) - np.uint64(low)


@inlined
def _bisect_edges(edges: Ints, size: int, keys: Ints, binned: Ints) -> None:
    """Advance each of `binned` to the last of the next `size` edges that its key reaches.

    No search waits for another, or branches.
    """
    while size > 1:
        half = size >> 1
        for i in range(len(keys)):
            binned[i] += half & -np.int64(edges[np.uint64(binned[i] + half)] <= keys[i])
        size -= half


@lean_kernel
def sum_rows(binned: BinnedRows, updates: BinUpdates, extents: Ints, sums: Floats) -> None:
    """Add each row to its bin. `extents` holds a bin's rows, lowest key and highest key."""
    for i, key in enumerate(binned.key):
        bin_index, position = np.uint64(binned.bin[i]), np.uint64(binned.position[i])
        extents[bin_index, 0] += 1
        extents[bin_index, 1] = min(extents[bin_index, 1], key)
        extents[bin_index, 2] = max(extents[bin_index, 2], key)
        sums[bin_index, updates.sum_index[position]] += updates.increment[position]
        if len(updates.weight):
            sums[bin_index, 0] += updates.weight[position]


@kernel
def check_stopping_rules(
    limits: Limits, depth: int, n_rows: int, impurity: float, purity: float
) -> int:
    """`get_stop_reason`, callable from Python."""
    return get_stop_reason(limits, depth, n_rows, impurity, purity)
