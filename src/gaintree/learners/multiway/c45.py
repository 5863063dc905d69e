"""C4.5, with the rules and tolerances of Weka's J48. `docs/id3-and-c45.md` lists them."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.learners.multiway._kernels.state import GrowthRules
from gaintree.learners.multiway.learner import MultiwayLearner
from gaintree.learners.multiway.splitter import LevelSplitter
from gaintree.learners.params import C45Params
from gaintree.model import Model
from gaintree.prune.error_based.pruner import compute_unit_weight
from gaintree.splitting.candidates import SplitCandidates
from gaintree.splitting.criteria import EPSILON
from gaintree.splitting.entries import get_rows
from gaintree.splitting.stopping import Limits
from gaintree.table import Table
from gaintree.tree import Node, Tree
from gaintree.tree.edit import collapse_nodes

GAIN_TOLERANCE = 0.001  # for gain below the average, and for the errors that a subtree must save
MAX_CATEGORIES_PER_ROW = 0.3  # categories per row

_RULE = "highest gain ratio among the columns of at least average gain"
_RAISED_NOTE = ", on the rows that are here now: pruning raised this subtree, which grew on fewer"

_raised_nodes: WeakKeyDictionary[Tree, Bools] = WeakKeyDictionary()


@dataclass(kw_only=True, eq=False)
class C45Learner(C45Params, MultiwayLearner):
    algorithm = "c45"

    def fit_preprocessed(self, table: Table) -> Model:
        model = super().fit_preprocessed(table)
        return replace(model, tree=replace(model.tree, blends=self.missing == "blend"))

    def as_grown(self, tree: Tree) -> Tree:
        """Return the tree with blending, which growth uses even with missing="branch"."""
        return tree if tree.blends else replace(tree, blends=True)

    def find_candidates(
        self, table: Table, node: Node, rows: Ints, shares: Floats
    ) -> SplitCandidates:
        rule = _RULE + _RAISED_NOTE if self._was_raised(table, node) else _RULE
        return self._find_candidates_by_rule(table, rows, shares, rule)

    def _was_raised(self, table: Table, node: Node) -> bool:
        """Return whether the tests down to `node` differ from those of the unpruned tree."""
        tree, counts = node.tree, np.bincount(table.y, minlength=table.schema.target.width)
        is_training_table = np.array_equal(counts, tree.rows[0])
        if not (self.subtree_raising and self.prune == "error_based" and is_training_table):
            return False
        if tree not in _raised_nodes:
            _raised_nodes[tree] = _find_raised_nodes(tree, self.make_grower(table)(None))
        return bool(_raised_nodes[tree][node.id])

    def _compute_weight_unit(self, table: Table) -> float:
        return compute_unit_weight(table.mean_weight, table.schema.target.weight_kind)

    def _make_splitter(self, table: Table, entries: Array, weights: Floats) -> LevelSplitter:
        n_rows, total = entries.shape[1], float(weights[get_rows(entries[0])].sum())
        rules = GrowthRules(
            is_c45=True,
            uses_gain_ratio=True,
            tie_tolerance=EPSILON,
            gain_tolerance=GAIN_TOLERANCE,
            limits=self._make_limits(n_rows, total),
            min_branch_weight=float(self.min_branch_weight),
            n_declared_classes=table.schema.target.n_declared,
            min_gap=float(self.min_gap),
        )
        n_categories = np.array([len(column.categories) for column in table.schema.columns])
        has_few_categories = MAX_CATEGORIES_PER_ROW * n_rows - n_categories > EPSILON
        return LevelSplitter(
            table=table,
            entries=entries,
            weights=weights,
            rules=rules,
            is_averaged=has_few_categories | ~has_few_categories.any(),
            n_threads=get_thread_count(self.n_jobs),
        )

    def _make_limits(self, n_rows: int, weight: float) -> Limits:
        return Limits(
            max_depth=int(n_rows if self.max_depth is None else min(self.max_depth, n_rows)),
            min_rows_to_split=0,
            min_rows_in_leaf=1,
            min_weight_in_leaf=float(self.min_weight_fraction_leaf) * weight - EPSILON,
            min_impurity=0.0,
            max_purity=1.0,
            min_gain=0.0,
        )

    def _trim_tree(self, tree: Tree) -> Tree:
        """Collapse each subtree that gets no more training rows right than its root would alone."""
        errors = tree.weight - tree.weights.max(axis=1)
        return collapse_nodes(
            tree, tree.sum_subtrees(errors * tree.is_leaf) >= errors - GAIN_TOLERANCE
        )


def _find_raised_nodes(pruned: Tree, grown: Tree) -> Bools:
    """Flag the nodes of `pruned` at or below a test that `grown` lacks at that position."""
    is_raised = np.ones(pruned.n_nodes, bool)
    pairs = [(pruned[0], grown[0])]
    for node, original in pairs:  # breadth first: `pairs` is the queue
        split, grown_split = node.split, original.split
        if not split or (
            grown_split
            and (split.feature, split.threshold) == (grown_split.feature, grown_split.threshold)
        ):
            is_raised[node.id] = False
            pairs += zip(node.children, original.children, strict=False)
    return is_raised
