"""The text that plots and pages share: labels of nodes and edges, notes, and settings."""

import re
from numbers import Integral
from typing import Any

import numpy as np

from gaintree._util.text import format_count, make_printable
from gaintree.learners.registry import get_learner_class
from gaintree.model import Model, PruningCurve
from gaintree.report import palette
from gaintree.schema import Column, Target
from gaintree.tree import Node, Tree
from gaintree.tree.conditions import (
    Condition,
    RangeCondition,
    format_category,
    format_condition,
    format_value,
)
from gaintree.tree.text import (
    format_class,
    format_mean,
    format_prediction_parts,
    get_displayed_label,
    list_prediction_notes,
)

MAX_LISTED_SETTINGS = 4  # costs, weights or columns in one sentence

PRUNERS = {
    "none": "The tree was not pruned.",
    "error_based": "The tree was pruned by C4.5's estimate of its errors.",
    "reduced_error": "The tree was pruned on rows that were set aside.",
}
# The parameters that `describe_settings` or the tree's footnote state, and two that change no tree.
DESCRIBED_PARAMS = {
    *("criterion", "costs", "class_weight", "pos_label", "monotonic_cst", "round_to", "smoothing"),
    *("min_samples_leaf", "min_weight_fraction_leaf", "max_depth", "max_leaf_nodes", "prune"),
    *("n_jobs", "verbose"),
}


def describe_settings(model: Model) -> list[str]:
    """Describe the constraints, criterion, pruning and default routes in sentences."""
    tree, settings = model.tree, model.settings
    criterion = tree.objective.criterion_label
    if settings.get("criterion") == "gain_ratio" or model.algorithm == "c45":
        criterion = "gain ratio"
    is_greedy = model.algorithm in ("cart", "id3", "c45", "survival")
    others = list_changed_settings(model, DESCRIBED_PARAMS)
    sentences = [
        *_describe_costs(tree.schema.target),
        *_describe_class_weights(settings.get("class_weight")),
        *_describe_size_limits(settings),
        *_describe_rounding(tree, settings.get("round_to")),
        f"Splits were chosen by {criterion}." if is_greedy else "",
        _describe_pruning(model),
        *list_prediction_notes(tree),
        f"Other settings: {', '.join(others)}." if others else "",
    ]
    return [sentence for sentence in sentences if sentence]


def list_changed_settings(model: Model, excluded: set[str]) -> list[str]:
    """Return `name=value` for each scalar or dict parameter that is not at its default."""
    defaults = vars(get_learner_class(model.algorithm, model.tree.schema.target.task)())
    return [
        make_printable(f"{name}={value!r}")
        for name, value in model.settings.items()
        if name not in excluded
        and isinstance(value, str | int | float | dict)
        and value != defaults.get(name)
    ]


def _join_truncated(items: list[str]) -> str:
    more = (
        f"; and {len(items) - MAX_LISTED_SETTINGS:,} more"
        if len(items) > MAX_LISTED_SETTINGS
        else ""
    )
    return "; ".join(items[:MAX_LISTED_SETTINGS]) + more


def _describe_costs(target: Target) -> list[str]:
    if not target.costs:
        return []
    names, phrases = [format_category(label) for label in target.classes], []
    for actual, row in enumerate(target.costs):
        misses = {cost for predicted, cost in enumerate(row) if predicted != actual}
        if len(misses) == 1 and not row[actual]:
            phrases += [f"missing {names[actual]} costs {cost:,.6g}" for cost in misses - {1}]
            continue
        phrases += [
            f"predicting {names[predicted]} for {names[actual]} costs {cost:,.6g}"
            for predicted, cost in enumerate(row)
            if cost != (predicted != actual)
        ]
    if not phrases:
        return ["Every mistake costs 1."]
    return [f"Costs: {_join_truncated(phrases)}. Any other mistake costs 1."]


