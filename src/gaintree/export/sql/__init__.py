"""Export the tree as one SQL query, and run that query in DuckDB or SQLite to check it."""

import warnings
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import polars as pl

from gaintree.errors import ExportError, GaintreeWarning
from gaintree.export.check import ExportResult, Runner, format_temporal_columns
from gaintree.export.sql.dialects import DuckDB, SQLite, get_dialect
from gaintree.export.sql.query import to_sql
from gaintree.tree import Tree

__all__ = ["export_bytes", "make_runner", "to_sql"]


def export_bytes(tree: Tree, **options: Any) -> bytes:
    return f"{to_sql(tree, **options)}\n".encode()


def make_runner(tree: Tree, content: bytes, dialect: str = "duckdb", **options: Any) -> Runner:
    """Return a function that runs the query, regenerated for a temporary table named `data`."""
    sql_dialect = get_dialect(dialect)
    if not isinstance(sql_dialect, DuckDB | SQLite):
        raise ExportError(
            f"{sql_dialect.title} needs a server to run the query. Check with --dialect sqlite or "
            "duckdb, or compare the query's result there with that of gaintree predict."
        )
    if isinstance(sql_dialect, DuckDB) and not find_spec("duckdb"):
        raise ExportError("Checking needs DuckDB: pip install duckdb. Or use --dialect sqlite.")
    fetch = _query_duckdb if isinstance(sql_dialect, DuckDB) else _query_sqlite
    with warnings.catch_warnings(
        action="ignore", category=GaintreeWarning
    ):  # the export itself has warned
        query = to_sql(tree, "data", dialect)
    return lambda frame: ExportResult.from_records(fetch(query, frame), tree)


def _query_duckdb(query: str, frame: pl.DataFrame) -> list[Any]:
    import duckdb

    with duckdb.connect() as database:
        database.register("data", _ArrowStream(frame))
        # Only the outputs are fetched: DuckDB would need pytz for the table's time zones.
        input_columns = ", ".join(map(DuckDB().quote_name, frame.columns))
        return database.execute(f"SELECT * EXCLUDE ({input_columns}) FROM ({query})").fetchall()


def _query_sqlite(query: str, frame: pl.DataFrame) -> list[Any]:
    import sqlite3  # optional in Python builds

    names = ", ".join(map(SQLite().quote_name, frame.columns))
    placeholders = ", ".join("?" * frame.width)
    rows = (
        format_temporal_columns(frame)
        .with_columns(pl.selectors.decimal().cast(pl.Float64))
        .iter_rows()
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({names})")
        try:
            database.executemany(f"INSERT INTO data VALUES ({placeholders})", rows)
        except OverflowError:
            raise ExportError("SQLite cannot hold these rows: an integer is past 2**63.") from None
        return database.execute(query).fetchall()


class _ArrowStream:
    """Expose only a frame's Arrow stream. For the frame itself, DuckDB would import PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)
