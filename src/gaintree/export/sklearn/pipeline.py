"""Filling in a real scikit-learn tree, node for node, behind the encoder that it needs."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gaintree._util.typing import Floats
from gaintree.errors import ExportError
from gaintree.export.binary import BinaryNode, to_binary
from gaintree.export.sklearn.encoder import Encoder, IndicatorColumn, RoundedColumn, round_columns
from gaintree.export.sklearn.nodes import (
    LEAF,
    NUMERIC_SPLIT,
    get_numeric_template,
    make_nodes,
    make_tree,
    report_incompatibility,
)
from gaintree.objectives.classification import ClassificationObjective
from gaintree.tree import Tree
from gaintree.tree.conditions import CategoryCondition, RangeCondition


class LeastCostClassifier(DecisionTreeClassifier):  # type: ignore[misc]
    """A scikit-learn tree that predicts by costs or a threshold, not the likeliest class."""

    def predict(self, X: Any, check_input: bool = True) -> Any:
        return self.classes_[self.decisions_[self.apply(X, check_input)]]


def to_sklearn(tree: Tree) -> Any:
    """A fitted `Pipeline` of an `Encoder` and a scikit-learn tree that answers as `tree` does."""
    blended = tree.features_used if tree.blends else ()
    if incomplete := [tree.schema.names[j] for j in blended if tree.schema.columns[j].has_missing]:
        raise ExportError(
            f"This tree shares a row that lacks {incomplete[0]!r} among its branches, and "
            'scikit-learn\'s cannot. Fit with missing="branch", or export to SQL or Python.'
        )
    binary = to_binary(tree)
    outputs = _list_outputs(tree, binary)
    nodes = make_nodes(np.where([node.condition is None for node in binary], LEAF, NUMERIC_SPLIT))
    with report_incompatibility():
        _fill_splits(binary, outputs, nodes)
        values = _fill_counts(tree, binary, nodes)
    encoder = Encoder()
    encoder.schema_, encoder.outputs_, encoder.blended_ = tree.schema, outputs, blended
    return Pipeline(
        [("encode", encoder), ("tree", _make_estimator(tree, nodes, values, len(outputs)))]
    )


def _list_outputs(tree: Tree, binary: list[BinaryNode]) -> list[RoundedColumn | IndicatorColumn]:
    """The columns in training order. Each set of categories that is asked about is one."""
    sets = dict.fromkeys(
        item.condition for item in binary if isinstance(item.condition, CategoryCondition)
    )
    features = {name: feature for feature, name in enumerate(tree.schema.names)}
    indicators = [IndicatorColumn(features[among.column.name], among) for among in sets]
    range_columns = {
        f.condition.column.name for f in binary if isinstance(f.condition, RangeCondition)
    }
    replaced = {among.column.name for among in sets} - range_columns
    rounded = [item for item in round_columns(tree) if item.column.name not in replaced]
    outputs: list[RoundedColumn | IndicatorColumn] = [*rounded, *indicators]
    return sorted(outputs, key=lambda output: output.feature)


def _fill_splits(
    binary: list[BinaryNode], outputs: list[RoundedColumn | IndicatorColumn], nodes: Any
) -> None:
    feature_index: dict[object, int] = {
        output.condition if isinstance(output, IndicatorColumn) else output.column.name: position
        for position, output in enumerate(outputs)
    }
    tests = nodes[["left_child", "right_child", "feature", "threshold", "missing_go_to_left"]]
    for i, (_, condition, yes, no) in enumerate(binary):
        if isinstance(condition, RangeCondition):
            feature = feature_index[condition.column.name]
            output = outputs[feature]
            assert isinstance(output, RoundedColumn)
            tests[i] = yes, no, feature, output.convert_threshold(condition), condition.missing
        elif condition is not None:
            tests[i] = no, yes, feature_index[condition], 0.5, False


def _fill_counts(tree: Tree, binary: list[BinaryNode], nodes: Any) -> Floats:
    """Write each node's rows, weight and impurity, and return what it predicts."""
    first = [item.nodes[0] for item in binary]
    values, impurity = tree.value[first], tree.impurity[first]
    weights, rows = tree.weights[first], tree.n_rows[first]
    for i, item in enumerate(binary):
        # Only classifiers have nodes of more than two branches.
        if len(item.nodes) > 1 and isinstance(objective := tree.objective, ClassificationObjective):
            weights[i], rows[i] = tree.weights[item.nodes].sum(0), tree.n_rows[item.nodes].sum()
            if weights[i].any():
                values[i] = weights[i] / weights[i].sum()
            impurity[i] = objective.compute_count_impurities(weights[i])
    if not (tree.schema.target.is_regression or _has_decision_rule(tree)):
        _break_ties(tree, values)
    nodes["impurity"], nodes["n_node_samples"] = impurity, np.rint(rows)
    # SHAP refuses a node without weight, which an empty branch of ID3 or C4.5 would be.
    total = weights.sum(axis=1)
    nodes["weighted_n_node_samples"] = np.where(total > 0, total, tree.weight[0] * 1e-15)
    return values


def _has_decision_rule(tree: Tree) -> bool:
    return bool(tree.schema.target.costs) or tree.schema.target.threshold is not None


def _break_ties(tree: Tree, values: Floats) -> None:
    """scikit-learn takes the first of the largest, so a class that wins a tie is put just ahead."""
    winners = tree.choose_classes(values)
    tied_nodes = np.flatnonzero(values.argmax(axis=1) != winners)
    values[tied_nodes, winners[tied_nodes]] = np.nextafter(values[tied_nodes].max(axis=1), 2)


def _make_estimator(tree: Tree, nodes: Any, values: Floats, n_features: int) -> Any:
    target = tree.schema.target
    estimator_class = DecisionTreeRegressor if target.is_regression else DecisionTreeClassifier
    estimator_class = LeastCostClassifier if _has_decision_rule(tree) else estimator_class
    template = get_numeric_template(n_features, len(target.classes))
    estimator: Any = estimator_class(criterion=tree.criterion)
    vars(estimator).update(template.attributes)
    if not target.is_regression:
        estimator.classes_ = target.labels.copy()
    if _has_decision_rule(tree):
        estimator.decisions_ = tree.choose_classes(values)
    estimator.tree_ = make_tree(template.tree, nodes, values, max_depth=0)
    with report_incompatibility():
        estimator.tree_.max_depth = int(estimator.tree_.compute_node_depths().max()) - 1
    return estimator
