"""Present a tree: as indented text, each node's prediction, and the nodes to expand."""

import heapq
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gaintree._util.text import format_count, format_row_count, make_printable
from gaintree.objectives.regression import RegressionObjective
from gaintree.schema import Category, Column
from gaintree.tree.conditions import (
    MAX_LISTED_CATEGORIES,
    CategoryCondition,
    Condition,
    format_category,
    format_condition,
)
from gaintree.tree.node import Node, Test
from gaintree.tree.stop import Stop
from gaintree.tree.tree import Tree
from gaintree.tree.values import find_pooled_leaves

LEGIBLE_LEAVES = 16


def select_expanded_nodes(tree: Tree, max_leaves: int, max_depth: int | None = None) -> set[int]:
    """Return the nodes to expand, so that at most `max_leaves` terminal nodes are visible.

    Subtrees are expanded in order of impurity decrease. The root is expanded regardless of its
    size.
    """
    cost_decrease = tree.cost - tree.sum_subtrees(tree.cost * tree.is_leaf)
    expanded: set[int] = set()
    heap, n_visible_leaves = [(0.0, 0)], 1
    while heap:
        _, node = heapq.heappop(heap)
        n_added = int(tree.n_children[node]) - 1
        too_deep = max_depth is not None and tree.depth[node] >= max_depth
        if tree.is_leaf[node] or too_deep or (node and n_visible_leaves + n_added > max_leaves):
            continue
        expanded.add(node)
        n_visible_leaves += n_added
        for child in tree[node].children:
            heapq.heappush(heap, (-cost_decrease[child.id], child.id))
    return expanded


MAX_INDENT_DEPTH = (
    40  # past this, lines carry their depth as a number, so text stays linear in size
)
EDITED_MARKER = "by hand"  # marks a split that a person chose


def to_text(
    tree: Tree,
    *,
    max_depth: int | None = None,
    max_categories: int | None = MAX_LISTED_CATEGORIES,
    numbered: bool = False,
) -> str:
    """One line per node. Branches below `max_depth` are folded into a count of their leaves.

    Leaves always show their numbers, and with `numbered` the other nodes do too.
    """
    root = tree[0]
    lines = [f"{make_printable(tree.schema.target.name)}: {summarize_node(root)}"]
    if root.is_leaf:
        return f"{lines[0]}  [leaf 0]"
    if numbered:
        lines[0] += "  [node 0]"
    leaf_counts = tree.sum_subtrees(tree.is_leaf)
    for prefix, condition, node in _generate_outline(root, max_depth):
        line = prefix + format_condition(condition, max_categories=max_categories)
        if tree.parent[node.id] in tree.edited_nodes:
            line += f" ({EDITED_MARKER})"
        if node.is_leaf:
            line += f" → {summarize_node(node)}  [leaf {node.id}]"
        elif max_depth is not None and node.depth >= max_depth:
            line += f" … {summarize_node(node)}  [{int(leaf_counts[node.id]):,} leaves]"
        elif numbered:
            line += f"  [node {node.id}]"
        lines.append(line)
    return "\n".join(
        [*lines, *list_prediction_notes(tree), *list_truncation_note(tree, max_categories)]
    )


def list_displayed_branches(node: Node) -> list[tuple[Condition, Node]]:
    """Return `node.branches` without the values that cannot reach the node."""
    tree, split, branches = node.tree, node.split, node.branches
    if split is None or not (split.routes or branches[0][0].column.has_missing):
        return branches
    is_retested, has_missing_rows, child = False, True, node.id
    while child and has_missing_rows:
        parent = tree.parent[child]
        if tree.feature[parent] == split.feature:
            is_retested = True
            has_missing_rows = child - tree.first_child[parent] == tree.missing_branch[parent]
        child = parent
    displayed = []
    for (condition, child_node), codes in zip(branches, split.group_codes_by_branch(), strict=True):
        if is_retested and codes:
            condition = CategoryCondition(
                condition.column, frozenset(codes), missing=condition.missing
            )
        displayed.append(
            (replace(condition, missing=condition.missing and has_missing_rows), child_node)
        )
    return displayed


def summarize_node(node: Node) -> str:
    """Format a node's prediction and row counts, such as `bad (53%, 73 of 139)`."""
    prediction, rate, statistics = format_prediction_parts(node)
    return f"{prediction} ({', '.join(filter(None, (rate, statistics)))})"


def get_displayed_label(node: Node) -> int:
    """Return the class to show for a node. A folded one shows a class that its leaves predict."""
    tree = node.tree
    return int((tree.label if node.is_leaf or not node.id else tree.displayed_label)[node.id])


