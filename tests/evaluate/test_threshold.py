"""Tuned thresholds, new costs and scores by group."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, precision_score, recall_score

import gaintree as gt
from gaintree.errors import DataError, SettingError
from tests.cli.running import run
from tests.export.utils import ENGINES, assert_export_matches_tree
from tests.tables import make_random_table


def simulate_loans(seed, n_rows):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, 3))
    risk = 1 / (1 + np.exp(1.5 - 1.5 * values[:, 0] - values[:, 1]))
    return pl.DataFrame(values, ["a", "b", "c"]), (rng.random(n_rows) < risk).astype(int)


def compute_rates(y, predicted):
    return {
        "min_recall": recall_score(y, predicted),
        "min_precision": precision_score(y, predicted),
        "min_specificity": recall_score(y, predicted, pos_label=0),
        "max_positive_rate": -predicted.mean(),
    }


@pytest.mark.parametrize("prune", ["auto", "none"])
def test_tune_threshold_meets_recall_on_new_rows(prune):
    X_new, y_new = simulate_loans(99, 5000)
    recalls = []
    for seed in range(20):
        X, y = simulate_loans(seed, 600)
        model = gt.TreeClassifier(prune=prune, min_samples_leaf=20).fit(X, y)
        recalls.append(
            recall_score(y_new, model.tune_threshold(X, y, min_recall=0.9).predict(X_new))
        )
    assert 0.9 <= np.mean(recalls) < 0.99


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("min_recall", 0.8),
        ("min_precision", 0.7),
        ("min_specificity", 0.9),
        ("max_positive_rate", 0.3),
    ],
)
def test_tune_threshold_is_tightest_on_held_out_rows(name, limit):
    model = gt.TreeClassifier().fit(*simulate_loans(0, 3000))
    X, y = simulate_loans(1, 3000)
    tuned, scores = model.tune_threshold(X, y, **{name: limit}), model.predict_proba(X)[:, 1]
    assert model.threshold_ is None
    assert (tuned.predict(X) == (scores >= tuned.threshold_)).all()
    signed_limit = -limit if name.startswith("max") else limit
    feasible = [t for t in np.unique(scores) if compute_rates(y, scores >= t)[name] >= signed_limit]
    expected = max(feasible) if name == "min_recall" else min(feasible)
    assert (tuned.predict(X) == (scores >= expected)).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator_class", [gt.TreeClassifier, gt.C45Classifier])
def test_threshold_holds_in_file_and_exports(estimator_class, n_classes, tmp_path):
    X, y = make_random_table(3, 400, n_classes)
    X = X.drop("large", "moment")  # which scikit-learn's float32 cannot hold
    model = estimator_class(pos_label="k1").fit(X, y)
    model.tune_threshold(X, y, min_recall=0.99).save(tmp_path / "model.json")
    tuned = gt.load(tmp_path / "model.json")
    assert (tuned.predict(X) != model.predict(X)).any()
    assert ((tuned.predict(X) == "k1") == (model.predict_proba(X)[:, 1] >= tuned.threshold_)).all()
    assert f"from a probability of {tuned.threshold_} up" in tuned.to_text()
    for engine in ["duckdb", "sqlite", "python"] if tuned.tree_.blends else ENGINES:
        assert_export_matches_tree(engine, tuned.tree_, X)
    if not tuned.tree_.blends:
        assert (tuned.to_sklearn().predict(X) == tuned.predict(X)).all()


def test_tune_threshold_raises_with_cause():
    X, y = simulate_loans(0, 600)
    model = gt.TreeClassifier().fit(X, y)
    with pytest.raises(SettingError, match="at least one of min_recall"):
        model.tune_threshold(X, y)
    with pytest.raises(SettingError, match=r"min_recall must be .* not 90"):
        model.tune_threshold(X, y, min_recall=90)
    with pytest.raises(DataError, match=r"min_precision=0\.999\. The best is about"):
        model.tune_threshold(X, y, min_precision=0.999)
    with pytest.raises(DataError, match="learned from some of these rows"):
        model.tune_threshold(X[:300], y[:300], min_recall=0.9)


def test_refit_applies_new_costs_and_class_weights():
    X, y = simulate_loans(0, 2000)
    model = gt.TreeClassifier().fit(X, y).tune_threshold(X, y, min_recall=0.5)
    assert model.refit(X, y).threshold_ == model.threshold_
    costly = model.set_params(costs={1: 9}).refit(X, y)
    assert costly.threshold_ is None
    assert (costly.predict(X) == (costly.predict_proba(X)[:, 1] > 0.1)).all()
    weighted = costly.set_params(costs=None, class_weight={1: 9}).refit(X, y)
    assert weighted.predict_proba(X)[:, 1].mean() > costly.predict_proba(X)[:, 1].mean() + 0.2
    assert weighted.evaluate(X, y)["metric"][0] == "weighted_errors"
    with pytest.raises(SettingError, match="smoothing was changed"):
        weighted.set_params(smoothing=50).refit(X, y)


@pytest.fixture(scope="module")
def grouped():
    model = gt.TreeClassifier().fit(*simulate_loans(0, 2000))
    X, y = simulate_loans(1, 900)
    region = (
        pl.when(pl.col("a") > 0.3)
        .then(pl.lit("north"))
        .when(pl.col("c") > -1)
        .then(pl.lit("south"))
    )
    return model, X.with_columns(region=region), y


def test_evaluate_by_equals_scikit_learn(grouped):
    model, X, y = grouped
    scores, predicted = model.evaluate(X, y, by="region"), model.predict(X)
    assert scores["group"].unique(maintain_order=True).to_list() == ["north", "south", None]
    highest_rate = predicted[X["region"].eq_missing("north")].mean()
    for (group,), part in scores.group_by("group"):
        rows = X["region"].eq_missing(group).to_numpy()
        expected = {
            "accuracy": accuracy_score(y[rows], predicted[rows]),
            "sensitivity": recall_score(y[rows], predicted[rows]),
            "specificity": recall_score(y[rows], predicted[rows], pos_label=0),
            "selection_rate": predicted[rows].mean(),
            "selection_ratio": predicted[rows].mean() / highest_rate,
        }
        actual = dict(part["metric", "value"].rows())
        assert {name: actual[name] for name in expected} == pytest.approx(expected)
        assert set(part["rows"]) == {rows.sum()}
        assert ((part["low"] <= part["value"]) & (part["value"] <= part["high"])).all()
    assert model.evaluate(X.drop("region"), y, by=X["region"]).equals(scores)


def test_commands_equal_python(grouped, tmp_path):
    model, X, y = grouped
    model_path, data_path = tmp_path / "model.json", tmp_path / "rows.csv"
    model.save(model_path)
    X.with_columns(y=y).write_csv(data_path)
    result = run(
        "evaluate", model_path, data_path, "--by", "REGION", "--selected", 0, "--json"
    ).json
    expected = model.evaluate(X, y, by="region", selected=0).filter(metric="selection_ratio")
    ratios = [group["metrics"]["selection_ratio"]["tree"] for group in result["by"]["groups"]]
    assert ratios == expected["value"].to_list()
    assert "selection ratio" in run("evaluate", model_path, data_path, "--by", "region").out

    output = tmp_path / "tuned.json"
    run("threshold", model_path, data_path, "--min-recall", 0.9, "-o", output)
    assert gt.load(output).threshold_ == model.tune_threshold(X, y, min_recall=0.9).threshold_
    run("refit", model_path, data_path, "--cost", "1=9", "-o", output)
    assert gt.load(output).get_params()["costs"] == {1: 9}
    run("report", output, data_path, "--by", "region", "-o", tmp_path / "page.html")
    assert "Scores by region" in (tmp_path / "page.html").read_text()
