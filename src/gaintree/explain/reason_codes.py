"""Reason codes: the columns that raised the adverse outcome on a row's path, in plain words."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree._util.text import make_printable
from gaintree._util.typing import Bools, Floats, Ints
from gaintree.errors import SettingError
from gaintree.learners.param_validation import is_int
from gaintree.schema import UNSEEN, Column, Kind
from gaintree.table import Rows
from gaintree.tree import Tree
from gaintree.tree.conditions import (
    MAX_LISTED_CATEGORIES,
    Bound,
    CategoryCondition,
    Condition,
    MissingCondition,
    RangeCondition,
    format_category,
    format_value,
    intersect_conditions,
)
from gaintree.tree.predict import apply

MAX_REASONS = 100
ROUNDING_TOLERANCE = 1e-12  # of the range of the nodes' values


class Reason(NamedTuple):
    """One column's part in the adverse outcome at a node."""

    feature: int
    contribution: float
    condition: Condition  # only the tests on the column that raised the outcome
    text: str  # for a row whose value is known, and is a common category if it is one

    @property
    def missing_text(self) -> str:
        return f"{make_printable(self.condition.column.name)} is not given"

    @property
    def uncommon_text(self) -> str:
        return f"{make_printable(self.condition.column.name)} has an uncommon value"

    @property
    def accepts_uncommon(self) -> bool:
        """Whether a rare or unseen category can satisfy the condition without being named."""
        return isinstance(self.condition, CategoryCondition) and self.condition.negated


def rank_reasons(tree: Tree, node_mask: Bools, top: int, adverse: Any) -> dict[int, list[Reason]]:
    """Return, for each node in `node_mask`, its `top` reasons, the strongest first."""
    if not (is_int(top) and 1 <= top <= MAX_REASONS):
        raise SettingError(f"The number of reasons must be from 1 to {MAX_REASONS}, not {top!r}.")
    outcomes = _get_adverse_outcomes(tree, adverse)
    tolerance = ROUNDING_TOLERANCE * float(np.ptp(outcomes))
    rises = (outcomes - outcomes[tree.parent]).tolist()
    parents, features = tree.parent.tolist(), tree.feature.tolist()

    # For each node and column: the net rise so far, and the branches that raised the outcome.
    totals: dict[int, dict[int, tuple[float, tuple[int, ...]]]] = {0: {}}
    for node in np.flatnonzero(tree.sum_subtrees(node_mask))[1:].tolist():
        parent = parents[node]
        total, branches = totals[parent].get(features[parent], (0.0, ()))
        if rises[node] > tolerance:
            branches = (*branches, node)
        totals[node] = totals[parent] | {features[parent]: (total + rises[node], branches)}

    @cache
    def describe_branches(branches: tuple[int, ...]) -> tuple[Condition, str]:
        parent = parents[branches[-1]]
        condition = tree[parent].branches[branches[-1] - tree.first_child[parent]][0]
        if len(branches) > 1:  # one level of recursion at most, since prefixes are cached first
            for length in range(1, len(branches)):
                earlier = describe_branches(branches[:length])[0]
            condition = intersect_conditions(earlier, condition)
        return condition, describe_condition(condition)

    def list_reasons(node: int) -> list[Reason]:
        ranked = sorted(totals[node].items(), key=lambda item: -item[1][0])[:top]
        return [
            Reason(feature, total, *describe_branches(branches))
            for feature, (total, branches) in ranked
            if total > tolerance and branches
        ]

    return {node: list_reasons(node) for node in np.flatnonzero(node_mask).tolist()}


def _get_adverse_outcomes(tree: Tree, adverse: Any) -> Floats:
    """Return the number at each node whose rise counts against a row."""
    target = tree.schema.target
    if target.is_regression:
        if adverse not in (None, "high", "low"):
            raise SettingError(f'For a number, adverse must be "high" or "low", not {adverse!r}.')
        return -tree.value[:, 0] if adverse == "low" else tree.value[:, 0]
    index = tree.positive if adverse is None else target.find_class(adverse, "adverse")
    if index is None and target.width > 1:
        raise SettingError(
            f"{target.name!r} has {target.width} classes. Name the one to give reasons for with "
            "adverse= (--adverse)."
        )
    return tree.value[:, index or 0]


