"""Serialize the split explanations and gain curves for the page's side panel."""

from typing import Any

import numpy as np

from gaintree._util.text import format_count, make_printable
from gaintree._util.typing import Bools
from gaintree.explain.split_explanation import render
from gaintree.explain.split_explanation.explainer import SplitExplainer
from gaintree.explain.split_explanation.explanation import (
    CandidateRow,
    NodeExplanation,
    format_verdict,
)
from gaintree.model import Model
from gaintree.report.page.charts import DIGITS, make_gain_chart
from gaintree.table import Table
from gaintree.tree import Tree
from gaintree.tree.text import LEGIBLE_LEAVES, select_expanded_nodes

# Each explanation repeats a split search, so these bound both the time and the file size.
MAX_NODES = 160
MAX_CELLS = 30e6  # scanned in all, or, for a large table,
MAX_ROOTS = 8  # this many times the root's
OVERHEAD_IN_ROWS = 3000  # what describing one column's candidate costs, however few its rows

MAX_CANDIDATES = 8
MAX_CURVES = 3  # at a node that is on show when the page opens; elsewhere one


def serialize_explanations(model: Model, table: Table) -> dict[str, Any]:
    tree, explainer = model.tree, SplitExplainer(model, table)
    is_visible = np.isin(tree.parent, [-1, *select_expanded_nodes(tree, LEGIBLE_LEAVES)])
    stops, examples = np.unique(tree.stop, return_index=True)
    return {
        "workings": {
            node: _serialize_explanation(
                explainer, explainer.explain_node(node), MAX_CURVES if is_visible[node] else 1
            )
            for node in _select_nodes(tree, is_visible)
        },
        "stops": {
            stop: format_verdict(model, tree[leaf], [], "")
            for stop, leaf in zip(stops.tolist(), examples.tolist(), strict=True)
            if stop
        },
        "impurityName": tree.objective.impurity_name.capitalize(),
    }


def _select_nodes(tree: Tree, is_visible: Bools) -> list[int]:
    """Return the nodes that fit the budget: visible ones, then splits, then by row count."""
    order = np.lexsort((-tree.n_rows, tree.is_leaf, ~is_visible))[:MAX_NODES]
    cells = np.cumsum(tree.n_rows[order] + OVERHEAD_IN_ROWS) * len(tree.schema.columns)
    return list(order[cells <= max(MAX_CELLS, MAX_ROOTS * cells[0])].tolist())


def _serialize_explanation(
    explainer: SplitExplainer, explanation: NodeExplanation, n_curves: int
) -> dict[str, Any]:
    offered = [entry for entry in explanation.ranked if entry.split]
    offered.sort(key=lambda entry: not entry.in_tree)
    shown = offered[:MAX_CANDIDATES]
    compared = explanation.score_name
    figures = [getattr(entry, compared) for entry in shown]  # None for a split that did not compete
    scores = [(e.gain or 0.0) if f is None else f for e, f in zip(shown, figures, strict=True)]
    max_score = max(scores, default=0)
    columns = explanation.node.tree.schema.columns
    curves = [e for e in shown if e.score is not None and not columns[e.feature].is_category]
    format_number = render.make_impurity_formatter(explanation, DIGITS)
    candidates = []
    for entry, score in zip(shown, scores, strict=True):
        has_curve = any(entry is other for other in curves[:n_curves])
        curve = (
            explainer.compute_node_curve(explanation.node.id, entry.feature) if has_curve else None
        )
        candidates.append(
            {
                **_serialize_candidate(explanation, entry),
                "score": format_number(score),
                "length": round(max(score, 0) / max_score, 3) if 0 < max_score < np.inf else 0,
                "curve": curve and make_gain_chart(curve, entry, explanation),
            }
        )
    n_weaker = len(offered) - len(shown)
    return {
        "formula": render.format_formula(explanation, render.PLAIN, DIGITS)
        if explanation.rows.any()
        else None,
        "verdict": explanation.verdict,
        "notes": explanation.notes,
        "scoreName": "adjusted gain" if explanation.is_adjusted else compared.replace("_", " "),
        "headings": ["branch", *render.get_count_headings(explanation), explanation.impurity_name],
        "candidates": candidates,
        "leftOut": f"And {format_count(n_weaker, 'weaker column')}." if n_weaker else None,
    }


def _serialize_candidate(explanation: NodeExplanation, entry: CandidateRow) -> dict[str, Any]:
    format_number = render.make_impurity_formatter(explanation, DIGITS)
    name = make_printable(entry.name)
    test = entry.test if len(entry.branches) == 2 else f"{name}: {entry.test}"
    figures = {f"conditional {explanation.impurity_name}": entry.conditional, "gain": entry.gain}
    figures["allowance for chance"] = entry.allowance
    if entry.gain_ratio is not None:
        figures |= {"split information": entry.split_information, "gain ratio": entry.gain_ratio}
    winner = explanation.winner
    is_ruled_out = bool(
        winner
        and entry.note
        and not (entry.tied or entry.in_tree)
        and (entry.score or 0) > (winner.score or 0)
    )
    return {
        "name": name,
        "test": test,
        "badge": "ruled out" if is_ruled_out else _get_badge(entry),
        "objection": entry.note.rpartition("; ")[2] if is_ruled_out else "",
        "branches": list(render.format_branch_rows(explanation, entry, format_number))
        if entry.branches
        else [],
        "figures": [
            (label, format_number(value)) for label, value in figures.items() if value is not None
        ],
        "note": "" if entry.score is None and entry.in_tree else entry.note,
    }


def _get_badge(entry: CandidateRow) -> str:
    badges = {"chosen": entry.in_tree, "best": entry.winner, "tied": entry.tied}
    return next((badge for badge, applies in badges.items() if applies), "")
