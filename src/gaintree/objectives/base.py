"""The `Objective` and `Scorer` interfaces."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.schema import Task
from gaintree.table import Table

if TYPE_CHECKING:
    from gaintree.tree import Tree

GAIN_TOLERANCE = 1e-12  # relative to the impurity; a smaller difference is rounding error
SCORE_TOLERANCE = 1e-13  # the same for validation scores, which are fractions of 1


@dataclass(frozen=True)
class Objective(ABC):
    """A task and its loss, in NumPy: the impurity, the validation score and their labels."""

    name: str
    task: Task

    impurity_name: ClassVar[str]  # in the split explanation
    impurity_label: ClassVar[str]  # in charts
    criterion_label: ClassVar[str]  # completes "Splits were chosen by"
    metric: ClassVar[str]  # the name of the loss among an evaluation's metrics
    center_name: ClassVar[str] = "mean"
    is_in_bits: ClassVar[bool] = False  # whether the impurity is, so that gain ratio has a meaning
    predicts_mean: ClassVar[bool] = True  # otherwise nodes store and predict `Tree.center`
    stores_loss: ClassVar[bool] = False  # the impurity is `Tree.loss`: no other field gives it
    models_counts: ClassVar[bool] = False  # targets are event counts, and may have an exposure
    # These two apply under prune="auto".
    min_leaf_rows: ClassVar[int] = 0
    min_smoothing: ClassVar[float] = 0.0

    def validate_target(self, table: Table) -> None:  # noqa: B027
        """Raise `DataError` if the loss is not defined for a target of `table`."""

    def rescale_targets(self, y: Array) -> tuple[Array, float]:
        """Return targets whose sums cannot overflow, and a unit. Impurities are in its square."""
        return y, 1.0

    @abstractmethod
    def compute_group_impurities(self, groups: Ints, y: Array, weights: Floats) -> Floats:
        """Return the impurity within each of the groups 0, 1, ..."""

    def compute_impurity(self, y: Array, weights: Floats) -> float:
        return float(self.compute_group_impurities(np.zeros(len(y), int), y, weights)[0])

    def compute_prefix_impurities(self, y: Array, weights: Floats, sizes: Ints) -> Floats:
        """Return the impurity of the first `size` rows, for each size. Override it for speed."""
        return np.array([self.compute_impurity(y[:size], weights[:size]) for size in sizes])

    @abstractmethod
    def compute_node_impurities(self, tree: Tree, unit: float = 1.0) -> Floats:
        """Return each node's impurity, in the square of `unit`: 1 or `get_cost_unit(tree)`."""

    def get_cost_unit(self, tree: Tree) -> float:
        """Return a unit in whose square no impurity of `tree` overflows."""
        return 1.0

    @abstractmethod
    def make_scorer(self, table: Table, *, scores_probabilities: bool = False) -> Scorer:
        """Return the scorer by which pruning compares subtrees on rows of `table`."""


class Score(NamedTuple):
    """A subtree's score is that of the root alone plus the gains of the splits that it keeps."""

    root: float
    gains: Floats

    @classmethod
    def from_losses(cls, tree: Tree, weight: float, losses: Floats) -> Score:
        gains = np.where(tree.is_leaf, 0, losses - tree.sum_by_parent(losses[1:]))
        return cls(float(weight - losses[0]), gains)


class Scorer(ABC):
    """Scores trees on the rows of one table. Higher is better.

    Rows are first reduced to sufficient statistics per node, so that one pass serves any values
    that the nodes might predict.
    """

    metric: ClassVar[str]
    inlier_loss_fraction = 1.0  # of the root's loss; no leaf can remove the loss of outliers

    def __init__(self, table: Table) -> None:
        self.table = table
        self.weights = table.row_weights / table.row_weights.sum()

    @abstractmethod
    def accumulate_rows(self, tree: Tree, leaves: Ints, rows: Ints, weights: Floats) -> Floats:
        """Return the statistics of these rows of the table, given the leaf of each."""

    def get_training_sums(self, tree: Tree) -> Floats | None:
        """Return the statistics of all rows, if those that `tree` stores determine them."""
        return None

    @abstractmethod
    def score(self, tree: Tree, value: Floats, sums: Floats) -> Score:
        """Return the score if the nodes predict `value`."""


def compute_impurity_decrease(before: float, after: Array | float) -> Floats:
    """Return `before - after`, or 0 where the difference is rounding error."""
    gain = before - np.asarray(after)
    return np.where(gain > GAIN_TOLERANCE * before, gain, 0.0)


def divide_or_zero(numerators: Array, denominators: Array) -> Floats:
    """Return the quotients, with 0 / 0 taken as 0."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, 1))


def floor_power_of_two(value: float) -> float:
    """Return the highest power of two that is at most `value`. Division by it is exact."""
    return float(np.ldexp(0.5, np.frexp(value)[1]))
