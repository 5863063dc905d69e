"""Growing an ID3 or C4.5 tree level by level: find splits, choose, partition the rows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaintree._util.progress import Progress
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.multiway._kernels.partition import assign_members, partition_level
from gaintree.learners.multiway._kernels.search import NO_GAIN, NO_SPLIT, TOO_LITTLE_GAIN
from gaintree.learners.multiway._kernels.state import Level
from gaintree.learners.multiway.splitter import LevelSplitter, make_thread_buffer
from gaintree.learners.multiway.tree_builder import NodeBatch, build_multiway_tree, make_root_batch
from gaintree.tree import Stop, Tree

MIN_MEMBERS_TO_DIVIDE = 2**17  # members; a level of this size is never divided into parts

_STOP_REASONS = {
    NO_SPLIT: Stop.NO_SPLIT,
    NO_GAIN: Stop.NO_GAIN,
    TOO_LITTLE_GAIN: Stop.MIN_IMPURITY_DECREASE,
}


class _PendingLevel(NamedTuple):
    """Open branches whose entries are still in the level above."""

    parent_level: Level
    column_splits: Array
    branches: Array
    class_weights: Floats
    nodes: Ints
    depth: int


def grow_multiway(splitter: LevelSplitter, *, verbose: bool | int = False) -> Tree:
    """Grow a tree, whose weights are in the splitter's units."""
    root = splitter.make_root_level(splitter.entries, np.ones(splitter.table.n_rows))
    with Progress("Growing", root.class_weights.sum(), verbose=verbose) as progress:
        grower = _LevelGrower(splitter, make_root_batch(splitter, root), progress)
        if grower.batches[0].stop[0] == Stop.NONE:
            grower.split_level(root, np.zeros(1, np.int64), depth=0)
        while grower.pending:
            grower.split_level(*_build_child_level(splitter, grower.pending.pop()))
    return build_multiway_tree(splitter, grower.batches, grower.unsplit)


class _LevelGrower:
    """The nodes made so far, numbered in that order, and the work that is left."""

    def __init__(self, splitter: LevelSplitter, root: NodeBatch, progress: Progress) -> None:
        self.splitter, self.progress = splitter, progress
        self.batches, self.n_nodes = [root], 1
        self.unsplit: list[tuple[Ints, Stop]] = []  # open nodes that turned out to have no winner
        self.pending: list[_PendingLevel] = []

    def split_level(self, level: Level, nodes: Ints, depth: int) -> None:
        """Give these nodes their children, and queue those that are open in turn."""
        column_splits = self.splitter.find_splits(level)
        winners, _ = self.splitter.select_winners(level, column_splits)
        self.unsplit += [(nodes[winners == code], reason) for code, reason in _STOP_REASONS.items()]
        branches, rows, weights = self.splitter.make_branches(level, column_splits, winners)
        stop = self.splitter.find_stop_reasons(rows, weights, depth + 1)
        self.batches.append(NodeBatch(nodes[branches["parent"]], branches, rows, weights, stop))

        is_open = np.flatnonzero(stop == Stop.NONE)
        for part in _partition_branches(branches["size"][is_open], level.start[-1]):
            open_branches = is_open[part]
            children = (
                branches.take(open_branches),
                weights.take(open_branches, axis=0),
                self.n_nodes + open_branches,
            )
            self.pending.append(_PendingLevel(level, column_splits, *children, depth + 1))
        self.n_nodes += len(branches)
        self.progress.advance(level.class_weights.sum() - weights.take(is_open, axis=0).sum())


def _partition_branches(sizes: Ints, n_parent_members: int) -> list[slice]:
    """Divide the branches into parts that each become one level, the largest first.

    Fractional missing values can give a level many times the members of its parent level. Such a
    level is grown in parts. The largest is popped last, when the parent level can be released.
    """
    ends = np.cumsum(sizes)
    if not len(sizes):
        return []
    if ends[-1] <= max(n_parent_members, MIN_MEMBERS_TO_DIVIDE):
        return [slice(None)]
    capacity = max(n_parent_members // 2, MIN_MEMBERS_TO_DIVIDE)
    bounds = [0]
    while bounds[-1] < len(sizes):
        first = bounds[-1]
        bounds.append(max(int(ends.searchsorted(ends[first] - sizes[first] + capacity)), first + 1))
    parts = [slice(*pair) for pair in pairwise(bounds)]
    return sorted(parts, key=lambda part: -sizes[part].sum())


def _build_child_level(splitter: LevelSplitter, pending: _PendingLevel) -> tuple[Level, Ints, int]:
    """Return the level whose nodes are the pending branches, with their indices and depth."""
    parent_level, column_splits, branches, class_weights, nodes, depth = pending
    start = np.concatenate(([0], np.cumsum(branches["size"])))
    entries = np.empty((len(parent_level.entries), start[-1] + 1), np.uint64)
    row, label = np.empty((2, start[-1]), np.int32)
    share, weight = np.empty((2, start[-1]))
    child_level = Level(entries, start, class_weights, row, label, share, weight)
    moves = np.full(len(parent_level.row), len(branches) << 32, np.uint64)  # all to the spare slot
    assign_members(parent_level, branches, child_level, moves)

    def partition_columns(first: int, stop: int) -> None:
        write_indices = make_thread_buffer(len(branches) + 1, np.uint64)
        partition_level(
            parent_level, column_splits, branches, moves, child_level, first, stop, write_indices
        )

    splitter.map_column_ranges(max(parent_level.entries.size, entries.size), partition_columns)
    return child_level, nodes, depth
