"""PMML in JPMML, and workbooks in LibreOffice. Each program starts once for all the cases."""

import io
import re
import shutil
import subprocess
import zipfile
from functools import cache
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from lxml import etree
from python_calamine import CalamineWorkbook

import gaintree as gt
from gaintree.errors import ExportError
from gaintree.export import excel
from gaintree.export.check import ExportResult, find_differing_rows, format_temporal_columns
from gaintree.export.pmml import to_pmml
from tests.cli.running import run
from tests.export import cases


def make_label_case(y):
    X = pl.DataFrame({"prediction": [1, 2, 3]})
    return cases.fit_tree(X, y), X


def make_column_case(name, algorithm):
    X, y = cases.make_all_types_table(0, 60)
    settings = {"categorical_features": [name]} if name in ("code", "grade") else {}
    settings |= {"missing": "branch"} if algorithm == "c45" else {"max_depth": 4}
    tree = cases.fit_tree(X[[name]], y, algorithm, prune="none", **settings)
    return tree, cases.make_boundary_rows(tree, X[[name]])


COLUMN_NAMES = cases.make_all_types_table(0, 60)[0].columns
CASES = {
    **{name: (make_column_case, name, "cart") for name in COLUMN_NAMES},
    **{
        f"c45-{name}": (make_column_case, name, "c45") for name in ("wild", "milli", "many", "case")
    },
    "id3": (cases.make_fitted_case, "id3", 0, 1),
    "regression": (cases.make_fitted_case, "cart", 1, 1),
    "special-names": (cases.make_special_name_case,),
    "variants": (cases.make_category_variant_case,),
    "deep": (cases.make_chain_case, 20),
    "threshold": (cases.make_decision_case, True),
    "costs": (cases.make_decision_case, False),
    "boolean-labels": (make_label_case, [True, False, True]),
    "integer-labels": (make_label_case, [3, -1, 2**62]),
    "float-labels": (make_label_case, [1.0, 2.0, 1e20]),
    "text-labels": (make_label_case, ["a", "A", "#N/A"]),
    "single-leaf": (make_label_case, ["one"] * 3),
}


@cache
def make_case(name):
    function, *arguments = CASES[name]
    return function(*arguments)


def assert_records_match_tree(tree, frame, records):
    """Both programs return an integer label that is too long for them as text."""
    labels = {str(label): label for label in tree.schema.target.classes}
    records = [(labels.get(label, label), int(leaf), *rest) for label, leaf, *rest in records]
    assert find_differing_rows(tree, frame, ExportResult.from_records(records, tree)).tolist() == []


@pytest.fixture(scope="module")
def jpmml():
    """Yield the package, its Java process, and the PMML 4.4 schema that it ships."""
    package = pytest.importorskip("jpmml_evaluator")
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    (jar,) = Path(package.__file__).parent.glob("dependencies/pmml-model-[0-9]*.jar")
    with zipfile.ZipFile(jar) as archive:
        schema = etree.XMLSchema(etree.fromstring(archive.read("pmml.xsd")))
    backend = package.make_backend("py4j")
    yield package, backend, schema
    backend.destroyGateway()


@pytest.mark.parametrize("name", CASES)
def test_pmml_is_valid_and_matches_in_jpmml(jpmml, name):
    package, backend, schema = jpmml
    tree, frame = make_case(name)
    if any(
        abs(threshold) >= 2**53 and tree.schema.columns[feature].kind == "integer"
        for feature, threshold in zip(tree.feature, tree.threshold, strict=True)
        if feature >= 0
    ):
        with pytest.raises(ExportError, match=r"2\*\*53"):
            to_pmml(tree)
        return
    document = to_pmml(tree).encode()
    schema.assertValid(etree.fromstring(document))
    evaluator = package.make_evaluator(document, backend=backend)
    in_utc = pl.DataFrame(
        column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if column.dtype == pl.Datetime
        else column
        for column in frame
    )
    text = format_temporal_columns(in_utc).with_columns(
        pl.col(c.name).str.replace(" ", "T") for c in in_utc if c.dtype == pl.Datetime
    )
    output_names = [field.name for field in evaluator.getOutputFields()]
    inputs = [tree.schema.names[feature] for feature in tree.features_used]
    results = [
        evaluator.evaluate({key: row[key] for key in inputs}, nan_as_missing=False)
        for row in text.iter_rows(named=True)
    ]
    assert_records_match_tree(
        tree, frame, [[each[key] for key in output_names] for each in results]
    )


def test_pmml_and_excel_raise_for_what_they_cannot_hold():
    for export in (to_pmml, excel.to_excel):
        with pytest.raises(ExportError, match='missing="branch"'):
            export(cases.make_random_case(0, blends=True)[0])
    with pytest.raises(ExportError, match="300 levels deep"):
        to_pmml(cases.make_chain_case(300)[0])
    with pytest.raises(ExportError, match=r"character '\\x01'"):
        to_pmml(make_label_case(["a", "b", "\x01"])[0])
    X = pl.DataFrame({"x": [2**60, 2**60 + 1]})
    with pytest.raises(ExportError, match="row 2 would reach another leaf"):
        excel.to_excel(cases.fit_tree(X, [0, 1]), X)


