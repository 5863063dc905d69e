"""The splitter for large nodes, which finds the exact best split without sorting the table.

1. Sum the node's rows into a histogram for each column.
2. Score the edges of the bins, and bound what a cut inside each bin could score.
3. Sort and scan only the rows of the *open* bins: those whose bound reaches the best edge.

A node that is small, or has too many rows in open bins, is delegated to a sorted splitter.
"""

from dataclasses import dataclass

import numpy as np

from gaintree._jit.decorators import as_read_only
from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Bools, Ints
from gaintree.learners.cart._kernels import records
from gaintree.learners.cart._kernels.bin_search import (
    HistogramSearchResult,
    mark_bin_range,
    mark_sides_by_bin,
    partition_words,
    scan_open_bins,
    search_histograms,
)
from gaintree.learners.cart._kernels.histograms import Histograms, fill_histograms
from gaintree.learners.cart._kernels.records import NO_ENTRY, OpenNode
from gaintree.learners.cart._kernels.state import STRICT, MedianTargets
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.splitter import (
    MAX_CELLS_PER_JOB,
    InMemorySplitter,
    NodeSummary,
    RowSplit,
    find_best_feature,
    make_children,
)
from gaintree.learners.cart.training_data import TrainingData
from gaintree.splitting import criteria
from gaintree.splitting.criteria import unscale_gain
from gaintree.splitting.entries import get_row, get_rows
from gaintree.splitting.histogram.binning import BinnedColumns, get_bin_codes
from gaintree.splitting.histogram.bins import MISSING_BIN, N_BINS, PER_WORD
from gaintree.splitting.histogram.fetching import fetch_sorted_entries
from gaintree.splitting.histogram.sums import Cumulative
from gaintree.splitting.presort import make_row_tags, presort
from gaintree.splitting.stopping import Limits
from gaintree.tree.stop import Stop

MIN_TABLE_ROWS = 2**16  # for fewer, histograms save less than loading their kernels costs
ROWS_PER_DEEP_NODE = 2**5  # a tree whose last level could have fewer is deep
MAX_SORTED_ROWS = 2**15  # the sorted entries of fewer rows stay in cache
MIN_ROWS_PER_SUM = 2**7  # with fewer for each sum in a bin, a histogram is mostly empty
MAX_OPEN_FRACTION = 0.05  # of a node's cells. Fetching more costs as much as a sorted level
SORT_COST_FRACTION = 0.4  # fetching this fraction of the cells costs as much as sorting them all
TAG_MASK = np.uint64(2**32 - 1)  # an entry without its key


def should_use_histograms(data: TrainingData, limits: Limits) -> bool:
    """A deep tree needs its rows sorted in the end, so only a larger table gains by binning."""
    if isinstance(data.targets, MedianTargets):  # medians do not follow from a bin's sums
        return False
    if data.targets.scoring.by_ratio:  # it needs every column's best cut, so bounds rule out little
        return False
    if data.sampler or STRICT in abs(data.directions):  # only the sorted scans know of these
        return False
    root = OpenNode(0, data.table.n_rows, 0, 0)
    is_deep = root.stop >> _count_remaining_levels(data, limits, root) < ROWS_PER_DEEP_NODE
    is_large = root.stop >= MIN_TABLE_ROWS * (6 if is_deep else 1)
    return is_large and not _is_small(data, limits, root) and data.max_categories <= MISSING_BIN


def _count_remaining_levels(data: TrainingData, limits: Limits, node: OpenNode) -> int:
    """About how many more times a node's rows may be searched."""
    levels, max_leaves = limits.max_depth - node.depth, data.settings.max_leaf_nodes
    return min(levels, max(int(max_leaves).bit_length() - node.depth, 2)) if max_leaves else levels


def _is_small(data: TrainingData, limits: Limits, node: OpenNode) -> bool:
    """Sorting pays only if the node's descendants would be too small for histograms."""
    n_rows, n_remaining_levels = node.n_rows, _count_remaining_levels(data, limits, node)
    min_rows = MIN_ROWS_PER_SUM * data.width
    return n_rows < max(MAX_SORTED_ROWS, 4 * min_rows) and n_rows >> n_remaining_levels < min_rows


@dataclass(eq=False)
class _SortedSubtree:
    """The subtree below `root`, which a sorted splitter grows on a copy of its rows."""

    root: OpenNode
    splitter: SortedSplitter
    n_open_nodes: int = 1


