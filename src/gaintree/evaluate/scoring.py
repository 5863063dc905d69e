"""Scoring a tree on a table, with a 95% interval for each metric.

The tables here carry the rows' own weights only. Class weights and costs enter one metric, which
comes first; the others describe the rows as they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.evaluate import metrics
from gaintree.evaluate.loss import Loss
from gaintree.evaluate.metrics import Estimate, Sample
from gaintree.evaluate.survival import estimate_survival_metrics
from gaintree.learners.training_rows import find_overlap
from gaintree.model import Model
from gaintree.model.evaluation import Basis, ClassScore, Evaluation, Metric, Standing
from gaintree.model.provenance import has_known_groups
from gaintree.objectives import get_default_objective
from gaintree.objectives.squared_error import compute_weighted_mean
from gaintree.schema import Target
from gaintree.table import Table
from gaintree.table.groups import apply_scheme
from gaintree.tree import Tree
from gaintree.tree.predict import apply, predict_values

MAX_CLASSES_IN_MATRIX = 500
MIN_PROBABILITY = 2.0**-52  # in the log loss, as in scikit-learn; at 0 it would be infinite
N_TIME_BLOCKS = 10  # neighbours in time are not independent, so blocks of them are the observations
DOMINANT_CLASS_FRACTION = 2 / 3  # of one class; above it, accuracy says little about the others


@dataclass(frozen=True)
class Predictions:
    """One tree's predictions beside the actual targets, as numbers or as class indices."""

    actual: Array  # a class that training never saw has the index after the last
    predicted: Array
    weights: Floats
    errors: Floats  # each row's absolute error or, for classes, the root of its Brier score
    clusters: Ints | None  # rows with the same number are not independent
    probability_metrics: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class TableScorer:
    """Scores trees on one table, and labels each score by what `model` learned from."""

    model: Model
    table: Table
    known_basis: Basis | None = None  # if the caller divided the rows itself

    def score(self, tree: Tree) -> Evaluation:
        """Score `tree`, which learned from the same rows as the model."""
        predictions = predict_for_scoring(tree, self.keyed_table)
        return self.qualify(build_evaluation(tree, self.table, [predictions], self.basis))

    def qualify(self, evaluation: Evaluation) -> Evaluation:
        """Add to an evaluation of some of the rows what limits its meaning."""
        lacks_weights = self.model.roles.weight is not None and self.table.roles.weight is None
        evaluation = replace(
            evaluation, lacks_weights=lacks_weights, known_groups=self._known_groups
        )
        if evaluation.standing == "better" and not evaluation.is_independent:
            return replace(evaluation, standing="unclear")
        return evaluation

    @cached_property
    def keyed_table(self) -> Table:
        return apply_scheme(self.table, self.model.validation) or self.table

    @cached_property
    def basis(self) -> Basis:
        return self.known_basis or find_overlap(self.model, self.table)

    @cached_property
    def _known_groups(self) -> str:
        groups = self.keyed_table.groups
        if self.known_basis or not (groups and has_known_groups(self.model.provenance, groups)):
            return ""
        return groups.name or "group"


def score_model(model: Model, table: Table) -> Evaluation:
    """Score a model on labelled rows under its schema."""
    return TableScorer(model, table).score(model.tree)


def predict_for_scoring(tree: Tree, table: Table) -> Predictions:
    """Predict the rows, and compute the metrics that need this tree's own probabilities."""
    target, weights, clusters = tree.schema.target, table.row_weights, _find_clusters(table)
    if target.is_regression:
        predicted = predict_values(tree, table)[:, 0]
        errors = np.abs(table.y - predicted)
        if tree.curves:
            estimates = estimate_survival_metrics(tree, table)
            return Predictions(
                table.y, predicted, table.sample_weights, errors, clusters, estimates
            )
        return Predictions(table.y, predicted, weights, errors, clusters)
    nodes: Ints  # for each row, its row of `values`
    if tree.blends:
        values, nodes = predict_values(tree, table), np.arange(table.n_rows)
    else:
        values, nodes = tree.value, apply(tree, table)
    actual = np.where(table.y < 0, target.width, table.y)
    probabilities = np.where(table.y < 0, 0, values[nodes, table.y])
    squared_norms = np.einsum("ij,ij->i", values, values)[nodes]
    errors = np.sqrt(np.maximum(1 - 2 * probabilities + squared_norms, 0))
    estimates = {"auc": metrics.estimate_auc(values, nodes, actual, weights)}
    if target.width == 2:
        estimates["ks"] = metrics.estimate_ks(values[:, 1], nodes, actual, weights)
    estimates["brier"] = metrics.estimate_mean(errors**2 * _get_brier_scale(target), weights)
    log_losses = -np.log(np.maximum(probabilities, MIN_PROBABILITY))
    estimates["log_loss"] = metrics.estimate_mean(log_losses, weights)
    return Predictions(
        actual, tree.choose_classes(values)[nodes], weights, errors, clusters, estimates
    )


