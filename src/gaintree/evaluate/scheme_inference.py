"""Finding, from the data, groups or an order in time that make a random split too optimistic.

Cheap tests nominate a few columns. For each, a tree of the model's size is then scored both ways:
on random folds, and on rows of other groups or on later rows. A clear drop makes it the scheme.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Floats, Ints
from gaintree.errors import DataError
from gaintree.evaluate import metrics
from gaintree.evaluate.scoring import predict_for_scoring
from gaintree.learners.registry import get_learner_class
from gaintree.objectives.squared_error import compute_weighted_mean
from gaintree.prune.folds import Fold, make_folds, make_holdout
from gaintree.schema import Kind
from gaintree.table import Table
from gaintree.table.groups import (
    TOKEN,
    apply_scheme,
    get_declared_scheme,
    list_columns,
    make_group_key,
    parse_digits,
)
from gaintree.table.identifiers import MEASURE_WORDS, is_group_name, is_time_name, split_name
from gaintree.table.leaks import compute_pair_differences, draw_sample_rows, encode_for_differences
from gaintree.table.roles import ValidationScheme
from gaintree.table.table import TypedColumn
from gaintree.table.targets import count_distinct
from gaintree.table.text import is_text, parse_ordinal

LATEST_ROWS_FRACTION = 0.2  # of the rows, scored as the future
MIN_ROWS = 50
MAX_ROWS = 10_000  # that the tests look at
MAX_CANDIDATES = 3  # of each kind
N_FOLDS = 4
PROBE_SMOOTHING = 4.0

MIN_GROUPS = 20
MAX_GROUP_FRACTION = 0.2  # of the rows, in the largest group
MIN_SAMPLED_GROUPS = 200
MIN_GROUP_EFFECT = 0.1  # of the target's variation, explained by the value but not by its order
MAX_TOKENS = 6
MIN_PERIODS = 8  # distinct values of a time that is not a date
CYCLIC_WORDS = {"day", "month", "time"}  # up to MAX_CYCLE, they count within a longer period
MAX_CYCLE = 31
SERIAL_DATES = (25_569, 55_153)  # 1970 to 2050, as a spreadsheet stores them

# A clear drop exceeds all three of these.
MIN_LOSS_RATIO = 1.1
MIN_STANDARD_ERRORS = 2.5
MIN_SKILL_DROP = {"groups": 0.1, "time": 0.05}  # in R² or Brier skill
MIN_MEASUREMENT_DROP = 0.2  # for a numeric feature, whose values new rows are expected to share


class _Drop(NamedTuple):
    scheme: ValidationScheme
    size: float  # in skill
    n_groups: int


def infer_validation_scheme(
    table: Table, count_leaves: Callable[[], int], n_jobs: int | None
) -> ValidationScheme:
    """Return the most cautious scheme that the table calls for.

    `count_leaves` gives the size of the tree to be scored. It is called only if that is needed.
    """
    declared = get_declared_scheme(table)
    if table.times or not table.schema.named or table.n_rows < MIN_ROWS:
        return declared
    candidates = _nominate_times(table) + ([] if table.groups else _nominate_groups(table))
    if not candidates or (n_leaves := count_leaves()) == 1:
        return declared
    probe = _Probe(table, n_leaves, n_jobs)
    drops = [drop for scheme in candidates if (drop := probe.measure_drop(scheme))]
    if not drops:
        return declared
    # Among similar drops, a patient explains more than the patient's age or number in sequence.
    largest = max(drop.size for drop in drops)
    similar = [drop for drop in drops if drop.size >= largest / 2]
    return max(similar, key=lambda drop: (_is_named_for_role(drop.scheme), drop.n_groups)).scheme


def _is_named_for_role(scheme: ValidationScheme) -> bool:
    if scheme.kind == "time":
        return is_time_name(scheme.column)
    return is_group_name(scheme.column)


def _nominate_groups(table: Table) -> list[ValidationScheme]:
    """Return the columns, and parts of row names, whose equal values have similar targets."""
    rows = draw_sample_rows(table.n_rows, MAX_ROWS)
    y, effects = encode_for_differences(table, rows), {}
    for index, typed in enumerate(list_columns(table)):
        is_feature = index >= len(table.non_features)
        for token_range, values in _list_groupings(typed.take(rows)):
            is_ordered = is_feature and not typed.column.is_unordered
            scheme = ValidationScheme("groups", typed.column.name, True, token_range)
            effects[scheme] = _measure_group_effect(values, y, is_ordered=is_ordered)
    nominated = [scheme for scheme, effect in effects.items() if effect >= MIN_GROUP_EFFECT]
    nominated.sort(key=lambda scheme: (not _is_named_for_role(scheme), -effects[scheme]))
    return nominated[:MAX_CANDIDATES]


def _list_groupings(typed: TypedColumn) -> Iterator[tuple[tuple[int, int] | None, Array]]:
    """Yield each way to group by a column: a range of its tokens or None, and each row's label."""
    column, values = typed
    if column.is_category and len(column.categories) < MIN_GROUPS:
        return
    yield None, np.where(values.is_missing(), np.nan, values.data)
    if is_text(column) and len(column.categories) > len(values.data) / 2:
        n_tokens = min(len(TOKEN.findall(str(column.categories[0]))), MAX_TOKENS)
        prefixes = [(0, stop) for stop in range(1, n_tokens)]
        for token_range in prefixes + [(start, start + 1) for start in range(1, n_tokens)]:
            yield token_range, make_group_key(typed, token_range).numbers.astype(np.float64)


