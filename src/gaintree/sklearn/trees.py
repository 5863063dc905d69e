"""The two classes. Each is scikit-learn's own, with only the growing of `tree_` replaced."""

from dataclasses import replace
from functools import cache
from inspect import signature
from typing import Any, ClassVar

import numpy as np
import sklearn.tree
from sklearn.base import _fit_context, clone, is_classifier
from sklearn.utils import Bunch, assert_all_finite, check_random_state
from sklearn.utils.validation import check_is_fitted

from gaintree._util.lazy_types import (
    BinaryTreeEstimator,
)
from gaintree._util.typing import Array
from gaintree.errors import SettingError
from gaintree.export.sklearn.nodes import (
    Template,
    convert_tree,
    get_numeric_template,
    report_incompatibility,
)
from gaintree.learners.cart.learner import CartClassifier, CartLearner, CartRegressor
from gaintree.learners.param_validation import resolve_feature_count, resolve_row_count
from gaintree.model import Model
from gaintree.prune.cost_complexity import compute_pruning_path, prune_cost_complexity
from gaintree.schema import Target
from gaintree.sklearn import categorical, inputs
from gaintree.table import targets
from gaintree.tree import Test, Tree
from gaintree.tree._walks import clip_monotonic

# The learner has a parameter of the same name and meaning for each of these.
FORWARDED_PARAMS = (
    "criterion",
    "splitter",
    "max_depth",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "min_weight_fraction_leaf",
    "ccp_alpha",
)
SUPPORTED_PARAMS = (
    *FORWARDED_PARAMS,
    "categorical_features",
    "class_weight",
    "min_samples_leaf",
    "min_samples_split",
    "monotonic_cst",
    "random_state",
)


class _DropInLearner(CartLearner):
    _follows_scikit_learn = True

    def __post_init__(self) -> None:
        """scikit-learn has checked the parameters, but it lets its own compiled criteria pass."""
        if not isinstance(self.criterion, str):
            super().__post_init__()


class _ClassificationLearner(CartClassifier, _DropInLearner):
    pass


class _RegressionLearner(CartRegressor, _DropInLearner):
    pass


