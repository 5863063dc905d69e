"""Trees of every shape, and rows at each of their decision boundaries."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

import gaintree as gt
from gaintree.cli.parameters import ALGORITHMS
from gaintree.learners.registry import get_learner_class
from gaintree.schema import Kind
from gaintree.table import conform_rows, make_table
from gaintree.tree import MutableNode, Split, Test, assemble_tree, predict
from gaintree.tree.statistics import recount_tree
from tests.tables import make_random_table

LEARNER_SETTINGS = {
    "cart": [{"prune": "none"}, {"prune": "none", "criterion": "squared_error"}],
    "c45": [{"prune": "none"}, {"missing": "branch"}],
    "optimal": [{"max_depth": 2}],
    "auto": [{"max_leaf_nodes": 6, "cv": 2}],
}
FITS = [(name, i) for name in ALGORITHMS for i in range(len(LEARNER_SETTINGS.get(name, [{}])))]


def fit_tree(X, y, algorithm="cart", **settings):
    task = "regression" if settings.get("criterion") == "squared_error" else "classification"
    learner = get_learner_class(algorithm, task)(**(settings or {"prune": "none"}))
    return learner.fit(learner.build_table(X, y)).tree


@cache
def make_fitted_case(algorithm, variant, seed):
    """Return a learner's tree on a random table, and its boundary rows."""
    settings = LEARNER_SETTINGS.get(algorithm, [{}])[variant]
    n_classes = 0 if settings.get("criterion") == "squared_error" else 2 + seed % 3
    X, y = make_random_table(seed, 80, n_classes)
    tree = fit_tree(X, y, algorithm, **settings)
    return tree, make_boundary_rows(tree, X, seed)


