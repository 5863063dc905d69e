"""Every estimator offers the same methods, and they answer alike after saving or pickling."""

import copy
import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import gaintree as gt
from tests.surface.listing import list_members
from tests.tables import load_bundled

ESTIMATORS = [
    gt.TreeClassifier(max_depth=2, class_weight={"Gentoo": 2}),
    gt.TreeRegressor(max_depth=2),
    gt.ID3Classifier(max_depth=2, criterion="gain_ratio", prune="reduced_error"),
    gt.C45Classifier(max_depth=2, missing="branch"),
    gt.AutoTreeClassifier(max_leaf_nodes=3, cv=2),
    gt.OptimalTreeClassifier(max_depth=2),
]
FOR_CLASSES = {"predict_proba", "predict_log_proba", "classes_", "n_classes_", "plot_roc"}
FOR_CLASSES |= {"tune_threshold", "threshold_"}

each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def words(figure):
    return re.findall(r">([^<]+)</text>", figure._repr_svg_())


def calls(X, y, directory):
    """For each method that takes arguments or gives no plain value, a call that gives one."""

    def written(write):
        write(directory / "written")
        return (directory / "written").read_bytes()

    def on_rows(name):
        return lambda model: getattr(model, name)(X).tolist()

    adverse = "low" if y.dtype.is_numeric() else y[0]
    by_row = ("predict", "predict_proba", "predict_log_proba", "apply", "shap_values")
    return {name: on_rows(name) for name in by_row} | {
        "save": lambda model: written(model.save),
        "report": lambda model: written(lambda path: model.report(X, y, path, cv=0)),
        "predict_interval": lambda model: model.predict_interval(X),
        "refit": lambda model: model.refit(X, y).to_text(),
        "update_splits": lambda model: model.update_splits(X, y).to_text(),
        "assess_stability": lambda model: model.assess_stability(X, y, n_resamples=2).agreement,
        "evaluate": lambda model: model.evaluate(X, y).to_dicts(),
        "get_reason_codes": lambda model: model.get_reason_codes(X, adverse=adverse).to_dicts(),
        "find_counterfactuals": lambda model: model.find_counterfactuals(X, y[0]).to_dicts(),
        "score": lambda model: model.score(X, y),
        "decision_path": lambda model: model.decision_path(X).toarray(),
        "explain": lambda model: model.explain(X).to_dicts(),
        "segments": lambda model: model.segments(X, y).to_dicts(),
        "drift": lambda model: model.drift(X[::2]).to_dicts(),
        "plot_lift": lambda model: model.plot_lift(X, y).axes[0].lines[0].get_data(),
        "plot_roc": lambda model: model.plot_roc(X, y).axes[0].lines[0].get_data(),
        "plot_calibration": lambda model: model.plot_calibration(X, y).axes[0].get_xlim(),
        "rules": lambda model: model.rules().to_dicts(),
        "working": lambda model: str(model.working(X, y)),
        "tree_": lambda model: model.tree_.value,
        "pruning_curve_": lambda model: repr(model.pruning_curve_),
        "plot": lambda model: words(model.plot()),
        "plot_importances": lambda model: len(model.plot_importances().axes[0].patches),
        "plot_regions": lambda model: model.plot_regions(X, y).axes[0].get_xlabel(),
        "plot_pruning_curve": lambda model: (
            model.plot_pruning_curve(X, y).axes[0].lines[1].get_data()
        ),
        "onnx_inputs": lambda model: {k: v.tolist() for k, v in model.onnx_inputs(X).items()},
        "to_excel": lambda model: (
            model.to_excel(directory / "t.xlsx", X)
            or gt.read_table(directory / "t.xlsx", sheet="Rows").rows()
        ),
        "to_onnx": lambda model: model.to_onnx().SerializeToString(),
        "to_sklearn": lambda model: model.to_sklearn().predict(X).tolist(),
    }


def exercise_model(model, name, special):
    if name in special:
        return special[name](model)
    found = getattr(model, name)
    return found() if callable(found) else found


@each_estimator
def test_estimators_share_documented_methods(estimator):
    shared = set(list_members(gt.TreeRegressor)) - {
        "cost_complexity_pruning_path",
        "predict_interval",
    }
    extra = {"predict_interval"} if isinstance(estimator, gt.TreeRegressor) else set(FOR_CLASSES)
    if "ccp_alpha" in estimator.get_params():
        extra.add("cost_complexity_pruning_path")
    if isinstance(estimator, gt.AutoTreeClassifier):
        extra |= {"with_size", "teacher_score_", "fidelity_"}
    if isinstance(estimator, gt.OptimalTreeClassifier):
        extra.add("optimal_")
    assert set(list_members(type(estimator))) == shared | extra


@each_estimator
def test_methods_need_fit_and_survive_saving(estimator, tmp_path):
    X, y = (part[::3] for part in load_bundled("penguins"))
    if isinstance(estimator, gt.TreeRegressor):
        X, y = X.drop("year"), X["year"]
    special = calls(X, y, tmp_path)
    names = set(list_members(type(estimator))) - {
        "fit",
        "edit",
        "with_size",
        "tune_threshold",  # needs a positive class
        "cost_complexity_pruning_path",
    }
    for name in names:
        with pytest.raises(NotFittedError):
            exercise_model(estimator, name, special)

    fresh = copy.copy(estimator).fit(X, y)
    fresh.save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert (type(loaded), loaded.get_params()) == (type(fresh), fresh.get_params())
    for name in sorted(names):
        np.testing.assert_equal(
            exercise_model(loaded, name, special), exercise_model(fresh, name, special), name
        )
    assert pickle.loads(pickle.dumps(fresh)).explain(X).equals(fresh.explain(X))


@pytest.mark.parametrize(
    ("estimator", "ending"),
    [
        (gt.TreeRegressor(criterion="gini"), "one of 'squared_error'.*not 'gini'"),
        (gt.TreeClassifier(criterion="squared_error"), "'log_loss', not 'squared_error'"),
    ],
)
def test_binary_tree_accepts_only_own_criteria(estimator, ending):
    with pytest.raises(gt.GaintreeError, match=ending):
        estimator.fit([[1], [2]], [0, 1])


@pytest.mark.parametrize("kind", [gt.TreeClassifier, gt.TreeRegressor])
def test_score_on_dask_matches_memory(kind):
    frame = pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40) % 3, "w": np.arange(40) + 1})
    lazy = dd.from_pandas(frame, npartitions=2)
    model = kind(max_depth=2, prune="none").fit(frame[["x"]], frame["y"])
    expected = model.score(frame[["x"]], frame["y"], frame["w"])
    assert model.score(lazy[["x"]], lazy["y"], lazy["w"]) == expected
