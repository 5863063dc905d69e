import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.cli.running import run
from tests.tables import get_bundled_path, load_bundled

PREDICTION_COLUMNS = ["prediction", "leaf", "probability_bad", "probability_good"]


def parse_printed_csv(result):
    assert result.code == 0, result.err
    return pl.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_predict_appends_columns_to_input(suffix, credit, credit_file, credit_model, tmp_path):
    output = tmp_path / f"out.{suffix}"
    assert run("predict", credit_model, credit_file, "-o", output).out == ""
    result, model = gt.read_table(output), gt.load(credit_model)
    assert result.columns == credit.columns + PREDICTION_COLUMNS
    assert result[credit.columns].equals(credit)
    assert result["prediction"].to_list() == model.predict(credit).tolist()
    assert result["leaf"].to_list() == model.apply(credit).tolist()
    np.testing.assert_allclose(
        result[PREDICTION_COLUMNS[2:]].to_numpy(), model.predict_proba(credit)
    )


def test_predict_blended_rows_match_estimator(tmp_path):
    X, y = load_bundled("penguins")
    model = gt.C45Classifier().fit(X, y)
    model.save(tmp_path / "m.json")
    result = parse_printed_csv(run("predict", tmp_path / "m.json", get_bundled_path("penguins")))
    assert result["prediction"].to_list() == model.predict(X).tolist()
    np.testing.assert_allclose(result[:, -3:].to_numpy(), model.predict_proba(X))


def test_predict_regression_on_unnamed_columns(saved, tmp_path):
    X = np.array([[0.5, 1], [0.5, 2], [0.5, 3]])
    gt.TreeRegressor(prune="none").fit(X, [1.5, 2.5, 4]).save(tmp_path / "m.json")
    result = parse_printed_csv(
        run("predict", tmp_path / "m.json", saved({"a": X[:, 0], "b": X[:, 1]}))
    )
    assert result.columns == ["a", "b", "prediction", "leaf"]
    assert result["prediction"].to_list() == [1.5, 2.5, 4]


def test_predict_requires_only_tested_columns(credit_model):
    result = run("predict", credit_model, "-", stdin=b"zip,home,late,income\n02134,rent,3.0,1\n")
    assert result.out.splitlines()[1].startswith("02134,rent,3.0,1,bad,")
    labelled = b"home,late,status\nrent,3,bad\nown,0,good\n"
    verdict = run("evaluate", credit_model, "-", "--json", stdin=labelled).json
    assert verdict["metrics"]["accuracy"]["tree"] == 1


def test_predict_uses_training_notation_for_one_row(tmp_path):
    days = [f"{day:02}/{month:02}/2024;{month}" for month in (3, 4) for day in (1, 4, 20)]
    text, model = "\n".join(["day;month", *days]).encode(), tmp_path / "m.json"
    assert run("fit", "-", "-t", "month", "--prune", "none", "-o", model, stdin=text).code == 0
    assert (
        parse_printed_csv(run("predict", model, "-", stdin=b"day\n03/04/2024\n"))["prediction"][0]
        == 4
    )


def test_predict_counts_unseen_categories(credit_model, saved, tmp_path):
    path = saved({"late": [0, 3, 3, 3], "home": ["boat", "tent", "own", None]})
    result = run("predict", credit_model, path, "-o", tmp_path / "out.csv", "--json")
    assert result.json["rows"] == 4
    assert result.json["rows_with_unseen_category"] == 2
    assert result.json["rows_tested_on_unseen_category"] == 1
    assert "2 rows had an unseen category" in result.err
    assert "'boat', 'tent'" in result.err


def test_predict_json_and_empty_file(credit, credit_file, credit_model, saved):
    records = run("predict", credit_model, credit_file, "--json").json
    assert pl.DataFrame(records).equals(
        parse_printed_csv(run("predict", credit_model, credit_file))
    )
    assert run("predict", credit_model, saved(credit[:0]), "--json").json == []
    assert (
        parse_printed_csv(run("predict", credit_model, saved(credit[:0]))).columns
        == credit.columns + PREDICTION_COLUMNS
    )


