"""C4.5's pessimistic estimate of a leaf's errors, and pruning by it alone."""

import math
from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined, kernel
from gaintree._util.typing import Bools, Floats, Ints
from gaintree.splitting.criteria import EPSILON

MARGIN = 0.1  # by which the smaller of two trees may have more errors


class Confidence(NamedTuple):
    level: float
    z: float  # the standard normal quantile at 1 - level


@kernel
def prune_upward(parent: Ints, weights: Floats, confidence: Confidence, is_leaf: Bools) -> None:
    """Flag each node that should err no more as a leaf than its subtree, once that is pruned."""
    subtree_errors = np.zeros(len(parent))
    for node in range(len(parent) - 1, -1, -1):
        leaf_errors = estimate_errors(weights[node], confidence)
        is_leaf[node] |= is_no_worse(leaf_errors, subtree_errors[node])
        if node:
            subtree_errors[parent[node]] += leaf_errors if is_leaf[node] else subtree_errors[node]


@inlined
def is_no_worse(smaller: float, larger: float) -> bool:
    return smaller - (larger + MARGIN) < EPSILON


@inlined
def estimate_errors(class_weights: Floats, confidence: Confidence) -> float:
    """Return the upper confidence limit of the errors of a leaf with these weights."""
    total, max_weight = 0.0, 0.0
    for weight in class_weights:
        total, max_weight = total + weight, max(max_weight, weight)
    errors = total - max_weight
    if total < EPSILON:
        return 0.0
    if confidence.level > 0.5:
        return errors
    added = _estimate_added_errors(total, max(errors, 1.0), confidence.z)
    if errors < 1:  # the binomial limit is exact at no errors; from there to one, a straight line
        added_at_zero = total * (1 - confidence.level ** (1 / total))
        added = added_at_zero + errors * (added - added_at_zero)
    return errors + added


@inlined
def _estimate_added_errors(n: float, errors: float, z: float) -> float:
    """By the normal approximation, with half an error's correction for continuity."""
    if errors + 0.5 >= n:
        return max(n - errors, 0.0)
    rate = (errors + 0.5) / n
    root = math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    return n * (rate + z * z / (2 * n) + z * root) / (1 + z * z / n) - errors
