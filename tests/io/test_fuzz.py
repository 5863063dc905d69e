"""Random cells and files."""

import csv
import datetime as dt
import io
import random
import re
from contextlib import suppress
from decimal import Decimal
from functools import partial

import polars as pl
import pytest

import gaintree as gt
from gaintree.io import ReadOptions
from gaintree.io.cells import Cells, make_row_numbers
from gaintree.io.formats.csv_tokenizer import split_regular_lines
from gaintree.io.inference.inferrer import TypeInferrer
from gaintree.schema import Column, Kind, Schema, Target
from gaintree.table import as_column, conform_rows
from tests.fuzzing import SCALE
from tests.io.utils import SAMPLES, modify_zip_member, save_rows

pytestmark = pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")

FRAGMENTS = [
    *"0123456789" * 3,
    *".,.,--//:: %$€()+eE'T?\u00a0−٣ſ\0",
    *["000", "12", "31", "2024", "9" * 19, "NA", "inf", "nan", "true", "Mar", "pm", "Z", "+05:30"],
    *["2024-03-05", "03/04/24", " 10:30", "1,234", "1.234", "e400", "th", "0000-01-01"],
]
TRAINING_COLUMNS = [None] * 4 + [
    Column("x", Kind.FLOAT),
    Column("x", Kind.INTEGER, notation=","),
    Column("x", Kind.DATE, notation="dmy"),
    Column("x", Kind.CATEGORY, categories=(" a", "", "?")),
    Column("x", Kind.CATEGORY, categories=(1, 2)),
    Column("x", Kind.CATEGORY, categories=(False, True)),
    Column("x", Kind.TIMESTAMP, unit="ns"),
    Column("x", Kind.TIMESTAMP, unit="s", time_zone="UTC", notation="mdy"),
]
WELL_FORMED = [
    *["1,234.50", "(1.234,5 €)", "-7.1e3%", "12 345", "9223372036854775807", "1e308", "TRUE"],
    *["31/12/1999", "5 Mar 24", "March 5th, 2024", "9999-12-31 23:59:59.999999999-12:00"],
    *["2024-03-05T01:02:03.123456789", "Tue 05.03.2024 2:30 PM", "0001-01-01 00:00Z", "20240305"],
]
OPTIONS = [{}] * 3 + [
    {"decimal": ","},
    {"decimal": "."},
    {"date_order": "ymd"},
    {"missing_values": ["x", "1e999"]},
]
DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d"]


def infer_column(cells, training_column=None, **options):
    frame = pl.DataFrame({"x": cells}, {"x": pl.String})
    inferrer = TypeInferrer(ReadOptions(**options))
    raw_cells = Cells(frame, make_row_numbers(2, len(cells)))
    return inferrer.convert_columns(raw_cells, {"x": training_column})[0]


def make_random_cells(rng):
    """Return random text, or a column of one well-formed cell with random typing errors."""
    if rng.random() < 0.3:
        return [
            "".join(rng.choices(FRAGMENTS, k=rng.randint(0, 4))) for _ in range(rng.randint(0, 3))
        ]
    cells = [rng.choice(WELL_FORMED)] * rng.randint(1, 4)
    for _ in range(rng.randint(0, 2)):
        row = rng.randrange(len(cells))
        offset = rng.randint(0, len(cells[row]))
        cells[row] = (
            cells[row][:offset] + rng.choice(FRAGMENTS) + cells[row][offset + rng.randint(0, 2) :]
        )
    return cells


def test_inference_converts_or_raises_without_losing_cells():
    n_typed = 0
    for seed in range(150 * SCALE):
        rng = random.Random(seed)
        cells, training_column, options = (
            make_random_cells(rng),
            rng.choice(TRAINING_COLUMNS),
            rng.choice(OPTIONS),
        )
        with suppress(gt.GaintreeError):
            column = infer_column(cells, training_column, **options)
            for cell, is_missing in zip(cells, column.is_null(), strict=True):
                has_digits = any(map(str.isdigit, cell)) and "missing_values" not in options
                assert not (is_missing and has_digits), (seed, cells)
            conform_rows(
                column.to_frame(),
                Schema((training_column or as_column(column).column,), Target(task="regression")),
            )
            n_typed += 1
    assert n_typed > 50 * SCALE


