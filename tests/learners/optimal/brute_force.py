"""Every binary test and every tree, tried one by one. Rows are sets and weights are fractions."""

from fractions import Fraction
from functools import cache
from itertools import combinations

import polars as pl


def list_divisions(column, rows, *, every_subset=True):
    """Each way in which a test on this series can send some of the rows to its first branch."""
    values = (column if column.dtype in (pl.String, pl.Boolean) else column.to_physical()).to_list()
    is_missing = frozenset(row for row in rows if values[row] is None)
    present = sorted({values[row] for row in rows - is_missing})
    having = [frozenset(row for row in rows if values[row] == value) for value in present]
    if column.dtype in (pl.String, pl.Boolean):
        groups = [*having, is_missing] if is_missing else having
        sizes = range(1, len(groups)) if every_subset else [1]
        lows = [frozenset().union(*some) for size in sizes for some in combinations(groups, size)]
    else:
        below = [frozenset().union(*having[: n + 1]) for n in range(len(having))]
        lows = [low | extra for low in below for extra in (frozenset(), is_missing)]
    return [low for low in dict.fromkeys(lows) if low != rows]


def find_optimum(X, y, max_depth, weights=None, leaf_penalty=0, min_weight_fraction=0):
    """The least cost, the fewest leaves at that cost, and the first column that starts that."""
    labels, weights = y.to_list(), weights or [1] * len(y)
    min_weight = Fraction(str(min_weight_fraction)) * sum(weights)

    @cache
    def as_leaf(rows):
        totals = dict.fromkeys(labels, 0)
        for row in rows:
            totals[labels[row]] += weights[row]
        return sum(totals.values()), max(totals.values())

    @cache
    def best(rows, depth):
        weight, right = as_leaf(rows)
        results = (weight - right + leaf_penalty, 1, -1)
        for feature, column in enumerate(X if depth and right < weight else []):
            for low in list_divisions(
                column, rows, every_subset=depth == 1 or column.n_unique() <= 8
            ):
                if min(as_leaf(low)[0], as_leaf(rows - low)[0]) >= min_weight:
                    a, b = best(low, depth - 1), best(rows - low, depth - 1)
                    results = min(results, (a[0] + b[0], a[1] + b[1], feature))
        return results

    return best(frozenset(range(len(y))), max_depth)
