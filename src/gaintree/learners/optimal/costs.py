"""Weights and penalties as integers, so that the order of summation cannot change a tree."""

import math
from fractions import Fraction

import numpy as np

from gaintree._util.limits import MAX_OPTIMAL_CATEGORY_CELLS
from gaintree._util.typing import Floats, Ints
from gaintree.errors import DataError
from gaintree.learners.optimal._kernels.state import SearchContext
from gaintree.table import Table

TOTAL_BITS = 57  # all weights come to about 2**57, which leaves room to add several costs
MAX_UNITS = 2**36  # so that a unit of weight outweighs the tie-break of 2**20 leaves
ROUNDING = 2**-48  # the relative error that a few operations leave in a float


def make_context(table: Table, leaf_penalty: float, min_weight_fraction: float) -> SearchContext:
    """Convert the table for the search.

    A leaf costs very slightly more than its penalty, so that ties go to fewer leaves.
    """
    weights = table.row_weights
    max_weight = float(weights.max())
    values = np.append(weights / max_weight, min(float(leaf_penalty) / max_weight, table.n_rows))
    integers, tie_break = _as_integers(values)
    total, bits = int(integers[:-1].sum()), int(np.bitwise_or.reduce(integers[:-1]))
    n_categories = _count_categories(table)
    return SearchContext(
        classes=np.array(table.y, np.int32),
        weights=integers[:-1],
        unit_bits=(bits & -bits).bit_length() - 1,
        n_classes=table.schema.target.width,
        n_categories=n_categories,
        max_categories=int(n_categories.max()),
        leaf_cost=int(integers[-1]) + tie_break,
        min_weight=math.ceil(float(min_weight_fraction) * total * (1 - ROUNDING)),
        halt=np.zeros(1, np.int64),
    )


def _as_integers(values: Floats) -> tuple[Ints, int]:
    """Return integers in the same proportions, and a bound on the rounding error of their sum."""
    units = _find_common_multiples(values)
    exact = values if units is None else units
    scaled = np.ldexp(exact, TOTAL_BITS - math.frexp(exact.sum())[1])
    tie_break = 1 if units is not None else len(values) + int(ROUNDING * 2**TOTAL_BITS)
    return np.rint(scaled).astype(np.int64), tie_break


def _find_common_multiples(values: Floats) -> Floats | None:
    """Return the values as multiples of one unit, if they have one: 0.1 + 0.2 must tie with 0.3."""
    multiples = values
    while multiples.sum() < MAX_UNITS:
        integers = np.rint(multiples)
        is_fractional = np.abs(multiples - integers) > ROUNDING * multiples
        if not is_fractional.any():
            return integers
        fraction = Fraction(multiples[is_fractional.argmax()]).limit_denominator(2**20)
        multiples = multiples * max(fraction.denominator, 2)
    return None


def _count_categories(table: Table) -> Ints:
    columns, n_classes = table.schema.columns, table.schema.target.width
    counts = np.array(
        [len(c.categories) + c.has_missing if c.is_unordered else 0 for c in columns], np.int64
    )
    if counts.max() * n_classes > MAX_OPTIMAL_CATEGORY_CELLS:
        raise DataError(
            f"Column {columns[counts.argmax()].name!r} has {counts.max():,} categories and there "
            f"are {n_classes:,} classes; an optimal search takes {MAX_OPTIMAL_CATEGORY_CELLS:,} "
            "pairs of them at most. Leave the column out, or grow a greedy tree."
        )
    return counts
