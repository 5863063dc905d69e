"""Read a training file according to the column options, and print a summary of it."""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from shlex import quote

import numpy as np
import polars as pl

from gaintree._util.text import format_count
from gaintree.cli.inputs import drop_unlabelled, make_read_options, match_role_columns
from gaintree.cli.options import ColumnOptions, InputOptions
from gaintree.cli.output import print_info, print_warning
from gaintree.cli.parameters import LearnerOptions
from gaintree.errors import DataError, SettingError
from gaintree.io import ColumnFormats, match_column, match_columns, read_table_with_formats
from gaintree.model import Model
from gaintree.schema import Column, Kind, Schema
from gaintree.table import Table
from gaintree.table.roles import RoleArguments
from gaintree.table.survival import describe_censoring
from gaintree.table.task_inference import (
    cast_class_labels,
    is_regression_target,
    validate_regression_target,
)
from gaintree.table.training import (
    TableOptions,
    build_training_table,
    describe_exclusions,
    describe_leaks,
    drop_excluded_features,
)
from gaintree.tree.conditions import format_category
from gaintree.tree.text import format_rate

MAX_LISTED_COLUMNS = 100  # of one type; --json lists every column
MAX_LISTED_CLASSES = 6
MAX_TEXTBOOK_ROWS = 30

TYPE_NAMES = {
    Kind.FLOAT: "numbers",
    Kind.INTEGER: "numbers",
    Kind.DATE: "dates",
    Kind.TIMESTAMP: "timestamps",
    Kind.CATEGORY: "categories",
}


def print_columns(schema: Schema) -> None:
    by_type = defaultdict(list)
    for column in schema.columns:
        by_type["booleans" if column.is_boolean else TYPE_NAMES[column.kind]].append(column)
    print_info(f"{format_count(len(schema.columns), 'column')}:")
    for kind, columns in by_type.items():
        print_info(
            f"  {kind}: "
            f"{_join_truncated([_format_column(column) for column in columns], MAX_LISTED_COLUMNS)}"
        )


def print_task(table: Table, *, is_inferred: bool) -> None:
    """Print the task and the target, with the option that overrides an ambiguous inference."""
    target = table.schema.target
    if table.durations is not None:
        n_events = int(np.count_nonzero(table.y))
        print_info(
            f"Survival: {format_count(n_events, 'event')} and {table.n_rows - n_events:,} "
            f"censored; {target.exposure} runs to {table.durations.max():g}."
        )
        return
    for message in describe_censoring(table):
        print_warning(message)
    if target.is_regression:
        may_be_codes = (
            is_inferred and not target.exposure and bool((table.y == np.floor(table.y)).all())
        )
        hint = " If its values are codes, add --task classification." if may_be_codes else ""
        name = f"{target.name} per {target.exposure}" if target.exposure else target.name
        print_info(f"Regression: {name} runs from {table.y.min():g} to {table.y.max():g}.{hint}")
        return
    counts = np.bincount(table.y, minlength=target.width)
    class_frequencies = [
        f"{format_category(target.classes[k])} ({format_rate(counts[k] / table.n_rows)})"
        for k in np.argsort(-counts, kind="stable")
    ]
    may_be_quantities = is_inferred and target.width > 2 and not isinstance(target.classes[0], str)
    hint = " If they are quantities, add --task regression." if may_be_quantities else ""
    print_info(
        f"Classification: {target.name} has {format_count(target.width, 'class', 'classes')}: "
        f"{_join_truncated(class_frequencies, MAX_LISTED_CLASSES)}.{hint}"
    )
    if target.width == 1:
        print_warning("Every row has the same class, so there is nothing to learn.")
    elif target.width > max(table.n_rows / 2, 20):
        print_warning(f"Most classes have a single row. Is {target.name} the column to predict?")


def print_exclusions(table: Table) -> None:
    """Print the columns that were excluded from the features."""
    for message in describe_exclusions(table.roles, "--keep"):
        print_info(message)


def warn_target_leakage(table: Table) -> dict[str, list[str]]:
    """Warn of features that look like leaks, and return all suspect columns for the JSON."""
    for message in describe_leaks(
        table.roles, table.schema.target.name, "--ignore", "the score below"
    ):
        print_warning(message)
    roles = table.roles
    return {
        "identifiers": list(roles.identifiers),
        "give_aways": [*roles.target_copies, *roles.leaks],
    }


def suggest_options(model: Model, learner_options: LearnerOptions) -> None:
    """Suggest options for a tiny table, or for a tree that predicts only one class."""
    tree, target = model.tree, model.tree.schema.target
    if target.is_regression or model.algorithm != "cart":
        return
    is_unweighted = not (target.costs or target.class_weights)
    if tree.n_rows[0] <= MAX_TEXTBOOK_ROWS and not learner_options.explicit:
        print_info("For a textbook's tree, add --algorithm id3 or c45, and --show-work.")
    elif target.width == 2 and is_unweighted and tree.n_leaves > 1:
        predicted = np.unique(tree.label[tree.is_leaf])
        if len(predicted) == 1:
            unpredicted_class = target.classes[1 - predicted[0]]
            print_info(
                f"No leaf predicts {format_category(unpredicted_class)}. If missing it costs more "
                f"than a false alarm, say how much: --cost {quote(f'{unpredicted_class}=5')}."
            )


