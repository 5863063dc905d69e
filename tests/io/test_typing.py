"""Each way of writing a column, in each format that can hold text."""

import warnings
from datetime import UTC, date, datetime

import polars as pl
import pytest

import gaintree as gt
from tests.io.utils import save_column

pytestmark = pytest.mark.filterwarnings(
    "error::gaintree.GaintreeWarning", "ignore:Row 1 was taken for the header"
)

DAYS = [date(2024, 3, 5), date(1999, 12, 31)]
VALID_COLUMNS = {
    "late decimal": (["1"] * 300 + ["2.75"], [1.0] * 300 + [2.75]),
    "large integers": (["-9007199254740993", "7"], [-9007199254740993, 7]),
    "exponents": (["1e3", "-2.5E-1", "inf"], [1000.0, -0.25, float("inf")]),
    "three decimals": (["1.234", "12.500"], [1.234, 12.5]),
    "decimal commas": (["1,5", "-0,125", "3"], [1.5, -0.125, 3.0]),
    "thousands commas": (["1,234.5", "1,234"], [1234.5, 1234.0]),
    "thousands points": (["1.234,5", "1.234"], [1234.5, 1234.0]),
    "millions": (["1,234,567", "1,000"], [1234567, 1000]),
    "thousands beside hundreds": (["3,750", "950"], [3750, 950]),
    "thousands spaces": (["1\u00a0234,5", "12 000"], [1234.5, 12000.0]),
    "Swiss": (["1'234.50", "12’000"], [1234.5, 12000.0]),
    "lakhs": (["12,34,567", "5"], [1234567, 5]),
    "dollars": (["$1,200", "-$5", "$-6", "($7)", "$ 8"], [1200, -5, -6, -7, 8]),
    "accounting zeros": (["$ 1,200.50", "$ -", "$-"], [1200.5, 0, 0]),
    "reais": (["R$ 1.500", "R$ 950"], [1500, 950]),
    "euros": (["1.200,50 €", "3 €"], [1200.5, 3.0]),
    "currency codes": (["USD 5.25", "USD 7"], [5.25, 7.0]),
    "percent": (["7.1%", "100 %", "0"], [0.071, 1.0, 0.0]),
    "minus signs": (["−5", "6-", "(7)"], [-5, -6, -7]),
    "stray spaces": ([" 1.5", "2 ", "\u00a03"], [1.5, 2.0, 3.0]),
    "missing in numbers": (["-1", "?", "", " ", "NA", "N/A", "NaN", "null"], [-1] + [None] * 7),
    "errors in numbers": (["-1", "#DIV/0!", "#VALUE!"], [-1, None, None]),
    "missing in text": (["a", "?", "", " b "], ["a", None, None, "b"]),
    "NA and None": (["NA", "EU", "None", "N/A"], ["NA", "EU", "None", "N/A"]),
    "dashes and dots": (["1.5", "---", "--", ".", "2"], [1.5, None, None, None, 2]),
    "padded codes": (["01", "06", "10"], ["01", "06", "10"]),
    "codes that differ by a zero": (["7", "07", "100"], ["7", "07", "100"]),
    "codes of several lengths": (["030", "0221", "89"], ["030", "0221", "89"]),
    "dotted times": (["18.00.00", "09.00.00", "10.10.00"], ["18.00.00", "09.00.00", "10.10.00"]),
    "codes": (["10001", "02134", "?"], ["10001", "02134", None]),
    "late code": (["10001"] * 300 + ["02134"], ["10001"] * 300 + ["02134"]),
    "long codes": (["12345678901234567890123", "5"], ["12345678901234567890123", "5"]),
    "numbered categories": (["2", "4", "5more"] * 9, ["2", "4", "5more"] * 9),
    "versions": (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    "ranges": (["10-14", "5-9"], ["10-14", "5-9"]),
    "names like numbers": (["Nan", "nan?"], ["Nan", "nan?"]),
    "accents": (["caf\u00e9", "cafe\u0301", "a\u00a0b"], ["café", "café", "a b"]),
    "truth": (["TRUE", "false", "NA"], [True, False, None]),
    "ISO dates": (["2024-03-05", "1999-12-31", "NA"], [*DAYS, None]),
    "year first": (["2024/3/5", "1999.12.31"], DAYS),
    "day first": (["05/03/2024", "31/12/1999"], DAYS),
    "month first": (["3/5/24", "12/31/99"], DAYS),
    "dotted": (["05.03.2024", "06.03.2024"], [DAYS[0], date(2024, 3, 6)]),
    "either order": (["01/01/2024", "2/2/2024"], [date(2024, 1, 1), date(2024, 2, 2)]),
    "month names": (["5 Mar 2024", "December 31st, 1999"], DAYS),
    "database dates": (["05-MAR-24", "31DEC1999"], DAYS),
    "weekdays": (["Tuesday, March 5, 2024", "Fri 31 Dec 1999"], DAYS),
    "midnights": (["2024-03-05 00:00:00", "1999-12-31T00:00:00"], DAYS),
    "times": (
        ["3/15/2024 12:30 AM", "3/5/2024 2:30:15.5 pm"],
        [datetime(2024, 3, 15, 0, 30), datetime(2024, 3, 5, 14, 30, 15, 500_000)],
    ),
    "times after a dash": (
        ["13 Jul 1930 - 15:00", "14 July 1930 at 9:05", "15.07.1930 18.00.00"],
        [datetime(1930, 7, 13, 15), datetime(1930, 7, 14, 9, 5), datetime(1930, 7, 15, 18)],
    ),
    "years that stay together": (
        ["13/01/50", "14/02/68", "15/03/69", "16/10/95"],
        [date(1950, 1, 13), date(1968, 2, 14), date(1969, 3, 15), date(1995, 10, 16)],
    ),
    "years ahead": (
        ["13/01/24", "14/02/39", "15/03/54"],
        [date(2024, 1, 13), date(2039, 2, 14), date(2054, 3, 15)],
    ),
    "time zones": (
        ["2024-03-05T01:00:00+05:30", "2024-03-05T01:00:00Z"],
        [datetime(2024, 3, 4, 19, 30, tzinfo=UTC), datetime(2024, 3, 5, 1, tzinfo=UTC)],
    ),
}
INVALID_COLUMNS = {
    "word": (["1.5", "2", "3", "twelve", "5"], "'twelve' in row .*--missing-value.*--categorical"),
    "frequent word": ([*map(str, range(30)), *["unknown"] * 20], "'unknown' in row"),
    "a dash, which may be zero": (["1.5", "2", "3", "-"], "'-' in row"),
    "comma": (["1,234", "5,678"], "ambiguous comma: '1,234' in row .*--decimal"),
    "point beside hundreds": (["1.500", "950"], "ambiguous point.*--decimal"),
    "crowns": (["1.234 kr", "5.678 kr"], "ambiguous point.*--decimal"),
    "euro point": (["1.234 €", "5.678 €"], "ambiguous point.*--decimal"),
    "two marks": (["1.5", "2,5"], "mixes decimal points and commas"),
    "two currencies": (["$5", "€5"], "mixes units"),
    "bare among percent": (["5%", "5"], "mixes units"),
    "a missing value before that": (["NA", "5", "7%"], "mixes units: '5' in row .* and '7%'"),
    "date order": (["03/04/2024", "05/06/2024"], "3 April 2024.*4 March 2024.*--date-order"),
    "two date orders": (["13/04/2024", "04/13/2024"], "mixes date orders"),
    "no such day": (["2024-02-30", "2024-02-01"], "'2024-02-30' in row"),
    "no such time": (["2024-02-01 25:00", "2024-02-01 10:00"], "25:00' in row"),
    "word among dates": (["2024-02-01", "2024-02-02", "soon"], "'soon' in row"),
    "some zones": (["2024-02-01 10:00Z", "2024-02-01 10:00"], "time zone"),
}
COLUMNS_WITH_OPTIONS = [
    (["1,234", "5,678"], {"decimal": "."}, [1234, 5678]),
    (["1,234", "5,678"], {"decimal": ","}, [1.234, 5.678]),
    (["1.234", "5.678"], {"decimal": ","}, [1234, 5678]),
    (["03/04/2024"], {"date_order": "dmy"}, [date(2024, 4, 3)]),
    (["03/04/2024"], {"date_order": "mdy"}, [date(2024, 3, 4)]),
    (["03/04/05"], {"date_order": "ymd"}, [date(2003, 4, 5)]),
    (
        ["1.5", "2", "Unknown", "-999.0"],
        {"missing_values": ["unknown", -999]},
        [1.5, 2.0, None, None],
    ),
    (["007", "012", "NA"], {"numeric": "X"}, [7, 12, None]),
    (["yes", "NA"], {"categorical": "x"}, ["yes", "NA"]),
    (["1.50", "2", "twelve"], {"categorical": "X"}, ["1.50", "2", "twelve"]),
]


@pytest.fixture(params=[".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"])
def path(request, tmp_path):
    return tmp_path / f"table{request.param}"


@pytest.mark.parametrize(("cells", "expected"), VALID_COLUMNS.values(), ids=VALID_COLUMNS)
def test_read_table_infers_column_type(path, cells, expected):
    column = gt.read_table(save_column(path, cells))["x"]
    assert column.to_list() == expected
    assert column.dtype == pl.Series(expected).dtype


@pytest.mark.parametrize(("cells", "message"), INVALID_COLUMNS.values(), ids=INVALID_COLUMNS)
def test_read_table_raises_on_ambiguous_column(path, cells, message):
    with pytest.raises(gt.GaintreeError, match=f"Column 'x'.*{message}"):
        gt.read_table(save_column(path, cells))


@pytest.mark.parametrize(("cells", "options", "expected"), COLUMNS_WITH_OPTIONS)
def test_option_resolves_ambiguous_column(path, cells, options, expected):
    assert gt.read_table(save_column(path, cells), **options)["x"].to_list() == expected


def test_read_table_warns_on_case_variants(path):
    with pytest.warns(gt.GaintreeWarning, match="'x'.* only by case.*'Yes' and 'yes'"):
        assert gt.read_table(save_column(path, ["yes", "no", "Yes"]))["x"].n_unique() == 3


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", "no", "NA", "#N/A", "NULL"], ["yes", "no", None, None, None]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
        (["ZA", "NA", "#N/A"], ["ZA", "NA", None]),
        (["EMEA", "NA"], ["EMEA", "NA"]),
        (["Na", "Cl", "None", "N/A"], ["Na", "Cl", "None", "N/A"]),
    ],
)
def test_na_marker_in_categorical_column(path, cells, expected):
    has_nulls = path.suffix in (".jsonl", ".parquet")
    column = gt.read_table(save_column(path, cells))["x"]
    assert column.to_list() == (cells if has_nulls else expected)


