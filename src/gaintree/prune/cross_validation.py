"""Choosing a tree's size, and its smoothing, on held-out rows.

Each fold's tree is grown and scored once. Every split has the alpha at which it is pruned and the
score that it gains, so the score at any alpha is a sum over the splits that outlast it.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gaintree._util.threads import map_in_threads
from gaintree._util.typing import Bools, Floats, Ints
from gaintree.model import PruningCurve
from gaintree.objectives.base import SCORE_TOLERANCE, Score, Scorer
from gaintree.prune.class_blocks import needs_class_blocks, score_class_blocks
from gaintree.prune.cost_complexity import find_weakest_links, to_impurity_units
from gaintree.table import Table
from gaintree.tree import Tree
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.intervals import Calibration, calibrate_intervals
from gaintree.tree.predict import compute_leaf_fractions
from gaintree.tree.values import find_overruled_nodes, find_small_nodes, set_values

MIN_NODES_FOR_THREADS = 10_000
MAX_SIZES = 200  # on the curve; beyond that they are spaced by a constant ratio
MAX_KEPT_SPLITS = 5000  # of a fold's tree, to calibrate intervals; more would only cost memory
END_LOG_WIDTH = math.log(4)  # of the first and last range of alphas, which have one end only
MAX_SHORTFALL = 5.0  # in temperatures: a size that scores less than the best by more is not chosen


class FoldScore(NamedTuple):
    """What is kept of a fold's tree: its splits' alphas, and their gains on the held-out rows."""

    alpha: Floats
    scores: list[Score]  # one for each smoothing
    unit: float  # the tree's `cost_unit`
    weight_fraction: float  # of the table's weight, in the held-out rows
    sample: tuple[Tree, Ints] | None  # regression: the truncated tree, and the held-out rows
    has_small_branch: Bools  # by split


@dataclass(frozen=True)
class SizeSearch:
    """How sizes are compared. The defaults are the textbook's cost-complexity pruning."""

    scorer: Scorer
    smoothings: tuple[float, ...] = (0.0,)  # to choose among
    row_weight: float = 1.0
    small_branch_rows: float = 0.0  # a split with so few minority rows counts half its gain
    doubling_penalty: float = 0.0  # the score that twice as many leaves must add
    min_leaves: float = 1
    max_leaves: float = math.inf
    is_bounded: bool = False  # see `smooth_values`
    temperature: float = 0.0  # the difference in score within which sizes are averaged
    prunes_weak_leaves: bool = False  # see `find_weak_splits`

    def score_fold(self, tree: Tree, held_out: Ints) -> FoldScore:
        return self.score_parts(tree, [held_out])[0]

    def score_parts(self, tree: Tree, parts: list[Ints], n_threads: int = 1) -> list[FoldScore]:
        """One tree's score on each of several sets of held-out rows."""
        alpha = self.compute_alphas(tree)
        truncated = _truncate_tree(tree, alpha) if tree.schema.target.is_regression else None
        has_small_branch = _flag_parents(tree, find_small_nodes(tree, self.row_weight))
        folds = []
        for rows, scores in zip(parts, self._score_smoothings(tree, parts, n_threads), strict=True):
            weight_fraction = self.scorer.weights[rows].sum()
            has_gain = np.any([score.gains != 0 for score in scores], axis=0)
            scores = [Score(root, gains[has_gain]) for root, gains in scores]
            sample = None if truncated is None else (truncated, rows)
            folds.append(
                FoldScore(
                    alpha[has_gain],
                    scores,
                    tree.cost_unit,
                    weight_fraction,
                    sample,
                    has_small_branch[has_gain],
                )
            )
        return folds

    def prune(
        self, tree: Tree, folds: list[FoldScore], n_repeats: int = 1
    ) -> tuple[Tree, PruningCurve]:
        """Return `tree` at the size and smoothing that the folds choose, and the curve.

        `folds` has `n_repeats` rounds of cross-validation.
        """
        folds = [
            fold._replace(alpha=fold.alpha * (fold.unit / tree.cost_unit) ** 2) for fold in folds
        ]
        weight_fractions = np.array([fold.weight_fraction for fold in folds])
        alpha = self.compute_alphas(tree)
        steps, leaves = _list_sizes(tree, alpha)
        by_fold = _score_sizes(steps, folds)
        validation = by_fold.sum(axis=1) / weight_fractions.sum()
        chosen = self._choose_size(steps, leaves, validation.max(axis=0))
        best = int(validation[:, chosen].argmax())
        if self.prunes_weak_leaves and chosen:
            penalty = _compute_middles(steps)[chosen]
            keeps_small_leaves = _do_small_branches_gain(folds, best, penalty, n_repeats)
            is_weak = self.find_weak_splits(tree, self.smoothings[best], keeps_small_leaves)
            alpha = self.compute_alphas(tree, is_weak)
            steps, leaves = _list_sizes(tree, alpha)
            by_fold = _score_sizes(steps, folds)
            validation = by_fold.sum(axis=1) / weight_fractions.sum()
            chosen = max(
                int(np.argmax(steps <= penalty)), self._find_allowed(leaves).argmax().item()
            )

        variance = (
            weight_fractions
            @ (by_fold[best] / weight_fractions[:, None] - validation[best]) ** 2
            / weight_fractions.sum()
        )
        training = self._score_training_rows(tree, self.smoothings[best])
        curve = PruningCurve(
            metric=self.scorer.metric,
            leaves=tuple(leaves.tolist()),
            alpha=tuple(to_impurity_units(tree, steps).tolist()),
            training=tuple(_sum_kept_splits(steps, alpha, *training).tolist()),
            validation=tuple(validation[best].tolist()),
            validation_error=tuple(np.sqrt(variance / max(len(folds) / n_repeats - 1, 1)).tolist()),
            chosen=chosen,
        )
        pruned = collapse_nodes(tree, alpha <= steps[chosen])
        return self._set_values(pruned, self.smoothings[best]), curve

    def prune_to_size(self, tree: Tree, n_leaves: int) -> Tree:
        """Return the pruning of `tree` whose size is nearest to `n_leaves`, by ratio."""
        alpha = self.compute_alphas(tree)
        steps, leaves = _list_sizes(tree, alpha)
        nearest = np.abs(np.log(leaves / n_leaves)).argmin()
        return collapse_nodes(tree, alpha <= steps[nearest])

    def calibrate_intervals(
        self, pruned: Tree, curve: PruningCurve, folds: list[FoldScore]
    ) -> Calibration:
        """Calibrate prediction intervals on the folds' trees, pruned as `prune` does."""
        range_ends = np.sqrt([math.inf, *curve.alpha][curve.chosen : curve.chosen + 2])
        penalty, trees = range_ends.prod() if curve.chosen else math.inf, []
        table = self.scorer.table
        for tree, rows in filter(None, (fold.sample for fold in folds)):
            tree = collapse_nodes(
                tree, to_impurity_units(tree, self.compute_alphas(tree)) <= penalty
            )
            if table.times and not table.groups:  # a model is used for longer than one fold lasts
                rows = np.flatnonzero(table.times.numbers >= table.times.numbers[rows].min())
            trees.append((self._set_values(tree, pruned.smoothing), rows))
        return calibrate_intervals(trees, table) if trees else ()

    def _score_smoothings(self, tree: Tree, parts: list[Ints], n_threads: int) -> list[list[Score]]:
        """Return the score of each part of the rows, for each smoothing."""
        scorer, smoothings = self.scorer, self.smoothings
        if needs_class_blocks(scorer, tree):
            return [
                score_class_blocks(scorer, tree, rows, smoothings, self.row_weight)
                for rows in parts
            ]
        n_threads = n_threads if tree.n_nodes >= MIN_NODES_FOR_THREADS else 1
        values = map_in_threads(partial(self._compute_values, tree), smoothings, n_threads)

        def score_part(rows: Ints) -> list[Score]:
            sums = sum_rows(scorer, tree, rows)
            return [scorer.score(tree, value, sums) for value in values]

        return map_in_threads(score_part, parts, n_threads)

    def _score_training_rows(self, tree: Tree, smoothing: float) -> Score:
        scorer = self.scorer
        if needs_class_blocks(scorer, tree):
            rows = np.arange(scorer.table.n_rows)
            return score_class_blocks(scorer, tree, rows, (smoothing,), self.row_weight)[0]
        values = self._compute_values(tree, smoothing)
        return scorer.score(tree, values, sum_training_rows(scorer, tree))

    def _compute_values(self, tree: Tree, smoothing: float) -> Floats:
        return self._set_values(tree, smoothing, for_pruning=True).value

    def _set_values(self, tree: Tree, smoothing: float, *, for_pruning: bool = False) -> Tree:
        return set_values(
            tree, smoothing, self.row_weight, is_bounded=self.is_bounded, for_pruning=for_pruning
        )

    def find_weak_splits(self, tree: Tree, smoothing: float, keeps_small_leaves: bool) -> Bools:
        """Return the splits with a child that smoothing overrules, or of one or two rows."""
        is_weak = np.zeros(tree.n_nodes, bool)
        if not keeps_small_leaves:
            is_weak |= find_small_nodes(tree, self.row_weight)
        if smoothing and not tree.schema.target.is_regression:
            is_weak |= find_overruled_nodes(tree, smoothing, self.row_weight)
        return _flag_parents(tree, is_weak & (tree.n_rows > 0))

    def compute_alphas(self, tree: Tree, is_weak: Bools | None = None) -> Floats:
        """Return the penalty per leaf from which each node's split is pruned.

        A split in `is_weak` gains nothing itself, so it is kept only for the splits below it.
        """
        gains = tree.cost_decrease if is_weak is None else tree.cost_decrease * ~is_weak
        if self.small_branch_rows and tree.n_nodes > 1:
            splits = np.flatnonzero(~tree.is_leaf)
            heaviest = np.maximum.reduceat(tree.weight, tree.first_child[splits])
            minority_rows, gains = (tree.weight[splits] - heaviest) / self.row_weight, gains.copy()
            gains[splits] *= minority_rows / (minority_rows + self.small_branch_rows)
        return find_weakest_links(tree, gains).alpha

    def _find_allowed(self, leaves: Ints) -> Bools:
        is_small_enough = leaves <= self.max_leaves
        return np.asarray(
            is_small_enough & (leaves >= min(self.min_leaves, leaves[is_small_enough][-1]))
        )

    def _choose_size(self, steps: Floats, leaves: Ints, validation: Floats) -> int:
        """Return the index of the smallest size with the best penalized score, or of an average.

        On a flat curve the position of the maximum is noise. So with a `temperature`, log(alpha)
        is averaged over the curve, which moves little with the folds.
        """
        scores = penalize_size(validation, leaves, self.doubling_penalty)
        scores[~self._find_allowed(leaves)] = -math.inf
        temperature = self.temperature * compute_noise_fraction(validation)
        if temperature <= SCORE_TOLERANCE or len(steps) == 1:
            return int(np.argmax(scores >= scores.max() - SCORE_TOLERANCE))
        inner = np.log(steps[:-1])
        edges = np.concatenate(([inner[0] + END_LOG_WIDTH], inner, [inner[-1] - END_LOG_WIDTH]))
        return choose_average_range(scores, -edges, temperature)


