"""Typed columns, ready for kernels. They may share the caller's memory and are never written to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.schema import MISSING, Category, Column, Kind, Schema
from gaintree.table.roles import ColumnRoles
from gaintree.table.sparse import get_dense_column


class Values(NamedTuple):
    """One column's data in full precision.

    Floats are float32 or float64, with NaN for a missing value. Integers, dates and timestamps are
    int64 (uint64 where that is too small), with `missing` beside them if they have any. Categories
    are int32 codes, with `MISSING` and `UNSEEN` below zero.
    """

    data: Array
    missing: Bools | None = None

    def is_missing(self) -> Bools:
        if self.data.dtype.kind == "f":
            return np.asarray(np.isnan(self.data))
        if self.data.dtype == np.int32:
            return np.asarray(self.data == MISSING)
        return np.zeros(len(self.data), bool) if self.missing is None else self.missing

    def take(self, rows: Ints | Bools | slice) -> Values:
        return Values(self.data[rows], None if self.missing is None else self.missing[rows])


class TypedColumn(NamedTuple):
    """A column's data with its own description."""

    column: Column
    values: Values

    def take(self, rows: Ints | Bools | slice) -> TypedColumn:
        return TypedColumn(self.column, self.values.take(rows))


def make_placeholder(column: Column, n_rows: int) -> TypedColumn:
    """Return a constant column that holds the index of an excluded one. No split can use it."""
    placeholder = Column(column.name, column.kind, column.is_category, is_excluded=True)
    if column.is_category:
        return TypedColumn(placeholder, Values(np.full(n_rows, MISSING, np.int32)))
    dtype = np.float32 if column.kind is Kind.FLOAT else np.int64
    return TypedColumn(placeholder, Values(np.zeros(n_rows, dtype)))


class FoldKey(NamedTuple):
    """A number for each row that is no feature, but says which rows belong together in a fold."""

    name: str  # of the column that it came from, if any
    numbers: Ints  # the group's index, or the rank in time
    # Unlike `numbers`, these do not depend on the other rows: a hash of the group between 0 and
    # 1, or the time itself.
    values: Floats

    def take(self, rows: Ints) -> FoldKey:
        return FoldKey(self.name, self.numbers[rows], self.values[rows])


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """Rows under a schema. Floats stay whole, as `matrix` or `sparse`; the rest is `columns`."""

    schema: Schema
    n_rows: int
    columns: Mapping[int, Values] = field(default_factory=dict)  # may omit what a tree never tests
    matrix: Array | None = None
    sparse: Any = None  # a SciPy matrix from `table.sparse`

    def column(self, feature: int) -> Values:
        if self.sparse is not None:
            return Values(get_dense_column(self.sparse, feature))
        return self.columns[feature] if self.matrix is None else Values(self.matrix[:, feature])

    def get_typed(self, feature: int) -> TypedColumn:
        return TypedColumn(self.schema.columns[feature], self.column(feature))

    def with_columns(self, replacements: Mapping[int, TypedColumn]) -> Self:
        """Return the rows with some columns replaced, by index."""
        if not replacements:
            return self
        features = range(len(self.schema.columns))
        typed = [replacements.get(feature) or self.get_typed(feature) for feature in features]
        schema = replace(self.schema, columns=tuple(typed.column for typed in typed))
        columns = {feature: typed.values for feature, typed in enumerate(typed)}
        return replace(self, schema=schema, columns=columns, matrix=None)

    def has_column(self, feature: int) -> bool:
        """Return whether the column was read. One that a tree never tests may not have been."""
        return feature in self.columns or self.matrix is not None or self.sparse is not None

    def take(self, rows: Ints) -> Self:
        """Only these rows, under the same schema."""
        columns = {feature: values.take(rows) for feature, values in self.columns.items()}
        matrix = self.matrix
        if matrix is not None:  # `take` is quicker, but would first copy any other layout whole
            matrix = matrix.take(rows, axis=0) if matrix.flags.c_contiguous else matrix[rows]
        sparse = None if self.sparse is None else self.sparse[rows]
        return replace(self, n_rows=len(rows), columns=columns, matrix=matrix, sparse=sparse)


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Rows):
    """Rows with their targets and weights: what a learner learns from."""

    y: Array  # int32 positions among the classes, or float64 for regression
    weights: Floats | None = None  # positive; None means all 1
    exposure: Floats | None = None  # if `y` is a rate; it is a factor of `weights`
    durations: Floats | None = None  # if `y` is censored; they determine `exposure`
    present: Bools | None = None  # which of the caller's rows these are, if some had no weight
    groups: FoldKey | None = None  # rows with the same number stay on one side of every fold
    times: FoldKey | None = (
        None  # ranks in time: a fold is scored on later rows than it learns from
    )
    absent_classes: frozenset[Category] = frozenset()  # those that only weightless rows had
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    non_features: tuple[
        TypedColumn, ...
    ] = ()  # other columns, which may hold the groups or the time
    breakdown: TypedColumn | None = None  # the column by whose values scores are broken down
    n_unlabelled: int = 0  # the caller's rows that were left out for lack of a label

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def sample_weights(self) -> Floats:
        """`row_weights` without the exposure."""
        return self.row_weights if self.exposure is None else self.row_weights / self.exposure

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    def with_weights(self, weights: Floats | None) -> Self:
        """The table with these weights, less the rows whose weight is zero."""
        table = replace(self, weights=None if weights is None or (weights == 1).all() else weights)
        if weights is None or weights.all():
            return table
        present = np.ones(self.n_rows, bool) if self.present is None else self.present.copy()
        present[present] = weights > 0
        return replace(table.take(np.flatnonzero(weights)), present=present)

    def take(self, rows: Ints) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        groups, times = (key and key.take(rows) for key in (self.groups, self.times))
        taken = replace(super().take(rows), y=self.y[rows], weights=weights, present=None)
        exposure = None if self.exposure is None else self.exposure[rows]
        taken = replace(taken, durations=None if self.durations is None else self.durations[rows])
        non_features = tuple(typed.take(rows) for typed in self.non_features)
        return replace(
            taken,
            groups=groups,
            times=times,
            exposure=exposure,
            non_features=non_features,
            breakdown=self.breakdown and self.breakdown.take(rows),
        )
