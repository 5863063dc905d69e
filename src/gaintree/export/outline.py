"""Order a tree's branches so that generated code has little nesting, at any tree depth.

At each node, the branch that needs the most nesting comes last, as "else". Its own tests
then continue at the same level, so a chain of any length stays flat:

    a? ─ no ─ b? ─ no ─ C          if a: A
    │         │                    if b: B
    A         B                    else: C

A level is added only where two branches need equally many, so n leaves need at most log2(n).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Bools
from gaintree.tree import Tree
from gaintree.tree.conditions import Condition


class OutlineLine(NamedTuple):
    """Either `if <the condition that leads to node>`, or `else`, which ends its block."""

    level: int
    node: int
    is_else: bool
    opens_block: bool  # a nested block follows; if not, the node's output does


class Outline:
    """The order in which a tree's branches are written."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.conditions: dict[int, Condition] = {}  # by the node that each leads to
        self.nesting_depth = [0] * tree.n_nodes
        self._children: dict[int, list[int]] = {}  # the last is "else"
        for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
            branches = {child.id: condition for condition, child in tree[node].branches}
            self.conditions.update(branches)
            else_child = max(reversed(branches), key=self._get_else_priority)
            other_children = [child for child in branches if child != else_child]
            self._children[node] = [*other_children, else_child]
            inner_depth = max((self.nesting_depth[child] for child in other_children), default=0)
            self.nesting_depth[node] = max(self.nesting_depth[else_child], inner_depth + 1)

        # Each subtree's leaves are contiguous among the leaves in reading order.
        is_leaf = tree.is_leaf[tree.preorder]
        self._leaves = tree.preorder[is_leaf]
        self._first_leaf_index: Array = (np.cumsum(is_leaf) - is_leaf)[np.argsort(tree.preorder)]
        self._last_leaf_index = (
            self._first_leaf_index + tree.sum_subtrees(tree.is_leaf).astype(np.int64) - 1
        )

    def iter_lines(self, outputs: Array) -> Iterator[OutlineLine]:
        """Yield the lines that distinguish leaves with different `outputs`, which has one per node.

        A subtree with a single output is not expanded; `get_first_leaf` gives a node with that
        output.
        """
        is_uniform = self._has_uniform_output(outputs)
        pending = [OutlineLine(0, 0, is_else=True, opens_block=not is_uniform[0])]
        while pending:
            line = pending.pop()
            if not (line.opens_block and line.is_else):
                yield line
            if line.opens_block:
                level = line.level if line.is_else else line.level + 1
                *other_children, else_child = self._children[line.node]
                pending.append(OutlineLine(level, else_child, True, not is_uniform[else_child]))
                pending += [
                    OutlineLine(level, c, False, not is_uniform[c])
                    for c in reversed(other_children)
                ]

    def get_first_leaf(self, node: int) -> int:
        return int(self._leaves[self._first_leaf_index[node]])

    def _get_else_priority(self, child: int) -> tuple[int, bool]:
        """Prefer the deepest branch, then that for missing values, whose test is the longest."""
        return self.nesting_depth[child], self.conditions[child].missing

    def _has_uniform_output(self, outputs: Array) -> Bools:
        leaf_outputs = outputs[self._leaves]
        changes = np.concatenate(([0], np.cumsum(leaf_outputs[1:] != leaf_outputs[:-1])))
        return np.asarray(changes[self._first_leaf_index] == changes[self._last_leaf_index])
