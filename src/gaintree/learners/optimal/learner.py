"""The tree with the fewest training errors: a greedy tree, improved until none is better."""

import math
import time
from dataclasses import dataclass

import numpy as np

from gaintree._util.threads import get_thread_count, map_in_threads
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.base import Learner
from gaintree.learners.cart.grower import grow_tree
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.training_data import TrainingData
from gaintree.learners.optimal._kernels.state import DETAIL_BITS, INFINITE_COST, LEAF, SearchContext
from gaintree.learners.optimal.costs import make_context
from gaintree.learners.optimal.improve import TreeOptimizer, compute_leaf_costs
from gaintree.learners.optimal.search import (
    SearchTree,
    SubtreeSearch,
    build_subtree,
    search_one_level,
)
from gaintree.learners.optimal.timeout import compile_kernels, run_with_deadline
from gaintree.learners.params import OptimalParams, StoppingParams
from gaintree.model import Model
from gaintree.splitting.candidates import Candidate, SplitCandidates
from gaintree.splitting.entries import get_rows
from gaintree.splitting.presort import presort, select_entries
from gaintree.table import Table
from gaintree.tree import Node, Split, Tree
from gaintree.tree.build import make_stump
from gaintree.tree.predict import apply
from gaintree.tree.statistics import recount_tree

RULE = "largest share of the rows put right by the best subtree that it starts"


def find_optimal_candidates(
    table: Table,
    context: SearchContext,
    entries: Array,
    node: Node,
    levels: int,
    deadline: float,
    n_threads: int,
) -> SplitCandidates:
    """Compare the columns' best subtrees of `levels` levels. The tested column keeps its own."""
    tree, node_split = node.tree, node.split
    leaf_costs_by_node = compute_leaf_costs(tree, context, apply(tree, table))
    searches = _start_column_searches(context, entries)
    searches.pop(node_split.feature if node_split else LEAF, None)
    is_proved = run_with_deadline(
        deadline, context, lambda: _deepen_searches(searches, levels, n_threads)
    )
    results = {
        column: (search.cost, build_subtree(SearchTree(search.test), table, context, entries).split)
        for column, search in searches.items()
    }
    if node_split:
        leaves = tree.find_descendants(np.arange(tree.n_nodes) == node.id) & tree.is_leaf
        results[node_split.feature] = (int(leaf_costs_by_node[leaves].sum()), node_split)
    rows = get_rows(entries[0])
    node_table, weight = table.take(rows), context.weights[rows].sum()
    candidates = []
    for column, (cost, split) in sorted(results.items()):
        note = "" if is_proved or column not in searches else "its search ran out of time"
        score = round(float((leaf_costs_by_node[node.id] - cost) / weight), 12) + 0.0
        assert split
        candidates.append(_make_candidate(split, tree, node_table, score, note))
    if not node_split:
        return SplitCandidates(candidates, None, [], RULE)
    tied = [
        column
        for column in sorted(searches)
        if results[column][0] == results[node_split.feature][0]
    ]
    return SplitCandidates(candidates, node_split.feature, tied, RULE)


def _start_column_searches(context: SearchContext, entries: Array) -> dict[int, SubtreeSearch]:
    """Return a search for each column that has a test, starting from its best stump."""
    node_search, searches = SubtreeSearch(context, entries, INFINITE_COST), {}
    unpenalized = context._replace(leaf_cost=-1, min_weight=max(context.min_weight, 1))
    for column in range(len(entries)):
        column_context = unpenalized._replace(
            n_categories=context.n_categories[column : column + 1]
        )
        cost, test, _ = search_one_level(column_context, entries[column : column + 1])
        if test != LEAF:
            cost += 2 * (context.leaf_cost - unpenalized.leaf_cost)
            searches[column] = node_search.with_incumbent(
                cost, SearchTree(column << DETAIL_BITS | test)
            )
    return searches


def _deepen_searches(searches: dict[int, SubtreeSearch], levels: int, n_threads: int) -> bool:
    """Deepen every column by a level before any by the next. Return whether all finished."""

    def deepen_column(job: tuple[int, int]) -> bool:
        depth, column = job
        searches[column].try_columns(depth, np.array([column]))
        return not searches[column].context.halt[0]

    depths = range(2, levels + 1)
    return all(
        all(map_in_threads(deepen_column, [(d, c) for c in searches], n_threads)) for d in depths
    )


def _make_candidate(
    split: Split, tree: Tree, node_table: Table, score: float, note: str
) -> Candidate:
    gain = float(recount_tree(make_stump(split, tree), node_table).cost_decrease[0])
    return Candidate(split, gain, score, note=note)


@dataclass(kw_only=True, eq=False)
class OptimalLearner(OptimalParams, Learner):
    algorithm = "optimal"

    def fit_preprocessed(self, table: Table) -> Model:
        compile_kernels()
        deadline, n_threads = (
            time.monotonic() + self._timeout_seconds,
            get_thread_count(self.n_jobs),
        )
        context = make_context(table, self.leaf_penalty, self.min_weight_fraction_leaf)
        entries = presort(table, n_threads)
        stopping = StoppingParams(
            max_depth=self.max_depth, min_weight_fraction_leaf=self.min_weight_fraction_leaf
        )
        greedy = grow_tree(
            SortedSplitter(TrainingData(table, "entropy", stopping), entries.copy(), n_threads)
        )
        optimizer = TreeOptimizer(table, context, entries, int(self.max_depth), n_threads)
        tree, is_proved = optimizer.optimize_tree(greedy, deadline, self.verbose)
        return self.make_model(tree, optimal=is_proved)

    def find_candidates(
        self, table: Table, node: Node, rows: Ints, shares: Floats
    ) -> SplitCandidates:
        if not len(rows):
            return SplitCandidates([], None, [], RULE)
        compile_kernels()
        deadline = (
            time.monotonic() + self._timeout_seconds / 2**node.depth
        )  # a level shares the limit
        n_threads = get_thread_count(self.n_jobs)
        context = make_context(table, self.leaf_penalty, self.min_weight_fraction_leaf)
        entries = select_entries(presort(table, n_threads), rows, n_threads)
        levels = max(self.max_depth - node.depth, 1)
        return find_optimal_candidates(table, context, entries, node, levels, deadline, n_threads)

    @property
    def _timeout_seconds(self) -> float:
        return math.inf if self.time_limit is None else float(self.time_limit)
