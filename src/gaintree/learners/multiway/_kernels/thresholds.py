"""The best threshold of an ordered column."""

import math
from typing import Any

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.multiway._kernels.scores import (
    compute_gain,
    compute_gain_ratio,
    compute_weight_and_cost,
    compute_xlogx,
    get_changed_class,
    get_class_counts,
)
from gaintree.learners.multiway._kernels.state import (
    BELOW_PENALTY,
    TOO_SMALL,
    VALID,
    GrowthRules,
    Level,
)
from gaintree.splitting.criteria import EPSILON
from gaintree.splitting.entries import get_key, get_row

MAX_SIDE_WEIGHT = 25.0  # C4.5 never asks more of each side of a threshold


@inlined
def find_best_threshold(
    entries: Array,
    values: Floats,
    level: Level,
    rules: GrowthRules,
    classes: Ints,
    class_counts: Array,
    total_weight: float,
    candidate: Any,
) -> None:
    """Find the threshold of highest gain. ID3 tries the missing values on both sides."""
    known_weight, _ = compute_weight_and_cost(classes, class_counts, rules)
    min_side = _compute_min_side_weight(known_weight, rules)
    candidate["status"], candidate["n_branches"] = TOO_SMALL, 2
    if 2 * min_side - len(entries) > EPSILON:
        return
    n_missing, low_weight = len(entries) - candidate["n_known"], 0.0
    for missing_branch in range(1, -1 if n_missing else 0, -1):
        n_scanned = len(entries) if missing_branch else candidate["n_known"]
        gain, n_low, weight, n_thresholds = _scan_thresholds(
            entries, n_scanned, values, level, rules, classes, class_counts, total_weight, min_side
        )
        margin = (
            -rules.tie_tolerance if n_low < candidate["n_low"] else rules.tie_tolerance
        )  # the lower threshold wins a tie
        if n_thresholds and (not candidate["n_thresholds"] or gain - candidate["gain"] > margin):
            candidate["gain"], candidate["n_low"], candidate["n_thresholds"] = (
                gain,
                n_low,
                n_thresholds,
            )
            candidate["missing_branch"], candidate["status"] = missing_branch, VALID
            low_weight = weight
    if rules.is_c45 and candidate["n_thresholds"]:
        candidate["penalty"] = math.log2(candidate["n_thresholds"]) / total_weight
        candidate["gain"] -= candidate["penalty"]
        candidate["status"] = BELOW_PENALTY if candidate["gain"] < EPSILON else VALID
    branch_terms = compute_xlogx(low_weight, rules) + compute_xlogx(
        known_weight - low_weight, rules
    )
    candidate["ratio"] = compute_gain_ratio(
        candidate["gain"], branch_terms, known_weight, total_weight, rules
    )


@inlined
def _scan_thresholds(
    entries: Array,
    n_scanned: int,
    values: Floats,
    level: Level,
    rules: GrowthRules,
    classes: Ints,
    class_counts: Array,
    total_weight: float,
    min_side: float,
) -> tuple[float, int, float, int]:
    """Return the best gain, the entries and weight below its threshold, and the thresholds tried.

    Entries from `n_scanned` on count as below every threshold. Most thresholds need no logarithm:
    the cost that one removes, in nats, is at most its chi-squared, which `squares` tracks.
    """
    label, weight = level.label, level.weight
    known_weight, parent_cost = compute_weight_and_cost(classes, class_counts, rules)
    low, squares, class_terms = _start_scan(
        entries[n_scanned:], level, rules, classes, class_counts
    )
    min_rows = rules.limits.min_rows_in_leaf
    n_extra = len(entries) - n_scanned
    min_weight = max(min_side - EPSILON, rules.limits.min_weight_in_leaf)
    best_gain, best_n, best_low, n_thresholds, n_updated = 0.0, 0, 0.0, 0, 0
    for n in range(1, min(n_scanned, n_scanned + 1 - min_rows)):
        entry, next_entry = entries[np.uint64(n - 1)], entries[np.uint64(n)]
        added, counts = weight[get_row(entry)], get_class_counts(entry, label, class_counts)
        squares += added * (2 * counts["low"] + added) * counts["inverse"]
        counts["low"] += added
        low += added
        if get_key(entry) == get_key(next_entry):
            continue
        high = known_weight - low
        if min(low, high) < min_weight or n + n_extra < min_rows:
            continue
        if rules.min_gap:
            below, above = level.row[get_row(entry)], level.row[get_row(next_entry)]
            if not values[below] + rules.min_gap < values[above]:
                continue
        n_thresholds += 1
        chi_squared_numerator = known_weight * squares - low * low * (
            1 - 1e-9
        )  # rounding must not lower the bound
        if (
            known_weight * chi_squared_numerator
            < best_gain * total_weight * math.log(2) * low * high
        ):
            continue
        for j in range(min(n - n_updated, len(classes))):
            counts = class_counts[
                get_changed_class(entries, n_updated, n - n_updated, j, label, classes)
            ]
            class_terms += _update_term(counts, rules)
        n_updated = n
        children_cost = compute_xlogx(low, rules) + compute_xlogx(high, rules) - class_terms
        gain = compute_gain(parent_cost - children_cost, known_weight, total_weight, rules)
        if gain - best_gain > rules.tie_tolerance:
            best_gain, best_n, best_low = gain, n, low
        elif n_thresholds == 1:
            best_n, best_low = n, low
    return best_gain, best_n, best_low, n_thresholds


@inlined
def _start_scan(
    below: Array, level: Level, rules: GrowthRules, classes: Ints, class_counts: Array
) -> tuple[float, float, float]:
    """Initialize the counts with only the entries `below` on the low side; return their totals."""
    for k in classes:
        class_counts[k]["low"], class_counts[k]["term"] = 0.0, 0.0
    for entry in below:
        class_counts[level.label[get_row(entry)]]["low"] += level.weight[get_row(entry)]
    low, squares, class_terms = 0.0, 0.0, 0.0
    for k in classes:
        counts = class_counts[k]
        counts["inverse"] = 1 / max(counts["total"], 1e-300)
        low += counts["low"]
        squares += counts["low"] ** 2 * counts["inverse"]
        class_terms += _update_term(counts, rules)
    return low, squares, class_terms


@inlined
def _update_term(counts: Any, rules: GrowthRules) -> float:
    """Update a class's term, and return its increase."""
    old: float = counts["term"]
    new = compute_xlogx(counts["low"], rules) + compute_xlogx(
        counts["total"] - counts["low"], rules
    )
    counts["term"] = new
    return new - old


@inlined
def _compute_min_side_weight(known_weight: float, rules: GrowthRules) -> float:
    """Return the weight that C4.5 requires on each side: a tenth of an average class."""
    if not rules.is_c45:
        return 0.0
    min_side = 0.1 * known_weight / rules.n_declared_classes
    if min_side - rules.min_branch_weight < EPSILON:
        return rules.min_branch_weight
    return MAX_SIDE_WEIGHT if min_side - MAX_SIDE_WEIGHT > EPSILON else min_side
