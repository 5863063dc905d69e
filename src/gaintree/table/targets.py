"""Checking and encoding the target and the weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.limits import MAX_CLASSES
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.errors import DataError, SettingError, suggest
from gaintree.schema import Category, Kind, Target, find_column
from gaintree.table.sources import convert_column, open_source
from gaintree.table.table import Table, TypedColumn


def read_optional_exposure(
    X: Any, target: Target, exposure: Any = None, first_row: int = 0
) -> Floats | None:
    """The exposure of each row of `X`, NaN where it is missing; None if there is none.

    `exposure` is an array or a column's name, by default the name that it had in training.
    `first_row` is the number by which errors refer to the first row.
    """
    if not target.exposure:
        if exposure is not None:
            raise SettingError("exposure was passed, but the model was fitted without one.")
        return None
    source = open_source(X)
    names = source.names or []
    if exposure is None and target.exposure not in names:
        return None
    if exposure is None or isinstance(exposure, str):
        exposure = source.fetch(find_column(exposure or target.exposure, names))
    column, values = convert_column("exposure", exposure)
    is_missing = values.is_missing()
    if len(is_missing) != source.n_rows or not (column.is_number or is_missing.all()):
        raise DataError(f"exposure must hold a number for each of the {source.n_rows:,} rows.")
    amounts = np.where(is_missing, np.nan, values.data).astype(np.float64)
    if (is_invalid := (amounts <= 0) | np.isinf(amounts)).any():
        row = int(is_invalid.argmax())
        raise DataError(
            f"The exposure is {amounts[row]:g} in row {first_row + row:,}. A prediction interval "
            "needs one that is finite and above 0, or missing."
        )
    return amounts


def read_target(y: Any, n_rows: int, *, allows_missing: bool = False) -> TypedColumn:
    """Return the target as a typed column with a value for every row."""
    if y is None:
        raise DataError("This requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise DataError(
            f"y must hold a label for each row, not a name. Pass the column, such as "
            f"table[{y!r}], and leave it out of X."
        )
    name = getattr(y, "name", None)
    try:
        typed = convert_column(name if name and isinstance(name, str) else "y", y)
    except DataError as error:
        raise DataError(f"Unknown label type. {error}") from None
    if len(typed.values.data) != n_rows:
        raise DataError(f"X has {n_rows:,} rows but y has {len(typed.values.data):,} labels.")
    if typed.column.has_missing and (not allows_missing or typed.values.is_missing().all()):
        missing = np.flatnonzero(typed.values.is_missing())
        raise DataError(
            f"The target {typed.column.name!r} is missing (NaN) in {len(missing):,} row(s), first "
            f"in row {missing[0]}. Drop those rows, or fill in their labels."
        )
    return typed


def encode_numbers(typed: TypedColumn) -> Floats:
    column, data = typed.column, typed.values.data
    if column.is_category and not any(isinstance(value, str) for value in column.categories):
        data = np.array(column.categories, dtype=np.float64)[data]
    elif not column.is_number:
        raise DataError(
            f"The target {column.name!r} holds {column.kind} values, and regression needs numbers. "
            "Use a classifier to predict categories."
        )
    if np.isinf(data).any():
        raise DataError(f"The target {column.name!r} is infinite in row {np.isinf(data).argmax()}.")
    return np.array(data, dtype=np.float64)


def encode_classes(typed: TypedColumn, y: Any) -> tuple[Target, Ints]:
    """Return the target with the sorted classes that occur, and each row's class index."""
    column = typed.column
    _check_discrete(typed)
    present, codes = find_distinct_values(typed.values.data)
    if len(present) > MAX_CLASSES:
        raise DataError(
            f"The target {column.name!r} has {len(present):,} classes; the limit is "
            f"{MAX_CLASSES:,}. Group the classes, or use regression if they are quantities."
        )
    classes = [column.categories[c] for c in present] if column.is_category else present.tolist()
    sorted_indices = np.argsort(sorted(range(len(classes)), key=classes.__getitem__)).astype(
        np.int32
    )
    target = Target(
        task="classification",
        name=column.name,
        classes=tuple(sorted(classes)),
        tie_order=tuple(sorted_indices.tolist()),
        n_declared=len(column.categories) if column.declared else len(classes),
        dtype=get_label_dtype(y, classes),
    )
    is_sorted = (sorted_indices == np.arange(len(sorted_indices))).all()
    return target, codes.astype(np.int32, copy=False) if is_sorted else sorted_indices.take(codes)


def count_distinct(values: Array) -> int:
    """Return `len(np.unique(values))`, several times faster for a short array."""
    ordered = np.sort(values)
    is_step = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # NaNs count once
    return int(np.count_nonzero(is_step)) + bool(len(values))


def find_distinct_values(data: Array) -> tuple[Array, Ints]:
    """`np.unique` with its inverse, by counting where the values are small whole numbers."""
    if data.dtype.kind == "i" and len(data) and data.min() >= 0 and data.max() < 2**16:
        occurs = np.bincount(data) > 0
        return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1).take(data)
    values = np.unique(data)
    return values, np.searchsorted(values, data)


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    try:
        weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}.") from None
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise DataError(
            f"sample_weight has shape {weights.shape}; give one weight per row: {n_rows:,}."
        )
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = bad.argmax()
        raise DataError(
            f"The weight of row {row} is {weights[row]}; weights must be finite and not negative."
        )
    return check_total(weights)


