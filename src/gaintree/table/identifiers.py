"""Finding the columns that name rows instead of describing them.

A tree can split on a customer number and fit its training rows perfectly, yet learn nothing. Text
is an identifier when nearly every row has its own. Whole numbers may just as well be incomes, so
they need more: a name that says so, or more of them without a repeat than chance allows.
"""

import math
import re
from functools import lru_cache

import numpy as np

from gaintree.schema import Column, Kind
from gaintree.table.table import Table, Values

MIN_ROWS = 8  # in fewer, distinct values prove nothing
SAMPLE_ROWS = 2**15  # a number column is judged by this many rows
MIN_DISTINCT_FRACTION = 0.9
MIN_NAMED_DISTINCT_FRACTION = (
    0.1  # of distinct values, in a column whose name says that it is an identifier
)
MIN_REPEATING = 50  # distinct values, if they are under half: a short list of ids is a category
SIGNIFICANCE_LEVEL = 1e-5

IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "identifier", "rowid", "ssn", "iban", "isbn"}
IDENTIFIER_SUFFIXES = {"no", "nr", "number", "code", "key", "ref", "reference", "serial", "phone"}
ENTITY_WORDS = {
    "account",
    "client",
    "customer",
    "household",
    "patient",
    "person",
    "subject",
    "user",
}
RECORD_WORDS = {
    "order",
    "invoice",
    "policy",
    "loan",
    "case",
    "claim",
    "member",
    "ticket",
    "row",
    "item",
}
MEASURE_WORDS = {
    *("age", "year", "time", "hours", "days", "months", "years", "duration", "count", "total"),
    *("amount", "balance", "cost", "income", "price", "salary", "sales", "score", "value"),
    *("area", "distance", "height", "length", "size", "temperature", "weight", "width"),
}
TIME_WORDS = {
    *("date", "datetime", "time", "timestamp", "period", "wave"),
    *("day", "week", "wk", "month", "quarter", "year", "yr"),
}
# Words that end in "id" and name no identifier: as the end of a name, or only on their own.
_ORDINARY_ID_WORD = re.compile(
    r".*(paid|valid|acid|grid|fluid|liquid|solid|humid|lipid|covid|rapid|hybrid|roid|caid|morbid)"
    r"|(max|min|high|low|last|first|best|open)?(aid|bid|mid|kid|lid|void|said|squid|rigid|braid)"
)
_SUFFIXES = sorted(
    IDENTIFIER_WORDS | IDENTIFIER_SUFFIXES | MEASURE_WORDS | TIME_WORDS, key=len, reverse=True
)


def find_identifiers(table: Table) -> list[int]:
    """Return the indices of the columns that look like identifiers."""
    if table.matrix is not None or table.sparse is not None or table.n_rows < MIN_ROWS:
        return []
    features = []
    for feature, column in enumerate(table.schema.columns):
        values = table.column(feature)
        if column.is_excluded:
            continue
        if column.is_category:
            is_identifier = _is_text_identifier(column, values)
        else:
            is_identifier = table.schema.named and _is_numeric_identifier(column, values)
        if is_identifier:
            features.append(feature)
    return features


def _is_text_identifier(column: Column, values: Values) -> bool:
    n_rows = len(values.data)
    if len(column.categories) < n_rows * MIN_NAMED_DISTINCT_FRACTION / 2:
        return False
    non_missing = values.data[values.data >= 0]
    n_distinct = int(
        np.count_nonzero(np.bincount(non_missing))
    )  # declared categories may never occur
    if len(non_missing) < max(n_rows / 2, MIN_ROWS):
        return False
    if IDENTIFIER_WORDS.intersection(split_name(column.name)):
        return _has_enough_distinct_values(n_distinct, len(non_missing))
    return n_distinct >= MIN_DISTINCT_FRACTION * len(non_missing)


