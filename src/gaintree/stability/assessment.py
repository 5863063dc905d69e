"""Refitting a model on half-samples, and counting how often its splits and decisions recur.

Halves drawn without replacement vary about as much as bootstrap samples do. Unlike those, they
share one sort of the table, and they give valid intervals for a threshold at a step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from gaintree._util.progress import Progress
from gaintree._util.text import format_count, make_printable
from gaintree._util.threads import get_thread_count, map_in_threads
from gaintree._util.typing import Bools, Floats, Ints
from gaintree.editor.formatting import format_split
from gaintree.editor.growth import with_unseen_as_missing
from gaintree.editor.recount import check_rows
from gaintree.errors import DataError, SettingError
from gaintree.evaluate.validation import with_validation_scheme
from gaintree.learners.base import Learner
from gaintree.learners.param_validation import is_int
from gaintree.learners.params import AutoParams
from gaintree.learners.pipeline import PruningLearner
from gaintree.learners.registry import restore_learner
from gaintree.model import Model
from gaintree.model.labelled import check_recorded_roles, require_scheme
from gaintree.prune.folds import find_fold_groups, make_holdout
from gaintree.report.sections import ReportSection
from gaintree.table import Table
from gaintree.table.weights import expand_counts
from gaintree.tree import Test, Tree
from gaintree.tree.conditions import format_value
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.predict import apply, predict_values
from gaintree.tree.text import LEGIBLE_LEAVES

if TYPE_CHECKING:
    from gaintree.report.plots.figure import Picture

QUANTILES = (0.05, 0.95)
MIN_ROWS = 8
N_TIME_BLOCKS = 20
N_COLUMN_ORDERS = 10  # random orders and their reverses, so that tied columns win equally often
MAX_SPLITS = 500  # the splits with the most weight that are assessed
MIN_OVERLAP = 0.5  # the Jaccard index of the rows of two nodes that correspond
EXTRA_DEPTH = 4  # a resample that is pruned to the model's size grows this much deeper than it
STABLE_FREQUENCY = 0.7


@dataclass(frozen=True, repr=False)
class Stability:
    """The result of `assess_stability`. Its intervals hold 90% of the resamples.

    Parameters
    ----------
    splits : polars.DataFrame
        Each split's `node`, `feature`, `split` and `rows`; the `frequency` with which resamples
        split the same rows on that feature; its `threshold`, `threshold_low` and
        `threshold_high`; and the commonest `alternative` with its `alternative_frequency`.
    features : polars.DataFrame
        Each `feature`, the `frequency` with which resamples use it, and its `importance` in the
        model with `importance_low` and `importance_high`.
    agreement : float
        The mean share of rows whose decision is unchanged. For regression, the mean R² of a
        resample's predictions against the model's.
    n_resamples : int
        The number of resamples.
    resampled : str
        What was drawn: rows, groups or periods.
    tree : Tree
        The tree that was assessed.
    """

    splits: pl.DataFrame
    features: pl.DataFrame
    agreement: float
    n_resamples: int
    resampled: str
    tree: Tree = field(compare=False)

    def __repr__(self) -> str:
        return self._format_conclusion()

    def plot(self, *, max_leaves: int = LEGIBLE_LEAVES) -> Picture:
        """Plot the tree with each split's frequency, threshold interval and alternative.

        Parameters
        ----------
        max_leaves : int, default=16
            In a larger tree the branches that explain least are folded, until this many are left.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.tree import plot_tree
        from gaintree.report.plots.tree_layout import Annotation

        annotations = {}
        for row, cells in zip(self.splits.to_dicts(), self._format_split_cells(), strict=True):
            alternative = cells["alternative"] and f"or {cells['alternative']}"
            lines = (f"recurs in {cells['recurs']}", cells["threshold interval"], alternative)
            annotations[row["node"]] = Annotation(lines, row["frequency"] < STABLE_FREQUENCY)
        return plot_tree(
            self.tree,
            max_leaves=max_leaves,
            title="Stability of the splits",
            annotations=annotations,
            note=self._format_conclusion(),
        )

    def _to_section(self) -> ReportSection:
        features = [
            {
                "column": make_printable(row["feature"]),
                "used in": f"{row['frequency']:.0%}",
                "importance": f"{row['importance']:.0%}",
                "interval": f"{row['importance_low']:.0%} to {row['importance_high']:.0%}",
            }
            for row in self.features.filter(
                (pl.col("frequency") > 0) | (pl.col("importance") > 0)
            ).to_dicts()
        ]
        tables = [self._format_split_cells(), features]
        return ReportSection("Stability", self._format_conclusion(), tables, self.plot)

    def _format_conclusion(self) -> str:
        agreement = f"a mean of {self.agreement:.1%} of the decisions stay the same"
        if self.tree.schema.target.is_regression:
            agreement = f"the predictions agree with a mean R² of {self.agreement:.3f}"
        n_stable = int((self.splits["frequency"] >= STABLE_FREQUENCY).sum())
        return (
            f"In {format_count(self.n_resamples, 'refit')} on half of the {self.resampled}, "
            f"{agreement}. Splits that recur in at least {STABLE_FREQUENCY:.0%} of them: "
            f"{n_stable:,} of {len(self.splits):,}. Intervals hold 90% of the refits."
        )

    def _format_split_cells(self) -> list[dict[str, str]]:
        cells = []
        for row in self.splits.to_dicts():
            column = self.tree.schema.columns[self.tree.feature[row["node"]]]
            ends = [row["threshold_low"], row["threshold_high"]]
            texts = [format_value(column, end) for end in ends if end is not None]
            alternative = row["alternative"] and (
                f"{make_printable(row['alternative'])} ({row['alternative_frequency']:.0%})"
            )
            cells.append(
                {
                    "node": str(row["node"]),
                    "split": row["split"],
                    "recurs": f"{row['frequency']:.0%}",
                    "threshold interval": " to ".join(dict.fromkeys(texts)),
                    "alternative": alternative or "",
                }
            )
        return cells


