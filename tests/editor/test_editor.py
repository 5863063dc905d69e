"""The editor in Python: what each edit does, what is refused, and what the score means."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.errors import DataError, SettingError
from tests.tables import load_bundled, make_random_table

pytestmark = pytest.mark.filterwarnings("ignore::gaintree.errors.GaintreeWarning")


@pytest.fixture(scope="module")
def penguins():
    return load_bundled("penguins")


def list_splits(tree):
    return [node.split for node in tree.walk()]


def count_child_rows(editor, node):
    return [editor.tree_.n_rows[child.id] for child in editor.tree_[node].children]


def test_editor_id3_steps_match_textbook():
    X, y = load_bundled("weather")
    editor = gt.ID3Classifier().edit(X, y, holdout=0)
    ranked = editor.candidates(0)
    assert ranked["feature"].to_list() == ["outlook", "humidity", "windy", "temperature"]
    assert ranked["gain"].round(3).to_list() == [0.247, 0.152, 0.048, 0.029]
    assert editor.grow(0, levels=1).tree_.n_leaves == 3
    editor.grow(0, levels=1)
    assert editor.to_model().to_text() == gt.ID3Classifier().fit(X, y).to_text()
    assert editor.score() == 1


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (gt.TreeClassifier(), 3),
        (gt.TreeRegressor(min_samples_leaf=0.03), 0),
        (gt.TreeClassifier(prune="none", max_depth=3, min_impurity_decrease=0.02), 2),
        (gt.TreeClassifier(prune="none", min_weight_fraction_leaf=0.08), 2),
        (gt.TreeClassifier(prune="none", max_leaf_nodes=7), 3),
        (gt.TreeClassifier(ccp_alpha=0.02, class_weight={"k0": 3}), 2),
        (gt.ID3Classifier(), 2),
    ],
    ids=str,
)
def test_grow_reproduces_automatic_tree(model, n_classes):
    X, y = make_random_table(3, 300, n_classes)
    editor = model.edit(X, y, holdout=0)
    fitted = type(model)(**model.get_params()).fit(X, y)
    assert fitted.get_n_leaves() > 2
    assert editor.grow(0).to_model().to_text() == fitted.to_text()
    editor.undo().grow(0, levels=1).grow(0)
    assert np.array_equal(editor.to_model().apply(X), fitted.apply(X))
    assert np.allclose(editor.tree_.value, fitted.tree_.value)


def test_split_counts_match_filter(penguins):
    X, y = penguins
    editor = gt.TreeClassifier().edit(X, y, holdout=0)
    editor.split(0, "body_mass_g", at=4000, missing=0)
    heavy = X.filter(pl.col("body_mass_g") >= 4000)
    assert count_child_rows(editor, 0) == [len(X) - len(heavy), len(heavy)]
    editor.split(2, "island", categories=["Dream"])
    assert count_child_rows(editor, 2)[0] == len(heavy.filter(island="Dream"))

    editor.move(0, at=3500)
    heavy = X.filter(pl.col("body_mass_g") >= 3500)
    assert count_child_rows(editor, 2)[0] == len(heavy.filter(island="Dream"))
    editor.move(2, categories=["Biscoe"])  # it stays on its side, and Torgersen crosses
    assert count_child_rows(editor, 2)[1] == len(heavy.filter(island="Biscoe"))
    assert editor.collapse(2).tree_.n_leaves == 2
    assert editor.undo().undo().redo().tree_.n_leaves == 3


def test_split_is_exact_for_dates_integers_and_orders():
    X, y = make_random_table(0, missing_rate=0)
    order = {"text": ["c4", "c3", "c2", "c1", "c0"]}
    editor = gt.TreeClassifier(ordered_features=order).edit(X, y, holdout=0)
    moment = dt.datetime(2020, 1, 1, 0, 0, 5, 15)
    for name, threshold in [
        ("date", dt.date(2020, 1, 13)),
        ("moment", moment),
        ("large", 2**60 + 5),
    ]:
        assert (
            count_child_rows(editor.split(0, name, at=threshold), 0)[1]
            == (X[name] >= threshold).sum()
        )
    assert count_child_rows(editor.split(0, "text", at="c1"), 0)[1] == (X["text"] <= "c1").sum()


@pytest.mark.parametrize(
    ("settings", "edit", "reason"),
    [
        ({}, lambda e: e.split(1, "body_mass_g", at=9000), "no rows in the branch body_mass_g >="),
        ({}, lambda e: e.move(0, at=1, missing=1), "no rows"),
        ({"min_samples_leaf": 20}, lambda e: e.move(0, at=230), "min_samples_leaf=20"),
        ({"min_samples_split": 200}, lambda e: e.split(2, "year", at=2008), "min_samples_split"),
        ({"min_weight_fraction_leaf": 0.2}, lambda e: e.move(0, at=225), "min_weight_fraction"),
        ({"max_depth": 1}, lambda e: e.split(1, "island"), "max_depth=1"),
        ({"max_leaf_nodes": 2}, lambda e: e.split(1, "island"), "max_leaf_nodes=2"),
        (
            {},
            lambda e: e.split(0, "island", categories=[["Dream"], ["Biscoe"], ["Torgersen"]]),
            "two branches",
        ),
        (
            {},
            lambda e: e.split(0, "island", categories=[["Dream"], ["Biscoe"]]),
            "'Torgersen' has no",
        ),
        ({}, lambda e: e.split(0, "island", categories=["Draem"]), "Did you mean 'Dream'"),
        ({}, lambda e: e.split(0, "island", at=3), "holds categories"),
        ({}, lambda e: e.split(0, "year", at=float("nan")), "must be a number"),
        ({}, lambda e: e.split(0, "yaer"), "Did you mean 'year'"),
        ({}, lambda e: e.move(1, at=3), "is a leaf"),
        ({}, lambda e: e.collapse(7), "no node 7"),
        ({}, lambda e: e.grow(1, levels=0), "1 or more"),
        ({}, lambda e: e.redo(), "no edit to redo"),
    ],
)
def test_invalid_edit_raises_and_keeps_tree(penguins, settings, edit, reason):
    editor = gt.TreeClassifier(prune="none", **settings).edit(*penguins, holdout=0)
    before = repr(editor.split(0, "flipper_length_mm", at=206))
    with pytest.raises(gt.GaintreeError, match=reason):
        edit(editor)
    assert repr(editor) == before
    assert editor.undo().tree_.n_nodes == 1


def test_grow_skips_locked_subtree(penguins):
    editor = gt.TreeClassifier(max_depth=4).edit(*penguins).split(0, "body_mass_g", at=4500).lock(2)
    editor.grow(0)
    assert editor.tree_[2].is_leaf
    assert not editor.tree_[1].is_leaf
    assert editor.tree_.max_depth <= 4
    for edit in (
        lambda: editor.collapse(0),
        lambda: editor.split(2, "island"),
        lambda: editor.grow(2),
    ):
        with pytest.raises(SettingError, match="node 2 is locked"):
            edit()
    assert not editor.unlock(2).grow(2).tree_[2].is_leaf


def test_editor_score_excludes_training_rows(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.random((600, 3)), rng.integers(0, 2, 600)
    model = gt.TreeClassifier(prune="none").fit(X, y)
    editor = model.edit(X, y)
    assert editor.tree_.n_rows[0] == 450
    assert editor.score() < 0.65
    assert "learned again" in repr(editor)
    editor.grow(0).to_model().save(tmp_path / "model.json")
    assert gt.load(tmp_path / "model.json").edit(X, y, holdout=0.5).score() == editor.score()

    retained = model.edit(X, y, test=(X[::-1], y))
    assert list_splits(retained.tree_) == list_splits(model.tree_)
    assert retained.score() == model.score(X[::-1], y)


def test_to_model_records_and_marks_edits(penguins, tmp_path):
    X, y = penguins
    editor = gt.TreeClassifier().edit(X, y).split(0, "body_mass_g", at=4500).grow(0)
    editor.to_model().save(tmp_path / "model.json")
    model = gt.load(tmp_path / "model.json")
    assert "body_mass_g >= 4500 (by hand)" in model.to_text()
    assert model.to_text().count("by hand") == 2
    assert model.rules()["by_hand"].to_list() == [["body_mass_g"]] * model.get_n_leaves()
    assert model.pruning_curve_ is None
    working = model.working(X, y)
    assert "by hand" in working.verdict
    assert working.notes == ()  # it found again the rows that were not held out

    model.report(X, y, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{editor.score():.1%}" in page
    assert "Hold-out score (86 rows)" in page
    assert "Training score (258 rows)" in page
    assert "Cross-validated" not in page
    with pytest.raises(DataError, match="was edited"):
        model.report(X, y, tmp_path / "report.html", cv=3)
    assert "<svg" in editor._repr_html_() or "<img" in editor._repr_html_()

    again = model.edit(X, y)
    assert again.to_script() == editor.to_script()
    assert again.undo().tree_.n_leaves == 2


def test_split_unpools_separated_rare_categories():
    codes = np.concatenate([np.arange(400) % 14, 14 + np.arange(4)])
    X, y = pl.DataFrame({"shop": [f"s{c}" for c in codes]}), codes % 2
    editor = gt.TreeClassifier().edit(X, y, holdout=0)
    assert "rare" in editor.grow(0).to_model().to_text()
    text = editor.split(0, "shop", categories=["s0", "s15"]).to_model().to_text()
    assert "shop in {s0, s15}" in text
    assert "rare" not in text


@pytest.mark.parametrize("kind", [gt.TreeRegressor, gt.C45Classifier])
def test_refit_keeps_splits_and_recounts(kind, tmp_path):
    n_classes = 0 if kind is gt.TreeRegressor else 2
    model = kind(prune="none").fit(*make_random_table(1, 200, n_classes))
    X, y = make_random_table(2, 25, n_classes, missing_rate=0)
    before = model.to_text()
    model.refit(X, y).save(tmp_path / "new.json")
    new = gt.load(tmp_path / "new.json")
    assert model.to_text() == before
    assert list_splits(new.tree_) == list_splits(model.tree_)
    leaves = new.apply(X)
    counts = np.bincount(leaves, minlength=new.tree_.n_nodes)
    assert np.array_equal(new.tree_.n_rows * new.tree_.is_leaf, counts)
    if n_classes:  # rows with missing values are blended even where no new row went
        assert np.allclose(
            new.predict_proba(make_random_table(4, missing_rate=0.3)[0]).sum(axis=1), 1
        )
    else:
        means = pl.DataFrame({"leaf": leaves, "y": y}).select(pl.mean("y").over("leaf"))["y"]
        assert np.allclose(new.predict(X), means)


def test_refit_text_reports_lighter_default_branch(penguins):
    X, y = penguins
    model = gt.TreeClassifier().edit(X, y, holdout=0).split(0, "year", at=2008).to_model()
    assert "follows the heavier branch" in model.to_text()
    early = X["year"] == 2007
    assert "heavier at first" in model.refit(X.filter(early), y.filter(early)).to_text()


def test_refit_raises_on_unseen_class_or_no_rows(penguins):
    X, y = penguins
    with pytest.raises(DataError, match="no rows"):
        gt.TreeClassifier().fit(X, y).refit(X[:0], y[:0])
    with pytest.raises(DataError, match="never seen"):
        gt.TreeClassifier().fit(X, y).refit(X, y.replace("Gentoo", "Emperor"))


def test_move_removes_emptied_descendant_split():
    rng = np.random.default_rng(0)
    X = {"age": rng.integers(18, 80, 2000), "debt": rng.uniform(0, 100, 2000)}
    editor = gt.TreeClassifier().edit(X, rng.random(2000) < X["debt"] / 100, holdout=0)
    editor.split(0, "age", at=40).split(1, "age", at=36).split(3, "debt", at=50)
    with pytest.warns(gt.GaintreeWarning, match="removed 1 split on age"):
        tree = editor.move(0, at=35).to_model().tree_
    assert [(node.split.feature, node.split.threshold) for node in tree.walk() if node.split] == [
        (0, 35),
        (1, 50),
    ]
    assert tree.edited_nodes == {0, 1}
    assert tree.n_rows[3] == ((X["age"] < 35) & (X["debt"] < 50)).sum()


def test_edit_holds_nothing_out_of_small_table():
    table = gt.example_table("weather")
    editor = gt.ID3Classifier().edit(table[:, :-1], table[:, -1])
    assert editor.tree_.n_rows[0] == 14
    editor.grow().lock(1).undo().grow().redo()  # the second grow adds nothing
    assert "Locked nodes: 1" in str(editor)
