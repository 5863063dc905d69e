"""Save rows in each format, with libraries other than those that read them."""

import csv
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

SAMPLES = Path(__file__).with_name("samples")  # invented rows, written by xlwt, odfpy and ReadStat


def save_rows(path, rows):
    """The first row names the columns. The path's extension chooses the format."""
    if path.suffix == ".xlsx":
        return save_sheets(path, {"Sheet1": rows})
    records = [dict(zip(rows[0], row, strict=False)) for row in rows[1:]]
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def save_sheets(path, sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def save_column(path, cells):
    return save_rows(path, [["x", "y"], *([cell, "a"] for cell in cells)])


def modify_zip_member(path, member, transform):
    """Return the bytes of a zipped workbook, with `transform` applied to one member."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, transform(old.read(name)) if name == member else old.read(name))
    return buffer.getvalue()
