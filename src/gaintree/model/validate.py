"""Checks of a model file beyond the types of its fields."""

import math

import msgspec
import numpy as np

from gaintree.model.profiles import Profile
from gaintree.model.provenance import FINGERPRINT_VALUES, Sketch
from gaintree.model.records import (
    PAIRED_SETTINGS,
    ColumnRecord,
    CurveRecord,
    Document,
    EvaluationRecord,
    NodeRecord,
    Scalar,
    SizesRecord,
    SplitRecord,
    TargetRecord,
    is_paired,
)
from gaintree.objectives import get_objective
from gaintree.tree.intervals import Calibration

CALENDAR_DAYS = 2**31  # dates are held in 32 bits by every frame library


def check_document(document: Document) -> None:
    names = [column.name for column in document.columns]
    _check_condition(len(set(names)) == len(names), "two columns have the same name")
    for column in document.columns:
        _check_condition(
            max(column.rare, default=-1) < len(column.categories), "a rare code is too high"
        )
        _check_condition(
            column.kind == "category" or not column.ordered, "only categories are ordered"
        )
        _check_values(column.categories, f"the categories of {column.name!r}")
        _check_condition(
            column.kind == "category" or not column.categories, f"{column.name!r} has categories"
        )
    _check_target(document.target)
    regression = get_objective(document.criterion).task == "regression"
    _check_condition(
        regression != bool(document.target.classes),
        "the criterion is for another task",
    )
    _check_condition(not (regression and document.blends), "a regression tree cannot blend")
    for name in PAIRED_SETTINGS:
        if isinstance(pairs := document.settings.get(name), list) and name != "monotonic_cst":
            _check_condition(is_paired(pairs), f"{name} is not in pairs")
    quantiles = list(document.error_quantiles)
    _check_condition(quantiles == sorted(quantiles), "error_quantiles are not in order")
    _check_calibration(document.calibration)
    for curve in filter(None, (document.pruning_curve, document.size_curve)):
        _check_curve(curve)
    if document.evaluation:
        _check_evaluation(document.evaluation, regression)
    if document.edits:
        _check_condition(0 <= document.edits.holdout < 1, "the edits' holdout is not a share")
        if rule := document.edits.rule:
            is_valid = bool(rule.thresholds) != bool(rule.hashes) and len(rule.hashes) % 4 == 0
            _check_condition(is_valid, "the hold-out rule needs thresholds or hashes")
    for profile in document.profiles:
        _check_profile(profile, document.columns)
    for table in document.provenance:
        for sketch in filter(None, (*table.sketches, table.groups)):
            _check_sketch(sketch, len(document.columns))
    _check_tree(document.nodes, document)
    _check_survival(document)
    if document.sizes:
        _check_sizes(document.sizes, document)


def _check_survival(document: Document) -> None:
    survival = document.target.survival
    is_survival = document.algorithm == "survival"
    _check_condition(is_survival == bool(survival), "the target does not suit the algorithm")
    series = [(survival.times, survival.hazards)] if survival else []
    for node in document.nodes:
        needs_curve = is_survival and not node.split
        _check_condition(bool(node.curve) == needs_curve, "only survival leaves have curves")
        series += [(node.curve.times, node.curve.survival)] if node.curve else []
    for times, values in series:
        is_valid = len(times) == len(values) and list(times) == sorted(times)
        _check_condition(is_valid, "a survival curve is not a function of time")


def _check_tree(nodes: list[NodeRecord], document: Document) -> None:
    _check_shape(nodes)
    for node in nodes:
        _check_counts(node, len(document.target.classes))
        if node.split:
            _check_condition(
                node.split.column < len(document.columns),
                f"node {node.id} tests a column that is not there",
            )
            column = document.columns[node.split.column]
            _check_condition(not column.is_excluded, f"node {node.id} tests an excluded column")
            _check_split(node.split, column, f"node {node.id}")
            weight = sum(_sum_weights(nodes[child]) for child in node.split.children)
            is_unreached = document.edits and not weight and not _sum_weights(node)  # after a refit
            _check_condition(
                is_unreached or 0 < weight < math.inf, f"node {node.id} has children without weight"
            )
    _check_condition(_sum_weights(nodes[0]) > 0, "the root has no weight")


