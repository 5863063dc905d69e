"""The scores of a survival tree: Harrell's concordance and the integrated Brier score."""

import math

import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.evaluate.metrics import Estimate, estimate_mean
from gaintree.table import Table
from gaintree.tree import Tree
from gaintree.tree.predict import apply
from gaintree.tree.survival import SurvivalCurve

N_BRIER_TIMES = 50
BRIER_QUANTILES = 0.1, 0.9  # of the durations; outside them, few rows carry large weights


def estimate_survival_metrics(tree: Tree, table: Table) -> dict[str, Estimate]:
    """Also return, as `baseline_brier`, the score of one curve for all of these rows."""
    assert table.durations is not None
    assert tree.curves is not None
    durations, events, weights = table.durations, table.y > 0, table.sample_weights
    leaves = apply(tree, table)
    first, last = np.quantile(durations, BRIER_QUANTILES).tolist()
    times = np.linspace(first, last, N_BRIER_TIMES)
    by_leaf = np.zeros((tree.n_nodes, N_BRIER_TIMES))
    for leaf in np.unique(leaves).tolist():
        by_leaf[leaf] = tree.curves[leaf].evaluate(times)
    overall = SurvivalCurve.estimate(durations, events, weights).evaluate(times)
    return {
        "concordance": estimate_concordance(durations, events, tree.value[leaves, 0], weights),
        "integrated_brier": _estimate_brier(table, times, by_leaf, leaves),
        "baseline_brier": _estimate_brier(table, times, overall[None], np.zeros_like(leaves)),
    }


def estimate_concordance(
    durations: Floats, events: Bools, risks: Floats, weights: Floats
) -> Estimate:
    """Estimate the share of comparable pairs in which the earlier event has the higher risk.

    Equal risks count half. An event is earlier than a censoring at the same time.
    """
    orders = 2 * np.unique(durations, return_inverse=True)[1] + ~events
    ranks = np.unique(risks, return_inverse=True)[1]
    as_earlier = events * _count_later_rows(orders, ranks, weights)
    as_later = _count_later_rows(orders.max() - orders, ranks.max() - ranks, weights * events)
    concordant, comparable = as_earlier + as_later
    if not (total := weights @ comparable):
        return Estimate(math.nan, np.zeros(len(weights)))
    value = float(weights @ concordant / total)
    return Estimate(value, (concordant - value * comparable) * 2 * weights.sum() / total)


def _count_later_rows(orders: Ints, ranks: Ints, weights: Floats) -> Floats:
    """Return for each row the weight of the later rows of lower rank, and of all later rows."""
    n_orders = int(orders.max()) + 1

    def sum_later_in_group(groups: Ints, counted_weights: Floats) -> Floats:
        keys = groups * n_orders + orders
        by_key = np.argsort(keys)
        totals = np.append(0, np.cumsum(counted_weights[by_key]))
        group_ends = np.searchsorted(keys[by_key], (groups + 1) * n_orders)
        return np.asarray(totals[group_ends] - totals[np.searchsorted(keys[by_key], keys, "right")])

    # A lower rank first differs in a bit that is set only in the higher one.
    lower = sum_later_in_group(ranks, weights) / 2
    for bit in range(int(ranks.max()).bit_length()):
        is_set = (ranks >> bit) & 1
        lower += is_set * sum_later_in_group(ranks >> (bit + 1), weights * (1 - is_set))
    return np.stack([lower, sum_later_in_group(np.zeros_like(ranks), weights)])


def _estimate_brier(table: Table, times: Floats, curves: Floats, indices: Ints) -> Estimate:
    """Average Graf's Brier score over `times`, weighting by the inverse chance of no censoring."""
    assert table.durations is not None
    durations, events, weights = table.durations, table.y > 0, table.sample_weights
    uncensored = SurvivalCurve.estimate(durations, ~events, weights)
    event_weights = events / uncensored.evaluate(durations, just_before=True)
    losses = np.zeros(table.n_rows)
    for time, survival, chance in zip(times, curves.T, uncensored.evaluate(times), strict=True):
        if_alive = (1 - survival[indices]) ** 2 / (chance or 1)
        losses += np.where(durations > time, if_alive, survival[indices] ** 2 * event_weights)
    return estimate_mean(losses / len(times), weights)