def test_counts_padded_to_unequal_widths_are_numbers(save_file):
    assert gt.read_table(save_file("x\n0\n01\n06\n10\n"))["x"].to_list() == [0, 1, 6, 10]


def test_other_columns_resolve_ambiguous_notation(save_file):
    frame = gt.read_table(save_file("a;b;c;d\n1.234;2,5;01/02/2024;13/02/2024\n"))
    assert frame.row(0) == (1234, 2.5, date(2024, 2, 1), date(2024, 2, 13))
    assert gt.read_table(save_file('a,b\n"1,234",2.5\n')).row(0) == (1234, 2.5)


def test_point_is_ambiguous_with_semicolon_separator(save_file):
    with pytest.raises(gt.GaintreeError, match="ambiguous point"):
        gt.read_table(save_file("a;b\n1.234;x\n"))


def test_read_table_raises_when_cells_contradict_option(save_file):
    with pytest.raises(gt.GaintreeError, match=r"'2\.5' in row 2.*--decimal"):
        gt.read_table(save_file("a,b\n2.5,x\n"), decimal=",")
    with pytest.raises(gt.GaintreeError, match="not a date when read month first"):
        gt.read_table(save_file("a,b\n13/01/2024,x\n"), date_order="mdy")


def test_ignored_column_skips_inference(save_file):
    assert gt.read_table(save_file('a,b,c\n"1,234",1,x\n'), ignore="A,b").columns == ["c"]


