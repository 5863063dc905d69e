"""The SQL on a real Spark, in local mode. `make test-spark` runs these."""

import polars as pl
import pytest

import gaintree as gt
from gaintree.errors import ExportError
from gaintree.export.check import ExportResult
from gaintree.export.sql import blending, to_sql
from tests.export.cases import (
    FITS,
    fit_tree,
    make_category_variant_case,
    make_chain_case,
    make_complete_case,
    make_fitted_case,
    make_random_case,
    make_special_name_case,
)
from tests.export.utils import assert_result_matches_tree
from tests.tables import load_bundled

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore:Some of the query's columns")]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/Lima",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def load_table(spark, tmp_path):
    """Make a frame the table `data`, and give it as Spark holds it."""

    def load_table(frame):
        frame = frame.with_columns(
            pl.selectors.datetime().dt.cast_time_unit("us"),
        ).with_row_index("row_id")
        frame.write_parquet(tmp_path / "data.parquet")
        spark.read.parquet(str(tmp_path / "data.parquet")).createOrReplaceTempView("data")
        return frame.drop("row_id")

    return load_table


@pytest.fixture
def assert_query_matches_tree(spark, load_table):
    def assert_query_matches_tree(tree, frame):
        frame = load_table(frame)
        result = spark.sql(to_sql(tree, dialect="spark"))
        assert result.columns[: frame.width + 1] == ["row_id", *frame.columns]
        output_columns = [
            f"`{name.replace('`', '``')}`" for name in result.columns[frame.width + 1 :]
        ]
        records = sorted(map(tuple, result.select("row_id", *output_columns).collect()))
        assert_result_matches_tree(tree, frame, ExportResult.from_records(records, tree))

    return assert_query_matches_tree


@pytest.fixture
def recursive(monkeypatch):
    monkeypatch.setattr(blending, "MAX_PLAIN_NODES", 0)


@pytest.mark.parametrize(("algorithm", "variant"), FITS)
def test_spark_matches_every_learner(assert_query_matches_tree, algorithm, variant):
    assert_query_matches_tree(*make_fitted_case(algorithm, variant, 1))


@pytest.mark.parametrize("blends", [False, True])
def test_spark_matches_every_split_and_column_type(assert_query_matches_tree, blends):
    assert_query_matches_tree(*make_random_case(0, blends))


def test_spark_recursive_query_matches_every_split_type(assert_query_matches_tree, recursive):
    assert_query_matches_tree(*make_random_case(0, blends=True))


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
def test_spark_query_escapes_special_names(assert_query_matches_tree, algorithm):
    assert_query_matches_tree(*make_special_name_case(algorithm))


def test_spark_matches_category_variants(assert_query_matches_tree):
    assert_query_matches_tree(*make_category_variant_case())


def test_spark_handles_control_characters_and_case(assert_query_matches_tree):
    X = pl.DataFrame({"x": ["a", "A", "\v", "v", "\a", "\f", "f", "${env:HOME}"]})
    assert_query_matches_tree(fit_tree(X, X["x"].alias("y")), X)


def test_spark_handles_large_plain_query(assert_query_matches_tree):
    tree, X = make_complete_case(7, blends=True)
    assert_query_matches_tree(tree, pl.concat([X, X.clear(1)]))


def test_spark_recursion_depth_limit(assert_query_matches_tree):
    tree, X = make_chain_case(98, blends=True)
    assert_query_matches_tree(tree, X[47:52])
    with pytest.raises(ExportError, match="can take only 98"):
        to_sql(make_chain_case(99, blends=True)[0], dialect="spark")


@pytest.mark.parametrize("max_plain_nodes", [blending.MAX_PLAIN_NODES, 0])
def test_spark_blending_has_no_row_limit(spark, load_table, monkeypatch, max_plain_nodes):
    monkeypatch.setattr(blending, "MAX_PLAIN_NODES", max_plain_nodes)
    X, y = load_bundled("penguins")
    model = gt.C45Classifier().fit(X, y)
    load_table(pl.concat([X] * 1000))
    counts = spark.sql(model.to_sql(dialect="spark")).groupBy("prediction").count().collect()
    expected = pl.Series(model.predict(X).tolist()).value_counts().rows()
    assert dict(counts) == {label: 1000 * count for label, count in expected}
