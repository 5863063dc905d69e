"""Read the cells of a source with its format's reader, and drop the rows that hold no data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import polars as pl

from gaintree._util.locations import list_dataset_files
from gaintree.errors import DataError, SettingError, iter_with_warning_label
from gaintree.io import row_filters
from gaintree.io.cells import Cells, check_cell_sizes, concat_cells
from gaintree.io.names import format_names, normalize_name
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.partitions import parse_partition_keys
from gaintree.io.registry import DATASET, READERS
from gaintree.io.source import Source, open_source


def read_cells(
    source: Source,
    options: ReadOptions,
    required_columns: Iterable[str],
    *,
    keep_totals: bool = True,
) -> Iterator[Cells]:
    """Yield the source's cells in one or more batches. The header has the `required_columns`."""
    if source.format == DATASET:
        return _read_dataset(source, options, list(required_columns), keep_totals)
    batches = _read_single_source(source, options, required_columns)
    if READERS[source.format].is_spreadsheet and not keep_totals:
        batches = _drop_final_totals(batches)
    return iter_with_warning_label(batches, source.label)


def read_all_cells(source: Source, options: ReadOptions, required_columns: Iterable[str]) -> Cells:
    """Read all the cells of a source, for fitting or scoring."""
    is_dataset = source.format == DATASET
    batches = read_cells(source, options, required_columns, keep_totals=not is_dataset)
    cells = row_filters.drop_empty_columns(concat_cells(list(batches)))
    if not is_dataset and READERS[source.format].is_spreadsheet:
        return row_filters.drop_totals_row(cells)
    return cells


def _read_single_source(
    source: Source, options: ReadOptions, required_columns: Iterable[str]
) -> Iterator[Cells]:
    _check_format_options(source.format, options)
    reader = READERS[source.format]
    normalized_names = {normalize_name(name) for name in required_columns}
    for cells in import_module(reader.module).read_cells(source, options, normalized_names):
        if cells.separator is None:  # delimited text is checked as it is split
            check_cell_sizes(cells)
        yield row_filters.drop_non_data_rows(cells) if reader.is_spreadsheet else cells


def _drop_final_totals(batches: Iterator[Cells]) -> Iterator[Cells]:
    last_batch = next(batches)
    for batch in batches:
        yield last_batch
        last_batch = batch
    yield row_filters.drop_totals_row(last_batch)


def list_data_files(location: str) -> list[Path]:
    """List the non-empty files of a directory or glob pattern, and raise if there are none."""
    paths = [path for path in list_dataset_files(location) if path.stat().st_size]
    if not paths:
        raise DataError("No data file is in this directory, or matches this pattern.")
    return paths


def _read_dataset(
    source: Source, options: ReadOptions, required_columns: list[str], keep_totals: bool
) -> Iterator[Cells]:
    """Yield the batches of each file in turn, with its partition keys as columns.

    The rows are numbered consecutively through all the files.
    """
    paths = list_data_files(source.location)
    keys = parse_partition_keys(paths)
    names: list[str] = []
    row_offset = 0
    for index, path in enumerate(paths):
        last_row_number = 0
        with open_source(path, options, source.purpose) as file:
            for cells in read_cells(file, options, required_columns, keep_totals=keep_totals):
                frame = add_partition_keys(cells.frame, keys, index)
                names = names or frame.columns
                check_same_columns(frame.columns, names, paths[0])
                last_row_number = cells.row_numbers[-1] if len(frame) else last_row_number
                quoted_rows = {
                    name: [row_offset + number for number in numbers]
                    for name, numbers in cells.quoted_rows.items()
                }
                yield replace(
                    cells,
                    frame=frame if frame.columns == names else frame[names],
                    row_numbers=cells.row_numbers + row_offset,
                    quoted_rows=quoted_rows,
                )
        row_offset += last_row_number


def add_partition_keys(frame: pl.DataFrame, keys: list[pl.Series], file_index: int) -> pl.DataFrame:
    """Append one file's keys as constant columns, except those that the file stores itself."""
    return frame.hstack(
        [key.new_from_index(file_index, len(frame)) for key in keys if key.name not in frame]
    )


def check_same_columns(names: list[str], first_names: list[str], first_path: Path) -> None:
    if different_names := sorted(set(names) ^ set(first_names)):
        raise DataError(
            f"Its columns differ from those of {first_path}: only one file has "
            f"{format_names(different_names)}. Select the files of one table with a pattern, such "
            f"as '*{first_path.suffix}'."
        )


def _check_format_options(format: str, options: ReadOptions) -> None:
    for name in ("sheet", "table", "query"):
        if getattr(options, name) is not None and name not in READERS[format].options:
            formats = " or ".join(key for key, reader in READERS.items() if name in reader.options)
            raise SettingError(
                f"{format_option(name)} is for the {formats} format, not for {format}."
            )
