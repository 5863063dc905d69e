"""`categorical_features` in the drop-in, against scikit-learn's own trees."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor

import gaintree as gt
import gaintree.sklearn

NAMES = gaintree.sklearn.__all__
PARAMS = {"max_depth": 3, "min_samples_leaf": 20, "random_state": 0}


def make_frame(seed, n_categories=40, n_rows=800):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, n_categories, n_rows)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).round(2),
            "shop": pd.Categorical([f"shop {code}" for code in codes]),
            "floor": pd.Categorical(rng.choice([3, 7, 20], n_rows)),
        }
    )
    signal = np.sin(codes * 2.0) + frame["size"] + (frame["floor"] == 7)
    frame.loc[rng.random(n_rows) < 0.1, "shop"] = np.nan
    frame.loc[rng.random(n_rows) < 0.1, "size"] = np.nan
    return frame, (signal + rng.normal(size=n_rows) > 0.3).to_numpy(int)


X, y = make_frame(0)
weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
X_with_unseen, _ = make_frame(1, n_categories=50)


def make_pair(name, **params):
    modules = (gaintree.sklearn, sklearn.tree)
    return [getattr(module, name)(**PARAMS | params) for module in modules]


def predict_values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("selector", ["from_dtype", ["shop", "floor"], [1, 2], [False, True, True]])
def test_fit_matches_sklearn_for_each_selector(name, selector):
    actual, expected = (
        model.fit(X, y, weights) for model in make_pair(name, categorical_features=selector)
    )
    assert {1, 2} <= set(actual.tree_.feature)
    assert vars(expected).keys() <= vars(actual).keys()
    np.testing.assert_array_equal(actual.is_categorical_, expected.is_categorical_)
    np.testing.assert_allclose(predict_values(actual, X), predict_values(expected, X))
    np.testing.assert_allclose(actual.feature_importances_, expected.feature_importances_)
    for array in ("threshold", "split_kind"):
        actual_values, expected_values = (getattr(m.tree_, array) for m in (actual, expected))
        np.testing.assert_array_equal(np.sort(actual_values), np.sort(expected_values))


def test_refit_without_categories_discards_the_encoder():
    model = gaintree.sklearn.DecisionTreeClassifier(categorical_features="from_dtype").fit(X, y)
    numbers = np.arange(len(y))[:, None]
    for selector in ("from_dtype", None):
        model.set_params(categorical_features=selector).fit(numbers, y)
        assert model.is_categorical_ is None
        assert not hasattr(model, "feature_names_in_")
        assert model.score(numbers, y) == 1


@pytest.mark.parametrize("missing", [np.nan, None])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 1], [0, 0, 0, 0, 1], [1, 1, 0, 0, 1]])
def test_unseen_category_is_predicted_as_missing(missing, labels):
    train = np.array(["a", "a", "b", "b", missing], object)[:, None]
    test = np.array(["a", "b", missing, "new"], object)[:, None]
    model = gaintree.sklearn.DecisionTreeClassifier(categorical_features=[0]).fit(train, labels)
    expected = [labels[0], labels[2], labels[4], labels[4]]
    assert model.predict(test).tolist() == expected
    assert model.to_gaintree().predict(test).tolist() == expected


def test_fit_on_polars_enum_with_nulls_matches_sklearn():
    frame = pl.DataFrame({"shop": X["shop"].astype(object).where(X["shop"].notna(), None).tolist()})
    frame = frame.cast(pl.Enum(X["shop"].cat.categories.tolist()))
    actual, expected = (
        model.fit(frame, y, weights)
        for model in make_pair(NAMES[1], categorical_features="from_dtype")
    )
    np.testing.assert_allclose(actual.predict(frame), expected.predict(frame))
    np.testing.assert_allclose(actual.to_gaintree().predict(frame), expected.predict(frame))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_leaf_nodes": 12, "monotonic_cst": [1, 0, 0]},
        {"splitter": "random"},
        {"splitter": "random", "max_leaf_nodes": 30, "ccp_alpha": 1e-4},
    ],
)
def test_to_gaintree_predicts_the_same_after_saving(name, params, tmp_path):
    model = getattr(gaintree.sklearn, name)(
        categorical_features="from_dtype", random_state=0, **params
    )
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    model.to_gaintree().save(tmp_path / "model.json")
    converted = gt.load(tmp_path / "model.json")
    data = X_with_unseen
    np.testing.assert_allclose(predict_values(converted, data), predict_values(model, data))
    sql_predictions = duckdb.sql(converted.to_sql("data")).df()["prediction"]
    np.testing.assert_allclose(sql_predictions, model.predict(data))


def test_random_splitter_matches_sklearn_with_many_categories_and_classes():
    frame, labels = make_frame(2, n_categories=400, n_rows=1500)
    labels = labels + (frame["floor"] == 3)
    actual, expected = make_pair(NAMES[0], categorical_features="from_dtype", splitter="random")
    paths = [model.cost_complexity_pruning_path(frame, labels) for model in (actual, expected)]
    np.testing.assert_allclose(paths[0].ccp_alphas, paths[1].ccp_alphas)
    np.testing.assert_array_equal(
        actual.fit(frame, labels).apply(frame), expected.fit(frame, labels).apply(frame)
    )
    with pytest.raises(ValueError, match=r"should be integers in \[0, 255\]"):
        actual.set_params(splitter="best").fit(frame, labels > 0)


def test_sklearn_tools_read_categorical_splits():
    model = make_pair(NAMES[0], categorical_features="from_dtype")[0].fit(X, y)
    n_nodes = model.tree_.node_count
    visits = model.decision_path(X).sum(axis=0)
    np.testing.assert_array_equal(np.ravel(visits), model.tree_.n_node_samples)
    assert sklearn.tree.export_text(model).count("class:") == model.get_n_leaves()
    assert sklearn.tree.export_graphviz(model).count("samples =") == n_nodes
    axes = FigureCanvasAgg(Figure()).figure.add_subplot()
    labels = [label.get_text() for label in sklearn.tree.plot_tree(model, ax=axes)]
    assert sum("samples =" in label for label in labels) == n_nodes


@pytest.mark.parametrize(
    ("name", "ensemble"), [(NAMES[0], AdaBoostClassifier), (NAMES[1], BaggingRegressor)]
)
def test_ensembles_of_categorical_trees_match_sklearn(name, ensemble):
    codes = np.column_stack([X["size"].fillna(0), X["shop"].cat.codes % 6, X["floor"]])
    actual, expected = (
        ensemble(tree, n_estimators=4, random_state=0).fit(codes, y, weights)
        for tree in make_pair(name, categorical_features=[1, 2], max_depth=2)
    )
    np.testing.assert_allclose(predict_values(actual, codes), predict_values(expected, codes))
