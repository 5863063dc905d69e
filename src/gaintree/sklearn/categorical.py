"""scikit-learn's meaning of `categorical_features`, expressed as gaintree columns and routes."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.typing import Array, Ints
from gaintree.export.sklearn.nodes import report_incompatibility
from gaintree.schema import MISSING
from gaintree.table import Table
from gaintree.table.arrays import convert_codes
from gaintree.table.table import TypedColumn
from gaintree.tree import Test, Tree
from gaintree.tree.build import NodeArrays, build_tree, compute_level_order
from gaintree.tree.statistics import recount_tree


def get_categories(estimator: Any) -> dict[int, Array]:
    """Return the categories of each categorical feature, in the order of their codes."""
    with report_incompatibility():
        if estimator.is_categorical_ is None:
            return {}
        features = np.flatnonzero(estimator.is_categorical_).tolist()
        categories = estimator._categorical_encoder.categories_
        counts = estimator._categorical_counts  # these leave out NaN, which comes last
        return {j: values[: counts[j]] for j, values in zip(features, categories, strict=True)}


def make_categorical_column(name: str, codes: Array, categories: Array) -> TypedColumn:
    """Return the column of scikit-learn's float `codes`, in which NaN and None are missing."""
    values = [value for value in categories if value is not None]  # None sorts after the others
    codes = np.where(codes < len(values), codes, MISSING)
    return convert_codes(name, codes, values, declared=True)  # keeps the order of the codes


def route_unseen_as_missing(tree: Tree) -> Tree:
    """Return the tree in which a category without a route goes the way of missing values."""
    counts = np.array([len(column.categories) for column in tree.schema.columns])
    nodes = NodeArrays.from_trees([tree])
    # A test for missing values would send an unseen category with the known ones.
    null_tests = np.flatnonzero((tree.test == Test.IS_MISSING) & (counts[tree.feature] > 0))
    owners, codes = _list_all_codes(tree, null_tests)
    routes = np.column_stack((owners, codes, np.zeros_like(codes)))
    nodes.routes = np.concatenate((nodes.routes, routes))
    nodes.test[null_tests] = Test.CATEGORY
    nodes.unseen_branch = nodes.missing_branch
    return replace(build_tree(nodes, tree.schema, tree.criterion), value=tree.value)


def import_hashed_tree(estimator: Any, X: Array, table: Table) -> Tree:
    """Return the estimator's `tree_`, whose categorical splits are hashes, as a `Tree`.

    Only the categories that reach a node in `X` get a route. `add_hashed_routes` adds the others.
    """
    fitted = estimator.tree_
    order, parent = _get_level_order(fitted)
    nodes = NodeArrays.allocate(parent, table.schema.target.width)
    nodes.feature[:] = fitted.feature
    nodes.missing_branch[:] = 1 - fitted.missing_go_to_left
    nodes.unseen_branch[:] = nodes.missing_branch
    is_hashed = (fitted.feature >= 0) & estimator.is_categorical_[np.maximum(fitted.feature, 0)]
    nodes.test[:] = np.where(is_hashed, Test.CATEGORY, Test.AT_MOST)
    nodes.test[~is_hashed & np.isinf(fitted.threshold)] = Test.IS_MISSING
    nodes.threshold[:] = np.where(nodes.test == Test.AT_MOST, fitted.threshold, 0)
    tree = build_tree(nodes.take(order), table.schema, estimator.criterion)

    rows, owners = fitted.decision_path(X)[:, order].nonzero()
    codes = X[rows, tree.feature[owners]]
    counts = np.array([len(column.categories) for column in table.schema.columns])
    is_routed = (tree.test[owners] == Test.CATEGORY) & (codes < counts[tree.feature[owners]])
    pairs = np.column_stack((owners[is_routed], codes[is_routed].astype(np.int64)))
    tree = _set_hashed_routes(tree, estimator, *np.unique(pairs, axis=0).T)
    return replace(recount_tree(tree, table), value=fitted.value[order, 0])


def add_hashed_routes(tree: Tree, estimator: Any) -> Tree:
    """Return the result of `import_hashed_tree` with a route for every category at every node."""
    owners, codes = _list_all_codes(tree, np.flatnonzero(tree.test == Test.CATEGORY))
    return _set_hashed_routes(tree, estimator, owners, codes)


def _list_all_codes(tree: Tree, nodes: Ints) -> tuple[Ints, Ints]:
    """Return each pair of a node and a code of the feature that it tests."""
    counts = np.array([len(column.categories) for column in tree.schema.columns])
    counts = counts[tree.feature[nodes]]
    offsets = np.cumsum(counts) - counts
    return nodes.repeat(counts), np.arange(counts.sum()) - offsets.repeat(counts)


def _get_level_order(fitted: Any) -> tuple[Ints, Ints]:
    """Return the node ids of a `tree_` in level order, and the parent of each id."""
    parent = np.full(fitted.node_count, -1)
    splits = np.flatnonzero(fitted.feature >= 0)
    parent[fitted.children_left[splits]] = splits
    parent[fitted.children_right[splits]] = splits
    return compute_level_order(parent), parent


def _set_hashed_routes(tree: Tree, estimator: Any, owners: Ints, codes: Ints) -> Tree:
    with report_incompatibility():
        from sklearn.tree._utils import _py_mix_uint32

        order, _ = _get_level_order(estimator.tree_)
        seeds = estimator.tree_._left_cat_bitset[order, 0]

    def compute_branches(nodes: Ints, codes: Ints | int) -> Ints:
        keys = (seeds[nodes] ^ codes).tolist()
        return 1 - (np.fromiter(map(_py_mix_uint32, keys), np.int64) & 1).astype(np.int32)

    missing_branch = tree.missing_branch.copy()
    for feature, categories in get_categories(estimator).items():
        if len(categories) and categories[-1] is None:  # scikit-learn hashes None as a category
            nodes = np.flatnonzero(tree.feature == feature)
            missing_branch[nodes] = compute_branches(nodes, len(categories) - 1)
    return replace(
        tree,
        missing_branch=missing_branch,
        route_start=np.searchsorted(owners, np.arange(tree.n_nodes + 1)),
        route_code=codes.astype(np.int32),
        route_branch=compute_branches(owners, codes),
    )
