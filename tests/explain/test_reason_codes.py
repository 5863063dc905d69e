"""Reason codes, against a walk of each row's path, and in SQL and the command."""

from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.errors import SettingError
from gaintree.explain.reason_codes import spread_reasons
from gaintree.export.sql import _query_duckdb, _query_sqlite
from tests.cli.running import run
from tests.tables import load_bundled, make_random_table


def make_rows(n_classes):
    X, y = make_random_table(1, 400, n_classes)
    unseen = pl.when(pl.int_range(pl.len()) % 7 == 0).then(pl.lit("new")).otherwise("text")
    return X, y, X.with_columns(text=unseen)


@pytest.mark.parametrize("adverse", ["k0", "k2"])
def test_get_reason_codes_equals_path_sums(adverse):
    X, y, rows = make_rows(3)
    model = gt.TreeClassifier(prune="none", max_depth=6).fit(X, y)
    tree, codes = model.tree_, model.get_reason_codes(rows, top=3, adverse=adverse)
    probabilities = tree.value[:, list(model.classes_).index(adverse)]
    for row, path in enumerate(model.decision_path(rows).tolil().rows):
        rises = Counter()
        for parent, child in pairwise(path):
            rises[X.columns[tree.feature[parent]]] += probabilities[child] - probabilities[parent]
        expected = [(name, rise) for name, rise in rises.most_common(3) if rise > 1e-9]
        actual = codes.filter(row=row)
        assert actual["feature"].to_list() == [name for name, _ in expected]
        assert actual["contribution"].to_list() == pytest.approx([rise for _, rise in expected])
        assert actual["rank"].to_list() == list(range(1, len(expected) + 1))
        for name, reason in actual["feature", "reason"].iter_rows():
            assert reason.endswith("is not given") == (rows[row, name] is None)


def test_get_reason_codes_omits_favourable_tests():
    income = np.repeat([10, 100, 200], [100, 40, 100])
    y = np.repeat([1, 1, 0, 0], [100, 30, 10, 100])
    X = pl.DataFrame({"income": income})
    model = gt.TreeClassifier(prune="none").fit(X, y)
    codes = model.get_reason_codes(pl.DataFrame({"income": [100, 200, None]}))
    assert codes.filter(pl.col("row") < 2)["row", "reason"].rows() == [(0, "income is below 150")]
    assert codes.filter(row=2)["reason"].to_list() == ["income is not given"]


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (gt.TreeClassifier(prune="none", max_depth=7), 2),
        (gt.C45Classifier(), 2),
        (gt.TreeRegressor(), 0),
    ],
)
def test_to_sql_reasons_equal_python(estimator, n_classes):
    X, y, rows = make_rows(n_classes)
    model = estimator.fit(X, y)
    expected = pl.DataFrame(spread_reasons(model.get_reason_codes(rows, top=9), len(rows), 9))
    assert expected["reason_2"].count()
    records = _query_duckdb(model.to_sql(reasons=9), rows)
    assert [record[-9:] for record in records] == expected.rows()
    records = _query_sqlite(model.to_sql(dialect="sqlite", reasons=9), rows)
    assert [record[-9:] for record in records] == expected.rows()


def test_predict_command_adds_reasons(tmp_path):
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier().fit(X, y)
    model.save(tmp_path / "model.json")
    X.write_csv(tmp_path / "rows.csv")
    arguments = "predict", tmp_path / "model.json", tmp_path / "rows.csv", "--reasons", 2, "--json"
    records = run(*arguments, "--adverse", "gentoo").json
    codes = model.get_reason_codes(X, top=2, adverse="Gentoo")
    expected = dict.fromkeys(range(len(X))) | dict(codes.filter(rank=2)["row", "reason"].rows())
    assert [record["reason_2"] for record in records] == list(expected.values())
    assert "--adverse" in run(*arguments).err
    with pytest.raises(SettingError, match="number of reasons"):
        model.get_reason_codes(X, top=0, adverse="Gentoo")
