"""The smallest change to a row that reaches another decision, found by searching every leaf.

A leaf is one requirement per column. A row's distance from it is the number of requirements that
the row fails, and then the sum of the moves that would meet them, in training quantiles.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.errors import DataError, SettingError
from gaintree.explain.decision_paths import read_unseen_categories
from gaintree.explain.rules import iterate_merged_paths
from gaintree.learners.param_validation import is_real
from gaintree.model import Model
from gaintree.model.profiles import Profile, get_distribution, infer_step
from gaintree.schema import UNSEEN, Column, Kind
from gaintree.table import Rows, Values, conform_rows
from gaintree.tree import Tree
from gaintree.tree.conditions import (
    Bound,
    CategoryCondition,
    Condition,
    RangeCondition,
    format_value,
)
from gaintree.tree.predict import EXACT_IN_FLOAT, apply, predict_values

FULL_MOVE = 1.0  # to another unordered category, or from a missing value to a known one
CELLS_PER_BATCH = 2**23  # rows times requirements
ANY_VALUE = "(any other value)"
NO_CHANGE = "No change is needed."
UNREACHABLE = "No change to the mutable columns reaches such a prediction."

type Number = int | float


@dataclass(frozen=True)
class Scale:
    """A column's training distribution, and the spacing of the values that it can take."""

    knots: Floats  # values, or category codes
    quantiles: Floats  # the fraction of the training rows at or below each knot
    step: float  # 0 if any float will do
    is_float32: bool

    def to_quantiles(self, values: Array | Number) -> Floats:
        return np.asarray(np.interp(values, self.knots, self.quantiles))


class Requirement(NamedTuple):
    """A leaf's condition on one column, and the values that meet it. None: there is no such one."""

    feature: int
    condition: Condition
    lowest: Number | None = None  # for a row whose value is too low
    highest: Number | None = None  # for a row whose value is too high
    typical: Number | None = None  # for any other row that fails it


class LeafRequirements(NamedTuple):
    """Every leaf's requirements, largest leaf first, which is the order in which ties are won."""

    requirements: list[Requirement]
    indices_by_leaf: dict[int, list[int]]
    scales: dict[int, Scale]


def list_requirements(model: Model, rows: Rows) -> LeafRequirements:
    """Describe the leaves. `rows` give the precision of a column that has no profile."""
    tree = model.tree
    profiles = {profile.column: profile for profile in model.profiles}
    scales = {j: _make_scale(tree, j, profiles.get(j), rows.column(j)) for j in tree.features_used}
    index_by_key: dict[object, int] = {}
    requirements: list[Requirement] = []
    indices_by_leaf = {}
    for leaf, path in iterate_merged_paths(tree, tree.is_leaf):
        for feature, (condition, _) in path.items():
            if id(condition) not in index_by_key:
                index_by_key[id(condition)] = len(requirements)
                requirements.append(_make_requirement(feature, condition, scales[feature]))
        indices_by_leaf[leaf] = [index_by_key[id(condition)] for condition, _ in path.values()]
    by_size = sorted(indices_by_leaf, key=lambda leaf: -tree.n_rows[leaf])
    return LeafRequirements(requirements, {leaf: indices_by_leaf[leaf] for leaf in by_size}, scales)


