"""Run the learner's split search and growth below the nodes of an edited tree."""

import math
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.explain.split_explanation.explainer import take_weighted_rows
from gaintree.learners.base import Learner
from gaintree.learners.param_validation import resolve_row_count
from gaintree.learners.params import StoppingParams
from gaintree.learners.pipeline import Grower, PruningLearner
from gaintree.learners.registry import LEARNERS, get_learner_class
from gaintree.learners.rounding import round_thresholds
from gaintree.model import Model
from gaintree.prune.best_first import find_best_first_leaves
from gaintree.prune.cost_complexity import to_impurity_units
from gaintree.prune.cross_validation import SizeSearch
from gaintree.schema import MISSING, UNSEEN
from gaintree.splitting.candidates import SplitCandidates
from gaintree.table import Table, Values
from gaintree.tree import Node, Stop, Tree
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.values import find_small_nodes

# Parameters that are fractions of the table's total weight, and their upper bounds.
_WEIGHT_FRACTION_PARAMS = {"min_weight_fraction_leaf": 0.5, "min_impurity_decrease": math.inf}
ALPHA_TOLERANCE = 1e-9  # a subtree's alphas are scaled to the whole tree's, which rounds them


class PruningRule(NamedTuple):
    """The cost-complexity alpha, if any, and the arguments of `SizeSearch.find_weak_splits`."""

    alpha: float | None
    smoothing: float
    keeps_small_leaves: bool


