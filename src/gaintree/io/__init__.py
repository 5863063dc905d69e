"""Read tables from files, and write results.

`registry` lists the formats. Each reader splits its file into `Cells`, and `TypeInferrer` converts
them to typed columns.
"""

from gaintree.io.batches import Batch, read_batches, read_with_schema
from gaintree.io.inference.inferrer import ColumnFormats
from gaintree.io.names import match_column, match_columns
from gaintree.io.options import ReadOptions
from gaintree.io.read import read_table, read_table_with_formats
from gaintree.io.write import Writer, format_json_lines, open_writer

__all__ = [
    "Batch",
    "ColumnFormats",
    "ReadOptions",
    "Writer",
    "format_json_lines",
    "match_column",
    "match_columns",
    "open_writer",
    "read_batches",
    "read_table",
    "read_table_with_formats",
    "read_with_schema",
]
