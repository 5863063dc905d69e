"""Read SPSS, Stata and SAS files with pyreadstat."""

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from gaintree._util.limits import MAX_PARQUET_CELLS_PER_BYTE
from gaintree.errors import DataError
from gaintree.io.cells import (
    Cells,
    LabelledColumn,
    cast_to_string,
    check_cell_count,
    make_row_numbers,
)
from gaintree.io.header import make_column_names
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.source import Source

type ValueLabels = Mapping[Any, str]

_READ_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "spss": pyreadstat.read_sav,
    "stata": pyreadstat.read_dta,
    "sas": pyreadstat.read_sas7bdat,
    "xport": pyreadstat.read_xport,
}


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    """Yield a single batch. pyreadstat converts dates, and user-defined missing values to null."""
    try:
        frame, metadata = _read_file(source, options.encoding)
        value_labels = metadata.variable_value_labels
        if source.format == "sas" and source.path:
            value_labels = _read_catalog_labels(source.path, metadata.variable_to_label)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        raise DataError(
            f"This is not a valid {source.format} file ({error}). If its text has another encoding "
            f"than it declares, pass {format_option('encoding')}."
        ) from None
    columns = []
    labelled_columns = {}
    ordered_columns = []
    for name, stored in zip(make_column_names(frame.columns), frame, strict=True):
        column = _cast_whole_numbers(stored).alias(name)
        if labels := _filter_labels(value_labels.get(stored.name, {}), column):
            labelled_columns[name] = LabelledColumn(column, _apply_labels(column, labels))
            measure = metadata.variable_measure.get(stored.name)
            # A quantity may have labels for a few values only, such as 99 for "99 or older".
            is_fully_labelled = set(column.drop_nulls().unique()) <= labels.keys()
            if is_fully_labelled or measure in ("nominal", "ordinal") or column.dtype == pl.String:
                column = labelled_columns[name].labels
                ordered_columns += [name] if measure == "ordinal" else []
        columns.append(column)
    yield Cells(
        pl.DataFrame(columns),
        make_row_numbers(1, len(frame)),
        is_text_declared=True,
        has_nulls=True,
        labelled_columns=labelled_columns,
        ordered_columns=ordered_columns,
    )


def _read_file(source: Source, encoding: str | None) -> tuple[pl.DataFrame, Any]:
    data = b"" if source.path else source.text.buffer.read()
    n_bytes = source.path.stat().st_size if source.path else len(data)

    def call_reader(**keywords: bool) -> Any:
        file = source.path or io.BytesIO(data)
        return _READ_FUNCTIONS[source.format](
            file, encoding=encoding, output_format="polars", **keywords
        )

    # pyreadstat allocates the number of rows that the header declares.
    _, metadata = call_reader(metadataonly=True)
    check_cell_count(
        metadata.number_rows or 0, metadata.number_columns, n_bytes, MAX_PARQUET_CELLS_PER_BYTE
    )
    frame, metadata = call_reader()
    return frame, metadata


def _read_catalog_labels(path: Path, format_names: Mapping[str, str]) -> dict[str, ValueLabels]:
    """Return each column's labels from the SAS format catalog beside `path`, if there is one."""
    for catalog_path in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog_path.is_file():
            formats = pyreadstat.read_sas7bcat(catalog_path, output_format="dict")[1].value_labels
            formats = {key.upper().removesuffix("."): labels for key, labels in formats.items()}
            return {
                name: formats.get(key.upper().removesuffix("."), {})
                for name, key in format_names.items()
            }
    return {}


def _cast_whole_numbers(column: pl.Series) -> pl.Series:
    """Convert whole numbers to integers, because SPSS and SAS store every number as a float."""
    if not column.dtype.is_float():
        return column
    column = column.fill_nan(None)
    is_whole = (column == column.floor()) & (column.abs() <= 2**53)
    return column.cast(pl.Int64) if is_whole.all() else column


def _filter_labels(labels: ValueLabels, column: pl.Series) -> ValueLabels:
    """Keep the labels of values that `column` can hold, which excludes Stata's missing codes."""
    if column.dtype == pl.String:
        return {code: label for code, label in labels.items() if isinstance(code, str)}
    if not column.dtype.is_numeric():
        return {}
    return {code: label for code, label in labels.items() if not isinstance(code, str)}


def _apply_labels(codes: pl.Series, labels: ValueLabels) -> pl.Series:
    """Return the labels as an enum in the order of their codes. An unlabelled code is its text."""
    distinct_codes = codes.drop_nulls().unique().sort()
    if codes.dtype == pl.String:
        distinct_codes = distinct_codes.filter(distinct_codes != "")
    code_texts = cast_to_string(distinct_codes)
    label_counts = Counter(label.strip() for label in labels.values())
    label_counts.update(
        text for code, text in zip(distinct_codes, code_texts, strict=True) if code not in labels
    )
    categories = []
    for code, code_text in zip(distinct_codes, code_texts, strict=True):
        label = labels.get(code, code_text).strip() or code_text
        categories.append(f"{label} ({code_text})" if label_counts[label] > 1 else label)
    dtype = pl.Enum(categories)
    return codes.replace_strict(
        distinct_codes, pl.Series(categories, dtype=dtype), default=None, return_dtype=dtype
    )
