"""What each node predicts. `set_values` is the last step of a fit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gaintree._util.typing import Bools, Floats
from gaintree.objectives.base import Objective
from gaintree.tree._walks import clip_monotonic, shrink_to_parent, shrink_within_bounds
from gaintree.tree.node import Test
from gaintree.tree.tree import Tree

if TYPE_CHECKING:
    from gaintree.tree.build import NodeArrays
from itertools import pairwise

MAX_ISOTONIC_LEAVES = 1000  # every pair of leaves is compared
MAX_SHIFT = 2.5  # standard errors by which bounded smoothing may move a node's value
MIN_EVIDENCE_ROWS = 2.5  # a node with fewer rows is no evidence for a class of its own


def compute_isotonic_values(tree: Tree, values: Floats) -> Floats:
    """Return the leaves' `values`, with those that violate the order pooled.

    This is the pool-adjacent-violators method, generalized to a partial order.
    """
    precedes = compute_precedence(tree)
    if not (precedes & (values[:, None] > values)).any():
        return values
    values, block = values.copy(), np.arange(len(values))
    weights = np.maximum(tree.weight[tree.is_leaf] / tree.weight[0], 1e-12)
    predecessors, in_degree = precedes.T.copy(), precedes.sum(axis=0)
    for _ in range(len(values)):
        # The lowest leaf with nothing left before it starts a block, which absorbs higher ones.
        ready = np.flatnonzero(in_degree == 0)
        leaf = ready[values[ready].argmin()]
        in_degree -= precedes[leaf]
        in_degree[leaf] = -1
        while len(higher := np.flatnonzero(predecessors[leaf] & (values > values[leaf]))):
            other = block[higher[values[higher].argmax()]]
            weights[leaf] += weights[other]
            fraction = weights[other] / weights[leaf]
            mean = (1 - fraction) * values[leaf] + fraction * values[other]
            predecessors[leaf] |= predecessors[other]
            block[block == other] = leaf
            values[block == leaf] = min(mean, values[other])  # rounding must raise no value
    return values


def compute_precedence(tree: Tree) -> Bools:
    """Return, for each pair of leaves, whether the first precedes the second.

    It does if a row can go from the first to the second when a single constrained column moves in
    its direction. A tree is monotonic if no leaf's value exceeds that of one that it precedes.
    """
    n_disjoint = np.zeros((tree.n_leaves, tree.n_leaves), np.int16)  # columns that separate the two
    in_order = np.zeros(n_disjoint.shape, bool)
    for feature in tree.features_used:
        column, domains = tree.schema.columns[feature], _compute_leaf_domains(tree, feature)
        is_disjoint = np.ones(n_disjoint.shape, bool)
        for packed_byte in np.packbits(domains, axis=1).T.copy():
            is_disjoint &= (packed_byte[:, None] & packed_byte) == 0
        n_disjoint += is_disjoint
        if column.monotonic:
            non_missing = domains[:, :-2][:, :: column.monotonic]
            first, last = (
                non_missing.argmax(axis=1),
                non_missing.shape[1] - 1 - non_missing[:, ::-1].argmax(axis=1),
            )
            in_order |= is_disjoint & (
                last[:, None] < first
            )  # never if either takes no known value
    return np.asarray(in_order & (n_disjoint == 1))


def _compute_leaf_domains(tree: Tree, feature: int) -> Bools:
    """Return which values of one column each leaf takes.

    The values are its categories, or the ranges between its thresholds; then new, then missing.
    """
    column, nodes = tree.schema.columns[feature], np.flatnonzero(tree.feature == feature)
    thresholds = np.column_stack([tree.threshold[nodes], tree.threshold_remainder[nodes]])
    has_threshold = tree.test[nodes] == Test.AT_LEAST
    distinct, rank = np.unique(thresholds[has_threshold], axis=0, return_inverse=True)
    branch = np.zeros((len(nodes), (len(column.categories) or len(distinct) + 1) + 2), bool)
    branch[has_threshold] = np.arange(branch.shape[1]) > rank.reshape(-1, 1)
    for row in np.flatnonzero(tree.test[nodes] == Test.CATEGORY):
        routes = slice(*tree.route_start[nodes[row] : nodes[row] + 2])
        branch[row] = tree.unseen_branch[nodes[row]]
        branch[row, tree.route_code[routes]] = tree.route_branch[routes]
    branch[:, -1] = tree.missing_branch[nodes]

    domains = np.ones((tree.n_nodes, branch.shape[1]), bool)
    domains[tree.first_child[nodes]], domains[tree.first_child[nodes] + 1] = ~branch, branch
    domains[0, -2] = column.is_category
    for first, stop in pairwise(tree.depth.searchsorted(np.arange(1, tree.max_depth + 2))):
        domains[first:stop] &= domains[tree.parent[first:stop]]
    return domains[tree.is_leaf]


def set_values(
    tree: Tree,
    smoothing: float = 0.0,
    row_weight: float = 1.0,
    *,
    is_bounded: bool = False,
    for_pruning: bool = False,
) -> Tree:
    """Return the tree with each `value` computed from its counts: smoothed, then constrained."""
    smoothed = smooth_values(tree, smoothing, row_weight, is_bounded=is_bounded)
    return constrain_values(smoothed, for_pruning=for_pruning)


def smooth_values(
    tree: Tree,
    smoothing: float,
    row_weight: float,
    teacher_values: Floats | None = None,
    *,
    is_bounded: bool = False,
) -> Tree:
    """Average each node's value with its parent's, which weighs `smoothing` rows.

    `teacher_values`, a teacher's mean output, replace the parent's; without smoothing they are used
    alone. `row_weight` is the weight that counts as one row. With `is_bounded`, no value moves
    further than the node's own rows allow.
    """
    value = compute_observed_values(tree, tree.objective)
    if teacher_values is not None:
        own_fraction = (
            (tree.weight / (tree.weight + smoothing * row_weight))[:, None] if smoothing else 0
        )
        value = own_fraction * value + (1 - own_fraction) * teacher_values
    elif smoothing and is_bounded:
        _shrink_bounded(tree, smoothing, row_weight, value)
    elif smoothing:
        shrink_to_parent(tree.parent, tree.weight / row_weight, float(smoothing), value)
    return replace(
        tree, value=value, smoothing=float(smoothing), is_distilled=teacher_values is not None
    )


def find_overruled_nodes(tree: Tree, smoothing: float, row_weight: float) -> Bools:
    """Return the mask of the nodes that smoothing would give a class that they have no row of."""
    value = compute_observed_values(tree, tree.objective)
    return _shrink_bounded(tree, smoothing, row_weight, value)


def find_small_nodes(tree: Tree, row_weight: float) -> Bools:
    """Return the mask of the nodes of one or two rows. A heavy row counts as several."""
    return np.asarray(np.maximum(tree.n_rows, tree.weight / row_weight) < MIN_EVIDENCE_ROWS)


def _shrink_bounded(tree: Tree, smoothing: float, row_weight: float, value: Floats) -> Bools:
    """Smooth the observed `value` in place, and return the mask of the overruled nodes."""
    n_rows = tree.weight / row_weight
    own_fractions = n_rows / (n_rows + smoothing)
    max_shifts = _compute_max_shifts(tree, value, n_rows)
    keeps_class = ~find_small_nodes(tree, row_weight)
    is_overruled = np.zeros(tree.n_nodes, bool)
    shrink_within_bounds(tree.parent, own_fractions, max_shifts, keeps_class, value, is_overruled)
    return is_overruled


def _compute_max_shifts(tree: Tree, value: Floats, n_rows: Floats) -> Floats:
    """Return the shift of each value at which a score test rejects it, at `MAX_SHIFT`."""
    squared = MAX_SHIFT**2
    if not tree.schema.target.is_regression:  # to the lower Wilson bound of the commonest class
        rate = value.max(axis=1)
        half_width = MAX_SHIFT * np.sqrt(n_rows * rate * (1 - rate) + squared / 4)
        return np.asarray(rate - (n_rows * rate + squared / 2 - half_width) / (n_rows + squared))
    max_shifts = np.full(tree.n_nodes, np.inf)
    if tree.objective.predicts_mean and not tree.objective.models_counts:
        is_large = n_rows > 2 * squared
        scale = MAX_SHIFT / np.sqrt(n_rows[is_large] - squared)
        max_shifts[is_large] = tree.target_std[is_large] * scale
    return max_shifts


def constrain_values(tree: Tree, *, for_pruning: bool = False) -> Tree:
    """Return the tree with its values moved to meet any monotonic constraints.

    `for_pruning` makes them hold for every pruning of the tree too, which moves more values.
    """
    if not any(tree.schema.columns[feature].monotonic for feature in tree.features_used):
        return tree
    value = tree.value.copy()
    _make_monotonic(tree, value, for_pruning)
    return replace(tree, value=value)


def compute_observed_values(nodes: Tree | NodeArrays, objective: Objective) -> Floats:
    """Return each node's class probabilities or center. An empty node has its parent's."""
    parent, weights = nodes.parent, nodes.weights
    totals = np.einsum("nk->n", weights)
    if objective.task == "regression":
        values = (nodes.mean if objective.predicts_mean else nodes.center)[:, None].copy()
    else:
        values = weights / np.where(totals > 0, totals, 1)[:, None]
    if totals.all():
        return values
    source = np.where(totals > 0, np.arange(len(parent)), np.maximum(parent, 0))
    while (source[source] != source).any():
        source = source[source]
    return values.take(source, axis=0)


def _make_monotonic(tree: Tree, value: Floats, for_pruning: bool) -> None:
    last = value[:, -1].copy()
    if for_pruning or tree.n_leaves > MAX_ISOTONIC_LEAVES:
        directions = np.array([column.monotonic for column in tree.schema.columns])
        is_ordered_test = (tree.test == Test.AT_LEAST) | (tree.test == Test.CATEGORY)
        clip_monotonic(tree.parent, np.where(is_ordered_test, directions[tree.feature], 0), last)
    else:
        last[tree.is_leaf] = compute_isotonic_values(tree, last[tree.is_leaf])
        # A node above a pooled leaf takes the mean of its leaves, which a folded view shows.
        is_above_pooled = (tree.sum_subtrees(last != value[:, -1]) > 0) & ~tree.is_leaf
        leaf_sums = tree.sum_subtrees(last * tree.weight * tree.is_leaf)
        np.divide(leaf_sums, tree.weight, out=last, where=is_above_pooled & (tree.weight > 0))
    value[:, -1] = last
    if value.shape[1] == 2:
        value[:, 0] = 1 - last


def find_pooled_leaves(tree: Tree) -> list[int]:
    """Return the leaves that share a value with another leaf whose rows show something else."""
    leaves = np.flatnonzero(tree.is_leaf & (tree.weight > 0))
    observed = compute_observed_values(tree, tree.objective)[leaves, -1]
    _, first, blocks = np.unique(tree.value[leaves, -1], return_index=True, return_inverse=True)
    is_mixed = np.bincount(blocks, observed != observed[first][blocks]) > 0
    return list(leaves[is_mixed[blocks]].tolist())


def find_redundant_splits(tree: Tree) -> Bools:
    """Return the mask of the splits whose children are all leaves of one value."""
    first = tree.first_child[tree.parent[1:]]
    is_distinct = ~tree.is_leaf[1:] | (tree.value[1:] != tree.value[first]).any(axis=1)
    return np.asarray(~tree.is_leaf & (tree.sum_by_parent(is_distinct.astype(np.float64)) == 0))
