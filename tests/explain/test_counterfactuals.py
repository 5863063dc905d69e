"""Counterfactuals, against a search of every combination of values."""

import itertools

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.errors import SettingError
from tests.cli.running import run
from tests.tables import load_bundled, make_random_table

GRADES = ["c", "a", "d", "b"]
GRID = {
    "count": list(range(-1, 8)),
    "tenths": [k / 10 for k in range(-1, 12)],
    "grade": GRADES,
    "colour": ["red", "green", "blue"],
}


def make_grid_table(seed, n_rows=500):
    rng = np.random.default_rng(seed)
    indices = {name: rng.integers(0, len(values), n_rows) for name, values in GRID.items()}
    X = pl.DataFrame({name: pl.Series(GRID[name]).gather(index) for name, index in indices.items()})
    signal = sum(np.sin(index * rng.random()) for index in indices.values())
    return X, np.where(signal + rng.normal(size=n_rows) / 3 > np.median(signal), "yes", "no")


def apply_changes(X, changes):
    columns = X.to_dict(as_series=True)
    for (name,), part in changes.drop_nulls("feature").group_by("feature"):
        values, dtype = part["new_value"], X.schema[name]
        if dtype == pl.Boolean:
            values = values == "true"
        elif dtype.is_temporal():
            values = pl.Series(np.array(values.to_list(), "datetime64[us]"))
        cells = columns[name].to_list()
        for row, value in zip(part["row"], values.cast(dtype), strict=True):
            cells[row] = value
        columns[name] = pl.Series(cells, dtype=dtype)
    return pl.DataFrame(columns)


def compute_distances(X, training, origin):
    """The number of changed columns and their total move, from the row `origin` to each of X."""
    n_changed, moves = np.zeros(len(X)), np.zeros(len(X))
    for name, values in GRID.items():
        ranks, training_ranks = (
            frame[name].replace_strict(values, range(len(values))).to_numpy()
            for frame in (X, training)
        )
        quantiles = np.cumsum(np.bincount(training_ranks)) / len(training)
        move = np.abs(quantiles[ranks] - quantiles[values.index(origin[name])])
        is_changed = ranks != values.index(origin[name])
        n_changed += is_changed
        moves += is_changed if name == "colour" else move
    return n_changed, moves


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("immutable", [[], ["count", "colour"]])
def test_find_counterfactuals_equals_brute_force(seed, immutable):
    X, y = make_grid_table(seed)
    model = gt.TreeClassifier(prune="none", max_leaf_nodes=25, ordered_features={"grade": GRADES})
    model.fit(X, y)
    grid = pl.DataFrame(list(itertools.product(*GRID.values())), list(GRID), orient="row")
    grid_predictions, rows = model.predict(grid), X[:40]
    changes = model.find_counterfactuals(rows, immutable=immutable)
    changed_rows = apply_changes(rows, changes)
    for row, (origin, prediction) in enumerate(
        zip(rows.to_dicts(), model.predict(rows), strict=True)
    ):
        is_allowed = grid_predictions != prediction
        for name in immutable:
            is_allowed &= (grid[name] == origin[name]).to_numpy()
        if not is_allowed.any():
            assert changes.filter(row=row)["leaf"].to_list() == [None]
            continue
        n_changed, moves = compute_distances(grid[np.flatnonzero(is_allowed)], X, origin)
        [actual_count], [actual_move] = compute_distances(changed_rows[row], X, origin)
        assert actual_count == n_changed.min()
        # The model keeps percentiles, so each move is known to about one of them.
        assert actual_move <= moves[n_changed == actual_count].min() + 0.02 * actual_count


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [gt.TreeClassifier(prune="none"), gt.C45Classifier(prune="none"), gt.TreeClassifier()],
)
def test_find_counterfactuals_always_changes_prediction(estimator, n_classes):
    X, y = make_random_table(n_classes, 300, n_classes)
    model = estimator.fit(X, y)
    changes = model.find_counterfactuals(X)
    changed_rows, first = apply_changes(X, changes), changes.unique("row", maintain_order=True)
    assert (model.predict(changed_rows) != model.predict(X)).all()
    assert model.apply(changed_rows).tolist() == first["leaf"].to_list()
    assert model.predict(changed_rows).tolist() == first["prediction"].to_list()


def test_find_counterfactuals_uses_column_precision():
    X = pl.DataFrame({"price": [1.25, 2.5, 3.07, 4.0], "age": [1, 1, 1, 1]})
    model = gt.TreeClassifier(prune="none").fit(X, ["a", "a", "b", "b"])
    assert model.find_counterfactuals(X)["new_value"].to_list() == [2.79, 2.79, 2.78, 2.78]


def test_find_counterfactuals_reaches_regression_target():
    X, y = make_random_table(0, 300, 0)
    model, goal = gt.TreeRegressor(prune="none", max_depth=4).fit(X, y), y.median()
    changes = model.find_counterfactuals(X, target=(goal, None))
    assert (model.predict(apply_changes(X, changes)) >= goal).all()
    unchanged_rows = changes.filter(note="No change is needed.")["row"]
    assert unchanged_rows.to_list() == np.flatnonzero(model.predict(X) >= goal).tolist()
    with pytest.raises(SettingError, match="value to reach"):
        model.find_counterfactuals(X)


def test_explain_command_gives_the_same_counterfactuals(tmp_path):
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier().fit(X, y)
    model.save(tmp_path / "model.json")
    X.write_csv(tmp_path / "rows.csv")
    arguments = "explain", tmp_path / "model.json", tmp_path / "rows.csv", "--counterfactual"
    records = run(*arguments, "--to", "gentoo", "--immutable", "island", "--json").json
    expected = model.find_counterfactuals(X, "Gentoo", ["island"])
    assert records == expected.with_columns(pl.col("row") + 1).to_dicts()
    assert "Row 1: to get" in run(*arguments, "--row", 1).out
    with pytest.raises(SettingError, match=r"immutable.*island"):
        model.find_counterfactuals(X, immutable=["islnd"])
