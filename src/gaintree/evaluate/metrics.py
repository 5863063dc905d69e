"""The metrics themselves, on plain arrays. One that the rows do not define is NaN.

Each `estimate_*` function also gives every row's influence on the metric: to first order, the
metric varies from sample to sample as the weighted mean of those does. That gives its interval.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.model.evaluation import PERCENTAGES
from gaintree.objectives.squared_error import compute_weighted_mean
from gaintree.schema import WeightKind

Z_95 = 1.959964
_PROPORTIONS = (*PERCENTAGES, "auc", "concordance")
_BY_CLASS = ("balanced_accuracy", "auc", "ks")  # each class counts alike, however few its rows


class Estimate(NamedTuple):
    value: float
    influence: Floats  # of each row


class Sample(NamedTuple):
    """How many independent observations the scored rows are."""

    weights: Floats
    clusters: Ints | None  # rows with the same number are one observation
    weight_kind: WeightKind

    def take(self, rows: Array) -> Sample:
        clusters = None if self.clusters is None else self.clusters[rows]
        return Sample(self.weights[rows], clusters, self.weight_kind)

    def compute_standard_error(self, values: Floats) -> float:
        """Return the standard error of the weighted mean of `values`."""
        scale = float(np.abs(values).max()) or 1.0  # dividing by it keeps the squares in range
        return scale * compute_standard_error(
            values / scale, self.weights, self.clusters, self.weight_kind
        )

    def count_observations(self, rows: Array | slice = slice(None)) -> float:
        """Return Kish's effective number of rows, or of clusters."""
        weights = self.weights[rows]
        if self.clusters is not None:
            weights = np.bincount(np.unique(self.clusters[rows], return_inverse=True)[1], weights)
        elif self.weight_kind == "frequency":
            return float(weights.sum())
        fractions = weights / weights.sum()
        return float(1 / (fractions @ fractions))


def compute_t_quantile(degrees_of_freedom: float) -> float:
    """Return Student's 97.5% point by Fisher's expansion, which spares the import of SciPy."""
    z, inverse = Z_95, 1 / max(degrees_of_freedom, 1)
    first = (z**3 + z) / 4
    second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + inverse * (first + inverse * (second + inverse * third))


def compute_interval(
    name: str, estimate: Estimate, sample: Sample, actual: Array
) -> tuple[float, float]:
    """Return the 95% interval of the metric `name`."""
    value, error = estimate.value, sample.compute_standard_error(estimate.influence)
    if not (math.isfinite(value) and math.isfinite(error)):
        return math.nan, math.nan
    size = sample.count_observations()
    if name in _BY_CLASS and (is_minority := actual != np.bincount(actual).argmax()).any():
        size = min(size, 2 * sample.count_observations(is_minority))
    quantile = compute_t_quantile(size - 1)
    if name in _PROPORTIONS:  # Wilson's, for the number of trials that has this standard error
        n_trials = value * (1 - value) / error**2 if 0 < value < 1 and error else size
        penalty = quantile**2 / n_trials
        half_width = math.sqrt(penalty * max(value * (1 - value), 0) + penalty**2 / 4)
        low, high = ((value + penalty / 2 + sign * half_width) / (1 + penalty) for sign in (-1, 1))
        return min(max(low, 0.0), value), max(min(high, 1.0), value)
    if name == "ks":
        return max(value - quantile * error, 0.0), min(value + quantile * error, 1.0)
    # A mean loss is positive and skewed, so its interval is symmetric in the logarithm.
    loss = 1 - value if name == "r2" else value
    factor = math.exp(min(quantile * error / loss, 50)) if loss > 0 else 1.0
    return (
        (1 - loss * factor, 1 - loss / factor) if name == "r2" else (loss / factor, loss * factor)
    )


def estimate_mean(values: Floats, weights: Floats) -> Estimate:
    value = compute_weighted_mean(values, weights)
    return Estimate(value, values - value)


def estimate_accuracy(actual: Ints, predicted: Ints, weights: Floats) -> Estimate:
    is_correct = actual == predicted
    value = float(np.average(is_correct, weights=weights))
    return Estimate(value, is_correct - value)


def estimate_balanced_accuracy(actual: Ints, predicted: Ints, weights: Floats) -> Estimate:
    """Estimate the mean recall of the classes that occur."""
    totals, is_correct = np.bincount(actual, weights), actual == predicted
    occurs = totals > 0
    recalls = np.bincount(actual, weights * is_correct) / np.where(occurs, totals, 1)
    influence = (is_correct - recalls[actual]) * (totals.sum() / totals[actual]) / occurs.sum()
    return Estimate(float(recalls[occurs].mean()), influence)


def estimate_auc(values: Floats, nodes: Ints, actual: Ints, weights: Floats) -> Estimate:
    """Estimate the AUC of each class against the rest, averaged, with DeLong's placement values.

    A row's class probabilities are its row of `values`, whose index is in `nodes`.
    """
    totals = np.bincount(nodes, weights, len(values))
    members = np.split(np.argsort(actual, kind="stable"), np.cumsum(np.bincount(actual))[:-1])
    areas, as_negative, influence = [], np.zeros(len(values)), np.zeros(len(actual))
    for label, rows in enumerate(members[: values.shape[1]]):
        if len(rows) in (0, len(actual)):
            continue
        positives = np.bincount(nodes[rows], weights[rows], len(values)).astype(np.float64)
        negatives = np.maximum(totals - positives, 0)
        if not negatives.any():
            continue
        ranks = np.unique(values[:, label], return_inverse=True)[1]
        negatives_below, positives_below = (
            _compute_placements(ranks, w) for w in (negatives, positives)
        )
        area = float(positives @ negatives_below / positives.sum())
        negative_terms = (1 - positives_below - area) * (totals.sum() / negatives.sum())
        positive_terms = (negatives_below - area) * (totals.sum() / positives.sum())
        as_negative += negative_terms
        influence[rows] += (positive_terms - negative_terms)[nodes[rows]]
        areas.append(area)
    if not areas:
        return Estimate(math.nan, influence)
    return Estimate(float(np.mean(areas)), (influence + as_negative[nodes]) / len(areas))


