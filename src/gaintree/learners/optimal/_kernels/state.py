"""What stays the same throughout a search, and how a test is written as one integer."""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._jit.intrinsics import VECTOR_BYTES
from gaintree._util.typing import Array, Ints
from gaintree.splitting.entries import get_rows

INFINITE_COST = 2**61  # more than any tree costs; twice this still fits in 64 bits
MAX_EXHAUSTIVE_CATEGORIES = 8  # a column of up to this many categories is divided in every way

# A test is `column << DETAIL_BITS | detail`, so that the smaller test wins a tie.
# - Ordered column: twice the number of known values that go low, plus 1 if missing values do too.
# - Categories: the number of an ordering, or BY_LABELS + low * n_classes + high. That sends each
#   category to the side whose class, low or high, has more of its weight.
DETAIL_BITS = 40
BY_LABELS = 2**32
LEAF = -1  # no test at all

N_SCRATCH_VECTORS = 4  # working vectors of `lower_bounds`


class SearchContext(NamedTuple):
    """The rows and the prices. Weights and costs are whole numbers, so that ties are exact."""

    classes: Ints
    weights: Ints
    unit_bits: int  # every weight ends in this many zero bits
    n_classes: int
    n_categories: Ints  # per column, with the missing value as one more; 0 for an ordered column
    max_categories: int
    leaf_cost: int
    min_weight: int  # in a leaf
    halt: Ints  # another thread sets its one element to make every kernel return at once


@inlined
def make_test(column: int, detail: int) -> int:
    return column << DETAIL_BITS | detail


class CutBatch(NamedTuple):
    """Cuts that are scored in one pass. Cut i has lanes 2i and 2i + 1, for its two sides."""

    rows: Ints  # the node's, ascending
    groups: Ints  # by ordering, then row
    orderings: Ints  # by cut
    cuts: Ints
    lower_bounds: Ints  # by lane, then column
    vectors: Ints  # one for each row of the table, scratch vectors, and sums
    # Scratch space for one stump:
    side: Array  # a column's entries
    sums: Ints  # by entry
    table: Ints  # by category, then class


def allocate_batch(context: SearchContext, entries: Array) -> CutBatch:
    """Allocate a batch. The narrower the lanes that hold the node's weight, the more cuts fit."""
    rows, n_rows = np.sort(get_rows(entries[0])), len(context.weights)
    units = int(context.weights[rows].sum()) >> context.unit_bits
    lane_bytes = next((size for size in (2, 4) if units < 2 ** (8 * size - 1)), 8)
    n_cuts = VECTOR_BYTES // lane_bytes // 2
    n_sums = context.n_classes * (max(context.max_categories, 2) + 1)
    lanes = VECTOR_BYTES // 8
    memory = np.empty((n_rows + N_SCRATCH_VECTORS + n_sums + 1) * lanes, np.int64)
    aligned = memory[-memory.__array_interface__["data"][0] % VECTOR_BYTES // 8 :]
    return CutBatch(
        rows=rows,
        groups=np.empty((n_cuts, n_rows), np.int32),
        orderings=np.zeros(n_cuts, np.int64),
        cuts=np.zeros(n_cuts, np.int64),
        lower_bounds=np.zeros((2 * n_cuts, len(entries)), np.int64),
        vectors=aligned[: len(memory) - lanes].reshape(-1, lanes),
        side=np.empty(len(rows), np.uint64),
        sums=np.empty(len(rows), np.int64),
        table=np.empty((context.max_categories + 1, context.n_classes), np.int64),
    )