def make_all_types_table(seed, n_rows=150):
    """A random table with the remaining kinds of column, and a declared class order."""
    X, y = make_random_table(seed, n_rows, 3)
    rng = np.random.default_rng(seed)
    ticks = pl.Series(
        1_600_000_000 * 10**9 + rng.integers(0, 6, n_rows) * 10 ** rng.integers(0, 14, n_rows)
    )
    extra_columns = pl.DataFrame(
        {
            "wild": rng.normal(size=n_rows) * 10.0 ** rng.integers(-300, 300, n_rows),
            "infinite": rng.choice([-np.inf, -1.5, 0.0, 1e308, np.inf], n_rows),
            "nano": ticks.cast(pl.Datetime("ns")),
            "milli": (ticks // 10**6).cast(pl.Datetime("ms")),
            "zoned": (ticks // 10**3).cast(pl.Datetime("us", "Asia/Kolkata")),
            "code": rng.choice([-1, 0, 7, 2**60, 2**60 + 1], n_rows),
            "grade": rng.choice([0.1, 1.0, 2.5], n_rows),
            "many": [f"m{code}" for code in rng.integers(0, 200, n_rows)],
            "case": rng.choice(["a", "A", "a ", "á", ""], n_rows),
        }
    )
    extra_columns = extra_columns.with_columns(
        c.scatter(np.flatnonzero(rng.random(n_rows) < 0.1), None) for c in extra_columns
    )
    return X.hstack(extra_columns), y.cast(pl.Enum(["k2", "k0", "k1"]))


@cache
def make_random_case(seed, blends=False):
    """Return a random tree, with every kind of test on every column type, and its boundary rows."""
    X, y = make_all_types_table(seed)
    table = make_table(X, y, categorical_features=["code", "grade"])
    rng, nodes = np.random.default_rng(seed), [MutableNode()]
    rows = {id(nodes[0]): np.arange(len(X))}
    for feature in [*rng.permutation(X.width), *rng.permutation(X.width)]:
        node = max((n for n in nodes if not n.split), key=lambda n: len(rows[id(n)]))
        node.split = _make_random_split(table, int(feature), rows[id(node)], rng, blends)
        node.children = [MutableNode() for _ in range(node.split.n_branches)]
        stump = assemble_tree(MutableNode(node.split, node.children), table.schema, "entropy")
        branch = predict.apply(stump, table.take(rows[id(node)])) - 1
        rows |= {id(c): rows[id(node)][branch == b] for b, c in enumerate(node.children)}
        nodes += node.children
    tree = replace(
        recount_tree(assemble_tree(nodes[0], table.schema, "entropy"), table), blends=blends
    )
    return tree, make_boundary_rows(tree, X, seed)


def _make_random_split(table, feature, rows, rng, blends):
    column, values = table.schema.columns[feature], table.column(feature).take(rows)
    present_values = values.data[~values.is_missing()]
    if not blends and rng.random() < 0.1:
        return Split(feature, Test.IS_MISSING, missing_branch=1)
    if column.is_category:
        n = int(rng.integers(2, 6))
        routes = {
            c: int(rng.integers(n)) for c in range(len(column.categories)) if rng.random() < 0.9
        }
        return Split(feature, Test.CATEGORY, n, 0.0, routes, *rng.integers(n, size=2).tolist())
    threshold = rng.choice(present_values).item() if len(present_values) else 0
    test = Test.AT_LEAST if rng.random() < 0.5 else Test.AT_MOST
    if math.isinf(threshold):
        test = Test.AT_LEAST if threshold > 0 else Test.AT_MOST
    elif column.name in ("single", "integer"):  # between two of the column's own values
        threshold += rng.choice([-1, 1]).item() * (0.5 if column.name == "integer" else 1e-12)
    return Split(feature, test, threshold=threshold, missing_branch=int(rng.integers(2)))


def make_boundary_rows(tree, X, seed=0):
    """Return X, then rows that reach each test with a boundary value, then incomplete rows."""
    rng = np.random.default_rng(seed)
    arrivals = predict.NodeRowIndex(tree, conform_rows(X, tree.schema))
    parts = [X]
    for node in np.flatnonzero(~tree.is_leaf):
        rows, split = arrivals.find_rows(node)[0], tree[node].split
        column = tree.schema.columns[split.feature]
        boundary_values = _make_boundary_values(column, split.threshold, X.get_column(column.name))
        parts.append(
            X[rng.choice(rows if len(rows) else len(X), len(boundary_values))].with_columns(
                boundary_values
            )
        )
    incomplete = [c.clone().scatter(np.flatnonzero(rng.random(len(X)) < 0.6), None) for c in X]
    return pl.concat([*parts, pl.DataFrame(incomplete), X.clear(1)], rechunk=True)


def _make_boundary_values(column, threshold, template):
    if column.is_category:
        unseen_values = (
            ["unseen", "C1", "c1 "]
            if template.dtype == pl.String
            else []
            if column.is_boolean
            else [99]
        )
        values = [*column.categories[:12], *unseen_values]
    elif column.kind is Kind.FLOAT:
        kind = np.float32 if template.dtype == pl.Float32 else np.float64
        rounded_threshold = kind(threshold)
        values = [
            float(v)
            for v in (
                np.nextafter(rounded_threshold, kind("-inf")),
                rounded_threshold,
                np.nextafter(rounded_threshold, kind("inf")),
            )
        ]
    else:
        values = [math.floor(threshold) + step for step in (-1, 0, 1, 2)]
    values += [math.nan] * template.dtype.is_float()
    physical = template.to_physical().dtype
    return pl.Series(template.name, [*values, None], physical, strict=False).cast(template.dtype)


def make_chain_case(depth, blends=False):
    """A tree with one leaf per level, on alternate sides, and a row for each leaf."""
    X = pl.DataFrame({"x": [*map(float, range(depth + 1)), None]})
    table = make_table(X, np.arange(depth + 2) % 2)
    root = node = MutableNode()
    low, high = 0, depth
    for level in range(depth):
        goes_right = level % 2
        threshold = low + 0.5 if goes_right else high - 0.5
        low, high = low + goes_right, high - (not goes_right)
        node.split = Split(0, Test.AT_LEAST, threshold=threshold, missing_branch=goes_right)
        node.children = [MutableNode(), MutableNode()]
        node = node.children[goes_right]
    return replace(
        recount_tree(assemble_tree(root, table.schema, "entropy"), table), blends=blends
    ), X


def make_complete_case(depth, blends=False):
    """A tree with every leaf at the same depth: the shape that nests most for its size."""
    X = pl.DataFrame({"x": np.arange(2**depth)})
    table = make_table(X, np.arange(2**depth) % 2)
    spans = [(MutableNode(), 0, 2**depth)]
    for node, low, high in spans:
        if high - low > 1:
            middle = (low + high) // 2
            node.split = Split(0, Test.AT_LEAST, threshold=middle - 0.5)
            node.children = [MutableNode(), MutableNode()]
            spans += zip(node.children, (low, middle), (middle, high), strict=True)
    tree = recount_tree(assemble_tree(spans[0][0], table.schema, "entropy"), table)
    return replace(tree, blends=blends), X


SPECIAL_NAMES = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "two\r\nlines",
    "100% %s",
    "a -- b /* c",
    "select",
    "lambda",
    "`tick`; x",
    "\"\"\"'''",
    "{x} $1 ? :y",
    "<b>&amp;\\N",
    "naïve 木",
    "t",
    "=1+1",
    "</script>",
    "__proto__",
    "^.*$",
]


@cache
def make_special_name_case(algorithm="id3"):
    """Return a tree that uses each of `SPECIAL_NAMES` as a column, a category and a class."""
    n = len(SPECIAL_NAMES)
    rows = [[text if i == j else "other" for j in range(n)] for i, text in enumerate(SPECIAL_NAMES)]
    X = pl.DataFrame([*rows, ["other"] * n] * 2, schema=SPECIAL_NAMES, orient="row")
    tree = fit_tree(X, [*SPECIAL_NAMES, "none"] * 2, algorithm)
    assert len(tree.features_used) == n
    return tree, pl.concat([X, X.clear(1)])


@cache
def make_category_variant_case():
    """Return a tree with a leaf per category, and rows with case and whitespace variants."""
    categories = ["South", "New York", "Москва", "ΟΔΟΣ", "Île", "02134", "10001"]
    variants = ["south", " SOUTH ", "new york", "МОСКВА", "москва", "οδος", "île", "2134", "sou th"]
    X = pl.DataFrame({"x": ["north"] * 9 + categories})
    return fit_tree(X, X["x"].alias("y")), pl.DataFrame({"x": [*categories, *variants, None]})


def make_decision_case(uses_threshold):
    """Return a tree with leaves whose class is not their most probable one."""
    X = pl.DataFrame({"x": np.arange(40) // 10})
    y = (np.arange(40) % 10 < np.array([1, 3, 4, 9]).repeat(10)).astype(int)
    model = gt.TreeClassifier(prune="none", **({} if uses_threshold else {"costs": {1: 3}})).fit(
        X, y
    )
    tree = model.tree_
    if uses_threshold:
        target = replace(tree.schema.target, threshold=0.3)
        tree = replace(tree, schema=replace(tree.schema, target=target))
    assert (tree.label != tree.value.argmax(axis=1))[tree.is_leaf].any()
    return tree, X
