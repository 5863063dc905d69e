"""Print results to stdout, and messages to stderr. Only a terminal gets colour and wrapping.

Control characters are escaped, so that text from a file cannot control the terminal.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import typer

from gaintree._util.text import format_count, format_table, make_printable

if TYPE_CHECKING:
    import polars as pl

    from gaintree.report.sections import ReportSection


def print_result(text: str = "", **style: Any) -> None:
    """Print `text` without wrapping. `style` holds keyword arguments of `typer.style`."""
    _write_text(sys.stdout, text, style)


def print_paragraph(text: str, **style: Any) -> None:
    """Print `text` to stdout, wrapped to the width of the terminal."""
    _write_text(sys.stdout, _wrap_text(text, sys.stdout), style)


def print_info(text: str = "") -> None:
    _write_text(sys.stderr, _wrap_text(text, sys.stderr), {})


def print_warning(text: str) -> None:
    _write_text(sys.stderr, _wrap_text(f"Warning: {text}", sys.stderr), {"fg": "yellow"})


def print_error(text: str) -> None:
    _write_text(sys.stderr, _wrap_text(f"Error: {text}", sys.stderr), {"fg": "red"})


def print_json(result: Any) -> None:
    """Print dicts, lists, dataclasses, dates and NumPy values as JSON. NaN becomes null."""
    import msgspec

    encoded = msgspec.json.encode(result, enc_hook=lambda value: value.tolist())
    print(msgspec.json.format(encoded).decode(), flush=True)


def print_json_records(frames: Iterable[pl.DataFrame]) -> None:
    """Stream the rows of `frames` to stdout as one JSON array."""
    from gaintree.io import format_json_lines

    separator = "["
    for frame in frames:
        if len(frame):
            print(separator + format_json_lines(frame).rstrip("\n").replace("\n", ",\n"), end="")
            separator = ",\n"
    print("[]" if separator == "[" else "]", flush=True)


def print_cells(cells: list[dict[str, str]], align: str) -> None:
    print_result(format_table([list(cells[0]), *(list(row.values()) for row in cells)], align))


def print_section(section: ReportSection) -> None:
    for cells, n_omitted in section.truncate_tables():
        print_cells(cells, "<" * len(cells[0]))
        if n_omitted:
            print_result(f"… and {n_omitted:,} more: add --json.", dim=True)
        print_result()
    print_paragraph(section.conclusion)


def save_section_plot(section: ReportSection, path: Path | None) -> None:
    if path:
        section.plot().save(path)
        print_info(f"Wrote {path}.")


def write_frames(frames: Iterable[pl.DataFrame], path: Path | None, row_noun: str) -> None:
    """Write `frames` to `path`, or as CSV to stdout. List columns are joined into text."""
    import polars as pl

    from gaintree.io import open_writer

    n_rows = 0
    joined_lists = pl.col(pl.List).cast(pl.List(pl.String)).list.join("; ")
    with open_writer(path) as writer:
        for frame in frames:
            writer.write(frame.with_columns(joined_lists))
            n_rows += len(frame)
    if path:
        print_info(f"Wrote {format_count(n_rows, row_noun)} to {path}.")


def write_result_table(
    frame: pl.DataFrame, path: Path | None, row_noun: str, *, as_json: bool
) -> None:
    """Write `frame` to `path`, if given. Print it as JSON, or as CSV if there is no `path`."""
    if as_json:
        print_json_records([frame])
    if path or not as_json:
        write_frames([frame], path, row_noun)


def _write_text(stream: TextIO, text: str, style: dict[str, Any]) -> None:
    text = "\n".join(map(make_printable, text.split("\n")))
    if style and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = typer.style(text, **style)
    print(text, file=stream, flush=True)


def _wrap_text(text: str, stream: TextIO) -> str:
    if not stream.isatty():
        return text
    wrapper = textwrap.TextWrapper(
        min(shutil.get_terminal_size().columns, 100), break_on_hyphens=False, break_long_words=False
    )
    lines = []
    for line in text.split("\n"):
        wrapper.subsequent_indent = "    " if line.startswith(" ") else ""
        lines.append(wrapper.fill(line))
    return "\n".join(lines)
