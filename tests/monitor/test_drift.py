import json
from math import log
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.model import profiles
from tests.cli.running import run
from tests.monitor.three_leaves import fit_three_leaves, make_loans
from tests.report.samples import make_extreme_tables
from tests.tables import load_bundled


def index_by_name(frame):
    return {row["name"]: row for row in frame.iter_rows(named=True)}


@pytest.fixture
def halves(tmp_path):
    """A tree that cuts 0 to 999 at 500, and has only its file to go by."""
    X = pl.DataFrame({"x": np.arange(1000.0), "unused": np.zeros(1000)})
    gt.TreeClassifier(prune="none").fit(X, X["x"] >= 500).save(tmp_path / "model.json")
    return gt.load(tmp_path / "model.json")


def test_psi_matches_hand_computed_values():
    # From 50%, 30% and 20% to 25%, 35% and 40%.
    X, _ = make_loans(low=(50, 0), mid=(70, 0), high=(80, 0))
    parts = [-0.25 * log(0.25 / 0.5), 0.05 * log(0.35 / 0.3), 0.2 * log(0.4 / 0.2)]
    frame = fit_three_leaves().drift(X)
    assert frame["name"].to_list() == ["leaf", "band"]
    assert frame["psi"].to_list() == pytest.approx([0.31962] * 2, abs=1e-5)
    assert frame.row(1)[2:] == ("major", 0, 0, None, "low: from 50.0% to 25.0%")
    bins = fit_three_leaves().drift(X, by_bin=True).filter(name="band").sort("share")
    assert bins["psi"].to_list() == pytest.approx(parts)


def test_drift_bins_numbers_by_decile(halves):
    # The first tenth has doubled: 2/11 of the rows, and 1/11 in each of the others.
    report = index_by_name(halves.drift({"x": [*range(1000), *range(100)]}))
    assert list(report) == ["leaf", "x"]
    tenths = (2 / 11 - 0.1) * log(20 / 11) + 9 * (1 / 11 - 0.1) * log(10 / 11)
    assert report["x"]["psi"] == pytest.approx(tenths)
    assert report["leaf"]["psi"] == pytest.approx(1 / 22 * log(6 / 5))


def test_drift_counts_missing_and_out_of_range(halves):
    report = index_by_name(halves.drift({"x": [*range(1000), None, None, -5, 2000, 1e9]}))["x"]
    assert (report["new_missing"], report["out_of_range"], report["shift"]) == (2, 3, "none")
    assert report["note"] == "training had 0 <= x <= 1000"


def test_drift_names_unseen_categories_and_smooths_empty_bins():
    X, _ = make_loans(low=(90, 0), MID=(54, 0), high=(36, 0), top=(20, 0))
    report = index_by_name(fit_three_leaves().drift(X))["band"]
    assert report["new_categories"] == 20
    assert report["note"].endswith("new: top")
    assert report["psi"] == pytest.approx(-0.1 * log(0.9) + (0.1 - 0.0025) * log(0.1 / 0.0025))


def test_drift_rarely_flags_small_samples(halves):
    rng = np.random.default_rng(0)
    shifts = [halves.drift({"x": rng.integers(1000, size=40)})["shift"][1] for _ in range(100)]
    assert shifts.count("unclear") > 50
    assert shifts.count("moderate") + shifts.count("major") <= 5


@pytest.mark.parametrize("name", [*make_extreme_tables(), "penguins"])
def test_drift_is_zero_on_training_rows(name, tmp_path):
    X, y = make_extreme_tables().get(name) or load_bundled(name)
    gt.TreeClassifier(prune="none").fit(X, y).save(tmp_path / "model.json")
    model = gt.load(tmp_path / "model.json")
    frame = model.drift(X)
    assert len(frame) > 1
    assert frame["psi"].to_list() == pytest.approx([0] * len(frame))
    assert sum(frame["new_categories", "new_missing", "out_of_range"].sum().row(0)) == 0
    assert model.drift(X, by_bin=True)["rows"].sum() == len(frame) * len(y)


@pytest.mark.parametrize("order", "CF")
def test_drift_profile_keeps_full_range_when_sampled(order, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_ROWS", 1000)
    X = np.random.default_rng(0).lognormal(size=(5000, 3)).copy(order)
    X[-1] = 500
    frame = gt.TreeRegressor(prune="none", max_depth=4).fit(X, np.log(X).sum(axis=1)).drift(X)
    assert frame["out_of_range"].to_list() == [None, 0, 0, 0]
    assert 0 < frame["psi"].max() < 0.03


def test_drift_after_refit_uses_new_rows(halves):
    X = pl.DataFrame({"x": np.arange(400, 2000)})
    assert halves.refit(X, X["x"] >= 500).drift(X)["psi"].to_list() == [0, 0]


def test_drift_without_profiles_in_format_1():
    model = gt.load(Path(__file__).parents[1] / "model/format-1/command/default.json")
    X, _ = load_bundled("penguins")
    with pytest.warns(gt.GaintreeWarning, match="no record of how its columns"):
        frame = model.drift(X.with_columns(island=pl.lit("Anvers")))
    assert frame["psi"].count() == 1
    assert index_by_name(frame)["island"]["new_categories"] == len(X)


def test_profiles_hide_row_values_and_are_validated(tmp_path):
    x, path = np.random.default_rng(0).normal(5e4, 1e4, 300).round(2), tmp_path / "model.json"
    gt.TreeClassifier().fit({"x": x}, x > 5e4).save(path)
    document = json.loads(path.read_text())
    (profile,) = document["profiles"]
    assert not {*profile["cuts"], profile["low"], profile["high"]} & set(x)
    for damage in ({"column": 1}, {"rows": [1, 2]}, {"cuts": profile["cuts"][::-1]}):
        path.write_text(json.dumps(document | {"profiles": [profile | damage]}))
        with pytest.raises(gt.GaintreeError, match="profile"):
            gt.load(path)


def test_drift_raises_on_no_rows(halves):
    with pytest.raises(gt.GaintreeError, match="no rows"):
        halves.drift(pl.DataFrame(schema={"x": pl.Int64}))


def test_drift_counts_frequency_weights_as_repeated_rows(tmp_path):
    rng = np.random.default_rng(0)
    old, new = (
        pl.DataFrame({"x": rng.integers(n, size=200), "n": rng.integers(1, 9, 200)})
        for n in (9, 30)
    )
    old_rows, new_rows = (item[np.arange(200).repeat(item["n"])] for item in (old, new))
    model = gt.TreeClassifier(prune="none").fit(old_rows.select("x"), old_rows["x"] > 3)
    expected = model.drift(new_rows)
    with pytest.raises(gt.GaintreeError, match='weight_kind="frequency"'):
        model.drift(new, new["n"])
    model.set_params(weight_kind="frequency").fit(old.select("x"), old["x"] > 3, old["n"])
    assert model.drift(new, new["n"]).equals(expected)
    model.save(tmp_path / "m.json")
    new.write_csv(tmp_path / "d.csv")
    result = run("drift", tmp_path / "m.json", tmp_path / "d.csv", "--weight", "n", "--json")
    assert [row["psi"] for row in result.json] == pytest.approx(expected["psi"].to_list())
