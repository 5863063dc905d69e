"""A quick upper bound on the gain of a column, so that most columns need no scan.

An upper bound is the highest gain at any position, whether or not the leaf minimums allow a cut
there. A loop that checks no minimums, and does not note where the peak is, has no branch to
mispredict. Rows with weights get no upper bounds: for them it would cost as much as the scan.
"""

import numpy as np

from gaintree._jit.decorators import as_int, dispatch_by_type, inlined
from gaintree._jit.intrinsics import N_BITS, count_ones, pack_lowest_bits
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.scan_binary import compute_binary_gain
from gaintree.learners.cart._kernels.state import (
    BinaryTargets,
    MedianTargets,
    MulticlassTargets,
    RegressionTargets,
    ScanBuffers,
    Targets,
    compute_residual,
)
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import ENTROPY, NO_SCORE, SQUARED_ERROR, NodeStats
from gaintree.splitting.entries import MISSING_KEY, get_key, get_label_bit, get_row, is_cut
from gaintree.splitting.selection_bias import NullGain, compute_threshold_penalty

MAX_RARE = 64  # with more rows of the rarer class, the scan's own skipping is quicker
MAX_UNROUNDED = 2**14  # the residuals of more rows stay in cache only if rounded to 16 bits
STEPS_PER_UNIT = 16_000  # a residual lies between -2 and 2
_ONE, _N_BITS, _ALL_BITS = np.uint64(1), np.uint64(N_BITS), np.uint64(2**N_BITS - 1)


@inlined
def set_upper_bounds(
    entries: Array,
    targets: Targets,
    buffers: ScanBuffers,
    groups: CategoryGroups,
    node: NodeStats,
    null_gain: NullGain,
    totals: Array,
    start: int,
    stop: int,
    features: tuple[int, int],
) -> float:
    """Fill `buffers.upper_bounds`, and give a score that the best column is likely to exceed.

    A column with categories or missing values has no single order, so its upper bound is infinite.
    """
    prepared = _prepare_bounds(targets, node, totals, buffers, entries[0, start:stop])
    highest = NO_SCORE
    for feature in range(*features):
        column, bound = entries[feature, start:stop], np.inf
        last_key = get_key(column[len(column) - 1])
        is_ordered = not groups.is_category[feature]
        if get_key(column[0]) == last_key:
            bound = NO_SCORE
        elif prepared and is_ordered and last_key != MISSING_KEY:
            bound = _bound_gain(targets, node, totals, buffers, column)
            bound -= compute_threshold_penalty(targets.scoring, null_gain, node, feature)
        buffers.upper_bounds[feature] = bound
        highest = max(highest, bound)
    margin = 0.01 if stop - start > MAX_UNROUNDED else 0.0  # rounding lifts an upper bound a little
    return highest * (1 - margin) - 2 * node.tolerance


@inlined
def _has_many_ties(column: Array) -> bool:
    """A guess. With many ties, a bound that counts positions inside them is too high to help."""
    return not is_cut(column, len(column) >> 1)


