"""A model recognises the rows that it learned from, and remembers the roles of its columns."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.cli.running import run


def make_rows(n_rows, seed=0, n_values=None):
    rng = np.random.default_rng(seed)
    X = (
        rng.normal(size=(n_rows, 3))
        if n_values is None
        else rng.integers(n_values, size=(n_rows, 3))
    )
    frame = pl.DataFrame(X, schema=list("abc"))
    return frame.with_columns(y=X[:, 0] + rng.normal(size=n_rows) > X[:, 0].mean())


def fit(frame, **arguments):
    return gt.TreeClassifier(max_depth=4, prune="none").fit(
        frame.drop("y"), frame["y"], **arguments
    )


def get_basis(model, frame):
    return model.evaluate(frame.drop("y"), frame["y"])["basis"][0]


@pytest.mark.parametrize("n_rows", [300, 40_000])
def test_evaluate_labels_rows_by_overlap(n_rows, tmp_path):
    training, other = make_rows(n_rows), make_rows(n_rows, seed=1)
    fit(training).save(tmp_path / "model.json")
    model = gt.load(tmp_path / "model.json")
    assert get_basis(model, training.sort("b")) == "training"
    assert get_basis(model, pl.concat([training[3:], other[:3]])) == "training"
    assert get_basis(model, training[-200:].cast({"a": pl.Float32})) == "training"
    assert get_basis(model, pl.concat([training[: n_rows // 5], other])) == "mixed"
    assert get_basis(model, other) == get_basis(model, other[:200]) == "hold-out"
    assert len(json.dumps(json.loads((tmp_path / "model.json").read_text())["provenance"])) < 18_000


def test_evaluate_never_calls_a_training_row_a_holdout():
    training = make_rows(40_000)
    model = fit(training)
    assert {get_basis(model, training[start : start + 2]) for start in range(0, 60, 2)} <= {
        "training",
        "unverified",
    }


@pytest.mark.parametrize("n_values", [2, 5, 12, 40])
def test_evaluate_does_not_take_coinciding_rows_for_training_rows(n_values):
    training = make_rows(3000, n_values=n_values)
    model = fit(training)
    assert get_basis(model, training[5:].reverse()) == "training"
    assert {get_basis(model, make_rows(1000 * seed, seed, n_values)) for seed in range(1, 6)} == {
        "hold-out"
    }


def test_refit_remembers_tables_that_chose_splits():
    first, second, third = (make_rows(300, seed) for seed in range(3))
    model = fit(first).refit(second.drop("y"), second["y"])
    assert [get_basis(model, each) for each in (first, second, third)] == [
        "training",
        "training",
        "hold-out",
    ]
    model = model.refit(third.drop("y"), third["y"])
    assert [get_basis(model, each) for each in (first, second, third)] == [
        "training",
        "hold-out",
        "training",
    ]


@pytest.mark.parametrize("n_rows", [400, 20_000])
@pytest.mark.parametrize("n_values", [None, 3])
def test_editor_holds_out_same_rows_after_sorting(n_rows, n_values):
    frame = make_rows(n_rows, n_values=n_values)
    editor = gt.TreeClassifier().edit(frame.drop("y"), frame["y"]).grow(0, levels=3)
    changed = frame.sort("c")
    reopened = editor.to_model().edit(changed.drop("y"), changed["y"])
    assert reopened.scores()["tree"].to_list() == pytest.approx(editor.scores()["tree"].to_list())
    assert f"Hold-out score ({n_rows // 4:,} rows)" in repr(reopened)


@pytest.mark.parametrize("n_rows", [400, 20_000])
def test_editor_holds_out_no_training_row_after_rows_are_added(n_rows):
    frame = make_rows(n_rows)
    model = gt.TreeClassifier().edit(frame.drop("y"), frame["y"]).grow(0, levels=3).to_model()
    changed = pl.concat([make_rows(8, seed=1), frame[8:]])
    held_out = model.edit(changed.drop("y"), changed["y"])._session.held_out
    before = gt.TreeClassifier().edit(frame.drop("y"), frame["y"])._session.training
    assert held_out.n_rows > n_rows / 4 - 10
    assert not np.isin(held_out.column(0).data, before.column(0).data).any()


def test_editor_labels_training_rows_given_as_test_rows():
    frame = make_rows(200)
    X, y = frame.drop("y"), frame["y"]
    editor = fit(frame).edit(X, y, test=(X[:80], y[:80]))
    assert "Training score" in repr(editor)
    assert editor.to_model()._fitted.evaluation is None


def test_evaluate_warns_of_known_groups():
    frame = make_rows(400).with_columns(clinic=np.arange(400) % 50)
    model = fit(frame[:200], groups="clinic")
    with pytest.warns(gt.GaintreeWarning, match="same clinic"):
        assert model.evaluate(frame[200:], frame["y"][200:])["standing"][0] == "unclear"
    new_clinics = frame[200:].with_columns(pl.col("clinic") + 100)
    assert model.evaluate(new_clinics, new_clinics["y"])["standing"][0] == "better"


@pytest.mark.parametrize(
    ("parameter", "option"),
    [("sample_weight", "--weight"), ("groups", "--group"), ("time", "--time")],
)
def test_learning_steps_need_recorded_roles(parameter, option, tmp_path):
    frame = make_rows(200).with_columns(role=np.arange(200) % 40 + 1)
    model, bare = fit(frame, **{parameter: "role"}), frame.drop("role", "y")
    assert len(model.predict(bare)) == 200
    for step in (model.refit, model.edit):
        with pytest.raises(gt.GaintreeError, match=f"'role'.*{parameter}="):
            step(bare, frame["y"])
        step(bare, frame["y"], **{parameter: frame["role"].to_numpy()})
    assert model.refit(frame, frame["y"]).to_text() == model.to_text()

    model.save(tmp_path / "model.json")
    frame.rename({"role": "other"}).write_csv(tmp_path / "rows.csv")
    command = "refit", tmp_path / "model.json", tmp_path / "rows.csv", "-o", tmp_path / "new.json"
    assert option in run(*command).err
    assert run(*command, option, "other").code == 0


def test_evaluate_says_when_score_is_unweighted(tmp_path):
    frame = make_rows(200).with_columns(factor=np.arange(200) % 3 + 0.5)
    fit(frame, sample_weight="factor").save(tmp_path / "model.json")
    for rows, title in (
        (frame, "200 weighted rows"),
        (frame.drop("factor"), "200 unweighted rows"),
    ):
        rows.write_csv(tmp_path / "rows.csv")
        assert title in run("evaluate", tmp_path / "model.json", tmp_path / "rows.csv").out


def test_format_2_weighted_model_is_not_refitted_without_weights(tmp_path):
    source = Path(__file__).parent / "format-2"
    document = json.loads((source / "medians.json").read_text())
    for node in document["nodes"]:
        node["weights"] = [2 * count for count in node["rows"]]
    (tmp_path / "model.json").write_text(json.dumps(document))
    rows = pl.read_parquet(source / "rows.parquet")
    with pytest.raises(gt.GaintreeError, match="sample_weight"):
        gt.load(tmp_path / "model.json").refit(rows, np.arange(len(rows)))


@pytest.mark.parametrize("action", ["split", "collapse"])
def test_saved_model_has_no_values_of_replaced_split(action, tmp_path):
    frame = make_rows(300).with_columns(
        email=pl.Series([f"p{k % 30}@example.org" for k in range(300)])
    )
    X, y = frame.drop("y"), frame["y"]
    editor = gt.TreeClassifier().edit(X, y).split(0, "a")
    editor.split(1, "email", categories=[f"p{k}@example.org" for k in range(12)])
    editor.split(3, "b", at=0.123456)
    editor.split(1, "c") if action == "split" else editor.collapse(1)
    editor.to_model().save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "example.org" not in text
    assert "0.123456" not in text
    reopened = gt.load(tmp_path / "model.json").edit(X, y)
    assert reopened.to_model().to_text() == editor.to_model().to_text()
    assert "editor.split(0, 'a')" in reopened.to_script()


def test_small_table_is_sketched_as_it_was_at_fit():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X[:, 0] + X[:, 1]
    original = X.copy(), y.copy()
    model = gt.TreeRegressor(prune="none", max_depth=3).fit(X, y)
    X[:], y[:] = 0, 0
    pickled = pickle.dumps(model)
    assert original[0][0].tobytes() not in pickled
    expected = gt.TreeRegressor(prune="none", max_depth=3).fit(*original)
    assert pickle.loads(pickled)._fitted.provenance == tuple(expected._fitted.provenance)
