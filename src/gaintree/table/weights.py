"""How many independent rows a set of weighted rows is equivalent to.

A frequency weight counts identical rows. A sampling weight says how much of a population one row
represents, and adds no observations.
"""

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.schema import Target, WeightKind
from gaintree.table.hashing import update_hashes
from gaintree.table.table import Table, Values

ROWS_PER_EXCEPTION = 20  # one weight in this many may break the pattern of the others
ROWS_PER_OUTLIER = 200  # one sampling weight in this many is capped, and at least one
# Geometric means of whole weights: up to the first they are counts, from the second they are not.
SMALL_COUNT, LARGE_COUNT = 16.0, 64.0
MAX_AGGREGATED_CHANCE = 0.004  # that all rows with equal features differ in class by coincidence
MAX_EXPANDED_ROWS = 100_000


def compute_effective_sizes(
    weights: Floats, group: Ints, group_count: int, kind: WeightKind, amounts: Floats | float = 1.0
) -> Floats:
    """Each group's sample size for intervals and tests: Kish's, or the sum of frequency weights.

    `amounts` is how much of a row each entry observes: its share of a blended row, or its exposure.
    """
    totals = np.bincount(group, weights * amounts, group_count).astype(np.float64)
    if kind == "frequency":
        return totals
    shares = weights / totals[group]  # so that no square overflows
    squares = np.bincount(group, shares * amounts * shares, group_count)
    return np.divide(1, squares, out=np.zeros(group_count), where=squares > 0)


def get_frequencies(table: Table, target: Target) -> Floats | None:
    """How many identical rows each row counts as under a model's `target`; None if one each."""
    is_counted = target.weight_kind == "frequency" and table.weights is not None
    return table.sample_weights if is_counted else None


def compute_kish_weight(weights: Floats) -> float:
    """Σw² / Σw: the weight by which the total divides into Kish's effective sample size."""
    largest = weights.max()
    relative = weights / largest  # so that no square overflows
    return float(largest * (relative @ relative / relative.sum()))


def compute_row_weight(table: Table, *, class_weighted: bool) -> float:
    """The weight that counts as one row while a tree is grown, smoothed and pruned.

    `class_weighted` says whether the table's weights include its class weights.
    """
    if table.weights is None:
        return 1.0
    target, factors = table.schema.target, _get_class_factors(table, class_weighted)
    weights = table.sample_weights / factors
    capped = _cap_outliers(weights) if target.weight_kind != "frequency" else weights
    shares = capped / capped.max()
    count_unit, count_share = _find_count_unit(table, weights)
    sampling_weight = compute_kish_weight(capped * factors)
    frequency_weight = count_unit * np.average(factors, weights=shares * factors / factors.max())
    row_weight = frequency_weight**count_share * sampling_weight ** (1 - count_share)
    if table.exposure is not None:  # it makes a row's rate more precise, but adds no rows
        row_weight *= np.average(table.exposure, weights=shares)
    return float(row_weight)


def expand_counts(table: Table, *, class_weighted: bool) -> Table:
    """An aggregated table with its counts as repeated rows, for folds; any other table itself.

    Holding out a whole row of counts would leave a tree only the other classes of that cell, so
    that every fine split would seem to do harm.
    """
    kind = table.schema.target.weight_kind
    if table.weights is None or kind == "sampling" or table.n_rows >= MAX_EXPANDED_ROWS:
        return table
    counts = table.sample_weights / _get_class_factors(table, class_weighted)
    if kind == "auto":
        unit, count_share = _find_count_unit(table, counts)
        if count_share < 1 or not _is_aggregated(table):
            return table
        counts = counts / unit
    copies = np.rint(counts * min(MAX_EXPANDED_ROWS / counts.sum(), 1)).clip(1).astype(np.int64)
    if copies.max() == 1:
        return table
    rows = np.arange(table.n_rows).repeat(copies)
    return table.take(rows).with_weights((table.weights / copies)[rows])


def _get_class_factors(table: Table, class_weighted: bool) -> Floats:
    class_weights = table.schema.target.class_weights
    return np.array(class_weights)[table.y] if class_weighted else np.ones(table.n_rows)


def _cap_outliers(weights: Floats) -> Floats:
    """Without a cap, one huge weight would make every node that lacks it count as no rows."""
    if len(weights) < ROWS_PER_EXCEPTION:
        return weights
    index = -(len(weights) // ROWS_PER_OUTLIER + 2)
    return np.asarray(np.minimum(weights, np.partition(weights, index)[index]))


def _find_count_unit(table: Table, weights: Floats) -> tuple[float, float]:
    """The weight of one counted row, and how far the weights are read as counts, from 0 to 1.

    Under "auto" the second is continuous in the weights, so that no single row switches it.
    """
    kind = table.schema.target.weight_kind
    if kind != "auto":
        return 1.0, float(kind == "frequency")
    exception_count = len(weights) // ROWS_PER_EXCEPTION
    for unit in (float(np.partition(weights, exception_count)[exception_count]), 1.0):
        with np.errstate(over="ignore", invalid="ignore"):
            counts = weights / unit
            is_count = np.isclose(counts, np.rint(counts), 1e-12, 0) & (counts < 2**31)
        if np.count_nonzero(~is_count) > exception_count:
            continue
        log_count = np.log(counts[is_count]).mean()
        share = np.interp(log_count, np.log([SMALL_COUNT, LARGE_COUNT]), [1, 0])
        return unit, 1.0 if share < 1 and _is_aggregated(table) else float(share)
    return 1.0, 0.0


def _is_aggregated(table: Table) -> bool:
    """Whether rows repeat their features but never their class too, as after a GROUP BY."""
    if table.schema.target.is_regression or table.sparse is not None:
        return False
    hashes = np.zeros(table.n_rows, np.uint64)
    for feature in range(len(table.schema.columns)):
        update_hashes(hashes, table.column(feature))
    repeat_count = table.n_rows - len(np.unique(hashes))
    update_hashes(hashes, Values(table.y.astype(np.float64)))
    shares = np.bincount(table.y) / table.n_rows
    chance = (1 - shares @ shares) ** repeat_count
    return bool(chance < MAX_AGGREGATED_CHANCE and len(np.unique(hashes)) == table.n_rows)
