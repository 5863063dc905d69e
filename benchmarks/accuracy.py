"""Five-fold accuracy and tree size on public tables, beside a tuned scikit-learn tree.

GAINTREE_TABLES names the directory of tables. Scores do not depend on the machine or its load.
"""

import argparse
import json
import sys
import warnings
from functools import cache

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gaintree as gt
from benchmarks.publish import format_table, publish_section
from tests.tables import get_public_directory, load_public

ALPHAS = np.array([0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2])
SEEDS = (0, 101, 102)  # of the folds
ESTIMATORS = ("TreeClassifier", "AutoTreeClassifier")
RECORDED = {"sklearn_ccp": "tuned scikit-learn", "c50": "C5.0", "j48": "J48"}


def make_folds(n_rows, seed):
    fold = np.empty(n_rows, int)
    fold[np.random.default_rng(seed).permutation(n_rows)] = np.arange(n_rows) % 5
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]


def score_peer(name, seed, regression):
    """The same for scikit-learn, on one-hot columns, with `ccp_alpha` tuned by inner folds."""
    X, y = load_public(name)
    X, y = pd.get_dummies(X.to_pandas()).to_numpy(np.float32), y.to_numpy()
    results = []
    for train, test in make_folds(len(y), seed):
        if regression:
            tree, alphas = DecisionTreeRegressor(random_state=0), ALPHAS * y[train].var()
            inner = KFold(3, shuffle=True, random_state=0)
        else:
            tree, alphas = DecisionTreeClassifier(criterion="entropy", random_state=0), ALPHAS
            inner = StratifiedKFold(3, shuffle=True, random_state=0)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            search = GridSearchCV(tree, {"ccp_alpha": alphas}, cv=inner).fit(X[train], y[train])
        results.append((search.score(X[test], y[test]), search.best_estimator_.get_n_leaves()))
    return np.mean(results, axis=0)


def score_gaintree(estimator, name, seed):
    """Mean score and mean leaves over the folds, with default settings."""
    X, y = load_public(name)
    results = []
    for train, test in make_folds(len(y), seed):
        model = getattr(gt, estimator)(n_jobs=1).fit(X[train], y[train])
        results.append((model.score(X[test], y[test]), model.get_n_leaves()))
    print(estimator, name, seed, np.mean(results, axis=0), file=sys.stderr)
    return np.mean(results, axis=0)


def format_cell(result, style=".1%"):
    return f"{result[0]:{style}} ({result[1]:,.1f})"


def format_overall(results):
    scores, leaves = np.transpose(results)
    return format_cell((scores.mean(), np.exp(np.log(leaves).mean())), ".2%")


def format_by_table(names, get_result):
    recorded = json.loads((get_public_directory() / "peers.json").read_text())
    columns = [[get_result(estimator, name, 0) for name in names] for estimator in ESTIMATORS]
    for get_peer_result in RECORDED:
        columns.append(
            [[recorded[n][get_peer_result][key] for key in ("accuracy", "leaves")] for n in names]
        )
    rows = [
        [name, *map(format_cell, results)] for name, *results in zip(names, *columns, strict=True)
    ]
    header = ["table", *ESTIMATORS, *RECORDED.values()]
    return format_table(header, [*rows, ["**all**", *map(format_overall, columns)]])


def format_by_seed(names, get_result, get_peer_result):
    rows = []
    for seed in SEEDS:
        columns = [
            [get_result(estimator, name, seed) for name in names] for estimator in ESTIMATORS
        ]
        columns.append([get_peer_result(name, seed, False) for name in names])
        rows.append([str(seed), *map(format_overall, columns)])
    return format_table(["fold seed", *ESTIMATORS, "tuned scikit-learn"], rows)


def format_regression_table(names, get_result, get_peer_result):
    rows = [
        [
            name,
            format_cell(get_result("TreeRegressor", name, 0), ".3f"),
            format_cell(get_peer_result(name, 0, True), ".3f"),
        ]
        for name in names
    ]
    return format_table(["table", "TreeRegressor", "tuned scikit-learn"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="a directory for results, so that a run can be resumed")
    cache_directory = parser.parse_args().cache
    get_result, get_peer_result = (
        cache(joblib.Memory(cache_directory, verbose=0).cache(f))
        for f in (score_gaintree, score_peer)
    )
    index = json.loads((get_public_directory() / "index.json").read_text())
    tasks = {name: metadata["task"] for name, metadata in index.items() if metadata["rows"] >= 100}
    classes = [name for name, task in tasks.items() if task == "classification"]
    numbers = [name for name, task in tasks.items() if task == "regression"]
    publish_section(
        "docs/accuracy.md",
        "regression",
        format_regression_table(numbers, get_result, get_peer_result),
    )
    publish_section("docs/accuracy.md", "tables", format_by_table(classes, get_result))
    publish_section(
        "docs/accuracy.md", "seeds", format_by_seed(classes, get_result, get_peer_result)
    )


if __name__ == "__main__":
    main()
