"""Read a table or a query from SQLite, DuckDB or PostgreSQL, in batches and read-only."""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from gaintree.errors import DataError, import_extra, suggest
from gaintree.io.cells import Cells, cast_to_string, make_cells, make_row_numbers
from gaintree.io.header import make_column_names
from gaintree.io.inference.numbers import parse_plain_numbers
from gaintree.io.names import format_names, normalize_name
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.source import Source

BATCH_CELLS = 500_000
CONNECT_TIMEOUT_SECONDS = 10

_LIST_SQLITE_TABLES = (
    "SELECT 'main', name FROM sqlite_schema "
    "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
)
_LIST_DUCKDB_TABLES = "SELECT table_schema, table_name FROM information_schema.tables"
_LIST_POSTGRESQL_TABLES = (
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'"
)
_POSTGRESQL_TYPES: dict[str, Any] = {
    "bool": pl.Boolean,
    "int2": pl.Int64,
    "int4": pl.Int64,
    "int8": pl.Int64,
    "float4": pl.Float32,
    "float8": pl.Float64,
    "date": pl.Date,
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
}


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    first_row_number = 1
    for cells in _READ_FUNCTIONS[source.format](source, options):
        row_numbers = make_row_numbers(first_row_number, len(cells.frame))
        first_row_number += len(cells.frame)
        yield replace(cells, row_numbers=row_numbers, has_nulls=True)


def _read_sqlite(source: Source, options: ReadOptions) -> Iterator[Cells]:
    """SQLite has no date type and does not enforce the others, so types are inferred."""
    uri = f"{_get_database_path(source).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # VACUUM INTO would write a file
            cursor = connection.execute(_make_query(connection, _LIST_SQLITE_TABLES, options))
            names = _get_column_names(cursor)
            for columns in _fetch_columns(cursor):
                cells = make_cells(dict(zip(names, columns, strict=True)), pl.Series())
                # Without a value, a column takes its type from the other batches.
                empty_names = [each.name for each in cells.frame if each.is_null().all()]
                nulls = [pl.Series(name, [None] * len(cells.frame)) for name in empty_names]
                yield replace(cells, frame=cells.frame.with_columns(nulls))
    except sqlite3.Error as error:
        raise _make_driver_error("SQLite", error) from None


