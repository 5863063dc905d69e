"""Searching a node's columns one at a time: for `max_features`, random thresholds and gain ratio.

A node's random draws depend only on the seed and the set of its rows, so they are the same on any
thread and in any order of growth.
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.partition import measure_split_cost
from gaintree.learners.cart._kernels.search import BEST_CUT, search_columns
from gaintree.learners.cart._kernels.state import ScanBuffers, SplitInfo, Targets
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import NO_SCORE, NodeStats
from gaintree.splitting.entries import get_row, have_different_keys
from gaintree.splitting.gain_ratio import find_highest_ratio
from gaintree.splitting.stopping import Limits

_WRAP = np.uint64(2**64 - 1)  # sums and products wrap round, also where they run as plain Python


class FeatureSampler(NamedTuple):
    """The settings and state for drawing features and thresholds at each node."""

    seed: int
    max_features: int
    random_cuts: bool
    order: Ints  # one thread's own: 0, 1, 2... and shuffled only while a node is searched


@lean_kernel
def search_in_turn(
    entries: Array,
    targets: Targets,
    limits: Limits,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    node: NodeStats,
    totals: Array,
    start: int,
    stop: int,
    sampler: FeatureSampler | None,
    sides: Array,
) -> tuple[float, int, int, bool, float]:
    """Return the `SplitInfo` among the drawn columns, or all columns, searched one at a time.

    While no column offers a split, more are drawn.
    """
    arguments = (entries, targets, limits, buffers, groups, node, totals, start, stop)
    best = (NO_SCORE, as_int(-1), as_int(0), False, NO_SCORE)
    key = hash_node_rows(sampler, entries[0, start:stop])
    n_drawn = n_offers = as_int(0)
    while should_draw_feature(sampler, len(entries), n_drawn, best[1]):
        feature, draw = draw_feature(sampler, key, n_drawn)
        n_drawn += 1
        column = entries[feature, start:stop]
        if not have_different_keys(column, 0, len(column) - 1):
            continue
        split = search_columns(*arguments, (feature, feature + 1), draw)
        if split[0] > best[0] + node.tolerance:
            best = split
        if targets.scoring.by_ratio and split[1] >= 0:
            cost = measure_split_cost(column, targets, groups, node, SplitInfo(*split), sides)
            record_offer(buffers.offers, n_offers, split[0], cost, feature, draw)
            n_offers += 1
    restore_feature_order(sampler, n_drawn)
    if n_offers:
        feature, draw = choose_offer(buffers.offers, n_offers, node)
        best = search_columns(*arguments, (feature, feature + 1), draw)
    return best


@inlined
def record_offer(
    offers: Floats, index: int, score: float, split_cost: float, feature: int, draw: float
) -> None:
    offers[0, index] = score
    offers[1, index] = split_cost
    offers[2, index] = feature
    offers[3, index] = draw


@inlined
def choose_offer(offers: Floats, n_offers: int, node: NodeStats) -> tuple[int, float]:
    """Return the feature and the draw of the recorded offer that wins by gain ratio."""
    index = find_highest_ratio(offers[0, :n_offers], offers[1, :n_offers], node)
    return as_int(offers[2, index]), offers[3, index]


@inlined
def hash_node_rows(sampler: FeatureSampler | None, rows: Array) -> np.uint64:
    key = np.uint64(0)
    if sampler is not None:
        seed = _mix_bits(np.uint64(sampler.seed))
        for i in range(len(rows)):
            key = (key + _mix_bits(seed + get_row(rows[i]))) & _WRAP
    return key


@inlined
def should_draw_feature(
    sampler: FeatureSampler | None, n_features: int, n_drawn: int, best_feature: int
) -> bool:
    if sampler is None:
        return n_drawn < n_features
    return n_drawn < n_features and (n_drawn < sampler.max_features or best_feature < 0)


@inlined
def draw_feature(sampler: FeatureSampler | None, key: np.uint64, n_drawn: int) -> tuple[int, float]:
    """One step of a Fisher-Yates shuffle: the next column, and the `draw` for its cut."""
    if sampler is None:
        return n_drawn, BEST_CUT
    order, bits = sampler.order, _mix_bits(key + np.uint64(n_drawn))
    index = n_drawn + as_int(bits % np.uint64(len(order) - n_drawn))
    order[n_drawn], order[index] = order[index], order[n_drawn]
    draw = float(_mix_bits(bits) >> np.uint64(16)) / 2.0**48
    return order[n_drawn], draw if sampler.random_cuts else BEST_CUT


@inlined
def restore_feature_order(sampler: FeatureSampler | None, n_drawn: int) -> None:
    """Undo the shuffle, at a cost that does not grow with the columns left undrawn."""
    if sampler is not None:
        for index in range(n_drawn):
            if sampler.order[index] >= n_drawn:
                sampler.order[sampler.order[index]] = sampler.order[index]
            sampler.order[index] = index


@inlined
def _mix_bits(bits: np.uint64) -> np.uint64:
    """The mixing step of the SplitMix64 generator."""
    bits = (bits + np.uint64(0x9E3779B97F4A7C15)) & _WRAP
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9) & _WRAP
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB) & _WRAP
    return bits ^ bits >> np.uint64(31)
