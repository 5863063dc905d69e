"""Prediction intervals for new rows, by split conformal prediction.

A held-out row's error is divided by the standard deviation that its leaf, and its exposure, give
it. Of n such errors, the k-th smallest is above a new row's with a probability of at most
k / (n + 1), and likewise for the k-th largest. So each leaf's interval is as wide as its own rows
call for and as skewed as the target, and a level above (n - 1) / (n + 1) has no finite interval.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.errors import warn_user
from gaintree.schema import WeightKind
from gaintree.table import Rows, Table
from gaintree.table.weights import compute_effective_sizes
from gaintree.tree._walks import shrink_to_parent
from gaintree.tree.predict import apply
from gaintree.tree.tree import Tree

VARIANCE_SMOOTHING = 16.0  # rows: a variance needs more of them than a mean does
MAX_ROWS = 20_000  # of a fold
# Counts at a short exposure are mostly 0, and at a long one nearly normal, so their errors differ
# in shape as well as in scale. Each range of exposure is therefore calibrated separately.
MAX_EXPOSURE_BINS = 8
MIN_BIN_ROWS = 400
# The probabilities below and above an interval whose ranks are stored. Others round outward.
_TAILS = np.concatenate([np.outer([1e-5, 1e-4, 1e-3], [1, 2.5, 5]).ravel(), np.arange(3, 20) / 400])
_TAILS = np.concatenate([_TAILS, np.arange(10, 101) / 200])
_RANK_TOLERANCE = 1 + 1e-9  # so that (1 - 0.9) / 2 of 20 rows is a whole row


class ErrorQuantiles(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Order statistics of the scaled errors of some held-out rows."""

    row_count: Annotated[float, msgspec.Meta(ge=0, le=2**53)]  # their effective sample size
    ranks: tuple[Annotated[int, msgspec.Meta(ge=1, le=2**53)], ...]  # ascending
    low: tuple[float, ...]  # for each rank k, the k-th smallest error
    high: tuple[float, ...]  # and the k-th largest
    min_exposure: float | None = None  # None is for rows whose exposure is unknown

    def get_ends(self, level: float) -> tuple[float, float]:
        """Return the bounds that hold a new row's error with probability at least `level`."""
        rank = (self.row_count + 1) * (1 - level) / 2 * _RANK_TOLERANCE
        index = int(np.searchsorted(self.ranks, max(rank, 0), side="right")) - 1
        return (self.low[index], self.high[index]) if index >= 0 else (-math.inf, math.inf)


# The quantiles of all rows, then those of each range of exposure, ascending. Empty if uncalibrated.
type Calibration = tuple[ErrorQuantiles, ...]


