"""Groups and time are found from the data, and ordinary columns raise no alarm."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.evaluate.scheme_inference import _Probe
from gaintree.learners.cart.learner import CartRegressor
from gaintree.prune.folds import make_folds
from gaintree.table.groups import apply_scheme
from gaintree.table.roles import ValidationScheme
from tests.cli.running import run

pytestmark = pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")


@pytest.fixture
def fit_and_score(tmp_path):
    def fit(frame, *options):
        frame.write_csv(tmp_path / "table.csv")
        return run("fit", tmp_path / "table.csv", "-t", "y", "--json", *options).json["verdict"]

    return fit


def make_visits(labels):
    """Return six visits of each of 120 people, whose outcome is random and fixed per person."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(120), 6)
    columns = {
        "height": rng.normal(170, 9, 120)[person] + rng.normal(0, 0.002, 720),
        "dose": rng.random(720),
        "y": rng.choice(["yes", "no"], 120)[person],
    }
    return pl.DataFrame(labels(person, np.arange(720) % 6) | columns)


@pytest.mark.parametrize(
    ("make_labels", "options"),
    [
        (lambda person, visit: {"patient": 1000 + 7 * person}, []),
        (lambda person, visit: {"proband": person}, ["--ignore", "proband"]),
        (lambda person, visit: {"proband": [f"P{k}" for k in person]}, []),
        (
            lambda person, visit: {
                "file": list(map("s{}-take{}".format, person, visit, strict=True))
            },
            [],
        ),
    ],
    ids=["integer", "ignored", "text", "composite"],
)
def test_fit_scores_on_new_groups(fit_and_score, make_labels, options):
    frame = make_visits(make_labels).sample(fraction=1, shuffle=True, seed=0)
    evaluation = fit_and_score(frame, *options)
    assert (evaluation["fold_kind"], evaluation["fold_column"]) == ("groups", frame.columns[0])
    assert evaluation["metrics"]["accuracy"]["tree"] < 0.65
    assert evaluation["optimistic_metrics"]["accuracy"]["tree"] > 0.8
    assert not evaluation["beats_baseline"]


def test_inferred_group_changes_scores_but_not_tree():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 40, 1200)
    X = pl.DataFrame({"shop": [f"S{k}" for k in shop], "price": rng.random(1200)})
    y = rng.normal(size=40)[shop] * 2 + rng.normal(size=1200)
    model = gt.TreeRegressor().fit(X, y)
    assert model.feature_importances_[0] > 0.9
    r2 = gt.cross_validate(model, X, y).row(by_predicate=pl.col("metric") == "r2", named=True)
    assert (r2["fold_column"], r2["value"] < 0.1 < 0.6 < r2["optimistic_value"]) == ("shop", True)


PERIODS = {
    "week": lambda index: index,
    "wave_no": lambda index: index,
    "booked": lambda index: 45000 + index,
    "billed": lambda index: [f"{2010 + k // 12}-{k % 12 + 1:02}" for k in index],
    "on": lambda index: [dt.date(2020, 1, 1) + dt.timedelta(int(k)) for k in index],
    "t": lambda index: index,
}


@pytest.mark.parametrize("name", PERIODS)
def test_fit_scores_on_later_rows(fit_and_score, name):
    rng, index = np.random.default_rng(1), np.arange(600) // 6
    y = index / 10 + rng.normal(size=600)
    frame = pl.DataFrame({name: PERIODS[name](index), "x": rng.random(600), "y": y})
    evaluation = fit_and_score(frame.sample(fraction=1, shuffle=True, seed=0))
    assert (evaluation["fold_kind"], evaluation["fold_column"]) == ("time", name)
    assert (
        evaluation["metrics"]["r2"]["tree"] < 0.1 < evaluation["optimistic_metrics"]["r2"]["tree"]
    )


@pytest.mark.parametrize("sort_by", [None, "age", "y"])
def test_measurements_raise_no_alarm(fit_and_score, sort_by):
    rng = np.random.default_rng(2)
    age, rooms = rng.integers(18, 80, 900), rng.integers(1, 30, 900)
    frame = pl.DataFrame(
        {"age": age, "rooms": rooms, "y": age / 10 + rooms / 5 + rng.normal(size=900)}
    )
    evaluation = fit_and_score((frame.sort(sort_by) if sort_by else frame).with_row_index("row"))
    assert (evaluation["fold_kind"], evaluation["optimistic_metrics"]) == ("random", None)


def test_interval_covers_later_rows_of_trend():
    coverages = []
    for seed in range(4):
        rng, day = np.random.default_rng(seed), np.arange(750)
        X = pl.DataFrame({"day": day, "x": rng.normal(size=750)})
        y = day / 50 + X["x"].to_numpy() + rng.normal(size=750)
        low, high = (
            gt.TreeRegressor()
            .fit(X[:650].with_columns(week=pl.col("day") // 5), y[:650])
            .predict_interval(X[650:].with_columns(week=pl.col("day") // 5))
            .T
        )
        coverages.append(np.mean((low <= y[650:]) & (y[650:] <= high)))
    assert np.mean(coverages) > 0.85


@pytest.mark.parametrize(("group_effect", "expected"), [(0.5, True), (6.0, False)])
def test_one_fold_rules_out_only_a_small_drop(group_effect, expected):
    rng = np.random.default_rng(0)
    household = np.repeat(rng.normal(size=1000), 8)
    noise = np.repeat(rng.normal(size=1000), 8) * group_effect + rng.normal(size=8000)
    X = pl.DataFrame({"x": rng.normal(size=8000), "reading": household})
    table = CartRegressor(prune="none").build_table(X, X["x"].to_numpy() + noise)
    scheme = ValidationScheme("groups", "reading", is_inferred=True)
    keyed = apply_scheme(table, scheme)
    fold = make_folds(keyed, 4, rng)[0][0]
    probe = _Probe(table, 20 if expected else 500, 1)
    assert probe._rules_out_drop(scheme, table, keyed, fold) == expected
    probe._rules_out_drop = lambda *_: False
    assert (probe.measure_drop(scheme) is None) == expected
