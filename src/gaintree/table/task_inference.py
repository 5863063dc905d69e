"""Infer the task from the target column of a file, and cast the column for that task."""

import polars as pl

from gaintree.errors import DataError

MAX_INTEGER_CLASSES = 10  # a target with more distinct integers implies regression


def is_regression_target(y: pl.Series, task_hint: str | None) -> bool:
    """Return whether `y` holds quantities. `task_hint` decides for integers."""
    if task_hint == "regression":
        return True
    if not y.dtype.is_numeric() or (task_hint and _is_integer_valued(y)):
        return False
    n_distinct = y.n_unique()
    is_mostly_distinct = n_distinct > 2 and n_distinct > len(y) / 2
    return n_distinct > MAX_INTEGER_CLASSES or is_mostly_distinct or not _is_integer_valued(y)


def validate_regression_target(y: pl.Series) -> pl.Series:
    """Return `y`, or raise if it is neither numeric nor boolean."""
    if not (y.dtype.is_numeric() or y.dtype == pl.Boolean):
        raise DataError(
            f"Regression needs numbers, but the target {y.name!r} holds values such as "
            f"{str(y[0])!r}. Use --task classification, or name another --target."
        )
    return y


def cast_class_labels(y: pl.Series) -> pl.Series:
    """Return `y` as class labels, with dates and fractions cast to strings."""
    as_text = y.dtype in (pl.Date, pl.Datetime) or (
        y.dtype.is_numeric() and not _is_integer_valued(y)
    )
    return y.cast(pl.String) if as_text else y


def _is_integer_valued(y: pl.Series) -> bool:
    return y.dtype.is_integer() or bool((y.cast(pl.Float64) % 1 == 0).all())
