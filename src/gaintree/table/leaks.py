"""Finding the columns that give the target away, such as a recovery fee in a table of defaults.

Put the rows in the order of one column. If neighbours then nearly always have the same target,
that column alone all but decides it. One test serves numbers, categories and missing values, and no
identifier passes it by being unique, since a row is never compared with itself.
"""

from functools import lru_cache

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.table.build import to_category
from gaintree.table.table import Table, Values

SAMPLE_ROWS = 20_000
SCREENING_SAMPLE = 1000  # rows that rule most columns out quickly
SCREENING_LIMIT = 0.5
MIN_DIFFERENCES = 15  # between neighbours in a random order; with fewer, luck could do it

# How much neighbours may differ, as a share of how much they do in a random order.
CLASS_LIMIT = 0.04
NUMBER_LIMIT = 0.01


def find_leaks(table: Table) -> list[int]:
    """Return the indices of the columns that alone predict the target almost perfectly."""
    rows = draw_sample_rows(table.n_rows, SAMPLE_ROWS)
    y = encode_for_differences(table, rows)
    if np.count_nonzero(y[1:] != y[:-1]) < MIN_DIFFERENCES:
        return []
    random_difference = _compare_neighbours(y).mean()
    limit = NUMBER_LIMIT if table.schema.target.is_regression else CLASS_LIMIT

    def compute_differences(feature: int, n_rows: int) -> Floats:
        values = table.column(feature).take(rows[:n_rows])
        if table.schema.columns[feature].is_category:
            return _compare_within_categories(values, y[:n_rows])
        return _compare_sorted_neighbours(values, y[:n_rows], table.schema.target.width)

    def is_leak(feature: int) -> bool:
        if len(rows) > SCREENING_SAMPLE:
            differences = compute_differences(feature, SCREENING_SAMPLE)
            if differences.sum() > SCREENING_LIMIT * random_difference * SCREENING_SAMPLE:
                return False
        differences = compute_differences(feature, len(rows))
        return len(differences) >= len(y) / 2 and bool(
            differences.mean() <= limit * random_difference
        )

    columns = table.schema.columns
    return [j for j, column in enumerate(columns) if not column.is_excluded and is_leak(j)]


def is_target_copy(table: Table, feature: int) -> bool:
    """Return whether the column equals the target in every row."""
    typed, target = table.get_typed(feature), table.schema.target
    if typed.column.has_missing or typed.column.is_excluded:
        return False
    if target.is_regression:
        return typed.column.is_number and np.array_equal(typed.values.data, table.y)
    column, values = to_category(typed)
    index_of_class = {label: index for index, label in enumerate(target.classes)}
    indices = np.array([index_of_class.get(category, -1) for category in column.categories])
    return np.array_equal(indices[values.data], table.y)


@lru_cache(8)
def draw_sample_rows(n_rows: int, max_rows: int) -> Ints:
    """Return up to `max_rows` row indices in a fixed random order, which also shuffles ties."""
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, max_rows), replace=False)
    rows.flags.writeable = False
    return rows


def encode_for_differences(table: Table, rows: Ints) -> Array:
    """Return the classes of these rows, or the ranks of their targets, which no outlier sways."""
    y = table.y[rows]
    return (
        np.searchsorted(np.sort(y), y).astype(np.float64)
        if table.schema.target.is_regression
        else y
    )


def compute_pair_differences(first: Array, second: Array) -> Floats:
    """Return the squared differences of ranks, or 1 where classes differ."""
    return np.asarray((first - second) ** 2 if first.dtype.kind == "f" else first != second, float)


def _compare_within_categories(values: Values, y: Array) -> Floats:
    order = np.argsort(values.data, kind="stable")
    return np.extract(np.diff(values.data[order]) == 0, _compare_neighbours(y[order]))


def _compare_sorted_neighbours(values: Values, y: Array, n_classes: int) -> Floats:
    """Even a perfect column steps from class to class, and to missing: leave those steps out."""
    missing = values.is_missing()
    order = np.lexsort((np.where(missing, 0, values.data), missing))
    differences = np.sort(_compare_neighbours(y[order]))
    return differences[: len(differences) - (n_classes - 1) - missing.any()]


def _compare_neighbours(y: Array) -> Floats:
    return compute_pair_differences(y[1:], y[:-1])
