"""The threshold t of a test `x >= t` between neighbouring values: low < t <= high."""

from fractions import Fraction

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.schema import TICKS_PER_SECOND, Column, Kind

EXACT_POWERS = 22  # 10**22 is the largest power of ten that a float holds exactly


def compute_thresholds(column: Column, low: Array, high: Array) -> tuple[Floats, Ints]:
    """Return `Tree.threshold` and `Tree.threshold_remainder` for pairs of values."""
    no_remainders = np.zeros(len(low), np.int16)
    if column.step:  # the values are multiples of it already
        steps = np.ceil(np.rint(low / column.step + high / column.step) / 2)
        return np.where(
            np.isfinite(steps), compute_multiples(steps, column.step), high
        ) + 0.0, no_remainders
    if low.dtype.kind == "f":
        return compute_float_thresholds(low, high), no_remainders
    if column.is_number and max(int(high.max(initial=0)), -int(low.min(initial=0))) < 2**52:
        return (low + high) / 2, no_remainders
    exact = [
        _compute_integer_threshold(column, *pair)
        for pair in zip(low.tolist(), high.tolist(), strict=True)
    ]
    remainders = [int(t) - int(float(t)) for t in exact]
    return np.array([float(t) for t in exact]), np.array(remainders, np.int16)


def compute_multiples(counts: Floats, step: float) -> Floats:
    """Return `counts` times `step` as decimals: 0.3, not 0.30000000000000004."""
    fraction = Fraction(str(step))
    return counts * float(fraction.numerator) / float(fraction.denominator)


def compute_threshold(column: Column, pair: Array) -> int | float:
    """Return the threshold for one pair of values, [low, high], as a `Split` stores it."""
    approximate, remainder = compute_thresholds(column, pair[:1], pair[1:])
    is_integer = column.kind is not Kind.FLOAT and approximate[0].is_integer()
    return int(approximate[0]) + int(remainder[0]) if is_integer else float(approximate[0])


def compute_midpoints(low: Array, high: Array) -> Floats:
    """Return the exact midpoints of finite float32 values, as scikit-learn does."""
    return (low.astype(np.float64) + high) / 2


def compute_float_thresholds(low: Array, high: Array) -> Floats:
    """Midpoints without the noise of binary fractions: 2.45, not 2.4499999999999997.

    A midpoint is rounded to the digits that its two values can carry, unless that would move it
    by more than their own precision or out of (low, high].
    """
    digits = (7, 8, 9) if low.dtype == np.float32 else (15,)
    precision = float(np.finfo(low.dtype).eps)
    low, high = low.astype(np.float64), high.astype(np.float64)
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        thresholds = np.where((low < middle) & (middle <= high), middle, high)
        size = np.maximum(np.abs(low), np.abs(high))
        pending = np.flatnonzero(np.isfinite(size))
        for n_digits in digits:
            midpoints, magnitudes = thresholds[pending], size[pending]
            rounded = _round_to_decimals(
                midpoints, n_digits - 1 - np.floor(np.log10(magnitudes)).astype(np.int64)
            )
            is_valid = (
                (low[pending] < rounded)
                & (rounded <= high[pending])
                & (np.abs(rounded - midpoints) <= precision * magnitudes)
            )
            thresholds[pending[is_valid]] = rounded[is_valid]
            pending = pending[~is_valid]
            if not len(pending):
                break
    return thresholds + 0.0  # never -0.0


_POWERS = np.array([float(10**power) for power in range(EXACT_POWERS + 1)])


def _round_to_decimals(values: Floats, decimals: Ints) -> Floats:
    """Return the floats nearest to the values written with that many decimals."""
    scale = _POWERS.take(decimals, mode="clip")
    rounded: Floats = np.rint(values * scale) / scale
    for i in np.flatnonzero((decimals < 0) | (decimals > EXACT_POWERS)):
        rounded[i] = _round_scalar(float(values[i]), int(decimals[i]))
    return rounded


def _round_scalar(value: float, decimals: int) -> float:
    try:
        return round(value, decimals)
    except OverflowError:
        return value


def _compute_integer_threshold(column: Column, low: int, high: int) -> int | float:
    if column.is_number and max(high, -low) < 2**52:
        return (low + high) / 2
    step = 1
    if column.kind is Kind.TIMESTAMP:  # between two midnights, a midnight; likewise for minutes...
        second = TICKS_PER_SECOND[column.unit]
        steps = [86_400 * second, 3_600 * second, 60 * second, second]
        steps += [second // parts for parts in (10**3, 10**6, 10**9) if parts <= second]
        step = next(step for step in steps if low % step == high % step == 0)
    return -((low + high) // (-2 * step)) * step