def choose_average_range(scores: Floats, edges: Floats, temperature: float) -> int:
    """Return which range between the ascending `edges` holds their mean, weighted by `scores`.

    A point's weight is exp(score / temperature). Ranges that score clearly worse are skipped.
    """
    shortfalls = (scores.max() - scores) / temperature
    weights = np.exp(-shortfalls) * np.maximum(np.diff(edges), SCORE_TOLERANCE)
    mean = np.average(edges[:-1] + edges[1:], weights=weights) / 2
    distances = np.maximum(edges[:-1] - mean, mean - edges[1:])  # negative inside a range
    return int(np.where(shortfalls <= MAX_SHORTFALL, distances, np.inf).argmin())


def sum_rows(scorer: Scorer, tree: Tree, rows: Ints) -> Floats:
    """Return the scorer's statistics of these rows. A blended row counts in several leaves."""
    positions, leaves, fractions = compute_leaf_fractions(tree, scorer.table.take(rows))
    rows = rows[positions]
    return scorer.accumulate_rows(tree, leaves, rows, fractions * scorer.weights[rows])


def sum_training_rows(scorer: Scorer, tree: Tree) -> Floats:
    """Return the scorer's statistics of its whole table, on which `tree` was grown."""
    sums = scorer.get_training_sums(tree)
    return sum_rows(scorer, tree, np.arange(scorer.table.n_rows)) if sums is None else sums


