"""A node's split, the conditions of its branches, and a typed view of one node."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gaintree.schema import Kind
from gaintree.tree.conditions import Condition
from gaintree.tree.stop import Stop

if TYPE_CHECKING:
    from gaintree.tree.tree import Tree
from collections.abc import Mapping
from dataclasses import field
from enum import IntEnum

from gaintree.schema import Column, Schema
from gaintree.tree.conditions import Bound, CategoryCondition, MissingCondition, RangeCondition


class Test(IntEnum):
    """How a node sends rows to its branches 0, 1, ..."""

    __test__ = False  # pytest would collect it by its name

    LEAF = 0
    AT_LEAST = 1  # x < t, then x >= t
    AT_MOST = 2  # x <= t, then x > t, as C4.5 has it
    IS_MISSING = 3  # known, then missing
    CATEGORY = 4  # each category has its branch


@dataclass(frozen=True, slots=True)
class Split:
    """A test on one column, with a branch for every value, even a missing or new one."""

    feature: int
    test: Test
    n_branches: int = 2
    threshold: int | float = 0.0  # an int for dates, timestamps and integers beyond 2**53
    routes: Mapping[int, int] = field(default_factory=dict)  # category code -> branch
    missing_branch: int = 0
    unseen_branch: int = 0  # for every category that `routes` leaves out

    def make_conditions(self, schema: Schema, *, blends: bool = False) -> list[Condition]:
        """One condition per branch. A value satisfies exactly one, unless it is blended."""
        column = schema.columns[self.feature]
        takes_missing = [not blends and b == self.missing_branch for b in range(self.n_branches)]
        if self.test is Test.IS_MISSING:
            return [RangeCondition(column), MissingCondition(column)]
        if self.test is Test.CATEGORY:
            return self._make_category_conditions(column, takes_missing)
        goes_high = self.test is Test.AT_LEAST  # where the threshold itself goes
        return [
            RangeCondition(
                column, high=Bound(self.threshold, not goes_high), missing=takes_missing[0]
            ),
            RangeCondition(column, low=Bound(self.threshold, goes_high), missing=takes_missing[1]),
        ]

    def group_codes_by_branch(self) -> list[list[int]]:
        codes: list[list[int]] = [[] for _ in range(self.n_branches)]
        for code, branch in self.routes.items():
            codes[branch].append(code)
        return codes

    def _make_category_conditions(
        self, column: Column, takes_missing: list[bool]
    ) -> list[Condition]:
        codes = self.group_codes_by_branch()
        conditions: list[Condition] = [
            CategoryCondition(column, frozenset(branch_codes), missing=missing)
            if branch_codes or not missing
            else MissingCondition(column)
            for branch_codes, missing in zip(codes, takes_missing, strict=True)
        ]
        unseen_branch = self.unseen_branch
        other_codes = frozenset(self.routes).difference(codes[unseen_branch])
        conditions[unseen_branch] = CategoryCondition(
            column, other_codes, negated=True, missing=takes_missing[unseen_branch]
        )
        return conditions


@dataclass(frozen=True, slots=True)
class Node:
    """A view of one node of a tree."""

    tree: Tree
    id: int

    @property
    def is_leaf(self) -> bool:
        return bool(self.tree.is_leaf[self.id])

    @property
    def depth(self) -> int:
        return int(self.tree.depth[self.id])

    @property
    def parent(self) -> Node | None:
        return Node(self.tree, int(self.tree.parent[self.id])) if self.id else None

    @property
    def children(self) -> list[Node]:
        first, count = int(self.tree.first_child[self.id]), int(self.tree.n_children[self.id])
        return [Node(self.tree, child) for child in range(first, first + count)]

    @property
    def stop(self) -> Stop:
        return Stop(self.tree.stop[self.id])

    @property
    def split(self) -> Split | None:
        """The node's test; None at a leaf."""
        if self.is_leaf:
            return None
        tree, node = self.tree, self.id
        routes = slice(tree.route_start[node], tree.route_start[node + 1])
        codes, branches = tree.route_code[routes].tolist(), tree.route_branch[routes].tolist()
        return Split(
            feature=int(tree.feature[node]),
            test=Test(tree.test[node]),
            n_branches=int(tree.n_children[node]),
            threshold=self._get_threshold(),
            routes=dict(zip(codes, branches, strict=True)),
            missing_branch=int(tree.missing_branch[node]),
            unseen_branch=int(tree.unseen_branch[node]),
        )

    @property
    def branches(self) -> list[tuple[Condition, Node]]:
        """Each child, with the condition that leads to it."""
        split = self.split
        conditions = (
            split.make_conditions(self.tree.schema, blends=self.tree.blends) if split else []
        )
        return list(zip(conditions, self.children, strict=True))

    def _get_threshold(self) -> int | float:
        tree = self.tree
        approximate = float(tree.threshold[self.id])
        kind = tree.schema.columns[tree.feature[self.id]].kind
        if kind in (Kind.FLOAT, Kind.CATEGORY) or not approximate.is_integer():
            return approximate
        return int(approximate) + int(tree.threshold_remainder[self.id])