def _describe_class_weights(class_weight: Any) -> list[str]:
    if class_weight is None:
        return []
    if isinstance(class_weight, str):
        return ["The classes were weighted to count alike."]
    phrases = [f"{format_category(label)} {weight:,.6g}" for label, weight in class_weight.items()]
    return [f"Class weights: {_join_truncated(phrases)}."]


def _describe_size_limits(settings: Any) -> list[str]:
    sentences, min_samples = [], settings.get("min_samples_leaf", 1)
    if not isinstance(min_samples, Integral):
        sentences.append(f"No leaf has under {100 * min_samples:.4g}% of the training rows.")
    elif int(min_samples) > 1:
        sentences.append(f"No leaf has under {format_count(int(min_samples), 'training row')}.")
    if fraction := settings.get("min_weight_fraction_leaf"):
        sentences.append(f"No leaf has under {100 * fraction:.4g}% of the training weight.")
    if (depth := settings.get("max_depth")) is not None:
        sentences.append(f"A rule has at most {format_count(depth, 'test')}.")
    if leaves := settings.get("max_leaf_nodes"):
        sentences.append(f"The tree has at most {format_count(leaves, 'leaf', 'leaves')}.")
    return sentences


def _describe_rounding(tree: Tree, round_to: Any) -> list[str]:
    if isinstance(round_to, str):
        return ["Each cut is the roundest number that loses next to nothing."]
    columns = (tree.schema.columns[feature] for feature in tree.features_used)
    steps = [f"{format_value(c, c.step)} for {make_printable(c.name)}" for c in columns if c.step]
    return [f"Cuts are multiples of {_join_truncated(steps)}."] if steps else []


def _describe_pruning(model: Model) -> str:
    if model.edits:
        return "The tree was edited or refitted afterwards, so these limits are those of its fit."
    if model.optimal is not None:
        return "It is " + ("proved" if model.optimal else "not proved") + " optimal for its depth."
    if model.pruning_curve:
        return (
            f"Its size was chosen on rows that it did not learn from. {model.folds or ''}".strip()
        )
    return PRUNERS.get(model.settings.get("prune", ""), "")


MAX_EDGE_LENGTH = 68  # characters; the rules list every category
MAX_COLUMNS = 20  # in a chart of importances

_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT_PHRASE = re.compile(rf"[{_RIGHT_TO_LEFT}](?:[ _.\-\u200c]?[{_RIGHT_TO_LEFT}\d])*")


def format_title(tree: Tree) -> str:
    return f"Predicting {make_printable(tree.schema.target.name)}"


def format_feature_name(node: Node) -> str:
    """Return the name of the column that `node` tests."""
    return make_printable(node.tree.schema.names[node.tree.feature[node.id]])


def format_edge_label(condition: Condition) -> str:
    """Return `condition` with as many categories as fit, and with ≤ and ≥."""
    if isinstance(condition, RangeCondition):
        return format_condition(condition, named=False).replace("<=", "≤").replace(">=", "≥")
    for max_categories in (16, 12, 8, 6, 5, 4, 3, 2):
        text = format_condition(condition, named=False, max_categories=max_categories)
        if len(text) <= MAX_EDGE_LENGTH:
            break
    return text.replace("<=", "≤") if condition.column.ordered else text


def format_prediction(node: Node) -> tuple[str, str]:
    """Return the prediction and its support, such as `53% bad` and `73 of 139`."""
    tree, (label, rate, evidence) = node.tree, format_prediction_parts(node)
    if tree.schema.target.is_regression:
        return label, evidence
    label = format_class(tree.schema.target.classes[get_displayed_label(node)])
    if rate and tree.displayed_class is not None:
        return f"{label}: {rate}", evidence
    return f"{rate} {label}".lstrip(), evidence


def format_tree_size(tree: Tree) -> str:
    leaves = format_count(tree.n_leaves, "leaf", "leaves")
    return f"{leaves}, learned from {format_count(tree.n_rows[0], 'row')}"


