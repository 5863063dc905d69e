"""The interface of every learner."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from gaintree._util.threads import get_thread_count
from gaintree._util.typing import Floats, Ints
from gaintree.errors import CellTypeError, SettingError
from gaintree.learners.constraints import apply_constraints, round_down_columns, sum_class_weights
from gaintree.learners.param_validation import is_int, validate_params
from gaintree.learners.params import CommonParams, SurvivalParams
from gaintree.learners.training_rows import record_training_rows
from gaintree.model import Model
from gaintree.objectives import EXPOSURE_CRITERION, get_default_objective
from gaintree.objectives.base import Objective
from gaintree.schema import Schema, Task
from gaintree.splitting.adjustment import sample_of
from gaintree.splitting.candidates import SplitCandidates
from gaintree.table import Table, with_class_weights
from gaintree.table.roles import RoleArguments
from gaintree.table.training import TableOptions, build_training_table
from gaintree.table.weights import compute_row_weight
from gaintree.tree import Node, Tree
from gaintree.tree.conditions import parse_number
from gaintree.tree.edit import drop_untested_categories
from gaintree.tree.values import set_values

type CandidateFinder = Callable[[Node, Ints, Floats], SplitCandidates]


def _parse_percentage(value: Any) -> Any:
    is_percentage = isinstance(value, str) and re.fullmatch(r"\d*\.?\d+ ?%", value)
    return parse_number(value) if is_percentage else value


class Learner(CommonParams, ABC):
    """A learning algorithm: a dataclass of its parameters, validated on construction."""

    algorithm: ClassVar[str]
    task: ClassVar[Task] = "classification"

    @property
    def objective(self) -> Objective:
        return get_default_objective(self.task)

    @property
    def is_greedy(self) -> bool:
        """Whether a fit is one quick search of each node, so that repeating it costs little."""
        return False

    def __post_init__(self) -> None:
        self._parse_percentages()
        validate_params(self)

    def _parse_percentages(self) -> None:
        """Accept `"5%"` for a fraction or a step, as the command does."""
        for name, value in vars(self).items():
            if isinstance(value, str) and name != "pos_label":
                setattr(self, name, _parse_percentage(value))
        if isinstance(self.round_to, Mapping):
            self.round_to = {name: _parse_percentage(step) for name, step in self.round_to.items()}

    @property
    def screens_columns(self) -> bool:
        """Whether named columns are parsed, and screened for identifiers and leaks, by default."""
        return False

    @property
    def bounds_smoothing(self) -> bool:
        """Whether smoothing moves no value further than the node's own rows allow."""
        return False

    @property
    def has_custom_folds(self) -> bool:
        """Whether `cv` is the caller's splitter or list, which takes the place of any scheme."""
        return not is_int(getattr(self, "cv", 5))

    def with_settings(self, **settings: Any) -> Self:
        """Return a copy with other values of some parameters."""
        return replace(self, **settings)

    def with_subset_folds(self) -> Self:
        """Return the learner for a part of the rows, to which listed folds would not apply."""
        if not self.has_custom_folds or hasattr(vars(self)["cv"], "split"):
            return self
        return self.with_settings(cv=5)

    def build_table(
        self, X: Any, y: Any, sample_weight: Any = None, **role_arguments: Any
    ) -> Table:
        """Type the caller's data, and give its columns their roles, as these parameters say."""
        arguments = RoleArguments(sample_weight=sample_weight, **role_arguments)
        if hasattr(X, "tocsr"):
            self.check_sparse()
        allows_exposure = self.objective.models_counts or self.objective is get_default_objective(
            "regression"
        )
        if arguments.exposure is not None and not allows_exposure:
            raise SettingError(
                'exposure is for counts: fit TreeRegressor with criterion="poisson".'
            )
        options = TableOptions(
            regression=self.task == "regression",
            categorical_features=self.categorical_features,
            ordered_features=self.ordered_features or {},
            keep_features=() if self.keep_features is None else list(self.keep_features),
            ignore_features=() if self.ignore_features is None else list(self.ignore_features),
            screens_columns=self.screens_columns,
            parses_text=self.screens_columns,
            is_survival=isinstance(self, SurvivalParams),
            event_value=getattr(self, "event_value", None),
        )
        return build_training_table(X, y, arguments, options)

    def bind_input(self, X: Any, table: Table) -> Self:
        """Return the learner for the `build_table` of this X. An exposure implies Poisson."""
        if not table.schema.target.exposure or self.objective.models_counts:
            return self
        return self.with_settings(criterion=EXPOSURE_CRITERION)

    def check_sparse(self) -> None:
        """Raise on a sparse X, unless this learner supports it."""
        raise CellTypeError(
            "X is sparse, and only TreeClassifier and TreeRegressor take that: pass X.toarray()."
        )

    def fit(self, table: Table) -> Model:
        """Fit a table that has no class weights yet, and record its roles and rows."""
        model = self.fit_preprocessed(self.preprocess_table(table))
        return record_training_rows(model, table, get_thread_count(self.n_jobs))

    def preprocess_table(self, table: Table) -> Table:
        """Return the table to learn from: with class weights, costs and constraints applied."""
        self.objective.validate_target(table)
        table = replace(
            table, schema=apply_constraints(table.schema, self, sum_class_weights(table))
        )
        return round_down_columns(with_class_weights(table, self.class_weight))

    @abstractmethod
    def fit_preprocessed(self, table: Table) -> Model:
        """Fit a table from `preprocess_table`."""

    @abstractmethod
    def find_candidates(
        self, table: Table, node: Node, rows: Ints, shares: Floats
    ) -> SplitCandidates:
        """Return the candidate splits at `node`, which these `shares` of these `rows` reach."""

    def make_candidate_finder(self, table: Table) -> CandidateFinder:
        """Return `find_candidates` for one table, which may prepare it once for many nodes."""
        return partial(self.find_candidates, table)

    def compute_row_weight(self, table: Table) -> float:
        """Return the weight that counts as one row, in a table from `preprocess_table`."""
        if table.weights is None:
            return 1.0
        return compute_row_weight(sample_of(table), class_weighted=self.class_weight is not None)

    def set_values(self, tree: Tree, smoothing: float, table: Table) -> Tree:
        """Return the tree with the values of its counts, which are those of `table`."""
        row_weight = self.compute_row_weight(table)
        return set_values(tree, smoothing, row_weight, is_bounded=self.bounds_smoothing)

    def get_growth_schema(self, table: Table) -> Schema:
        """Return the schema of the trees grown on `table`, with the rare categories marked."""
        return table.schema

    def as_grown(self, tree: Tree) -> Tree:
        """Return the tree with the routing that it had during growth, where `predict` differs."""
        return tree

    def select_growth_rows(self, table: Table) -> Table:
        """Return the rows of the training table that the tree was grown on."""
        return table

    def make_generator(self) -> np.random.Generator:
        """Return the random generator for folds, hold-outs and sampled features or thresholds."""
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        return np.random.default_rng(seed)

    def make_model(self, tree: Tree, **record: Any) -> Model:
        """Return the model of a finished tree."""
        return Model(drop_untested_categories(tree), self.algorithm, dict(vars(self)), **record)