def _compute_placements(ranks: Ints, weights: Floats) -> Floats:
    """Return for each item the share of the weight that ranks below it, a tie counting half."""
    fractions = np.bincount(ranks, weights) / weights.sum()
    return np.asarray((np.cumsum(fractions) - fractions / 2)[ranks])


def estimate_ks(scores: Floats, nodes: Ints, actual: Ints, weights: Floats) -> Estimate:
    """Estimate the Kolmogorov-Smirnov distance between the scores of classes 0 and 1."""
    by_class = [
        np.bincount(nodes, weights * (actual == k), len(scores)).astype(np.float64) for k in (0, 1)
    ]
    influence = np.zeros(len(actual))
    if not all(class_weights.any() for class_weights in by_class):
        return Estimate(math.nan, influence)
    cumulative = np.cumsum(_compute_score_distributions(scores, *by_class), axis=1)
    widest = np.abs(cumulative[0] - cumulative[1]).argmax()
    is_below = (scores <= np.unique(scores)[widest])[nodes]
    for label, sign in enumerate((1, -1)):
        scale = sign * weights.sum() / by_class[label].sum()
        influence += (actual == label) * (is_below - cumulative[label, widest]) * scale
    return Estimate(float(abs(cumulative[0, widest] - cumulative[1, widest])), influence)


def compute_confusion_matrix(
    actual: Ints, predicted: Ints, weights: Floats, n_classes: int
) -> Floats:
    """The weight in each cell, with a row per actual class and a column per predicted class."""
    cells = np.bincount(actual.astype(np.int64) * n_classes + predicted, weights, n_classes**2)
    return cells.reshape(n_classes, n_classes).astype(np.float64)


def compute_auc(scores: Floats, positives: Floats, negatives: Floats) -> float:
    """The chance that a positive row scores above a negative one, a tie counting half.

    Rows come in groups, such as leaves: each has a score, and a weight of either kind of row.
    """
    if not (positives.any() and negatives.any()):
        return math.nan
    positive_fractions, negative_fractions = _compute_score_distributions(
        scores, positives, negatives
    )
    return float(positive_fractions @ (np.cumsum(negative_fractions) - negative_fractions / 2))


def compute_ks(scores: Floats, positives: Floats, negatives: Floats) -> float:
    """Return the Kolmogorov-Smirnov distance between the scores of positives and negatives."""
    if not (positives.any() and negatives.any()):
        return math.nan
    positive_fractions, negative_fractions = _compute_score_distributions(
        scores, positives, negatives
    )
    return float(np.abs(np.cumsum(positive_fractions - negative_fractions)).max())


def _compute_score_distributions(scores: Floats, *kinds: Floats) -> list[Floats]:
    _, rank = np.unique(scores, return_inverse=True)
    return [np.bincount(rank, weights) / weights.sum() for weights in kinds]


def compute_rmse(actual: Floats, predicted: Floats, weights: Floats) -> float:
    errors = actual - predicted
    largest = float(np.abs(errors).max()) or 1.0  # dividing by it keeps the squares in range
    return largest * math.sqrt(np.average((errors / largest) ** 2, weights=weights))


def estimate_rmse(actual: Floats, predicted: Floats, weights: Floats) -> Estimate:
    value = compute_rmse(actual, predicted, weights)
    return Estimate(value, value * (((actual - predicted) / (value or 1)) ** 2 - 1) / 2)


def estimate_mae(actual: Floats, predicted: Floats, weights: Floats) -> Estimate:
    return estimate_mean(np.abs(actual - predicted), weights)


def estimate_r2(actual: Floats, predicted: Floats, weights: Floats) -> Estimate:
    """Estimate the share of the variance that the predictions explain."""
    centre = compute_weighted_mean(actual, weights)
    std = compute_rmse(actual, np.full_like(actual, centre), weights)
    if not std:
        return Estimate(math.nan, np.zeros(len(actual)))
    ratio = compute_rmse(actual, predicted, weights) / std
    with np.errstate(over="ignore", invalid="ignore"):
        influence = (ratio * (actual - centre) / std) ** 2 - ((actual - predicted) / std) ** 2
    return Estimate(1 - ratio * ratio, np.nan_to_num(influence))


def compute_standard_error(
    values: Floats, weights: Floats, groups: Ints | None = None, weight_kind: WeightKind = "auto"
) -> float:
    """That of the weighted mean, taking each row, or each group, as an independent observation.

    A row with a frequency weight is that many observations.
    """
    deviations = values - compute_weighted_mean(values, weights)
    parts = deviations * (weights / weights.sum())
    if weight_kind == "frequency" and groups is None:
        freedom = weights.sum() - 1
        return math.sqrt(parts @ deviations / freedom) if freedom > 0 else math.inf
    if groups is not None:
        parts = np.bincount(np.unique(groups, return_inverse=True)[1], parts)
    return (
        math.sqrt(np.sum(parts**2) * len(parts) / (len(parts) - 1)) if len(parts) > 1 else math.inf
    )


ESTIMATORS: dict[str, Callable[[Array, Array, Floats], Estimate]] = {
    "accuracy": estimate_accuracy,
    "balanced_accuracy": estimate_balanced_accuracy,
    "rmse": estimate_rmse,
    "mae": estimate_mae,
    "r2": estimate_r2,
}