def _measure_group_effect(labels: Floats, y: Array, *, is_ordered: bool) -> float:
    """Return how much more alike rows of one group are than rows of neighbouring groups.

    The unit is the difference between random rows. A measurement gives about 0, since neighbouring
    values of it have similar targets too. An effect within its sampling error is returned as 0.
    """
    has_label = ~np.isnan(labels)
    ordered = np.sort(labels[has_label])
    starts = np.flatnonzero(np.diff(ordered, prepend=np.nan))
    sizes = np.diff(starts, append=len(ordered))
    if np.count_nonzero(sizes > 1) < MIN_GROUPS or sizes.max() > MAX_GROUP_FRACTION * len(y):
        return 0.0
    random_difference = compute_pair_differences(y[1:], y[:-1]).mean()
    y = y[has_label][np.argsort(labels[has_label], kind="stable")]
    rows = np.flatnonzero(np.repeat(sizes > 1, sizes))
    group = np.repeat(np.arange(len(sizes)), sizes)[rows]
    offset = rows - starts[group]
    within = compute_pair_differences(y[rows], y[starts[group] + (offset + 1) % sizes[group]])
    between: Floats | float = random_difference
    if is_ordered:
        neighbour = np.where(group + 1 < len(sizes), group + 1, group - 1)
        between = compute_pair_differences(
            y[rows], y[starts[neighbour] + offset % sizes[neighbour]]
        )
    gains = between - within
    error = metrics.compute_standard_error(gains, np.ones(len(rows)), group)
    is_significant = gains.mean() > MIN_STANDARD_ERRORS * error and random_difference > 0
    return float(gains.mean() / random_difference) if is_significant else 0.0


