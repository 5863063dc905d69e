"""Ordered categories are split by their order."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gaintree as gt
from tests.cli.running import run

GRADES = ["top", "good", "fair", "poor", "worst"]
# The worst grade has few rows, which happen to be safe.
ROWS = [("top", 0)] * 40 + [("good", 0)] * 40 + [("poor", 1)] * 40 + [("worst", 0)] * 2
FRAME = pd.DataFrame(ROWS, columns=["grade", "bad"])
ORDERED = pd.DataFrame({"grade": pd.Categorical(FRAME["grade"], GRADES, ordered=True)})
NEW = pd.DataFrame({"grade": GRADES})


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (gt.TreeClassifier(max_depth=1), ORDERED),
        (gt.TreeClassifier(max_depth=1), pa.Table.from_pandas(ORDERED)),
        (gt.TreeClassifier(max_depth=1, ordered_features={"grade": GRADES}), FRAME[["grade"]]),
        (gt.TreeClassifier(max_depth=1, lookahead=2), ORDERED),
        (gt.OptimalTreeClassifier(max_depth=1), ORDERED),
    ],
)
def test_ordered_split_respects_order(model, X, tmp_path):
    model.fit(X, FRAME["bad"]).save(tmp_path / "model.json")
    for each in (model, gt.load(tmp_path / "model.json")):
        assert each.predict(NEW).tolist() == [0, 0, 1, 1, 1]
        assert each.rules()["rule"].to_list() == ["grade <= good", "grade > good"]
        assert each.working(X, FRAME["bad"]).to_frame()["in_tree"].to_list() == [True]
        assert each.get_params() == model.get_params()


def test_ordered_conditions_merge_into_range():
    y = np.isin(FRAME["grade"], ["good", "poor"])
    rules = gt.TreeClassifier(prune="none").fit(ORDERED, y).rules()["rule"]
    assert "top < grade <= poor" in rules.to_list()


def test_ordered_option(tmp_path):
    data, model = tmp_path / "t.csv", tmp_path / "model.json"
    FRAME.to_csv(data, index=False)
    fit = ("fit", data, "-t", "bad", "--max-depth", 1, "-o", model, "--ordered")
    assert "grade <= good" in run(*fit, "grade=" + ",".join(GRADES)).out
    for format in ("sql", "python", "dot"):
        assert re.search("(<=|>|&gt;|&lt;=) good", run("export", model, "--format", format).out)
    assert "leaves out 'poor'" in run(*fit, "grade=top,good,worst").err
    assert "binary trees" in run(*fit, "grade=" + ",".join(GRADES), "-a", "id3").err


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({"grad": GRADES}, "Did you mean 'grade'"),
        ({"grade": "abc"}, "list"),
        ({"grade": GRADES * 2}, "twice"),
    ],
)
def test_fit_raises_on_invalid_order(order, words):
    with pytest.raises(gt.GaintreeError, match=words):
        gt.TreeClassifier(ordered_features=order).fit(FRAME[["grade"]], FRAME["bad"])