def _check_sizes(sizes: SizesRecord, document: Document) -> None:
    _check_tree(sizes.nodes, document)
    splits = {node.id: node.split.children for node in sizes.nodes if node.split}
    _check_condition(
        sorted(sizes.order) == list(splits), "the order of the sizes does not list each split"
    )
    reached = {0}
    for node in sizes.order:
        _check_condition(node in reached, f"the sizes split node {node} before its parent")
        _check_condition(len(splits[node]) == 2, f"node {node} of the sizes has over two children")
        reached.update(splits[node])
    for profile in sizes.profiles:
        _check_profile(profile, document.columns)
    for quantiles in sizes.error_quantiles:
        _check_condition(list(quantiles) == sorted(quantiles), "error_quantiles are not in order")
    for calibration in sizes.calibration:
        _check_calibration(calibration)


def _check_calibration(calibration: Calibration) -> None:
    for quantiles in calibration:
        ranks, errors = list(quantiles.ranks), [*quantiles.low, *reversed(quantiles.high)]
        _check_condition(
            len(ranks) == len(quantiles.low) == len(quantiles.high),
            "the calibration's lists differ in length",
        )
        _check_condition(
            ranks == sorted(ranks) and errors == sorted(errors), "the calibration is not in order"
        )


def _check_sketch(sketch: Sketch, n_columns: int) -> None:
    _check_condition(
        max(sketch.columns, default=-1) < n_columns, "a sketch is of a column that is not there"
    )
    n_bytes = len(sketch.fingerprints)
    _check_condition(
        n_bytes % 2 == 0
        and n_bytes < 2 * FINGERPRINT_VALUES
        and 2 * len(sketch.counts) in (0, n_bytes, 2 * n_bytes, 4 * n_bytes),
        "a sketch has the wrong length",
    )


def _check_condition(condition: object, message: str) -> None:
    if not condition:
        raise msgspec.ValidationError(message)


def _check_values(values: tuple[Scalar, ...], description: str) -> None:
    _check_condition(len(set(map(type, values))) <= 1, f"{description} are of mixed types")
    _check_condition(len(set(values)) == len(values), f"{description} repeat")


def _check_profile(profile: Profile, columns: list[ColumnRecord]) -> None:
    _check_condition(profile.column < len(columns), "a profile is of a column that is not there")
    column, edges, codes = columns[profile.column], list(profile.cuts), list(profile.codes)
    numbers = [*edges, *(end for end in (profile.low, profile.high) if end is not None)]
    largest = {"date": CALENDAR_DAYS, "timestamp": 2**63 - 1}.get(column.kind, math.inf)
    _check_condition(
        len(profile.rows) == len(edges) + len(codes) + 2
        and any(profile.rows)
        and list(profile.quantiles) == sorted(profile.quantiles)
        and (edges, codes) == (sorted(edges), sorted(set(codes)))
        and max(codes, default=-1) < len(column.categories)
        and not (column.kind == "category" and numbers)
        and all(abs(number) <= largest for number in numbers),
        f"the profile of {column.name!r} does not suit it",
    )


def _check_target(target: TargetRecord) -> None:
    classes = list(target.classes)
    _check_values(target.classes, "the classes")
    _check_condition(classes == sorted(classes), "the classes are not sorted")
    _check_condition(
        sorted(target.tie_order) == list(range(len(classes))), "tie_order does not list each class"
    )
    _check_condition(
        (target.positive or 0) < (len(classes) or 1), "the positive class is out of range"
    )
    _check_condition(
        target.threshold is None or (target.positive is not None and len(classes) > 1),
        "the decision threshold has no positive class",
    )
    sizes = {len(target.costs), *map(len, target.costs), len(target.class_weights)}
    _check_condition(
        sizes <= {0, len(classes)} and all(target.costs), "the costs do not fit the classes"
    )
    _check_condition(target.n_declared >= len(classes), "n_declared is below the number of classes")
    try:
        with np.errstate(over="ignore"):
            held = np.array(classes, dtype=target.dtype)
    except ValueError, OverflowError:
        held = np.array([])
    same = (held.astype(str) if target.dtype == "S" else held).tolist() == classes
    _check_condition(same, f"the classes are not of type {target.dtype}")


def _check_curve(curve: CurveRecord) -> None:
    lists = (curve.leaves, curve.alpha, curve.training, curve.validation, curve.validation_error)
    _check_condition(len(set(map(len, lists))) == 1, "the pruning curve's lists differ in length")
    _check_condition(
        curve.chosen < len(curve.leaves), "the pruning curve's chosen size is out of range"
    )


