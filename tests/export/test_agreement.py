"""Every runnable export equals the tree's predictions, on rows at its decision boundaries."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from gaintree.errors import ExportError
from gaintree.export import onnx
from gaintree.export.sql import blending, query
from gaintree.table import conform_rows
from gaintree.tree.predict import apply
from tests.export.cases import (
    FITS,
    fit_tree,
    make_all_types_table,
    make_boundary_rows,
    make_category_variant_case,
    make_chain_case,
    make_complete_case,
    make_decision_case,
    make_fitted_case,
    make_random_case,
    make_special_name_case,
)
from tests.export.utils import (
    ENGINES,
    assert_export_matches_tree,
    assert_result_matches_tree,
    make_runner,
)
from tests.tables import load_public

every_engine = pytest.mark.parametrize("engine", ENGINES)
blending_engines = pytest.mark.parametrize("engine", ["duckdb", "sqlite", "python", "javascript"])


@every_engine
@pytest.mark.parametrize(("algorithm", "variant"), FITS)
def test_export_matches_every_learner(engine, algorithm, variant):
    for seed in range(3):
        tree, rows = make_fitted_case(algorithm, variant, seed)
        if engine == "onnx" and tree.blends:
            with pytest.raises(ExportError, match='missing="branch"'):
                make_runner(engine, tree)
        else:
            assert_export_matches_tree(engine, tree, rows)


@every_engine
@pytest.mark.parametrize("seed", range(6))
def test_export_matches_every_split_and_column_type(engine, seed):
    assert_export_matches_tree(engine, *make_random_case(seed))


@blending_engines
@pytest.mark.parametrize("seed", range(3))
def test_blending_export_matches_every_column_type(engine, seed):
    assert_export_matches_tree(engine, *make_random_case(seed, blends=True))


@every_engine
def test_export_escapes_special_names(engine):
    assert_export_matches_tree(engine, *make_special_name_case())


@blending_engines
def test_blending_export_escapes_special_names(engine):
    assert_export_matches_tree(engine, *make_special_name_case("c45"))


@every_engine
@pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")
@pytest.mark.parametrize("algorithm", ["cart", "c45"])
def test_export_handles_columns_named_like_outputs(engine, algorithm):
    names = ["prediction", "leaf", "probabilities", "probability_1", "tree_row", "tree_node"]
    names += ["a", "a_missing", "node", "share"]
    cells = np.eye(len(names), dtype=bool).repeat(2, axis=0)
    X = pl.DataFrame(np.vstack([cells, np.zeros_like(cells)]), schema=names)
    settings = {"missing": "branch"} if (engine, algorithm) == ("onnx", "c45") else {}
    tree = fit_tree(X, X.sum_horizontal(), algorithm, prune="none", **settings)
    assert len(tree.features_used) == len(names)
    assert_export_matches_tree(engine, tree, make_boundary_rows(tree, X))


@every_engine
@pytest.mark.parametrize(
    "y",
    [[True, False, True], [3, -1, 2**62], [1.0, 2.0, 1e20], ["a", "A", ""], ["one"] * 3],
    ids=["boolean", "integer", "float", "text", "single"],
)
def test_export_handles_every_label_type(engine, y):
    X = pl.DataFrame({"x": [1, 2, 3]})
    assert_export_matches_tree(engine, fit_tree(X, y), X)


@every_engine
@pytest.mark.parametrize("dtype", [pl.String, pl.Date, pl.Boolean])
def test_export_handles_single_leaf(engine, dtype):
    X = pl.DataFrame({"x": [None, None]}, {"x": dtype})
    assert_export_matches_tree(engine, fit_tree(X, ["a", "b"]), X)


@pytest.mark.parametrize("engine", ["duckdb", "python", "onnx", "javascript"])
def test_export_handles_uint64_and_zoned_nanoseconds(engine):
    steps = pl.Series([0, 1, 2, 3, None])
    unsigned = pl.Series([1, 2**63, 2**63 + 1, 2**64 - 1, None], dtype=pl.UInt64)
    zoned_nanoseconds = (steps + 10**18).cast(pl.Datetime("ns", "Europe/Oslo"))
    for column in (unsigned, zoned_nanoseconds):
        X = pl.DataFrame({"x": column})
        for categorical in (None, ["x"] if column is unsigned else None):
            tree = fit_tree(X, list("abcde"), prune="none", categorical_features=categorical)
            assert_export_matches_tree(engine, tree, X)


@every_engine
def test_export_handles_types_that_differ_from_training(engine):
    days = pl.Series([0, 2, 4, 6] * 3).cast(pl.Date)
    X = pl.DataFrame({"n": [1, 2, 4] * 4, "day": days})
    tree = fit_tree(
        X, np.arange(12) % 5, "c45", prune="none", missing="branch", min_branch_weight=1
    )
    assert tree.features_used == (0, 1)
    numbers = pl.DataFrame({"n": [0.5, 1.0, 1.25, 2.0, 2.5, np.nan, np.inf]})
    hours = pl.DataFrame(
        {"day": (pl.Series(range(-12, 180, 12)) * 3_600_000).cast(pl.Datetime("ms"))}
    )
    assert_export_matches_tree(engine, tree, numbers.join(hours, how="cross"))


@every_engine
def test_export_handles_deep_tree(engine):
    tree, X = make_chain_case(2500)
    assert_export_matches_tree(engine, tree, pl.concat([X[::10], X[1245:1255], X[-1:]]))


@blending_engines
def test_blending_export_handles_deep_tree(engine):
    tree, X = make_chain_case(300, blends=True)
    assert_export_matches_tree(engine, tree, pl.concat([X[::30], X[-1:]]))


@pytest.mark.parametrize("engine", ["sqlite", "python", "onnx", "javascript"])
def test_export_handles_complete_tree(engine):
    assert_export_matches_tree(engine, *make_complete_case(12))


@pytest.mark.parametrize("max_depth", [1, 2])
def test_sql_flattens_conditions_beyond_nesting_limit(monkeypatch, max_depth):
    monkeypatch.setattr(query, "MAX_NESTING_DEPTH", max_depth)
    assert_export_matches_tree("duckdb", *make_complete_case(5))
    assert_export_matches_tree("sqlite", *make_random_case(0))


@pytest.mark.parametrize("engine", ["sqlite", "python", "onnx", "javascript"])
def test_export_handles_thousands_of_branches(engine):
    X = pl.DataFrame({"id": [f"id{i}" for i in range(2100)]})
    tree = fit_tree(X, np.arange(2100) % 2, "id3")
    assert tree.n_children[0] == 2100
    assert_export_matches_tree(engine, tree, pl.concat([X[::7], X.clear(1)]))


@pytest.mark.parametrize("prune", ["auto", "none"])
def test_export_matches_on_adult_table(prune):
    X, y = load_public("adult")
    tree = fit_tree(X, y, prune=prune)
    assert len(X) == 48_842
    first_row_per_leaf = np.unique(apply(tree, conform_rows(X, tree.schema)), return_index=True)[1]
    rows = X[np.union1d(first_row_per_leaf, np.arange(0, len(X), 20))]
    for engine in ENGINES:
        assert_export_matches_tree(engine, tree, rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_export_matches_category_variants(engine):
    assert_export_matches_tree(engine, *make_category_variant_case())


def test_recursive_query_matches_in_duckdb(monkeypatch):
    monkeypatch.setattr(blending, "MAX_PLAIN_NODES", 0)
    assert_export_matches_tree("duckdb", *make_random_case(0, blends=True))


@pytest.mark.parametrize("max_depth", [0, 2])
def test_onnx_with_only_tested_columns(max_depth):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = make_all_types_table(1)
    tree = fit_tree(X, y if max_depth else ["one"] * len(X), prune="none", max_depth=2)
    content = onnx.export_bytes(tree, tested_only=True)
    inputs = onnxruntime.InferenceSession(content).get_inputs()
    expected = {tree.schema.names[feature] for feature in tree.features_used or [0]}
    assert {each.name.removesuffix("_missing") for each in inputs} == expected
    assert_result_matches_tree(tree, X, onnx.make_runner(tree, content, tested_only=True)(X))


@every_engine
@pytest.mark.parametrize("uses_threshold", [True, False], ids=["threshold", "costs"])
def test_export_follows_decision_rule(engine, uses_threshold):
    assert_export_matches_tree(engine, *make_decision_case(uses_threshold))


@blending_engines
def test_blending_export_follows_threshold(engine):
    tree, X = make_decision_case(uses_threshold=True)
    assert_export_matches_tree(engine, replace(tree, blends=True), pl.concat([X, X.clear(1)]))
