"""Building the training table: the one place where each column gets its role."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gaintree.errors import DataError, SettingError, suggest, warn_user
from gaintree.schema import UNSEEN, Category, Column, find_column
from gaintree.table.arrays import convert_codes
from gaintree.table.build import as_column, find_categorical_features, make_table, to_category
from gaintree.table.conform import recode_categories
from gaintree.table.frames import check_index_alignment
from gaintree.table.groups import find_identifier_groups, with_group_and_time
from gaintree.table.identifiers import find_identifiers
from gaintree.table.leaks import find_leaks, is_target_copy
from gaintree.table.roles import ColumnRoles, RoleArguments
from gaintree.table.sources import Source, open_source
from gaintree.table.survival import (
    SURVIVAL_ADVICE,
    check_not_event_codes,
    encode_events,
    infer_event_coding,
    split_outcome,
    with_durations,
)
from gaintree.table.table import Table, TypedColumn, make_placeholder
from gaintree.table.targets import with_exposure
from gaintree.table.text import parse_plain_text


def with_ordered_features(table: Table, orders: Mapping[Any, Any]) -> Table:
    """Return the table in which each column of `orders` holds ordered categories, lowest first."""
    if not orders:
        return table
    columns = list(table.schema.columns)
    data = {feature: table.column(feature) for feature in range(len(columns))}
    for name, values in orders.items():
        try:
            feature = find_column(name, table.schema.names)
        except DataError as error:
            raise SettingError(f"ordered_features: {error}") from None
        typed = to_category(TypedColumn(columns[feature], data[feature]))
        categories = _parse_order(typed.column, values)
        data[feature] = recode_categories(typed, categories)
        if (unlisted_rows := np.flatnonzero(data[feature].data == UNSEEN)).size:
            value = typed.column.categories[typed.values.data[unlisted_rows[0]]]
            raise SettingError(
                f"The order of {typed.column.name!r} leaves out {value!r}. List every value, "
                f"lowest first.{suggest(str(value), map(str, categories))}"
            )
        columns[feature] = replace(typed.column, categories=categories, declared=True, ordered=True)
    schema = replace(table.schema, columns=tuple(columns))
    return replace(table, schema=schema, columns=data, matrix=None)


def _parse_order(column: Column, values: Any) -> tuple[Any, ...]:
    """Return the values in the column's own type, where they were given as text."""
    if isinstance(values, str | set) or not isinstance(values, Iterable):
        raise SettingError(f"The order of {column.name!r} must be a list of values, lowest first.")
    category_of_text = {str(value): value for value in column.categories}
    ordered_values = [
        category_of_text.get(value, value) if isinstance(value, str) else value for value in values
    ]
    categories = convert_codes(
        column.name, np.zeros(0, int), ordered_values, declared=True
    ).column.categories
    if len(set(categories)) < len(categories):
        raise SettingError(f"The order of {column.name!r} lists a value twice.")
    return categories


