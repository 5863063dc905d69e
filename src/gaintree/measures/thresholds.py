"""The exact splitter: the gain of `x >= t` at every midpoint t between neighbouring values.

With T the rows that pass and F the rest, gain = H(D) − |T|/|D|·H(T) − |F|/|D|·H(F). Once the rows
are sorted, F is a prefix and T a suffix, so one pass from each end scores every threshold.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.errors import DataError
from gaintree.measures.inputs import read_pair, to_value
from gaintree.objectives import get_objective
from gaintree.objectives.base import (
    GAIN_TOLERANCE,
    compute_impurity_decrease,
    divide_or_zero,
    floor_power_of_two,
)
from gaintree.schema import Column, Kind
from gaintree.table import Table, Values
from gaintree.tree.conditions import Bound, MissingCondition, RangeCondition, format_condition
from gaintree.tree.thresholds import compute_threshold


@dataclass(frozen=True)
class BestSplit:
    """A column's best test.

    Attributes
    ----------
    threshold : number, date, datetime or None
        The t of `x >= t`. None when x is constant, or when "x is missing" is the best test.
    gain : float
        The impurity that the test removes.
    test : str or None
        The test in words, with the side that missing values take.
    """

    threshold: Any
    gain: float
    test: str | None


def best_split(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, criterion: str = "auto"
) -> BestSplit:
    """Find the test `x >= t` with the highest gain, the lowest `t` among equals.

    Missing values take the better side.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        Numbers, booleans, dates or timestamps.
    y : array-like of shape (n_samples,)
        Class labels or regression targets.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    criterion : str, default="auto"
        A `criterion` of `TreeClassifier` or `TreeRegressor`: "entropy", "gini", "squared_error",
        "poisson" or "absolute_error". "auto" is entropy, in bits, unless `y` holds fractions.

    Returns
    -------
    BestSplit
        The `threshold`, its `gain`, and the `test` as text.
    """
    table, criterion_name = read_pair(x, y, sample_weight, criterion)
    return score_thresholds(table, 0, criterion_name).make_best_split()


class SplitSide(NamedTuple):
    """The rows on one side of each threshold."""

    rows: Floats
    fraction: Floats  # of all the weight
    impurity: Floats
    mean: Floats  # of the outcomes


@dataclass(frozen=True)
class ScoredThresholds:
    """Threshold i lies just above `values[i]`. Missing values add one above all.

    Impurities and gains are in the square of `unit`, which is 1 unless the target is a number.
    """

    column: Column
    values: Array
    impurity: float
    mean: float  # of the outcomes
    unit: float
    below: SplitSide
    above: SplitSide
    missing_above: Bools
    gain: Floats

    @property
    def best(self) -> int | None:
        return find_first_best(self.gain, self.impurity)

    def make_best_split(self) -> BestSplit:
        index = self.best
        if index is None:
            return BestSplit(None, 0.0, None)
        gain = float(self.gain[index]) * self.unit * self.unit
        if index == len(self.values) - 1:
            return BestSplit(None, gain, format_condition(MissingCondition(self.column)))
        threshold = compute_threshold(self.column, self.values[index : index + 2])
        condition = RangeCondition(
            self.column, Bound(threshold, True), missing=bool(self.missing_above[index])
        )
        return BestSplit(to_value(self.column, threshold), gain, format_condition(condition))


def score_thresholds(
    table: Table, feature: int, criterion: str, outcomes: Array | None = None
) -> ScoredThresholds:
    """Score every threshold of one column. Each side also averages any `outcomes`."""
    column, values = _as_ordered_column(table.schema.columns[feature], table.column(feature))
    objective = get_objective(criterion)
    y, unit = objective.rescale_targets(table.y)
    weights = table.row_weights / table.row_weights.max()
    outcomes = np.zeros(len(y)) if outcomes is None else outcomes
    scale = floor_power_of_two(float(np.abs(outcomes).max()))  # or their sum could overflow
    weighted_outcomes = weights * (outcomes / scale)

    def summarize_prefixes(order: Ints, sizes: Ints) -> SplitSide:
        ordered_weights, last = weights[order], sizes - 1
        total = np.cumsum(ordered_weights)
        impurity = objective.compute_prefix_impurities(y[order], ordered_weights, sizes)
        mean = divide_or_zero(np.cumsum(weighted_outcomes[order])[last], total[last]) * scale
        return SplitSide(sizes.astype(np.float64), total[last] / total[-1], impurity, mean)

    def summarize_sides(order: Ints, n_below: Ints) -> tuple[SplitSide, SplitSide, Floats]:
        low, high = (
            summarize_prefixes(order, n_below),
            summarize_prefixes(order[::-1], len(order) - n_below),
        )
        return (
            low,
            high,
            compute_impurity_decrease(
                before, low.fraction * low.impurity + high.fraction * high.impurity
            ),
        )

    before = objective.compute_impurity(y, weights)
    missing, non_missing = np.flatnonzero(values.is_missing()), np.flatnonzero(~values.is_missing())
    non_missing = non_missing[np.argsort(values.data[non_missing], kind="stable")]
    distinct, counts = np.unique(values.data[non_missing], return_counts=True)
    n_below = np.cumsum(counts if len(missing) else counts[:-1])

    below, above, gain = summarize_sides(np.concatenate((non_missing, missing)), n_below)
    missing_above = np.full(len(gain), len(missing) > 0)
    if len(missing):  # try them below, too, and keep that where that is better
        *others, other_gain = summarize_sides(
            np.concatenate((missing, non_missing)), n_below[:-1] + len(missing)
        )
        better = np.flatnonzero(other_gain > gain[:-1] + GAIN_TOLERANCE * before)
        gain[better], missing_above[better] = other_gain[better], False
        for field, other in zip([*below, *above], [*others[0], *others[1]], strict=True):
            field[better] = other[better]
    mean = float(np.average(outcomes / scale, weights=weights)) * scale
    return ScoredThresholds(column, distinct, before, mean, unit, below, above, missing_above, gain)


def find_first_best(gains: Floats, impurity: float) -> int | None:
    """Return the first gain that equals the highest, rounding aside."""
    return int(np.argmax(gains >= gains.max() - GAIN_TOLERANCE * impurity)) if len(gains) else None


def _as_ordered_column(column: Column, values: Values) -> tuple[Column, Values]:
    """Return the column as an ordered one. False and true count as 0 and 1."""
    if column.is_boolean:
        integers = Values(values.data.astype(np.int64), values.is_missing())
        return replace(column, kind=Kind.INTEGER, categories=()), integers
    if column.is_category:
        raise DataError(
            f"Column {column.name!r} holds categories, which have no thresholds. Measure it with "
            "information_gain or specific_gain, or convert it to numbers."
        )
    return column, values
