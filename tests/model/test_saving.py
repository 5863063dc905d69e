"""A save that runs out of room, or is interrupted, leaves the old file and nothing else."""

import gc
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

import gaintree as gt
from tests.cli.running import run

resource = pytest.importorskip("resource")

PENGUINS = Path(gt.__file__).parent / "data" / "penguins.csv"
COMMANDS = {
    "model.json": ["fit", PENGUINS, "--target", "species", "--cv", 0],
    "report.html": ["report", "MODEL", PENGUINS, "--cv", 0],
    "query.sql": ["export", "MODEL", "--format", "sql"],
    **{
        f"rows.{suffix}": ["predict", "MODEL", PENGUINS]
        for suffix in ["csv", "csv.gz", "jsonl", "parquet", "xlsx"]
    },
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("saving") / "model.json"
    assert run(*COMMANDS["model.json"], "-o", path).code == 0
    return path


@contextmanager
def limit_file_size(n_bytes):
    """The system itself refuses to write more to any file, whichever library asks."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def save(path, model):
    return run(*[model if word == "MODEL" else word for word in COMMANDS[path.name]], "-o", path)


def save_over(path, model):
    path.write_text("old")
    result = save(path, model)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")
    return result


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", COMMANDS)
def test_save_on_full_disk(model, tmp_path, name):
    # First with room, or the limit would also cut short the .pyc files of what is imported late.
    assert save(tmp_path / name, model).code == 0
    with limit_file_size(200):
        result = save_over(tmp_path / name, model)
        gc.collect()  # a file left open would complain now
    assert result.code == 1
    assert "File too large" in result.err


def test_save_interrupted_before_rename(model, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    assert save_over(tmp_path / "model.json", model).code == 130
