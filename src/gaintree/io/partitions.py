"""Parse the Hive partition keys in the paths of a dataset, such as `year=2024/part-0.parquet`."""

from collections.abc import Sequence
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from gaintree.errors import DataError
from gaintree.io.inference.dates import parse_iso_dates
from gaintree.io.inference.inferrer import is_code_column, parse_booleans
from gaintree.io.inference.numbers import parse_plain_numbers
from gaintree.io.names import format_names

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parse_partition_keys(paths: Sequence[PurePath]) -> list[pl.Series]:
    """Return one typed column for each key, with one value for each path."""
    keys_by_path = [_split_keys(path) for path in paths]
    names = list(keys_by_path[0])
    for path, keys in zip(paths, keys_by_path, strict=True):
        if keys.keys() != set(names):
            raise DataError(
                f"{path} has the partition keys [{format_names(list(keys))}], but {paths[0]} has "
                f"[{format_names(names)}]. Select the files of one table with a pattern."
            )
    return [
        _infer_key_type(pl.Series(name, [keys[name] for keys in keys_by_path], pl.String))
        for name in names
    ]


def _split_keys(path: PurePath) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in path.parent.parts)
    return {
        unquote(name): None if value in ("", _NULL_VALUE) else unquote(value)
        for name, separator, value in pairs
        if name and separator
    }


def _infer_key_type(text: pl.Series) -> pl.Series:
    """Two padded digits, as in `month=01`, are a number. Longer codes such as 02134 are text."""
    long_values = text.filter(text.str.len_bytes() > 2)
    if text.is_null().all() or is_code_column(long_values, is_text_declared=False):
        return text
    for parse in (parse_plain_numbers, parse_iso_dates, parse_booleans):
        if (typed := parse(text)) is not None:
            return typed
    return text
