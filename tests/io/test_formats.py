"""What is particular to Excel, Parquet, JSON Lines and ARFF."""

import gzip
import json
import re
import sys
import zipfile
from datetime import UTC, date, datetime
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import polars as pl
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt

import gaintree as gt
from gaintree.io.cells import make_cells
from gaintree.io.formats import parquet, workbook_sizes
from gaintree.io.registry import READERS, Reader
from tests.io.utils import SAMPLES, modify_zip_member, save_column, save_rows, save_sheets
from tests.tables import get_bundled_path

pytestmark = pytest.mark.filterwarnings(
    "error::gaintree.GaintreeWarning", "ignore:Row 1 was taken for the header"
)

PENGUINS = pl.read_csv(get_bundled_path("penguins"))
ROWS = [PENGUINS.columns, *PENGUINS.rows()]
WEKA_EXAMPLES = sorted(Path("/usr/share/doc/weka/examples").glob("*.arff"))
ARFF = """% a comment
@RELATION t
@attribute 'the size' integer
@attribute c {z, 'a b',
 NA}
@data
"""


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_format_is_detected_from_content(tmp_path, save_file, suffix):
    content = save_rows(tmp_path / f"t{suffix}", ROWS).read_bytes()
    for path in (save_file(content, "t[1].csv"), save_file(gzip.compress(content), "t.gz")):
        frame = gt.read_table(path)
        assert frame.schema == PENGUINS.schema
        assert frame.equals(PENGUINS)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_read_table_raises_on_corrupt_file(tmp_path, save_file, suffix):
    with pytest.raises(gt.GaintreeError, match="damaged"):
        gt.read_table(save_file(save_rows(tmp_path / f"t{suffix}", ROWS).read_bytes()[:-200]))


def test_read_table_raises_on_negative_zip_offset(save_file):
    content = (SAMPLES / "loans.ods").read_bytes()
    with pytest.raises(gt.GaintreeError, match="damaged"):
        gt.read_table(save_file(content[:-4] + b"\xff\x1f" + content[-2:]))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_read_table_raises_on_duplicate_names(tmp_path, suffix):
    with pytest.raises(gt.GaintreeError, match="both called 'a'"):
        gt.read_table(save_rows(tmp_path / f"t{suffix}", [["a", "a "], [1, 2]]))


