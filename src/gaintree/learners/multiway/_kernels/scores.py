"""Gain and gain ratio from a scan's class counts, with the tolerances of ID3 or of C4.5."""

import math
from typing import Any

import numpy as np

from gaintree._jit.decorators import inlined
from gaintree._util.typing import Array, Ints
from gaintree.learners.multiway._kernels.state import GrowthRules
from gaintree.splitting.criteria import EPSILON
from gaintree.splitting.entries import get_label_bit, get_row

# A scan's state for one class.
CLASS_COUNTS = np.dtype(
    [
        ("total", np.float64),  # among the entries scanned
        ("inverse", np.float64),  # 1 / total
        ("low", np.float64),  # below the threshold, or in the current category
        ("term", np.float64),  # x·log x of the two sides, when it was last updated
    ]
)


@inlined
def compute_weight_and_cost(
    classes: Ints, class_counts: Array, rules: GrowthRules
) -> tuple[float, float]:
    weight, class_terms = 0.0, 0.0
    for k in classes:
        weight += class_counts[k]["total"]
        class_terms += compute_xlogx(class_counts[k]["total"], rules)
    return weight, compute_xlogx(weight, rules) - class_terms


@inlined
def compute_gain(
    cost_decrease: float, known_weight: float, total_weight: float, rules: GrowthRules
) -> float:
    """Return bits per unit of the node's weight, missing values included; 0 for rounding error."""
    is_negligible = (
        known_weight / total_weight * cost_decrease < EPSILON
        if rules.is_c45
        else cost_decrease <= rules.tie_tolerance * total_weight
    )
    return 0.0 if is_negligible else cost_decrease / total_weight


@inlined
def compute_gain_ratio(
    gain: float, branch_terms: float, known_weight: float, total_weight: float, rules: GrowthRules
) -> float:
    """Return gain over split information, with unscored missing values as one more branch."""
    information = (
        compute_xlogx(total_weight, rules)
        - branch_terms
        - compute_xlogx(total_weight - known_weight, rules)
    )
    return gain / (information / total_weight) if information > _get_zero_tolerance(rules) else 0.0


@inlined
def compute_xlogx(x: float, rules: GrowthRules) -> float:
    integer_part = np.int64(min(max(x, 0.0), len(rules.x_log_x) - 1.0))
    if integer_part == x:
        return np.float64(rules.x_log_x[np.uint64(integer_part)])
    return x * math.log2(x) if x > _get_zero_tolerance(rules) else 0.0


@inlined
def _get_zero_tolerance(rules: GrowthRules) -> float:
    return EPSILON if rules.is_c45 else 0.0


@inlined
def get_class_counts(entry: np.uint64, label: Ints, class_counts: Array) -> Any:
    """Return the counts of an entry's class. With two classes, the entry holds the label."""
    return class_counts[
        get_label_bit(entry) if len(class_counts) == 2 else np.uint64(label[get_row(entry)])
    ]


@inlined
def get_changed_class(
    entries: Array, first: int, length: int, j: int, label: Ints, classes: Ints
) -> Any:
    """Return the j-th class that a run may have changed: its entries', or the node's if fewer."""
    if length < len(classes):
        return np.uint64(label[get_row(entries[np.uint64(first + j)])])
    return np.uint64(classes[j])
