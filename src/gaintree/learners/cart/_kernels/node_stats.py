"""The statistics of a node's rows: their sums, their cost, and whether they are pure."""

import numpy as np

from gaintree._jit.decorators import dispatch_by_type, inlined
from gaintree._util.typing import Array
from gaintree.learners.cart._kernels.medians import summarize_medians
from gaintree.learners.cart._kernels.state import (
    BinaryTargets,
    MedianTargets,
    MulticlassTargets,
    RegressionTargets,
    Targets,
    compute_residual,
    get_weight,
)
from gaintree.splitting.criteria import (
    POISSON,
    TIE,
    NodeStats,
    clear_sums,
    compute_class_cost,
    compute_class_term,
    compute_half_deviance,
    make_class_stats,
    make_regression_stats,
)
from gaintree.splitting.entries import get_label_bit, get_row


@inlined
def _add_binary_rows(targets: BinaryTargets, node: NodeStats, rows: Array, sums: Array) -> None:
    zeros, ones = sums[0], sums[1]
    for i in range(len(rows)):
        weight, bit = get_weight(targets.weights, rows[i]), np.int64(get_label_bit(rows[i]))
        zeros += weight * (1 - bit)
        ones += weight * bit
    sums[0], sums[1] = zeros, ones


@inlined
def _add_multiclass_rows(
    targets: MulticlassTargets, node: NodeStats, rows: Array, sums: Array
) -> None:
    for i in range(len(rows)):
        sums[np.uint32(targets.y[get_row(rows[i])])] += get_weight(targets.weights, rows[i])


@inlined
def _add_regression_rows(
    targets: RegressionTargets, node: NodeStats, rows: Array, sums: Array
) -> None:
    for i in range(len(rows)):
        weight = get_weight(targets.weights, rows[i])
        sums[0] += weight
        sums[1] += weight * compute_residual(targets, node, rows[i])


# Adds some rows to `sums`.
add_rows = dispatch_by_type(
    {
        BinaryTargets: _add_binary_rows,
        MulticlassTargets: _add_multiclass_rows,
        RegressionTargets: _add_regression_rows,
        MedianTargets: _add_regression_rows,
    }
)


@inlined
def _summarize_classes(
    targets: MulticlassTargets, rows: Array, start: int, totals: Array
) -> NodeStats:
    clear_sums(totals)
    add_rows(targets, make_class_stats(0.0, 0.0, 0.0, 0.0), rows, totals)
    weight = terms = largest = 0.0
    for k in range(len(totals)):
        weight += totals[k]
        terms += compute_class_term(targets.scoring, totals[k])
        largest = max(largest, float(totals[k]))
    cost = compute_class_cost(targets.scoring, weight, terms)
    return make_class_stats(weight, cost, TIE * weight, largest / weight)


@inlined
def summarize_regression(targets: RegressionTargets, rows: Array, totals: Array) -> NodeStats:
    first = targets.y[get_row(rows[0])]
    weight = offset = max_distance = 0.0
    for i in range(len(rows)):
        distance = targets.y[get_row(rows[i])] - first
        weight += get_weight(targets.weights, rows[i])
        offset += get_weight(targets.weights, rows[i]) * distance
        max_distance = max(max_distance, abs(distance))
    centre, scale = first + offset / weight, 1 / max(max_distance, 1e-300)
    drift = squares = 0.0  # the drift is what rounding the mean lost
    for i in range(len(rows)):
        distance = (targets.y[get_row(rows[i])] - centre) * scale
        drift += get_weight(targets.weights, rows[i]) * distance
        squares += get_weight(targets.weights, rows[i]) * distance * distance
    cost = squares - drift * drift / weight
    totals[0], totals[1] = weight, 0.0
    drift = drift / weight / scale
    return make_regression_stats(weight, cost, centre, drift, scale)


@inlined
def _summarize_by_criterion(
    targets: RegressionTargets, rows: Array, start: int, totals: Array
) -> NodeStats:
    squared = summarize_regression(targets, rows, totals)
    if targets.scoring.criterion != POISSON:
        return squared
    # Residuals are y / mean - 1, so the deviance is in units of the mean.
    scale, cost, largest = 1 / max(squared.centre, 1e-300), 0.0, 1.0
    for i in range(len(rows)):
        excess = (targets.y[get_row(rows[i])] - squared.centre - squared.drift) * scale
        cost += get_weight(targets.weights, rows[i]) * compute_half_deviance(excess, 1.0)
        largest = max(largest, excess)
    noise = squared.cost * (scale / squared.scale) ** 2 / 2
    weight, _, _, _, centre, drift = squared[:6]
    return NodeStats(
        weight, cost, TIE * cost, 0.0, centre, drift, np.sqrt(scale), scale, largest, noise
    )


# Gives the `NodeStats` of the rows from position `start`, and leaves their sums in `totals`.
summarize_rows = dispatch_by_type(
    {
        BinaryTargets: _summarize_classes,
        MulticlassTargets: _summarize_classes,
        RegressionTargets: _summarize_by_criterion,
        MedianTargets: summarize_medians,
    }
)


@inlined
def is_pure(targets: Targets, rows: Array) -> bool:
    """Decided from the rows themselves: a computed impurity can round to zero, or away from it."""
    first, same = targets.y[get_row(rows[0])], 1
    while same < len(rows) and targets.y[get_row(rows[same])] == first:
        same += 1
    return same == len(rows)