@pytest.mark.parametrize(
    "options",
    [
        {"decimal": ";"},
        {"separator": "ab"},
        {"encoding": "zip"},
        {"header_row": -1},
        {"sheet": 1},
        {"numeric": "a", "categorical": "A"},
    ],
)
def test_read_table_raises_on_invalid_option(save_file, options):
    with pytest.raises(gt.GaintreeError, match=f"{next(iter(options))}="):
        gt.read_table(save_file("a,b\n1,2\n"), **options)


@pytest.mark.parametrize("unit", [" kg", "kg", " days", "°C", " m²"])
def test_shared_unit_suffix_is_removed(tmp_path, unit):
    numbers = [index + 0.5 for index in range(30)]
    path = save_column(tmp_path / "t.csv", [*(f"{number}{unit}" for number in numbers), "NA"])
    assert gt.read_table(path, target="y")["x"].to_list() == [*numbers, None]


def test_codes_and_mixed_units_stay_text(tmp_path):
    for cells in ([f"{index}B" for index in range(30)], ["36 months", "60 months"]):
        assert (
            gt.read_table(save_column(tmp_path / "t.csv", cells), target="y")["x"].to_list()
            == cells
        )
    cells = [f"{index} {('kg', 'lb')[index % 2]}" for index in range(30)]
    with pytest.warns(gt.GaintreeWarning, match="mixes the units 'kg' and 'lb'"):
        assert gt.read_table(save_column(tmp_path / "t.csv", cells))["x"].to_list() == cells


