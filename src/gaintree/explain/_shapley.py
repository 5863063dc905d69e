"""Exact Tree SHAP, in one depth-first traversal for a block of rows.

The game: a column that is *known* sends the row down its own branch, and one that is not sends it
down every branch, by the training weight that went there. So each column on a leaf's path lets
through a part `known` of the row if it is known (0 or 1, or a share for a blended missing value),
and a part `unknown` if not. The row reaches the leaf with the product of those parts.

Let each column be known with probability t. It then lets through

    passing(t) = t·known + (1 − t)·unknown

and its Shapley value is the mean, over t from 0 to 1, of the difference that knowing it makes:

    ∫ Σ_leaves value · Π_columns passing(t) · (known − unknown) / passing(t) dt

That is a polynomial in t, so Gauss-Legendre quadrature is exact. At each t, the way down gives
the products and the way up the sums. Nothing is subtracted from a product, so depth costs no
precision.
"""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined, kernel, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.tree._routing import CategoryRouting, find_branch


class Edges(NamedTuple):
    """For each node, the edge that leads to it. The root's stands for "no test yet"."""

    parent: Ints
    feature: Ints  # the index in `Tree.features_used` of the column that the parent tests
    earlier: Ints  # the nearest edge above on the same column, or 0
    share: Floats  # of the parent's weight
    unknown: Floats  # the product of `share` over this edge and all earlier ones


class Integral(NamedTuple):
    """The leaf values to integrate, and the quadrature."""

    value: Floats  # by node and output
    points: Floats
    weights: Floats


class PathStack(NamedTuple):
    """The state of each node on the current path, by depth.

    The last axis is the row in the block, so that every inner loop is vectorised.
    """

    node: Ints
    child: Ints  # that the row goes to, or `BLENDED`
    known: Floats  # the fraction of the row that passes this edge and its earlier ones
    inverse: Floats  # by point: 1 / passing(t), or 0 where nothing passes
    reach: Floats  # by point
    effect: Floats  # by point: (known − unknown) / passing(t)
    below: Floats  # by point and output: the sum over the leaves visited so far


BLENDED = -1


@kernel
def compute_cover(parent: Ints, branch_fraction: Floats) -> Floats:
    """Return the fraction of a row that reaches each node when no column is known."""
    reach = np.ones(len(parent))
    for node in range(1, len(parent)):
        reach[node] = reach[parent[node]] * branch_fraction[node]
    return reach


@kernel
def link_edges(edges: Edges, preorder: Ints, depth: Ints, n_features: int) -> int:
    """Fill in `earlier` and `unknown`. Returns the most distinct columns on any path."""
    latest = np.zeros(n_features, np.int64)
    on_path = np.zeros(len(depth), np.int64)  # by depth
    n_distinct = np.zeros(len(depth), np.int64)
    max_distinct = 0
    for index in range(1, len(depth)):
        node = preorder[index]
        on_path[depth[node]] = node
        earlier = latest[edges.feature[node]]
        while depth[earlier] >= depth[node] or on_path[depth[earlier]] != earlier:
            earlier = edges.earlier[earlier]
        latest[edges.feature[node]] = node
        edges.earlier[node] = earlier
        edges.unknown[node] = edges.unknown[earlier] * edges.share[node]
        n_distinct[node] = n_distinct[edges.parent[node]] + (earlier == 0)
        max_distinct = max(max_distinct, n_distinct[node])
    return max_distinct


@lean_kernel
def add_shapley_values(
    block: Array,
    steps: Array,
    routing: CategoryRouting,
    blends: bool,
    edges: Edges,
    preorder: Ints,
    depths: Ints,
    integral: Integral,
    stack: PathStack,
    sums: Floats,
) -> None:
    """Add these points' part of the integral to `sums`, which is features × outputs × rows."""
    top = as_int(0)
    for index in range(len(preorder) + 1):
        node = preorder[index] if index < len(preorder) else 0
        depth = depths[node]
        while top >= max(depth, 1):
            _leave_node(edges, depths, integral, stack, top, len(block), sums)
            top -= 1
        if index == len(preorder):
            return
        top = depth
        stack.node[depth] = node
        step = steps[node]
        is_leaf = step["first_child"] == 0
        if node:
            _enter_node(edges, depths, integral, stack, depth, len(block), is_leaf)
        if not is_leaf:
            for row in range(len(block)):
                x = block[row, step["column"]]
                child = step["first_child"] + find_branch(step, routing, np.uint64(node), x)
                stack.child[depth, row] = BLENDED if blends and np.isnan(x) else child


@inlined
def _enter_node(
    edges: Edges,
    depths: Ints,
    integral: Integral,
    stack: PathStack,
    depth: int,
    n_rows: int,
    is_leaf: bool,
) -> None:
    node = stack.node[depth]
    earlier = depths[edges.earlier[node]]
    share, unknown = edges.share[node], edges.unknown[node]
    known, earlier_known, child = stack.known[depth], stack.known[earlier], stack.child[depth - 1]
    for row in range(n_rows):
        fraction = share if child[row] == BLENDED else 1.0 if child[row] == node else 0.0
        known[row] = earlier_known[row] * fraction
    for point in range(len(integral.points)):
        t = integral.points[point]
        inverse, earlier_inverse = stack.inverse[depth, point], stack.inverse[earlier, point]
        reach, parent_reach = stack.reach[depth, point], stack.reach[depth - 1, point]
        effect = stack.effect[depth, point]
        for row in range(n_rows):
            passing = t * known[row] + (1 - t) * unknown
            reciprocal = 1 / passing if passing > 1e-300 else 0.0
            reach[row] = parent_reach[row] * passing * earlier_inverse[row]
            effect[row] = (known[row] - unknown) * reciprocal
            inverse[row] = reciprocal
        for k in range(integral.value.shape[1]):
            below, value = stack.below[depth, point, k], integral.value[node, k] * is_leaf
            for row in range(n_rows):
                below[row] = reach[row] * value


@inlined
def _leave_node(
    edges: Edges,
    depths: Ints,
    integral: Integral,
    stack: PathStack,
    depth: int,
    n_rows: int,
    sums: Floats,
) -> None:
    node = stack.node[depth]
    earlier = depths[edges.earlier[node]]
    for point in range(len(integral.points)):
        weight = integral.weights[point]
        effect, earlier_effect = stack.effect[depth, point], stack.effect[earlier, point]
        for k in range(integral.value.shape[1]):
            below, parent_below = stack.below[depth, point, k], stack.below[depth - 1, point, k]
            feature_sums = sums[edges.feature[node], k]
            for row in range(n_rows):
                # For the leaves below, this edge's effect replaces the earlier one's.
                feature_sums[row] += weight * (effect[row] - earlier_effect[row]) * below[row]
                parent_below[row] += below[row]