def list_footnotes(tree: Tree) -> list[str]:
    """Return notes on the default routes, and on row weights."""
    weighted = "Rows were weighted: a leaf predicts by weight, and shows real counts."
    return (
        [*list_prediction_notes(tree), weighted]
        if is_weighted(tree)
        else list_prediction_notes(tree)
    )


def is_weighted(tree: Tree) -> bool:
    if tree.schema.target.exposure:  # which is a factor of the weights
        return tree.effective_size is not None
    return not np.allclose(tree.rows, tree.weights)


def make_colour_key(tree: Tree) -> list[tuple[str, str]]:
    """Return the legend's (label, colour) pairs: the classes, or the scale of means."""
    if palette.has_colour_per_class(tree):
        names = [shorten_text(format_category(label), 30) for label in tree.schema.target.classes]
        return list(zip(names, palette.CLASS_COLOURS, strict=False))
    if not tree.schema.target.is_regression or tree.n_leaves == 1:
        return []
    low, high = palette.compute_mean_range(tree)
    name = "hazard ratio" if tree.schema.target.survival else tree.objective.center_name
    means = [format_mean(mean, tree) for mean in (low, low / 2 + high / 2, high)]
    return list(
        zip(
            [f"{name} {means[0]}", *means[1:]],
            palette.LOW_TO_HIGH,
            strict=True,
        )
    )


def isolate_rtl_text(text: str) -> str:
    """Put direction marks around right-to-left phrases, which reorder adjacent numbers."""
    return _RIGHT_TO_LEFT_PHRASE.sub("\u200e\\g<0>\u200e", text)


def shorten_text(text: str, max_length: int) -> str:
    """Elide the middle of `text` to fit `max_length`. Names often differ only at the end."""
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length - max_length // 3 - 1]}…{text[-(max_length // 3) :]}"
    )


def list_importances(tree: Tree) -> list[tuple[str, float]]:
    """Return (name, importance) pairs, descending, merging those beyond `MAX_COLUMNS`."""
    used = sorted(tree.features_used, key=lambda feature: -tree.importances[feature])
    rest = used[MAX_COLUMNS - 1 :] if len(used) > MAX_COLUMNS else []
    listed = used[: len(used) - len(rest)]
    bars = [(make_printable(tree.schema.names[j]), float(tree.importances[j])) for j in listed]
    others = [(f"{len(rest):,} others together", float(tree.importances[rest].sum()))]
    return bars + others if rest else bars


def format_importance_note(tree: Tree) -> str:
    if not tree.features_used:
        return "The tree is a single leaf: it tests no column."
    unused = len(tree.schema.columns) - len(tree.features_used)
    untested = f"\n{format_count(unused, 'other column is', 'other columns are')} never tested."
    removed = f"Each column's share of the {tree.objective.impurity_label} that the tree removes."
    return removed + (untested if unused else "")


def format_size_score(curve: PruningCurve, position: int) -> str:
    """Such as `7 leaves: validation accuracy 96.5%`."""
    score = format_score(curve.validation[position], curve)
    size = format_count(curve.leaves[position], "leaf", "leaves")
    return f"{size}: validation {curve.metric} {score}"


def format_metric_note(curve: PruningCurve) -> str:
    """A sentence to append about a score that readers may not know."""
    meaning = (
        " Brier skill rates probabilities: 0 is no better than the classes' shares, 1 is perfect."
    )
    return meaning if curve.metric == "Brier skill" else ""


def is_percentage(curve: PruningCurve) -> bool:
    return curve.metric.endswith("accuracy")


def format_score(score: float, curve: PruningCurve) -> str:
    return f"{score:.1%}" if is_percentage(curve) else f"{score:z.3f}"


def format_tick(column: Column, value: float) -> str:
    """A round number on a column's axis."""
    value, sign = (value * 100, "%") if column.symbol == "%" else (value, "")
    return (f"{value:z,.10g}" if abs(value) >= 1e4 else f"{value:z.10g}") + sign