def _has_enough_distinct_values(n_distinct: float, n_values: int) -> bool:
    return n_distinct >= min(
        max(MIN_NAMED_DISTINCT_FRACTION * n_values, MIN_REPEATING), n_values / 2
    )


def _is_numeric_identifier(column: Column, values: Values) -> bool:
    words = split_name(column.name)
    has_identifier_name = not IDENTIFIER_WORDS.isdisjoint(words)
    if not (column.kind is Kind.INTEGER or (column.kind is Kind.FLOAT and has_identifier_name)):
        return False
    sample = values.take(slice(SAMPLE_ROWS))
    if (
        column.kind is Kind.INTEGER
        and int(sample.data.max()) - int(sample.data.min()) + 1
        < len(sample.data) * MIN_NAMED_DISTINCT_FRACTION / 2
    ):
        return False  # too few possible values, which is quicker to see than to sort
    non_missing = np.sort(sample.data[~sample.is_missing()])
    if len(non_missing) < max(len(sample.data) / 2, MIN_ROWS):
        return False
    distinct_fraction = (1 + np.count_nonzero(non_missing[1:] != non_missing[:-1])) / len(
        non_missing
    )
    if has_identifier_name:
        return bool((non_missing == np.floor(non_missing)).all()) and _has_enough_distinct_values(
            distinct_fraction * len(non_missing), len(non_missing)
        )
    if distinct_fraction < MIN_DISTINCT_FRACTION or not MEASURE_WORDS.isdisjoint(words):
        return False
    if IDENTIFIER_SUFFIXES.intersection(words[-1:]):
        return True
    return _has_too_few_repeats(
        len(non_missing), distinct_fraction, int(non_missing[-1]) - int(non_missing[0]) + 1
    )


def _has_too_few_repeats(n_values: int, distinct_fraction: float, span: int) -> bool:
    """Whether measurements spread over `span` whole numbers would surely have repeated more.

    It is the birthday problem. Even values spread evenly, which repeat least, give `expected`.
    """
    if distinct_fraction == 1:
        return bool(
            np.log1p(-np.arange(n_values) / float(span)).sum() < math.log(SIGNIFICANCE_LEVEL)
        )
    expected = n_values + span * math.expm1(-n_values / span)
    return expected > 50 and (1 - distinct_fraction) * n_values < expected / 4


def split_name(name: str) -> list[str]:
    """Return the lower-case words of `customer_id`, `CustomerID`, `CUSTOMERID` or `Customer #`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " number ")
    words = re.findall(r"[^\W\d_]+", spaced.lower())
    return [part for word in words for part in _split_compound(word)]


@lru_cache(4096)
def _split_compound(word: str) -> tuple[str, ...]:
    """Split a word such as `accountno`, whose letter case shows no boundary."""
    if word in _SUFFIXES or word in ENTITY_WORDS or _ORDINARY_ID_WORD.fullmatch(word):
        return (word,)
    for suffix in _SUFFIXES:
        stem = word.removesuffix(suffix)
        is_distinctive = len(suffix) > 3 or suffix == "id" or stem in ENTITY_WORDS | RECORD_WORDS
        if stem != word and len(stem) > 1 and is_distinctive:
            return stem, suffix
    return (word,)


def is_time_name(name: str) -> bool:
    """Return whether a column's name says that it is a time, such as `order_date` or `week_no`."""
    words = [word for word in split_name(name) if word not in ("no", "nr", "number", "index", "id")]
    is_rate = "per" in words[-2:-1]  # such as `hours_per_week`
    return "date" in words or not (is_rate or TIME_WORDS.isdisjoint(words[-1:]))


def is_group_name(name: str) -> bool:
    """Return whether a column's name says that it tells whose each row is, such as `patient`."""
    words = split_name(name)
    return not (
        IDENTIFIER_WORDS.isdisjoint(words)
        and (IDENTIFIER_SUFFIXES | ENTITY_WORDS).isdisjoint(words[-1:])
    )
