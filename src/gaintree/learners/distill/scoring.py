"""Scoring every size of a tree on held-out rows, and choosing among the sizes."""

import math
from dataclasses import dataclass

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.model import PruningCurve
from gaintree.model.sizes import NestedTrees
from gaintree.objectives.base import SCORE_TOLERANCE, Score, Scorer
from gaintree.objectives.classification import BrierSkillScorer
from gaintree.objectives.regression import sum_by_node
from gaintree.prune.cross_validation import (
    choose_average_range,
    compute_noise_fraction,
    penalize_size,
    sum_rows,
    sum_training_rows,
)
from gaintree.table import Table
from gaintree.tree import Tree
from gaintree.tree.values import constrain_values

# What twice as many leaves must add to the score; or, where that is low, as a share of it.
PENALTY_PER_SIZE_DOUBLING, RELATIVE_DOUBLING_PENALTY = 0.007, 0.15
SIZE_TEMPERATURE = 0.004  # twice that of the default tree, since the folds are not repeated
REQUESTED_SIZE_PENALTY = (
    -0.002
)  # a size that was asked for is taken, unless a smaller is clearly better
N_CONSECUTIVE_SIZES, N_SPACED_SIZES = (
    64,
    60,
)  # on the curve: each size up to the first, then so many more


class FidelityScorer(Scorer):
    """R² against a teacher's predictions for the table's rows. It sums w, w·|a|² and w·a."""

    metric = "fidelity (R²)"

    def __init__(self, table: Table, predictions: Floats) -> None:
        super().__init__(table)
        self._centre = self.weights @ predictions
        self._unit = np.abs(predictions - self._centre).max() or 1.0
        self._predictions = (predictions - self._centre) / self._unit
        self._variance = float(self.weights @ (self._predictions**2).sum(axis=1)) or 1.0

    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        value = (value - self._centre) / self._unit
        loss = sums[:, 1] + (value * (sums[:, :1] * value - 2 * sums[:, 2:])).sum(axis=1)
        return Score.from_losses(tree, sums[0, 0], loss / self._variance)

    def accumulate_rows(self, tree: Tree, leaves: Ints, rows: Ints, weights: Floats) -> Floats:
        predictions = self._predictions[rows]
        columns = np.ones(len(rows)), (predictions**2).sum(axis=1), *predictions.T
        return sum_by_node(tree, leaves, *(weights * column for column in columns))


