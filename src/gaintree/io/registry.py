"""The registry of readers. A new source is one module and one entry here."""

from typing import NamedTuple


class Reader(NamedTuple):
    """How to recognise one format, and the module that reads it.

    The module is imported only for its own sources. It defines `read_cells(source, options,
    required_columns)`, which yields at least one batch of `Cells`.
    """

    module: str
    signature: bytes | None = None  # a regular expression that the start of the file matches
    suffixes: tuple[str, ...] = ()  # used if no signature matches
    is_binary: bool = False  # if not, `Source.text` is decoded
    is_spreadsheet: bool = False  # may have blank rows, repeated headers, footnotes and totals
    options: tuple[str, ...] = ()  # fields of `ReadOptions` that other formats reject
    url_pattern: str | None = None  # for a server; the module opens `Source.location` itself


DEFAULT_FORMAT = "csv"
DATASET = "dataset"  # the format of a directory or glob pattern, whose files each have a reader
_STATISTICS = "gaintree.io.formats.statistics"
_DATABASE = "gaintree.io.formats.database"
_DATABASE_OPTIONS = ("table", "query")
READERS = {
    "csv": Reader("gaintree.io.formats.delimited", is_spreadsheet=True),
    "tsv": Reader("gaintree.io.formats.delimited", is_spreadsheet=True),
    "excel": Reader(
        "gaintree.io.formats.workbook",
        rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        is_binary=True,
        is_spreadsheet=True,
        options=("sheet",),
    ),
    "parquet": Reader("gaintree.io.formats.parquet", rb"PAR1[\x00-\x1f]", is_binary=True),
    "jsonl": Reader(
        "gaintree.io.formats.json_lines",
        rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
        (".jsonl", ".ndjson"),
    ),
    "arff": Reader(
        "gaintree.io.formats.arff",
        rb"(?i)(\xef\xbb\xbf)?(\s*+%[^\r\n]*+)*+\s*+@relation\s",
        (".arff",),
    ),
    "spss": Reader(_STATISTICS, rb"\$FL[23]@\(#\)", is_binary=True),
    "stata": Reader(_STATISTICS, rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00", is_binary=True),
    "sas": Reader(_STATISTICS, rb"\x00{12}\xc2\xea\x81\x60", is_binary=True),
    "xport": Reader(_STATISTICS, rb"HEADER RECORD\*{7}LIB", is_binary=True),
    "sqlite": Reader(_DATABASE, rb"SQLite format 3\x00", is_binary=True, options=_DATABASE_OPTIONS),
    "duckdb": Reader(
        _DATABASE, rb"(?s).{8}DUCK..\x00{6}", is_binary=True, options=_DATABASE_OPTIONS
    ),
    "postgresql": Reader(
        _DATABASE, options=_DATABASE_OPTIONS, url_pattern=r"postgres(ql)?(\+\w+)?://"
    ),
}
