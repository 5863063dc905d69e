"""Match the column names that users type, and quote user text in messages."""

import unicodedata
from collections.abc import Iterable, Sequence

from gaintree.errors import DataError, suggest


def normalize_name(name: str) -> str:
    """Normalise letter case, whitespace and Unicode composition for comparison."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_column(name: str, names: Sequence[str]) -> str:
    """Return the element of `names` that equals `name`, or else differs only in case."""
    if name in names:
        return name
    matches = [
        candidate for candidate in names if normalize_name(candidate) == normalize_name(name)
    ]
    if len(matches) > 1:
        raise DataError(f"{name!r} could be {format_names(matches)}. Type the name exactly.")
    if not matches:
        raise DataError(
            f"There is no column {name!r}.{suggest(name, names)} The columns are "
            f"{format_names(names)}."
        )
    return matches[0]


def match_columns(entries: Iterable[str], names: Sequence[str]) -> list[str]:
    """Apply `match_column` to each entry. An entry that is not a name may be a list: "a,b"."""
    normalized_names = {normalize_name(name) for name in names}
    name_lists = [
        [entry] if normalize_name(entry) in normalized_names else entry.split(",")
        for entry in entries
    ]
    return [match_column(name, names) for entry in name_lists for name in entry]


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(quote_text, names[:max_count])) + remainder


def quote_text(cell: str) -> str:
    """Truncate and escape user text for a message."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")
