"""The best tree of each size: a teacher's student, unless an ordinary tree validates better."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from gaintree._util.progress import Progress
from gaintree._util.typing import Floats, Ints
from gaintree.errors import SettingError
from gaintree.learners.base import Learner
from gaintree.learners.cart.learner import CartClassifier, CartLearner, CartRegressor
from gaintree.learners.distill.comparison import DistillationSearch
from gaintree.learners.distill.teachers import UserTeacher
from gaintree.learners.params import AutoClassifierParams, AutoParams
from gaintree.learners.pipeline import SMALL_TABLE_ROWS
from gaintree.model import Model
from gaintree.model.sizes import NestedTrees, Sizes
from gaintree.prune.folds import make_folds
from gaintree.schema import Task
from gaintree.splitting.candidates import SplitCandidates
from gaintree.table import Table
from gaintree.tree import Node, Test
from gaintree.tree.edit import drop_untested_categories
from gaintree.tree.intervals import Calibration, calibrate_intervals

ENOUGH_PREDICTIONS = (
    200_000  # rows × classes, over the folds; a larger table takes as few as two folds
)
MIN_SIZES_KEPT = 128


@dataclass(kw_only=True, eq=False)
class AutoRegressor(AutoParams, Learner):
    """The distillation learner for regression, and the base class of `AutoClassifier`."""

    algorithm = "auto"
    task: ClassVar[Task] = "regression"

    @property
    def screens_columns(self) -> bool:
        """A tree that imitates the user's model must see the columns that the model sees."""
        return self.teacher is None

    def bind_input(self, X: Any, table: Table) -> Self:
        if self.teacher is None:
            return self
        return replace(self, teacher=UserTeacher(self.teacher, X, table))

    def fit_preprocessed(self, table: Table) -> Model:
        if not isinstance(self.teacher, UserTeacher | None):
            raise SettingError("A teacher is only for fit. Fit first, and then edit that model.")
        if table.n_rows < SMALL_TABLE_ROWS and self.teacher is None:
            plain = replace(
                self._make_cart_learner(), max_leaf_nodes=self.max_leaf_nodes
            ).fit_preprocessed(table)
            return replace(plain, algorithm=self.algorithm, settings=dict(vars(self)))
        generator = self.make_generator()
        folds, fold_metadata = make_folds(table, self.cv, generator)
        if fold_metadata.kind == "random":
            n_predictions = table.n_rows * max(table.schema.target.width - 1, 1)
            folds = folds[: max(round(ENOUGH_PREDICTIONS / n_predictions), 2)]
        if not folds:
            raise SettingError(
                f"cv={self.cv!r} produced no validation folds for {table.n_rows} row(s)."
            )
        with Progress("Growing", 2 * len(folds) + 3, verbose=self.verbose) as progress:
            search = DistillationSearch(
                self, self._make_cart_learner(), table, folds, generator, progress
            )
            validated, final = (
                search.select_best()
                if self.teacher is None
                else search.fit_surrogate(self.teacher.predict)
            )
        n_leaves = min(validated.best_size, final.tree.n_leaves)
        final = _select_saved_sizes(
            final.smooth_values(validated.smoothing, self.compute_row_weight(table)), n_leaves
        )
        curve = validated.make_curve(final, n_leaves, search.scorer)

        def calibrate_size(size: int) -> Calibration:
            if not table.schema.target.is_regression:
                return ()
            trees = (item.get_tree(size) for item in validated.trees)
            return calibrate_intervals(zip(trees, search.held_out, strict=True), table)

        doublings = range((final.tree.n_leaves - 1).bit_length() + 1)
        by_size = (calibrate_size(2**power) for power in doublings)
        model = self.make_model(
            final.get_tree(n_leaves),
            pruning_curve=replace(curve, ceiling=search.ceiling),
            folds=replace(fold_metadata, count=len(folds)),
            error_quantiles=calibrate_size(n_leaves),
            sizes=Sizes(final, error_quantiles=tuple(filter(None, by_size))),
        )
        return replace(model, settings={**model.settings, "teacher": None})

    def find_candidates(
        self, table: Table, node: Node, rows: Ints, shares: Floats
    ) -> SplitCandidates:
        """The candidates on real rows. A student grew on a teacher's answers, so it may differ."""
        return self._make_cart_learner().find_candidates(table, node, rows, shares)

    def _make_cart_learner(self) -> CartLearner:
        """The ordinary learner with these settings, but no limit on its leaves."""
        learner_class = CartRegressor if self.task == "regression" else CartClassifier
        names = {item.name for item in fields(learner_class)}
        shared = {name: value for name, value in vars(self).items() if name in names}
        return replace(learner_class(**shared), max_leaf_nodes=None, verbose=False)


@dataclass(kw_only=True, eq=False)
class AutoClassifier(AutoClassifierParams, AutoRegressor):
    task = "classification"


def _select_saved_sizes(trees: NestedTrees, n_leaves: int) -> NestedTrees:
    """Return the sizes to save. They list no rare text, such as names, unless the model does."""
    tree, columns = trees.tree, trees.tree.schema.columns
    by_value = tree.test == Test.CATEGORY
    is_private = np.array([bool(column.rare) for column in columns])
    is_private[tree.feature[by_value & (trees.min_leaves <= n_leaves)]] = False
    trees = trees.remove_splits(by_value & is_private[tree.feature])
    trees = trees.limit_size(max(2 * n_leaves, MIN_SIZES_KEPT))
    return replace(trees, tree=drop_untested_categories(trees.tree))
