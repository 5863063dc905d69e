"""Scoring a split by making it on a copy, and searching both branches as the splitter would."""

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.node_stats import summarize_rows
from gaintree.learners.cart._kernels.partition import get_side, measure_split_cost, set_side
from gaintree.learners.cart._kernels.records import OpenNode
from gaintree.learners.cart._kernels.sampling import search_in_turn
from gaintree.learners.cart._kernels.search import BEST_CUT, search_columns
from gaintree.learners.cart._kernels.state import ScanBuffers, SplitInfo, Targets
from gaintree.learners.cart._kernels.subtree import summarize_and_check_node
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import NO_SCORE, NodeStats
from gaintree.splitting.gain_ratio import compute_split_cost
from gaintree.splitting.stopping import Limits, meets_min_leaf_weight
from gaintree.tree.stop import Stop

# The scores of a tried split. The first two are in the node's units, the gains in the settings'.
SCORE = 0  # of the split and the best split of each branch, taken together
IMMEDIATE_SCORE = 1  # of the split alone
IMMEDIATE_GAIN = 2
GAIN_PER_SPLIT = 3  # the most gain per split that making it can lead to, within two levels
SPLIT_COST = 4  # gain ratio: the split information of both levels, times the weight
N_SCORES = 5

# A thread's copy of the node's entries, what it needs to search them, its `totals` and its `sides`.
type TrialBuffers = tuple[Array, Targets, Limits, ScanBuffers, CategoryGroups, Array, Array]


@lean_kernel
def score_splits(
    entries: Array,
    trial_buffers: TrialBuffers,
    stats: NodeStats,
    node: OpenNode,
    features: Ints,
    goes_right: Array,
    scores: Floats,
) -> None:
    """Fill a row of `scores` for each split, given as a feature and its entries' branches."""
    entries_copy, _, limits, _, _, _, sides = trial_buffers
    size = node.stop - node.start
    for split in range(len(features)):
        column, middle = entries[features[split], node.start : node.stop], size
        for i in range(size):
            set_side(sides, column[i], goes_right[split, i])
            middle -= goes_right[split, i]
        for k in range(N_SCORES):
            scores[split, k] = NO_SCORE
        if min(middle, size - middle) >= limits.min_rows_in_leaf:
            _copy_partitioned(entries, node, sides, middle, entries_copy)
            _score_partition(trial_buffers, stats, node.depth + 1, middle, scores[split])


@inlined
def _copy_partitioned(
    entries: Array, node: OpenNode, sides: Array, middle: int, entries_copy: Array
) -> None:
    """Like `partition`, but the node itself is left as it is."""
    for feature in range(len(entries)):
        source, target = entries[feature, node.start : node.stop], entries_copy[feature]
        left, right = np.uint64(0), np.uint64(middle)
        for entry in source:
            side = get_side(sides, entry)
            target[left + (right - left) * side] = entry
            left, right = left + (side ^ np.uint64(1)), right + side


@inlined
def _score_partition(
    trial_buffers: TrialBuffers, stats: NodeStats, depth: int, middle: int, scores: Floats
) -> None:
    entries_copy, targets, limits, _, _, totals, _ = trial_buffers
    immediate_gain = stats.cost  # the split's own gain, once the branches' costs are taken off
    left_weight = information = 0.0
    larger = smaller = 0.0  # the gains of the two branches' best splits
    for branch in (
        OpenNode(0, middle, depth, 0),
        OpenNode(middle, entries_copy.shape[1], depth, 0),
    ):
        stop_reason, _ = summarize_and_check_node(entries_copy, targets, limits, branch, totals)
        branch_stats = summarize_rows(
            targets, entries_copy[0, branch.start : branch.stop], branch.start, totals
        )
        rescale = stats.scale / branch_stats.scale
        immediate_gain -= (
            0.0 if stop_reason == Stop.PURE.value else branch_stats.cost * rescale * rescale
        )
        left_weight = left_weight or branch_stats.weight
        if stop_reason == Stop.NONE.value:
            gain, split_info = _find_best_gain(trial_buffers, branch_stats, branch)
            gain = gain * rescale * rescale
            information += split_info
            larger, smaller = max(larger, gain), max(smaller, min(larger, gain))
    if not meets_min_leaf_weight(limits, left_weight, stats.weight):
        return
    immediate_gain = max(immediate_gain, 0.0)
    scores[SCORE] = immediate_gain + larger + smaller
    if targets.scoring.by_ratio:
        immediate_cost = compute_split_cost(targets.scoring, left_weight, stats.weight)
        scores[SPLIT_COST] = information + immediate_cost
    scores[IMMEDIATE_SCORE] = immediate_gain
    scores[IMMEDIATE_GAIN] = immediate_gain / stats.scale / stats.scale
    per_split = max(
        immediate_gain, (immediate_gain + larger) / 2, (immediate_gain + larger + smaller) / 3
    )
    scores[GAIN_PER_SPLIT] = per_split / stats.scale / stats.scale


@inlined
def _find_best_gain(
    trial_buffers: TrialBuffers, stats: NodeStats, branch: OpenNode
) -> tuple[float, float]:
    """The gain of a branch's greedy split in its own units and, for gain ratio, its split cost."""
    entries_copy, targets, limits, buffers, groups, totals, sides = trial_buffers
    arguments = (
        entries_copy,
        targets,
        limits,
        buffers,
        groups,
        stats,
        totals,
        branch.start,
        branch.stop,
    )
    if targets.scoring.by_ratio:
        split = SplitInfo(*search_in_turn(*arguments, None, sides))
    else:
        split = SplitInfo(*search_columns(*arguments, (as_int(0), len(entries_copy)), BEST_CUT))
    if split.score <= stats.tolerance or split.score / stats.scale / stats.scale < limits.min_gain:
        return 0.0, 0.0
    if not targets.scoring.by_ratio:
        return split.score, 0.0
    column = entries_copy[split.feature, branch.start : branch.stop]
    return split.score, measure_split_cost(column, targets, groups, stats, split, sides)
