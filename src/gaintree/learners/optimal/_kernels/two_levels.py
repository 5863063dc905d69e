"""The best tree of two levels, where a search spends nearly all its time.

Cuts rule out their neighbours as at any depth, but here many are tried at once, in SIMD lanes.
"""

from typing import NamedTuple

from gaintree._jit.decorators import inlined, kernel
from gaintree._util.typing import Array, Ints
from gaintree.learners.optimal._kernels.lower_bounds import fill_lower_bounds
from gaintree.learners.optimal._kernels.orderings import (
    EvaluatedCut,
    Ordering,
    fill_ordering,
    find_promising_cuts,
)
from gaintree.learners.optimal._kernels.state import INFINITE_COST, CutBatch, SearchContext
from gaintree.learners.optimal._kernels.stumps import find_best_stump, find_minimum

COST, TEST, LOW_TEST, HIGH_TEST, LOWER_BOUND = range(5)  # the elements of `best`


class CutRange(NamedTuple):
    """The cuts between two tried ones."""

    ordering: int
    before: EvaluatedCut
    after: EvaluatedCut


class Orderings(NamedTuple):
    """The current orderings. With the batch's `groups`, a row of each array makes an `Ordering`."""

    low_weight: Ints
    tests: Ints


type PromisingRange = tuple[
    CutRange, int, int
]  # with the first and last of its cuts that could win


@kernel
def search_two_levels(
    context: SearchContext,
    entries: Array,
    batch: CutBatch,
    orderings: Orderings,
    ordering_ids: Ints,
    stump_bound: int,
    best: Ints,
) -> None:
    """Improve on `best` with trees whose first test is a cut of one of the given orderings.

    Each is a column and a number. `stump_bound` is the node's own lower bound for one level.
    """
    start = EvaluatedCut(0, context.leaf_cost, stump_bound)
    pending, weight = [CutRange(0, start, start)], 0
    for first in range(0, len(ordering_ids), len(batch.cuts)):
        if context.halt[0]:
            return
        pending.clear()
        for i in range(min(len(batch.cuts), len(ordering_ids) - first)):
            column, number = ordering_ids[first + i, 0], ordering_ids[first + i, 1]
            ordering = Ordering(batch.groups[i], orderings.low_weight[i], orderings.tests[i])
            last = fill_ordering(context, column, entries[column], number, ordering)
            pending.append(CutRange(i, start, EvaluatedCut(last, stump_bound, context.leaf_cost)))
            weight = ordering.low_weight[last]
        while len(pending):
            ranges = _pop_promising_ranges(orderings, pending, best, len(batch.cuts))
            n_cuts = _assign_cuts_to_lanes(ranges, batch)
            if n_cuts:
                fill_lower_bounds(context, entries, batch, n_cuts)
            if context.halt[0]:
                return
            most_promising = _find_most_promising(batch, n_cuts)
            for offset in range(n_cuts):
                i = (most_promising + offset) % n_cuts
                cut, low_bound, high_bound = _get_evaluated_cut(batch, i)
                lower_bound = low_bound + high_bound
                test = orderings.tests[batch.orderings[i], cut]
                low_weight = orderings.low_weight[batch.orderings[i], cut]
                best[LOWER_BOUND] = min(best[LOWER_BOUND], lower_bound)
                if (
                    lower_bound < _get_cost_limit(best, test)
                    and min(low_weight, weight - low_weight) >= context.min_weight
                ):
                    low = find_best_stump(context, entries, batch, 2 * i)
                    _update_incumbent(
                        best, test, low, find_best_stump(context, entries, batch, 2 * i + 1)
                    )
            _subdivide_ranges(ranges, batch, n_cuts, pending)


@inlined
def _pop_promising_ranges(
    orderings: Orderings, pending: list[CutRange], best: Ints, max_ranges: int
) -> list[PromisingRange]:
    """Take ranges until `max_ranges` are found that could still win, or none is left."""
    ranges: list[PromisingRange] = []
    while len(pending) and len(ranges) < max_ranges:
        ordering, before, after = cut_range = pending.pop()
        limit = _get_cost_limit(best, orderings.tests[ordering, before.cut + 1])
        first, last = find_promising_cuts(orderings.low_weight[ordering], before, after, limit)
        if first <= last:
            ranges.append((cut_range, first, last))
    return ranges


@inlined
def _assign_cuts_to_lanes(ranges: list[PromisingRange], batch: CutBatch) -> int:
    """Bisect each range. Spare lanes cost nothing, so if ranges are few each gets several cuts."""
    n_cuts = 0
    for i in range(len(ranges)):
        cut_range, first, last = ranges[i]
        count = min((len(batch.cuts) - n_cuts) // (len(ranges) - i), last - first + 1)
        for step in range(1, count + 1):
            batch.orderings[n_cuts] = cut_range.ordering
            batch.cuts[n_cuts] = first - 1 + (last - first + 2) * step // (count + 1)
            n_cuts += 1
    return n_cuts


@inlined
def _find_most_promising(batch: CutBatch, n_cuts: int) -> int:
    """Return the cut with the lowest bound. Evaluating it first rules out most of the others."""
    best_index, min_cost = 0, 2 * INFINITE_COST
    for i in range(n_cuts):
        evaluated = _get_evaluated_cut(batch, i)
        if evaluated.low + evaluated.high < min_cost:
            best_index, min_cost = i, evaluated.low + evaluated.high
    return best_index


@inlined
def _update_incumbent(best: Ints, test: int, low: tuple[int, int], high: tuple[int, int]) -> None:
    """Keep a test with the cost and test of each side, if they are the best so far."""
    if low[0] + high[0] < _get_cost_limit(best, test):
        best[COST], best[TEST] = low[0] + high[0], test
        best[LOW_TEST], best[HIGH_TEST] = low[1], high[1]


@inlined
def _subdivide_ranges(
    ranges: list[PromisingRange], batch: CutBatch, n_cuts: int, pending: list[CutRange]
) -> None:
    i = 0
    for (ordering, before, after), _, _ in ranges:
        while (
            i < n_cuts and batch.orderings[i] == ordering and before.cut < batch.cuts[i] < after.cut
        ):
            pending.append(CutRange(ordering, before, _get_evaluated_cut(batch, i)))
            before, i = pending[-1].after, i + 1
        pending.append(CutRange(ordering, before, after))


@inlined
def _get_evaluated_cut(batch: CutBatch, i: int) -> EvaluatedCut:
    return EvaluatedCut(
        batch.cuts[i],
        find_minimum(batch.lower_bounds[2 * i]),
        find_minimum(batch.lower_bounds[2 * i + 1]),
    )


@inlined
def _get_cost_limit(best: Ints, test: int) -> int:
    """Return the cost that a tree starting with this test, or a larger one, must be below."""
    return int(best[COST] + (test <= best[TEST]))
