"""The hot loops: what a stump on each column would cost, for many sets of rows in one pass.

Each lane is one side of one cut, and a row weighs nothing in the lanes of the sides that it is not
on. The results are lower bounds, which are exact unless leaves have a minimum weight.
"""

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._jit.intrinsics import VECTOR_BYTES, add_vector, copy_vector, maximize_vector
from gaintree._util.typing import Array, Ints
from gaintree.learners.optimal._kernels.state import N_SCRATCH_VECTORS, CutBatch, SearchContext
from gaintree.splitting.entries import count_non_missing, get_key, get_row

ZERO, TOP, SETTLED, BEST = range(N_SCRATCH_VECTORS)  # indices into `scratch`


@lean_kernel
def fill_lower_bounds(context: SearchContext, entries: Array, batch: CutBatch, n_cuts: int) -> None:
    """Cost both sides of the batch's first cuts, as a leaf or as a stump on each column."""
    if len(batch.lower_bounds) == VECTOR_BYTES // 2:
        _fill_bounds(context, entries, batch, n_cuts, batch.vectors.view(np.int16))
    elif len(batch.lower_bounds) == VECTOR_BYTES // 4:
        _fill_bounds(context, entries, batch, n_cuts, batch.vectors.view(np.int32))
    else:
        _fill_bounds(context, entries, batch, n_cuts, batch.vectors)


@inlined
def _fill_bounds(
    context: SearchContext, entries: Array, batch: CutBatch, n_cuts: int, memory: Ints
) -> None:
    n_rows, n_classes, bits = len(context.weights), context.n_classes, context.unit_bits
    weights, scratch = memory[:n_rows], memory[n_rows:]
    totals, sums = (
        scratch[N_SCRATCH_VECTORS : N_SCRATCH_VECTORS + n_classes],
        scratch[N_SCRATCH_VECTORS + n_classes :],
    )
    for lane in range(memory.shape[1]):
        scratch[ZERO, lane] = 0
    _fill_lanes(context, batch, n_cuts, weights, totals, scratch[ZERO])
    for column in range(len(entries)):
        if context.halt[0]:
            return
        copy_vector(scratch[BEST], scratch[ZERO])
        if context.n_categories[column] > 2:
            _scan_category_divisions(context, entries[column], weights, sums, scratch)
        else:
            n_known = count_non_missing(entries[column])
            for missing_first in range(2 if 0 < n_known < entries.shape[1] else 1):
                _scan_thresholds(
                    context, entries[column], n_known * missing_first, weights, sums, scratch
                )
        for lane in range(2 * n_cuts):
            batch.lower_bounds[lane, column] = scratch[BEST, lane] << bits
    for lane in range(2 * n_cuts):
        weight, max_class_weight = 0, 0
        for label in range(n_classes):
            total = totals[label, lane] << bits
            weight, max_class_weight = weight + total, max(max_class_weight, total)
        for column in range(len(entries)):
            correct = max(max_class_weight, batch.lower_bounds[lane, column] - context.leaf_cost)
            batch.lower_bounds[lane, column] = weight - correct + context.leaf_cost


@inlined
def _fill_lanes(
    context: SearchContext, batch: CutBatch, n_cuts: int, weights: Ints, totals: Ints, zero: Ints
) -> None:
    """Give each row its weight in the lanes that it is in, and total those by class."""
    for label in range(len(totals)):
        copy_vector(totals[label], zero)
    for row in batch.rows:
        lanes, weight = weights[row], context.weights[row] >> context.unit_bits
        copy_vector(lanes, zero)
        for i in range(n_cuts):
            is_high = batch.groups[np.uint64(batch.orderings[i]), np.uint64(row)] >= batch.cuts[i]
            lanes[np.uint64(2 * i + is_high)] = weight
    for row in batch.rows:
        add_vector(totals[context.classes[row]], weights[row])


@inlined
def _scan_thresholds(
    context: SearchContext, entries: Array, start: int, weights: Ints, sums: Ints, scratch: Ints
) -> None:
    """The most weight that a threshold classifies correctly, in one circular pass from `start`.

    `seen` is each class's weight so far, and `top` the largest of those: what a first leaf gets
    right. `settled` is `top` as it was at the last change of value. `correct` is the most that a
    stump gets right so far if its second leaf has that class: either that leaf began earlier, or
    it begins at this value. So a row takes the same few steps however many classes there are.
    """
    seen, correct = sums[: context.n_classes], sums[context.n_classes : 2 * context.n_classes]
    top, settled = scratch[TOP], scratch[SETTLED]
    for vector in range(2 * context.n_classes):
        copy_vector(sums[vector], scratch[ZERO])
    copy_vector(top, scratch[ZERO])
    copy_vector(settled, scratch[ZERO])
    previous = np.uint64(0)
    for part in (entries[start:], entries[:start]):
        for i in range(len(part)):
            row, key = get_row(part[i]), get_key(part[i])
            label = np.uint32(context.classes[row])
            maximize_vector(
                settled, scratch[np.uint64(key != previous)]
            )  # TOP or ZERO, with no branch
            maximize_vector(correct[label], settled)
            add_vector(correct[label], weights[row])
            add_vector(seen[label], weights[row])
            maximize_vector(top, seen[label])
            previous = key
    for vector in range(len(correct)):
        maximize_vector(scratch[BEST], correct[vector])


@inlined
def _scan_category_divisions(
    context: SearchContext, entries: Array, weights: Ints, sums: Ints, scratch: Ints
) -> None:
    """The most weight that any division of the categories classifies correctly.

    Once the two leaves' classes are chosen each category simply joins the better, so trying pairs
    of classes covers every division.
    """
    n_classes, first, previous = context.n_classes, -context.n_classes, ~get_key(entries[0])
    for i in range(len(entries)):
        if get_key(entries[i]) != previous:
            first, previous = first + n_classes, get_key(entries[i])
            for label in range(n_classes):
                copy_vector(sums[first + label], scratch[ZERO])
        row = get_row(entries[i])
        add_vector(sums[np.uint64(first + context.classes[row])], weights[row])
    correct, better = scratch[TOP], scratch[SETTLED]
    for low in range(n_classes):
        for high in range(0 if context.halt[0] else low):
            copy_vector(correct, scratch[ZERO])
            for category in range(0, first + 1, n_classes):
                copy_vector(better, sums[category + low])
                maximize_vector(better, sums[category + high])
                add_vector(correct, better)
            maximize_vector(scratch[BEST], correct)
