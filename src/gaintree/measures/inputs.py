"""Checking the measures' arguments, and giving stored values back in the caller's own types."""

import datetime as dt
import math
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.errors import DataError, SettingError, warn_user
from gaintree.objectives import OBJECTIVES, get_objective
from gaintree.schema import Column, Kind
from gaintree.table import Table, Values, as_column, make_table
from gaintree.table.sources import convert_column
from gaintree.table.targets import find_distinct_values, read_weights

if TYPE_CHECKING:
    import polars as pl

MAX_COUNTS = 5  # a longer list of whole numbers is read as labels without a warning


class DiscreteColumn(NamedTuple):
    """A column whose distinct values are numbered in order, with a missing value last."""

    column: Column
    values: Values
    codes: Ints

    def list_distinct_values(self) -> pl.Series:
        """Return the value that each code stands for."""
        _, first_rows = np.unique(self.codes, return_index=True)
        return to_series(self.column, self.values.take(first_rows))


def discretize_column(column: Column, values: Values) -> DiscreteColumn:
    missing = values.is_missing()
    distinct, positions = find_distinct_values(values.data[~missing])
    codes = np.full(len(missing), len(distinct))
    codes[~missing] = positions
    return DiscreteColumn(column, values, codes)


def read_discrete(sample_weight: Any, **columns: Any) -> tuple[list[DiscreteColumn], Floats]:
    """Columns of one length, and their rows' weights."""
    if any(isinstance(cells, dict) for cells in columns.values()):
        raise DataError("Give a value per row, not a dict. Class counts go in counts=.")
    discrete_columns = [
        discretize_column(*convert_column(name, _check_sequence(name, cells), as_category=True))
        for name, cells in columns.items()
    ]
    n_rows, *others = [len(discrete_column.codes) for discrete_column in discrete_columns]
    if others and others != [n_rows]:
        raise DataError(f"x has {n_rows:,} rows but y has {others[0]:,}. Give one value per row.")
    if not n_rows:
        raise DataError("There are no rows to measure.")
    weights = read_weights(sample_weight, n_rows)
    return discrete_columns, np.ones(n_rows) if weights is None else weights / weights.max()


def read_class_counts(function: str, y: Any, sample_weight: Any, counts: Any) -> Floats:
    """Return each class's weight, from the arguments of `function`: entropy or gini."""
    if counts is not None:
        if y is not None or sample_weight is not None:
            raise SettingError(f"{function}() takes counts alone, without y or sample_weight.")
        return _read_distribution(
            "counts", list(counts.values()) if isinstance(counts, dict) else counts
        )
    if y is None:
        raise SettingError(f"{function}() needs y, a label per row, or counts, a count per class.")
    (labels,), weights = read_discrete(sample_weight, y=y)
    if sample_weight is None and (kind := _detect_distribution(labels)):
        warn_user(
            f"{function}() read these {len(labels.codes)} values as labels, one per row. If they "
            f"are class {kind}, call {function}(counts=...)."
        )
    return np.bincount(labels.codes, weights).astype(np.float64)


def _detect_distribution(labels: DiscreteColumn) -> str | None:
    """Return "probabilities" or "counts" if the labels look like those, or else None."""
    column, data = labels.column, labels.values.data
    if column.is_category and column.categories:
        if column.is_boolean or isinstance(column.categories[0], str):
            return None
        data = np.array(column.categories)[data]
    elif not column.is_number:
        return None
    if column.has_missing or data.min() < 0:
        return None
    if data.max() < 1 and math.isclose(data.sum(), 1, rel_tol=1e-3):
        return "probabilities"
    # Class codes run from 0 or 1, so they do not exceed the number of rows.
    is_short = 2 <= len(data) <= MAX_COUNTS and (data == np.floor(data)).all()
    return "counts" if is_short and data.max() > len(data) else None


