"""Validate edits against the learner's parameters."""

import numpy as np

from gaintree._util.text import format_count
from gaintree._util.typing import Bools
from gaintree.errors import SettingError
from gaintree.learners.base import Learner
from gaintree.learners.param_validation import resolve_row_count
from gaintree.learners.params import BinaryParams, C45Params, StoppingParams
from gaintree.model.evaluation import format_percent
from gaintree.schema import Column
from gaintree.splitting.criteria import EPSILON, TIE
from gaintree.tree import Split, Test, Tree
from gaintree.tree.conditions import (
    MAX_LISTED_CATEGORIES,
    format_category,
    format_condition,
    format_value,
)
from gaintree.tree.text import format_mean
from gaintree.tree.thresholds import compute_multiples
from gaintree.tree.values import compute_observed_values


def check_split(split: Split, column: Column) -> None:
    """Raise if `split` violates the rounding step or the category order of `column`."""
    if column.step and split.test is Test.AT_LEAST:
        lower_multiple = np.floor(split.threshold / column.step)
        allowed = compute_multiples(lower_multiple + np.arange(2), column.step).tolist()
        if split.threshold not in allowed:
            low, high, step = (format_value(column, value) for value in (*allowed, column.step))
            raise SettingError(
                f"round_to allows only multiples of {step} on {column.name!r}. Try {low} or {high}."
            )
    if column.monotonic and split.test is Test.CATEGORY:
        branches = [split.routes.get(c, split.unseen_branch) for c in range(len(column.categories))]
        if branches != sorted(branches):
            raise SettingError(
                f"monotonic_cst needs {column.name!r} cut in its order, with the low values first."
            )


def check_edit(
    learner: Learner, before: Tree, after: Tree, node: int, has_fewer_rows: Bools
) -> None:
    """Raise if the edit at `node` violates a parameter of `learner`.

    Only the nodes in `has_fewer_rows` are checked, since a tree from other rows may already violate
    a limit elsewhere.
    """
    _check_tree_size(learner, before, after, has_fewer_rows)
    _check_branches(learner, after, has_fewer_rows)
    _check_monotonicity(after, node)


def _check_monotonicity(tree: Tree, node: int) -> None:
    """Raise if `node` violates `monotonic_cst`. `set_values` constrains deeper splits."""
    column, target = tree.schema.columns[tree.feature[node]], tree.schema.target
    if not column.monotonic or tree.test[node] == Test.IS_MISSING:
        return
    values = compute_observed_values(tree, tree.objective)[tree.first_child[node] :]
    if (values[1, -1] - values[0, -1]) * column.monotonic >= 0:
        return
    if target.is_regression:
        quantity, (low, high) = "prediction", (format_mean(value, tree) for value in values[:2, 0])
    else:
        class_index = int(tree.positive != 0)
        quantity = f"rate of {format_category(target.classes[class_index])}"
        low, high = (format_percent(value) for value in values[:2, class_index])
    raise SettingError(
        f"The {quantity} would go from {low} to {high} as {column.name!r} rises, against "
        f"monotonic_cst."
    )


def _check_tree_size(learner: Learner, before: Tree, after: Tree, has_fewer_rows: Bools) -> None:
    sizes = {
        "max_depth": (before.max_depth, after.max_depth, "a depth of {}"),
        "max_leaf_nodes": (before.n_leaves, after.n_leaves, "{} leaves"),
    }
    for name, (old, new, template) in sizes.items():
        limit = getattr(learner, name, None)
        if limit is not None and new > max(limit, old):
            raise SettingError(
                f"That would give the tree {template.format(new)}, past {name}={limit}."
            )
    if (
        isinstance(learner, BinaryParams)
        and (after.n_children[after.parent[has_fewer_rows]] > 2).any()
    ):
        raise SettingError("A binary tree has two branches at a split. List two sets, or one.")


def _check_branches(learner: Learner, tree: Tree, has_fewer_rows: Bools) -> None:
    def raise_if_any(is_invalid: Bools, reason: str) -> None:
        if (nodes := np.flatnonzero(has_fewer_rows & is_invalid)).size:
            node = int(nodes[0])
            parent = tree[int(tree.parent[node])]
            condition = parent.branches[node - tree.first_child[parent.id]][0]
            rows = format_count(tree.n_rows[node], "row") if tree.n_rows[node] else "no rows"
            raise SettingError(
                f"That would leave {rows} in the branch "
                f"{format_condition(condition, max_categories=MAX_LISTED_CATEGORIES)} of node "
                f"{parent.id}, {reason}."
            )

    raise_if_any(tree.n_rows == 0, "and a branch may not be empty")
    if tree.objective.models_counts and not tree.smoothing:
        raise_if_any(tree.mean == 0, "with no event among them, and a Poisson rate may not be 0")
    min_fraction = learner.min_weight_fraction_leaf
    too_light = tree.weight < min_fraction * tree.weight[0] * (1 - TIE)
    raise_if_any(too_light, f"under min_weight_fraction_leaf={min_fraction}")
    if isinstance(learner, StoppingParams):
        n_rows = round(tree.n_rows[0])
        min_leaf = learner.min_samples_leaf
        min_split = learner.min_samples_split
        raise_if_any(
            tree.n_rows < resolve_row_count(min_leaf, n_rows), f"under min_samples_leaf={min_leaf}"
        )
        too_few = tree.n_rows[tree.parent] < resolve_row_count(min_split, n_rows)
        raise_if_any(too_few, f"which has too few to split under min_samples_split={min_split}")
    if isinstance(learner, C45Params):
        is_light = tree.n_rows < learner.min_branch_weight - EPSILON
        n_valid_branches = tree.sum_by_parent(np.where(is_light[1:], 0.0, 1.0))[tree.parent]
        reason = f"where two branches need min_branch_weight={learner.min_branch_weight}"
        raise_if_any(is_light & (n_valid_branches < 2), reason)