class HistogramSplitter(InMemorySplitter):
    """Owns the rows' bins, which it rearranges. Within a node, rows stay in the table's order."""

    def __init__(
        self,
        data: TrainingData,
        bins: BinnedColumns,
        rows: Ints | None,
        n_threads: int,
        limits: Limits | None = None,
    ) -> None:
        rows = None if rows is None else np.sort(rows, kind="stable")  # linear if already sorted
        entries = bins.take(rows)
        entries[0] = make_row_tags(data.table) if rows is None else make_row_tags(data.table)[rows]
        super().__init__(data, entries, n_threads, limits)
        self._is_mixed = bins.is_mixed
        self._histograms: dict[OpenNode, Histograms] = {}  # of the open nodes that have them yet
        # For each open node of a sorted subtree: the subtree, and the node in its own numbering.
        self._delegated: dict[OpenNode, tuple[_SortedSubtree, OpenNode]] = {}

    def find_best_split(self, node: OpenNode) -> RowSplit | None:
        if node not in self._delegated:
            return super().find_best_split(node)
        subtree, local_node = self._delegated[node]
        split = subtree.splitter.find_best_split(local_node)
        if split is None:
            self._replace_delegated(node, [])
        return split

    def choose_split(self, summary: NodeSummary) -> RowSplit | None:
        node, data, workspace = summary.node, self.data, self.workspace
        if _is_small(data, self.limits, node):
            return self._choose_sorted_split(node)
        if node not in self._histograms:
            self._histograms[node] = self._build_histograms(node, summary.stats)
        histograms = self._histograms[node]
        n_remaining_levels = _count_remaining_levels(data, self.limits, node)
        result = _allocate_search_result(len(data.is_category))
        shared = self.targets.scoring, self.limits, workspace.groups, summary.stats, summary.totals
        min_score = search_histograms(
            *shared, workspace.buffers.left, histograms, self._is_mixed, data.directions, result
        )
        max_open_fraction = MAX_OPEN_FRACTION + SORT_COST_FRACTION / n_remaining_levels
        if result.n_open.sum() > max_open_fraction * self.count_cells(node):
            return self._choose_sorted_split(node)
        fetched = self._scan_open_bins(summary, result, min_score)
        feature = find_best_feature(result.scores.tolist(), summary.stats.tolerance)
        if feature < 0:
            return None
        if data.is_category[feature]:
            goes_right = self._mark_categories(node, feature, result.goes_right[feature])
        else:
            goes_right = self._mark_threshold(
                node, feature, result.cuts[feature], fetched.get(feature)
            )
        gain = unscale_gain(float(result.gains[feature]), summary.stats)
        return RowSplit(feature, gain, goes_right)

    def apply_split(self, node: OpenNode, split: RowSplit) -> list[OpenNode]:
        if node in self._delegated:
            subtree, local_node = self._delegated[node]
            return self._replace_delegated(node, subtree.splitter.apply_split(local_node, split))
        start, stop, depth, _ = node
        goes_right, are_leaves = split.goes_right, depth + 1 >= self.limits.max_depth
        middle = stop - int(np.count_nonzero(goes_right))

        def partition_word_range(words: slice) -> None:
            scratch, ends = self.workspace.scratch, (words.start, words.stop)
            partition_words(self.entries, start, goes_right, scratch, ends)

        n_words = 1 if are_leaves else len(self.entries)  # leaves need only their rows
        map_in_threads(
            partition_word_range, self._make_jobs(node, n_words), self.count_threads(node)
        )
        records.link_to_parent(self.records, node, middle)
        self.add_split_count(1)
        children = make_children(node, middle)
        histograms = self._histograms.pop(node)
        # Integer counts subtract exactly. Float sums would accumulate rounding errors.
        smaller, larger = sorted(children, key=self.count_cells)
        if histograms.sums.dtype.kind == "i" and not (
            are_leaves or _is_small(self.data, self.limits, larger)
        ):
            smaller_histograms = self._build_histograms(smaller, _NO_STATS)
            self._histograms[smaller] = smaller_histograms
            for parent_array, child_array in zip(histograms, smaller_histograms, strict=True):
                parent_array -= child_array
            self._histograms[larger] = histograms
        return children

    def close_node(self, node: OpenNode, reason: Stop) -> None:
        if node in self._delegated:
            subtree, local_node = self._delegated[node]
            subtree.splitter.close_node(local_node, reason)
            self._replace_delegated(node, [])
        else:
            self._histograms.pop(node, None)
            super().close_node(node, reason)

    def can_grow_subtree(self, node: OpenNode) -> bool:
        if node not in self._delegated:
            return _is_small(self.data, self.limits, node)
        subtree, local_node = self._delegated[node]
        return subtree.splitter.can_grow_subtree(local_node)

    def grow_subtree(self, node: OpenNode) -> list[OpenNode]:
        if node not in self._delegated:
            if stop_reason := self.summarize_node(node).stop_reason:
                self.close_node(node, stop_reason)
                return []
            self._delegate_node(node)
            return [node]
        subtree, local_node = self._delegated[node]
        return self._replace_delegated(node, subtree.splitter.grow_subtree(local_node))

    def _choose_sorted_split(self, node: OpenNode) -> RowSplit | None:
        splitter = self._delegate_node(node)
        return splitter.choose_split(splitter.summarize_node(splitter.root))

    def _delegate_node(self, node: OpenNode) -> SortedSplitter:
        """Start a sorted subtree on a copy of the node's rows, and return its splitter."""
        self._histograms.pop(node, None)
        rows = self._get_rows(node)
        n_threads = self.count_threads(node)
        data = self.data if len(rows) == self.data.table.n_rows else self.data.take(get_rows(rows))
        limits = self.limits._replace(max_depth=self.limits.max_depth - node.depth)
        splitter = SortedSplitter(data, presort(data.table, n_threads), n_threads, limits)
        self._delegated[node] = _SortedSubtree(node, splitter), splitter.root
        return splitter

    def _replace_delegated(self, node: OpenNode, local_nodes: list[OpenNode]) -> list[OpenNode]:
        """Replace a delegated node by its open descendants, and return those in our numbering."""
        subtree, _ = self._delegated.pop(node)
        offset = subtree.root.start
        nodes = []
        for local_node in local_nodes:
            start, stop, depth, parent = local_node
            nodes.append(OpenNode(offset + start, offset + stop, depth, parent))
            self._delegated[nodes[-1]] = subtree, local_node
        with self._lock:
            subtree.n_open_nodes += len(nodes) - 1
            is_complete = subtree.n_open_nodes == 0
        if is_complete:
            self._merge_subtree(subtree.root, subtree.splitter)
        return nodes

    def _merge_subtree(self, root: OpenNode, splitter: SortedSplitter) -> None:
        rows = self._get_rows(root)
        queue = np.empty(2 * splitter.n_splits + 1, np.int32)
        subtree = splitter.records, splitter.entries[0]
        records.graft_records(self.records, root, rows, rows.copy(), *subtree, queue)
        self.add_split_count(splitter.n_splits)

    def _build_histograms(self, node: OpenNode, stats: criteria.NodeStats) -> Histograms:
        shape = len(self.data.is_category), N_BINS + 1
        width = 3 if self.data.is_regression else self.data.width
        sums_dtype = np.int32 if self.data.sums_dtype is np.int64 else np.float64
        histograms = Histograms(np.zeros(shape, np.int32), np.zeros((*shape, width), sums_dtype))

        def fill_word_range(words: slice) -> None:
            rows = self.entries, node.start, node.stop
            fill_histograms(self.targets, stats, *rows, histograms, (words.start, words.stop))

        map_in_threads(
            fill_word_range, self._make_jobs(node, len(self.entries) - 1), self.count_threads(node)
        )
        return histograms

    def _scan_open_bins(
        self, summary: NodeSummary, result: HistogramSearchResult, min_score: float
    ) -> dict[int, tuple[Bools, Array]]:
        """Put each column's exact best in `result`. Gives the bins and entries that were read."""
        fetched, histograms = {}, self._histograms[summary.node]
        for feature in sorted(result.n_open.nonzero()[0].tolist(), key=lambda j: -result.scores[j]):
            penalty = result.penalties[feature]
            min_gain = max(min_score + penalty, -1.0)
            is_open = result.bounds[feature] >= min_gain
            if is_open.any():
                entries = self._fetch_bins(summary.node, feature, is_open)
                column = Cumulative(histograms.sizes[feature], histograms.sums[feature])
                cut, missing_left = result.cuts[feature].tolist()
                best = result.gains[feature], cut, missing_left == 1
                shared = (
                    self.targets,
                    self.limits,
                    self.workspace.buffers,
                    summary.stats,
                    summary.totals,
                )
                gain, cut, missing_left = scan_open_bins(
                    *shared,
                    column,
                    is_open,
                    entries,
                    best,
                    min_gain,
                    self.data.directions[feature],
                )
                result.gains[feature], result.cuts[feature] = gain, (cut, missing_left)
                result.scores[feature] = gain - penalty
                min_score = max(min_score, gain - penalty - 2 * summary.stats.tolerance)
                fetched[feature] = is_open, entries
        return fetched

    def _fetch_bins(self, node: OpenNode, feature: int, bin_mask: Bools) -> Array:
        """The sorted entries of the node's rows in some bins of a column."""
        column = self._get_values(feature), self._get_rows(node), self._get_bin_codes(node, feature)
        sizes = self._histograms[node].sizes[feature]
        return fetch_sorted_entries(*column, bin_mask, int((sizes[1:] - sizes[:-1]) @ bin_mask))

    def _mark_threshold(
        self, node: OpenNode, feature: int, best: Ints, fetched: tuple[Bools, Array] | None
    ) -> Array:
        """Record a threshold, and give each row's side."""
        cut, missing_go_left = best.tolist()
        sizes = self._histograms[node].sizes[feature]
        low_bin, high_bin = (sizes.searchsorted((cut - 1, cut), side="right") - 1).tolist()
        adjacent_bins = [low_bin] if high_bin == MISSING_BIN else [low_bin, high_bin]
        if fetched is None or not fetched[0][adjacent_bins].all():
            bin_mask = np.zeros(N_BINS, bool)
            bin_mask[adjacent_bins] = True
            fetched = bin_mask, self._fetch_bins(node, feature, bin_mask)
        bin_mask, entries = fetched
        index = cut - int((sizes[1 : low_bin + 1] - sizes[:low_bin]) @ ~bin_mask[:low_bin])
        low_row = int(get_row(entries[index - 1]))
        high_row = NO_ENTRY if high_bin == MISSING_BIN else int(get_row(entries[index]))
        goes_right = np.empty(node.n_rows, np.uint8)
        words = self.entries[1 + feature // PER_WORD, node.start : node.stop]
        last_bin = MISSING_BIN - missing_go_left
        mark_bin_range(words, feature % PER_WORD, low_bin + 1, last_bin, goes_right)
        if n_above := int(sizes[low_bin + 1]) - cut:  # the cut divides its bin
            tags = np.sort(entries[index : index + n_above] & TAG_MASK)
            goes_right[self._get_rows(node).searchsorted(tags)] = 1
        self._record_split(node, feature, low_row, high_row, 1 - missing_go_left, goes_right)
        return goes_right

    def _mark_categories(self, node: OpenNode, feature: int, bin_goes_right: Bools) -> Array:
        goes_right = np.empty(node.n_rows, np.uint8)
        mark_sides_by_bin(self._get_bin_codes(node, feature), bin_goes_right, goes_right)
        high_row = 0 if bin_goes_right[:MISSING_BIN].any() else NO_ENTRY
        self._record_split(node, feature, 0, high_row, int(bin_goes_right[MISSING_BIN]), goes_right)
        return goes_right

    def _record_split(
        self,
        node: OpenNode,
        feature: int,
        low_row: int,
        high_row: int,
        missing_branch: int,
        goes_right: Array,
    ) -> None:
        """The record has no effect until `apply_split` links to it."""
        sizes = self._histograms[node].sizes[feature]
        missing_branch = missing_branch if sizes[-1] > sizes[-2] else NO_ENTRY
        middle = node.stop - np.count_nonzero(goes_right)
        self.records[middle, : records.SPLIT_WIDTH] = feature, low_row, high_row, missing_branch, 0

    def _get_values(self, feature: int) -> Array:
        return as_read_only(self.data.table.column(feature).data)

    def _get_rows(self, node: OpenNode) -> Array:
        return self.entries[0, node.start : node.stop]

    def _get_bin_codes(self, node: OpenNode, feature: int) -> Array:
        return get_bin_codes(self.entries, feature)[node.start : node.stop]

    def _make_jobs(self, node: OpenNode, n_words: int) -> list[slice]:
        if self.count_threads(node) > 1:
            return split_range(n_words, n_words)
        return split_range(n_words, self.count_cells(node) // (4 * MAX_CELLS_PER_JOB) + 1)


_NO_STATS = criteria.make_class_stats(0.0, 0.0, 0.0, 0.0)  # counting classes needs none


def _allocate_search_result(n_columns: int) -> HistogramSearchResult:
    return HistogramSearchResult(
        scores=np.empty(n_columns),
        gains=np.empty(n_columns),
        penalties=np.zeros(n_columns),
        cuts=np.zeros((n_columns, 2), np.int64),
        goes_right=np.empty((n_columns, N_BINS), bool),
        bounds=np.empty((n_columns, N_BINS)),
        n_open=np.empty(n_columns, np.int64),
    )
