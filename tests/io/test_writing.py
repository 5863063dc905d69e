import csv
import io
from datetime import date
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

import gaintree as gt
from gaintree.io import open_writer
from tests.tables import make_random_table

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet", ".jsonl"]
FORMULAS = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " =1", "{=1}", "<r>&</r>"]


def write_frames(path, *frames):
    with open_writer(path) as writer:
        for frame in frames:
            writer.write(frame)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_written_table_round_trips(tmp_path, suffix):
    table = make_random_table(0)[0].drop("single", "moment")
    assert gt.read_table(write_frames(tmp_path / f"t{suffix}", table[:50], table[50:])).equals(
        table
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_failed_write_preserves_existing_file(tmp_path, suffix):
    def write_and_interrupt(path):
        with open_writer(path) as writer:
            writer.write(pl.DataFrame({"a": [1]}))
            raise KeyboardInterrupt

    path = tmp_path / f"t{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_csv_escapes_formulas_but_not_numbers(capsys):
    numbers = ["-5", "+1.5e3", "-1.234,5", "-$5", "-5%", "-"]
    write_frames(None, pl.DataFrame({"=x": FORMULAS[:6] + numbers}).with_columns(n=-5))
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=x", "n"]
    assert rows == [[cell, "-5"] for cell in ["'" + formula for formula in FORMULAS[:6]] + numbers]


def test_excel_stores_formulas_as_text(tmp_path):
    frame = pl.DataFrame({"=x": FORMULAS}).with_columns(n=-5, d=date(2024, 3, 5), id=2**60 + 1)
    header, *rows = openpyxl.load_workbook(write_frames(tmp_path / "t.xlsx", frame)).active.rows
    assert header[0].data_type == "s"
    assert [row[0].value for row in rows] == FORMULAS
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"snds"}


def test_parquet_handles_glob_characters_in_temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "temp [1]").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp [1]"))
    frame = pl.DataFrame({"x": [1]})
    assert pl.read_parquet(write_frames(tmp_path / "t.parquet", frame)).equals(frame)


def test_parquet_promotes_column_for_later_float(tmp_path):
    path = write_frames(
        tmp_path / "t.parquet", pl.DataFrame({"x": [1]}), pl.DataFrame({"x": [2.75]})
    )
    assert pl.read_parquet(path)["x"].to_list() == [1, 2.75]


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("t.xls", [1], "End its name"),
        ("t.xlsx", range(2**20), "rows"),
        ("t.xlsx", ["a" * 40_000], "32,767"),
    ],
)
def test_writer_raises_on_unrepresentable_table(tmp_path, name, cells, message):
    with pytest.raises(gt.GaintreeError, match=message):
        write_frames(tmp_path / name, pl.DataFrame({"x": cells}))
    assert not list(tmp_path.iterdir())


def test_writer_accepts_column_named_star(tmp_path):
    frame = pl.DataFrame({"*": ["a"], "b": [1]})
    with open_writer(tmp_path / "t.parquet") as writer:
        writer.write(frame)
    assert pl.read_parquet(tmp_path / "t.parquet").equals(frame)


def test_excel_does_not_round_decimals(tmp_path):
    frame = pl.DataFrame({"x": [Decimal("12345678901234567.89"), Decimal("0.10")]})
    sheet = openpyxl.load_workbook(write_frames(tmp_path / "t.xlsx", frame)).active
    assert [cell.value for cell in sheet["A"]] == ["x", "12345678901234567.89", 0.1]


def test_escaped_csv_round_trips(tmp_path):
    frame = pl.DataFrame(
        {"=x": ["+", "-", "'+", "''=A1", "=A1", "@a", "it's", "-a"], "n": range(8)}
    )
    assert gt.read_table(write_frames(tmp_path / "t.csv", frame)).equals(frame)
