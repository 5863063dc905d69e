"""The syntax of names and values in each database. SQLGlot quotes; this module keeps them exact."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar

from sqlglot import exp

from gaintree._util.limits import MAX_SQL_CHARACTERS
from gaintree.errors import ExportError, SettingError, suggest
from gaintree.export import INVALID_CHARACTERS
from gaintree.export.binary import format_iso_timestamp
from gaintree.schema import Category, Column, Kind
from gaintree.table.category_normalization import lower_each_letter


class Dialect:
    """The behaviour that most databases share. In a template, `{}` is a column or a literal."""

    sqlglot_name: ClassVar[str]
    title: ClassVar[str]
    nan_template: ClassVar[str | None] = None  # None where a column cannot hold NaN
    exact_text_template: ClassVar[str]  # compares exactly, under any collation
    timestamp_type_name: ClassVar[str] = "TIMESTAMP"
    zoned_timestamp_type_name: ClassVar[str] = "TIMESTAMPTZ"
    utc_suffix: ClassVar[str] = "+00:00"
    greatest: ClassVar[str] = "GREATEST"
    names_ignore_case: ClassVar[bool] = True
    supports_star_except: ClassVar[bool] = True
    max_case_depth: ClassVar[float] = math.inf
    supports_blending: ClassVar[bool] = True
    false_condition: ClassVar[str] = "FALSE"
    exact_operand_template: ClassVar[str] = "{}"  # a literal beside `exact_text_template`
    supports_materialized: ClassVar[bool] = False
    lowers_only_ascii: ClassVar[bool] = False
    lists_recursive_columns: ClassVar[bool] = False  # Snowflake must, and BigQuery cannot
    max_recursions: ClassVar[float] = math.inf  # by default
    max_characters: ClassVar[int] = MAX_SQL_CHARACTERS
    unlimited_recursion_template: ClassVar[str] = "{}"

    @property
    def normalized_text_template(self) -> str:
        return f"LOWER(TRIM({self.exact_text_template}))"

    def apply_lower(self, text: str) -> str:
        """Return what LOWER gives for `text` in `normalized_text_template`."""
        if self.lowers_only_ascii:
            return re.sub("[A-Z]+", lambda letters: letters[0].lower(), text)
        return lower_each_letter(text)

    def render_expression(self, expression: exp.Expression) -> str:
        return expression.sql(self.sqlglot_name, copy=False)

    def quote_name(self, name: str) -> str:
        if not name or INVALID_CHARACTERS.search(name):
            raise ExportError(f"{self.title} cannot have the name {name!r}. Choose another.")
        return self.render_expression(exp.to_identifier(name, quoted=True))

    def sanitize_name(self, name: str) -> str:
        """Return the closest name that is valid for an output column."""
        return name

    def render_literal(self, value: Category) -> str:
        if isinstance(value, str):
            if INVALID_CHARACTERS.search(value):
                raise ExportError(
                    f"SQL cannot hold the text {value!r}. Remove its NUL or broken characters "
                    "and fit again, or export to Python."
                )
            return self.render_text(value)
        if isinstance(value, int):
            return (
                self.render_expression(exp.Boolean(this=value))
                if isinstance(value, bool)
                else str(value)
            )
        if math.isinf(value):
            raise ExportError(
                "SQL has no portable infinity, and the tree has one as a category. Give that "
                "column as text and fit again, or export to Python."
            )
        return self.render_double(value)

    def render_text(self, value: str) -> str:
        return self.render_expression(exp.Literal.string(value))

    def render_double(self, value: float) -> str:
        """Write an exponent: 2.45 alone is a decimal, which a float32 column would round."""
        return repr(value) if "e" in repr(value) else f"{repr(value).removesuffix('.0')}e0"

    def render_output_number(self, value: float) -> str:
        """Render a probability, fraction or mean. Unlike a threshold, its last bit may differ."""
        return self.render_double(value)

    def cast_to_double(self, expression: str) -> str:
        """Cast `expression`, in databases where `render_double` does not produce a double."""
        return expression

    def render_comparable_datetime(self, column: Column, reference: str) -> str:
        return reference

    def render_datetime(self, column: Column, ticks: int) -> str:
        """Render the earliest date or timestamp at or after `ticks` that the database can store."""
        if column.kind is Kind.DATE:
            return f"CAST('{format_iso_timestamp(column, ticks, 1)[:10]}' AS DATE)"
        type_name, resolution = self.get_timestamp_type(column)
        zone = self.utc_suffix if column.time_zone else ""
        return f"CAST('{format_iso_timestamp(column, ticks, resolution)}{zone}' AS {type_name})"

    def get_timestamp_type(self, column: Column) -> tuple[str, int]:
        """Return the type's name and its resolution in nanoseconds."""
        return (
            self.zoned_timestamp_type_name if column.time_zone else self.timestamp_type_name,
            1000,
        )

    def render_values_table(
        self, name: str, columns: Sequence[str], rows: Sequence[Sequence[str]]
    ) -> str:
        """Render a common table expression that contains `rows`."""
        row_list = ",\n".join(f"    ({', '.join(row)})" for row in rows)
        return f"{name} ({', '.join(columns)}) AS (\n  VALUES\n{row_list}\n)"

    def _render_select_values_table(
        self, name: str, columns: Sequence[str], rows: Sequence[Sequence[str]]
    ) -> str:
        values = exp.values([tuple(map(exp.var, row)) for row in rows], "listed", columns)
        return (
            f"{name} AS (\n  {self.render_expression(exp.select('*').from_(values, copy=False))}\n)"
        )