def format_prediction_parts(node: Node) -> tuple[str, str, str]:
    """Return a node's class or number; a rate, if it is a class; and what its rows show.

    The rate is that of the predicted class, `53%`, or of the tree's positive class, `9% bad`.
    """
    tree, target, n_rows = node.tree, node.tree.schema.target, node.tree.n_rows[node.id]
    if isinstance(objective := tree.objective, RegressionObjective):
        return (
            format_mean(tree.value[node.id, 0], tree),
            "",
            _format_regression_statistics(node, objective),
        )
    label_index = get_displayed_label(node)
    label = format_category(target.classes[label_index])
    if not n_rows:
        return label, "", "no rows"
    displayed = label_index if tree.displayed_class is None else tree.displayed_class
    class_rows = tree.rows[node.id, displayed]
    is_observed_rate = not (tree.smoothing or tree.is_distilled or _list_monotonic_columns(tree))
    rate = class_rows / n_rows if is_observed_rate else tree.value[node.id, displayed]
    if tree.smoothing and target.width > 1:
        rate = min(max(rate, 1e-9), 1 - 1e-9)  # a smoothed tree is never certain
    text = format_rate(rate)
    if tree.displayed_class is not None:
        text += f" {format_class(target.classes[displayed])}"
    return label, text, f"{format_row_count(class_rows)} of {format_row_count(n_rows)}"


def format_class(label: Category) -> str:
    """Format a class to follow a rate, where `53% 1` would read as one number."""
    text = format_category(label)
    return f"class {text}" if text.lstrip("-").replace(".", "", 1).isdigit() else text


def _format_regression_statistics(node: Node, objective: RegressionObjective) -> str:
    tree, n_rows = node.tree, node.tree.n_rows[node.id]
    rows, weight = format_count(n_rows, "row"), tree.weight[node.id]
    if objective.models_counts:
        events = format_count(round(tree.mean[node.id] * weight, 6), "event")
        if tree.schema.target.survival:
            return ", ".join(filter(None, [_format_median(tree, node.id), events, rows]))
        exposure = f", exposure {format_row_count(weight)}" if tree.schema.target.exposure else ""
        return f"{events}{exposure}, {rows}"
    center = format_mean((tree.mean if objective.predicts_mean else tree.center)[node.id], tree)
    dispersion = format_mean(objective.get_dispersions(tree)[node.id], tree)
    statistics = f"{objective.dispersion_name} {dispersion}, {rows}"
    if n_rows and center != format_mean(tree.value[node.id, 0], tree):
        return f"{objective.center_name} {center}, {statistics}"
    return statistics


def _format_median(tree: Tree, node: int) -> str:
    if not (tree.curves and node in tree.curves):
        return ""
    median = tree.curves[node].median
    return "median not reached" if np.isnan(median) else f"median {median:,.6g}"


def format_rate(rate: float) -> str:
    """Format a percentage, which is 0% or 100% only if that is exact."""
    if 0 < rate < 0.001 or 0.999 < rate < 1 - 1e-12:
        return "<0.1%" if rate < 0.5 else ">99.9%"
    return f"{rate:.1%}" if 0 < rate < 0.01 or 0.99 < rate <= 0.999 else f"{rate:.0%}"


def format_mean(value: float, tree: Tree) -> str:
    """Format a regression value, to three digits of the root's dispersion."""
    objective = tree.objective
    assert isinstance(objective, RegressionObjective)
    scale = objective.get_dispersions(tree)
    _, exponent = f"{scale[0] or value:e}".split("e")
    decimals = max(2 - int(exponent), 0)
    return f"{value:,.{decimals}f}" if decimals < 10 and abs(value) < 1e15 else f"{value:.6g}"


def _generate_outline(root: Node, max_depth: int | None) -> Iterator[tuple[str, Condition, Node]]:
    """Yield each branch in preorder, with its line prefix."""
    pending = _list_pending_branches(root, "")
    while pending:
        indent, is_last, condition, node = pending.pop()
        too_deep = node.depth > MAX_INDENT_DEPTH
        yield (
            indent + (f"({node.depth}) " if too_deep else "└─ " if is_last else "├─ "),
            condition,
            node,
        )
        if max_depth is None or node.depth < max_depth:
            pending += _list_pending_branches(
                node, indent + ("" if too_deep else "   " if is_last else "│  ")
            )


def _list_pending_branches(node: Node, indent: str) -> list[tuple[str, bool, Condition, Node]]:
    return [
        (indent, i == 0, *branch)
        for i, branch in enumerate(reversed(list_displayed_branches(node)))
    ]


def list_prediction_notes(tree: Tree) -> list[str]:
    """Return the notes on how the values were set, and how unseen values are routed."""
    notes = _list_constraint_notes(tree)
    if tree.smoothing or tree.is_distilled:
        subject = "Predictions" if tree.schema.target.is_regression else "Probabilities"
        rows = format_count(tree.smoothing, "row")
        source = "the teacher's answers" if tree.is_distilled else "the node above"
        method = f"smoothed with {rows} of {source}" if tree.smoothing else f"the mean of {source}"
        notes.append(f"{subject} are {method}; the counts are real.")
    if any(tree.schema.columns[feature].rare for feature in tree.features_used):
        notes.append("Values with only a few rows are pooled as rare; a new one goes with them.")
    return notes + _list_unseen_value_note(tree)


