"""Reading under a model's schema."""

from dataclasses import replace
from datetime import date

import polars as pl
import pytest

import gaintree as gt
from gaintree.io import ReadOptions, read_batches, read_table_with_formats, read_with_schema
from gaintree.io.formats import parquet
from gaintree.schema import Column, Kind, Schema, Target
from tests.io.utils import save_column, save_rows

pytestmark = pytest.mark.filterwarnings("error::gaintree.GaintreeWarning")

NUMBER, DAY = Column("x", Kind.FLOAT), Column("x", Kind.DATE)
LABELS = Target("y", ("a", "b"), task="classification")


def make_category_column(*categories):
    return Column("x", Kind.CATEGORY, categories=categories)


def make_schema(*columns, target=LABELS):
    return Schema(columns, target)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (make_category_column("02134", "10001"), ["10001"], ["10001"]),
        (make_category_column("1.50", "x"), ["1.50"], ["1.50"]),
        (make_category_column("EU", "NA"), ["NA"], ["NA"]),
        (make_category_column(" a", "?"), ["a", "?", " a", " c"], [" a", "?", " a", "c"]),
        (make_category_column(1, 2), ["1.0", "NA"], [1, None]),
        (make_category_column(False, True), ["TRUE"], [True]),
        (NUMBER, ["007", "NA"], [7, None]),
        (NUMBER, ["NA"], [None]),
        (DAY, ["20240305"], [date(2024, 3, 5)]),
        (DAY, [20240305], [date(2024, 3, 5)]),
        (DAY, ["?"], [None]),
    ],
)
def test_schema_determines_column_type(tmp_path, suffix, column, cells, expected):
    batch = read_with_schema(save_column(tmp_path / f"t{suffix}", cells), make_schema(column))
    assert batch.typed["x"].to_list() == expected


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (NUMBER, "soon", "held numbers in training, but has 'soon' in row 2"),
        (DAY, "45258", "held dates in training"),
        (NUMBER, "1,234", "--decimal"),
        (DAY, "03/04/2024", "--date-order"),
    ],
)
def test_ambiguous_batch_raises(tmp_path, column, cell, message):
    with pytest.raises(gt.GaintreeError, match=message):
        read_with_schema(save_column(tmp_path / "t.csv", [cell]), make_schema(column))


def test_ambiguous_batch_uses_training_notation(save_file):
    formats = read_table_with_formats(
        save_file("x;d;p\n950;13/04/2024;2,5\n"), ReadOptions()
    ).formats
    columns = NUMBER, Column("d", Kind.DATE)
    schema = make_schema(*(replace(batch, **formats[batch.name]) for batch in columns))
    with pytest.warns(gt.GaintreeWarning, match="as the training file was"):
        assert read_with_schema(save_file("x;d\n1.234;03/04/2024\n"), schema).typed.row(0) == (
            1234,
            date(2024, 4, 3),
        )
    assert read_with_schema(save_file("x,d\n1.25,4/13/2024\n"), schema).typed.row(0) == (
        1.25,
        date(2024, 4, 13),
    )


SALARY = Column("x", Kind.INTEGER, span=(1e4, 1e5))


@pytest.mark.parametrize("column", [SALARY, replace(SALARY, kind=Kind.FLOAT, notation=".")])
def test_training_range_resolves_decimal_mark(save_file, column):
    for cell in ("85.000", '"85,000"'):
        with pytest.warns(gt.GaintreeWarning, match="as the training file was"):
            assert (
                read_with_schema(save_file(f"x,y\n{cell},a\n"), make_schema(column)).typed["x"][0]
                == 85000
            )


def test_ambiguous_decimal_raises_for_integer_column(save_file):
    with pytest.raises(gt.GaintreeError, match="ambiguous point"):
        read_with_schema(save_file("x\n85.000\n"), make_schema(replace(SALARY, span=(1, 1e5))))
    with pytest.raises(gt.GaintreeError, match="ambiguous point"):  # the other column says 85
        read_with_schema(
            save_file("x,z\n85.000,2.5\n"), make_schema(SALARY, Column("z", Kind.FLOAT))
        )


def test_two_digit_years_follow_training_range(save_file):
    formats = read_table_with_formats(
        save_file("x\n1930-01-13\n1995-10-16\n"), ReadOptions()
    ).formats
    batch = read_with_schema(
        save_file("x\n13/01/28\n16/10/04\n"), make_schema(replace(DAY, **formats["x"]))
    )
    assert batch.typed["x"].to_list() == [date(1928, 1, 13), date(2004, 10, 16)]


def test_na_is_category_only_if_seen_in_training(save_file):
    path = save_file("x,y\nNA,a\n")
    assert (
        read_with_schema(path, make_schema(make_category_column("NA", "bus"))).typed["x"][0] == "NA"
    )
    assert (
        read_with_schema(path, make_schema(make_category_column("bus", "car"))).typed["x"][0]
        is None
    )