def _nominate_times(table: Table) -> list[ValidationScheme]:
    """Return the dates, and the whole numbers that count periods."""
    y = table.y[:: table.n_rows // MAX_ROWS + 1]
    is_sorted_by_target = (
        _is_monotonic(y) or np.count_nonzero(np.diff(y)) < table.schema.target.width
    )
    names = [
        typed.column.name
        for typed in list_columns(table)
        if _may_be_time(typed, trusts_row_order=not is_sorted_by_target)
    ]
    schemes = [ValidationScheme("time", name, is_inferred=True) for name in names]
    return sorted(schemes, key=lambda scheme: not _is_named_for_role(scheme))[:MAX_CANDIDATES]


def _may_be_time(typed: TypedColumn, *, trusts_row_order: bool) -> bool:
    words = split_name(typed.column.name)
    has_time_name = is_time_name(typed.column.name)
    if typed.column.ordered and not has_time_name:
        return False
    head = typed.take(slice(MAX_ROWS)).values.data
    if typed.column.kind is Kind.FLOAT and (np.floor(head) < head).any():
        return False
    numbers = parse_digits(typed)
    ordinal = parse_ordinal(numbers)
    if ordinal is None:
        return False
    if ordinal.column.kind in (Kind.DATE, Kind.TIMESTAMP):
        return True
    values = ordinal.values.data[~ordinal.values.is_missing()].astype(np.float64)
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < MIN_PERIODS or (distinct % 1).any():
        return False
    is_cyclic = not CYCLIC_WORDS.isdisjoint(words) and distinct[-1] <= MAX_CYCLE
    if is_cyclic and not _is_monotonic(values):
        return False
    steps = np.diff(distinct)
    is_regular = np.mean(steps == steps.min()) >= 0.7
    is_serial_date = SERIAL_DATES[0] <= distinct[0] and distinct[-1] <= SERIAL_DATES[1]
    is_period_text = is_text(numbers.column) and distinct[0] >= 100_000  # such as 2019-01
    if is_period_text or (
        has_time_name and (is_regular or is_serial_date or _is_monotonic(values))
    ):
        return True
    if is_group_name(typed.column.name) or not MEASURE_WORDS.isdisjoint(words) or counts.max() == 1:
        return False
    is_panel = len(distinct) >= MIN_GROUPS and counts.var() < counts.mean() / 4
    is_in_order = trusts_row_order and _is_monotonic(values)
    return bool(is_regular and (is_panel or is_in_order or is_serial_date))


def _is_monotonic(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


class _Probe:
    """Scores plain trees of a given size on a sample of the rows."""

    def __init__(self, table: Table, n_leaves: int, n_jobs: int | None) -> None:
        self._table, self._n_leaves, self._n_jobs = table, n_leaves, n_jobs
        self._reference_losses: dict[bytes, Floats] = {}  # by the sampled rows

    def measure_drop(self, scheme: ValidationScheme) -> _Drop | None:
        """Return the loss of skill from random folds to those of `scheme`, if it is clear."""
        keyed = apply_scheme(self._table, scheme)
        assert keyed is not None
        rows = _sample_whole_groups(keyed)
        sample, keyed = self._table.take(rows), keyed.take(rows)
        generator = np.random.default_rng(0)
        try:
            if scheme.kind == "time":
                folds = [make_holdout(keyed, LATEST_ROWS_FRACTION, generator)]
            else:
                folds = make_folds(keyed, N_FOLDS, generator)[0]
                if self._rules_out_drop(scheme, sample, keyed, folds[0]):
                    return None
            if rows.tobytes() not in self._reference_losses:
                reference_folds = make_folds(sample, N_FOLDS, np.random.default_rng(0))[0]
                self._reference_losses[rows.tobytes()] = self._compute_losses(
                    sample, reference_folds
                )
        except DataError:  # the column has too few distinct values to divide the rows by
            return None
        scored = np.concatenate([fold.test for fold in folds])
        losses = self._compute_losses(sample, folds)[scored]
        reference, weights = (
            self._reference_losses[rows.tobytes()][scored],
            sample.row_weights[scored],
        )
        groups = keyed.groups.numbers[scored] if keyed.groups else None
        increase = compute_weighted_mean(losses - reference, weights)
        margin = max(
            (MIN_LOSS_RATIO - 1) * compute_weighted_mean(reference, weights),
            MIN_STANDARD_ERRORS
            * metrics.compute_standard_error(losses - reference, weights, groups),
            self._get_min_drop(scheme),
        )
        n_groups = len(np.unique(groups)) if groups is not None and scheme.kind == "groups" else 0
        return _Drop(scheme, increase, n_groups) if increase > margin else None

    def _rules_out_drop(
        self, scheme: ValidationScheme, sample: Table, keyed: Table, fold: Fold
    ) -> bool:
        """Return whether one fold of many groups shows that no clear drop is possible.

        Random folds lose at least as much as the training rows, so the drop is at most the gap
        between the fold's test and training losses.
        """
        assert keyed.groups is not None
        groups, weights = keyed.groups.numbers, sample.row_weights
        if count_distinct(groups[fold.test]) < MIN_SAMPLED_GROUPS:
            return False
        losses = self._compute_losses(sample, [Fold(fold.train, np.arange(sample.n_rows))])
        training, test = (compute_weighted_mean(losses[rows], weights[rows]) for rows in fold)
        errors = (
            metrics.compute_standard_error(losses[rows], weights[rows], groups[rows])
            for rows in fold
        )
        max_drop = test - training + MIN_STANDARD_ERRORS * math.hypot(*errors)
        return max_drop < self._get_min_drop(scheme)

    def _get_min_drop(self, scheme: ValidationScheme) -> float:
        is_measurement = scheme.kind == "groups" and any(
            column.name == scheme.column and column.is_number and not column.is_excluded
            for column in self._table.schema.columns
        )
        if is_measurement and not _is_named_for_role(scheme):
            return MIN_MEASUREMENT_DROP
        return MIN_SKILL_DROP[scheme.kind]

    def _compute_losses(self, sample: Table, folds: list[Fold]) -> Floats:
        """Return each tested row's squared error, in units of the target's variance."""
        n_leaves = math.ceil(self._n_leaves * math.sqrt(sample.n_rows / self._table.n_rows))
        learner = get_learner_class("cart", sample.schema.target.task)().with_settings(
            prune="none",
            split_selection="adjusted",
            max_leaf_nodes=max(n_leaves, 2),
            smoothing=PROBE_SMOOTHING,
            n_jobs=self._n_jobs,
        )
        errors = np.zeros(sample.n_rows)
        for train, test in folds:
            tree = learner.fit_preprocessed(learner.preprocess_table(sample.take(train))).tree
            errors[test] = predict_for_scoring(tree, sample.take(test)).errors
        return np.asarray((errors / (_compute_spread(sample) or 1)) ** 2)


def _sample_whole_groups(table: Table) -> Ints:
    """Return up to `MAX_ROWS` rows. Groups are kept whole as long as enough of them are left."""
    rows = np.arange(table.n_rows)
    if table.groups and table.n_rows > MAX_ROWS:
        n_groups = count_distinct(table.groups.numbers)
        fraction = max(MAX_ROWS / table.n_rows, MIN_SAMPLED_GROUPS / n_groups)
        rows = rows[~(table.groups.values >= fraction)]
    return np.sort(rows[draw_sample_rows(len(rows), MAX_ROWS)])


def _compute_spread(table: Table) -> float:
    """Return the root of the baseline's squared error or Brier score."""
    weights = table.row_weights
    if table.schema.target.is_regression:
        return metrics.compute_rmse(
            table.y, np.full_like(table.y, compute_weighted_mean(table.y, weights)), weights
        )
    shares = np.bincount(table.y, weights) / weights.sum()
    return math.sqrt(max(float(1 - shares @ shares), 0))
