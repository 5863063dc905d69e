"""The first step of the pipeline: from a table to the float32 matrix that scikit-learn reads.

Plain rounding can carry a value across a threshold. So each interval between two of a column's
thresholds gets its own run of float32 values, and a value is rounded to the nearest in that run.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from gaintree._util.typing import Array, Floats
from gaintree.errors import DataError, ExportError
from gaintree.export import UniqueNames
from gaintree.export.binary import Thresholds, collect_thresholds
from gaintree.schema import Column, Kind, Schema
from gaintree.table import Values, conform_rows
from gaintree.tree import Tree
from gaintree.tree.conditions import (
    CategoryCondition,
    MissingCondition,
    RangeCondition,
    format_condition,
    format_value,
)
from gaintree.tree.predict import rank_values

LARGEST = np.finfo(np.float32).max  # scikit-learn refuses infinity


@dataclass(frozen=True, eq=False)
class RoundedColumn:
    """One column of the matrix: numbers, days since `origin`, or the codes of categories."""

    feature: int
    column: Column
    thresholds: Thresholds

    @property
    def is_time(self) -> bool:
        return self.column.kind in (Kind.DATE, Kind.TIMESTAMP)

    @property
    def origin(self) -> int:
        """The midnight before the first threshold: float32 is finest near zero."""
        if not (self.is_time and self.thresholds.values):
            return 0
        return int(
            self.thresholds.values[0] - self.thresholds.values[0] % self.column.ticks_per_day
        )

    @property
    def name(self) -> str:
        since = f" (days since {format_value(self.column, self.origin)})" if self.is_time else ""
        return self.column.name + since

    @cached_property
    def ideal_thresholds(self) -> Floats:
        """For scikit-learn's `x <= threshold`: just below each of ours, on the matrix's scale."""
        thresholds = np.array(self.thresholds.values, np.float64)
        return (
            self._scale_values(thresholds - 0.5)
            if self.thresholds.is_integer
            else np.nextafter(thresholds, -np.inf)
        )

    @cached_property
    def nearest_below(self) -> Array:
        """The largest float32 on the low side of each threshold. Close thresholds can share one."""
        ideal = self.ideal_thresholds.clip(-LARGEST, LARGEST)
        rounded = ideal.astype(np.float32)
        return np.where(rounded > ideal, np.nextafter(rounded, -LARGEST), rounded)

    @cached_property
    def ends(self) -> Array:
        """The last float32 of each interval: `nearest_below`, moved apart where they are shared."""
        ends = np.append(self.nearest_below, LARGEST)
        for i in range(1, len(ends) - 1):
            ends[i] = max(ends[i], np.nextafter(ends[i - 1], LARGEST))
        for i in reversed(range(len(ends) - 1)):
            ends[i] = min(ends[i], np.nextafter(ends[i + 1], -LARGEST))
        return ends

    def convert_threshold(self, condition: RangeCondition) -> float:
        if condition.high is None:
            return np.inf  # scikit-learn's own way to ask whether a value is known
        position = self.thresholds.find_index(condition)
        ideal, end = float(self.ideal_thresholds[position]), self.ends[position]
        return ideal if float(end) <= ideal < float(np.nextafter(end, LARGEST)) else float(end)

    def encode(self, values: Values) -> Array:
        doubles = values.data.astype(np.float64)
        if self.thresholds.is_integer:
            interval = rank_values(values, list(map(int, self.thresholds.values)))
        else:
            interval = np.searchsorted(self.thresholds.values, doubles, side="right")
        starts = np.append(-LARGEST, np.nextafter(self.ends[:-1], LARGEST))
        inside = self._scale_values(doubles).clip(starts[interval], self.ends[interval])
        return np.where(values.is_missing(), np.nan, inside)

    def _scale_values(self, stored: Floats) -> Floats:
        return (stored - self.origin) / self.column.ticks_per_day if self.is_time else stored


def round_columns(tree: Tree) -> list[RoundedColumn]:
    """Every column. Refuses if two tests on one path leave no float32 for the rows between."""
    columns = list(map(RoundedColumn, count(), tree.schema.columns, collect_thresholds(tree)))
    path: list[tuple[int, float] | None] = []  # the feature and the float32 of each test above
    on_path: dict[tuple[int, float] | None, RangeCondition] = {}
    for node in tree.walk():
        while len(path) > node.depth:
            on_path.pop(path.pop(), None)
        test = next(
            (c for c, _ in node.branches[:1] if isinstance(c, RangeCondition) and c.high), None
        )
        if test is None:
            path.append(None)
            continue
        rounded = columns[tree.feature[node.id]]
        key = rounded.feature, float(rounded.nearest_below[rounded.thresholds.find_index(test)])
        if on_path.setdefault(key, test).high != test.high:
            raise ExportError(
                f"scikit-learn reads float32, which cannot tell {format_condition(on_path[key])} "
                f"from {format_condition(test)}, and training rows lie between them. Round the "
                f"column or subtract an offset and fit again, or export to SQL, Python or ONNX."
            )
        path.append(key)
    return columns


@dataclass(frozen=True, eq=False)
class IndicatorColumn:
    """1 where a row's category is among those of a condition, and 0 elsewhere."""

    feature: int
    condition: CategoryCondition

    @property
    def name(self) -> str:
        condition = self.condition
        return format_condition(
            condition if condition.codes else MissingCondition(condition.column)
        )

    def encode(self, values: Values) -> Array:
        listed = np.isin(values.data, list(self.condition.codes))
        return listed | values.is_missing() if self.condition.missing else listed


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Reads a table as the tree's own `predict` does. It is made fitted, by `to_sklearn`."""

    schema_: Schema
    outputs_: list[RoundedColumn | IndicatorColumn]
    blended_: tuple[int, ...]  # the columns in which C4.5 would share a missing value out

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Array:
        rows = conform_rows(X, self.schema_)
        for feature in self.blended_:
            if (missing := rows.column(feature).is_missing()).any():
                raise DataError(
                    f"Column {self.schema_.names[feature]!r} is missing in row {missing.argmax()}, "
                    'which C4.5 blends and scikit-learn cannot. Fit with missing="branch".'
                )
        matrix = np.empty((rows.n_rows, len(self.outputs_)), np.float32, order="F")
        for position, output in enumerate(self.outputs_):
            matrix[:, position] = output.encode(rows.column(output.feature))
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names = UniqueNames([])
        return np.array([names.reserve_name(output.name) for output in self.outputs_], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    def __sklearn_clone__(self) -> Self:
        """It cannot be fitted again, so a copy of the pipeline keeps it."""
        return self
