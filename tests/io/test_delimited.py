import gzip
import io
import json
import re
import subprocess
import sys

import polars as pl
import pytest

import gaintree as gt
from gaintree.io import match_column
from tests.tables import get_bundled_path, get_public_directory, load_public

pytestmark = pytest.mark.filterwarnings("error::gaintree.GaintreeWarning")

CLEAN = get_bundled_path("penguins").read_text().replace("Dream", "Dréam’s €")
EXPECTED = pl.read_csv(CLEAN.encode())
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = re.sub(r";([3-6])([0-9]{3});", r";\1.\2;", CLEAN.replace(",", ";").replace(".", ","))
VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "German": GERMAN,
    "quoted thousands": re.sub(r",([3-6])([0-9]{3}),", r',"\1,\2",', CLEAN),
    "quoted decimal commas": re.sub(r"([0-9]+)\.([0-9]+)", r'"\1,\2"', CLEAN),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces around quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "stray spaces": CLEAN.replace(",", " , "),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("o\n", "o\r").replace("e\n", "e\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n", 9) + ",,,,,,,\n  \n\n",
    "empty trailing columns": CLEAN.replace("\n", ",,\n"),
    "empty trailing columns in the header": f"{HEADER},,\n{BODY}",
    "empty trailing columns below it": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": "Penguins, by species; 2007\n\n" + CLEAN,
    "padded title": "species,,,,,,,\nExported,today,,,,,,\n,,,,,,,\n" + CLEAN,
    "title over semicolons": "Pinguine, 2007, gewogen\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "spaces": re.sub(r"(?<=,)(?=[,\n])", "NA", CLEAN)
    .replace(" €", "€")
    .replace(",", "   ")
    .replace("Dréam’s€", '"Dréam’s €"'),
    "single quotes": CLEAN.replace("Dréam’s €", "'Dréam’s €'"),
    "as R writes it": re.sub(
        r"(?<=,)(?=[,\n])", "NA", re.sub(r"[^\W\d][^,\n]+", r'"\g<0>"', CLEAN)
    ),
    "NA": re.sub(r"(?<=,)(?=[,\n])", "NA", CLEAN),
    "question marks": re.sub(r"(?<=,)(?=,)", "?", CLEAN),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
}


@pytest.mark.parametrize("target", [None, "SPECIES"])
@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_csv_variant_matches_clean_table(save_file, content, target):
    frame = gt.read_table(save_file(content), target=target)
    assert frame.schema == EXPECTED.schema
    assert frame.equals(EXPECTED)


@pytest.mark.parametrize("variant", ["German", "gzip", "UTF-16"])
def test_read_table_reads_stdin(monkeypatch, save_file, variant):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(save_file(VARIANTS[variant]).read_bytes()))
    )
    assert gt.read_table("-").equals(EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Row 3 has 2 cells, but the header has 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "Row 3 has 4 cells.*--separator"),
        ("a,b,c\n1,2,3\n4,5,6,\n6,7,8\n", "Row 3 has 4 cells"),
        ("a,b,c\n1,2\n4,5,6,7\n", "Row 2 has 2 cells"),
        ("a,b,c\n1,2,3\n\nsome words\n4,5,6\n", "Row 4 has 1 cell"),
        ("a,b,c\n1,2,3\ncut sho", "Row 3 has 1 cell"),
        ('a,b,c\n"1,1",2,3\n"4,4",5\n', "Row 3 has 2 cells"),
        ('t\n\na,b,c\n"x\ny",2,3\n4,5', "Row 6 has 2 cells"),
        ('a,b\n1,"x\n2,y\n', "Row 2 opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "Row 2 opens a quote"),
        ("a,b,a \n1,2,3\n", "columns 1 and 3 are both called 'a'"),
        ("a,b\n1,x\n\n2,x\nthree,x\n", "'three' in row 5"),
        ("a,^b$\n1,x\n", "pattern of names"),
        ("", "empty"),
        (" \n,,\n", "empty"),
        (gzip.compress(CLEAN.encode())[:-40], "cut short"),
    ],
)
def test_read_table_raises_on_malformed_csv(save_file, content, message):
    with pytest.raises(gt.GaintreeError, match=rf"table\.csv: .*{message}"):
        gt.read_table(save_file(content))


