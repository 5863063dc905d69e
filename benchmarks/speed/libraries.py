"""Each library's fit, from the user's table to a model. It gives a function that counts leaves."""

import os

import numpy as np
import pandas as pd

CORES = len(os.sched_getaffinity(0))


def make_gaintree_model(regression=False, **settings):
    import gaintree as gt

    return (gt.TreeRegressor if regression else gt.TreeClassifier)(**{"prune": "none", **settings})


def make_scikit_learn_model(regression=False, **settings):
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if regression:
        return DecisionTreeRegressor(random_state=0, **settings)
    return DecisionTreeClassifier(**{"criterion": "entropy", "random_state": 0, **settings})


def fit_gaintree(X, y, weights, **settings):
    return make_gaintree_model(**settings).fit(X, y, weights).get_n_leaves


def fit_tree(tree, X, y, weights, rounds):
    """Alone, or in so many rounds of AdaBoost."""
    if not rounds:
        return tree.fit(X, y, weights).get_n_leaves
    from sklearn.ensemble import AdaBoostClassifier

    trees = AdaBoostClassifier(tree, n_estimators=rounds).fit(X, y, weights).estimators_
    return lambda: sum(tree.get_n_leaves() for tree in trees)


def fit_drop_in(X, y, weights, rounds=0, **settings):
    from gaintree.sklearn import DecisionTreeClassifier

    return fit_tree(DecisionTreeClassifier(random_state=0, **settings), X, y, weights, rounds)


def fit_scikit_learn(X, y, weights, rounds=0, **settings):
    if isinstance(X, pd.DataFrame):
        X = pd.get_dummies(X, dtype=np.float32)
    return fit_tree(make_scikit_learn_model(**settings), X, y, weights, rounds)


def fit_ydf(X, y, weights, max_depth=None):
    import ydf

    columns = X if isinstance(X, pd.DataFrame) else {f"x{j}": X[:, j] for j in range(X.shape[1])}
    data = X.assign(label=y) if isinstance(X, pd.DataFrame) else {**columns, "label": y}
    model = ydf.CartLearner(
        label="label",
        max_depth=max_depth + 1 if max_depth else -1,  # it counts the root as a level
        min_examples=1,
        validation_ratio=0.0,
        sorting_strategy="PRESORT",
        num_threads=CORES,
    ).train(data, verbose=0)
    return lambda: (model.num_nodes() + 1) // 2


def fit_xgboost(X, y, weights, max_depth=None):
    import xgboost

    settings = {"tree_method": "exact", "max_depth": max_depth or 100, "nthread": CORES}
    settings |= {"objective": "binary:logistic", "min_child_weight": 0, "lambda": 0}
    model = xgboost.train(settings, xgboost.DMatrix(X, y, nthread=CORES), num_boost_round=1)
    return lambda: model.get_dump()[0].count("leaf=")


def fit_lightgbm(X, y, weights, max_depth):
    import lightgbm

    settings = {"objective": "binary", "max_depth": max_depth, "num_leaves": 2**max_depth}
    settings |= {"min_data_in_leaf": 1, "num_threads": CORES, "verbose": -1}
    model = lightgbm.train(settings, lightgbm.Dataset(X, y), num_boost_round=1)
    return lambda: model.dump_model()["tree_info"][0]["num_leaves"]


FITS = {
    "gaintree": fit_gaintree,
    "drop-in": fit_drop_in,
    "scikit-learn": fit_scikit_learn,
    "YDF": fit_ydf,
    "XGBoost": fit_xgboost,
    "LightGBM": fit_lightgbm,
}
MODELS = {"gaintree": make_gaintree_model, "scikit-learn": make_scikit_learn_model}
