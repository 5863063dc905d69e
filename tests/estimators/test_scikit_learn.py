import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaintree as gt
from tests.tables import load_bundled


@parametrize_with_checks(
    [
        kind(prune=prune)
        for kind in (gt.TreeClassifier, gt.TreeRegressor)
        for prune in ("none", "auto")
    ],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_runs_in_worker_processes():
    X, y = load_bundled("penguins")
    search = GridSearchCV(gt.TreeClassifier(), {"max_depth": [1, 4]}, n_jobs=2, error_score="raise")
    assert search.fit(X.to_pandas(), y.to_pandas()).best_params_ == {"max_depth": 4}


def test_pipeline_clones_and_pickles():
    X, y = load_bundled("iris")
    pipeline = clone(make_pipeline(StandardScaler(), gt.TreeClassifier(max_depth=3))).fit(X, y)
    assert pickle.loads(pickle.dumps(pipeline)).score(X, y) == pipeline.score(X, y) > 0.95


def test_adaboost_beats_single_stump():
    X, y = (part.to_numpy() for part in load_bundled("iris"))
    stump = gt.TreeClassifier(max_depth=1, prune="none")
    assert AdaBoostClassifier(stump, n_estimators=30).fit(X, y).score(X, y) > 0.95
    assert stump.fit(X, y).score(X, y) == pytest.approx(2 / 3)


def test_decision_path_runs_from_root_to_leaf():
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier().fit(X, y)
    for path, leaf in zip(model.decision_path(X), model.apply(X), strict=True):
        assert path.indices[-1] == leaf
        np.testing.assert_array_equal(model.tree_.parent[path.indices], [-1, *path.indices[:-1]])
