"""`update_splits` and `compare_models` after a drift that is confined to one branch."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import gaintree as gt


def make_rows(seed, has_drifted, n_rows=3000):
    """Where `region` is south, `debt` decides before the drift and `age` after it."""
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({name: rng.integers(10, size=n_rows) for name in ("income", "debt", "age")})
    X = X.with_columns(region=rng.choice(["north", "south"], n_rows))
    north = np.where(X["income"] >= 5, 0.02, 0.3)
    south = np.where(X["age" if has_drifted else "debt"] >= 6, 0.98, 0.45)
    return X, (rng.random(n_rows) < np.where(X["region"] == "north", north, south)).astype(int)


def list_changes(old, new, X):
    splits = gt.compare_models(old, new, X).splits.filter(pl.col("change") != "kept")
    return sorted(splits.select("change", "feature").rows())


def compute_loss(model, X, y):
    predictions = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    return np.mean((predictions - y) ** 2)


@pytest.fixture(scope="module")
def approved():
    return gt.TreeClassifier().fit(*make_rows(0, False))


@pytest.mark.parametrize(
    "estimator",
    [gt.TreeClassifier(), gt.TreeRegressor(), gt.TreeClassifier(prune="none", max_depth=2)],
)
def test_update_splits_changes_only_drifted_branch(estimator):
    old = clone(estimator).fit(*make_rows(0, False))
    X, y = make_rows(1, True)
    updated = old.update_splits(X, y)
    assert list_changes(old, updated, X) == [("added", "age"), ("removed", "debt")]
    models = old.refit(X, y), updated, clone(estimator).fit(X, y)
    before, after, fresh = (compute_loss(model, *make_rows(2, True)) for model in models)
    assert before - after > 0.8 * (before - fresh) > 0


@pytest.mark.parametrize(
    "estimator",
    [gt.C45Classifier(), gt.ID3Classifier(max_depth=2), gt.OptimalTreeClassifier(max_depth=2)],
)
def test_update_splits_gains_for_other_learners(estimator):
    old = clone(estimator).fit(*make_rows(0, False))
    X, y = make_rows(1, True)
    test = make_rows(2, True)
    assert (
        compute_loss(old.update_splits(X, y), *test) < compute_loss(old.refit(X, y), *test) - 0.01
    )


def test_update_splits_equals_refit_without_drift_or_changes(approved):
    for rows, max_changes in ((make_rows(3, False), 3), (make_rows(1, True), 0)):
        updated = approved.update_splits(*rows, max_changes=max_changes)
        assert updated.to_text() == approved.refit(*rows).to_text()


def test_update_splits_honours_locks(approved):
    X, y = make_rows(1, True)
    south = next(n.id for n in approved.tree_.walk() if n.split and n.split.feature == 1)
    assert not list_changes(approved, approved.update_splits(X, y, locked=[south]), X)
    editor = approved.edit(*make_rows(0, False), holdout=0)
    editor.lock(south)
    assert not list_changes(approved, editor.to_model().update_splits(X, y), X)


def test_update_splits_honours_monotonic_constraint():
    old = gt.TreeClassifier(monotonic_cst={"age": -1}, pos_label=1).fit(*make_rows(0, False))
    X, y = make_rows(1, True)
    assert ("added", "age") not in list_changes(old, old.update_splits(X, y), X)


def test_update_splits_saves_its_edits(approved, tmp_path):
    approved.update_splits(*make_rows(1, True)).save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    edit, refit = loaded._model.edits.steps
    assert (edit.action, edit.column, refit.action) == ("split", "age", "refit")
    assert edit.held_out_gain > 0.05
    assert not loaded.tree_.edited_nodes


def test_compare_models_matches_predict_and_score(approved):
    new = gt.C45Classifier().fit(*make_rows(1, True))
    X, y = make_rows(2, True)
    difference = gt.compare_models(approved, new, X, y)
    changed = approved.predict(X) != new.predict(X)
    assert difference.rows["changed"].to_list() == changed.tolist()
    assert difference.changed_share == pytest.approx(changed.mean())
    assert difference.transitions.filter("changed")["rows"].sum() == changed.sum()
    expected = approved.score(X, y), new.score(X, y)
    assert difference.scores.row(0)[1:3] == pytest.approx(expected)
    assert gt.compare_models(approved, new, X).scores is None


def test_compare_models_finds_moved_threshold(approved):
    X, y = make_rows(0, False)
    editor = approved.edit(X, y, holdout=0)
    editor.move(next(n.id for n in approved.tree_.walk() if n.split and n.split.feature == 0), at=3)
    assert list_changes(approved, editor.to_model(), X) == [("moved", "income")]


def test_compare_models_raises_on_different_tasks(approved):
    X, y = make_rows(0, False, 100)
    with pytest.raises(gt.GaintreeError, match="classes and the other numbers"):
        gt.compare_models(approved, gt.TreeRegressor().fit(X, y), X)


def test_report_includes_stability_and_changes(approved, tmp_path):
    X, y = make_rows(1, True)
    model = gt.TreeClassifier().fit(X, y)
    model.report(X, y, tmp_path / "report.html", cv=0, n_resamples=4, previous=approved)
    page = (tmp_path / "report.html").read_text()
    assert "In 4 refits on half of the rows" in page
    assert "1 added, 1 removed" in page
