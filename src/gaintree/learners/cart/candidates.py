"""Each column's best binary split at a node, found by the same search that grows the tree."""

from dataclasses import replace

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.cart._kernels.state import MedianTargets
from gaintree.learners.cart.generic_splitter import GenericSplitter
from gaintree.learners.cart.sorted_splitter import SortedSplitter, find_best_split_info
from gaintree.learners.cart.splitter import NodeSummary, RowSplit
from gaintree.learners.cart.training_data import TrainingData, has_kernel
from gaintree.splitting.candidates import Candidate, SplitCandidates, make_split
from gaintree.splitting.criteria import NodeStats
from gaintree.splitting.entries import MISSING_KEY, get_keys, get_rows
from gaintree.splitting.gain_ratio import (
    RATIO_TOLERANCE,
    compute_ratio,
    compute_split_cost,
    find_highest_ratio,
)
from gaintree.table import Table
from gaintree.tree import Split
from gaintree.tree.stop import Stop

RATIO_RULE = "highest gain ratio among the columns of at least average gain"
SIGN_GAIN_NOTE = "gain estimated from the rows above and below the median"


def make_node_splitter(data: TrainingData, rows: Ints) -> SortedSplitter:
    """A splitter whose root is a node with these rows, under the limits of the whole table."""
    table = data.table
    splitter_class = SortedSplitter if has_kernel(data.objective) else GenericSplitter
    weight = float(table.n_rows if table.weights is None else table.weights.sum())
    return splitter_class.from_node(data.take(rows), table.n_rows, weight)


def list_candidates(splitter: SortedSplitter) -> SplitCandidates:
    """The candidates at the splitter's root."""
    summary = splitter.summarize_node(splitter.root)
    is_adjusted = splitter.data.adjustment is not None
    by_ratio = splitter.targets.scoring.by_ratio
    rule = RATIO_RULE if by_ratio else "highest gain"
    if is_adjusted:
        rule += ", less the allowance for chance"
    if summary.stop_reason is Stop.PURE:
        return SplitCandidates([], None, [], rule)
    infos = splitter.search_every_feature(summary)
    if not infos:
        return SplitCandidates([], None, [], rule)
    unit, candidates, split_costs = splitter.data.cost_unit / summary.stats.scale, [], []
    for info in infos:
        gain, score = (x / summary.stats.weight * unit * unit for x in (info.gain, info.score))
        row_split = splitter.make_row_split(summary, info)
        candidate = make_candidate(splitter, summary, row_split, max(score, 0))
        if is_adjusted:
            candidate = replace(candidate, score=score, allowance=gain - score)
        column = splitter.get_column(summary.node, info.feature)
        if by_ratio:
            right_weight = splitter.data.sum_weights(column[row_split.goes_right == 1])
            scoring = splitter.targets.scoring
            split_costs.append(compute_split_cost(scoring, right_weight, summary.stats.weight))
        if _is_sign_gain(splitter, column, row_split.goes_right, gain):
            candidate = replace(candidate, note=SIGN_GAIN_NOTE)
        candidates.append(candidate)
    scores = np.array([info.score for info in infos])
    if by_ratio:
        return apply_ratio_rule(candidates, scores, np.array(split_costs), summary.stats, rule)
    best = find_best_split_info(infos, summary.stats.tolerance)
    equal = [c.feature for c in infos if c.score + summary.stats.tolerance >= best.score]
    tied = [feature for feature in equal if feature != best.feature]
    return SplitCandidates(candidates, best.feature, tied, rule)


def apply_ratio_rule(
    candidates: list[Candidate], gains: Floats, split_costs: Floats, stats: NodeStats, rule: str
) -> SplitCandidates:
    """Return the candidates scored by gain ratio, with a note on those below the average gain."""
    winner = find_highest_ratio(gains, split_costs, stats)
    ratios = [compute_ratio(*pair, stats) for pair in zip(gains, split_costs, strict=True)]
    is_eligible = gains >= gains.mean() - stats.tolerance
    note = f"gain below the average, {gains.mean() / stats.weight:.4g}"
    candidates = [
        replace(candidate, score=float(ratio), note="" if eligible else note)
        for candidate, ratio, eligible in zip(candidates, ratios, is_eligible, strict=True)
    ]
    is_tied = is_eligible & (np.array(ratios) + RATIO_TOLERANCE >= ratios[winner])
    tied = [candidates[i].split.feature for i in np.flatnonzero(is_tied) if i != winner]
    return SplitCandidates(candidates, candidates[winner].split.feature, tied, rule)


def _is_sign_gain(splitter: SortedSplitter, column: Array, goes_right: Array, gain: float) -> bool:
    """Return whether `gain` is a sign gain, and so exceeds the absolute error that is removed."""
    table = splitter.data.table
    if not (
        isinstance(splitter.targets, MedianTargets) and splitter.targets.scoring.uses_sign_gain
    ):
        return False
    objective = splitter.data.objective
    rows = get_rows(column)
    y, weights = table.y[rows], table.row_weights[rows]
    before = objective.compute_impurity(y, weights)
    impurities = objective.compute_group_impurities(goes_right, y, weights)
    after = np.average(impurities, weights=np.bincount(goes_right, weights))
    return bool(gain > before - after + 1e-9 * before)


def make_candidate(
    splitter: SortedSplitter, summary: NodeSummary, row_split: RowSplit, score: float
) -> Candidate:
    column, unit = splitter.get_column(summary.node, row_split.feature), splitter.data.cost_unit
    split = convert_row_split(splitter.data.table, row_split.feature, column, row_split.goes_right)
    return Candidate(split, max(0.0, row_split.gain / summary.stats.weight * unit * unit), score)


def convert_row_split(table: Table, feature: int, column: Array, goes_right: Array) -> Split:
    """The split that sends each of a node's sorted entries in one column to the given side."""
    rows = get_rows(column)
    values = table.column(feature).data[rows[get_keys(column) != int(MISSING_KEY)]]
    if table.weights is None:
        n_right = np.count_nonzero(goes_right)
        weights = np.array([len(rows) - n_right, n_right], np.float64)
    else:
        weights = np.bincount(goes_right, table.weights[rows], 2).astype(np.float64)
    return make_split(feature, table.schema.columns[feature], (values, values), goes_right, weights)
