"""Entropy and Gini impurity, and the scores by which classification trees are pruned."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.objectives.base import Objective, Score, Scorer, divide_or_zero
from gaintree.table import Table

if TYPE_CHECKING:
    from gaintree.tree import Tree

MAX_DENSE_CLASSES = 4  # for more, a pass per class costs more than a sort by class
CELLS_PER_BLOCK = 2**16  # of class counts, so that their temporary arrays stay in cache


class ClassificationObjective(Objective):
    """An impurity that is a sum of one term per class."""

    metric = "accuracy"

    @staticmethod
    @abstractmethod
    def compute_terms(probabilities: Floats) -> Floats: ...

    @classmethod
    def compute_count_impurities(cls, counts: Array) -> Floats:
        """Return the impurity of each row of class counts."""
        probabilities = divide_or_zero(counts, counts.sum(axis=-1, keepdims=True))
        return np.asarray(cls.compute_terms(probabilities).sum(axis=-1) + 0.0)  # never -0.0

    def compute_group_impurities(self, groups: Ints, y: Array, weights: Floats) -> Floats:
        pair_groups, _, counts = count_pairs(groups, y, weights)
        probabilities = divide_or_zero(counts, np.bincount(groups, weights)[pair_groups])
        return np.bincount(pair_groups, self.compute_terms(probabilities)).astype(np.float64)

    def compute_node_impurities(self, tree: Tree, unit: float = 1.0) -> Floats:
        blocks = np.array_split(tree.weights, tree.weights.size // CELLS_PER_BLOCK + 1)
        return np.concatenate([self.compute_count_impurities(block) for block in blocks])

    def make_scorer(self, table: Table, *, scores_probabilities: bool = False) -> Scorer:
        if scores_probabilities:
            return BrierSkillScorer(table)
        return CostScorer(table) if table.schema.target.costs else AccuracyScorer(table)


class Entropy(ClassificationObjective):
    """−Σ p·log₂ p. With class weights w that sum to W, it is (W·log W − Σ w·log w) / W."""

    impurity_name = impurity_label = "entropy"
    criterion_label = "information gain"
    is_in_bits = True

    @staticmethod
    def compute_terms(probabilities: Floats) -> Floats:
        return -probabilities * log2_or_zero(probabilities)

    def compute_prefix_impurities(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        totals = np.cumsum(weights)[sizes - 1]
        terms = _sum_prefix_terms(y, weights, sizes, lambda w: w * log2_or_zero(w))
        return np.maximum(divide_or_zero(totals * log2_or_zero(totals) - terms, totals), 0)


class Gini(ClassificationObjective):
    """Σ p·(1 − p). With class weights w that sum to W, it is (W² − Σ w²) / W²."""

    impurity_name = "gini"
    impurity_label = criterion_label = "Gini impurity"

    @staticmethod
    def compute_terms(probabilities: Floats) -> Floats:
        return probabilities * (1 - probabilities)

    def compute_prefix_impurities(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        squares = np.cumsum(weights)[sizes - 1] ** 2
        terms = _sum_prefix_terms(y, weights, sizes, np.square)
        return np.maximum(divide_or_zero(squares - terms, squares), 0)


class ClassificationScorer(Scorer):
    """Its statistics are the weights of the classes."""

    def accumulate_rows(self, tree: Tree, leaves: Ints, rows: Ints, weights: Floats) -> Floats:
        cells = leaves * tree.value.shape[1] + self.table.y[rows]
        sums = np.bincount(cells, weights, tree.value.size)
        return tree.sum_subtrees(sums.reshape(tree.value.shape))

    def get_training_sums(self, tree: Tree) -> Floats:
        return np.asarray(tree.weights / tree.weight[0])


class AccuracyScorer(ClassificationScorer):
    metric = "accuracy"

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        """Compare child by child, so that a split that changes no prediction gains exactly 0."""
        children = np.arange(1, tree.n_nodes)
        labels = tree.choose_classes(value)
        gains = sums[children, labels[1:]] - sums[children, labels[tree.parent[1:]]]
        return Score(float(sums[0, labels[0]]), tree.sum_by_parent(gains))


class CostScorer(ClassificationScorer):
    """1 less the cost of the decisions, as a fraction of that of the best constant decision."""

    metric = "share of cost saved"

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        costs = np.array(table.schema.target.costs)
        null_cost = (np.bincount(table.y, self.weights, len(costs)) @ costs).min()
        self._costs = costs / (null_cost or 1.0)

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        children = np.arange(1, tree.n_nodes)
        labels = tree.choose_classes(value)
        costs = sums @ self._costs
        gains = costs[children, labels[tree.parent[1:]]] - costs[children, labels[1:]]
        return Score(float(sums[0].sum() - costs[0, labels[0]]), tree.sum_by_parent(gains))


class BrierSkillScorer(ClassificationScorer):
    """R² for class probabilities. Unlike accuracy, it rewards leaves that differ only in risk."""

    metric = "Brier skill"

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        priors = np.bincount(table.y, self.weights)
        self._null_loss = float(priors @ (1 - priors)) or 1.0

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        weights = np.einsum("ij->i", sums)
        squared_norms = np.einsum("ij,ij->i", value, value)
        return self.score_products(tree, weights, squared_norms, np.einsum("ij,ij->i", value, sums))

    def score_products(
        self, tree: Tree, weights: Floats, squared_norms: Floats, products: Floats
    ) -> Score:
        """Return `score`, given each node's Σ sums, Σ value² and Σ value·sums over the classes."""
        losses = weights * (1 + squared_norms) - 2 * products
        return Score.from_losses(tree, weights[0], losses / self._null_loss)


def log2_or_zero(values: Array) -> Floats:
    """Return the logarithm, but 0 at 0, which makes 0·log 0 = 0."""
    return np.asarray(np.log2(np.where(values > 0, values, 1)))


def count_pairs(x: Ints, y: Ints, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the pairs (x, y) that occur, and their weights: a sparse contingency table."""
    width = np.int64(y.max()) + 1
    cells = x * width + y
    if cells.min() >= 0 and cells.max() < len(cells):  # counting is quicker than sorting
        pairs = np.flatnonzero(np.bincount(cells))
        return pairs // width, pairs % width, np.bincount(cells, weights)[pairs].astype(np.float64)
    pairs, pair_of_row = np.unique(cells, return_inverse=True)
    return pairs // width, pairs % width, np.bincount(pair_of_row, weights).astype(np.float64)


def _sum_prefix_terms(
    y: Ints, weights: Floats, sizes: Ints, term: Callable[[Floats], Floats]
) -> Floats:
    """Return Σ term(class weight) for the prefix of each of `sizes`."""
    if y.min() >= 0 and (n_classes := int(y.max()) + 1) <= MAX_DENSE_CLASSES:
        by_class = [term(np.cumsum(weights * (y == k))[sizes - 1]) for k in range(n_classes)]
        return np.asarray(np.sum(by_class, axis=0))
    # One more row changes only its own class's term.
    increments = np.empty(len(y))
    order = np.argsort(y, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(y[order])) + 1):
        increments[rows] = np.diff(term(np.cumsum(weights[rows])), prepend=0)
    return np.cumsum(increments)[sizes - 1]
