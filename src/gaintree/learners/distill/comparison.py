"""Growing a table's trees directly and by distillation, and validating both."""

import math
import time
from contextlib import suppress

import numpy as np

from gaintree._util.progress import Progress
from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Ints
from gaintree.learners.cart.learner import CartLearner
from gaintree.learners.distill.boosting import bin_columns
from gaintree.learners.distill.scoring import FidelityScorer, SizeScores, score_teacher
from gaintree.learners.distill.student import grow_student
from gaintree.learners.distill.synthetic import MixedRows
from gaintree.learners.distill.teachers import Teacher, fit_boosted_teachers
from gaintree.learners.params import AutoParams
from gaintree.model.sizes import NestedTrees
from gaintree.prune.folds import Fold
from gaintree.table import Table
from gaintree.tree import Tree

DISTILLED_SMOOTHINGS = (4.0, 32.0, 256.0)  # prior strength of the teacher's mean, in rows
# The student may trail by this fraction of the plain tree's error: its final teacher is stronger.
STUDENT_TOLERANCE = 0.1
# A plain tree of this many leaves is limited by its rows, and a student seldom matches it. The
# student then has no tolerance, and is tried on one fold before the other teachers are fitted.
MIN_SCREENED_LEAVES = 500
FINAL_ROW_MULTIPLIER = 3  # times those of a fold's student
MAX_SEARCHED_LEAVES = 64  # in a larger tree, the order of the splits matters little
MAX_LEAVES = 2**14
TEACHER_TIME_FRACTION = 0.4  # of the time that is left; the rest is for their students


class DistillationSearch:
    """`select_best` and `fit_surrogate` return the folds' scored trees, and the tree of all
    rows.
    """

    ceiling: float | None = None  # the teacher's own score

    def __init__(
        self,
        params: AutoParams,
        cart: CartLearner,
        table: Table,
        folds: list[Fold],
        generator: np.random.Generator,
        progress: Progress,
    ) -> None:
        seconds = math.inf if params.time_limit is None else params.time_limit
        self._deadline, self._max_leaves = time.monotonic() + seconds, params.max_leaf_nodes
        self._cart, self._folds, self._generator, self._progress = cart, folds, generator, progress
        self._table, self._pooled = table, cart.make_training_data(table).table
        self._bins = bin_columns(self._pooled)
        self._search = cart.make_size_search(table, cart.compute_row_weight(table))
        self.scorer, self.held_out = self._search.scorer, [fold.test for fold in folds]

    def select_best(self) -> tuple[SizeScores, NestedTrees]:
        """Grow the plain tree first, so that there is a result if the time runs out."""
        grow = self._cart.make_grower(self._table)
        trees = [self._nest_plain_tree(grow(fold.train)) for fold in self._folds]
        plain_scores = self._validate_sizes(trees, self._search.smoothings)
        final = self._nest_plain_tree(self._cart.round_tree(grow(None), self._table))
        is_large = plain_scores.best_size >= MIN_SCREENED_LEAVES
        with suppress(TimeoutError):
            self._progress.advance(0, "Boosting")
            if is_large and not self._screen_student(trees[0]):
                return plain_scores, final
            *teachers, final_teacher = self._fit_teachers(self._folds)
            self._progress.advance(1, "Teaching")
            pairs = list(zip(teachers, self._folds, strict=True))
            trees = [self._grow_student(teacher, fold.train) for teacher, fold in pairs]
            student_scores = self._validate_sizes(trees, DISTILLED_SMOOTHINGS)
            predictions = [
                teacher(MixedRows.from_real_rows(self._table, fold.test)) for teacher, fold in pairs
            ]
            self.ceiling = score_teacher(self._table, self.held_out, predictions)
            best = plain_scores.compute_penalized_scores().max()
            tolerance = 0 if is_large else STUDENT_TOLERANCE * (1 - best)
            if student_scores.compute_penalized_scores().max() > best - tolerance:
                return student_scores, self._grow_final_student(final_teacher)
        return plain_scores, final

    def fit_surrogate(self, teacher: Teacher) -> tuple[SizeScores, NestedTrees]:
        """Distill a user's model. It may have seen every label, so students are scored on
        fidelity.
        """
        rows, self._deadline = np.arange(self._table.n_rows), math.inf
        self.scorer = FidelityScorer(
            self._table, teacher(MixedRows.from_real_rows(self._table, rows))
        )
        trees = [self._grow_student(teacher, fold.train) for fold in self._folds]
        return self._validate_sizes(trees, (0.0,)), self._grow_final_student(teacher)

    def _fit_teachers(self, folds: list[Fold]) -> list[Teacher]:
        seconds = TEACHER_TIME_FRACTION * self._check_remaining_time()
        seconds *= len(folds) / len(self._folds)
        n_threads = get_thread_count(self._cart.n_jobs)
        return fit_boosted_teachers(
            self._pooled, self._bins, folds, self._generator, n_threads, seconds
        )

    def _screen_student(self, plain: NestedTrees) -> bool:
        """Return whether a student beats `plain`, the first fold's tree, on that fold."""
        fold = self._folds[0]
        teacher = self._fit_teachers([fold])[0]
        student = self._grow_student(teacher, fold.train)
        predictions = teacher(MixedRows.from_real_rows(self._table, fold.test))
        self.ceiling = score_teacher(self._table, [fold.test], [predictions])
        student_scores = self._validate_sizes([student], DISTILLED_SMOOTHINGS)
        plain_scores = self._validate_sizes([plain], self._search.smoothings)
        best = plain_scores.compute_penalized_scores().max()
        return bool(student_scores.compute_penalized_scores().max() > best)

    def _nest_plain_tree(self, tree: Tree) -> NestedTrees:
        self._progress.advance()
        nested = NestedTrees.from_alphas(tree, self._search.compute_alphas(tree))
        return nested.limit_size(max(MAX_LEAVES, self._max_leaves or 0))

    def _grow_final_student(self, teacher: Teacher) -> NestedTrees:
        """Use a rollout search if the size is given and small, or else more synthetic rows."""
        rows = np.arange(self._table.n_rows)
        if 3 <= (self._max_leaves or 0) <= MAX_SEARCHED_LEAVES:
            return self._grow_student(teacher, rows, n_leaves=self._max_leaves)
        return self._grow_student(teacher, rows, row_multiplier=FINAL_ROW_MULTIPLIER)

    def _grow_student(
        self, teacher: Teacher, rows: Ints, *, n_leaves: int | None = None, row_multiplier: int = 1
    ) -> NestedTrees:
        self._check_remaining_time()
        mixed = MixedRows.sample_rows(
            self._pooled, self._bins, rows, self._generator, row_multiplier
        )
        predictions = teacher(mixed)
        self._check_remaining_time()
        student = grow_student(
            self._pooled.take(rows),
            mixed.build_table(self._pooled),
            predictions,
            self._cart,
            n_leaves,
        )
        self._progress.advance()
        return student

    def _validate_sizes(
        self, trees: list[NestedTrees], smoothings: tuple[float, ...]
    ) -> SizeScores:
        row_weight, max_leaves = self._search.row_weight, self._max_leaves
        return SizeScores.from_folds(
            trees, self.held_out[: len(trees)], self.scorer, smoothings, row_weight, max_leaves
        )

    def _check_remaining_time(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds
