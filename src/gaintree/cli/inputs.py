"""Read a file under the schema of a saved model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gaintree._util.text import format_count
from gaintree.cli.options import (
    WORKBOOK_SUFFIXES,
    ColumnOptions,
    InputOptions,
    LabelOptions,
    strip_compression_suffix,
)
from gaintree.cli.output import print_info, print_warning
from gaintree.errors import DataError, SettingError
from gaintree.io import Batch, ReadOptions, match_column, read_batches, read_with_schema
from gaintree.io.names import format_names
from gaintree.io.source import is_database
from gaintree.model import Model
from gaintree.model.labelled import DataSpec, conform_labelled
from gaintree.monitor.drift import Drift
from gaintree.monitor.outcome import Outcome
from gaintree.schema import UNSEEN, Column, Schema
from gaintree.table import Table, conform_rows
from gaintree.table.groups import with_breakdown
from gaintree.table.roles import RoleArguments
from gaintree.table.targets import read_weights
from gaintree.tree import Test, Tree

if TYPE_CHECKING:
    from gaintree.stability.comparison import ModelDifference


def make_read_options(input_options: InputOptions, **columns: Sequence[str]) -> ReadOptions:
    values = dict(vars(input_options))
    return ReadOptions(missing_values=tuple(values.pop("missing_value") or ()), **values, **columns)  # type: ignore[arg-type]


def make_test_input_options(
    input_options: InputOptions,
    path: str | None,
    sheet: str | None = None,
    table: str | None = None,
    query: str | None = None,
) -> InputOptions:
    """Return the input options for `--test`.

    `--sheet` carries over only to a workbook, and `--table` and `--query` only to a database.
    """
    if (table or query) and not path:
        raise SettingError("--test-table and --test-query need the database: add --test DATABASE.")
    if table or query or not is_database(path):
        input_options = replace(input_options, table=table, query=query)
    if sheet and not path:
        raise SettingError("--test-sheet needs the workbook: add --test FILE.")
    is_workbook = strip_compression_suffix(Path(path or "")).suffix.lower() in WORKBOOK_SUFFIXES
    return replace(input_options, sheet=sheet or (input_options.sheet if is_workbook else None))


def read_tree_batches(
    tree: Tree, path: str, input_options: InputOptions, *, keep_totals: bool = True
) -> Iterator[Batch]:
    """Yield the file in batches. Only the columns that the tree tests are required."""
    schema = infer_column_spans(tree)
    options = make_read_options(input_options)
    return read_batches(
        path, schema, options, feature_indices=tree.features_used, keep_totals=keep_totals
    )


def infer_column_spans(tree: Tree) -> Schema:
    """Return the tree's schema, with unknown column spans estimated from the thresholds."""
    columns = list(tree.schema.columns)
    is_ordered = (tree.test == Test.AT_LEAST) | (tree.test == Test.AT_MOST)
    for j in tree.features_used:
        column, values = columns[j], tree.threshold[is_ordered & (tree.feature == j)]
        values = (
            np.abs(values) if column.is_number else 1970 + values / column.ticks_per_day / 365.25
        )
        values = values[np.isfinite(values) & (values > 0)]
        if column.span is None and len(values):
            columns[j] = replace(column, span=(float(values.min()), float(values.max())))
    return replace(tree.schema, columns=tuple(columns))


def read_for_model(
    path: str,
    model: Model,
    input_options: InputOptions,
    label_options: LabelOptions,
    *,
    tested_only: bool = False,
    by: str | None = None,
) -> Table:
    """Read labelled rows for a saved model. With `tested_only`, other features may be absent."""
    spec = replace(model.data_spec, schema=infer_column_spans(model.tree))
    required_features = model.tree.features_used if tested_only else None
    return read_labelled(path, spec, input_options, label_options, required_features, by)


def read_labelled(
    path: str,
    spec: DataSpec,
    input_options: InputOptions,
    label_options: LabelOptions,
    required_features: Sequence[int] | None = None,
    by: str | None = None,
) -> Table:
    """Read a whole file under a model's schema, without class weights or unlabelled rows."""
    schema = spec.schema
    _check_roles(schema, label_options)
    target = replace(schema.target, name=label_options.target or schema.target.name)
    role_columns = [
        label_options.weight,
        label_options.exposure,
        label_options.group,
        label_options.time,
    ]
    batch = read_with_schema(
        path,
        replace(schema, target=target),
        make_read_options(input_options),
        feature_indices=required_features,
        requires_target=True,
        extra_columns=[name for name in role_columns if name and name not in schema.names],
    )
    frame = _add_optional_columns(batch, spec, [name for name in role_columns if name])
    arguments = match_role_columns(label_options, frame.columns, target.name)
    recorded = {key: name for key, name in spec.recorded_columns.items() if name in frame.columns}
    explicit = {key: name for key, name in vars(arguments).items() if name}
    labelled = drop_unlabelled(
        frame, target.name, RoleArguments(**recorded | explicit), is_survival=bool(target.survival)
    )
    if n_unlabelled := len(frame) - len(labelled):
        print_info(f"Left out {format_count(n_unlabelled, 'row')} without a label.")
    y = labelled[target.name]
    if not schema.named:  # its features match by position, so nothing else may be among them
        arguments = RoleArguments(
            **{key: labelled[name] for key, name in (recorded | explicit).items()}
        )
        labelled = pl.DataFrame([labelled[name] for name in schema.names])
    table = conform_labelled(spec, labelled, y, arguments, needed=required_features)
    if not schema.target.is_regression:
        _warn_unseen_labels(y if table.present is None else y.filter(table.present), table)
    if by is None:
        return table
    by = match_column(by, batch.cells.columns)
    group_values = batch.read_column(by)
    assert group_values is not None
    return with_breakdown(
        table, None, group_values.alias(by).filter(_has_label(frame[target.name]))
    )


def _has_label(y: pl.Series) -> pl.Series:
    return (y.fill_nan(None) if y.dtype.is_float() else y).is_not_null()


def _add_optional_columns(
    batch: Batch, spec: DataSpec, explicit_columns: list[str]
) -> pl.DataFrame:
    """Add the recorded roles and the sketched columns, where the file has them."""
    weight_columns = [spec.roles.weight, spec.schema.target.exposure]
    key_columns = [
        spec.roles.group,
        spec.roles.time,
        spec.validation.column if spec.validation else None,
    ]
    columns: dict[str, Column | None] = dict.fromkeys(
        filter(None, [*weight_columns, *key_columns, *explicit_columns])
    )
    if spec.schema.named:
        columns |= {spec.schema.names[j]: spec.schema.columns[j] for j in spec.hashed_features}
    added = []
    for name, training_column in columns.items():
        try:
            column = (
                None if name in batch.typed.columns else batch.read_column(name, training_column)
            )
        except DataError:
            if name in weight_columns or name in explicit_columns:
                raise
            continue  # a score does not need it, and a step that learns reports its absence
        if column is not None:
            added.append(column.alias(name))
    return batch.typed.hstack(added)


def match_role_columns(
    options: ColumnOptions | LabelOptions, names: Sequence[str], target: str
) -> RoleArguments:
    """Return the file's names for the columns of --weight, --group, --exposure and --time."""
    weight, group, exposure, time = (
        match_column(name, names) if name else None
        for name in (options.weight, options.group, options.exposure, options.time)
    )
    for role, name in {
        "weight": weight,
        "exposure": exposure,
        "group": group,
        "time": time,
    }.items():
        if name == target:
            raise SettingError(f"{target!r} cannot be both the target and the {role}.")
    if exposure and exposure == weight:
        raise SettingError(f"{exposure!r} cannot be both the exposure and the weight.")
    return RoleArguments(sample_weight=weight, groups=group, exposure=exposure, time=time)


def drop_unlabelled(
    frame: pl.DataFrame, target: str, arguments: RoleArguments, *, is_survival: bool = False
) -> pl.DataFrame:
    """Return the rows that have a label, after checking their weights and exposure."""
    y = frame[target]
    is_labelled = _has_label(y)
    if not is_labelled.any():
        problem = f"no label in column {target!r}" if len(y) else "no rows"
        raise DataError(f"The file has {problem}.")
    exposure_role = "duration" if is_survival else "exposure"
    for role, name in (("weight", arguments.sample_weight), (exposure_role, arguments.exposure)):
        if name:
            _check_weight_column(frame[name], is_labelled, role)
    return frame if is_labelled.all() else frame.filter(is_labelled)


