"""Identifiers and give-aways are found, and ordinary columns are left alone."""

import numpy as np
import polars as pl
import pytest

from gaintree.table import make_table
from gaintree.table.identifiers import find_identifiers
from gaintree.table.leaks import find_leaks
from tests.tables import load_bundled, load_public

N = 600
rng = np.random.default_rng(0)
BAD = rng.random(N) < 0.12
SCATTERED = rng.choice(10**9, N, replace=False)

IDENTIFIERS = {
    "customer": [f"C{row}" for row in range(N)],
    "name": [f"person {row % 590}" for row in range(N)],
    "Unnamed: 0": np.arange(N),
    "shuffled": rng.permutation(N) + 5000,
    "sampled": rng.choice(5 * N, N, replace=False),
    "a few twice": np.r_[np.arange(N - 10), np.arange(10)],
    "CustomerID": SCATTERED,
    "account no.": SCATTERED,
    "patient_id": rng.integers(0, N, N),
    "float_id": np.where(BAD, np.nan, SCATTERED),
}
ORDINARY = {
    "x": rng.normal(size=N),
    "cents": SCATTERED,
    "sorted": np.sort(SCATTERED),
    "earnings": rng.lognormal(10, 0.5, N).astype(int),
    "uniform": rng.integers(0, 20 * N, N),
    "year": np.arange(1400, 1400 + N),
    "store_id": rng.integers(0, 30, N),
    "number of visitors": SCATTERED,
    "paid": SCATTERED,
    "city": [f"city {code}" for code in rng.integers(0, 200, N)],
    "remark": [f"note {row}" if bad else None for row, bad in enumerate(BAD)],
    "opened": np.datetime64("2020-01-01") + np.arange(N),
    "declared": pl.Series(["0", "1"] * (N // 2), dtype=pl.Enum([str(k) for k in range(N)])),
}


@pytest.mark.parametrize("name", [*IDENTIFIERS, *ORDINARY])
def test_find_identifiers(name):
    table = make_table({name: (IDENTIFIERS | ORDINARY)[name]}, BAD)
    assert find_identifiers(table) == ([0] if name in IDENTIFIERS else [])


def test_find_identifiers_skips_small_and_unnamed_tables():
    assert find_identifiers(make_table({"colour": list("abcd")}, [0, 1, 0, 1])) == []
    assert find_identifiers(make_table(np.arange(N)[:, None], BAD)) == []


def test_find_leaks_for_classes():
    leaks = {
        "copy": np.where(BAD, "written off", "open"),
        "finer": np.where(BAD, rng.choice(["court", "sold"], N), rng.choice(["open", "paid"], N)),
        "fee": BAD * rng.uniform(10, 99, N),
        "only when bad": np.where(BAD, rng.normal(size=N), np.nan),
        "one slip": BAD ^ (np.arange(N) == 7),
    }
    honest = {"strong": BAD * 2.5 + rng.normal(size=N), "constant": np.ones(N), **IDENTIFIERS}
    del honest["float_id"]  # its gaps are the bad rows
    assert find_leaks(make_table(leaks | honest, BAD)) == list(range(len(leaks)))


def test_find_leaks_ignores_row_order():
    X = {"constant": np.ones(N), "coin": rng.random(N) < 0.5}
    assert find_leaks(make_table(X, np.sort(BAD))) == []


def test_find_leaks_for_regression():
    y = rng.lognormal(0, 2, N)
    X = {"with tax": y * 1.2, "inverse": 1 / y, "related": np.log(y) + rng.normal(size=N)}
    assert find_leaks(make_table(X, y, regression=True)) == [0, 1]


@pytest.mark.parametrize("name", ["iris", "penguins", "weather", "weather-numeric"])
def test_bundled_tables_raise_no_alarm(name):
    table = make_table(*load_bundled(name))
    assert find_identifiers(table) == find_leaks(table) == []


@pytest.mark.parametrize("name", ["adult", "autos", "credit-a", "credit-g", "mushroom", "vehicle"])
def test_public_tables_raise_no_alarm(name):
    table = make_table(*load_public(name))
    assert find_identifiers(table) == find_leaks(table) == []
