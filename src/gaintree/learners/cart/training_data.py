"""A table and its settings in the form that the kernels take."""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.sampling import FeatureSampler
from gaintree.learners.cart._kernels.scan_binary import BLOCK
from gaintree.learners.cart._kernels.state import (
    STRICT,
    BinaryTargets,
    MedianTargets,
    MulticlassTargets,
    RegressionTargets,
    ScanBuffers,
    Targets,
)
from gaintree.learners.cart._kernels.subtree import MAX_PENDING
from gaintree.learners.cart._kernels.upper_bounds import MAX_RARE
from gaintree.learners.param_validation import resolve_row_count
from gaintree.learners.params import StoppingParams
from gaintree.objectives import get_default_objective, get_objective
from gaintree.objectives.absolute_error import AbsoluteError
from gaintree.objectives.base import Objective
from gaintree.objectives.classification import Entropy, Gini
from gaintree.objectives.poisson import Poisson
from gaintree.objectives.squared_error import SquaredError
from gaintree.splitting import criteria
from gaintree.splitting.adjustment import Adjustment
from gaintree.splitting.categorical import make_category_groups
from gaintree.splitting.entries import get_rows
from gaintree.splitting.stopping import Limits
from gaintree.table import Table

MIN_GAIN_TOLERANCE = 1e-9  # relative; a gain that equals `min_impurity_decrease` is enough
MIN_EXPECTED_EVENT_ROWS = 10  # at the table's rate, in a side that may have no events


# The objectives that have kernels. `GenericSplitter` searches for any other.
KERNEL_CODES: dict[type[Objective], int] = {
    Entropy: criteria.ENTROPY,
    Gini: criteria.GINI,
    SquaredError: criteria.SQUARED_ERROR,
    Poisson: criteria.POISSON,
    AbsoluteError: criteria.ABSOLUTE_ERROR,
}


def has_kernel(objective: Objective) -> bool:
    return type(objective) in KERNEL_CODES


class AutoRules(NamedTuple):
    """How prune="auto" departs from textbook growth, in the units of the table's weights."""

    min_leaf_weight: float = 0.0
    min_eventless_weight: float = math.inf
    uses_sign_gain: bool = False


TEXTBOOK_RULES = AutoRules()


class TrainingData:
    """What stays the same for every tree grown on a table, whichever of its rows are used.

    Targets and weights are divided by powers of two, which loses nothing, to keep sums in range.
    """

    def __init__(
        self,
        table: Table,
        criterion: str,
        settings: StoppingParams,
        adjustment: Adjustment | None = None,
        rules: AutoRules = TEXTBOOK_RULES,
    ) -> None:
        self.table = table
        self.settings = settings
        self.objective = get_objective(criterion)
        self.rules = rules
        self.adjustment = adjustment
        self.sampler: FeatureSampler | None = None  # None unless features or thresholds are random
        self.is_regression = table.schema.target.is_regression
        self.width = 2 if self.is_regression else table.schema.target.width
        self.is_category = np.array([column.is_unordered for column in table.schema.columns])
        self.max_categories = max(
            (len(c.categories) for c in table.schema.columns if c.is_unordered), default=0
        )
        self.y_unit = find_power_of_two_scale(table.y) if self.is_regression else 1.0
        self.directions = np.array([column.monotonic for column in table.schema.columns])
        if settings._follows_scikit_learn:
            self.directions *= STRICT

        weights, self.weight_unit, has_integer_weights = table.weights, 1.0, True
        if weights is not None:
            has_integer_weights = bool(
                weights.max() < 2**31 and (weights == np.rint(weights)).all()
            )
            self.weight_unit = 1.0 if has_integer_weights else find_power_of_two_scale(weights)
            weights = np.maximum(weights / self.weight_unit, np.finfo(float).tiny)
        xlogx_table = criteria.INTEGER_XLOGX if has_integer_weights else criteria.NO_XLOGX
        scoring = make_scoring(criterion, xlogx_table, adjustment, self.weight_unit)
        scoring = scoring._replace(
            min_eventless_weight=rules.min_eventless_weight / self.weight_unit,
            uses_sign_gain=rules.uses_sign_gain,
        )
        # Real costs are ours times the square of this. Only squared error grows as y² does.
        is_quadratic = scoring.criterion == criteria.SQUARED_ERROR
        self.cost_unit = self.y_unit if is_quadratic else self.y_unit**0.5
        if not has_kernel(self.objective):
            self.cost_unit = 1.0
        self.targets: Targets
        if scoring.criterion == criteria.ABSOLUTE_ERROR:
            self.targets = _make_median_targets(table.y / self.y_unit, weights, scoring)
        elif self.is_regression:
            self.targets = RegressionTargets(table.y / self.y_unit, weights, scoring)
        elif self.width == 2:
            self.targets = BinaryTargets(table.y, weights, scoring)
        else:
            self.targets = MulticlassTargets(table.y, weights, scoring)
        self.sums_dtype = np.int64 if weights is None and not self.is_regression else np.float64

    def take(self, rows: Ints) -> TrainingData:
        """A copy of these rows, numbered from 0, in the same units."""
        subset, weights = copy(self), self.targets.weights
        subset.table = self.table.take(rows)
        y: Array = subset.table.y / self.y_unit if self.is_regression else subset.table.y
        make_targets = (
            _make_median_targets if isinstance(self.targets, MedianTargets) else type(self.targets)
        )
        subset.targets = make_targets(
            y, None if weights is None else weights[rows], self.targets.scoring
        )
        return subset

    def with_priors(self, priors: Floats) -> TrainingData:
        """Return a copy with other `Adjustment.priors`, which shares its arrays."""
        assert self.adjustment is not None
        result = copy(self)
        result.adjustment = self.adjustment._replace(priors=priors)
        result.targets = self.targets._replace(scoring=self.targets.scoring._replace(priors=priors))
        return result

    def sum_weights(self, column: Array) -> float:
        """The total weight of the rows of these entries."""
        weights = self.targets.weights
        return float(len(column) if weights is None else weights[get_rows(column)].sum())

    def make_limits(self, n_rows: int, weight: float) -> Limits:
        limits = make_limits(self.settings, n_rows, weight, self.cost_unit)
        min_weight = max(limits.min_weight_in_leaf, self.rules.min_leaf_weight / self.weight_unit)
        return limits._replace(min_weight_in_leaf=min_weight)

    def allocate_sums(self) -> Array:
        return np.zeros(self.width, self.sums_dtype)


