"""Rules and reasons, read back from their words as a person would read them."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gaintree as gt
from tests.explain.models import KINDS, fit_named_model, make_staircase
from tests.explain.reader import evaluate_test, read_like
from tests.tables import load_bundled, make_random_table


def evaluate_rule(rules, row):
    return [
        leaf
        for leaf, rule in rules["leaf", "rule"].rows()
        if all(evaluate_test(test.strip("()"), row) for test in rule.split(" and "))
    ]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_rules_partition_rows_by_leaf(kind, seed):
    model, X, _ = fit_named_model(kind, seed)
    X = pl.concat([X, make_random_table(99, n_rows=60, missing_rate=0.25)[0]])
    rules, reasons = model.rules(), model.explain(X)
    assert rules["leaf"].n_unique() == len(rules) == model.get_n_leaves()
    assert reasons["leaf"].to_list() == model.apply(X).tolist()
    assert reasons["prediction"].to_list() == model.predict(X).tolist()
    for row, reason in zip(X.rows(named=True), reasons.rows(named=True), strict=True):
        is_blended = "shared" in reason["reason"]
        assert evaluate_rule(rules, row) == ([] if is_blended else [reason["leaf"]])
        for met in reason["tests"] * (not is_blended):
            test, value_text = re.fullmatch(r"(.*) \(it is (.*)\)", met).groups()
            value = row[next(word for word in test.split() if word in row)]
            assert evaluate_test(test, row)
            if value is None or isinstance(value, str | bool):
                assert value_text == ("missing" if value is None else str(value).lower())
            else:
                assert read_like(value, value_text) == (
                    pytest.approx(value) if "single" in test else value
                )


def test_rules_merge_ranges_and_format_dates():
    days = [dt.date(2024, 1, day) for day in (1, 3, 5, 7)]
    rules = gt.TreeClassifier(prune="none").fit({"day": days}, list("abba")).rules()
    assert rules["rule"].to_list() == [
        "day < 2024-01-02",
        "2024-01-02 <= day < 2024-01-06",
        "day >= 2024-01-06",
    ]


def test_rules_statistics_use_unweighted_rows():
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier(max_depth=2, prune="none", class_weight="balanced").fit(X, y)
    for rule in model.rules().rows(named=True):
        labels = y.filter(model.apply(X) == rule["leaf"])
        n, agreeing = len(labels), (labels == rule["prediction"]).sum()
        interval = stats.binomtest(agreeing, n).proportion_ci(method="wilson")
        assert (rule["rows"], rule["agreeing"], rule["rate"]) == (n, agreeing, agreeing / n)
        assert rule["low"] - 1e-12 <= interval.low < interval.high <= rule["high"] + 1e-12
        assert f"{agreeing} of {n})  [leaf {rule['leaf']}]" in model.to_text()


def test_rules_interval_of_mean_contains_students():
    model, X, y = fit_named_model("regression")
    for rule in model.rules().rows(named=True):
        values = y.filter(model.apply(X) == rule["leaf"]).to_numpy()
        assert (rule["prediction"], rule["sd"]) == pytest.approx((values.mean(), values.std()))
        if len(values) == 1:
            assert rule["low"] is rule["high"] is None
            continue
        low, high = stats.ttest_1samp(values, 0).confidence_interval()
        assert rule["low"] - 1e-9 <= low <= high <= rule["high"] + 1e-9


def test_rules_and_explain_cover_unseen_values():
    model = gt.TreeClassifier(prune="none").fit({"colour": ["red", "red", "blue"]}, list("aab"))
    reasons = model.explain({"other": [0, 0], "colour": ["green", None]})
    rule = model.rules().filter(leaf=reasons["leaf"][0]).row(0, named=True)
    assert rule["takes_gaps"] == rule["takes_new"] == ["colour"]
    assert model.rules()["takes_new"].list.len().sum() == 1
    assert reasons["reason"].to_list() == [
        "colour = red (it is green, which is new)",
        "colour = red (it is missing)",
    ]


def test_explain_lists_leaves_of_blended_row():
    model, X, _ = fit_named_model("c45")
    reasons, probabilities = model.explain(X), model.predict_proba(X)
    assert reasons["leaves"].list.len().max() > 1
    for row in reasons.rows(named=True):
        blend = np.array(row["shares"]) @ model.tree_.value[row["leaves"]]
        assert blend == pytest.approx(probabilities[row["row"]])
        assert row["probability"] == pytest.approx(blend.max())
        assert (f"from leaf {row['leaf']}:" in row["evidence"]) == (len(row["leaves"]) > 1)


def test_explain_shortens_float32_unless_threshold_crossed():
    model = gt.TreeClassifier(prune="none").fit({"x": [5.0, 5.2]}, [0, 1])
    assert model.explain({"x": np.float32([5.2, 5.1])})["reason"].to_list() == [
        "x >= 5.1 (it is 5.2)",
        "x < 5.1 (it is 5.099999904632568)",
    ]


def test_rules_and_explain_with_single_leaf_or_no_rows():
    model = gt.TreeClassifier(prune="none").fit([[1.0], [1.0]], [True, False])
    assert model.rules()["rule", "prediction"].rows() == [("all rows", False)]
    assert model.explain([[2.0]])["reason"].to_list() == ["all rows"]
    for kind in ("two classes", "regression", "c45"):
        model, X, _ = fit_named_model(kind)
        assert model.explain(X[:0]).schema == model.explain(X).schema


def test_rules_stay_short_in_deep_tree():
    model, X, _ = make_staircase()
    assert model.get_depth() > 1000
    assert model.rules()["rule"].str.len_chars().max() < 30
    assert model.explain(X)["reason"][700] == "699.5 <= x < 700.5 (it is 700)"
