"""Functions whose source `python.py` copies into every exported module.

They use only the standard library, and convert values as `table.conform` does. Their names and
docstrings are part of the export's output.
"""

import datetime
import numbers
from typing import Any


def _read(row: Any, columns: dict[str, Any]) -> dict[str, Any]:
    """The tested values in the form that the tests compare, with None where missing."""
    values: dict[str, Any] = {}
    for name, (convert, *details) in columns.items():
        if name not in row:
            raise KeyError(f"The row lacks {name!r}. Give None if its value is missing.")
        value = row[name]
        if value is None or type(value).__name__ == "NAType" or value != value:
            values[name] = None
            continue
        try:
            values[name] = convert(value, *details)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} cannot hold {value!r}: {error}") from None
    return values


def _float(value: Any) -> float:
    if isinstance(value, (str, bytes)):
        raise TypeError("it held numbers in training.")
    return float(value)  # a float32 would round the threshold to its own precision


def _integer(value: Any) -> float:
    return int(value) if isinstance(value, numbers.Integral) else _float(value)


def _category(value: Any, known: list[Any], spellings: dict[str, int]) -> Any:
    """A number or a boolean and its plain text are the same category, as are `spellings`."""

    def spelled(category: Any) -> str:
        text = str(category).removesuffix(".0") if isinstance(category, float) else str(category)
        return text.lower() if text.lower() in ("true", "false") else text

    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif not isinstance(value, (str, int, float)):
        value = float(value) if hasattr(value, "__float__") else str(value)
    if (code := spellings.get(spelled(value).strip(" ").lower())) is not None:
        return known[code]
    if not known or isinstance(value, str) == isinstance(known[0], str):
        return value
    return next((each for each in reversed(known) if spelled(each) == spelled(value)), value)


def _ticks(value: Any, per_day: int, zoned: bool) -> int:
    """Days, or finer units, since 1970."""
    nanoseconds = getattr(value, "nanosecond", 0)  # pandas has them
    if isinstance(value, str) or type(value).__name__ == "datetime64":
        fraction = str(value).partition(".")[2]
        digits = fraction.removesuffix(fraction.lstrip("0123456789"))
        nanoseconds = int(digits[6:9].ljust(3, "0"))
        value = datetime.datetime.fromisoformat(str(value))
    if not isinstance(value, datetime.date):
        raise TypeError("give a date, a datetime or ISO text.")
    if not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    offset = value.utcoffset()
    if (offset is not None) != zoned:
        raise ValueError(f"it had {'a' if zoned else 'no'} time zone in training.")
    days = value.toordinal() - datetime.date(1970, 1, 1).toordinal()
    seconds = ((days * 24 + value.hour) * 60 + value.minute) * 60 + value.second
    seconds -= int(offset.total_seconds()) if offset else 0
    since_1970: int = (seconds * 10**6 + value.microsecond) * 1000 + nanoseconds
    return since_1970 * per_day // (86400 * 10**9)


def _share_out(values: dict[str, Any], tests: dict[int, Any]) -> dict[int, float]:
    """The share of the row in each leaf that it reaches. A missing value takes every branch."""
    shares, pending = {}, [(0, 1.0)]
    while pending:
        node, share = pending.pop()
        if node not in tests:
            shares[node] = share
            continue
        name, branches = tests[node]
        if values[name] is None:
            pending += [(child, share * part) for child, part, _ in reversed(branches) if part]
        else:
            pending += [(child, share) for child, _, holds in branches if holds(values[name])]
    return shares