def test_error_in_later_block_has_row_number(save_file, small_blocks):
    with pytest.raises(gt.GaintreeError, match="Row 346 has 2 cells"):
        gt.read_table(save_file(CLEAN + "a,b\n"))


def test_quotes_within_cells(save_file):
    frame = gt.read_table(save_file('a,b\n5" nail,1\n"say ""no""",2\n"x\r\ny",3\n6" nail,4\n'))
    assert frame["a"].to_list() == ['5" nail', 'say "no"', "x\ny", '6" nail']


def test_quoted_cell_spans_blocks(save_file, small_blocks):
    cell = "line\n" * 200 + "end"
    assert gt.read_table(save_file(f'a,b\nx,1\n"{cell}",2\nz,3\n'))["a"].to_list() == [
        "x",
        cell,
        "z",
    ]


def test_semicolon_is_detected_despite_commas_in_cells(save_file):
    frame = gt.read_table(save_file("height, cm;weight, kg\n1,5;2,5\n3,25;4,75\n"))
    assert frame.to_dict(as_series=False) == {"height, cm": [1.5, 3.25], "weight, kg": [2.5, 4.75]}


def test_unnamed_column_with_values_is_read(save_file):
    assert gt.read_table(save_file(",y\n0,5\n1,6\n")).columns == ["column_1", "y"]


def test_options_override_detection(save_file):
    assert gt.read_table(save_file("a b\n1  2\n"), separator="space").row(0) == (1, 2)
    assert (
        gt.read_table(save_file("a,b\nда,1\n".encode("cp1251")), encoding="cp1251")["a"][0] == "да"
    )
    assert gt.read_table(save_file("x,y\na,b\n1,2\n"), header_row=2).columns == ["a", "b"]
    with pytest.raises(gt.GaintreeError, match=r"not utf-8 text.*--encoding"):
        gt.read_table(save_file(b"a,b\n\xe9,1\n"), encoding="utf-8")


@pytest.mark.parametrize(
    "content",
    [
        "5.1,3.5,a\n4.9,3.0,b\n",
        "39, State-gov, 77516, <=50K\n"
        + "50, Private, 83311, >50K\n38, Private, 2156, <=50K\n" * 9
        + "28, State-gov, 5, >50K\n",
        "low,big,yes\nlow,small,no\nhigh,big,yes\n",
        "2024-01-05,7\n2024-01-06,9\n",
        "own,yes\n" * 5 + "rent,no\n" * 5,
        "1610,,,\n1620,,,\n" + "1630,2.5,1,7\n1640,1.5,3,2\n" * 3,
        "Ann,25,180\nBob,31,175\n",
    ],
)
def test_headerless_file_keeps_first_row(save_file, content):
    with pytest.warns(gt.GaintreeWarning, match="as with --header-row 0"):
        frame = gt.read_table(save_file(content))
    assert frame.height == content.count("\n")
    assert frame.equals(gt.read_table(save_file(content), header_row=0))


@pytest.mark.parametrize(
    "header", ["id,2019,2020", "0,1,2", "id,1/22/20,1/23/20", "id,25%,50%", "a,b,c"]
)
def test_numeric_header_is_recognized(save_file, header):
    assert gt.read_table(save_file(f"{header}\nx,5,6\ny,7,8\n")).columns == header.split(",")


def test_ambiguous_header_raises(save_file):
    path = save_file("kind,8,4\n" + "a,5,6\nb,7,8\n" * 5)
    with pytest.raises(gt.GaintreeError, match=r"Row 1 could be the header or data.*--header-row"):
        gt.read_table(path)
    assert gt.read_table(path, target="kind").height == 10