class DuckDB(Dialect):
    sqlglot_name, title = "duckdb", "DuckDB"
    nan_template = "ISNAN({})"
    exact_text_template = 'CAST({} AS TEXT) COLLATE "C"'
    supports_materialized = True

    def get_timestamp_type(self, column: Column) -> tuple[str, int]:
        type_name, resolution = super().get_timestamp_type(column)
        return (f"{type_name}_NS", 1) if column.unit == "ns" else (type_name, resolution)


class SQLite(Dialect):
    sqlglot_name, title = "sqlite", "SQLite"
    exact_text_template = "CAST({} AS TEXT) COLLATE BINARY"
    greatest = "MAX"
    supports_star_except = False
    supports_materialized = True
    lowers_only_ascii = True

    def render_output_number(self, value: float) -> str:
        return repr(value)

    def render_double(self, value: float) -> str:
        """Write a long decimal as exact arithmetic, because SQLite can misparse it by one bit."""
        decimals = -int(Decimal(repr(value)).as_tuple().exponent)
        digits = int(Decimal(repr(value)).scaleb(decimals))
        if abs(digits) < 2**53 and 0 <= decimals <= 15:
            return repr(value) if decimals <= 4 else f"({digits} / 1e{decimals})"
        fraction, exponent = math.frexp(value)
        n_full, remainder = divmod(abs(exponent - 53), 62)
        factors = [f"{int(fraction * 2**53)} * 1.0", *[str(2**62)] * n_full, str(2**remainder)]
        return f"({(' * ' if exponent > 53 else ' / ').join(factors)})"

    def render_comparable_datetime(self, column: Column, reference: str) -> str:
        """Normalise to ISO text in UTC. DATETIME drops fractional seconds, so they are appended."""
        if column.kind is Kind.DATE:
            return reference
        if not column.time_zone:
            return f"REPLACE({reference}, 'T', ' ')"
        seconds, tail = f"SUBSTR({reference}, 1, 19)", f"SUBSTR({reference}, 20)"
        return f"DATETIME({seconds} || LTRIM({tail}, '.0123456789')) || RTRIM({tail}, 'Z')"

    def render_datetime(self, column: Column, ticks: int) -> str:
        """Use the shortest ISO form, which sorts before every other form of the same time."""
        return (
            f"'{format_iso_timestamp(column, ticks, 1).removesuffix(':00').removesuffix(' 00:00')}'"
        )


class PostgreSQL(Dialect):
    sqlglot_name, title = "postgres", "PostgreSQL"
    nan_template = "CAST({} AS FLOAT8) = 'NaN'"
    exact_text_template = 'CAST({} AS TEXT) COLLATE "C"'
    names_ignore_case = False
    supports_star_except = False
    supports_materialized = True
    lowers_only_ascii = True

    def sanitize_name(self, name: str) -> str:
        """Shorten the name, because PostgreSQL's truncation to 63 bytes could create duplicates."""
        encoded = name.encode(errors="replace")
        return name if len(encoded) < 64 else encoded[:58].decode(errors="ignore")

    def render_text(self, value: str) -> str:
        """Use an E string for backslashes, regardless of `standard_conforming_strings`."""
        quoted = super().render_text(value)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted

    def render_double(self, value: float) -> str:
        return repr(value)  # a decimal, which becomes a double beside any float

    def cast_to_double(self, expression: str) -> str:
        return f"CAST({expression} AS FLOAT8)"


class MySQL(Dialect):
    sqlglot_name, title = "mysql", "MySQL"
    exact_text_template = "CAST(CONVERT({} USING utf8mb4) AS BINARY)"
    normalized_text_template = "CAST(LOWER(TRIM(CONVERT({} USING utf8mb4))) AS BINARY)"
    timestamp_type_name = zoned_timestamp_type_name = "DATETIME(6)"
    utc_suffix = ""
    supports_star_except = False
    max_recursions = 1000
    render_values_table = Dialect._render_select_values_table

    def render_text(self, value: str) -> str:
        """Use hexadecimal where the meaning of a backslash would depend on `sql_mode`."""
        quoted = super().render_text(value)
        return f"_utf8mb4 X'{value.encode().hex()}'" if "\\" in quoted else quoted


