"""Statistics files, databases, directories and nested JSON, in Python and in the command."""

import datetime as dt
import gzip
import json
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import gaintree as gt
from gaintree._util.locations import remove_password
from gaintree.cli.commands import edit
from gaintree.io import ReadOptions, read_batches
from gaintree.io.formats import database
from gaintree.table import make_table
from tests.cli.running import run
from tests.export.servers import start_postgresql
from tests.io.utils import SAMPLES, save_rows

PASSWORD = "hunter2"


def make_loans(n_rows=120):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "income": pl.Series(rng.normal(3000, 900, n_rows).round(2)).scatter([3, 50], None),
            "region": pl.Series(rng.choice(["north", "it's", "Île"], n_rows)).scatter([7], None),
            "opened": pl.Series(rng.integers(19000, 19050, n_rows)).cast(pl.Date),
            "year": np.sort(rng.integers(2021, 2025, n_rows)),
        }
    )
    score = (pl.col("age") > 40).cast(int) + (pl.col("region") == "north") + (pl.col("year") > 2022)
    score += (pl.col("income") < 2500).cast(int) + (pl.col("opened") > dt.date(2022, 2, 1))
    return frame.with_columns(
        status=pl.when(score > 2).then(pl.lit("bad")).otherwise(pl.lit("good"))
    )


LOANS = make_loans()


@pytest.fixture(scope="module")
def postgresql():
    """Yield a connection to a server that has the table `loans`, and its URL with a password."""
    with start_postgresql() as server:
        connection = server.connection
        connection.execute(
            "CREATE TABLE loans (age int, income numeric(8, 2), region varchar(9), opened date, "
            "year smallint, status text)"
        )
        connection.cursor().executemany(f"INSERT INTO loans VALUES ({'%s, ' * 5}%s)", LOANS.rows())
        yield connection, f"postgresql://test:{PASSWORD}@127.0.0.1:{connection.info.port}/postgres"


