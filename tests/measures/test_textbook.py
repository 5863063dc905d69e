"""The worked examples of the textbooks, to the last digit that they print."""

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.measures.textbook import read_example
from tests.tables import load_bundled, load_public


def compute_gains(X, y, digits):
    return {x.name: round(gt.information_gain(x, y), digits) for x in X}


def test_five_patients():
    X, y = read_example("patients")
    assert round(gt.entropy(y), 5) == 0.97095
    assert round(gt.conditional_entropy(X["A"], y), 5) == 0.95098
    assert compute_gains(X, y, 5) == {"A": 0.01997, "B": 0.41997, "C": 0.17095}
    assert gt.rank_features(X.filter(X["B"] == "T"), y.filter(X["B"] == "T"))["feature"][0] == "C"


def test_ten_weekends():
    X, y = read_example("weekends")
    assert round(gt.entropy(y), 5) == 1.57095
    assert compute_gains(X, y, 5) == {"weather": 0.69546, "parents": 0.60999, "money": 0.28129}


@pytest.mark.parametrize(
    ("weather", "entropy", "parents", "money"),
    [
        ("sunny", 0.9183, 0.9183, 0),
        ("rainy", 0.9183, 0.9183, 0.9183),
        ("windy", 0.81128, 0.3113, 0.1226),
    ],
)
def test_ten_weekends_under_each_weather(weather, entropy, parents, money):
    X, y = read_example("weekends")
    X, y = X.filter(X["weather"] == weather), y.filter(X["weather"] == weather)
    assert round(gt.entropy(y), 5) == entropy
    assert compute_gains(X, y, 4) == {"weather": 0, "parents": parents, "money": money}


def test_weather():
    X, y = load_bundled("weather")
    ranked = gt.rank_features(X, y).with_columns(pl.col(pl.Float64).round(4))
    assert round(gt.entropy(y), 4) == 0.9403
    assert ranked.select("feature", "gain", "gain_ratio").rows() == [
        ("outlook", 0.2467, 0.1564),
        ("humidity", 0.1518, 0.1518),
        ("windy", 0.0481, 0.0488),
        ("temperature", 0.0292, 0.0188),
    ]
    for name, gain, ratio in ranked.select("feature", "gain", "gain_ratio").rows():
        assert round(gt.information_gain(X[name], y), 4) == gain
        assert round(gt.gain_ratio(X[name], y), 4) == ratio


def test_identifier_has_maximum_gain():
    _, y = load_bundled("weather")
    assert gt.information_gain(range(14), y) == gt.entropy(y)
    assert gt.split_information(range(14)) == pytest.approx(np.log2(14))


def test_threshold_is_rounded_midpoint():
    assert gt.best_split([8.5, 8.7], ["a", "b"]).threshold == 8.6


def test_iris():
    X, y = load_bundled("iris")
    sepal_length, _, petal_length, petal_width = X.columns

    def find_best_feature(columns, rows):
        ranked = gt.rank_features(X[columns].filter(rows), y.filter(rows))
        return ranked.select("feature", "threshold").row(0)

    rest = X[petal_length] >= 2.45
    assert find_best_feature([sepal_length, petal_length], rest | True) == (petal_length, 2.45)
    assert ((~rest).sum(), gt.entropy(y.filter(~rest))) == (50, 0)
    assert (rest.sum(), gt.entropy(y.filter(rest))) == (100, 1)
    assert find_best_feature([sepal_length, petal_length], rest) == (petal_length, 4.75)
    assert find_best_feature([petal_length, petal_width], rest) == (petal_width, 1.75)


def test_xor_root_splits_have_zero_gain():
    a, b = np.mgrid[:6, :6].reshape(2, -1)
    assert gt.rank_features({"a": a, "b": b}, (a < 3) ^ (b < 3))["gain"].to_list() == [0, 0]


def test_gain_curve_of_adult_age():
    X, y = load_public("adult")
    find_best_feature, curve = gt.best_split(X["age"], y), gt.gain_curve(X["age"], y)
    frame = curve.to_frame()
    assert (len(y), round(curve._curve.rate, 3)) == (48_842, 0.239)
    assert (find_best_feature.threshold, round(find_best_feature.gain, 4)) == (27.5, 0.0740)
    assert frame.sort("gain").select("threshold", "gain").row(-1) == (27.5, find_best_feature.gain)
    point = frame.filter(threshold=34.5).row(0, named=True)
    assert (round(point["positive_above"], 3), round(point["positive_below"], 3)) == (0.341, 0.105)
    assert frame.filter(pl.col("threshold").is_between(58, 62))["gain"].min() < 0.00001
