"""Every result follows the same positive class, and names it."""

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.cli.running import run


def generate_loans(common, rare):
    """The rate of `rare` rises with debt, from 5% to 45%."""
    rng = np.random.default_rng(0)
    debt = rng.uniform(0, 100, 2000)
    labels = np.where(rng.random(2000) < 0.05 + 0.004 * debt, rare, common)
    return pl.DataFrame({"debt": debt}), pl.Series("status", labels)


def predict_change(model, label):
    """How the probability of `label` changes from low to high debt."""
    low, high = model.predict_proba({"debt": [5.0, 95.0]})[:, list(model.classes_).index(label)]
    return high - low


@pytest.mark.parametrize(
    ("common", "rare", "settings", "expected"),
    [
        (1, 0, {}, 1),
        (True, False, {}, True),
        ("Yes", "no", {}, "Yes"),
        (1, 2, {}, 2),
        ("good", "bad", {}, "bad"),
        ("good", "bad", {"class_weight": {"bad": 9}}, "bad"),
        (1, 0, {"costs": {0: 5}}, 0),
        ("good", "bad", {"costs": {"bad": 5}, "pos_label": "GOOD"}, "good"),
    ],
)
def test_results_name_one_positive_class(common, rare, settings, expected, tmp_path):
    X, y = generate_loans(common, rare)
    gt.TreeClassifier(max_depth=1, **settings).fit(X, y).save(tmp_path / "m.json")
    model = gt.load(tmp_path / "m.json")
    rules, segments = model.rules().sort("leaf"), model.segments(X, y).sort("leaf")
    assert {*rules["positive_class"], *segments["positive_class"]} == {expected}
    rates = [(y == expected).filter(model.apply(X) == leaf).mean() for leaf in rules["leaf"]]
    assert rules["positive_rate"].to_list() == pytest.approx(rates)
    assert segments["observed"].to_list() == pytest.approx(rates)
    name = f"class {expected}" if type(expected) is int else str(expected)
    assert model.to_text().lower().count(f"% {name.lower()},") == 3
    if not settings:
        assert set(gt.gain_curve(X["debt"], y).to_frame()["positive_class"]) == {expected}


def test_refit_keeps_positive_class_when_it_becomes_common():
    model = gt.TreeClassifier(max_depth=1).fit(*generate_loans("good", "bad"))
    refitted = model.refit(*generate_loans("bad", "good"))
    assert set(refitted.rules()["positive_class"]) == {"bad"}


def test_rarer_class_is_decided_by_weight():
    model = gt.TreeClassifier(prune="none").fit({"x": [0, 1, 1]}, list("abb"), [90, 5, 5])
    assert set(model.rules()["positive_class"]) == {"b"}


@pytest.mark.parametrize("settings", [{"costs": {"bad": 5}}, {"pos_label": "bad"}])
def test_monotonic_cst_by_name_follows_positive_class(settings):
    model = gt.TreeClassifier(monotonic_cst={"debt": 1}, **settings)
    assert predict_change(model.fit(*generate_loans("good", "bad")), "bad") > 0.2


@pytest.mark.parametrize("settings", [{}, {"costs": {"bad": 5}}, {"pos_label": "bad"}])
def test_monotonic_cst_array_follows_second_class(settings):
    model = gt.TreeClassifier(monotonic_cst=[-1], **settings).fit(*generate_loans("good", "bad"))
    assert predict_change(model, "good") < -0.2


def test_monotonic_cst_by_name_raises_when_class_is_ambiguous(tmp_path):
    X, y = generate_loans("good", "bad")
    with pytest.raises(gt.GaintreeError, match=r"bad or of good.*pos_label"):
        gt.TreeClassifier(monotonic_cst={"debt": 1}).fit(X, y)
    X.with_columns(y).write_csv(tmp_path / "d.csv")
    assert (
        "--positive" in run("fit", tmp_path / "d.csv", "-t", "status", "--increasing", "debt").err
    )
