"""Scoring by blocks of classes against scoring whole arrays."""

import numpy as np
import pytest

import gaintree as gt
from gaintree.prune import class_blocks
from tests.tables import make_random_table


@pytest.mark.parametrize("estimator_class", [gt.TreeClassifier, gt.C45Classifier])
def test_class_blocks_give_same_curve_and_tree(monkeypatch, estimator_class):
    X, y = make_random_table(0, 400, n_classes=7)
    weights = np.arange(400) % 3 + 0.5
    expected = estimator_class(prune="auto", smoothing=4).fit(X, y, weights)
    monkeypatch.setattr(class_blocks, "MIN_CELLS", 0)
    monkeypatch.setattr(class_blocks, "CLASSES_PER_BLOCK", 2)
    monkeypatch.setattr(class_blocks.BrierSkillScorer, "score", None)  # the other way must not run
    actual = estimator_class(prune="auto", smoothing=4).fit(X, y, weights)
    assert actual.to_text() == expected.to_text()
    curves = (model.pruning_curve_.to_numpy() for model in (actual, expected))
    np.testing.assert_allclose(*curves, atol=1e-12)
