"""Updating a tree on new rows with a few edits, each of which must gain on held-out rows.

Edits are proposed on the training rows and applied through an editor `Session`, which enforces the
locks and the learner's constraints.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.editor.recount import check_rows, count_rows, refit_model
from gaintree.editor.session import (
    EditingRows,
    NodePath,
    Session,
    find_node,
    get_node_path,
    is_within,
)
from gaintree.editor.session_factory import with_missing_flags
from gaintree.errors import DataError, SettingError
from gaintree.evaluate.metrics import Sample
from gaintree.evaluate.scoring import predict_for_scoring
from gaintree.evaluate.validation import with_validation_scheme
from gaintree.explain.split_explanation.explainer import take_weighted_rows
from gaintree.learners.param_validation import is_int
from gaintree.learners.registry import restore_learner
from gaintree.learners.training_rows import draw_holdout, inherit_provenance
from gaintree.model import Model
from gaintree.model.edits import Edit, EditHistory, redact_replaced_steps
from gaintree.model.labelled import check_recorded_roles, require_scheme
from gaintree.objectives.regression import RegressionObjective
from gaintree.table import Table
from gaintree.tree import Stop, Tree
from gaintree.tree.edit import collapse_nodes, extract_subtree, replace_split
from gaintree.tree.predict import NodeRowIndex, predict_values

HOLDOUT_FRACTION = 1 / 3
MIN_ROWS = 12
MAX_NODES = 255  # those with the most weight are searched
MAX_SPLITS_PER_PROPOSAL = 7
FALSE_EDIT_RATE = 0.1  # the chance, over all nodes together, that noise passes as a gain
MIN_GAIN = 0.002  # of each edit, as a fraction of the loss of a single leaf


class Proposal(NamedTuple):
    """Edits that are applied together, because the first may gain only through the others."""

    edits: tuple[Edit, ...]
    score: float  # the lower confidence bound of the held-out gain, less `MIN_GAIN` for each edit


def update_splits(
    model: Model, table: Table, max_changes: int = 3, locked: Iterable[int] = ()
) -> Model:
    """Return `model` with at most `max_changes` edits, and the counts and values of `table`."""
    if not is_int(max_changes) or max_changes < 0:
        raise SettingError(f"max_changes must be an integer of 0 or more, not {max_changes!r}.")
    locks = _list_recorded_locks(model) | {get_node_path(model.tree, node) for node in locked}
    check_rows(table)
    check_recorded_roles(model.data_spec, table)
    if table.n_rows < MIN_ROWS:
        raise DataError(
            f"An update holds rows out, which needs {MIN_ROWS} rows, and the table has "
            f"{table.n_rows}. Use refit to keep the splits."
        )
    table = with_missing_flags(table)
    session = _open_session(model, table, frozenset(locks))
    search = _UpdateSearch(session)
    steps: list[Edit] = []
    while len(steps) < max_changes and (edits := search.apply_best(max_changes - len(steps))):
        steps += edits
    if not steps:
        return refit_model(model, table)
    updated = session.to_model()
    manual_paths = {
        path
        for path in (get_node_path(model.tree, node) for node in model.tree.edited_nodes)
        if not any(_is_changed_by(path, step) for step in steps)
    }
    manual_nodes = frozenset(find_node(updated.tree, path) for path in manual_paths)
    history = redact_replaced_steps((*session.earlier_steps, *steps))
    updated = replace(
        updated,
        tree=replace(updated.tree, edited_nodes=manual_nodes),
        settings=model.settings,
        edits=EditHistory("model", 0.0, history),
    )
    return refit_model(updated, table)


def _is_changed_by(path: NodePath, edit: Edit) -> bool:
    return path == edit.path or (edit.action != "move" and is_within(path, edit.path))


def _list_recorded_locks(model: Model) -> set[NodePath]:
    locks: set[NodePath] = set()
    for step in model.edits.steps if model.edits else ():
        if step.action == "lock" and not step.is_replaced:
            locks.add(step.path)
        elif step.action == "unlock":
            locks.discard(step.path)
    return locks


def _open_session(model: Model, table: Table, locks: frozenset[NodePath]) -> Session:
    learner = restore_learner(model).with_subset_folds()
    scheme = with_validation_scheme(model, table).validation
    keyed = require_scheme(scheme, table)
    seed = int(learner.make_generator().integers(2**31))
    rule, (train, test) = draw_holdout(keyed, HOLDOUT_FRACTION, seed)
    training = table.take(train)
    provenance = inherit_provenance(model, training)
    rows = EditingRows(training, keyed.take(test), scheme, HOLDOUT_FRACTION, rule, provenance)
    return Session(learner, rows, start="model", model=model, locked=locks)


class _UpdateSearch:
    """Finds and applies the edits that gain most on the held-out rows of a session."""

    def __init__(self, session: Session) -> None:
        assert session.held_out is not None
        self._session = session
        self._held_out = session.learner.preprocess_table(session.held_out)
        tree = session.tree
        self._clusters = predict_for_scoring(tree, self._held_out).clusters
        self._weights = self._held_out.row_weights / self._held_out.row_weights.sum()
        root = self._set_values(collapse_nodes(tree, tree.depth == 0))
        self._null_loss = float(self._weights @ _compute_losses(root, self._held_out)) or 1.0
        n_tests = min(tree.n_nodes, MAX_NODES)
        self._n_standard_errors = NormalDist().inv_cdf(1 - FALSE_EDIT_RATE / max(n_tests, 4))
        self._proposals: dict[NodePath, list[Proposal]] = {}

    def apply_best(self, max_edits: int) -> list[Edit]:
        """Apply the best proposal that the session allows, and return its edits, if any."""
        tree = self._session.tree
        index = NodeRowIndex(tree, self._held_out)
        for node in np.argsort(-tree.weight, kind="stable")[:MAX_NODES].tolist():
            path = get_node_path(tree, node)
            if path not in self._proposals:
                self._proposals[path] = self._score_proposals(node, path, index, max_edits)
        proposals = [proposal for found in self._proposals.values() for proposal in found]
        for proposal in sorted(proposals, key=lambda proposal: -proposal.score):
            if len(proposal.edits) <= max_edits and (edits := self._try_edits(proposal.edits)):
                changed = edits[0].path
                self._proposals = {
                    path: found
                    for path, found in self._proposals.items()
                    if not (is_within(path, changed) or is_within(changed, path))
                }
                return edits
        return []

    def _try_edits(self, edits: tuple[Edit, ...]) -> list[Edit]:
        """Apply `edits` and return them with their gains, or undo them if they are rejected."""
        session = self._session
        losses = [_compute_losses(session.tree, self._held_out)]
        applied = []
        for edit in edits:
            try:
                session.apply(edit)
            except SettingError:  # a lock or a constraint forbids it
                break
            losses.append(_compute_losses(session.tree, self._held_out))
            gain = float(self._weights @ (losses[-2] - losses[-1])) / self._null_loss
            applied.append(replace(session.state.steps[-1], held_out_gain=gain))
        all_rows = np.arange(self._held_out.n_rows)
        if len(applied) == len(edits):
            bound = self._bound_gain(losses[0] - losses[-1], all_rows, self._weights)
            do_later_edits_gain = all((edit.held_out_gain or 0) > 0 for edit in applied[1:])
            if bound > 0 and do_later_edits_gain:
                return applied
        for _ in applied:
            session.undo()
        return []

    def _score_proposals(
        self, node: int, path: NodePath, index: NodeRowIndex, max_edits: int
    ) -> list[Proposal]:
        """Return the proposals at `node` that gain, scored on the rows of that node alone."""
        session = self._session
        rows, fractions = index.find_rows(node)
        is_locked = any(is_within(path, lock) for lock in session.state.locked)
        if is_locked or len(rows) < 2 or not session.tree.n_rows[node]:
            return []
        training = take_weighted_rows(session.table, *session.get_node_rows(node))
        held_out = self._held_out.take(rows)
        weights = self._weights[rows] * fractions

        def compute_subtree_losses(subtree: Tree) -> Floats:
            return _compute_losses(self._set_values(count_rows(subtree, training)), held_out)

        current = extract_subtree(session.tree, node)
        before = compute_subtree_losses(current)
        proposals = []
        for edits, subtree in self._generate_subtrees(node, path, current, max_edits):
            gains = before - compute_subtree_losses(subtree)
            bound = self._bound_gain(gains, rows, weights)
            if bound > 0 and weights @ gains / self._null_loss > MIN_GAIN * len(edits):
                proposals.append(Proposal(edits, bound - MIN_GAIN * len(edits)))
        return proposals

    def _generate_subtrees(
        self, node: int, path: NodePath, current: Tree, max_edits: int
    ) -> Iterator[tuple[tuple[Edit, ...], Tree]]:
        """Yield the edits that could replace `current`, the subtree of `node`, and their result."""
        session = self._session
        if old_split := current[0].split:
            yield (Edit("collapse", path),), collapse_nodes(current, current.depth == 0)
            for candidate in session.find_candidates(node).candidates:
                split = candidate.split
                is_comparable = split.n_branches == old_split.n_branches
                if split.feature == old_split.feature and is_comparable:
                    moved = replace_split(current, 0, split, keep_subtrees=True)
                    yield (Edit("move", path),), moved
        max_splits = min(max_edits, MAX_SPLITS_PER_PROPOSAL)
        node_rows = session.get_node_rows(node)
        grown = session.grower.grow_levels(session.tree[node], *node_rows, max_splits)
        is_split = np.zeros(grown.n_nodes, bool)
        edits: tuple[Edit, ...] = ()
        for _ in range(max_splits):
            is_open = ~is_split & ~grown.is_leaf & np.append(True, is_split[grown.parent[1:]])
            if not is_open.any():
                return
            best = int(np.where(is_open, grown.cost_decrease, -1).argmax())
            is_split[best] = True
            name = grown.schema.names[grown.feature[best]]
            edits += (Edit("split", path + get_node_path(grown, best), column=name),)
            yield edits, collapse_nodes(grown, ~is_split, Stop.EDITED)

    def _bound_gain(self, gains: Floats, rows: Ints, weights: Floats) -> float:
        """Return the lower confidence bound of the gain on these held-out rows."""
        if not np.isfinite(gains).all():
            return -np.inf
        clusters = None if self._clusters is None else self._clusters[rows]
        kind = self._session.tree.schema.target.weight_kind
        scale = self._held_out.row_weights.sum()  # frequency weights must keep their unit
        error = Sample(weights * scale, clusters, kind).compute_standard_error(gains)
        margin = self._n_standard_errors * error * weights.sum()
        return float(weights @ gains - margin) / self._null_loss

    def _set_values(self, tree: Tree) -> Tree:
        session = self._session
        return session.learner.set_values(tree, session.tree.smoothing, session.table)


def _compute_losses(tree: Tree, table: Table) -> Floats:
    """Return each row's Brier score or, for regression, the loss of the tree's criterion."""
    values = predict_values(tree, table)
    if isinstance(tree.objective, RegressionObjective):
        return tree.objective.compute_row_losses(table.y, values[:, 0])
    values[np.arange(table.n_rows), table.y] -= 1
    return np.asarray(np.einsum("ij,ij->i", values, values))
