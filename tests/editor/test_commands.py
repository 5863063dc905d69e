"""`fit --first-split`, `refit`, and what `edit` decides before it serves."""

from unittest import mock

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.model.edits import Edit
from gaintree.model.write import write_model
from tests.cli.running import run
from tests.tables import get_bundled_path, load_bundled

PENGUINS = get_bundled_path("penguins")


@pytest.fixture
def fitted(tmp_path):
    assert run("fit", PENGUINS, "-t", "species", "--cv", 0, "-o", tmp_path / "old.json").code == 0
    return tmp_path / "old.json"


@pytest.mark.parametrize(
    ("split", "shown"),
    [
        ("Body_mass_g=4000", "body_mass_g < 4000 (by hand)"),
        ("island=Dream,Biscoe", "island in {Biscoe, Dream} (by hand)"),
        ("sex", "(by hand)"),
    ],
)
def test_fit_first_split_forces_root(split, shown):
    result = run("fit", PENGUINS, "-t", "species", "--first-split", split, "--cv", 0)
    assert shown in result.out.splitlines()[1].replace(" or missing", "")
    assert result.out.count("leaf") > 3


def test_fit_first_split_applies_to_folds():
    options = "fit", PENGUINS, "-t", "species", "--max-depth", 1, "--json"
    free, forced = (
        run(*options, *more).json["verdict"]["metrics"]["accuracy"]["tree"]
        for more in ([], ["--first-split", "year"])
    )
    assert forced < 0.5 < 0.75 < free


def test_refit_command_recounts_new_rows(fitted, tmp_path):
    X, y = load_bundled("penguins")
    X.with_columns(y)[::3].write_csv(tmp_path / "new.csv")
    assert run("refit", fitted, tmp_path / "new.csv", "-o", tmp_path / "new.json").code == 0
    old, new = gt.load(fitted), gt.load(tmp_path / "new.json")
    assert np.array_equal(new.apply(X), old.apply(X))
    assert new.to_text() == old.refit(X[::3], y[::3]).to_text()
    assert new.tree_.n_rows[0] == len(X[::3])


def open_cli_session(*arguments):
    """The server that `edit` would run."""
    with mock.patch("gaintree.cli.commands.edit._run_server") as serve:
        result = run("edit", *arguments)
    assert result.code == 0, result.err
    return serve.call_args.args[0]


def run_script(server):
    names = {}
    exec(server.script(), names)
    return names["model"]


def test_edit_command_refits_model_only_for_holdout(fitted, tmp_path):
    options = PENGUINS, "--model", fitted, "-o", tmp_path / "new.json"
    assert (
        run_script(open_cli_session(*options, "--holdout", 0)).to_text()
        == gt.load(fitted).to_text()
    )
    server = open_cli_session(*options)
    assert server.session.held_out.n_rows == 86
    assert np.array_equal(run_script(server).tree_.rows, server.session.tree.rows)


@pytest.mark.parametrize(
    "start",
    [
        [
            "-t",
            "species",
            "--min-samples-leaf",
            ".010",
            "--cost",
            "Gentoo:Adelie=4",
            "--round",
            "body_mass_g=500",
        ],
        ["-m", "old.json"],
    ],
    ids=["root", "model"],
)
def test_edit_command_resumes_with_undo_history(fitted, monkeypatch, start):
    monkeypatch.chdir(fitted.parent)
    X, y = load_bundled("penguins")
    X.with_columns(y)[::2].write_csv("other.csv")
    first = open_cli_session("other.csv", *start, "-o", "new.json")
    first.session.apply(Edit("split", column="year"))
    write_model(first.session.to_model(), "new.json")
    second = open_cli_session("other.csv", *start, "-o", "new.json")
    assert second.script() == first.script()
    assert run_script(second).to_text() == gt.load("new.json").to_text()
    second.session.undo()
    assert not second.session.tree.edited_nodes


def test_edit_script_preserves_column_roles(tmp_path):
    X, y = load_bundled("penguins")
    rows = X.with_columns(y, w=pl.int_range(pl.len()) % 3, nest=pl.int_range(pl.len()) // 4)
    rows.write_csv(tmp_path / "rows.csv", separator="|")
    roles = "--weight", "w", "--group", "nest", "--ordered", "island=Dream,Biscoe,Torgersen"
    more = "--separator", "|", "--class-weight", "Gentoo=2", "--categorical", "year"
    server = open_cli_session(
        tmp_path / "rows.csv", "-t", "species", *roles, *more, "-o", tmp_path / "m.json"
    )
    server.session.apply(Edit("grow"))
    assert np.array_equal(run_script(server).tree_.weights, server.session.tree.weights)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["-o", "new.json"], "--target"),
        (["-t", "species", "-o", PENGUINS], "would destroy the data"),
        (["-m", "old.json", "-o", "old.json"], "would destroy the model"),
        (["-m", "old.json", "-o", "new.json", "--max-depth", 2], "another max_depth"),
        (["-t", "species", "-o", "new.json", "--holdout", 25], "holdout must be"),
    ],
)
def test_edit_command_rejects_invalid_options(fitted, monkeypatch, options, advice):
    monkeypatch.chdir(fitted.parent)
    result = run("edit", PENGUINS, *options, "--no-browser")
    assert result.code == 1
    assert advice in result.err


def test_evaluate_detects_editing_rows(tmp_path):
    table, path = gt.read_table(PENGUINS), tmp_path / "edited.json"
    gt.TreeClassifier().edit(table.drop("species"), table["species"]).grow(0).to_model().save(path)
    assert run("evaluate", path, PENGUINS, "--json").json["basis"] == "mixed"


def test_edit_command_uses_percent_notation(tmp_path):
    path = tmp_path / "debts.csv"
    path.write_text("debt,late\n" + "".join(f"{n / 10}%,{n > 70}\n" for n in range(0, 200, 2)))
    fit = "fit", path, "-t", "late", "--cv", 0
    assert "debt < 7.1% " in run(*fit).out
    assert "debt < 12.3% (by hand)" in run(*fit, "--first-split", "debt=12.3%").out
    assert "debt < 7% " in run(*fit, "--round", "debt=3.5%").out
    assert "write its step as 5%" in run(*fit, "--round", "debt=5").err