class SubtreeGrower:
    """Searches and grows subtrees on the rows of any node of one weighted table."""

    def __init__(self, learner: Learner, table: Table) -> None:

        self.learner = (
            learner if isinstance(learner, PruningLearner) else _make_greedy_learner(learner)
        )
        self.table = with_unseen_as_missing(table)
        self._weight = float(table.row_weights.sum())

    def find_candidates(self, node: Node, rows: Ints, fractions: Floats) -> SplitCandidates:
        y = self.table.y[rows]
        if (y[1:] == y[:1]).all():  # no learner splits a pure node
            return SplitCandidates([], None, [], "")
        return self.learner.find_candidates(self.table, node, rows, fractions)

    def get_pruning_rule(self, automatic: Model) -> PruningRule:
        """Return how the automatic tree was pruned.

        New subtrees are pruned with it too: a small node has too few rows to cross-validate
        another, and the result is then independent of the order of growth.
        """
        if automatic.algorithm != self.learner.algorithm:
            automatic = self.learner.fit_preprocessed(self.table)
        curve = automatic.pruning_curve
        alpha = curve.alpha[curve.chosen] if curve else self.learner.ccp_alpha or None
        tree = automatic.tree
        is_terminal = tree.sum_by_parent((~tree.is_leaf[1:]).astype(np.float64)) == 0
        is_small = find_small_nodes(tree, self.learner.compute_row_weight(self.table))
        keeps_small_leaves = bool((is_small[1:] & is_terminal[tree.parent[1:]]).any())
        return PruningRule(alpha, tree.smoothing, keeps_small_leaves)

    def grow_levels(self, node: Node, rows: Ints, fractions: Floats, levels: int) -> Tree:
        """Grow an unpruned subtree, at most `levels` deep, for the leaf `node`."""
        subtree = self._grow_unpruned(node, rows, fractions)
        return self.round_subtree(
            collapse_nodes(subtree, subtree.depth >= levels, Stop.EDITED), node, rows, fractions
        )

    def grow_and_prune(self, node: Node, rows: Ints, fractions: Floats, rule: PruningRule) -> Tree:
        """Grow a full subtree for the leaf `node`, and prune it with the learner's method."""
        if self.learner.prune in ("error_based", "reduced_error"):
            learner, node_table = self._restrict_to_node(node, rows, fractions)
            subtree = replace(learner, ccp_alpha=None).fit_preprocessed(node_table).tree
        else:
            subtree = self._grow_unpruned(node, rows, fractions)
        if rule.alpha is not None and subtree.n_nodes > 1:
            is_weak = None
            if self._search.prunes_weak_leaves:
                is_weak = self._search.find_weak_splits(
                    subtree, rule.smoothing, rule.keeps_small_leaves
                )
            weight_fraction = self.table.row_weights[rows] @ fractions / self._weight
            alphas = (
                to_impurity_units(subtree, self._search.compute_alphas(subtree, is_weak))
                * weight_fraction
            )
            subtree = collapse_nodes(subtree, alphas <= rule.alpha * (1 + ALPHA_TOLERANCE))
        return self.round_subtree(subtree, node, rows, fractions)

    def round_subtree(self, subtree: Tree, node: Node, rows: Ints, fractions: Floats) -> Tree:
        """Round the thresholds of `subtree` if `round_to="auto"`."""
        if self.learner.round_to != "auto" or subtree.n_nodes == 1:
            return subtree
        learner, node_table = self._restrict_to_node(node, rows, fractions)
        return round_thresholds(subtree, node_table, learner)

    def limit_leaves(self, tree: Tree, is_protected: Bools) -> Tree:
        """Prune `tree` to `max_leaf_nodes`, keeping the splits in `is_protected`."""
        max_leaves = getattr(self.learner, "max_leaf_nodes", None)
        if max_leaves is None or tree.n_leaves <= max_leaves:
            return tree
        return collapse_nodes(
            tree, find_best_first_leaves(tree, max_leaves, is_protected), Stop.MAX_LEAF_NODES
        )

    def _grow_unpruned(self, node: Node, rows: Ints, fractions: Floats) -> Tree:
        has_weight_limits = any(getattr(self.learner, name, 0) for name in _WEIGHT_FRACTION_PARAMS)
        if has_weight_limits or (fractions < 1).any():
            learner, node_table = self._restrict_to_node(node, rows, fractions)
            return learner.make_grower(node_table)(None)
        subtree = self._grow(None if len(rows) == self.table.n_rows else rows.astype(np.int32))
        max_depth = getattr(self.learner, "max_depth", None)
        remaining_depth = math.inf if max_depth is None else max_depth - node.depth
        return collapse_nodes(subtree, subtree.depth >= remaining_depth, Stop.MAX_DEPTH)

    @cached_property
    def _search(self) -> SizeSearch:
        return self.learner.make_size_search(
            self.table, self.learner.compute_row_weight(self.table)
        )

    @cached_property
    def _grow(self) -> Grower:
        return replace(self.learner, **self._resolve_row_limits()).make_subtree_grower(self.table)

    def _restrict_to_node(
        self, node: Node, rows: Ints, fractions: Floats
    ) -> tuple[PruningLearner, Table]:
        """Return a learner with limits rescaled to the node, and the node's table."""
        node_table = take_weighted_rows(self.table, rows, fractions)
        settings = self._resolve_row_limits()
        weight_fraction = float(node_table.row_weights.sum()) / self._weight
        for name, upper_bound in _WEIGHT_FRACTION_PARAMS.items():
            if minimum := getattr(self.learner, name, 0):
                settings[name] = min(minimum / weight_fraction, upper_bound)
        if (depth := getattr(self.learner, "max_depth", None)) is not None:
            settings["max_depth"] = max(depth - node.depth, 0)
        if weight_fraction < 2 * self.learner.min_weight_fraction_leaf:
            settings["max_depth"] = 0
        return replace(self.learner, **settings), node_table.with_weights(node_table.weights)

    def _resolve_row_limits(self) -> dict[str, Any]:
        """Convert fractional row limits to counts, relative to the full table."""
        if not isinstance(self.learner, StoppingParams):
            return {}
        n_rows = self.table.n_rows
        return {
            "min_samples_leaf": resolve_row_count(self.learner.min_samples_leaf, n_rows),
            "min_samples_split": max(resolve_row_count(self.learner.min_samples_split, n_rows), 2),
        }


def _make_greedy_learner(learner: Learner) -> PruningLearner:
    """Return a CART learner with the same parameters, to edit optimal and auto trees."""
    names = {field.name for field in fields(LEARNERS["cart", learner.task].params)}
    settings = {name: value for name, value in vars(learner).items() if name in names}
    greedy = get_learner_class("cart", learner.task)(**settings)
    assert isinstance(greedy, PruningLearner)
    return greedy


def with_unseen_as_missing(table: Table) -> Table:
    """Recode unseen categories as missing, since the search knows only the schema's."""
    columns = {
        feature: Values(np.maximum(values.data, MISSING))
        for feature, values in table.columns.items()
        if table.schema.columns[feature].is_category and (values.data == UNSEEN).any()
    }
    return replace(table, columns={**table.columns, **columns})
