"""`gaintree fit --cluster`, where no cluster is running."""

import socket
import sys

import numpy as np
import polars as pl
import pytest

from gaintree.cli import cluster
from tests.cli.running import run


@pytest.fixture
def files(tmp_path):
    """A pattern for two files, in which y is whether x reaches 5, and two rows have no label."""
    x = np.arange(200) % 10
    y = pl.Series(x // 5, dtype=pl.Float64).scatter(0, None).scatter(199, np.nan)
    for number, part in enumerate(pl.DataFrame({"x": x, "y": y}).iter_slices(100)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    return tmp_path / "*.parquet"


def test_local_cluster_starts_and_stops_silently(files, capfd):
    options = ("--cluster", "local", "--memory-limit", "2GB", "--n-jobs", 1, "--json")
    result = run("fit", files, "--target", "y", *options)
    assert (result.json["rows"], result.json["rows_without_label"]) == (198, 2)
    assert len(result.json["nodes"]) == 3
    assert "Left out 2 rows without a label" in result.err
    assert capfd.readouterr().err == ""  # where the workers' own processes would write


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--memory-limit", "plenty"], "a size such as 2GB"),
        (["--memory-limit", "2"], "at least 700MB"),
        (["--missing-value", "-1"], "--missing-value cannot go"),
        (["--algorithm", "id3"], "cannot run on Dask"),
        (["--ignore", "z"], "'z'"),
    ],
)
def test_fit_rejects_unsupported_cluster_options(files, options, expected_message):
    result = run("fit", files, "--target", "y", "--cluster", "local", *options)
    assert result.code != 0
    assert expected_message in result.err


def test_fit_rejects_pattern_without_matches(tmp_path):
    result = run(
        "fit", tmp_path / "*.parquet", "--target", "y", "--cluster", "local", "--n-jobs", 1
    )
    assert "No data file" in result.err


def test_fit_names_missing_dask_extra(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.distributed", None)
    assert "[dask]" in run("fit", files, "--target", "y", "--cluster", "local").err


def test_fit_names_unreachable_scheduler(files, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with (
        socket.socket() as reserved_socket
    ):  # bound, so that the port is nobody else's, but not listening
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved_socket.getsockname()[1]}"
        result = run("fit", files, "--target", "y", "--cluster", address)
    assert result.code == 1
    assert f"No Dask scheduler answers at '{address}'" in result.err
