"""C4.5's pruning: a subtree goes when a pessimistic estimate of its errors is no better."""

import warnings
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.errors import GaintreeWarning
from gaintree.prune.error_based._estimate import Confidence, prune_upward
from gaintree.prune.error_based._raising import TASK, VISIT, RaisingTrial, prune_raising
from gaintree.prune.error_based._rows import LEAF, NODE, TrainingRows, WorkingTree
from gaintree.schema import WeightKind
from gaintree.table import Table
from gaintree.tree import Stop, Tree
from gaintree.tree._walks import flag_descendants
from gaintree.tree.build import HEAVIEST, NodeArrays
from gaintree.tree.edit import collapse_nodes, rebuild_tree
from gaintree.tree.predict import get_router

MAX_MEAN_WEIGHT = 1e60  # a mean weight past this is brought down to it, or powers would overflow


def compute_unit_weight(mean_weight: float, kind: WeightKind) -> float:
    """Return the weight of one row: the mean for sampling weights, and otherwise at most 1."""
    if kind == "sampling":
        return mean_weight
    return max(min(mean_weight, 1.0), mean_weight / MAX_MEAN_WEIGHT)


def prune_error_based(tree: Tree, confidence: float, raising_table: Table | None = None) -> Tree:
    """Prune a classification tree.

    Given the table that it grew on, a node may also give way to its heaviest child, which then
    gets all its rows: subtree raising.
    """
    if confidence > 0.5:
        message = "A confidence above 0.5 adds no errors to a leaf's, so it prunes very little."
        warnings.warn(message, GaintreeWarning, stacklevel=2)
    level = float(np.float32(confidence)) or float(confidence)  # J48 holds it in single precision
    limit = Confidence(level, -NormalDist().inv_cdf(min(level, 0.5)))
    if raising_table and tree.n_nodes > 1:
        return _prune_raising(tree, raising_table, limit)
    is_leaf = tree.is_leaf.copy()
    unit = compute_unit_weight(tree.weight[0] / tree.n_rows[0], tree.schema.target.weight_kind)
    prune_upward(tree.parent, tree.weights / unit, limit, is_leaf)
    return collapse_nodes(tree, is_leaf)


def _prune_raising(tree: Tree, table: Table, confidence: Confidence) -> Tree:
    router, n_rows = get_router(tree), table.n_rows
    unit = compute_unit_weight(table.mean_weight, table.schema.target.weight_kind)
    matrix, steps = router.prepare_rows(table, slice(None))
    nodes = np.zeros(tree.n_nodes, NODE)
    nodes["source"] = np.where(tree.is_leaf, LEAF, np.arange(tree.n_nodes))
    nodes["n_children"] = tree.n_children
    rows, weights, complete_weights = np.zeros((3, *tree.rows.shape))
    working_tree = WorkingTree(
        steps, router.routing, tree.blends, nodes, rows, weights, complete_weights
    )
    training_rows = TrainingRows(
        columns=np.array(matrix.T, np.float64, order="C"),
        label=table.y.astype(np.uint32),
        weight=table.row_weights / unit,
        has_missing=_find_blended_rows(tree, table),
        fraction=np.ones(n_rows),
        order=np.arange(n_rows, dtype=np.uint32),
        scratch=np.empty(n_rows, np.uint32),
        bucket=np.empty(n_rows, np.uint32),
        offsets=np.empty(tree.n_children.max() + 1, np.uint32),
    )
    tasks = np.empty(4 * tree.n_nodes, TASK)  # at most three as a child and one as a parent
    tasks[0], n_tasks = (VISIT, 0, 0, n_rows, 1.0), 1
    trial = RaisingTrial(np.empty(1), np.empty(rows.shape[1]))
    while n_tasks:
        n_tasks = prune_raising(working_tree, training_rows, confidence, tasks, n_tasks, trial)
    return _rebuild_raised_tree(tree, nodes["source"], rows, weights * unit)


def _find_blended_rows(tree: Tree, table: Table) -> Bools:
    blended = np.zeros(table.n_rows, bool)
    for feature in tree.features_used if tree.blends else ():
        blended |= table.column(feature).is_missing()
    return blended


def _rebuild_raised_tree(tree: Tree, sources: Ints, rows: Floats, weights: Floats) -> Tree:
    """Return the tree in which each node has the test and children of its source node."""
    new_parents = np.full(
        tree.n_nodes + 1, tree.n_nodes
    )  # of each node's children: its first taker
    np.minimum.at(new_parents, sources, np.arange(tree.n_nodes))
    parent = new_parents[tree.parent]
    is_orphan = parent == tree.n_nodes
    parent[is_orphan], parent[0], is_orphan[0] = 0, -1, False

    nodes = replace(NodeArrays.from_trees([tree]), parent=parent, rows=rows, weights=weights)
    nodes.stop[~(tree.is_leaf & np.isclose(rows, tree.rows).all(axis=1))] = Stop.PRUNED
    if tree.blends:  # raising moves weight between branches, so the heaviest is chosen again
        nodes.missing_branch[:] = HEAVIEST
        nodes.unseen_branch[np.diff(tree.route_start) == tree.n_children] = HEAVIEST
    for name in (
        "test",
        "feature",
        "threshold",
        "threshold_remainder",
        "missing_branch",
        "unseen_branch",
    ):
        setattr(nodes, name, getattr(nodes, name)[sources])
    nodes.routes[:, 0] = new_parents[nodes.routes[:, 0]]
    nodes.routes = nodes.routes[nodes.routes[:, 0] < tree.n_nodes]
    return rebuild_tree(
        tree, nodes.take(np.flatnonzero(~(is_orphan | flag_descendants(parent, is_orphan))))
    )
