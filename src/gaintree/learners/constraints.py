"""Writing the positive class, costs, constraints and steps into a table's schema."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, cast

import numpy as np

from gaintree._util.typing import Floats
from gaintree.errors import DataError, SettingError
from gaintree.learners.param_validation import is_real
from gaintree.learners.params import CommonParams
from gaintree.schema import UNSEEN, Column, Kind, Schema, Target, WeightKind, find_column
from gaintree.table import Table, Values
from gaintree.tree.thresholds import compute_multiples

MAX_STEPS = 2.0**40  # from zero; further out, a float could not tell one multiple from the next


def apply_constraints(schema: Schema, params: CommonParams, class_totals: Floats) -> Schema:
    """Return the schema with the costs, positive class, directions and steps of `params`.

    A fitted model's schema keeps its positive class and its monotonic directions.
    """
    target = replace(schema.target, weight_kind=cast(WeightKind, params.weight_kind))
    columns = list(schema.columns)
    if params.costs:
        target = replace(target, costs=_build_cost_matrix(params.costs, target))
    target = _with_positive_class(target, params.pos_label, class_totals)
    if not any(column.monotonic for column in columns):
        is_by_name = isinstance(params.monotonic_cst, Mapping)
        is_reversed = is_by_name and target.positive == 0
        for feature, direction in _enumerate_by_column(
            params.monotonic_cst, schema, "monotonic_cst"
        ):
            columns[feature] = _with_direction(columns[feature], direction, target, is_reversed)
        if is_by_name and any(column.monotonic for column in columns):
            _check_direction_class(target)
            target = replace(target, positive_is_default=False)
    if params.round_to != "auto":
        for feature, step in _enumerate_by_column(params.round_to, schema, "round_to"):
            columns[feature] = _with_step(columns[feature], step)
    return replace(schema, target=target, columns=tuple(columns))


def sum_class_weights(table: Table) -> Floats:
    """The total weight of each class; empty for regression."""
    if table.schema.target.is_regression:
        return np.zeros(0)
    totals = np.bincount(table.y - UNSEEN, table.weights, table.schema.target.width - UNSEEN)
    return totals[-UNSEEN:].astype(np.float64)


def round_down_columns(table: Table) -> Table:
    """Round each value down to a multiple of its column's step.

    A tree grown on the result can split only at multiples, and takes the best of them.
    """
    if not any(column.step for column in table.schema.columns):
        return table
    data = dict(table.columns) or {
        feature: table.column(feature) for feature in range(len(table.schema.columns))
    }
    for feature, column in enumerate(table.schema.columns):
        if column.step and feature in data:
            values = data[feature].data.astype(np.float64)
            counts = np.floor(values / column.step)
            if np.abs(counts[np.isfinite(values)]).max(initial=0) > MAX_STEPS:
                raise SettingError(f"round_to: the step of {column.name!r} is too small for it.")
            counts += values >= compute_multiples(
                counts + 1, column.step
            )  # the division may have rounded
            counts -= values < compute_multiples(counts, column.step)
            data[feature] = Values(
                np.where(data[feature].is_missing(), np.nan, compute_multiples(counts, column.step))
            )
    return replace(table, columns=data, matrix=None)


def _with_positive_class(target: Target, pos_label: Any, class_totals: Floats) -> Target:
    """`pos_label`; else, of two classes, the costlier to miss, or `Target.choose_positive`."""
    if pos_label is not None:
        positive = target.find_class(pos_label, "pos_label")
        return replace(target, positive=positive, positive_is_default=False)
    if target.width != 2:
        return target
    if target.costs and target.costs[0][1] != target.costs[1][0]:
        positive = int(target.costs[1][0] > target.costs[0][1])
        return replace(target, positive=positive, positive_is_default=False)
    if target.positive is not None or not class_totals.any():
        return target
    return replace(target, positive=target.choose_positive(class_totals), positive_is_default=True)


def _check_direction_class(target: Target) -> None:
    """Which class is rarer depends on the sample, so it cannot give a constraint its direction."""
    if target.positive_is_default and target.true_class is None:
        first, second = target.classes
        raise SettingError(
            f"Is the monotonic direction that of {first} or of {second}? Name the class with "
            "pos_label (--positive)."
        )


def _build_cost_matrix(costs: Mapping[Any, Any], target: Target) -> tuple[tuple[float, ...], ...]:
    """A class's cost is that of missing it, whatever is predicted. A pair's takes precedence."""
    matrix = 1 - np.eye(target.width)
    for key, cost in sorted(costs.items(), key=lambda item: isinstance(item[0], tuple)):
        if not (is_real(cost) and 0 <= cost < np.inf):
            raise SettingError(f"costs must be numbers from 0 up, not {cost!r} for {key!r}.")
        if isinstance(key, tuple) and len(key) == 2:
            matrix[tuple(target.find_class(label, "costs") for label in key)] = cost
        else:
            actual = target.find_class(key, "costs")
            matrix[actual] = np.where(np.arange(target.width) == actual, 0, cost)
    return tuple(map(tuple, matrix.tolist()))


def _enumerate_by_column(setting: Any, schema: Schema, parameter: str) -> Iterable[tuple[int, Any]]:
    if setting is None:
        return []
    if not isinstance(setting, Mapping):
        if len(setting) != len(schema.columns):
            raise SettingError(
                f"{parameter} has {len(setting)} values for {len(schema.columns)} columns."
            )
        return enumerate(setting)
    try:
        return [(find_column(name, schema.names), value) for name, value in setting.items()]
    except DataError as error:
        raise SettingError(f"{parameter}: {error}") from None


def _with_direction(column: Column, direction: Any, target: Target, is_reversed: bool) -> Column:
    if not (is_real(direction) and direction in (-1, 0, 1)):
        raise SettingError(
            f"monotonic_cst must hold 1, -1 or 0, not {direction!r} for {column.name!r}."
        )
    if not direction:
        return column
    if target.width > 2:
        raise SettingError(f"monotonic_cst is for a number or two classes, not {target.width}.")
    if column.is_unordered and not column.is_boolean:
        raise SettingError(
            f"monotonic_cst names {column.name!r}, whose categories have no order. Declare one "
            "with ordered_features (--ordered), or leave the constraint out."
        )
    monotonic = -int(direction) if is_reversed else int(direction)
    return replace(column, monotonic=monotonic, ordered=column.is_category)


def _with_step(column: Column, step: Any) -> Column:
    if not column.is_number:
        raise SettingError(f"round_to names {column.name!r}, which does not hold numbers.")
    if not (is_real(step) and 1e-15 <= step <= 1e15):
        raise SettingError(f"round_to must give {column.name!r} a step above 0, not {step!r}.")
    is_integer = column.kind is Kind.INTEGER  # then the step's least whole multiple is as good
    return replace(column, step=float(Fraction(str(step)).numerator if is_integer else step))
