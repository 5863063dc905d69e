"""The two kinds of teacher: boosted trees of our own, and a model that the user has fitted."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaintree._util.threads import map_in_threads
from gaintree._util.typing import Array, Floats, Ints
from gaintree.errors import SettingError
from gaintree.learners.distill.boosting import Booster
from gaintree.learners.distill.synthetic import MixedRows
from gaintree.prune.folds import Fold, make_holdout
from gaintree.table import Table

# Gives the class probabilities, or the number, for each row.
type Teacher = Callable[[MixedRows], Floats]

# Few rows stop a booster at a chance point, so a small table's folds each average several.
MAX_BOOSTERS, ENOUGH_ROWS = 3, 6000
LABEL_WEIGHT = (
    0.5  # of a training row's target, so that exceptions which boosting missed still show
)
EARLY_STOPPING_FRACTION = 0.15  # of a fold's training rows, set aside to stop the boosting
MAX_ROWS, MAX_PREDICTIONS = (
    100_000,
    2**21,
)  # that a booster learns from; predictions are rows × classes


def fit_boosted_teachers(
    table: Table,
    bins: Array,
    folds: list[Fold],
    generator: np.random.Generator,
    n_threads: int,
    seconds: float,
) -> list[Teacher]:
    """Fit a teacher on each fold's training rows. The last one returned is their average."""
    max_row_count = min(MAX_ROWS, MAX_PREDICTIONS // table.schema.target.width)
    n_per_fold = min(max(ENOUGH_ROWS // table.n_rows, 1), MAX_BOOSTERS)
    repeated = [fold for fold in folds for _ in range(n_per_fold)]
    seconds_per_booster = seconds / -(-len(repeated) // n_threads)

    def fit_booster(job: tuple[Fold, np.random.Generator]) -> Booster:
        (rows, _), fold_generator = job
        deadline = time.monotonic() + seconds_per_booster
        rows = (
            np.sort(fold_generator.choice(rows, max_row_count, replace=False))
            if len(rows) > max_row_count
            else rows
        )
        part = table.take(rows)
        booster = Booster(
            part,
            bins.take(rows, axis=1),
            *make_holdout(part, EARLY_STOPPING_FRACTION, fold_generator),
            fold_generator,
        )
        return booster.fit(lambda: time.monotonic() > deadline)

    def make_ensemble(boosters: list[Booster]) -> Teacher:
        def predict_ensemble(rows: MixedRows) -> Floats:
            row_bins = np.array([column[rows.get_source_rows(j)] for j, column in enumerate(bins)])
            member_predictions = map_in_threads(
                lambda booster: booster.predict_values(row_bins), boosters, n_threads
            )
            mean = np.asarray(sum(part / len(member_predictions) for part in member_predictions))
            y, target = table.y[rows.first[: rows.n_labelled], None], table.schema.target
            labels = y if target.is_regression else y == np.arange(target.width)
            mean[: len(y)] = (1 - LABEL_WEIGHT) * mean[: len(y)] + LABEL_WEIGHT * labels
            return mean

        return predict_ensemble

    boosters = map_in_threads(
        fit_booster, zip(repeated, generator.spawn(len(repeated)), strict=True), n_threads
    )
    by_fold = [
        boosters[first : first + n_per_fold] for first in range(0, len(boosters), n_per_fold)
    ]
    return [*map(make_ensemble, by_fold), make_ensemble(boosters)]


@dataclass(frozen=True)
class UserTeacher:
    """A fitted model, which is asked about rows in the same form as the `X` that it came with."""

    model: Any
    X: Any
    table: Table

    def predict(self, rows: MixedRows) -> Floats:
        target, X = self.table.schema.target, self._format_like_input(rows)
        method = "predict" if target.is_regression else "predict_proba"
        try:
            predictions = np.asarray(getattr(self.model, method)(X), np.float64)
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise SettingError(
                f"teacher must be a fitted model whose {method} takes X, but it failed: {error} "
                "If the estimator is cloned, wrap the teacher in scikit-learn's FrozenEstimator."
            ) from error
        predictions = predictions.reshape(len(rows.first), -1)
        classes = np.asarray(getattr(self.model, "classes_", target.classes)).tolist()
        if sorted(map(str, classes)) != sorted(map(str, target.classes)):
            raise SettingError(
                f"teacher has the classes {classes}, and y has {list(target.classes)}."
            )
        if predictions.shape[1] != target.width or not np.isfinite(predictions).all():
            raise SettingError(
                f"teacher's {method} must give {target.width} finite number(s) a row."
            )
        if target.is_regression:
            return predictions
        predictions = predictions[
            :, [list(map(str, classes)).index(str(c)) for c in target.classes]
        ]
        return np.asarray(predictions / predictions.sum(axis=1, keepdims=True))

    def _format_like_input(self, rows: MixedRows) -> Any:
        X, present = self.X, self.table.present

        def get_source_rows(feature: int) -> Ints:
            source_rows = rows.get_source_rows(feature)
            return source_rows if present is None else np.flatnonzero(present)[source_rows]

        if hasattr(X, "iloc"):
            named = enumerate(X.items())
            return type(X)(
                {n: c.iloc[get_source_rows(j)].reset_index(drop=True) for j, (n, c) in named}
            )
        if hasattr(X, "get_columns"):
            return type(X)(
                [column.gather(get_source_rows(j)) for j, column in enumerate(X.get_columns())]
            )
        if not isinstance(X, np.ndarray):
            raise SettingError("With a teacher, X must be a pandas or Polars frame, or an array.")
        return np.column_stack([X[get_source_rows(j), j] for j in range(X.shape[1])])
