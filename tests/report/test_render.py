"""What the report's file says and holds, and the two commands. These need no browser."""

import base64
import gzip
import re

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import KFold

import gaintree as gt
from gaintree.errors import DataError, SettingError
from tests.cli.running import run
from tests.tables import get_bundled_path, load_bundled, load_public


@pytest.fixture
def write_page(tmp_path):
    def write(model, X, y, **options):
        model.report(X, y, tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def parse_scores(page):
    """Each score's title, without its count of rows, and its headline figure."""
    return re.findall(r'<h3>([^<(]+) \([^<]*</h3>\s*<div>\s*<p class="figure"><b>([^<]+)', page)


def list_titles(page):
    return [title for title, _ in parse_scores(page)]


def decompress_data(page):
    return gzip.decompress(base64.b64decode(re.search(r'/gzip">([^<]+)', page)[1])).decode()


def test_report_labels_basis_of_each_score(write_page):
    X, y = load_bundled("penguins")
    train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    model = gt.TreeClassifier(max_depth=2, prune="none").fit(*train)
    training, held_out = (f"{model.score(*rows):.1%}" for rows in (train, test))
    assert parse_scores(write_page(model, *train, cv=0)) == [("Training score", training)]
    assert parse_scores(write_page(model, *train, cv=0, test=test))[0] == (
        "Hold-out score",
        held_out,
    )
    assert list_titles(write_page(model, *train)) == ["Cross-validated score", "Training score"]
    with pytest.warns(gt.GaintreeWarning, match="include training rows"):
        assert list_titles(write_page(model, *train, cv=0, test=train)) == ["Training score"]
    for others, title in [
        (test, "Score on other rows"),
        ((X, y), "Score on training and other rows"),
        ((train[0][:100], train[1][:100]), "Training score"),
    ]:
        page = write_page(model, *others)
        assert list_titles(page) == [title]
        assert "not those that the learner compared" in decompress_data(page)


def test_report_skips_misleading_cross_validation(write_page):
    X, y = load_bundled("penguins")
    ordered = gt.TreeClassifier(cv=KFold(3), max_depth=2).fit(X, y)
    weights = np.arange(len(y)) % 3 + 1
    weighted = gt.TreeClassifier(prune="none", max_depth=2).fit(X, y, weights)
    assert (
        list_titles(write_page(ordered, X, y))
        == list_titles(write_page(weighted, X, y))
        == ["Training score"]
    )
    assert "Cross-validated score" in list_titles(write_page(weighted, X, y, sample_weight=weights))


def test_report_error_preserves_existing_file(penguins, tmp_path):
    model, X, y = penguins
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(DataError, match="rows that the tree learned from"):
        model.report(X[:50], y[:50], path, cv=5)
    with pytest.raises(SettingError, match="2 or more folds"):
        model.report(X, y, path, cv=1)
    with pytest.raises(SettingError, match="X_test, y_test"):
        model.report(X, y, path, test=X)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.filterwarnings("ignore::gaintree.errors.GaintreeWarning")
def test_report_contains_no_rows(write_page):
    X, y = load_bundled("penguins")
    salaries = np.random.default_rng(0).integers(10**8, 10**9, len(y)) * 1000 + 123
    X = X.with_columns(
        name=pl.Series([f"secret{i}" for i in range(len(y))]), salary=pl.Series(salaries)
    )
    page = write_page(gt.C45Classifier().fit(X, y), X, y, cv=0)
    everything = page + decompress_data(page)
    assert '"name":"name"' in everything  # it did compete
    assert "secret" not in everything
    assert sum(str(salary) in everything for salary in salaries) < len(y) / 10  # as thresholds


def test_report_of_adult_is_under_three_megabytes(write_page):
    X, y = load_public("adult")
    assert len(write_page(gt.TreeClassifier().fit(X, y), X, y).encode()) < 3e6


@pytest.fixture
def saved(penguins, tmp_path):
    penguins[0].save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_report_command_matches_method(saved, penguins, write_page, tmp_path):
    path = tmp_path / "page.html"
    result = run(
        "report", saved, get_bundled_path("penguins"), "-o", path, "--cv", 0, "--title", "Ice"
    )
    assert (result.code, result.out) == (0, "")
    assert path.read_text(encoding="utf-8") == write_page(*penguins, cv=0, title="Ice")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--max-leaves", 3], "flipper_length_mm?"),
        (["--kind", "importances"], "What the tree uses"),
        (["--kind", "pruning"], "chosen size"),
        (["DATA", "--kind", "regions", "--feature", "sex", "--feature", "Island"], "Torgersen"),
        (["DATA", "--kind", "gain", "--feature", "bill_length_mm", "--node", 1], "43.35"),
    ],
)
def test_plot_command_draws_every_kind(saved, tmp_path, options, expected):
    options = [get_bundled_path("penguins") if item == "DATA" else item for item in options]
    result = run("plot", saved, *options, "-o", tmp_path / "picture.svg")
    assert result.code == 0, result.err
    assert expected in (tmp_path / "picture.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--kind", "regions"], "needs rows"),
        (["--feature", "sex"], "--kind regions or gain"),
        ([get_bundled_path("penguins"), "--kind", "gain"], "one --feature"),
        ([get_bundled_path("penguins"), "--kind", "gain", "--feature", "island"], "island"),
    ],
)
def test_plot_and_report_commands_reject_invalid_options(saved, tmp_path, options, advice):
    result = run("plot", saved, *options, "-o", tmp_path / "picture.png")
    assert result.code == 1
    assert advice in result.err
    assert not (tmp_path / "picture.png").exists()
