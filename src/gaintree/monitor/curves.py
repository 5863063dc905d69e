"""Lift, ROC and calibration curves, over the rows ordered by prediction."""

from dataclasses import dataclass

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.errors import DataError
from gaintree.model.evaluation import format_percent
from gaintree.monitor.outcome import Observed, Outcome

MAX_GROUPS = 20  # in a calibration curve; with more leaves than this, they are pooled by tenths
TOP_FRACTION = 0.2


@dataclass(frozen=True)
class CumulativeCurve:
    """Points from (0, 0) to (1, 1), one for each distinct prediction, the highest first."""

    x: Floats
    y: Floats
    marked: int  # the point that `summary` describes
    summary: str


@dataclass(frozen=True)
class Calibration:
    expected: Floats  # ascending
    observed: Observed
    summary: str

    @property
    def span(self) -> tuple[float, float]:
        """A range for both axes. It holds every point, but not all of a very wide interval."""
        points = np.concatenate([self.expected, self.observed.mean])
        margin = (np.ptp(points) or abs(points[0]) or 1) / 4
        low = max(np.fmin.reduce([*self.observed.low, *points]), points.min() - margin)
        high = min(np.fmax.reduce([*self.observed.high, *points]), points.max() + margin)
        if 0 < low < high / 4:
            low = 0
        high = max(high, points.max() + margin / 8)  # room for the last dot
        return (float(low), float(high)) if low < high else (low - margin, high + margin)


def compute_gains_curve(outcome: Outcome) -> CumulativeCurve:
    """Return the captured fraction of the outcome against the fraction of rows selected."""
    if not outcome.has_lift:
        raise DataError(
            f"Lift needs a total to take shares of, but in these rows {outcome.subject} is "
            + (
                "below zero at times."
                if outcome.actual.min() < 0
                else "never above zero."
                if outcome.is_number
                else "never found."
            )
        )
    weights = outcome.table.row_weights
    x, y = _compute_cumulative_fractions(
        outcome, weights, weights * (outcome.actual / outcome.actual.max())
    )
    marked = 1 + int(np.abs(x[1:] - TOP_FRACTION).argmin())
    return CumulativeCurve(x, y, marked, format_capture(outcome, x[marked], y[marked]))


def format_capture(outcome: Outcome, fraction: float, capture: float) -> str:
    return (
        f"The top {format_percent(fraction)} of {outcome.weight_name}: "
        f"{format_percent(capture)} of all {outcome.subject}"
    )


def compute_roc_curve(outcome: Outcome) -> CumulativeCurve:
    """Return the ROC curve, marked at the Kolmogorov-Smirnov distance."""
    if outcome.is_number:
        raise DataError("An ROC curve is for classes. For numbers, draw lift or calibration.")
    if outcome.actual.min() == outcome.actual.max():
        raise DataError(
            f"An ROC curve needs rows that are {outcome.subject}, and rows that are not."
        )
    weights = outcome.table.row_weights
    x, y = _compute_cumulative_fractions(
        outcome, weights * (1 - outcome.actual), weights * outcome.actual
    )
    marked = int(np.abs(y - x).argmax())
    area = np.diff(x) @ (y[1:] + y[:-1]) / 2
    return CumulativeCurve(x, y, marked, f"AUC {area:.3f}, KS {abs(y[marked] - x[marked]):.3f}")


def compute_calibration(outcome: Outcome) -> Calibration:
    """Return the observed and expected outcome of each leaf, or of each decile."""
    scores, rank = _rank_predictions(outcome)
    weights, n_rows = outcome.table.row_weights, outcome.table.n_rows
    group = rank
    if len(scores) > MAX_GROUPS:
        fraction = np.bincount(rank, weights) / weights.sum()
        decile = np.minimum(10 * (np.cumsum(fraction) - fraction / 2), 9).astype(np.int64)
        group = np.unique(decile, return_inverse=True)[1][rank]
    observed = outcome.summarize_groups(np.arange(n_rows), group, np.ones(n_rows), group.max() + 1)
    expected = np.bincount(group, weights / observed.weight[group] * scores[rank]).astype(
        np.float64
    )
    mean_expected, mean_observed = (
        np.average(means, weights=observed.weight) for means in (expected, observed.mean)
    )
    summary = (
        f"Overall, {outcome.format_value(mean_expected)} expected and "
        f"{outcome.format_value(mean_observed)} observed"
    )
    return Calibration(expected, observed, summary)


def _rank_predictions(outcome: Outcome) -> tuple[Floats, Ints]:
    """Return the distinct predictions, ascending, and each row's index among them."""
    row, leaf, fraction = outcome.reached
    return np.unique(np.bincount(row, fraction * outcome.expected[leaf]), return_inverse=True)


def _compute_cumulative_fractions(outcome: Outcome, *values: Floats) -> list[Floats]:
    _, rank = _rank_predictions(outcome)
    totals = (np.append(0, np.cumsum(np.bincount(rank, array)[::-1])) for array in values)
    return [array / array[-1] for array in totals]
