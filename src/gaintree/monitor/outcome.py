"""The quantity that segments and curves measure: a class rate, the error rate, or a mean."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gaintree._util.text import format_count, make_printable
from gaintree._util.typing import Floats, Ints
from gaintree.explain.intervals import (
    compute_mean_interval,
    compute_rate_interval,
    compute_wilson_interval,
)
from gaintree.learners.training_rows import find_overlap
from gaintree.model import Model
from gaintree.model.evaluation import format_percent
from gaintree.table import Table
from gaintree.table.weights import compute_effective_sizes
from gaintree.tree import Tree
from gaintree.tree.conditions import format_category
from gaintree.tree.predict import LeafFractions, apply, compute_leaf_fractions, predict_values
from gaintree.tree.text import format_mean


@dataclass(frozen=True)
class Observed:
    """Observed statistics per group of rows. NaN for an empty group."""

    weight: Floats
    n_effective: Floats  # the rows that the weight is worth as evidence
    mean: Floats
    low: Floats  # with `high`, the mean's 95% interval
    high: Floats


class Outcome:
    """The actual values of labelled rows, and the expected value of each node."""

    def __init__(self, model: Model, table: Table, pos_label: Any = None) -> None:
        self.model, self.tree, self.table = model, model.tree, table
        self.is_training = find_overlap(model, table) in ("training", "mixed")
        self.positive = self.tree.positive
        if pos_label is not None:
            self.positive = self.tree.schema.target.find_class(pos_label, "pos_label")
        self.is_number = self.tree.schema.target.is_regression
        self.is_mistakes = self.positive is None and not self.is_number
        self.actual = _get_actual_values(self.tree, table, self.positive)
        self.expected = _get_expected_values(model, self.positive)  # by node
        self.reached: LeafFractions = compute_leaf_fractions(self.tree, table)

    @property
    def name(self) -> str:
        """Such as `rate of bad` or `mean price`."""
        target = self.tree.schema.target
        if target.survival:
            return "hazard ratio"
        if target.exposure:
            return f"rate of {self.subject} per unit of {make_printable(target.exposure)}"
        return f"{'mean' if self.is_number else 'rate of'} {self.subject}"

    @property
    def subject(self) -> str:
        """What is counted, such as `bad`, `churned = 1` or `price`."""
        target = self.tree.schema.target
        if self.positive is None:
            return make_printable(target.name) if self.is_number else "mistakes"
        label = format_category(target.classes[self.positive])
        is_ambiguous = len(label) < 2 or label.lower() in ("yes", "no", "true", "false")
        is_word = isinstance(target.classes[self.positive], str) and not is_ambiguous
        return label if is_word else f"{make_printable(target.name)} = {label}"

    @property
    def rows_text(self) -> str:
        kind = ("training " if self.is_training else "") + "row"
        is_weighted = self.table.weights is not None and not self.tree.schema.target.exposure
        return format_count(self.table.n_rows, f"weighted {kind}" if is_weighted else kind)

    @property
    def weight_name(self) -> str:
        """The name of the quantity that weights the rows."""
        if self.tree.schema.target.exposure:
            return "exposure"
        return "rows" if self.table.weights is None else "weight"

    @property
    def has_lift(self) -> bool:
        """Whether the outcome is nonnegative with a positive total, as lift requires."""
        return bool(self.actual.min() >= 0 and self.actual.max() > 0)

    def format_value(self, value: float) -> str:
        if np.isnan(value):
            return ""
        return format_mean(value, self.tree) if self.is_number else format_percent(value)

    def split_by_class(self, max_classes: int) -> list[Outcome]:
        """Return one outcome for each of the `max_classes` most frequent classes."""
        target = self.tree.schema.target
        rows = np.bincount(self.table.y[self.table.y >= 0], minlength=target.width)
        commonest = sorted(np.argsort(-rows, kind="stable")[:max_classes].tolist())
        return [Outcome(self.model, self.table, target.classes[k]) for k in commonest if rows[k]]

    def summarize_groups(self, row: Ints, group: Ints, fraction: Floats, n_groups: int) -> Observed:
        """Return each group's statistics. `fraction[i]` of `row[i]` belongs to `group[i]`."""
        exponent = np.frexp(np.abs(self.actual).max())[1]  # scaled by this, no square overflows
        y, weights = np.ldexp(self.actual[row], -exponent), fraction * self.table.row_weights[row]
        weight = np.bincount(group, weights, n_groups).astype(np.float64)
        relative_weights, is_empty = weights / weight[group], weight == 0
        centre = np.where(is_empty, np.nan, np.bincount(group, relative_weights * y, n_groups))
        centre += np.bincount(
            group, relative_weights * (y - centre[group]), n_groups
        )  # exact if all agree
        variance = np.bincount(group, relative_weights * (y - centre[group]) ** 2, n_groups)
        mean = np.ldexp(centre, exponent)
        std = np.ldexp(np.sqrt(variance), exponent)
        target, sample_weights = self.tree.schema.target, self.table.sample_weights[row]
        compute_sizes = partial(
            compute_effective_sizes, sample_weights, group, n_groups, target.weight_kind
        )
        n_effective = np.where(is_empty, np.nan, compute_sizes(fraction))
        if not self.is_number:
            mean = np.clip(mean, 0, 1)
            low, high = compute_wilson_interval(mean, n_effective)
        elif self.table.exposure is not None:
            exposure = compute_sizes(fraction * self.table.exposure[row])
            dispersion = _estimate_dispersion(mean, std, exposure, np.nansum(n_effective))
            low, high = compute_rate_interval(mean, exposure / dispersion)
        else:
            ends = compute_mean_interval(mean, std, n_effective)
            floor, ceiling = target.bounds
            low = np.maximum(ends[0], -np.inf if floor is None else np.minimum(floor, mean))
            high = np.minimum(ends[1], np.inf if ceiling is None else np.maximum(ceiling, mean))
        return Observed(weight, n_effective, mean, low, high)


def _get_actual_values(tree: Tree, table: Table, positive: int | None) -> Floats:
    if tree.schema.target.is_regression:
        return table.y
    if positive is not None:
        return np.asarray(table.y == positive, np.float64)
    labels = (
        tree.choose_classes(predict_values(tree, table))
        if tree.blends
        else tree.label[apply(tree, table)]
    )
    return np.asarray(table.y != labels, np.float64)


def _get_expected_values(model: Model, positive: int | None) -> Floats:
    """Return each node's expected outcome: a mean or a rate, without class weights."""
    tree, rates = model.tree, model.tree.value
    if tree.schema.target.is_regression:
        return rates[:, 0] if tree.objective.predicts_mean else tree.mean
    if model.settings.get("class_weight") is not None:
        recorded = tree.schema.target.class_weights  # a file of format 1 has none
        factors = np.array(recorded or tree.weights[0] / np.maximum(tree.rows[0], 1e-300))
        rates = np.divide(rates, factors, out=np.zeros_like(rates), where=factors > 0)
        rates /= rates.sum(axis=1, keepdims=True)
    if positive is None:
        return np.asarray(1 - rates[np.arange(tree.n_nodes), tree.label])
    return rates[:, positive]


def _estimate_dispersion(rate: Floats, std: Floats, exposure: Floats, n_rows: float) -> float:
    """How many times more than Poisson's the counts vary, by Pearson's estimate; at least 1."""
    has_events = rate > 0
    pearson = np.sum((exposure * std * (std / np.where(has_events, rate, 1)))[has_events])
    return float(max(pearson / max(n_rows - np.count_nonzero(exposure), 1), 1))
