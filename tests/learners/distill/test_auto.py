import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gaintree as gt
from gaintree.errors import SettingError
from gaintree.learners.cart.learner import CartClassifier
from gaintree.learners.distill import boosting, synthetic, teachers
from gaintree.learners.distill.boosting import bin_columns
from gaintree.learners.distill.student import grow_student
from gaintree.learners.distill.synthetic import MixedRows
from gaintree.learners.distill.teachers import fit_boosted_teachers
from gaintree.prune.folds import Fold
from gaintree.table import make_table
from tests.cli.running import run
from tests.tables import get_bundled_path, make_random_table


def is_taught(model):
    return model.tree_.is_distilled


def is_greedy(model, X, y):
    """Whether every split is the best one on the real rows."""
    workings = [model.working(X, y, node.id) for node in model.tree_.walk() if node.split]
    return all(len(each.to_frame().filter("winner", "in_tree")) for each in workings)


@pytest.fixture(scope="module")
def data():
    return make_random_table(0, 200, 3)


@pytest.fixture(scope="module")
def model(data):
    return gt.AutoTreeClassifier().fit(*data)


EXCUSED = {
    "check_sample_weight_equivalence_on_dense_data": "cross-validation can part a row from its copy"
}


@parametrize_with_checks(
    [gt.AutoTreeClassifier(cv=2), gt.AutoTreeRegressor(cv=2)],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_estimator_checks(estimator, check, monkeypatch):
    # These check the interface, in hundreds of fits, so a weak teacher will do.
    monkeypatch.setattr(teachers, "MAX_BOOSTERS", 1)
    monkeypatch.setattr(boosting, "MAX_ROUNDS", 16)
    monkeypatch.setattr(synthetic, "MAX_COPIES", 10)
    check(estimator)


def test_node_counts_are_of_real_rows(model, data):
    X, y = data
    assert is_taught(model)
    counts = model.decision_path(X).T @ (y.to_numpy()[:, None] == model.classes_).astype(float)
    assert np.array_equal(model.tree_.rows, counts)
    assert np.array_equal(model.tree_.weights, counts)
    assert model.tree_.n_rows.min() >= 1
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.pruning_curve_.filter("chosen")["leaves"].to_list() == [model.get_n_leaves()]


def test_fit_is_deterministic_and_round_trips(model, data, tmp_path):
    assert gt.AutoTreeClassifier(n_jobs=1).fit(*data).to_text() == model.to_text()
    model.save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict_proba(data[0]), model.predict_proba(data[0]))
    assert loaded.working(*data).winner


@pytest.mark.parametrize("n_rows", [20, 200])
def test_size_limits_hold(n_rows):
    X = np.random.default_rng(0).random((n_rows, 2))
    data = X, (6 * X[:, 0]).astype(int)

    def fit(**limit):
        return gt.AutoTreeClassifier(cv=2, **limit).fit(*data).tree_

    assert fit().n_leaves > 3
    assert fit(max_leaf_nodes=1).n_leaves == 1
    assert fit(max_leaf_nodes=3).n_leaves == 3
    assert fit(max_depth=1).max_depth == 1
    assert fit(min_weight_fraction_leaf=0.3).n_rows.min() >= 0.3 * n_rows


def test_zero_time_limit_returns_plain_tree():
    X, y = make_classification(150, 6, flip_y=0.1, random_state=0)
    hurried = gt.AutoTreeClassifier(time_limit=0).fit(X, y)
    assert hurried.get_n_leaves() > 1
    assert is_greedy(hurried, X, y)
    assert not is_taught(hurried)


@pytest.mark.parametrize(
    "setting",
    [{"max_leaf_nodes": 0}, {"max_depth": -1}, {"time_limit": -1}, {"cv": 1}, {"teacher": 3}],
)
def test_fit_raises_on_invalid_params(setting, data):
    with pytest.raises(SettingError, match=next(iter(setting))):
        gt.AutoTreeClassifier(**setting).fit(*data)


def test_high_cardinality_noise_is_not_selected():
    rng = np.random.default_rng(0)
    x, town, surname = rng.normal(size=900), rng.integers(0, 30, 900), rng.integers(0, 400, 900)
    y = x + town % 2 * 2 + rng.normal(size=900) > 1
    X = {"x": x, "town": town.astype(str), "surname": surname.astype(str)}
    assert 2 in gt.TreeClassifier(prune="none", max_depth=3).fit(X, y).tree_.feature
    assert set(gt.AutoTreeClassifier(max_leaf_nodes=6).fit(X, y).tree_.feature) == {-1, 0, 1}


@pytest.mark.parametrize("seed", range(3))
def test_unseen_missing_value_follows_heavier_branch(seed):
    model = gt.AutoTreeRegressor(cv=2).fit(*make_friedman1(150, noise=2, random_state=seed))
    tree, splits = model.tree_, ~model.tree_.is_leaf
    taken = tree.first_child[splits] + tree.missing_branch[splits]
    assert is_taught(model)
    assert (tree.branch_fraction[taken] >= 0.5).all()


