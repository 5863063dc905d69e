"""One of each kind of model, fitted once on a table with every kind of column."""

from functools import cache

import gaintree as gt
from tests.tables import make_random_table

# The estimator, its parameters, and the number of classes.
KINDS = {
    "two classes": ("TreeClassifier", {"prune": "none"}, 2),
    "pruned gini": (
        "TreeClassifier",
        {"criterion": "gini", "min_samples_leaf": 3, "prune": "cost_complexity", "ccp_alpha": 0.01},
        3,
    ),
    "gain ratio": (
        "TreeClassifier",
        {"criterion": "gain_ratio", "prune": "none", "max_depth": 6},
        3,
    ),
    "class weights": ("TreeClassifier", {"prune": "none", "class_weight": {"k0": 0.3}}, 2),
    "regression": ("TreeRegressor", {"prune": "none", "max_leaf_nodes": 20}, 0),
    "look-ahead": ("TreeClassifier", {"prune": "none", "lookahead": 2, "max_depth": 4}, 2),
    "optimal": ("OptimalTreeClassifier", {"max_depth": 2}, 2),
    "auto": ("AutoTreeClassifier", {"cv": 2}, 2),
    "id3": ("ID3Classifier", {}, 3),
    "c45": ("C45Classifier", {"prune": "none"}, 3),
    "c45 without blending": ("C45Classifier", {"subtree_raising": False, "missing": "branch"}, 2),
}


@cache
def fit_named_model(kind, seed=0):
    """The model, X and y."""
    estimator, parameters, n_classes = KINDS[kind]
    X, y = make_random_table(seed, n_classes=n_classes)
    return getattr(gt, estimator)(**parameters).fit(X, y), X, y


@cache
def make_staircase(n_steps=1500):
    """A model as deep as its table is long, X and y."""
    X, y = {"x": [float(i) for i in range(n_steps)]}, [i % 2 for i in range(n_steps)]
    return gt.TreeClassifier(prune="none").fit(X, y), X, y
