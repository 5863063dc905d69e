"""The structure of the query, its errors, and the dialects that are only parsed here."""

import datetime as dt
import re
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import gaintree as gt
from gaintree.errors import ExportError, SettingError
from gaintree.export import sql
from gaintree.export.check import ExportResult
from gaintree.export.sql import blending, to_sql
from gaintree.export.sql.dialects import Dialect, SQLite
from tests.export.cases import (
    SPECIAL_NAMES,
    fit_tree,
    make_chain_case,
    make_complete_case,
    make_fitted_case,
    make_random_case,
    make_special_name_case,
)
from tests.export.utils import assert_result_matches_tree
from tests.tables import load_bundled

OUTPUT_COLUMNS = [
    "prediction",
    "leaf",
    *(f"probability_{s}" for s in ("Adelie", "Chinstrap", "Gentoo")),
]


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        yield database


@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.C45Classifier])
def test_query_preserves_columns_and_row_order(estimator):
    X, y = load_bundled("penguins")
    model = estimator(prune="none").fit(X, y)
    with duckdb.connect() as database:
        database.register("given", X.with_row_index("id").reverse())
        database.execute('CREATE SCHEMA zoo; CREATE TABLE zoo."order" AS FROM given')
        database.execute(f"CREATE VIEW scored AS {model.to_sql(table='zoo.order')}")
        scored = database.sql("FROM scored").pl()
    assert scored.columns == ["id", *X.columns, *OUTPUT_COLUMNS]
    assert scored["prediction"].to_list() == model.predict(X.reverse()).tolist()
    assert scored[OUTPUT_COLUMNS[2:]].dtypes == [pl.Float64] * 3


def test_table_columns_do_not_shadow_outputs(sqlite):
    tree = fit_tree({"x": [1, 2]}, ["a", "b"])
    sqlite.execute('CREATE TABLE "a.b" AS SELECT 1 AS x, 2 AS leaf, 0.5 AS probability_a')
    row = sqlite.execute(to_sql(tree, ["a.b"], "sqlite")).fetchone()
    assert row == (1, 2, 0.5, "a", 1, 1.0, 0.0)


def test_outputs_are_renamed_on_collision():
    tree = fit_tree({"Leaf": [1, 2], "leaf_2": [0, 0]}, pl.Series("prediction", ["a", "A"]))
    with pytest.warns(gt.GaintreeWarning, match="leaf_3"):
        names = sqlglot.parse_one(to_sql(tree), "duckdb").named_selects
    assert names[1:] == ["prediction_2", "leaf_3", "probability_A", "probability_a_2"]
    with pytest.warns(gt.GaintreeWarning, match="prediction_2"):
        assert '"probability_a"' in to_sql(tree, dialect="postgres")


def test_sqlite_raises_on_missing_column(sqlite):
    sqlite.execute("CREATE TABLE data AS SELECT 1 AS other")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        sqlite.execute(to_sql(fit_tree({"x": [1, 2]}, ["a", "b"]), dialect="sqlite"))


def test_category_matching_ignores_collation(sqlite):
    tree = fit_tree({"x": ["a", "A", "b"]}, [0, 1, 2])
    with duckdb.connect() as duck:
        for dialect, database in (("sqlite", sqlite), ("duckdb", duck)):
            database.execute("CREATE TABLE data (x TEXT COLLATE NOCASE)")
            database.execute("INSERT INTO data VALUES ('a'), ('A'), ('b')")
            rows = database.execute(to_sql(tree, dialect=dialect)).fetchall()
            assert [row[1] for row in rows] == [0, 1, 2]


def test_sqlite_reads_every_double_exactly(sqlite):
    rng = np.random.default_rng(0)
    random_doubles = rng.integers(0, 2**64, 2000, dtype=np.uint64).view(np.float64)
    decimals = rng.integers(-(10**9), 10**9, 6000) / 10.0 ** rng.integers(0, 16, 6000)
    for value in [
        *random_doubles[np.isfinite(random_doubles)].tolist(),
        *decimals.tolist(),
        5e-324,
        1e22,
    ]:
        assert sqlite.execute(f"SELECT {SQLite().render_double(value)}").fetchone() == (value,)


