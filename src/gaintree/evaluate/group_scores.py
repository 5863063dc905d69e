"""The scores of each group of rows, and how often the tree selects its members."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gaintree._util.text import make_printable
from gaintree.errors import DataError
from gaintree.evaluate import metrics
from gaintree.evaluate.scoring import TableScorer, build_evaluation, predict_for_scoring
from gaintree.model import Model
from gaintree.model.evaluation import Evaluation, Metric
from gaintree.schema import Category, Column
from gaintree.table import Table
from gaintree.tree.conditions import format_category, format_value

if TYPE_CHECKING:
    import polars as pl

MAX_GROUPS = 500
RATE_NAMES = ("sensitivity", "specificity", "auc", "selection_rate", "selection_ratio")


@dataclass(frozen=True)
class GroupScores:
    """An evaluation for each value of one column. The key None stands for missing values."""

    column: str
    evaluations: dict[Category | None, Evaluation]
    selected_class: Category | None  # whose predictions the selection rates count

    @property
    def title(self) -> str:
        return f"Scores by {make_printable(self.column) or 'group'}"

    @property
    def note(self) -> str:
        if self.selected_class is None:
            return "Brackets hold 95% intervals."
        return (
            "Brackets hold 95% intervals. The selection rate is the share of a group that is "
            f"predicted {format_category(self.selected_class)}, and its ratio is to the highest "
            "group's."
        )

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each group and metric."""
        import polars as pl

        frames = [evaluation.to_frame() for evaluation in self.evaluations.values()]
        groups = pl.DataFrame(
            {"group": list(self.evaluations), "rows": [e.n_rows for e in self.evaluations.values()]}
        )
        repeated = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
        return groups[repeated].hstack(pl.concat(frames))

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, for JSON."""
        groups = [{"group": key, **value.to_dict()} for key, value in self.evaluations.items()]
        return {"column": self.column, "selected_class": self.selected_class, "groups": groups}

    def format_cells(self) -> list[dict[str, str]]:
        """Return the table that the terminal and the report show."""
        return [
            {
                "group": "(missing)" if group is None else format_category(group),
                "rows": f"{evaluation.n_rows:,}",
                **{
                    metric.label: f"{metric.format(metric.tree)} {metric.interval_text}".strip()
                    for index, metric in enumerate(evaluation.metrics)
                    if index == 0 or metric.name in RATE_NAMES or not evaluation.classes
                },
            }
            for group, evaluation in self.evaluations.items()
        ]


def score_groups(model: Model, table: Table, selected: object = None) -> GroupScores:
    """Score the rows of each value of `table.breakdown`. `selected` names a class."""
    assert table.breakdown is not None
    tree, target, scorer = model.tree, model.tree.schema.target, TableScorer(model, table)
    column, values = table.breakdown
    is_missing = values.is_missing()
    keys = np.unique(values.data[~is_missing])
    if len(keys) > MAX_GROUPS:
        raise DataError(
            f"by={column.name!r} has {len(keys):,} values, and the limit is {MAX_GROUPS}. "
            "Give a column of bands instead."
        )
    indices = np.where(is_missing, len(keys), np.searchsorted(keys, values.data))
    members = np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices))[:-1])
    names = [*(_decode_group(column, key) for key in keys.tolist()), None]
    selected_index = tree.positive if selected is None else target.find_class(selected, "selected")

    evaluations, selections = {}, {}
    for name, rows in zip(names, members, strict=False):
        part = scorer.keyed_table.take(rows)
        predictions = predict_for_scoring(tree, part)
        evaluations[name] = scorer.qualify(
            build_evaluation(tree, part, [predictions], scorer.basis)
        )
        if selected_index is not None:
            sample = metrics.Sample(predictions.weights, predictions.clusters, target.weight_kind)
            is_selected = predictions.predicted == selected_index
            estimate = metrics.estimate_mean(is_selected.astype(np.float64), sample.weights)
            interval = metrics.compute_interval("selection_rate", estimate, sample, is_selected)
            baseline = float(evaluations[name].baseline == target.classes[selected_index])
            selections[name] = Metric(
                "selection_rate", estimate.value, baseline, math.nan, *interval
            )

    for name, rate in selections.items():
        highest = max(selections.values(), key=lambda metric: metric.tree)
        scores = (*evaluations[name].metrics, rate, _compute_ratio(rate, highest))
        evaluations[name] = replace(evaluations[name], metrics=scores)
    selected_class = None if selected_index is None else target.classes[selected_index]
    return GroupScores(column.name, evaluations, selected_class)


def _decode_group(column: Column, key: float) -> Category:
    if column.is_category:
        return column.categories[int(key)]
    return key if column.is_number else format_value(column, key)


def _compute_ratio(rate: Metric, highest: Metric) -> Metric:
    """Divide two independent rates. The interval combines theirs (Donner and Zou's MOVER-R)."""
    if rate is highest or not highest.tree:
        ratio = 1.0 if highest.tree else math.nan
        return Metric("selection_ratio", ratio, math.nan, math.nan, ratio, ratio)
    product = rate.tree * highest.tree

    def solve_for_end(rate_end: float, highest_end: float) -> tuple[float, float]:
        numerator = rate_end * (2 * rate.tree - rate_end)
        denominator = highest_end * (2 * highest.tree - highest_end)
        return numerator, product + math.sqrt(max(product**2 - numerator * denominator, 0))

    numerator, denominator = solve_for_end(rate.low, highest.high)
    low = numerator / denominator if denominator else 0.0
    scale = highest.low * (2 * highest.tree - highest.low)
    high = solve_for_end(rate.high, highest.low)[1] / scale if scale else math.inf
    return Metric("selection_ratio", rate.tree / highest.tree, math.nan, math.nan, low, high)