def test_formatted_numbers_round_trip_or_raise():
    n_read = 0
    for seed in range(60 * SCALE):
        rng = random.Random(seed)
        mark, group = rng.choice([".,", ". ", ".'", ",.", ", ", (".", ""), (",", "")])
        template, n_decimals = rng.choice(["{}", "${}", "{} €", "{}%", " {} "]), rng.randint(0, 4)
        numbers = [
            Decimal(rng.randint(-99, 10 ** rng.randint(1, 9))).scaleb(-n_decimals) for _ in range(3)
        ]
        marks = str.maketrans({".": mark, ",": group})
        cells = [template.format(f"{number:,f}".translate(marks)) for number in numbers]
        expected = [float(number / 100 if "%" in template else number) for number in numbers]
        assert infer_column(cells, decimal=mark).to_list() == expected, cells
        # Alone in a file, 1.234 is a decimal and $1,234 is not, by convention.
        is_read_by_convention = mark == "," and (
            n_decimals == 0 or (n_decimals == 3 and "$" in template)
        )
        with suppress(gt.GaintreeError):
            assert is_read_by_convention or infer_column(cells).to_list() == expected, cells
            n_read += not is_read_by_convention
    assert n_read > 40 * SCALE


def test_formatted_dates_round_trip_or_raise():
    n_read = 0
    for seed in range(30 * SCALE):
        rng = random.Random(seed)
        day, time = rng.choice(DATE_FORMATS), rng.choice([" %H:%M", " %I:%M:%S %p"])
        start = dt.datetime(1970, 1, 1, 0, 1)
        timestamps = [start + dt.timedelta(hours=rng.randrange(800_000)) for _ in range(2)]
        cells = [timestamp.strftime(day + time) for timestamp in timestamps]
        order = "".join(dict.fromkeys(c for c in day.lower().replace("b", "m") if c in "dmy"))
        assert infer_column(cells, date_order=order).to_list() == timestamps, cells
        with suppress(gt.GaintreeError):
            assert infer_column(cells).to_list() == timestamps, cells
            n_read += 1
    assert n_read > 20 * SCALE


def test_split_regular_lines_matches_csv_module():
    n_split = 0
    for seed in range(1000 * SCALE):
        rng = random.Random(seed)
        text = "".join(
            rng.choices(["a", " ", ",", ",", '"', '"b"', "\n", "\r\n", "\r", "c,d\n"], k=6)
        )
        frame = split_regular_lines(text.encode(), ",", {"x": pl.String, "y": pl.String})
        if frame is not None:
            n_split += 1
            expected = list(csv.reader(io.StringIO(text, newline=None)))
            assert [list(row) for row in frame.fill_null("").rows()] == expected, text
    assert n_split > 5


@pytest.mark.parametrize(
    "content",
    [
        'a;b;c\n1,5;"x";01/02/2024\n2;y;13/02/2024\n',
        '{"a": 1, "b": "x"}\n{"a": 2.5, "c": [null]}\n',
        "@relation t\n@attribute a real\n@attribute b {x,'y'}\n@attribute c date yyyy\n@data\n"
        "1,x,2024\n{1 y}\n",
    ],
    ids=["csv", "jsonl", "arff"],
)
def test_corrupt_text_file_raises_only_gaintree_error(save_file, content):
    n_rejected = 0
    for seed in range(40 * SCALE):
        rng, damaged = random.Random(seed), bytearray(content.encode())
        for _ in range(2):
            offset = rng.randrange(len(damaged))
            damaged[offset : offset + rng.randint(0, 3)] = rng.choices(
                b"\n\"',;{}%@^*$\\ 0\xe9", k=rng.randint(0, 2)
            )
        try:
            gt.read_table(save_file(bytes(damaged)))
        except gt.GaintreeError:
            n_rejected += 1
    assert 0 < n_rejected < 40 * SCALE


@pytest.mark.parametrize(
    ("suffix", "member"),
    [
        (".parquet", None),
        (".xlsx", None),
        (".xlsx", "xl/worksheets/sheet1.xml"),
        (".ods", "content.xml"),
        (".xls", None),
    ],
)
def test_corrupt_binary_file_raises_only_gaintree_error(tmp_path, save_file, suffix, member):
    rows = [["a", "b", "c"], [1.5, "x", dt.datetime(2024, 3, 5, 1)], [2, None, None]]
    path = SAMPLES / f"loans{suffix}"
    if not path.exists():
        path = save_rows(tmp_path / f"t{suffix}", rows)
    n_rejected = 0
    for seed in range(15 * SCALE):
        corrupt = partial(corrupt_bytes, random.Random(seed), in_xml_number=bool(member))
        try:
            gt.read_table(
                save_file(
                    modify_zip_member(path, member, corrupt)
                    if member
                    else corrupt(path.read_bytes())
                )
            )
        except gt.GaintreeError:
            n_rejected += 1
    assert n_rejected


def corrupt_bytes(rng, content, in_xml_number):
    if in_xml_number:  # of XML, where most other damage is just bad syntax
        start, end = rng.choice([n.span() for n in re.finditer(rb'[0-9]+(?=["<])', content)])
        numbers = [b"", b"0", b"-1", b"9", b"4294967296", b"3000000", b"1e300", b"NaN", b"<"]
        return content[:start] + rng.choice(numbers) + content[end:]
    offset = rng.randrange(len(content))
    return content[:offset] + rng.randbytes(2) + content[offset + 2 :]