class _Resample(NamedTuple):
    """What is kept of one resample's tree."""

    features: Ints  # at the node that corresponds to each assessed split; -1 if none is split
    thresholds: Floats  # of those nodes; NaN without one
    importances: Floats
    agreement: float


def assess_stability(model: Model, table: Table, n_resamples: int = 200) -> Stability:
    """Refit `model` on halves of `table`, which has no class weights, and summarize the trees."""
    if not is_int(n_resamples) or n_resamples < 2:
        raise SettingError(f"n_resamples must be an integer of 2 or more, not {n_resamples!r}.")
    if model.tree.is_surrogate:
        raise DataError("This tree imitates a model that is not here, so it cannot be refitted.")
    check_rows(table)
    check_recorded_roles(model.data_spec, table)
    learner = restore_learner(model)
    target = replace(table.schema.target, weight_kind=model.tree.schema.target.weight_kind)
    table = replace(table, schema=replace(table.schema, target=target))
    scheme = with_validation_scheme(model, table).validation
    table = require_scheme(scheme, expand_counts(table, class_weighted=False))
    table = learner.preprocess_table(table)
    if table.n_rows < MIN_ROWS:
        raise DataError(f"Resampling needs {MIN_ROWS} rows, and the table has {table.n_rows}.")
    table = replace(table, groups=find_fold_groups(table)[0])
    matcher = _TreeMatcher(model.tree, table)
    table = with_unseen_as_missing(table)
    generator = learner.make_generator()
    n_concurrent = 1
    if isinstance(learner, PruningLearner):
        n_concurrent = min(learner.count_concurrent_trees(table), get_thread_count(learner.n_jobs))
    half_learner = _make_half_learner(learner, model.tree, n_concurrent)
    resamples: list[_Resample] = []
    with Progress("Resampling", n_resamples, verbose=learner.verbose) as progress:
        order = np.arange(len(table.schema.columns))
        for index in range(min(N_COLUMN_ORDERS, n_resamples)):
            order = order[::-1] if index % 2 else generator.permutation(order)
            reordered = _reorder_columns(table, order)
            fit_tree = _make_half_fitter(half_learner, model.tree, reordered)

            def fit_resample(
                rows_generator: np.random.Generator,
                fit_tree: Callable[[Ints], Tree] = fit_tree,
                rows: Table = reordered,
                order: Ints = order,
            ) -> _Resample:
                tree = fit_tree(draw_half_sample(table, rows_generator))
                progress.advance()
                return matcher.match_tree(tree, rows, order)

            generators = generator.spawn(len(range(index, n_resamples, N_COLUMN_ORDERS)))
            resamples += map_in_threads(fit_resample, generators, n_concurrent)
    units = ["groups"] * bool(table.groups) + ["periods"] * bool(table.times)
    return Stability(
        _summarize_splits(model.tree, matcher.nodes, resamples),
        _summarize_features(model.tree, resamples),
        float(np.mean([resample.agreement for resample in resamples])),
        n_resamples,
        " and ".join(units) or "rows",
        model.tree,
    )


