"""The steps of a fit, for the learners that grow a large tree and then prune it."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from operator import call
from typing import Any

from gaintree._util.progress import Progress
from gaintree._util.threads import get_thread_count, map_in_threads
from gaintree._util.typing import Ints
from gaintree.errors import SettingError
from gaintree.learners.base import Learner
from gaintree.learners.params import PruningParams
from gaintree.learners.rounding import round_thresholds
from gaintree.model import Folds, Model
from gaintree.prune.cost_complexity import prune_cost_complexity
from gaintree.prune.cross_validation import FoldScore, SizeSearch, prune_on_held_out
from gaintree.prune.error_based.pruner import prune_error_based
from gaintree.prune.folds import Fold, limit_folds, make_folds, make_holdout
from gaintree.table import Table
from gaintree.table.weights import expand_counts
from gaintree.tree import Tree
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.values import find_redundant_splits, set_values

# Grows an unpruned tree on these distinct rows of one table, or on all of them for None.
type Grower = Callable[[Ints | None], Tree]

MIN_ROWS_TO_VALIDATE = 15  # with fewer, held-out rows cannot tell a good tree from none
SMALL_TABLE_ROWS = 30  # with fewer, there is no minimum leaf size and no teacher
MAX_REPEATS = 6  # of the folds
REPEATED_TEST_ROWS = 12_000  # folds are repeated until so many rows have been held out
# What prune="auto" tries, in rows. Classes are always smoothed, so that no probability is 0.
SMOOTHINGS = {"classification": (1.0, 4.0, 16.0, 64.0), "regression": (0.0, 1.0, 4.0, 16.0, 64.0)}
N_SINGLE_FOLD_PARTS = 4
SMALL_BRANCH_ROWS = 4.0
PENALTY_PER_SIZE_DOUBLING = 0.0043
SIZE_TEMPERATURE = 0.002


def count_repeats(table: Table) -> int:
    """Return how many rounds of shuffled folds choose the size."""
    if table.n_rows < MIN_ROWS_TO_VALIDATE:
        return 1
    return min(max(round(REPEATED_TEST_ROWS / table.n_rows), 1), MAX_REPEATS)


class TreeSource:
    """Grows a learner's unpruned trees on a table, and divides its rows for validation.

    The subclass for Dask keeps only a sample and the held-out rows in memory.
    """

    def __init__(self, learner: PruningLearner, table: Table) -> None:
        self.learner = learner
        self.table = table

    def make_grower(self, table: Table, n_jobs: int | None) -> Grower:
        """Return the grower for `self.table`, or for the table that the folds index."""
        learner = self.learner
        return (
            learner if n_jobs == learner.n_jobs else replace(learner, n_jobs=n_jobs)
        ).make_grower(table)

    def count_concurrent_trees(self) -> int:
        return self.learner.count_concurrent_trees(self.table)

    def make_folds(self) -> tuple[Table, list[Fold], Folds] | None:
        """Return the table that the folds index, the folds and their record, if there are any.

        The record counts the folds of one round. A small table has several rounds.
        """
        learner = self.learner
        table = self.table
        # Folds that the caller gave index the caller's rows, so those stay as they are.
        if learner.is_automatic and isinstance(learner.cv, Integral):
            table = expand_counts(table, class_weighted=learner.class_weight is not None)
        generator = learner.make_generator()
        folds, record = make_folds(table, learner.cv, generator)
        if learner.is_automatic and record.kind == "random":
            folds = limit_folds(table, folds)
            record = replace(record, count=len(folds))
        if learner.is_automatic and record.kind not in ("given", "time"):
            for _ in range(count_repeats(table) - 1):
                folds += make_folds(table, learner.cv, generator)[0]
        return (table, folds, record) if folds else None

    def make_hold_out(self) -> tuple[Table, Fold] | None:
        """Return the fold for reduced-error pruning with the table that it indexes, if any."""
        if self.table.n_rows < 2:
            return None
        fraction = self.learner.validation_fraction
        return self.table, make_holdout(
            self.table, fraction, self.learner.make_generator(), find_groups=False
        )


class PruningLearner(Learner, PruningParams):
    subtree_raising = False  # a parameter of C4.5 alone

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.costs and self.prune == "error_based":
            raise SettingError('costs cannot go with prune="error_based", which counts errors.')

    @abstractmethod
    def make_grower(self, table: Table) -> Grower:
        """Return the function that grows this table's trees, which share one sort or binning."""

    def make_subtree_grower(self, table: Table) -> Grower:
        """Return a grower whose rows are those of one node of the whole table's tree."""
        return self.make_grower(table)

    def count_concurrent_trees(self, table: Table) -> int:
        """Return how many threads may call the table's grower at the same time."""
        return 1

    @property
    def is_greedy(self) -> bool:
        return True

    @property
    def validates_size(self) -> bool:
        """Whether held-out rows choose the size. A given `ccp_alpha` takes their place."""
        return self.prune in ("auto", "cost_complexity") and self.ccp_alpha is None

    @property
    def is_automatic(self) -> bool:
        """Whether the settings that say "auto" are on. Otherwise the tree is the textbook's."""
        return self.prune == "auto" and self.ccp_alpha is None

    @property
    def min_smoothing(self) -> float:
        """The least smoothing that smoothing="auto" may choose."""
        return 0.0

    @property
    def bounds_smoothing(self) -> bool:
        return self.is_automatic and self.smoothing == "auto"

    @property
    def screens_columns(self) -> bool:
        return self.is_automatic

    def fit_preprocessed(self, table: Table) -> Model:
        return self.learn_from(TreeSource(self, table))

    def learn_from(self, source: TreeSource) -> Model:
        """Grow, prune and refine a tree on the rows of `source`, in memory or on a cluster."""
        table = source.table
        row_weight = self.compute_row_weight(table)
        if self.validates_size and (validation := source.make_folds()):
            validated, folds, fold_record = validation
            search = self.make_size_search(validated, row_weight)
            tree, record = self._cross_validate(source, folds, fold_record.count, search)
            return self.make_model(self.refine_tree(tree, table), folds=fold_record, **record)
        grow = source.make_grower(table, self.n_jobs)
        if self.prune == "reduced_error" and (held_out := source.make_hold_out()):
            validated, (train, test) = held_out
            tree = prune_on_held_out(grow(train), validated, test)
        else:
            tree = self.prune_by_estimate(grow(None), table)
        return self.make_model(self.refine_tree(self.finish_tree(tree, row_weight), table))

    def refine_tree(self, tree: Tree, table: Table) -> Tree:
        """Round the thresholds, and remove the splits that a monotonic constraint made constant."""
        if self.round_to == "auto":
            rounded = self.round_tree(tree, self.select_growth_rows(table))
            tree = self.set_values(rounded, tree.smoothing, table)
        while (
            self.monotonic_cst is not None
            and (is_constant_split := find_redundant_splits(tree)).any()
        ):
            tree = self.set_values(collapse_nodes(tree, is_constant_split), tree.smoothing, table)
        return tree

    def round_tree(self, tree: Tree, table: Table) -> Tree:
        should_round = self.round_to == "auto" and tree.n_nodes > 1
        return round_thresholds(tree, table, self) if should_round else tree

    def _cross_validate(
        self, source: TreeSource, folds: list[Fold], n_per_round: int, search: SizeSearch
    ) -> tuple[Tree, dict[str, Any]]:
        """Return the pruned tree, and the model's fields that come from the folds."""
        n_threads = get_thread_count(self.n_jobs)
        n_concurrent_trees = min(source.count_concurrent_trees(), len(folds) + 1, n_threads)
        grow = grow_full_tree = source.make_grower(source.table, n_threads // n_concurrent_trees)
        if search.scorer.table is not source.table:
            grow = source.make_grower(search.scorer.table, n_threads // n_concurrent_trees)
        # A single fold is scored in parts, whose spread gives the standard error.
        n_parts = 1 if len(folds) > 1 else min(N_SINGLE_FOLD_PARTS, len(folds[0].test))

        def score(train: Ints, test: Ints) -> list[FoldScore]:
            parts = [test[k::n_parts] for k in range(n_parts)]
            scores = search.score_parts(grow(train), parts, n_threads // n_concurrent_trees)
            progress.advance()
            return scores

        with Progress("Choosing the size", len(folds) + 1, verbose=self.verbose) as progress:
            jobs: list[Any] = [partial(score, *fold) for fold in folds]
            jobs.append(partial(grow_full_tree, None))
            *scores_by_fold, full_tree = map_in_threads(call, jobs, n_concurrent_trees)
            scores = [part for parts in scores_by_fold for part in parts]
            tree, curve = search.prune(full_tree, scores, len(folds) // n_per_round)
        quantiles = search.calibrate_intervals(tree, curve, scores[: n_per_round * n_parts])
        return tree, {"pruning_curve": curve, "error_quantiles": quantiles}

    def make_size_search(self, table: Table, row_weight: float) -> SizeSearch:
        """Return the settings by which tree sizes are compared on this table."""
        smoothings: tuple[float, ...] = (
            () if isinstance(self.smoothing, str) else (float(self.smoothing),)
        )
        if not self.is_automatic:
            return SizeSearch(self.objective.make_scorer(table), smoothings or (0.0,), row_weight)
        smoothings = smoothings or tuple(
            s for s in SMOOTHINGS[self.task] if s >= self.min_smoothing
        )
        # Keep at least two leaves if `max_depth` or `max_leaf_nodes` is set.
        is_limited = any(getattr(self, name, None) for name in ("max_depth", "max_leaf_nodes"))
        min_leaves = 2.0 if is_limited else 1.0
        if table.n_rows < MIN_ROWS_TO_VALIDATE:
            smoothings, min_leaves = smoothings[:1], math.inf
        scorer = self.objective.make_scorer(table, scores_probabilities=True)
        return SizeSearch(
            scorer,
            smoothings,
            row_weight,
            SMALL_BRANCH_ROWS,
            PENALTY_PER_SIZE_DOUBLING * scorer.inlier_loss_fraction,
            min_leaves,
            is_bounded=self.bounds_smoothing,
            temperature=SIZE_TEMPERATURE * scorer.inlier_loss_fraction,
            prunes_weak_leaves=table.n_rows >= MIN_ROWS_TO_VALIDATE,
        )

    def prune_by_estimate(self, tree: Tree, table: Table | None = None) -> Tree:
        """Apply error-based pruning if `prune` asks for it. Only subtree raising needs `table`."""
        if self.prune != "error_based":
            return tree
        return prune_error_based(tree, self.confidence, table if self.subtree_raising else None)

    def finish_tree(self, tree: Tree, row_weight: float) -> Tree:
        """Apply `ccp_alpha` and smoothing to a tree whose size no folds chose."""
        smoothing = self.min_smoothing if isinstance(self.smoothing, str) else self.smoothing
        tree = prune_cost_complexity(tree, self.ccp_alpha or 0)
        keeps_raw_values = not smoothing and self.monotonic_cst is None  # as every tree is built
        return tree if keeps_raw_values else set_values(tree, smoothing, row_weight)

    def select_growth_rows(self, table: Table) -> Table:
        """Draw the validation rows of reduced-error pruning again, and return the others."""
        if self.prune == "reduced_error" and (held_out := TreeSource(self, table).make_hold_out()):
            return table.take(held_out[1].train)
        return table