@pytest.mark.parametrize(
    ("text", "is_late"),
    [
        ("2020-01-01 10:00:00.5+00:00", True),
        ("2020-01-01T10:00:00.500Z", True),
        ("2020-01-01T10:00:00Z", False),
        ("2020-01-01 10:00:00.4999999", False),
        ("2020-01-01 15:30:00.499+05:30", False),
        ("2019-12-31 23:00:00.6-11:00", True),
    ],
)
def test_sqlite_compares_timestamps_in_any_iso_form(sqlite, text, is_late):
    timestamps = [dt.datetime(2020, 1, 1, 10, 0, 0, micro, dt.UTC) for micro in (400_000, 600_000)]
    sqlite.execute("CREATE TABLE data AS SELECT ? AS x", [text])
    sql = to_sql(fit_tree({"x": timestamps}, [False, True]), dialect="sqlite")
    assert sqlite.execute(sql).fetchone()[1] == is_late


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
@pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")
def test_generated_dialects_parse_with_names_and_text_intact(dialect):
    for blends in (False, True):
        parsed = sqlglot.parse_one(to_sql(make_random_case(0, blends)[0], dialect=dialect), dialect)
        assert parsed.named_selects[1:3] == ["prediction", "leaf"]
    parsed = sqlglot.parse_one(to_sql(make_special_name_case()[0], dialect=dialect), dialect)
    names = {
        name for name in SPECIAL_NAMES if dialect != "bigquery" or "." not in name
    }  # it has none
    assert {column.name for column in parsed.find_all(exp.Column)} >= names
    assert {literal.name for literal in parsed.find_all(exp.Literal)} >= set(SPECIAL_NAMES)


def test_sql_server_query_parses_and_matches_when_transpiled():
    """No SQL Server is at hand, so SQLGlot translates the query for DuckDB."""
    parsed = sqlglot.parse_one(to_sql(make_special_name_case()[0], dialect="sqlserver"), "tsql")
    assert {column.name for column in parsed.find_all(exp.Column)} >= set(SPECIAL_NAMES)
    assert {text.name for text in parsed.find_all(exp.National)} >= set(SPECIAL_NAMES)
    for seed in range(3):
        tree, rows = make_fitted_case("cart", 0, seed)
        query = to_sql(tree, dialect="sqlserver").replace(" COLLATE Latin1_General_100_BIN2", "")
        assert not re.search(r"\b(TRUE|FALSE)\b", query)
        rows = rows.fill_nan(None)  # which SQL Server cannot store
        translated = sqlglot.transpile(query, "tsql", "duckdb")[0].replace("AS BIT", "AS BOOLEAN")
        records = sql._query_duckdb(translated, rows)
        assert_result_matches_tree(tree, rows, ExportResult.from_records(records, tree))


def test_sql_server_keeps_trailing_spaces_and_backslashes():
    X = {"x": ["a", "a ", "b\\\n"]}
    query = to_sql(fit_tree(X, [0, 1, 2], "id3"), dialect="sqlserver")
    assert "= CAST(N'a ' AS VARBINARY(MAX))" in query
    assert "N'b\\' + N'\n'" in query
    with pytest.raises(gt.GaintreeError, match='missing="branch"'):
        to_sql(make_random_case(0, blends=True)[0], dialect="sqlserver")


def test_spark_query_escapes_variables():
    X = {"x": ["${env:HOME}", "b"]}
    with pytest.warns(gt.GaintreeWarning, match="usual name"):
        assert "${" not in to_sql(fit_tree(X, X["x"]), dialect="spark")