@pytest.fixture(scope="module")
def friedman():
    X, y = make_friedman1(3300, noise=2, random_state=0)
    return X[:300], y[:300], X[300:], y[300:]


def test_student_beats_plain_tree_of_same_size(friedman):
    X, y, *new = friedman
    auto, plain = (m(max_leaf_nodes=32).fit(X, y) for m in (gt.AutoTreeRegressor, gt.TreeRegressor))
    assert auto.get_n_leaves() == 32
    assert plain.score(*new) + 0.02 < auto.score(*new) < auto.teacher_score_
    low, high = auto.predict_interval(new[0]).T
    assert np.mean((low <= new[1]) & (new[1] <= high)) == pytest.approx(
        0.9, abs=0.07
    )  # of 300 rows
    assert [auto.with_size(k).get_n_leaves() for k in range(1, 50)] == list(range(1, 50))
    assert auto.with_size(32).to_text() == auto.to_text()


@pytest.mark.parametrize("kind", [gt.AutoTreeClassifier, gt.AutoTreeRegressor])
def test_saved_model_keeps_every_size(kind, friedman, tmp_path):
    X, y, *_ = friedman
    y = y if kind is gt.AutoTreeRegressor else y > 14
    model = kind(max_leaf_nodes=3, cv=2, monotonic_cst={3: 1}).fit(X, y)
    model.with_size(2).save(tmp_path / "model.json")
    for size in (1, 3, 20):
        loaded, direct = (
            each.with_size(size) for each in (gt.load(tmp_path / "model.json"), model)
        )
        assert loaded.get_n_leaves() == size
        assert loaded.to_text() == direct.to_text()
        np.testing.assert_array_equal(loaded.tree_.value, direct.tree_.value)
    assert [each.column for each in loaded._model.profiles] == sorted(loaded.tree_.features_used)
    with pytest.raises(SettingError, match="no other sizes"):
        model.refit(X, y).with_size(2)


def test_with_size_selects_own_calibration(friedman):
    X, y, rows, actual = friedman
    model = gt.AutoTreeRegressor(max_leaf_nodes=2).fit(X, y).with_size(100)
    low, high = model.predict_interval(rows).T
    assert np.mean((low <= actual) & (actual <= high)) == pytest.approx(0.9, abs=0.05)


def test_saved_sizes_omit_untested_text(tmp_path):
    rng = np.random.default_rng(0)
    x, person, side = rng.normal(size=600), rng.geometric(0.1, 600), rng.integers(0, 2, 600)
    X = {"x": x, "name": [f"person {p}" for p in person], "side": np.array(["port", "aft"])[side]}
    y = 8 * (x > 0) + 3 * side + person % 2 + rng.normal(size=600) / 4
    for n_leaves, is_listed in [(8, True), (2, False)]:
        gt.AutoTreeRegressor(max_leaf_nodes=n_leaves, cv=2).fit(X, y).save(tmp_path / "model.json")
        assert ("person 1" in (tmp_path / "model.json").read_text()) == is_listed
    assert "port" in gt.load(tmp_path / "model.json").with_size(8).to_text()


@pytest.mark.parametrize("change", [lambda order: order[::-1], lambda order: [*order, 10**6]])
def test_load_raises_on_invalid_size_order(change, model, tmp_path):
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["sizes"]["order"] = change(document["sizes"]["order"])
    path.write_text(json.dumps(document))
    with pytest.raises(gt.GaintreeError, match=r"damaged.*sizes"):
        gt.load(path)


def test_teacher_never_sees_validation_rows(friedman):
    X, y, *_ = friedman
    fold, answers = Fold(np.arange(200), np.arange(200, 300)), []
    for labels in (y, np.append(y[:200], -y[200:])):
        table = make_table(X, labels, regression=True)
        teacher, _ = fit_boosted_teachers(
            table, bin_columns(table), [fold], np.random.default_rng(0), 1, np.inf
        )
        answers.append(teacher(MixedRows.from_real_rows(table, fold.test)))
    np.testing.assert_array_equal(*answers)


def test_teacher_is_robust_to_rounding_error(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 30))
    table = make_table(X, X[:, 0] + X[:, 1] > 0)
    fold = Fold(np.arange(40), np.arange(40, 300))  # on few rows, many cuts tie

    def answers():
        draw = np.random.default_rng(0)
        teacher, _ = fit_boosted_teachers(table, bin_columns(table), [fold], draw, 1, np.inf)
        return teacher(MixedRows.from_real_rows(table, fold.test))

    usual, predictions = answers(), boosting.Booster._apply_inverse_link

    def nudged(booster, scores):
        return np.nextafter(predictions(booster, scores), rng.integers(0, 2, scores.shape))

    monkeypatch.setattr(boosting.Booster, "_apply_inverse_link", nudged)
    np.testing.assert_allclose(answers(), usual, rtol=1e-9)


