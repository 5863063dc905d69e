"""`gaintree gains`, `rules` and `explain`."""

import polars as pl
import pytest

import gaintree as gt
from gaintree.cli.commands import explain as explaining
from tests.cli.running import run
from tests.explain.models import fit_named_model
from tests.tables import get_bundled_path, load_bundled

PENGUINS, WEATHER = get_bundled_path("penguins"), get_bundled_path("weather")


def read_output(path, column):
    """Text such as "-1 <= x" is marked as text, or a spreadsheet would take it for a formula."""
    cells = pl.read_csv(path)[column]
    assert not cells.str.starts_with("-").any()
    return cells.str.strip_prefix("'")


@pytest.fixture(params=["two classes", "regression", "c45"])
def saved(request, tmp_path):
    """A model, its rows, and the files of both."""
    model, X, _ = fit_named_model(request.param)
    model.save(tmp_path / "model.json")
    X.write_parquet(tmp_path / "rows.parquet")
    return model, X, tmp_path / "model.json", tmp_path / "rows.parquet"


def test_gains_ranks_columns():
    out = run("gains", WEATHER, "--target", "play").out
    assert "14 rows, entropy 0.94029 bits" in out
    assert [line.split()[:4] for line in out.splitlines()[3:5]] == [
        ["outlook", "0.24675", "1.57741", "0.15643"],
        ["humidity", "0.15184", "1.00000", "0.15184"],
    ]
    by_ratio = run("gains", PENGUINS, "-t", "species", "--by", "gain_ratio", "--json").json
    expected = gt.rank_features(*load_bundled("penguins")).sort("gain_ratio", descending=True)
    assert by_ratio == expected.to_dicts()


def test_gains_feature_prints_curve(tmp_path):
    X, y = load_bundled("penguins")
    curve = gt.gain_curve(X["body_mass_g"], y, "Gentoo").to_frame()
    command = (
        "gains",
        PENGUINS,
        "-t",
        "species",
        "--feature",
        "body_mass_g",
        "--positive",
        "Gentoo",
    )
    assert run(*command, "--json").json == curve.to_dicts()
    assert f"The best is {gt.best_split(X['body_mass_g'], y).test}" in run(*command).out
    assert run(*command, "--all").out.count("\nbody_mass_g >=") == len(curve) > 31
    run(*command, "-o", tmp_path / "curve.csv")
    assert pl.read_csv(tmp_path / "curve.csv")["gain"].to_list() == curve["gain"].to_list()
    run(*command, "-o", tmp_path / "curve.svg")
    assert "body_mass_g" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize("target", ["species", "bill_length_mm"])
def test_gains_category_values_average_to_column_gain(target):
    ranked = pl.DataFrame(run("gains", PENGUINS, "-t", target, "--json").json)
    values = pl.DataFrame(run("gains", PENGUINS, "-t", target, "--feature", "sex", "--json").json)
    assert values["value"].to_list() == ["female", "male", None]
    assert values["share"].dot(values["gain"]) == pytest.approx(
        ranked.filter(feature="sex")["gain"][0]
    )
    for feature in ("sex", "year"):
        assert "█" in run("gains", PENGUINS, "-t", target, "--feature", feature).out


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["--feature", "yaer"], "Did you mean 'year'"),
        (["--feature", "species"], "is the target"),
        (["--positive", "Gentoo"], "--feature"),
        (["--feature", "year", "--positive", "gento"], "Did you mean 'Gentoo'"),
        (["--feature", "sex", "-o", "sex.png"], "Only a curve"),
    ],
)
def test_gains_rejects_invalid_options(arguments, expected_text):
    result = run("gains", PENGUINS, "-t", "species", *arguments)
    assert result.code == 1
    assert expected_text in result.err


def test_rules_command_prints_and_writes(saved, tmp_path):
    model, _, model_path, _ = saved
    rules, out = model.rules(), run("rules", model_path).out
    assert all(f"Leaf {leaf}: {rule}\n" in out for leaf, rule in rules["leaf", "rule"].rows())
    assert run("rules", model_path, "--json").json == rules.to_dicts()
    run("rules", model_path, "-o", tmp_path / "rules.csv")
    assert read_output(tmp_path / "rules.csv", "rule").equals(rules["rule"])
    assert "destroy the model" in run("rules", model_path, "-o", model_path).err


def test_explain_command_covers_every_row(saved, tmp_path, monkeypatch):
    model, X, *files = saved
    monkeypatch.setattr(explaining, "BATCH_ROWS", 50)
    expected = model.explain(X).with_columns(pl.col("row") + 1)
    assert run("explain", *files, "--json").json == expected.to_dicts()
    run("explain", *files, "-o", tmp_path / "reasons.csv")
    assert read_output(tmp_path / "reasons.csv", "reason").equals(expected["reason"])
    out = run("explain", *files, "--row", 77, "--row", 3, "--shap").out
    assert [line.split(":")[0] for line in out.splitlines() if line[:1] == "R"] == [
        "Row 3",
        "Row 77",
    ]
    assert "\n  ".join(expected["tests"][76]) in out
    assert "no row 121" in run("explain", *files, "--row", 121).err


def test_explain_command_shap_values_sum_to_prediction(saved):
    frame = pl.DataFrame(run("explain", *saved[2:], "--shap", "--json").json)
    total = frame.select("expected_value", "^shap_.*$").sum_horizontal()
    prediction = frame["probability" if "probability" in frame else "prediction"]
    assert total.to_list() == pytest.approx(prediction.to_list())


def test_explain_command_with_single_leaf(tmp_path):
    gt.ID3Classifier(max_depth=0).fit(*load_bundled("weather")).save(tmp_path / "leaf.json")
    reasons = run("explain", tmp_path / "leaf.json", WEATHER, "--shap", "--json").json
    assert [item["reason"] for item in reasons] == ["all rows"] * 14