def test_model_without_header_reads_headerless_file(save_file):
    columns = (Column(f"column_{j}", Kind.FLOAT) for j in (2, 3))
    schema = make_schema(*columns, target=replace(LABELS, name="column_1"))
    assert read_with_schema(save_file("a,5,6\n"), schema).typed.rows() == [(5, 6)]
    with pytest.raises(gt.GaintreeError, match="no header, and 2 columns"):
        read_with_schema(save_file("5,6\n"), schema, feature_indices=[0])


def test_values_preserve_long_numbers_as_text(save_file):
    batch = read_with_schema(
        save_file("x,sum,n\n1,12345678901234567.89,0.1\n"), make_schema(NUMBER)
    )
    assert batch.values.row(0) == (1, "12345678901234567.89", 0.1)


def test_later_batches_reuse_earlier_notation(save_file, small_blocks):
    path = save_file("x;d\n2,5;13/04/2024\n" + "1.234;03/04/2024\n" * 50)
    batches = list(read_batches(path, make_schema(NUMBER, Column("d", Kind.DATE))))
    assert len(batches) > 3
    assert batches[-1].typed.row(-1) == (1234, date(2024, 4, 3))


def test_notation_change_between_batches_raises(save_file, small_blocks):
    path = save_file("x;y\n2,5;a\n" + "1;a\n" * 99 + "2.5;a\n")
    with pytest.raises(gt.GaintreeError, match=r"'2\.5' in row 102"):
        list(read_batches(path, make_schema(NUMBER)))


def test_batch_cells_are_unconverted(save_file):
    path = save_file("Scores\nid;X;cost;note\n007;1,50;$5; ?\n008;NA;$6;a \n")
    (batch,) = read_batches(
        path, make_schema(NUMBER, Column("unused", Kind.FLOAT)), feature_indices=[0]
    )
    assert batch.typed.to_dict(as_series=False) == {"x": [1.5, None]}
    assert batch.cells.columns == ["id", "X", "cost", "note"]
    assert batch.cells.rows() == [("007", "1,50", "$5", " ?"), ("008", "NA", "$6", "a ")]
    assert batch.values.rows() == [("007", 1.5, 5, " ?"), ("008", None, 6, "a ")]


def test_parquet_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 8)
    batches = list(
        read_batches(save_column(tmp_path / "t.parquet", range(10)), make_schema(NUMBER))
    )
    assert [batch.typed["x"].to_list() for batch in batches] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_missing_column_raises(save_file):
    with pytest.raises(gt.GaintreeError, match=r"lacks: 'size'\. Did you mean 'sizes'"):
        read_with_schema(save_file("sizes,y\n1,a\n"), make_schema(Column("size", Kind.FLOAT)))


def test_read_with_schema_handles_minimal_files(save_file):
    assert read_with_schema(save_file("x,y\n"), make_schema(NUMBER)).typed.shape == (0, 1)
    assert (
        read_with_schema(
            save_file("z\n1\n2\n"), make_schema(NUMBER), feature_indices=[]
        ).typed.height
        == 2
    )
    assert read_with_schema(save_file("x\n1,5\n2\n"), make_schema(NUMBER)).typed["x"].to_list() == [
        1.5,
        2,
    ]


def test_unnamed_model_matches_columns_by_position(save_file):
    schema = Schema((Column("x0", Kind.FLOAT), Column("x1", Kind.FLOAT)), LABELS, named=False)
    typed = read_with_schema(save_file("p,q\n1,2\n"), schema, feature_indices=[1]).typed
    assert typed.to_dict(as_series=False) == {"x0": [None], "x1": [2]}


@pytest.mark.parametrize(
    ("classes", "cell", "label"),
    [(("1", "x"), "1", "1"), ((0, 1), "1.0", 1), (("2.5", "3.0"), "3", "3.0"), ((), "$5", 5)],
)
def test_read_with_schema_reads_labels_and_weights(tmp_path, classes, cell, label):
    path = save_rows(tmp_path / "t.csv", [["x", "Y", "w"], [1, cell, 2]])
    schema = make_schema(
        NUMBER, target=Target("y", classes, task="classification" if classes else "regression")
    )
    typed = read_with_schema(path, schema, requires_target=True, extra_columns=["w"]).typed
    assert typed.equals(pl.DataFrame({"x": [1], "y": [label], "w": [2]}))


def test_year_first_date_near_training_years_raises(save_file):
    schema = make_schema(replace(DAY, span=(2024, 2024)))
    with pytest.raises(gt.GaintreeError, match="--date-order ymd"):
        read_with_schema(save_file("x\n24/10/16\n"), schema)
    assert read_with_schema(save_file("x\n16/10/24\n"), schema).typed["x"][0] == date(2024, 10, 16)


def test_only_training_unit_is_removed(save_file):
    schema = make_schema(replace(NUMBER, symbol="kg"))
    assert read_with_schema(save_file("x\n72.5 kg\n80\n"), schema).typed["x"].to_list() == [
        72.5,
        80,
    ]
    with pytest.raises(gt.GaintreeError, match="'150 lb' in row 3"):
        read_with_schema(save_file("x\n72.5 kg\n150 lb\n"), schema)
