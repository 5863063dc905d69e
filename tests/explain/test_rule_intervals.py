"""The coverage of the rules' intervals, by simulation from a known population."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import gaintree as gt

SIGNALS = {"noise": lambda X: 0 * X[:, 0], "signal": lambda X: (X[:, 0] > 0) + 0.3 * X[:, 1]}
PRUNING = {
    "pruned": {},
    "shallow": {"prune": "none", "max_depth": 2},
    "unpruned": {"prune": "none", "min_samples_leaf": 10},
}


def fit_model(task, X, means, rng, settings):
    if task == "classes":
        return gt.TreeClassifier(**settings).fit(X, rng.random(len(X)) < means)
    if task == "counts":
        years = rng.uniform(0.5, 4, len(X))
        model = gt.TreeRegressor(criterion="poisson", **settings)
        return model.fit(X, rng.poisson(means * years), exposure=years)
    return gt.TreeRegressor(**settings).fit(X, rng.normal(means, 0.4))


@pytest.mark.parametrize("task", ["classes", "numbers", "counts"])
@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("pruning", PRUNING)
def test_rules_intervals_cover_population_value(task, signal, pruning):
    rng = np.random.default_rng(0)
    population = rng.normal(size=(20_000, 5))
    means, is_covered = expit(SIGNALS[signal](population)), []
    prefix = "positive_" if task == "classes" else ""
    while len(is_covered) < 60:
        rows = rng.integers(len(population), size=500)
        model = fit_model(task, population[rows], means[rows], rng, PRUNING[pruning])
        leaves = model.apply(population)
        for leaf, low, high in model.rules()["leaf", f"{prefix}low", f"{prefix}high"].rows():
            if low is not None:
                is_covered.append(low <= means[leaves == leaf].mean() <= high)
    assert np.mean(is_covered) >= 0.88  # uncorrected intervals cover 0.4 to 0.6 of noise's leaves


def test_rules_interval_of_clear_split_is_nearly_wilsons():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = rng.random(5000) < np.where(X[:, 0] > 0, 0.8, 0.2)
    for rule in gt.TreeClassifier(max_depth=1).fit(X, y).rules().rows(named=True):
        expected = stats.binomtest(rule["agreeing"], rule["rows"]).proportion_ci(method="wilson")
        assert (rule["low"], rule["high"]) == pytest.approx(tuple(expected), abs=1e-3)
