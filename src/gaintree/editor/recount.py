"""Recompute the counts and values of a tree, after an edit or on new rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.errors import DataError, SettingError
from gaintree.learners.base import Learner
from gaintree.learners.constraints import apply_constraints
from gaintree.learners.registry import restore_learner
from gaintree.learners.training_rows import inherit_provenance, record_training_rows
from gaintree.model import Model
from gaintree.model.edits import Edit, EditHistory
from gaintree.model.labelled import check_recorded_roles
from gaintree.schema import UNSEEN
from gaintree.table import Table
from gaintree.tree import Split, Stop, Tree
from gaintree.tree.build import make_stump
from gaintree.tree.predict import apply
from gaintree.tree.statistics import recount_tree

DECISION_SETTINGS = ("costs", "class_weight", "pos_label")  # a refit can apply these
VALUE_SETTINGS = ("smoothing", "monotonic_cst", "weight_kind")  # and would ignore these


def refresh_values(tree: Tree, table: Table, learner: Learner, smoothing: float) -> Tree:
    """Recount `tree` on the weighted `table` and set its values, after an edit or refit."""
    return learner.set_values(count_rows(tree, table), smoothing, table)


def count_rows(tree: Tree, table: Table) -> Tree:
    """Like `recount_tree`, but derive the weights that blend missing values from `table` too."""
    if not tree.blends:
        return recount_tree(tree, table)
    weights = np.zeros(tree.weights.shape)
    weights[:, 0] = _compute_blended_weights(tree, table)
    return recount_tree(replace(tree, weights=weights), table)


def reset_stop_reasons(tree: Tree, node_mask: Bools) -> Tree:
    """Replace the stop reasons of the leaves in `node_mask`, whose rows have changed."""
    is_number = tree.schema.target.is_regression
    is_pure = tree.target_std == 0 if is_number else np.count_nonzero(tree.rows, axis=1) == 1
    reasons = np.select([tree.n_rows == 0, is_pure], [Stop.EMPTY, Stop.PURE], Stop.EDITED)
    stop = np.where(node_mask & tree.is_leaf, reasons, tree.stop)
    return replace(tree, stop=stop.astype(tree.stop.dtype))


def select_feature_rows(table: Table, feature: int, rows: Ints, fractions: Floats) -> Table:
    """Return `rows` with only the column `feature`, and weights scaled by `fractions`."""
    return Table(
        schema=table.schema,
        n_rows=len(rows),
        columns={feature: table.column(feature).take(rows)},
        y=table.y[rows],
        weights=fractions if table.weights is None else table.weights[rows] * fractions,
    )


def route_rows(split: Split, tree: Tree, table: Table) -> Ints:
    """Return each row's branch index. Missing values take `missing_branch`, unblended."""
    return apply(replace(make_stump(split, tree), blends=False), table) - 1


def check_rows(table: Table) -> None:
    """Raise if `table` is empty, or has a class that the schema lacks."""
    target = table.schema.target
    if not table.n_rows:
        raise DataError("The table has no rows, so there is nothing to count.")
    if not target.is_regression and (n_unseen := np.count_nonzero(table.y == UNSEEN)):
        raise DataError(
            f"{n_unseen:,} row(s) have a class of {target.name!r} that the tree has never seen. "
            "Leave them out, or fit a new tree."
        )


def _compute_blended_weights(tree: Tree, table: Table) -> Floats:
    """Return each node's weight, distributing missing values like the known ones."""
    weight = np.zeros(tree.n_nodes)
    weight[0] = table.row_weights.sum()
    pending = [(tree[0], np.arange(table.n_rows), np.ones(table.n_rows))]
    while pending:
        node, rows, fractions = pending.pop()
        if not (split := node.split) or not len(rows):
            continue
        node_table = select_feature_rows(table, split.feature, rows, fractions)
        is_missing = node_table.column(split.feature).is_missing()
        branches = route_rows(split, tree, node_table)
        known_weights = np.bincount(
            branches[~is_missing], node_table.row_weights[~is_missing], split.n_branches
        )
        branch_fractions = (
            known_weights / known_weights.sum()
            if known_weights.any()
            else np.full(len(known_weights), 1 / len(known_weights))
        )
        for branch, child in enumerate(node.children):
            weight[child.id] = weight[node.id] * branch_fractions[branch]
            if not child.is_leaf:
                child_fractions = fractions * np.where(
                    is_missing, branch_fractions[branch], branches == branch
                )
                pending.append(
                    (child, rows[child_fractions > 0], child_fractions[child_fractions > 0])
                )
    return weight


def with_decision_settings(model: Model, settings: Mapping[str, Any]) -> Model:
    """Return the model with any changed costs, class weights and positive class of `settings`.

    Such a change drops a tuned threshold. The values of the tree are stale until it is recounted.
    """
    current = vars(restore_learner(model))

    def has_changed(name: str) -> bool:
        return (
            name in settings
            and name in current
            and not np.array_equal(settings[name], current[name])
        )

    for name in filter(has_changed, VALUE_SETTINGS):
        raise SettingError(
            f"{name} was changed after the fit, and the splits depend on it. Call fit instead."
        )
    changed = {name: settings[name] for name in filter(has_changed, DECISION_SETTINGS)}
    if not changed:
        return model
    model = replace(model, settings={**model.settings, **changed}, evaluation=None, sizes=None)
    schema, learner = model.tree.schema, restore_learner(model)
    target = replace(schema.target, costs=(), class_weights=(), threshold=None)
    schema = apply_constraints(replace(schema, target=target), learner, model.tree.weights[0])
    return replace(model, tree=replace(model.tree, schema=schema))


def refit_model(model: Model, table: Table) -> Model:
    """Keep the splits of `model` and recount `table`, dropping its scores and curves."""
    check_rows(table)
    check_recorded_roles(model.data_spec, table)
    learner = restore_learner(model)
    weighted = learner.preprocess_table(table)
    schema = replace(model.tree.schema, target=weighted.schema.target)
    tree = replace(model.tree, schema=schema) if learner.class_weight else model.tree
    tree = refresh_values(tree, weighted, learner, tree.refit_smoothing)
    tree = reset_stop_reasons(tree, np.ones(tree.n_nodes, bool))
    steps = (*(model.edits.steps if model.edits else ()), Edit("refit"))
    refitted = Model(
        tree,
        model.algorithm,
        model.settings,
        validation=model.validation,
        provenance=inherit_provenance(model, table),
        edits=EditHistory("model", 0.0, steps),
        error_quantiles=model.error_quantiles,  # relative to each leaf, so still valid
    )
    return record_training_rows(refitted, table, chose_splits=False)
