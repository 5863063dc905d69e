import inspect
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.cli.app import COMMANDS
from gaintree.cli.parameters import PARAMETER_BY_OPTION, LearnerOptions
from tests.cli.running import run
from tests.io.utils import save_sheets
from tests.tables import get_bundled_path, load_bundled

PENGUINS = ("fit", get_bundled_path("penguins"), "--target", "species")


def test_fit_prints_estimator_tree_with_notes_on_stderr():
    result = run(*PENGUINS)
    assert result.out.startswith(
        gt.TreeClassifier().fit(*load_bundled("penguins")).to_text() + "\n"
    )
    for expected_text in ["Cross-validated", "baseline", "AUC", "precision", "beats the baseline"]:
        assert expected_text in result.out
    for expected_text in [
        "344 rows",
        "categories: island",
        "numbers: bill_length_mm",
        "Classification",
    ]:
        assert expected_text in result.err
    assert "Warning" not in result.err
    assert "\x1b" not in result.out + result.err


def test_fit_excludes_identifiers_unless_kept(credit_file):
    def columns(*options):
        result = run("fit", credit_file, "-t", "STATUS", "--cv", 0, "--json", *options).json
        return {column["name"]: column["type"] for column in result["columns"]}

    assert "identifier: customer" in run("fit", credit_file, "-t", "status", "--cv", 0).err
    assert columns() == {"income": "float", "late": "integer", "home": "category"}
    assert "customer" in columns("--keep", "Customer")
    assert list(columns("--ignore", "income,home")) == ["late"]
    assert columns("--categorical", "late")["late"] == "category"


def test_fit_keeps_counter_if_only_feature(saved):
    result = run("fit", saved({"x": range(40), "y": ["a"] * 20 + ["b"] * 20}), "-t", "y")
    assert "x >= 19.5" in result.out
    assert "looks like an identifier" in result.err


def test_fit_warns_of_target_leakage(credit, saved):
    leaky = credit.with_columns(fee=(pl.col("status") == "bad") * pl.col("income"))
    assert "fee gives the target away" in run("fit", saved(leaky), "-t", "status", "--cv", 0).err


def test_fit_reports_no_signal(credit_file):
    result = run("fit", credit_file, "-t", "status", "--ignore", "late,home")
    assert "The tree does not" in result.out
    assert "against 0.500 for chance" in " ".join(result.out.split())


def test_fit_counts_unlabelled_rows(credit, saved):
    path = saved(credit.with_columns(credit["status"].clone().scatter([3, 9], None)))
    result = run("fit", path, "-t", "status", "--json")
    assert "2 rows without a label" in result.err
    assert result.json["rows"] == result.json["verdict"]["rows"] == 498


@pytest.mark.parametrize(
    ("y", "options", "task"),
    [
        (np.arange(60) % 3, [], "classification"),
        (np.arange(60) % 3, ["--task", "regression"], "regression"),
        (np.arange(60) % 3, ["--criterion", "squared_error"], "regression"),
        (np.arange(60) % 20, [], "regression"),
        (np.arange(60) % 20, ["--criterion", "gini"], "classification"),
        (np.arange(60) % 3 / 2, [], "regression"),
        (np.arange(60) % 3 / 2, ["--task", "classification"], "classification"),
    ],
)
def test_fit_infers_task(y, options, task, saved, tmp_path):
    path, model = saved({"x": y + 0.5, "y": y}), tmp_path / "model.json"
    result = run("fit", path, "-t", "y", "--prune", "none", "-o", model, "--json", *options).json
    assert result["task"] == task
    scores = run("evaluate", model, path, "--json").json["metrics"]
    assert scores["r2" if task == "regression" else "accuracy"]["tree"] == pytest.approx(1)


def test_fit_class_weight_keeps_counts_unweighted(credit, credit_file):
    n_bad = (credit["status"] == "bad").sum()
    result = run("fit", credit_file, "-t", "status", "--class-weight", "balanced", "--json").json
    assert result["nodes"][0]["class_rows"] == [n_bad, 500 - n_bad]
    assert result["nodes"][0]["probabilities"] == pytest.approx([0.5, 0.5])
    assert np.sum(result["verdict"]["confusion"], axis=1).tolist() == [n_bad, 500 - n_bad]
    assert result["verdict"]["metrics"]["accuracy"]["baseline"] == pytest.approx(1 - n_bad / 500)


@pytest.mark.parametrize(
    ("labels", "weights"),
    [([0, 1], "1=3"), ([False, True], "True=3"), (["<=50K", ">50K, net"], "<=50K=1, >50K, net=3")],
)
def test_fit_class_weight_by_name(labels, weights, saved):
    path = saved({"x": [0.5] * 4, "y": labels * 2})
    result = run("fit", path, "-t", "y", "--cv", 0, "--class-weight", weights, "--json").json
    assert result["nodes"][0]["probabilities"] == [0.25, 0.75]


