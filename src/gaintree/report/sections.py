"""A result in the form in which the command prints it and the report includes it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gaintree.report.plots.figure import Picture

MAX_TABLE_ROWS = 40


class ReportSection(NamedTuple):
    title: str
    conclusion: str
    tables: list[list[dict[str, str]]]  # each row maps the headings to its cells
    plot: Callable[[], Picture]

    def truncate_tables(self) -> list[tuple[list[dict[str, str]], int]]:
        """Return the first rows of each table that has any, and the number of those left out."""
        return [
            (table[:MAX_TABLE_ROWS], max(len(table) - MAX_TABLE_ROWS, 0))
            for table in self.tables
            if table
        ]