@pytest.mark.parametrize(
    ("X", "dialect", "reason"),
    [
        ({"x": ["a\0", "a\0b"]}, "duckdb", "NUL"),
        ({"": [1, 2]}, "sqlite", "cannot have the name"),
        ({"${x}": [1, 2]}, "spark", "variable"),
        ({"a": [1, 2], "A": [0, 0]}, "duckdb", "only in case"),
        ({"x": np.array(["20000-01-01", "20001-01-01"], "M8[D]")}, "postgres", "years 1 to 9999"),
    ],
)
def test_to_sql_raises_on_unrepresentable_tree(X, dialect, reason):
    with pytest.raises(ExportError, match=reason):
        to_sql(fit_tree(X, ["a", "b"]), dialect=dialect)


def test_blending_adds_only_outputs_in_duckdb():
    X, y = load_bundled("penguins")
    with duckdb.connect() as database:
        database.register("data", X.to_arrow())
        assert database.sql(gt.C45Classifier().fit(X, y).to_sql()).columns == [
            *X.columns,
            *OUTPUT_COLUMNS,
        ]


def test_blending_raises_beyond_recursion_limit():
    with pytest.raises(ExportError, match='missing="branch"'):
        to_sql(make_chain_case(99, blends=True)[0], dialect="spark")


def test_to_sql_raises_beyond_length_limit(monkeypatch):
    monkeypatch.setattr(Dialect, "max_characters", 1000)
    with pytest.raises(ExportError, match="max_leaf_nodes"):
        to_sql(make_chain_case(100)[0])


def test_bigquery_length_limit():
    with pytest.raises(ExportError, match="1,024,000 characters, the limit for BigQuery"):
        to_sql(make_complete_case(13)[0], dialect="bigquery")


@pytest.mark.parametrize("dialect", ["duckdb", "bigquery", "snowflake", "spark"])
def test_small_tree_blends_without_recursion(dialect):
    X, y = load_bundled("penguins")
    parsed = sqlglot.parse_one(gt.C45Classifier().fit(X, y).to_sql(dialect=dialect), dialect)
    assert not parsed.find(exp.With).recursive
    assert not parsed.find(exp.Join, exp.Window)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_recursive_column_list_follows_dialect(monkeypatch, dialect):
    monkeypatch.setattr(blending, "MAX_PLAIN_NODES", 0)
    tree = fit_tree({"x": list("aabb")}, list("ppqq"), "c45")
    ctes = sqlglot.parse_one(to_sql(tree, dialect=dialect), dialect).ctes
    [walk] = [cte for cte in ctes if cte.alias == "tree_walk"]
    first = walk.this.left
    if dialect == "snowflake":
        assert len(walk.alias_column_names) == len(first.selects) == 5
    else:  # which allows no such list, and no collation
        assert not walk.alias_column_names
        assert first.named_selects[-2:] == ["x", "tree_outcome"]
        assert first.selects[-2].find(exp.Collate)


@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.C45Classifier])
def test_sqlite_shows_probabilities_as_decimals(estimator):
    model = estimator(smoothing=0).fit({"x": list("aaabbbbbbb") * 3}, list("ppqqqqqqqq") * 3)
    assert repr(2 / 3) in (sql := model.to_sql(dialect="sqlite"))
    assert " / " not in sql


@pytest.mark.parametrize("dialect", ["spark", "snowflake", "mysql"])
def test_vertical_tab_is_not_escaped_as_letter(dialect):
    assert "\\v" not in to_sql(fit_tree({"x": ["a\vb", "c"]}, [0, 1]), dialect=dialect)


def test_to_sql_raises_on_invalid_arguments():
    tree, _ = make_chain_case(1)
    with pytest.raises(SettingError, match="Did you mean 'sqlite'"):
        to_sql(tree, dialect="sqllite")
    with pytest.raises(SettingError, match="table must be a name"):
        to_sql(tree, pl.DataFrame())
