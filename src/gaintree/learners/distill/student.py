"""One tree, grown on a teacher's answers and counted on real rows."""

from dataclasses import replace

import numpy as np

from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Floats, Ints
from gaintree.learners.cart.grower import grow_tree
from gaintree.learners.cart.learner import CartLearner
from gaintree.learners.cart.priors import with_priors
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.splitter import NodeSummary, RowSplit
from gaintree.learners.cart.training_data import TrainingData
from gaintree.learners.distill.scoring import FidelityScorer
from gaintree.learners.params import StoppingParams
from gaintree.model.sizes import NestedTrees
from gaintree.objectives import get_default_objective
from gaintree.objectives.base import Score
from gaintree.prune.cost_complexity import find_weakest_links
from gaintree.prune.cross_validation import sum_training_rows
from gaintree.schema import Target
from gaintree.splitting.adjustment import measure, sample_of
from gaintree.splitting.entries import get_rows
from gaintree.splitting.presort import presort
from gaintree.table import Table
from gaintree.table.weights import compute_kish_weight
from gaintree.tree import Tree
from gaintree.tree.build import HEAVIEST, NodeArrays, build_tree
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.predict import apply
from gaintree.tree.statistics import recount_tree

N_CANDIDATES = 5
MIN_SCORE_FRACTION = 0.1  # of the best split's
MAX_CATEGORIES = 12
MAX_DEPTH = 5  # of the nodes that are searched, and of each completion


class Rollout:
    """A `SplitChooser` that compares splits by the trees that they lead to, not by their gain.

    Each of a node's few best splits is completed greedily, and pruned with the leaf penalty that
    gives
    `greedy` its `n_leaves` leaves. DPDT (Kohler and others, 2025) searches in a similar way.
    """

    def __init__(self, greedy: Tree, n_leaves: int, min_rows: int) -> None:
        self.min_rows = min_rows
        self._unit, self._weight = greedy.cost_unit, greedy.weight[0]
        alpha = np.sort(find_weakest_links(greedy, greedy.cost_decrease).alpha)[::-1]
        self._leaf_penalty = max(float(alpha[min(n_leaves - 2, len(alpha) - 1)]), 0)

    def choose_split(self, splitter: SortedSplitter, summary: NodeSummary) -> RowSplit | None:
        if summary.node.depth >= MAX_DEPTH:
            return splitter.choose_greedy_split(summary)
        choices = sorted(splitter.search_every_feature(summary), key=lambda c: -c.score)
        alternatives = [
            c for c in choices[1:N_CANDIDATES] if c.score > MIN_SCORE_FRACTION * choices[0].score
        ]
        # The best subset of many categories owes much to chance, and a completion would count that.
        columns = splitter.data.table.schema.columns
        is_wide = [c.is_unordered and len(c.categories) > MAX_CATEGORIES for c in columns]
        alternatives = [choice for choice in alternatives if not is_wide[choice.feature]]
        if not alternatives or is_wide[choices[0].feature]:
            return splitter.choose_greedy_split(summary)
        proposals = [
            splitter.make_row_split(summary, choice) for choice in (choices[0], *alternatives)
        ]
        return min(
            proposals, key=lambda proposal: self._compute_split_cost(splitter, summary, proposal)
        )

    def _compute_split_cost(
        self, splitter: SortedSplitter, summary: NodeSummary, proposal: RowSplit
    ) -> float:
        rows = get_rows(splitter.get_column(summary.node, proposal.feature))
        depth = min(splitter.limits.max_depth - summary.node.depth - 1, MAX_DEPTH)
        sides = (rows[proposal.goes_right == side] for side in (0, 1))
        return sum(self._compute_completion_cost(splitter, side_rows, depth) for side_rows in sides)

    def _compute_completion_cost(self, splitter: SortedSplitter, rows: Ints, depth: int) -> float:
        """Return impurity plus leaf penalties, in the units of the whole tree's `cost`."""
        data, limits = splitter.data.take(np.sort(rows)), splitter.limits._replace(max_depth=depth)
        n_threads = splitter.n_threads
        tree = grow_tree(SortedSplitter(data, presort(data.table, n_threads), n_threads, limits))
        scale = tree.weight[0] / self._weight * (tree.cost_unit / self._unit) ** 2
        gains = tree.cost_decrease * scale
        is_kept = find_weakest_links(tree, gains).alpha > self._leaf_penalty
        return float(tree.cost[0] * scale - (gains[is_kept] - self._leaf_penalty).sum())


MIN_ROWS_IN_LEAF = 10  # real and synthetic
SHARPNESS = 1.5  # a power of the probabilities: it draws splits toward where the class changes
MIN_PROBABILITY = 0.08  # as a share of the row's highest; less likely classes are left out


