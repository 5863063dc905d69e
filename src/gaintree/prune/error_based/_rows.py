"""Counting the rows at a node, and moving them between its branches."""

from typing import Any, NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.tree._routing import CategoryRouting, find_category_branch

NODE = np.dtype(
    [
        ("source", np.int64),  # the node whose test and children it has now; LEAF for none
        ("n_children", np.int64),  # as grown
        ("estimate", np.float64),  # of its subtree's errors
        ("weight", np.float64),
        ("complete_weight", np.float64),  # the weight of its rows that have no missing values
        ("end", np.int64),  # where its rows end among its parent's
        ("non_missing_weight", np.float64),  # the weight that the parent's test sends here
        ("n_missing", np.int64),  # rows that lack the value that it tests
    ]
)
LEAF = -1


class WorkingTree(NamedTuple):
    """The tree while it is pruned. The last three arrays have a column per class."""

    steps: Array
    routing: CategoryRouting
    blends: bool
    nodes: Array
    rows: Floats
    weights: Floats
    complete_weights: Floats  # the weights of the rows without missing values


class TrainingRows(NamedTuple):
    """The training rows, and working space to sort them."""

    columns: Floats  # the routing matrix, transposed
    label: Ints
    weight: Floats
    has_missing: Bools
    fraction: Floats  # at the current node
    order: Ints
    scratch: Ints
    bucket: Ints
    offsets: Ints


@inlined
def count_node(tree: WorkingTree, data: TrainingRows, node: int, rows: Ints) -> None:
    counts, weights, complete_weights = (
        tree.rows[node],
        tree.weights[node],
        tree.complete_weights[node],
    )
    for k in range(len(counts)):
        counts[k], weights[k], complete_weights[k] = 0.0, 0.0, 0.0
    total, total_complete = 0.0, 0.0
    for row in rows:
        k, weight = data.label[row], data.fraction[row] * data.weight[row]
        counts[k] += data.fraction[row]
        weights[k] += weight
        complete_weights[k] += 0.0 if data.has_missing[row] else weight
    for k in range(len(counts)):
        total, total_complete = total + weights[k], total_complete + complete_weights[k]
    tree.nodes[node]["weight"], tree.nodes[node]["complete_weight"] = total, total_complete


@inlined
def sort_by_branch(tree: WorkingTree, data: TrainingRows, source: int, rows: Ints) -> int:
    """Sort the rows, give each child the `end` of its own, and count the missing."""
    first_child, end = get_child_range(tree, source)
    offsets = data.offsets[: end - first_child + 1]  # the missing values', then each child's
    for bucket in range(len(offsets)):
        offsets[bucket] = 0
    _find_buckets(tree, data, source, rows)
    for i in range(np.uint64(len(rows))):
        data.scratch[i] = rows[i]
        offsets[data.bucket[i]] += 1
    offset = 0
    for bucket in range(len(offsets)):
        offsets[bucket], offset = offset, offset + offsets[bucket]
    for i in range(np.uint64(len(rows))):
        rows[offsets[data.bucket[i]]] = data.scratch[i]
        offsets[data.bucket[i]] += 1
    for child in range(first_child, end):
        tree.nodes[child]["end"] = offsets[child - first_child + 1]
    return int(offsets[0])


@inlined
def _find_buckets(tree: WorkingTree, data: TrainingRows, source: int, rows: Ints) -> None:
    """Give each row 1 + its branch, or 0 if it is blended."""
    routing, threshold = tree.routing, tree.steps[source]["threshold"]
    values = data.columns[tree.steps[source]["column"]]
    missing_bucket = 0 if tree.blends else routing.missing_branch[source] + 1
    first = routing.route_start[source]
    n_routes = routing.route_start[source + 1] - first
    if not np.isnan(threshold):
        for i in range(np.uint64(len(rows))):
            x = values[rows[i]]
            data.bucket[i] = missing_bucket if np.isnan(x) else 1 + (x >= threshold)
        return
    for i in range(np.uint64(len(rows))):
        x = values[rows[i]]
        if np.isnan(x):
            data.bucket[i] = missing_bucket
        elif 0 <= x < n_routes and routing.route_code[np.uint64(first + x)] == x:
            data.bucket[i] = 1 + routing.route_branch[np.uint64(first + x)]  # spares the search
        else:
            data.bucket[i] = 1 + find_category_branch(routing, np.uint64(source), x)


@inlined
def sum_weights(data: TrainingRows, rows: Ints) -> float:
    total = 0.0
    for row in rows:
        total += data.fraction[row] * data.weight[row]
    return total


@inlined
def scale_fractions(data: TrainingRows, missing: Ints, fraction: float) -> None:
    for row in missing:
        data.fraction[row] *= fraction


@inlined
def restore_fractions(
    tree: WorkingTree, data: TrainingRows, source: int, rows: Ints, fraction: float
) -> None:
    """Undo `scale_fractions`, and move the missing values behind the other rows."""
    values, n_non_missing = data.columns[tree.steps[source]["column"]], 0
    for i, row in enumerate(rows):
        if np.isnan(values[row]):
            data.fraction[row] /= fraction
        else:
            rows[i], rows[n_non_missing] = rows[n_non_missing], row
            n_non_missing += 1


@inlined
def partition_trial_rows(data: TrainingRows, rows: Ints, heavy_first: int, heavy_stop: int) -> int:
    """Move the rows that a trial must send to the front, and count them."""
    n_sent = heavy_first
    for i in range(heavy_first, len(rows)):
        row = rows[i]
        if i >= heavy_stop or data.has_missing[row]:
            rows[i], rows[n_sent] = rows[n_sent], row
            n_sent += 1
    return n_sent


@inlined
def get_child_range(tree: WorkingTree, source: int) -> tuple[Any, Any]:
    first_child = np.int64(tree.steps[source]["first_child"])
    return first_child, first_child + tree.nodes[source]["n_children"]