def read_labelled_weights(sample_weight: Any, labels: TypedColumn) -> tuple[Floats | None, int]:
    """Return the weights, with 0 for each row without a label, and the number of those rows."""
    weights = read_weights(sample_weight, len(labels.values.data))
    if not labels.column.has_missing:
        return weights, 0
    is_missing = labels.values.is_missing()
    weights = np.where(is_missing, 0.0, 1.0 if weights is None else weights)
    return check_total(weights), int(is_missing.sum())


def check_total(weights: Floats) -> Floats:
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise DataError("Every weight is zero, which leaves no rows. Give some a positive weight.")
    if not np.isfinite(total):
        raise DataError("The weights' sum overflows. Divide them all by a large number.")
    return weights


def with_class_weights(table: Table, class_weight: Any, *, check: bool = True) -> Table:
    """Each row's weight times its class's. A class that training never saw weighs 1.

    Without `check`, every weight may come to zero, as it can in one partition of a table.
    """
    if class_weight is None:
        return table
    target, is_seen = table.schema.target, table.y >= 0
    if isinstance(class_weight, Mapping):
        class_weight = {c: w for c, w in class_weight.items() if c not in table.absent_classes}
    factors = compute_class_weights(
        class_weight, target, np.bincount(table.y[is_seen], minlength=target.width)
    )
    weights = table.row_weights * np.where(is_seen, factors.take(table.y, mode="clip"), 1.0)
    schema = replace(table.schema, target=replace(target, class_weights=tuple(factors.tolist())))
    return replace(table, schema=schema).with_weights(check_total(weights) if check else weights)


def with_exposure(table: Table, exposure: Any, name: str = "") -> Table:
    """The table whose target is each count per unit of exposure, weighted by that exposure."""
    n_rows = table.n_rows if table.present is None else len(table.present)
    column, values = convert_column("exposure", exposure)
    if not column.is_number or len(values.data) != n_rows:
        raise DataError(f"exposure must hold a number for each of the {n_rows:,} rows.")
    amounts = np.where(values.is_missing(), np.nan, values.data).astype(np.float64)
    is_used = np.ones(n_rows, bool) if table.present is None else table.present
    if (bad := is_used & ~((amounts > 0) & (amounts < np.inf))).any():
        raise DataError(
            f"The exposure is {amounts[bad.argmax()]:g} in row {bad.argmax()} (counted from 0). It "
            "must be above 0: leave out the rows that were never at risk."
        )
    amounts, target = amounts[is_used], table.schema.target
    name = target.exposure or name or "exposure"
    schema = replace(table.schema, target=replace(target, exposure=name, bounds=(0.0, None)))
    weights = check_total(table.row_weights * amounts)
    return replace(table, schema=schema, y=table.y / amounts, weights=weights, exposure=amounts)


def infer_bounds(y: Floats) -> tuple[float | None, float | None]:
    """Return the bounds that the targets keep to: 0 for amounts, and 0 and 1 for rates."""
    if y.min() < 0:
        return None, None
    return 0.0, 1.0 if y.max() <= 1 else None


def find_absent_classes(labels: TypedColumn, present: Bools) -> frozenset[Category]:
    """The classes of weightless rows alone, as in a bootstrap sample. They may still be named."""
    column, data = labels.column, labels.values.data
    absent = np.setdiff1d(data[~labels.values.is_missing()], data[present]).tolist()
    return frozenset([column.categories[code] for code in absent] if column.is_category else absent)


def compute_class_weights(
    class_weight: Mapping[Any, float] | str, target: Target, n_rows: Ints
) -> Floats:
    """Return each class's factor. "balanced" evens out rows, not weights, as in scikit-learn."""
    if not isinstance(class_weight, Mapping):
        return np.asarray(n_rows.sum() / (len(n_rows) * np.maximum(n_rows, 1)))
    unknown = [label for label in class_weight if label not in target.classes]
    # A fold may lack a class. As in scikit-learn, that passes if every class here has its weight.
    if unknown and any(label not in class_weight for label in target.classes):
        hint = suggest(str(unknown[0]), map(str, target.classes))
        raise SettingError(f"class_weight names {unknown[0]!r}, which is not a class.{hint}")
    factors = [class_weight.get(label, 1.0) for label in target.classes]
    if not all(isinstance(f, int | float | np.number) and 0 <= f < np.inf for f in factors):
        raise SettingError("class_weight must hold finite numbers that are not negative.")
    return np.array(factors, dtype=np.float64)


def _check_discrete(typed: TypedColumn) -> None:
    column, data = typed.column, typed.values.data
    if column.kind in (Kind.DATE, Kind.TIMESTAMP):
        raise DataError(
            f"Unknown label type: the target {column.name!r} holds dates. Give it as text."
        )
    if column.kind is Kind.FLOAT:
        fractional = (data != np.floor(data)) | np.isinf(data)
        if fractional.any():
            raise DataError(
                f"Unknown label type: the target {column.name!r} is continuous "
                f"({data[fractional.argmax()]} in row {fractional.argmax()}). Use TreeRegressor "
                "to predict a number, or give the classes as text."
            )


def get_label_dtype(y: Any, classes: list[Any]) -> str:
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufUS":
        return dtype.kind if dtype.kind in "US" else dtype.name
    return "object" if isinstance(classes[0], str) else np.array(classes).dtype.name