@inlined
def _has_rare_class(
    targets: BinaryTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, rows: Array
) -> bool:
    max_rare = min(4 + len(rows) // 8, MAX_RARE)
    return targets.weights is None and min(totals[0], totals[1]) <= max_rare


@inlined
def _bound_binary_gain(
    targets: BinaryTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, column: Array
) -> float:
    """Gain peaks only where the class changes, so just beside a row of the rarer class."""
    if _has_many_ties(column):
        return np.inf
    rare = np.uint64(totals[1] < totals[0])
    sizes = (totals[rare], totals[_ONE - rare])
    highest = 0.0
    for before in range(_list_positions(column, rare, buffers.positions)):
        common = buffers.positions[before] - before
        highest = max(
            highest,
            compute_binary_gain(targets.scoring, node, sizes, before, common),
            compute_binary_gain(targets.scoring, node, sizes, before + 1, common),
        )
    return highest


@inlined
def _list_positions(column: Array, label: np.uint64, positions: Ints) -> int:
    """List the positions of one class, and give their number."""
    n_listed, start, size = np.uint64(0), np.uint64(0), np.uint64(len(column))
    while start + _N_BITS <= size:
        bits = pack_lowest_bits(column, start) ^ (_ALL_BITS if label == 0 else np.uint64(0))
        # Few blocks have more than two. Writing two regardless spares a mispredicted branch.
        n_after = n_listed + count_ones(bits)
        while True:
            for _ in range(2):
                positions[n_listed] = start + count_ones((bits - _ONE) & ~bits & _ALL_BITS)
                bits, n_listed = bits & (bits - _ONE), n_listed + _ONE
            if not bits:
                break
        n_listed, start = n_after, start + _N_BITS
    for i in range(start, size):
        positions[n_listed] = i
        n_listed += np.uint64(get_label_bit(column[i]) == label)
    return as_int(n_listed)


@inlined
def _store_residuals(
    targets: RegressionTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, rows: Array
) -> bool:
    if targets.weights is not None or len(rows) < 3 or targets.scoring.criterion != SQUARED_ERROR:
        return False
    for i in range(len(rows)):
        row, residual = get_row(rows[i]), compute_residual(targets, node, rows[i])
        if len(rows) > MAX_UNROUNDED:
            buffers.rounded[row] = np.rint(residual * STEPS_PER_UNIT)
        else:
            buffers.residuals[row] = residual
    for size in range(1, (len(rows) >> 1) + 1):
        buffers.reciprocals[size - 1] = node.weight / (size * (node.weight - size))
    return True


@inlined
def _bound_regression_gain(
    targets: RegressionTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, column: Array
) -> float:
    if _has_many_ties(column):
        return np.inf
    if len(column) <= MAX_UNROUNDED:
        return _find_highest_gain(buffers.residuals, buffers.reciprocals, column)
    # Half a step for each row of a cut's smaller side adds at most this to the root of its gain.
    error = 0.5 * np.sqrt(node.weight)
    highest = _find_highest_gain(buffers.rounded, buffers.reciprocals, column)
    return float((np.sqrt(highest) + error) / STEPS_PER_UNIT) ** 2


@inlined
def _find_highest_gain(residuals: Array, reciprocals: Floats, column: Array) -> float:
    """Residuals sum to zero, so either side's sum gives a cut's gain: work in from both ends."""
    last = np.uint64(len(column) - 1)
    from_left = from_right = highest = 0.0
    for i in range(np.uint64(len(column) >> 1)):
        from_left += residuals[get_row(column[i])]
        from_right += residuals[get_row(column[last - i])]
        highest = max(highest, max(from_left * from_left, from_right * from_right) * reciprocals[i])
    return highest


@inlined
def _tabulate_steps(
    targets: MulticlassTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, rows: Array
) -> bool:
    """What moving a row to the left does to entropy depends only on how many went before it.

    `buffers.steps` lists the changes in the class terms, class after class, and then the terms that
    depend on the cut's position alone.
    """
    table, n_rows = targets.scoring.xlogx, len(rows)
    is_plain_entropy = targets.weights is None and targets.scoring.criterion == ENTROPY
    if not (is_plain_entropy and 2 < n_rows < len(table)):
        return False
    index = np.uint64(0)
    for k in range(len(totals)):
        total = np.uint64(totals[k])
        for n_moved in range(total):
            rest = total - n_moved
            joins, leaves = table[n_moved + _ONE] - table[n_moved], table[rest] - table[rest - _ONE]
            buffers.steps[0, index] = joins - leaves
            index += _ONE
    for cut in range(index):
        buffers.steps[1, cut] = table[cut] + table[index - cut] - table[index]
    buffers.steps[1, 0] = np.inf  # looked up inside a tie, to rule that position out
    return True


@inlined
def _bound_multiclass_gain(
    targets: MulticlassTargets, node: NodeStats, totals: Array, buffers: ScanBuffers, column: Array
) -> float:
    index = as_int(0)
    for k in range(len(totals)):
        buffers.positions[k] = index
        index += as_int(totals[k])
    changes, by_position = buffers.steps[0], buffers.steps[1]
    terms = highest = 0.0
    for i in range(1, len(column)):
        label = np.uint32(targets.y[get_row(column[np.uint64(i - 1)])])
        terms += changes[np.uint64(buffers.positions[label])]
        buffers.positions[label] += 1
        highest = max(highest, terms - by_position[np.uint64(i * is_cut(column, i))])
    return highest


# Whether this node's columns get upper bounds. It leaves in `buffers` what they will need.
_prepare_bounds = dispatch_by_type(
    {
        BinaryTargets: _has_rare_class,
        MulticlassTargets: _tabulate_steps,
        RegressionTargets: _store_residuals,
        MedianTargets: _store_residuals,
    }
)
_bound_gain = dispatch_by_type(
    {
        BinaryTargets: _bound_binary_gain,
        MulticlassTargets: _bound_multiclass_gain,
        RegressionTargets: _bound_regression_gain,
        MedianTargets: _bound_regression_gain,
    }
)