@pytest.mark.parametrize(
    ("encoding", "values"),
    [
        ("cp1251", ["Москва", "Омск", "Санкт-Петербург", "Нижний Новгород"]),
        ("cp1253", ["Αθήνα", "Πάτρα", "Θεσσαλονίκη"]),
        ("cp1254", ["İstanbul", "Muğla", "Şanlıurfa"]),
        ("cp932", ["東京都", "大阪府", "さいたま市", "ひたちなか市"]),
        *(
            ("cp1252", ["London"] * n_ascii + [word])
            for word in ["Genève", "Muñoz", "Tromsø", "£ tip", "AÇÃO"]
            for n_ascii in (0, 200)
        ),
    ],
)
def test_read_table_detects_windows_code_page(save_file, encoding, values):
    cells = values * 3
    text = "city,n\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells))
    assert gt.read_table(save_file(text.encode(encoding)))["city"].to_list() == cells


def test_command_prints_detected_encoding(save_file):
    path = save_file(CLEAN.encode("cp1252"))
    command = [sys.executable, "-m", "gaintree", "gains", path, "--target", "species"]
    assert (
        f"Decoded {path} as cp1252"
        in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_read_table_does_not_report_utf8_or_explicit_encoding(save_file, caplog):
    gt.read_table(save_file(CLEAN))
    gt.read_table(save_file(CLEAN.encode("cp1252")), encoding="cp1252")
    assert not caplog.records


@pytest.mark.parametrize(
    "content", ["Ann,Oslo\nBob,Rome\nCy,Bern\n", "Ann,yes\nBob,no\nCy,yes\nDi,no\nEd,no\n"]
)
def test_ambiguous_text_header_warns(save_file, content):
    with pytest.warns(gt.GaintreeWarning, match="Row 1 was taken for the header.*--header-row 0"):
        gt.read_table(save_file(content))


def test_header_above_repeated_categories_does_not_warn(save_file):
    assert gt.read_table(save_file("sky,play\n" + "sun,yes\nrain,no\n" * 3)).columns == [
        "sky",
        "play",
    ]


def test_utf8_is_read_after_ascii_head(save_file, monkeypatch):
    monkeypatch.setattr("gaintree.io.source.HEAD_BYTES", 64)
    assert (
        gt.read_table(save_file("city,n\n" + "Oslo,1\n" * 50 + "Zürich,2\n"))["city"][-1]
        == "Zürich"
    )


def test_space_aligned_columns_with_tab(save_file):
    path = save_file(
        'mpg  cyl  kg\tname\n 18.0   8   950.\t"red boat" \n  9.5   4  1200.\t"skiff"\n'
    )
    for separator in (None, "space"):
        frame = gt.read_table(path, separator=separator)
        assert frame.rows() == [(18, 8, 950, "red boat"), (9.5, 4, 1200, "skiff")]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("full name\n" + "Jo Smith\nAl Jones\n" * 20, ("Jo Smith",)),
        ("full name\tage\nJo Smith\t5\nAl Jones\t7\n", ("Jo Smith", 5)),
        ("price\n1 234\n5 678\n", (1234,)),
    ],
)
def test_spaces_within_cells_do_not_separate_them(save_file, content, row):
    assert gt.read_table(save_file(content)).row(0) == row


def test_weka_single_quotes(save_file, small_blocks):
    rows = "'a, b',1\n'it\\'s',2\n'say \"no\"',3\nO'Neil,4\n" * 20
    cells = gt.read_table(save_file(f"x,n\n{rows}"))["x"].to_list()
    assert cells == ["a, b", "it's", 'say "no"', "O'Neil"] * 20


def test_apostrophe_is_not_quote(save_file):
    assert gt.read_table(save_file("x,n\n'90s,1\n'a',2\n"))["x"].to_list() == ["'90s", "'a'"]


