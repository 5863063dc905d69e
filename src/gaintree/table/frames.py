"""Converting the series of pandas, Polars, Arrow and any other library that Narwhals supports."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gaintree._util.forks import check_polars_usable, is_polars_usable
from gaintree.errors import DataError, warn_user
from gaintree.schema import MISSING
from gaintree.table.arrays import (
    convert_array,
    convert_codes,
    make_unsupported_error,
    normalize_categories,
    with_time_zone,
)
from gaintree.table.table import TypedColumn

MAX_COPIED_ROWS = 16  # of a pandas frame, for which one copy is quicker than a series per column


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    try:
        frame = nw.from_native(X, pass_through=True)
        if frame is X and hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
            frame = nw.from_arrow(X, backend="pyarrow")  # such as a record batch
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"Give each column its own name. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise DataError(f"X is a lazy {type(X).__name__}. Collect its rows first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def make_column_getter(frame: nw.DataFrame[Any], labels: list[Any]) -> Callable[[int], Any]:
    """Return the function from an index to that column. It avoids costly wrappers for pandas."""
    if not frame.implementation.is_pandas():
        return lambda index: frame.get_column(labels[index])
    native = frame.to_native()
    if 0 < len(native) <= MAX_COPIED_ROWS and len(labels) > 1:
        dtypes = set(native.dtypes.tolist())
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "fi":
            columns = np.ascontiguousarray(native.to_numpy().T)
            return lambda index: columns[index]
    return lambda index: native[labels[index]]


def convert_pandas(name: str, cells: Any) -> TypedColumn | None:
    """Convert a pandas series of a NumPy or string type. Return None for anything else."""
    pandas = nw.dependencies.get_pandas()
    if not (pandas and isinstance(cells, pandas.Series)):
        return None
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return convert_array(name, cells.to_numpy())
    if isinstance(dtype, pandas.StringDtype):
        return _factorize_text(name, cells)
    return None


def _factorize_text(name: str, native: Any) -> TypedColumn:
    if len(native) == 1 and isinstance(text := native.array[0], str):
        return convert_codes(name, np.zeros(1, np.int32), [text])
    codes, values = native.array.factorize()
    return convert_codes(name, codes, values.tolist())


def as_series(cells: Any) -> nw.Series[Any] | None:
    if (pandas := nw.dependencies.get_pandas()) and isinstance(
        cells, pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        cells = pandas.Series(cells)
    elif (arrow := nw.dependencies.get_pyarrow()) and isinstance(cells, arrow.Array):
        cells = arrow.chunked_array([cells])
    series = nw.from_native(cells, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def convert_series(name: str, series: nw.Series[Any]) -> TypedColumn | None:
    """Convert a series, or return None if only its Python values can tell what it holds."""
    if series.implementation.is_pandas_like():
        return _convert_pandas(name, series)
    series = series.alias("cells")  # Polars takes a name such as ^a$ for a pattern
    dtype = series.dtype
    if dtype == nw.String and not is_polars_usable():
        return None
    if series.implementation.is_pyarrow() and getattr(series.to_native().type, "ordered", False):
        combined = series.to_native().combine_chunks()
        codes = combined.indices.cast("int32").fill_null(MISSING).to_numpy()
        return _as_ordered(
            convert_codes(name, codes, combined.dictionary.to_pylist(), declared=True)
        )
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _convert_text(name, series)
    return _convert_scalars(name, series)


def _convert_pandas(name: str, series: nw.Series[Any]) -> TypedColumn | None:
    native = series.to_native()
    if native.dtype == object:
        return None
    if isinstance(native.dtype, np.dtype):
        return convert_array(name, native.to_numpy())
    if native.dtype == "category":
        if native.cat.categories.dtype.kind == "M":  # as text, a moment has several spellings
            datetimes = native.astype(native.cat.categories.dtype)
            return _convert_pandas(name, nw.from_native(datetimes, series_only=True))
        typed = convert_codes(name, native.array.codes, list(native.cat.categories), declared=True)
        return _as_ordered(typed) if native.cat.ordered else typed
    if series.dtype == nw.String:
        return _factorize_text(name, native)
    return _convert_scalars(name, series)


def _as_ordered(typed: TypedColumn) -> TypedColumn:
    return TypedColumn(replace(typed.column, ordered=True), typed.values)


def _convert_text(name: str, series: nw.Series[Any]) -> TypedColumn:
    import polars as pl

    check_polars_usable()
    text = series.to_polars()
    declared = isinstance(text.dtype, pl.Enum)
    if not declared:
        text = text.cast(pl.String)
        text = text.cast(pl.Enum(text.unique().drop_nulls()))
    codes = text.to_physical().cast(pl.Int32).fill_null(MISSING).to_numpy()
    return convert_codes(name, codes, text.dtype.categories.to_list(), declared=declared)  # type: ignore[attr-defined]


def _convert_scalars(name: str, series: nw.Series[Any]) -> TypedColumn | None:
    dtype = series.dtype
    if dtype.is_nested() or dtype in (nw.Duration, nw.Time):
        raise make_unsupported_error(name, dtype)
    zone = dtype.time_zone if isinstance(dtype, nw.Datetime) else None
    if zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif not (dtype.is_numeric() or dtype.is_temporal() or dtype == nw.Boolean):
        return None
    # Converting around the missing values keeps integers from passing through floats.
    missing = series.is_null().to_numpy().astype(bool) if series.null_count() else None
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        return None
    non_missing = (series if missing is None else series.drop_nulls()).to_numpy()
    if non_missing.dtype == object:
        return None
    data = non_missing
    if missing is not None:
        data = np.zeros(len(series), dtype=non_missing.dtype)
        data[~missing] = non_missing
    typed = convert_array(name, data, missing)
    return with_time_zone(typed, zone) if zone else typed


def check_index_alignment(X: Any, y: Any, *, raises: bool = True) -> None:
    """Raise, or warn, if the pandas indexes of X and y hold the same labels in different orders."""
    pandas = nw.dependencies.get_pandas()
    if not (pandas and isinstance(X, pandas.DataFrame) and isinstance(y, pandas.Series)):
        return
    if len(X) != len(y) or X.index.equals(y.index) or not X.index.isin(y.index).all():
        return
    message = (
        "The index of X and the index of y hold the same labels in different orders, and rows are "
        "paired by position. To pair them by index, pass y.loc[X.index]; if the positions are "
        "right, pass y.to_numpy()."
    )
    if raises:
        raise DataError(message)
    warn_user(message)


def get_label_objects(y: Any) -> dict[str, Any] | None:
    """Return, by their text, labels of a type that a tree cannot hold, such as intervals."""
    pandas = nw.dependencies.get_pandas()
    if not pandas or not isinstance(getattr(y, "dtype", None), pandas.CategoricalDtype):
        return None
    labels = y.dtype.categories.tolist()
    stored = normalize_categories(labels)
    return None if stored == labels else dict(zip(map(str, stored), labels, strict=True))