class Workspace:
    """Everything that one thread writes to. Pages that it never touches cost no memory."""

    def __init__(self, data: TrainingData) -> None:
        n_rows, sums_dtype = data.table.n_rows, data.sums_dtype
        # With room to spare around them, or two threads' sums could share a cache line.
        left, ahead, self.totals = np.zeros((5, data.width + 16), sums_dtype)[1:4, : data.width]
        residuals = np.empty(n_rows if data.is_regression else 0)
        n_ranks = n_rows + 1 if isinstance(data.targets, MedianTargets) else 0
        self.buffers = ScanBuffers(
            left,
            ahead,
            running=np.empty((n_rows // BLOCK + 2, 2), sums_dtype),
            upper_bounds=np.empty(len(data.is_category)),
            positions=np.empty(MAX_RARE + 2 + data.width, np.int64),
            steps=np.empty((2, min(n_rows, len(criteria.INTEGER_XLOGX)))),
            residuals=residuals,
            reciprocals=np.empty(len(residuals) // 2),
            rounded=residuals.view(np.int16),  # a node uses one or the other
            ranks=np.empty((5, n_ranks), np.int32),
            costs=np.empty((4, n_ranks)),
            offers=np.empty((4, len(data.is_category))),
            directions=data.directions,
        )
        self.sides = np.empty(n_rows, np.uint8)
        self.scratch = np.empty(n_rows, np.uint64)
        self.pending = np.empty((MAX_PENDING, 4), np.int64)
        self.sampler = data.sampler and data.sampler._replace(order=data.sampler.order.copy())
        n_slots = data.max_categories + 1  # one more for the missing values
        sums = np.empty((n_slots, data.width), sums_dtype)
        self.groups = make_category_groups(data.is_category, sums, np.empty(n_slots, np.int64))


def _make_median_targets(
    y: Floats, weights: Floats | None, scoring: criteria.Scoring
) -> MedianTargets:
    return MedianTargets(
        y,
        weights,
        scoring,
        y_keys=np.unique(y, return_inverse=True)[1],
        position=np.empty(len(y), np.int32),
        ranked=np.empty(len(y), np.uint64),
        residuals=np.empty(len(y)),
        signs=np.empty(len(y)),
        scratch=np.empty(len(y), np.uint64),
        offsets=np.empty(4 * len(y), np.uint32),
    )


def make_scoring(
    criterion: str, xlogx: Floats, adjustment: Adjustment | None, weight_unit: float
) -> criteria.Scoring:
    objective = get_objective(criterion)
    # Without a kernel, that of the task's default objective still counts the rows into the nodes.
    kernel_objective = objective if has_kernel(objective) else get_default_objective(objective.task)
    code = KERNEL_CODES[type(kernel_objective)]
    scoring = criteria.Scoring(code, xlogx, by_ratio=criterion == "gain_ratio")
    if adjustment is None:
        return scoring
    row_weight = adjustment.row_weight / weight_unit
    return scoring._replace(
        row_weight=row_weight, n_values=adjustment.n_values, priors=adjustment.priors
    )


def make_limits(settings: StoppingParams, n_rows: int, weight: float, cost_unit: float) -> Limits:
    """The stopping rules for a tree on this many rows, of this total weight."""
    min_gain = float(settings.min_impurity_decrease) * weight / cost_unit / cost_unit
    return Limits(
        max_depth=n_rows if settings.max_depth is None else int(min(settings.max_depth, n_rows)),
        min_rows_to_split=max(resolve_row_count(settings.min_samples_split, n_rows), 2),
        min_rows_in_leaf=resolve_row_count(settings.min_samples_leaf, n_rows),
        min_weight_in_leaf=float(settings.min_weight_fraction_leaf) * weight,
        min_impurity=float(settings.min_impurity) / cost_unit / cost_unit,
        max_purity=float(settings.max_purity),
        min_gain=min_gain * (1 - MIN_GAIN_TOLERANCE) if min_gain else -math.inf,
    )


def find_power_of_two_scale(values: Floats) -> float:
    """The largest power of two that is at most the values' greatest size."""
    return math.ldexp(0.5, math.frexp(max(values.max(), -values.min()))[1])