@dataclass(frozen=True)
class SizeScores:
    """The folds' trees from one way of growing, and their scores at 1, 2, 3... leaves."""

    trees: list[NestedTrees]
    by_fold: Floats
    decisions: Floats | None  # the share of a fixed class's errors, or cost, that each size saves
    shares: Floats  # of the table's weight, in each fold's held-out rows
    smoothing: float
    max_leaves: int | None

    @classmethod
    def from_folds(
        cls,
        trees: list[NestedTrees],
        held_out: list[Ints],
        scorer: Scorer,
        smoothings: tuple[float, ...],
        row_weight: float,
        max_leaves: int | None,
    ) -> SizeScores:
        """Score every size, with the smoothing that does best."""
        n_sizes = max(*(fold_trees.tree.n_leaves for fold_trees in trees), 2)
        shares = np.array([scorer.weights[rows].sum() for rows in held_out])
        sums = [
            sum_rows(scorer, fold_trees.tree, rows)
            for fold_trees, rows in zip(trees, held_out, strict=True)
        ]
        scores_decisions, options = isinstance(scorer, BrierSkillScorer) and not max_leaves, []
        for smoothing in smoothings:
            smoothed = [fold_trees.smooth_values(smoothing, row_weight) for fold_trees in trees]
            scores = [
                _score_sizes(*fold, scorer, n_sizes) for fold in zip(smoothed, sums, strict=True)
            ]
            by_fold = np.array(scores) / shares[:, None]
            decisions = (
                _score_decisions(smoothed, sums, scorer.table, n_sizes)
                if scores_decisions
                else None
            )
            options.append(
                cls(smoothed, by_fold, decisions, shares / shares.sum(), smoothing, max_leaves)
            )
        return max(options, key=lambda option: option.compute_penalized_scores().max())

    @property
    def scores(self) -> Floats:
        return np.asarray(self.shares @ self.by_fold)

    def compute_penalized_scores(self) -> Floats:
        """Return the scores of the allowed sizes, less a penalty for their leaves.

        Decisions count for half, so that few leaves are spent on refining probabilities alone.
        """
        scores = self.scores[: self.max_leaves]
        penalty = min(
            PENALTY_PER_SIZE_DOUBLING, RELATIVE_DOUBLING_PENALTY * max(scores.max(), 0.01)
        )
        penalty = REQUESTED_SIZE_PENALTY if self.max_leaves else penalty
        leaves = np.arange(1, len(scores) + 1)
        if self.trees[
            0
        ].tree.is_surrogate:  # a model's predictions have no noise, so all scores are high
            return np.asarray(scores - penalty * np.log2(leaves))
        penalized = penalize_size(scores, leaves, penalty)
        return penalized if self.decisions is None else penalized + (self.decisions - scores) / 2

    @property
    def best_size(self) -> int:
        penalized = self.compute_penalized_scores()
        if (
            self.max_leaves
            and penalized[-1] >= penalized.max() - self.standard_errors[penalized.argmax()] / 2
        ):
            return self.max_leaves
        temperature = SIZE_TEMPERATURE * compute_noise_fraction(self.scores)
        if self.max_leaves or temperature <= SCORE_TOLERANCE:
            return 1 + int(np.argmax(penalized >= penalized.max() - SCORE_TOLERANCE))
        edges = np.log(np.arange(len(penalized) + 1) + 0.5)
        return 1 + choose_average_range(penalized, edges, temperature)

    @property
    def standard_errors(self) -> Floats:
        variances = self.shares @ (self.by_fold - self.scores) ** 2
        return np.asarray(np.sqrt(variances / max(len(self.shares) - 1, 1)))

    def make_curve(self, final: NestedTrees, n_leaves: int, scorer: Scorer) -> PruningCurve:
        """Return the final tree's curve. No penalty gives its sizes, so `alpha` is NaN."""
        max_size = final.tree.n_leaves
        spaced_sizes = (
            np.geomspace(min(N_CONSECUTIVE_SIZES, max_size), max_size, N_SPACED_SIZES)
            .round()
            .astype(int)
        )
        leaves = np.unique([*range(1, min(N_CONSECUTIVE_SIZES, max_size)), *spaced_sizes, n_leaves])
        training = _score_sizes(final, sum_training_rows(scorer, final.tree), scorer, max_size)[
            leaves - 1
        ]
        in_folds = np.minimum(leaves, len(self.scores)) - 1
        return PruningCurve(
            metric=scorer.metric,
            leaves=tuple(leaves.tolist()),
            alpha=(math.nan,) * len(leaves),
            training=tuple(training.tolist()),
            validation=tuple(self.scores[in_folds].tolist()),
            validation_error=tuple(self.standard_errors[in_folds].tolist()),
            chosen=int(leaves.searchsorted(n_leaves)),
        )


def score_teacher(table: Table, held_out: list[Ints], predictions: list[Floats]) -> float:
    """Return the R², or Brier skill, of each fold's teacher on its held-out rows."""
    rows, predicted = np.concatenate(held_out), np.concatenate(predictions)
    weights = table.row_weights / table.row_weights.max()
    if table.schema.target.is_regression:
        unit = np.abs(table.y).max() or 1.0
        y = table.y / unit
        errors = (y[rows] - predicted[:, 0] / unit) ** 2
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    else:
        errors = 1 - 2 * predicted[np.arange(len(rows)), table.y[rows]] + (predicted**2).sum(axis=1)
        variance = 1 - ((np.bincount(table.y, weights) / weights.sum()) ** 2).sum()
    return float(1 - np.average(errors, weights=weights[rows]) / (variance or 1.0))


def _score_decisions(
    trees: list[NestedTrees], sums: list[Floats], table: Table, n_sizes: int
) -> Floats:
    scorer, held_out = (
        trees[0].tree.objective.make_scorer(table),
        sum(fold_trees[0].sum() for fold_trees in sums),
    )
    by_fold = [_score_sizes(*fold, scorer, n_sizes) for fold in zip(trees, sums, strict=True)]
    scores = np.asarray(sum(by_fold) / held_out)
    if table.schema.target.costs:
        return scores
    commonest = np.bincount(table.y, scorer.weights).max()
    return np.asarray((scores - commonest) / max(1 - commonest, SCORE_TOLERANCE))


def _score_sizes(nested: NestedTrees, sums: Floats, scorer: Scorer, n_sizes: int) -> Floats:
    score = scorer.score(nested.tree, constrain_values(nested.tree, for_pruning=True).value, sums)
    return nested.accumulate_gains(*score, n_sizes)