def _check_evaluation(scores: EvaluationRecord, regression: bool) -> None:
    is_numeric = not scores.classes and not isinstance(scores.baseline, str)
    _check_condition(is_numeric == regression, "the evaluation is for another task")
    names = [metric.name for metric in scores.metrics]
    _check_condition(scores.deciding_metric in ("", *names), "the deciding metric is not listed")
    optimistic_names = [metric.name for metric in scores.optimistic_metrics]
    _check_condition(
        optimistic_names in ([], names), "the optimistic metrics differ from the others"
    )
    if scores.confusion is not None:
        sizes = {len(scores.confusion), *map(len, scores.confusion)}
        _check_condition(
            sizes == {len(scores.classes)}, "the confusion matrix does not fit its classes"
        )


def _check_shape(nodes: list[NodeRecord]) -> None:
    """Children must be numbered in the order they are met, which rules out cycles and sharing."""
    n_reached = 1
    for position, node in enumerate(nodes):
        _check_condition(node.id == position, f"node {node.id} stands at position {position}")
        _check_condition(position < n_reached, f"node {position} has no parent")
        _check_condition(
            (node.split is None) != (node.stop is None), f"node {position} needs a split or a stop"
        )
        for child in node.split.children if node.split else ():
            _check_condition(
                child < len(nodes), f"child {child} of node {position} is out of range"
            )
            _check_condition(child > position, f"child {child} of node {position} makes a cycle")
            _check_condition(
                child == n_reached, f"child {child} of node {position} should be {n_reached}"
            )
            n_reached += 1


def _sum_weights(node: NodeRecord) -> float:
    return sum(node.rows if node.weights is None else node.weights)


def _check_counts(node: NodeRecord, n_classes: int) -> None:
    lengths = {
        len(node.rows),
        len(node.value),
        len(node.rows if node.weights is None else node.weights),
    }
    _check_condition(
        lengths == {n_classes or 1}, f"node {node.id} does not have one count per class"
    )
    _check_condition(
        sum(node.rows) < 2**53 and _sum_weights(node) < math.inf,
        f"node {node.id} has impossible counts",
    )
    if n_classes:
        is_distribution = min(node.value) >= 0 and math.isclose(sum(node.value), 1, abs_tol=1e-4)
        _check_condition(is_distribution, f"the probabilities of node {node.id} do not add up to 1")


def _check_split(split: SplitRecord, column: ColumnRecord, node: str) -> None:
    n_branches = len(split.children)
    _check_condition(
        n_branches == 2 or (n_branches > 2 and split.test == "category"),
        f"{node} has {n_branches} children",
    )
    highest = max(split.missing_branch, split.unseen_branch or 0)
    _check_condition(highest < n_branches, f"{node} has a route that is out of range")
    by_category = split.test == "category"
    has = (
        split.categories is not None,
        split.unseen_branch is not None,
        split.threshold is not None,
    )
    _check_condition(
        has == (by_category, by_category, split.test.startswith("at_")),
        f"{node} has the fields of another test",
    )
    if split.test == "is_missing":
        _check_condition(
            split.missing_branch == 1, f"{node} sends missing values with the known ones"
        )
        return
    _check_condition(
        by_category == (column.kind == "category"), f"{node} has a test that its column cannot take"
    )
    if split.categories is None:
        _check_condition(
            _is_valid_threshold(split, column),
            f"{node} has a threshold that its column cannot take",
        )
        return
    codes = [code for branch in split.categories for code in branch]
    _check_condition(
        len(split.categories) == n_branches, f"{node} does not list categories for each child"
    )
    _check_condition(len(set(codes)) == len(codes), f"{node} sends a category two ways")
    _check_condition(
        max(codes, default=-1) < len(column.categories),
        f"{node} has a category that is out of range",
    )


def _is_valid_threshold(split: SplitRecord, column: ColumnRecord) -> bool:
    threshold = split.threshold
    if isinstance(threshold, str):
        return column.kind == "float" and (split.test, threshold) not in (
            ("at_least", "-inf"),
            ("at_most", "inf"),
        )
    if column.kind == "float":
        return isinstance(threshold, float) or abs(threshold or 0) < 2**53
    if column.kind == "integer":
        return -(2**63) <= (threshold or 0) < 2**64
    return isinstance(threshold, int) and abs(threshold) < (
        CALENDAR_DAYS if column.kind == "date" else 2**63
    )
