"""The tables that tests share: the bundled ones, the public collection, and random ones."""

import datetime as dt
import json
import os
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
import pytest


def get_bundled_path(name):
    return Path(str(files("gaintree") / "data" / f"{name}.csv"))


def load_bundled(name):
    """X and y of penguins, iris, weather or weather-numeric."""
    frame = pl.read_csv(get_bundled_path(name))
    return frame[:, :-1], frame[:, -1]


def get_public_directory():
    directory = os.environ.get("GAINTREE_TABLES")
    if not directory:
        pytest.skip("GAINTREE_TABLES does not name the folder of public tables")
    return Path(directory)


def load_public(name, declared=False):
    """X and y of a public table; with `declared`, categories and classes are Polars enums."""
    metadata = json.loads((get_public_directory() / "index.json").read_text())[name]
    levels = dict(metadata["categorical"])
    if metadata["task"] == "classification":
        levels[metadata["target"]] = metadata["classes"]
    types = {
        column: pl.Enum(values) if declared else pl.String for column, values in levels.items()
    }
    path = get_public_directory() / metadata["file"]
    frame = pl.read_csv(path, schema_overrides=types, infer_schema_length=None)
    return frame.drop(metadata["target"]), frame[metadata["target"]]


def make_random_table(seed, n_rows=120, n_classes=2, missing_rate=0.1):
    """X with a column of every kind, and a y that depends on them; n_classes=0 for regression."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(0, 12, (5, n_rows))
    start = dt.datetime(2020, 1, 1)
    X = pl.DataFrame(
        {
            "float": rng.normal(size=n_rows).round(2),
            "single": rng.normal(size=n_rows).astype(np.float32),
            "integer": steps[0] - 3,
            "large": steps[1] + 2**60,
            "date": [start.date() + dt.timedelta(days=int(3 * d)) for d in steps[2]],
            "moment": [start + dt.timedelta(microseconds=int(1_000_003 * t)) for t in steps[3]],
            "text": [f"c{code % 5}" for code in steps[4]],
            "flag": rng.random(n_rows) < 0.4,
        }
    )
    signal = X["float"].to_numpy() + X["flag"].to_numpy() + rng.normal(size=5) @ (steps % 5) / 3
    signal += rng.normal(size=n_rows) / 2
    X = X.with_columns(
        c.scatter(np.flatnonzero(rng.random(n_rows) < missing_rate), None) for c in X
    )
    if not n_classes:
        return X, pl.Series("y", signal)
    ranks = signal.argsort().argsort()
    return X, pl.Series("y", [f"k{k}" for k in ranks * n_classes // n_rows])
