"""Synthetic rows: each is a real row, with some of its cells from a similar real row."""

from dataclasses import dataclass

import numpy as np

from gaintree._jit.decorators import kernel
from gaintree._util.typing import Array, Bools, Ints
from gaintree.learners.distill.boosting import MISSING_BIN
from gaintree.table import Table


@kernel
def find_nearest(positions: Array, is_category: Bools, candidates: Ints, nearest: Ints) -> None:
    """Find each synthetic row's nearest candidate. Unequal categories are 0.5 apart."""
    for i in range(len(candidates)):
        row, min_distance = i % len(positions), np.inf
        nearest[i] = row
        for other in candidates[i]:
            distance = 0.0
            for j in range(len(is_category)):
                difference = abs(positions[row, j] - positions[other, j])
                distance += min(difference, 0.5) if is_category[j] else difference
            if other != row and distance < min_distance:
                nearest[i], min_distance = other, distance


SWAP_PROBABILITY = 0.28  # the share of a synthetic row's cells that come from the other row
N_CANDIDATES = 8  # that row is the nearest of so many, so that columns stay correlated
TARGET_ROWS = 24_000  # real and synthetic together, within the limits below
MIN_COPIES, MAX_COPIES = 2, 100
MAX_ROWS = 200_000
MAX_CELLS = 2**23  # of the rows, or of their class probabilities


@dataclass(frozen=True)
class MixedRows:
    """Real rows and then synthetic ones, as indices into a table, so that any dtype works."""

    first: Ints
    second: Ints
    is_swapped: Bools  # by column and row
    n_labelled: int = 0  # the first so many are real training rows, whose labels may be used

    @classmethod
    def sample_rows(
        cls,
        table: Table,
        bins: Array,
        rows: Ints,
        generator: np.random.Generator,
        row_multiplier: int = 1,
    ) -> MixedRows:
        """Draw `row_multiplier` times the usual number. Similar rows are found by their `bins`."""
        n_columns = len(table.schema.columns)
        max_row_count = min(
            MAX_ROWS, max(MAX_CELLS // max(n_columns, table.schema.target.width), 1000)
        )
        if len(rows) > max_row_count:
            rows = np.sort(generator.choice(rows, max_row_count, replace=False))
        n_copies = min(max(round(TARGET_ROWS / len(rows)), MIN_COPIES), MAX_COPIES)
        first = np.tile(rows, min(row_multiplier * n_copies, max_row_count // len(rows)))
        is_swapped = generator.random((n_columns, len(first)), np.float32) < SWAP_PROBABILITY
        is_swapped[:, : len(rows)] = False
        is_category = np.array([column.is_unordered for column in table.schema.columns])
        candidates = generator.integers(len(rows), size=(len(first), N_CANDIDATES))
        nearest = np.empty(len(first), np.int64)
        find_nearest(
            _compute_coordinates(bins[:, rows], is_category), is_category, candidates, nearest
        )
        return cls(first, rows[nearest], is_swapped, len(rows))

    @classmethod
    def from_real_rows(cls, table: Table, rows: Ints) -> MixedRows:
        """Wrap real rows that are to be predicted without their labels."""
        return cls(rows, rows, np.zeros((len(table.schema.columns), len(rows)), bool))

    def get_source_rows(self, feature: int) -> Ints:
        """Return the row that each cell of a column comes from."""
        return np.where(self.is_swapped[feature], self.second, self.first)

    def build_table(self, table: Table) -> Table:
        """Return the rows themselves, with the targets and weights of their first rows."""
        columns = {
            j: table.column(j).take(self.get_source_rows(j)) for j in range(len(self.is_swapped))
        }
        weights = table.weights
        if weights is not None:  # relative, so that no sum overflows
            weights = np.maximum(weights[self.first] / weights.max(), np.finfo(np.float64).tiny)
        y = table.y[self.first]
        return Table(schema=table.schema, n_rows=len(y), columns=columns, y=y, weights=weights)


def _compute_coordinates(bins: Array, is_category: Bools) -> Array:
    """A row of numbers for each row. Ordered columns span 0 to 1, and missing values are at 1."""
    last = np.where(bins == MISSING_BIN, 0, bins).max(axis=1, keepdims=True)
    scaled = np.minimum(bins / np.maximum(last, 1).astype(np.float32), 1)
    return np.ascontiguousarray(np.where(is_category[:, None], bins, scaled).T)