@pytest.mark.parametrize("suffix", [".xlsx", ".jsonl"])
def test_stored_numbers_among_text(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    assert gt.read_table(save_column(path, [1.234, "NA", "2"]))["x"].to_list() == [1.234, None, 2]
    assert gt.read_table(save_column(path, [10001, "02134"]))["x"].to_list() == ["10001", "02134"]
    assert gt.read_table(save_column(path, [1, 2]), categorical=["x"])["x"].to_list() == ["1", "2"]
    with pytest.raises(gt.GaintreeError, match="'2,5'"):  # and 1.234 never becomes 1234
        gt.read_table(save_column(path, [1.234, "2,5"]))


def test_excel_skips_title_and_blank_rows(tmp_path):
    rows = [
        [],
        ["Species"],
        [],
        *([None, *row, " "] for row in ROWS[:9]),
        [],
        *([None, *r] for r in ROWS[9:]),
    ]
    assert gt.read_table(save_rows(tmp_path / "t.xlsx", rows), target="species").equals(PENGUINS)


def test_excel_errors_use_sheet_row_numbers(tmp_path):
    rows = [[], ["x", "y"], [1, "a"], [], [2, "a"], ["lots", "a"]]
    with pytest.raises(gt.GaintreeError, match="'lots' in row 6"):
        gt.read_table(save_rows(tmp_path / "t.xlsx", rows))


def test_excel_reads_dates(tmp_path):
    path, day, moment = tmp_path / "t.xlsx", date(2024, 3, 5), datetime(2024, 3, 5, 14, 30)
    assert gt.read_table(save_column(path, [day, "31/12/1999"]))["x"][0] == day
    assert gt.read_table(save_column(path, [day, moment, None]))["x"][1] == moment


def test_excel_sheet_selection(tmp_path):
    notes = [["column", "meaning", "unit"], ["x", "size", "cm"], ["y", "label", "none"]]
    path = save_sheets(tmp_path / "t.xlsx", {"Notes": notes, "Data": [["x", "y"], [1, "a"]]})
    for options in ({"target": "y"}, {"sheet": "data"}, {"sheet": 2}):
        assert gt.read_table(path, **options).rows() == [(1, "a")]
    with pytest.warns(gt.GaintreeWarning, match="also has 'Data'.*--sheet"):
        gt.read_table(path)
    with pytest.raises(gt.GaintreeError, match="Did you mean 'Data'"):
        gt.read_table(path, sheet="Dat")


def test_excel_fills_merged_cells(tmp_path):
    path = save_column(tmp_path / "t.xlsx", ["north", None, None])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert gt.read_table(path)["x"].to_list() == ["north", "north", None]


@pytest.mark.parametrize("name", ["loans.xls", "loans.ods"])
def test_xls_and_ods_are_read(name):
    assert gt.read_table(SAMPLES / name).to_dict(as_series=False) == {
        "zip": ["02134", "10001", "Zürich"],
        "amount": [1250.5, None, 7],
        "opened": [date(2024, 2, 13), date(2024, 3, 1), date(2024, 3, 1)],
        "paid": [True, False, False],
    }


def test_read_table_raises_on_xlsb(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", b"")
    with pytest.raises(gt.GaintreeError, match=r"Save it as \.xlsx"):
        gt.read_table(tmp_path / "t.xlsb")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_totals_and_footnotes_are_dropped(tmp_path, suffix):
    rows = [["id", "x", "y"], [1, 2.5, "a"], [2, 3.5, "b"]]
    foot = [["Total", 6, None], [], ["Source: our books"], [], ["(2 rows)"]]
    with pytest.warns(gt.GaintreeWarning) as caught:
        frame = gt.read_table(save_rows(tmp_path / f"t{suffix}", rows + foot))
    assert frame.equals(pl.DataFrame(rows[1:], rows[0], orient="row"))
    notes, totals = (str(warning.message) for warning in caught)
    assert "from row 6: 'Source: our books'" in notes
    assert "Row 4, the last, begins with 'Total'" in totals


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "last",
    [[["Average", 1, "a"]], [["New York", None, None]], [[], ["C7", None, None]]],
    ids=["a category", "not set off", "not words"],
)
def test_final_data_row_is_not_dropped(tmp_path, suffix, last):
    rows = [["name", "x", "y"], ["Good", 2, "a"], ["Poor", 3, "b"], *last]
    assert gt.read_table(save_rows(tmp_path / f"t{suffix}", rows)).height == 3


@pytest.mark.parametrize("indent", [None, 2])
def test_json_array_is_read(save_file, indent):
    assert gt.read_table(save_file(json.dumps(PENGUINS.to_dicts(), indent=indent))).equals(PENGUINS)


def test_parquet_keeps_digits_that_were_stored_as_text(tmp_path):
    assert gt.read_table(save_column(tmp_path / "t.parquet", ["10001"]))["x"][0] == "10001"


def test_json_lines_accepts_varying_keys(save_file):
    text = '\ufeff{"a": 1, "n": NaN}\r\n\r\n{"b": [1, true], "a": 2.75, "n": 9007199254740993}'
    assert gt.read_table(save_file(text)).rows() == [
        (1, None, None),
        (2.75, 2**53 + 1, "[1, true]"),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": ', "Row 2 is not JSON"),
        ("[1]", "Row 2 is not a JSON object"),
        ('{"a": 1, "a": 2}', "Row 2: Duplicate name"),
        (r'{"a": "\ud800"}', "Row 2 is not JSON"),
        ('{"a": ' + "[" * 200_000, "Row 2 is nested too deeply"),
    ],
    ids=range(5),
)
def test_read_table_raises_on_invalid_json(save_file, line, message):
    with pytest.raises(gt.GaintreeError, match=message):
        gt.read_table(save_file('{"a": 1}\n' + line))


def test_arff_dense_and_sparse(save_file):
    frame = gt.read_table(
        save_file(ARFF + "2.75, 'a b' % note\n?,NA\n%\n{0 3}\n{1 ?}\n007\tz,{1}\n")
    )
    assert frame.schema == {"the size": pl.Float64, "c": pl.Enum(["z", "a b", "NA"])}
    assert frame.rows() == [(2.75, "a b"), (None, "NA"), (3, "z"), (0, None), (7, "z")]