class BigQuery(Dialect):
    sqlglot_name, title = "bigquery", "BigQuery"
    nan_template = "IS_NAN({})"
    exact_text_template = "COLLATE(CAST({} AS STRING), '')"
    timestamp_type_name, zoned_timestamp_type_name = "DATETIME", "TIMESTAMP"
    max_recursions = 500
    max_characters = 1_024_000
    render_values_table = Dialect._render_select_values_table

    def sanitize_name(self, name: str) -> str:
        return re.sub(r"[^\w &%=+:'<>#|-]", "_", name)


class Snowflake(Dialect):
    sqlglot_name, title = "snowflake", "Snowflake"
    nan_template = "CAST({} AS DOUBLE) = 'NaN'"
    exact_text_template = "COLLATE(CAST({} AS VARCHAR), '')"
    timestamp_type_name, zoned_timestamp_type_name = "TIMESTAMP_NTZ", "TIMESTAMP_TZ"
    lists_recursive_columns = True
    names_ignore_case = False
    render_values_table = Dialect._render_select_values_table

    def render_double(self, value: float) -> str:
        return f"CAST('{value!r}' AS DOUBLE)"  # a bare number is a decimal, even with an exponent

    def get_timestamp_type(self, column: Column) -> tuple[str, int]:
        return super().get_timestamp_type(column)[0], 1


class Spark(Dialect):
    sqlglot_name, title = "spark", "Spark"
    nan_template = "ISNAN({})"
    exact_text_template = "CAST({} AS STRING)"
    timestamp_type_name, zoned_timestamp_type_name = "TIMESTAMP_NTZ", "TIMESTAMP"
    max_recursions = 99
    unlimited_recursion_template = "(SELECT * FROM {} LIMIT ALL)"  # or it fails past a million
    render_values_table = Dialect._render_select_values_table

    # Spark replaces ${name} with a setting before it reads a query, even inside quotes.
    def render_text(self, value: str) -> str:
        return super().render_text(value).replace("${", "$\\{")

    def quote_name(self, name: str) -> str:
        if "${" in name:
            raise ExportError(f"Spark would read {name!r} as a variable. Choose another name.")
        return super().quote_name(name)

    def sanitize_name(self, name: str) -> str:
        return name.replace("${", "_{")


class SQLServer(Dialect):
    sqlglot_name, title = "tsql", "SQL Server"
    # Every collation ignores trailing spaces, so exact text is compared as bytes.
    exact_text_template = "CAST(CAST({} AS NVARCHAR(MAX)) AS VARBINARY(MAX))"
    exact_operand_template = "CAST({} AS VARBINARY(MAX))"
    normalized_text_template = (
        "LOWER(TRIM(CAST({} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2))"
    )
    timestamp_type_name, zoned_timestamp_type_name = "DATETIME2", "DATETIMEOFFSET"
    false_condition = "1 = 0"
    max_case_depth = 9  # its limit is 10, and a reason code adds one
    supports_blending = False  # it numbers the rows anew at each use of a common table expression

    def sanitize_name(self, name: str) -> str:
        """Shorten the name to the limit of 128 UTF-16 units, with room for a numeric suffix."""
        encoded = name.encode("utf-16-le", "replace")
        return name if len(encoded) <= 256 else encoded[:240].decode("utf-16-le", "ignore")

    def render_literal(self, value: Category) -> str:
        return (
            f"CAST({int(value)} AS BIT)"
            if isinstance(value, bool)
            else super().render_literal(value)
        )

    def render_text(self, value: str) -> str:
        """Split the text after a backslash that ends a line, which would continue that line."""
        parts = re.split(r"(?<=\\)(?=[\r\n])", value)
        return " + ".join("N'" + part.replace("'", "''") + "'" for part in parts)

    def get_timestamp_type(self, column: Column) -> tuple[str, int]:
        return super().get_timestamp_type(column)[0], 100


DIALECTS = {
    "duckdb": DuckDB,
    "sqlite": SQLite,
    "postgres": PostgreSQL,
    "postgresql": PostgreSQL,
    "mysql": MySQL,
    "mariadb": MySQL,
    "bigquery": BigQuery,
    "snowflake": Snowflake,
    "spark": Spark,
    "sqlserver": SQLServer,
    "tsql": SQLServer,
}


def get_dialect(name: str) -> Dialect:
    if not isinstance(name, str) or name.lower() not in DIALECTS:
        hint = suggest(str(name), DIALECTS)
        raise SettingError(f"dialect must be one of {', '.join(DIALECTS)}, not {name!r}.{hint}")
    return DIALECTS[name.lower()]()
