"""The arrays that the kernels work on. Their callers allocate them all."""

from typing import NamedTuple

import numpy as np

from gaintree._jit.decorators import as_int, inlined
from gaintree._util.typing import Array, Floats, Ints
from gaintree.splitting.criteria import NodeStats, Scoring
from gaintree.splitting.entries import MISSING_KEY, get_key, get_row

STRICT = 2  # times a direction: missing values count as the highest, as scikit-learn has it


# The targets and weights of the rows. Their type selects the scan that is compiled.
class BinaryTargets(NamedTuple):
    y: Ints
    weights: Floats | None
    scoring: Scoring


class MulticlassTargets(NamedTuple):
    y: Ints
    weights: Floats | None
    scoring: Scoring


class RegressionTargets(NamedTuple):
    y: Floats  # scaled by a power of two so that no sum overflows
    weights: Floats | None
    scoring: Scoring


class MedianTargets(NamedTuple):
    """Targets for absolute error. Threads share the arrays: each node has its own part."""

    y: Floats
    weights: Floats | None
    scoring: Scoring
    y_keys: Ints  # by row: they order as the targets do
    position: Ints  # by row: its index in `ranked`
    ranked: Array  # by position: each node's entries, in order of their targets
    residuals: Floats  # by position
    signs: Floats  # by row: the residual's sign, centred and scaled for the sign gain
    scratch: Array  # these two are for sorting
    offsets: Array


type Targets = BinaryTargets | MulticlassTargets | RegressionTargets | MedianTargets


class SplitInfo(NamedTuple):
    """A split. A category column's subset is not kept, but found again by `mark_sides`."""

    score: float  # by which columns compete: `gain`, less any selection-bias penalty
    feature: int  # -1 if there is no split
    cut: int
    missing_go_left: bool
    gain: float  # the criterion's own score


class ScanBuffers(NamedTuple):
    """One thread's working space. Class sums are integers unless rows have weights."""

    left: Array  # the sums of the rows left of the cut
    ahead: Array  # the same, at the end of the block being scanned
    running: Array  # two classes: the sums at the start of each block
    upper_bounds: Floats  # by column; the fields below serve to compute them
    positions: Ints  # the rarer class's positions in a column, or each class's position in `steps`
    steps: Floats  # see `_tabulate_steps`
    residuals: Floats  # by row
    reciprocals: Floats  # by the size of a cut's smaller side: its gain over its squared sum
    rounded: Ints  # the residuals in 16 bits
    ranks: Ints  # these two are for `medians`
    costs: Floats
    offers: Floats  # gain ratio: each column's split. See `record_offer`
    directions: Ints  # by column: 1 or -1 if the target must rise or fall with it, or else 0


@inlined
def get_weight(weights: Floats | None, entry: np.uint64) -> float:
    """An entry's weight: the integer 1 where there are none, so that counts stay integers."""
    if weights is None:
        return as_int(1)
    return float(weights[get_row(entry)])


@inlined
def compute_residual(targets: RegressionTargets, node: NodeStats, entry: np.uint64) -> float:
    """An entry's target less the node's mean, in the node's scale."""
    return float(targets.y[get_row(entry)] - node.centre - node.drift) * node.residual_scale


@inlined
def violates_monotonic_constraint(
    direction: int, excess: float, gain: float, node: NodeStats, column: Array, cut: int
) -> bool:
    """Whether a cut breaks a monotonic constraint. The test "is missing" does only if `STRICT`.

    `excess` is above zero if the left side has the higher mean, or more of class 1.
    """
    is_backward = direction * excess > 0 and gain > node.tolerance
    return is_backward and (abs(direction) == STRICT or bool(get_key(column[cut]) != MISSING_KEY))
