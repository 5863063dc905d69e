"""Exact Tree SHAP values. `_shapley` has the algorithm and the kernels."""

import numpy as np

from gaintree._util.progress import Progress
from gaintree._util.threads import get_thread_count, map_in_threads, split_range
from gaintree._util.typing import Floats
from gaintree.explain._shapley import (
    Edges,
    Integral,
    PathStack,
    add_shapley_values,
    compute_cover,
    link_edges,
)
from gaintree.table import Rows
from gaintree.tree import Tree
from gaintree.tree.predict import get_router

STEPS_PER_CALL = 2**24  # some hundredths of a second
MAX_BLOCK_ROWS = 128
MAX_BLOCK_CELLS = 2**20  # in one thread's stack and sums


def compute_expected_value(tree: Tree) -> Floats:
    """Return the mean of the leaf values, weighted by training weight."""
    return np.asarray(
        compute_cover(tree.parent, tree.branch_fraction)[tree.is_leaf] @ tree.value[tree.is_leaf]
    )


def compute_shap_values(tree: Tree, rows: Rows, n_jobs: int | None = -1) -> Floats:
    """Return the SHAP values, of shape (n_rows, n_features, n_outputs)."""
    output = np.zeros((rows.n_rows, len(tree.schema.columns), tree.value.shape[1]))
    if tree.n_nodes == 1:
        return output
    features = np.array(tree.features_used, np.int64)
    edges = Edges(
        parent=tree.parent,
        feature=features.searchsorted(tree.feature[tree.parent]),
        earlier=np.zeros(tree.n_nodes, np.int64),
        share=tree.branch_fraction,
        unknown=np.ones(tree.n_nodes),
    )
    n_distinct = link_edges(edges, tree.preorder, tree.depth, len(features))
    points, weights = np.polynomial.legendre.leggauss(n_distinct // 2 + 1)  # on -1 to 1
    value = tree.value - compute_expected_value(tree)  # an offset would only cost precision
    # The probabilities of two classes sum to 1, so their SHAP values are opposite.
    is_binary = not tree.schema.target.is_regression and value.shape[1] == 2
    value = value[:, 1:].copy() if is_binary else value
    steps_per_row = value.size * len(points)
    parts = split_range(len(points), steps_per_row // STEPS_PER_CALL + 1)
    integrals = [Integral(value, (points[part] + 1) / 2, weights[part] / 2) for part in parts]
    shape = int(tree.depth.max()) + 1, -(-len(points) // len(parts)), value.shape[1]
    cells_per_row = shape[0] * shape[1] * (shape[2] + 3) + len(features) * shape[2]
    max_rows = min(MAX_BLOCK_CELLS // cells_per_row, STEPS_PER_CALL // steps_per_row, rows.n_rows)
    block_rows = min(max(max_rows, 1), MAX_BLOCK_ROWS)
    router = get_router(tree)

    def explain_span(span: slice) -> None:
        matrix, steps = router.prepare_rows(rows, span)
        nodes = steps, router.routing, tree.blends, edges, tree.preorder, tree.depth
        stack = _allocate_stack(*shape, block_rows)
        sums = np.zeros((-(-len(matrix) // block_rows), len(features), shape[2], block_rows))
        for first, block_sums in zip(range(0, len(matrix), block_rows), sums, strict=True):
            for integral in integrals:
                block = matrix[first : first + block_rows]
                add_shapley_values(block, *nodes, integral, stack, block_sums)
        by_row = np.moveaxis(sums, 3, 1).reshape(-1, *sums.shape[1:3])[: len(matrix)]
        output[span, features] = by_row * (-1, 1) if is_binary else by_row
        progress.advance(len(matrix))

    jobs = split_range(rows.n_rows, rows.n_rows * steps_per_row // (STEPS_PER_CALL // 4) + 1)
    with Progress("SHAP values", rows.n_rows) as progress:
        map_in_threads(explain_span, jobs, get_thread_count(n_jobs))
    return output


def _allocate_stack(n_levels: int, n_points: int, n_outputs: int, n_rows: int) -> PathStack:
    """Return a stack whose first level is the root: everything passes it, and it has no effect."""
    return PathStack(
        node=np.zeros(n_levels, np.int64),
        child=np.zeros((n_levels, n_rows), np.int64),
        known=np.ones((n_levels, n_rows)),
        inverse=np.ones((n_levels, n_points, n_rows)),
        reach=np.ones((n_levels, n_points, n_rows)),
        effect=np.zeros((n_levels, n_points, n_rows)),
        below=np.zeros((n_levels, n_points, n_outputs, n_rows)),
    )