def test_arff_strings_and_dates(save_file):
    header = "@relation t\n@attribute s string\n@attribute d date 'dd/MM/yyyy HH:mm'\n"
    header += "@attribute m date yyyy-MM\n@attribute i date\n@data\n"
    row = r"""'it\'s 5%,\nok',"03/04/2024 10:30",2024-02,2024-02-03T04:05:06"""
    moments = datetime(2024, 4, 3, 10, 30), date(2024, 2, 1), datetime(2024, 2, 3, 4, 5, 6)
    assert gt.read_table(save_file(header + row)).row(0) == ("it's 5%,\nok", *moments)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1\n", "Row 7 has 1 values"),
        (ARFF + "1,q\n", "declared one of 'z'.*'q' in row 7"),
        (ARFF + "one,z\n", "declared numeric.*'one' in row 7"),
        (ARFF + "1,'z\n", "Row 7 opens a quote"),
        (ARFF + "{5 1}\n", "Row 7 is not a sparse row"),
        (ARFF + "1,z,{3}\n", "--weight"),
        ("@relation t\n@attribute bag relational\n", "'relational'"),
        ("@relation t\n@attribute c {a,\n@data\n", "never closes"),
        ("@relation t\n@attribute x real\n", "before @data"),
    ],
    ids=range(9),
)
def test_read_table_raises_on_malformed_arff(save_file, content, message):
    with pytest.raises(gt.GaintreeError, match=message):
        gt.read_table(save_file(content))


@pytest.mark.parametrize("path", WEKA_EXAMPLES, ids=lambda path: path.name)
def test_arff_reads_weka_examples(path):
    header, data = path.read_text().lower().split("\n@data")
    n_rows = sum(bool(line.strip()) and line[0] != "%" for line in data.split("\n"))
    assert gt.read_table(path).shape == (n_rows, header.count("\n@attribute"))


def test_excel_warns_on_uncalculated_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2*2"], [2, 4]):
        book.active.append(row)
    book.save(tmp_path / "w.xlsx")
    with pytest.warns(gt.GaintreeWarning, match="never calculated, such as in cell B2"):
        assert gt.read_table(tmp_path / "w.xlsx")["b"].to_list() == [None, 4]


