"""The base of ID3 and C4.5: sort once, grow level by level, and explain a node's candidates."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.multiway._kernels.state import (
    BELOW_PENALTY,
    CONSTANT,
    TOO_SMALL,
    VALID,
    Level,
)
from gaintree.learners.multiway.grower import grow_multiway
from gaintree.learners.multiway.splitter import LevelSplitter
from gaintree.learners.multiway.tree_builder import NodeBatch, build_multiway_tree, make_root_batch
from gaintree.learners.pipeline import Grower, PruningLearner
from gaintree.splitting.candidates import Candidate, SplitCandidates
from gaintree.splitting.entries import get_rows
from gaintree.splitting.presort import presort, select_entries
from gaintree.table import Table
from gaintree.tree import Tree


def find_multiway_candidates(
    splitter: LevelSplitter, rows: Ints, shares: Floats, rule: str
) -> SplitCandidates:
    """Return the candidate splits for these `shares` of these `rows`."""
    if not len(rows):
        return SplitCandidates([], None, [], rule)
    share = np.zeros(splitter.table.n_rows)
    share[rows] = shares
    level = splitter.make_root_level(
        select_entries(splitter.entries, rows, splitter.n_threads), share
    )
    column_splits = splitter.find_splits(level)
    (winner,), (average,) = splitter.select_winners(level, column_splits)
    rules, node_splits = splitter.rules, column_splits[:, 0]
    scores = node_splits["ratio" if rules.uses_gain_ratio else "gain"]
    below_average = rules.uses_gain_ratio & (node_splits["gain"] < average - rules.gain_tolerance)

    root, candidates = make_root_batch(splitter, level), []
    has_split = (node_splits["status"] != CONSTANT) & (
        (node_splits["n_low"] > 0) | (splitter.columns.n_categories > 0)
    )
    for column in np.flatnonzero(has_split).tolist():
        branches, counts, weights = splitter.make_branches(level, column_splits, np.array([column]))
        children = NodeBatch(
            branches["parent"], branches, counts, weights, root.stop.repeat(len(counts))
        )
        split = build_multiway_tree(splitter, [root, children])[0].split
        assert split is not None
        candidate = node_splits[column]
        notes = _describe_corrections(splitter, level, column, candidate)
        notes += _describe_rejection(candidate, average if below_average[column] else None)
        gain, score = float(candidate["gain"]), float(scores[column])
        candidates.append(Candidate(split, gain, score, note="; ".join(notes)))

    if winner < 0:
        return SplitCandidates(candidates, None, [], rule)
    is_tied = (
        (node_splits["status"] == VALID)
        & ~below_average
        & (scores[winner] - scores <= rules.tie_tolerance)
    )
    tied = [column for column in np.flatnonzero(is_tied).tolist() if column > winner]
    return SplitCandidates(candidates, int(winner), tied, rule)


def _describe_corrections(
    splitter: LevelSplitter, level: Level, column: int, candidate: Any
) -> list[str]:
    """Say how C4.5's gain differs from plain gain, and whether it counts in the average."""
    notes = []
    if splitter.rules.is_c45 and candidate["n_known"] < level.start[1]:
        known_weight = level.weight[get_rows(level.entries[column, : candidate["n_known"]])].sum()
        notes.append(
            f"gain scaled by the known share, {known_weight / level.class_weights.sum():.4g}"
        )
    if candidate["penalty"]:
        notes.append(
            f"{candidate['penalty']:.4g} taken off for choosing among "
            f"{candidate['n_thresholds']:,} cuts"
        )
    if not splitter.is_averaged[column]:
        notes.append("has many values, so it is left out of the average")
    return notes


def _describe_rejection(candidate: Any, missed_average: float | None) -> list[str]:
    """Say why a candidate could not win."""
    if candidate["status"] == TOO_SMALL:
        return ["its branches are smaller than the minimum"]
    if candidate["status"] == BELOW_PENALTY:
        return ["no gain is left"]
    if missed_average is None:
        return []
    if np.isinf(missed_average):
        return ["no column counts towards the average gain"]
    return [f"gain below the average, {missed_average:.4g}"]


# A report asks for the candidates at many nodes of one table.
_sorted_tables: WeakKeyDictionary[Table, Array] = WeakKeyDictionary()


class MultiwayLearner(PruningLearner):
    """A learner that gives each category its own branch."""

    def make_grower(self, table: Table) -> Grower:
        n_threads, unit = get_thread_count(self.n_jobs), self._compute_weight_unit(table)
        entries = presort(table, n_threads)

        def grow(rows: Ints | None) -> Tree:
            selected_entries = entries if rows is None else select_entries(entries, rows, n_threads)
            splitter = self._make_splitter(table, selected_entries, table.row_weights / unit)
            tree = self._trim_tree(grow_multiway(splitter, verbose=self.verbose))
            return tree if unit == 1 else replace(tree, weights=tree.weights * unit)

        return grow

    def _find_candidates_by_rule(
        self, table: Table, rows: Ints, shares: Floats, rule: str
    ) -> SplitCandidates:
        if table not in _sorted_tables:
            _sorted_tables[table] = presort(table, get_thread_count(self.n_jobs))
        unit = self._compute_weight_unit(table)
        splitter = self._make_splitter(table, _sorted_tables[table], table.row_weights / unit)
        return find_multiway_candidates(splitter, rows, shares, rule)

    @abstractmethod
    def _compute_weight_unit(self, table: Table) -> float:
        """Return the weight that growth treats as 1."""

    @abstractmethod
    def _make_splitter(self, table: Table, entries: Array, weights: Floats) -> LevelSplitter:
        """Return the splitter for the rows of these entries."""

    @abstractmethod
    def _trim_tree(self, tree: Tree) -> Tree:
        """Apply the last step of growth, which needs the whole tree."""
