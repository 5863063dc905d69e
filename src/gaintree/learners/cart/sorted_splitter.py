"""The splitter that keeps every column in order, and scans it. It serves nodes of any size."""

from typing import Protocol

from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels import records
from gaintree.learners.cart._kernels.partition import (
    mark_sides,
    partition_columns,
)
from gaintree.learners.cart._kernels.records import OpenNode
from gaintree.learners.cart._kernels.sampling import search_in_turn
from gaintree.learners.cart._kernels.search import BEST_CUT, search_columns
from gaintree.learners.cart._kernels.state import ScanBuffers, SplitInfo, Targets
from gaintree.learners.cart._kernels.subtree import grow_subtree
from gaintree.learners.cart.splitter import (
    CELLS_PER_JOB,
    MAX_CELLS_PER_JOB,
    InMemorySplitter,
    NodeSummary,
    RowSplit,
    find_best_feature,
    make_children,
)
from gaintree.learners.cart.training_data import TrainingData
from gaintree.splitting.categorical import CategoryGroups
from gaintree.splitting.criteria import NO_SCORE, NodeStats
from gaintree.splitting.entries import get_rows
from gaintree.splitting.presort import presort
from gaintree.splitting.stopping import Limits


class SplitChooser(Protocol):
    """A replacement for the greedy choice of a split, at nodes of at least `min_rows` rows."""

    min_rows: int

    def choose_split(self, splitter: SortedSplitter, summary: NodeSummary) -> RowSplit | None: ...


def find_best_split_info(infos: list[SplitInfo], tolerance: float) -> SplitInfo:
    """Return the first of the splits with the highest score."""
    index = find_best_feature([info.score for info in infos], tolerance)
    return infos[index] if index >= 0 else SplitInfo(NO_SCORE, -1, 0, False, NO_SCORE)