def get_reason_codes(
    tree: Tree, rows: Rows, top: int, adverse: Any = None, n_jobs: int | None = -1
) -> pl.DataFrame:
    """Return a row for each reason. The estimators' `get_reason_codes` documents the columns."""
    check_polars_usable()
    nodes = _find_deciding_nodes(tree, rows, n_jobs)
    reasons_by_node = rank_reasons(tree, np.bincount(nodes, None, tree.n_nodes) > 0, top, adverse)
    reasons = [reason for node_reasons in reasons_by_node.values() for reason in node_reasons]
    counts = np.zeros(tree.n_nodes, np.int64)
    counts[list(reasons_by_node)] = list(map(len, reasons_by_node.values()))
    first_reason = np.cumsum(counts) - counts

    # Each reason is listed three times: for a known, a missing and an uncommon value.
    row_counts = counts[nodes]
    row_starts = np.cumsum(row_counts) - row_counts
    indices = np.repeat((first_reason[nodes] - row_starts).astype(np.int32), row_counts)
    indices += np.arange(len(indices), dtype=np.int32)
    features = np.array([reason.feature for reason in reasons], np.int64)
    ranks = np.arange(len(reasons)) - np.repeat(first_reason, counts)
    for feature in np.unique(features).tolist():
        is_feature = features == feature
        rank_at_node = np.full(tree.n_nodes, -1)
        rank_at_node[np.repeat(np.arange(tree.n_nodes), counts)[is_feature]] = ranks[is_feature]
        for variant, row_indices in enumerate(_find_unnamed_values(rows, feature), start=1):
            row_ranks = rank_at_node[nodes[row_indices]]
            indices[(row_starts[row_indices] + row_ranks)[row_ranks >= 0]] += variant * len(reasons)
    texts = [reason.text for reason in reasons]
    texts += [reason.missing_text for reason in reasons]
    texts += [r.uncommon_text if r.accepts_uncommon else r.text for r in reasons]
    lookup = pl.DataFrame(
        {
            "rank": np.tile(ranks + 1, 3),
            "feature": pl.Series(tree.schema.names).gather(np.tile(features, 3)),
            "reason": pl.Series(texts, dtype=pl.String),
            "contribution": np.tile([reason.contribution for reason in reasons], 3),
        }
    )
    row_column = pl.Series("row", np.repeat(np.arange(rows.n_rows), row_counts))
    return lookup[pl.Series(indices.view(np.uint32))].insert_column(0, row_column)


def spread_reasons(reason_codes: pl.DataFrame, n_rows: int, top: int) -> list[pl.Series]:
    """Return the columns `reason_1` to `reason_<top>`, null where a row has fewer."""
    columns = []
    for rank in range(1, top + 1):
        ranked = reason_codes.filter(rank=rank)
        positions = pl.repeat(None, n_rows, dtype=pl.Int64, eager=True)
        positions.scatter(ranked["row"], np.arange(len(ranked)))
        columns.append(ranked["reason"].gather(positions).alias(f"reason_{rank}"))
    return columns


def _find_deciding_nodes(tree: Tree, rows: Rows, n_jobs: int | None) -> Ints:
    """Return each row's leaf or, if C4.5 blends the row, the node where its single path ends."""
    nodes = apply(tree, rows, n_jobs)
    if tree.blends:
        is_missing = np.zeros((len(tree.features_used), rows.n_rows), bool)
        for position, feature in enumerate(tree.features_used):
            is_missing[position] = rows.column(feature).is_missing()
        pending = np.flatnonzero(is_missing.any(axis=0))
        ancestors = nodes[pending]
        while len(pending):
            pending, ancestors = pending[ancestors > 0], tree.parent[ancestors[ancestors > 0]]
            positions = np.searchsorted(tree.features_used, tree.feature[ancestors])
            is_blended = is_missing[positions, pending]
            nodes[pending[is_blended]] = ancestors[is_blended]
    return nodes


def _find_unnamed_values(rows: Rows, feature: int) -> tuple[Ints, Ints]:
    """Return the rows whose value is missing, and those whose category is rare or unseen."""
    column, values = rows.get_typed(feature)
    uncommon_rows = np.empty(0, np.int64)
    if column.is_category:
        uncommon_rows = np.flatnonzero(np.isin(values.data, [UNSEEN, *column.rare], kind="table"))
    return np.flatnonzero(values.is_missing()), uncommon_rows


def describe_condition(condition: Condition) -> str:
    """Word a condition for a letter, such as `income is below 30000`."""
    column = condition.column
    match condition:
        case MissingCondition():
            predicate = "not given"
        case RangeCondition(low=low, high=high):
            limits = [
                _describe_bound(column, bound, is_low=bound is low)
                for bound in (low, high)
                if bound
            ]
            predicate = " and ".join(limits) or "given"
        case CategoryCondition():
            predicate = _describe_categories(condition)
    return f"{make_printable(column.name)} is {predicate}"


def _describe_bound(column: Column, bound: Bound, *, is_low: bool) -> str:
    value, is_inclusive = bound.value, bound.inclusive
    if column.kind is Kind.INTEGER and math.isfinite(value) and value != int(value):
        value, is_inclusive = math.floor(value), not is_low
    words = (
        ("below", "at most", "above", "at least")
        if column.is_number
        else ("before", "on or before", "after", "on or after")
    )
    return f"{words[2 * is_low + is_inclusive]} {format_value(column, value)}"


def _describe_categories(condition: CategoryCondition) -> str:
    column, codes = condition.column, sorted(condition.codes)
    if condition.negated:
        codes = sorted(set(range(len(column.categories))) - condition.codes - column.rare)
    if column.anonymous or not codes:
        return f"one of {len(codes):,} values with a worse record"
    is_contiguous = len(codes) == codes[-1] - codes[0] + 1
    names = [format_category(column.categories[code]) for code in codes]
    if column.ordered and is_contiguous and len(codes) > 2:
        return f"from {names[0]} to {names[-1]}"
    prefix = ""
    if condition.negated and 0 < len(condition.codes) < len(codes) > 3:
        prefix, names = "not ", list(map(format_category, condition.values))
    if len(names) > MAX_LISTED_CATEGORIES + 1:
        names[MAX_LISTED_CATEGORIES:] = [f"one of {len(names) - MAX_LISTED_CATEGORIES:,} others"]
    return prefix + " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