def test_fit_weight_applies_to_tree_and_score(saved):
    path = saved({"x": [0.5] * 21, "n": [1, 9] * 10 + [0], "y": ["a", "b"] * 10 + ["a"]})
    result = run("fit", path, "-t", "y", "--weight", "N", "--json")
    assert [column["name"] for column in result.json["columns"]] == ["x"]
    assert result.json["verdict"]["metrics"]["accuracy"]["tree"] == pytest.approx(0.9)
    assert "1 row of weight 0" in result.err


def test_fit_test_score_matches_evaluate(credit, saved, tmp_path):
    train, test, model = saved(credit[:350]), saved(credit[350:], "test.csv"), tmp_path / "m.json"
    verdict = run("fit", train, "-t", "status", "--test", test, "-o", model, "--json").json[
        "verdict"
    ]
    assert (verdict["basis"], verdict["rows"]) == ("hold-out", 150)
    assert verdict == run("evaluate", model, test, "--json").json
    accuracy = gt.load(model).score(credit[350:], credit["status"][350:])
    assert verdict["metrics"]["accuracy"]["tree"] == pytest.approx(accuracy)
    assert "Training score" in run("evaluate", model, train).out


def test_fit_cv_sets_fold_count_or_skips_score():
    assert "baseline" not in run(*PENGUINS, "--cv", 0).out
    assert run(*PENGUINS, "--cv", 3, "--json").json["verdict"]["folds"] == 3


def test_fit_truncates_large_tree(saved, tmp_path):
    rng, model = np.random.default_rng(0), tmp_path / "model.json"
    path = saved({"x": rng.random(500), "y": rng.choice(["a", "b"], 500)})
    fit = ("fit", path, "-t", "y", "--prune", "none", "--cv", 0)
    short, full_output = run(*fit, "-o", model).out, gt.load(model).to_text() + "\n"
    assert short.count("\n") < 85 < full_output.count("\n")
    assert f"gaintree show {model} --all" in short
    assert run(*fit, "--all").out == run("show", model).out == full_output
    assert "Shortened" in run("show", model, terminal=True).out
    assert run("show", model, "--all", terminal=True).out == full_output
    assert run("show", model, "--max-depth", 1).out.count("─") == 2


def test_fit_show_work_and_handout(tmp_path):
    fit = ("fit", get_bundled_path("weather"), "-t", "play", "-a", "id3", "--cv", 0, "--show-work")
    assert "0.2467" in run(*fit, "--handout", tmp_path / "handout.md").out
    assert r"\log_2" in (tmp_path / "handout.md").read_text(encoding="utf-8")
    result = run(*fit, "--json").json
    assert [item["node"] for item in result["working"]] == [n["node"] for n in result["nodes"]]


def test_fit_has_option_for_every_parameter():
    estimators = [getattr(gt, name) for name in gt.__all__ if name.endswith(("ifier", "essor"))]
    names = {name for estimator in estimators for name in estimator().get_params()}
    options = set(inspect.signature(LearnerOptions).parameters)
    options = {PARAMETER_BY_OPTION.get(name, name) for name in options - {"algorithm"}}
    named_otherwise = {
        "cv",
        "categorical_features",
        "ordered_features",
        "keep_features",
        "ignore_features",
    }
    assert names - named_otherwise - {"teacher"} == options  # a teacher is a Python object


def test_fit_passes_options_to_learner(tmp_path):
    options = ["-a", "c45", "--no-subtree-raising", "--min-gap", 1e-5, "--missing", "branch"]
    assert run(*PENGUINS, "--cv", 0, "-o", tmp_path / "m.json", *options).code == 0
    expected = gt.C45Classifier(subtree_raising=False, min_gap=1e-5, missing="branch")
    assert gt.load(tmp_path / "m.json").get_params() == expected.get_params()


