"""The one way to make a `Tree`: list its nodes in `NodeArrays`, and call `build_tree`.

Code that works a node at a time can link `MutableNode`s instead, and call `assemble_tree`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.objectives import get_objective
from gaintree.schema import Schema
from gaintree.tree._walks import compute_depths, compute_preorder
from gaintree.tree.node import Split, Test
from gaintree.tree.stop import Stop
from gaintree.tree.tree import Tree
from gaintree.tree.values import compute_observed_values

HEAVIEST = -1  # as a `missing_branch` or `unseen_branch`: leave the choice to `build_tree`
WEIGHT_TIE = 1e-12  # branches whose weights differ by a smaller fraction are equally heavy


@dataclass(kw_only=True)
class NodeArrays:
    """The fields of a `Tree`, with the nodes in any order that has each after its parent.

    Siblings must be in the order of their branches. A node without children is a leaf, whatever
    its test says.
    """

    parent: Ints  # -1 for the root, which is first
    test: Ints
    feature: Ints
    threshold: Floats
    threshold_remainder: Ints
    missing_branch: Ints
    unseen_branch: Ints
    stop: Ints
    rows: Floats
    weights: Floats
    mean: Floats
    target_std: Floats
    center: Floats
    loss: Floats
    routes: Ints  # a row of (node, category code, branch) for each; codes ascend within a node

    @classmethod
    def allocate(cls, parent: Ints, width: int) -> NodeArrays:
        """Nodes with no tests or counts yet."""
        n_nodes = len(parent)
        return cls(
            parent=parent,
            test=np.zeros(n_nodes, np.int8),
            feature=np.full(n_nodes, -1, np.int32),
            threshold=np.zeros(n_nodes),
            threshold_remainder=np.zeros(n_nodes, np.int16),
            missing_branch=np.full(n_nodes, HEAVIEST, np.int32),
            unseen_branch=np.full(n_nodes, HEAVIEST, np.int32),
            stop=np.full(n_nodes, Stop.NO_GAIN, np.int8),
            rows=np.zeros((n_nodes, width)),
            weights=np.zeros((n_nodes, width)),
            mean=np.zeros(n_nodes),
            target_std=np.zeros(n_nodes),
            center=np.zeros(n_nodes),
            loss=np.zeros(n_nodes),
            routes=np.zeros((0, 3), np.int64),
        )

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> NodeArrays:
        """Return a copy of the nodes of these trees, numbered on from one tree to the next."""
        arrays = {name: np.concatenate([getattr(t, name) for t in trees]) for name in _NODE_FIELDS}
        sizes = [tree.n_nodes for tree in trees]
        arrays["parent"] += np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)
        n_routes = np.concatenate([np.diff(tree.route_start) for tree in trees])
        codes = np.concatenate([tree.route_code for tree in trees])
        branches = np.concatenate([tree.route_branch for tree in trees])
        owners = np.repeat(np.arange(sum(sizes)), n_routes)
        return cls(**arrays, routes=np.column_stack((owners, codes, branches)))

    @classmethod
    def view_tree(cls, tree: Tree) -> NodeArrays:
        """Return the nodes of `tree`, sharing its read-only arrays."""
        owners = np.repeat(np.arange(tree.n_nodes), np.diff(tree.route_start))
        routes = np.column_stack((owners, tree.route_code, tree.route_branch))
        return cls(**{name: getattr(tree, name) for name in _NODE_FIELDS}, routes=routes)

    def take(self, nodes: Ints) -> NodeArrays:
        """These nodes, numbered in the order given. They must include their own parents."""
        new_indices = np.full(len(self.parent) + 1, -1)  # the last slot is the root's parent
        new_indices[nodes] = np.arange(len(nodes))
        arrays = {name: getattr(self, name).take(nodes, axis=0) for name in _NODE_FIELDS}
        arrays["parent"] = new_indices[arrays["parent"]]
        routes = np.column_stack((new_indices[self.routes[:, 0]], self.routes[:, 1:]))
        return NodeArrays(**arrays, routes=routes[routes[:, 0] >= 0])


_NODE_FIELDS = [spec.name for spec in fields(NodeArrays) if spec.name != "routes"]


def build_tree(nodes: NodeArrays, schema: Schema, criterion: str, *, blends: bool = False) -> Tree:
    """Return the tree of `nodes`, numbered level by level, with their observed values."""
    if (nodes.parent[1:] < nodes.parent[:-1]).any():
        nodes = nodes.take(compute_level_order(nodes.parent))
    n_nodes = len(nodes.parent)
    n_children = np.bincount(nodes.parent[1:], minlength=n_nodes).astype(np.int32)
    is_split = n_children > 0  # multiplying by it clears the leaves, far quicker than `np.where`
    route_indices = np.flatnonzero(is_split[nodes.routes[:, 0]])
    route_indices = route_indices[np.argsort(nodes.routes[route_indices, 0], kind="stable")]
    owners, codes, branches = nodes.routes.take(route_indices, axis=0).T

    missing_branch = nodes.missing_branch * is_split
    unseen_branch = nodes.unseen_branch * (is_split & (nodes.test == Test.CATEGORY))
    if min(missing_branch.min(), unseen_branch.min()) == HEAVIEST:
        first_child = np.cumsum(n_children) - n_children + 1
        weight, has_category = np.einsum("nk->n", nodes.weights), np.zeros(n_nodes, bool)
        has_category[first_child[owners] + branches] = True
        _choose_heaviest_branches(missing_branch, nodes.parent, first_child, weight)
        _choose_heaviest_branches(unseen_branch, nodes.parent, first_child, weight * has_category)
    route_start = np.bincount(owners + 1, minlength=n_nodes + 1)
    if len(owners):
        np.cumsum(route_start, out=route_start)

    objective = get_objective(criterion)
    return Tree(
        schema=schema,
        criterion=objective.name,
        blends=blends,
        n_children=n_children,
        test=nodes.test * is_split,
        feature=(nodes.feature + 1) * is_split - 1,
        threshold=np.where(is_split, nodes.threshold, 0),
        threshold_remainder=nodes.threshold_remainder * is_split,
        missing_branch=missing_branch,
        unseen_branch=unseen_branch,
        route_start=route_start,
        route_code=codes.astype(np.int32),
        route_branch=branches.astype(np.int32),
        stop=nodes.stop * ~is_split,
        rows=nodes.rows,
        weights=nodes.weights,
        mean=nodes.mean,
        target_std=nodes.target_std,
        center=nodes.center,
        loss=nodes.loss,
        value=compute_observed_values(nodes, objective),
    )


def compute_level_order(parent: Ints) -> Ints:
    """Return the nodes in a tree's order: level by level, and from left to right."""
    parent = parent.astype(np.int64)
    order = compute_preorder(parent)
    return order[np.argsort(compute_depths(parent)[order], kind="stable")]


