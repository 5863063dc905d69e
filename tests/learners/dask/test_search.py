"""The same code without worker processes, which allows many more tables."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import gaintree as gt
from gaintree.learners.dask import hand_off, level, search
from tests.learners.dask.helpers import assert_same_tree, make_partitioned_frame
from tests.tables import make_random_table


@pytest.fixture(autouse=True)
def _use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def _use_few_bins(monkeypatch):
    """So few bins that bounds, further rounds and compaction are all needed on a small table."""
    for name, value in {
        "NUMBERS_PER_ROUND": 800,
        "LISTED_PER_BIN": 0.4,
        "MAX_BINS": 6,
        "MIN_BINS": 4,
    }.items():
        monkeypatch.setattr(level, name, value)
    monkeypatch.setattr(search, "MAX_STORED_BINS", 12)


@pytest.mark.usefixtures("_use_few_bins")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("entropy", 2), ("entropy", 4), ("gini", 3), ("gain_ratio", 2), ("squared_error", 0)],
)
def test_bin_bounds_preserve_best_split(criterion, n_classes, seed):
    X, y = make_random_table(seed, 400, n_classes)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 2.5], 400) if seed else None
    assert_same_tree(X, y, weights, seed=seed, criterion=criterion, max_depth=3)


@pytest.mark.usefixtures("_use_few_bins")
def test_ties_and_extreme_values_match_in_memory():
    x = np.repeat([-np.inf, -1e300, -0.0, 0.0, 5e-324, *range(1, 20), np.inf], 2)
    X = pl.DataFrame({"a": x, "b": np.repeat([-(2**63), *range(23), 2**63 - 1], 2)})
    assert_same_tree(X, pl.Series(np.arange(50) % 2), max_depth=5)


@pytest.mark.parametrize("hand_off", [0, 90])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_leaf_nodes": 7},
        {"min_samples_leaf": 0.1, "min_samples_split": 70},
        {"min_weight_fraction_leaf": 0.08, "class_weight": "balanced"},
        {"min_impurity": 0.6, "max_purity": 0.8, "min_impurity_decrease": 0.02},
        {"max_depth": 3, "categorical_features": ["integer"], "ccp_alpha": 0.03},
        {"max_depth": 4, "prune": "error_based"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_stopping_and_pruning_match_in_memory(settings, hand_off):
    assert_same_tree(*make_random_table(2, 300, 3), hand_off=hand_off, **settings)


@pytest.mark.usefixtures("_use_few_bins")
def test_later_rounds_read_narrowed_copy(caplog):
    x = np.random.default_rng(0).permutation(600)
    y = pl.Series((x > 500) & (x // 9 % 2 == 0))  # the first split closes most rows
    caplog.set_level("INFO", "gaintree.distributed")
    assert_same_tree(pl.DataFrame({"x": x / 7}), y, max_depth=3)
    passes, rounds = np.array([record.args[2:4] for record in caplog.records]).T
    assert passes[0] < rounds[0]
    assert passes[-1] == 0


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 3), ("squared_error", 0)])
def test_shuffle_preserves_missing_values_and_weights(criterion, n_classes, monkeypatch):
    monkeypatch.setattr(hand_off, "MAX_PIECES", 0)
    X, y = make_random_table(3, 300, n_classes)
    weights = np.random.default_rng(0).choice([1, 2, 3], 300)
    assert_same_tree(X, y, weights, hand_off=160, criterion=criterion, max_depth=3)


@pytest.mark.parametrize("prune", ["auto", "reduced_error"])
def test_hold_out_is_independent_of_partitioning(prune):
    X, y = make_random_table(0, 1500)
    frames = [make_partitioned_frame(X.with_columns(y), seed) for seed in (0, 1)]
    with dask.config.set({"gaintree.hand-off-rows": 900}):
        first, second = (
            gt.TreeClassifier(prune=prune).fit(frame[X.columns], frame["y"]) for frame in frames
        )
    assert first.to_text() == second.to_text()
    assert 3 < first.get_n_leaves() < gt.TreeClassifier(prune="none").fit(X, y).get_n_leaves() / 2


def test_target_aligns_with_parquet_partitions(tmp_path):
    X, y = make_random_table(0, 300)
    for number, part in enumerate(X.with_columns(y).iter_slices(50)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    frame = dd.read_parquet(tmp_path, dtype_backend="pyarrow")
    model = gt.TreeClassifier().fit(frame[X.columns], frame["y"])
    assert model.to_text() == gt.TreeClassifier().fit(X, y).to_text()


def make_unverified_frame(*parts):
    frames = [dask.delayed(pd.DataFrame)(part) for part in parts]
    frame = dd.from_delayed(frames, meta=pd.DataFrame(parts[0]), verify_meta=False)
    return frame[["x"]], frame["y"]


def test_integer_and_float_partitions_merge():
    with dask.config.set({"gaintree.hand-off-rows": 0}):
        model = gt.TreeClassifier(prune="none").fit(
            *make_unverified_frame({"x": [1, 2], "y": [0, 0]}, {"x": [2.5, None], "y": [1, 1]})
        )
    assert model.tree_[0].split.threshold == 2.25


def test_mismatched_partitions_raise():
    with pytest.raises(
        gt.GaintreeError,
        match=r"Partitions 0 and 1 disagree about column 'x' \(numbers against text",
    ):
        gt.TreeClassifier().fit(
            *make_unverified_frame({"x": [1], "y": [0]}, {"x": ["one"], "y": [1]})
        )


def test_unsupported_settings_raise_on_dask():
    X, y = make_unverified_frame({"x": [1, 2], "y": [0, 1]})
    for model, labels, message in [
        (gt.C45Classifier(), y, "c45 algorithm cannot run on Dask"),
        (gt.TreeClassifier(lookahead=2), y, "lookahead must be 1 on Dask"),
        (gt.TreeRegressor(criterion="poisson"), y, 'criterion="poisson" cannot be used on Dask'),
        (gt.TreeClassifier(), [0, 1], "y must be one too"),
    ]:
        with pytest.raises(gt.GaintreeError, match=message):
            model.fit(X, labels)


@pytest.mark.usefixtures("_use_few_bins")
def test_adjusted_gain_ratio_matches_in_memory():
    settings = {"criterion": "gain_ratio", "split_selection": "adjusted", "max_depth": 4}
    assert_same_tree(*make_random_table(4, 300, 3), hand_off=60, **settings)
