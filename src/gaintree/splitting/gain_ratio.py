"""Quinlan's rule for choosing among columns by gain ratio.

Each column offers its split of highest gain. Among the columns of at least average gain, the
highest ratio of gain to split information wins. The average keeps out the splits that have a high
ratio only because they set very few rows apart.
"""

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Floats
from gaintree.splitting.criteria import NO_SCORE, NodeStats, Scoring, xlogx

RATIO_TOLERANCE = 1e-9  # dividing by a small split information magnifies the rounding error


@inlined
def compute_split_cost(scoring: Scoring, side_weight: float, weight: float) -> float:
    """Return the split information times `weight`, given the weight of either side."""
    sides = xlogx(scoring, side_weight) + xlogx(scoring, max(weight - side_weight, 0.0))
    return xlogx(scoring, weight) - sides


@inlined
def compute_ratio(gain: float, split_cost: float, node: NodeStats) -> float:
    """Return the gain ratio, or 0 if the gain or the split information is rounding error."""
    if abs(gain) <= node.tolerance or split_cost <= RATIO_TOLERANCE * node.weight:
        return 0.0
    return gain / split_cost


@lean_kernel
def find_highest_ratio(gains: Floats, split_costs: Floats, node: NodeStats) -> int:
    """Return the index of the first winner among the offered splits, or -1 if there are none."""
    total_gain = 0.0
    for i in range(len(gains)):
        total_gain += gains[i]
    min_gain = total_gain / max(len(gains), 1) - node.tolerance
    best_ratio = NO_SCORE
    best_index = -1
    for i in range(len(gains)):
        ratio = compute_ratio(gains[i], split_costs[i], node)
        if gains[i] >= min_gain and ratio > best_ratio + RATIO_TOLERANCE:
            best_ratio = ratio
            best_index = i
    return best_index
