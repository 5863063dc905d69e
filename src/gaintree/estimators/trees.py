"""The public estimators. `learners.params` declares their parameters."""

import os
from copy import copy
from typing import Self, cast

from gaintree._util.forks import check_polars_usable
from gaintree._util.lazy_types import (
    DataFrame,
)
from gaintree._util.typing import ColumnLike, FoldsLike, RoleLike, TableLike
from gaintree.errors import SettingError
from gaintree.estimators.base import Classifier, CostComplexityMixin, Regressor, TreeEstimator
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.survival import SurvivalTree
from gaintree.learners.param_validation import FOLDS
from gaintree.learners.params import (
    AutoClassifierParams,
    AutoParams,
    C45Params,
    CartClassifierParams,
    CartParams,
    ID3Params,
    OptimalParams,
)
from gaintree.learners.registry import restore_learner
from gaintree.model.read import read_model
from gaintree.table.roles import RoleArguments


@fill_docstrings
class TreeClassifier(CartClassifierParams, CostComplexityMixin, Classifier):
    """A binary classification tree whose thresholds are exact.

    By default its size is chosen by cross-validation. Splits on categories are searched
    exactly for two classes, and for more classes up to 12 categories.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $classes_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("penguins")
    >>> X, y = table[:, :-1], table[:, -1]
    >>> model = gt.TreeClassifier().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    _algorithm = "cart"


@fill_docstrings
class TreeRegressor(CartParams, CostComplexityMixin, Regressor):
    """A binary regression tree whose thresholds are exact.

    By default its size is chosen by cross-validation.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("iris")
    >>> X, y = table[:, 1:], table[:, 0]
    >>> model = gt.TreeRegressor().fit(X, y)
    >>> model.score(X, y) > 0.6
    True
    """

    _algorithm = "cart"


@fill_docstrings
class ID3Classifier(ID3Params, CostComplexityMixin, Classifier):
    """The textbook ID3: a branch per category, and the highest gain until none is left.

    Numbers get exact threshold splits, and a missing value is one more value.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $classes_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("weather")
    >>> X, y = table[:, :-1], table[:, -1]
    >>> model = gt.ID3Classifier().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    _algorithm = "id3"


@fill_docstrings
class C45Classifier(C45Params, CostComplexityMixin, Classifier):
    """C4.5: gain ratio, fractional rows for missing values, and error-based pruning.

    With `min_gap=1e-5` it grows the trees of Weka's J48.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $classes_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("weather")
    >>> X, y = table[:, :-1], table[:, -1]
    >>> model = gt.C45Classifier().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    _algorithm = "c45"


class AutoTree(TreeEstimator):
    """The base of the two distilled trees."""

    _algorithm = "auto"

    def with_size(self, n_leaves: int) -> Self:
        """Return a copy with another number of leaves, without fitting again.

        Parameters
        ----------
        n_leaves : int
            The number of leaves. `pruning_curve_` has the score of each size.

        Returns
        -------
        estimator
            A fitted estimator of the same class.
        """
        resized = copy(self).set_params(max_leaf_nodes=n_leaves)
        resized._make_learner()  # checks the size
        resized._model = self._fitted.with_size(n_leaves)
        return cast(Self, resized)

    @property
    def teacher_score_(self) -> float | None:
        """The boosted teacher's validation score, which is about the most that a tree could get."""
        curve = self._fitted.pruning_curve
        return curve.ceiling if curve else None

    @property
    def fidelity_(self) -> float | None:
        """With your own `teacher`: the tree's R² against its answers, on held-out rows."""
        curve = self._fitted.pruning_curve
        return curve.validation[curve.chosen] if curve and self.tree_.is_surrogate else None


@fill_docstrings
class AutoTreeClassifier(AutoClassifierParams, Classifier, AutoTree):
    """A classification tree distilled from a stronger model, the teacher.

    One fit finds the best tree of each size. The result is an ordinary binary tree whose
    counts are of real rows.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $classes_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_
    teacher_score_ : float or None
        The validation score of the boosted teacher.
    fidelity_ : float or None
        With your own `teacher`: the tree's R² against its predictions, on held-out rows.

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("penguins")
    >>> X, y = table[:, :-1], table[:, -1]
    >>> model = gt.AutoTreeClassifier(max_leaf_nodes=6).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """


@fill_docstrings
class AutoTreeRegressor(AutoParams, Regressor, AutoTree):
    """A regression tree distilled from a stronger model, the teacher.

    One fit finds the best tree of each size. The result is an ordinary binary tree whose
    counts are of real rows.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_
    teacher_score_ : float or None
        The validation score of the boosted teacher.
    fidelity_ : float or None
        With your own `teacher`: the tree's R² against its predictions, on held-out rows.

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("iris")
    >>> X, y = table[:, 1:], table[:, 0]
    >>> model = gt.AutoTreeRegressor(max_leaf_nodes=6).fit(X, y)
    >>> model.score(X, y) > 0.6
    True
    """


@fill_docstrings
class OptimalTreeClassifier(OptimalParams, Classifier):
    """The binary tree with the fewest weighted training errors, and then the fewest leaves.

    The search covers every exact threshold and both sides for missing values. Each level of
    `max_depth` multiplies its time by a hundred or more.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $classes_ $feature_importances_ $n_features_in_ $feature_names_in_
    optimal_ : bool
        Whether the search finished, which proves that there is no better tree.

    Examples
    --------
    >>> import gaintree as gt
    >>> table = gt.example_table("penguins")
    >>> X, y = table[:, :-1], table[:, -1]
    >>> model = gt.OptimalTreeClassifier(max_depth=2).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    _algorithm = "optimal"

    @property
    def optimal_(self) -> bool:
        """Whether the search finished, which proves that there is no better tree."""
        return bool(self._fitted.optimal)


def cross_validate(
    estimator: TreeEstimator,
    X: TableLike,
    y: ColumnLike,
    *,
    cv: FoldsLike | None = None,
    **fit_params: RoleLike,
) -> DataFrame:
    """Score an estimator on rows that it did not learn from, as `gaintree fit` does.

    Each fold repeats the whole fit. The folds keep groups and copies of a row together, and score
    on later rows where there is a time. The estimator itself is not fitted.

    Parameters
    ----------
    estimator : gaintree estimator
        Any of gaintree's trees.
    X : frame or array-like of shape (n_samples, n_features)
        The rows, as for `fit`.
    y : array-like of shape (n_samples,)
        The target of each row.
    cv : int, splitter or list of (train, test) rows, optional
        The folds. By default the estimator's own `cv`, or 5.
    **fit_params
        `sample_weight`, `groups`, `exposure` and `time`, as for `fit`.

    Returns
    -------
    polars.DataFrame
        The columns of `evaluate`, and the `fold_kind` and `fold_column`. If groups or a time were
        inferred from the data, `value` is the score on new groups or later rows, and
        `optimistic_value` that on random folds.
    """
    from gaintree.evaluate import validation

    check_polars_usable()
    if not isinstance(estimator, TreeEstimator):
        raise SettingError(
            f"estimator must be one of gaintree's trees, not {type(estimator).__name__}."
        )
    cv = getattr(estimator, "cv", 5) if cv is None else cv
    if not FOLDS.test(cv):
        raise SettingError(f"cv must be {FOLDS.description}, not {cv!r}.")
    learner, table = estimator._prepare_fit(X, y, RoleArguments(**fit_params))
    evaluation = validation.cross_validate(learner.fit(table), table, cv).evaluation
    assert evaluation is not None
    return evaluation.to_frame()


def load(path: str | os.PathLike[str]) -> TreeEstimator:
    """Load a model that `save` or `gaintree fit -o` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    GaintreeError
        If the file is damaged, or comes from a newer release.
    """
    model = read_model(path)
    classifiers = TreeClassifier, ID3Classifier, C45Classifier, AutoTreeClassifier
    kinds: dict[str, type[TreeEstimator]]
    kinds = {kind._algorithm: kind for kind in (*classifiers, OptimalTreeClassifier)}
    if model.tree.schema.target.is_regression:
        kinds = {"cart": TreeRegressor, "auto": AutoTreeRegressor, "survival": SurvivalTree}
    kind = kinds[model.algorithm]
    estimator: TreeEstimator = kind(**vars(restore_learner(model)))
    estimator._model = model
    return estimator
