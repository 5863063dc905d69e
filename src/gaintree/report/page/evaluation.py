"""The evaluation sections of the page: scores, segments, curves and drift."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from gaintree._util.text import format_count
from gaintree._util.typing import Bools
from gaintree.errors import DataError, GaintreeWarning, SettingError
from gaintree.evaluate.scoring import score_model
from gaintree.evaluate.validation import cross_validate
from gaintree.learners.registry import restore_learner
from gaintree.learners.training_rows import is_training_table
from gaintree.model import Model
from gaintree.model.evaluation import PERCENTAGES, Evaluation, format_percent
from gaintree.model.labelled import check_recorded_roles, list_absent_roles
from gaintree.monitor import curves, drift, segments
from gaintree.monitor.outcome import Outcome
from gaintree.report.labels import format_score
from gaintree.report.page.charts import make_calibration_chart, make_cumulative_chart
from gaintree.table import Table
from gaintree.table.groups import apply_scheme
from gaintree.table.training import describe_leaks
from gaintree.tree import Tree
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES
from gaintree.tree.text import select_expanded_nodes

MAX_SEGMENTS = 24


def mask_visible_leaves(tree: Tree, expanded: set[int]) -> Bools:
    """Return a mask of the terminal nodes when only `expanded` show their children."""
    is_open = np.isin(np.arange(tree.n_nodes), list(expanded))
    return np.asarray(np.append(True, is_open[tree.parent[1:]]) & ~is_open)


def serialize_segments(
    outcome: Outcome, max_segments: int = MAX_SEGMENTS, max_categories: int = MAX_LISTED_CATEGORIES
) -> dict[str, Any]:
    """Return the segment table, collapsing subtrees to fit `max_segments` rows."""
    tree = outcome.tree
    frame = segments.compute_segments(
        outcome,
        max_categories,
        mask_visible_leaves(tree, select_expanded_nodes(tree, max_segments)),
    )
    rows = segments.format_segment_cells(outcome, frame[:max_segments])
    leaves_below = tree.sum_subtrees(tree.is_leaf)
    notes = [segments.format_legend(outcome)]
    for row, node in zip(rows, frame["leaf"], strict=False):
        if not tree.is_leaf[node]:
            row["leaf"] += "*"
            row["rule"] += f" ({leaves_below[node]:,.0f} leaves)"
            if "predicts" in row:
                row["predicts"] = _format_subtree_prediction(tree, node, row["predicts"])
    if len(frame) < tree.n_leaves:
        notes.append("* A node that stands for the leaves below it.")
    if len(rows) < len(frame):
        notes.append(f"{format_count(len(frame) - len(rows), 'lower segment')} found no room.")
    if len(rows) < tree.n_leaves:
        notes.append(f"gaintree segments lists all {tree.n_leaves:,} leaves.")
    return {
        "heading": segments.format_heading(outcome),
        "finding": segments.format_conclusion(outcome, frame),
        "rows": rows,
        "note": " ".join(notes).strip(),
    }


def _format_subtree_prediction(tree: Tree, node: int, node_prediction: str) -> str:
    """Return `node_prediction` if all leaves below `node` agree with it, else "varies"."""
    below = tree.find_descendants(np.arange(tree.n_nodes) == node) & tree.is_leaf
    return node_prediction if (tree.label[below] == tree.label[node]).all() else "varies"


def serialize_curves(outcome: Outcome) -> list[dict[str, Any]]:
    """Return the lift, ROC and calibration charts that are defined on these rows."""
    charts, subject = [], outcome.subject
    if outcome.has_lift:
        gains = curves.compute_gains_curve(outcome)
        chart = make_cumulative_chart(
            gains,
            f"share of {outcome.weight_name} taken, highest prediction first",
            lambda x, y: (
                curves.format_capture(outcome, x, y) + (f", lift {y / x:.2f}" if x else "")
            ),
        )
        lead = f"The share of all {subject} that is captured. The diagonal is chance."
        charts.append({"title": "Lift", "lead": lead, "chart": chart})
    if outcome.positive is not None and np.ptp(outcome.actual):
        roc = curves.compute_roc_curve(outcome)
        chart = make_cumulative_chart(
            roc,
            "other rows taken (false positive rate)",
            lambda x, y: f"{format_percent(y)} of {subject}, {format_percent(x)} of the others",
        )
        lead = f"The share of {subject} that is taken. {roc.summary}."
        charts.append({"title": "ROC", "lead": lead, "chart": chart})
    points = curves.compute_calibration(outcome)
    if len(points.expected) > 1 and np.isfinite(points.span).all():
        lead = f"Observed {outcome.name}, with 95% intervals. {points.summary}."
        chart = make_calibration_chart(points, outcome)
        charts.append({"title": "Calibration", "lead": lead, "chart": chart})
    return charts


def serialize_drift(counts: drift.Drift) -> dict[str, Any]:
    return {
        "finding": counts.format_conclusion(),
        "rows": drift.format_drift_cells(counts.to_frame()),
        "note": f"{drift.LEGEND} {drift.NO_PROFILES_MESSAGE}"
        if counts.lacks_profiles
        else drift.LEGEND,
    }


type FoldCount = int | Literal["auto"]

MAX_CELLS_TO_REFIT = 200_000  # for cv="auto"; a larger table takes too long


@dataclass(frozen=True)
class TitledScore:
    evaluation: Evaluation
    title: str
    note: str

    @property
    def lengths(self) -> list[float]:
        """Of the tree's bar and the baseline's: out of 100% for accuracy, or of the longer."""
        first = self.evaluation.metrics[0]
        full = 1 if first.name in PERCENTAGES else max(first.tree, first.baseline)
        return [
            value / full if 0 < full < math.inf else 0 for value in (first.tree, first.baseline)
        ]


def with_validation(model: Model, table: Table, cv: FoldCount) -> Model:
    """The model with the validated score that the page should show, if any.

    By default that is the one on record. A model that has none is cross-validated if that is quick.
    """
    is_training = table.n_rows >= 2 and is_training_table(model, table)
    if isinstance(cv, str) and cv == "auto":
        refit = (
            not (model.evaluation or model.edits)
            and is_training
            and _can_cross_validate(model, table)
        )
        return cross_validate(model, table) if refit else model
    if not isinstance(cv, Integral) or cv == 1 or cv < 0:
        raise SettingError(f"cv must be 'auto', 0 for none, or 2 or more folds, not {cv!r}.")
    if cv and not is_training:
        raise DataError("To cross-validate, give the two or more rows that the tree learned from.")
    if cv:
        check_recorded_roles(model.data_spec, table)
    return cross_validate(model, table, int(cv)) if cv else replace(model, evaluation=None)


def _can_cross_validate(model: Model, table: Table) -> bool:
    learner, tree = restore_learner(model), model.tree
    is_small = table.n_rows >= 5 and table.n_rows * len(tree.schema.columns) <= MAX_CELLS_TO_REFIT
    had_custom_folds = model.folds is not None and model.folds.kind == "given"  # others might leak
    lacks_roles = list_absent_roles(model.data_spec, table) or not apply_scheme(
        table, model.validation
    )
    return is_small and learner.is_greedy and not (had_custom_folds or lacks_roles)


def collect_scores(model: Model, table: Table, test: Table | None) -> list[TitledScore]:
    """Return the available scores, from the least to the most optimistic."""
    scores = []
    table_score = score_model(model, table)
    held_out = score_model(model, test) if test else None
    if held_out and held_out.basis in ("training", "mixed"):
        message = "The test rows include training rows, so the page has no hold-out score."
        warnings.warn(message, GaintreeWarning, stacklevel=5)
    elif held_out:
        scores.append(_make_titled_score(held_out))
    if model.evaluation and not (scores and model.evaluation.basis == "hold-out"):
        scores.append(_make_titled_score(model.evaluation))
    if table_score.basis in ("training", "mixed"):
        remedy = "give test rows" if model.edits else "set cv to 5 or give test rows"
        advice = "" if scores else f" For a fairer score, {remedy}."
        return [*scores, _make_titled_score(table_score, advice)]
    title = f"Score on other rows ({format_count(table_score.n_rows, 'row')})"
    caveat = "The tree learned from none of these rows."
    if table_score.basis == "unverified" or not model.provenance:
        caveat = (
            "This is not the training table. It is a hold-out only if it shares no row with that."
        )
    return [
        *scores,
        TitledScore(
            table_score, title, f"{caveat} The baseline is {table_score.baseline_description}."
        ),
    ]


def format_conclusion(model: Model, best: TitledScore) -> str:
    """Compare the tree with the baseline, adding the validation score to a training score."""
    curve, schema = model.pruning_curve, model.tree.schema
    tested = {schema.names[feature] for feature in model.tree.features_used}
    roles = replace(model.roles, leaks=tuple(name for name in model.roles.leaks if name in tested))
    leak_warnings = describe_leaks(roles, schema.target.name, "ignore_features (--ignore)")
    conclusion = " ".join([*leak_warnings, best.evaluation.conclusion])
    if best.evaluation.basis not in ("training", "mixed") or curve is None:
        return conclusion
    training, validation = (
        format_score(scores[curve.chosen], curve) for scores in (curve.training, curve.validation)
    )
    return (
        f"{conclusion} When its size was chosen, {curve.metric} was {training} "
        f"on training rows and {validation} on validation rows."
    )


def _make_titled_score(evaluation: Evaluation, advice: str = "") -> TitledScore:
    description = {
        "training": "The tree learned from these rows, so this score flatters it.",
        "mixed": "The tree learned from some of these rows, so this score flatters it.",
        "unverified": "The model cannot tell whether it learned from these rows.",
        "hold-out": "These rows were set aside for testing.",
        "cross-validated": "Each row is scored by a tree learned afresh without it.",
    }[evaluation.basis]
    if evaluation.folds:
        description += f" {evaluation.folds}"
    return TitledScore(
        evaluation,
        evaluation.title,
        f"{description}{advice} The baseline is {evaluation.baseline_description}.",
    )
