"""New rows that differ from those of training in spelling, or lack a column's values."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import gaintree as gt


def by_category(*known):
    """A tree that predicts each category itself, and "rest" for a new one."""
    cells = ["rest"] * 9 + list(known)
    return gt.TreeClassifier(prune="none").fit({"x": cells}, cells)


def test_predict_matches_normalized_category():
    model = by_category("South", "Москва", "02134")
    frame = pd.DataFrame({"x": ["south", " SOUTH ", "москва", "2134", "Southeast"]})
    assert model.predict(frame).tolist() == ["South", "South", "Москва", "02134", "rest"]
    assert model.predict({"x": [2134]}).tolist() == ["02134"]


def test_predict_is_exact_if_case_distinguishes_categories():
    assert by_category("ab", "Ab").predict({"x": ["Ab", "AB"]}).tolist() == ["Ab", "rest"]
    assert by_category("07", "007").predict({"x": ["07", "7"]}).tolist() == ["07", "rest"]


@pytest.mark.parametrize("as_table", [np.array, pd.DataFrame], ids=["array", "frame"])
def test_predict_warns_on_blank_column(as_table):
    X = np.column_stack([np.arange(40.0) // 4, np.zeros(40)])
    model = gt.TreeClassifier(prune="none").fit(as_table(X), X[:, 0] > 4)
    with pytest.warns(gt.GaintreeWarning, match="'x0', but every value there is missing"):
        model.predict(as_table(X * [np.nan, 1]))
    with warnings.catch_warnings(action="error"):
        model.predict(as_table(X * [1, np.nan]))
        model.predict(as_table(X[:1] * [np.nan, 1]))


def test_predict_returns_interval_labels(tmp_path):
    X = pd.DataFrame({"age": np.arange(1.0, 91).repeat(3)}).sample(frac=1, random_state=0)
    y = pd.cut(X["age"], [0, 17, 64, 120])
    model = gt.TreeClassifier().fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert model.classes_[model.predict_proba(X).argmax(axis=1)].tolist() == y.tolist()
    assert cross_val_score(model, X, y, cv=2).min() > 0.95
    model.save(tmp_path / "m.json")
    assert model.score(X, y) == gt.load(tmp_path / "m.json").score(X, y) == 1
