"""Merge the tests on each path into one condition per column, and list a rule per leaf."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree._util.typing import Bools
from gaintree.explain.intervals import estimate_class_rates, estimate_means
from gaintree.tree import Node, Tree
from gaintree.tree.conditions import (
    MAX_LISTED_CATEGORIES,
    CategoryCondition,
    Condition,
    RangeCondition,
    format_condition,
    intersect_conditions,
)

# By column position, in the order in which the columns are first tested.
type Path = dict[int, tuple[Condition, str]]

ROOT_PATH_TEXT = "all rows"  # the path to the root


def iterate_merged_paths(
    tree: Tree, node_mask: Bools, max_categories: int | None = MAX_LISTED_CATEGORIES
) -> Iterator[tuple[int, Path]]:
    """Yield the path of each node in `node_mask`, in preorder, with one condition per column."""
    has_selected_descendant = tree.sum_subtrees(node_mask) > 0
    pending: list[tuple[Node, Path]] = [(tree[0], {})]
    while pending:
        node, path = pending.pop()
        if node_mask[node.id]:
            yield node.id, path
        pending += [
            step
            for step in _extend_path(node, path, max_categories)[::-1]
            if has_selected_descendant[step[0].id]
        ]


class PathCache:
    """Computes and caches the merged path to any node."""

    def __init__(self) -> None:
        self._paths_by_node: dict[int, Path] = {0: {}}

    def get_conditions(self, node: Node) -> list[Condition]:
        ancestors, ancestor = [], node
        while ancestor.id not in self._paths_by_node:
            ancestor = node.tree[node.tree.parent[ancestor.id]]
            ancestors.append(ancestor)
        for parent in reversed(ancestors):
            self._paths_by_node |= {
                child.id: path
                for child, path in _extend_path(parent, self._paths_by_node[parent.id])
            }
        return [condition for condition, _ in self._paths_by_node[node.id].values()]


def _extend_path(
    node: Node, path: Path, max_categories: int | None = MAX_LISTED_CATEGORIES
) -> list[tuple[Node, Path]]:
    """Return each child of `node` with its merged path."""
    feature, child_paths = int(node.tree.feature[node.id]), []
    for condition, child in node.branches:
        merged = intersect_conditions(path[feature][0], condition) if feature in path else condition
        child_paths.append(
            (
                child,
                path | {feature: (merged, format_condition(merged, max_categories=max_categories))},
            )
        )
    return child_paths


def join_conditions(tests: list[str]) -> str:
    """Join `tests` with "and", putting those that contain "or" in parentheses."""
    if len(tests) > 1:
        tests = [f"({test})" if test.endswith(" or missing") else test for test in tests]
    return " and ".join(tests) or ROOT_PATH_TEXT


def extract_rules(tree: Tree, max_categories: int | None = MAX_LISTED_CATEGORIES) -> pl.DataFrame:
    """Return one row per leaf, in preorder. The estimators' `rules` documents the columns."""
    check_polars_usable()
    leaves, rule_texts, takes_missing, takes_new = [], [], [], []
    for leaf, path in iterate_merged_paths(tree, tree.is_leaf, max_categories):
        leaves.append(leaf)
        rule_texts.append(join_conditions([test for _, test in path.values()]))
        takes_missing.append(
            [condition.column.name for condition, _ in path.values() if condition.missing]
        )
        takes_new.append(
            [condition.column.name for condition, _ in path.values() if _accepts_unseen(condition)]
        )

    n_rows, target = tree.n_rows[leaves], tree.schema.target
    count_dtype = pl.Float64 if tree.blends else pl.Int64
    if target.is_regression:
        prediction, spread = pl.Series(tree.value[leaves, 0]), tree.target_std[leaves]
        evidence = {"sd": pl.Series(spread)}
        estimates = estimate_means(tree)
    else:
        prediction = pl.Series(target.classes).gather(tree.label[leaves])
        agreeing = pl.Series(tree.rows[leaves, tree.label[leaves]]).cast(count_dtype)
        estimates = estimate_class_rates(tree, tree.label)
        evidence = {"agreeing": agreeing, "rate": pl.Series(estimates.value[leaves])}
    frame = {
        "leaf": leaves,
        "rule": rule_texts,
        "prediction": prediction,
        "rows": pl.Series(n_rows).cast(count_dtype),
        **evidence,
        "low": estimates.low[leaves],
        "high": estimates.high[leaves],
        "takes_gaps": pl.Series(takes_missing, dtype=pl.List(pl.String)),
        "takes_new": pl.Series(takes_new, dtype=pl.List(pl.String)),
    }
    if target.is_regression:
        frame["mean"] = tree.mean[leaves]
    else:
        frame["probability"] = tree.value[leaves, tree.label[leaves]]
    if tree.curves:
        frame["events"] = (tree.mean * tree.weight)[leaves].round(9)
        frame["median"] = [tree.curves[leaf].median for leaf in leaves]
    if tree.positive is not None:
        classes = np.full(tree.n_nodes, tree.positive)
        frame["positive_class"] = pl.Series(target.classes).gather(classes[leaves])
        names = "positive_rate", "positive_low", "positive_high"
        for name, values in zip(names, estimate_class_rates(tree, classes), strict=True):
            frame[name] = values[leaves]
    if tree.edited_nodes:
        frame["by_hand"] = pl.Series(_list_manual_columns(tree, leaves), dtype=pl.List(pl.String))
    return pl.DataFrame(frame).fill_nan(None)


def _list_manual_columns(tree: Tree, leaves: list[int]) -> list[list[str]]:
    """Return, for each leaf, the columns of the manually chosen splits on its path."""
    names: list[dict[str, None]] = [{} for _ in leaves]
    for node in sorted(tree.edited_nodes):
        for index in np.flatnonzero(tree.find_descendants(np.arange(tree.n_nodes) == node)[leaves]):
            names[index][tree.schema.names[tree.feature[node]]] = None
    return [list(leaf_names) for leaf_names in names]


def _accepts_unseen(condition: Condition) -> bool:
    """Return whether an unseen category satisfies `condition`."""
    column = condition.column
    is_open = (
        condition.negated
        if isinstance(condition, CategoryCondition)
        else isinstance(condition, RangeCondition)
    )
    return is_open and column.is_category and not column.is_boolean