def test_predict_with_single_leaf(credit_file, tmp_path):
    run("fit", credit_file, "-t", "status", "--max-depth", 0, "--cv", 0, "-o", tmp_path / "m.json")
    result = parse_printed_csv(run("predict", tmp_path / "m.json", credit_file))
    assert result["prediction"].to_list() == ["good"] * 500
    assert "does not beat" in run("evaluate", tmp_path / "m.json", credit_file).out


def test_predict_renames_conflicting_output_column(credit, credit_model, saved):
    result = run("predict", credit_model, saved(credit.with_columns(leaf=pl.lit("oak"))))
    assert set(parse_printed_csv(result)["leaf"]) == {"oak"}
    assert "leaf_2" in parse_printed_csv(result).columns
    assert "leaf_2" in result.err


def test_predict_escapes_formula_in_class_label(saved, tmp_path):
    gt.TreeClassifier(prune="none").fit({"x": [0, 1]}, ["=1+1", "b"]).save(tmp_path / "m.json")
    run("predict", tmp_path / "m.json", saved({"x": [0]}), "-o", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["prediction"][0] == "'=1+1"


@pytest.mark.parametrize(
    ("columns", "expected_text"),
    [({"home": ["own"]}, "'late'"), ({"home": ["own", "own"], "late": ["1", "often"]}, "'often'")],
)
def test_predict_error_preserves_existing_output(
    columns, expected_text, credit_model, saved, tmp_path
):
    output = tmp_path / "out.csv"
    output.write_text("yesterday's")
    result = run("predict", credit_model, saved(columns), "-o", output)
    assert (result.code, output.read_text()) == (1, "yesterday's")
    assert expected_text in result.err
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "out.csv"}


def test_predict_reports_invalid_model_path(credit_file, credit_model):
    for arguments in [(credit_file, credit_model), ("absent.json", credit_file)]:
        result = run("predict", *arguments)
        assert result.code == 1
        assert result.err.startswith("Error: ")
        assert str(arguments[0]) in result.err
    assert run("predict", credit_model, credit_file, "-o", credit_model).code == 1


def test_predict_exits_silently_on_closed_pipe(credit, credit_model, saved):
    path = saved(pl.concat([credit] * 40))
    command = [sys.executable, "-m", "gaintree", "predict", credit_model, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"customer,")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_predict_uses_saved_missing_markers(saved, tmp_path):
    data = saved({"x": [1, 2, 3, 8, 9, -999] * 5, "y": list("aaabbb") * 5})
    model = tmp_path / "model.json"
    run("fit", data, "-t", "y", "--missing-value", -999, "--cv", 0, "-o", model)
    rows = run("predict", model, saved({"x": [-999, -998]}, "new.csv"), "--json").json
    assert [row["prediction"] for row in rows] == ["b", "a"]
    assert "marked missing values with '-999'" in run("export", model, "--format", "python").err


def test_evaluate_accepts_renamed_target(credit, credit_file, credit_model, saved):
    renamed = saved(credit.rename({"status": "outcome"}))
    expected = run("evaluate", credit_model, credit_file, "--json").json
    assert run("evaluate", credit_model, renamed, "--target", "Outcome", "--json").json == expected


@pytest.mark.parametrize("options", ["--prune reduced_error", "-a c45 --missing branch"])
def test_evaluate_detects_training_rows(options, tmp_path):
    data, model = get_bundled_path("penguins"), tmp_path / "model.json"
    run("fit", data, "-t", "species", *options.split(), "--cv", 0, "-o", model)
    assert run("evaluate", model, data, "--json").json["basis"] == "training"


def test_predict_json_passes_bytes_through(credit, credit_model, tmp_path):
    credit.head(1).with_columns(blob=b"\xff").write_parquet(tmp_path / "rows.parquet")
    (row,) = run("predict", credit_model, tmp_path / "rows.parquet", "--json").json
    assert row["blob"] == r"b'\xff'"


@pytest.mark.parametrize("option", ["--target", "--weight"])
def test_evaluate_rejects_feature_as_role_column(option, credit_file, credit_model):
    assert "predicts from" in run("evaluate", credit_model, credit_file, option, "late").err