def penalize_size(scores: Floats, leaves: Ints, doubling_penalty: float) -> Floats:
    """Return the score of each size, less its penalty for leaves."""
    penalty = doubling_penalty * compute_noise_fraction(scores)
    return np.asarray(scores - penalty * np.log2(leaves))


def compute_noise_fraction(scores: Floats) -> float:
    """Return 1, or less near a perfect score, to keep the rare exceptions to an exact rule."""
    return float(min(5 * max(1 - scores.max(), 0), 1))


def _flag_parents(tree: Tree, node_mask: Bools) -> Bools:
    return np.asarray(tree.sum_by_parent(node_mask[1:].astype(np.float64)) > 0)


def _compute_middles(steps: Floats) -> Floats:
    """Each size is best over a range of alphas, and is scored at that range's geometric mean."""
    return np.concatenate(([np.inf], np.sqrt(steps[1:]) * np.sqrt(steps[:-1])))


def _score_sizes(steps: Floats, folds: list[FoldScore]) -> Floats:
    """Return the held-out scores by smoothing, fold and size."""
    middles = _compute_middles(steps)
    by_fold = np.empty((len(folds[0].scores), len(folds), len(steps)))
    for i, fold in enumerate(folds):
        first_kept = _find_first_kept(middles, fold.alpha)
        by_fold[:, i] = [_accumulate_gains(first_kept, len(steps), *score) for score in fold.scores]
    return by_fold