def test_synthetic_rows_keep_correlation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1)) + rng.normal(size=(400, 3)) / 10
    table = make_table(X, X[:, 0], regression=True)
    mixed = MixedRows.sample_rows(table, bin_columns(table), np.arange(300), rng)
    assert max(mixed.first.max(), mixed.second.max()) < 300
    differ = mixed.get_source_rows(0) != mixed.get_source_rows(1)
    assert 0.3 < differ.mean() < 0.5
    assert np.corrcoef(*(X[mixed.get_source_rows(j)[differ], j] for j in (0, 1)))[0, 1] > 0.8


def test_split_order_prefers_decision_changes():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]).repeat(50, axis=0)
    risk = np.array([0.02, 0.25, 0.4, 0.6]).repeat(50)
    table = make_table(X, np.arange(200) % 2)
    student = grow_student(table, table, np.column_stack((1 - risk, risk)), CartClassifier())
    tree = student.get_tree(3)
    assert sorted(tree.value[tree.is_leaf, 1]) == pytest.approx([0.135, 0.4, 0.6])


def test_size_selection_rewards_decision_changes():
    """The second column moves the risk by as much in both, but across a half in only one."""
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]).repeat(1000, axis=0)

    def n_leaves(*risks):
        y = np.arange(4000) % 1000 < 1000 * np.repeat(risks, 1000)
        return gt.AutoTreeClassifier(cv=2).fit(X, y).get_n_leaves()

    assert (n_leaves(0.0, 0.0, 0.6, 0.7), n_leaves(0.0, 0.0, 0.45, 0.55)) == (2, 3)


def test_groups_costs_and_constraints_hold(friedman):
    X, y, rows, _ = friedman
    model = gt.AutoTreeClassifier(costs={True: 4}, monotonic_cst={3: 1}, round_to={0: 0.1})
    model.fit(X, y > 17, groups=np.arange(300) // 3)
    risk, tree = model.predict_proba(rows)[:, 1], model.tree_
    assert is_taught(model)
    assert (model.predict(rows) == (risk > 0.2)).all()
    assert (model.predict_proba(rows + np.eye(10)[3] / 5)[:, 1] >= risk).all()
    assert set(tree.threshold[tree.feature == 0]) <= set(np.arange(11) / 10)
    flips = np.random.default_rng(0).random(100).repeat(3) < 0.5
    copies = gt.AutoTreeClassifier().fit(
        X[::3].repeat(3, 0) + X / 1e6, flips, groups=np.arange(300) // 3
    )
    assert copies.teacher_score_ < 0.1


@pytest.mark.parametrize("as_given", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_surrogate_follows_teacher_not_labels(friedman, as_given, tmp_path):
    X, y, rows, _ = friedman
    X, rows = as_given(X), as_given(rows)
    teacher = LogisticRegression().fit(X, np.where(np.asarray(X)[:, 7] > 0.5, "b", "a"))
    model = gt.AutoTreeClassifier(teacher=teacher, max_leaf_nodes=8).fit(
        X, np.where(y > 14, "a", "b")
    )
    on_new_rows = r2_score(teacher.predict_proba(rows), model.predict_proba(rows))
    assert 0.9 < model.fidelity_ == pytest.approx(on_new_rows, abs=0.02)
    assert model.teacher is teacher
    model.save(tmp_path / "model.json")
    assert gt.load(tmp_path / "model.json").fidelity_ == model.fidelity_
    with pytest.raises(SettingError, match="classes"):
        model.fit(X, y > 14)
    with pytest.raises(SettingError, match="Fit first"):
        gt.AutoTreeClassifier(teacher=teacher).edit(X, np.where(y > 14, "a", "b")).grow(0)


def test_fit_command_prints_score_by_size():
    options = ["-t", "body_mass_g", "-a", "auto", "--max-leaf-nodes", 5, "--cv", 0]
    out = run("fit", get_bundled_path("penguins"), *options).out
    assert out.count("[leaf") == 5
    assert re.search(r"5 +0\.\d+ +← this tree.*teacher +0\.\d+", out, re.DOTALL)


def test_resize_command_drops_old_score(tmp_path):
    old, new, penguins = tmp_path / "old.json", tmp_path / "new.json", get_bundled_path("penguins")
    run("fit", penguins, "-t", "sex", "-a", "auto", "--max-leaf-nodes", 3, "--cv", 2, "-o", old)
    assert run("resize", old, 9, "-o", new).out.count("[leaf") == 9 == gt.load(new).get_n_leaves()
    assert ["evaluation" in json.loads(path.read_text()) for path in (old, new)] == [True, False]
    assert run("evaluate", new, penguins, "--json").json["basis"] == "training"
