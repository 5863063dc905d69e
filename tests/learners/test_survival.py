"""Survival trees, against SciPy's Kaplan-Meier estimate and direct sums over pairs."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gaintree as gt
from gaintree.errors import DataError, SettingError
from tests.cli.running import run
from tests.export.utils import assert_export_matches_tree

LUNG = Path(__file__).parents[2] / "docs" / "examples" / "lung.csv"


def simulate_patients(seed, n_rows=600):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({"age": rng.integers(40, 85, n_rows), "arm": rng.choice(["a", "b"], n_rows)})
    hazard = np.where(X["age"] > 65, 3.0, 1.0) * np.where(X["arm"] == "a", 2.0, 1.0)
    event_time, censoring_time = rng.exponential(100 / hazard), rng.uniform(0, 150, n_rows)
    durations = np.minimum(event_time, censoring_time).round()
    return X, pl.DataFrame({"died": event_time <= censoring_time, "days": durations})


def estimate_curve(durations, events):
    return stats.ecdf(stats.CensoredData.right_censored(durations, ~events)).sf.evaluate


@pytest.fixture(scope="module")
def fitted():
    X, y = simulate_patients(0)
    return gt.SurvivalTree().fit(X, y), X, y


def test_leaf_curves_equal_scipy(fitted):
    model, X, y = fitted
    leaves, times = model.apply(X), np.arange(0, 160.0, 0.5)
    curves, medians = (
        model.predict_survival_function(X, times),
        dict(model.rules()["leaf", "median"].rows()),
    )
    assert len(medians) >= 3
    for leaf, median in medians.items():
        rows = leaves == leaf
        expected = estimate_curve(y["days"].to_numpy()[rows], y["died"].to_numpy()[rows])(times)
        np.testing.assert_allclose(curves[rows][0], expected, atol=1e-12)
        assert median == times[np.argmax(expected <= 0.5)]


def test_predict_recovers_hazard_ratios():
    model = gt.SurvivalTree().fit(*simulate_patients(1, 8000))
    risks = model.predict({"age": [50, 50, 80], "arm": ["b", "a", "b"]})
    assert risks[1:] / risks[0] == pytest.approx([2, 3], rel=0.25)


def test_evaluate_equals_direct_sums(fitted):
    model, (X, y) = fitted[0], simulate_patients(2, 300)
    events, durations, risks = y["died"].to_numpy(), y["days"].to_numpy(), model.predict(X)
    is_earlier = (durations[:, None] < durations) | ((durations[:, None] == durations) & ~events)
    concordance = ((np.sign(risks[:, None] - risks) + 1) / 2)[events[:, None] & is_earlier].mean()
    times = np.linspace(*np.quantile(durations, [0.1, 0.9]), 50)
    uncensored, curves = (
        estimate_curve(durations, ~events),
        model.predict_survival_function(X, times),
    )
    if_dead = curves**2 * (events / uncensored(durations - 0.5))[:, None]
    brier = np.where(durations[:, None] > times, (1 - curves) ** 2 / uncensored(times), if_dead)
    scores = model.evaluate(X, y)
    assert scores["value"].to_list() == pytest.approx([concordance, brier.mean()])
    assert scores["standing"][0] == "better"
    assert scores["baseline"][1] > scores["value"][1]
    assert model.score(X, y) == pytest.approx(concordance)


def test_fit_accepts_each_form_of_outcome(fitted):
    model, X, y = fitted
    structured = np.array(y.rows(), [("died", bool), ("days", float)])
    as_text = y.with_columns(died=pl.when("died").then(pl.lit("dead")).otherwise(pl.lit("alive")))
    with pytest.warns(gt.GaintreeWarning, match="2 is the event"):
        coded = gt.SurvivalTree().fit(X, y.with_columns(pl.col("died") + 1))
    for other in (
        coded,
        gt.SurvivalTree().fit(X, structured),
        gt.SurvivalTree().fit(X, y["days", "died"].to_pandas()),
        gt.SurvivalTree().fit(X.hstack(y), y),
        gt.SurvivalTree(event_value="dead").fit(X, as_text),
    ):
        np.testing.assert_array_equal(other.predict(X.hstack(y)), model.predict(X))
    with pytest.raises(DataError, match="event_value"):
        gt.SurvivalTree().fit(X, as_text)
    with pytest.raises(DataError, match="training had only"):
        coded.score(X, y)
    with pytest.raises(DataError, match="'days' is -1 in row 0"):
        gt.SurvivalTree().fit(X, y.with_columns(days=-1))


def test_survival_tree_has_common_methods(fitted, tmp_path):
    model, X, y = fitted
    model.save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert loaded.to_text() == model.to_text()
    assert loaded.tree_.curves == model.tree_.curves
    for engine in ("sqlite", "python"):
        assert_export_matches_tree(engine, loaded.tree_, X)
    assert "Kaplan-Meier" in model.plot()._repr_svg_()
    model.report(X, y, tmp_path / "page.html")
    assert "concordance" in (tmp_path / "page.html").read_text()
    assert model.segments(X, y)["events"].sum() == pytest.approx(y["died"].sum())
    assert model.working(X, y).to_frame().height == 2
    X_new, y_new = simulate_patients(3)
    assert model.refit(X_new, y_new).rules()["events"].sum() == pytest.approx(y_new["died"].sum())
    editor = gt.SurvivalTree().edit(X, y).split(0, "arm")
    assert "concordance" in str(editor)
    assert set(editor.to_model().tree_.curves) == {1, 2}


def test_commands_equal_python(tmp_path):
    lung, path = gt.read_table(LUNG), tmp_path / "model.json"
    X, y = lung.drop("status", "time"), lung["status", "time"]
    result = run("fit", LUNG, "--duration", "time", "--event", "status", "-o", path, "--json")
    assert "165 events and 63 censored" in result.err
    estimator = gt.SurvivalTree(event_value=2)
    expected = gt.cross_validate(estimator, X, y)["value"][0]
    assert result.json["verdict"]["metrics"]["concordance"]["tree"] == pytest.approx(expected)
    model, records = estimator.fit(X, y), run("predict", path, LUNG, "--at", 365, "--json").json
    expected_curve = model.predict_survival_function(X, [365])[:, 0]
    assert [record["survival_365"] for record in records] == expected_curve.tolist()
    scores = run("evaluate", path, LUNG, "--json").json
    assert (scores["basis"], scores["metrics"]["concordance"]["tree"]) == (
        "training",
        model.score(X, y),
    )
    assert "prediction interval" in run("predict", path, LUNG, "--interval", 0.9).err


def test_evaluate_command_reads_text_events(tmp_path):
    X, y = simulate_patients(0)
    data, path = tmp_path / "rows.csv", tmp_path / "model.json"
    for codes, options in [(("dead", "alive"), ["--event-value", "DEAD"]), ((True, False), [])]:
        events = y["died"].replace_strict([True, False], list(codes))
        X.with_columns(events, y["days"]).write_csv(data)
        run("fit", data, "--duration", "days", "--event", "died", "-o", path, "--cv", 0, *options)
        concordance = run("evaluate", path, data, "--json").json["metrics"]["concordance"]["tree"]
        assert concordance == gt.SurvivalTree().fit(X, y).score(X, y)


def test_ordinary_fit_points_to_survival_tree():
    assert "no zero" in run("fit", LUNG, "-t", "status", "--exposure", "time").err
    assert "--duration" in run("fit", LUNG, "-t", "time", "--cv", 0).err
    with pytest.raises(SettingError, match="times must be"):
        gt.SurvivalTree().fit(*simulate_patients(0)).predict_survival_function({}, ["a"])