def _format_column(column: Column) -> str:
    details = []
    if column.categories and not column.is_boolean:
        details.append(format_count(len(column.categories), "value"))
    if column.has_missing:
        details.append("some missing")
    return f"{column.name} ({', '.join(details)})" if details else column.name


def _join_truncated(items: list[str], max_items: int) -> str:
    rest = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + rest


@dataclass(frozen=True)
class TrainingFile:
    """The labelled rows of a file, in the form that an estimator's `fit` takes."""

    X: pl.DataFrame  # every column but the target
    y: pl.Series
    arguments: RoleArguments
    options: TableOptions
    formats: ColumnFormats
    missing_words: tuple[str, ...]
    n_unlabelled: int
    has_labels_as_text: bool  # they were dates or fractions in the file
    notes: tuple[str, ...] = ()  # the choices made in reading the file

    def build_table(self) -> Table:
        """Return the training table, which records how the file wrote its numbers and dates."""
        table = build_training_table(self.X, self.y, self.arguments, self.options)
        table = drop_excluded_features(table)
        columns = tuple(
            replace(column, **self.formats.get(column.name, {})) for column in table.schema.columns
        )
        schema = replace(table.schema, columns=columns, missing_markers=self.missing_words)
        return replace(table, schema=schema)

    def list_kept_features(self, table: Table) -> list[str]:
        """Return the features of `table` that --keep names."""
        return [name for name in table.schema.names if name in self.options.keep_features]

    def print_omissions(self, table: Table) -> None:
        """Print how the file was read, and which of its rows and columns are not in `table`."""
        for note in self.notes:
            print_info(note)
        if self.n_unlabelled:
            print_info(f"Left out {format_count(self.n_unlabelled, 'row')} without a label.")
        if n_zero_weight := len(self.y) - table.n_rows:
            print_info(f"Left out {format_count(n_zero_weight, 'row')} of weight 0.")
        print_exclusions(table)


def read_training(
    path: str,
    input_options: InputOptions,
    column_options: ColumnOptions,
    task_hint: str | None = None,
) -> TrainingFile:
    """Read a training file. `task_hint` decides the task if the target is ambiguous."""
    if not column_options.target:
        raise SettingError("Name the column to predict with --target.")
    options = make_read_options(
        input_options,
        categorical=(*(column_options.categorical or ()), *parse_category_orders(column_options)),
        numeric=column_options.numeric or (),
        ignore=[
            name for name in column_options.ignore or () if name != column_options.time
        ],  # a time needs its type
    )
    result = read_table_with_formats(path, options, column_options.target, include_ignored=True)
    training = make_training_file(result.frame, result.formats, column_options, task_hint)
    orders = {name: order for name, order in result.category_orders.items() if name in training.X}
    table_options = replace(
        training.options, ordered_features=orders | dict(training.options.ordered_features)
    )
    return replace(
        training,
        options=table_options,
        missing_words=tuple(options.missing_values),
        notes=tuple(result.notes),
    )


def make_training_file(
    frame: pl.DataFrame,
    formats: ColumnFormats,
    column_options: ColumnOptions,
    task_hint: str | None,
) -> TrainingFile:
    target, is_survival = (
        match_column(column_options.target, frame.columns),
        bool(column_options.event),
    )
    arguments = match_role_columns(column_options, frame.columns, target)
    labelled = drop_unlabelled(frame, target, arguments, is_survival=is_survival)
    ignored = set(match_columns(column_options.ignore or (), frame.columns))
    # An ignored column may still give the groups or the time, unless no table could hold it.
    X = pl.DataFrame(
        column
        for column in labelled
        if column.name != target and (column.name not in ignored or _is_scalar(column))
    )
    if not X.width:
        raise DataError(f"No column is left to predict {target!r} from.")
    labels = labelled[target]
    regression = (
        column_options.task == "regression"
        if column_options.task
        else is_regression_target(labels, task_hint)
    )
    regression = regression or bool(arguments.exposure)
    y = labels
    if not is_survival:
        y = validate_regression_target(labels) if regression else cast_class_labels(labels)
    orders = {
        match_column(name, X.columns): order
        for name, order in parse_category_orders(column_options).items()
    }
    keep_columns = match_columns(column_options.keep or (), frame.columns)
    options = TableOptions(
        regression=regression,
        ordered_features=orders,
        keep_features=[name for name in X.columns if name in keep_columns],
        ignore_features=[name for name in X.columns if name in ignored],
        screens_columns=True,
        is_survival=is_survival,
        event_value=column_options.event_value,
    )
    n_unlabelled = len(frame) - len(labelled)
    return TrainingFile(
        X, y, arguments, options, formats, (), n_unlabelled, y.dtype != labels.dtype
    )


def _is_scalar(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (
        pl.String,
        pl.Categorical,
        pl.Enum,
        pl.Date,
        pl.Datetime,
    )


def parse_category_orders(column_options: ColumnOptions) -> dict[str, list[str]]:
    """Parse each `--ordered band=low,mid,high`. The values are quoted as in CSV."""
    orders = {}
    for text in column_options.ordered or ():
        name, _, values = text.partition("=")
        if not values:
            raise SettingError(f"--ordered must be like band=low,mid,high, not {text!r}.")
        orders[name.strip()] = [
            v.strip() for v in next(csv.reader([values], skipinitialspace=True))
        ]
    return orders
