"""Build a `Split` from a threshold or categories that the user specifies."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaintree.editor.recount import count_rows, route_rows
from gaintree.errors import SettingError, suggest
from gaintree.model.edits import Edit
from gaintree.schema import Category, Column, Kind
from gaintree.splitting.criteria import TIE
from gaintree.table import Table
from gaintree.tree import Split, Test, Tree
from gaintree.tree.build import make_stump
from gaintree.tree.conditions import format_category, parse_number

ISO_DATETIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?")


def make_manual_split(
    edit: Edit,
    feature: int,
    node_table: Table,
    tree: Tree,
    test: Test,
    old_split: Split | None = None,
) -> Split:
    """Return the split that `edit` specifies. A move passes its `old_split`.

    `test` is the comparison that the learner uses for numbers.
    """
    column = node_table.schema.columns[feature]
    if edit.at is not None and edit.categories is not None:
        raise SettingError("Pass either at or categories, not both.")
    if edit.categories is not None:
        split = _make_category_split(feature, column, edit.categories, node_table, old_split)
    elif edit.at is None:
        raise SettingError("Specify the split with at= or categories=.")
    elif column.ordered:
        first = _find_category_code(column, edit.at)
        routes = {code: int(code >= first) for code in range(len(column.categories))}
        split = Split(feature, Test.CATEGORY, routes=routes)
    elif column.is_category:
        raise SettingError(
            f"{column.name!r} holds categories: give categories, and not a threshold."
        )
    else:
        split = Split(feature, test, threshold=_parse_threshold(column, edit.at))
    return _with_default_routes(split, node_table, tree, old_split)


def with_missing_branch(split: Split, branch: int | None, tree: Tree) -> Split:
    """Return `split` with missing values routed to `branch`, unless that is None."""
    if branch is None:
        return split
    if tree.blends or split.test is Test.IS_MISSING:
        raise SettingError("This split has its own rule for missing values, so leave missing out.")
    if not 0 <= branch < split.n_branches:
        raise SettingError(f"missing must be a branch, 0 to {split.n_branches - 1}, not {branch}.")
    return replace(split, missing_branch=branch)


def _with_default_routes(
    split: Split, node_table: Table, tree: Tree, old_split: Split | None
) -> Split:
    """Route missing values and unseen categories as the learner would."""
    column, is_missing = (
        node_table.schema.columns[split.feature],
        node_table.column(split.feature).is_missing(),
    )
    branches = route_rows(split, tree, node_table)
    branch_weights = np.bincount(
        branches[~is_missing], node_table.row_weights[~is_missing], split.n_branches
    )
    split = replace(split, missing_branch=int(branch_weights.argmax()))
    if is_missing.any() and not tree.blends:
        trials = [replace(split, missing_branch=b) for b in range(split.n_branches)]
        gains = np.array(
            [count_rows(make_stump(trial, tree), node_table).cost_decrease[0] for trial in trials]
        )
        has_same_branches = old_split is not None and old_split.n_branches == split.n_branches
        best = (
            old_split.missing_branch
            if old_split and has_same_branches
            else np.argmax(gains >= gains.max() - TIE)
        )
        split = trials[best]
        branch_weights[best] += node_table.row_weights[is_missing].sum()
    if split.test is not Test.CATEGORY:
        return split
    return replace(
        split, unseen_branch=split.routes.get(column.pool_code, int(branch_weights.argmax()))
    )


def _make_category_split(
    feature: int,
    column: Column,
    groups: Sequence[Sequence[Category]],
    node_table: Table,
    old_split: Split | None,
) -> Split:
    if not column.is_category:
        raise SettingError(f"{column.name!r} has no categories: give a threshold with at=.")
    if not groups or not all(groups):
        raise SettingError("Each branch needs at least one category.")
    routes: dict[int, int] = {}
    for branch, group in enumerate(groups):
        for value in group:
            if routes.setdefault(_find_category_code(column, value), branch) != branch:
                raise SettingError(f"{value!r} is listed for two branches. Give it one.")
    if len(groups) == 1:
        # In a move, the listed categories stay with the subtree that most of them had.
        # Under a monotonic constraint, the lowest category is always in the first branch.
        old_branches = (
            [old_split.routes.get(code, old_split.unseen_branch) for code in routes]
            if old_split
            else [0]
        )
        side = int(min(routes) > 0 if column.monotonic else np.mean(old_branches) > 0.5)
        routes = {c: side if c in routes else 1 - side for c in range(len(column.categories))}
        return Split(feature, Test.CATEGORY, routes=routes)
    present = np.unique(node_table.column(feature).data).tolist()
    if unassigned := [code for code in present if code >= 0 and code not in routes]:
        raise SettingError(f"{column.categories[unassigned[0]]!r} has no branch. List it for one.")
    return Split(feature, Test.CATEGORY, n_branches=len(groups), routes=routes)


def _find_category_code(column: Column, value: Category) -> int:
    """Return the code of a category, matched by value or else by its text."""
    if value in column.categories:
        return column.categories.index(value)
    names = [
        category if isinstance(category, str) else format_category(category)
        for category in column.categories
    ]
    if str(value) in names:
        return names.index(str(value))
    hint = suggest(str(value), names) or f" Its categories include {', '.join(names[:8])}."
    raise SettingError(f"{value!r} is not a category of {column.name!r}.{hint}")


def _parse_threshold(column: Column, value: Category) -> int | float:
    if not column.is_number:
        return _parse_datetime(column, str(value))
    try:
        is_integer = column.kind is Kind.INTEGER and re.fullmatch(r"[-+]?\d{1,19}", str(value))
        threshold = int(value) if is_integer else parse_number(str(value))
    except ValueError, OverflowError:
        threshold = math.nan
    if isinstance(value, bool) or not math.isfinite(threshold):
        raise SettingError(
            f"A threshold on {column.name!r} must be a number such as 12.5, not {value!r}."
        )
    return threshold


def _parse_datetime(column: Column, text: str) -> int:
    """Parse a date or time into days or ticks. Zoned columns are stored in UTC."""
    unit, naive_text = "D" if column.kind is Kind.DATE else column.unit, text.removesuffix(" UTC")
    example = "2024-12-31" if column.kind is Kind.DATE else "2024-12-31 18:30"
    error = SettingError(f"A threshold on {column.name!r} must be like {example}, not {text!r}.")
    if not ISO_DATETIME.fullmatch(naive_text):
        raise error
    try:
        parsed = np.datetime64(naive_text)
    except ValueError:
        raise error from None
    stored = parsed.astype(f"M8[{unit}]")
    if stored.astype(parsed.dtype) != parsed:  # finer than the column, or beyond its years
        raise error
    return int(stored.astype(np.int64))
