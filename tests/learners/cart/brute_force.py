"""The best split of some rows, by trying every one in plain Python: the engine's oracle."""

import itertools
import math
from collections import Counter


def compute_impurity(y, w, rows, criterion):
    total = math.fsum(w[i] for i in rows)
    if criterion == "squared_error":
        mean = math.fsum(w[i] * y[i] for i in rows) / total
        return math.fsum(w[i] * (y[i] - mean) ** 2 for i in rows) / total
    if criterion == "poisson":
        mean = math.fsum(w[i] * y[i] for i in rows) / total
        return math.fsum(w[i] * y[i] * math.log(y[i] / mean) for i in rows if y[i]) / total
    if criterion == "absolute_error":
        middle = compute_median(y, w, rows)
        return math.fsum(w[i] * abs(y[i] - middle) for i in rows) / total
    weights = Counter()
    for i in rows:
        weights[y[i]] += w[i]
    fractions = [weight / total for weight in weights.values()]
    if criterion == "gini":
        return 1 - sum(p * p for p in fractions)
    return -sum(p * math.log2(p) for p in fractions)


def compute_median(y, w, rows):
    rows = sorted(rows, key=y.__getitem__)
    cumulative_weights = list(itertools.accumulate(w[i] for i in rows))
    return next(
        y[i]
        for i, weight in zip(rows, cumulative_weights, strict=True)
        if 2 * weight >= cumulative_weights[-1]
    )


def compute_constrained_value(y, w, rows, criterion):
    """What a monotonic constraint compares: the median, the mean, or the share of class 1."""
    if criterion == "absolute_error":
        return compute_median(y, w, rows)
    return math.fsum(w[i] * y[i] for i in rows) / math.fsum(w[i] for i in rows)


def compute_gain(y, w, left, right, criterion):
    left_fraction = math.fsum(w[i] for i in left) / math.fsum(w[i] for i in left + right)
    gain = compute_impurity(y, w, left + right, criterion)
    gain -= left_fraction * compute_impurity(y, w, left, criterion) + (
        1 - left_fraction
    ) * compute_impurity(y, w, right, criterion)
    return gain


def generate_left_sides(cells, rows, is_category):
    """Every set of values that a test can send left, lowest threshold first; None is a gap."""
    values_present = sorted({cells[i] for i in rows} - {None})
    has_missing = any(cells[i] is None for i in rows)
    if is_category:
        values = values_present + [None] * has_missing
        for size in range(1, len(values)):
            yield from map(set, itertools.combinations(values, size))
        return
    for cut in range(1, len(values_present)):
        yield set(values_present[:cut])
        if has_missing:
            yield {*values_present[:cut], None}
    if has_missing and values_present:
        yield set(values_present)


def generate_splits(columns, y, w, rows, criterion, min_rows=1, min_weight=0, directions=()):
    """(score, feature, left rows) of each allowed split. A column is (cells, is_category)."""
    for feature, (cells, is_category) in enumerate(columns):
        for side in generate_left_sides(cells, rows, is_category):
            left = [i for i in rows if cells[i] in side]
            right = [i for i in rows if cells[i] not in side]
            lightest = min(sum(w[i] for i in left), sum(w[i] for i in right))
            if min(len(left), len(right)) < min_rows or lightest < min_weight:
                continue
            if criterion == "poisson" and not all(any(y[i] for i in s) for s in (left, right)):
                continue
            gain = compute_gain(y, w, left, right, criterion)
            if any(directions) and gain > 1e-11 and any(cells[i] is not None for i in right):
                rise = compute_constrained_value(
                    y, w, right, criterion
                ) - compute_constrained_value(y, w, left, criterion)
                if directions[feature] * rise < 0:
                    continue
            yield gain, feature, left


def choose_by_ratio(splits, w, rows):
    """The winner by Quinlan's rule among `splits`, which come from `generate_splits`."""
    offers = []
    for _, group in itertools.groupby(splits, key=lambda split: split[1]):
        column_splits = list(group)
        best_gain = max(gain for gain, _, _ in column_splits)
        offers.append(next(split for split in column_splits if split[0] > best_gain - 1e-11))

    def compute_ratio(split):
        p = math.fsum(w[i] for i in split[2]) / math.fsum(w[i] for i in rows)
        return split[0] / -(p * math.log2(p) + (1 - p) * math.log2(1 - p))

    mean_gain = math.fsum(gain for gain, _, _ in offers) / len(offers)
    eligible = [split for split in offers if split[0] > mean_gain - 1e-11]
    best_ratio = max(map(compute_ratio, eligible))
    return next(split for split in eligible if compute_ratio(split) > best_ratio - 1e-9)