@pytest.mark.parametrize(("options", "minimum"), [("40", 40), ("0.3", 104), ("30%", 104)])
def test_fit_min_samples_leaf_count_or_fraction(options, minimum):
    nodes = run(*PENGUINS, "--min-samples-leaf", options, "--cv", 0, "--json").json["nodes"]
    assert minimum <= min(node["rows"] for node in nodes) < 2 * minimum


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["-t", "speceis"], "Did you mean 'species'"),
        (["--max-depth", "-1"], "--max-depth must be"),
        (["--min-samples-leaf", "many"], "--min-samples-leaf"),
        (["--min-gap", "1"], "--min-gap is for --algorithm c45"),
        (["-a", "c45", "--max-leaf-nodes", "4"], "not c45"),
        (["-t", "bill_length_mm", "-a", "id3"], "--task classification"),
        (["--task", "regression"], "Regression needs numbers"),
        (["--task", "classification", "--criterion", "squared_error"], "for regression"),
        (["--class-weight", "Adelei=2"], "Did you mean 'Adelie'"),
        (["--class-weight", "heavy"], "balanced"),
        (["--weight", "island"], "'island'"),
        (["--weight", "body_mass_g"], "missing in data row 4"),
        (["--memory-limit", "2GB"], "--cluster local"),
        (["--cv", "1"], "--cv"),
        (["--keep", "nothing"], "'nothing'"),
        (["--test", "absent.csv"], "absent.csv"),
        (["-o", "no/such/folder/model.json"], "folder"),
    ],
)
def test_fit_rejects_invalid_options(options, expected_text):
    result = run(*PENGUINS, *options)
    assert result.code != 0
    assert expected_text in result.err
    assert result.out == ""


def test_fit_rejects_file_without_features():
    assert "No column is left" in run("fit", "-", "-t", "y", stdin=b"y\na\nb\n").err


def test_fit_rejects_output_equal_to_input(saved):
    path = saved({"x": [1, 2], "y": ["a", "b"]})
    assert run("fit", path, "-t", "y", "-o", path).code == 1
    assert path.read_text().startswith("x,y")


@pytest.mark.parametrize("y", [["a"], ["a", "b"], ["a", "a", "a"], [1.5], [1.5, 1.5], [1.5, 2, 3]])
def test_fit_reads_tiny_tables_from_stdin(y):
    text = pl.DataFrame({"x": range(len(y)), "y": y}).write_csv()
    result = run("fit", "-", "-t", "y", stdin=text.encode())
    assert result.code == 0, result.err
    assert "nan" not in result.out
    assert "beats" not in result.out


def test_fit_escapes_control_characters(tmp_path):
    labels = ["\x1b]0;title\x07", "[red]b"] * 20
    pl.DataFrame({"\x1b[2Jx": labels, "y": labels}).write_parquet(tmp_path / "data.parquet")
    result = run("fit", tmp_path / "data.parquet", "-t", "y")
    assert "\x1b" not in result.out + result.err
    assert "[red]b" in result.out


def test_fit_avoids_unneeded_imports():
    command = [sys.executable, "-X", "importtime", "-m", "gaintree", *PENGUINS]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "polars" in loaded
    assert loaded.isdisjoint({"sklearn", "matplotlib", "pandas", "rich.console", "sqlglot", "dask"})


def test_help_lists_commands():
    listing = run("--help").out
    assert all(f" {name} " in listing for name in COMMANDS)
    assert run("--version").out == f"gaintree {gt.__version__}\n"
    assert "'fit'" in run("fti").err


def test_help_only_names_advanced_options():
    short, full_output = (run("fit", option).out for option in ("-h", "--help-all"))
    assert "--min-gap" in short
    assert ("J48" in short, "J48" in full_output, "<bool>" in short) == (False, True, False)


@pytest.mark.parametrize(("options", "meant"), [("sqrt", "sqrt"), ("2", 2), ("0.5", 0.5)])
def test_fit_max_features_keyword_count_or_fraction(options, meant, tmp_path):
    assert run(*PENGUINS, "--max-features", options, "--cv", 0, "-o", tmp_path / "m.json").code == 0
    assert gt.load(tmp_path / "m.json").max_features == meant


def test_fit_prints_basic_metrics_for_tiny_table():
    fit = "fit", get_bundled_path("weather"), "-t", "play"
    assert "log loss" not in run(*fit).out
    assert "log_loss" in run(*fit, "--json").json["verdict"]["metrics"]


def test_fit_reads_test_from_other_sheet_or_format(credit, saved, tmp_path):
    rows = [credit.columns, *credit.rows()]
    book = save_sheets(tmp_path / "w.xlsx", {"old": rows, "new": rows[:31]})
    fit = ("fit", book, "-t", "status", "--sheet", "old", "--json", "--test")
    assert run(*fit, book, "--test-sheet", "new").json["verdict"]["rows"] == 30
    assert run(*fit, saved(credit.head(20))).json["verdict"]["rows"] == 20


def test_fit_suggests_options(saved):
    assert "--algorithm id3" in run("fit", get_bundled_path("weather"), "-t", "play").err
    x = np.arange(300)
    rare = saved(pl.DataFrame({"x": x // 30, "y": np.where((x > 150) & (x % 3 == 0), "a b", "c")}))
    assert "--cost 'a b=5'" in run("fit", rare, "-t", "y", "--cv", 0).err
    assert "No leaf" not in run("fit", rare, "-t", "y", "--cv", 0, "--cost", "a b=5").err
