"""Dividing a table's rows into training and test folds."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gaintree._util.typing import Bools, Ints
from gaintree.errors import DataError, SettingError
from gaintree.model import Folds
from gaintree.table import Table
from gaintree.table.groups import find_duplicate_rows, find_repeating_identifier
from gaintree.table.table import FoldKey

SUFFICIENT_TEST_ROWS = 50_000  # held out in all, to choose a size by
TEST_GROUP_FRACTION = 1 / 3


class Fold(NamedTuple):
    """Row indices: distinct, ascending and never empty."""

    train: Ints
    test: Ints


def make_folds(table: Table, cv: Any, generator: np.random.Generator) -> tuple[list[Fold], Folds]:
    """Return the folds that `cv` asks for (a number, a splitter or a list), and what kind they are.

    A number gives stratified folds, fewer if the rows are fewer, and none for a single row.
    """
    if not isinstance(cv, int | np.integer):
        folds = _read_user_folds(table, cv)
        return folds, Folds("given", len(folds))
    if table.times:  # the later half of the rows is scored, a part at a time
        starts = np.unique([_find_time_cutoff(table.times, k / cv / 2) for k in range(1, cv + 1)])
        ranks, ends = table.times.numbers, [*starts[1:], np.inf]
        folds = require_folds(
            split_by_time(table, ranks < start, (ranks >= start) & (ranks < end))
            for start, end in zip(starts, ends, strict=True)
        )
        return folds, Folds("time", len(folds), table.times.name)
    groups, fold_metadata = find_fold_groups(table)
    positions, n_positions = _shuffle_stratified(table, groups, generator)
    n_folds = min(int(cv), n_positions)
    fold_indices = (positions % n_folds).astype(np.min_scalar_type(n_folds))
    folds = (
        [make_fold(fold_indices != k, fold_indices == k) for k in range(n_folds)]
        if n_folds > 1
        else []
    )
    return folds, replace(fold_metadata, count=len(folds))


def limit_folds(table: Table, folds: list[Fold]) -> list[Fold]:
    """Return as many of these random folds as are needed: few, on a very large table.

    Rows with the typical target say little about a tree's size, so they do not count.
    """
    if table.n_rows < SUFFICIENT_TEST_ROWS:
        return folds
    typical_target = (
        np.median(table.y) if table.schema.target.is_regression else np.bincount(table.y).argmax()
    )
    n_rows = float(np.count_nonzero(table.y != typical_target))
    if table.weights is not None:  # they count as fewer, if their weights differ
        weights = table.weights[table.y != typical_target] / table.weights.max()
        n_rows = weights.sum() ** 2 / (np.square(weights).sum() or 1)
    return folds[: math.ceil(len(folds) * SUFFICIENT_TEST_ROWS / max(n_rows, 1))]


def find_fold_groups(table: Table) -> tuple[FoldKey | None, Folds]:
    """Return what a fold keeps together: given groups, a repeating identifier, or duplicates."""
    if groups := table.groups or find_repeating_identifier(table):
        return groups, Folds("groups", 0, groups.name)
    groups = find_duplicate_rows(table)
    return groups, Folds("copies" if groups else "random", 0)


def make_holdout(
    table: Table, fraction: float, generator: np.random.Generator, *, find_groups: bool = True
) -> Fold:
    """Return a split of two or more rows, with about `fraction` of them to test on.

    Without `find_groups`, only groups that the caller gave are kept together.
    """
    if table.times:
        is_later = table.times.numbers >= _find_time_cutoff(table.times, fraction)
        return require_folds([split_by_time(table, ~is_later, is_later)])[0]
    groups = find_fold_groups(table)[0] if find_groups else table.groups
    positions, n_positions = _shuffle_stratified(table, groups, generator)
    n_test = min(max(round(fraction * n_positions), 1), n_positions - 1)
    is_test = positions * n_test % n_positions < n_test  # evenly spaced positions
    return make_fold(~is_test, is_test)


def make_rolling_folds(table: Table, horizon: float, n_folds: int) -> list[Fold]:
    """Return folds that each test the `horizon` fraction of the rows after their training rows.

    The last fold tests the latest rows, and each earlier one starts half a horizon before.
    """
    assert table.times is not None
    ranks, folds = table.times.numbers, {}
    for index in range(n_folds):
        start = _find_time_cutoff(table.times, horizon * (1 + index / 2))
        end = _find_time_cutoff(table.times, horizon * index / 2) if index else math.inf
        is_later = (ranks >= start) & (ranks < max(end, start + 1))
        folds[start] = split_by_time(table, ranks < start, is_later)
    return require_folds(folds.values())


def split_by_time(table: Table, is_earlier: Bools, is_later: Bools) -> Fold:
    """Train on the earlier rows and test on the later ones, with no group on both sides.

    Of the groups that have rows in both periods, a third is tested and the rest is trained on.
    """
    if table.groups:
        numbers = table.groups.numbers
        spans_both = np.isin(numbers, np.intersect1d(numbers[is_earlier], numbers[is_later]))
        is_tested = table.groups.values >= 1 - TEST_GROUP_FRACTION
        is_earlier = is_earlier & ~(spans_both & is_tested)
        is_later = is_later & ~(spans_both & ~is_tested)
    return make_fold(is_earlier, is_later)


def require_folds(folds: Iterable[Fold]) -> list[Fold]:
    """Return those folds of `split_by_time` that have rows on both sides, or raise if none has."""
    usable = [fold for fold in folds if len(fold.train) and len(fold.test)]
    if not usable:
        raise DataError(
            "There are too few groups to score on later rows of other groups. Give either groups "
            "(--group) or time (--time)."
        )
    return usable


def _shuffle_stratified(
    table: Table, groups: FoldKey | None, generator: np.random.Generator
) -> tuple[Ints, int]:
    """Return each row's position in a shuffled order that is sorted by class, and its length.

    The rows of a group share one position.
    """
    y, group_indices = table.y, None
    if groups:
        _, first_rows, group_indices = np.unique(
            groups.numbers, return_index=True, return_inverse=True
        )
        y = y[first_rows]
        if len(y) == 1 < table.n_rows:
            raise DataError("Every row is in the same group, so no fold can hold one out.")
    order = generator.permutation(len(y))
    if not table.schema.target.is_regression:
        label_dtype = np.min_scalar_type(table.schema.target.width)  # NumPy sorts these by counting
        order = order[np.argsort(y.astype(label_dtype)[order], kind="stable")]
    positions = np.empty_like(order)
    positions[order] = np.arange(len(y))
    return positions if group_indices is None else positions[group_indices], len(y)


def _find_time_cutoff(times: FoldKey, fraction: float) -> int:
    """Return the rank from which about `fraction` of the rows lie, leaving some before it."""
    ranks = times.numbers
    later = ranks[ranks > ranks.min()]
    if not len(later):
        raise DataError(f"Every row has the same {times.name}, so none is later than the others.")
    return max(int(np.quantile(ranks, 1 - fraction, method="higher")), int(later.min()))


def make_fold(train: Bools, test: Bools) -> Fold:
    return Fold(np.flatnonzero(train).astype(np.int32), np.flatnonzero(test).astype(np.int32))


def _read_user_folds(table: Table, cv: Any) -> list[Fold]:
    """Return the folds of a splitter or list, whose indices count zero-weight rows too."""
    present = np.ones(table.n_rows, bool) if table.present is None else table.present
    folds = []
    for number, pair in enumerate(
        _call_splitter(cv, table, present) if hasattr(cv, "split") else cv
    ):
        parts = list(pair) if isinstance(pair, Iterable) else []
        if len(parts) != 2:
            raise SettingError(f"cv: fold {number} is not a pair of (train, test) rows.")
        train, test = (_make_row_mask(rows, len(present), number)[present] for rows in parts)
        if train.any() and test.any():
            folds.append(make_fold(train, test))
    if not folds:
        raise SettingError(
            "cv gives no fold with rows both to train and to test on. "
            "A generator of folds serves only one fit: pass list(folds)."
        )
    return folds


def _call_splitter(splitter: Any, table: Table, present: Bools) -> list[Any]:
    y = np.full(len(present), table.y[0])
    y[present] = table.y
    groups = [] if table.groups is None else [np.zeros(len(present), np.int64)]
    if table.groups:
        groups[0][present] = table.groups.numbers
    try:
        return list(splitter.split(np.zeros((len(y), 1)), y, *groups))
    except (TypeError, ValueError) as error:
        raise SettingError(
            f"cv could not split the rows: {error} If the splitter needs groups, pass them to fit."
        ) from error


def _make_row_mask(indices: Any, n_rows: int, fold: int) -> Bools:
    rows = np.asarray(indices)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return rows
    mask = np.zeros(n_rows, bool)
    if rows.size:
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
            raise SettingError(f"cv: fold {fold} must list row numbers from 0 to {n_rows - 1}.")
        mask[rows] = True
    return mask
