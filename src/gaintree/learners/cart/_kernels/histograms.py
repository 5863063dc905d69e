"""Summing a node's rows into the histograms of its columns."""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import dispatch_by_type, inlined, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.state import (
    BinaryTargets,
    MulticlassTargets,
    RegressionTargets,
    Targets,
    compute_residual,
    get_weight,
)
from gaintree.splitting.criteria import NodeStats
from gaintree.splitting.entries import get_label_bit, get_row
from gaintree.splitting.histogram.bins import PER_WORD
from gaintree.splitting.histogram.sums import ABOVE, WEIGHT

_ONE, _BYTE = np.uint64(1), np.uint64(255)


class Histograms(NamedTuple):
    """A `Cumulative` for each column."""

    sizes: Ints
    sums: Array


@lean_kernel
def fill_histograms(
    targets: Targets,
    node: NodeStats,
    entries: Array,
    start: int,
    stop: int,
    histograms: Histograms,
    word_range: tuple[int, int],
) -> None:
    """Fill the histograms, which start at zero, of the columns whose bins are in these words."""
    rows = entries[0, start:stop]
    for word in range(*word_range):
        columns = slice(word * PER_WORD, (word + 1) * PER_WORD)
        sizes, sums = histograms.sizes[columns], histograms.sums[columns]
        codes = entries[1 + word, start:stop]
        for i in range(len(rows)):
            sum_index, increment = _get_update(targets, node, rows[i])
            weight, eight_codes = get_weight(targets.weights, rows[i]), codes[i]
            for j in range(PER_WORD):
                if j < len(sizes):
                    next_edge = (eight_codes >> np.uint64(8 * j) & _BYTE) + _ONE
                    sums[j, next_edge, sum_index] += increment
                    if _is_regression(targets):
                        sums[j, next_edge, WEIGHT] += weight
                    if _has_weights(targets.weights):
                        sizes[j, next_edge] += 1
        for j in range(len(sizes)):
            _accumulate_bins(targets, sizes[j], sums[j])


@inlined
def _accumulate_bins(targets: Targets, sizes: Ints, sums: Array) -> None:
    """Make running sums. Without weights, rows and their weight are the same count."""
    for edge in range(_ONE, np.uint64(len(sizes))):
        total = sums[0, 0]
        for k in range(sums.shape[1]):
            sums[edge, k] += sums[edge - _ONE, k]
            total += sums[edge, k]
        sizes[edge] += sizes[edge - _ONE]
        if not _has_weights(targets.weights):
            sizes[edge] = sums[edge, WEIGHT] if _is_regression(targets) else total


@inlined
def _has_weights(weights: Floats | None) -> bool:
    return weights is not None


@inlined
def _get_binary_update(
    targets: BinaryTargets, node: NodeStats, entry: np.uint64
) -> tuple[np.uint64, float]:
    return get_label_bit(entry), get_weight(targets.weights, entry)


@inlined
def _get_multiclass_update(
    targets: MulticlassTargets, node: NodeStats, entry: np.uint64
) -> tuple[np.uint64, float]:
    return np.uint64(targets.y[get_row(entry)]), get_weight(targets.weights, entry)


@inlined
def _get_regression_update(
    targets: RegressionTargets, node: NodeStats, entry: np.uint64
) -> tuple[np.uint64, float]:
    increment = get_weight(targets.weights, entry) * compute_residual(targets, node, entry)
    return np.uint64(ABOVE + (increment < 0)), increment


@inlined
def _return_true(targets: Targets) -> bool:
    return True


@inlined
def _return_false(targets: Targets) -> bool:
    return False


# Which of a bin's sums a row adds to, and how much.
_get_update = dispatch_by_type(
    {
        BinaryTargets: _get_binary_update,
        MulticlassTargets: _get_multiclass_update,
        RegressionTargets: _get_regression_update,
    }
)
_is_regression = dispatch_by_type(
    {
        BinaryTargets: _return_false,
        MulticlassTargets: _return_false,
        RegressionTargets: _return_true,
    }
)
