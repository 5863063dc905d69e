"""The `Splitter` interface, and the order in which a binary tree's nodes are grown."""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from gaintree._util.progress import Progress
from gaintree._util.threads import run_task_queue
from gaintree.splitting.stopping import Limits
from gaintree.tree import Stop, Tree


class NodeHandle(Protocol):
    """What the grower reads of an open node: one that is neither split nor a leaf yet."""

    @property
    def start(self) -> int:
        """The number of rows to the left of the node."""

    @property
    def n_rows(self) -> int: ...


class SplitHandle(Protocol):
    """What the grower reads of a split that has not been applied yet."""

    @property
    def gain(self) -> float:
        """The weighted impurity decrease, in the units of `Limits.min_gain`."""


class Batch[Node](NamedTuple):
    """Open nodes that a splitter processes in one call."""

    nodes: list[Node]
    as_subtrees: bool = False  # whether that call is `grow_subtrees`


class Splitter[Node: NodeHandle, Split: SplitHandle](ABC):
    """The split search and the row partition of one tree, wherever its rows are stored.

    A splitter defines its own types of nodes and splits, and chooses the size of its batches.
    Up to `n_threads` threads call it at once, on disjoint nodes.
    """

    root: Node
    limits: Limits
    max_leaf_nodes: int | None = None  # for the grower to enforce, by growing best first
    n_threads: int = 1
    verbose: bool | int = False

    @abstractmethod
    def make_batches(self, nodes: list[Node]) -> list[Batch[Node]]:
        """Group new open nodes into independent batches. The last batch is processed first."""

    @abstractmethod
    def find_best_splits(self, nodes: Sequence[Node]) -> dict[Node, Split]:
        """Return the best split of each node. A node that cannot be split is closed instead."""

    @abstractmethod
    def apply_splits(self, splits: Mapping[Node, Split]) -> list[Node]:
        """Partition the rows of each node, and return the children."""

    @abstractmethod
    def close_nodes(self, nodes: Iterable[Node], reason: Stop) -> None:
        """Make the nodes leaves."""

    @abstractmethod
    def grow_subtrees(self, nodes: Sequence[Node]) -> list[Node]:
        """Grow below the nodes in a kernel or on a worker, and return the descendants left open."""

    @abstractmethod
    def build_tree(self) -> Tree:
        """Return the tree, once no node is open."""


def grow_tree[Node: NodeHandle, Split: SplitHandle](splitter: Splitter[Node, Split]) -> Tree:
    """Split nodes until a stopping rule holds at each leaf."""
    with Progress("Growing", _estimate_work([splitter.root]), verbose=splitter.verbose) as progress:
        if splitter.max_leaf_nodes is None:
            _grow_in_batches(splitter, progress)
        else:
            _grow_best_first(splitter, splitter.max_leaf_nodes, progress)
    return splitter.build_tree()


def _grow_in_batches[Node: NodeHandle, Split: SplitHandle](
    splitter: Splitter[Node, Split], progress: Progress
) -> None:
    def grow_batch(batch: Batch[Node]) -> list[Batch[Node]]:
        if batch.as_subtrees:
            open_nodes = splitter.grow_subtrees(batch.nodes)
        else:
            open_nodes = splitter.apply_splits(_find_allowed_splits(splitter, batch.nodes))
        progress.advance(_estimate_work(batch.nodes) - _estimate_work(open_nodes))
        return splitter.make_batches(open_nodes)

    run_task_queue(grow_batch, splitter.make_batches([splitter.root]), splitter.n_threads)


def _grow_best_first[Node: NodeHandle, Split: SplitHandle](
    splitter: Splitter[Node, Split], max_leaf_nodes: int, progress: Progress
) -> None:
    """Always apply the split of highest gain, the leftmost among equals, up to the leaf limit."""
    heap: list[tuple[float, int, Node, Split]] = []
    new_nodes = [splitter.root]
    n_leaves = 1
    while True:
        for node, split in _find_allowed_splits(splitter, new_nodes).items():
            rounded_gain = float(f"{split.gain:.9e}")  # so that equal gains tie
            heapq.heappush(heap, (-rounded_gain, node.start, node, split))
        if not heap or n_leaves >= max_leaf_nodes:
            break
        _, _, node, split = heapq.heappop(heap)
        new_nodes = splitter.apply_splits({node: split})
        n_leaves += 1
        progress.advance(_estimate_work([node]) - _estimate_work(new_nodes))
    splitter.close_nodes([node for _, _, node, _ in heap], Stop.MAX_LEAF_NODES)


def _find_allowed_splits[Node: NodeHandle, Split: SplitHandle](
    splitter: Splitter[Node, Split], nodes: list[Node]
) -> dict[Node, Split]:
    """Return the nodes' best splits, and close the nodes whose best gain is below `min_gain`."""
    splits = splitter.find_best_splits(nodes)
    rejected = {node for node, split in splits.items() if split.gain < splitter.limits.min_gain}
    splitter.close_nodes(rejected, Stop.MIN_IMPURITY_DECREASE)
    return {node: split for node, split in splits.items() if node not in rejected}


def _estimate_work(nodes: Iterable[NodeHandle]) -> float:
    return sum(node.n_rows * math.log2(node.n_rows) for node in nodes)
