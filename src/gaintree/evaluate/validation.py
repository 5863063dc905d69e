"""Fitting and cross-validating under one validation scheme, for the command and the estimators."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.progress import Progress
from gaintree._util.typing import Floats
from gaintree.errors import DataError
from gaintree.evaluate.scheme_inference import LATEST_ROWS_FRACTION, infer_validation_scheme
from gaintree.evaluate.scoring import build_evaluation, predict_for_scoring
from gaintree.learners.base import Learner
from gaintree.learners.param_validation import is_int
from gaintree.learners.registry import restore_learner
from gaintree.learners.training_rows import is_training_table
from gaintree.model import Folds, Model, PruningCurve
from gaintree.model.evaluation import Basis
from gaintree.model.labelled import require_scheme
from gaintree.model.provenance import with_groups
from gaintree.prune.cross_validation import SizeSearch
from gaintree.prune.folds import (
    Fold,
    find_fold_groups,
    make_folds,
    make_holdout,
    make_rolling_folds,
)
from gaintree.table import Table
from gaintree.table.weights import expand_counts
from gaintree.tree import Tree
from gaintree.tree.intervals import calibrate_intervals
from gaintree.tree.predict import predict_values

type FitTree = Callable[[Table], Tree]

N_ORIGINS = 5  # points in time from which intervals are calibrated


def fit_model(learner: Learner, table: Table) -> Model:
    """Fit a table that has no class weights yet.

    A learner that screens its columns also decides the validation scheme here, and calibrates its
    intervals under it. For the others that waits until they are first scored.
    """
    model = learner.fit(table)
    if not learner.screens_columns or learner.has_custom_folds:
        return model
    model = with_validation_scheme(model, table)
    scheme = model.validation
    if not (scheme and scheme.is_inferred and model.error_quantiles) or model.tree.is_surrogate:
        return model
    keyed, fit_tree = require_scheme(scheme, table), _make_tree_fitter(learner)
    if keyed.times:
        folds = make_rolling_folds(keyed, LATEST_ROWS_FRACTION, N_ORIGINS)
    else:
        folds = make_folds(keyed, getattr(learner, "cv", 5), learner.make_generator())[0]
    quantiles = calibrate_intervals(
        ((fit_tree(table.take(train)), test) for train, test in folds), keyed
    )
    sizes = model.sizes and replace(model.sizes, error_quantiles=(quantiles,))
    return replace(model, error_quantiles=quantiles, sizes=sizes)


def with_validation_scheme(model: Model, table: Table) -> Model:
    """Return the model with its scheme, which is decided on its training `table` if it has none."""
    if model.validation is not None:
        return model
    n_jobs = model.settings.get("n_jobs")
    scheme = infer_validation_scheme(table, lambda: model.tree.n_leaves, n_jobs)
    model = replace(model, validation=scheme)
    if not (scheme.is_inferred and model.provenance):
        return model
    *earlier, latest = model.provenance
    latest = with_groups(latest, require_scheme(model.validation, table).groups)
    return replace(model, provenance=(*earlier, latest))


def cross_validate(
    model: Model, table: Table, cv: Any = 5, fit_tree: FitTree | None = None
) -> Model:
    """Return the model with its `evaluation` and, if no curve chose its size, a `get_size_curve`.

    `table` is its training table, without class weights. `cv` is a number, a splitter or a list.
    Each fold repeats the whole fit, through `fit_tree` where the model's settings alone do not.
    """
    if model.edits and not fit_tree:
        raise DataError(
            "This tree was edited or refitted, so cross-validation would score other trees than "
            "this one. Score it on test rows instead."
        )
    if model.tree.is_surrogate:
        raise DataError("This tree imitates a model that is not here. Score it on test rows.")
    if table.n_rows < 2:
        raise DataError("Cross-validation needs at least two rows, and the table has one.")
    if is_int(cv):
        model = with_validation_scheme(model, table)
    scored = _score_folds(model, table, cv, fit_tree)
    evaluation = scored.evaluation
    if evaluation and is_int(cv) and model.validation and model.validation.is_inferred:
        usual = _score_folds(replace(model, validation=None), table, cv, fit_tree)
        assert usual.evaluation is not None
        evaluation = replace(evaluation, optimistic_metrics=usual.evaluation.metrics)
    quantiles = model.error_quantiles or scored.error_quantiles
    return replace(scored, evaluation=evaluation, error_quantiles=quantiles)


def predict_out_of_fold(model: Model, table: Table, cv: int = 5) -> tuple[Table, Floats]:
    """Return rows of the training `table`, and their values from trees that did not see them."""
    table, _, folds, _ = _divide_rows(with_validation_scheme(model, table), table, cv)
    fit_tree = _make_tree_fitter(restore_learner(model))
    values = [
        predict_values(fit_tree(table.take(train)), table.take(test)) for train, test in folds
    ]
    return table.take(np.concatenate([test for _, test in folds])), np.concatenate(values)


def _divide_rows(model: Model, table: Table, cv: Any) -> tuple[Table, Table, list[Fold], Folds]:
    """Return the rows to fit, the same with the keys of the model's scheme, and their folds."""
    if is_int(cv):  # the rows that an aggregated table counts may fall in different folds
        target = replace(table.schema.target, weight_kind=model.tree.schema.target.weight_kind)
        table = replace(table, schema=replace(table.schema, target=target))
        table = expand_counts(table, class_weighted=False)
    keyed = require_scheme(model.validation, table) if is_int(cv) else table
    return table, keyed, *_make_scoring_folds(keyed, cv, restore_learner(model))