@pytest.mark.parametrize(
    ("trained", "input_data", "warns"),
    [
        ("{}%", "7", True),
        ("{}%", "0.07", False),
        ("{}%", "7%", False),
        ("{}", "7%", True),
        ("${}", "7 €", True),
        ("${}", "7", False),
        ("{}", "$7", False),
    ],
)
def test_predict_warns_of_different_unit(trained, input_data, warns, saved, tmp_path):
    rows = {"x": [trained.format(x) for x in [2, 3, 8, 9] * 5], "y": list("aabb") * 5}
    assert run("fit", saved(rows), "-t", "y", "-o", tmp_path / "m.json").code == 0
    result = run("predict", tmp_path / "m.json", saved({"x": [input_data]}, "new.csv"))
    assert (result.code, "write them as in training" in result.err) == (0, warns)


def test_predict_keeps_code_columns_as_text(credit_model, credit, saved, tmp_path):
    codes = {"phone": ["+4930123456", "+4930654321"], "part": ["12E3", "7"], "v": ["1.1", "1.10"]}
    rows = credit.head(2).hstack(pl.DataFrame(codes))
    rows.with_columns(stored=pl.lit("1.50")).write_parquet(tmp_path / "in.parquet")
    for source in (saved(rows), tmp_path / "in.parquet"):
        assert run("predict", credit_model, source, "-o", tmp_path / "out.parquet").code == 0
        written = pl.read_parquet(tmp_path / "out.parquet")
        assert written[list(codes)].to_dict(as_series=False) == codes
    assert written["stored"].to_list() == ["1.50", "1.50"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
def test_predict_reports_unformattable_date(suffix, credit_model, credit, tmp_path):
    never = pl.lit(2**31 - 1).cast(pl.Date)
    credit.with_columns(until=never).write_parquet(tmp_path / "in.parquet")
    result = run("predict", credit_model, tmp_path / "in.parquet", "-o", tmp_path / f"out.{suffix}")
    assert (result.code, "'until' has a date outside" in result.err) == (1, True)


def test_evaluate_warns_of_unseen_labels(credit_model, credit, saved):
    shouted = credit.with_columns(pl.col("status").replace("bad", "BAD"))
    assert "count as wrong: 'BAD'" in run("evaluate", credit_model, saved(shouted)).err


@pytest.mark.parametrize("fitted_by", ["command", "python"])
@pytest.mark.parametrize(
    ("low", "high", "written"),
    [
        (["30000", "42000"], ["80000", "95000"], ["35.000", "85.000"]),
        (["1950-01-13", "1955-02-14"], ["1990-09-15", "1995-10-16"], ["13/01/50", "16/10/95"]),
        (["North", "East", "West"], ["South"], ["NORTH", "south"]),
        (["10001", "60601"], ["02134"], ["10001", "2134"]),
    ],
    ids=["thousands", "short years", "case", "a lost zero"],
)
def test_predict_parses_values_as_in_training(fitted_by, low, high, written, saved, tmp_path):
    labels = ["low"] * len(low) + ["high"] * len(high)
    data, model = saved({"x": (low + high) * 15, "y": labels * 15}), tmp_path / "m.json"
    if fitted_by == "command":
        assert run("fit", data, "-t", "y", "--cv", 0, "-o", model).code == 0
    else:
        table = gt.read_table(data)
        gt.TreeClassifier().fit(table.drop("y"), table["y"]).save(model)
    result = run("predict", model, saved({"x": written}, "new.csv"))
    assert parse_printed_csv(result)["prediction"].to_list() == ["low", "high"]
    assert "unseen" not in result.err


def test_predict_warns_of_blank_tested_column(credit, credit_model, saved):
    result = run("predict", credit_model, saved(credit.with_columns(late=None)))
    assert "The tree tests 'late', but every value there is missing" in result.err


def test_numeric_option_reads_codes_as_numbers(saved):
    data = saved({"x": ["001", "002", "010", "020"] * 9, "y": list("aabb") * 9})
    assert "x >= 6" in run("fit", data, "-t", "y", "--cv", 0, "--numeric", "x").out