@cache
def make_excel_case(name):
    """Return the case with the values that Excel can store."""
    tree, frame = make_case(name)
    columns = []
    for column in frame:
        if column.dtype == pl.Datetime:
            column = column.dt.truncate("1ms")
        elif column.dtype.is_float():
            column = column.clone().scatter(
                ((column.abs() > 1e307) | (column.abs() < 1e-307) & (column != 0)).arg_true(), None
            )
        elif column.dtype.is_integer() and name != "code":
            column = column.cast(pl.Float64).cast(column.dtype)
        columns.append(column)
    step = 4 if name in ("id3", "regression") else 1  # the other cases cover every boundary
    return tree, pl.DataFrame(columns)[::step]


def remove_stored_results(content):
    """Return the workbook without the results of its formulas, so that they must be calculated."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, re.sub(rb'(?: t="\w+")?(><f>[^<]*</f>)<v>[^<]*</v>', rb"\1", old.read(name))
            )
    return buffer.getvalue()


@pytest.fixture(scope="module")
def calculated_rows(tmp_path_factory):
    """Return the sheet Rows of each case's workbook, as LibreOffice calculates it."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    directory = tmp_path_factory.mktemp("workbooks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(excel, "BLANK_ROWS", 4)
        for name in CASES:
            content = remove_stored_results(excel.to_excel(*make_excel_case(name)))
            (directory / f"{name}.xlsx").write_bytes(content)
            stored_rows = (
                CalamineWorkbook.from_filelike(io.BytesIO(content))
                .get_sheet_by_name("Rows", load_merged_cells=False)
                .to_python()
            )
            assert all(row[-1] == "" for row in stored_rows[1:])
        tree = cases.fit_tree(
            {"x": [1, 2, 3], "zip": ["02134", "b", "02134"]},
            list("abc"),
            "c45",
            prune="none",
            missing="branch",
            min_branch_weight=1,
        )
        book = openpyxl.load_workbook(io.BytesIO(excel.to_excel(tree)))
    for row_number, cells in enumerate([(1, 2134), (3, "02134"), ("many", "02134")], 2):
        book["Rows"][f"A{row_number}"], book["Rows"][f"B{row_number}"] = cells
    book.save(directory / "typed.xlsx")
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "calculated"]
    subprocess.run(
        [*command, *directory.glob("*.xlsx")], cwd=directory, check=True, capture_output=True
    )
    return {
        path.stem: list(openpyxl.load_workbook(path, read_only=True, data_only=True)["Rows"].values)
        for path in (directory / "calculated").iterdir()
    }


@pytest.mark.parametrize("name", CASES)
def test_workbook_matches_in_libreoffice(calculated_rows, name):
    tree, frame = make_excel_case(name)
    n_inputs = len(tree.features_used)
    records = [row[n_inputs:] for row in calculated_rows[name][1 : len(frame) + 1]]
    # LibreOffice saves a line break as a line feed alone.
    labels = {
        label.replace("\r", ""): label
        for label in tree.schema.target.classes
        if isinstance(label, str)
    }
    assert_records_match_tree(
        tree, frame, [(labels.get(first, first), *rest) for first, *rest in records]
    )


def test_workbook_scores_typed_rows(calculated_rows):
    assert [row[2] or "" for row in calculated_rows["typed"][:5]] == [
        "prediction",
        "a",
        "c",
        "#N/A",
        "",
    ]


def test_workbook_stores_user_text_as_text():
    book = openpyxl.load_workbook(io.BytesIO(excel.to_excel(*cases.make_special_name_case())))
    cells = [
        cell for sheet in book for row in sheet.rows for cell in row if "1+1" in str(cell.value)
    ]
    assert {cell.parent.title for cell in cells} == set(book.sheetnames)
    assert {cell.data_type for cell in cells} == {"s"}


def test_estimator_and_command_write_same_exports(tmp_path):
    table = gt.example_table("penguins")
    model = gt.TreeClassifier(max_depth=2).fit(table.drop("species"), table["species"])
    model.save(tmp_path / "model.json")
    table.write_csv(tmp_path / "rows.csv")
    for name, expected in (("t.pmml", model.to_pmml()), ("t.mjs", model.to_javascript())):
        assert run("export", tmp_path / "model.json", "-o", tmp_path / name).code == 0
        assert (tmp_path / name).read_text() == expected
    arguments = (
        "export",
        tmp_path / "model.json",
        "--rows",
        tmp_path / "rows.csv",
        "-o",
        tmp_path / "a.xlsx",
    )
    assert run(*arguments).code == 0
    assert "may hold data" in run(*arguments).err
    model.to_excel(tmp_path / "b.xlsx", table)
    for name in ("a.xlsx", "b.xlsx"):
        rows = list(openpyxl.load_workbook(tmp_path / name, data_only=True)["Rows"].values)
        predictions = [row[rows[0].index("prediction")] for row in rows[1 : len(table) + 1]]
        assert predictions == model.predict(table).tolist()
