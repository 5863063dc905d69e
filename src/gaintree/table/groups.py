"""Finding the rows that belong together, so that no fold is scored on rows that it has seen."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.threads import split_range
from gaintree._util.typing import Array, Ints
from gaintree.errors import DataError
from gaintree.table.arrays import convert_codes
from gaintree.table.build import as_column
from gaintree.table.hashing import ROWS_PER_BLOCK, hash_rows, to_unit_interval, update_hashes
from gaintree.table.identifiers import find_identifiers, is_group_name
from gaintree.table.roles import ValidationScheme
from gaintree.table.sources import open_source
from gaintree.table.table import FoldKey, Table, TypedColumn
from gaintree.table.text import parse_ordinal

N_SCREENING_COLUMNS = (
    3  # hashed for every row; the others only for rows that these do not tell apart
)
SAMPLE_ROWS = 4096
MIN_GROUPS = 20  # identical rows that are more than 1 in this many are a common case, not copies
MIN_DUPLICATE_FRACTION = 0.02  # of the rows; fewer copies cannot move a score
MIN_PAIR_RATIO = 3  # copies make this many times as many identical pairs as chance would
MAX_DISAGREEMENT = 0.2  # on the target, among copies, as a share of that among any two rows

TOKEN = re.compile(r"[^\W\d_]*\d+|[^\W\d_]+")  # rec_S07T3 has the tokens rec, S07 and T3


def with_group_and_time(table: Table, groups: Any, time: Any) -> Table:
    """Return the table with the caller's group label and time for each row, where given."""
    if groups is not None:
        typed = read_row_values(table, groups, table.roles.group or "", "groups")
        table = replace(table, groups=make_group_key(typed))
    if time is not None:
        typed = read_row_values(table, time, table.roles.time or "", "time")
        table = replace(table, times=make_time_key(typed))
    return table


def with_breakdown(table: Table, X: Any, by: Any) -> Table:
    """Return the table with `by`: the name of a column of X, a value for each row, or None."""
    if by is None:
        return table
    is_name = isinstance(by, str)
    cells = open_source(X).fetch_named(by, "by") if is_name else by
    name = by if is_name else str(getattr(by, "name", None) or "")
    return replace(table, breakdown=read_row_values(table, cells, name, "by"))


def read_row_values(table: Table, cells: Any, name: str, parameter: str) -> TypedColumn:
    """Type a value for each of the caller's rows, and keep those of the rows in `table`."""
    try:
        column, values = as_column(cells, name or parameter)
    except DataError:  # values of mixed types can still be labels
        column, values = as_column(cells, name or parameter, as_category=True)
    n_rows = table.n_rows if table.present is None else len(table.present)
    if len(values.data) != n_rows:
        raise DataError(f"X has {n_rows:,} rows but {parameter} has {len(values.data):,} labels.")
    typed = TypedColumn(replace(column, name=name), values)
    return typed if table.present is None else typed.take(table.present)


def make_group_key(typed: TypedColumn, token_range: tuple[int, int] | None = None) -> FoldKey:
    """Group the rows by value, or by some tokens of it. A missing value is a group of its own."""
    if token_range:
        typed = _select_tokens(typed, token_range)
    column, values = typed
    is_missing, n_rows = values.is_missing(), len(values.data)
    numbers = np.unique(values.data, return_inverse=True)[1]
    numbers = np.where(is_missing, n_rows + np.arange(n_rows), numbers)
    # 17 and "17" must hash alike, since a file's reader may give either.
    hashes = hash_rows([parse_digits(typed)], n_rows)
    return FoldKey(column.name, numbers, np.where(is_missing, np.nan, to_unit_interval(hashes)))


def parse_digits(typed: TypedColumn) -> TypedColumn:
    """Return categories that are all whole numbers as numbers, and any other column unchanged."""
    texts = [str(category) for category in typed.column.categories]
    is_digits = bool(texts) and all(text.isdecimal() and len(text) < 16 for text in texts)
    if not is_digits:
        return typed
    numbers = np.array([*map(int, texts), np.nan, np.nan])[typed.values.data]
    return as_column(numbers, typed.column.name)


def make_time_key(typed: TypedColumn) -> FoldKey:
    """Rank the rows in time. Rows without a time come first, so none is ever a later row."""
    ordinal = parse_ordinal(typed)
    if ordinal is None:
        name = repr(typed.column.name) if typed.column.name else "the given one"
        raise DataError(f"The time (--time) needs dates or numbers, and {name} holds neither.")
    column, values = ordinal
    is_missing = values.is_missing()
    ranks = np.where(is_missing, -1, np.unique(values.data, return_inverse=True)[1])
    times = values.data / (1 if column.is_number else column.ticks_per_day)
    return FoldKey(typed.column.name, ranks, np.where(is_missing, -np.inf, times))


def get_declared_scheme(table: Table) -> ValidationScheme:
    """Return the scheme that the table's own groups or times impose on the folds of a fit."""
    if table.times:
        return ValidationScheme("time", table.times.name)
    return ValidationScheme("groups", table.groups.name) if table.groups else ValidationScheme()


def apply_scheme(table: Table, scheme: ValidationScheme | None) -> Table | None:
    """Return the table with the groups or times of `scheme`, or None if it lacks their column."""
    if scheme is None or scheme.kind == "random":
        return table
    if table.times or (table.groups and scheme.kind == "groups"):
        return table
    typed = next(
        (typed for typed in list_columns(table) if typed.column.name == scheme.column), None
    )
    if typed is None:
        return None
    if scheme.kind == "time":
        return replace(table, times=make_time_key(typed))
    return replace(table, groups=make_group_key(typed, scheme.token_range))


