"""The first pass: one schema for all partitions, or the reason why they have none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np

from gaintree.errors import DataError
from gaintree.learners.base import Learner
from gaintree.learners.constraints import apply_constraints
from gaintree.learners.dask.shards import Shards
from gaintree.learners.dask.workers import can_persist, persist_if_small
from gaintree.schema import Category, Column, Kind, Schema, Target
from gaintree.table import Table, Values, conform_table, make_table, with_class_weights
from gaintree.table.targets import compute_class_weights
from gaintree.table.training import with_ordered_features


@dataclass(frozen=True)
class PartitionSchema:
    """The schema and the row counts of one partition."""

    partition: int
    schema: Schema
    is_all_missing: list[bool]  # columns that hold only missing values here, and so have no type
    dtypes: list[np.dtype]
    n_rows: int
    class_rows: dict[Category, int]


def infer_schema(parts: list[tuple[Any, Any, Any]], learner: Learner) -> Shards:
    parts, class_weight = persist_if_small(parts), learner.class_weight
    typing_options = (
        learner.task == "regression",
        learner.categorical_features,
        learner.ordered_features or {},
    )
    tasks = [
        dask.delayed(_infer_partition_schema)(number, *part, *typing_options)
        for number, part in enumerate(parts)
    ]
    partition_schemas = [
        partition_schema for partition_schema in dask.compute(*tasks) if partition_schema
    ]
    if not partition_schemas:
        raise DataError("The table has no rows with weight, so there is nothing to learn from.")
    schema = _merge_schemas(partition_schemas)
    classes = schema.target.classes
    totals: Counter[Category] = Counter()
    for partition_schema in partition_schemas:
        totals.update(partition_schema.class_rows)
    class_rows = np.array([totals[label] for label in classes])
    schema = apply_constraints(schema, learner, class_rows)
    if class_weight is not None:
        factors = compute_class_weights(class_weight, schema.target, class_rows)
        class_weight = dict(zip(classes, factors.tolist(), strict=True))
    dtypes = [
        _merge_dtypes(partition_schemas, j, column) for j, column in enumerate(schema.columns)
    ]
    shared_arguments = dask.delayed((schema, dtypes, class_weight), traverse=False)
    tables = [
        dask.delayed(_make_shard)(*parts[partition_schema.partition], shared_arguments)
        for partition_schema in partition_schemas
    ]
    if can_persist(sum(partition_schema.n_rows for partition_schema in partition_schemas), dtypes):
        tables = list(dask.persist(*tables))
    return Shards.from_tables(schema, tables)


def _infer_partition_schema(
    number: int, X: Any, y: Any, weights: Any, regression: bool, categorical: Any, orders: Any
) -> PartitionSchema | None:
    if (not len(X) and not len(y)) or (weights is not None and not np.any(np.asarray(weights))):
        return None
    try:
        table = make_table(X, y, weights, regression=regression, categorical_features=categorical)
        table = with_ordered_features(table, orders)
    except DataError as error:
        raise DataError(f"In partition {number}: {error}") from None
    columns = table.schema.columns
    is_all_missing = [
        c.has_missing and bool(table.column(j).is_missing().all()) for j, c in enumerate(columns)
    ]
    totals = [] if regression else np.bincount(table.y).tolist()
    dtypes = [table.column(j).data.dtype for j in range(len(columns))]
    class_rows = dict(zip(table.schema.target.classes, totals, strict=True))
    return PartitionSchema(number, table.schema, is_all_missing, dtypes, table.n_rows, class_rows)


def _make_shard(
    X: Any, y: Any, weights: Any, shared_arguments: tuple[Schema, list[np.dtype], Any]
) -> Table:
    schema, dtypes, class_weight = shared_arguments
    table = with_class_weights(conform_table(X, y, schema, weights), class_weight, check=False)
    columns = {j: _cast_values(table.column(j), dtype) for j, dtype in enumerate(dtypes)}
    return replace(table, columns=columns, matrix=None, present=None)


def _cast_values(values: Values, dtype: np.dtype) -> Values:
    if values.data.dtype == dtype:
        return Values(np.ascontiguousarray(values.data), values.missing)
    missing = values.is_missing()
    if dtype.kind == "f":
        return Values(np.where(missing, np.nan, values.data).astype(dtype))
    return Values(np.zeros(len(missing), dtype), missing)  # a blank partition of whole numbers


def _merge_dtypes(
    partition_schemas: list[PartitionSchema], position: int, column: Column
) -> np.dtype:
    dtypes = {
        partition_schema.dtypes[position]
        for partition_schema in partition_schemas
        if not partition_schema.is_all_missing[position]
    }
    if np.dtype(np.uint64) in dtypes:
        raise DataError(
            f"Column {column.name!r} holds integers from 2**63 up, which Dask fits do not take. "
            "Subtract 2**63 from it: only the order matters."
        )
    return np.result_type(*dtypes or [partition_schemas[0].dtypes[position]])


def _merge_schemas(partition_schemas: list[PartitionSchema]) -> Schema:
    first = partition_schemas[0]
    for partition_schema in partition_schemas:
        if partition_schema.schema.names != first.schema.names:
            differing = (
                sorted(set(partition_schema.schema.names) ^ set(first.schema.names))
                or "their order"
            )
            raise _make_mismatch_error(f"the columns ({differing})", first, partition_schema)
    columns = tuple(_merge_columns(partition_schemas, j) for j in range(len(first.schema.columns)))
    return replace(first.schema, columns=columns, target=_merge_targets(partition_schemas))


def _merge_columns(partition_schemas: list[PartitionSchema], position: int) -> Column:
    typed = [
        partition_schema
        for partition_schema in partition_schemas
        if not partition_schema.is_all_missing[position]
    ] or partition_schemas[:1]
    versions = [partition_schema.schema.columns[position] for partition_schema in typed]
    first = versions[0]
    for partition_schema, version in zip(typed, versions, strict=True):
        if _describe_type(version) != _describe_type(first):
            description = (
                f"column {first.name!r} ({_describe_type(first)} against {_describe_type(version)})"
            )
            raise _make_mismatch_error(description, typed[0], partition_schema)
    has_missing = any(
        partition_schema.schema.columns[position].has_missing
        for partition_schema in partition_schemas
    )
    if any(
        version.kind is Kind.FLOAT for version in versions
    ):  # pandas makes floats around missing values
        return replace(first, kind=Kind.FLOAT, has_missing=has_missing)
    if all(version.categories == first.categories for version in versions):
        return replace(first, has_missing=has_missing)
    categories = _merge_categories([version.categories for version in versions])
    return replace(
        first, has_missing=has_missing, categories=categories, declared=False, ordered=False
    )


def _merge_targets(partition_schemas: list[PartitionSchema]) -> Target:
    targets = [partition_schema.schema.target for partition_schema in partition_schemas]
    for partition_schema, target in zip(partition_schemas, targets, strict=True):
        if set(map(type, target.classes)) != set(map(type, targets[0].classes)):
            raise _make_mismatch_error(
                f"the type of the target {target.name!r}", partition_schemas[0], partition_schema
            )
    if targets[0].is_regression:
        lows, highs = zip(*(target.bounds for target in targets), strict=True)
        return replace(
            targets[0], bounds=(None if None in lows else 0.0, None if None in highs else 1.0)
        )
    classes = _merge_categories([target.classes for target in targets])
    complete = [target for target in targets if target.classes == classes]  # it knows the tie order
    order = tuple(range(len(classes)))
    return (
        complete[0]
        if complete
        else replace(targets[0], classes=classes, tie_order=order, n_declared=len(classes))
    )


def _describe_type(column: Column) -> str:
    if column.is_category:
        return (
            {str: "text", bool: "booleans"}.get(type(column.categories[0]), "numbered categories")
            if column.categories
            else "only missing values"
        )
    zone = " with a time zone" * bool(column.time_zone)
    return (
        "numbers"
        if column.is_number
        else "dates"
        if column.kind is Kind.DATE
        else f"{column.unit} timestamps{zone}"
    )


def _merge_categories(lists: Sequence[tuple[Category, ...]]) -> tuple[Category, ...]:
    return tuple(sorted(set().union(*lists)))


def _make_mismatch_error(
    description: str, first: PartitionSchema, other: PartitionSchema
) -> DataError:
    return DataError(
        f"Partitions {first.partition} and {other.partition} disagree about {description}. "
        "Cast them to one schema first."
    )
