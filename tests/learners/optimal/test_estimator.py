"""What `OptimalTreeClassifier` promises besides the optimum."""

import signal
import threading

import numpy as np
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaintree as gt
from gaintree.errors import DataError, SettingError
from gaintree.learners.registry import restore_learner
from gaintree.tree import Stop
from gaintree.tree.predict import NodeRowIndex
from tests.learners.optimal.brute_force import find_optimum, list_divisions
from tests.learners.optimal.xor import make_xor
from tests.tables import load_bundled, make_random_table


def noise(n_rows, n_columns):
    """No search of this ends while anyone waits."""
    rng = np.random.default_rng(0)
    return rng.random((n_rows, n_columns)), rng.integers(0, 2, n_rows)


@parametrize_with_checks([gt.OptimalTreeClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("max_depth", [2, 3, 8])
def test_xor_among_noise_gives_four_leaves(binary, max_depth):
    model = gt.OptimalTreeClassifier(max_depth=max_depth, time_limit=20).fit(*make_xor(0, binary))
    assert (model.optimal_, model.get_n_leaves()) == (True, 4)
    assert model.score(*make_xor(1, binary)) >= 0.99


@pytest.mark.parametrize(
    ("shape", "max_depth", "time_limit"),
    [((500, 20), 6, 0), ((500, 20), 6, 0.3), ((3000, 800), 2, 0.3)],
)
def test_timed_out_search_is_no_worse_than_greedy(shape, max_depth, time_limit):
    X, y = noise(*shape)
    model = gt.OptimalTreeClassifier(max_depth=max_depth, time_limit=time_limit).fit(X, y)
    greedy = gt.TreeClassifier(max_depth=max_depth, prune="none").fit(X, y)
    assert not model.optimal_
    assert model.score(X, y) >= greedy.score(X, y)


def test_keyboard_interrupt_stops_search():
    gt.OptimalTreeClassifier().fit(*noise(9, 2))
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        gt.OptimalTreeClassifier(max_depth=6, time_limit=None).fit(*noise(500, 20))


def test_verbose_shows_progress(capsys):
    gt.OptimalTreeClassifier(verbose=True).fit(*load_bundled("iris"))
    assert "100%" in capsys.readouterr().err


def test_saved_model_keeps_tree_and_optimal_flag(tmp_path):
    X, y = load_bundled("penguins")
    model = gt.OptimalTreeClassifier(max_depth=2, time_limit=None).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert (loaded.optimal_, loaded.to_text()) == (True, model.to_text())


def test_leaf_records_stop_reason():
    X, y = load_bundled("iris")
    stops = {Stop(stop) for stop in gt.OptimalTreeClassifier(max_depth=2).fit(X, y).tree_.stop}
    assert stops == {Stop.NONE, Stop.PURE, Stop.MAX_DEPTH}
    assert gt.OptimalTreeClassifier(leaf_penalty=np.inf).fit(X, y).tree_[0].stop is Stop.NO_GAIN


@pytest.mark.parametrize(
    "setting", [{"max_depth": None}, {"max_depth": 21}, {"leaf_penalty": -1}, {"time_limit": "1m"}]
)
def test_fit_raises_on_invalid_params(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        gt.OptimalTreeClassifier(**setting).fit(*noise(9, 2))


@pytest.mark.filterwarnings("ignore")
def test_fit_raises_on_too_many_category_cells():
    X = pl.DataFrame({"code": [f"c{i}" for i in range(4000)]})
    with pytest.raises(DataError, match="'code' has 4,000 categories"):
        gt.OptimalTreeClassifier().fit(X, np.arange(4000) % 600)


def test_candidates_score_best_subtree_per_column():
    X, y = make_random_table(3, 24, n_classes=3)
    X = X[:, [0, 2, 6, 7]]
    model = gt.OptimalTreeClassifier(max_depth=2).fit(X, y)
    learner = restore_learner(model._model)
    table = learner.build_table(X, y)
    contest = learner.find_candidates(
        table, model.tree_[0], *NodeRowIndex(model.tree_, table).find_rows(0)
    )
    everyone = frozenset(range(len(y)))

    def errors(rows, depth):
        return find_optimum(X[sorted(rows)], y[sorted(rows)], depth)[0]

    least = [
        min(errors(low, 1) + errors(everyone - low, 1) for low in list_divisions(c, everyone))
        for c in X
    ]
    saved = [(errors(everyone, 0) - left) / len(y) for left in least]
    assert [candidate.score for candidate in contest.candidates] == pytest.approx(saved)
    assert contest.candidates[contest.winner].split == model.tree_[0].split
