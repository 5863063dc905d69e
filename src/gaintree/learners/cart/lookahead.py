"""Choosing a split by its gain together with that of the best split of each of its children.

Each trial of a split costs about as much as the node's whole greedy search, so only some are tried.
The budgets depend on the size of the table and never on the clock, so a tree is reproducible.
Within a column, a split is identified by an integer, and the smaller integer wins a tie.
"""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from gaintree._util.threads import map_in_threads, split_range
from gaintree._util.typing import Array, Bools, Ints
from gaintree.learners.cart._kernels.lookahead import (
    GAIN_PER_SPLIT,
    IMMEDIATE_GAIN,
    IMMEDIATE_SCORE,
    N_SCORES,
    SCORE,
    SPLIT_COST,
    score_splits,
)
from gaintree.learners.cart._kernels.state import SplitInfo
from gaintree.learners.cart.candidates import (
    RATIO_RULE,
    apply_ratio_rule,
    list_candidates,
    make_candidate,
)
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.splitter import CELLS_PER_JOB, MAX_CELLS_PER_JOB, NodeSummary, RowSplit
from gaintree.splitting.candidates import SplitCandidates
from gaintree.splitting.entries import MISSING_KEY, get_keys
from gaintree.splitting.gain_ratio import find_highest_ratio

MAX_MOVED = 32  # categories that refinement moves: the ones with the most rows
MAX_CELLS_COPIED = 2**27  # each thread tries splits on its own copy of the node
# A cell is one row's value in one column.
LEVEL_CELL_BUDGET = 2**24  # what the first trials may read, over a whole level of the tree
ROOT_CELL_BUDGET = 2**29  # what one trial of each column may read; it halves with each level
MIN_COLUMNS = 4
MAX_ADJUSTED_CATEGORIES = 6
MAX_REFINED = 3  # columns
MAX_ROUNDS = 32
MIN_NODE_FRACTION = 1 / 1000  # of the table's rows; smaller nodes are many, and are split greedily


