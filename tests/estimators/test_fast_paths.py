"""`score` and the prediction of a few pandas rows against their general forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import gaintree as gt
from tests.tables import make_random_table


@pytest.mark.parametrize("convert", [np.asarray, pd.Series, list])
@pytest.mark.parametrize("has_unseen_class", [False, True])
def test_score_matches_accuracy_score(convert, has_unseen_class):
    X, y = make_random_table(0, n_classes=3)
    model = gt.TreeClassifier(max_depth=2).fit(X, y)
    labels = convert(["new" if has_unseen_class else y[0], *y[1:]])
    for weights in (None, np.arange(len(y))):
        expected = accuracy_score(labels, model.predict(X), sample_weight=weights)
        assert model.score(X, labels, weights) == pytest.approx(expected, rel=1e-14)
    with pytest.raises(ValueError, match="inconsistent"):
        model.score(X, labels[1:])


@pytest.mark.parametrize("columns", [["float", "integer"], ["float", "text", "single", "date"]])
def test_one_pandas_row_matches_whole_frame(columns):
    X, y = make_random_table(0, 60)
    X = X.to_pandas()[columns]
    model = gt.TreeClassifier(prune="none").fit(X, y)
    assert [model.apply(X[i : i + 1])[0] for i in range(len(X))] == model.apply(X).tolist()
