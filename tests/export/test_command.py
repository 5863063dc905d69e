"""`gaintree export`, and that its check can fail."""

import sys
from types import SimpleNamespace

import polars as pl
import pytest

import gaintree as gt
from gaintree.export import EXPORTERS, Exporter, python
from gaintree.export.check import ExportResult, find_differing_rows
from tests.cli.running import run
from tests.export.cases import fit_tree
from tests.tables import get_bundled_path, load_bundled

PENGUINS = get_bundled_path("penguins")


@pytest.fixture(scope="module")
def fitted():
    return gt.TreeClassifier(prune="none").fit(*load_bundled("penguins"))


@pytest.fixture
def model(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_export_prints_same_text_as_methods(fitted, model):
    sql = run("export", model, "--format", "sql", "--dialect", "mysql", "--table", "zoo.birds")
    assert sql.out == fitted.to_sql("zoo.birds", "mysql") + "\n"
    assert run("export", model, "--format", "python").out == fitted.to_python()
    assert run("export", model, "--format", "dot", "--json").json["export"] == fitted.to_dot()


@pytest.mark.parametrize(
    "arguments", [["tree.sql"], ["tree.sql", "--dialect", "sqlite"], ["tree.py"], ["tree.onnx"]]
)
def test_check_runs_export(model, arguments):
    if arguments == ["tree.onnx"]:
        pytest.importorskip("onnxruntime")
    output = model.with_name(arguments[0])
    result = run("export", model, "--check", PENGUINS, "-o", output, *arguments[1:])
    assert (result.code, result.out) == (0, "0 of 344 rows differ from the model's answers.\n")
    assert output.stat().st_size


def test_onnx_export_needs_onnxruntime_only_for_check(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    output = model.with_name("tree.onnx")
    result = run("export", model, "--check", PENGUINS, "-o", output)
    assert (result.code, output.exists()) == (1, False)
    assert "onnxruntime" in result.err
    assert run("export", model, "-o", output).code == 0


def test_exporter_needs_only_module_and_registry_entry(model, monkeypatch):
    module = SimpleNamespace(export_bytes=python.export_bytes, make_runner=python.make_runner)
    monkeypatch.setitem(sys.modules, "toy_exporter", module)
    monkeypatch.setitem(EXPORTERS, "toy", Exporter("toy_exporter", (".toy",)))
    result = run("export", model, "--check", PENGUINS, "-o", model.with_name("tree.toy"), "--json")
    assert (result.json["format"], result.json["rows_differing"]) == ("toy", 0)


def test_check_summary_goes_to_stderr_when_export_is_printed(fitted, model):
    result = run("export", model, "--format", "python", "--check", PENGUINS)
    assert result.out == fitted.to_python()
    assert "0 of 344" in result.err


def test_failed_check_counts_rows_and_writes_nothing(fitted, model, monkeypatch):
    wrong = fitted.to_python().replace("('Gentoo', [", "('Adelie', [")
    monkeypatch.setattr(python, "to_python", lambda tree: wrong)
    output = model.with_name("tree.py")
    result = run("export", model, "-o", output, "--check", PENGUINS)
    n_gentoo = (fitted.predict(load_bundled("penguins")[0]) == "Gentoo").sum()
    assert result.code == 1
    assert f"{n_gentoo} of 344 rows differ" in result.err
    assert not output.exists()


def test_find_differing_rows_compares_every_output():
    X = pl.DataFrame({"x": [1] * 5})
    records = [("a", 1, 1, 0), ("b", 1, 1, 0), ("a", 2, 1, 0), ("a", 1, 1, 1e-8), ("a", 1, None, 0)]
    tree = fit_tree({"x": [1, 2]}, ["a", "b"])
    assert find_differing_rows(tree, X, ExportResult.from_records(records, tree)).tolist() == [
        1,
        2,
        3,
        4,
    ]


def test_export_escapes_control_characters_in_terminal(tmp_path):
    gt.TreeClassifier(prune="none").fit({"\x1b[2J": [1, 2]}, [0, 1]).save(tmp_path / "m.json")
    assert "\x1b" in run("export", tmp_path / "m.json", "--format", "sql").out
    assert "\x1b" not in run("export", tmp_path / "m.json", "--format", "sql", terminal=True).out


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "--format"),
        (["--format", "onnx"], "-o model.onnx"),
        (["--format", "python", "--dialect", "sqlite"], "--format sql"),
        (["--format", "dot", "--check", PENGUINS], "nothing to run"),
        (["--format", "sql", "--dialect", "postgres", "--check", PENGUINS], "needs a server"),
        (["--format", "sql", "--check", get_bundled_path("weather")], "island"),
    ],
)
def test_export_rejects_invalid_options(model, arguments, reason):
    result = run("export", model, *arguments)
    assert (result.code, result.out) == (1, "")
    assert reason in result.err


def test_export_does_not_overwrite_model(model):
    assert "destroy the model" in run("export", model, "--format", "sql", "-o", model).err
