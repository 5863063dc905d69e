import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gaintree as gt
from gaintree.learners.cart._kernels.upper_bounds import MAX_UNROUNDED
from gaintree.learners.cart.learner import CartRegressor
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.training_data import TrainingData
from gaintree.tree import Stop
from tests.learners.cart import brute_force
from tests.tables import load_bundled, make_random_table

CASES = [
    ("entropy", 2),
    ("entropy", 4),
    ("gini", 2),
    ("gini", 3),
    ("gain_ratio", 2),
    ("gain_ratio", 3),
    ("squared_error", 0),
]


def make_unpruned_estimator(criterion="entropy", **settings):
    estimator_class = (
        gt.TreeRegressor if criterion.endswith(("error", "poisson")) else gt.TreeClassifier
    )
    return estimator_class(criterion=criterion, prune="none", **settings)


def list_rows_by_node(model, X):
    path = model.decision_path(X).tocsc()
    return [
        path.indices[path.indptr[n] : path.indptr[n + 1]].tolist() for n in range(path.shape[1])
    ]


def assert_splits_match_brute_force(model, X, y, w):
    columns = [(c.to_list(), c.dtype in (pl.String, pl.Boolean)) for c in X]
    y, node_rows, criterion = list(y), list_rows_by_node(model, X), model.criterion
    directions = [column.monotonic for column in model.tree_.schema.columns]
    limits = (model.min_samples_leaf, model.min_weight_fraction_leaf * w.sum(), directions)
    for node in model.tree_.walk():
        rows = node_rows[node.id]
        assert model.tree_.n_rows[node.id] == len(rows)
        assert model.tree_.weight[node.id] == pytest.approx(w[rows].sum())
        at_limit = node.depth == model.max_depth
        assert node.is_leaf or not at_limit
        assert at_limit or node.stop is not Stop.MAX_DEPTH
        if node.stop in (Stop.PURE, Stop.MAX_DEPTH):
            assert (len({y[i] for i in rows}) == 1) == (node.stop is Stop.PURE)
            continue
        if node.stop is Stop.PRUNED and any(directions):  # its branches were clipped to one value
            continue
        splits = list(brute_force.generate_splits(columns, y, w, rows, criterion, *limits))
        if node.is_leaf:
            assert not splits
            continue
        if criterion == "gain_ratio":
            splits = [brute_force.choose_by_ratio(splits, w, rows)]
        best = max(score for score, _, _ in splits)
        left, right = (node_rows[child.id] for child in node.children)
        assert brute_force.compute_gain(y, w, left, right, criterion) == pytest.approx(
            best, abs=1e-11
        )
        _, feature, first_left = next(split for split in splits if split[0] > best - 1e-11)
        assert node.split.feature == feature
        assert columns[feature][1] or left == first_left


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("criterion", "n_classes"), CASES)
def test_splits_match_brute_force(criterion, n_classes, seed):
    X, y = make_random_table(seed, 45, n_classes, missing_rate=0.15 * (seed % 3))
    rng = np.random.default_rng(seed)
    w = [np.ones(45), rng.uniform(0.1, 3, 45), rng.integers(1, 4, 45) * 1.0][seed // 2]
    limits = [{}, {"min_samples_leaf": 5}, {}, {"min_weight_fraction_leaf": 0.113}][seed % 4]
    assert_splits_match_brute_force(
        make_unpruned_estimator(criterion, **limits).fit(X, y, w), X, y, w
    )


@pytest.mark.parametrize(("decimals", "min_samples_leaf"), [(9, 1), (9, 4), (1, 1)])
@pytest.mark.parametrize(("criterion", "n_classes"), [*CASES[:3], CASES[-1]])
def test_column_upper_bounds_preserve_best_split(criterion, n_classes, decimals, min_samples_leaf):
    rng = np.random.default_rng(decimals)
    values = rng.normal(size=(70, 4)).round(decimals)
    X = pl.DataFrame(np.column_stack([values, -values[:, 1], np.ones(70)]))
    y = rng.integers(0, n_classes, 70) if n_classes else rng.normal(size=70)
    model = make_unpruned_estimator(criterion, min_samples_leaf=min_samples_leaf).fit(X, y)
    assert_splits_match_brute_force(model, X, y, np.ones(70))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("criterion", "n_classes"), CASES[:4])
def test_block_skipping_preserves_best_split(criterion, n_classes, weighted):
    X, y = make_random_table(1, 1100, n_classes)
    X = X.select(pl.col("float").round(1), "integer")
    w = np.random.default_rng(0).uniform(0.1, 3, 1100) if weighted else np.ones(1100)
    assert_splits_match_brute_force(
        make_unpruned_estimator(criterion, max_depth=2, min_samples_leaf=40).fit(X, y, w), X, y, w
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("criterion", "n_classes"), [*CASES[:4], CASES[-1]])
def test_large_node_splits_match_sklearn(criterion, n_classes, weighted):
    if n_classes:
        X, y = make_classification(
            70_000, 5, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
        )
    else:
        X, y = make_regression(70_000, 5, noise=30, random_state=0)
    X = X.round(4).astype(np.float32)  # scikit-learn cannot cut between very close values
    w = np.random.default_rng(0).uniform(0.1, 3, len(y)) if weighted else None
    settings = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": 50}
    expected = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(**settings).fit(
        X, y, w
    )
    actual = make_unpruned_estimator(**settings).fit(X, y, w)
    assert (
        len(set(zip(actual.apply(X), expected.apply(X), strict=True)))
        == expected.get_n_leaves()
        == actual.get_n_leaves()
    )
    np.testing.assert_allclose(
        actual.feature_importances_, expected.feature_importances_, atol=1e-9
    )


