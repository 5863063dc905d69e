"""`to_sklearn` returns a real scikit-learn tree with the same predictions."""

import pickle

import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, plot_tree

import gaintree as gt
from gaintree.errors import DataError, ExportError
from gaintree.export.sklearn import to_sklearn
from gaintree.table import conform_rows
from gaintree.tree import predict
from tests.export.cases import (
    FITS,
    LEARNER_SETTINGS,
    fit_tree,
    make_boundary_rows,
    make_chain_case,
    make_special_name_case,
)
from tests.tables import load_bundled, load_public, make_random_table


def assert_pipeline_matches_tree(tree, frame):
    pipeline, rows = to_sklearn(tree), conform_rows(frame, tree.schema)
    assert pipeline.predict(frame).tolist() == predict.predict(tree, rows).tolist()
    if tree.schema.target.classes:
        expected = predict.predict_values(tree, rows)
        np.testing.assert_allclose(pipeline.predict_proba(frame), expected, rtol=0, atol=1e-9)
    if tree.n_children.max() <= 2:
        leaves = pipeline[-1].apply(pipeline[:-1].transform(frame))
        assert leaves.tolist() == predict.apply(tree, rows).tolist()


@pytest.mark.parametrize(("algorithm", "variant"), FITS)
def test_pipeline_matches_every_learner(algorithm, variant):
    settings = LEARNER_SETTINGS.get(algorithm, [{}])[variant]
    for seed in range(3):
        X, y = make_random_table(seed, 80, 0 if "criterion" in settings else 3)
        X = X.drop("large")
        tree = fit_tree(X, y, algorithm, **settings)
        if tree.blends:
            with pytest.raises(ExportError, match='missing="branch"'):
                to_sklearn(tree)
        else:
            assert_pipeline_matches_tree(tree, make_boundary_rows(tree, X))


def test_pipeline_handles_special_names_and_deep_trees():
    assert_pipeline_matches_tree(*make_special_name_case())
    assert_pipeline_matches_tree(*make_chain_case(2500))


@pytest.mark.parametrize(
    "pair",
    [[1.0, 1 + 1e-15], [2**60, 2**60 + 1], [1e300, np.inf], [-np.inf, -1e300], [0.0, 5e-324]],
)
def test_float32_rounding_preserves_threshold_side(pair):
    X = pl.DataFrame({"x": pair})
    tree = fit_tree(X, ["a", "b"])
    assert_pipeline_matches_tree(tree, make_boundary_rows(tree, X))


def test_close_thresholds_on_different_paths_stay_distinct():
    X = pl.DataFrame({"side": [0, 0, 0, 1, 1, 1], "x": [0.0, 2, 2, 0, 0, 2 + 1e-12]})
    tree = fit_tree(X, list("abbccd"))
    assert tree.feature[:3].tolist() == [0, 1, 1]
    assert_pipeline_matches_tree(tree, make_boundary_rows(tree, X))


def test_to_sklearn_raises_when_float32_merges_thresholds():
    with pytest.raises(ExportError, match=r"float32.*subtract an offset"):
        to_sklearn(fit_tree({"x": [10**9, 10**9 + 1, 10**9 + 2]}, ["a", "b", "a"]))


def test_tie_goes_to_first_declared_class():
    y = pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"]))
    assert to_sklearn(fit_tree({"x": ["same", "same"]}, y)).predict({"x": ["same"]}).tolist() == [
        "z"
    ]


def test_c45_pipeline_raises_only_on_missing_value():
    X, y = load_bundled("weather-numeric")
    tree = fit_tree(X, y, "c45")
    assert_pipeline_matches_tree(tree, X)
    with pytest.raises(DataError, match='missing="branch"'):
        to_sklearn(tree).predict(X.clear(1))


def test_exported_tree_equals_sklearn_fit():
    X, y = load_bundled("iris")
    X = X[:, 2:3].to_numpy()
    pipeline = gt.TreeClassifier(max_depth=2, prune="none").fit(X, y).to_sklearn()
    reference = DecisionTreeClassifier(criterion="entropy", max_depth=2).fit(X, y)
    assert type(pipeline) is Pipeline
    assert type(pipeline[-1]) is DecisionTreeClassifier
    assert pipeline[-1].get_depth() == 2
    for name in ("threshold", "impurity", "n_node_samples", "weighted_n_node_samples", "value"):
        actual, expected = getattr(pipeline[-1].tree_, name), getattr(reference.tree_, name)
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.ID3Classifier])
def test_pipeline_works_with_pickle_plot_tree_and_shap(estimator):
    shap = pytest.importorskip("shap")
    X, y = load_bundled("penguins")
    model = estimator(max_depth=4, prune="none").fit(X, y)
    pipeline = pickle.loads(pickle.dumps(model.to_sklearn()))
    names = pipeline[:-1].get_feature_names_out()
    axes = FigureCanvasAgg(Figure()).figure.add_subplot()
    boxes = plot_tree(pipeline[-1], feature_names=names, ax=axes)
    assert any("island" in box.get_text() for box in boxes)
    explainer = shap.TreeExplainer(pipeline[-1])
    values = explainer.shap_values(pipeline[:-1].transform(X))
    total = values.sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(total, model.predict_proba(X), atol=1e-6)


def test_pipeline_matches_on_adult_table():
    X, y = load_public("adult")
    assert_pipeline_matches_tree(fit_tree(X, y), X)