def _score_folds(model: Model, table: Table, cv: Any, fit_tree: FitTree | None) -> Model:
    """Return the model with the scores, size curve and calibration of its scheme's folds."""
    learner = restore_learner(model)
    table, keyed, folds, description = _divide_rows(model, table, cv)
    fit_tree = fit_tree or _make_tree_fitter(learner)
    weighted = learner.preprocess_table(table)
    scored_table = weighted if weighted.n_rows == table.n_rows else table
    search = SizeSearch(model.tree.objective.make_scorer(scored_table), min_leaves=math.inf)
    groups = find_fold_groups(keyed)[0]
    predictions, size_scores, trees = [], [], []
    with Progress("Cross-validating", len(folds), verbose=learner.verbose) as progress:
        for train, test in folds:
            tree = fit_tree(table.take(train))
            held_out = replace(keyed, groups=groups).take(test)
            predictions.append(predict_for_scoring(tree, held_out))
            if not model.pruning_curve:
                size_scores.append(search.score_fold(tree, test))
            if tree.schema.target.is_regression:
                trees.append((tree, test))
            progress.advance()
    basis: Basis = "hold-out" if description.kind == "time" else "cross-validated"
    evaluation = build_evaluation(model.tree, table, predictions, basis)
    return replace(
        model,
        evaluation=replace(evaluation, folds=description),
        size_curve=search.prune(model.tree, size_scores)[1] if size_scores else None,
        error_quantiles=calibrate_intervals(trees, keyed) if trees else (),
    )


def _make_tree_fitter(learner: Learner) -> FitTree:
    learner = learner.with_subset_folds()

    def fit_tree(part: Table) -> Tree:
        """A threshold is chosen after a fit, so it must not guide the pruning."""
        target = part.schema.target
        part = replace(part, schema=replace(part.schema, target=replace(target, threshold=None)))
        tree = learner.fit_preprocessed(learner.preprocess_table(part)).tree
        return tree.with_threshold(target.threshold, target.positive)

    return fit_tree


def _make_scoring_folds(table: Table, cv: Any, learner: Learner) -> tuple[list[Fold], Folds]:
    if table.times and is_int(cv):
        fold = make_holdout(table, LATEST_ROWS_FRACTION, learner.make_generator())
        return [fold], Folds("time", 1, table.times.name)
    return make_folds(table, cv, learner.make_generator())


def get_size_curve(model: Model, table: Table | None) -> PruningCurve:
    """Return score against size: from the model's record, or else from its training `table`."""
    if curve := model.pruning_curve or model.size_curve:
        return curve
    if model.edits:
        raise DataError("This tree was edited or refitted, so it has no pruning curve.")
    if table is None or table.n_rows < 2 or not is_training_table(model, table):
        raise DataError(
            "This model holds no pruning curve, because validation did not choose its size. "
            "To cross-validate one, give the rows that it learned from."
        )
    return get_size_curve(cross_validate(model, table), None)
