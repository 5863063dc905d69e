"""For named columns, the default estimators read and screen a table as the command does."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import gaintree as gt
from gaintree.table.identifiers import is_time_name, split_name

N_ROWS = 300


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    debt = rng.integers(0, 60, N_ROWS)
    status = np.where(debt + rng.normal(0, 12, N_ROWS) > 30, "bad", "good")
    return pd.DataFrame({"debt": debt, "noise": rng.random(N_ROWS), "status": status})


def test_fit_sets_identifier_and_target_copy_aside(frame):
    X, y = frame.assign(LOANID=np.argsort(np.argsort(frame["debt"]))), frame["status"]
    with pytest.warns(gt.GaintreeWarning) as caught:
        model = gt.TreeClassifier().fit(X, y.to_numpy())
    assert ["LOANID" in str(caught[0].message), "status" in str(caught[1].message)] == [True, True]
    expected = gt.TreeClassifier().fit(X[["debt", "noise"]], y.to_numpy())
    assert model.to_text() == expected.to_text()
    assert list(model.feature_names_in_) == list(X.columns)
    for rows in (X, X[["debt", "noise"]], X.to_numpy()):
        assert (model.predict(rows) == expected.predict(X)).all()
    assert (model.to_sklearn().predict(X) == expected.predict(X)).all()
    assert model.shap_values(X).shape == (N_ROWS, 4, 2)
    assert "debt" in str(model.working(X, y))


def test_keep_features_overrides_screening(frame):
    with pytest.warns(gt.GaintreeWarning, match="status gives the target away"):
        model = gt.TreeClassifier(keep_features=["status"]).fit(frame, frame["status"])
    assert model.feature_importances_[2] == 1
    with pytest.raises(gt.GaintreeError, match=r"keep_features.*'statsu'"):
        gt.TreeClassifier(keep_features=["statsu"]).fit(frame, frame["status"])


def test_textbook_tree_takes_columns_as_given(frame):
    assert gt.TreeClassifier(prune="none").fit(frame, frame["status"]).feature_importances_[2] == 1
    model = gt.ID3Classifier(ignore_features=["status"]).fit(frame, frame["status"])
    assert model.feature_importances_[2] == 0


@pytest.mark.parametrize(
    ("format_value", "kind"),
    [
        (lambda k: "?" if k == 7 else str(k), "integer"),
        (lambda k: f"${k * 1000 + 0.5:,.2f}", "float"),
        (lambda k: f"{k}%", "float"),
        (lambda k: str(dt.date(2024, 1, 1) + dt.timedelta(k)), "date"),
        (lambda k: str(k), "category"),
        (lambda k: "?" if k == 7 else str(90000 + k), "category"),
        (lambda k: f"B{k}", "category"),
    ],
)
def test_fit_parses_plain_text(frame, format_value, kind):
    X, y = pd.DataFrame({"text": frame["debt"].map(format_value)}), frame["status"]
    model = gt.TreeClassifier().fit(X, y)
    assert model.tree_.schema.columns[0].kind == kind
    assert model.score(X, y) > 0.75
    if kind != "category":
        assert model.predict([{"text": format_value(200)}])[0] == "bad"
    for declared in (
        gt.TreeClassifier().fit(X.astype("category"), y),
        gt.TreeClassifier(categorical_features=["text"]).fit(X, y),
    ):
        assert declared.tree_.schema.columns[0].is_category


def test_fit_skips_rows_without_label(frame):
    X, y = frame[["debt", "noise"]], frame["status"].where(frame.index % 10 > 0)
    with pytest.warns(gt.GaintreeWarning, match="30 row"):
        model = gt.TreeClassifier().fit(X, y)
    assert model.to_text() == gt.TreeClassifier().fit(X[y.notna()], y.dropna()).to_text()


def test_fit_raises_on_permuted_index(frame):
    X, y = frame[["debt", "noise"]].sort_values("noise"), frame["status"]
    with pytest.raises(gt.GaintreeError, match="index"):
        gt.TreeClassifier().fit(X, y)
    assert gt.TreeClassifier().fit(X, y.loc[X.index]).get_n_leaves() > 1


def test_fit_accepts_percentage_and_implies_poisson(frame):
    X, exposure = frame[["debt", "noise"]], frame["noise"].to_numpy() + 0.5
    y = np.random.default_rng(0).poisson(exposure * frame["debt"] / 10)
    model = gt.TreeRegressor(min_samples_leaf="10%").fit(X, y, exposure=exposure)
    expected = gt.TreeRegressor(min_samples_leaf=0.1, criterion="poisson").fit(
        X, y, exposure=exposure
    )
    assert model.to_text() == expected.to_text()


def test_computed_weights_do_not_exclude_their_source_column(frame):
    X, y = frame[["debt", "noise"]], frame["status"]
    assert (
        gt.TreeClassifier().fit(X, y, sample_weight=X["debt"] / 100 + 1).feature_importances_[0]
        > 0.5
    )


@pytest.mark.parametrize(
    "name", ["ShipmentID", "AccountNo", "AnnualIncome", "OrderDate", "AmountPaid"]
)
def test_split_name_ignores_letter_case(name):
    last_word = split_name(name)[-1]
    assert split_name(name.upper())[-1].endswith(last_word)
    assert split_name(name.lower())[-1] == (last_word if last_word != "paid" else "amountpaid")


def test_is_time_name_rejects_rates():
    names = ["order_week", "hours-per-week", "KmPerYear"]
    assert [is_time_name(name) for name in names] == [True, False, False]
