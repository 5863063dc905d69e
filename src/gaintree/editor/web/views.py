"""Serialize the session for the editor's JavaScript."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.text import format_count, make_printable
from gaintree.editor import formatting
from gaintree.editor.recount import count_rows, select_feature_rows
from gaintree.editor.session import Session, find_node
from gaintree.errors import SettingError
from gaintree.explain.curve import compute_gain_curve
from gaintree.explain.split_explanation.render import format_impurity
from gaintree.model.edits import Edit
from gaintree.model.evaluation import Evaluation, Metric
from gaintree.report.labels import format_tree_size, make_colour_key, shorten_text
from gaintree.report.page.charts import DIGITS, find_threshold_index, make_threshold_chart
from gaintree.report.page.nodes import serialize_tree
from gaintree.schema import UNSEEN, Column
from gaintree.table import Table, Values
from gaintree.tree import Split, Test, Tree
from gaintree.tree.build import make_stump
from gaintree.tree.conditions import format_category, format_value
from gaintree.tree.text import format_mean, format_rate
from gaintree.tree.values import set_values

MAX_CANDIDATES = 200
MAX_THRESHOLDS = 150  # that the curve offers to drag to; any other can be typed
MAX_CATEGORIES = 500  # that can be moved by hand
MAX_BRANCHES = 12  # in a preview
SAMPLE_ROWS, SAMPLE_COLUMNS = 8, 40
HIGHER_IS_BETTER = ("accuracy", "balanced_accuracy", "auc", "ks", "r2")


def serialize_state(session: Session) -> dict[str, Any]:
    tree, data = session.tree, serialize_tree(session.tree)
    for path in session.state.locked:
        node = data["nodes"][find_node(tree, path)]
        node |= {"isLocked": True, "marks": [*node.get("marks", ()), "locked"]}
    current, automatic = session.evaluate_tree(tree), session.automatic_evaluation
    rows = format_count(current.n_rows, "held-out row" if session.held_out else "training row")
    return {
        "tree": data,
        "key": make_colour_key(tree),
        "size": format_tree_size(tree),
        "scoredOn": f"On {rows}, beside the automatic tree of "
        f"{format_count(session.automatic.tree.n_leaves, 'leaf', 'leaves')}",
        "scores": _compare_evaluations(current, automatic),
        "steps": list(map(formatting.format_edit, session.state.steps)),
        "undone": list(map(formatting.format_edit, session.undone)),
        "note": session.state.note or session.note,
    }


def serialize_ranking(session: Session, node: int) -> dict[str, Any]:
    tree = session.tree
    result = session.find_candidates(node)
    ranked = session.rank_candidates(node)
    current_feature = int(tree.feature[node])
    shown = [
        c for i, c in enumerate(ranked) if i < MAX_CANDIDATES or c.split.feature == current_feature
    ]
    max_score = max((candidate.score for candidate in shown), default=0)
    candidates = []
    for candidate in shown:
        feature = candidate.split.feature
        is_ruled_out = feature != result.winner and candidate.score > ranked[0].score
        badges = {
            "in use": feature == current_feature,
            "best": feature == result.winner,
            "ruled out": is_ruled_out,
        }
        candidates.append(
            {
                "feature": feature,
                "name": make_printable(tree.schema.names[feature]),
                "test": formatting.format_split(candidate.split, tree),
                "badge": next((badge for badge in badges if badges[badge]), ""),
                "objection": candidate.note.rpartition("; ")[2] if is_ruled_out else "",
                "score": _format_gain(candidate.score, tree, node),
                "length": max(candidate.score, 0) / max_score if 0 < max_score < math.inf else 0,
                "isInUse": feature == current_feature,
            }
        )
    return {"rule": result.rule, "candidates": candidates}


def serialize_column(session: Session, node: int, feature: int) -> dict[str, Any]:
    """Return the gain curve or the categories of `feature` at `node`."""
    tree, column = session.tree, session.tree.schema.columns[feature]
    node_table = select_feature_rows(session.table, feature, *session.get_node_rows(node))
    best = session.find_best_split(node, feature)
    current_split = tree[node].split if tree.feature[node] == feature else None
    has_missing = bool(node_table.column(feature).is_missing().any())
    payload = {
        "name": make_printable(column.name),
        "kind": column.kind.value,
        "symbol": column.symbol,
        "notation": column.notation,
        "ordered": column.ordered,
        "sign": ">" if session.numeric_test is Test.AT_MOST else "≥",
        "asksMissing": has_missing and not tree.blends,
        "best": _serialize_split(best, column),
        "own": current_split and _serialize_split(current_split, column),
    }
    if column.is_category:
        return payload | _serialize_categories(
            node_table, feature, tree, [best, current_split or best]
        )
    return payload | _serialize_curve(node_table, feature, tree, current_split or best)


def serialize_preview(session: Session, edit: Edit) -> dict[str, Any]:
    """Return the branches that `edit` would create, and its score change or error."""
    tree, split = session.tree, session.resolve_split(edit)
    node = find_node(tree, edit.path)
    node_table = select_feature_rows(session.table, split.feature, *session.get_node_rows(node))
    trial = set_values(count_rows(make_stump(split, tree), node_table))
    branches = serialize_tree(trial)["nodes"][1:]
    payload = {
        "branches": branches[:MAX_BRANCHES],
        "more": len(branches[MAX_BRANCHES:]),
        "gain": _format_gain(
            trial.cost_decrease[0] * trial.cost_unit * trial.cost_unit, tree, node
        ),
        "missing": split.missing_branch,
    }
    try:
        after = session.preview_edit(edit).tree
    except SettingError as error:
        return payload | {"refusal": str(error)}
    old, new = (session.evaluate_tree(version) for version in (tree, after))
    return payload | {"scores": _compare_evaluations(new, old)}


def serialize_sample(session: Session, node: int) -> dict[str, Any]:
    """Return evenly spaced rows of `node`, with the tested columns first."""
    is_aligned = session.training.n_rows == session.table.n_rows  # no class weighs 0
    table = session.training if is_aligned else session.table  # `round_to` rounds the latter
    rows = session.get_node_rows(node)[0]
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(SAMPLE_ROWS, len(rows))).astype(int))]
    schema, target = table.schema, table.schema.target
    order = dict.fromkeys([*session.tree.features_used, *range(len(schema.columns))])
    features = list(order)[:SAMPLE_COLUMNS]
    outcomes = [
        format_category(y if target.is_regression else target.classes[y])
        for y in table.y[rows].tolist()
    ]
    cells = [_format_cells(schema.columns[j], table.column(j).take(rows)) for j in features]
    return {
        "headings": [
            make_printable(name) for name in (target.name, *(schema.names[j] for j in features))
        ],
        "rows": [
            [shorten_text(cell, 40) for cell in row] for row in zip(outcomes, *cells, strict=True)
        ],
    }


def _compare_evaluations(current: Evaluation, other: Evaluation) -> list[dict[str, Any]]:
    pairs = zip(
        formatting.select_main_metrics(current), formatting.select_main_metrics(other), strict=True
    )
    return [_compare_metrics(*pair) for pair in pairs]


def _compare_metrics(metric: Metric, other: Metric) -> dict[str, Any]:
    change = metric.tree - other.tree
    size = metric.format(abs(change))
    is_same = not size.strip("0.,%") or math.isnan(change)
    is_better = (change > 0) == (metric.name in HIGHER_IS_BETTER)
    return {
        "label": metric.label,
        "value": metric.format(metric.tree),
        "other": other.format(other.tree),
        "change": "same" if is_same else f"{'+' if change > 0 else '−'}{size}",
        "standing": "same" if is_same else "better" if is_better else "worse",
    }


def _format_gain(gain: float, tree: Tree, node: int) -> str:
    variance = float(tree.impurity[node]) if tree.schema.target.is_regression else None
    return format_impurity(float(gain), variance, DIGITS)


def _serialize_split(split: Split, column: Column) -> dict[str, Any]:
    """Return the request fields of `split`. Some, such as "is missing", have none."""
    if split.test in (Test.AT_LEAST, Test.AT_MOST):
        return {"at": format_value(column, split.threshold)}
    return {"isBinary": split.test is Test.CATEGORY and split.n_branches == 2}


def _serialize_curve(node_table: Table, feature: int, tree: Tree, marked: Split) -> dict[str, Any]:
    column, missing = tree.schema.columns[feature], node_table.column(feature).is_missing()
    if tree.blends and missing.any():
        node_table = node_table.take(np.flatnonzero(~missing))
    curve = compute_gain_curve(node_table, feature, tree.criterion)
    if curve.best is None:
        return {}
    if marked.test is not Test.IS_MISSING:
        curve = replace(curve, best=find_threshold_index(curve, marked))
    curve = curve.downsample(MAX_THRESHOLDS)
    chart = make_threshold_chart(curve)
    if chart is None:
        return {}
    captions = [format_value(column, curve.get_threshold(i)) for i in range(len(curve.gain))]
    return {
        "chart": chart | {"captions": captions},
        "range": [float(curve.values.min()), float(curve.values.max())],  # to read "26" as 26%
    }


def _serialize_categories(
    node_table: Table, feature: int, tree: Tree, splits: list[Split]
) -> dict[str, Any]:
    """Return the node's categories by rate or mean, with the rare ones pooled."""
    column = tree.schema.columns[feature]
    target = tree.schema.target
    codes = node_table.column(feature).data
    is_known = codes >= 0
    slots = np.where(np.isin(codes, list(column.rare)), column.pool_code, codes)[is_known]
    shown_class = int(tree.rows[0].argmax()) if tree.positive is None else tree.positive
    outcome = node_table.y if target.is_regression else node_table.y == shown_class
    weights = node_table.row_weights[is_known]
    rows = np.bincount(slots)
    totals = np.bincount(slots, weights)
    means = np.bincount(slots, weights * outcome[is_known]) / np.where(totals > 0, totals, 1)
    present = np.flatnonzero(rows)
    if len(present) > MAX_CATEGORIES:
        return {"note": f"{len(present):,} categories are too many to move by hand."}
    if not column.ordered:
        present = present[np.argsort(means[present], kind="stable")]

    def serialize_category(code: int) -> dict[str, Any]:
        is_pool = code == column.pool_code
        sides = [split.routes.get(code, split.unseen_branch) for split in splits]
        return {
            "name": "rare values" if is_pool else format_category(column.categories[code]),
            "codes": sorted(column.rare) if is_pool else [code],
            "rows": f"{rows[code]:,}",
            "figure": format_mean(means[code], tree)
            if target.is_regression
            else format_rate(means[code]),
            "sides": dict(zip(("best", "own"), sides, strict=True)),
        }

    statistic_name = (
        "mean"
        if target.is_regression
        else f"rate of {format_category(target.classes[shown_class])}"
    )
    return {"categories": list(map(serialize_category, present.tolist())), "figure": statistic_name}


def _format_cells(column: Column, values: Values) -> list[str]:
    def format_cell(value: Any) -> str:
        if not column.is_category:
            return format_value(column, value)
        return "(new)" if value == UNSEEN else format_category(column.categories[value])

    pairs = zip(values.data, values.is_missing(), strict=True)
    return ["" if is_missing else format_cell(value) for value, is_missing in pairs]
