"""The state of an edited tree: its rows, its edits, and the tree after each edit."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gaintree._util.text import format_count
from gaintree._util.typing import Bools, Floats, Ints
from gaintree.editor.growth import PruningRule, SubtreeGrower
from gaintree.editor.recount import (
    count_rows,
    refresh_values,
    reset_stop_reasons,
    select_feature_rows,
)
from gaintree.editor.splits import make_manual_split, with_missing_branch
from gaintree.editor.validation import check_edit, check_split
from gaintree.errors import SettingError
from gaintree.evaluate.scoring import TableScorer
from gaintree.learners.base import Learner
from gaintree.learners.training_rows import record_training_rows
from gaintree.model import Model
from gaintree.model.edits import Edit, EditHistory, HoldoutRule, Start, redact_replaced_steps
from gaintree.model.evaluation import Evaluation
from gaintree.model.provenance import TableRecord
from gaintree.schema import Schema
from gaintree.splitting.candidates import Candidate, SplitCandidates
from gaintree.table import Table
from gaintree.table.roles import ValidationScheme
from gaintree.tree import MutableNode, Split, Stop, Test, Tree, assemble_tree
from gaintree.tree.build import make_stump
from gaintree.tree.edit import bypass_splits, collapse_nodes, graft_subtrees, replace_split
from gaintree.tree.intervals import calibrate_intervals
from gaintree.tree.predict import NodeRowIndex
from gaintree.tree.statistics import with_survival_curves
from gaintree.tree.values import find_redundant_splits

type NodePath = tuple[int, ...]


def get_node_path(tree: Tree, node: Any) -> NodePath:
    """Return the branch indices from the root to `node`, which edits elsewhere preserve."""
    is_integer = isinstance(node, int | np.integer) and not isinstance(node, bool)
    if not is_integer or not 0 <= node < tree.n_nodes:
        raise SettingError(f"There is no node {node!r}: they run from 0 to {tree.n_nodes - 1}.")
    branches = []
    while node:
        parent = tree.parent[node]
        branches.append(int(node - tree.first_child[parent]))
        node = parent
    return tuple(reversed(branches))


def find_node(tree: Tree, path: NodePath) -> int:
    node = 0
    for branch in path:
        if not 0 <= branch < tree.n_children[node]:
            raise SettingError(f"The tree has no node at the branches {list(path)}.")
        node = int(tree.first_child[node]) + branch
    return node


def is_within(path: NodePath, ancestor: NodePath) -> bool:
    """Return whether `path` leads to `ancestor` or to one of its descendants."""
    return path[: len(ancestor)] == ancestor


def make_subtree_mask(tree: Tree, *nodes: int) -> Bools:
    """Return a mask of `nodes` and their descendants."""
    mask = np.isin(np.arange(tree.n_nodes), nodes)
    return mask | tree.find_descendants(mask)


@dataclass(frozen=True)
class EditState:
    """The tree and the locked nodes after a sequence of edits."""

    tree: Tree
    locked: frozenset[NodePath] = frozenset()
    steps: tuple[Edit, ...] = ()
    note: str = ""  # what the last step did beyond what it was asked
    candidates: dict[int, SplitCandidates] = field(default_factory=dict, init=False)  # a cache


@dataclass(frozen=True)
class EditingRows:
    """The rows to learn from and to score on, without class weights, and how they were chosen."""

    training: Table
    held_out: Table | None = None
    validation: ValidationScheme | None = None
    holdout: float = 0.0  # the held-out fraction of the table; 0 for test rows or none
    rule: HoldoutRule | None = None
    provenance: tuple[TableRecord, ...] = ()  # earlier tables that chose the first tree's splits


class Session:
    """An undoable sequence of edits. Trees are fitted on `training` and scored on `held_out`."""

    def __init__(
        self,
        learner: Learner,
        rows: EditingRows,
        *,
        start: Start = "root",
        model: Model | None = None,
        smoothing: float | None = None,
        locked: frozenset[NodePath] = frozenset(),
    ) -> None:
        """Start from the tree of `model`, or without one, as `start` specifies."""
        self.learner, self.rows, self.start = learner, rows, start
        self.training, self.held_out, self.holdout = rows.training, rows.held_out, rows.holdout
        self.note = ""  # a message about the initial tree or the score
        self.table = learner.preprocess_table(self.training)
        self.grower = SubtreeGrower(learner, self.table)
        self.schema = self.grower.learner.get_growth_schema(self.grower.table)
        self.automatic = (
            model if model and start == "automatic" else learner.fit_preprocessed(self.table)
        )

        tree = (model or self.automatic).tree
        self._smoothing = tree.refit_smoothing if smoothing is None else smoothing
        self.earlier_steps = model.edits.steps if model and model.edits else ()
        if start == "root":
            root = MutableNode(stop=Stop.EDITED)
            tree = assemble_tree(root, self.schema, tree.criterion, blends=tree.blends)
        tree = self._refresh_tree(tree, _get_manual_paths(tree))
        if start == "model":
            tree = reset_stop_reasons(tree, np.ones(tree.n_nodes, bool))
        self._states, self._state_index = [EditState(tree, locked)], 0
        self._row_index = tree, NodeRowIndex(tree, self.table)

    @property
    def state(self) -> EditState:
        return self._states[self._state_index]

    @property
    def tree(self) -> Tree:
        return self.state.tree

    @property
    def undone(self) -> tuple[Edit, ...]:
        """The steps that `redo` would make again."""
        return self._states[-1].steps[len(self.state.steps) :]

    def apply(self, edit: Edit) -> None:
        state = self.preview_edit(edit)
        if edit.action == "grow" and state.tree.n_nodes == self.tree.n_nodes and self.undone:
            return  # it changes nothing, so it must not discard the steps to redo
        self._states[self._state_index + 1 :] = [state]
        self._state_index += 1

    def replay_edit(self, edit: Edit) -> None:
        """Apply a saved edit. If its split was later replaced, only record it."""
        is_collapsed = (
            edit.action == "collapse"
            and not edit.is_replaced
            and self.tree.is_leaf[find_node(self.tree, edit.path)]
        )
        if not (edit.is_replaced or is_collapsed):
            self.apply(edit)
            return
        listed = replace(edit, is_replaced=True)
        self._states[self._state_index] = EditState(
            self.tree, self.state.locked, (*self.state.steps, listed)
        )

    def undo(self) -> None:
        if not self._state_index:
            raise SettingError("There is no edit to undo.")
        self._state_index -= 1

    def redo(self) -> None:
        if not self.undone:
            raise SettingError("There is no edit to redo.")
        self._state_index += 1

    def preview_edit(self, edit: Edit) -> EditState:
        """Return the state after `edit`, without applying it. Raise if it is invalid."""
        node, locked = find_node(self.tree, edit.path), self.state.locked
        tree, steps = self.tree, (*self.state.steps, replace(edit, node=node))
        if edit.action == "lock":
            return EditState(tree, locked | {edit.path}, steps)
        if edit.action == "unlock" and edit.path in locked:
            return EditState(tree, locked - {edit.path}, steps)
        self._check_locks(edit, node)
        note = ""
        if edit.action in ("split", "move"):
            tree, note = self._apply_split(edit, node)
            split = tree[node].split
            if split and isinstance(edit.at, str) and tree.schema.columns[split.feature].is_number:
                steps = (*steps[:-1], replace(steps[-1], at=split.threshold))  # it was typed
        elif edit.action == "collapse":
            tree = self._collapse_node(edit.path, node)
        elif edit.action == "grow":
            tree = self._grow_leaves(node, edit.levels)
        else:
            raise SettingError(f"Node {node} has nothing to {edit.action}.")
        return EditState(tree, locked, steps, note)

    def get_node_rows(self, node: int) -> tuple[Ints, Floats]:
        """Return the row indices that reach `node`, and the fraction of each row."""
        if self._row_index[0] is not self.tree:
            self._row_index = self.tree, NodeRowIndex(self.tree, self.table)
        return self._row_index[1].find_rows(node)

    def find_candidates(self, node: int) -> SplitCandidates:
        cache = self.state.candidates
        if node not in cache:
            cache[node] = self.grower.find_candidates(self.tree[node], *self.get_node_rows(node))
        return cache[node]

    def rank_candidates(self, node: int) -> list[Candidate]:
        """Return the winning candidate, then the others by decreasing score."""
        result = self.find_candidates(node)
        return sorted(result.candidates, key=lambda c: (c.split.feature != result.winner, -c.score))

    def resolve_split(self, edit: Edit) -> Split:
        """Return the split that a "split" or "move" edit requests."""
        node = find_node(self.tree, edit.path)
        old = self.tree[node].split if edit.action == "move" else None
        if edit.action == "move" and not old:
            raise SettingError(
                f"Node {node} is a leaf, so it has no threshold to move. Split it first."
            )
        feature = old.feature if old else self.schema.find_position(edit.column or "")
        if self.schema.columns[feature].is_excluded:
            raise SettingError(
                f"{edit.column!r} was set aside, and is not a feature. List it in keep_features."
            )
        if edit.at is not None or edit.categories is not None:
            node_table = select_feature_rows(self.table, feature, *self.get_node_rows(node))
            split = make_manual_split(edit, feature, node_table, self.tree, self.numeric_test, old)
        elif old and edit.missing is not None:
            split = old
        else:
            split = self.find_best_split(node, feature)
        if old and split.n_branches != old.n_branches:
            raise SettingError(f"A move keeps the {old.n_branches} branches of node {node}.")
        check_split(split, self.schema.columns[feature])
        return with_missing_branch(split, edit.missing, self.tree)

    def evaluate_tree(self, tree: Tree) -> Evaluation:
        """Score `tree` on the held-out rows or, without any, on the training rows."""
        return self._scorer.score(with_survival_curves(tree, self.training))

    @cached_property
    def _scorer(self) -> TableScorer:
        model = self._record_rows(self.automatic.tree)
        if self.held_out is None:
            return TableScorer(model, self.training, "training")
        return TableScorer(model, self.held_out, "hold-out" if self.holdout else None)

    def _record_rows(self, tree: Tree) -> Model:
        model = self.learner.make_model(
            tree, validation=self.rows.validation, provenance=self.rows.provenance
        )
        return record_training_rows(model, self.training)

    @cached_property
    def automatic_evaluation(self) -> Evaluation:
        return self.evaluate_tree(self.automatic.tree)

    def to_model(self) -> Model:
        """Return the current tree as a model, with its edits and its held-out score."""
        steps = redact_replaced_steps((*self.earlier_steps, *self.state.steps))
        edits = EditHistory(self.start, self.holdout, steps, self.rows.rule)
        quantiles, evaluation = self.automatic.error_quantiles, None
        if self.held_out and (scores := self.evaluate_tree(self.tree)).basis not in (
            "training",
            "mixed",
        ):
            evaluation = scores
            if self.schema.target.is_regression:
                quantiles = calibrate_intervals(
                    [(self.tree, np.arange(self.held_out.n_rows))], self.held_out
                )
        return replace(
            self._record_rows(self.tree),
            edits=edits,
            error_quantiles=quantiles,
            evaluation=evaluation,
        )

    @property
    def numeric_test(self) -> Test:
        return Test.AT_MOST if self.learner.algorithm == "c45" else Test.AT_LEAST

    def find_best_split(self, node: int, feature: int) -> Split:
        for candidate in self.find_candidates(node).candidates:
            if candidate.split.feature == feature:
                return self._round_split(candidate.split, node)
        raise SettingError(
            f"{self.schema.names[feature]!r} offers no split at node {node}: its rows have one "
            "value of it or of the target, or are too few for the settings."
        )

    def _round_split(self, split: Split, node: int) -> Split:
        if self.learner.round_to != "auto":
            return split
        rows, fractions = self.get_node_rows(node)
        trial = count_rows(
            make_stump(split, self.tree),
            select_feature_rows(self.table, split.feature, rows, fractions),
        )
        return self.grower.round_subtree(trial, self.tree[node], rows, fractions)[0].split or split

    def _check_locks(self, edit: Edit, node: int) -> None:
        removes_below = edit.action in ("split", "collapse")
        for path in self.state.locked:
            if is_within(edit.path, path) or (removes_below and is_within(path, edit.path)):
                locked_node = find_node(self.tree, path)
                raise SettingError(
                    f"The branch at node {locked_node} is locked. Unlock node {locked_node} first."
                )

    def _apply_split(self, edit: Edit, node: int) -> tuple[Tree, str]:
        before, is_move = self.tree, edit.action == "move"
        tree = replace_split(before, node, self.resolve_split(edit), keep_subtrees=is_move)
        manual_paths = {
            p for p in _get_manual_paths(before) if is_move or not is_within(p, edit.path)
        }
        tree, note = count_rows(tree, self.table), ""
        former_rows = before.n_rows
        if is_move and (survivors := self._find_emptied_splits(tree, node)):
            tree, old_nodes = bypass_splits(tree, survivors)
            former_rows = former_rows[old_nodes]
            manual_paths = {
                get_node_path(tree, new)
                for new, old in enumerate(old_nodes)
                if old in before.edited_nodes
            }
            names = dict.fromkeys(tree.schema.names[before.feature[old]] for old in survivors)
            note = (
                f"The move left a branch without rows, so it removed "
                f"{format_count(len(survivors), 'split')} on {', '.join(names)}."
            )
        below = tree.find_descendants(np.arange(tree.n_nodes) == node)
        has_fewer_rows = below & (tree.n_rows < former_rows if is_move else True)
        if edit.at is None and edit.categories is None and tree.n_children[node] > 2:
            has_fewer_rows &= (
                tree.n_rows > 0
            )  # C4.5 gives a branch to a category that is absent here
        tree = reset_stop_reasons(self._refresh_tree(tree, manual_paths | {edit.path}), below)
        check_edit(self.learner, before, tree, node, has_fewer_rows)
        return tree, note

    def _find_emptied_splits(self, moved: Tree, node: int) -> dict[int, int]:
        """Map each split below `node` whose rows now all take one branch to that child.

        A split with a lock on, above or below it is left for `check_edit` to refuse.
        """
        is_emptied = (moved.n_rows == 0) & (self.tree.n_rows > 0)
        has_emptied_child = moved.sum_by_parent(is_emptied[1:].astype(np.float64)) > 0
        has_one_branch = moved.sum_by_parent((moved.n_rows[1:] > 0).astype(np.float64)) == 1
        is_below = moved.find_descendants(np.arange(moved.n_nodes) == node)
        survivors = {}
        for split in np.flatnonzero(has_emptied_child & has_one_branch & is_below).tolist():
            path = get_node_path(moved, split)
            if not any(is_within(path, p) or is_within(p, path) for p in self.state.locked):
                survivors[split] = next(c.id for c in moved[split].children if moved.n_rows[c.id])
        return survivors

    def _collapse_node(self, path: NodePath, node: int) -> Tree:
        if self.tree.is_leaf[node]:
            raise SettingError(f"Node {node} is a leaf already.")
        tree = collapse_nodes(self.tree, np.arange(self.tree.n_nodes) == node, Stop.EDITED)
        manual_paths = {
            manual_path
            for manual_path in _get_manual_paths(self.tree)
            if not is_within(manual_path, path)
        }
        return self._refresh_tree(tree, manual_paths)

    def _grow_leaves(self, node: int, levels: int | None) -> Tree:
        """Grow every unlocked leaf in the subtree of `node`, keeping existing splits."""
        if levels is not None and levels < 1:
            raise SettingError(f"levels must be 1 or more, or None for no limit, not {levels}.")
        before, grower, subtrees = self.tree, self.grower, {}
        locked = make_subtree_mask(before, *(find_node(before, path) for path in self.state.locked))
        can_grow = make_subtree_mask(before, node) & ~locked & before.is_leaf & (before.n_rows > 0)
        for leaf in np.flatnonzero(can_grow).tolist():
            node_rows = before[leaf], *self.get_node_rows(leaf)
            subtrees[leaf] = (
                grower.grow_levels(*node_rows, levels)
                if levels
                else grower.grow_and_prune(*node_rows, self._pruning_rule)
            )
        tree = count_rows(graft_subtrees(before, subtrees), self.table) if subtrees else before
        manual_paths = _get_manual_paths(before)
        tree = self._refresh_tree(
            grower.limit_leaves(tree, _mask_original_splits(before, tree)), manual_paths
        )
        # As in a fit, a new split goes if a constraint has made its branches predict the same.
        while self.learner.monotonic_cst is not None:
            is_redundant = find_redundant_splits(tree) & ~_mask_original_splits(before, tree)
            if not is_redundant.any():
                break
            tree = self._refresh_tree(collapse_nodes(tree, is_redundant), manual_paths)
        return tree

    @cached_property
    def _pruning_rule(self) -> PruningRule:
        return self.grower.get_pruning_rule(self.automatic)

    def _refresh_tree(self, tree: Tree, manual_paths: set[NodePath]) -> Tree:
        tree = replace(tree, schema=_drop_separated_pools(self.schema, tree))
        tree = refresh_values(tree, self.table, self.learner, self._smoothing)
        return replace(tree, edited_nodes=frozenset(find_node(tree, path) for path in manual_paths))


def _get_manual_paths(tree: Tree) -> set[NodePath]:
    return {get_node_path(tree, node) for node in tree.edited_nodes}


def _mask_original_splits(original: Tree, extended: Tree) -> Bools:
    """Return a mask of the nodes of `extended` that are splits in `original`."""
    mask, pairs = np.zeros(extended.n_nodes, bool), [(original[0], extended[0])]
    for old, new in pairs:  # the list grows as it is read
        mask[new.id] = not old.is_leaf
        pairs += zip(old.children, new.children, strict=False)
    return mask


def _drop_separated_pools(schema: Schema, tree: Tree) -> Schema:
    """Stop pooling a column's rare categories once any split separates them."""
    columns = list(schema.columns)
    for node in np.flatnonzero(tree.test == Test.CATEGORY).tolist():
        column = columns[tree.feature[node]]
        split = tree[node].split if column.rare else None
        if split and any(
            split.routes[c] != split.unseen_branch for c in column.rare & {*split.routes}
        ):
            columns[split.feature] = replace(column, rare=frozenset())
    return replace(schema, columns=tuple(columns))
