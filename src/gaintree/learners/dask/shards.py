"""A Dask table as a list of delayed partitions, and the operations on all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.sizeof import sizeof

from gaintree._util.typing import Array
from gaintree.errors import DataError
from gaintree.learners.dask.workers import get_max_subtree_rows
from gaintree.schema import Schema
from gaintree.table import Rows, Table, Values, conform_rows
from gaintree.tree import Tree


def list_partitions(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """The delayed X, y and weights of each partition."""
    rows = _list_row_blocks(X)
    labels = _list_aligned_blocks(y, X, len(rows), "y")
    weights: list[Any] = [None] * len(rows)
    if sample_weight is not None:
        weights = _list_aligned_blocks(sample_weight, X, len(rows), "sample_weight")
    return list(zip(rows, labels, weights, strict=True))


def predict_lazily(predict: Callable[[Tree, Rows, int], Array], tree: Tree, X: Any) -> Any:
    """`predict` for each partition of X, as one Dask array."""
    empty_rows = conform_rows(np.empty((0, len(tree.schema.columns))), tree.schema)
    sample, delayed_message = predict(tree, empty_rows, 1), dask.delayed(tree, traverse=False)
    blocks = _list_row_blocks(X)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    parts = [
        da.from_delayed(
            dask.delayed(_predict_partition)(predict, delayed_message, block),
            (size, *sample.shape[1:]),
            sample.dtype,
        )
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(parts)


def _predict_partition(predict: Callable[[Tree, Rows, int], Array], tree: Tree, X: Any) -> Array:
    return predict(tree, conform_rows(X, tree.schema, tree.features_used), 1)


def _list_row_blocks(collection: Any) -> list[Any]:
    if isinstance(collection, da.Array):
        row_blocks = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(row_blocks.to_delayed().ravel())
    # Optimising would fuse the files of a narrow selection, and y would no longer line up with X.
    return list(collection.to_delayed(optimize_graph=False))


def _list_aligned_blocks(column: Any, X: Any, n_partitions: int, name: str) -> list[Any]:
    if not dask.is_dask_collection(column):
        raise DataError(
            f"X is a Dask collection, so {name} must be one too, divided in the same way."
        )
    both_arrays = isinstance(X, da.Array) and isinstance(column, da.Array)
    if both_arrays and column.shape == X.shape[:1] and not np.isnan(X.shape[0]):
        column = column.rechunk((X.chunks[0],))
    blocks = _list_row_blocks(column)
    if len(blocks) != n_partitions:
        raise DataError(
            f"X has {n_partitions} partitions but {name} has {len(blocks)}. Take both from the "
            "same frame, or repartition them alike."
        )
    return blocks


SAMPLE_CELLS = 2**18


class Extent(NamedTuple):
    """The size of a shard."""

    n_rows: int
    weight: float
    max_weight: float
    min_y: float
    max_y: float


@dataclass(frozen=True)
class Shards:
    """Delayed tables, none of them empty, with one schema and one type for each column."""

    tables: list[Any]
    extents: list[Extent]
    sample: Table  # a few rows of each, from which to choose the first bins

    @classmethod
    def from_tables(cls, schema: Schema, tables: list[Any]) -> Shards:
        n_sampled = SAMPLE_CELLS // (len(schema.columns) * len(tables)) + 1
        measurements = dask.compute(
            *(dask.delayed(_measure_shard)(table, n_sampled) for table in tables)
        )
        if not any(measurements):
            raise DataError("No row with weight is left to learn from.")
        extents, samples = map(list, zip(*filter(None, measurements), strict=True))
        return cls(list(compress(tables, measurements)), extents, concatenate_tables(samples))

    @property
    def schema(self) -> Schema:
        return self.sample.schema

    @property
    def dtypes(self) -> list[np.dtype]:
        return [values.data.dtype for values in self.sample.columns.values()]

    @property
    def n_rows(self) -> int:
        return sum(extent.n_rows for extent in self.extents)

    @property
    def weight(self) -> float:
        return sum(extent.weight for extent in self.extents)

    def get_max_subtree_rows(self) -> int:
        return get_max_subtree_rows(self.dtypes)

    def map(self, function: Callable[[Table, int, Any], Any], message: Any) -> list[Any]:
        """Return a delayed `function(shard, first_row_index, message)` for each shard."""
        delayed_message = dask.delayed(
            message, traverse=False
        )  # one task, which each worker fetches once
        firsts = np.cumsum([0, *(extent.n_rows for extent in self.extents[:-1])]).tolist()
        return [
            dask.delayed(function)(*shard, delayed_message)
            for shard in zip(self.tables, firsts, strict=True)
        ]

    def split_hold_out(self, n_rows: float, seed: int) -> tuple[Shards, Table] | None:
        """The rest, and about `n_rows` rows in memory; None if that leaves either without rows.

        A row is drawn by its position in the whole table, so the partitioning does not matter.
        """
        fraction = n_rows / self.n_rows
        held = dask.delayed(concatenate_tables)(
            self.map(_select_random_rows, (fraction, seed, True))
        ).compute()
        if held.n_rows in (0, self.n_rows):
            return None
        return Shards.from_tables(
            self.schema, self.map(_select_random_rows, (fraction, seed, False))
        ), held


def concatenate_tables(tables: list[Table]) -> Table:
    weighted = any(table.weights is not None for table in tables)
    return replace(
        tables[0],
        n_rows=sum(table.n_rows for table in tables),
        columns={
            j: _concatenate_values([table.column(j) for table in tables]) for j in tables[0].columns
        },
        y=np.concatenate([table.y for table in tables]),
        weights=np.concatenate([table.row_weights for table in tables]) if weighted else None,
    )


def _concatenate_values(parts: list[Values]) -> Values:
    has_mask = any(part.missing is not None for part in parts)
    missing = np.concatenate([part.is_missing() for part in parts]) if has_mask else None
    return Values(np.concatenate([part.data for part in parts]), missing)


@sizeof.register(Table)  # type: ignore[untyped-decorator]
def _get_table_size(table: Table) -> int:
    """Dask decides by this what to spill, and whether to move a shard or its task."""
    arrays = [table.y, table.weights, *(a for values in table.columns.values() for a in values)]
    return sum(array.nbytes for array in arrays if array is not None)


def _measure_shard(table: Table, n_sampled: int) -> tuple[Extent, Table] | None:
    if not table.n_rows:
        return None
    weights, y = table.row_weights, table.y
    ends = map(float, (weights.sum(), weights.max(), y.min(), y.max()))
    sample = table.take(np.arange(0, table.n_rows, table.n_rows // n_sampled + 1))
    return Extent(table.n_rows, *ends), sample


def _select_random_rows(table: Table, first: int, draw: tuple[float, int, bool]) -> Table:
    fraction, seed, held = draw
    drawn = (
        np.random.Generator(np.random.PCG64(seed).advance(first)).random(table.n_rows) < fraction
    )
    return table.take(np.flatnonzero(drawn == held))
