"""How the default tree varies with its seed and its rows, and checks of `assess_stability`."""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np

import gaintree as gt
from benchmarks.everyday import load_table
from benchmarks.publish import format_table, publish_section
from tests.tables import load_public

N_SIMULATIONS = 100


def measure_table(entry):
    """Return the size spread among five seeds, and the prediction variance among five folds."""
    X, y = load_table(entry)
    is_regression = entry["task"] == "regression"
    estimator = gt.TreeRegressor if is_regression else gt.TreeClassifier
    sizes = [estimator(random_state=seed, n_jobs=1).fit(X, y).get_n_leaves() for seed in range(5)]
    fold = np.argsort(np.random.default_rng(0).permutation(len(y))) % 5
    models = [estimator(n_jobs=1).fit(X[fold != k], y[fold != k]) for k in range(5)]
    predictions = [m.predict(X)[:, None] if is_regression else m.predict_proba(X) for m in models]
    actual = y[:, None] if is_regression else y[:, None] == np.unique(y)
    variance = np.var(predictions, axis=0, ddof=1).mean(axis=0).sum() / actual.var(axis=0).sum()
    return max(sizes) / min(sizes), variance


def measure_coverage(estimator):
    """Return the share of simulated step functions whose threshold the root's interval holds."""
    n_covered = 0
    for seed in range(N_SIMULATIONS):
        rng = np.random.default_rng(seed)
        X = rng.random((400, 3))
        threshold = rng.uniform(0.3, 0.7)
        y = X[:, 0] >= threshold
        if isinstance(estimator, gt.TreeRegressor):
            y = y + rng.normal(size=400)
        else:
            y = rng.random(400) < np.where(y, 0.8, 0.2)
        splits = estimator.fit(X, y).assess_stability(X, y, n_resamples=60).splits
        n_covered += splits["threshold_low"][0] <= threshold <= splits["threshold_high"][0]
    return n_covered / N_SIMULATIONS


def measure_cost():
    """Return the CPU time of 200 resamples of adult, in default fits."""
    X, y = load_public("adult")
    model = gt.TreeClassifier(n_jobs=1).fit(X, y)
    model.assess_stability(X, y, n_resamples=2)  # loads the kernels
    start = time.process_time()
    for _ in range(3):
        model.fit(X, y)
    middle = time.process_time()
    model.assess_stability(X, y)
    return (time.process_time() - middle) / ((middle - start) / 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds the everyday tables' index.json")
    index = json.loads((parser.parse_args().directory / "index.json").read_text())
    warnings.simplefilter("ignore", gt.GaintreeWarning)
    spreads, variances = np.transpose([measure_table(entry) for entry in index.values()])
    estimators = gt.TreeClassifier(n_jobs=1), gt.TreeRegressor(n_jobs=1)
    coverages = ", ".join(f"{measure_coverage(estimator):.0%}" for estimator in estimators)
    rows = [
        [
            "most leaves ÷ fewest among five seeds: median of the tables",
            f"{np.median(spreads):.2f}",
        ],
        ["variance of five folds' predictions ÷ the target's: mean", f"{variances.mean():.4f}"],
        ["simulated thresholds inside their 90% interval: classes, numbers", coverages],
        ["CPU time of 200 resamples of adult, in default fits", f"{measure_cost():.0f}"],
    ]
    publish_section("docs/stability.md", "figures", format_table(["figure", "value"], rows))


if __name__ == "__main__":
    main()
