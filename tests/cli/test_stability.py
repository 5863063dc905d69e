"""The commands `stability`, `diff` and `update` against the estimators."""

import json

import polars as pl
import pytest

import gaintree as gt
from tests.cli.running import run


@pytest.fixture
def drifted(credit):
    """The rows with a new rule where `late` is 0."""
    is_bad = (pl.col("late") == 0) & (pl.col("income") < 2800)
    return credit.with_columns(status=pl.when(is_bad).then(pl.lit("bad")).otherwise("status"))


def test_stability_matches_estimator(credit, credit_file, credit_model, tmp_path):
    plot = tmp_path / "plot.svg"
    result = run("stability", credit_model, credit_file, "--resamples", 6, "--json", "--plot", plot)
    expected = gt.load(credit_model).assess_stability(credit, credit["status"], n_resamples=6)
    assert json.loads(result.out)["splits"] == expected.splits.to_dicts()
    assert "recurs in" in plot.read_text()


def test_update_and_diff_match_estimator(drifted, credit_model, saved, tmp_path):
    data, output = saved(drifted), tmp_path / "updated.json"
    assert "on income: held-out skill +" in run("update", credit_model, data, "-o", output).out
    old = gt.load(credit_model)
    expected = old.update_splits(drifted, drifted["status"])
    assert gt.load(output).to_text() == expected.to_text()
    difference = gt.compare_models(old, expected, drifted, drifted["status"])
    labelled = json.loads(run("diff", credit_model, output, data, "--json").out)
    assert labelled["changed_share"] == difference.changed_share > 0
    assert labelled["scores"][0]["new"] == pytest.approx(difference.scores["new"][0])
    unlabelled = saved(drifted.drop("status"), "unlabelled.csv")
    assert json.loads(run("diff", credit_model, output, unlabelled, "--json").out)["scores"] is None


def test_report_adds_stability_and_changes(credit_file, credit_model, tmp_path):
    page = tmp_path / "report.html"
    options = "--cv", 0, "--resamples", 2, "--previous", credit_model
    assert run("report", credit_model, credit_file, "-o", page, *options).code == 0
    assert "In 2 refits" in page.read_text()
    assert "0 moved, 0 added, 0 removed" in page.read_text()