def test_only_unquoted_na_is_missing(save_file, small_blocks):
    path = save_file('"code","n"\n' + '"US",1\n"NA",2\nNA,"NA"\n' * 30)
    assert gt.read_table(path).rows() == [("US", 1), ("NA", 2), (None, None)] * 30
    assert gt.read_table(save_file('x,n\n"NA",1\nyes,2\n'))["x"].to_list() == ["NA", "yes"]


def test_error_lists_every_invalid_cell(save_file):
    rows = (
        "".join(f"{n},2024-01-01\n" for n in range(40))
        + "n.d.,soon\nabout 5,2024-01-01\nn.d.,2024-01-01\n"
    )
    listed = r"(?s)'n.d.' in row 42, 'about 5' in row 43\..*Column 'day'.*'soon' in row 42"
    with pytest.raises(gt.GaintreeError, match=listed):
        gt.read_table(save_file(f"size,day\n{rows}"))
    with pytest.raises(gt.GaintreeError, match=r"Row 3 has 1 cell.*do not fit: 5\."):
        gt.read_table(save_file("a,b\n1,2\n3\n4,5\n6,7,8\n9,0\n"))


def test_repeated_header_warns(save_file):
    with pytest.warns(gt.GaintreeWarning, match="Row 346 repeats the header"):
        assert gt.read_table(save_file(CLEAN * 2)).equals(pl.concat([EXPECTED] * 2))


def test_class_label_as_target_raises():
    with pytest.raises(gt.GaintreeError, match=r"no column 'yes'.*The columns are 'outlook'"):
        gt.read_table(get_bundled_path("weather"), target="yes")


def test_match_column_ignores_case():
    assert match_column(" SPECIES", ["island", "Species"]) == "Species"
    assert match_column("a", ["A", "a"]) == "a"
    with pytest.raises(gt.GaintreeError, match="could be 'Ab', 'aB'"):
        match_column("ab", ["Ab", "aB"])
    with pytest.raises(gt.GaintreeError, match="Did you mean 'Species'"):
        match_column("speces", ["island", "Species"])


def test_public_tables_need_no_options():
    for name, metadata in json.loads((get_public_directory() / "index.json").read_text()).items():
        frame, (X, _) = gt.read_table(get_public_directory() / metadata["file"]), load_public(name)
        assert frame.shape == (X.height, X.width + 1)
        numbers = X.select(pl.selectors.numeric())
        assert frame.select(numbers.columns).equals(numbers), name


def test_title_containing_target_is_not_header(save_file):
    path = save_file("Outcome:,play\n\nsky,wind,play\nsun,1,yes\nrain,2,no\n")
    assert gt.read_table(path, target="play").columns == ["sky", "wind", "play"]


def test_header_without_row_name_column(save_file):
    with pytest.warns(gt.GaintreeWarning, match=r"row names.*In .*table\.csv"):
        table = gt.read_table(save_file("mpg,cyl\nMazda,21.5,6\nFiat,32.4,4\n"))
    assert table.row(1, named=True) == {"column_1": "Fiat", "mpg": 32.4, "cyl": 4}
    assert gt.read_table(save_file("mpg,cyl\n21.5,6,\n32.4,4,\n")).columns == ["mpg", "cyl"]


@pytest.mark.parametrize(
    "extra_rows", [",Response,Response\n", "years,,Open answer\n{1},{2},{3}\n"]
)
def test_extra_header_rows_are_skipped(save_file, extra_rows):
    path = save_file("age,mode,renew\n" + extra_rows + "31,bus,yes\n45,car,no\n" * 30)
    with pytest.warns(gt.GaintreeWarning, match="skipped as a part of the header"):
        assert len(gt.read_table(path)) == 60
    assert len(gt.read_table(path, header_row=1, categorical=["age"])) > 60


@pytest.mark.parametrize("first_row", ["50,tram,maybe", "N/A,,maybe", ",tram,yes"])
def test_unusual_first_data_row_is_kept(save_file, first_row):
    path = save_file(f"age,mode,renew\n{first_row}\n" + "31,bus,yes\n45,car,no\n" * 30)
    assert len(gt.read_table(path)) == 61
