"""Small inputs on which tree libraries tend to go wrong, one test for each kind of fault."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.tables import get_public_directory

HALVES = list("aaabbb")


def fit(x, y=HALVES, weights=None, **settings):
    return gt.TreeClassifier(prune="none", **settings).fit({"x": x}, y, weights)


@pytest.mark.parametrize(
    ("low", "high", "threshold"),
    [
        (2.4, 2.5, 2.45),
        (1.9, 3.0, 2.45),
        (np.float32(8.5), np.float32(8.7), 8.6),
        (-0.3, 0.1, -0.1),
        (1e-30, 2e-30, 1.5e-30),
        (1.0, np.nextafter(1, 2), np.nextafter(1, 2)),
        (0.0, 5e-324, 5e-324),
        (1.0e308, 1.7e308, 1.35e308),
        (np.float32(2e38), np.float32(3e38), 2.5e38),
        (-np.inf, 7.0, 7.0),
        (7.0, np.inf, np.inf),
        (27, 28, 27.5),
        (2**53, 2**53 + 1, 2**53 + 1),
        (-(2**63), 2**63 - 1, 0),
        (2**64 - 3, 2**64 - 1, 2**64 - 2),
    ],
)
def test_threshold_is_short_midpoint(low, high, threshold):
    x = np.array([low] * 3 + [high] * 3)
    model = fit(x)
    assert model.tree_[0].split.threshold == threshold
    assert model.predict({"x": x}).tolist() == HALVES


def test_split_separates_adjacent_nanoseconds():
    x = np.datetime64("2024-05-06T07:08:09", "ns") + np.arange(6)
    model = fit(x)
    assert model.predict({"x": x}).tolist() == HALVES
    assert "x >= 2024-05-06 07:08:09.000000003" in model.to_text()
    assert model.predict({"x": [dt.date(2024, 5, 6), dt.date(2024, 5, 7)]}).tolist() == ["a", "b"]


def test_signed_zeros_are_one_value():
    assert fit([-0.0] * 3 + [0.0] * 3).get_n_leaves() == 1


@pytest.mark.parametrize(("low", "high"), [(1e-300, 2e-300), (1e15, 1e15 + 1), (-1e308, 1e308)])
def test_regressor_splits_at_any_target_scale(low, high):
    X, y = np.arange(7.0)[:, None], [low] * 3 + [high] * 4
    model = gt.TreeRegressor(prune="none").fit(X, y)
    assert model.get_n_leaves() == 2
    assert model.predict(X).tolist() == y
    assert model.feature_importances_.tolist() == [1]


def test_regressor_is_exact_beside_outlier():
    X, y = np.arange(7.0)[:, None], [1e150, 1e-20, 1e-20, 1e-20, 2e-20, 2e-20, 2e-20]
    assert gt.TreeRegressor(prune="none").fit(X, y).get_n_leaves() == 3


def test_constant_target_gives_one_leaf():
    assert (
        gt.TreeRegressor(prune="none").fit(np.arange(33.0)[:, None], [0.1] * 33).get_n_leaves() == 1
    )


@pytest.mark.parametrize("criterion", ["entropy", "gini", "gain_ratio"])
@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1e300])
def test_tree_is_invariant_to_weight_scale(scale, criterion):
    assert fit(range(6), weights=np.full(6, scale), criterion=criterion).get_n_leaves() == 2


def test_zero_weight_row_is_ignored():
    model = fit([0, 0, 1, None, 8, 8], list("aaacbb"), [1, 1, 0, 0, 1, 1])
    assert model.to_text() == fit([0, 0, 8, 8], list("aabb")).to_text()
    assert model.classes_.tolist() == ["a", "b"]


def test_split_on_missingness():
    for x in ([1.0] * 3 + [None] * 3, ["k"] * 3 + [None] * 3):
        model = fit(x)
        assert "x is missing → b" in model.to_text()
        assert model.predict({"x": x}).tolist() == HALVES


def test_unseen_value_follows_heavier_branch():
    y, weights = list("aaaabb"), [1, 1, 1, 1, 5, 5]
    assert fit(list("ppppqq"), y).predict({"x": ["new", None]}).tolist() == ["a", "a"]
    assert fit(list("ppppqq"), y, weights).predict({"x": ["new", None]}).tolist() == ["b", "b"]
    assert fit(range(6), y, weights).predict({"x": [None]}).tolist() == ["b"]


def test_categories_match_by_value():
    x = ["", "NA", "it's", 'a "b", c', "é\\", "nan"]
    assert fit(x, list("ababab"), max_depth=1).predict({"x": x[:0:-1]}).tolist() == list("babab")


def test_to_text_omits_unreachable_values():
    x = [*"aaaaaabbbcd", None]
    text = fit(x, list("ppppppqqqrrp")).to_text()
    tests = [line.strip("│├└─ ").split(" →")[0] for line in text.splitlines()[1:5]]
    assert tests == ["x = a or missing", "x in {b, c, d}", "x = b", "x in {c, d}"]


def test_zero_gain_does_not_stop_growth():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert gt.TreeClassifier(prune="none").fit(X, y).predict(X).tolist() == y


def test_single_class_or_row_gives_one_leaf():
    assert gt.TreeClassifier().fit([[1], [2]], ["only"] * 2).predict([[9]]).tolist() == ["only"]
    assert gt.TreeRegressor().fit([[1]], [4.5]).predict([[9]]).tolist() == [4.5]


def test_collected_edge_cases():
    for case in json.loads((get_public_directory().parent / "edge-cases.json").read_text()):
        expected = case["expect"]
        if "error_mentions" in expected:
            with pytest.raises(gt.GaintreeError, match="(?i)" + expected["error_mentions"]):
                run_case(case)
            continue
        model, predictions = run_case(case)
        assert predictions == expected.get("predictions", predictions), case["id"]
        assert model.get_n_leaves() == expected.get("n_leaves", model.get_n_leaves()), case["id"]


def run_case(case):
    def frame(columns):
        types = {"int64": pl.Int64, "float64": pl.Float64, "string": pl.String, "bool": pl.Boolean}
        return pl.DataFrame(
            pl.Series(
                name,
                [float(c) if c in ("inf", "-inf") else c for c in cells],
                types[case["dtypes"][name]],
            )
            for name, cells in columns.items()
        )

    kind = gt.TreeRegressor if case["task"] == "regression" else gt.TreeClassifier
    model = kind(prune="none", **case.get("params", {}))
    model.fit(frame(case["columns"]), case["y"], case.get("sample_weight"))
    return model, model.predict(frame(case.get("predict_columns", case["columns"]))).tolist()