MAX_LISTED_LEAKS = 100


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to type the columns of X, and which of them to use."""

    regression: bool = False
    categorical_features: Any = "auto"
    ordered_features: Mapping[Any, Any] = field(default_factory=dict)
    keep_features: Collection[str | int] = ()
    ignore_features: Collection[str | int] = ()
    # For named columns: set identifiers and copies of the target aside, find leaks, and skip
    # rows without a label.
    screens_columns: bool = False
    is_survival: bool = False  # y has events, and their durations are in y or are the exposure
    event_value: Category | None = None
    parses_text: bool = False  # also for named columns; a file's reader has done it already


def build_training_table(X: Any, y: Any, arguments: RoleArguments, options: TableOptions) -> Table:
    """Type the caller's data, and give each column its role.

    A column of X that is not a feature keeps its index in the schema, as a constant placeholder.
    Its values are in `Table.non_features`.
    """
    source = open_source(X)
    is_screened = options.screens_columns and source.names is not None
    check_index_alignment(X, y, raises=is_screened)
    survival = None
    if options.is_survival:
        y, durations = split_outcome(y) or (y, arguments.exposure)
        if durations is None:
            raise DataError(f"y needs the event and the duration. {SURVIVAL_ADVICE}")
        survival = infer_event_coding(y, options.event_value)
        y, arguments = encode_events(y, survival), replace(arguments, exposure=durations)
        is_in_source = y.name in (source.names or ())
        options = replace(
            options, ignore_features=[*options.ignore_features, *[y.name] * is_in_source]
        )
    role_columns = {
        parameter: _resolve_argument(source, y, parameter, argument)
        for parameter, argument in vars(arguments).items()
        if argument is not None
    }
    cells = RoleArguments(**{parameter: each.cells for parameter, each in role_columns.items()})
    names = {parameter: each.name for parameter, each in role_columns.items()}
    table = make_table(
        source,
        y,
        cells.sample_weight,
        regression=options.regression,
        categorical_features=options.categorical_features,
        skips_unlabelled=is_screened,
    )
    if options.parses_text and table.schema.named:
        table = _parse_text_columns(table, options)
    table = with_ordered_features(table, options.ordered_features)

    kept_features = _find_features(table, options.keep_features, "keep_features")
    ignored = _find_features(table, options.ignore_features, "ignore_features")
    in_other_role = {
        table.schema.find_position(each.name)
        for each in role_columns.values()
        if each.is_in_source and (is_screened or each.is_by_name or survival)
    }
    table = _exclude_features(table, ignored | (in_other_role - kept_features))
    if all(column.is_excluded for column in table.schema.columns):
        raise DataError(f"No column is left to predict {table.schema.target.name!r} from.")
    roles = ColumnRoles(
        weight=names.get("sample_weight"),
        group=names.get("groups"),
        time=names.get("time"),
        ignored=_get_names(table, ignored),
    )
    table = replace(table, roles=roles)
    if is_screened:
        table = _screen_features(table, kept_features)
    if survival:
        table = with_durations(table, cells.exposure, survival, names["exposure"])
        # The outcome must not be taken for the rows' groups or time.
        others = [c for c in table.non_features if c.column.name not in (y.name, names["exposure"])]
        table = replace(table, non_features=tuple(others))
    elif cells.exposure is not None:
        check_not_event_codes(table)
        table = with_exposure(table, cells.exposure, names["exposure"])
    table = with_group_and_time(table, cells.groups, cells.time)
    if table.groups is None and table.times is None:
        table = replace(table, groups=find_identifier_groups(table))
    return table


def describe_exclusions(roles: ColumnRoles, keep: str) -> list[str]:
    """Return a message for each kind of column that was set aside. `keep` names the option."""
    messages = []
    if roles.identifiers:
        kind = "an identifier" if len(roles.identifiers) == 1 else "identifiers"
        messages.append(
            f"Set aside as {kind}: {', '.join(roles.identifiers)}. A column that names rows says "
            f"nothing about new ones; {keep} uses it anyway."
        )
    if roles.target_copies:
        messages.append(
            f"Set aside as a copy of the target: {', '.join(roles.target_copies)}. It would be a "
            f"leak; {keep} uses it anyway."
        )
    return messages


def describe_leaks(
    roles: ColumnRoles, target: str, ignore: str, score: str = "every score"
) -> list[str]:
    """Return a warning if some features look like leaks. `ignore` names the option."""
    leaks = roles.leaks[:MAX_LISTED_LEAKS]
    if not leaks:
        return []
    subject = leaks[0] if len(leaks) == 1 else f"Each of {', '.join(leaks)}"
    return [
        f"{subject} gives the target away: alone it predicts {target} almost "
        f"perfectly. If it is not known before the outcome, it is a leak and {score} is too good: "
        f"leave it out with {ignore}."
    ]


def drop_excluded_features(table: Table) -> Table:
    """Return the table without its placeholders, for callers that match columns only by name."""
    columns = table.schema.columns
    features = [feature for feature, column in enumerate(columns) if not column.is_excluded]
    return replace(
        table,
        schema=replace(table.schema, columns=tuple(columns[feature] for feature in features)),
        columns={new: table.column(old) for new, old in enumerate(features)},
    )


@dataclass(frozen=True)
class _RoleColumn:
    name: str  # "" if the values belong to no named column
    cells: Any
    is_in_source: bool = False
    is_by_name: bool = False


def _resolve_argument(source: Source, y: Any, parameter: str, argument: Any) -> _RoleColumn:
    """Find the values of a per-row argument, and the column that they come from."""
    if isinstance(argument, str):
        cells = source.fetch_named(argument, parameter)
        return _RoleColumn(argument, cells, is_in_source=True, is_by_name=True)
    name = getattr(argument, "name", None)
    # A computed series inherits a name, as in y.map(weights) or 1 / X["probability"].
    if not isinstance(name, str) or name == getattr(y, "name", None):
        return _RoleColumn("", argument)
    if name not in (source.names or ()):
        return _RoleColumn(name, argument)
    passed, in_source = (
        as_column(argument, name),
        as_column(source.fetch_named(name, parameter), name),
    )
    is_same = np.array_equal(passed.values.data, in_source.values.data, equal_nan=True)
    return _RoleColumn(name if is_same else "", argument, is_in_source=is_same)


def _find_features(table: Table, columns: Collection[str | int], parameter: str) -> set[int]:
    try:
        return {find_column(column, table.schema.names) for column in columns}
    except DataError as error:
        raise SettingError(f"{parameter}: {error}") from None


def _get_names(table: Table, features: Collection[int]) -> tuple[str, ...]:
    return tuple(table.schema.names[feature] for feature in sorted(features))


def _parse_text_columns(table: Table, options: TableOptions) -> Table:
    names = list(table.schema.names)
    skipped = find_categorical_features(options.categorical_features, names)
    skipped |= _find_features(table, options.ordered_features, "ordered_features")
    skipped |= _find_features(table, options.ignore_features, "ignore_features")
    return table.with_columns(
        {
            feature: parse_plain_text(table.get_typed(feature))
            for feature, column in enumerate(table.schema.columns)
            if column.is_category and feature not in skipped
        }
    )


def _screen_features(table: Table, kept_features: set[int]) -> Table:
    """Set identifiers and copies of the target aside, and record the other leaks."""
    columns = table.schema.columns
    kept_features = kept_features | {
        feature for feature, column in enumerate(columns) if column.ordered
    }
    n_features = sum(not column.is_excluded for column in columns)
    leaks = set(find_leaks(table))
    suspects = leaks | {
        j for j, name in enumerate(table.schema.names) if name == table.schema.target.name
    }
    copies = {feature for feature in suspects - kept_features if is_target_copy(table, feature)}
    if len(copies) == n_features:
        copies = set()
    identifiers = set(find_identifiers(table)) - kept_features - copies
    if identifiers and len(identifiers) + len(copies) == n_features:
        listed = ", ".join(_get_names(table, identifiers))
        warn_user(f"Every column looks like an identifier, so none was set aside: {listed}.")
        identifiers = set()
    roles = replace(
        table.roles,
        identifiers=_get_names(table, identifiers),
        target_copies=_get_names(table, copies),
        leaks=_get_names(table, leaks - copies - identifiers),
    )
    return _exclude_features(replace(table, roles=roles), identifiers | copies)


def _exclude_features(table: Table, features: set[int]) -> Table:
    if features and table.sparse is not None:
        raise SettingError(
            "ignore_features is not supported for sparse X. Drop the columns from X."
        )
    typed: dict[int, TypedColumn] = {
        feature: table.get_typed(feature) for feature in sorted(features)
    }
    placeholders = {
        feature: make_placeholder(each.column, table.n_rows) for feature, each in typed.items()
    }
    table = table.with_columns(placeholders)
    return replace(table, non_features=(*table.non_features, *typed.values()))
