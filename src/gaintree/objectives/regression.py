"""The base of the objectives for a numeric target, which derives everything from a row loss."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.objectives.base import Objective, Score, Scorer, divide_or_zero
from gaintree.table import Table

if TYPE_CHECKING:
    from gaintree.tree import Tree

INLIER_QUANTILE = 0.9  # of the non-zero losses; larger ones are clipped to it


class RegressionObjective(Objective):
    """A subclass needs only `compute_row_losses`, `find_center` and its labels."""

    dispersion_name: ClassVar[str] = "loss"  # of `get_dispersions`
    # In the split explanation. Also has {minus}, {ln}, {center_name} and {squared_residual}.
    loss_formula: ClassVar[str] = "L(y; {center})"
    predicts_mean = False
    stores_loss = True

    @abstractmethod
    def compute_row_losses(self, y: Floats, predicted: Floats) -> Floats: ...

    @abstractmethod
    def find_center(self, y: Floats, weights: Floats) -> float:
        """Return the constant prediction of least weighted loss: a leaf's value."""

    def compute_group_centers(self, groups: Ints, y: Floats, weights: Floats) -> Floats:
        """Return the center of each of the groups 0, 1, ...; 0 for an empty group."""
        ends = np.cumsum(np.bincount(groups))
        members = np.split(np.argsort(groups, kind="stable"), ends[:-1])
        return np.array([self.find_center(y[i], weights[i]) if len(i) else 0.0 for i in members])

    def summarize_groups(self, groups: Ints, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return each group's center, and its mean loss about that."""
        centers = self.compute_group_centers(groups, y, weights)
        fractions = divide_or_zero(weights, np.bincount(groups, weights)[groups])
        losses = fractions * self.compute_row_losses(y, centers[groups])
        return centers, np.bincount(groups, losses).astype(np.float64)

    def compute_group_impurities(self, groups: Ints, y: Array, weights: Floats) -> Floats:
        return self.summarize_groups(groups, y, weights)[1]

    def summarize_nodes(self, tree: Tree, leaves: Ints, table: Table) -> tuple[Floats, Floats]:
        """Return `Tree.center` and `Tree.loss`. The rows climb the tree from its deepest level."""
        order = np.argsort(table.y, kind="stable")
        y, weights, nodes = table.y[order], table.row_weights[order], leaves[order]
        statistics = np.zeros((2, tree.n_nodes))
        for depth in range(tree.depth[nodes.max()], -1, -1):
            first = tree.depth.searchsorted(depth)
            rows = np.flatnonzero(nodes >= first)
            level = self.summarize_groups(nodes[rows] - first, y[rows], weights[rows])
            statistics[:, first : first + len(level[0])] = level
            nodes[rows] = tree.parent[nodes[rows]]
        return statistics[0], statistics[1]

    def compute_node_impurities(self, tree: Tree, unit: float = 1.0) -> Floats:
        return tree.loss

    def get_dispersions(self, tree: Tree) -> Floats:
        """Return what each node prints beside its value, in the target's units."""
        return tree.loss

    def make_scorer(self, table: Table, *, scores_probabilities: bool = False) -> Scorer:
        return RowLossScorer(table, self)


class RowLossScorer(Scorer):
    """D², the fraction of any loss that is explained. Its statistics are the rows themselves."""

    metric = "D²"

    def __init__(self, table: Table, objective: RegressionObjective) -> None:
        super().__init__(table)
        self._compute_losses = objective.compute_row_losses
        center = objective.find_center(table.y, self.weights)
        losses = self._compute_losses(table.y, np.full(table.n_rows, center))
        self._null_loss = float(self.weights @ losses) or 1.0
        if losses.any():
            weights = self.weights * (losses > 0)
            cap = np.quantile(losses, INLIER_QUANTILE, weights=weights, method="inverted_cdf")
            inlier_loss = float(self.weights @ np.minimum(losses, cap))
            self.inlier_loss_fraction = inlier_loss / self._null_loss

    def accumulate_rows(self, tree: Tree, leaves: Ints, rows: Ints, weights: Floats) -> Floats:
        return np.array([leaves, self.table.y[rows], weights])

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        nodes, y, weights = sums[0].astype(np.int64), sums[1], sums[2]
        losses = np.zeros(tree.n_nodes)
        while len(nodes):
            row_losses = self._compute_losses(y, value[nodes, 0])
            np.add.at(losses, nodes, weights * row_losses / self._null_loss)
            nodes, y, weights = tree.parent[nodes[nodes > 0]], y[nodes > 0], weights[nodes > 0]
        return Score.from_losses(tree, sums[2].sum(), losses)


def sum_by_node(tree: Tree, leaves: Ints, *columns: Floats) -> Floats:
    """Return each node's sum of each column, given the leaf of each row."""
    sums = [np.bincount(leaves, column, tree.n_nodes) for column in columns]
    return tree.sum_subtrees(np.column_stack(sums))


def compute_prefix_means(values: Floats, weights: Floats, sizes: Ints) -> Floats:
    return divide_or_zero(np.cumsum(weights * values), np.cumsum(weights))[sizes - 1]