def _do_small_branches_gain(
    folds: list[FoldScore], smoothing_index: int, penalty: float, n_repeats: int
) -> bool:
    """Return whether branches of one or two rows gain a standard error on the held-out rows."""
    gains = np.array(
        [
            fold.scores[smoothing_index].gains[fold.has_small_branch & (fold.alpha > penalty)].sum()
            for fold in folds
        ]
    )
    return bool(gains.mean() > gains.std() / math.sqrt(max(len(folds) / n_repeats - 1, 1)))


def prune_on_held_out(tree: Tree, table: Table, rows: Ints) -> Tree:
    """Return the smallest subtree that does best on these rows: reduced-error pruning."""
    scorer = tree.objective.make_scorer(table)
    gains = scorer.score(tree, tree.value, sum_rows(scorer, tree, rows)).gains
    return collapse_nodes(tree, find_weakest_links(tree, gains).alpha <= SCORE_TOLERANCE)


def _truncate_tree(tree: Tree, alpha: Floats) -> Tree:
    if tree.n_leaves <= MAX_KEPT_SPLITS:
        return tree
    return collapse_nodes(tree, alpha <= np.partition(alpha, -MAX_KEPT_SPLITS)[-MAX_KEPT_SPLITS])


def _list_sizes(tree: Tree, alpha: Floats) -> tuple[Floats, Ints]:
    """Return the alphas at which the tree changes, falling to zero, and its leaves at each."""
    splits = alpha > 0
    steps = np.unique(np.append(alpha[splits], 0))[::-1]
    if len(steps) > MAX_SIZES:
        steps = steps[np.unique(np.geomspace(1, len(steps), MAX_SIZES).round().astype(int)) - 1]
    added = tree.n_children[splits].astype(np.float64) - 1
    return steps, _sum_kept_splits(steps, alpha[splits], 1, added).astype(np.int64)


def _sum_kept_splits(penalties: Floats, alpha: Floats, start: float, values: Floats) -> Floats:
    """Return, for each descending penalty, `start` plus the `values` of the kept splits."""
    return _accumulate_gains(_find_first_kept(penalties, alpha), len(penalties), start, values)


def _find_first_kept(penalties: Floats, alpha: Floats) -> Ints:
    """Return the index of the first of the descending penalties at which each split is kept."""
    return np.searchsorted(-penalties, -alpha, side="right")


def _accumulate_gains(first_kept: Ints, n_penalties: int, start: float, values: Floats) -> Floats:
    return np.asarray(start + np.cumsum(np.bincount(first_kept, values, n_penalties + 1)[:-1]))
