"""The search at each node of a level: each column's best split, and the winner among them."""

from typing import Any

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.learners.multiway._kernels.scores import (
    compute_gain,
    compute_gain_ratio,
    compute_weight_and_cost,
    compute_xlogx,
    get_changed_class,
    get_class_counts,
)
from gaintree.learners.multiway._kernels.state import (
    MAX_EMPTY_BRANCHES,
    ORDERED,
    TOO_SMALL,
    VALID,
    ColumnInfo,
    GrowthRules,
    Level,
)
from gaintree.learners.multiway._kernels.thresholds import find_best_threshold
from gaintree.splitting.criteria import EPSILON
from gaintree.splitting.entries import MISSING_KEY, count_non_missing, get_key, get_row
from gaintree.splitting.stopping import get_stop_reason
from gaintree.tree.stop import Stop

# In place of a winning column.
NO_SPLIT = -1
NO_GAIN = -2
TOO_LITTLE_GAIN = -3


@lean_kernel
def find_splits(
    level: Level,
    columns: ColumnInfo,
    rules: GrowthRules,
    first: int,
    stop: int,
    class_counts: Array,
    present: Ints,
    column_splits: Array,
) -> None:
    """Fill in the zeroed `column_splits` (column by node) of the columns [first, stop).

    `class_counts` and `present` are working space, with a slot per class.
    """
    for node in range(column_splits.shape[1]):
        weights, n_present, total = level.class_weights[node], 0, 0.0
        for k in range(len(class_counts)):
            present[n_present] = k
            n_present += weights[k] > 0
            total += weights[k]
        classes = present[:n_present]
        for column in range(first, stop):
            entries = level.entries[column, level.start[node] : level.start[node + 1]]
            if get_key(entries[0]) == MISSING_KEY:
                continue
            candidate = column_splits[column, node]
            candidate["n_known"] = count_non_missing(entries)
            # C4.5 scores the known values alone. To ID3 a missing value is one more value.
            n_scored = candidate["n_known"] if rules.is_c45 else len(entries)
            if get_key(entries[0]) == get_key(entries[n_scored - 1]):
                continue
            for k in classes:
                class_counts[k]["total"], class_counts[k]["low"] = weights[k], 0.0
            for i in range(n_scored, len(entries)):
                member = get_row(entries[i])
                class_counts[level.label[member]]["total"] -= level.weight[member]
            scored, n_categories = entries[:n_scored], columns.n_categories[column]
            if n_categories == ORDERED:
                values = columns.values[column]
                find_best_threshold(
                    scored, values, level, rules, classes, class_counts, total, candidate
                )
            else:
                _split_categories(
                    scored, n_categories, level, rules, classes, class_counts, total, candidate
                )


@inlined
def _split_categories(
    entries: Array,
    n_categories: int,
    level: Level,
    rules: GrowthRules,
    classes: Ints,
    class_counts: Array,
    total: float,
    candidate: Any,
) -> None:
    """A branch per category. Each is a run of the entries, so absent ones take no time."""
    known_weight, parent_cost = compute_weight_and_cost(classes, class_counts, rules)
    limits = rules.limits
    branch_terms, class_terms, n_runs, n_heavy, n_light = 0.0, 0.0, 0, 0, 0
    first = stop = 0
    while first < len(entries):
        key = get_key(entries[first])
        while stop < len(entries) and get_key(entries[np.uint64(stop)]) == key:
            entry = entries[np.uint64(stop)]
            get_class_counts(entry, level.label, class_counts)["low"] += level.weight[
                get_row(entry)
            ]
            stop += 1
        weight, length = 0.0, stop - first
        for j in range(min(length, len(classes))):
            counts: Any = class_counts[
                get_changed_class(entries, first, length, j, level.label, classes)
            ]
            weight += counts["low"]
            class_terms += compute_xlogx(counts["low"], rules)
            counts["low"] = 0.0
        branch_terms += compute_xlogx(weight, rules)
        n_runs += 1
        n_heavy += rules.min_branch_weight - weight < EPSILON
        n_light += length < limits.min_rows_in_leaf or weight < limits.min_weight_in_leaf
        first = stop

    has_missing_branch = candidate["n_known"] < len(entries)
    n_empty = n_categories - (n_runs - has_missing_branch)
    candidate["n_branches"] = n_runs + (1 if n_empty > MAX_EMPTY_BRANCHES else n_empty)
    candidate["missing_branch"] = candidate["n_branches"] - 1
    candidate["status"] = VALID if n_heavy >= 2 and not n_light else TOO_SMALL
    candidate["gain"] = compute_gain(
        parent_cost - (branch_terms - class_terms), known_weight, total, rules
    )
    candidate["ratio"] = compute_gain_ratio(
        candidate["gain"], branch_terms, known_weight, total, rules
    )


@lean_kernel
def find_stops(rows: Floats, weights: Floats, depth: int, rules: GrowthRules, stops: Ints) -> None:
    """Give each new node the `Stop` that makes it a leaf without a search, or `Stop.NONE`."""
    for node in range(len(stops)):
        n_rows = total = max_weight = max_rows = terms = 0.0
        for k in range(rows.shape[1]):
            n_rows += rows[node, k]
            total += weights[node, k]
            max_rows, max_weight = max(max_rows, rows[node, k]), max(max_weight, weights[node, k])
            if rules.limits.min_impurity:
                terms += compute_xlogx(weights[node, k], rules)
        is_pure = total - max_weight < EPSILON if rules.is_c45 else max_rows == n_rows
        if not n_rows:
            stops[node] = Stop.EMPTY.value
        elif is_pure:
            stops[node] = Stop.PURE.value
        elif 2 * rules.min_branch_weight - total > EPSILON:
            stops[node] = Stop.NO_SPLIT.value
        else:
            entropy = (compute_xlogx(total, rules) - terms) / total
            stops[node] = get_stop_reason(
                rules.limits, depth, int(n_rows), entropy, max_weight / total
            )


@lean_kernel
def select_winners(
    column_splits: Array,
    is_averaged: Bools,
    rules: GrowthRules,
    weights: Floats,
    winners: Ints,
    averages: Floats,
) -> None:
    """Give each node its winning column, and the average gain that the ratio rule asked of it."""
    for node in range(len(winners)):
        averages[node], n_valid = _compute_average_gain(column_splits, node, is_averaged)
        winner = NO_GAIN if n_valid else NO_SPLIT
        best_score = 0.0
        for column in range(len(column_splits)):
            candidate = column_splits[column, node]
            score = candidate["ratio"] if rules.uses_gain_ratio else candidate["gain"]
            qualifies = (
                not rules.uses_gain_ratio
                or candidate["gain"] >= averages[node] - rules.gain_tolerance
            )
            if (
                candidate["status"] == VALID
                and qualifies
                and score - best_score > rules.tie_tolerance
            ):
                winner, best_score = column, score
        if winner >= 0:
            decrease = (column_splits[winner, node]["gain"] + rules.tie_tolerance) * weights[node]
            winner = TOO_LITTLE_GAIN if decrease < rules.limits.min_gain else winner
        winners[node] = winner


@inlined
def _compute_average_gain(column_splits: Array, node: int, is_averaged: Bools) -> tuple[float, int]:
    """Return the average gain (infinite if no column counts), and the number of valid columns."""
    total, n_averaged, n_valid = 0.0, 0, 0
    for column in range(len(column_splits)):
        if column_splits[column, node]["status"] == VALID:
            n_valid += 1
            if is_averaged[column]:
                total += column_splits[column, node]["gain"]
                n_averaged += 1
    return total / n_averaged if n_averaged else np.inf, n_valid