def list_columns(table: Table) -> list[TypedColumn]:
    """Return the columns that are not features, and then the features that were read."""
    features = [
        table.get_typed(feature)
        for feature, column in enumerate(table.schema.columns)
        if table.has_column(feature) and not column.is_excluded
    ]
    return [*table.non_features, *features]


def find_identifier_groups(table: Table) -> FoldKey | None:
    """Return the groups of a repeating identifier among the columns that are not features."""
    roles = table.roles
    names = {*roles.identifiers, *filter(is_group_name, roles.ignored)}
    return _find_coarsest_groups(
        [typed for typed in table.non_features if typed.column.name in names]
    )


def find_repeating_identifier(table: Table) -> FoldKey | None:
    """Return the groups of a repeating identifier among the features."""
    return _find_coarsest_groups([table.get_typed(j) for j in find_identifiers(table)])


def _find_coarsest_groups(columns: list[TypedColumn]) -> FoldKey | None:
    """Return the key with the fewest groups, of those with enough groups and a repeated value."""
    best, min_group_count = None, math.inf
    for typed in columns:
        is_missing = typed.values.is_missing()
        n_groups = len(np.unique(typed.values.data[~is_missing])) + int(is_missing.sum())
        if MIN_GROUPS <= n_groups < min(len(is_missing), min_group_count):
            best, min_group_count = typed, n_groups
    return make_group_key(best) if best else None


def _select_tokens(typed: TypedColumn, token_range: tuple[int, int]) -> TypedColumn:
    column, values = typed
    used_codes, indices = np.unique(values.data, return_inverse=True)
    code_of_text: dict[str, int] = {}
    new_codes = []
    for code in used_codes.tolist():
        tokens = TOKEN.findall(str(column.categories[code])) if code >= 0 else []
        text = " ".join(tokens[slice(*token_range)])
        new_codes.append(code_of_text.setdefault(text, len(code_of_text)) if text else -1)
    return convert_codes(
        column.name, np.array(new_codes)[indices], list(code_of_text), declared=True
    )


def find_duplicate_rows(table: Table) -> FoldKey | None:
    """Return a key that groups the copies of each row, or None if identical rows merely coincide.

    Rows coincide where columns have few values. Then they are no more common than the columns
    predict, or their targets differ, and new rows will coincide with them too.
    """
    features = sorted(set(range(len(table.schema.columns))) - set(find_identifiers(table)))
    rows, hashes = np.arange(table.n_rows), np.zeros(table.n_rows, np.uint64)
    for feature_batch in (features[:N_SCREENING_COLUMNS], features[N_SCREENING_COLUMNS:]):
        # A sparse column is expanded whole each time that it is read.
        n_blocks = len(rows) // ROWS_PER_BLOCK if table.sparse is None else 1
        for block in split_range(len(rows), n_blocks):
            selection = block if len(rows) == table.n_rows else rows[block]
            for feature in feature_batch:
                update_hashes(hashes[block], table.column(feature).take(selection))
        repeated = _find_repeated(hashes)
        rows, hashes = rows[repeated], hashes[repeated]
        if not len(rows):
            return None
    _, first, set_indices, sizes = np.unique(hashes, True, True, True)
    is_small = sizes[set_indices] <= table.n_rows / MIN_GROUPS
    rows, originals = rows[is_small], rows[first[set_indices[is_small]]]
    n_pairs = np.sum(sizes[set_indices[is_small]] - 1) / 2
    if len(
        rows
    ) < MIN_DUPLICATE_FRACTION * table.n_rows or n_pairs <= MIN_PAIR_RATIO * _estimate_random_pairs(
        table, features
    ):
        return None
    disagreement = np.mean((table.y[rows] != table.y[originals])[rows != originals])
    if disagreement > MAX_DISAGREEMENT * (1 - _compute_collision_probability(table.y)):
        return None
    numbers = np.arange(table.n_rows)
    numbers[rows] = originals
    return FoldKey("", numbers, np.full(table.n_rows, np.nan))


def _find_repeated(hashes: Array) -> Ints:
    """Return the indices of the hashes that occur more than once."""
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.empty(0, np.int64)
    # A table of the hashes' low bits rules most rows out before the binary search.
    mask = np.uint64((1 << (8 * len(repeated)).bit_length()) - 1)
    may_repeat = np.zeros(int(mask) + 1, bool)
    may_repeat[(repeated & mask).view(np.int64)] = True
    rows = np.flatnonzero(may_repeat[(hashes & mask).view(np.int64)])
    nearest = repeated.take(repeated.searchsorted(hashes[rows]), mode="clip")
    return np.extract(nearest == hashes[rows], rows)


def _estimate_random_pairs(table: Table, features: list[int]) -> float:
    """Return the expected number of identical pairs if the columns were independent."""
    sample = slice(None, None, table.n_rows // SAMPLE_ROWS + 1)
    probability = math.prod(
        _compute_collision_probability(table.column(j).data[sample]) for j in features
    )
    return probability * table.n_rows * (table.n_rows - 1) / 2


def _compute_collision_probability(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1)) / max(len(values) * (len(values) - 1), 1)
