"""The gain of every threshold, or of every category, of one column."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.measures.information import specific_gain
from gaintree.measures.inputs import to_series
from gaintree.measures.thresholds import find_first_best, score_thresholds
from gaintree.objectives import get_objective
from gaintree.schema import Category, Column
from gaintree.table import Table, Values
from gaintree.tree.conditions import Bound, RangeCondition, format_condition
from gaintree.tree.thresholds import compute_thresholds


@dataclass(frozen=True, eq=False, kw_only=True)
class GainCurveData:
    """For each threshold t: the rows above it (T, where `x >= t`), those below (F), and the gain.

    `rate` is the share of the positive class, or the mean of a numeric target. Without a suffix,
    `rate` and `impurity` are those of all the rows (D). Missing values join the side where they
    gain most.
    """

    column: Column
    target: str
    criterion: str
    positive: Category | None  # None for a numeric target
    values: Array  # the column's known values, for the histogram
    rate: float
    impurity: float
    best: int | None  # the position of the highest gain; None if there is no threshold

    # The remaining fields have an element for each threshold.
    thresholds: Floats  # days or ticks since 1970, for dates and timestamps
    threshold_remainders: Ints  # what a float drops from a whole number beyond 2**53
    gain: Floats
    missing_above: Bools
    rows_above: Floats
    rows_below: Floats
    rate_above: Floats
    rate_below: Floats
    impurity_above: Floats
    impurity_below: Floats

    @property
    def impurity_name(self) -> str:
        return get_objective(self.criterion).impurity_name

    def get_threshold(self, index: int) -> int | float:
        """Return the threshold at `index`, as an exact integer where the column has integers."""
        approximation = float(self.thresholds[index])
        remainder = int(self.threshold_remainders[index])
        return (
            int(approximation) + remainder
            if self._is_integer and approximation.is_integer()
            else approximation
        )

    def format_test(self, index: int) -> str:
        """Return the condition at the threshold `index` as text."""
        exact = self.get_threshold(index)
        missing = bool(self.missing_above[index])
        return format_condition(
            RangeCondition(self.column, Bound(exact, inclusive=True), missing=missing)
        )

    def compute_histogram(self, bins: int = 40) -> tuple[Floats, Ints]:
        """Return the edges and counts of at most `bins` bins of the finite values."""
        values = self.values[np.isfinite(self.values)].astype(np.float64)
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        if low == high:
            half_width = max(0.5, abs(low) * 2**-40)
            edges = np.array([low - half_width, high + half_width])
        elif max(high, -low) < 2**40 and (values == np.floor(values)).all():
            width = (high - low) // bins + 1  # each bar spans equally many whole numbers
            edges = low - 0.5 + width * np.arange((high - low) // width + 2)
        else:
            steps = np.linspace(0, 1, bins + 1)
            edges = np.unique(low * (1 - steps) + high * steps)
        return edges, np.histogram(values, edges)[0]

    def downsample(self, max_points: int) -> GainCurveData:
        """Return the curve at about `max_points` thresholds, including the best."""
        if self.best is None or len(self.gain) <= max_points:
            return self
        selection = np.union1d(
            np.linspace(0, len(self.gain) - 1, max_points).astype(int), [self.best]
        )
        names = [field.name for field in fields(self)]
        arrays = {
            name: getattr(self, name)[selection] for name in names[names.index("thresholds") :]
        }
        return replace(self, best=int(np.searchsorted(selection, self.best)), **arrays)

    def to_frame(self) -> pl.DataFrame:
        """Return one row per threshold, ascending, with the gain and both sides' statistics."""
        rate = "mean" if self.positive is None else "positive"
        frame = {
            "threshold": to_series(self.column, Values(self._get_exact_thresholds())),
            "gain": self.gain,
            "rows_above": self.rows_above.astype(np.int64),
            "rows_below": self.rows_below.astype(np.int64),
            f"{rate}_above": self.rate_above,
            f"{rate}_below": self.rate_below,
            f"{self.impurity_name}_above": self.impurity_above,
            f"{self.impurity_name}_below": self.impurity_below,
        }
        if (self.rows_above + self.rows_below > len(self.values)).any():  # some values are missing
            frame["gaps_above"] = self.missing_above
        if self.positive is not None:
            frame["positive_class"] = pl.Series([self.positive]).gather([0] * len(self.gain))
        return pl.DataFrame(frame)

    @property
    def _is_integer(self) -> bool:
        return self.values.dtype.kind != "f"

    def _get_exact_thresholds(self) -> Array:
        """Floats where they are exact. Among large integers, `x >= 2.5` is given as `x >= 3`."""
        if not self._is_integer or (self.column.is_number and not self.threshold_remainders.any()):
            return self.thresholds
        pairs = zip(
            np.ceil(self.thresholds).tolist(), self.threshold_remainders.tolist(), strict=True
        )
        return np.array(
            [int(approximation) + remainder for approximation, remainder in pairs],
            self.values.dtype,
        )


def compute_gain_curve(
    table: Table, feature: int, criterion: str, pos_label: Any = None
) -> GainCurveData:
    """Return the gain curve of `feature`, with rates of `pos_label` or the positive class."""
    target, values = table.schema.target, table.column(feature)
    positive = target.positive
    if pos_label is not None:
        positive = target.find_class(pos_label, "pos_label")
    elif positive is None and not target.is_regression:
        positive = target.choose_positive(np.bincount(table.y, table.weights))
    outcomes = table.y if positive is None else table.y == positive
    scores = score_thresholds(table, feature, criterion, outcomes)
    thresholds, remainders = compute_thresholds(
        scores.column, scores.values[:-1], scores.values[1:]
    )
    selection = slice(len(thresholds))  # "is missing" has no place on the axis

    def to_target_units(impurities: Any) -> Any:
        with np.errstate(over="ignore"):
            return impurities * scores.unit * scores.unit

    return GainCurveData(
        column=scores.column,
        target=target.name,
        criterion=criterion,
        positive=None if positive is None else target.classes[positive],
        values=values.data[~values.is_missing()].astype(scores.values.dtype, copy=False),
        rate=scores.mean,
        impurity=to_target_units(scores.impurity),
        best=find_first_best(scores.gain[selection], scores.impurity),
        thresholds=thresholds,
        threshold_remainders=remainders,
        gain=to_target_units(scores.gain[selection]),
        missing_above=scores.missing_above[selection],
        rows_above=scores.above.rows[selection],
        rows_below=scores.below.rows[selection],
        rate_above=scores.above.mean[selection],
        rate_below=scores.below.mean[selection],
        impurity_above=to_target_units(scores.above.impurity[selection]),
        impurity_below=to_target_units(scores.below.impurity[selection]),
    )


def compute_category_gains(table: Table, feature: int) -> pl.DataFrame:
    """Return the `value`, `share` and `gain` of each category of `feature`.

    For regression, the gain is the squared distance of the category's mean from the overall mean.
    """
    column, values = table.get_typed(feature)
    x = pl.Series(column.name, [*column.categories, None]).gather(values.data)
    if not table.schema.target.is_regression:
        return specific_gain(x, table.y, table.weights)
    rows = pl.DataFrame({"value": x, "y": table.y, "w": table.row_weights})
    mean = pl.col("y").cast(pl.Float64).dot("w") / pl.col("w").sum()
    groups = rows.filter(pl.col("w") > 0).group_by("value").agg(pl.sum("w"), mean)
    return groups.sort("value", nulls_last=True).select(
        "value", share=pl.col("w") / pl.sum("w"), gain=(pl.col("y") - mean) ** 2
    )
