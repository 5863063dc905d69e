"""What `selection_bias` needs to know about a table, and the pooling of rare categories."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.schema import Schema
from gaintree.splitting.selection_bias import MAX_VALUES
from gaintree.table import Table, Values
from gaintree.table.targets import count_distinct

SAMPLE_ROWS = 2048
MAX_UNPOOLED = 12  # a column of this many categories or fewer keeps them all
RARE_ROWS = 5


class Adjustment(NamedTuple):
    row_weight: float  # the weight that counts as one row of evidence
    n_values: Ints  # each column's distinct values, up to `MAX_VALUES`
    priors: Floats  # each column's further penalty, in units of `NullGain.spread`


def sample_step(n_rows: int) -> int:
    """Every so many rows are enough for `measure`: values that they miss add few chances."""
    return n_rows // SAMPLE_ROWS + 1


def sample_of(table: Table) -> Table:
    return table.take(np.arange(0, table.n_rows, sample_step(table.n_rows)))


def measure(sample: Table, row_weight: float) -> Adjustment:
    columns = (sample.column(j) for j in range(len(sample.schema.columns)))
    known = [(values.data, values.is_missing()) for values in columns]
    n_values = [count_distinct(data[~missing]) + missing.any() for data, missing in known]
    return Adjustment(row_weight, np.minimum(n_values, MAX_VALUES), np.zeros(len(n_values)))


def count_categories(table: Table, row_weight: float) -> dict[int, Floats]:
    """For each column that may be pooled, each category's rows. A heavy row counts as several."""
    rows, counts = np.maximum(table.row_weights / row_weight, 1), {}
    for j, column in enumerate(table.schema.columns):
        if column.is_unordered and len(column.categories) > MAX_UNPOOLED:
            slots = table.column(j).data + 1  # missing values are first
            counts[j] = np.bincount(slots, rows, len(column.categories) + 1)[1:].astype(np.float64)
    return counts


def mark_rare(schema: Schema, counts: dict[int, Floats]) -> Schema:
    """A category is rare with one row, or with a few and under half of the column's average."""
    columns = list(schema.columns)
    for j, rows in counts.items():
        seen = rows[rows > 0]
        is_rare = rows < np.clip(seen.sum() / max(len(seen), 1) / 2, 2, RARE_ROWS)
        is_pooled = len(seen) > MAX_UNPOOLED and np.count_nonzero(rows[is_rare]) > 1
        rare = np.flatnonzero(is_rare).tolist() if is_pooled else ()
        columns[j] = replace(columns[j], rare=frozenset(rare))
    return replace(schema, columns=tuple(columns))


def pool_rare(table: Table, schema: Schema) -> Table:
    """The table in which each column's rare categories all have its `pool_code`."""
    columns = dict(table.columns)
    for j, column in enumerate(schema.columns):
        if column.rare:
            codes = np.append(np.arange(len(column.categories)), -1).astype(np.int32)
            codes[list(column.rare)] = column.pool_code
            columns[j] = Values(codes[table.column(j).data])
    return replace(table, schema=schema, columns=columns)