def draw_half_sample(table: Table, generator: np.random.Generator) -> Ints:
    """Return about half of the rows: stratified, in whole groups, and in whole periods."""
    if not table.times:
        return make_holdout(table, 0.5, generator, find_groups=False).train
    ranks = table.times.numbers
    blocks = np.searchsorted(np.sort(ranks), ranks) * N_TIME_BLOCKS // table.n_rows
    keys = [blocks, table.groups.numbers] if table.groups else [blocks]
    rows = np.arange(table.n_rows, dtype=np.int32)
    for key in keys:
        units = np.unique(key[rows])
        n_drawn = max(round(len(units) * 0.5 ** (1 / len(keys))), 1)
        rows = rows[np.isin(key[rows], generator.choice(units, n_drawn, replace=False))]
    return rows


def _reorder_columns(table: Table, order: Ints) -> Table:
    """Return the table with its columns in `order`, under names that sort in that order."""
    columns = tuple(
        replace(table.schema.columns[feature], name=f"{index:09}")
        for index, feature in enumerate(order)
    )
    table = replace(table, schema=replace(table.schema, columns=columns))
    if table.sparse is not None:
        return replace(table, sparse=table.sparse[:, order])
    if table.matrix is not None:
        return replace(table, matrix=table.matrix.take(order, axis=1))
    return replace(table, columns=dict(enumerate(map(table.column, order.tolist()))))


def _is_pruned_to_size(learner: Learner) -> bool:
    """Whether held-out rows chose the size, so that resamples take the model's own."""
    return isinstance(learner, PruningLearner) and (
        learner.validates_size or learner.prune == "reduced_error"
    )


