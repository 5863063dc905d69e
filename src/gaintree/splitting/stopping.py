"""The rules that stop growth at a node."""

from typing import NamedTuple

from gaintree._jit.decorators import inlined
from gaintree.splitting.criteria import TIE
from gaintree.tree.stop import Stop


class Limits(NamedTuple):
    """The stopping settings, in the units of the rows and weights being grown on."""

    max_depth: int
    min_rows_to_split: int
    min_rows_in_leaf: int
    min_weight_in_leaf: float
    min_impurity: float
    max_purity: float
    min_gain: float  # impurity removed, times weight


@inlined
def get_stop_reason(limits: Limits, depth: int, n_rows: int, impurity: float, purity: float) -> int:
    """The first rule that stops an impure node before any search, as a `Stop`."""
    if depth >= limits.max_depth:
        return Stop.MAX_DEPTH.value
    if n_rows < limits.min_rows_to_split:
        return Stop.MIN_SAMPLES_SPLIT.value
    if limits.min_impurity > 0 and impurity <= limits.min_impurity * (1 + TIE):
        return Stop.MIN_IMPURITY.value
    if limits.max_purity < 1 and purity >= limits.max_purity * (1 - TIE):
        return Stop.MAX_PURITY.value
    return Stop.NONE.value


@inlined
def meets_min_leaf_weight(limits: Limits, left_weight: float, weight: float) -> bool:
    """Whether both sides of a split may be leaves, by weight."""
    minimum = limits.min_weight_in_leaf
    return minimum == 0 or min(left_weight, weight - left_weight) >= minimum * (1 - TIE)
