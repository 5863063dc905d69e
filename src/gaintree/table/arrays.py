"""Converting a NumPy array or a list of Python values to a typed column."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from gaintree._util.typing import Array, Bools, Ints
from gaintree.errors import CellTypeError, DataError
from gaintree.schema import MISSING, Category, Column, Kind, TimeUnit
from gaintree.table.table import TypedColumn, Values


def convert_array(name: str, array: Array, missing: Bools | None = None) -> TypedColumn:
    """Convert a one-dimensional array. `missing` marks cells whose content is only a filler."""
    if isinstance(array, np.ma.MaskedArray):
        array, missing = array.data, np.ma.getmaskarray(array)
    missing = missing if missing is not None and missing.any() else None
    match array.dtype.kind:
        case "f":
            floats = array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
            floats = floats if missing is None else np.where(missing, np.nan, floats)
            return TypedColumn(
                Column(name, Kind.FLOAT, bool(np.isnan(floats).any())), Values(floats)
            )
        case "i" | "u":
            too_large = array.dtype == np.uint64 and array.max(initial=0) >= 2**63
            integers = array.astype(np.uint64 if too_large else np.int64, copy=False)
            return TypedColumn(
                Column(name, Kind.INTEGER, missing is not None), Values(integers, missing)
            )
        case "b":
            return convert_codes(
                name, array if missing is None else np.where(missing, MISSING, array), [False, True]
            )
        case "M":
            return _convert_datetimes(name, array, missing)
        case "O" | "U" | "S" | "T":
            cells = array if missing is None else np.where(missing, None, array.astype(object))  # type: ignore[call-overload]
            return convert_cells(name, cells.tolist())
        case "c":
            raise DataError(f"Complex data not supported: column {name!r} has no order.")
    raise make_unsupported_error(name, array.dtype)


def convert_codes(
    name: str, codes: Ints, values: Sequence[Any], *, declared: bool = False
) -> TypedColumn:
    """Return a category column from indices into `values`, which are sorted unless `declared`."""
    categories = normalize_categories(values)
    if not declared and len(categories) > 1:
        order = sorted(range(len(categories)), key=categories.__getitem__)
        categories = [categories[position] for position in order]
        ranks = np.append(np.argsort(order), MISSING).astype(np.int32)
        codes = ranks.take(codes.astype(np.intp, copy=False))
    codes = codes.astype(np.int32)
    has_missing = bool(codes.min(initial=0) == MISSING)
    return TypedColumn(
        Column(name, Kind.CATEGORY, has_missing, tuple(categories), declared), Values(codes)
    )


def convert_cells(name: str, cells: Sequence[Any], *, as_category: bool = False) -> TypedColumn:
    """Convert Python values, among which None, NaN, NaT and pandas' NA are missing."""
    if set(map(type, cells)) == {str}:
        return _convert_text(name, cells)
    cells = [None if _is_missing(cell) else cell for cell in cells]
    missing = np.array([cell is None for cell in cells], dtype=bool)
    families = {_get_type_family(name, kind) for kind in set(map(type, cells)) - {type(None)}}
    if families == {str} or (as_category and str in families):
        return _convert_text(name, [None if cell is None else _as_text(cell) for cell in cells])
    if families == {bool}:
        return convert_array(name, np.array(cells, dtype=bool), missing)
    if families == {int}:
        return convert_array(name, _convert_integers(name, [cell or 0 for cell in cells]), missing)
    if families <= {bool, int, float}:
        return convert_array(name, np.array([np.nan if c is None else float(c) for c in cells]))
    if families == {dt.date}:
        return _convert_dates(name, cells)
    raise _make_mixed_types_error(name, cells)


