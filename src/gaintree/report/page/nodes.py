"""Serialize the tree, its rules and its form fields for the page's JavaScript."""

from typing import Any

import numpy as np

from gaintree._util.text import format_count, format_row_count, make_printable
from gaintree.explain.counterfactuals import format_cell, list_requirements
from gaintree.explain.rules import extract_rules
from gaintree.model import Model
from gaintree.model.profiles import round_range_outward
from gaintree.report import labels, palette
from gaintree.schema import UNSEEN, Column, Kind
from gaintree.table import Table, Values
from gaintree.tree import Node, Tree
from gaintree.tree.conditions import (
    MAX_LISTED_CATEGORIES,
    Bound,
    CategoryCondition,
    Condition,
    RangeCondition,
    format_category,
    format_condition,
    format_value,
)
from gaintree.tree.text import (
    EDITED_MARKER,
    LEGIBLE_LEAVES,
    format_mean,
    format_prediction_parts,
    format_rate,
    get_displayed_label,
    list_displayed_branches,
    select_expanded_nodes,
)
from gaintree.tree.tree import BLEND_TOLERANCE

MAX_CLASSES = 9  # listed at one node
MAX_EDGE_LABEL_LENGTH = 100  # characters on an edge
MAX_COUNTERFACTUAL_LEAVES = 2000  # a larger tree's requirements would double the page


def serialize_tree(tree: Tree) -> dict[str, Any]:
    target = tree.schema.target
    features = list_tested_features(tree)
    field_by_feature = {feature: index for index, feature in enumerate(features)}
    nodes = [_serialize_node(tree[i]) for i in range(tree.n_nodes)]
    leaves_below = tree.sum_subtrees(tree.is_leaf).astype(int).tolist()
    for i, colour in enumerate(palette.get_node_colours(tree)):
        nodes[i] |= {"colour": colour, "leaves": leaves_below[i]}
    for i in (~tree.is_leaf).nonzero()[0].tolist():
        nodes[i]["column"] = field_by_feature[int(tree.feature[i])]
        if i in tree.edited_nodes:
            nodes[i]["marks"] = [EDITED_MARKER]
        if (split := tree[i].split) and split.routes:
            nodes[i]["listed"] = list(split.routes)
        for (condition, child), (shown, _) in zip(
            tree[i].branches, list_displayed_branches(tree[i]), strict=True
        ):
            nodes[child.id] |= {"parent": i, **_serialize_branch(condition, shown, child)}
    return {
        "nodes": nodes,
        "unfolded": sorted(select_expanded_nodes(tree, LEGIBLE_LEAVES)),
        "columns": [{"name": make_printable(tree.schema.names[feature])} for feature in features],
        "classes": [
            {"name": format_category(label), "colour": palette.get_class_colour(position)}
            for position, label in enumerate(target.classes)
        ],
        "colourPerClass": palette.has_colour_per_class(tree),
        "tieOrder": list(map(int, target.competing_classes)),
        "threshold": target.threshold,
        "positive": target.positive,
        "blendTie": BLEND_TOLERANCE,
    }


def list_tested_features(tree: Tree) -> list[int]:
    """The columns that the tree tests, those nearest the root first."""
    return list(dict.fromkeys(tree.feature[~tree.is_leaf].tolist()))


def serialize_rules(tree: Tree) -> list[dict[str, Any]]:
    return [_serialize_rule(tree, rule) for rule in extract_rules(tree).iter_rows(named=True)]


def _serialize_node(node: Node) -> dict[str, Any]:
    tree, n_rows = node.tree, float(node.tree.n_rows[node.id])
    headline, evidence = labels.format_prediction(node)
    payload = {
        "rows": n_rows,
        "size": format_count(n_rows, "row"),
        "headline": headline,
        "evidence": evidence,
        "impurity": f"{tree.impurity[node.id]:.4g}",
        "stop": int(tree.stop[node.id]),
    }
    if tree.schema.target.is_regression:
        return payload
    counts = tree.rows[node.id].tolist()
    present = [k for k, count in enumerate(counts) if count]
    if not palette.has_colour_per_class(tree):
        present.sort(key=lambda k: -counts[k])
    mix = [(k, round(counts[k] / n_rows, 4), format_row_count(counts[k])) for k in present]
    if tree.blends and node.is_leaf:
        payload["value"] = [(k, p) for k, p in enumerate(tree.value[node.id].tolist()) if p]
    return payload | {
        "label": get_displayed_label(node),
        "support": ", ".join(filter(None, format_prediction_parts(node)[1:])),
        "mix": mix[:MAX_CLASSES],
        "otherClasses": len(mix[MAX_CLASSES:]),
    }


def _serialize_branch(condition: Condition, shown: Condition, child: Node) -> dict[str, Any]:
    payload: dict[str, Any] = {
        "answer": labels.shorten_text(labels.format_edge_label(shown), MAX_EDGE_LABEL_LENGTH),
        "test": format_condition(shown, max_categories=MAX_LISTED_CATEGORIES),
        "condition": {"missing": condition.missing, **_serialize_condition(condition)},
    }
    if (full_test := format_condition(shown)) != payload["test"]:
        payload["wholeTest"] = full_test
    if child.tree.blends:
        payload["share"] = float(child.tree.branch_fraction[child.id])
    return payload