def test_excel_reads_placeholder_zero_as_missing(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "w.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "never", "given"])
        for row in (0, 1):
            sheet.write_row(row + 1, 0, [row, f"=A{row + 2}+5"])
            sheet.write_formula(row + 1, 2, f"=A{row + 2}*2", value=2 * row)
    with pytest.warns(gt.GaintreeWarning, match="never calculated, such as in cell B2"):
        assert gt.read_table(tmp_path / "w.xlsx").rows() == [(0, None, 0), (1, None, 2)]


def test_east_asian_date_formats(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "w.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "day")
        for row, format in enumerate([31, 57, '[$-411]ggge"年"m"月"d"日"'], 1):
            sheet.write(row, 0, 45000, book.add_format({"num_format": format}))
    assert gt.read_table(tmp_path / "w.xlsx")["day"].to_list() == [date(2023, 3, 15)] * 3


def test_ods_fills_merged_cells(save_file):
    def make_cell_xml(text, attributes=""):
        opening = f'<table:table-cell {attributes} office:value-type="string">'
        return f"{opening}<text:p>{text}</text:p></table:table-cell>"

    rows = [
        make_cell_xml("y") + make_cell_xml("x"),
        make_cell_xml("a") + make_cell_xml("north", 'table:number-rows-spanned="2"'),
        make_cell_xml("b") + "<table:covered-table-cell/>",
        make_cell_xml("c") + "<table:table-cell/>",
    ]
    xml = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows).encode()
    content = modify_zip_member(
        SAMPLES / "loans.ods",
        "content.xml",
        lambda old: re.sub(b"(?s)<table:table-row>.*</table:table-row>", xml, old),
    )
    assert gt.read_table(save_file(content))["x"].to_list() == ["north", "north", None]


def test_xls_string_lengths_span_records(tmp_path):
    texts = ["name", *(letter * n for n in (5, 3000, 9000, 20_000, 7) for letter in "aя")]
    book = xlwt.Workbook()
    sheet = book.add_sheet("s")
    for row, text in enumerate(texts):
        sheet.write(row, 0, text)
    sheet.write_rich_text(len(texts), 0, ["rich", ("text", xlwt.Font())])
    sheet.write(len(texts) + 1, 0, "last")
    book.save(tmp_path / "t.xls")
    records = dict(workbook_sizes._iter_xls_records((tmp_path / "t.xls").read_bytes()))
    lengths = workbook_sizes._iter_xls_string_lengths(records[workbook_sizes._XLS_STRINGS])
    assert list(lengths) == [*map(len, texts), 8, 4]
    assert gt.read_table(tmp_path / "t.xls")["name"].to_list() == [*texts[1:], "richtext", "last"]


def test_parquet_page_sizes_match_pyarrow(tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(PENGUINS.with_columns(nested=[1.5, 2.5]).to_arrow(), path, row_group_size=20)
    metadata = pq.read_metadata(path)
    chunks = [metadata.row_group(i).column(j) for i in range(18) for j in range(9)]
    expected = sum(c.num_values for c in chunks), sum(c.total_uncompressed_size for c in chunks)
    assert parquet._measure_pages(parquet._read_footer(path)) == expected


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("dd/MM/yy", "13/01/60", date(1960, 1, 13)),
        ("dd/MM/yy", "13/01/2060", date(2060, 1, 13)),
        ("yyyyMMdd", "20240305", date(2024, 3, 5)),
        ("EEE, d MMM yyyy", "Tue, 5 Mar 2024", date(2024, 3, 5)),
        ("yyyy-MM-dd HH", "2024-03-05 14", datetime(2024, 3, 5, 14)),
        ("yyyy-MM-dd hh:mm", "2024-03-05 12:30", datetime(2024, 3, 5, 0, 30)),
        ("yyyy-MM-dd h:mm a", "2024-03-05 2:30 PM", datetime(2024, 3, 5, 14, 30)),
        ("yyyy-MM-dd HH:mm:ss.S", "2024-03-05 01:02:03.5", datetime(2024, 3, 5, 1, 2, 3, 5000)),
        ("yyyy-MM-dd'T'HH:mmXXX", "2024-03-05T01:00Z", datetime(2024, 3, 5, 1, tzinfo=UTC)),
        ("yyyy-MM-dd HH:mm Z", "2024-03-05 07:00 +0530", datetime(2024, 3, 5, 1, 30, tzinfo=UTC)),
    ],
)
def test_arff_dates_follow_java(save_file, pattern, cell, expected):
    header = f'@relation t\n@attribute d date "{pattern}"\n@data\n'
    assert gt.read_table(save_file(f'{header}"{cell}"\n?\n'))["d"].to_list() == [expected, None]
    with pytest.raises(gt.GaintreeError, match="'soon' in row 4"):
        gt.read_table(save_file(f"{header}soon\n"))


def test_arff_accepts_spaces_and_question_marks(save_file):
    header = "@relation t\n@attribute s string\n@attribute c {New York, Oslo}\n@data\n"
    frame = gt.read_table(save_file(header + "'?',New York\n?\tOslo\nso so , Oslo\nNA Oslo\n"))
    assert frame.rows() == [("?", "New York"), (None, "Oslo"), ("so so", "Oslo"), ("NA", "Oslo")]


def test_reader_needs_only_module_and_registry_entry(save_file, monkeypatch):
    def read_cells(source, options, required_columns):
        is_url = source.location.startswith("toy:")
        text = source.location[6:] if is_url else source.text.read()[4:]
        yield make_cells({"x": text.split("+")}, pl.Series([1, 2]))

    monkeypatch.setitem(sys.modules, "toy_reader", SimpleNamespace(read_cells=read_cells))
    reader = Reader("toy_reader", b"TOY ", url_pattern="toy://")
    monkeypatch.setitem(READERS, "toy", reader)
    assert gt.read_table(save_file("TOY 1+2"))["x"].to_list() == [1, 2]
    assert gt.read_table("toy://3+4")["x"].to_list() == [3, 4]