def _choose_heaviest_branches(
    branches: Ints, parent: Ints, first_child: Ints, weight: Floats
) -> None:
    """Replace each `HEAVIEST` by the node's first branch of the greatest weight."""
    if not (branches == HEAVIEST).any():
        return
    children = np.flatnonzero(branches[parent[1:]] == HEAVIEST) + 1
    parents, max_weights = parent[children], np.zeros(len(parent))
    np.maximum.at(max_weights, parents, weight[children])
    heaviest = children[weight[children] * (1 + WEIGHT_TIE) >= max_weights[parents]]
    heaviest = heaviest[np.diff(parent[heaviest], prepend=-1) > 0]
    branches[parent[heaviest]] = heaviest - first_child[parent[heaviest]]


@dataclass(eq=False, repr=False, slots=True)
class MutableNode:
    """A node under construction. Omitted counts are zero, for `recount_tree` to fill in."""

    split: Split | None = None
    children: list[MutableNode] = field(default_factory=list)
    stop: Stop = Stop.NO_GAIN  # read at leaves only
    rows: Floats | float = 0.0
    weights: Floats | float = 0.0
    mean: float = 0.0
    target_std: float = 0.0

    def list_breadth_first(self) -> list[MutableNode]:
        """This node and those below it, in the order of their numbers in a tree."""
        nodes = [self]
        for node in nodes:  # the list grows as it is read
            nodes.extend(node.children)
        return nodes


def assemble_tree(
    root: MutableNode, schema: Schema, criterion: str, *, blends: bool = False
) -> Tree:
    """`build_tree` for linked nodes."""
    linked_nodes = root.list_breadth_first()
    parent = np.repeat(np.arange(len(linked_nodes)), [len(node.children) for node in linked_nodes])
    nodes = NodeArrays.allocate(np.append(-1, parent), schema.target.width)
    routes: list[tuple[int, int, int]] = []
    for i, node in enumerate(linked_nodes):
        nodes.stop[i], nodes.rows[i], nodes.weights[i] = node.stop, node.rows, node.weights
        nodes.mean[i], nodes.target_std[i] = node.mean, node.target_std
        if split := node.split:
            nodes.test[i], nodes.feature[i] = split.test, split.feature
            nodes.threshold[i] = float(split.threshold)
            nodes.threshold_remainder[i] = compute_float_remainder(split.threshold)
            nodes.missing_branch[i] = split.missing_branch
            nodes.unseen_branch[i] = split.unseen_branch
            routes += [(i, *route) for route in sorted(split.routes.items())]
    nodes.routes = np.array(routes, np.int64).reshape(-1, 3)
    return build_tree(nodes, schema, criterion, blends=blends)


def make_stump(split: Split, template: Tree) -> Tree:
    """Return a tree of this one split, with no counts yet."""
    root = MutableNode(split, [MutableNode() for _ in range(split.n_branches)])
    return assemble_tree(root, template.schema, template.criterion, blends=template.blends)


def compute_float_remainder(threshold: int | float) -> int:
    """Return what a float loses of `threshold`: a tree's `threshold_remainder`."""
    return threshold - int(float(threshold)) if isinstance(threshold, int) else 0