def calibrate_intervals(folds: Iterable[tuple[Tree, Ints]], full_table: Table) -> Calibration:
    """Return the quantiles of the trees' scaled errors on their held-out rows."""
    errors, count_errors, indices = [], [], []
    for tree, held_out in folds:
        indices.append(held_out[:: len(held_out) // MAX_ROWS + 1])
        table = full_table.take(indices[-1])
        leaves, unit = apply(tree, table), tree.target_std[0] or 1.0
        residuals = table.y / unit - tree.value[leaves, 0] / unit
        errors.append(residuals / _compute_scales(tree)[leaves])
        if table.exposure is not None:
            count_errors.append(residuals / _compute_count_scales(tree, leaves, table.exposure))
    rows, kind = np.concatenate(indices), tree.schema.target.weight_kind
    # An exposure says how much a row tells about the rate, not how often such rows come.
    weights = full_table.sample_weights[rows]
    if (
        full_table.times
    ):  # a drift shifts a period's errors together, and the next may go the other way
        errors += [-fold_errors for fold_errors in errors]
        count_errors += [-fold_errors for fold_errors in count_errors]
        rows, weights = np.tile(rows, 2), np.tile(weights, 2)
    overall = _summarize_errors(np.concatenate(errors), weights, kind)
    if full_table.exposure is None:
        return (overall,)
    exposure = full_table.exposure[rows]
    return overall, *_summarize_by_exposure(np.concatenate(count_errors), weights, kind, exposure)


def calibrate_from_quantiles(quantiles: Sequence[float], row_count: float) -> Calibration:
    """Return the calibration for format 2's evenly spaced quantiles of `row_count` errors."""
    if not quantiles:
        return ()
    ranks, steps = _choose_ranks(row_count), (len(quantiles) - 1) / max(row_count, 1)
    low = np.take(quantiles, np.floor(ranks * steps).astype(int), mode="clip")
    high = np.take(quantiles, np.ceil((row_count + 1 - ranks) * steps).astype(int), mode="clip")
    return (_make_quantiles(row_count, ranks, low, high),)


def predict_interval(
    tree: Tree, calibration: Calibration, rows: Rows, level: float, exposure: Floats | None = None
) -> Floats:
    """Return a low and a high end for each row, with equal chances of falling below and above.

    `exposure` is NaN where it is unknown. Such a row's interval holds over training's exposures.
    """
    leaves = apply(tree, rows)
    scales, bins = _compute_scales(tree)[leaves], np.zeros(len(leaves), np.int64)
    if exposure is not None and len(calibration) > 1:
        has_exposure = ~np.isnan(exposure)
        edges = [quantiles.min_exposure or 0.0 for quantiles in calibration[2:]]
        bins[has_exposure] = 1 + np.searchsorted(edges, exposure[has_exposure], side="right")
        scales[has_exposure] = _compute_count_scales(
            tree, leaves[has_exposure], exposure[has_exposure]
        )
    ends = np.array([quantiles.get_ends(level) for quantiles in calibration])[bins]
    if (is_unbounded := np.isinf(ends[:, 0])).any():
        row_count = calibration[bins[is_unbounded.argmax()]].row_count
        warn_user(
            f"level={level:g} needs {math.ceil(2 / (1 - level) / _RANK_TOLERANCE) - 1:,} held-out "
            f"rows, and the model was calibrated on {math.floor(row_count):,}, so the interval is "
            "unbounded. Lower the level, or fit on more rows."
        )
    return clip_to_bounds(
        tree, tree.value[leaves] + scales[:, None] * ends * (tree.target_std[0] or 1)
    )


def clip_to_bounds(tree: Tree, values: Floats) -> Floats:
    low, high = tree.schema.target.bounds
    return np.clip(values, -np.inf if low is None else low, np.inf if high is None else high)


def _summarize_by_exposure(
    errors: Floats, weights: Floats, kind: WeightKind, exposure: Floats
) -> list[ErrorQuantiles]:
    """Bins of at least half `MIN_BIN_ROWS` rows. Rows of equal exposure share a bin."""
    order = np.argsort(exposure)
    ascending = exposure[order]
    bin_count = int(np.clip(len(order) // MIN_BIN_ROWS, 1, MAX_EXPOSURE_BINS))
    edges = ascending[np.arange(1, bin_count) * len(order) // bin_count]
    starts = [0]
    for start in np.searchsorted(ascending, edges).tolist():
        if start - starts[-1] >= MIN_BIN_ROWS // 2:
            starts.append(start)
    bins = np.split(order, starts[1:])
    min_exposures = [0.0, *ascending[starts[1:]].tolist()]
    return [
        _summarize_errors(errors[rows], weights[rows], kind, min_exposure)
        for rows, min_exposure in zip(bins, min_exposures, strict=True)
    ]


def _summarize_errors(
    errors: Floats, weights: Floats, kind: WeightKind, min_exposure: float | None = None
) -> ErrorQuantiles:
    """Weighted rows count as their effective sample size, of which each has its fraction."""
    size = compute_effective_sizes(weights, np.zeros(len(weights), np.int64), 1, kind)[0]
    row_count = min(round(float(size), 3), 2.0**53)
    ranks, order = _choose_ranks(row_count), np.argsort(errors)

    def find_errors(order: Ints) -> Floats:
        counts = np.cumsum(weights[order] / weights.sum()) * row_count
        index = np.searchsorted(counts, ranks / _RANK_TOLERANCE)
        return np.nan_to_num(errors[order.take(index, mode="clip")])

    low, high = find_errors(order), find_errors(order[::-1])
    return _make_quantiles(row_count, ranks, low, high, min_exposure)


def _choose_ranks(row_count: float) -> Ints:
    ranks = np.floor((row_count + 1) * _TAILS * _RANK_TOLERANCE).astype(np.int64)
    return np.unique(np.maximum(ranks, 1))


def _make_quantiles(
    row_count: float, ranks: Ints, low: Floats, high: Floats, min_exposure: float | None = None
) -> ErrorQuantiles:
    ends = np.sort([low, high], axis=0).tolist()  # at the median, weights may let the two cross
    return ErrorQuantiles(
        row_count, tuple(ranks.tolist()), tuple(ends[0]), tuple(ends[1]), min_exposure
    )


def _compute_scales(tree: Tree) -> Floats:
    """Return each node's smoothed standard deviation, as a fraction of the root's."""
    variances = (tree.target_std[:, None] / (tree.target_std[0] or 1.0)) ** 2
    shrink_to_parent(tree.parent, tree.n_rows, VARIANCE_SMOOTHING, variances)
    return np.asarray(np.sqrt(np.maximum(variances[:, 0], 1e-24)))


def _compute_count_scales(tree: Tree, leaves: Ints, exposure: Floats) -> Floats:
    """Return the Poisson standard deviation of each row's rate, as a fraction of the root's."""
    min_rates = (tree.mean[0] or 1.0) / (tree.n_rows[leaves] + 1)  # a leaf may have no events
    rates = np.maximum(tree.value[leaves, 0], np.minimum(min_rates, tree.mean[0] / 100 or 1.0))
    return np.asarray(np.sqrt(rates) / np.sqrt(exposure) / (tree.target_std[0] or 1.0))
