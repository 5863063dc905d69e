"""Start an editing session: select the held-out rows and the initial tree."""

from dataclasses import replace
from numbers import Integral, Real
from typing import cast

import numpy as np

from gaintree._util.text import format_count
from gaintree.editor.recount import check_rows
from gaintree.editor.session import EditingRows, Session
from gaintree.errors import GaintreeError, SettingError
from gaintree.evaluate.scheme_inference import infer_validation_scheme
from gaintree.learners.base import Learner
from gaintree.learners.training_rows import (
    draw_holdout,
    find_holdout,
    find_overlap,
    inherit_provenance,
    is_training_table,
)
from gaintree.model import Model
from gaintree.model.edits import Edit, HoldoutRule, Start
from gaintree.model.labelled import check_recorded_roles, require_scheme
from gaintree.model.provenance import has_known_groups
from gaintree.prune.folds import Fold
from gaintree.table import Table
from gaintree.table.groups import apply_scheme, get_declared_scheme
from gaintree.table.roles import ValidationScheme
from gaintree.tree import Tree

DEFAULT_HOLDOUT = 0.25
MIN_ROWS_FOR_DEFAULT_HOLDOUT = 30  # a quarter of fewer scores nothing, and changes the gains


def fit_with_root_split(learner: Learner, table: Table, split: Edit) -> Model:
    """Apply `split` at the root, and let the learner grow and prune the rest."""
    session = Session(learner, EditingRows(table))
    session.apply(split)
    session.apply(Edit("grow"))
    return session.to_model()


def fit_fold_with_root_split(learner: Learner, split: Edit, table: Table) -> Tree:
    """Fit one fold's tree. If `split` is invalid on its rows, the learner chooses the root."""
    try:
        return fit_with_root_split(learner, table, split).tree
    except SettingError:
        return learner.fit_preprocessed(learner.preprocess_table(table)).tree


def open_session(
    learner: Learner, model: Model | None, table: Table, holdout: float, test: Table | None = None
) -> Session:
    """Start from `model`, or from a single leaf. `test` replaces the hold-out.

    Rows that the initial tree's splits were chosen on are never held out.
    """
    if not isinstance(holdout, Real) or not 0 <= holdout < 1:
        raise SettingError(f"holdout must be a fraction from 0 to below 1, not {holdout!r}.")
    check_rows(table)
    if model:
        check_recorded_roles(model.data_spec, table)
    min_rows = MIN_ROWS_FOR_DEFAULT_HOLDOUT if holdout == DEFAULT_HOLDOUT else 2
    holdout = 0.0 if test or table.n_rows < min_rows else float(holdout)
    is_repeatable = isinstance(learner.random_state, Integral)
    if not is_repeatable:  # the script needs a fixed seed
        learner = replace(learner, random_state=int(learner.make_generator().integers(2**31)))
    factory = _SessionFactory(learner, model, with_missing_flags(table), holdout, test)
    if model is None:
        return factory.create_session("root", factory.draw_holdout())
    if not factory.has_learned_from(table):
        session = factory.create_session("model", factory.draw_holdout(), model)
        session.note = "The tree keeps its splits, and is recounted on these rows."
        if find_overlap(model, table) == "unverified" or not model.provenance:
            session.note += " Its score is fair only if it learned from none of them."
        return session
    if model.edits:
        return factory.resume_session(model)
    if not holdout:
        is_automatic = is_repeatable and is_training_table(model, table)
        return factory.create_session("automatic" if is_automatic else "model", None, model)
    session = factory.create_session("automatic", factory.draw_holdout())
    rows = format_count(table.n_rows - session.training.n_rows, "row")
    session.note = (
        f"The tree was learned again without the {rows} that score it. To keep it exactly, "
        "give test rows or a holdout of 0."
    )
    return session


