"""The teacher: gradient boosting of oblivious trees with random thresholds, stopped early.

It starts with shallow trees, which suit small and noisy tables, and continues with deeper ones
while the validation loss falls. Random thresholds make its predictions smooth.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart.training_data import find_power_of_two_scale
from gaintree.learners.distill import _oblivious
from gaintree.learners.distill._oblivious import N_GROUPS
from gaintree.schema import Column
from gaintree.table import Table, Values

DEPTHS = (2, 6)
LEARNING_RATE = 0.12
RIDGE = 5.0  # L2 regularization of each leaf's step, in rows
MAX_ROUNDS = 400  # at each depth
ROUNDS_PER_CHECK, N_CHECKS_NO_CHANGE = 8, 3  # for early stopping
MIN_RELATIVE_IMPROVEMENT = 0.0005  # as a fraction of the initial loss
ROW_SUBSAMPLE, MAX_ROWS = 0.7, 6000  # of each tree
COLUMN_SUBSAMPLE, MAX_COLUMNS = 0.8, 64  # of each tree
N_THRESHOLDS = 10  # that a tree may choose among in a column, on average
TYPICAL_HESSIAN = 0.2  # of one row's log loss
MAX_DIRECTIONS = 3  # splits are chosen on this many random mixtures of the classes' errors
MISSING_BIN = 255


class ObliviousTree(NamedTuple):
    features: Ints
    sides: Array
    values: Floats


def bin_columns(table: Table) -> Array:
    """A row of bins for each column: quantiles, or categories from the commonest down."""
    return np.array([_bin_column(c, table.column(j)) for j, c in enumerate(table.schema.columns)])


def _bin_column(column: Column, values: Values) -> Array:
    has_value = ~values.is_missing()
    non_missing, bins = values.data[has_value], np.full(len(has_value), MISSING_BIN, np.uint8)
    if column.is_unordered:
        ranks = np.argsort(np.argsort(-np.bincount(non_missing), kind="stable"))
        bins[has_value] = np.minimum(ranks[non_missing], MISSING_BIN - 1)
    elif len(non_missing):
        ordered = np.sort(non_missing)
        edges = np.unique(ordered)
        if len(edges) > MISSING_BIN:
            edges = np.unique(ordered[np.arange(MISSING_BIN) * len(non_missing) // MISSING_BIN])
        bins[has_value] = edges.searchsorted(non_missing, side="right") - 1
    return bins


class Booster:
    """Fits the `train` rows of `table`, whose cells are in `bins`, with early stopping."""

    def __init__(
        self,
        table: Table,
        bins: Array,
        train: Ints,
        validation_rows: Ints,
        generator: np.random.Generator,
    ) -> None:
        self._bins, self._train, self._validation_rows = bins, train, validation_rows
        self._generator = generator
        self._is_category = np.array([column.is_unordered for column in table.schema.columns])
        self._n_bins = np.where(bins == MISSING_BIN, 0, bins).max(axis=1) + 1.0
        self._n_classes = len(table.schema.target.classes)
        self._weights = table.row_weights / table.row_weights.max()
        self._weights /= self._weights.mean()
        self._unit = (
            1.0 if self._n_classes else find_power_of_two_scale(table.y)
        )  # so that no square overflows
        self._y = table.y[:, None] / self._unit
        if self._n_classes not in (0, 2):  # two classes need only the second's probability
            self._y = np.equal.outer(table.y, np.arange(self._n_classes)).astype(np.float64)
        start = (self._weights[train] @ self._y[train]) / self._weights[train].sum()
        if self._n_classes:
            start = np.clip(start, 0.5 / len(train), 1 - 0.5 / (len(train) + 1))
            start = np.log(start / (1 - start) if self._n_classes == 2 else start)
        self._start = start
        self._trees: list[ObliviousTree] = []

    def fit(self, is_timed_out: Callable[[], bool]) -> Booster:
        scores = np.tile(self._start, (len(self._y), 1))
        best_loss = initial_loss = self._compute_validation_loss(scores)
        for depth in DEPTHS:
            trial_scores, trees, n_checks_no_change = scores.copy(), [], 0
            for _ in range(MAX_ROUNDS // ROUNDS_PER_CHECK):
                if n_checks_no_change == N_CHECKS_NO_CHANGE or is_timed_out():
                    break
                trees += [self._add_tree(trial_scores, depth) for _ in range(ROUNDS_PER_CHECK)]
                loss = self._compute_validation_loss(trial_scores)
                n_checks_no_change = (
                    0
                    if loss < best_loss - MIN_RELATIVE_IMPROVEMENT * initial_loss
                    else n_checks_no_change + 1
                )
                if loss < best_loss:
                    best_loss, scores = loss, trial_scores.copy()
                    self._trees, trees = self._trees + trees, []
        return self

    def predict_values(self, bins: Array) -> Floats:
        """Predict the class probabilities, or the number, for each row."""
        scores, leaves = np.tile(self._start, (bins.shape[1], 1)), np.empty(bins.shape[1], np.uint8)
        for features, sides, values in self._trees:
            _oblivious.find_leaves(bins, features, sides, leaves)
            _oblivious.add_values(leaves, values, scores)
        predictions = self._apply_inverse_link(scores)
        return (
            np.hstack((1 - predictions, predictions))
            if self._n_classes == 2
            else predictions * self._unit
        )

    def _add_tree(self, scores: Floats, depth: int) -> ObliviousTree:
        """Fit one more tree to the residuals of a sample of the rows, and add it to `scores`."""
        generator, train = self._generator, self._train
        rows = train[generator.random(len(train)) < min(ROW_SUBSAMPLE, MAX_ROWS / len(train))]
        predicted, weights = self._apply_inverse_link(scores[rows]), self._weights[rows, None]
        errors, hessians = (self._y[rows] - predicted) * weights, weights
        ridge = RIDGE
        if self._n_classes:
            hessians, ridge = (
                weights * predicted * (1 - predicted),
                RIDGE * TYPICAL_HESSIAN / self._y.shape[1],
            )
        width = errors.shape[1]
        mixed = (
            errors @ generator.normal(size=(width, MAX_DIRECTIONS))
            if width > MAX_DIRECTIONS
            else errors
        )
        features, sides = np.empty(depth, np.int64), np.empty((depth, 256), np.uint8)
        columns, groups = self._draw_groups()
        sums = np.hstack((weights, mixed))
        _oblivious.choose_levels(self._bins, rows, sums, columns, groups, RIDGE, features, sides)

        leaves, totals = np.empty(len(scores), np.uint8), np.zeros((1 << depth, 2 * width))
        _oblivious.find_leaves(self._bins, features, sides, leaves)
        _oblivious.add_by_leaf(leaves, rows, np.hstack((errors, hessians)), totals)
        values = LEARNING_RATE * totals[:, :width] / (totals[:, width:] + ridge)  # Newton's step
        _oblivious.add_values(leaves, values, scores)
        return ObliviousTree(features, sides, values)

    def _draw_groups(self) -> tuple[Ints, Array]:
        """Draw some columns, and random groups of their bins: ranges, or sets of categories."""
        generator, n_columns = self._generator, len(self._bins)
        columns = generator.permutation(n_columns)[
            : min(max(round(COLUMN_SUBSAMPLE * n_columns), 4), MAX_COLUMNS)
        ]
        uniforms = generator.random((len(columns), 256), np.float32)
        ranges = np.cumsum(
            uniforms < N_THRESHOLDS / self._n_bins[columns, None], axis=1, dtype=np.uint8
        )
        ranges = np.minimum(ranges, N_GROUPS - 3) + 1
        ranges[:, MISSING_BIN] = (uniforms[:, MISSING_BIN] < 0.5) * (N_GROUPS - 1)
        sets = (uniforms * N_GROUPS).astype(np.uint8)
        return columns, np.where(self._is_category[columns, None], sets, ranges)

    def _apply_inverse_link(self, scores: Floats) -> Floats:
        if not self._n_classes:
            return scores
        if self._n_classes == 2:
            return np.asarray(0.5 + np.tanh(scores / 2) / 2)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _compute_validation_loss(self, scores: Floats) -> float:
        errors = self._y[self._validation_rows] - self._apply_inverse_link(
            scores[self._validation_rows]
        )
        return float((self._weights[self._validation_rows, None] * errors**2).sum())