def build_evaluation(
    tree: Tree, table: Table, folds: Sequence[Predictions], basis: Basis
) -> Evaluation:
    """Pool the predictions of `tree`, or of trees that were fitted like it, into its scores."""
    target, loss = tree.schema.target, Loss(tree.schema.target, tree.objective)
    pooled = _pool_predictions(folds)
    sample = Sample(pooled.weights, pooled.clusters, target.weight_kind)
    constant = loss.find_best_constant(pooled.actual, pooled.weights)
    scores = _compute_decision_metrics(loss, constant, folds, pooled, sample)
    details: dict[str, Any] = {"baseline": constant}
    standing = loss.compare_with_constant(pooled.actual, pooled.predicted, constant, sample)
    if target.survival:
        baselines = {"concordance": 0.5, "integrated_brier": 0.0, "baseline_brier": 0.0}
        concordance, brier, baseline = _average_fold_metrics(baselines, folds, pooled, sample)
        scores = [concordance, replace(brier, baseline=baseline.tree)]
        standing, details["baseline"] = _compare_auc(concordance), 1.0
    elif not target.is_regression:
        scores += _compute_probability_metrics(target, folds, pooled, sample)
        if tree.positive is not None:
            scores += _compute_class_rates(tree.positive, constant, folds, pooled, sample)
        details = {
            "baseline": target.classes[int(constant)],
            "positive_class": None if tree.positive is None else target.classes[tree.positive],
            **_score_classes(target, pooled),
        }
        auc = next(metric for metric in scores if metric.name == "auc")
        is_undecided = loss.metric == "accuracy" and standing != "better"
        is_undecided = is_undecided and _has_dominant_class(pooled)
        # A threshold gives up accuracy on purpose.
        if (is_undecided or target.threshold is not None) and not math.isnan(auc.tree):
            standing, details["deciding_metric"] = _compare_auc(auc), "auc"
            details["threshold"] = target.threshold
    return Evaluation(
        basis=basis,
        n_rows=len(pooled.actual),
        n_folds=len(folds) if basis == "cross-validated" else 0,
        weighted=bool((table.sample_weights != 1).any()),
        metrics=tuple(scores),
        standing=standing,
        **details,
    )


def _find_clusters(table: Table) -> Ints | None:
    if table.times:
        ranks = table.times.numbers
        blocks = np.searchsorted(np.sort(ranks), ranks) * N_TIME_BLOCKS // max(table.n_rows, 1)
        if blocks.any() and not (
            table.groups and len(np.unique(table.groups.numbers)) < N_TIME_BLOCKS
        ):
            return np.asarray(blocks)
    return table.groups.numbers if table.groups else None


def _pool_predictions(folds: Sequence[Predictions]) -> Predictions:
    def concatenate(name: str) -> Array:
        return np.concatenate([getattr(fold, name) for fold in folds])

    clusters = None if folds[0].clusters is None else concatenate("clusters")
    arrays = {name: concatenate(name) for name in ("actual", "predicted", "weights", "errors")}
    return Predictions(**arrays, clusters=clusters, probability_metrics={})


def _compute_decision_metrics(
    loss: Loss, constant: float, folds: Sequence[Predictions], pooled: Predictions, sample: Sample
) -> list[Metric]:
    """Return the metrics of the predicted classes or numbers, with that of `loss` first."""
    # A cost is a total, to which each fold is scaled. A regression loss is a mean.
    scale = 1.0 if loss.target.is_regression else pooled.weights.sum()

    def estimate_loss(actual: Array, predicted: Array, weights: Floats) -> Estimate:
        return metrics.estimate_mean(scale * loss.compute_row_losses(actual, predicted), weights)

    usual_names = (
        ("rmse", "mae", "r2") if loss.target.is_regression else ("accuracy", "balanced_accuracy")
    )
    # The usual metrics keep their usual baseline: the commonest class, or the mean.
    usual_loss = Loss(
        replace(loss.target, costs=(), class_weights=()), get_default_objective(loss.target.task)
    )
    usual_constant = usual_loss.find_best_constant(pooled.actual, pooled.weights)
    results = []
    for name in dict.fromkeys((loss.metric, *usual_names)):
        estimate = metrics.ESTIMATORS.get(name, estimate_loss)
        baseline = np.full_like(
            pooled.predicted, constant if name == loss.metric else usual_constant
        )
        overall = estimate(pooled.actual, pooled.predicted, pooled.weights)
        by_fold = [
            estimate(f.actual, f.predicted, f.weights).value for f in folds if len(folds) > 1
        ]
        results.append(
            Metric(
                name,
                overall.value,
                estimate(pooled.actual, baseline, pooled.weights).value,
                _compute_mean_and_std(by_fold)[1],
                *metrics.compute_interval(name, overall, sample, pooled.actual),
            )
        )
    return results


