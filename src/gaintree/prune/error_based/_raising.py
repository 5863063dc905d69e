"""Error-based pruning with subtree raising, as a stack of tasks so that Ctrl-C can interrupt it.

To raise a subtree is to put a node's heaviest child in its place, with all the node's rows.

A node's rows are a range of `order`. Visiting the node sorts that range by branch, with the missing
values (?) in front. They join one child at a time, with a fraction of their weight, and move on:

    | ? ? a a a | b b |    ->    | a a a | ? ? b b |

A *trial* estimates the errors after raising: it sends the node's rows down the heaviest child's
subtree, and changes nothing. Rows that are there already and have no missing values would go the
same way again, so their `complete_weights` replace them. That keeps a deep tree's trials from
taking quadratic time.
"""

from typing import Any, NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.prune.error_based._estimate import Confidence, estimate_errors, is_no_worse
from gaintree.prune.error_based._rows import (
    LEAF,
    TrainingRows,
    WorkingTree,
    count_node,
    get_child_range,
    partition_trial_rows,
    restore_fractions,
    scale_fractions,
    sort_by_branch,
    sum_weights,
)
from gaintree.splitting.criteria import EPSILON

VISIT = 0  # count the node's rows, then prune its children and itself
TRY = 1  # add the errors that a trial's rows would give the node's subtree to `raised_errors`
SCALE_FRACTIONS = 2  # scale the fractions of the missing values at the front
RESTORE_FRACTIONS = 3  # move the missing values to the back, and undo the scaling
START_TRIAL = 4  # start the node's trial
DECIDE = 5  # make the node a leaf, keep it, or raise its heaviest child

TASK = np.dtype(
    [
        ("kind", np.int64),
        ("node", np.int64),
        ("first", np.int64),
        ("stop", np.int64),
        ("fraction", np.float64),
    ]
)
WORK_PER_CALL = 2**20  # rows


class RaisingTrial(NamedTuple):
    errors: Floats  # one number: the estimate so far
    totals: Floats  # working space for a leaf's class weights


@lean_kernel
def prune_raising(
    tree: WorkingTree,
    data: TrainingRows,
    confidence: Confidence,
    tasks: Array,
    n_tasks: int,
    trial: RaisingTrial,
) -> int:
    """Do some of the tasks, the last first, and return how many are left."""
    raised_errors, totals = trial
    nodes, work = tree.nodes, 0
    while n_tasks and work < WORK_PER_CALL:
        n_tasks -= 1
        task = tasks[n_tasks]
        kind, node, first, stop = task["kind"], task["node"], task["first"], task["stop"]
        rows, source = data.order[first:stop], nodes[node]["source"]
        work += len(rows) + len(totals)
        descends = False
        if kind == VISIT:
            count_node(tree, data, node, rows)
            nodes[node]["estimate"] = estimate_errors(tree.weights[node], confidence)
            descends = source != LEAF
            if descends:
                n_tasks = _push_task(tasks, n_tasks, START_TRIAL, node, first, stop, 1.0)
        elif kind == TRY:
            descends = source != LEAF and len(rows) > 0
            if not descends:
                raised_errors[0] += _estimate_trial_errors(
                    tree, data, node, rows, totals, confidence
                )
        elif kind == SCALE_FRACTIONS:
            scale_fractions(data, rows, task["fraction"])
        elif kind == RESTORE_FRACTIONS:
            restore_fractions(tree, data, source, rows, task["fraction"])
        elif kind == START_TRIAL:
            heaviest = _find_heaviest_child(tree, source)
            raised_errors[0] = 0.0
            n_tasks = _push_task(tasks, n_tasks, DECIDE, node, first, stop, 1.0)
            if nodes[heaviest]["source"] != LEAF:
                n_missing = nodes[node]["n_missing"]
                is_first = heaviest == get_child_range(tree, source)[0]
                heavy_first = 0 if is_first else nodes[heaviest - 1]["end"] - n_missing
                n_sent = partition_trial_rows(
                    data, rows, heavy_first, nodes[heaviest]["end"] - n_missing
                )
                n_tasks = _push_task(tasks, n_tasks, TRY, heaviest, first, first + n_sent, 1.0)
        elif _prune_node(tree, node, raised_errors[0]):
            n_tasks = _push_task(tasks, n_tasks, VISIT, node, first, stop, 1.0)
        if descends:
            nodes[node]["n_missing"] = sort_by_branch(tree, data, source, rows)
            n_tasks = _push_children(tree, data, tasks, n_tasks, kind, node, first)
    return n_tasks


