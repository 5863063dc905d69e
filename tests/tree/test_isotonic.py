from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.isotonic import isotonic_regression

import gaintree as gt
from gaintree.tree import values
from gaintree.tree.values import compute_precedence

BANDS = ["low", "mid", "high"]


def constrain_tree(tree, **directions):
    """The same splits, whichever way they go, under these constraints."""
    columns = tuple(replace(c, monotonic=directions.get(c.name, 0)) for c in tree.schema.columns)
    return values.set_values(replace(tree, schema=replace(tree.schema, columns=columns)))


def test_constrain_values_equals_isotonic_regression_on_one_column():
    rng = np.random.default_rng(0)
    x = rng.integers(40, size=400)
    tree = gt.TreeRegressor(prune="none").fit({"x": x}, x + rng.normal(0, 20, 400)).tree_
    leaves = tree.preorder[tree.is_leaf[tree.preorder]]
    best = isotonic_regression(tree.mean[leaves], sample_weight=tree.weight[leaves])
    np.testing.assert_allclose(constrain_tree(tree, x=1).value[leaves, 0], best)


@pytest.mark.parametrize("seed", range(8))
def test_constrain_values_is_monotonic_for_every_row(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    choices = {
        "a": [0.0, 1.0, 2.0, 3.0, None],
        "band": [*BANDS, None],
        "b": [0.0, 1.0, 2.0, None],
        "c": [*"pqr", None],
    }
    X = pl.DataFrame(
        {
            name: pl.Series(options).gather(rng.integers(len(options), size=150))
            for name, options in choices.items()
        }
    )
    model = gt.TreeRegressor(prune="none", max_leaf_nodes=30, ordered_features={"band": BANDS})
    tree = constrain_tree(model.fit(X, rng.normal(size=150)).tree_, a=1, band=-1)
    choices["a"] = choices["b"] = [*np.linspace(0, 3, 7).tolist(), None]  # one between any two cuts
    choices["c"].append("new")
    choices["band"].append("new")
    grid = pl.DataFrame(list(product(*choices.values())), schema=X.columns, orient="row")
    leaves = (np.cumsum(tree.is_leaf) - 1)[model.apply(grid)].reshape(8, 5, 8, 5)
    moves = np.zeros((tree.n_leaves, tree.n_leaves), bool)
    for ordered in (leaves[:7], leaves.swapaxes(0, 1)[2::-1]):
        for step in range(1, len(ordered)):
            moves[ordered[:-step], ordered[step:]] = True
    np.fill_diagonal(moves, False)
    np.testing.assert_array_equal(compute_precedence(tree), moves)

    actual = tree.value[tree.is_leaf, 0]
    assert (actual[:, None] <= actual)[moves].all()
    assert actual @ tree.weight[tree.is_leaf] == pytest.approx(tree.mean[0] * 150)
    monkeypatch.setattr(values, "MAX_ISOTONIC_LEAVES", 1)
    clipped = values.set_values(tree).value[tree.is_leaf, 0]
    assert (clipped[:, None] <= clipped)[moves].all()


def test_constrain_values_ignores_unreachable_leaf():
    cells = [(0, 0, 0.0, 90), (0, 1, 30.0, 10), (1, 0, 20.0, 90), (1, 1, 40.0, 10)]
    rows = np.repeat([cell[:3] for cell in cells], [cell[3] for cell in cells], axis=0)
    model = gt.TreeRegressor(prune="none", monotonic_cst=[1, 0]).fit(rows[:, :2], rows[:, 2])
    assert model.tree_.feature[0] == 0
    assert model.predict([cell[:2] for cell in cells]).tolist() == [0, 30, 20, 40]
