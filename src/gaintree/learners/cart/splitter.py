"""What the splitters of a table in memory share."""

import threading
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gaintree._util.typing import Array
from gaintree.learners.cart._kernels import records
from gaintree.learners.cart._kernels.records import OpenNode
from gaintree.learners.cart._kernels.subtree import summarize_and_check_node
from gaintree.learners.cart.grower import Batch, Splitter
from gaintree.learners.cart.training_data import TrainingData, Workspace
from gaintree.learners.cart.tree_builder import SplitRecords, build_recorded_tree
from gaintree.splitting.criteria import NO_SCORE, NodeStats
from gaintree.splitting.stopping import Limits
from gaintree.tree import Stop, Tree

CELLS_PER_JOB = 2**16  # a smaller job costs less than waking a thread
MAX_CELLS_PER_JOB = 2**23  # a larger job would delay KeyboardInterrupt


class NodeSummary(NamedTuple):
    """An open node with the statistics of its rows."""

    node: OpenNode
    stop_reason: Stop
    stats: NodeStats
    totals: Array


class RowSplit(NamedTuple):
    """A split, given as the side of each of the node's rows."""

    feature: int
    gain: float  # in the units of `Limits.min_gain`
    goes_right: Array  # in the order in which the splitter stores the rows


def find_best_feature(scores: Iterable[float], tolerance: float) -> int:
    """Return the index of the first highest score, or -1 if all are `NO_SCORE`."""
    best_score = NO_SCORE
    best_index = -1
    for index, score in enumerate(scores):
        if score > best_score + tolerance:
            best_score = score
            best_index = index
    return best_index


class InMemorySplitter(Splitter[OpenNode, RowSplit]):
    """A splitter whose nodes are ranges of positions in `entries`. `entries[0]` gives their rows.

    Each node is its own batch, so that any idle thread can take it.
    """

    def __init__(
        self, data: TrainingData, entries: Array, n_threads: int, limits: Limits | None = None
    ) -> None:
        self.data = data
        self.entries = entries
        self.targets = data.targets
        self.limits = limits or data.make_limits(entries.shape[1], data.sum_weights(entries[0]))
        self.max_leaf_nodes = data.settings.max_leaf_nodes
        self.verbose = data.settings.verbose
        self.root = OpenNode(0, entries.shape[1], 0, 0)
        self.n_threads = n_threads
        self.records = records.allocate_records(self.root.n_rows)
        self.n_splits = 0
        self._lock = threading.Lock()
        self._workspaces: dict[int, Workspace] = {}

    def make_batches(self, nodes: list[OpenNode]) -> list[Batch[OpenNode]]:
        ordered = sorted(nodes, key=self.count_cells)
        return [Batch([node], self.can_grow_subtree(node)) for node in ordered]

    def find_best_splits(self, nodes: Sequence[OpenNode]) -> dict[OpenNode, RowSplit]:
        return {node: split for node in nodes if (split := self.find_best_split(node))}

    def apply_splits(self, splits: Mapping[OpenNode, RowSplit]) -> list[OpenNode]:
        return [child for node, split in splits.items() for child in self.apply_split(node, split)]

    def close_nodes(self, nodes: Iterable[OpenNode], reason: Stop) -> None:
        for node in nodes:
            self.close_node(node, reason)

    def grow_subtrees(self, nodes: Sequence[OpenNode]) -> list[OpenNode]:
        return [descendant for node in nodes for descendant in self.grow_subtree(node)]

    def build_tree(self) -> Tree:
        split_records = SplitRecords(self.data, self.entries[0], self.records, self.n_splits)
        return build_recorded_tree(split_records, self.n_threads)

    def find_best_split(self, node: OpenNode) -> RowSplit | None:
        """Return the node's best split, or close the node and return None."""
        summary = self.summarize_node(node)
        split = None if summary.stop_reason else self.choose_split(summary)
        if split is None:
            self.close_node(node, summary.stop_reason or Stop.NO_SPLIT)
        return split

    @abstractmethod
    def choose_split(self, summary: NodeSummary) -> RowSplit | None:
        """Return the best split of a node at which no stopping rule holds, if it has one."""

    @abstractmethod
    def apply_split(self, node: OpenNode, split: RowSplit) -> list[OpenNode]:
        """Partition the node's rows, left side first, and return the two children."""

    @abstractmethod
    def can_grow_subtree(self, node: OpenNode) -> bool: ...

    @abstractmethod
    def grow_subtree(self, node: OpenNode) -> list[OpenNode]:
        """Grow below the node for a bounded time, and return the descendants left open."""

    def close_node(self, node: OpenNode, reason: Stop) -> None:
        records.link_to_parent(self.records, node, -int(reason))

    @property
    def workspace(self) -> Workspace:
        """The calling thread's buffers."""
        thread_id = threading.get_ident()
        if thread_id not in self._workspaces:
            self._workspaces[thread_id] = Workspace(self.data)
        return self._workspaces[thread_id]

    def summarize_node(self, node: OpenNode) -> NodeSummary:
        totals = self.data.allocate_sums()
        stop_reason, stats = summarize_and_check_node(
            self.entries, self.targets, self.limits, node, totals
        )
        return NodeSummary(node, Stop(stop_reason), NodeStats(*stats), totals)

    def count_cells(self, node: OpenNode) -> int:
        return node.n_rows * len(self.data.is_category)

    def count_threads(self, node: OpenNode) -> int:
        """Return how many threads may share the node's columns. The others have other nodes."""
        if self.count_cells(node) < 4 * CELLS_PER_JOB:
            return 1
        if self.max_leaf_nodes:  # best-first growth takes one node at a time
            return self.n_threads
        return -(-self.n_threads * node.n_rows // self.root.n_rows)

    def add_split_count(self, n_splits: int) -> None:
        with self._lock:
            self.n_splits += n_splits


def make_children(node: OpenNode, middle: int) -> list[OpenNode]:
    return [
        OpenNode(node.start, middle, node.depth + 1, middle),
        OpenNode(middle, node.stop, node.depth + 1, middle),
    ]
