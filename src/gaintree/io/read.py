"""Read a table, and infer the type of each column from its contents."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from typing import NamedTuple

import polars as pl

from gaintree.errors import SettingError, label_warnings, suggest, warn_user
from gaintree.io.formats import read_all_cells
from gaintree.io.inference.inferrer import ColumnFormats, TypeInferrer
from gaintree.io.inference.numbers import extract_units
from gaintree.io.names import match_column, match_columns, normalize_name, quote_text
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.source import FilePath, open_source

_CODE_NAME = re.compile(
    r"(?i:zip|post|code|fips|(\b|_)(id|no|nr|num|number|key)(\b|_))|[a-z]I[dD]\b"
)


class ReadResult(NamedTuple):
    """A typed table, and what else its file says about it."""

    frame: pl.DataFrame
    formats: ColumnFormats  # the notation in which each number or date column was written
    category_orders: dict[str, list[str]]  # of the columns that the file declares ordinal
    notes: list[str]  # the choices made in reading, for a summary


def read_table(
    path: FilePath,
    *,
    target: str | None = None,
    format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    table: str | None = None,
    query: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing_values: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> pl.DataFrame:
    """Read a table from a file, a directory of files or a database, as it was saved.

    The keywords are needed only if the file is ambiguous, and then the error names the one to pass.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, Excel, Parquet, JSON, ARFF, SPSS, Stata or SAS file, which may be gzipped; a
        directory or glob pattern of such files; a SQLite or DuckDB file; a `postgresql://` URL; or
        "-" for standard input.
    target : str, optional
        A column that the table must have, in any letter case. The header is the row that names it.
    format : str, optional
        One of "csv", "tsv", "excel", "parquet", "jsonl", "arff", "spss", "stata", "sas", "xport",
        "sqlite" and "duckdb". By default, it is detected from the contents and then from the
        extension.
    separator : str, optional
        One character, "tab" or "space". Commas, semicolons, tabs, bars and spaces are
        detected by default.
    encoding : str, optional
        UTF-8, UTF-16 and most code pages of Windows are found without it.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1. By default, the first visible sheet that
        names `target`.
    table : str, optional
        A database's table or view, as "name" or "schema.name". By default, its only one.
    query : str, optional
        A SELECT statement to run on the database, instead of reading `table`.
    header_row : int, optional
        The row that holds the names, counted from 1, or 0 if none does.
    decimal : {".", ","}, optional
        The decimal mark. The other one then separates thousands.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 03/04/24.
    missing_values : list of str, optional
        Additional missing-value markers. Blanks and "?" are always missing, and so are NA and N/A
        in a numeric column.
    categorical : list of str, optional
        Columns to keep as text, whatever they look like.
    numeric : list of str, optional
        Columns to read as numbers, though they look like codes, such as 007.
    ignore : list of str, optional
        Columns to exclude.

    Returns
    -------
    polars.DataFrame
        Numbers, dates, booleans and text, with nulls for missing values. Declared categories are
        enums.

    Raises
    ------
    GaintreeError
        If the file is not a table, or is ambiguous.
    """
    options = ReadOptions(
        format=format,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
        table=table,
        query=query,
        header_row=header_row,
        decimal=decimal,
        date_order=date_order,
        missing_values=missing_values,
        categorical=categorical,
        numeric=numeric,
        ignore=ignore,
    )
    return read_table_with_formats(path, options, target).frame


def read_table_with_formats(
    path: FilePath,
    options: ReadOptions,
    target: str | None = None,
    *,
    include_ignored: bool = False,
) -> ReadResult:
    """Read a table, and infer its types.

    `include_ignored` keeps the ignored columns without type inference, so they cannot raise.
    """
    with open_source(path, options, "fit") as source, label_warnings(source.label):
        cells = read_all_cells(source, options, [] if target is None else [target])
        names = cells.frame.columns
        ignored = set(match_columns(options.ignore, names))
        if target is not None and match_column(target, names) in ignored:
            raise SettingError(
                f"{format_option('ignore')} names the target, {target!r}. Remove it."
            )
        categorical = match_columns(options.categorical, names)
        numeric = match_columns(options.numeric, names)
        if conflicts := [name for name in numeric if name in categorical]:
            raise SettingError(
                f"{format_option('numeric')} and {format_option('categorical')} both name "
                f"{conflicts[0]!r}. Drop one."
            )
        inferrer = TypeInferrer(replace(options, categorical=categorical, numeric=numeric))
        columns = inferrer.convert_columns(
            cells, {name: None for name in names if name not in ignored}
        )
        for column in columns:
            if column.dtype == pl.String:
                distinct = inferrer.categories.get(column.name, column).unique().drop_nulls()
                _warn_similar_categories(column, distinct)
                if column.name not in categorical and not cells.is_text_declared:
                    _warn_padded_measurements(column, distinct)
                    _warn_mixed_units(distinct)
    untyped = [cells.frame[name] for name in names if include_ignored and name in ignored]
    category_orders = {
        column.name: column.dtype.categories.to_list()
        for column in columns
        if column.name in cells.ordered_columns and isinstance(column.dtype, pl.Enum)
    }
    notes = [f"Read the sheet {quote_text(cells.sheet_name)}."] if cells.sheet_name else []
    notes += [
        f"Read {example} in {quote_text(name)} as a decimal. If it means "
        f"{example.replace('.', '')}, pass --decimal ','."
        for name, example in inferrer.assumed_decimals.items()
    ]
    return ReadResult(
        pl.DataFrame(columns + untyped), inferrer.get_formats(columns), category_orders, notes
    )


def _warn_padded_measurements(column: pl.Series, distinct: pl.Series) -> None:
    """Warn if zero-padded values recur and fill a wide range, as 007 to 120 do and codes do not."""
    if not 12 < len(distinct) < column.count() or _CODE_NAME.search(column.name):
        return
    if not distinct.str.contains("^[0-9]{3,9}$").all():
        return
    numbers = distinct.cast(pl.Int64).sort()
    if numbers[-1] >= 10 * numbers[0] and 5 * len(numbers) >= numbers[-1] - numbers[0]:
        warn_user(
            f"Column {quote_text(column.name)} has zero-padded values, such as {distinct.min()!r}, "
            f"so it was read as categories. If they are measurements, pass "
            f"{format_option('numeric', column.name)}."
        )


def _warn_mixed_units(distinct: pl.Series) -> None:
    if len(distinct) <= 20 or extract_units(distinct.head(20)).has_nulls():
        return
    units = extract_units(distinct)
    if not units.has_nulls() and 1 < units.n_unique() <= 3:
        first_unit, second_unit = units.unique().sort()[:2]
        warn_user(
            f"Column {quote_text(distinct.name)} mixes the units {first_unit!r} and "
            f"{second_unit!r}, so it was read as categories. Convert it to one unit."
        )


def _warn_similar_categories(column: pl.Series, distinct: pl.Series) -> None:
    if len(distinct) > min(max(len(column) // 2, 100), 50_000):
        return  # identifiers or free text
    first_spellings: dict[str, str] = {}
    for category in sorted(distinct):
        other = first_spellings.setdefault(normalize_name(category).removesuffix("."), category)
        if other != category:
            difference = (
                "case" if other.casefold() == category.casefold() else "case or punctuation"
            )
            warn_user(
                f"Column {quote_text(column.name)} has categories that differ only by "
                f"{difference}, such as {quote_text(other)} and {quote_text(category)}. They "
                f"remain distinct; if they are one category, correct the spelling."
            )
            return


EXAMPLE_NAMES = ("iris", "penguins", "weather", "weather-numeric")


def example_table(name: str) -> pl.DataFrame:
    """Load one of the tables that come with gaintree.

    `data/README.md`, in the installed package, credits their authors.

    Parameters
    ----------
    name : {"iris", "penguins", "weather", "weather-numeric"}
        The table to load.

    Returns
    -------
    polars.DataFrame
        The table. Its last column is the target.
    """
    if name not in EXAMPLE_NAMES:
        hint = suggest(str(name), EXAMPLE_NAMES) or f" The tables are {', '.join(EXAMPLE_NAMES)}."
        raise SettingError(f"There is no example table {name!r}.{hint}")
    with resources.as_file(resources.files("gaintree") / "data" / f"{name}.csv") as path:
        return read_table(path)