@inlined
def _prune_node(tree: WorkingTree, node: int, raised_errors: float) -> bool:
    """Make the node a leaf, keep it, or raise its heaviest child; return whether it raised."""
    nodes, record = tree.nodes, tree.nodes[node]
    leaf_errors, subtree_errors = record["estimate"], 0.0
    first_child, end = get_child_range(tree, record["source"])
    for child in range(first_child, end):
        subtree_errors += nodes[child]["estimate"]
    raised = nodes[_find_heaviest_child(tree, record["source"])]["source"]
    raised_errors = leaf_errors if raised == LEAF else raised_errors
    if is_no_worse(leaf_errors, subtree_errors) and is_no_worse(leaf_errors, raised_errors):
        record["source"] = LEAF
    elif is_no_worse(raised_errors, subtree_errors):
        record["source"] = raised
        return True
    else:
        record["estimate"] = subtree_errors
    return False


@inlined
def _find_heaviest_child(tree: WorkingTree, source: int) -> int:
    """Return the last, if several tie."""
    heaviest, end = get_child_range(tree, source)
    for child in range(heaviest, end):
        if tree.nodes[heaviest]["weight"] - tree.nodes[child]["weight"] < EPSILON:
            heaviest = child
    return int(heaviest)


@inlined
def _estimate_trial_errors(
    tree: WorkingTree,
    data: TrainingRows,
    node: int,
    rows: Ints,
    totals: Floats,
    confidence: Confidence,
) -> Any:
    """Estimate the errors of a leaf with a trial's `rows`, or of a subtree with none."""
    if not len(rows):
        return tree.nodes[node]["estimate"]
    for k in range(len(totals)):
        totals[k] = tree.complete_weights[node, k]
    for row in rows:
        totals[data.label[row]] += data.fraction[row] * data.weight[row]
    return estimate_errors(totals, confidence)


@inlined
def _push_children(
    tree: WorkingTree,
    data: TrainingRows,
    tasks: Array,
    n_tasks: int,
    kind: int,
    node: int,
    first: int,
) -> int:
    """Queue a task of this kind for each child, between those that share missing values."""
    first_child, end = get_child_range(tree, tree.nodes[node]["source"])
    children, non_missing_weight = tree.nodes[first_child:end], 0.0
    offset = n_missing = tree.nodes[node]["n_missing"]
    if n_missing:
        for child in children:
            child["non_missing_weight"] = sum_weights(
                data, data.order[first + offset : first + child["end"]]
            )
            child["non_missing_weight"] += child["complete_weight"] if kind == TRY else 0.0
            non_missing_weight, offset = (
                non_missing_weight + child["non_missing_weight"],
                child["end"],
            )
    for b in range(len(children) - 1, -1, -1):
        branch_first = first + (children[b - 1]["end"] if b else n_missing)
        missing_first, stop = branch_first - n_missing, first + children[b]["end"]
        fraction = (
            children[b]["non_missing_weight"] / non_missing_weight
            if non_missing_weight >= EPSILON
            else 1 / len(children)
        )
        is_blended = n_missing > 0 and fraction > EPSILON
        if is_blended or (n_missing and branch_first < stop):
            n_tasks = _push_task(
                tasks,
                n_tasks,
                RESTORE_FRACTIONS,
                node,
                missing_first,
                stop,
                fraction if is_blended else 1.0,
            )
        n_tasks = _push_task(
            tasks,
            n_tasks,
            kind,
            first_child + b,
            missing_first if is_blended else branch_first,
            stop,
            1.0,
        )
        if is_blended:
            n_tasks = _push_task(
                tasks, n_tasks, SCALE_FRACTIONS, node, missing_first, branch_first, fraction
            )
    return n_tasks


@inlined
def _push_task(
    tasks: Array, n: int, kind: int, node: int, first: int, stop: int, fraction: float
) -> int:
    task = tasks[n]
    task["kind"], task["node"], task["first"], task["stop"] = kind, node, first, stop
    task["fraction"] = fraction
    return n + 1
