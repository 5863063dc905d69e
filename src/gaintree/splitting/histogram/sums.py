"""One column's histogram at one node, held as running sums.

Edge e lies before bin e, and the last bin holds the missing values. Where `missing_left` is 1 they
are counted as lying before every edge, for the cuts that send them left.
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined
from gaintree._util.typing import Array, Ints
from gaintree.splitting.criteria import Scoring, is_regression

# The sums for regression: the weight, and the weighted residuals above zero and below it.
WEIGHT, ABOVE, BELOW = range(3)


class Cumulative(NamedTuple):
    """What lies before each edge."""

    sizes: Ints  # rows
    sums: Array  # the weight of each class, or the three sums for regression


@inlined
def count_missing(column: Cumulative) -> int:
    return as_int(column.sizes[-1] - column.sizes[-2])


@inlined
def count_rows_before(column: Cumulative, edge: int, missing_left: int) -> int:
    return as_int(column.sizes[np.uint64(edge)] + missing_left * count_missing(column))


@inlined
def sum_before(column: Cumulative, edge: int, missing_left: int, k: int) -> float:
    non_missing_sum: float = column.sums[np.uint64(edge), k]
    return (
        non_missing_sum + (column.sums[-1, k] - column.sums[-2, k])
        if missing_left
        else non_missing_sum
    )


@inlined
def set_left_sums(
    scoring: Scoring, column: Cumulative, edge: int, missing_left: int, left: Array
) -> None:
    """The sums before an edge, as `split_score` takes them."""
    for k in range(len(left)):
        left[k] = sum_before(column, edge, missing_left, k)
    if is_regression(scoring):
        left[1] += sum_before(column, edge, missing_left, as_int(BELOW))


@inlined
def compute_left_excess(scoring: Scoring, left: Array, totals: Array) -> float:
    """Above zero if a left side has a higher mean than its node, or more of class 1."""
    return float(left[1] if is_regression(scoring) else left[1] * totals[0] - left[0] * totals[1])
