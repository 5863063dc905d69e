"""Read JSON Lines, or one JSON array of objects. The keys, joined by dots, name the columns."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from gaintree.errors import DataError
from gaintree.io.cells import Cells, check_cell_count, make_cells
from gaintree.io.header import check_width, make_column_names
from gaintree.io.names import normalize_name, quote_text
from gaintree.io.options import ReadOptions
from gaintree.io.source import Source, iter_numbered_lines

MAX_FLATTENED_DEPTH = 20  # a deeper object becomes its JSON text


def read_cells(
    source: Source, options: ReadOptions, required_columns: Collection[str]
) -> Iterator[Cells]:
    """Yield a single batch, because the last line may add a column."""
    records, row_numbers, n_bytes = [], [], 0
    keys: dict[str, Any] = {}
    for row_number, record, size in _iter_records(iter_numbered_lines(source.text)):
        if not isinstance(record, dict):
            raise DataError(f"Row {row_number} is not a JSON object. {_FORMAT_HINT}")
        if dict in map(type, record.values()):
            record = _flatten_record(record, row_number, required_columns)
        records.append(record)
        row_numbers.append(row_number)
        keys |= record
        n_bytes += size
        check_width(len(keys))
        check_cell_count(len(records), len(keys), n_bytes)
    if not keys:
        raise DataError("The file is empty.")
    columns = {
        name: [record.get(key) for record in records]
        for name, key in zip(make_column_names(list(keys)), keys, strict=True)
    }
    # A null in place of an object makes its fields missing, and is not a column.
    parents = {name[:index] for name in columns for index, char in enumerate(name) if char == "."}
    for name in parents.intersection(columns):
        if all(value is None for value in columns[name]):
            del columns[name]
    yield replace(make_cells(columns, pl.Series(row_numbers)), has_nulls=True)


def _flatten_record(
    record: dict[str, Any], row_number: int, required_columns: Collection[str]
) -> dict[str, Any]:
    """Replace {"a": {"b": 1}} with {"a.b": 1}, unless "a" is itself a required column."""
    pairs = list(record.items())
    for _ in range(MAX_FLATTENED_DEPTH):
        expanded_pairs = []
        for name, value in pairs:
            if type(value) is dict and normalize_name(name) not in required_columns:
                expanded_pairs += [(f"{name}.{key}", child) for key, child in value.items()]
            else:
                expanded_pairs.append((name, value))
        pairs = expanded_pairs
        if not any(type(value) is dict for _, value in pairs):
            break
    try:
        return _make_unique_key_dict(pairs)
    except DataError as error:
        raise DataError(f"Row {row_number}: {error}") from None


def _iter_records(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Any, int]]:
    """Yield each record's row number, its value and its size in characters."""
    for index, (row_number, line) in enumerate(lines):
        if index == 0 and line.startswith("["):
            text = "\n".join([line, *(rest for _, rest in lines)])
            array = _decode_json(text, "The array")
            yield from ((n, record, len(text) // len(array)) for n, record in enumerate(array, 1))
        else:
            yield row_number, _decode_json(line, f"Row {row_number}"), len(line)


def _decode_json(text: str, location: str) -> Any:
    try:
        value = _DECODER.decode(text)
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False).encode()  # half a surrogate pair is not text
    except DataError as error:
        raise DataError(f"{location}: {error}") from None
    except RecursionError:
        raise DataError(f"{location} is nested too deeply. Flatten it into columns.") from None
    except ValueError as error:
        reason = getattr(error, "msg", error)
        raise DataError(f"{location} is not JSON ({reason}). {_FORMAT_HINT}") from None
    return value


def _make_unique_key_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise DataError(f"Duplicate name: {quote_text(key)} occurs twice. Rename one.")
    return record


# The standard decoder, because Python's own `json.dumps` writes NaN, which stricter ones reject.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_make_unique_key_dict,
    parse_constant=lambda constant: None if constant == "NaN" else float(constant),
)
_FORMAT_HINT = 'JSON Lines has one object on each line, such as {"age": 41, "plan": "basic"}.'
