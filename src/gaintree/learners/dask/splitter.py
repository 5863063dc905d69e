"""The splitter of a Dask table. It searches a level at a time, until a node fits one worker."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.learners.cart.grower import Batch, Splitter
from gaintree.learners.cart.training_data import (
    find_power_of_two_scale,
    make_limits,
    make_scoring,
)
from gaintree.learners.dask import rounds
from gaintree.learners.dask._bins import check_stopping_rules
from gaintree.learners.dask.hand_off import RowRouting, SubtreeSettings, grow_subtrees_on_workers
from gaintree.learners.dask.level import (
    HistogramQuery,
    LevelSearch,
    RowSource,
    TransferStats,
    count_nodes_per_round,
)
from gaintree.learners.dask.search import Histogram, NodeSearch
from gaintree.learners.dask.shards import Shards
from gaintree.learners.params import CartParams
from gaintree.prune.best_first import find_best_first_leaves, limit_leaves
from gaintree.splitting import criteria
from gaintree.splitting.adjustment import Adjustment
from gaintree.splitting.criteria import NodeStats
from gaintree.splitting.histogram.keys import to_keys
from gaintree.tree import MutableNode, Stop, Tree, assemble_tree
from gaintree.tree.edit import graft_subtrees

log = logging.getLogger("gaintree.distributed")


@dataclass(eq=False)
class DaskNode:
    """An open node."""

    start: int
    n_rows: int
    depth: int
    centre: float  # regression: its mean, as its parent's bins gave it
    parent_histograms: list[Histogram]  # from which its first bins are chosen
    tree_node: MutableNode = field(default_factory=MutableNode)


class BinSplit(NamedTuple):
    """The best split of `feature` in a finished search."""

    feature: int
    gain: float
    search: NodeSearch


class DaskSplitter(Splitter[DaskNode, BinSplit]):
    """Holds the trunk on the client, and the subtrees that workers grow from its leaves.

    Best-first growth would need passes over the table for every split. So this splitter applies
    `max_leaf_nodes` itself: it skips the nodes that cannot be kept, and prunes the result.
    """

    def __init__(self, shards: Shards, settings: CartParams, adjustment: Adjustment | None) -> None:
        self.shards = shards
        self.schema = shards.schema
        self.settings = settings
        self.adjustment = adjustment
        self.verbose = settings.verbose
        _, _, max_weights, min_targets, max_targets = np.array(shards.extents).T
        self.is_regression = self.schema.target.is_regression
        self.y_unit = (
            find_power_of_two_scale(np.append(min_targets, max_targets))
            if self.is_regression
            else 1.0
        )
        self.weight_unit = find_power_of_two_scale(max_weights)
        self.scoring = make_scoring(
            settings.criterion, criteria.NO_XLOGX, adjustment, self.weight_unit
        )
        self.limits = make_limits(
            settings, shards.n_rows, shards.weight / self.weight_unit, self.y_unit
        )
        centre = float(np.average(shards.sample.y / self.y_unit, weights=shards.sample.weights))
        sampled = [values.data[~values.is_missing()] for values in shards.sample.columns.values()]
        histograms = [Histogram.from_sample(to_keys(values)) for values in sampled]
        self.root = DaskNode(0, shards.n_rows, 0, centre, histograms)
        self.source = RowSource(shards, shards.tables, shards.n_rows)
        self._max_subtree_rows = shards.get_max_subtree_rows()
        self._small_nodes: list[DaskNode] = []  # waiting to be sent to workers together
        self._subtrees: dict[MutableNode, Tree] = {}

    def make_batches(self, nodes: list[DaskNode]) -> list[Batch[DaskNode]]:
        """Return the level's large nodes as one batch. Small nodes wait for the last level."""
        large_nodes = [node for node in nodes if node.n_rows > self._max_subtree_rows]
        is_last_level = bool(nodes) and nodes[0].depth >= self.limits.max_depth
        # One pass counts all the leaves, unless the pass that gathers small nodes can count them.
        if is_last_level and (large_nodes or not self._small_nodes):
            large_nodes = nodes
        else:
            self._small_nodes += [node for node in nodes if node.n_rows <= self._max_subtree_rows]
        batches = [Batch(large_nodes)] if large_nodes else []
        # With a leaf limit, the subtrees' gains decide which of the other nodes are needed.
        if self._small_nodes and (self.settings.max_leaf_nodes or not large_nodes):
            batches.append(Batch(self._small_nodes, as_subtrees=True))
            self._small_nodes = []
        return batches

    def find_best_splits(self, nodes: Sequence[DaskNode]) -> dict[DaskNode, BinSplit]:
        transfer_stats = TransferStats()
        depth = nodes[0].depth
        if depth < self.limits.max_depth:  # a lopsided tree has many levels of few rows
            query = self._make_query(nodes, transfer_stats)
            query.narrow_source({}, sum(node.n_rows for node in nodes))
            self.source = query.source
        splits = {}
        for group in batched(nodes, count_nodes_per_round(self.schema), strict=False):
            for node, search in self._search_nodes(group, transfer_stats).items():
                if (feature := search.find_best_feature()) is None:
                    node.tree_node.stop = Stop.NO_SPLIT
                else:
                    splits[node] = BinSplit(feature, search.get_gain(feature), search)
        counts = (
            depth,
            len(nodes),
            transfer_stats.n_passes,
            transfer_stats.n_rounds,
            transfer_stats.n_bytes,
        )
        log.info("level %d: %d nodes, %d passes, %d rounds, %d bytes", *counts)
        return splits

    def apply_splits(self, splits: Mapping[DaskNode, BinSplit]) -> list[DaskNode]:
        """Add the splits to the trunk. Workers route their rows through it in each round."""
        children: list[DaskNode] = []
        for parent, (feature, _, search) in splits.items():
            parent.tree_node.split = search.make_split(feature, self.shards.dtypes[feature])
            start = parent.start
            for n_rows, _, centre in search.compute_child_stats(feature):
                children.append(
                    DaskNode(start, n_rows, parent.depth + 1, centre, search.histograms)
                )
                parent.tree_node.children.append(children[-1].tree_node)
                start += n_rows
        return children

    def close_nodes(self, nodes: Iterable[DaskNode], reason: Stop) -> None:
        for node in nodes:
            node.tree_node.stop = reason

    def grow_subtrees(self, nodes: Sequence[DaskNode]) -> list[DaskNode]:
        is_weighted = self.shards.sample.weights is not None
        routes = RowRouting(
            self._build_trunk(), self._get_slots(nodes), self.shards.n_rows, is_weighted
        )
        settings = replace(self.settings, verbose=False)
        subtree_settings = SubtreeSettings(routes, settings, self.adjustment, self.shards.weight)
        sizes = [node.n_rows for node in nodes]
        subtrees = grow_subtrees_on_workers(
            self.shards, subtree_settings, sizes, [node.depth for node in nodes]
        )
        self._subtrees.update(zip((node.tree_node for node in nodes), subtrees, strict=True))
        return []

    def build_tree(self) -> Tree:
        return limit_leaves(self._build_grafted_tree(), self.settings.max_leaf_nodes)

    def _build_trunk(self) -> Tree:
        return assemble_tree(self.root.tree_node, self.schema, self.settings.criterion)

    def _build_grafted_tree(self) -> Tree:
        node_ids = {node: i for i, node in enumerate(self.root.tree_node.list_breadth_first())}
        subtrees = {node_ids[leaf]: subtree for leaf, subtree in self._subtrees.items()}
        return graft_subtrees(self._build_trunk(), subtrees)

    def _get_slots(self, nodes: Sequence[DaskNode]) -> Ints:
        """Return, for each node of the trunk, its index in `nodes` or -1."""
        slots = {node.tree_node: slot for slot, node in enumerate(nodes)}
        return np.array(
            [slots.get(node, -1) for node in self.root.tree_node.list_breadth_first()], np.int64
        )

    def _find_reachable_nodes(self, max_leaf_nodes: int) -> set[MutableNode]:
        """Return the nodes of the trunk that best-first growth may still reach."""
        tree = self._build_grafted_tree()
        # A split whose child is not counted yet has an unknown gain, so it must not use up a leaf.
        n_uncounted = len(np.unique(tree.parent[1:][tree.weight[1:] == 0]))
        is_reachable = ~tree.find_descendants(
            find_best_first_leaves(tree, max_leaf_nodes + n_uncounted)
        )
        reachable = set()
        stack = [(self.root.tree_node, tree[0])]
        while stack:
            trunk_node, node = stack.pop()
            if is_reachable[node.id]:
                reachable.add(trunk_node)
                stack += zip(trunk_node.children, node.children, strict=False)
        return reachable

    def _make_query(
        self, nodes: Sequence[DaskNode], transfer_stats: TransferStats
    ) -> HistogramQuery:
        centres = np.array([node.centre for node in nodes])
        request = rounds.HistogramRequest(
            self._build_trunk(),
            self._get_slots(nodes),
            centres,
            self.y_unit,
            self.weight_unit,
            bins={},
            lists_rows=False,
        )
        return HistogramQuery(self.source, request, transfer_stats)

    def _search_nodes(
        self, nodes: Sequence[DaskNode], transfer_stats: TransferStats
    ) -> dict[DaskNode, NodeSearch]:
        """Count the nodes, and return the finished search of each that no stopping rule closes."""
        histograms_by_node = [node.parent_histograms for node in nodes]
        level = LevelSearch(
            self.schema, histograms_by_node, self._make_query(nodes, transfer_stats)
        )
        reply, histograms = level.run_first_round(with_bins=nodes[0].depth < self.limits.max_depth)
        searches = {}
        for slot, node in enumerate(nodes):
            stats, totals = self._summarize_node(node, reply.sums[slot], reply.y_range[slot])
            if node.tree_node.stop is Stop.NONE:
                searches[slot] = NodeSearch(
                    self.schema, self.scoring, self.limits, stats, totals, histograms[slot]
                )
        if self.settings.max_leaf_nodes:
            reachable = self._find_reachable_nodes(self.settings.max_leaf_nodes)
            for slot in [slot for slot in searches if nodes[slot].tree_node not in reachable]:
                nodes[slot].tree_node.stop = Stop.MAX_LEAF_NODES
                del searches[slot]
        level.finish_searches(searches)
        return {nodes[slot]: search for slot, search in searches.items()}

    def _summarize_node(
        self, node: DaskNode, sums: Floats, y_range: Floats
    ) -> tuple[NodeStats, Floats]:
        """Set the node's counts and stop reason, and return its statistics and total sums."""
        tree_node = node.tree_node
        tree_node.rows = sums[0]
        tree_node.weights = sums[1] * self.weight_unit
        weight = float(sums[1].sum())
        min_y, max_y = y_range[0], -y_range[1]
        if self.is_regression:
            drift = float(sums[2, 0]) / weight
            cost = 0.0 if min_y == max_y else max(float(sums[3, 0]) - drift * drift * weight, 0.0)
            tree_node.mean = min_y if min_y == max_y else (node.centre + drift) * self.y_unit
            tree_node.target_std = math.sqrt(cost / weight) * self.y_unit
            distances = np.abs(np.array([min_y, max_y]) / self.y_unit - node.centre)
            scale = 1 / max(float(distances.max()), 1e-300)
            stats = criteria.make_regression_stats(
                weight, cost * scale * scale, node.centre, drift, scale
            )
            totals = np.array([weight, 0])
        else:
            totals = sums[1].copy()
            terms = sum(criteria.compute_class_term(self.scoring, w) for w in totals.tolist())
            cost = criteria.compute_class_cost(self.scoring, weight, terms)
            purity = float(totals.max()) / weight
            stats = criteria.make_class_stats(weight, cost, criteria.TIE * weight, purity)
        stop_reason = check_stopping_rules(
            self.limits, node.depth, node.n_rows, cost / weight, stats.purity
        )
        tree_node.stop = Stop.PURE if min_y == max_y else Stop(stop_reason)
        return stats, totals
