"""Copies, groups and time must not flatter the size or the score."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GroupKFold

import gaintree as gt
from tests.cli.running import run


@pytest.fixture
def fit(tmp_path):
    def fit(frame, *options):
        frame.write_csv(tmp_path / "t.csv")
        result = run("fit", tmp_path / "t.csv", "-t", "y", "--json", *options)
        return result.json if result.code == 0 else result.err

    return fit


def make_noise(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=n_rows).round(2) for name in "abc"}
    return pl.DataFrame({**columns, "y": rng.choice(["up", "down"], n_rows)})


def make_customers():
    rng, item = np.random.default_rng(0), make_noise(150).with_row_index("customer_id")
    rows = pl.concat([item] * 6).with_columns(spend=rng.normal(size=900))
    return rows.with_columns(who=pl.format("C{}", "customer_id"))


@pytest.mark.parametrize("times", [2, 3, 8])
def test_folds_keep_duplicate_rows_together(fit, times):
    frame = pl.concat([make_noise(120)] * times).sample(fraction=1, shuffle=True, seed=0)
    evaluation = fit(frame.with_row_index("id"))["verdict"]
    assert (evaluation["fold_kind"], evaluation["beats_baseline"]) == ("copies", False)
    curve = gt.TreeClassifier().fit(frame.drop("y"), frame["y"]).pruning_curve_
    assert curve["validation_score"].max() < 0.2


@pytest.mark.parametrize(("n_columns", "noise"), [(3, 0), (3, 0.2), (8, 0), (8, 0.2)])
def test_coinciding_rows_are_not_duplicates(fit, n_columns, noise):
    rng = np.random.default_rng(0)
    X = rng.random((600, n_columns)) < 0.5
    y = (X[:, :3].sum(axis=1) >= 2) != (rng.random(600) < noise)
    evaluation = fit(pl.DataFrame(X).with_columns(y=y))["verdict"]
    assert evaluation["fold_kind"] == "random"
    assert evaluation["metrics"]["accuracy"]["tree"] > 0.95 - noise


@pytest.mark.parametrize(
    ("dropped", "options", "column"),
    [
        ("who", [], "customer_id"),
        ("who", ["--ignore", "customer_id"], "customer_id"),
        ("customer_id", ["--ignore", "who"], "who"),
        ("customer_id", ["--group", "who"], "who"),
    ],
)
def test_folds_keep_identifier_groups_together(fit, dropped, options, column):
    result = fit(make_customers().drop(dropped), *options)
    assert (result["verdict"]["fold_column"], result["verdict"]["beats_baseline"]) == (
        column,
        False,
    )
    assert column not in [item["name"] for item in result["columns"]]


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
def test_fit_selects_size_on_groups(cv):
    frame = make_customers()
    X, y = frame["a", "b", "c", "spend"], frame["y"]
    assert gt.TreeClassifier().fit(X, y).pruning_curve_["validation_score"].max() > 0.5
    grouped = gt.TreeClassifier(cv=cv).fit(X, y, groups=frame["who"])
    assert grouped.pruning_curve_["validation_score"].max() < 0.1
    with pytest.raises(gt.GaintreeError, match="groups has 3 labels"):
        grouped.fit(X, y, groups=[1, 2, 3])


def make_daily_table(drift):
    rng, start = np.random.default_rng(0), dt.date(2020, 1, 1)
    x, day = rng.random(600), pl.date_range(start, start + dt.timedelta(599), eager=True)
    level = np.arange(600) / 30 if drift else 5.0 * (np.arange(600) > 200)
    frame = pl.DataFrame({"day": day, "x": x, "y": level + 3 * x + rng.normal(size=600)})
    return frame.sample(fraction=1, shuffle=True, seed=0)


def test_fit_scores_drifting_date_on_later_rows(fit):
    evaluation = fit(make_daily_table(drift=True))["verdict"]
    assert (evaluation["fold_kind"], evaluation["rows"], evaluation["beats_baseline"]) == (
        "time",
        120,
        False,
    )
    assert "later rows, by day" in evaluation["conclusion"]
    assert fit(make_daily_table(drift=False))["verdict"]["fold_kind"] == "random"


def test_time_column_is_feature_only_if_kept(fit):
    for options, expected in ([], ["x"]), (["--keep", "DAY"], ["day", "x"]):
        columns = fit(make_daily_table(drift=True), "--time", "day", *options)["columns"]
        assert [item["name"] for item in columns] == expected


def test_time_option_selects_time_folds(fit):
    for options in ([], ["--ignore", "day"]):
        assert (
            fit(make_daily_table(drift=False), "--time", "day", *options)["verdict"]["fold_kind"]
            == "time"
        )
    assert "dates or numbers" in fit(make_customers(), "--time", "who")
    assert "the same k" in fit(make_noise(50).with_columns(k=1), "--time", "k")
