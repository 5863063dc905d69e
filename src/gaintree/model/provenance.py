"""Sketches by which a model recognises the rows that it learned from, without keeping them.

A sketch samples the rows whose hash is below a limit, so the same row is sampled in any table and
in any order. Of each sampled row it keeps a 16-bit fingerprint, which many other rows share.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
import numpy as np

from gaintree._util.typing import Array, Ints
from gaintree.schema import Column, Kind
from gaintree.table import Table, Values
from gaintree.table.groups import find_duplicate_rows
from gaintree.table.hashing import hash_rows, to_unit_interval
from gaintree.table.leaks import draw_sample_rows
from gaintree.table.table import FoldKey, TypedColumn
from gaintree.table.targets import count_distinct
from gaintree.tree import Tree

# "unverified": no sketch can tell, since it sampled too few of the rows or lacks its columns.
type Overlap = Literal["training", "mixed", "unverified", "hold-out"]

MAX_SAMPLED_ROWS = 4096
MAX_COLUMNS = 4  # tested ones; a second sketch adds as many others
MAX_COINCIDENCE = 0.05  # of the rows; above it, the tested columns do not tell rows apart
CARDINALITY_SAMPLE = 1000
FINGERPRINT_VALUES = 2**16
MIN_SURPRISE = math.log(1000)  # minus the log of the chance that new rows would match as often
MIN_TRAINING_FRACTION = 0.95
MAX_COUNT_DISTANCE = 0.1  # of the same table, as a share of what another sample would give

_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Sketch(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A sample of a table's distinct rows, or of its groups."""

    columns: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]  # hashed, after the target
    sampling_rate: _Fraction
    coincidence: _Fraction  # the chance that a new row equals some training row in these columns
    fingerprints: bytes  # sorted little-endian uint16
    counts: bytes = b""  # the rows with each, in 1, 2 or 4 bytes; empty if all are 1

    def count_matches(self, hashes: Array) -> tuple[int, int]:
        """Return how many distinct `hashes` are sampled, and how many of those match."""
        sampled = np.unique(hashes[to_unit_interval(hashes) < self.sampling_rate])
        fingerprints = np.frombuffer(self.fingerprints, "<u2")
        return len(sampled), int(np.isin(sampled.astype(np.uint16), fingerprints).sum())

    def is_same_table(self, hashes: Array) -> bool:
        """Return whether the rows are those of the sketch, but for a few added or removed."""
        sampled = hashes[to_unit_interval(hashes) < self.sampling_rate].astype(np.uint16)
        width = 2 * len(self.counts) // max(len(self.fingerprints), 1)
        counts = np.frombuffer(self.counts, f"<u{width}") if width else 1.0
        expected = np.zeros(FINGERPRINT_VALUES)
        np.add.at(expected, np.frombuffer(self.fingerprints, "<u2"), counts)
        distance = np.abs(np.bincount(sampled, minlength=FINGERPRINT_VALUES) - expected).sum()
        return bool(distance <= MAX_COUNT_DISTANCE * np.sqrt(expected).sum())

    def classify_overlap(self, hashes: Array) -> Overlap:
        """Test whether more of the rows are in the sketch than new rows would be by chance."""
        n_sampled, n_matches = self.count_matches(hashes)
        collision = len(self.fingerprints) / 2 / FINGERPRINT_VALUES
        match_probability = 1 - (1 - self.coincidence) * (1 - collision)
        if _compute_surprise(n_matches, n_sampled, match_probability) >= MIN_SURPRISE:
            is_all = n_sampled - n_matches <= (1 - MIN_TRAINING_FRACTION) * n_sampled * (
                1 - match_probability
            )
            return "training" if is_all else "mixed"
        if self.is_same_table(hashes):
            return "training"
        # Where most new rows would coincide too, the tree can have memorised nothing about these.
        return "unverified" if n_matches == n_sampled and match_probability < 0.5 else "hold-out"


class TableRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table that a tree learned from. One without sketches is a table that is not known."""

    sketches: tuple[Sketch, ...] = ()  # the most discriminating first
    groups: Sketch | None = None
    chose_splits: bool = True  # otherwise it gave only the counts and predictions of a refit

    def hash_table(self, table: Table) -> tuple[Sketch, Array] | None:
        """Return the best sketch whose columns were read, and the table's hashes for it."""
        for sketch in self.sketches:
            if all(map(table.has_column, sketch.columns)):
                return sketch, _hash_table(table, sketch.columns)
        return None


def record_table(
    tree: Tree, table: Table, n_threads: int = 1, *, chose_splits: bool = True
) -> TableRecord:
    """Sketch the rows that `tree` learned from."""
    sample = table.take(draw_sample_rows(table.n_rows, CARDINALITY_SAMPLE))
    nearest_root = dict.fromkeys(feature for feature in tree.feature[:100].tolist() if feature >= 0)
    tested = _select_columns(sample, nearest_root)
    sketches = [_sketch_rows(table, tested, n_threads)]
    if sketches[0].coincidence > MAX_COINCIDENCE:
        first_features = range(min(len(table.schema.columns), 100))
        others = _select_columns(sample, (j for j in first_features if j not in tested))
        if others:
            sketches.insert(0, _sketch_rows(table, (*tested, *others), n_threads))
        if sketches[0].coincidence > MAX_COINCIDENCE and _has_copies(table):
            # Copies are identical by origin and not by chance, so new rows will not match them.
            sketches[0] = msgspec.structs.replace(sketches[0], coincidence=0.0)
    return TableRecord(tuple(sketches), chose_splits=chose_splits)