def grow_student(
    real: Table,
    mixed: Table,
    predictions: Floats,
    settings: CartLearner,
    n_leaves: int | None = None,
) -> NestedTrees:
    """`predictions` are the teacher's for the rows of `mixed`. They also put the splits in order.

    With `n_leaves`, more time is spent on the tree of that size.
    """
    grown = _grow_candidates(mixed, predictions, settings, n_leaves)
    students = [_in_order(tree, real, mixed, predictions, settings) for tree in grown]
    if n_leaves is None:
        return students[0]
    # What suits the synthetic rows may not suit the real ones, which come first in `mixed`.
    rows = np.arange(min(real.n_rows, mixed.n_rows))
    scorer = FidelityScorer(mixed.take(rows), predictions[rows])

    def compute_fidelity(student: NestedTrees) -> float:
        tree = student.get_tree(n_leaves)
        root, gains = scorer.score(tree, tree.value, sum_training_rows(scorer, tree))
        return float(root + gains.sum())

    return max(students, key=compute_fidelity)


def _in_order(
    grown: Tree, real: Table, mixed: Table, predictions: Floats, settings: CartLearner
) -> NestedTrees:
    """By the squared error that they save, and for classes by the wrong decisions too."""
    tree = settings.round_tree(
        _recount_on_real_rows(grown, real, settings.min_weight_fraction_leaf), real
    )
    leaves, weights = apply(tree, mixed, settings.n_jobs), mixed.row_weights
    is_number = real.schema.target.is_regression
    unit = (np.abs(predictions).max() or 1.0) if is_number else 1.0  # so that no square overflows
    amounts = weights, *(predictions.T / unit * weights)
    sums = tree.sum_subtrees(np.array([np.bincount(leaves, a, tree.n_nodes) for a in amounts]).T)
    means = np.divide(sums[:, 1:], sums[:, :1], out=tree.value / unit, where=sums[:, :1] > 0)
    between = sums[1:, 0] * ((means[1:] - means[tree.parent[1:]]) ** 2).sum(axis=1)
    gains = tree.sum_by_parent(between)
    if not is_number:
        gains += _compute_error_reductions(tree, sums[:, 1:])
    alpha = find_weakest_links(tree, gains).alpha
    return NestedTrees.from_alphas(replace(tree, value=means * unit, is_distilled=True), alpha)


def _compute_error_reductions(tree: Tree, class_weights: Floats) -> Floats:
    """Return the weight of the rows that each split corrects or, with costs, its equivalent."""
    if tree.schema.target.costs:
        costs = np.array(tree.schema.target.costs)
        losses = (class_weights @ (costs / (costs.max() or 1.0))).min(axis=1)
    else:
        losses = class_weights.sum(axis=1) - class_weights.max(axis=1)
    return np.maximum(Score.from_losses(tree, 0, losses).gains, 0)


def _grow_candidates(
    mixed: Table, predictions: Floats, settings: CartLearner, n_leaves: int | None
) -> list[Tree]:
    """The greedy tree, and perhaps one that was searched for.

    A number, or one of two probabilities, is a regression. More classes become weighted rows.
    """
    sample = sample_of(mixed)
    adjustment = measure(sample, compute_kish_weight(sample.row_weights))
    if predictions.shape[1] > 1:
        predictions = predictions**SHARPNESS
        predictions /= predictions.sum(axis=1, keepdims=True)
    if predictions.shape[1] <= 2:
        schema, criterion = replace(mixed.schema, target=Target(task="regression")), "squared_error"
        table = replace(mixed, schema=schema, y=predictions[:, -1].copy())
    else:
        rows, classes = np.nonzero(
            predictions >= MIN_PROBABILITY * predictions.max(axis=1, keepdims=True)
        )
        weights = np.maximum(mixed.row_weights[rows] * predictions[rows, classes], 1e-300)
        table = replace(mixed.take(rows), y=classes.astype(np.int32), weights=weights)
        criterion = "gini"
    limits = StoppingParams(max_depth=settings.max_depth, min_samples_leaf=MIN_ROWS_IN_LEAF)
    data, n_threads = (
        with_priors(TrainingData(table, criterion, limits, adjustment)),
        get_thread_count(settings.n_jobs),
    )
    entries = presort(table, n_threads)
    greedy = grow_tree(SortedSplitter(data, entries.copy(), n_threads))
    if n_leaves is None:
        return [greedy]
    rollout = Rollout(greedy, n_leaves, min_rows=table.n_rows // n_leaves)
    return [greedy, grow_tree(SortedSplitter(data, entries, n_threads, chooser=rollout))]


def _recount_on_real_rows(grown: Tree, real: Table, min_weight_fraction: float) -> Tree:
    """Recount, and remove the splits that send too little real weight down a branch."""
    target = real.schema.target

    def build(nodes: NodeArrays) -> Tree:
        return build_tree(nodes, real.schema, get_default_objective(target.task).name)

    nodes = NodeArrays.from_trees([grown])
    nodes.rows = nodes.weights = np.ones((grown.n_nodes, target.width))
    nodes.mean = nodes.target_std = np.zeros(grown.n_nodes)
    nodes = NodeArrays.from_trees([recount_tree(build(nodes), real)])
    # What no real row shows follows the heavier branch, as in every other tree.
    has_missing = np.array([column.has_missing for column in real.schema.columns])
    nodes.missing_branch[~has_missing[nodes.feature]] = HEAVIEST
    tree = build(nodes)
    is_light = (tree.n_rows == 0) | (tree.weight < min_weight_fraction * tree.weight[0])
    return collapse_nodes(tree, np.bincount(tree.parent[is_light], minlength=tree.n_nodes) > 0)
