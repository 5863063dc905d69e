"""ID3: a branch per category, the highest gain, and no split that gains nothing."""

import math
from dataclasses import dataclass

import numpy as np

from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.multiway._kernels.state import GrowthRules
from gaintree.learners.multiway.learner import MultiwayLearner
from gaintree.learners.multiway.splitter import LevelSplitter
from gaintree.learners.param_validation import resolve_row_count
from gaintree.learners.params import ID3Params
from gaintree.prune.best_first import limit_leaves
from gaintree.splitting.candidates import SplitCandidates
from gaintree.splitting.entries import get_rows
from gaintree.splitting.stopping import Limits
from gaintree.table import Table
from gaintree.tree import Node, Tree

TIE = 1e-11  # bits: above the rounding of equal gains, whatever the scale of the weights

_RULES = {
    "gain": "highest gain",
    "gain_ratio": "highest gain ratio among the columns of at least average gain",
}


@dataclass(kw_only=True, eq=False)
class ID3Learner(ID3Params, MultiwayLearner):
    algorithm = "id3"

    def find_candidates(
        self, table: Table, node: Node, rows: Ints, shares: Floats
    ) -> SplitCandidates:
        return self._find_candidates_by_rule(table, rows, shares, _RULES[self.criterion])

    def _compute_weight_unit(self, table: Table) -> float:
        """Return a power of two near the mean, by which division is exact."""
        return math.ldexp(0.5, math.frexp(table.row_weights.mean())[1])

    def _make_splitter(self, table: Table, entries: Array, weights: Floats) -> LevelSplitter:
        n_rows, total = entries.shape[1], float(weights[get_rows(entries[0])].sum())
        rules = GrowthRules(
            is_c45=False,
            uses_gain_ratio=self.criterion == "gain_ratio",
            tie_tolerance=TIE,
            gain_tolerance=TIE,
            limits=self._make_limits(n_rows, total),
            min_branch_weight=0.0,
            n_declared_classes=table.schema.target.n_declared,
            min_gap=0.0,
        )
        return LevelSplitter(
            table=table,
            entries=entries,
            weights=weights,
            rules=rules,
            is_averaged=np.ones(len(entries), bool),
            n_threads=get_thread_count(self.n_jobs),
        )

    def _make_limits(self, n_rows: int, weight: float) -> Limits:
        depths = [n_rows, self.max_depth, self.max_leaf_nodes]  # `_trim_tree` keeps nothing deeper
        return Limits(
            max_depth=int(min(depth for depth in depths if depth is not None)),
            min_rows_to_split=max(resolve_row_count(self.min_samples_split, n_rows), 2),
            min_rows_in_leaf=resolve_row_count(self.min_samples_leaf, n_rows),
            min_weight_in_leaf=float(self.min_weight_fraction_leaf) * weight * (1 - TIE),
            min_impurity=float(self.min_impurity),
            max_purity=float(self.max_purity),
            min_gain=float(self.min_impurity_decrease) * weight,
        )

    def _trim_tree(self, tree: Tree) -> Tree:
        return limit_leaves(tree, self.max_leaf_nodes)
