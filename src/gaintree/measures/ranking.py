"""Every column's gain, side by side."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from gaintree._util.forks import check_polars_usable
from gaintree._util.typing import TableLike
from gaintree.measures.inputs import discretize_column, read_columns
from gaintree.measures.thresholds import score_thresholds
from gaintree.objectives import get_objective
from gaintree.objectives.base import compute_impurity_decrease
from gaintree.objectives.classification import Entropy
from gaintree.table import Table


class _FeatureScore(NamedTuple):
    gain: float
    explained: float
    split_information: float
    threshold: float | None = None
    test: str | None = None


def rank_features(
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    criterion: str = "auto",
    categorical_features: Sequence[str | int] | Literal["auto"] = "auto",
) -> pl.DataFrame:
    """Rank the columns of `X` by gain, highest first. Equal gains keep the columns' order.

    An ordered column is scored by its best threshold, as in `best_split`. A categorical column has
    a branch per value and one for missing values, as in `information_gain`.

    Parameters
    ----------
    X : data frame or array-like of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,)
        Class labels or regression targets.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    criterion : str, default="auto"
        A `criterion` of `TreeClassifier` or `TreeRegressor`: "entropy", "gini", "squared_error",
        "poisson" or "absolute_error". "auto" is entropy, in bits, unless `y` holds fractions.
    categorical_features : list of str or int, default="auto"
        Columns to read as categories, whatever their type.

    Returns
    -------
    polars.DataFrame
        `feature`, `gain`, `split_information`, `gain_ratio` (null unless the criterion is
        entropy), `explained` (the gain as a fraction of the impurity of `y`), `threshold` (of a
        numeric column) and `test` (as text).
    """
    return rank_columns(*read_columns(X, y, sample_weight, criterion, categorical_features))


def rank_columns(table: Table, criterion: str) -> pl.DataFrame:
    """`rank_features` for a table that is already typed."""
    check_polars_usable()
    scores = [
        (_score_categories if column.is_category else _score_best_threshold)(
            table, feature, criterion
        )
        for feature, column in enumerate(table.schema.columns)
    ]
    types = dict.fromkeys(_FeatureScore._fields, pl.Float64) | {"test": pl.String}
    ratio = (pl.col("gain") / pl.col("split_information")).fill_nan(0)
    return (
        pl.DataFrame(scores, schema=types, orient="row")
        .select(
            pl.Series("feature", table.schema.names),
            "gain",
            "split_information",
            pl.when(get_objective(criterion).is_in_bits).then(ratio).alias("gain_ratio"),
            "explained",
            "threshold",
            "test",
        )
        .sort(pl.col("explained").round(12), descending=True, maintain_order=True)
    )


def _score_categories(table: Table, feature: int, criterion: str) -> _FeatureScore:
    codes = discretize_column(table.schema.columns[feature], table.column(feature)).codes
    objective = get_objective(criterion)
    y, unit = objective.rescale_targets(table.y)
    weights = table.row_weights / table.row_weights.max()
    totals = np.bincount(codes, weights)
    before = objective.compute_impurity(y, weights)
    after = np.average(objective.compute_group_impurities(codes, y, weights), weights=totals)
    gain = float(compute_impurity_decrease(before, after))
    test = f"each of its {len(totals):,} values" if len(totals) > 1 else None
    return _FeatureScore(
        gain * unit * unit,
        gain / (before or 1),
        float(Entropy.compute_count_impurities(totals)),
        None,
        test,
    )


def _score_best_threshold(table: Table, feature: int, criterion: str) -> _FeatureScore:
    thresholds = score_thresholds(table, feature, criterion)
    index, best = thresholds.best, thresholds.make_best_split()
    if index is None:
        return _FeatureScore(0.0, 0.0, 0.0)
    split = float(
        Entropy.compute_count_impurities(
            np.array([thresholds.below.fraction[index], thresholds.above.fraction[index]])
        )
    )
    explained = float(thresholds.gain[index]) / (thresholds.impurity or 1)
    threshold = best.threshold if thresholds.column.is_number else None
    return _FeatureScore(best.gain, explained, split, threshold, best.test)
