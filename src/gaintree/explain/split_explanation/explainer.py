"""Explain a node by repeating the learner's split search on its rows."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.errors import DataError, SettingError
from gaintree.explain.curve import GainCurveData, compute_gain_curve
from gaintree.explain.rules import PathCache
from gaintree.explain.split_explanation.explanation import (
    Branch,
    CandidateRow,
    NodeExplanation,
    RowGroup,
    explain_override,
    format_verdict,
)
from gaintree.explain.split_explanation.render import Working
from gaintree.learners.base import CandidateFinder, Learner
from gaintree.learners.registry import restore_learner
from gaintree.learners.training_rows import without_held_out
from gaintree.model import Model
from gaintree.objectives.base import compute_impurity_decrease, divide_or_zero
from gaintree.objectives.classification import ClassificationObjective, Entropy
from gaintree.objectives.regression import RegressionObjective
from gaintree.schema import MISSING, UNSEEN, Kind, Schema
from gaintree.splitting.candidates import Candidate, SplitCandidates
from gaintree.table import Table, Values
from gaintree.tree import Node, Split, Test, Tree
from gaintree.tree.predict import NodeRowIndex, find_branches
from gaintree.tree.statistics import has_counts_of


class NodeSamples:
    """The rows at one node, and the statistics of any split of them."""

    def __init__(self, node: Node, table: Table, rows: Ints, fractions: Floats) -> None:
        self.node, self.tree, self.fractions = node, node.tree, fractions
        self.table = take_weighted_rows(table, rows, fractions)
        self._has_weights = table.weights is not None
        self.is_regression = table.schema.target.is_regression
        self.total = self._summarize_groups(np.zeros(len(rows), np.int64), 1)[0]

    def describe_candidates(self, search: SplitCandidates) -> list[CandidateRow]:
        candidates = {candidate.split.feature: candidate for candidate in search.candidates}
        tied = set(search.tied)
        return [
            replace(
                self._describe_candidate(candidates[j]), winner=j == search.winner, tied=j in tied
            )
            if j in candidates
            else self._describe_unsplit_column(j)
            for j in range(len(self.tree.schema.columns))
        ]

    def describe_tree_split(self, split: Split) -> CandidateRow:
        """Score the tree's own split, which is not the best of its column."""
        entry = self._describe_split(split, None)
        return replace(entry, in_tree=True, note="the line marked * is the tree's own split")

    def _describe_candidate(self, candidate: Candidate) -> CandidateRow:
        split, tree_split = candidate.split, self.node.split
        in_tree = self._is_tree_split(split)
        if tree_split and in_tree and tree_split.test is not split.test:
            split = replace(split, test=tree_split.test, threshold=tree_split.threshold)
        entry = self._describe_split(split, candidate.gain)
        return replace(
            entry,
            allowance=candidate.allowance,
            score=candidate.score,
            note=candidate.note,
            in_tree=in_tree,
        )

    def _describe_unsplit_column(self, feature: int) -> CandidateRow:
        name, values = self.tree.schema.names[feature], self.table.column(feature)
        missing = values.is_missing()
        if missing.all() or (not missing.any() and values.data.min() == values.data.max()):
            return CandidateRow(
                feature=feature,
                name=name,
                conditional=self.total.impurity,
                gain=0.0,
                split_information=0.0,
                gain_ratio=0.0 if self.tree.objective.is_in_bits else None,
            )
        return CandidateRow(feature=feature, name=name, note="no split that the learner allows")

    def _describe_split(self, split: Split, gain: float | None) -> CandidateRow:
        all_groups = self._summarize_groups(self._route_rows(split), split.n_branches + 1)
        groups = all_groups[:-1]  # the last holds the blended rows
        conditions = split.make_conditions(self.tree.schema, blends=self.tree.blends)
        sizes = np.array([group.weights.sum() for group in groups])
        conditional = float(_normalize(sizes) @ [group.impurity for group in groups])
        missing = all_groups[-1].weights.sum()
        information = float(
            Entropy.compute_count_impurities(np.append(sizes, missing))
        )  # C4.5 counts them as a branch
        if gain is None:
            gain = self._compute_gain(groups, conditional)
        in_bits = self.tree.objective.is_in_bits
        return CandidateRow(
            feature=split.feature,
            name=self.tree.schema.names[split.feature],
            split=split,
            branches=tuple(
                Branch(**vars(group), condition=condition)
                for group, condition in zip(groups, conditions, strict=True)
            ),
            conditional=conditional,
            gain=float(gain),
            split_information=information,
            gain_ratio=(float(gain) / information if information else 0.0) if in_bits else None,
        )

    def _compute_gain(self, groups: list[RowGroup], conditional: float) -> float:
        if not isinstance(objective := self.tree.objective, ClassificationObjective):
            return float(compute_impurity_decrease(self.total.impurity, conditional))
        known_weights = np.sum([group.weights for group in groups], axis=0)
        before = float(objective.compute_count_impurities(known_weights))
        return float(
            compute_impurity_decrease(before, conditional)
            * known_weights.sum()
            / self.total.weights.sum()
        )

    def _is_tree_split(self, split: Split) -> bool:
        """Return whether `split` is the node's split, ignoring routes that no row takes."""
        tree_split = self.node.split if self.tree.feature[self.node.id] == split.feature else None
        if tree_split is None or not self._has_same_threshold(tree_split, split):
            return False
        return tree_split == split or np.array_equal(
            self._route_rows(tree_split), self._route_rows(split)
        )

    def _has_same_threshold(self, tree_split: Split, candidate_split: Split) -> bool:
        """Compare thresholds, allowing for the float32 ones of `gaintree.sklearn`."""
        is_float = self.tree.schema.columns[tree_split.feature].kind is Kind.FLOAT
        if is_float and Test.IS_MISSING not in (tree_split.test, candidate_split.test):
            return math.isclose(tree_split.threshold, candidate_split.threshold, rel_tol=1e-6)
        return (tree_split.test, tree_split.threshold) == (
            candidate_split.test,
            candidate_split.threshold,
        )

    def _route_rows(self, split: Split) -> Ints:
        """Each row's branch, as `predict` would route it. A blended row gets an extra branch."""
        column, values = self.table.get_typed(split.feature)
        branches = find_branches(split, column, values)
        if self.tree.blends:
            branches[values.is_missing()] = split.n_branches
        return branches

    def _summarize_groups(self, group: Ints, n_groups: int) -> list[RowGroup]:
        y, weights, width = self.table.y, self.table.row_weights, self.tree.schema.target.width
        slot = group if self.is_regression else group * width + y

        def sum_slots(values: Floats | None) -> Floats:
            return np.bincount(slot, values, n_groups * width).reshape(-1, width).astype(float)

        rows = sum_slots(self.fractions if self.tree.blends else None)
        totals = sum_slots(weights) if self._has_weights else rows
        if isinstance(objective := self.tree.objective, ClassificationObjective):
            impurities = objective.compute_count_impurities(totals).tolist()
            return [
                RowGroup(*statistics, None)
                for statistics in zip(rows, totals, impurities, strict=True)
            ]
        groups = [RowGroup(*counts, 0.0, None) for counts in zip(rows, totals, strict=True)]
        if len(y) and isinstance(objective, RegressionObjective):
            scaled, unit = objective.rescale_targets(y)
            losses = objective.compute_group_impurities(group, scaled, weights).tolist()
            means = objective.compute_group_centers(group, y, weights).tolist()
            for g in np.flatnonzero(rows).tolist():
                groups[g] = RowGroup(rows[g], totals[g], losses[g] * unit * unit, means[g])
        return groups