class _GaintreeFitMixin:
    """The methods that both classes override or add."""

    _learner_class: ClassVar[type[CartLearner]]
    _parent_class: ClassVar[Any]

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Build a decision tree from the training set.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples. Features outside `categorical_features` are cast to float32.
        y : array-like of shape (n_samples,)
            The class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights.
        check_input : bool, default=True
            Whether to validate `X` and `y`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._validate_supported_params()
        original_X = X
        target_name = getattr(y, "name", None)
        template = None
        if self.categorical_features is None:
            X, y = inputs.validate_fit_input(self, X, y, check_input)
        else:
            template = self._fit_categorical_template(X, y, sample_weight, check_input)
            X, y = self._encode_fit_input(X, y, check_input)
        target, encoded_y = self._encode_target(y, target_name)
        if self._has_invalid_input(X, encoded_y, target):
            super().fit(X, y)  # type: ignore[misc]  # raises scikit-learn's own error
        if template is None:
            template = get_numeric_template(X.shape[1], len(target.classes))
            vars(self).update({k: v for k, v in template.attributes.items() if k != "classes_"})
        self.max_features_ = resolve_feature_count(self.max_features, X.shape[1])
        self._was_float32 = inputs.is_float32(original_X, self.is_categorical_)

        weights = inputs.compute_row_weights(X, target, encoded_y, sample_weight)
        table = inputs.make_table(self, X, target, encoded_y, weights)
        learner = self._make_learner(len(y), X.shape[1])
        self._settings = vars(learner)
        if self.monotonic_cst is not None:
            table = learner.preprocess_table(table)
        self._has_hashed_splits = self.splitter == "random" and self.is_categorical_ is not None
        if self._has_hashed_splits:
            self.tree_ = template.tree
            self._grown = categorical.import_hashed_tree(self, X, table)
            return self
        tree = prune_cost_complexity(learner.make_grower(table)(None), self.ccp_alpha)
        if self.is_categorical_ is not None:
            tree = categorical.route_unseen_as_missing(tree)
        if self.monotonic_cst is not None:
            tree = _clip_to_monotonic_bounds(tree)
        self._grown = tree
        self.tree_ = convert_tree(tree, template.tree)
        return self

    def _validate_supported_params(self: Any) -> None:
        """Raise if a parameter that a later scikit-learn has added is not at its default."""
        for name in self._get_param_names():
            if name in SUPPORTED_PARAMS:
                continue
            value = getattr(self, name)
            default = signature(type(self)).parameters[name].default
            if type(value) is not type(default) or value != default:
                raise SettingError(
                    f"gaintree.sklearn does not support {name}={value!r}, a parameter of "
                    f"scikit-learn {sklearn.__version__}. Leave it at {default!r}, upgrade "
                    "gaintree, or use sklearn.tree."
                )

    def _fit_categorical_template(
        self: Any, X: Any, y: Any, sample_weight: Any, check_input: bool
    ) -> Template:
        """Let scikit-learn validate the input and fit the encoder, and adopt what it has set.

        Its tree is a single node, except that it also grows random categorical splits: `tree_`
        stores those as hash seeds, which cannot express a subset that gaintree has chosen.
        """
        params = {name: getattr(self, name) for name in self._parent_class._get_param_names()}
        estimator = self._parent_class(**params).set_params(min_samples_split=2**31 - 1)
        estimator.fit(X, y, sample_weight, check_input)
        if self.splitter == "random" and estimator.is_categorical_ is not None:
            estimator = self._parent_class(**params).fit(X, y, sample_weight, check_input)
        template = Template.from_estimator(estimator)
        vars(self).pop("feature_names_in_", None)
        vars(self).update(template.attributes)
        return template

    def _encode_fit_input(self: Any, X: Any, y: Any, check_input: bool) -> tuple[Any, Array]:
        """Return `X` as float32, with categories replaced by codes, and `y` as a 1-D array."""
        if self.is_categorical_ is None:
            return inputs.validate_fit_input(self, X, y, check_input)
        with report_incompatibility():
            X = self._validate_X_predict(X, check_input=False)
        return X, inputs.validate_single_target(self, y)

    def _encode_target(self: Any, y: Array, name: object) -> tuple[Target, Array]:
        if is_classifier(self):
            self.classes_, encoded = inputs.encode_classes(y)
            target = inputs.make_class_target(self.classes_, encoded, self.class_weight)
        else:
            encoded = y.astype(np.float64)
            assert_all_finite(encoded, input_name="y")  # None has only now become NaN
            target = Target(task="regression", bounds=targets.infer_bounds(encoded))
        if name and isinstance(name, str):
            target = replace(target, name=name)
        return target, encoded

    def _has_invalid_input(self: Any, X: Any, y: Array, target: Target) -> bool:
        if len(y) != X.shape[0] or (self.criterion == "poisson" and not y.min() >= 0 < y.sum()):
            return True
        if self.monotonic_cst is None:
            return False
        directions = np.asarray(self.monotonic_cst)
        is_valid = len(directions) == X.shape[1] and np.isin(directions, (-1, 0, 1)).all()
        return not is_valid or target.width > 2

    def _make_learner(self: Any, n_rows: int, n_columns: int) -> Any:
        is_random = self.splitter == "random" or self.max_features_ < n_columns
        return self._learner_class(
            **{name: getattr(self, name) for name in FORWARDED_PARAMS},
            prune="none",
            # scikit-learn takes its fractions of all rows, those without weight included.
            min_samples_split=max(resolve_row_count(self.min_samples_split, n_rows), 2),
            min_samples_leaf=resolve_row_count(self.min_samples_leaf, n_rows),
            monotonic_cst=None
            if self.monotonic_cst is None
            else list(map(int, self.monotonic_cst)),
            random_state=check_random_state(self.random_state).randint(2**31 - 1)
            if is_random
            else 0,
        )

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Compute the path of minimal cost-complexity pruning.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights.

        Returns
        -------
        sklearn.utils.Bunch
            The `ccp_alphas` at which the unpruned tree loses leaves, and its `impurities` there.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        ccp_alphas, impurities = compute_pruning_path(unpruned._grown)
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    def to_gaintree(self: Any) -> BinaryTreeEstimator:
        """Convert this tree to a gaintree estimator, for the report, the rules and the exports.

        Returns
        -------
        TreeClassifier or TreeRegressor
            A fitted estimator with the same splits and values.
        """
        from gaintree.estimators.trees import TreeClassifier, TreeRegressor

        check_is_fitted(self)
        settings, tree = dict(self._settings), self._grown
        if isinstance(self.class_weight, dict | str):
            settings["class_weight"] = self.class_weight
        if self.is_categorical_ is not None:
            settings["categorical_features"] = np.flatnonzero(self.is_categorical_).tolist()
        if self._has_hashed_splits:
            tree = categorical.add_hashed_routes(tree, self)
        tree = _convert_thresholds_to_float64(tree, shorten=not self._was_float32)
        estimator = (TreeClassifier if is_classifier(self) else TreeRegressor)(**settings)
        estimator._model = Model(tree, "cart", settings)
        return estimator

    @classmethod
    @cache
    def _get_param_names(cls) -> Any:
        """Cached, since reading the signature takes a tenth of a small table's fit."""
        return super()._get_param_names()  # type: ignore[misc]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