def _make_half_learner(learner: Learner, tree: Tree, n_concurrent: int) -> Learner:
    """Return the learner with its limits in rows halved, and with the size of `tree`."""
    settings = {"verbose": False, "n_jobs": get_thread_count(learner.n_jobs) // n_concurrent}
    for name, minimum in (("min_samples_leaf", 1), ("min_samples_split", 2)):
        if is_int(limit := getattr(learner, name, None)):
            settings[name] = max(math.ceil(vars(learner)[name] / 2), minimum)
    if isinstance(learner, AutoParams):
        settings |= {"cv": 2, "max_leaf_nodes": tree.n_leaves}
    if _is_pruned_to_size(learner):
        limit = getattr(learner, "max_depth", None)
        settings["max_depth"] = tree.max_depth + EXTRA_DEPTH if limit is None else limit
    return learner.with_settings(**settings)


def _make_half_fitter(learner: Learner, original: Tree, table: Table) -> Callable[[Ints], Tree]:
    """Return the function that fits a tree like `original` to some rows of `table`."""
    if not isinstance(learner, PruningLearner):
        return partial(_fit_rows, learner, table)
    grow = learner.make_grower(table)
    row_weight = learner.compute_row_weight(table)
    search = learner.make_size_search(table, row_weight)

    def fit_tree(rows: Ints) -> Tree:
        tree = grow(rows)
        if not _is_pruned_to_size(learner):
            part = table.take(rows) if learner.subtree_raising else None
            return learner.finish_tree(learner.prune_by_estimate(tree, part), row_weight)
        pruned = search.prune_to_size(tree, original.n_leaves)
        return learner.set_values(pruned, original.refit_smoothing, table)

    return fit_tree


def _fit_rows(learner: Learner, table: Table, rows: Ints) -> Tree:
    return learner.fit_preprocessed(table.take(rows)).tree


class _TreeMatcher:
    """Compares resamples' trees with one tree. Nodes correspond by their rows, not their paths.

    So a split still recurs where a resample tests the columns above it in another order.
    """

    def __init__(self, tree: Tree, table: Table) -> None:
        self._tree = tree
        self._weights = table.row_weights / table.row_weights.sum()
        self._top = _keep_heaviest_splits(tree, MAX_SPLITS)
        self._leaves = apply(self._top, table)
        self._decisions = _compute_decisions(tree, table, None)
        is_split = _find_heaviest_splits(tree, MAX_SPLITS)
        self.nodes = np.flatnonzero(is_split)

    def match_tree(self, other: Tree, table: Table, order: Ints) -> _Resample:
        """Compare `other`, a tree of `table`, whose columns are the original ones in `order`."""
        top = _keep_heaviest_splits(other, 2 * MAX_SPLITS)
        leaves = apply(top, table, 1)
        cells = self._leaves * top.n_nodes + leaves
        shared = np.bincount(cells, self._weights, self._top.n_nodes * top.n_nodes)
        shared = self._top.sum_subtrees(shared.reshape(-1, top.n_nodes))
        shared = top.sum_subtrees(shared.T).T
        union = shared[:, :1] + shared[:1] - shared
        overlap = (shared / np.where(union > 0, union, 1))[~self._top.is_leaf]
        nodes = overlap.argmax(axis=1)
        is_split = (overlap.max(axis=1) >= MIN_OVERLAP) & ~top.is_leaf[nodes]
        has_threshold = np.isin(top.test[nodes], (Test.AT_LEAST, Test.AT_MOST))
        importances = np.empty(len(order))
        importances[order] = other.importances
        return _Resample(
            np.where(is_split, order[top.feature[nodes]], -1),
            np.where(has_threshold, top.threshold[nodes], np.nan),
            importances,
            self._compute_agreement(
                _compute_decisions(other, table, leaves if top is other else None)
            ),
        )

    def _compute_agreement(self, decisions: Floats) -> float:
        if not self._tree.schema.target.is_regression:
            return float(self._weights @ (decisions == self._decisions))
        unit = np.abs(self._decisions).max() or 1.0  # so that no square overflows
        expected = self._decisions / unit
        if np.ptp(expected) == 0:
            return float(np.ptp(decisions) == 0)
        variance = self._weights @ (expected - self._weights @ expected) ** 2
        return float(1 - self._weights @ (decisions / unit - expected) ** 2 / variance)


def _compute_decisions(tree: Tree, table: Table, leaves: Ints | None) -> Floats:
    """Return each row's class index or number, from its `leaves` if they are known."""
    is_regression = tree.schema.target.is_regression
    if leaves is not None and not tree.blends:
        return np.asarray((tree.value[:, 0] if is_regression else tree.label)[leaves])
    values = predict_values(tree, table, 1)
    return np.asarray(values[:, 0] if is_regression else tree.choose_classes(values))


def _find_heaviest_splits(tree: Tree, count: int) -> Bools:
    splits = np.flatnonzero(~tree.is_leaf)
    heaviest = splits[np.argsort(-tree.weight[splits], kind="stable")[:count]]
    return np.isin(np.arange(tree.n_nodes), heaviest)


def _keep_heaviest_splits(tree: Tree, count: int) -> Tree:
    if tree.n_nodes - tree.n_leaves <= count:
        return tree
    return collapse_nodes(tree, ~_find_heaviest_splits(tree, count))


def _summarize_splits(tree: Tree, nodes: Ints, resamples: list[_Resample]) -> pl.DataFrame:
    features = np.array([resample.features for resample in resamples])
    thresholds = np.array([resample.thresholds for resample in resamples])
    rows = []
    for index, node in enumerate(nodes.tolist()):
        split = tree[node].split
        assert split is not None
        counts = np.bincount(features[:, index] + 1, minlength=len(tree.schema.columns) + 1)[1:]
        frequency = counts[split.feature] / len(resamples)
        counts[split.feature] = 0
        has_threshold = split.test in (Test.AT_LEAST, Test.AT_MOST)
        found = thresholds[features[:, index] == split.feature, index]
        found = found[~np.isnan(found)]
        interval: list[float | None] = [None, None]
        if has_threshold and len(found):
            interval = [
                float(np.quantile(found, QUANTILES[0], method="lower")),
                float(np.quantile(found, QUANTILES[1], method="higher")),
            ]
        rows.append(
            (
                node,
                tree.schema.names[split.feature],
                format_split(split, tree),
                round(tree.n_rows[node]),
                frequency,
                float(split.threshold) if has_threshold else None,
                *interval,
                tree.schema.names[counts.argmax()] if counts.any() else None,
                counts.max() / len(resamples) if counts.any() else None,
            )
        )
    numbers = ("frequency", "threshold", "threshold_low", "threshold_high")
    schema = {
        "node": pl.Int64,
        "feature": pl.String,
        "split": pl.String,
        "rows": pl.Int64,
        **dict.fromkeys(numbers, pl.Float64),
        "alternative": pl.String,
        "alternative_frequency": pl.Float64,
    }
    return pl.DataFrame(rows, schema, orient="row")


def _summarize_features(tree: Tree, resamples: list[_Resample]) -> pl.DataFrame:
    importances = np.array([resample.importances for resample in resamples])
    low, high = np.quantile(importances, QUANTILES, axis=0)
    frame = pl.DataFrame(
        {
            "feature": list(tree.schema.names),
            "frequency": (importances > 0).mean(axis=0),
            "importance": tree.importances,
            "importance_low": low,
            "importance_high": high,
        }
    )
    frame = frame.filter(np.array([not column.is_excluded for column in tree.schema.columns]))
    return frame.sort("importance", "frequency", descending=True, maintain_order=True)
