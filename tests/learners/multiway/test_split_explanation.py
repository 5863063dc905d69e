"""The working of ID3 and C4.5 shows the figures that growth compared."""

import math

import polars as pl
import pytest

import gaintree as gt
from tests.learners.multiway.test_id3 import WEEKENDS
from tests.tables import load_bundled, make_random_table


def explain_node(node, estimator, X, y):
    return estimator.fit(X, y).working(X, y, node).to_frame()


def test_explanation_matches_textbook():
    explanation = explain_node(
        0, gt.ID3Classifier(criterion="gain_ratio"), *load_bundled("weather")
    )
    assert explanation["gain"].to_list() == pytest.approx(
        [0.2467, 0.0292, 0.1518, 0.0481], abs=1e-4
    )
    assert explanation["score"].to_list() == pytest.approx(
        [0.1564, 0.0188, 0.1518, 0.0488], abs=1e-4
    )
    assert explanation["counts"][0].to_list() == [[0, 4], [2, 3], [3, 2]]
    # The columns of less than average gain cannot win, and a note says so.
    assert [bool(note) for note in explanation["note"]] == [False, True, False, True]


def test_explanation_reports_tie():
    rainy = explain_node(1, gt.ID3Classifier(), *WEEKENDS)
    assert rainy["winner"].to_list() == [False, True, False]
    assert rainy["tied"].to_list() == [False, False, True]


def test_c45_explanation_shows_known_fraction_and_penalty():
    X = pl.DataFrame({"x": [1, 2, 3, 4, 5, 6, 7, 8, None, None]})
    (explanation,) = explain_node(0, gt.C45Classifier(), X, list("aaaabbbbab")).to_dicts()
    assert explanation["gain"] == pytest.approx(0.8 - math.log2(5) / 10)
    assert explanation["score"] == pytest.approx(explanation["gain"] / (math.log2(5) - 0.8))
    assert explanation["counts"] == [[4, 0], [0, 4]]
    assert "0.8" in explanation["note"]


def list_overruled_splits(estimator):
    X, y = make_random_table(0, n_rows=250)
    model = estimator.fit(X, y)
    workings = [model.working(X, y, node.id) for node in model.tree_.walk() if node.split]
    assert len(workings) > 5
    return [each for each in workings if each.to_frame().filter("winner", "in_tree").is_empty()]


@pytest.mark.parametrize(
    "estimator",
    [
        gt.ID3Classifier(max_depth=4),
        gt.ID3Classifier(criterion="gain_ratio", max_depth=4),
        gt.C45Classifier(subtree_raising=False),
        gt.C45Classifier(subtree_raising=False, missing="branch"),
    ],
    ids=["gain", "gain_ratio", "blend", "branch"],
)
def test_winner_matches_node_split(estimator):
    assert list_overruled_splits(estimator) == []


def test_explanation_reports_raised_split():
    raised = list_overruled_splits(gt.C45Classifier())
    assert raised
    assert all(working.notes for working in raised)
