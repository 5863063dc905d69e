"""Converting the caller's data to a `Table`, and inferring its schema."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.typing import Bools
from gaintree.errors import DataError, SettingError
from gaintree.schema import MISSING, Category, Column, Kind, Schema, Target, find_column
from gaintree.table import sparse, targets
from gaintree.table.arrays import convert_codes
from gaintree.table.sources import Source, convert_column, open_source
from gaintree.table.table import Table, TypedColumn


def make_table(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    regression: bool = False,
    categorical_features: Any = "auto",
    skips_unlabelled: bool = False,
) -> Table:
    """Type and check the caller's data. Rows without weight leave no trace, even in the schema."""
    source = open_source(X)
    _check_not_empty(source)
    labels = targets.read_target(y, source.n_rows, allows_missing=skips_unlabelled)
    weights, n_unlabelled = targets.read_labelled_weights(sample_weight, labels)
    present = None if weights is None or weights.all() else weights > 0
    absent: frozenset[Category] = frozenset()
    if weights is not None and present is not None:
        absent = targets.find_absent_classes(labels, present)
        labels, weights = _filter_rows(labels, present), weights[present]

    encoded: Any
    if regression:
        encoded = targets.encode_numbers(labels)
        target = Target(labels.column.name, task="regression", bounds=targets.infer_bounds(encoded))
    else:
        target, encoded = targets.encode_classes(labels, y)

    names = source.names or [f"x{feature}" for feature in range(source.n_columns)]
    columns, data = read_columns(
        source, names, find_categorical_features(categorical_features, names), present
    )
    return Table(
        schema=Schema(columns, target, named=source.names is not None),
        n_rows=len(encoded),
        y=encoded,
        weights=None if weights is None or (weights == 1).all() else weights,
        present=present,
        absent_classes=absent,
        n_unlabelled=n_unlabelled,
        **data,
    )


def as_column(cells: Any, name: str = "x", *, as_category: bool = False) -> TypedColumn:
    """Type one series, array or list. With `as_category`, each distinct value is a category."""
    typed = convert_column(name, cells, as_category=as_category)
    return to_category(typed) if as_category else typed


def to_category(typed: TypedColumn) -> TypedColumn:
    column, values = typed
    if column.is_category:
        return typed
    missing = values.is_missing()
    distinct, positions = targets.find_distinct_values(values.data[~missing])
    codes = np.full(len(missing), MISSING)
    codes[~missing] = positions
    if not column.is_number:
        unit = "D" if column.kind is Kind.DATE else column.unit
        distinct = np.datetime_as_string(distinct.astype(f"M8[{unit}]"), unit="auto")
    return convert_codes(column.name, codes, distinct.tolist())


def read_columns(
    source: Source, names: list[str], categorical: set[int], present: Bools | None
) -> tuple[tuple[Column, ...], dict[str, Any]]:
    if source.sparse is not None and not categorical:
        matrix_rows = source.sparse if present is None else source.sparse[present]
        flags = sparse.find_missing_columns(matrix_rows).tolist()
        return tuple(map(Column, names, [Kind.FLOAT] * len(names), flags, strict=True)), {
            "sparse": matrix_rows
        }
    if source.matrix is not None and not categorical:
        matrix = source.matrix if present is None else source.matrix[present]
        any_missing = np.isnan(matrix.min())  # one quick pass that allocates nothing
        has_missing = np.isnan(matrix.min(axis=0)).tolist() if any_missing else [False] * len(names)
        return tuple(map(Column, names, [Kind.FLOAT] * len(names), has_missing, strict=True)), {
            "matrix": matrix
        }
    typed = [_read_column(source.fetch(j), name, j in categorical) for j, name in enumerate(names)]
    if present is not None:
        typed = [_filter_rows(typed_column, present) for typed_column in typed]
    return tuple(typed_column.column for typed_column in typed), {
        "columns": {j: typed_column.values for j, typed_column in enumerate(typed)}
    }


def _read_column(cells: Any, name: str, is_listed: bool) -> TypedColumn:
    typed = convert_column(name, cells, as_category=is_listed)
    if is_listed and typed.column.kind is Kind.TIMESTAMP:  # an export could not match their text
        raise SettingError(
            f"categorical_features lists {name!r}, which holds timestamps. Leave it out, to split "
            "on earlier and later, or convert it to dates or text."
        )
    return to_category(typed) if is_listed else typed


def _filter_rows(typed: TypedColumn, rows: Bools) -> TypedColumn:
    """Return the column as if only these rows had been given."""
    column, values = typed.column, typed.values.take(rows)
    if column.is_category and not column.declared and not column.is_boolean:
        used = np.unique(values.data[values.data != MISSING])
        codes = np.where(values.data == MISSING, MISSING, np.searchsorted(used, values.data))
        return convert_codes(column.name, codes, [column.categories[code] for code in used])
    return TypedColumn(replace(column, has_missing=bool(values.is_missing().any())), values)


def find_categorical_features(categorical_features: Any, names: list[str]) -> set[int]:
    """Return the indices of the columns to read as categories, whatever their type."""
    if categorical_features is None or isinstance(categorical_features, str):
        return set()
    columns = list(categorical_features)
    if columns and all(isinstance(flag, bool | np.bool_) for flag in columns):
        if len(columns) != len(names):
            raise SettingError(
                f"categorical_features has {len(columns)} flags for {len(names)} columns."
            )
        return set(np.flatnonzero(columns).tolist())
    try:
        return {find_column(column, names) for column in columns}
    except DataError as error:
        raise SettingError(f"categorical_features: {error}") from None


def _check_not_empty(source: Source) -> None:
    shape = (source.n_rows, source.n_columns)
    if not source.n_rows:
        raise DataError("The table has no rows, so there is nothing to learn from.")
    if not source.n_columns:
        raise DataError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
