"""From the caller's arrays, lists and frames to typed columns."""

from gaintree.table.build import as_column, make_table
from gaintree.table.conform import conform_rows, conform_table
from gaintree.table.table import Rows, Table, Values
from gaintree.table.targets import with_class_weights

__all__ = [
    "Rows",
    "Table",
    "Values",
    "as_column",
    "conform_rows",
    "conform_table",
    "make_table",
    "with_class_weights",
]