class SortedSplitter(InMemorySplitter):
    """Owns the sorted entries of every column, which it rearranges."""

    def __init__(
        self,
        data: TrainingData,
        entries: Array,
        n_threads: int,
        limits: Limits | None = None,
        chooser: SplitChooser | None = None,
    ) -> None:
        n_cells = entries.size
        if n_cells <= CELLS_PER_JOB and chooser is None:
            n_threads = 1
        super().__init__(data, entries, n_threads, limits)
        self.chooser = chooser
        # Threads share the columns of a node with more cells, and take whole subtrees below that.
        self._max_subtree_cells = 2 * MAX_CELLS_PER_JOB
        # After visiting this many cells, a thread returns the rest of its subtree to the queue.
        self._subtree_budget = MAX_CELLS_PER_JOB
        if n_threads > 1:
            cells_per_thread = max(3 * n_cells // (4 * n_threads), 8 * CELLS_PER_JOB)
            self._max_subtree_cells = min(cells_per_thread, 2 * MAX_CELLS_PER_JOB)
            self._subtree_budget = min(max(n_cells, 4 * CELLS_PER_JOB), MAX_CELLS_PER_JOB)
        if data.max_categories:  # a search of subsets is slower per cell
            self._subtree_budget = min(self._subtree_budget, MAX_CELLS_PER_JOB // 8)

    @classmethod
    def from_node(cls, data: TrainingData, n_rows: int, weight: float) -> SortedSplitter:
        """Return a splitter for one node's rows, with the limits of a table of the given size."""
        return cls(
            data, presort(data.table, 1), 1, data.make_limits(n_rows, weight / data.weight_unit)
        )

    def choose_split(self, summary: NodeSummary) -> RowSplit | None:
        if self.chooser and summary.node.n_rows >= self.chooser.min_rows:
            return self.chooser.choose_split(self, summary)
        return self.choose_greedy_split(summary)

    def choose_greedy_split(self, summary: NodeSummary) -> RowSplit | None:
        info = self.search_node(summary)
        return self.make_row_split(summary, info) if info.feature >= 0 else None

    def apply_split(self, node: OpenNode, split: RowSplit) -> list[OpenNode]:
        sides = self.workspace.sides
        sides[get_rows(self.get_column(node, split.feature))] = split.goes_right
        middle = self._partition_node(node, split.feature, sides)
        self.add_split_count(1)
        return make_children(node, middle)

    def can_grow_subtree(self, node: OpenNode) -> bool:
        is_greedy = self.chooser is None or node.n_rows < self.chooser.min_rows
        return is_greedy and self.count_cells(node) <= self._max_subtree_cells

    def grow_subtree(self, node: OpenNode) -> list[OpenNode]:
        workspace = self.workspace
        workspace.pending[0] = node
        n_pending, n_splits = grow_subtree(
            self.entries,
            self.targets,
            self.limits,
            workspace.buffers,
            workspace.groups,
            workspace.sampler,
            workspace.totals,
            workspace.sides,
            workspace.scratch,
            self.records,
            workspace.pending,
            self._subtree_budget,
        )
        self.add_split_count(n_splits)
        return [OpenNode(*fields) for fields in workspace.pending[:n_pending].tolist()]

    def get_column(self, node: OpenNode, feature: int) -> Array:
        return self.entries[feature, node.start : node.stop]

    def search_node(self, summary: NodeSummary) -> SplitInfo:
        """Return the best split among all columns, which are shared among the node's threads."""
        workspace = self.workspace
        if workspace.sampler or self.targets.scoring.by_ratio:
            arguments = self._get_search_arguments(summary)
            return SplitInfo(*search_in_turn(*arguments, workspace.sampler, workspace.sides))
        infos = map_in_threads(
            lambda features: self.search_features(summary, features),
            self._make_jobs(summary.node),
            self.count_threads(summary.node),
        )
        return find_best_split_info(infos, summary.stats.tolerance)

    def search_features(self, summary: NodeSummary, features: slice) -> SplitInfo:
        """Return the best split among these columns, searched on the calling thread."""
        arguments = self._get_search_arguments(summary)
        return SplitInfo(*search_columns(*arguments, (features.start, features.stop), BEST_CUT))

    def search_every_feature(self, summary: NodeSummary) -> list[SplitInfo]:
        """Return the best split of each column that has one."""
        infos = map_in_threads(
            lambda feature: self.search_features(summary, slice(feature, feature + 1)),
            range(len(self.entries)),
            self.count_threads(summary.node),
        )
        return [info for info in infos if info.feature >= 0]

    def make_row_split(self, summary: NodeSummary, info: SplitInfo) -> RowSplit:
        workspace = self.workspace
        if self.data.is_category[info.feature]:  # leaves the column's best subset in `groups`
            self.search_features(summary, slice(info.feature, info.feature + 1))
        column = self.get_column(summary.node, info.feature)
        gain = mark_sides(column, workspace.groups, summary.stats, info, workspace.sides)
        return RowSplit(info.feature, gain, workspace.sides[get_rows(column)])

    def _partition_node(self, node: OpenNode, feature: int, sides: Array) -> int:
        """Partition the columns by `sides`, record the split, and return its middle."""

        def partition_features(features: slice) -> int:
            arguments = self.entries, sides, self.workspace.scratch, node.start, node.stop
            return partition_columns(
                *arguments, 0, (features.start, features.stop), len(self.entries)
            )

        if node.depth + 1 < self.limits.max_depth:
            jobs = self._make_jobs(node)
        else:  # two leaves need only the split's column, and the first to count their rows
            jobs = [slice(column, column + 1) for column in {0, feature}]
        middle = map_in_threads(partition_features, jobs, self.count_threads(node))[0]
        records.record_split(self.records, self.entries, node, feature, middle, 0)
        return middle

    def _get_search_arguments(
        self, summary: NodeSummary
    ) -> tuple[Array, Targets, Limits, ScanBuffers, CategoryGroups, NodeStats, Array, int, int]:
        """Return the first arguments of every search kernel."""
        buffers = self.workspace.buffers, self.workspace.groups
        node = summary.stats, summary.totals, summary.node.start, summary.node.stop
        return self.entries, self.targets, self.limits, *buffers, *node

    def _make_jobs(self, node: OpenNode) -> list[slice]:
        n_cells = self.count_cells(node)
        n_threads = min(self.count_threads(node), n_cells // CELLS_PER_JOB + 1)
        jobs_per_thread = n_cells // (MAX_CELLS_PER_JOB * n_threads) + 1
        return split_range(len(self.entries), n_threads * jobs_per_thread)
