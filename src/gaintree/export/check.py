"""Compare the results of running an export with the tree's predictions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaintree._util.typing import Array, Ints
from gaintree.errors import ExportError
from gaintree.table import conform_rows
from gaintree.tree import Tree, predict

TOLERANCE = 1e-9  # for probabilities, and relative for a predicted number


class ExportResult(NamedTuple):
    """The outputs of an export for a batch of rows."""

    prediction: Sequence[Any]
    leaf: Sequence[int]
    probabilities: Array  # a column per class; none for regression

    @classmethod
    def from_records(cls, records: Sequence[Sequence[Any]], tree: Tree) -> ExportResult:
        """Build a result from records that end with the prediction, leaf and probabilities."""
        n_classes = len(tree.schema.target.classes)
        outputs = np.array([record[-2 - n_classes :] for record in records], dtype=object)
        outputs = outputs.reshape(len(records), 2 + n_classes)
        return cls(
            outputs[:, 0].tolist(), outputs[:, 1].tolist(), outputs[:, 2:].astype(np.float64)
        )


type Runner = Callable[[pl.DataFrame], ExportResult]


def find_differing_rows(tree: Tree, frame: pl.DataFrame, result: ExportResult) -> Ints:
    """Return the indices of rows whose prediction, leaf or probability is not the tree's."""
    rows = conform_rows(frame, tree.schema, tree.features_used)
    if len(result.leaf) != rows.n_rows:
        raise ExportError(f"The export gave {len(result.leaf):,} results for {len(frame):,} rows.")
    is_equal = np.array(result.leaf, dtype=object) == predict.apply(tree, rows)
    expected = predict.predict(tree, rows)
    if tree.schema.target.is_regression:
        actual = np.array(result.prediction, dtype=np.float64)
        return np.flatnonzero(~(is_equal & np.isclose(actual, expected, rtol=TOLERANCE, atol=0)))
    is_equal &= np.array(result.prediction, dtype=object) == expected.astype(object)
    distances = np.abs(result.probabilities - predict.predict_values(tree, rows))
    return np.flatnonzero(~(is_equal & (distances <= TOLERANCE).all(axis=1)))


def format_temporal_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert dates and times to ISO text, which SQLite stores and which keeps nanoseconds."""
    return frame.with_columns(pl.selectors.temporal().dt.to_string("iso"))
