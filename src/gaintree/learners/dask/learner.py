"""The binary tree from a Dask frame or array: the same fit, with a hold-out instead of folds."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np

from gaintree._util.typing import Ints
from gaintree.errors import SettingError
from gaintree.learners.base import Learner
from gaintree.learners.cart.grower import grow_tree
from gaintree.learners.cart.learner import CartLearner
from gaintree.learners.cart.priors import compute_priors
from gaintree.learners.cart.training_data import TrainingData, has_kernel
from gaintree.learners.dask.infer_schema import infer_schema
from gaintree.learners.dask.shards import Shards, concatenate_tables, list_partitions
from gaintree.learners.dask.splitter import DaskSplitter
from gaintree.learners.pipeline import Grower, TreeSource
from gaintree.model import Folds, Model
from gaintree.prune.folds import Fold
from gaintree.splitting.adjustment import (
    count_categories,
    mark_rare,
    measure,
    pool_rare,
    sample_step,
)
from gaintree.table import Table
from gaintree.tree import Tree

HOLD_OUT_FRACTION = 0.2
MIN_HOLD_OUT_CAP = 100_000  # held-out rows are capped at one worker's capacity, or at this


def validate_dask_params(learner: Learner) -> CartLearner:
    """Return `learner` as a `CartLearner`, or raise if it cannot run on Dask."""
    if not isinstance(learner, CartLearner):
        raise SettingError(
            f"The {learner.algorithm} algorithm cannot run on Dask. Use TreeClassifier or "
            "TreeRegressor (--algorithm cart), or bring the rows into memory."
        )
    if learner.lookahead != 1:
        raise SettingError(f"lookahead must be 1 on Dask, not {learner.lookahead}.")
    if learner.splitter != "best":
        raise SettingError('splitter="random" cannot be used on Dask. Bring the rows into memory.')
    if not isinstance(learner.cv, int | np.integer):
        raise SettingError("cv must be a number on Dask, where rows have no positions.")
    if learner.objective.stores_loss or not has_kernel(learner.objective):
        raise SettingError(
            f'criterion="{learner.criterion}" cannot be used on Dask. Bring the rows into memory.'
        )
    for name in ("monotonic_cst", "round_to", "max_features"):
        if getattr(learner, name) is not None:
            raise SettingError(f"{name} cannot be used on Dask. Bring the rows into memory.")
    return learner


def make_shards(learner: CartLearner, X: Any, y: Any, sample_weight: Any = None) -> Shards:
    return infer_schema(list_partitions(X, y, sample_weight), learner)


def fit_shards(learner: CartLearner, shards: Shards) -> Model:
    """Return the model of the shards. A table that fits one worker is fitted there."""
    if shards.n_rows > shards.get_max_subtree_rows():
        return learner.learn_from(DaskTreeSource(learner, shards))
    worker_learner = dask.delayed(replace(learner, n_jobs=1, verbose=False), traverse=False)
    model: Model = worker_learner.fit_preprocessed(
        dask.delayed(concatenate_tables)(shards.tables)
    ).compute()
    return replace(model, settings=dict(vars(learner)))


class DaskTreeSource(TreeSource):
    """Grows trees on shards. Its `table` is a sample, and its only fold is a hold-out."""

    learner: CartLearner

    def __init__(self, learner: CartLearner, shards: Shards) -> None:
        sample = shards.sample
        self._adjustment = None
        if learner.adjusts_gain:  # on the same sample as in memory
            samples = shards.map(_sample_shard, sample_step(shards.n_rows))
            sample = concatenate_tables(dask.compute(*samples))
            adjustment = measure(sample, learner.compute_row_weight(sample))
            shards = _pool_rare_categories(shards, adjustment.row_weight)
            pooled = pool_rare(sample, shards.schema)
            rules = learner.make_auto_rules(sample)
            data = TrainingData(pooled, learner.criterion, learner, adjustment, rules)
            priors = compute_priors(data, np.arange(sample.n_rows))
            self._adjustment = adjustment._replace(priors=priors)
        super().__init__(learner, sample)
        self._shards = shards
        self._training_shards = shards  # without the held-out rows, once those are drawn

    def make_grower(self, table: Table, n_jobs: int | None) -> Grower:
        def grow(rows: Ints | None) -> Tree:
            shards = self._shards if rows is None else self._training_shards
            return grow_tree(DaskSplitter(shards, self.learner, self._adjustment))

        return grow

    def count_concurrent_trees(self) -> int:
        return 1

    def make_folds(self) -> tuple[Table, list[Fold], Folds] | None:
        held_out = self._draw_fold(HOLD_OUT_FRACTION)
        return held_out and (held_out[0], [held_out[1]], Folds("random", 1))

    def make_hold_out(self) -> tuple[Table, Fold] | None:
        return self._draw_fold(self.learner.validation_fraction)

    def _draw_fold(self, fraction: float) -> tuple[Table, Fold] | None:
        """Return the held-out rows, with a fold that tests on all of them and trains on none."""
        parts = draw_hold_out(self.learner, self._shards, fraction)
        if parts is None:
            return None
        self._training_shards, held_out = parts
        return held_out, Fold(np.arange(0), np.arange(held_out.n_rows))


def _pool_rare_categories(shards: Shards, row_weight: float) -> Shards:
    if not count_categories(shards.sample, row_weight):  # no column has enough categories
        return shards
    count = dask.delayed(count_categories)
    counts = dask.compute(*(count(table, row_weight) for table in shards.tables))
    totals = {j: np.sum([shard_counts[j] for shard_counts in counts], axis=0) for j in counts[0]}
    schema = mark_rare(shards.schema, totals)
    delayed_schema = dask.delayed(schema, traverse=False)
    pooled = [dask.delayed(pool_rare)(table, delayed_schema) for table in shards.tables]
    return Shards.from_tables(schema, pooled)


def _sample_shard(table: Table, first: int, step: int) -> Table:
    return table.take(np.arange(-first % step, table.n_rows, step))


def draw_hold_out(
    learner: CartLearner, shards: Shards, fraction: float
) -> tuple[Shards, Table] | None:
    """Return the remaining shards and the held-out rows, or None if either is empty."""
    n_rows = min(fraction * shards.n_rows, max(shards.get_max_subtree_rows(), MIN_HOLD_OUT_CAP))
    # Seeded by the size too, so that a hold-out within what another left is drawn afresh.
    return shards.split_hold_out(
        n_rows, int(learner.make_generator().integers(2**62)) + shards.n_rows
    )