def replay_edits(session: Session, edited: Model) -> bool:
    """Apply the edits of `edited` to `session`, and return whether that gives its tree."""
    steps = edited.edits.steps if edited.edits else ()
    try:
        for edit in steps[len(session.earlier_steps) :]:
            session.replay_edit(edit)
    except GaintreeError:
        return False
    names = "n_children", "feature", "threshold", "missing_branch", "route_code", "route_branch"
    return all(np.array_equal(getattr(session.tree, n), getattr(edited.tree, n)) for n in names)


type _Holdout = tuple[float, HoldoutRule | None, Fold]  # starts with the requested fraction


class _SessionFactory:
    """Opens sessions on one table, under one validation scheme."""

    def __init__(
        self,
        learner: Learner,
        model: Model | None,
        table: Table,
        holdout: float,
        test: Table | None,
    ) -> None:
        self._learner, self._model, self._table = learner, model, table
        self._holdout, self._test = holdout, test
        self._scheme = self._choose_scheme()
        applied = apply_scheme(table, self._scheme)
        self._keyed = require_scheme(self._scheme, table) if holdout else applied or table

    def has_learned_from(self, table: Table) -> bool:
        """Return whether the model learned from some of these rows, or from their groups."""
        assert self._model is not None
        groups = (apply_scheme(table, self._scheme) or table).groups
        is_seen = find_overlap(self._model, table) in ("training", "mixed")
        return is_seen or has_known_groups(self._model.provenance, groups)

    def draw_holdout(self) -> _Holdout | None:
        if not self._holdout:
            return None
        return self._holdout, *draw_holdout(
            self._keyed, self._holdout, cast(int, self._learner.random_state)
        )

    def create_session(
        self, start: Start, holdout: _Holdout | None, initial_model: Model | None = None
    ) -> Session:
        learner, model = self._learner, self._model
        rows = EditingRows(self._table, self._test, self._scheme)
        if holdout:
            fraction, rule, (train, test) = holdout
            training = self._table.take(train)
            held_out = self._keyed.take(test)
            rows = EditingRows(training, held_out, self._scheme, fraction, rule)
            learner = learner.with_subset_folds()
        if model and (initial_model or model.edits):
            rows = replace(rows, provenance=inherit_provenance(model, rows.training))
        # The automatic tree's folds, and so its smoothing, depend on the order of the rows.
        smoothing = model.tree.refit_smoothing if model and model.edits else None
        return Session(learner, rows, start=start, model=initial_model, smoothing=smoothing)

    def resume_session(self, model: Model) -> Session:
        """Continue an edited model on rows that it learned from, with the same rows held out."""
        history = model.edits
        assert history is not None
        fold = find_holdout(model, self._keyed) if self._holdout else None
        holdout = None
        if fold and not self.has_learned_from(self._keyed.take(fold.test)):
            holdout = history.holdout, history.rule, fold
        if history.start != "model" and bool(holdout) == bool(history.holdout):
            session = self.create_session(history.start, holdout)
            if replay_edits(session, model):
                return session
        session = self.create_session("model", holdout, model)
        if self._holdout and not holdout:
            session.note = "These rows helped to shape this tree, so none is left to score it on."
        return session

    def _choose_scheme(self) -> ValidationScheme | None:
        """Return the model's scheme, unless the caller's groups or time replace it."""
        learner, model, table = self._learner, self._model, self._table
        recorded, declared = model.validation if model else None, get_declared_scheme(table)
        if recorded:
            is_replaced = declared.kind in ("time", recorded.kind) or recorded.kind == "random"
            return declared if is_replaced else recorded
        if not self._holdout:
            return None

        def count_leaves() -> int:
            return (
                model or learner.fit_preprocessed(learner.preprocess_table(table))
            ).tree.n_leaves

        return infer_validation_scheme(table, count_leaves, learner.n_jobs)


def with_missing_flags(table: Table) -> Table:
    """Set `has_missing` on every column that has missing values in `table`."""
    columns = [
        replace(column, has_missing=column.has_missing or bool(table.column(j).is_missing().any()))
        for j, column in enumerate(table.schema.columns)
    ]
    return replace(table, schema=replace(table.schema, columns=tuple(columns)))