def test_twelve_categories_and_missing_values_are_searched_exhaustively():
    rng = np.random.default_rng(3)
    X = pl.DataFrame({"c": [None if c == 12 else f"c{c}" for c in np.arange(52) % 13]})
    y, w = rng.integers(0, 5, 52), np.ones(52)
    assert_splits_match_brute_force(make_unpruned_estimator(max_depth=1).fit(X, y), X, y, w)


def test_subset_heuristic_separates_many_categories_and_classes():
    codes = np.arange(3000) % 300
    X, y = (
        pl.DataFrame({"c": [f"c{c}" for c in codes]}),
        np.random.default_rng(0).integers(0, 4, 300)[codes],
    )
    model = make_unpruned_estimator().fit(X, y)
    assert (model.get_n_leaves(), model.score(X, y)) == (4, 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("criterion", "n_classes"), CASES)
class TestPartitionInvariance:
    def test_row_order(self, criterion, n_classes, seed):
        X, y = make_random_table(seed, 300, n_classes)
        rng = np.random.default_rng(seed)
        order, w = rng.permutation(300), rng.choice([0.1, 0.2, 0.7], 300)
        shuffled = make_unpruned_estimator(criterion).fit(X[order], y[order], w[order])
        assert (shuffled.apply(X) == make_unpruned_estimator(criterion).fit(X, y, w).apply(X)).all()

    def test_increasing_transformations(self, criterion, n_classes, seed):
        X, y = make_random_table(seed, 300, n_classes)
        transformed = X.with_columns(
            pl.col("float").exp() * 1e-200, pl.col("integer") ** 3, pl.col("large") - 2**60
        )
        assert (
            make_unpruned_estimator(criterion).fit(transformed, y).apply(transformed)
            == make_unpruned_estimator(criterion).fit(X, y).apply(X)
        ).all()

    def test_swapping_weights_for_repeated_rows(self, criterion, n_classes, seed):
        X, y = make_random_table(seed, 300, n_classes)
        w = np.random.default_rng(seed).integers(0, 4, 300)
        repeats = np.repeat(np.arange(300), w)
        repeated = make_unpruned_estimator(criterion).fit(X[repeats], y[repeats])
        assert (repeated.apply(X) == make_unpruned_estimator(criterion).fit(X, y, w).apply(X)).all()


@pytest.mark.parametrize(("criterion", "n_classes"), [CASES[0], CASES[1], CASES[-1]])
def test_tree_is_independent_of_threads_and_growth_order(criterion, n_classes):
    X, y = make_random_table(0, 40_000, n_classes)
    settings = [{"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 7}, {"max_leaf_nodes": 10**6}]
    trees = [
        make_unpruned_estimator(criterion, min_samples_leaf=20, **each).fit(X, y).tree_
        for each in settings
    ]
    for tree in trees[1:]:
        for field in (
            "feature",
            "threshold",
            "missing_branch",
            "route_code",
            "route_branch",
            "value",
        ):
            np.testing.assert_array_equal(getattr(tree, field), getattr(trees[0], field))


@pytest.mark.parametrize("n_close", [9, 200])
def test_splits_separate_adjacent_floats(n_close):
    rng = np.random.default_rng(0)
    close = np.tile(1 + np.arange(n_close) * 2.0**-52, 2)
    odd = [np.nan, np.nan, 0.0, -0.0, np.inf, -np.inf, 1e300, 2e300, 5e-324]
    x = rng.permutation(np.concatenate([close, -close, 1e9 + np.arange(200) / 64, odd]))
    ranks = np.unique(x, return_inverse=True)[1]
    model = make_unpruned_estimator().fit(x[:, None], ranks % 2)
    assert model.score(x[:, None], ranks % 2) == 1


@pytest.mark.parametrize("outlier", [0, 1e3, 1e6])
def test_rounded_residual_bound_is_not_below_best_gain(outlier):
    rng, n_rows = np.random.default_rng(0), MAX_UNROUNDED + 1
    X, y = rng.normal(size=(n_rows, 30)), rng.normal(size=n_rows)
    y[0] = outlier
    learner = CartRegressor(criterion="squared_error")
    splitter = SortedSplitter.from_node(
        TrainingData(learner.build_table(X, y), "squared_error", learner), n_rows, n_rows
    )
    root = splitter.summarize_node(splitter.root)
    splitter.search_features(root, slice(0, 30))

    sums, sizes = np.cumsum((y - y.mean())[X.argsort(axis=0)], axis=0)[:-1], np.arange(1, n_rows)
    gains = (sums.T**2 * n_rows / (sizes * (n_rows - sizes))).max(axis=1)
    unit = root.stats.cost / (n_rows * y.var())
    assert (splitter.workspace.buffers.upper_bounds >= gains * unit).all()


def test_iris_thresholds_match_textbook():
    X, y = load_bundled("iris")
    tree = make_unpruned_estimator(max_depth=4).fit(X[:, [0, 2]], y).tree_
    assert [(tree[n].split.feature, tree[n].split.threshold) for n in (0, 2)] == [
        (1, 2.45),
        (1, 4.75),
    ]
    assert tree.n_rows[1:3].tolist() == [50, 100]
    assert tree.impurity[1:3].tolist() == [0, 1]
    second = make_unpruned_estimator(max_depth=4).fit(X[:, [2, 3]], y).tree_[2].split
    assert (second.feature, second.threshold) == (1, 1.75)