def find_counterfactuals(
    model: Model, X: Any, target: Any = None, immutable: Iterable[str | int] = ()
) -> pl.DataFrame:
    """Return a row for each change. The estimators' `find_counterfactuals` documents them."""
    check_polars_usable()
    tree = model.tree
    try:
        names = [immutable] if isinstance(immutable, str) else immutable
        fixed_features = set(map(tree.schema.find_position, names))
    except DataError as error:
        raise SettingError(f"immutable: {error}") from None
    rows = conform_rows(X, tree.schema, tree.features_used)
    values = predict_values(tree, rows)
    is_regression = tree.schema.target.is_regression
    outputs = values[:, 0] if is_regression else tree.choose_classes(values)
    is_goal = _make_goal_test(tree, target)
    search = list_requirements(model, rows)

    leaves = np.where(is_goal(outputs, outputs), apply(tree, rows), -1)
    pending = np.flatnonzero(leaves < 0)
    batch_size = max(CELLS_PER_BATCH // (len(search.requirements) or 1), 256)
    changes = []
    for start in range(0, len(pending), batch_size):
        batch = pending[start : start + batch_size]
        batch_rows = rows.take(batch)
        distances = _compute_distances(search, batch_rows, fixed_features)
        leaves[batch] = _find_nearest_leaves(tree, search, distances, outputs[batch], is_goal)
        for leaf in np.unique(leaves[batch]).tolist():
            arrivals = np.flatnonzero(leaves[batch] == leaf)
            for index in search.indices_by_leaf.get(leaf, ()):
                changed = batch[arrivals[distances[index, arrivals] > 0]]
                changes.append((search.requirements[index], changed))
    return _build_frame(tree, X, rows, leaves, changes)


def _make_goal_test(tree: Tree, target: Any) -> Callable[[Array, Array], Bools]:
    """Return the test of whether a new output, given each row's present one, is the goal."""
    if not tree.schema.target.is_regression:
        if target is None:
            return lambda new, present: np.asarray(new != present)
        index = tree.schema.target.find_class(target, "target")
        return lambda new, present: np.broadcast_to(new == index, present.shape)
    if is_real(target):
        return lambda new, present: np.where(present < target, new >= target, new <= target)
    is_pair = isinstance(target, tuple | list) and len(target) == 2
    if not (is_pair and all(end is None or is_real(end) for end in target)):
        raise SettingError(
            "For a number, target (--to) must be the value to reach, or in Python a pair "
            f"(low, high) in which an end may be None, not {target!r}."
        )
    low = -math.inf if target[0] is None else target[0]
    high = math.inf if target[1] is None else target[1]
    return lambda new, present: np.broadcast_to((new >= low) & (new <= high), present.shape)


def _compute_distances(search: LeafRequirements, rows: Rows, fixed_features: set[int]) -> Floats:
    """Return each row's distance from each requirement. One more column outweighs any moves."""
    column_cost = FULL_MOVE * len(search.scales) + 1
    columns = {feature: _widen(rows.column(feature)) for feature in search.scales}
    quantiles = {j: search.scales[j].to_quantiles(values.data) for j, values in columns.items()}
    distances = np.zeros((len(search.requirements), rows.n_rows))
    for distance, requirement in zip(distances, search.requirements, strict=True):
        feature, values = requirement.feature, columns[requirement.feature]
        failing = np.flatnonzero(~_test_condition(requirement.condition, values))
        if requirement.typical is None or feature in fixed_features:
            distance[failing] = math.inf
            continue
        moves = np.full(len(failing), FULL_MOVE)
        for end, is_beyond in _find_sides(requirement, values.take(failing)):
            end_quantile = search.scales[feature].to_quantiles(float(end))
            moves[is_beyond] = np.abs(quantiles[feature][failing[is_beyond]] - end_quantile)
        distance[failing] = column_cost + moves
    return distances


def _find_nearest_leaves(
    tree: Tree,
    search: LeafRequirements,
    distances: Floats,
    outputs: Array,
    is_goal: Callable[[Array, Array], Bools],
) -> Ints:
    """Return each row's nearest leaf with a goal output, or -1."""
    node_outputs = tree.value[:, 0] if tree.schema.target.is_regression else tree.label
    nearest, least = np.full(len(outputs), -1), np.full(len(outputs), math.inf)
    for leaf, indices in search.indices_by_leaf.items():
        is_candidate = is_goal(node_outputs[leaf], outputs)
        if is_candidate.any():
            distance = distances[indices].sum(axis=0)
            is_nearer = is_candidate & (distance < least)
            nearest[is_nearer], least[is_nearer] = leaf, distance[is_nearer]
    return nearest


def _widen(values: Values) -> Values:
    """NumPy would compare float32 values with a threshold in float32."""
    return Values(values.data.astype(np.float64)) if values.data.dtype.kind == "f" else values


def _test_condition(condition: Condition, values: Values) -> Bools:
    data = values.data
    is_met = np.full(len(data), isinstance(condition, RangeCondition))
    if isinstance(condition, CategoryCondition):
        is_listed = np.zeros(len(condition.column.categories) - UNSEEN, bool)
        is_listed[list(condition.codes)] = True
        is_met = is_listed[data] != condition.negated
    elif isinstance(condition, RangeCondition):
        if low := condition.low:
            is_met &= data >= low.value if low.inclusive else data > low.value
        if high := condition.high:
            is_met &= data <= high.value if high.inclusive else data < high.value
    is_met[values.is_missing()] = condition.missing
    return is_met


def _find_sides(requirement: Requirement, values: Values) -> list[tuple[Number, Bools]]:
    """Return each end of the requirement, with the mask of the values that lie beyond it."""
    is_known = ~values.is_missing()
    if requirement.condition.column.is_category:
        is_known &= values.data != UNSEEN
    ends = (requirement.lowest, np.less), (requirement.highest, np.greater)
    return [(end, is_known & compare(values.data, end)) for end, compare in ends if end is not None]


def _make_scale(tree: Tree, feature: int, profile: Profile | None, values: Values) -> Scale:
    column = tree.schema.columns[feature]
    step = profile.step if profile else None
    if step is None and not column.is_category:  # formats 1 and 2, and Dask, record none
        step = infer_step(column, np.unique(values.data[~values.is_missing()]))
    if column.is_category or (profile and any(profile.rows[:-1])):
        knots, quantiles = get_distribution(column, profile)
    else:
        knots = np.unique(tree.threshold[tree.feature == feature])
        quantiles = np.arange(1, len(knots) + 1) / (len(knots) + 1)
    return Scale(knots, quantiles, step or 0.0, values.data.dtype == np.float32)


def _make_requirement(feature: int, condition: Condition, scale: Scale) -> Requirement:
    """A value is never made missing, so a condition that only a missing value meets has none."""
    column = condition.column
    if isinstance(condition, RangeCondition) and not column.is_category:
        return _make_range_requirement(feature, condition, scale)
    if isinstance(condition, RangeCondition):  # any known category
        condition_codes, is_open = set(range(len(column.categories))), True
    elif isinstance(condition, CategoryCondition):
        is_open = condition.negated
        others = set(range(len(column.categories))) - condition.codes
        condition_codes = others if is_open else set(condition.codes)
    else:
        return Requirement(feature, condition)
    codes = sorted(condition_codes)
    if not codes:
        is_closed = column.is_boolean or column.ordered or not is_open
        return Requirement(feature, condition, typical=None if is_closed else UNSEEN)
    commonest = codes[int(np.diff(scale.quantiles, prepend=0)[codes].argmax())]
    if column.ordered:
        return Requirement(feature, condition, codes[0], codes[-1], commonest)
    return Requirement(feature, condition, typical=commonest)


def _make_range_requirement(feature: int, condition: RangeCondition, scale: Scale) -> Requirement:
    is_float = condition.column.kind is Kind.FLOAT
    low, high = condition.low, condition.high
    median = Bound(float(np.interp(0.5, scale.quantiles, scale.knots)), inclusive=True)
    # A range that is narrower than the column's step may still hold a finer value.
    for step in (scale.step, 0.0) if is_float else (int(scale.step) or 1, 1):
        lowest = _find_nearest_value(low, 1, step, scale.is_float32) if low else None
        highest = _find_nearest_value(high, -1, step, scale.is_float32) if high else None
        if lowest is None or highest is None or lowest <= highest:
            typical = _find_nearest_value(median, 1, step, scale.is_float32)
            typical = typical if lowest is None else max(typical, lowest)
            typical = typical if highest is None else min(typical, highest)
            return Requirement(feature, condition, lowest, highest, typical)
    return Requirement(feature, condition)


def _find_nearest_value(bound: Bound, direction: int, step: Number, is_float32: bool) -> Number:
    """Return the multiple of `step` that is nearest to `bound`, above it (1) or below it (-1)."""
    float_type = np.float32 if is_float32 else np.float64

    def is_inside(value: Number) -> bool:
        if value == bound.value:
            return bound.inclusive
        return direction * value > direction * bound.value

    if step and math.isfinite(bound.value):
        spacing = Fraction(str(step))
        count = round(Fraction(bound.value) / spacing)
        for multiple in ((count + direction * offset) * spacing for offset in range(2)):
            value = int(multiple) if isinstance(step, int) else float(multiple)
            if is_inside(value) and (not is_float32 or is_inside(float(float_type(value)))):
                return value
    nearest = float_type(bound.value)
    if not is_inside(float(nearest)):
        nearest = np.nextafter(nearest, float_type(direction * math.inf))
    return float(nearest)


def _build_frame(
    tree: Tree, X: Any, rows: Rows, leaves: Ints, changes: list[tuple[Requirement, Ints]]
) -> pl.DataFrame:
    columns = [tree.schema.columns[feature] for feature in tree.features_used]
    is_numeric = all(column.is_number for column in columns) and bool(
        (np.abs(tree.threshold) < EXACT_IN_FLOAT).all()
    )
    dtype = pl.Float64 if is_numeric else pl.String
    schema = {"row": pl.Int64, "feature": pl.String, "value": dtype, "new_value": dtype}
    frames = [pl.DataFrame(schema=schema)]
    for feature, column in zip(tree.features_used, columns, strict=True):
        feature_changes = [change for change in changes if change[0].feature == feature]
        if not feature_changes:
            continue
        values, row_indices = rows.column(feature), np.concatenate([c[1] for c in feature_changes])
        new_values = np.concatenate(
            [_choose_new_values(needed, _widen(values.take(r))) for needed, r in feature_changes]
        )
        present = values.take(row_indices)
        old_values = present.data.astype(object)
        if present.data.dtype == np.float32:
            old_values = present.data.astype(str).astype(np.float64).astype(object)
        old_values[present.is_missing()] = None
        old_cells = _format_cells(column, old_values, dtype)
        if column.is_category and len(unseen := np.flatnonzero(present.data == UNSEEN)):
            categories = read_unseen_categories(tree, feature, X, row_indices[unseen])
            old_cells.scatter(unseen, list(map(str, categories)))
        cells = row_indices, column.name, old_cells, _format_cells(column, new_values, dtype)
        frames.append(pl.DataFrame(dict(zip(schema, cells, strict=True))))

    target, leaf_column = tree.schema.target, pl.Series(leaves).replace(-1, None)
    predictions = (
        pl.Series(tree.value[:, 0])
        if target.is_regression
        else pl.Series(target.classes).gather(tree.label)
    )
    note = (
        pl.when(pl.col("leaf").is_null())
        .then(pl.lit(UNREACHABLE))
        .when(pl.col("feature").is_null())
        .then(pl.lit(NO_CHANGE))
    )
    return (
        pl.DataFrame({"row": np.arange(rows.n_rows), "leaf": leaf_column})
        .join(pl.concat(frames), "row", "left", maintain_order="left_right")
        .with_columns(prediction=pl.lit(predictions).gather(pl.col("leaf")), note=note)
    )


def _choose_new_values(requirement: Requirement, values: Values) -> Array:
    new_values = np.full(len(values.data), requirement.typical, object)
    for end, is_beyond in _find_sides(requirement, values):
        new_values[is_beyond] = end
    return new_values


def _format_cells(column: Column, values: Array, dtype: type[pl.DataType]) -> pl.Series:
    cells = values.tolist()
    if dtype is pl.Float64:
        return pl.Series(cells, dtype=dtype, strict=False)
    texts = {value: format_cell(column, value) for value in set(cells) - {None}}
    return pl.Series(list(map(texts.get, cells)), dtype=dtype)


def format_cell(column: Column, value: Number) -> str:
    """Format a stored value as a table would hold it."""
    if not column.is_category:
        return str(value).removesuffix(".0") if column.is_number else format_value(column, value)
    if value == UNSEEN:
        return ANY_VALUE
    category = column.categories[int(value)]
    return str(category).lower() if column.is_boolean else str(category)