def take_weighted_rows(table: Table, rows: Ints, fractions: Floats) -> Table:
    """Return `rows` of `table`, with their weights scaled by `fractions`."""
    node_table = table.take(rows)
    return replace(node_table, weights=node_table.row_weights * fractions)


def _normalize(values: Floats) -> Floats:
    return divide_or_zero(values, values.sum(keepdims=True))


MAX_NAMED_CATEGORIES = 12  # categories of a column that the tree does not test


class ExplanationRows(NamedTuple):
    """The rows that explanations are computed on, with any caveats about them."""

    tree: Tree
    table: Table  # with nothing in it that the learner could not have met
    row_index: NodeRowIndex
    is_as_trained: bool
    notes: list[str]


def prepare_rows(model: Model, learner: Learner, table: Table) -> ExplanationRows:
    """Apply class weights to `table`, and select the rows that the tree was grown on."""
    table, notes = learner.preprocess_table(without_held_out(model, table)), []
    table = replace(table, schema=_anonymise_columns(model.tree, table))
    tree = replace(learner.as_grown(model.tree), schema=table.schema)
    if not table.schema.target.is_regression and (table.y == UNSEEN).any():
        known_rows = np.flatnonzero(table.y != UNSEEN)
        if not len(known_rows):
            raise DataError("No row has a class that the model knows. Is this the right target?")
        n_unseen = table.n_rows - len(known_rows)
        table = table.take(known_rows)
        notes.append(f"{n_unseen:,} row(s) of a class that training never saw are left out.")

    is_as_trained = has_counts_of(tree, table)
    if not is_as_trained and has_counts_of(
        tree, growing_table := learner.select_growth_rows(table)
    ):
        notes.append(
            f"These figures are from the {growing_table.n_rows:,} rows that the tree was grown on. "
            f"The other {table.n_rows - growing_table.n_rows:,} were held out to prune it."
        )
        table, is_as_trained = growing_table, True
    if not is_as_trained:
        notes.append(
            "These are not the rows and weights that the tree was grown on, so the figures are "
            "not those that the learner compared."
        )

    as_missing = {
        feature: Values(np.maximum(values.data, MISSING))
        for feature, values in table.columns.items()
        if table.schema.columns[feature].is_category and (values.data == UNSEEN).any()
    }
    if as_missing:
        notes.append("Categories that training never saw are counted as missing.")
    recoded_table = replace(table, columns={**table.columns, **as_missing})
    return ExplanationRows(tree, recoded_table, NodeRowIndex(tree, table), is_as_trained, notes)