def read_distributions(p: Any, q: Any) -> tuple[Floats, Floats]:
    """Two distributions over the same outcomes, each summing to 1."""
    if hasattr(p, "keys") and hasattr(q, "keys"):
        outcomes = dict.fromkeys([*p.keys(), *q.keys()])
        p, q = ([distribution.get(outcome, 0) for outcome in outcomes] for distribution in (p, q))
    p, q = _read_distribution("p", p), _read_distribution("q", q)
    if len(p) != len(q):
        raise DataError(f"p has {len(p):,} outcomes but q has {len(q):,}. Give both the same.")
    return p, q


def compute_bits_per_unit(base: float) -> float:
    if not (isinstance(base, Real) and 1 < base < math.inf):
        raise SettingError(f"base must be a number above 1, such as 2 or math.e, not {base!r}.")
    return math.log2(base)


def read_columns(
    X: Any, y: Any, sample_weight: Any, criterion: str, categorical_features: Any = "auto"
) -> tuple[Table, str]:
    """Return the table and its criterion. "auto" is entropy, unless y holds fractions."""
    if criterion not in ("auto", *OBJECTIVES):
        choices = ", ".join(map(repr, ["auto", *OBJECTIVES]))
        raise SettingError(f"criterion must be one of {choices}, not {criterion!r}.")
    if criterion == "auto":
        criterion = "squared_error" if y is not None and _has_fractions(y) else "entropy"
    objective = get_objective(criterion)
    table = make_table(
        X,
        y,
        sample_weight,
        regression=objective.task == "regression",
        categorical_features=categorical_features,
    )
    objective.validate_target(table)
    return table, criterion


def read_pair(x: Any, y: Any, sample_weight: Any, criterion: str) -> tuple[Table, str]:
    """`read_columns` for a single column, which keeps its name if it has one."""
    name = getattr(x, "name", None)
    name = name if name and isinstance(name, str) else "x"
    return read_columns({name: _check_sequence(name, x)}, y, sample_weight, criterion)


def _has_fractions(y: Any) -> bool:
    column, values = as_column(y, "y")
    return column.kind is Kind.FLOAT and bool((np.floor(values.data) < values.data).any())


def _check_sequence(name: str, cells: Any) -> Any:
    if isinstance(cells, str | bytes | dict | set) or not hasattr(cells, "__len__"):
        type_name = type(cells).__name__
        raise DataError(f"{name} must be a list, array or series of values, not a {type_name}.")
    return cells


def _read_distribution(name: str, distribution: Any) -> Floats:
    column, values = as_column(_check_sequence(name, distribution), name)
    weights = values.data.astype(np.float64)
    usable = column.is_number and not column.has_missing and np.isfinite(weights).all()
    if not (usable and weights.any() and weights.min() >= 0):
        raise DataError(
            f"{name} must hold probabilities or counts: finite, not negative, and not all zero."
        )
    weights /= weights.max()
    return np.asarray(weights / weights.sum())


def to_series(column: Column, values: Values) -> pl.Series:
    """Return a column's values in their own type, with null for a missing value."""
    import polars as pl

    data = values.data
    if column.is_category:
        series = pl.Series([*column.categories, None]).gather(data)  # a missing value's code is -1
    elif column.is_number:
        series = pl.Series(data)
    elif column.kind is Kind.DATE:
        series = pl.Series(data).cast(pl.Date)
    else:
        timestamps = data.astype(f"M8[{column.unit}]")
        series = pl.Series(timestamps.astype("M8[ms]") if column.unit == "s" else timestamps)
        series = series.dt.replace_time_zone("UTC" if column.time_zone else None)
    return series.scatter(np.flatnonzero(values.is_missing()), None)


def to_value(column: Column, stored: int | float) -> Any:
    """Return a number, date or datetime; a `numpy.datetime64` if Python's types cannot hold it."""
    if column.is_number:
        return stored
    exact = np.datetime64(int(stored), "D" if column.kind is Kind.DATE else column.unit)
    fits = column.unit == "ns" and stored % 1000 == 0
    timestamp = (exact.astype("M8[us]") if fits else exact).item()
    if not isinstance(timestamp, dt.date):
        return exact
    has_time_zone = column.time_zone and isinstance(timestamp, dt.datetime)
    return timestamp.replace(tzinfo=dt.UTC) if has_time_zone else timestamp  # type: ignore[call-arg]
