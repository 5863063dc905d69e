"""Convert a tree to binary nodes that test `x < threshold`, for formats with no other split."""

import datetime as dt
import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from gaintree.errors import ExportError
from gaintree.schema import Column, Kind
from gaintree.tree import Node, Test, Tree
from gaintree.tree.conditions import CategoryCondition, Condition, MissingCondition, RangeCondition
from gaintree.tree.predict import EXACT_IN_FLOAT

NANOSECONDS_PER_DAY = 86_400 * 10**9


class BinaryNode(NamedTuple):
    """A test or a leaf. The children are indices in the list of binary nodes."""

    nodes: list[int]  # the original node, or the siblings that remain to be distinguished
    condition: Condition | None = None  # a range open below, "is known", or listed categories
    true_child: int = -1
    false_child: int = -1


def to_binary(tree: Tree) -> list[BinaryNode]:
    """Bisect multiway splits, in breadth-first order so that a binary tree keeps its node IDs."""
    binary: list[BinaryNode] = []
    groups: list[list[tuple[Condition, Node]]] = [
        [(RangeCondition(tree.schema.columns[0]), tree[0])]
    ]
    for group in groups:  # the list is also the queue
        nodes = [node.id for _, node in group]
        branches = group if len(group) > 1 else sorted(group[0][1].branches, key=_is_default_branch)
        if not branches:
            binary.append(BinaryNode(nodes))
            continue
        half = len(branches) // 2
        condition_union = _merge_conditions([condition for condition, _ in branches[:half]])
        halves = [branches[:half], branches[half:]]
        is_swapped = halves[0][0][1].id > halves[1][0][1].id
        binary.append(
            BinaryNode(
                nodes, condition_union, len(groups) + is_swapped, len(groups) + (not is_swapped)
            )
        )
        groups += reversed(halves) if is_swapped else halves
    return binary


def _is_default_branch(branch: tuple[Condition, Node]) -> bool:
    """Sort the branch for all other categories last, where it needs no test."""
    return isinstance(branch[0], CategoryCondition) and branch[0].negated


def _merge_conditions(conditions: list[Condition]) -> Condition:
    first = conditions[0]
    if len(conditions) == 1 and not isinstance(first, MissingCondition):
        return first
    codes = frozenset().union(
        *(condition.codes for condition in conditions if isinstance(condition, CategoryCondition))
    )
    return CategoryCondition(
        first.column, codes, missing=any(condition.missing for condition in conditions)
    )


class Thresholds(NamedTuple):
    """Every threshold on one column, in ascending order."""

    values: list[int | float]
    is_integer: bool  # for dates, timestamps, and integers that a float cannot distinguish

    def find_index(self, condition: RangeCondition) -> int:
        return bisect_left(self.values, compute_threshold(condition, is_integer=self.is_integer))


def collect_thresholds(tree: Tree) -> list[Thresholds]:
    ranges: list[list[RangeCondition]] = [[] for _ in tree.schema.columns]
    for node in np.flatnonzero((tree.test == Test.AT_LEAST) | (tree.test == Test.AT_MOST)):
        ranges[tree.feature[node]] += [
            c for c, _ in tree[int(node)].branches[:1] if isinstance(c, RangeCondition)
        ]
    large_integer_features = set(tree.feature[np.abs(tree.threshold) >= EXACT_IN_FLOAT].tolist())
    thresholds = []
    for feature, column in enumerate(tree.schema.columns):
        is_time = column.kind in (Kind.DATE, Kind.TIMESTAMP)
        is_integer = is_time or (column.kind is Kind.INTEGER and feature in large_integer_features)
        thresholds.append(
            Thresholds(
                sorted(
                    {
                        compute_threshold(condition, is_integer=is_integer)
                        for condition in ranges[feature]
                    }
                ),
                is_integer,
            )
        )
    return thresholds


def compute_threshold(condition: RangeCondition, *, is_integer: bool) -> int | float:
    """Return the lowest integer, or float, on the upper side of a branch's single bound."""
    bound = condition.low or condition.high
    assert bound is not None
    starts_at_bound = bound.inclusive == (condition.low is not None)
    if is_integer:
        return math.ceil(bound.value) if starts_at_bound else math.floor(bound.value) + 1
    return float(bound.value) if starts_at_bound else math.nextafter(bound.value, math.inf)


def format_iso_timestamp(column: Column, ticks: int, resolution: int = 1) -> str:
    """Format a stored day or tick, rounded up to a multiple of `resolution` nanoseconds."""
    total_nanoseconds = ticks * (NANOSECONDS_PER_DAY // column.ticks_per_day)
    seconds, nanoseconds = divmod(total_nanoseconds + -total_nanoseconds % resolution, 10**9)
    try:
        timestamp = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds)
    except OverflowError:
        raise ExportError(
            f"The tree tests {column.name!r} at a date outside the years 1 to 9999, which this "
            "format cannot hold. Make such dates missing and fit again, or export to Python."
        ) from None
    return timestamp.isoformat(" ") + f".{nanoseconds:09}".rstrip("0").rstrip(".")
