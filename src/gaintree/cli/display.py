"""Print trees and their scores, or convert them for JSON."""

import math
from typing import Any

import numpy as np

from gaintree._util.text import format_count, format_row_count, format_table
from gaintree.cli.output import print_paragraph, print_result
from gaintree.model import Model, PruningCurve
from gaintree.model.evaluation import Evaluation, Metric, format_percent
from gaintree.tree import Node, Tree
from gaintree.tree.conditions import format_condition
from gaintree.tree.text import list_displayed_branches, to_text

MAX_LINES = 80
MAX_CATEGORIES = 4  # on a line of a shortened tree
MAX_MATRIX_WIDTH = 160  # characters; a wider confusion matrix is left to --json
MAX_CLASSES = 50


def print_tree(tree: Tree, *, truncation_hint: str) -> None:
    """Print the levels that fit in `MAX_LINES`, then `truncation_hint` if any are omitted."""
    if tree.n_nodes <= MAX_LINES:
        print_result(to_text(tree))
        return
    cumulative_line_counts = np.cumsum(np.bincount(tree.depth))
    depth = max(int(np.count_nonzero(cumulative_line_counts <= MAX_LINES)) - 1, 1)
    lines = to_text(tree, max_depth=depth, max_categories=MAX_CATEGORIES).split("\n")
    if cumulative_line_counts[depth] > MAX_LINES:  # the root alone has that many branches
        lines[MAX_LINES:] = ["└─ …"]
    print_result("\n".join(lines))
    size = f"{format_count(tree.n_leaves, 'leaf', 'leaves')} and depth {tree.max_depth:,}"
    print_result(f"Shortened: the tree has {size}.\nTo see all of it, {truncation_hint}", dim=True)


def model_to_dict(model: Model) -> dict[str, Any]:
    """Return the model as JSON-compatible values, with its nodes in preorder."""
    tree, target = model.tree, model.tree.schema.target
    conditions = {
        child.id: format_condition(condition)
        for node in tree.walk()
        for condition, child in list_displayed_branches(node)
    }
    return {
        "target": target.name,
        "task": "regression" if target.is_regression else "classification",
        "classes": target.classes,
        "algorithm": model.algorithm,
        "columns": [{"name": column.name, "type": column.kind} for column in tree.schema.columns],
        "leaves": tree.n_leaves,
        "depth": tree.max_depth,
        "optimal": model.optimal,
        "nodes": [_node_to_dict(node, conditions.get(node.id)) for node in tree.walk()],
    }


def _node_to_dict(node: Node, condition: str | None) -> dict[str, Any]:
    tree, target = node.tree, node.tree.schema.target
    fields = {
        "node": node.id,
        "parent": tree.parent[node.id] if node.id else None,
        "condition": condition,
        "is_leaf": node.is_leaf,
        "rows": tree.n_rows[node.id],
    }
    if target.is_regression:
        return fields | {
            "prediction": tree.value[node.id, 0],
            "mean": tree.mean[node.id],
            "sd": tree.target_std[node.id],
        }
    return fields | {
        "prediction": target.classes[tree.label[node.id]],
        "class_rows": tree.rows[node.id],
        "probabilities": tree.value[node.id],
    }


def print_size_curve(curve: PruningCurve) -> None:
    """Print the validation score at each doubling of the number of leaves."""
    doublings = 2 ** np.arange(1, curve.leaves[-1].bit_length())
    indices = np.union1d(np.searchsorted(curve.leaves, doublings), [curve.chosen]).astype(int)
    rows = [
        [
            f"{curve.leaves[i]:,}",
            f"{curve.validation[i]:z.3f}",
            "← this tree" if i == curve.chosen else "",
        ]
        for i in indices.tolist()
    ]
    if curve.ceiling is not None:
        rows.append(["teacher", f"{curve.ceiling:z.3f}", ""])
    print_result()
    print_result("Validation score by size", bold=True)
    print_result(format_table([["leaves", curve.metric, ""], *rows], ">><"))
    print_paragraph("gaintree resize takes another size from the saved model.", dim=True)


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the metrics beside the baseline's, the per-class metrics and the conclusion."""
    print_result(evaluation.title, bold=True)
    if evaluation.folds:
        print_paragraph(str(evaluation.folds))
    heading = ["", "tree", "± sd" if evaluation.n_folds else "", "95% interval", "baseline"]
    rows = [_format_metric_row(metric) for metric in evaluation.shown_metrics]
    if evaluation.optimistic_metrics:
        heading[1], optimistic_heading = evaluation.scheme_labels
        heading.append(optimistic_heading)
        optimistic = {m.label: m.format(m.tree) for m in evaluation.optimistic_metrics}
        rows = [[*row, optimistic[row[0]]] for row in rows]
    print_result(format_table([heading, *rows], "<><<>"))
    if evaluation.classes:
        print_result()
        _print_class_metrics(evaluation)
    print_result()
    print_paragraph(
        evaluation.conclusion, fg="green" if evaluation.standing == "better" else "yellow"
    )


def _format_metric_row(metric: Metric) -> list[str]:
    std_text = "" if math.isnan(metric.spread) else f"± {metric.format(metric.spread)}"
    value, baseline = metric.format(metric.tree), metric.format(metric.baseline)
    return [metric.label, value, std_text, metric.interval_text, baseline]


def _print_class_metrics(evaluation: Evaluation) -> None:
    rates = [["rows", "precision", "recall"]] + [
        [
            f"{class_metrics.rows:,}",
            format_percent(class_metrics.precision),
            format_percent(class_metrics.recall),
        ]
        for class_metrics in evaluation.classes
    ]
    names = [class_metrics.name for class_metrics in evaluation.classes]
    if evaluation.confusion is not None and len(names) <= MAX_CLASSES:
        cells = [names, *([format_row_count(cell) for cell in row] for row in evaluation.confusion)]
        lines = zip(["actual ↓ predicted →", *names], cells, rates, strict=True)
        matrix = format_table(
            [[name, *row, "│", *rate_cells] for name, row, rate_cells in lines], "<>"
        )
        if matrix.index("\n") <= MAX_MATRIX_WIDTH:
            print_result("Confusion matrix", bold=True)
            print_result(matrix)
            return
    rows = [[name, *rate_cells] for name, rate_cells in zip(["class", *names], rates, strict=True)]
    print_result(format_table(rows[: MAX_CLASSES + 1], "<>"))
    if len(names) > MAX_CLASSES:
        print_result(
            f"… and {format_count(len(names) - MAX_CLASSES, 'more class', 'more classes')}"
        )
    print_paragraph("The confusion matrix is too wide to print; --json has the rest.", dim=True)
