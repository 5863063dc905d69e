"""The small tables whose figures can be checked by hand."""

from pathlib import Path

import polars as pl

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def read_example(name):
    """X and y of patients or weekends."""
    frame = pl.read_csv(EXAMPLES / f"{name}.csv")
    return frame[:, :-1], frame[:, -1]
