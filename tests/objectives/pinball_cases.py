"""Run by `test_registry.py`, against a copy of the package that has the pinball objective."""

import runpy

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_pinball_loss

import gaintree as gt
from tests.learners.cart.brute_force import generate_left_sides

QUANTILE = 0.8


def make_data(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(10, size=n_rows)
    group = rng.choice(list("abcd"), n_rows)
    y = 5 * (x >= 5) + 3 * np.isin(group, ["a", "c"]) + rng.exponential(size=n_rows)
    X = pl.DataFrame({"x": x, "group": group, "noise": rng.integers(20, size=n_rows) / 4})
    for name in X.columns:
        X = X.with_columns(X[name].scatter(rng.choice(n_rows, 4), None))
    return X, y


def compute_cost(y, weights, rows):
    """Return the least loss of a constant. It is piecewise linear, so some target attains it."""
    residuals = y[rows] - y[rows, None]
    return (np.maximum(QUANTILE * residuals, (QUANTILE - 1) * residuals) @ weights[rows]).min()


@pytest.fixture(scope="module")
def fitted():
    X, y = make_data(300, 0)
    return gt.TreeRegressor(criterion="pinball").fit(X, y), X, y


@pytest.mark.parametrize(("seed", "min_rows"), [(1, 1), (2, 1), (3, 4)])
def test_unpruned_tree_equals_brute_force(seed, min_rows):
    X, y = make_data(60, seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, 60)
    model = gt.TreeRegressor(criterion="pinball", prune="none", min_samples_leaf=min_rows)
    tree = model.fit(X, y, weights).tree_
    node_rows = tree.sum_subtrees(np.eye(tree.n_nodes)[:, model.apply(X)])
    assert tree.n_leaves > 8
    for node in tree.walk():
        rows = np.flatnonzero(node_rows[node.id]).tolist()
        costs = []
        for column in X:
            cells = column.to_list()
            for side in generate_left_sides(cells, rows, column.dtype == pl.String):
                sides = [[i for i in rows if (cells[i] in side) == left] for left in (True, False)]
                if min(map(len, sides)) >= min_rows:
                    costs.append(sum(compute_cost(y, weights, side) for side in sides))
        cost = compute_cost(y, weights, rows)
        assert tree.impurity[node.id] * weights[rows].sum() == pytest.approx(cost)
        predicted = np.full(len(rows), tree.value[node.id, 0])
        loss = mean_pinball_loss(y[rows], predicted, sample_weight=weights[rows], alpha=QUANTILE)
        assert loss == pytest.approx(tree.impurity[node.id])
        if node.is_leaf:
            assert not costs
        else:
            sides = [np.flatnonzero(node_rows[child.id]) for child in node.children]
            assert sum(compute_cost(y, weights, side) for side in sides) == pytest.approx(
                min(costs)
            )


def test_cross_validation_prunes_and_lowers_test_loss(fitted):
    model, X, y = fitted
    unpruned = gt.TreeRegressor(criterion="pinball", prune="none").fit(X, y)
    assert 4 <= model.get_n_leaves() < unpruned.get_n_leaves() / 10
    X, y = make_data(2000, 5)
    losses = [mean_pinball_loss(y, tree.predict(X), alpha=QUANTILE) for tree in (model, unpruned)]
    assert losses[0] < losses[1]
    assert np.mean(y <= model.predict(X)) == pytest.approx(QUANTILE, abs=0.06)


def test_evaluate_reports_pinball_loss(fitted):
    model, _, _ = fitted
    X, y = make_data(200, 6)
    first = model.evaluate(X, y).row(0, named=True)
    assert (first["metric"], first["standing"]) == ("pinball_loss", "better")
    assert first["value"] == pytest.approx(mean_pinball_loss(y, model.predict(X), alpha=QUANTILE))


def test_text_and_split_explanation_use_labels(fitted):
    model, X, y = fitted
    assert f"loss {model.tree_.impurity[0]:.3f}, 300 rows" in model.to_text()
    assert "Pinball loss = " in str(model.working(X, y))


def test_load_restores_saved_model(fitted, tmp_path):
    model, X, _ = fitted
    model.save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert loaded.criterion == "pinball"
    assert loaded.to_text() == model.to_text()
    assert np.array_equal(loaded.predict(X), model.predict(X))


def test_exports_predict_as_model(fitted, tmp_path):
    model, X, _ = fitted
    with duckdb.connect() as connection:
        connection.register("data", X)
        from_sql = connection.sql(model.to_sql()).pl()["prediction"]
    (tmp_path / "exported.py").write_text(model.to_python(), encoding="utf-8")
    predict = runpy.run_path(str(tmp_path / "exported.py"))["predict"]
    assert from_sql.to_list() == pytest.approx(model.predict(X))
    assert [predict(row) for row in X.to_dicts()] == pytest.approx(model.predict(X))


def test_fit_raises_on_parameter_that_needs_kernel(fitted):
    _, X, y = fitted
    with pytest.raises(gt.GaintreeError, match="max_features"):
        gt.TreeRegressor(criterion="pinball", max_features=1).fit(X, y)
