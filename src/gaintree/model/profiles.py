"""How each tested column was distributed in training: what drift is measured against."""

import math
import sys
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import partial
from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np

from gaintree._util.deferred import DeferredTuple
from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Floats, Ints
from gaintree.schema import MISSING, Column, Kind, Schema
from gaintree.table import Rows, Table, Values
from gaintree.table.weights import get_frequencies
from gaintree.tree import Tree

MAX_BINS = 10
MIN_BIN_ROWS = 20  # so that the bins of a small table do not describe its rows one by one
MAX_CATEGORIES = 20  # the rarer ones share a bin
MAX_ROWS = 20_000  # a larger table is sampled, which adds about 0.0005 to a stability index
MAX_QUANTILES, MIN_QUANTILE_ROWS = 100, 5
MAX_DECIMALS = 9  # a column that needs more is continuous
MAX_STEP_VALUES = 256  # distinct values from which a step is inferred
MAX_DEFERRED_CELLS = 2**15
ROWS_PER_BLOCK = 64
CELLS_PER_JOB = 2**19  # so that the second pass over them hits the cache

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A column's histogram.

    Numbers and dates have a bin below each of `cuts`, categories one for each of `codes`.
    Both then have a bin for all other known values, and a last one for missing values.
    """

    column: Count
    rows: tuple[Count, ...]
    cuts: tuple[float, ...] = ()
    codes: tuple[Count, ...] = ()
    low: float | None = None  # the range, rounded outwards; None where it has no end
    high: float | None = None
    quantiles: tuple[float, ...] = ()  # equally spaced, without the ends; counterfactuals use them
    step: Annotated[float, msgspec.Meta(ge=0)] | None = None  # of the values; 0 if they have none


def compute_profiles(tree: Tree, table: Table, n_threads: int = 1) -> Iterable[Profile]:
    """A profile of each column that the tree tests. Only frequency weights affect the counts."""
    frequencies = get_frequencies(table, tree.schema.target)
    if frequencies is None and table.n_rows * len(tree.features_used) <= MAX_DEFERRED_CELLS:
        # They take as long as a small table's tree, and no search or ensemble reads them.
        tested = {j: table.column(j).take(np.arange(table.n_rows)) for j in tree.features_used}
        rows = Rows(schema=tree.schema, n_rows=table.n_rows, columns=tested)
        return DeferredTuple(partial(_build_profiles, tree.schema, tree.features_used, rows, 1))
    return _build_profiles(tree.schema, tree.features_used, table, n_threads, frequencies)


def _draw_rows(row_count: int, frequencies: Floats | None) -> Ints:
    """Indices of at most `MAX_ROWS` rows, each repeated in proportion to its frequency."""
    if frequencies is None:
        return np.sort(np.random.default_rng(0).integers(row_count, size=MAX_ROWS))
    totals = np.cumsum(frequencies)
    size = int(np.clip(totals[-1].round(), 1, MAX_ROWS))
    return np.asarray(np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1]))


def _build_profiles(
    schema: Schema,
    features: Sequence[int],
    table: Rows,
    n_threads: int,
    frequencies: Floats | None = None,
) -> tuple[Profile, ...]:
    columns, sample, extremes = schema.columns, table, {}
    if features and (table.n_rows > MAX_ROWS or frequencies is not None):
        sample = table.take(_draw_rows(table.n_rows, frequencies))
        numeric = [j for j in features if not columns[j].is_category]
        extremes = _find_ranges(table, numeric, n_threads)

    def build_profile(feature: int) -> Profile:
        column, values = columns[feature], sample.column(feature)
        if column.is_category:
            return _build_category_profile(feature, column, values.data)
        non_missing = (values.data if values.missing is None else _drop_missing(values)).astype(
            np.float64
        )
        non_missing.sort()
        non_missing = non_missing[: non_missing.searchsorted(np.nan)]
        if not len(non_missing):
            return Profile(feature, (0, sample.n_rows))
        edges = _find_bin_edges(non_missing, column)
        ends = [0, *non_missing.searchsorted(edges).tolist(), len(non_missing), sample.n_rows]
        low, high = round_range_outward(
            column, *extremes.get(feature, (non_missing[0], non_missing[-1]))
        )
        distinct = non_missing[np.append(True, non_missing[1:] != non_missing[:-1])]
        return Profile(
            feature,
            tuple(b - a for a, b in pairwise(ends)),
            edges,
            low=low,
            high=high,
            quantiles=_find_quantiles(non_missing),
            step=infer_step(column, distinct),
        )

    return tuple(map(build_profile, features))


def infer_step(column: Column, distinct: Array) -> float:
    """Return the power of ten, or the unit of time, of which the values are multiples; or 0."""
    values = distinct[:: len(distinct) // MAX_STEP_VALUES + 1].astype(np.float64)
    if column.kind is Kind.TIMESTAMP:
        steps = (column.ticks_per_day // parts for parts in (1, 24 * 60, 24 * 60 * 60))
        return float(next((step for step in steps if not (values % step).any()), 1))
    if column.kind is not Kind.FLOAT:
        return 1.0
    values = values[np.abs(values) < 1e15]
    is_float32 = (values.astype(np.float32) == values).all()
    powers = 10.0 ** np.arange(MAX_DECIMALS + 1)[:, None]
    rounded = (np.rint(values * powers) / powers).astype(np.float32 if is_float32 else np.float64)
    is_exact = (rounded == values).all(axis=1)
    return float(f"1e-{is_exact.argmax()}") if is_exact.any() else 0.0


def get_distribution(column: Column, profile: Profile | None) -> tuple[Floats, Floats]:
    """Return ascending values or codes, and the fraction of the known values up to each."""
    if column.is_category:
        counts = np.ones(len(column.categories) or 1)
        if profile and profile.codes:
            counts *= profile.rows[-2] / max(len(counts) - len(profile.codes), 1)
            counts[list(profile.codes)] = profile.rows[:-2]
        return np.arange(len(counts), dtype=np.float64), np.cumsum(counts) / (counts.sum() or 1)
    assert profile is not None
    inner = profile.quantiles or profile.cuts
    counts = np.ones(len(inner) + 1) if profile.quantiles else np.array(profile.rows[:-1])
    low = min(inner, default=0.0) if profile.low is None else profile.low
    high = max(inner, default=low) if profile.high is None else profile.high
    knots = np.maximum.accumulate([low, *inner, high])
    return knots, np.append(0, np.cumsum(counts)) / counts.sum()


def _find_quantiles(ordered: Floats) -> tuple[float, ...]:
    """Return quantiles that lie between two rows' values, to six digits of their range."""
    n_parts = min(len(ordered) // MIN_QUANTILE_ROWS, MAX_QUANTILES)
    ends = np.arange(1, n_parts) * len(ordered) // max(n_parts, 1)
    with np.errstate(all="ignore"):
        quantiles = ordered[ends - 1] / 2 + ordered[ends] / 2
        span = np.ptp(quantiles) if len(quantiles) else 0.0
        if 1e-290 < span < 1e290:
            quantiles = quantiles.round(5 - math.floor(math.log10(span)))
    return tuple(quantiles.tolist()) if np.isfinite(quantiles).all() else ()


def count_bins(profile: Profile, values: Values, frequencies: Floats) -> Floats:
    """The rows in each of the profile's bins, each counted by its frequency."""
    non_missing, n_bins = _drop_missing(values), len(profile.cuts) + len(profile.codes) + 1
    if profile.codes:
        bins = np.searchsorted(profile.codes, non_missing)
        bins[~np.isin(non_missing, profile.codes)] = n_bins - 1
    else:
        bins = np.searchsorted(profile.cuts, non_missing.astype(np.float64), side="right")
    is_missing = values.is_missing()
    counts = np.bincount(bins, frequencies[~is_missing], n_bins)
    return np.append(counts, frequencies[is_missing].sum())


def round_range_outward(
    column: Column, low: float, high: float
) -> tuple[float | None, float | None]:
    """Rounded outwards, to two digits or to whole days, so that it gives no row's value away."""
    finite = [Decimal(str(end)) for end in (low, high) if math.isfinite(end)] or [Decimal(0)]
    step = Decimal(column.ticks_per_day)
    if column.is_number:
        step = Decimal(1).scaleb((finite[-1] - finite[0] or finite[0]).adjusted() - 1)
    first = float((finite[0] / step).to_integral(ROUND_FLOOR) * step)
    last = float((finite[-1] / step).to_integral(ROUND_CEILING) * step)
    largest = sys.float_info.max if column.is_number else math.nextafter(2**63, 0)
    return (
        max(first, -largest) if math.isfinite(low) else None,
        min(last, largest) if math.isfinite(high) else None,
    )


def _drop_missing(values: Values) -> Array:
    missing = values.is_missing()
    return values.data[~missing] if missing.any() else values.data


def _find_ranges(
    table: Rows, features: list[int], n_threads: int
) -> dict[int, tuple[float, float]]:
    """Return each column's minimum and maximum over all rows; NaN if it has no value."""
    matrix = table.matrix
    if matrix is None or not matrix.flags.c_contiguous or 8 * len(features) < matrix.shape[1]:
        return dict(
            zip(
                features,
                map_in_threads(_find_range, map(table.column, features), n_threads),
                strict=True,
            )
        )
    # Long rows reduce many times faster than columns that are strided through.
    n_block_rows, width = len(matrix) - len(matrix) % ROWS_PER_BLOCK, matrix.shape[1]
    long_rows = matrix[:n_block_rows].reshape(-1, ROWS_PER_BLOCK * width)

    def reduce_block(rows: slice) -> Array:
        return np.stack([np.fmin.reduce(long_rows[rows]), np.fmax.reduce(long_rows[rows])])

    blocks = split_range(len(long_rows), long_rows.size // CELLS_PER_JOB) if len(long_rows) else []
    extremes = [part.reshape(-1, width) for part in map_in_threads(reduce_block, blocks, n_threads)]
    candidates = np.vstack([*extremes, matrix[n_block_rows:]])
    lows, highs = np.fmin.reduce(candidates).tolist(), np.fmax.reduce(candidates).tolist()
    return {j: (lows[j], highs[j]) for j in features}


def _find_range(values: Values) -> tuple[float, float]:
    non_missing = values.data if values.missing is None else _drop_missing(values)
    if not len(non_missing):
        return math.nan, math.nan
    return float(np.fmin.reduce(non_missing)), float(np.fmax.reduce(non_missing))


def _build_category_profile(feature: int, column: Column, codes: Ints) -> Profile:
    n_missing = int(np.count_nonzero(codes == MISSING))
    rows = np.bincount(np.maximum(codes, MISSING) + 1)[1:]
    commonest = np.argsort(-rows, kind="stable")[: MAX_CATEGORIES if column.categories else 0]
    binned_codes = np.sort(commonest[rows[commonest] > 0])
    counts = rows[binned_codes].tolist()
    n_others = len(codes) - n_missing - sum(counts)
    return Profile(feature, (*counts, n_others, n_missing), codes=tuple(binned_codes.tolist()))


def _find_bin_edges(ordered: Floats, column: Column) -> tuple[float, ...]:
    """Return edges between distinct values, each as near to a decile as ties allow."""
    n_rows = len(ordered)
    n_bins = min(max(n_rows // MIN_BIN_ROWS, 2), MAX_BINS)
    quantile_rows = [n_rows * part // n_bins for part in range(1, n_bins)]
    values, starts = ordered[quantile_rows], set()
    ties = ordered.searchsorted(values).tolist(), ordered.searchsorted(values, "right").tolist()
    for row, first, end in zip(quantile_rows, *ties, strict=True):
        starts.add(first if first and (row - first <= end - row or end == n_rows) else end)
    edges = filter(math.isfinite, (_round_bin_edge(ordered, start) for start in starts - {n_rows}))
    return tuple(sorted({c if column.kind is Kind.FLOAT else float(math.ceil(c)) for c in edges}))


def _round_bin_edge(ordered: Floats, start: int) -> float:
    """The cut before `start`, in as few digits as move it by no more than 1% of the rows."""
    slack, last, at = len(ordered) // 100, len(ordered) - 1, ordered.item
    low, high = at(max(start - 1 - slack, 0)), at(min(start + slack, last))
    middle = at(start - 1) / 2 + at(start) / 2
    for digits in range(1, 18):
        if low < (edge := float(f"{middle:.{digits}g}")) <= high:
            return edge
    return float(at(start))
