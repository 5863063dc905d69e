"""Input beyond a limit raises before it can exhaust memory."""

import gzip
import json
import random
import re
import subprocess
import sys
import zipfile
from functools import partial

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt

import gaintree as gt
from gaintree._util import limits
from tests.io.utils import SAMPLES, modify_zip_member

# The cap counts from the memory in use once the libraries have started their threads.
MEMORY_LIMITED_SCRIPT = """
import json, re, resource, sys
import gaintree as gt
gt.read_table(sys.argv[1])
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30,) * 2)
for path in sys.argv[2:]:
    try:
        print(json.dumps(str(gt.read_table(path).shape)))
    except gt.GaintreeError as error:
        print(json.dumps(str(error)))
"""


def iter_oversized_files(tmp_path, save_file):
    """Yield each file and the expected text of its error."""
    mebibyte = 2**20
    yield save_file(random.Random(0).randbytes(100_000), "noise.csv"), "binary file"
    yield "/dev/zero", "binary file"
    rows = gzip.compress(b"1,2\n" * mebibyte)
    yield save_file(gzip.compress(b"a,b\n") + rows * 1000, "rows.gz"), "unpacks to more than"
    yield save_file(gzip.compress(b"a" * 4 * mebibyte) * 1000, "line.gz"), "row is too long"
    yield (
        save_file("a,b\n" + "x" * (limits.MAX_CELL_CHARACTERS + 1) + ",1\n", "cell.csv"),
        "Row 2 has a cell that is too long",
    )
    yield save_file(json.dumps({"a": "x" * 2 * mebibyte}), "cell.jsonl"), "cell that is too long"
    yield save_file("c," * 3_000_000 + "y\n", "wide.csv"), "too many columns"
    yield (
        save_file("".join(f'{{"k{j}": 1}}\n' for j in range(50_000)), "keys.jsonl"),
        "cells per byte",
    )
    attributes = "".join(f"@attribute a{j} real\n" for j in range(10_000))
    yield (
        save_file(f"@relation t\n{attributes}@data\n" + "{}\n" * 100_000, "t.arff"),
        "cells per byte",
    )

    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "corners.xlsx")
    yield tmp_path / "corners.xlsx", "1,048,576 rows of 16,384 columns"
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 70 * mebibyte)
    yield tmp_path / "packed.xlsx", "unpacks to more than"
    yield from iter_oversized_workbooks(tmp_path, save_file)
    yield from iter_oversized_xls(tmp_path)
    yield from iter_oversized_parquet(tmp_path)


def iter_oversized_xls(tmp_path):
    workbook = xlwt.Workbook()
    workbook.add_sheet("s").write(65535, 255, "stray")
    workbook.save(tmp_path / "corner.xls")
    yield tmp_path / "corner.xls", "65,536 rows of 256 columns"
    workbook = xlwt.Workbook()
    sheet, text = workbook.add_sheet("s"), "x" * 32_000
    for row in range(8000):
        sheet.write(row, 0, text)
    workbook.save(tmp_path / "text.xls")
    yield tmp_path / "text.xls", "unpacks to more than"


def iter_oversized_parquet(tmp_path):
    def save_parquet(name, column, **options):
        pq.write_table(pa.table({"a": column}), tmp_path / name, compression="zstd", **options)
        return tmp_path / name

    text = "x" * 900_000
    yield save_parquet("pages.parquet", [text] * 100, use_dictionary=False), "unpacks to more than"
    repeated = pa.DictionaryArray.from_arrays([0] * 5000, [text])
    yield save_parquet("repeated.parquet", repeated, store_schema=False), "unpacks to more than"
    items = pa.ListArray.from_arrays([0, 11_000_000], pa.nulls(11_000_000, pa.bool_()))
    yield save_parquet("list.parquet", items), "cells per byte"
    runs = pl.select(a=pl.repeat(None, 20_000_000, dtype=pl.Boolean))
    runs.write_parquet(tmp_path / "runs.parquet", row_group_size=len(runs), statistics=False)
    yield tmp_path / "runs.parquet", "cells per byte"


def iter_oversized_workbooks(tmp_path, save_file):
    with xlsxwriter.Workbook(tmp_path / "text.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["x" * 32_000] * 40_000)
    yield tmp_path / "text.xlsx", "unpacks to more than"
    unaddressed = (
        b"<row>" + b"<c><v>1</v></c>" * 9000 + b'</row><row r="999999"><c><v>1</v></c></row>'
    )
    sheet = modify_zip_member(
        tmp_path / "corners.xlsx",
        "xl/worksheets/sheet1.xml",
        lambda _: b"<worksheet><sheetData>" + unaddressed + b"</sheetData></worksheet>",
    )
    yield save_file(sheet, "unaddressed.xlsx"), "999,999 rows of 9,000 columns"

    def save_ods(n_rows, n_columns, text):
        row = (
            f'<table:table-row table:number-rows-repeated="{n_rows}"><table:table-cell '
            f'table:number-columns-repeated="{n_columns}" office:value-type="string">'
            f"<text:p>{text}</text:p></table:table-cell></table:table-row><table:table-row>"
        ).encode()
        change = partial(re.sub, b"<table:table-row>", row, count=1)
        return save_file(
            modify_zip_member(SAMPLES / "loans.ods", "content.xml", change), f"{n_rows}.ods"
        )

    yield save_ods(1_000_000, 90, "x"), "cells per byte"
    yield save_ods(1000, 100, "x" * 30_000), "unpacks to more than"
    yield save_ods(1, 1, '<text:s text:c="2000000000"/>'), "unpacks to more than"


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory in a way that only Linux has")
def test_oversized_files_raise_within_memory_limit(tmp_path, save_file):
    paths, expected = zip(*iter_oversized_files(tmp_path, save_file), strict=True)
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, save_file("a,b\n1,x\n"), *paths]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=300).stdout
    for line, expected_message in zip(output.splitlines(), expected, strict=True):
        assert expected_message in json.loads(line)


def test_read_table_accepts_cell_at_length_limit(save_file):
    cell = "é" * limits.MAX_CELL_CHARACTERS
    assert gt.read_table(save_file(f"a,b\n{cell},1\n"))["a"][0] == cell


def test_read_table_accepts_deep_json_until_decoder_limit(tmp_path):
    path = tmp_path / "nested.jsonl"
    path.write_text('{"a": ' + "[" * 2_000 + "]" * 2_000 + "}")
    assert gt.read_table(path).shape == (1, 1)
    path.write_text('{"a": ' + "[" * 5_000_000 + "]" * 5_000_000 + "}")
    with pytest.raises(gt.GaintreeError, match="Row 1 is nested too deeply"):
        gt.read_table(path)