def with_groups(record: TableRecord, groups: FoldKey | None) -> TableRecord:
    """Return the record with a sketch of the table's groups, if it has any."""
    if groups is None:
        return record
    sketch = _make_sketch(np.unique(_hash_groups(groups)), ())
    return msgspec.structs.replace(record, groups=sketch)


def classify_rows(records: Iterable[TableRecord], table: Table) -> Overlap:
    """Tell whether the rows of `table` are among those of the recorded tables."""
    overlaps = set()
    for record in records:
        hashed = record.hash_table(table)
        overlaps.add(hashed[0].classify_overlap(hashed[1]) if hashed else "unverified")
    order: tuple[Overlap, ...] = ("training", "mixed", "unverified")
    return next((overlap for overlap in order if overlap in overlaps), "hold-out")


def has_known_groups(records: Iterable[TableRecord], groups: FoldKey | None) -> bool:
    """Return whether some of these groups had rows in a recorded table."""
    return groups is not None and any(
        record.groups.classify_overlap(np.unique(_hash_groups(groups))) in ("training", "mixed")
        for record in records
        if record.groups
    )


def list_hashed_features(records: Iterable[TableRecord]) -> list[int]:
    """Return the indices of the columns that the sketches use."""
    return sorted({j for record in records for sketch in record.sketches for j in sketch.columns})


def _select_columns(sample: Table, features: Iterable[int]) -> tuple[int, ...]:
    """Return the features with the most distinct values."""
    cardinalities = {
        feature: count_distinct(sample.column(feature).data)
        for feature in features
        if sample.has_column(feature) and not sample.schema.columns[feature].is_excluded
    }
    return tuple(sorted(cardinalities, key=lambda feature: -cardinalities[feature])[:MAX_COLUMNS])


def _has_copies(table: Table) -> bool:
    return all(map(table.has_column, range(len(table.schema.columns)))) and bool(
        find_duplicate_rows(table)
    )


def _hash_table(table: Table, features: Iterable[int], n_threads: int = 1) -> Array:
    target = TypedColumn(Column("", Kind.FLOAT), Values(table.y.astype(np.float64)))
    return hash_rows([target, *map(table.get_typed, features)], table.n_rows, n_threads=n_threads)


def _hash_groups(groups: FoldKey) -> Array:
    values = groups.values[~np.isnan(groups.values)]
    return hash_rows([TypedColumn(Column("", Kind.INTEGER), Values(values * 2.0**53))], len(values))


def _sketch_rows(table: Table, features: tuple[int, ...], n_threads: int) -> Sketch:
    return _make_sketch(_hash_table(table, features, n_threads), features)


def _make_sketch(hashes: Array, features: tuple[int, ...]) -> Sketch:
    n_rows = len(hashes)
    rate = min(MAX_SAMPLED_ROWS / max(n_rows, 1), 1.0)
    distinct, counts = _sample_distinct(hashes, rate)
    if rate < 1 and len(distinct) < MAX_SAMPLED_ROWS / 2:  # rows repeat, so more of them fit
        distinct, counts = np.unique(hashes, return_counts=True)
        rate = min(MAX_SAMPLED_ROWS / len(distinct), 1.0)
        is_sampled = to_unit_interval(distinct) < rate
        distinct, counts = distinct[is_sampled], counts[is_sampled]
    # Good and Turing: a new row is unseen about as often as a training row is unique.
    n_repeated = int(counts[counts > 1].sum())
    coincidence = (n_repeated + 4 * math.sqrt(n_repeated)) / max(int(counts.sum()), 1)
    fingerprints = distinct.astype("<u2")
    order = np.argsort(fingerprints, kind="stable")
    return Sketch(
        columns=features,
        sampling_rate=rate,
        coincidence=round(min(float(coincidence), 1.0), 4),
        fingerprints=fingerprints[order].tobytes(),
        counts=counts[order].astype(f"<u{np.min_scalar_type(counts.max()).itemsize}").tobytes()
        if n_repeated
        else b"",
    )


def _sample_distinct(hashes: Array, rate: float) -> tuple[Array, Ints]:
    # The same rows as `to_unit_interval(hashes) < rate`, without converting every hash.
    max_hash = np.uint64((math.ceil(rate * 2**53) << 11) - 1)
    return np.unique(hashes[hashes <= max_hash], return_counts=True)


def _compute_surprise(n_matches: int, n_sampled: int, match_probability: float) -> float:
    """Return Chernoff's lower bound on minus the log of the binomial tail probability."""
    if n_matches <= match_probability * n_sampled:
        return 0.0
    match_probability = max(match_probability, 1 / FINGERPRINT_VALUES)
    n_others = n_sampled - n_matches
    surprise = n_matches * math.log(n_matches / n_sampled / match_probability)
    if n_others:
        surprise += n_others * math.log(n_others / n_sampled / (1 - match_probability))
    return surprise
