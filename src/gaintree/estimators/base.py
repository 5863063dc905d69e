"""The scikit-learn protocol, shared by every estimator: fit, predict and the fitted attributes."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Bunch

from gaintree._util.lazy_types import (
    CsrMatrix,
    DataFrame,
    Picture,
)
from gaintree._util.typing import (
    Array,
    ColumnLike,
    Floats,
    Ints,
    RoleLike,
    TableLike,
)
from gaintree.errors import SettingError, import_extra, warn_user
from gaintree.estimators.deciding import DecisionMixin, ThresholdMixin
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.explaining import ExplainMixin
from gaintree.estimators.exporting import ExportMixin
from gaintree.estimators.fitted import ravel_target
from gaintree.estimators.monitoring import EvaluationMixin
from gaintree.estimators.plotting import PlotMixin
from gaintree.estimators.stability import StabilityMixin
from gaintree.evaluate.validation import fit_model
from gaintree.learners.base import Learner
from gaintree.learners.registry import get_learner_class
from gaintree.model import Model
from gaintree.schema import Category, Task
from gaintree.table import Rows, Table
from gaintree.table.build import as_column
from gaintree.table.conform import recode_categories
from gaintree.table.frames import get_label_objects
from gaintree.table.identifiers import find_identifiers
from gaintree.table.roles import ColumnRoles, RoleArguments
from gaintree.table.survival import describe_censoring
from gaintree.table.targets import read_optional_exposure
from gaintree.table.training import describe_exclusions, describe_leaks
from gaintree.tree import Tree, predict
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES
from gaintree.tree.text import to_text


@fill_docstrings
class TreeEstimator(
    ExplainMixin,
    DecisionMixin,
    PlotMixin,
    EvaluationMixin,
    StabilityMixin,
    ExportMixin,
    BaseEstimator,  # type: ignore[misc]
):
    """The base of every estimator: scikit-learn's protocol over a learner."""

    _algorithm: ClassVar[str]
    _task: ClassVar[Task] = "classification"
    _label_objects: dict[str, Any] | None = None

    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        groups: RoleLike = None,
        exposure: RoleLike = None,
        time: RoleLike = None,
    ) -> Self:
        """Fit the tree.

        A column of `X` that another argument names is not a feature. `TreeClassifier` and
        `TreeRegressor` also take a SciPy sparse matrix, or a Dask frame or array.

        Parameters
        ----------
        $X $y $sample_weight $groups $exposure $time

        Returns
        -------
        self
            The fitted estimator.
        """
        arguments = RoleArguments(
            sample_weight=sample_weight, groups=groups, exposure=exposure, time=time
        )
        if _is_dask(X):
            self._model, self._label_objects = (
                _fit_on_dask(self._make_learner(), X, y, arguments),
                None,
            )
            return self
        self._model = fit_model(*self._prepare_fit(X, y, arguments))
        self._label_objects = get_label_objects(y)
        return self

    def _prepare_fit(self, X: Any, y: Any, arguments: RoleArguments) -> tuple[Learner, Table]:
        """Return the learner and the training table, and warn of suspect columns."""
        learner = self._make_learner()
        table = learner.build_table(X, ravel_target(y), **vars(arguments))
        if table.n_unlabelled:
            warn_user(f"Left out {table.n_unlabelled:,} row(s) without a label.")
        exclusions = describe_exclusions(table.roles, "keep_features")
        for message in (
            exclusions
            + describe_censoring(table)
            + describe_leaks(table.roles, table.schema.target.name, "ignore_features")
        ):
            warn_user(message)
        if not (learner.screens_columns and table.schema.named):
            _warn_identifiers(table, learner.keep_features)
        return learner.bind_input(X, table), table

    def predict(self, X: TableLike) -> Array:
        """Predict class labels or regression values for `X`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions. Labels have the type that they had in `fit`.
        """
        predictions = self._run_prediction(predict.predict, X)
        return predictions if _is_dask(X) else self._restore_labels(predictions)

    def apply(self, X: TableLike) -> Ints:
        """Return the index of the leaf that each row reaches.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The node indices. For a row that C4.5 blends, the leaf with the largest fraction.
        """
        return self._run_prediction(predict.apply, X)

    def decision_path(self, X: TableLike) -> CsrMatrix:
        """Return the nodes on each row's path from the root to its leaf.

        Parameters
        ----------
        $X

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_samples, n_nodes)
            An indicator matrix with a 1 for each node on the path.
        """
        from scipy.sparse import csr_matrix

        tree, nodes = self.tree_, predict.apply(self.tree_, self._read_rows(X), self.n_jobs)
        starts = np.concatenate(([0], np.cumsum(tree.depth[nodes] + 1)))
        path, write_index = np.empty(starts[-1], np.int64), starts[1:] - 1
        while len(nodes):
            path[write_index] = nodes
            nodes, write_index = tree.parent[nodes[nodes > 0]], write_index[nodes > 0] - 1
        return csr_matrix((np.ones_like(path), path, starts), (len(starts) - 1, tree.n_nodes))

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The number of tests on the longest path.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        int
            The number of leaves, empty branches included.
        """
        return self.tree_.n_leaves

    def to_text(
        self,
        *,
        max_depth: int | None = None,
        max_categories: int | None = MAX_LISTED_CATEGORIES,
        numbered: bool = False,
    ) -> str:
        """Format the tree as indented text.

        Parameters
        ----------
        max_depth : int, optional
            Branches below this depth are folded.
        $max_categories
        numbered : bool, default=False
            Whether every node shows its index, as leaves always do.

        Returns
        -------
        str
            One line for each branch.
        """
        return to_text(
            self.tree_, max_depth=max_depth, max_categories=max_categories, numbered=numbered
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `gaintree.load` and the command.

        Parameters
        ----------
        path : str or path-like
            The file to write. It is replaced atomically.
        """
        from gaintree.model.write import write_model

        write_model(self._fitted, path)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X` in `fit`."""
        return len(self.tree_.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of `X` in `fit`, if they had names."""
        if not self.tree_.schema.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self.tree_.schema.names, dtype=object)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity that the tree removes."""
        return self.tree_.importances.copy()

    @property
    def pruning_curve_(self) -> DataFrame | None:
        """Training and validation score by tree size; None unless validation chose the size."""
        curve = self._fitted.pruning_curve
        return curve.to_frame() if curve else None

    def _run_prediction(
        self, predict_rows: Callable[[Tree, Rows, int | None], Array], X: Any
    ) -> Array:
        if _is_dask(X):
            from gaintree.learners.dask.shards import predict_lazily

            return cast(Array, predict_lazily(predict_rows, self.tree_, X))
        return predict_rows(self.tree_, self._read_rows(X), self.n_jobs)

    def _restore_labels(self, labels: Array) -> Array:
        if self._label_objects is None:
            return labels
        return np.fromiter(map(self._label_objects.get, labels), object, len(labels))

    def _compute_score(
        self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any
    ) -> float:
        """Score as scikit-learn's mixins do, after computing any Dask collections."""
        actual, predicted, weights = (
            np.asarray(item) if _is_dask(item) else item
            for item in (y, self._run_prediction(predict.predict, X), sample_weight)
        )
        if get_label_objects(actual):
            actual = [str(label) for label in actual]
        return metric(actual, predicted, sample_weight=weights)

    def _make_learner(self) -> Learner:
        kind = get_learner_class(self._algorithm, self._task)
        # Not `get_params`, whose look at the signature takes a fifth of a small table's fit.
        return kind(**{item.name: getattr(self, item.name) for item in fields(cast(Any, kind))})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._algorithm == "cart" and self.get_params()["lookahead"] == 1
        return tags


@fill_docstrings
class CostComplexityMixin:
    """For an estimator that takes `ccp_alpha`."""

    _make_learner: Callable[[], Any]

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ColumnLike, sample_weight: RoleLike = None
    ) -> Any:
        """Compute the steps by which cost-complexity pruning reduces the unpruned tree.

        The estimator itself is not fitted.

        Parameters
        ----------
        $X $y $sample_weight

        Returns
        -------
        sklearn.utils.Bunch
            `ccp_alphas`, rising from 0, and `impurities`: the leaves' total after each step.
        """
        from gaintree.prune.cost_complexity import compute_pruning_path

        learner = replace(
            self._make_learner(), ccp_alpha=0.0
        )  # as the trees of its alphas will grow
        grow = learner.make_grower(
            learner.preprocess_table(learner.build_table(X, ravel_target(y), sample_weight))
        )
        ccp_alphas, impurities = compute_pruning_path(grow(None))
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)


@fill_docstrings
class Classifier(ClassifierMixin, TreeEstimator, ThresholdMixin):  # type: ignore[misc]
    """The base of every classifier."""

    def predict_proba(self, X: TableLike) -> Floats:
        """Predict class probabilities for `X`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._run_prediction(predict.predict_values, X)

    def predict_log_proba(self, X: TableLike) -> Floats:
        """Predict the natural logarithms of the class probabilities for `X`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def plot_roc(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        *,
        pos_label: Category | None = None,
    ) -> Picture:
        """Plot the ROC curve, with AUC and KS.

        Parameters
        ----------
        $X $y $sample_weight $pos_label

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.charts import plot_roc

        return plot_roc(self._build_outcome(X, y, sample_weight, None, pos_label))

    def score(self, X: TableLike, y: ColumnLike, sample_weight: RoleLike = None) -> float:
        """Return the accuracy on labelled rows.

        Parameters
        ----------
        $X $y
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
            The weighted fraction of the rows whose class is predicted.
        """
        actual = None if any(map(_is_dask, (X, y, sample_weight))) else self._encode_classes(y)
        if actual is None:  # scikit-learn validates the labels, at five times the cost of `predict`
            return self._compute_score(accuracy_score, X, y, sample_weight)
        predicted = predict.predict_class_indices(self.tree_, self._read_rows(X), self.n_jobs)
        if sample_weight is not None or len(actual) != len(predicted):
            return float(accuracy_score(actual, predicted, sample_weight=sample_weight))
        return float(np.count_nonzero(actual == predicted) / len(actual))

    def _encode_classes(self, y: Any) -> Ints | None:
        """Return each label's class index, or None unless `y` is one column of known classes."""
        shape: tuple[int, ...] = getattr(y, "shape", ())
        if len(shape) != 1 or not shape[0]:
            return None
        labels = as_column(y, "y", as_category=True)
        indices = recode_categories(labels, self.tree_.schema.target.classes).data
        return indices if indices.min() >= 0 else None

    @property
    def classes_(self) -> Array:
        """The classes seen in training, sorted."""
        return self._restore_labels(self.tree_.schema.target.labels)

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)


@fill_docstrings
class Regressor(RegressorMixin, TreeEstimator):  # type: ignore[misc]
    """A tree whose leaves predict numbers."""

    _task = "regression"

    def predict_interval(
        self, X: TableLike, level: float = 0.9, *, exposure: RoleLike = None
    ) -> Floats:
        """Predict a range that holds each row's target, calibrated on held-out rows.

        Parameters
        ----------
        $X
        level : float, default=0.9
            The fraction of new targets that the ranges hold. If too few rows were held out for
            it, the ranges are unbounded and a warning says so.
        exposure : array-like of shape (n_samples,) or str, optional
            For a tree of rates: each row's exposure, or its column in `X`. By default the
            column of that name in training. Without one, the ranges hold over all exposures.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The low and the high end, in the units of `predict`.
        """
        rows = self._read_rows(X)
        amounts = read_optional_exposure(X, self.tree_.schema.target, exposure)
        return self._fitted.predict_intervals(rows, level, amounts)

    def score(
        self, X: TableLike, y: ColumnLike, sample_weight: RoleLike = None, exposure: RoleLike = None
    ) -> float:
        """Return the coefficient of determination on labelled rows.

        Parameters
        ----------
        $X $y
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        $exposure

        Returns
        -------
        float
            R² of the target or, for a tree fitted with exposure, of its rate.
        """
        if not self.tree_.schema.target.exposure:
            return self._compute_score(r2_score, X, y, sample_weight)
        table = self._read_table(X, y, sample_weight, exposure)
        rates = predict.predict(self.tree_, table, self.n_jobs)
        return float(r2_score(table.y, rates, sample_weight=table.weights))


def _is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def _fit_on_dask(learner: Learner, X: Any, y: Any, arguments: RoleArguments) -> Model:
    sample_weight = arguments.sample_weight
    for name, argument in vars(arguments).items():
        if argument is not None and name != "sample_weight":
            raise SettingError(
                f"{name} is not supported for Dask input. Leave it out, or call X.compute()."
            )
    import_extra("dask.distributed", "dask")
    from gaintree.learners.dask import learner as distributed

    cart = distributed.validate_dask_params(learner)
    model = distributed.fit_shards(cart, distributed.make_shards(cart, X, y, sample_weight))
    return replace(model, roles=ColumnRoles(weight=None if sample_weight is None else ""))


def _warn_identifiers(table: Table, keep_features: Any) -> None:
    features = set(find_identifiers(table)) - set(
        map(table.schema.find_position, [] if keep_features is None else keep_features)
    )
    if names := [repr(table.schema.names[feature]) for feature in sorted(features)]:
        warn_user(
            f"These columns look like identifiers: {', '.join(names)}. A tree learns nothing about "
            "new rows from them. Drop them from X; if one repeats, pass it to fit as groups."
        )
