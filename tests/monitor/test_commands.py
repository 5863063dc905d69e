import polars as pl
import pytest

import gaintree as gt
from gaintree.io import read_batches
from tests.cli.running import run
from tests.monitor.three_leaves import fit_three_leaves, make_later_loans, make_loans


@pytest.fixture
def files(tmp_path):
    def save(model, X, y):
        model.save(tmp_path / "model.json")
        X.with_columns(y).write_csv(tmp_path / "rows.csv")
        return tmp_path / "model.json", tmp_path / "rows.csv"

    return save


def test_segments_and_drift_commands_match_methods(files):
    model, (X, y) = fit_three_leaves(), make_later_loans()
    paths = files(model, X, y)
    assert run("segments", *paths, "--json").json == model.segments(X, y).to_dicts()
    assert run("drift", *paths, "--json").json == model.drift(X).to_dicts()
    printed = " ".join(run("segments", *paths).out.split())
    assert "30 30.0% 20.0% 50.0% ▲ 33.2% to 66.8% 2.00 92.0%" in printed
    assert "1 of 3 segments is clearly" in printed
    assert "rate of good is 75.0%" in run("segments", *paths, "--positive", "GOOD").out
    assert "as the training rows did" in run("drift", *paths).out
    assert "high 20 20.0% 20.0% 0.000" in " ".join(run("drift", *paths, "--by-bin").out.split())


def test_drift_command_accumulates_batches(files, monkeypatch):
    monkeypatch.setattr("gaintree.io.source.BLOCK_CHARACTERS", 5000)
    model, (X, y) = fit_three_leaves(), make_loans(low=(3000, 0), high=(2000, 0), top=(1000, 0))
    paths = files(model, X, y)
    assert len(list(read_batches(paths[1], model.tree_.schema))) > 3
    assert run("drift", *paths, "--json").json == model.drift(X).to_dicts()


def test_segments_command_flags_training_rows(files):
    paths = files(fit_three_leaves(), *make_loans(low=(100, 5), mid=(60, 12), high=(40, 20)))
    assert "cannot test" in run("segments", *paths).out


@pytest.mark.parametrize("command", ["segments", "drift"])
def test_monitor_commands_escape_user_text(command, files, tmp_path):
    X, y = make_later_loans()
    X = X.rename({"band": "=1+1"})
    paths = files(gt.TreeClassifier(prune="none").fit(X, y), X, y)
    for name in ("out.csv", "out.xlsx"):
        assert run(command, *paths, "-o", tmp_path / name).code == 0
    column = "rule" if command == "segments" else "name"
    assert pl.read_csv(tmp_path / "out.csv")[column][1].startswith("'=1+1")
    assert gt.read_table(tmp_path / "out.xlsx")[column][1].startswith("=1+1")
    assert "would destroy the data" in run(command, *paths, "-o", paths[1]).err


def test_monitor_commands_with_single_leaf(files):
    paths = files(fit_three_leaves(max_depth=0), *make_later_loans())
    assert [row["lift"] for row in run("segments", *paths, "--json").json] == [1]
    assert "These 100 rows" in run("drift", *paths).out


@pytest.mark.parametrize("kind", ["lift", "roc", "calibration"])
def test_plot_command_requires_data_for_curves(kind, files, tmp_path):
    model, rows = files(fit_three_leaves(), *make_later_loans())
    options = "--kind", kind, "-o", tmp_path / "picture.svg"
    assert "needs rows" in run("plot", model, *options).err
    assert run("plot", model, rows, *options, "--positive", "good").code == 0
    assert "good" in (tmp_path / "picture.svg").read_text()


def test_drift_command_ignores_totals_row(tmp_path):
    data, model = tmp_path / "t.csv", tmp_path / "m.json"
    rows = "".join(f"shop {n % 4},{n % 10},{n % 10 > 4}\n" for n in range(60))
    data.write_text(f"shop,x,y\n{rows}Total,1770,\n")
    assert run("fit", data, "-t", "y", "--cv", 0, "-o", model).code == 0
    assert run("drift", model, data, "--json").json[1]["out_of_range"] == 0
