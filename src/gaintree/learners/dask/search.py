"""One node's best split so far, and which bins might still beat it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.learners.cart.splitter import find_best_feature
from gaintree.schema import Schema
from gaintree.splitting import criteria
from gaintree.splitting.candidates import make_split
from gaintree.splitting.categorical import find_best_subset, make_category_groups
from gaintree.splitting.criteria import NO_SCORE, NodeStats
from gaintree.splitting.gain_ratio import compute_split_cost, find_highest_ratio
from gaintree.splitting.histogram.edges import scan_edges
from gaintree.splitting.histogram.keys import HIGHEST, LOWEST, from_keys
from gaintree.splitting.histogram.sums import Cumulative
from gaintree.splitting.selection_bias import (
    compute_null_gain,
    compute_prior_penalty,
    compute_threshold_penalty,
)
from gaintree.splitting.stopping import Limits
from gaintree.tree import Split

MAX_STORED_BINS = 4096  # past this, neighbours that can no longer win are joined


@dataclass
class Histogram:
    """The bins of the known values, in order, and the missing values."""

    sizes: Ints  # rows
    low: Ints  # each bin's lowest key
    high: Ints
    sums: Floats
    live: Bools  # once false, never true again: the best score only rises
    n_missing: int
    missing_sums: Floats

    @classmethod
    def from_reply(cls, extents: Ints, sums: Floats, has_missing: int) -> Histogram:
        """From a reply's bins, of which the first is the missing values if `has_missing` is 1."""
        sizes, low, high = extents[has_missing:].T
        missing = int(extents[:has_missing, 0].sum()), sums[:has_missing].sum(axis=0)
        return cls(sizes, low, high, sums[has_missing:], low < high, *missing)

    @classmethod
    def from_sample(cls, keys: Ints) -> Histogram:
        """Enough to choose first bins by."""
        values, sizes = np.unique(keys, return_counts=True)
        return cls.from_reply(
            np.column_stack((sizes, values, values)), np.zeros((len(sizes), 0)), 0
        )

    def replace_bins(self, divided: Bools, parts: Histogram) -> None:
        """Put `parts` in the place of the bins that were divided."""
        order = np.argsort(np.concatenate((self.low[~divided], parts.low)), kind="stable")
        for field in ("sizes", "low", "high", "sums", "live"):
            joined = np.concatenate((getattr(self, field)[~divided], getattr(parts, field)))
            setattr(self, field, joined[order])

    def merge_dead_bins(self, keep_cut: int) -> None:
        """Bound the memory, keeping the live bins, one cut, and enough others for quantiles."""
        if len(self.sizes) > MAX_STORED_BINS:
            step = np.cumsum(self.sizes) * (MAX_STORED_BINS // 4) // self.sizes.sum()
            starts = np.append(True, self.live[1:] | self.live[:-1] | (step[1:] != step[:-1]))
            starts[keep_cut % len(starts)] = True
            firsts = np.flatnonzero(starts)
            self.sizes = np.add.reduceat(self.sizes, firsts)
            self.sums = np.add.reduceat(self.sums, firsts)
            self.high = np.maximum.reduceat(self.high, firsts)
            self.low, self.live = self.low[firsts], self.live[firsts]

    def make_initial_bins(self, n_bins: int) -> tuple[Ints, Bools]:
        """About equally full bins over every key, which are a good guess for a child's rows."""
        edges = np.unique(np.append(self._compute_quantiles(n_bins), LOWEST))
        return edges, np.ones(len(edges), bool)

    def _compute_quantiles(self, n_bins: int) -> Ints:
        if len(self.sizes) <= n_bins and (self.low == self.high).all():
            return self.low
        ends = np.cumsum(self.sizes)
        target_ranks = np.arange(1, n_bins) / n_bins * ends[-1]
        indices = np.minimum(np.searchsorted(ends, target_ranks), len(ends) - 1)
        return _interpolate_keys(
            self.low[indices],
            self.high[indices],
            1 - (ends[indices] - target_ranks) / self.sizes[indices],
        )

    def subdivide_bins(self, divided: Bools, n_parts: int) -> tuple[Ints, Bools]:
        """Bins that cut each of these bins into `n_parts`, and leave out the others."""
        low, high = self.low[divided], self.high[divided]
        fractions = np.arange(n_parts) / n_parts
        inner = _interpolate_keys(low[:, None], high[:, None], fractions).ravel()
        edges = np.unique(np.concatenate(([LOWEST], inner, high[high < HIGHEST] + 1)))
        indices = np.searchsorted(low, edges, side="right") - 1
        return edges, (indices >= 0) & (edges <= high[indices])


def _interpolate_keys(low: Ints, high: Ints, fraction: Floats) -> Ints:
    """Keys between low and high. Their distance can pass 2**63, so it is taken unsigned."""
    distance = (high - low).astype(np.uint64)
    offset = np.ceil(distance * np.clip(fraction, 0, 1 - 1e-9)).astype(np.uint64)
    return np.asarray(low + np.minimum(offset, distance).astype(np.int64))


class ColumnSplit(NamedTuple):
    """A column's best split along the boundaries of its bins."""

    score: float  # `gain`, less any selection-bias penalty
    gain: float
    goes_right: Bools  # for each bin, and last for the missing values
    bounds: Floats  # on the score of a cut inside each bin


class ChildStats(NamedTuple):
    n_rows: int
    weight: float
    centre: float


class NodeSearch:
    """The search at one node, which is over when no bin is live."""

    def __init__(
        self,
        schema: Schema,
        scoring: criteria.Scoring,
        limits: Limits,
        node: NodeStats,
        totals: Floats,
        histograms: list[Histogram],
    ) -> None:
        self.schema, self.scoring, self.limits = schema, scoring, limits
        self.node, self.totals, self.histograms = node, totals, histograms
        self.best_splits: dict[int, ColumnSplit] = {}

    def update_features(self, features: list[int]) -> None:
        """Take in these columns' new bins, and rule out every bin that cannot win or tie."""
        for feature in features:
            self.best_splits[feature] = self._search_feature(feature)
        best = max(split.score for split in self.best_splits.values())
        for feature, histogram in enumerate(self.histograms):
            if not self.schema.columns[feature].is_unordered:
                if self.scoring.by_ratio:  # every column's own best cut is needed
                    best = self.best_splits[feature].score
                histogram.live &= self.best_splits[feature].bounds + 2 * self.node.tolerance >= best
                n_before = len(histogram.sizes)
                histogram.merge_dead_bins(int(self.best_splits[feature].goes_right.argmax()))
                if len(histogram.sizes) < n_before:
                    self.best_splits[feature] = self._search_feature(feature)

    def find_best_feature(self) -> int | None:
        if self.scoring.by_ratio:
            features = [
                j for j, split in sorted(self.best_splits.items()) if split.score > NO_SCORE
            ]
            gains = np.array([self.best_splits[j].score for j in features])
            left_weights = [self.compute_child_stats(j)[0].weight for j in features]
            costs = [compute_split_cost(self.scoring, w, self.node.weight) for w in left_weights]
            index = find_highest_ratio(gains, np.array(costs), self.node)
            return features[index] if features else None
        scores = [self.best_splits[j].score for j in range(len(self.histograms))]
        feature = find_best_feature(scores, self.node.tolerance)
        return feature if feature >= 0 else None

    def get_gain(self, feature: int) -> float:
        return criteria.unscale_gain(self.best_splits[feature].gain, self.node)

    def compute_child_stats(self, feature: int) -> list[ChildStats]:
        by_bin, sizes = self._get_bin_sums(self.histograms[feature])
        goes_right, children = self.best_splits[feature].goes_right, []
        for side in (~goes_right, goes_right):
            sums, n_rows = by_bin[side].sum(axis=0), int(sizes[side].sum())
            if self.schema.target.is_regression:
                children.append(
                    ChildStats(
                        n_rows,
                        sums[0],
                        self.node.centre + self.node.drift + sums[1] / sums[0] / self.node.scale,
                    )
                )
            else:
                children.append(ChildStats(n_rows, sums.sum(), 0.0))
        return children

    def make_split(self, feature: int, dtype: np.dtype) -> Split:
        histogram, (left, right) = self.histograms[feature], self.compute_child_stats(feature)
        spans = from_keys(histogram.low, dtype), from_keys(histogram.high, dtype)
        goes_right = self.best_splits[feature].goes_right[: None if histogram.n_missing else -1]
        weights = np.array([left.weight, right.weight])
        return make_split(feature, self.schema.columns[feature], spans, goes_right, weights)

    def _search_feature(self, feature: int) -> ColumnSplit:
        histogram, column = self.histograms[feature], self.schema.columns[feature]
        sums, sizes = self._get_bin_sums(histogram)
        goes_right, bounds = np.zeros(len(sizes), bool), np.empty(len(histogram.sizes))
        left = np.empty(len(self.totals))
        if not column.is_unordered:
            running = self._make_cumulative(histogram)
            shared = self.scoring, self.limits, self.node, self.totals
            score, cut, missing_go_left = scan_edges(*shared, running, left, NO_SCORE, bounds, 0)
            goes_right[running.sizes.searchsorted(cut) : len(sizes) - missing_go_left] = True
            penalty = self._compute_penalty(feature)
            return ColumnSplit(score - penalty, score, goes_right, bounds - penalty)
        n_groups = len(sizes) - (histogram.n_missing == 0)
        if n_groups < 2 or histogram.live.any():
            return ColumnSplit(NO_SCORE, NO_SCORE, goes_right, bounds)
        groups, has_missing = make_category_groups(goes_right, sums, sizes), histogram.n_missing > 0
        score, gain = find_best_subset(
            self.scoring, self.limits, self.node, self.totals, groups, n_groups, has_missing
        )
        null_gain = compute_null_gain(self.scoring, self.node, self.totals)
        score -= compute_prior_penalty(self.scoring, null_gain, feature)
        return ColumnSplit(score, gain, groups.goes_right, bounds)

    def _compute_penalty(self, feature: int) -> float:
        null_gain = compute_null_gain(self.scoring, self.node, self.totals)
        return compute_threshold_penalty(self.scoring, null_gain, self.node, feature)

    def _get_bin_sums(self, histogram: Histogram) -> tuple[Floats, Ints]:
        """Each bin's sums and rows, then those of the missing values, as the criteria take them."""
        sums = np.vstack((histogram.sums, histogram.missing_sums))
        if self.schema.target.is_regression:
            weights, above, below = sums.T
            sums = np.column_stack(
                (weights, (above + below - self.node.drift * weights) * self.node.scale)
            )
        return sums, np.append(histogram.sizes, histogram.n_missing)

    def _make_cumulative(self, histogram: Histogram) -> Cumulative:
        sums = np.vstack(
            (np.zeros_like(histogram.missing_sums), histogram.sums, histogram.missing_sums)
        )
        if self.schema.target.is_regression:  # from the centre that the workers used to the mean
            weights, above, below = sums.T
            above += max(-self.node.drift, 0) * weights
            below -= max(self.node.drift, 0) * weights
            sums[:, 1:] *= self.node.scale
        sizes = np.concatenate(([0], histogram.sizes, [histogram.n_missing]))
        return Cumulative(sizes.cumsum(), sums.cumsum(axis=0))