class DecisionTreeClassifier(_GaintreeFitMixin, sklearn.tree.DecisionTreeClassifier):  # type: ignore[misc]
    """`sklearn.tree.DecisionTreeClassifier`, with all its parameters, methods and attributes.

    It learns one target. `docs/coming-from.md` lists the few other differences.
    """

    _learner_class = _ClassificationLearner
    _parent_class = sklearn.tree.DecisionTreeClassifier


class DecisionTreeRegressor(_GaintreeFitMixin, sklearn.tree.DecisionTreeRegressor):  # type: ignore[misc]
    """`sklearn.tree.DecisionTreeRegressor`, with all its parameters, methods and attributes.

    It learns one target. `docs/coming-from.md` lists the few other differences.
    """

    _learner_class = _RegressionLearner
    _parent_class = sklearn.tree.DecisionTreeRegressor


def _clip_to_monotonic_bounds(tree: Tree) -> Tree:
    """The tree in which every node, not only each leaf, keeps to the monotonic constraints."""
    by_column = np.array([column.monotonic for column in tree.schema.columns])
    last = tree.value[:, -1].copy()
    clip_monotonic(tree.parent, np.where(tree.is_leaf, 0, by_column[tree.feature]), last)
    return replace(tree, value=np.column_stack((1 - last, last))[:, -tree.value.shape[1] :].copy())


def _convert_thresholds_to_float64(tree: Tree, *, shorten: bool) -> Tree:
    """The tests `float32(x) <= t`, as tests of x itself.

    The threshold becomes the nearest float32, on whichever side scikit-learn would send that.
    `shorten` uses its shortest decimal form: 2.45, not 2.450000047683716.
    """
    nearest = tree.threshold.astype(np.float32)
    threshold = (nearest.astype(str) if shorten else nearest).astype(np.float64)
    is_numeric = (tree.test == Test.AT_LEAST) | (tree.test == Test.AT_MOST)
    test = np.where(nearest <= tree.threshold, np.int8(Test.AT_MOST), np.int8(Test.AT_LEAST))
    test = np.where(is_numeric, test, tree.test)
    return replace(tree, test=test, threshold=threshold)
