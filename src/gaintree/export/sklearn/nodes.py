"""Building the `tree_` attribute of scikit-learn's estimators.

scikit-learn has no public constructor for it. So the class, the constructor arguments and the node
fields that gaintree does not set are copied from a fitted template, through the pickle protocol.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy.sparse import csc_array
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gaintree._util.typing import Array, Floats
from gaintree.errors import GaintreeError
from gaintree.tree import Test, Tree

LEAF, NUMERIC_SPLIT, CATEGORICAL_SPLIT = range(3)  # the node types of `make_nodes`


class Template(NamedTuple):
    """What a scikit-learn tree's `fit` sets, apart from the splits."""

    attributes: dict[str, Any]  # the fitted attributes other than `tree_`
    tree: Any

    @classmethod
    def from_estimator(cls, estimator: Any) -> Template:
        excluded = {"tree_", *estimator.get_params(deep=False)}
        attributes = {k: value for k, value in vars(estimator).items() if k not in excluded}
        return cls(attributes, estimator.tree_)


@contextmanager
def report_incompatibility() -> Iterator[None]:
    """Turn an error in code that reads scikit-learn's private layout into a `GaintreeError`."""
    try:
        yield
    except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
        raise GaintreeError(
            f"gaintree cannot build a tree for scikit-learn {sklearn.__version__} "
            f"({type(error).__name__}: {error}). Upgrade gaintree, or install scikit-learn 1.10."
        ) from error


@lru_cache(maxsize=16)
def get_numeric_template(n_features: int, n_classes: int) -> Template:
    """Return the template for numeric features. `n_classes` is 0 for regression."""
    estimator = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    y = np.arange(n_classes or 1).repeat(2)  # one row per class would cause a warning
    X = csc_array((len(y), n_features), dtype=np.float32)
    return Template.from_estimator(estimator(random_state=0).fit(X, y))


def make_nodes(node_types: Array) -> Array:
    """Return node records with the default fields of a `LEAF` or of each type of split."""
    return _get_prototype_nodes().take(node_types)


@cache
def _get_prototype_nodes() -> Array:
    """Return one record per node type, after checking that such records route rows correctly."""
    X = np.array([[0, 0], [1, 0], [1, 1]], np.float32)
    template = DecisionTreeRegressor(categorical_features=[1], random_state=0)
    template.fit(X, [0, 10, 11])
    with report_incompatibility():
        fitted = template.tree_.__reduce__()[2]["nodes"]
        prototypes = np.zeros(3, fitted.dtype)  # also zeroes the padding, for reproducible pickles
        for name in fitted.dtype.names:
            prototypes[name] = fitted[name][[1, 0, 2]]
        prototypes["left_cat_bitset"] = 0
        prototypes["missing_go_to_left"] = False

        nodes = prototypes.take([NUMERIC_SPLIT, LEAF, CATEGORICAL_SPLIT, LEAF, LEAF])
        nodes["left_cat_bitset"][2, 0] = 0b10
        template.tree_ = make_tree(template.tree_, nodes, np.arange(5.0)[:, None], max_depth=2)
        if template.predict(X).tolist() != [1, 4, 3]:
            raise ValueError("a rebuilt tree sends rows to the wrong leaves")
    return prototypes


def make_tree(template_tree: Any, nodes: Array, values: Floats, max_depth: int) -> Any:
    """Return a `tree_` like `template_tree`, with these nodes and one row of `values` for each."""
    with report_incompatibility():
        tree_class, arguments, state = template_tree.__reduce__()
        changes = {
            "node_count": len(nodes),
            "nodes": nodes,
            "values": np.ascontiguousarray(values[:, None, :]),
            "max_depth": max_depth,
        }
        if state.keys() != changes.keys():
            raise ValueError(f"the state of tree_ has the keys {sorted(state)}")
        tree = tree_class(*arguments)
        tree.__setstate__(changes)
    return tree


def convert_tree(tree: Tree, template_tree: Any) -> Any:
    """Return a binary `tree` as a `tree_`, with the same thresholds and nodes in depth-first order.

    A category without a route goes the way of missing values.
    """
    order = tree.preorder
    splits = np.flatnonzero(~tree.is_leaf)
    node_ids = np.empty(tree.n_nodes, np.intp)
    node_ids[order] = np.arange(tree.n_nodes)
    is_categorical = np.array([column.is_category for column in tree.schema.columns])
    node_types = np.full(tree.n_nodes, LEAF)
    node_types[splits] = NUMERIC_SPLIT + is_categorical[tree.feature[splits]]
    numeric = np.flatnonzero(node_types == NUMERIC_SPLIT)
    categorical = np.flatnonzero(node_types == CATEGORICAL_SPLIT)
    thresholds = np.where(tree.test == Test.IS_MISSING, np.inf, tree.threshold)

    nodes = make_nodes(node_types)
    with report_incompatibility():
        nodes["left_child"][splits] = node_ids[tree.first_child[splits]]
        nodes["right_child"][splits] = node_ids[tree.first_child[splits] + 1]
        nodes["feature"][splits] = tree.feature[splits]
        nodes["threshold"][numeric] = thresholds[numeric]
        nodes["missing_go_to_left"][splits] = tree.missing_branch[splits] == 0
        nodes["impurity"] = tree.impurity
        nodes["n_node_samples"] = tree.n_rows
        nodes["weighted_n_node_samples"] = tree.weight
        if len(categorical):
            bitsets = nodes["left_cat_bitset"]
            bitsets[categorical] = _pack_left_categories(tree, categorical, bitsets.shape[1])
    values = tree.value.take(order, axis=0)
    return make_tree(template_tree, nodes.take(order), values, tree.max_depth)


def _pack_left_categories(tree: Tree, nodes: Array, n_words: int) -> Array:
    """Return, for each categorical split in `nodes`, the bitset of the codes that go left."""
    goes_left = np.zeros((len(nodes), 32 * n_words), bool)
    goes_left[tree.missing_branch[nodes] == 0] = True
    owners = np.arange(len(nodes)).repeat(np.diff(tree.route_start)[nodes])
    goes_left[owners, tree.route_code] = tree.route_branch == 0
    return np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
