"""Reading new rows as a fitted schema says: columns by name, categories by value."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.typing import Bools
from gaintree.errors import DataError, suggest, warn_user
from gaintree.schema import MISSING, UNSEEN, Category, Column, Schema
from gaintree.table import targets
from gaintree.table.arrays import convert_array
from gaintree.table.build import as_column, to_category
from gaintree.table.category_normalization import map_normalized_codes, normalize_text
from gaintree.table.sources import Source, open_source
from gaintree.table.table import Rows, Table, TypedColumn, Values, make_placeholder
from gaintree.table.text import is_text, parse_text

# From this many rows on, a column without any value is more likely a fault than chance.
MIN_BLANK_ROWS, MIN_BLANK_ROWS_IF_INCOMPLETE = 5, 100


def conform_rows(
    X: Any, schema: Schema, needed: Iterable[int] | None = None, owner: str = "gaintree"
) -> Rows:
    """Return the `needed` columns of X (all by default), encoded as in training."""
    source = open_source(X)
    by_name = schema.named and source.names is not None
    if not by_name and source.n_columns != len(schema.columns):
        raise DataError(
            f"X has {source.n_columns} features, but {owner} is expecting {len(schema.columns)} "
            "features as input. Without names, columns must be those of training, in order."
        )
    if source.sparse is not None and schema.is_all_numeric:
        return Rows(schema=schema, n_rows=source.n_rows, sparse=source.sparse)
    if source.matrix is not None and schema.is_all_numeric:
        rows = Rows(schema=schema, n_rows=source.n_rows, matrix=source.matrix)
        if needed is not None and rows.n_rows >= MIN_BLANK_ROWS:
            missing_in_first_row = np.flatnonzero(np.isnan(source.matrix[0])).tolist()
            _warn_blank_columns(rows, set(missing_in_first_row).intersection(needed))
        return rows
    requested = list(range(len(schema.columns)) if needed is None else needed)
    features = [feature for feature in requested if not schema.columns[feature].is_excluded]
    indices = _find_columns(source, [schema.names[j] for j in features]) if by_name else features
    columns = {
        feature: make_placeholder(schema.columns[feature], source.n_rows).values
        for feature in set(requested).difference(features)
    }
    for feature, index in zip(features, indices, strict=True):
        column = schema.columns[feature]
        typed = as_column(source.fetch(index), column.name, as_category=column.is_category)
        columns[feature] = _conform_column(typed, column)
    rows = Rows(schema=schema, n_rows=source.n_rows, columns=columns)
    if needed is not None and rows.n_rows >= MIN_BLANK_ROWS:
        _warn_blank_columns(rows, features)
    return rows


def conform_table(
    X: Any,
    y: Any,
    schema: Schema,
    sample_weight: Any = None,
    needed: Iterable[int] | None = None,
    optional: Iterable[int] = (),
) -> Table:
    """New labelled rows under a fitted schema. A class that training never saw is `UNSEEN`.

    A model keeps no text that it does not test. If all columns are read, those take theirs from X.
    The `optional` columns are read if X has them in a usable form. Unlabelled rows are left out.
    """
    source = open_source(X)
    rows = conform_rows(
        source, schema if needed is not None else _with_source_categories(source, schema), needed
    )
    for feature in optional:
        if not rows.has_column(feature):
            rows = _with_optional_column(rows, source, feature)
    labels = targets.read_target(y, rows.n_rows, allows_missing=True)
    if schema.target.is_regression:
        encoded: Any = targets.encode_numbers(labels)
    else:
        encoded = recode_categories(to_category(labels), schema.target.classes).data
    weights, n_unlabelled = targets.read_labelled_weights(sample_weight, labels)
    return Table(**vars(rows), y=encoded, n_unlabelled=n_unlabelled).with_weights(weights)


def _with_optional_column(rows: Rows, source: Source, feature: int) -> Rows:
    schema = _with_source_categories(source, rows.schema, [feature])
    column = schema.columns[feature]
    try:
        index = (
            _find_columns(source, [column.name])[0] if schema.named and source.names else feature
        )
        typed = as_column(source.fetch(index), column.name, as_category=column.is_category)
        values = _conform_column(typed, column)
    except DataError:
        return rows
    return replace(rows, schema=schema, columns={**rows.columns, feature: values})


def read_original_categories(X: Any, schema: Schema, feature: int) -> TypedColumn:
    """Return one column of X with its own categories, including those that training never saw."""
    source, name = open_source(X), schema.names[feature]
    index = _find_columns(source, [name])[0] if schema.named and source.names else feature
    return as_column(source.fetch(index), name, as_category=True)


def count_original_categories(
    X: Any, schema: Schema, feature: int, rows: Bools
) -> dict[Category, int]:
    """Count the values that some rows of X have in one column."""
    column, values = read_original_categories(X, schema, feature)
    codes, counts = np.unique(values.data[rows], return_counts=True)
    return {column.categories[code]: int(n) for code, n in zip(codes, counts, strict=True)}


def _with_source_categories(
    source: Source, schema: Schema, features: Iterable[int] | None = None
) -> Schema:
    columns = list(schema.columns)
    names = source.names if schema.named and source.names else schema.names[: source.n_columns]
    indices = {name: index for index, name in enumerate(names)}
    for j in range(len(columns)) if features is None else features:
        column = columns[j]
        lacks_text = column.is_category and not (column.categories or column.is_excluded)
        if lacks_text and column.name in indices:
            source_column = as_column(source.fetch(indices[column.name]), as_category=True).column
            columns[j] = replace(
                column, categories=source_column.categories, declared=source_column.declared
            )
    return replace(schema, columns=tuple(columns))


def _warn_blank_columns(rows: Rows, features: Iterable[int]) -> None:
    blank = []
    for feature in sorted(features):
        column, values = rows.schema.columns[feature], rows.column(feature)
        if column.has_missing and rows.n_rows < MIN_BLANK_ROWS_IF_INCOMPLETE:
            continue
        if values.take(slice(MIN_BLANK_ROWS)).is_missing().all() and values.is_missing().all():
            blank.append(repr(column.name))
    if blank:
        warn_user(
            f"The tree tests {', '.join(blank[:10])}, but every value there is missing, so the "
            "answers rest on the other columns alone. Check that the data is whole."
        )


def _find_columns(source: Source, names: list[str]) -> list[int]:
    indices = {name: index for index, name in enumerate(source.names or ())}
    absent = [name for name in names if name not in indices]
    if absent:
        listing = ", ".join(map(repr, absent[:10])) + (", ..." if len(absent) > 10 else "")
        hint = suggest(absent[0], indices.keys() - set(names))
        raise DataError(f"The model needs columns that the table lacks: {listing}.{hint}")
    return [indices[name] for name in names]


def _conform_column(typed: TypedColumn, expected: Column) -> Values:
    actual, values = typed
    if expected.is_category:
        return recode_categories(typed, expected.categories, normalizes=True)
    if expected.is_number and actual.is_number:
        return values
    missing = values.is_missing()
    if missing.all():  # an empty column has no type to disagree about
        return Values(np.zeros(len(missing), np.int64), missing)
    if expected.is_number and actual.is_category and not isinstance(actual.categories[0], str):
        return convert_array(
            expected.name, np.array(actual.categories)[values.data] + 0, missing
        ).values
    if not expected.is_number and not actual.is_number and not actual.is_category:
        return _convert_time(typed, expected)
    if is_text(actual):
        with suppress(DataError):  # the error below names the cell in the terms of Python
            parsed = parse_text(typed, expected)
            if not parsed.column.is_category:
                return _conform_column(parsed, expected)
    raise _make_type_error(typed, expected)


def recode_categories(
    typed: TypedColumn, categories: Sequence[Category], normalizes: bool = False
) -> Values:
    """Return codes among `categories`. A number and its plain text are the same category."""
    code_of_value: dict[Any, int] = {value: code for code, value in enumerate(categories)}
    expects_text = bool(categories) and isinstance(categories[0], str)
    code_of_text = {}
    if any(isinstance(value, str) != expects_text for value in typed.column.categories):
        code_of_text = {_format_for_matching(value): code for value, code in code_of_value.items()}
    codes = [
        code_of_value.get(value, UNSEEN)
        if isinstance(value, str) == expects_text
        else code_of_text.get(_format_for_matching(value), UNSEEN)
        for value in typed.column.categories
    ]
    if normalizes and UNSEEN in codes and (code_of_normalized := map_normalized_codes(categories)):
        codes = [
            code_of_normalized.get(normalize_text(_format_for_matching(value)), code)
            if code == UNSEEN
            else code
            for value, code in zip(typed.column.categories, codes, strict=True)
        ]
    return Values(np.array([*codes, MISSING], np.int32)[typed.values.data])


def _format_for_matching(value: Category) -> str:
    text = str(value)
    if isinstance(value, float):
        return text.removesuffix(".0")
    return text.lower() if text.lower() in ("true", "false") else text


def _convert_time(typed: TypedColumn, expected: Column) -> Values:
    actual, values = typed
    if (actual.time_zone is None) != (expected.time_zone is None):
        had = "had a time zone" if expected.time_zone else "had no time zone"
        raise DataError(f"Column {expected.name!r} {had} in training, and must be the same here.")
    old, new = actual.ticks_per_day, expected.ticks_per_day
    if old >= new:
        return Values(values.data // (old // new), values.missing)
    limit = np.iinfo(np.int64).max // (new // old)  # beyond it, every threshold is passed anyway
    return Values(np.clip(values.data, -limit, limit) * (new // old), values.missing)


def _make_type_error(typed: TypedColumn, expected: Column) -> DataError:
    actual, values = typed
    description = f"{actual.kind} values"
    if actual.is_category:
        text_codes = [
            c for c, text in enumerate(actual.categories) if not _is_numeric_text(str(text))
        ]
        suspects = np.isin(values.data, text_codes)
        row = int((suspects if suspects.any() else ~values.is_missing()).argmax())
        description = f"the text {actual.categories[values.data[row]]!r} in row {row}"
    expected_kind = "numbers" if expected.is_number else f"{expected.kind}s"
    return DataError(
        f"Column {expected.name!r} held {expected_kind} in training, but here it has "
        f"{description}. Convert it to {expected_kind}, with nulls where a value is unknown."
    )


def _is_numeric_text(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()
