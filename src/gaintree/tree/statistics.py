"""Counting rows into a tree's nodes."""

from dataclasses import replace

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.objectives.regression import RegressionObjective
from gaintree.table import Table
from gaintree.table.weights import compute_effective_sizes
from gaintree.tree.predict import NodeRowIndex, compute_leaf_fractions
from gaintree.tree.survival import SurvivalCurve
from gaintree.tree.tree import Tree
from gaintree.tree.values import set_values


def recount_tree(tree: Tree, table: Table) -> Tree:
    """Return the tree with the same splits, but the counts and values of `table`'s rows."""
    row, leaf, fraction = compute_leaf_fractions(tree, table)
    is_regression = tree.schema.target.is_regression
    cell = leaf if is_regression else leaf * tree.rows.shape[1] + table.y[row]

    def sum_by_node(values: Floats) -> Floats:
        in_leaves = np.bincount(cell, values, tree.rows.size).reshape(tree.rows.shape)
        return tree.sum_subtrees(in_leaves)

    weight = fraction * table.row_weights[row]
    rows = sum_by_node(fraction)
    weights = rows if table.weights is None else sum_by_node(weight)
    tree = replace(tree, rows=rows, weights=weights, effective_size=None, frequency=None)
    if is_regression and table.n_rows:
        mean, std = _compute_means_and_stds(tree, leaf, table.y[row], weight)
        tree = with_stored_losses(replace(tree, mean=mean, target_std=std), table, leaf)
    return set_values(tree)


def with_survival_curves(tree: Tree, table: Table) -> Tree:
    """Return the tree with each leaf's curve. A leaf that no row reaches has its parent's."""
    if table.durations is None:
        return tree
    index, weights, curves = NodeRowIndex(tree, table), table.sample_weights, {}
    for leaf in np.flatnonzero(tree.is_leaf).tolist():
        node = leaf
        while not len(rows := index.find_rows(node)[0]):
            node = tree.parent[node]
        events = table.y[rows] > 0
        curves[leaf] = SurvivalCurve.estimate(table.durations[rows], events, weights[rows])
    return replace(tree, curves=curves)


def with_effective_sizes(tree: Tree, table: Table) -> Tree:
    """Return the tree with `effective_size` and `frequency`. `table` has no class weights."""
    if table.weights is None or (table.sample_weights == 1).all():
        return (
            tree
            if tree.effective_size is None
            else replace(tree, effective_size=None, frequency=None)
        )
    row, leaf, fraction = compute_leaf_fractions(tree, table)
    weights, kind = table.sample_weights[row], tree.schema.target.weight_kind
    values = fraction if table.exposure is None else fraction * table.exposure[row]
    sizes = compute_effective_sizes(weights, leaf, tree.n_nodes, kind, values)
    frequency = None
    if kind == "frequency":
        sizes = tree.sum_subtrees(sizes)
        frequency = tree.sum_subtrees(np.bincount(leaf, weights * fraction, tree.n_nodes))
    else:  # Kish's sizes do not add up, but the sums behind them do
        totals = np.bincount(leaf, weights / weights.max() * values, tree.n_nodes)
        squares = tree.sum_subtrees(totals**2 / np.where(sizes > 0, sizes, 1))
        merged = tree.sum_subtrees(totals) ** 2 / np.where(squares > 0, squares, 1)
        sizes = np.where(tree.is_leaf, sizes, merged)
    # Reduced-error pruning counts only the rows that the tree grew on.
    row_counts = tree.sum_subtrees(np.bincount(leaf, fraction, tree.n_nodes))
    counted_fraction = np.minimum(tree.n_rows / np.where(row_counts > 0, row_counts, 1), 1)
    return replace(tree, effective_size=sizes * counted_fraction, frequency=frequency)


def with_stored_losses(tree: Tree, table: Table, leaves: Ints) -> Tree:
    """Return the tree with any `loss` and `center` that its objective stores."""
    objective = tree.objective
    if not (isinstance(objective, RegressionObjective) and objective.stores_loss):
        return tree
    center, loss = objective.summarize_nodes(tree, leaves, table)
    tree = replace(tree, center=center, loss=loss)
    return tree if objective.predicts_mean else set_values(tree)


def has_counts_of(tree: Tree, table: Table, *, weighted: bool = True) -> bool:
    """Return whether the rows reproduce every node's counts. Weights may differ in scale."""
    is_regression = tree.schema.target.is_regression
    if table.n_rows != round(tree.n_rows[0]) or (not is_regression and table.y.min() < 0):
        return False
    recounted = recount_tree(tree, table)
    if not np.allclose(recounted.rows, tree.rows, 1e-9, 1e-4):
        return False
    if weighted and not np.allclose(
        recounted.weights / recounted.weight[0], tree.weights / tree.weight[0], 1e-9, 1e-7
    ):
        return False
    return np.allclose(recounted.mean, tree.mean, 1e-12, 1e-6 * tree.target_std[0])


def _compute_means_and_stds(
    tree: Tree, leaf: Ints, y: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """Return each node's mean and standard deviation. The tree has its weights."""
    exponent = np.frexp(np.abs(y).max())[1]  # scaled by this power of two, no square overflows
    y, weight = np.ldexp(y, -exponent), weight / tree.weight[0]
    node_weight = tree.weight / tree.weight[0]
    divisor = np.where(node_weight > 0, node_weight, 1)

    def sum_by_leaf(values: Floats) -> Floats:
        return np.bincount(leaf, weight * values, tree.n_nodes).astype(np.float64)

    mean = tree.sum_subtrees(sum_by_leaf(y)) / divisor
    mean += sum_by_leaf(y - mean[leaf]) / divisor  # so that a leaf of equal targets has their value
    between_variance = tree.sum_by_parent(node_weight[1:] * (mean[1:] - mean[tree.parent[1:]]) ** 2)
    variance = tree.sum_subtrees(sum_by_leaf((y - mean[leaf]) ** 2) + between_variance) / divisor
    return np.ldexp(mean, exponent), np.ldexp(np.sqrt(variance), exponent)
