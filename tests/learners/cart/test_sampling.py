"""Columns and cuts that are drawn at random."""

import numpy as np
import pytest

import gaintree as gt


def make_table(n_rows, n_columns=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X @ np.arange(1, n_columns + 1) ** 2 + rng.normal(size=n_rows) > 0


def list_root_splits(X, y, **settings):
    stump = gt.TreeClassifier(prune="none", max_depth=1, **settings)
    return [stump.set_params(random_state=seed).fit(X, y).tree_[0].split for seed in range(300)]


@pytest.mark.parametrize("settings", [{"max_features": "sqrt"}, {"splitter": "random"}])
def test_sampling_depends_on_seed_but_not_threads(settings):
    X, y = make_table(40_000)
    one, four, other = (
        gt.TreeClassifier(prune="none", n_jobs=n_jobs, random_state=seed, **settings).fit(X, y)
        for n_jobs, seed in [(1, 0), (4, 0), (1, 1)]
    )
    np.testing.assert_array_equal(one.tree_.threshold, four.tree_.threshold)
    assert not np.array_equal(one.tree_.threshold, other.tree_.threshold)
    assert one.score(X, y) == 1


def test_max_features_chooses_best_sampled_feature():
    X, y = make_table(300, 4)
    ranked = [int(name[1:]) for name in gt.rank_features(X, y)[:, 0]]
    wins = np.bincount(
        [split.feature for split in list_root_splits(X, y, max_features=2)], minlength=4
    )
    np.testing.assert_allclose(wins[ranked] / 300, [3 / 6, 2 / 6, 1 / 6, 0], atol=0.08)
    assert wins[ranked[-1]] == 0


def test_sampling_continues_until_feature_has_split():
    X, y = make_table(50)
    X[:, :5] = 1
    assert gt.TreeClassifier(prune="none", max_features=1).fit(X, y).score(X, y) == 1


def test_random_thresholds_are_uniform():
    X, y = np.array([[0.0, 1, 2, 2, 2, 2, 3, 9, 10]]).T, np.arange(9) % 2
    drawn = [
        split.threshold for split in list_root_splits(X, y, splitter="random", min_samples_leaf=2)
    ]
    cuts, counts = np.unique(drawn, return_counts=True)
    assert cuts.tolist() == [1.5, 2.5, 6]
    assert counts.min() > 75


@pytest.mark.parametrize("max_features", [0, 1.5, "all", True])
def test_invalid_max_features_raises(max_features):
    with pytest.raises(gt.GaintreeError, match="max_features must be"):
        gt.TreeClassifier(max_features=max_features).fit(*make_table(10))