class ThresholdSplits:
    """Split 2i cuts at the ith change of value and sends missing values right; 2i + 1, left."""

    def __init__(self, column: Array) -> None:
        keys = get_keys(column)
        self.cuts = _find_key_changes(keys)
        self.n_rows, self.n_non_missing = len(keys), int(keys.searchsorted(int(MISSING_KEY)))
        # With the missing values on the left, the last cut would leave nothing on the right.
        self.n_cuts = [
            len(self.cuts),
            len(self.cuts) - 1 if self.n_non_missing < self.n_rows else 0,
        ]

    def is_within_budget(self, count: int) -> bool:
        return len(self.cuts) <= count

    def list_initial_splits(self, count: int) -> list[int]:
        """Up to `count` evenly spaced cuts, with missing values on either side."""
        return [
            2 * i + missing_left
            for missing_left in (0, 1)
            for i in _list_spaced_integers(-1, self.n_cuts[missing_left], count)
        ]

    def list_neighbors(self, best: int, tried: Collection[int], count: int) -> list[int]:
        """Cuts between the best and its tried neighbours, and the best with missing moved."""
        cut_index, missing_left = divmod(best, 2)
        others = [split // 2 for split in tried if split % 2 == missing_left]
        below = max((i for i in others if i < cut_index), default=-1)
        above = min((i for i in others if i > cut_index), default=self.n_cuts[missing_left])
        n_per_side = min((count + 1) // 2, 4)
        near = [
            2 * i + missing_left
            for i in (
                *_list_spaced_integers(below, cut_index, n_per_side),
                *_list_spaced_integers(cut_index, above, n_per_side),
            )
        ]
        return [*near, best ^ 1] if cut_index < self.n_cuts[1] else near

    def decode_splits(self, splits: list[int]) -> Bools:
        numbers = np.array(splits)
        sides = np.arange(self.n_rows) >= self.cuts[numbers // 2, None]
        if self.n_non_missing < self.n_rows:
            sides[numbers % 2 == 1, self.n_non_missing :] = False
        return np.asarray(sides)

    def encode_split(self, goes_right: Array) -> int:
        return 2 * int(self.cuts.searchsorted(goes_right.argmax())) + (not goes_right[-1])


class SubsetSplits:
    """Bit i of a split says that the ith category present goes right. The first never does."""

    def __init__(self, column: Array) -> None:
        self.starts = np.append(0, _find_key_changes(get_keys(column)))
        self.sizes = np.append(self.starts[1:], len(column)) - self.starts
        self.all_groups_mask = (1 << len(self.sizes)) - 1

    def is_within_budget(self, count: int) -> bool:
        return self.all_groups_mask // 2 <= count

    def list_initial_splits(self, count: int) -> list[int]:
        """Every subset if there are at most `count`; else the commonest categories, each alone."""
        if self.is_within_budget(count):
            return list(range(2, self.all_groups_mask, 2))
        return self._list_moves(0, count)

    def list_neighbors(self, best: int, tried: Collection[int], count: int) -> list[int]:
        return self._list_moves(best, MAX_MOVED)

    def decode_splits(self, splits: list[int]) -> Bools:
        width = (len(self.sizes) + 7) // 8
        packed = np.frombuffer(b"".join(s.to_bytes(width, "little") for s in splits), np.uint8)
        bits = np.unpackbits(packed.reshape(-1, width), 1, len(self.sizes), "little")
        return bits.view(bool).repeat(self.sizes, axis=1)

    def encode_split(self, goes_right: Array) -> int:
        packed = np.packbits(goes_right[self.starts], bitorder="little")
        return int.from_bytes(packed.tobytes(), "little")

    def _list_moves(self, split: int, count: int) -> list[int]:
        """The split with each of the commonest categories in turn moved to the other side."""
        most_frequent = np.argsort(-self.sizes, kind="stable")[:count].tolist()
        moved = [split ^ (1 << i if i else self.all_groups_mask - 1) for i in most_frequent]
        return [other for other in moved if other]


def _find_key_changes(keys: Ints) -> Ints:
    return np.flatnonzero(keys[1:] != keys[:-1]) + 1


def _list_spaced_integers(low: int, high: int, count: int) -> list[int]:
    """Up to `count` evenly spaced whole numbers strictly between two others."""
    count = min(count, high - low - 1)
    return [low + (high - low) * (i + 1) // (count + 1) for i in range(count)]


class SplitTrials:
    """A split is named by its feature and its number among that column's splits."""

    def __init__(self, splitter: SortedSplitter, summary: NodeSummary) -> None:
        self.splitter, self.summary = splitter, summary
        self.column_splits: dict[int, ThresholdSplits | SubsetSplits] = {}
        self.penalties: dict[
            int, float
        ] = {}  # for selection bias: that of the column's greedy split
        self.scores: dict[int, dict[int, list[float]]] = {}

    def add_column(self, greedy: SplitInfo) -> ThresholdSplits | SubsetSplits:
        feature = greedy.feature
        self.penalties[feature] = greedy.gain - greedy.score
        splits_class = SubsetSplits if self.splitter.data.is_category[feature] else ThresholdSplits
        self.column_splits[feature] = splits_class(
            self.splitter.get_column(self.summary.node, feature)
        )
        self.scores[feature] = {}
        return self.column_splits[feature]

    def evaluate_splits(self, requested: Mapping[int, Iterable[int]]) -> bool:
        """Score the requested splits that have no score yet. Return whether there were any."""
        new = {f: list(set(splits).difference(self.scores[f])) for f, splits in requested.items()}
        new_splits = [(feature, split) for feature, splits in new.items() for split in splits]
        if not new_splits:
            return False
        splitter = self.splitter
        summary = self.summary
        cells = self.splitter.count_cells(self.summary.node)
        features = np.array([feature for feature, _ in new_splits])
        masks = np.concatenate([self.column_splits[f].decode_splits(new[f]) for f in new if new[f]])
        trial_scores = np.empty((len(new_splits), N_SCORES))

        def score(span: slice) -> None:
            workspace = splitter.workspace
            copy = np.empty((len(splitter.entries), masks.shape[1]), np.uint64)
            shared = splitter.targets, splitter.limits, workspace.buffers, workspace.groups
            trial_buffers = (copy, *shared, workspace.totals, workspace.sides)
            score_splits(
                splitter.entries,
                trial_buffers,
                summary.stats,
                summary.node,
                features[span],
                masks[span],
                trial_scores[span],
            )

        n_threads = min(splitter.n_threads, MAX_CELLS_COPIED // cells + 1)
        total = len(new_splits) * cells
        n_jobs = max(
            min(total // CELLS_PER_JOB, splitter.n_threads), total // MAX_CELLS_PER_JOB + 1
        )
        map_in_threads(score, split_range(len(new_splits), n_jobs), n_threads)
        for (feature, split), scores in zip(new_splits, trial_scores.tolist(), strict=True):
            scores[SCORE] -= self.penalties[feature]
            scores[IMMEDIATE_SCORE] -= self.penalties[feature]
            self.scores[feature][split] = scores
        return True

    def find_best_split(self, feature: int) -> int:
        splits = sorted(self.scores[feature])
        return splits[self.find_winners([self.scores[feature][split] for split in splits])[0]]

    def find_winners(self, scores: list[list[float]]) -> list[int]:
        """Return the indices of the best splits, by two-level and then by immediate score."""
        indices, min_gain = range(len(scores)), self.splitter.limits.min_gain
        remaining = [i for i in indices if scores[i][GAIN_PER_SPLIT] >= min_gain] or list(indices)
        for measure in (SCORE, IMMEDIATE_SCORE):
            cutoff = max(scores[i][measure] for i in remaining) - self.summary.stats.tolerance
            remaining = [i for i in remaining if scores[i][measure] >= cutoff]
        return remaining

    def make_row_split(self, feature: int, split: int, gain: int) -> RowSplit:
        """Return an evaluated split, whose gain is its score at the index `gain`."""
        goes_right: Array = self.column_splits[feature].decode_splits([split])[0].view(np.uint8)
        return RowSplit(feature, self.scores[feature][split][gain], goes_right)


class LookaheadChooser:
    """A `SplitChooser` for trees grown on a table of `n_rows` rows, or on part of it."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.min_rows = math.ceil(n_rows * MIN_NODE_FRACTION)

    def choose_split(self, splitter: SortedSplitter, summary: NodeSummary) -> RowSplit | None:
        greedy = splitter.search_node(summary)
        if greedy.feature < 0:
            return None
        row_split = splitter.make_row_split(summary, greedy)
        is_perfect = (
            row_split.gain * summary.stats.scale**2 >= summary.stats.cost - summary.stats.tolerance
        )
        if is_perfect or not self._should_look_ahead(splitter, summary):
            return row_split
        trials = self._try_splits(splitter, summary)
        best_splits = [
            (feature, trials.find_best_split(feature)) for feature in sorted(trials.column_splits)
        ]
        scores = np.array([trials.scores[feature][split] for feature, split in best_splits])
        if splitter.targets.scoring.by_ratio:
            gains, split_costs = scores.T[[SCORE, SPLIT_COST]]
            winner = find_highest_ratio(gains, split_costs, summary.stats)
        else:
            winner = trials.find_winners(scores.tolist())[0]
        return trials.make_row_split(*best_splits[winner], GAIN_PER_SPLIT)

    def list_candidates(self, splitter: SortedSplitter, depth: int) -> SplitCandidates:
        """Each column's best split at the splitter's root, which lies at this depth in the tree."""
        summary = splitter.summarize_node(splitter.root._replace(depth=depth))
        if (
            summary.stop_reason
            or not self._should_look_ahead(splitter, summary)
            or splitter.search_node(summary).feature < 0
        ):
            return list_candidates(splitter)
        trials = self._try_splits(splitter, summary)
        best_splits = [
            (feature, trials.find_best_split(feature)) for feature in sorted(trials.column_splits)
        ]
        scores = [trials.scores[feature][split] for feature, split in best_splits]
        unit = splitter.data.y_unit / summary.stats.scale
        candidates = [
            make_candidate(
                splitter,
                summary,
                trials.make_row_split(*best, IMMEDIATE_GAIN),
                trial_scores[SCORE] / summary.stats.weight * unit * unit,
            )
            for best, trial_scores in zip(best_splits, scores, strict=True)
        ]
        if splitter.targets.scoring.by_ratio:
            gains, split_costs = np.array(scores).T[[SCORE, SPLIT_COST]]
            rule = f"{RATIO_RULE}, over two levels"
            return apply_ratio_rule(candidates, gains, split_costs, summary.stats, rule)
        winner, *tied = (best_splits[index][0] for index in trials.find_winners(scores))
        return SplitCandidates(candidates, winner, tied, "highest gain over two levels")

    def _should_look_ahead(self, splitter: SortedSplitter, summary: NodeSummary) -> bool:
        """Whether the node is large enough, and the limits allow a second level."""
        max_leaves = splitter.data.settings.max_leaf_nodes or math.inf
        allows_two_levels = summary.node.depth + 2 <= min(splitter.limits.max_depth, max_leaves - 1)
        return allows_two_levels and summary.node.n_rows >= self.min_rows

    def _try_splits(self, splitter: SortedSplitter, summary: NodeSummary) -> SplitTrials:
        """Score each column's greedy split and evenly spaced others, then refine the best."""
        cells, n_columns = self.n_rows * len(splitter.entries), len(splitter.entries)
        count = max(LEVEL_CELL_BUDGET // (cells * n_columns), 1)
        max_columns = max(
            ROOT_CELL_BUDGET * splitter.count_cells(summary.node) // cells**2, MIN_COLUMNS
        )
        trials, first_splits, narrowed = SplitTrials(splitter, summary), {}, []
        for info in sorted(splitter.search_every_feature(summary), key=lambda c: -c.score)[
            :max_columns
        ]:
            feature, splits = info.feature, trials.add_column(info)
            # Among the subsets of many categories, one would fit the noise of any two levels.
            only_greedy = splitter.data.adjustment and _has_many_categories(splits)
            first_splits[feature] = [] if only_greedy else splits.list_initial_splits(count)
            if only_greedy or not splits.is_within_budget(count):
                first_splits[feature].append(
                    splits.encode_split(splitter.make_row_split(summary, info).goes_right)
                )
            if not (only_greedy or splits.is_within_budget(count)):
                narrowed.append(feature)
        trials.evaluate_splits(first_splits)
        narrowed.sort(
            key=lambda feature: -trials.scores[feature][trials.find_best_split(feature)][SCORE]
        )
        for _ in range(MAX_ROUNDS):
            nearby = {
                f: trials.column_splits[f].list_neighbors(
                    trials.find_best_split(f), trials.scores[f], count
                )
                for f in narrowed[: min(count, MAX_REFINED)]
            }
            if not trials.evaluate_splits(nearby):
                break
        return trials


def _has_many_categories(splits: ThresholdSplits | SubsetSplits) -> bool:
    return isinstance(splits, SubsetSplits) and len(splits.sizes) > MAX_ADJUSTED_CATEGORIES
