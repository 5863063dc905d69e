"""The SQL on a real PostgreSQL and a real MariaDB."""

import polars as pl
import pytest

from gaintree.export.check import ExportResult
from gaintree.export.sql import to_sql
from tests.export import servers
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


@pytest.fixture(scope="module", params=[servers.start_postgresql, servers.start_mariadb])
def server(request):
    with request.param() as running:
        yield running


def assert_query_matches_tree(server, tree, frame):
    frame = server.filter_storable_values(frame)
    records = server.run_query(to_sql(tree, dialect=server.dialect), frame)
    assert_result_matches_tree(tree, frame, ExportResult.from_records(records, tree))


@pytest.mark.parametrize(("algorithm", "variant"), FITS)
def test_server_matches_every_learner(server, algorithm, variant):
    assert_query_matches_tree(server, *make_fitted_case(algorithm, variant, 1))


@pytest.mark.parametrize("blends", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_server_matches_every_split_and_column_type(server, seed, blends):
    assert_query_matches_tree(server, *make_random_case(seed, blends))


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
def test_server_query_escapes_special_names(server, algorithm):
    assert_query_matches_tree(server, *make_special_name_case(algorithm))


def test_server_matches_category_variants(server):
    assert_query_matches_tree(server, *make_category_variant_case())


def test_backslash_literals_ignore_session_settings(server):
    X = pl.DataFrame({"x": ["a\\", "\\'", "\\n", "\n"]})
    change, restore = {
        "postgres": ("SET standard_conforming_strings = off", "RESET standard_conforming_strings"),
        "mysql": ("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'", "SET sql_mode = DEFAULT"),
    }[server.dialect]
    with server.connection.cursor() as cursor:
        cursor.execute(change)
        try:
            assert_query_matches_tree(server, fit_tree(X, X["x"].alias("y")), X)
        finally:
            cursor.execute(restore)


def test_server_handles_deep_and_complete_trees(server):
    for tree, X in (
        make_chain_case(2500),
        make_chain_case(300, blends=True),
        make_complete_case(12),
    ):
        assert_query_matches_tree(server, tree, pl.concat([X[::25], X[-1:]]))
