"""Read new rows for a fitted model, whose schema determines their types."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from gaintree._util.text import format_count
from gaintree.errors import DataError, iter_with_warning_label, label_warnings, suggest
from gaintree.io.cells import Cells
from gaintree.io.formats import read_all_cells, read_cells
from gaintree.io.header import is_default_name
from gaintree.io.inference.dates import parse_iso_dates
from gaintree.io.inference.inferrer import TypeInferrer
from gaintree.io.inference.numbers import parse_plain_numbers
from gaintree.io.names import format_names, match_column, normalize_name
from gaintree.io.options import ReadOptions
from gaintree.io.source import FilePath, open_source
from gaintree.schema import Column, Kind, Schema, Target

_DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Batch:
    """A batch of rows, both as the model's typed columns and as the file's raw cells."""

    typed: pl.DataFrame  # the model's columns, under the model's names
    _source: Cells
    _inferrer: TypeInferrer
    _file_names: dict[str, str]  # the file's name for each column of `typed` that it has

    @property
    def cells(self) -> pl.DataFrame:
        """Every column of the input, unconverted."""
        return self._source.frame

    def read_column(self, name: str, trained: Column | None = None) -> pl.Series | None:
        """Return an optional column, typed as `trained` or by its contents; None if absent."""
        if normalize_name(name) not in map(normalize_name, self.cells.columns):
            return None
        file_name = match_column(name, self.cells.columns)
        return self._inferrer.convert_columns(self._source, {file_name: trained})[0]

    @property
    def values(self) -> pl.DataFrame:
        """The input for a typed output format: numeric and date text is converted."""
        typed = {
            file_name: self.typed[name].alias(file_name)
            for name, file_name in self._file_names.items()
        }
        for name in self.cells.select(pl.col(pl.String)).columns:
            if name not in typed and not self._source.is_text_declared:
                with suppress(DataError):  # an ambiguous column that the model ignores stays text
                    column = self._inferrer.convert_columns(self._source, {name: None})[0]
                    typed |= {} if _has_code_values(self.cells[name], column) else {name: column}
        return self.cells.with_columns(
            column
            for name, column in typed.items()
            if self.cells[name].dtype == pl.String
            and column.dtype != pl.String
            and not _is_rounded(self.cells[name], column)
        )


def _has_code_values(text: pl.Series, typed: pl.Series) -> bool:
    """Return whether parsing loses information: +4930123, the code 12E3, versions 1.1 and 1.10."""
    if not typed.dtype.is_numeric():
        return False
    values = text.filter(typed.is_not_null()).str.strip_chars()
    has_collisions = values.n_unique() > typed.drop_nulls().n_unique()
    return has_collisions or bool(
        values.str.contains(r"^\+[0-9]{7}|^[0-9]+[eE][0-9]+$|^0[0-9]+$").any()
    )


def _is_rounded(text: pl.Series, typed: pl.Series) -> bool:
    """Return whether a cell has more than the 17 significant digits that a float preserves."""
    if not typed.dtype.is_float():
        return False
    long_digits = text.filter(text.str.len_bytes() > 17).str.replace_all("[eE].*|[^0-9]", "")
    is_from_savetxt = text.str.contains(r"[0-9]\.[0-9]{18}e").any()  # savetxt pads with noise
    return not is_from_savetxt and bool(
        (long_digits.str.strip_chars("0").str.len_bytes() > 17).any()
    )


def read_batches(
    path: FilePath,
    schema: Schema,
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    feature_indices: Iterable[int] | None = None,
    keep_totals: bool = True,
) -> Iterator[Batch]:
    """Yield a file's rows, typed by `schema`. CSV, Parquet and databases are streamed.

    The file must have the schema's columns at `feature_indices`, or all of them by default.
    """
    reader = _BatchReader(schema, options, feature_indices)
    with open_source(path, options, "predict") as source:
        batches = read_cells(source, options, reader.names, keep_totals=keep_totals)
        yield from iter_with_warning_label(map(reader.make_batch, batches), source.label)


def read_with_schema(
    path: FilePath,
    schema: Schema,
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    feature_indices: Iterable[int] | None = None,
    requires_target: bool = False,
    extra_columns: Sequence[str] = (),
) -> Batch:
    """Read a whole file as one batch, typed by `schema`.

    It must also have the target if `requires_target`, and `extra_columns`, whose types are
    inferred.
    """
    reader = _BatchReader(schema, options, feature_indices, requires_target, extra_columns)
    with open_source(path, options, "score") as source, label_warnings(source.label):
        return reader.make_batch(read_all_cells(source, options, reader.names))


def _make_label_column(target: Target) -> Column:
    """Return the column type for labels. Classes such as "2.5" or "2024-03-05" are parsed."""
    if (survival := target.survival) and isinstance(survival.event_value, str | bool):
        codes = sorted((survival.event_value, *survival.censored_values))
        return Column(target.name, Kind.CATEGORY, categories=tuple(codes))
    if target.is_regression:
        return Column(target.name, Kind.FLOAT)
    if isinstance(target.classes[0], str):
        names = pl.Series(target.classes)
        for kind, typed in (
            (Kind.FLOAT, parse_plain_numbers(names)),
            (Kind.DATE, parse_iso_dates(names)),
        ):
            if typed is not None and _format_class_names(typed).equals(names):
                return Column(target.name, kind)
    return Column(target.name, Kind.CATEGORY, categories=target.classes)


def _format_class_names(labels: pl.Series) -> pl.Series:
    return (labels.cast(pl.Float64) if labels.dtype.is_numeric() else labels).cast(pl.String)


class _BatchReader:
    """Match a model's columns to a file's, and convert them to the model's types."""

    def __init__(
        self,
        schema: Schema,
        options: ReadOptions,
        feature_indices: Iterable[int] | None,
        requires_target: bool = False,
        extra_columns: Sequence[str] = (),
    ) -> None:
        self.schema = schema
        self.requires_target = requires_target
        self.extra_columns = extra_columns
        self.required_features = (
            schema.columns
            if feature_indices is None
            else [schema.columns[j] for j in feature_indices]
        )
        self.required_features = [each for each in self.required_features if not each.is_excluded]
        self.names = [*schema.names, schema.target.name]
        missing_values = (*schema.missing_markers, *options.missing_values)
        self.inferrer = TypeInferrer(replace(options, missing_values=missing_values))

    def make_batch(self, cells: Cells) -> Batch:
        names, target, inferrer = cells.frame.columns, self.schema.target, self.inferrer
        columns = {column.name: column for column in self.required_features}
        file_names = self._match_features(names)
        if self.requires_target:
            columns[target.name] = _make_label_column(target)
        file_names |= {
            name: match_column(name, names)
            for name in [*columns, *self.extra_columns]
            if name not in file_names
        }
        typed = inferrer.convert_columns(
            cells, {file_name: columns.get(n) for n, file_name in file_names.items()}
        )
        by_file_name = {column.name: column for column in typed}
        if self.requires_target and target.classes and not columns[target.name].is_category:
            file_name = file_names[target.name]
            by_file_name[file_name] = _format_class_names(by_file_name[file_name])
        frame = pl.DataFrame(
            {name: by_file_name[file_name] for name, file_name in file_names.items()}
        )
        # A model without column names needs all its columns, and a frame needs one to have rows.
        unused = () if self.schema.named and file_names else self.schema.names
        missing = pl.repeat(None, len(cells.row_numbers), dtype=pl.Float64, eager=True)
        filled = dict.fromkeys(unused, missing) | frame.to_dict()
        return Batch(pl.DataFrame(filled), cells, inferrer, file_names)

    def _match_features(self, names: list[str]) -> dict[str, str]:
        """Map the name of each required feature to its name in the file."""
        model_names = set(self.schema.names)
        exact_names = set(names)
        if not self.schema.named and not model_names & exact_names:
            features = [
                name for name in names if name not in (self.schema.target.name, *self.extra_columns)
            ]
            if len(features) == len(model_names):
                by_position = dict(zip(self.schema.names, features, strict=True))
                return {column.name: by_position[column.name] for column in self.required_features}
        if all(map(is_default_name, names)) and not model_names <= exact_names:
            raise DataError(
                f"The file has no header, and {format_count(len(names), 'column')}. Give it the "
                f"columns of the training file, or a header that names "
                f"{format_names(self.schema.names)}."
            )
        other_names = [name for name in names if name not in model_names]
        normalized_names = {normalize_name(name) for name in other_names}
        required_names = [column.name for column in self.required_features]
        missing_names = [
            name
            for name in required_names
            if name not in exact_names and normalize_name(name) not in normalized_names
        ]
        if missing_names:
            raise DataError(
                f"The model needs columns that the file lacks: {format_names(missing_names)}."
                f"{suggest(missing_names[0], other_names)} The file has {format_names(names)}."
            )
        return {
            name: name if name in exact_names else match_column(name, other_names)
            for name in required_names
        }