def _serialize_condition(condition: Condition) -> dict[str, Any]:
    if isinstance(condition, RangeCondition):
        return {
            "type": "range",
            "low": _serialize_bound(condition.low),
            "high": _serialize_bound(condition.high),
        }
    if isinstance(condition, CategoryCondition):
        return {"type": "among", "codes": sorted(condition.codes), "negated": condition.negated}
    return {"type": "missing"}


def _serialize_bound(bound: Bound | None) -> dict[str, Any] | None:
    """The value is text, since JSON has no infinity and JavaScript would round a large integer."""
    return {"value": str(bound.value), "inclusive": bound.inclusive} if bound else None


def _serialize_rule(tree: Tree, rule: dict[str, Any]) -> dict[str, Any]:
    """The cells of a rule's row, and under `order` the numbers that they are sorted by."""
    bounds = [] if rule["low"] is None else [rule["low"], rule["high"]]
    if tree.schema.target.is_regression:
        prediction, rate = (format_mean(rule[name], tree) for name in ("prediction", "sd"))
        interval, whisker = [format_mean(bound, tree) for bound in bounds], None
        order = {"prediction": rule["prediction"], "rate": rule["sd"]}
    else:
        prediction = format_category(tree.schema.target.classes[tree.label[rule["leaf"]]])
        if bounds and tree.displayed_class is not None:  # every rule shows that one class's rate
            rule = rule | {name: rule[f"positive_{name}"] for name in ("low", "rate", "high")}
            bounds = [rule["low"], rule["high"]]
        rate = format_rate(rule["rate"]) if bounds else ""
        interval = [format_rate(bound) for bound in bounds]
        whisker = [round(rule[name], 3) for name in ("low", "rate", "high")] if bounds else None
        order = {"rate": rule["rate"] if bounds else -1}
    return {
        "leaf": rule["leaf"],
        "rule": rule["rule"],
        "byHand": list(map(make_printable, rule.get("by_hand", ()))),
        "prediction": prediction,
        "rows": format_row_count(rule["rows"]),
        "rate": rate,
        "interval": " to ".join(interval),
        "whisker": whisker,
        "order": {"rows": rule["rows"], **order},
    }


DATE_HINTS: dict[str | None, str] = {"dmy": "dd/mm/yyyy", "mdy": "mm/dd/yyyy"}


def serialize_form_fields(tree: Tree, table: Table) -> list[dict[str, Any]]:
    return [
        _serialize_field(tree.schema.columns[j], table.column(j))
        for j in list_tested_features(tree)
    ]


def serialize_counterfactuals(model: Model, table: Table) -> dict[str, Any] | None:
    """Return what the form needs to find the smallest change that reaches another class."""
    tree = model.tree
    if tree.schema.target.is_regression or tree.n_leaves > MAX_COUNTERFACTUAL_LEAVES:
        return None
    search, features = list_requirements(model, table), list_tested_features(tree)

    def serialize_value(column: Column, value: float | None) -> dict[str, str] | None:
        if value is None:
            return None
        text = format_cell(column, value) if column.is_category else format_value(column, value)
        return {"value": str(value), "text": make_printable(text)}

    requirements = [
        {
            "column": features.index(feature),
            "condition": {"missing": condition.missing, **_serialize_condition(condition)},
            "lowest": serialize_value(condition.column, lowest),
            "highest": serialize_value(condition.column, highest),
            "typical": serialize_value(condition.column, typical),
        }
        for feature, condition, lowest, highest, typical in search.requirements
    ]
    scales = [search.scales[feature] for feature in features]
    return {
        "requirements": requirements,
        "leaves": list(search.indices_by_leaf.items()),
        "scales": [{"knots": s.knots.tolist(), "quantiles": s.quantiles.tolist()} for s in scales],
    }


def _serialize_field(column: Column, values: Values) -> dict[str, Any]:
    zoned = column.time_zone is not None
    day = DATE_HINTS.get(column.notation, "yyyy-mm-dd")
    hints = {Kind.DATE: day, Kind.TIMESTAMP: f"{day} hh:mm UTC" if zoned else f"{day} hh:mm"}
    options = [(code, format_category(value)) for code, value in enumerate(column.categories)]
    if column.is_category and not column.is_boolean:
        options.append((UNSEEN, "(something else)"))
    return {
        "name": make_printable(column.name),
        "kind": column.kind.value,
        "notation": column.notation,
        "symbol": column.symbol,
        "ticksPerDay": column.ticks_per_day,
        "zoned": zoned,
        "hint": hints.get(column.kind, ""),
        "options": options,
        **({} if column.is_category else _serialize_range(column, values)),
    }


def _serialize_range(column: Column, values: Values) -> dict[str, Any]:
    finite_values = values.data[~values.is_missing() & np.isfinite(values.data)]
    if not len(finite_values):
        return {}
    if column.is_number:
        return {
            "range": list(round_range_outward(column, finite_values.min(), finite_values.max()))
        }
    # Whole days, as `rounded_range` gives, but from ticks that a float could not hold.
    per_day = column.ticks_per_day
    first = int(finite_values.min()) // per_day
    last = int(finite_values.max()) // per_day
    return {
        "range": [float(first * per_day), float((last + 1) * per_day - 1)],
        "days": [str(np.datetime64(day, "D")) for day in (first, last)],
    }