def save_sqlite(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE loans ({', '.join(LOANS.columns)})")
        rows = LOANS.cast({"opened": pl.String}).rows()
        connection.executemany("INSERT INTO loans VALUES (?, ?, ?, ?, ?, ?)", rows)


def save_duckdb(path):
    with duckdb.connect(path) as connection:
        connection.from_arrow(LOANS.to_arrow()).create("loans")


def save_csv_partitions(path):
    for (year,), rows in LOANS.partition_by("year", as_dict=True, include_key=False).items():
        (path / f"year={year}").mkdir(parents=True)
        rows.write_csv(path / f"year={year}" / "part-0.csv")
    (path / "_SUCCESS").write_text("done")
    (path / ".part-0.csv.crc").write_bytes(b"\0\1")


SAVE_FUNCTIONS = {
    "t.parquet": LOANS.write_parquet,
    "t.jsonl": LOANS.write_ndjson,
    "t.xlsx": lambda path: save_rows(path, [LOANS.columns, *LOANS.rows()]),
    "t.sav": lambda path: pyreadstat.write_sav(LOANS, path),
    "t.zsav": lambda path: pyreadstat.write_sav(LOANS, path, compress=True),
    "t.dta": lambda path: pyreadstat.write_dta(LOANS, path),
    "t.xpt": lambda path: pyreadstat.write_xport(LOANS, path),
    "t.db": save_sqlite,
    "t.duckdb": save_duckdb,
    "polars": lambda path: LOANS.write_parquet(path, partition_by="year"),
    "arrow": lambda path: pq.write_to_dataset(LOANS.to_arrow(), path, partition_cols=["year"]),
    "csv": save_csv_partitions,
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with `LOANS` in every format, and a model that was fitted on its CSV."""
    path = tmp_path_factory.mktemp("sources")
    for name, save_table in SAVE_FUNCTIONS.items():
        save_table(path / name)
    LOANS.write_csv(path / "t.csv")
    assert fit_model(path / "t.csv", "-o", path / "model.json").code == 0
    return path


@pytest.fixture
def location(request, directory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql")[1]
    return str(directory / request.param)


every_database = pytest.mark.parametrize(
    "location", ["t.db", "t.duckdb", "postgresql"], indirect=True
)


def fit_model(location, *options):
    return run("fit", location, "-t", "status", "--cv", 0, "--prune", "none", *options)


@pytest.mark.parametrize("location", [*SAVE_FUNCTIONS, "csv/*/*.csv", "postgresql"], indirect=True)
def test_every_source_gives_same_table_tree_and_predictions(location, directory, tmp_path):
    assert gt.read_table(location)[LOANS.columns].equals(LOANS)
    result = fit_model(location, "-o", tmp_path / "model.json")
    assert result.code == 0, result.err
    expected_model = gt.load(directory / "model.json")
    assert expected_model.get_n_leaves() > 8
    assert gt.load(tmp_path / "model.json").to_text() == expected_model.to_text()
    assert PASSWORD not in result.out + result.err + (tmp_path / "model.json").read_text()
    records = run("predict", directory / "model.json", location, "--json").json
    assert [record["prediction"] for record in records] == LOANS["status"].to_list()


def test_spss_labels_order_and_missing_values(tmp_path):
    codes = [1.0, 2.0, 3.0, 9.0] * 10
    frame = pl.DataFrame({"grade": codes, "age": [20.0, 99.0, 35.0, 50.0] * 10, "twin": codes})
    labels = {
        "grade": {1: "low", 3: "high", 9: "refused"},
        "age": {99: "99 or older"},
        "twin": {1: "a", 2: "a", 3: "b", 9: "c"},
    }
    path = tmp_path / "survey.sav"
    frame = frame.with_columns(status=pl.col("grade") > 1)
    pyreadstat.write_sav(
        frame,
        path,
        variable_value_labels=labels,
        missing_ranges={"grade": [9]},
        variable_measure={"grade": "ordinal", "age": "scale"},
    )
    table = gt.read_table(path)
    assert table["grade"].dtype == pl.Enum(["low", "2", "high"])
    assert table["grade"][:4].to_list() == ["low", "2", "high", None]
    assert table["age"][:2].to_list() == [20, 99]
    assert table["twin"][:4].to_list() == ["a (1)", "a (2)", "b", "c"]
    assert gt.read_table(path, numeric=["twin"])["twin"][3] == 9
    fit_model(path, "--ignore", "age,twin", "--keep", "grade", "-o", tmp_path / "model.json")
    assert gt.load(tmp_path / "model.json").tree_.schema.columns[0].ordered


def test_model_decides_between_codes_and_labels(tmp_path):
    labels = {"age": {99: "99 or older"}}
    pyreadstat.write_dta(
        pl.DataFrame({"age": [99]}), tmp_path / "t.dta", variable_value_labels=labels
    )
    for training_value in (99, "99 or older"):
        schema = make_table(pl.DataFrame({"age": [training_value]}), [0]).schema
        assert next(read_batches(tmp_path / "t.dta", schema)).typed["age"][0] == training_value


def test_sas_labels_come_from_catalog(save_file):
    table = gt.read_table(SAMPLES / "loans.sas7bdat")
    assert table.rows()[1:3] == [(51, 980.0, "south", "low"), (None, 2100.25, None, "mid")]
    compressed = gzip.compress((SAMPLES / "loans.sas7bdat").read_bytes())
    assert gt.read_table(save_file(compressed))["grade"].to_list() == [3, 1, 2, 1]


@pytest.mark.parametrize("name", ["t.sav", "t.dta", "t.db", "t.duckdb"])
def test_truncated_binary_source_raises(directory, save_file, name):
    with pytest.raises(gt.GaintreeError, match=name):
        gt.read_table(save_file((directory / name).read_bytes()[:700], name))


@every_database
def test_database_reads_table_or_query(location):
    assert gt.read_table(location, table="LOANS").equals(LOANS)
    query = "SELECT age FROM loans WHERE status LIKE 'b%';"
    assert gt.read_table(location, query=query).equals(LOANS.filter(status="bad")[["age"]])
    assert gt.read_table(location, query="SELECT age FROM loans WHERE age < 0").shape == (0, 1)
    with pytest.raises(gt.GaintreeError, match=r"no table 'loan'\. Did you mean 'loans'"):
        gt.read_table(location, table="loan")
    with pytest.raises(gt.GaintreeError, match="Duplicate column name"):
        gt.read_table(location, query="SELECT age, age FROM loans")


@every_database
def test_database_is_read_only(location, tmp_path):
    output = tmp_path / "copy"
    for query in (
        "DELETE FROM loans RETURNING age",
        "SELECT 1; COMMIT; DROP TABLE loans",
        f"VACUUM INTO '{output}'",
        f"COPY loans TO '{output}'",
    ):
        with pytest.raises(gt.GaintreeError):
            gt.read_table(location, query=query)
    assert not output.exists()
    assert len(gt.read_table(location)) == len(LOANS)


@every_database
def test_database_streams_batches(location, monkeypatch):
    monkeypatch.setattr(database, "BATCH_CELLS", 30)
    schema = make_table(LOANS.drop("status"), LOANS["status"]).schema
    batches = [batch.typed for batch in read_batches(location, schema, ReadOptions(table="loans"))]
    assert max(map(len, batches)) <= 20
    assert pl.concat(batches, how="vertical_relaxed").equals(LOANS.drop("status"))


def test_sqlite_column_type_spans_batches(directory, monkeypatch):
    monkeypatch.setattr(database, "BATCH_CELLS", 1)
    query = "VALUES (NULL, 1, NULL), (1, 2.5, NULL), (2.5, '3', NULL)"
    rows = gt.read_table(directory / "t.db", query=f"WITH t(a, b, c) AS ({query}) SELECT * FROM t")
    assert rows.rows() == [(None, 1, None), (1, 2.5, None), (2.5, 3, None)]


def test_postgresql_types(postgresql):
    query = "SELECT true a, '2024-03-05 12:00+01'::timestamptz b, 9007199254740993::numeric c, "
    query += "'02134' d, ARRAY[1] e, 0.5::real f"
    moment = dt.datetime(2024, 3, 5, 11, tzinfo=dt.UTC)
    expected = (True, moment, 2**53 + 1, "02134", "{1}", 0.5)
    assert gt.read_table(postgresql[1], query=query).row(0) == expected


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://nobody:{0}@{1}/postgres",
        "postgresql+psycopg://test:{0}@{1}/absent",
        "postgres://{1}/absent?user=test&password={0}",
        "postgres://{1}/absent?user=test&password=a&{0}",
        "postgresql://test:%{0}@{1}/postgres",
        "postgresql://test:a@{0}@{1}/postgres",
        "mysql://test:{0}@{1}/postgres",
    ],
)
def test_error_message_omits_password(postgresql, template):
    url = template.format(PASSWORD, f"127.0.0.1:{postgresql[0].info.port}")
    for arguments in (["fit", url, "-t", "a"], ["show", url], ["fit", url, url, "-t", "a"]):
        result = run(*arguments)
        assert result.code != 0
        assert PASSWORD not in result.out + result.err


def test_editor_script_omits_password(postgresql, tmp_path, monkeypatch):
    scripts = []
    monkeypatch.setattr(
        edit, "EditorServer", lambda session, output, script: scripts.append(script())
    )
    monkeypatch.setattr(edit, "_run_server", lambda *arguments: None)
    run("edit", postgresql[1], "--table", "loans", "-t", "status", "-o", tmp_path / "model.json")
    assert "gt.read_table('postgresql://test@127.0.0.1:" in scripts[0]
    assert "table='loans'" in scripts[0]
    assert PASSWORD not in scripts[0]


def test_remove_password_keeps_other_parameters():
    assert (
        remove_password("postgres://u:p%40@h:1/d?sslmode=require")
        == "postgres://u@h:1/d?sslmode=require"
    )
    assert remove_password("postgres://h:1/d?password=a@b&user=u") == "postgres://h:1/d?user=u"
    assert remove_password("postgres://u:a/b?c@h/d") == "postgres://u@h/d"


def test_commands_take_table_and_query(directory, postgresql, tmp_path):
    model, url = directory / "model.json", postgresql[1]
    query = "SELECT * FROM loans WHERE age > 40"
    for command in ("evaluate", "explain", "drift", "segments"):
        assert run(command, model, url, "--query", query).code == 0
    assert run("export", model, "-f", "python", "--check", url, "--table", "loans").code == 0
    for test_options in (["--test", directory / "t.csv"], ["--test", url, "--test-query", query]):
        assert fit_model(url, "--table", "loans", *test_options).code == 0
    assert run("report", model, url, "--cv", 0, "-o", tmp_path / "report.html").code == 0
    assert PASSWORD not in (tmp_path / "report.html").read_text()
    assert "not for csv" in fit_model(directory / "t.csv", "--table", "loans").err


def test_partition_keys_are_typed(tmp_path):
    for keys in (
        "month=01/zip=02134/day=2024-03-05/name=a%2Fb",
        "month=12/zip=10001/day=__HIVE_DEFAULT_PARTITION__/name=c",
    ):
        (tmp_path / keys).mkdir(parents=True)
        (tmp_path / keys / "0.csv").write_text("x\n1\n")
    expected = [(1, 1, "02134", dt.date(2024, 3, 5), "a/b"), (1, 12, "10001", None, "c")]
    assert gt.read_table(tmp_path).rows() == expected


def test_directory_infers_types_from_all_files(save_file, tmp_path):
    save_file("zip,x\n10001,1\n", "part-2.csv")
    save_file("x,zip\n2.5,02134\n", "part-10.csv")
    assert gt.read_table(tmp_path).rows() == [("10001", 1), ("02134", 2.5)]
    save_file("zip,z\n10001,1\n", "part-11.csv")
    with pytest.raises(gt.GaintreeError, match=r"part-11.csv.*only one file has 'x', 'z'"):
        gt.read_table(tmp_path)
    with pytest.raises(gt.GaintreeError, match="No data file"):
        gt.read_table(tmp_path / "*.parquet")


def test_predict_does_not_overwrite_file_of_directory(directory):
    output = directory / "csv" / "year=2021" / "part-0.csv"
    result = run("predict", directory / "model.json", directory / "csv", "-o", output)
    assert "would destroy the data" in result.err


@pytest.mark.parametrize(
    "location", ["polars/*/*.parquet", "polars", "arrow", "csv"], indirect=True
)
def test_dask_frame_has_typed_partition_keys(location):
    from gaintree.io.dask_frames import read_dask_frame

    frame = pl.from_pandas(read_dask_frame(location, ReadOptions()).compute(scheduler="sync"))
    assert frame[LOANS.columns].schema == LOANS.schema
    assert frame[LOANS.columns].equals(LOANS)


def test_parquet_int96_timestamps_keep_their_range(tmp_path):
    from gaintree.io.dask_frames import read_dask_frame

    expected = [dt.datetime(1500, 1, 1), dt.datetime(9999, 12, 31)]
    path = tmp_path / "t.parquet"
    pq.write_table(
        pa.table({"t": expected}), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert gt.read_table(path)["t"].to_list() == expected
    frame = read_dask_frame(str(path), ReadOptions()).compute(scheduler="sync")
    assert pl.from_pandas(frame)["t"].to_list() == expected


def test_parquet_periods_become_dates(tmp_path):
    periods = pd.DataFrame(
        {unit: pd.period_range("1969-11-05", periods=3, freq=unit) for unit in "DMQY"}
    )
    periods.to_parquet(tmp_path / "t.parquet")
    for column in gt.read_table(tmp_path / "t.parquet"):
        assert column.to_list() == periods[column.name].dt.start_time.dt.date.tolist()


def test_nested_json_objects_become_columns(save_file):
    records = [{"a": {"b": 1, "c": {"d": "x"}}, "tags": [1]}, {"a": None, "tags": []}]
    table = gt.read_table(save_file(json.dumps(records)))
    assert table.to_dict(as_series=False) == {
        "a.b": [1, None],
        "a.c.d": ["x", None],
        "tags": ["[1]", "[]"],
    }
    with pytest.raises(gt.GaintreeError, match=r"Row 1: Duplicate name: 'a\.b'"):
        gt.read_table(save_file('{"a": {"b": 1}, "a.b": 2}'))


def test_fit_prints_sheet_and_assumed_decimals(directory, save_file):
    assert "Read the sheet 'Sheet1'" in (result := fit_model(directory / "t.xlsx")).out + result.err
    result = fit_model(save_file("x,status\n12.500,a\n3.250,b\n"))
    assert "Read 12.500 in 'x' as a decimal" in result.out + result.err