def _list_constraint_notes(tree: Tree) -> list[str]:
    target, notes = tree.schema.target, []
    if target.survival:
        notes.append(
            f"Predictions are hazard ratios against all rows; medians are of "
            f"{make_printable(target.exposure)}. The event is "
            f"{make_printable(target.name)} = {format_category(target.survival.event_value)}."
        )
    elif target.exposure:
        notes.append(
            f"Predictions are rates: events per unit of {make_printable(target.exposure)}."
        )
    if target.threshold is not None and target.positive is not None:
        name = format_class(target.classes[target.positive])
        notes.append(f"A leaf predicts {name} from a probability of {target.threshold!r} up.")
    elif target.costs and target.width == 2:
        (true_negative, false_positive), (false_negative, true_positive) = target.costs
        if false_negative > true_positive and false_positive > true_negative:
            threshold = (false_positive - true_negative) / (
                false_positive - true_negative + false_negative - true_positive
            )
            displayed = tree.positive != 0
            name, threshold = (
                format_class(target.classes[displayed]),
                threshold if displayed else 1 - threshold,
            )
            notes.append(f"By the costs, a leaf predicts {name} above {threshold:.1%} {name}.")
    elif target.costs:
        notes.append("Each leaf predicts the class of least expected cost.")
    if target.class_weights and tree.smoothing:
        notes.append("Probabilities are weighted by the class weights; they are not true rates.")
    if constraints := _list_monotonic_columns(tree):
        displayed = tree.positive != 0
        subject = (
            "The prediction"
            if target.is_regression
            else f"The probability of {format_class(target.classes[displayed])}"
        )
        sign = 1 if target.is_regression or displayed else -1
        clauses = [
            f"never {'falls' if c.monotonic == sign else 'rises'} as {make_printable(c.name)} rises"
            for c in constraints
        ]
        notes.append(f"{subject} {', and '.join(clauses)}.")
        if pooled := find_pooled_leaves(tree):
            listed = ", ".join(map(str, pooled[:MAX_LISTED_CATEGORIES]))
            others = " and others" if len(pooled) > MAX_LISTED_CATEGORIES else ""
            notes.append(
                f"To keep that order, leaves {listed}{others} are pooled, so their predictions "
                "are not their own rows'."
            )
    return notes


def _list_monotonic_columns(tree: Tree) -> list[Column]:
    columns = (tree.schema.columns[feature] for feature in tree.features_used)
    return [column for column in columns if column.monotonic]


def list_truncation_note(tree: Tree, max_categories: int | None) -> list[str]:
    """Return a note on how to print a category list whole, if one may be truncated."""
    longest = np.bincount(tree.first_child.repeat(np.diff(tree.route_start)) + tree.route_branch)
    if max_categories is None or longest.max(initial=0) <= max_categories + 1:
        return []
    return ["Long lists are cut short: --all, or max_categories=None, gives them whole."]


def _list_unseen_value_note(tree: Tree) -> list[str]:
    """Return a note on the routing of values that did not occur in training."""
    columns = [tree.schema.columns[feature] for feature in tree.features_used]
    has_categories = any(column.is_category and not column.is_boolean for column in columns)
    if tree.blends:
        is_category_test = tree.test == Test.CATEGORY
        has_empty_branch = (np.diff(tree.route_start) < tree.n_children)[is_category_test].any()
        destination = "the heaviest branch" + (
            ", or an empty one for all others" if has_empty_branch else ""
        )
        new = f" A new category follows {destination}." if has_categories else ""
        return [f"A row with a missing value is shared among the branches by their weight.{new}"]
    applies = {
        "a missing value": any(not c.has_missing for c in columns),
        "a category": has_categories,
    }
    unseen = [text for text in applies if applies[text]]
    subject = " or ".join(unseen).capitalize()
    branch = (
        "the branch that was heavier at first"
        if _has_lighter_default_branch(tree)
        else "the heavier branch"
    )
    return [f"{subject} not shown above follows {branch}."] if unseen else []


def _has_lighter_default_branch(tree: Tree) -> bool:
    """Return whether an edit or a refit left unseen values on a lighter branch."""
    if not (tree.edited_nodes or (tree.stop == Stop.EDITED).any()):
        return False
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        column = tree.schema.columns[tree.feature[node]]
        fractions = tree.branch_fraction[tree.first_child[node] :][: tree.n_children[node]]
        is_lighter = fractions < fractions.max()
        if not column.has_missing and is_lighter[tree.missing_branch[node]]:
            return True
        if (
            tree.test[node] == Test.CATEGORY
            and not column.rare
            and is_lighter[tree.unseen_branch[node]]
        ):
            return True
    return False