def _warn_unseen_labels(labels: pl.Series, table: Table) -> None:
    unseen = labels.filter(table.y == UNSEEN).cast(pl.String)
    if len(unseen):
        classes = list(map(str, table.schema.target.classes))
        print_warning(
            f"{format_count(len(unseen), 'row')} had a label that was not in training, and will "
            f"count as wrong: {format_names(unseen.unique(maintain_order=True).to_list(), 5)}. The "
            f"model's classes are {format_names(classes)}."
        )


def _check_roles(schema: Schema, label_options: LabelOptions) -> None:
    for flag, name in (("--target", label_options.target), ("--weight", label_options.weight)):
        if name in schema.names and not schema.columns[schema.find_position(name)].is_excluded:
            raise SettingError(f"{flag} names {name!r}, which the model predicts from.")


def _check_weight_column(column: pl.Series, is_labelled: pl.Series, role: str) -> None:
    if not column.dtype.is_numeric():
        raise DataError(f"--{role} needs a column of numbers, and {column.name!r} is not one.")
    numbers = column.cast(pl.Float64)
    is_in_range, requirement = (
        (numbers >= 0, "of 0 or more") if role != "exposure" else (numbers > 0, "above 0")
    )
    invalid_rows = (is_labelled & ~(numbers.is_finite() & is_in_range).fill_null(False)).arg_true()
    if len(invalid_rows):
        value = column[invalid_rows[0]]
        raise DataError(
            f"The {role} {column.name!r} is {'missing' if value is None else value} in data row "
            f"{invalid_rows[0] + 1:,}. Every labelled row needs a finite {role} {requirement}."
        )


def read_outcome(
    model: Model,
    data: str,
    input_options: InputOptions,
    label_options: LabelOptions,
    positive: str | None,
) -> Outcome:
    tree = model.tree
    target = tree.schema.target
    label = None if positive is None else target.classes[target.find_class(positive, "--positive")]
    table = read_for_model(data, model, input_options, label_options, tested_only=True)
    return Outcome(model, table, label)


def read_drift(
    model: Model, data: str, input_options: InputOptions, weight: str | None = None
) -> Drift:
    """Accumulate the drift statistics of a file, one batch at a time."""
    tree, drift = model.tree, Drift(model)
    for batch in read_tree_batches(tree, data, input_options, keep_totals=False):
        X = batch.typed if batch.typed.width else batch.cells  # without columns it has no rows
        weights = None if weight is None else batch.read_column(weight)
        if weight is not None and weights is None:
            raise DataError(f"--weight names {weight!r}, which is not a column of the file.")
        drift.add_rows(
            conform_rows(X, tree.schema, tree.features_used), X, read_weights(weights, len(X))
        )
    return drift


def read_difference(
    old: Model, new: Model, data: str, input_options: InputOptions, label_options: LabelOptions
) -> ModelDifference:
    """Compare two models on a file, and score them if it has the new model's target."""
    from gaintree.stability.comparison import compare_models

    if data == "-":
        raise SettingError("Each model reads DATA for itself, so it must be a file, not stdin.")
    target = label_options.target or new.tree.schema.target.name
    rows, has_target = [], bool(label_options.target)
    for tree in (old.tree, new.tree):
        batch = read_with_schema(
            data,
            infer_column_spans(tree),
            make_read_options(input_options),
            feature_indices=tree.features_used,
        )
        X = batch.typed if batch.typed.width else batch.cells  # without columns it has no rows
        rows.append(conform_rows(X, tree.schema, tree.features_used))
        has_target = has_target or batch.read_column(target) is not None
    labelled = None
    if has_target:
        label_options = replace(label_options, target=target)
        labelled = (
            read_for_model(data, old, input_options, label_options, tested_only=True),
            read_for_model(data, new, input_options, label_options, tested_only=True),
        )
    return compare_models(old, new, (rows[0], rows[1]), labelled)
