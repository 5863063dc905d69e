"""Options that override what is inferred from a file."""

import codecs
import io
from collections.abc import Sequence
from dataclasses import dataclass

from gaintree._util.limits import MAX_HEADER_ROW
from gaintree.errors import SettingError
from gaintree.io.registry import READERS

DATE_ORDERS = ("dmy", "mdy", "ymd")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read_table`, which documents them."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    table: str | None = None
    query: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing_values: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("missing_values", "categorical", "numeric", "ignore"):
            value = getattr(self, name)
            items = value if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
            object.__setattr__(self, name, tuple(str(item) for item in items if item is not None))
        _check_choice("format", self.format, list(READERS))
        if self.table is not None and self.query is not None:
            raise SettingError(
                f"Pass {format_option('table')} or {format_option('query')}, not both."
            )
        _check_choice("decimal", self.decimal, (".", ","))
        _check_choice("date_order", self.date_order, DATE_ORDERS)
        if self.header_row is not None and self.header_row not in range(MAX_HEADER_ROW + 1):
            raise SettingError(
                f"{format_option('header_row')} must be 1 to {MAX_HEADER_ROW}, or 0 for no header, "
                f"not {self.header_row!r}."
            )
        if self.separator is not None:
            object.__setattr__(self, "separator", _parse_separator(self.separator))
        if self.encoding is not None:
            _check_encoding(self.encoding)


def format_option(name: str, value: object = None) -> str:
    """Format an option for a message, in both its command-line and its Python form."""
    flag = "--" + name.replace("_", "-").replace("values", "value")  # the flag takes one at a time
    if value is None:
        return f"{flag} ({name}= in Python)"
    argument = str(value) if str(value).isalnum() else repr(str(value))
    return f"{flag} {argument} ({name}={value!r} in Python)"


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise SettingError(
            f"{format_option(name)} must be one of {', '.join(map(repr, choices))}, not {value!r}."
        )


def _parse_separator(text: str) -> str:
    separator = _SEPARATOR_NAMES.get(text, str(text))
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise SettingError(
            f"{format_option('separator')} must be one ASCII character, 'tab' or 'space', not "
            f"{text!r}."
        )
    return separator


def _check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), codecs.lookup(name).name)  # rejects codecs such as "zip"
    except LookupError, TypeError, ValueError:
        raise SettingError(
            f"{format_option('encoding')}: {name!r} is not an encoding. Try utf-8, utf-16 or "
            f"cp1252."
        ) from None