def test_only_padded_measurements_warn(tmp_path):
    def read_padded(numbers, width):
        cells = [f"{number:0{width}}" for number in numbers]
        assert (
            gt.read_table(save_column(tmp_path / "t.csv", cells), target="y")["x"].to_list()
            == cells
        )

    with pytest.warns(gt.GaintreeWarning, match="'x' has zero-padded values.*--numeric x"):
        read_padded([*range(7, 120), 45], 3)
    with warnings.catch_warnings(action="error"):
        read_padded([*range(1, 13)] * 2, 2)
        read_padded([*range(2100, 2200)] * 2, 5)
        read_padded([*range(1001, 99950, 997)] * 2, 5)
        read_padded(range(1, 150), 3)


def test_conflicting_decimal_marks_raise(save_file):
    with pytest.raises(gt.GaintreeError, match="'x' has an ambiguous point"):
        gt.read_table(save_file('x,a,b\n12.500,"2,5",2.5\n'))


def test_likely_year_first_dates_raise(tmp_path):
    path = save_column(tmp_path / "t.csv", [f"24/10/{day:02}" for day in range(1, 29)])
    with pytest.raises(gt.GaintreeError, match="--date-order ymd"):
        gt.read_table(path)


@pytest.mark.parametrize(
    ("cell", "expected"), [("c", "c"), (" a ", "a"), ("NULL", None), ("?", None)]
)
def test_long_category_column_is_cleaned_to_its_end(tmp_path, cell, expected):
    pl.DataFrame({"x": ["a", "b"] * 30_000 + [cell], "y": 1}).write_csv(tmp_path / "t.csv")
    assert gt.read_table(tmp_path / "t.csv")["x"][-2:].to_list() == ["b", expected]
