"""The learner of binary trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Floats, Ints
from gaintree.errors import SettingError
from gaintree.learners.base import CandidateFinder
from gaintree.learners.cart._kernels.sampling import FeatureSampler
from gaintree.learners.cart.candidates import list_candidates, make_node_splitter
from gaintree.learners.cart.generic_splitter import GenericSplitter
from gaintree.learners.cart.grower import grow_tree
from gaintree.learners.cart.histogram_splitter import HistogramSplitter, should_use_histograms
from gaintree.learners.cart.lookahead import LookaheadChooser
from gaintree.learners.cart.priors import with_priors
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.splitter import CELLS_PER_JOB
from gaintree.learners.cart.training_data import (
    MIN_EXPECTED_EVENT_ROWS,
    TEXTBOOK_RULES,
    AutoRules,
    TrainingData,
    has_kernel,
)
from gaintree.learners.param_validation import resolve_feature_count
from gaintree.learners.params import CartClassifierParams, CartParams, SurvivalParams
from gaintree.learners.pipeline import SMALL_TABLE_ROWS, Grower, PruningLearner
from gaintree.model import Model
from gaintree.objectives import get_objective
from gaintree.objectives.base import Objective
from gaintree.prune.cross_validation import SizeSearch
from gaintree.schema import Schema
from gaintree.splitting.adjustment import count_categories, mark_rare, measure, pool_rare, sample_of
from gaintree.splitting.candidates import SplitCandidates
from gaintree.splitting.criteria import TIE
from gaintree.splitting.histogram.binning import BinnedColumns
from gaintree.splitting.presort import SortedColumns
from gaintree.table import Table
from gaintree.tree import Node
from gaintree.tree.statistics import with_survival_curves

MAX_CONCURRENT_CELLS = 2**23


@dataclass(kw_only=True, eq=False)
class CartLearner(PruningLearner, CartParams):
    """The base class of the CART classification and regression learners."""

    algorithm = "cart"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not has_kernel(self.objective):
            self._check_generic_search()
        if self.lookahead == 2 and self.objective.stores_loss:
            raise SettingError(f'criterion="{self.criterion}" cannot be used with lookahead=2.')
        if self.lookahead == 2 and self.monotonic_cst is not None:
            raise SettingError("monotonic_cst cannot be used with lookahead=2.")
        if self.lookahead == 2 and (self.max_features is not None or self.splitter != "best"):
            raise SettingError('max_features and splitter="random" cannot go with lookahead=2.')

    @property
    def objective(self) -> Objective:
        return get_objective(self.criterion)

    def _check_generic_search(self) -> None:
        """Raise for the parameters that only the kernels implement."""
        unsupported = {
            "lookahead=2": self.lookahead == 2,
            "monotonic_cst": self.monotonic_cst is not None,
            "max_features": self.max_features is not None,
            'splitter="random"': self.splitter != "best",
            'split_selection="adjusted"': self.split_selection == "adjusted",
        }
        if name := next((name for name, is_set in unsupported.items() if is_set), None):
            raise SettingError(f'criterion="{self.criterion}" cannot be used with {name}.')

    def check_sparse(self) -> None:
        has_categorical_features = not isinstance(self.categorical_features, str | None)
        dense_only_params = {
            "lookahead=2": self.lookahead == 2,
            f'criterion="{self.criterion}"': not has_kernel(self.objective),
            "categorical_features": has_categorical_features,
            "ordered_features": self.ordered_features,
            "round_to": self.round_to,
        }
        if name := next((name for name, is_set in dense_only_params.items() if is_set), None):
            raise SettingError(f"{name} cannot go with a sparse X. Pass X.toarray().")

    def make_sampler(self, n_columns: int) -> FeatureSampler | None:
        """Return the sampler of features and thresholds, or None if neither is random."""
        max_features = resolve_feature_count(self.max_features, n_columns)
        if max_features >= n_columns and self.splitter == "best":
            return None
        seed, order = int(self.make_generator().integers(2**63)), np.arange(n_columns)
        return FeatureSampler(seed, min(max_features, n_columns), self.splitter == "random", order)

    @property
    def is_greedy(self) -> bool:
        return self.lookahead == 1

    @property
    def adjusts_gain(self) -> bool:
        if self.split_selection == "auto":
            return self.is_automatic and has_kernel(self.objective)
        return self.split_selection == "adjusted"

    @property
    def min_smoothing(self) -> float:
        return self.objective.min_smoothing if self.is_automatic else 0.0

    def make_auto_rules(self, table: Table) -> AutoRules:
        if not self.is_automatic or not table.schema.target.is_regression:
            return TEXTBOOK_RULES
        objective = self.objective
        row_weight = self.compute_row_weight(table)
        rules = AutoRules(uses_sign_gain=True)
        if objective.min_leaf_rows and table.row_weights.sum() >= SMALL_TABLE_ROWS * row_weight:
            rules = rules._replace(min_leaf_weight=objective.min_leaf_rows * row_weight)
        if objective.models_counts and self.smoothing != 0 and table.y.any():
            event_fraction = float(np.average(table.y > 0, weights=table.weights))
            min_weight = MIN_EXPECTED_EVENT_ROWS * row_weight / event_fraction
            rules = rules._replace(min_eventless_weight=min_weight * (1 - TIE))
        return rules

    def make_training_data(self, table: Table) -> TrainingData:
        rules = self.make_auto_rules(table)
        if not self.adjusts_gain:
            return TrainingData(table, self.criterion, self, None, rules)
        adjustment = measure(sample_of(table), self.compute_row_weight(table))
        schema = mark_rare(table.schema, count_categories(table, adjustment.row_weight))
        return TrainingData(pool_rare(table, schema), self.criterion, self, adjustment, rules)

    def get_growth_schema(self, table: Table) -> Schema:
        return self.make_training_data(table).table.schema

    def make_grower(self, table: Table) -> Grower:
        return self._make_grower(table, with_priors)

    def make_subtree_grower(self, table: Table) -> Grower:
        return self._make_grower(table, lambda data, _rows: with_priors(data))

    def _make_grower(
        self, table: Table, prepare: Callable[[TrainingData, Ints | None], TrainingData]
    ) -> Grower:
        data, n_threads = self.make_training_data(table), get_thread_count(self.n_jobs)
        data.sampler = self.make_sampler(len(table.schema.columns))
        if table.sparse is not None:
            from gaintree.learners.cart.sparse_splitter import SparseSplitter

            return lambda rows: grow_tree(SparseSplitter(prepare(data, rows), rows))
        if not has_kernel(self.objective):
            presorted = SortedColumns(data.table, n_threads)
            return lambda rows: grow_tree(GenericSplitter(data, presorted.take(rows), 1))
        limits = data.make_limits(table.n_rows, table.n_rows)
        if self.lookahead == 1 and should_use_histograms(data, limits):
            bins = BinnedColumns(data.table, n_threads)
            return lambda rows: grow_tree(
                HistogramSplitter(prepare(data, rows), bins, rows, n_threads)
            )
        columns = SortedColumns(data.table, n_threads)
        chooser = LookaheadChooser(table.n_rows) if self.lookahead == 2 else None

        return lambda rows: grow_tree(
            SortedSplitter(prepare(data, rows), columns.take(rows), n_threads, chooser=chooser)
        )

    def count_concurrent_trees(self, table: Table) -> int:
        """Return how many folds to fit concurrently, within `MAX_CONCURRENT_CELLS` in all."""
        cells = table.n_rows * len(table.schema.columns)
        has_shared_buffers = self.lookahead == 2 or not self.objective.predicts_mean
        if cells < 2 * CELLS_PER_JOB or has_shared_buffers or table.sparse is not None:
            return 1
        return max(MAX_CONCURRENT_CELLS // cells, 1)

    def find_candidates(
        self, table: Table, node: Node, rows: Ints, shares: Floats
    ) -> SplitCandidates:
        return self.make_candidate_finder(table)(node, rows, shares)

    def make_candidate_finder(self, table: Table) -> CandidateFinder:
        data = with_priors(self.make_training_data(table))

        def find_candidates(node: Node, rows: Ints, _fractions: Floats) -> SplitCandidates:
            if not len(rows):
                return SplitCandidates([], None, [], "highest gain")
            splitter = make_node_splitter(data, rows)
            if self.lookahead == 2:
                return LookaheadChooser(table.n_rows).list_candidates(splitter, node.depth)
            return list_candidates(splitter)

        return find_candidates


@dataclass(kw_only=True, eq=False)
class CartClassifier(CartClassifierParams, CartLearner):
    task = "classification"


@dataclass(kw_only=True, eq=False)
class CartRegressor(CartLearner):
    task = "regression"


@dataclass(kw_only=True, eq=False)
class SurvivalLearner(SurvivalParams, CartLearner):
    """A Poisson tree on the table of `table.survival`, whose leaves also get their curves."""

    algorithm = "survival"
    task = "regression"

    def make_size_search(self, table: Table, row_weight: float) -> SizeSearch:
        """Put no price on size: a good tree explains so little deviance that one would win."""
        return replace(
            super().make_size_search(table, row_weight), doubling_penalty=0.0, temperature=0.0
        )

    def fit_preprocessed(self, table: Table) -> Model:
        if table.durations is None:
            raise SettingError("A survival tree needs --duration COLUMN and --event COLUMN.")
        model = super().fit_preprocessed(table)
        return replace(model, tree=with_survival_curves(model.tree, table))