def make_unsupported_error(name: str, dtype: object) -> CellTypeError:
    return CellTypeError(
        f"Column {name!r} holds {dtype}, but every cell of the argument must be a string, a "
        "number, a boolean or a date. Convert the column (a duration to seconds, say), or leave "
        "it out (with --ignore, in a command)."
    )


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | np.datetime64 | Decimal):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _get_type_family(name: str, kind: type) -> type:
    families = {
        str: (str, bytes),
        bool: (bool, np.bool_),
        int: Integral,
        float: (Real, Decimal),
        dt.date: (dt.date, np.datetime64),
    }
    for family, members in families.items():
        if issubclass(kind, members) and kind is not np.timedelta64:  # type: ignore[arg-type]
            return family
    raise make_unsupported_error(name, f"a {kind.__name__}")


def _as_text(cell: Any) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def _convert_text(name: str, cells: Sequence[str | None]) -> TypedColumn:
    positions: dict[str | None, int] = {None: MISSING}
    codes = [positions.setdefault(cell, len(positions) - 1) for cell in cells]
    return convert_codes(name, np.array(codes), list(positions)[1:])


def normalize_categories(values: Sequence[Any]) -> list[Category]:
    """Return Python values of one type that JSON can hold, or else the values' text."""
    python_values = [
        value.item() if isinstance(value, np.number | np.bool_) else value for value in values
    ]
    types = set(map(type, python_values))
    if types in ({str}, {bool}, {int}) or (types == {float} and np.isfinite(python_values).all()):
        return python_values
    return [_as_text(value) for value in python_values]


def _convert_integers(name: str, cells: list[Any]) -> Array:
    numbers = [int(cell) for cell in cells]
    try:
        return np.array(numbers, dtype=np.int64 if max(numbers) < 2**63 else np.uint64)
    except OverflowError:
        raise DataError(
            f"Column {name!r} holds integers that do not fit 64 bits. Give them as text or floats."
        ) from None


def _convert_dates(name: str, cells: Sequence[Any]) -> TypedColumn:
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells if cell is not None}
    if len(zoned) > 1:
        raise DataError(f"Column {name!r} has times with and without a time zone. Choose one.")
    datetimes = [_as_datetime64(cell) for cell in cells]
    return with_time_zone(
        convert_array(name, np.array(datetimes)), "UTC" if True in zoned else None
    )


def _as_datetime64(cell: Any) -> np.datetime64:
    if hasattr(cell, "to_datetime64"):  # pandas' timestamps go down to nanoseconds
        return cast(np.datetime64, cell.to_datetime64())
    if getattr(cell, "tzinfo", None):
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64("NaT", "D") if cell is None else np.datetime64(cell)


def _convert_datetimes(name: str, array: Array, missing: Bools | None) -> TypedColumn:
    missing = np.isnat(array) if missing is None else missing | np.isnat(array)
    source_unit = np.datetime_data(array.dtype)[0]
    is_date = source_unit in ("Y", "M", "W", "D", "generic")
    units: dict[str, TimeUnit] = {"h": "s", "m": "s", "s": "s", "ms": "ms", "us": "us"}
    column = Column(name, Kind.DATE, bool(missing.any()))
    if not is_date:
        column = replace(column, kind=Kind.TIMESTAMP, unit=units.get(source_unit, "ns"))
    unit = "D" if is_date else column.unit
    ticks = np.where(missing, 0, array.astype(f"M8[{unit}]", copy=False).view(np.int64))
    return TypedColumn(column, Values(ticks, missing if column.has_missing else None))


def with_time_zone(typed: TypedColumn, time_zone: str | None) -> TypedColumn:
    return TypedColumn(replace(typed.column, time_zone=time_zone), typed.values)


def _make_mixed_types_error(name: str, cells: Sequence[Any]) -> DataError:
    examples = {}
    for row, cell in reversed(list(enumerate(cells))):
        if cell is not None:
            examples[_get_type_family(name, type(cell))] = f"{cell!r} in row {row}"
    return DataError(
        f"Column {name!r} mixes types: {' and '.join(examples.values())}. Give it one type, with "
        "None where missing, or list it in categorical_features."
    )
