import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gaintree as gt
from gaintree.prune.cost_complexity import find_weakest_links
from gaintree.tree.edit import collapse_nodes
from tests.tables import load_bundled, make_random_table


def make_data_without_ties(regression):
    """Uneven weights and leaves of ten rows, so that no two splits gain the same."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 2 * rng.normal(size=500)
    return X, 100 * signal if regression else np.digitize(signal, [-1, 1]), rng.uniform(1, 2, 500)


@pytest.mark.parametrize("criterion", ["entropy", "gini", "squared_error"])
def test_pruning_path_and_trees_equal_scikit_learn(criterion):
    regression = criterion == "squared_error"
    X, y, weights = make_data_without_ties(regression)
    settings = {"criterion": criterion, "min_samples_leaf": 10, "min_impurity_decrease": 1e-9}
    actual = (gt.TreeRegressor if regression else gt.TreeClassifier)(**settings)
    reference = (DecisionTreeRegressor if regression else DecisionTreeClassifier)(**settings)
    path, expected = (m.cost_complexity_pruning_path(X, y, weights) for m in (actual, reference))
    assert len(expected.ccp_alphas) > 15
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, rtol=1e-7)
    np.testing.assert_allclose(path.impurities, expected.impurities, rtol=1e-7)
    for alpha in path.ccp_alphas[::3]:
        actual.set_params(ccp_alpha=alpha).fit(X, y, weights)
        reference.set_params(ccp_alpha=alpha * (1 + 1e-7)).fit(X, y, weights)
        assert actual.get_n_leaves() == reference.get_n_leaves()
        assert actual.pruning_curve_ is None


@pytest.mark.parametrize("kind", [gt.TreeClassifier, gt.ID3Classifier])
def test_prune_cost_complexity_equals_direct_search(kind):
    tree = kind(prune="none").fit(*make_random_table(0, 300, 3)).tree_
    gains = np.random.default_rng(0).normal(1, 2, tree.n_nodes) * ~tree.is_leaf
    alphas = find_weakest_links(tree, gains).alpha
    for alpha in np.linspace(-2, 2, 21):
        profit = gains - alpha * np.maximum(tree.n_children - 1, 0)
        for node in range(tree.n_nodes - 1, 0, -1):
            profit[tree.parent[node]] += max(profit[node], 0)
        assert np.array_equal(
            collapse_nodes(tree, alphas <= alpha).rows, collapse_nodes(tree, profit <= 0).rows
        )


def test_pruning_path_handles_deep_chain():
    X = np.arange(3000.0)[:, None]
    model = gt.TreeClassifier(prune="none").fit(X, X[:, 0] % 2)
    assert model.get_depth() > 2000
    assert model.cost_complexity_pruning_path(X, X[:, 0] % 2).impurities[-1] == pytest.approx(1)


@pytest.mark.parametrize("prune", ["auto", "none", "error_based", "reduced_error"])
def test_ccp_alpha_applies_with_every_pruner(prune):
    assert (
        gt.TreeClassifier(prune=prune, ccp_alpha=0.2).fit(*load_bundled("iris")).get_n_leaves() == 3
    )
