"""The model: flat, read-only arrays with one slot per node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.objectives import get_objective
from gaintree.objectives.base import Objective
from gaintree.schema import Schema
from gaintree.tree._walks import compute_depths, compute_preorder, flag_descendants, sum_upward
from gaintree.tree.node import Node
from gaintree.tree.survival import SurvivalCurve

MIN_BALANCED_FRACTION = 1 / 3  # two classes are unbalanced if one has fewer of the rows
SMOOTHING_WITHOUT_TEACHER = 16.0
COST_TOLERANCE = 1e-12
BLEND_TOLERANCE = 1e-6  # C4.5 lets a later class win only by more than this


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Tree:
    """A decision tree. Nodes are numbered level by level from the root, 0.

    That order keeps a node's children next to each other and after their parent, so `n_children`
    alone gives the shape, which cannot have a cycle. A leaf's number is its node's number.

    `rows`, `weights` and `value` have a column per class, or a single column for regression.
    """

    schema: Schema
    criterion: str  # a key of `OBJECTIVES`
    blends: bool = False  # a missing value goes down every branch, by `branch_share`, as in C4.5
    smoothing: float = 0.0  # the weight, in rows, of the parent in each node's `value`
    is_distilled: bool = False  # `smoothing` is toward a teacher's output, not the parent
    edited_nodes: frozenset[int] = frozenset()  # the nodes whose splits a person chose

    n_children: Ints
    test: Ints  # a `Test`
    feature: Ints  # -1 at a leaf
    threshold: Floats
    threshold_remainder: Ints  # what a float drops from a whole-number threshold beyond 2**53
    missing_branch: Ints
    unseen_branch: Ints
    route_start: Ints  # node i owns the slice [route_start[i], route_start[i + 1]) of the next two
    route_code: Ints  # ascending within a node
    route_branch: Ints
    stop: Ints  # a `Stop`

    rows: Floats  # real training rows; fractional where C4.5 blends missing values
    weights: Floats  # the same rows, with sample and class weights
    mean: Floats  # regression: the weighted mean of the rows' targets
    target_std: Floats  # regression: their standard deviation, finite where a variance is not
    center: Floats  # what minimizes the loss, unless `objective.predicts_mean`
    loss: Floats  # the impurity, if `objective.stores_loss`
    value: Floats  # what the node predicts: class probabilities, or a number
    # With sample weights: the effective sample size, in rows or in units of exposure.
    effective_size: Floats | None = None
    frequency: Floats | None = None  # with frequency weights: their sum
    curves: Mapping[int, SurvivalCurve] | None = None  # by leaf, in a survival tree

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.setflags(write=False)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"<Tree: {self.n_leaves:,} leaves, depth {self.max_depth}>"

    def __getitem__(self, node: int) -> Node:
        if not 0 <= node < self.n_nodes:
            raise IndexError(f"There is no node {node}: they run from 0 to {self.n_nodes - 1}.")
        return Node(self, int(node))

    @property
    def objective(self) -> Objective:
        return get_objective(self.criterion)

    @property
    def n_nodes(self) -> int:
        return len(self.n_children)

    @cached_property
    def is_leaf(self) -> Bools:
        return np.asarray(self.n_children == 0)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @cached_property
    def first_child(self) -> Ints:
        return np.cumsum(self.n_children, dtype=np.int32) - self.n_children + 1

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent; -1 for the root."""
        return np.concatenate(([-1], np.repeat(np.arange(self.n_nodes), self.n_children)))

    @cached_property
    def depth(self) -> Ints:
        return compute_depths(self.parent)

    @property
    def max_depth(self) -> int:
        return int(self.depth[-1])

    @cached_property
    def preorder(self) -> Ints:
        """The nodes as they are printed: each one, then its whole subtrees in branch order."""
        return compute_preorder(self.parent)

    @cached_property
    def features_used(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(np.bincount(self.feature + 1)[1:]).tolist())

    @cached_property
    def n_rows(self) -> Floats:
        return np.asarray(self.rows.sum(axis=1))

    @cached_property
    def weight(self) -> Floats:
        return np.asarray(self.weights.sum(axis=1))

    @cached_property
    def branch_fraction(self) -> Floats:
        """Each node's fraction of its parent's weight; 1 for the root.

        Siblings that no row reached, as after a refit, have equal fractions.
        """
        siblings = np.bincount(self.parent + 1, self.weight)[self.parent + 1]
        equal_fractions = 1 / np.append(1, self.n_children[self.parent[1:]])
        return np.asarray(np.divide(self.weight, siblings, out=equal_fractions, where=siblings > 0))

    @cached_property
    def impurity(self) -> Floats:
        """Each node's impurity under the objective, such as entropy in bits or variance."""
        return self.objective.compute_node_impurities(self)

    @property
    def cost_unit(self) -> float:
        """`cost` times the square of this is in the units of `impurity`."""
        return self.objective.get_cost_unit(self)

    @cached_property
    def cost(self) -> Floats:
        """Impurity times the node's fraction of all weight, scaled so that it cannot overflow."""
        impurity = self.objective.compute_node_impurities(self, self.cost_unit)
        return np.asarray(impurity * (self.weight / self.weight[0]))

    @cached_property
    def cost_decrease(self) -> Floats:
        """The `cost` that each node's split removes; 0 at a leaf."""
        decrease = self.cost - self.sum_by_parent(self.cost[1:])
        return np.where(self.is_leaf, 0, np.maximum(decrease, 0))

    @cached_property
    def importances(self) -> Floats:
        """Each feature's fraction of the total impurity decrease."""
        totals = np.bincount(self.feature + 1, self.cost_decrease, len(self.schema.columns) + 1)[1:]
        return totals / (totals.sum() or 1.0)

    @cached_property
    def label(self) -> Ints:
        """The index of the class that each node predicts."""
        return self.choose_classes(self.value)

    @cached_property
    def displayed_label(self) -> Ints:
        """`label`; where no leaf below a node predicts that, the label of its heaviest child."""
        labels, is_predicted = self.label.copy(), self.is_leaf.copy()
        leaves = np.flatnonzero(self.is_leaf)
        ancestors: Ints = leaves
        while len(leaves):  # a leaf stops climbing once another of its label has passed
            leaves, ancestors = leaves[ancestors > 0], self.parent[ancestors[ancestors > 0]]
            is_predicted[ancestors[labels[ancestors] == labels[leaves]]] = True
            keys = ancestors * self.schema.target.width + labels[leaves]
            distinct = np.unique(keys, return_index=True)[1]
            leaves, ancestors = leaves[distinct], ancestors[distinct]
        for node in np.flatnonzero(~is_predicted)[::-1].tolist():
            labels[node] = labels[max(self[node].children, key=lambda c: self.weight[c.id]).id]
        return labels

    @property
    def positive(self) -> int | None:
        """The positive class's index. None for numbers, or over two classes without `pos_label`."""
        target = self.schema.target
        if target.positive is None and target.width == 2:  # files before format 3 may lack it
            return target.choose_positive(self.rows[0])
        return target.positive

    @property
    def displayed_class(self) -> int | None:
        """The class whose rate every node prints: `positive`, or None for each node's own class.

        It is None for two balanced classes of which no parameter made one positive.
        """
        target, rows = self.schema.target, self.rows[0]
        is_default = target.positive is None or target.positive_is_default
        return (
            None
            if is_default and rows.min() >= MIN_BALANCED_FRACTION * rows.sum()
            else self.positive
        )

    @property
    def is_surrogate(self) -> bool:
        """Whether it predicts the output of a user's model instead of the targets."""
        return self.is_distilled and not self.smoothing

    @property
    def refit_smoothing(self) -> float:
        """The smoothing after an edit or a refit, when no teacher is available."""
        return SMOOTHING_WITHOUT_TEACHER if self.is_distilled else self.smoothing

    def with_threshold(self, threshold: float | None, positive: int | None) -> Tree:
        """Return the tree that predicts the class `positive` from this probability up."""
        target = replace(self.schema.target, threshold=threshold)
        if threshold is not None:
            target = replace(target, positive=positive, positive_is_default=False)
        return replace(self, schema=replace(self.schema, target=target))

    def choose_classes(self, probabilities: Floats) -> Ints:
        """Return each row's class: the positive one from any threshold up, or else the best."""
        target = self.schema.target
        classes = self._choose_best_classes(probabilities)
        if target.threshold is not None and target.positive is not None:
            classes[probabilities[:, target.positive] >= target.threshold] = target.positive
        return classes

    def _choose_best_classes(self, probabilities: Floats) -> Ints:
        """Return each row's most probable or least costly class; `tie_order` breaks ties."""
        target = self.schema.target
        order = np.array(target.competing_classes)
        if target.costs:
            expected = probabilities @ np.array(target.costs)[:, order]
            is_cheapest = expected <= expected.min(axis=1, keepdims=True) * (1 + COST_TOLERANCE)
            return np.asarray(order[is_cheapest.argmax(axis=1)])
        is_identity = np.array_equal(order, np.arange(target.width))
        ranked = probabilities if is_identity else probabilities[:, order]
        if self.blends:
            ranked = np.asarray(ranked >= ranked.max(axis=1, keepdims=True) - BLEND_TOLERANCE)
        return np.asarray(order[ranked.argmax(axis=1)])

    def sum_by_parent(self, values: Floats) -> Floats:
        """Return each node's sum over its children, given `values` for all but the root."""
        return np.bincount(self.parent[1:], values, self.n_nodes).astype(np.float64, copy=False)

    def sum_subtrees(self, values: Array) -> Floats:
        """Return each node's value (a number or a row) plus those of its descendants."""
        totals = np.array(values, dtype=np.float64, order="C")
        sum_upward(self.parent, totals.reshape(self.n_nodes, -1))
        return totals

    def find_descendants(self, node_mask: Bools) -> Bools:
        """Return the mask of the nodes that have an ancestor in `node_mask`."""
        return flag_descendants(self.parent, node_mask)

    def walk(self) -> Iterator[Node]:
        """Iterate over the nodes in preorder, as they are printed.

        Returns
        -------
        iterator of Node
            Each node, before its subtrees.
        """
        return (Node(self, node) for node in self.preorder.tolist())
