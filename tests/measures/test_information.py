"""The measures against SciPy and scikit-learn, on every kind of input."""

import datetime as dt
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

import gaintree as gt
from gaintree.errors import DataError, SettingError
from tests.tables import make_random_table

PAIR_MEASURES = [gt.conditional_entropy, gt.information_gain, gt.gain_ratio]


@pytest.mark.parametrize("seed", range(10))
def test_measures_equal_scipy_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 6, 60), rng.integers(0, 2 + seed, 60)
    h_x, h_y = (stats.entropy(np.bincount(v), base=3) for v in (x, y))
    mutual = mutual_info_score(x, y) / math.log(3)
    assert gt.entropy(y, base=3) == pytest.approx(h_y)
    assert gt.split_information(x, base=3) == pytest.approx(h_x)
    assert gt.information_gain(x, y, base=3) == pytest.approx(mutual)
    assert gt.conditional_entropy(x, y, base=3) == pytest.approx(h_y - mutual)
    assert gt.gain_ratio(x, y, base=3) == pytest.approx(mutual / h_x)
    p, q = rng.random((2, 5))
    assert gt.kl_divergence(p, q, base=math.e) == pytest.approx(stats.entropy(p, q))


@pytest.mark.parametrize("measure", PAIR_MEASURES)
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_weights_equal_repeated_rows_at_any_scale(measure, scale):
    x, y, weights = np.random.default_rng(0).integers(0, 4, (3, 50))
    repeated = measure(x.repeat(weights), y.repeat(weights))
    assert measure(x, y, weights * scale) == pytest.approx(repeated)


def test_specific_gain_averages_to_information_gain():
    X, y = make_random_table(0, n_classes=3)
    for x in X.drop("float", "single"):
        frame = gt.specific_gain(x, y)
        assert frame["value"].to_list() == x.unique().sort(nulls_last=True).to_list()
        assert frame["share"].dot(frame["gain"]) == pytest.approx(gt.information_gain(x, y))
        for value, _, gain in frame.rows():
            subset = y.filter(x.is_null() if value is None else x == value)
            counts = [dict(labels_subset.value_counts().rows()) for labels_subset in (subset, y)]
            assert gain == pytest.approx(gt.kl_divergence(*counts))


def test_specific_gain_omits_zero_weight_value():
    assert gt.specific_gain(list("abc"), [0, 1, 1], [1, 0, 1])["value"].to_list() == ["a", "c"]


def test_independence_and_constants_give_exactly_zero():
    x, y = np.mgrid[:7, :3].reshape(2, -1)
    assert gt.information_gain(x, y, (x + 1) * (y + 0.1)) == 0
    assert gt.gain_ratio([5] * 21, y) == 0
    assert str(gt.entropy(["a"])) == "0.0"


@pytest.mark.parametrize(
    "x",
    [
        ["a", "a", "b", None],
        [1, 1, "one", None],
        (True, True, False, None),
        [2**63 + 1, 2**63 + 1, 2**63 + 2, None],
        np.array([np.inf, np.inf, -np.inf, np.nan]),
        np.array([1, 1, 2, "NaT"], dtype="M8[ns]"),
        [dt.date(2020, 1, 1), dt.date(2020, 1, 1), dt.date(2020, 1, 2), None],
        pd.Series([2**60, 2**60, 2**60 + 1, None], dtype="Int64"),
        pd.Categorical(["a", "a", "b", None], categories=["z", "b", "a"]),
        pl.Series(["a", "a", "b", None], dtype=pl.Enum(["b", "z", "a"])),
        pa.array(["a", "a", "b", None]),
    ],
)
def test_measures_treat_missing_as_value(x):
    assert gt.entropy(x) == gt.split_information(x) == 1.5
    assert gt.information_gain(x, [0, 0, 1, 2]) == gt.information_gain([0, 0, 1, 2], x) == 1.5
    assert gt.specific_gain(x, [0, 0, 1, 2])["value"].null_count() == 1


def test_information_gain_needs_no_dense_contingency_table():
    x = np.arange(200_000)
    assert gt.information_gain(x, x // 2) == pytest.approx(math.log2(100_000))


def test_kl_divergence_edge_cases():
    assert gt.kl_divergence([1, 0], [0.5, 0.5]) == 1
    assert gt.kl_divergence([0.5, 0.5], [1, 0]) == math.inf
    assert gt.kl_divergence([1, 3], [0.25, 0.75]) == 0
    assert gt.kl_divergence(pd.Series({"a": 1, "b": 3}), pd.Series({"b": 3, "a": 1})) == 0


@pytest.mark.parametrize("measure", [gt.entropy, gt.gini])
@pytest.mark.parametrize("values", [[0.25, 0.75], [9, 5], np.array([50, 30, 20]), [9.0, 5.0]])
def test_measure_warns_when_labels_look_like_counts(measure, values):
    with pytest.warns(gt.GaintreeWarning, match=rf"as labels.*{measure.__name__}\(counts="):
        actual = measure(values)
    assert actual == measure(list("abc")[: len(values)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[0, 1], [1, 2, 2], [9, 5, 9, 9, 5, 5], [True, False]])
def test_entropy_does_not_warn_on_ordinary_labels(labels):
    assert gt.entropy(labels) > 0


@pytest.mark.parametrize("counts", [[9, 5], [9, 0, 5], {"yes": 9, "no": 5}, [9 / 14, 5 / 14]])
def test_measures_of_counts_equal_those_of_labels(counts):
    labels = ["yes"] * 9 + ["no"] * 5
    assert gt.entropy(counts=counts) == pytest.approx(gt.entropy(labels))
    assert gt.gini(counts=counts) == pytest.approx(gt.gini(labels))


@pytest.mark.parametrize(
    "arguments", [{}, {"y": [0, 1], "counts": [1, 1]}, {"counts": [3, -1]}, {"counts": [0, 0]}]
)
def test_entropy_raises_on_invalid_counts(arguments):
    with pytest.raises(gt.GaintreeError, match="counts"):
        gt.entropy(**arguments)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gt.entropy([]), DataError, "no rows"),
        (lambda: gt.entropy("aab"), DataError, "not a str"),
        (lambda: gt.entropy({"yes": 9, "no": 5}), DataError, "not a dict"),
        (lambda: gt.entropy(np.eye(2)), DataError, "1d"),
        (lambda: gt.entropy([1, 2], base=1), SettingError, "base"),
        (lambda: gt.entropy([1, 2], [1, -1]), DataError, "row 1"),
        (lambda: gt.information_gain([1, 2], [1]), DataError, "x has 2 rows but y has 1"),
        (lambda: gt.kl_divergence([1, 2], [1]), DataError, "outcomes"),
        (lambda: gt.kl_divergence([1, -1], [1, 1]), DataError, "p must"),
        (lambda: gt.kl_divergence([1, 1], ["a", "b"]), DataError, "q must"),
        (lambda: gt.best_split(["a", "b"], [0, 1]), DataError, "information_gain"),
        (lambda: gt.best_split([1, 2], [0, None]), DataError, "missing"),
        (lambda: gt.best_split([1, 2], [0, 1], criterion="gain"), SettingError, "criterion"),
        (lambda: gt.gain_curve([1, 2], ["no", "yes"], "yess"), SettingError, "mean 'yes'"),
    ],
)
def test_measures_raise_on_invalid_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