def _compute_probability_metrics(
    target: Target, folds: Sequence[Predictions], pooled: Predictions, sample: Sample
) -> list[Metric]:
    """Return the metrics of the probabilities. The baseline gives every row the class shares."""
    totals = np.bincount(pooled.actual, pooled.weights)
    class_fractions = totals[totals > 0] / totals.sum()
    baselines = {
        "auc": 0.5,
        "ks": 0.0,
        "brier": float((1 - class_fractions @ class_fractions) * _get_brier_scale(target)),
        "log_loss": float(-class_fractions @ np.log(class_fractions)),
    }
    return _average_fold_metrics(baselines, folds, pooled, sample)


def _average_fold_metrics(
    baselines: dict[str, float], folds: Sequence[Predictions], pooled: Predictions, sample: Sample
) -> list[Metric]:
    results = []
    for name in folds[0].probability_metrics:
        estimates = [fold.probability_metrics[name] for fold in folds]
        by_fold = [estimate.value for estimate in estimates]
        # Ranks are compared within a fold: probabilities from different trees have no one scale.
        value, std = _compute_mean_and_std(by_fold)
        if name in ("brier", "log_loss"):
            value = compute_weighted_mean(
                np.array(by_fold), np.array([f.weights.sum() for f in folds])
            )
        overall = Estimate(value, np.concatenate([estimate.influence for estimate in estimates]))
        interval = metrics.compute_interval(name, overall, sample, pooled.actual)
        results.append(Metric(name, value, baselines[name], std, *interval))
    return results


def _compute_class_rates(
    positive: int,
    constant: float,
    folds: Sequence[Predictions],
    pooled: Predictions,
    sample: Sample,
) -> list[Metric]:
    """Return the share of right answers among the positive rows, and among the others."""

    def estimate_rate(part: Predictions, is_positive: bool) -> tuple[Estimate, Bools]:
        rows = (part.actual == positive) == is_positive
        is_correct = (part.predicted[rows] == positive) == is_positive
        if not rows.any():
            return Estimate(math.nan, np.zeros(0)), rows
        return metrics.estimate_mean(is_correct.astype(np.float64), part.weights[rows]), rows

    results = []
    for name, is_positive in (("sensitivity", True), ("specificity", False)):
        estimate, rows = estimate_rate(pooled, is_positive)
        interval = math.nan, math.nan
        if rows.any():
            interval = metrics.compute_interval(name, estimate, sample.take(rows), pooled.actual)
        by_fold = [estimate_rate(fold, is_positive)[0].value for fold in folds]
        baseline = float((constant == positive) == is_positive)
        std = _compute_mean_and_std(by_fold)[1]
        results.append(Metric(name, estimate.value, baseline, std, *interval))
    return results


def _get_brier_scale(target: Target) -> float:
    """With two classes, convention counts the error of one probability, not of both."""
    return 0.5 if target.width == 2 else 1.0


def _has_dominant_class(predictions: Predictions) -> bool:
    totals = np.bincount(predictions.actual, predictions.weights)
    return bool(totals.max() > DOMINANT_CLASS_FRACTION * totals.sum())


def _compare_auc(auc: Metric) -> Standing:
    if auc.tree <= auc.baseline or math.isclose(auc.tree, auc.baseline):
        return "no_better"
    return "better" if auc.low > auc.baseline else "unclear"


def _score_classes(target: Target, predictions: Predictions) -> dict[str, Any]:
    actual, predicted, weights = predictions.actual, predictions.predicted, predictions.weights
    labels = [*target.classes, None] if actual.max() == target.width else target.classes
    n_classes = len(labels)
    correct = np.bincount(actual, weights * (actual == predicted), n_classes)
    with np.errstate(invalid="ignore"):
        precision = correct / np.bincount(predicted, weights, n_classes)
        recall = correct / np.bincount(actual, weights, n_classes)
    columns = np.bincount(actual, minlength=n_classes).tolist(), precision.tolist(), recall.tolist()
    has_matrix = n_classes <= MAX_CLASSES_IN_MATRIX
    return {
        "classes": tuple(map(ClassScore, labels, *columns, strict=True)),
        "confusion": metrics.compute_confusion_matrix(actual, predicted, weights, n_classes)
        if has_matrix
        else None,
    }


def _compute_mean_and_std(scores: Sequence[float]) -> tuple[float, float]:
    """Return the mean and the standard deviation of those scores that are defined."""
    defined = np.array([value for value in scores if math.isfinite(value)])
    if len(defined) < 2:
        return (float(defined[0]) if len(defined) else math.nan), math.nan
    largest = float(np.abs(defined).max()) or 1.0
    return float(defined.mean()), largest * float(np.std(defined / largest, ddof=1))
