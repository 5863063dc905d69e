"""Choosing the decision threshold that meets a required recall, precision or other rate."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Bools, Floats
from gaintree.errors import DataError, SettingError
from gaintree.evaluate.validation import predict_out_of_fold
from gaintree.learners.param_validation import is_real
from gaintree.learners.training_rows import find_holdout, find_overlap, is_training_table
from gaintree.model import Model
from gaintree.model.labelled import check_recorded_roles
from gaintree.table import Table
from gaintree.table.weights import compute_kish_weight
from gaintree.tree.conditions import format_category
from gaintree.tree.predict import predict_values


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """The rates that the decisions must reach on new rows. None leaves a rate free."""

    min_recall: float | None = None
    min_precision: float | None = None
    min_specificity: float | None = None
    max_positive_rate: float | None = None

    def __post_init__(self) -> None:
        if not self.limits:
            raise SettingError(f"Give at least one of {', '.join(vars(self))}, such as 0.9.")
        for name, limit in self.limits.items():
            if not (is_real(limit) and 0 < limit <= 1):
                raise SettingError(f"{name} must be above 0 and at most 1, not {limit!r}.")

    @property
    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in vars(self).items() if limit is not None}


class ScoredRows(NamedTuple):
    """The positive class's probability for each row, beside the truth."""

    scores: Floats
    is_positive: Bools
    weights: Floats

    def compute_rates(self, thresholds: Floats, margin: float = 0.0) -> dict[str, Floats]:
        """Return each rate at each threshold, had rows of weight `margin` more gone wrong."""
        order = np.argsort(self.scores)
        first_selected = np.searchsorted(self.scores[order], thresholds)

        def sum_selected(weights: Floats) -> tuple[Floats, float]:
            tail_sums = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0)
            return tail_sums[first_selected], float(tail_sums[0])

        true_positives, positives = sum_selected(self.weights * self.is_positive)
        false_positives, negatives = sum_selected(self.weights * ~self.is_positive)
        selected = true_positives + false_positives
        # With too few rows for the margin, the threshold that misses none of them is the best.
        recall_margin = margin * (true_positives < positives)
        false_margin = margin * (false_positives > 0)
        with np.errstate(invalid="ignore"):
            return {
                "min_recall": true_positives / (positives + recall_margin),
                "min_precision": true_positives / (selected + margin),
                "min_specificity": (negatives - false_positives) / (negatives + false_margin),
                "max_positive_rate": selected / (positives + negatives),
            }


class OperatingPoint(NamedTuple):
    """A model with a tuned threshold, and the evidence for it."""

    model: Model
    rates: dict[str, float]  # recall, precision, specificity and positive_rate
    basis: str  # "out-of-fold" or "held-out"
    n_rows: int


def tune_threshold(model: Model, table: Table, requirements: Requirements) -> OperatingPoint:
    """Choose a threshold on rows that the scoring tree did not learn from.

    The choice allows for one more mistake than was observed, as a conformal bound does, so that
    the rate holds on average on new rows. With `min_recall` it is the highest threshold that meets
    every requirement, and otherwise the lowest.
    """
    tree, positive = model.tree, _get_positive_class(model)
    scored, fitted = _score_rows(model, table, positive)
    if scored.is_positive.all() or not scored.is_positive.any():
        name = format_category(tree.schema.target.classes[positive])
        raise DataError(f"A threshold needs rows of the class {name} and rows of another class.")

    is_counted = tree.schema.target.weight_kind == "frequency"
    margin = 1.0 if is_counted else compute_kish_weight(scored.weights)
    leaf_scores = tree.value[tree.is_leaf, positive]
    thresholds = np.union1d(scored.scores, leaf_scores)
    thresholds = thresholds[thresholds <= leaf_scores.max()]
    is_feasible = _check_limits(scored.compute_rates(thresholds, margin), requirements)
    if fitted is not None:  # the folds' trees have other leaves than this one
        is_feasible &= _check_limits(fitted.compute_rates(thresholds), requirements)
    if not is_feasible.any():
        raise _make_infeasible_error(scored.compute_rates(thresholds, margin), requirements)

    index = np.flatnonzero(is_feasible)[-1 if requirements.min_recall else 0]
    threshold = _round_down(thresholds[index], thresholds[index - 1] if index else -1.0)
    rates = scored.compute_rates(np.array([threshold]))
    tuned = replace(
        model, tree=tree.with_threshold(threshold, positive), evaluation=None, sizes=None
    )
    return OperatingPoint(
        tuned,
        {name.partition("_")[2]: float(values[0]) for name, values in rates.items()},
        "held-out" if fitted is None else "out-of-fold",
        len(scored.scores),
    )


def _get_positive_class(model: Model) -> int:
    target = model.tree.schema.target
    if target.width < 2:
        raise SettingError(
            f"A threshold needs two classes, and {target.name!r} does not have them."
        )
    if model.tree.positive is None:
        raise SettingError(
            f"{target.name!r} has {target.width} classes. Name the one that the threshold is for "
            "with pos_label (--positive) when you fit."
        )
    return model.tree.positive


def _score_rows(model: Model, table: Table, positive: int) -> tuple[ScoredRows, ScoredRows | None]:
    """Return unbiased scores and, if they came from other trees, the model's own."""

    def pair_with_truth(rows: Table, probabilities: Floats) -> ScoredRows:
        return ScoredRows(probabilities[:, positive], rows.y == positive, rows.row_weights)

    if find_overlap(model, table) in ("training", "mixed"):
        if is_training_table(model, table) and not model.edits and not model.tree.is_surrogate:
            check_recorded_roles(model.data_spec, table)
            fitted = pair_with_truth(table, predict_values(model.tree, table))
            return pair_with_truth(*predict_out_of_fold(model, table)), fitted
        fold = find_holdout(model, table)
        if fold is None or find_overlap(model, table.take(fold.test)) in ("training", "mixed"):
            raise DataError(
                "The tree learned from some of these rows, so a threshold that is tuned on them "
                "would not hold on new ones. Give only rows that it did not learn from or, for a "
                "tree that was not edited or refitted, its whole training table."
            )
        table = table.take(fold.test)
    return pair_with_truth(table, predict_values(model.tree, table)), None


def _check_limits(rates: dict[str, Floats], requirements: Requirements) -> Bools:
    checks = [
        rates[name] >= limit if name.startswith("min") else rates[name] <= limit
        for name, limit in requirements.limits.items()
    ]
    return np.asarray(np.logical_and.reduce(checks))


def _make_infeasible_error(rates: dict[str, Floats], requirements: Requirements) -> DataError:
    limits = requirements.limits
    required = " and ".join(f"{name}={limit:g}" for name, limit in limits.items())
    reachable = ""
    if len(limits) == 1:
        [name] = limits
        find_best = np.fmax.reduce if name.startswith("min") else np.fmin.reduce
        reachable = f" The best is about {find_best(rates[name]):.3f}."
    return DataError(
        f"No threshold that selects any leaf meets {required}.{reachable} Require less, or fit a "
        "tree with more leaves."
    )


def _round_down(score: float, lower_score: float) -> float:
    """Return the shortest decimal that is above `lower_score` and at most `score`."""
    for digits in range(2, 16):
        rounded = float(f"{math.floor(score * 10**digits)}e-{digits}")
        if lower_score < rounded < score or rounded == score == 0:
            return rounded
    return float(score)
