"""The drop-in beside scikit-learn's own trees, and in the tools that take those."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import tree as theirs
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import gaintree as gt
from gaintree import sklearn as ours

NAMES = ours.__all__
X, y = make_classification(600, 6, n_informative=4, n_redundant=0, flip_y=0.2, random_state=0)
X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, len(y))
NO_TIES = {"max_depth": 3, "min_samples_leaf": 25, "random_state": 0}
ARRAYS = ["children_left", "children_right", "feature", "threshold", "missing_go_to_left"]
ARRAYS += [
    "value",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "max_depth",
    "split_kind",
]


def make_pair(name, **settings):
    return [getattr(module, name)(**NO_TIES | settings) for module in (ours, theirs)]


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learns_checks_pass(name):
    check_estimator(getattr(ours, name)())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (NAMES[0], {}),
        (NAMES[0], {"criterion": "log_loss", "class_weight": {0: 3, 1: 1}, "ccp_alpha": 0.01}),
        (NAMES[1], {"min_samples_split": 0.3, "min_impurity_decrease": 0.004}),
        (NAMES[1], {"criterion": "poisson"}),
    ],
)
def test_fitted_tree_matches_sklearn(name, settings, monkeypatch):
    actual, reference = make_pair(name, **settings)
    reference.fit(X, y, weights)
    clone(actual).fit(X[:50], y[:50])  # caches the templates, which scikit-learn fits
    monkeypatch.delattr(theirs.BaseDecisionTree, "_fit")  # so that theirs cannot have grown it
    actual.fit(X, y, weights)
    is_split = reference.tree_.feature >= 0
    for array in ARRAYS:
        actual_values, expected = getattr(actual.tree_, array), getattr(reference.tree_, array)
        if array == "missing_go_to_left":  # a leaf's is whatever was in memory
            actual_values, expected = actual_values[is_split], expected[is_split]
        np.testing.assert_allclose(actual_values, expected, 1e-9, 1e-12, err_msg=array)
    assert vars(reference).keys() <= vars(actual).keys()
    assert actual.get_params() == reference.get_params()
    assert theirs.export_text(pickle.loads(pickle.dumps(actual))) == theirs.export_text(reference)


def test_zero_weight_class_keeps_probability_column():
    labels = np.array(["a", "b", "c"])[np.arange(6) % 3]
    model = ours.DecisionTreeClassifier().fit(X[:6], labels, labels != "a")
    assert model.predict_proba(X[1:3]).tolist() == [[0, 1, 0], [0, 0, 1]]


def test_fit_raises_on_missing_target():
    with pytest.raises(ValueError, match="y contains NaN"):
        ours.DecisionTreeRegressor().fit(X[:2], np.array([1, None]))


def test_multi_output_error_names_working_wrapper():
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        ours.DecisionTreeRegressor().fit(X, X[:, :2])
    assert (
        MultiOutputRegressor(ours.DecisionTreeRegressor()).fit(X, X[:, :2]).score(X, X[:, :2]) == 1
    )


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        (NAMES[0], lambda tree: AdaBoostClassifier(tree, n_estimators=5, random_state=0)),
        (NAMES[0], lambda tree: CalibratedClassifierCV(tree, cv=2)),
        (NAMES[0], lambda tree: GridSearchCV(tree, {"max_depth": [1, 2]}, cv=2)),
        (NAMES[1], lambda tree: BaggingRegressor(tree, n_estimators=5, random_state=0)),
    ],
)
def test_meta_estimators_match_sklearn(name, wrap):
    actual, reference = (wrap(tree).fit(X, y) for tree in make_pair(name, max_depth=2))
    method_name = "predict_proba" if name == NAMES[0] else "predict"
    np.testing.assert_allclose(getattr(actual, method_name)(X), getattr(reference, method_name)(X))


def test_one_hot_pipeline_matches_sklearn():
    codes = (X * 2).round()
    model = make_pipeline(OneHotEncoder(), ours.DecisionTreeClassifier()).fit(codes, y)
    reference = make_pipeline(OneHotEncoder(), theirs.DecisionTreeClassifier()).fit(codes, y)
    assert model.score(codes, y) == reference.score(codes, y)


@pytest.mark.parametrize("name", NAMES)
def test_plotting_and_inspection_match_sklearn(name):
    import shap
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def compute_outputs(model):
        drawn = theirs.plot_tree(model, ax=FigureCanvasAgg(Figure()).figure.add_subplot())
        texts = [label.get_text() for label in drawn], theirs.export_graphviz(model)
        dependence = partial_dependence(model, X, [0], grid_resolution=5)["average"]
        return texts, dependence, shap.TreeExplainer(model).shap_values(X)

    actual, reference = (compute_outputs(model.fit(X, y)) for model in make_pair(name))
    assert actual[0] == reference[0]
    np.testing.assert_allclose(actual[1], reference[1])
    np.testing.assert_allclose(actual[2], reference[2], atol=1e-12)


def test_dtreeviz_renders_tree():
    import dtreeviz

    model = ours.DecisionTreeClassifier(max_depth=1).fit(X, y)
    view = dtreeviz.model(model, X, y, feature_names=list("abcdef"), target_name="y")
    assert "<svg" in view.view().svg()
    assert "abcdef"[model.tree_.feature[0]] in view.explain_prediction_path(X[0])


@pytest.mark.parametrize("name", NAMES)
def test_skl2onnx_matches_predict(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    import skl2onnx

    model = getattr(ours, name)(max_depth=5).fit(X, y)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, X[:1]).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0].ravel(), model.predict(X), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_to_gaintree_matches_predict_on_thresholds(dtype, tmp_path):
    frame, labels = load_iris(return_X_y=True, as_frame=True)
    model = ours.DecisionTreeClassifier().fit(frame.astype(dtype), labels)
    model.to_gaintree().save(tmp_path / "model.json")
    converted = gt.load(tmp_path / "model.json")
    twentieths = np.random.default_rng(0).integers(0, 160, (20_000, 4))
    data = pd.DataFrame((twentieths / 20).astype(dtype), columns=frame.columns)
    np.testing.assert_array_equal(converted.predict(data), model.predict(data))
    in_sql = duckdb.sql(converted.to_sql("data")).df()["prediction"]
    np.testing.assert_array_equal(in_sql, model.predict(data))


def test_to_gaintree_explains_splits(tmp_path):
    frame, labels = load_iris(return_X_y=True, as_frame=True)
    model = ours.DecisionTreeClassifier(max_depth=2, class_weight={0: 2, 1: 1, 2: 1})
    converted = model.fit(frame, labels).to_gaintree()
    for node in (0, 2):
        working = converted.working(frame, labels, node=node)
        assert " wins" in working.verdict
        assert not working.notes
    assert "2.45" in converted.to_text()
    converted.report(frame, labels, tmp_path / "report.html")
    assert clone(converted).fit(frame, labels).get_n_leaves() == model.get_n_leaves()
