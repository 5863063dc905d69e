"""No command writes over what it reads."""

import shutil

import pytest

from tests.cli.running import run
from tests.io.utils import save_rows


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit d.csv -t status -o d.csv", "destroy the data"),
        ("fit d.csv -t status --test e.csv --handout e.csv", "destroy the test rows"),
        ("fit d.csv -t status -o new --handout new", "name the same file"),
        ("fit d.csv -t status -o -", "cannot go to stdout"),
        ("gains d.csv -t status -o d.csv", "destroy the data"),
        ("explain m.json d.csv -o ./d.csv", "destroy the data"),
        ("rules m.json -o m.json", "destroy the model"),
        ("report m.json d.csv -o d.csv", "destroy the data"),
        ("report m.json d.csv -o r.pdf", "web page"),
        ("plot m.json -o no/t.svg", "a directory that exists"),
        ("export m.json -f python --check d.csv -o d.csv", "destroy the rows to check"),
        ("predict m.json w.xlsx -o w.xlsx", "destroy the data"),
        ("predict m.json d.csv -o d.csv", "destroy the data"),
        ("fit d.csv -t status -o e.csv", "such as e.json"),
        ("fit d.csv -t status -o e.csv.gz", "such as e.json"),
        ("fit d.csv -t status -o e.NDJSON", "such as e.json"),
        ("export m.json -f python -o e.csv", "such as e.py"),
        ("predict d.csv m.json", "not a gaintree model"),
    ],
)
def test_commands_reject_invalid_paths(
    command, message, credit_file, credit_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for source, name in [(credit_file, "d.csv"), (credit_file, "e.csv"), (credit_model, "m.json")]:
        shutil.copy(source, name)
    save_rows(tmp_path / "w.xlsx", [["late", "home"], [1, "own"]])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*command.split())
    assert (result.code, message in result.err) == (1, True), result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
