"""Start PostgreSQL and MariaDB for the tests, in temporary directories, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import pytest


@contextmanager
def start_postgresql():
    psycopg = pytest.importorskip("psycopg")
    directories = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    initdb, postgres = _find_programs("PostgreSQL", directories, "initdb", "postgres")
    with _make_server_directory("postgres") as (server_directory, as_user):
        port = _find_free_port()
        setup = [
            initdb,
            "-D",
            server_directory / "data",
            "-U",
            "test",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([*setup, "--no-locale"], check=True, capture_output=True, **as_user)
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            "jit=off",
        ]
        start = [
            postgres,
            "-D",
            server_directory / "data",
            "-p",
            str(port),
            *(f"-c{s}" for s in settings),
        ]

        def connect():
            return psycopg.connect(
                host="127.0.0.1", port=port, user="test", dbname="postgres", autocommit=True
            )

        with _run_server(
            start, server_directory, as_user, connect, psycopg.OperationalError
        ) as connection:
            connection.execute("SET TIME ZONE 'America/Lima'")
            yield Server(connection, "postgres", '"', POSTGRES_TYPES)


@contextmanager
def start_mariadb():
    pymysql = pytest.importorskip("pymysql")
    install, daemon = _find_programs("MariaDB", ["/usr/sbin"], "mariadb-install-db", "mariadbd")
    with _make_server_directory("mysql") as (server_directory, as_user):
        port = _find_free_port()
        common = [
            "--no-defaults",
            f"--datadir={server_directory / 'data'}",
            "--innodb-log-file-size=4M",
        ]
        setup = [install, *common, "--auth-root-authentication-method=normal"]
        subprocess.run(setup, check=True, capture_output=True, **as_user)
        start = [daemon, *common, "--bind-address=127.0.0.1", f"--port={port}"]
        start += [
            f"--socket={server_directory / 'socket'}",
            f"--pid-file={server_directory / 'pid'}",
        ]

        def connect():
            return pymysql.connect(host="127.0.0.1", port=port, user="root", database="test")

        with _run_server(
            start, server_directory, as_user, connect, pymysql.OperationalError
        ) as connection:
            yield Server(connection, "mysql", "`", MARIADB_TYPES)


POSTGRES_TYPES = {pl.Float32: "REAL", pl.Float64: "FLOAT8", pl.Datetime: "TIMESTAMP"}
MARIADB_TYPES = {
    pl.Float32: "FLOAT",
    pl.Float64: "DOUBLE",
    pl.Datetime: "DATETIME(6)",
    pl.String: "VARCHAR(40) CHARACTER SET utf8mb4",  # ignores case, accents and trailing spaces
}
COMMON_TYPES = {pl.Int64: "BIGINT", pl.Date: "DATE", pl.Boolean: "BOOLEAN", pl.String: "TEXT"}


class Server:
    def __init__(self, connection, dialect, quote, types):
        self.connection, self.dialect, self.quote = connection, dialect, quote
        self.types = COMMON_TYPES | types

    def filter_storable_values(self, frame):
        """The rows with the values that this database can store."""
        columns = []
        for column in frame:
            if column.dtype == pl.Datetime:
                column = column.dt.cast_time_unit("us")
            elif column.dtype.is_float() and self.dialect == "mysql":
                column = column.clone().scatter((~column.is_finite()).arg_true(), None)
            columns.append(column)
        return pl.DataFrame(columns)

    def run_query(self, query, frame):
        """The query's rows, in the order of the frame's."""
        column_definitions = ["row_id INTEGER"]
        for column in frame:
            zoned = getattr(column.dtype, "time_zone", None)
            kind = self.types[column.dtype.base_type()]
            kind += "TZ" if zoned and self.dialect == "postgres" else ""
            name = column.name.replace(self.quote, self.quote * 2)
            column_definitions.append(f"{self.quote}{name}{self.quote} {kind}")
        in_utc = frame.with_columns(
            pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
        )
        with self.connection.cursor() as cursor:
            cursor.execute("DROP TABLE IF EXISTS data")
            cursor.execute(f"CREATE TABLE data ({', '.join(column_definitions)})")
            placeholders = ", ".join(["%s"] * len(column_definitions))
            cursor.executemany(
                f"INSERT INTO data VALUES ({placeholders})", in_utc.with_row_index().rows()
            )
            cursor.execute(query)
            return sorted(cursor.fetchall(), key=lambda row: row[0])


def _find_programs(title, directories, *names):
    paths = [
        shutil.which(n, path=os.pathsep.join([*directories, os.environ["PATH"]])) for n in names
    ]
    if not all(paths):
        pytest.skip(f"{title} is not installed")
    return paths


@contextmanager
def _make_server_directory(account):
    """Yield a directory and the `Popen` arguments for `account`: neither server runs as root."""
    with tempfile.TemporaryDirectory() as directory:
        as_user = {"cwd": directory}
        if os.geteuid() == 0:
            shutil.chown(directory, account)
            as_user |= {"user": account, "group": account, "extra_groups": []}
        yield Path(directory), as_user


def _find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _run_server(command, server_directory, as_user, connect, connection_error):
    log = server_directory / "log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **as_user)
    try:
        deadline = time.monotonic() + 120
        while True:
            time.sleep(0.2)
            assert process.poll() is None, log.read_text()
            try:
                connection = connect()
                break
            except connection_error:
                assert time.monotonic() < deadline, log.read_text()
        with closing(connection):
            yield connection
    finally:
        process.send_signal(signal.SIGQUIT)  # both stop at once on it
        process.wait()