def _anonymise_columns(tree: Tree, table: Table) -> Schema:
    """Hide the category names of untested text columns that have many distinct values."""
    max_categories = min(MAX_NAMED_CATEGORIES, max(table.n_rows / 3, 4))
    columns = list(table.schema.columns)
    for j, column in enumerate(columns):
        if len(column.categories) > max_categories and not tree.schema.columns[j].categories:
            columns[j] = replace(column, anonymous=True)
    return replace(table.schema, columns=tuple(columns))


_NO_CANDIDATES = SplitCandidates([], None, [], "")


class SplitExplainer:
    """Explains any node on one table without class weights, routing its rows only once."""

    def __init__(self, model: Model, table: Table) -> None:
        self._model = model
        self._learner = restore_learner(model)
        self._paths = PathCache()
        self._latest_samples: NodeSamples | None = None  # the node's curves use them again
        self._rows = prepared = prepare_rows(model, self._learner, table)
        self._tree, self._table, self._row_index = prepared.tree, prepared.table, prepared.row_index

    @cached_property
    def _find_candidates(self) -> CandidateFinder:
        return self._learner.make_candidate_finder(self._table)

    def make_working(self, node: int) -> Working:
        return Working(self.explain_node(node))

    def explain_node(self, node: int) -> NodeExplanation:
        view = self._get_node(node)
        rows, fractions = self._row_index.find_rows(node)
        self._latest_samples = samples = NodeSamples(view, self._table, rows, fractions)
        search, entries = _NO_CANDIDATES, []
        if (samples.table.y[1:] != samples.table.y[:1]).any():  # no learner splits a pure node
            search = self._find_candidates(view, rows, fractions)
            entries = samples.describe_candidates(search)
        if len(rows) and view.split and not any(entry.in_tree for entry in entries):
            entries.append(samples.describe_tree_split(view.split))
        notes = list(self._rows.notes)
        if self._rows.is_as_trained:
            notes += explain_override(self._model, view, entries)
        return NodeExplanation(
            **vars(samples.total),
            node=view,
            path=tuple(self._paths.get_conditions(view)),
            candidates=tuple(entries),
            verdict=format_verdict(self._model, view, entries, search.rule),
            notes=tuple(notes),
        )

    def compute_node_curve(self, node: int, feature: int) -> GainCurveData:
        """The curve of a number, date or boolean column, on the rows that reach `node`.

        It is the plain gain of every threshold, before any leaf minimum or correction. Where the
        tree blends, rows with a missing value in the column are left out.
        """
        tree, samples = self._tree, self._latest_samples
        if samples and samples.node.id == node:
            table = samples.table
        else:
            rows, fractions = self._row_index.find_rows(self._get_node(node).id)
            table = take_weighted_rows(self._table, rows, fractions)
        if tree.blends:
            table = table.take(np.flatnonzero(~table.column(feature).is_missing()))
        if not table.n_rows:
            raise DataError(f"No row with a value in that column reaches node {node}.")
        target, index = tree.schema.target, tree.positive
        if index is None and target.classes:
            index = target.choose_positive(tree.rows[0])
        positive = None if index is None else target.classes[index]
        return compute_gain_curve(table, feature, tree.criterion, positive)

    def _get_node(self, node: Any) -> Node:
        n_nodes = self._tree.n_nodes
        if not isinstance(node, int | np.integer) or not 0 <= node < n_nodes:
            raise SettingError(f"There is no node {node!r}: they run from 0 to {n_nodes - 1}.")
        return self._tree[int(node)]