def _read_duckdb(source: Source, options: ReadOptions) -> Iterator[Cells]:
    duckdb = import_extra("duckdb", "databases")
    import_extra("pyarrow", "databases")
    config = {"enable_external_access": False}  # COPY TO would write a file
    try:
        with duckdb.connect(
            _get_database_path(source), read_only=True, config=config
        ) as connection:
            relation = connection.sql(_make_query(connection, _LIST_DUCKDB_TABLES, options))
            names = _get_column_names(relation)
            reader = relation.to_arrow_reader(max(4 * BATCH_CELLS // len(names), 1))
            is_empty = True
            for batch in reader:
                is_empty = False
                yield _make_typed_cells(pl.DataFrame(batch.rename_columns(names)))
            if is_empty:
                yield _make_typed_cells(
                    pl.DataFrame(reader.schema.empty_table().rename_columns(names))
                )
    except (duckdb.Error, OSError) as error:  # Arrow reports an error in a later batch as OSError
        raise _make_driver_error("DuckDB", error) from None


def _read_postgresql(source: Source, options: ReadOptions) -> Iterator[Cells]:
    psycopg = import_extra("psycopg", "databases")
    parameters = _parse_postgresql_url(psycopg, source.location)
    try:
        with closing(psycopg.connect(**parameters)) as connection:
            connection.read_only = True
            # A named cursor keeps the rows on the server, and accepts only one SELECT statement.
            with connection.cursor("gaintree") as cursor:
                cursor.execute(_make_query(connection, _LIST_POSTGRESQL_TABLES, options))
                yield from _fetch_postgresql_cells(psycopg, cursor)
    except psycopg.Error as error:
        raise _make_driver_error("PostgreSQL", error) from None


def _parse_postgresql_url(psycopg: Any, url: str) -> dict[str, Any]:
    """Return the connection parameters. libpq's errors are not shown: they quote the password."""
    address = url.partition("://")[2]
    # libpq would take the rest of such a password for the host or the database.
    is_valid = not re.match(r"[^?]*[@/][^?]*@|[^@/]*\?[^=]*@", address)
    try:
        parameters = psycopg.conninfo.conninfo_to_dict(f"postgresql://{address}")
    except psycopg.Error, UnicodeError:
        is_valid = False
    if not is_valid or not re.fullmatch("[0-9,]*", parameters.get("port", "")):
        raise DataError(
            "The URL is not valid. Write postgresql://USER@HOST:PORT/DATABASE, and give the "
            "password in the variable PGPASSWORD, or percent-encode it."
        )
    return {"connect_timeout": CONNECT_TIMEOUT_SECONDS, **parameters}


def _fetch_postgresql_cells(psycopg: Any, cursor: Any) -> Iterator[Cells]:
    names = _get_column_names(cursor)
    type_codes = [column.type_code for column in cursor.description]
    types = cursor.adapters.types
    dtypes = {types[name].oid: dtype for name, dtype in _POSTGRESQL_TYPES.items()}
    for type_code in set(type_codes) - dtypes.keys():
        cursor.adapters.register_loader(
            type_code, cursor.adapters.get_loader(types["text"].oid, psycopg.pq.Format.TEXT)
        )
    for columns in _fetch_columns(cursor):
        series = []
        for name, type_code, values in zip(names, type_codes, columns, strict=True):
            column = pl.Series(name, values, dtypes.get(type_code, pl.String))
            numbers = parse_plain_numbers(column) if type_code == types["numeric"].oid else None
            series.append(column if numbers is None else numbers)
        yield _make_typed_cells(pl.DataFrame(series))


def _fetch_columns(cursor: Any) -> Iterator[Sequence[Sequence[Any]]]:
    """Yield the columns of each batch of rows. An empty result is one batch."""
    n_columns = len(cursor.description)
    batch_rows = max(BATCH_CELLS // n_columns, 1)
    rows = cursor.fetchmany(batch_rows)
    while True:
        yield [[row[index] for row in rows] for index in range(n_columns)]
        if not (rows := cursor.fetchmany(batch_rows)):
            return


def _make_typed_cells(frame: pl.DataFrame) -> Cells:
    enums = frame.select(pl.col(pl.Categorical))
    return Cells(frame.with_columns(map(cast_to_string, enums)), pl.Series(), is_text_declared=True)


def _get_database_path(source: Source) -> Path:
    if source.path is None:
        raise DataError(
            "A database cannot be read from a pipe or a gzip file. Name the file itself."
        )
    return source.path.resolve()


def _get_column_names(cursor: Any) -> list[str]:
    if cursor is None or not cursor.description:
        raise DataError(
            f"{format_option('query')} returns no columns. It must be a SELECT statement."
        )
    return make_column_names([column[0] for column in cursor.description])


def _make_query(connection: Any, list_tables_query: str, options: ReadOptions) -> str:
    """Return `options.query`, or the query for `options.table` or the database's only table."""
    if options.query is not None:
        return options.query
    tables = sorted(connection.execute(list_tables_query).fetchall())
    matches = tables if options.table is None else _match_tables(options.table, tables)
    if len(matches) == 1:
        return "SELECT * FROM " + ".".join(
            '"' + part.replace('"', '""') + '"' for part in matches[0]
        )
    if not tables:
        raise DataError("The database has no tables.")
    is_qualified = len({schema for schema, _ in tables}) > 1
    names = [".".join(table) if is_qualified else table[1] for table in matches or tables]
    problem = (
        f"There are {len(matches)} tables to choose from."
        if matches
        else f"There is no table {options.table!r}.{suggest(str(options.table), names)}"
    )
    raise DataError(
        f"{problem} Pass {format_option('table')} with one of {format_names(names)}, or pass "
        f"{format_option('query')}."
    )


def _match_tables(name: str, tables: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the tables called `name` or `schema.name`, exactly or else in any letter case."""
    exact_matches = [table for table in tables if name in (table[1], ".".join(table))]
    return exact_matches or [
        table
        for table in tables
        if normalize_name(name) in map(normalize_name, (table[1], ".".join(table)))
    ]


def _make_driver_error(product: str, error: Exception) -> DataError:
    reason = str(error).strip().partition("\n")[0].removesuffix(".")
    return DataError(f"{product} reports: {reason}. gaintree opens a database read-only.")


_READ_FUNCTIONS: dict[str, Callable[[Source, ReadOptions], Iterator[Cells]]] = {
    "sqlite": _read_sqlite,
    "duckdb": _read_duckdb,
    "postgresql": _read_postgresql,
}
