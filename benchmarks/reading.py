"""Reading a clean CSV against `polars.read_csv`, and the memory of `gaintree predict`.

python -m benchmarks.reading [ROWS]     # with ROWS, a trial that leaves the docs alone
"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import gaintree as gt
from benchmarks.publish import describe_machine, format_table, publish_section

ROWS, COLUMNS, REPEATS = 1_000_000, 20, 5

# A child starts with its parent's peak memory, so a small launcher stands between.
LAUNCHER = """
import resource, subprocess, sys
command = [sys.executable, "-c", "from gaintree.cli import main; main()", *sys.argv[1:]]
subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def make_tables(n_rows: int) -> dict[str, pl.DataFrame]:
    rng = np.random.default_rng(0)
    floats = pl.DataFrame({f"x{j}": rng.normal(size=n_rows).round(6) for j in range(COLUMNS - 1)})
    floats = floats.with_columns(label=(pl.col("x0") + pl.col("x1") > 0).cast(pl.Int64))
    categories = pl.Series(["north", "south", "east", "west", "centre"])
    mixed = floats.with_columns(
        **{f"x{j}": rng.integers(0, 100_000, n_rows) for j in range(10, 15)},
        **{f"x{j}": categories.gather(rng.integers(0, 5, n_rows)) for j in range(15, 19)},
    )
    return {"decimals": floats, "decimals, integers and text": mixed}


def time_reading(read: Callable[[Path], pl.DataFrame], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def format_reading_table(tables: dict[str, pl.DataFrame], directory: Path) -> str:
    rows, path = [], directory / "table.csv"
    for name, table in tables.items():
        table.write_csv(path)
        assert gt.read_table(path).equals(pl.read_csv(path))
        runs = [
            (time_reading(gt.read_table, path), time_reading(pl.read_csv, path))
            for _ in range(REPEATS)
        ]
        gaintree_seconds, polars_seconds = np.median(runs, axis=0)
        rows.append(
            [
                name,
                f"{gaintree_seconds:.2f} s",
                f"{polars_seconds:.2f} s",
                f"{gaintree_seconds / polars_seconds:.1f}×",
            ]
        )
    header = [f"{len(table):,} × {COLUMNS} CSV", "`gt.read_table`", "`polars.read_csv`", "ratio"]
    return format_table(header, rows)


def measure_peak_mebibytes(*arguments: object) -> float:
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    peak = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def format_memory_table(table: pl.DataFrame, directory: Path) -> str:
    model, sample = directory / "model.json", table.head(20_000)
    gt.TreeClassifier(max_depth=6, prune="none").fit(sample[:, :-1], sample["label"]).save(model)
    rows = []
    for suffix in ("csv", "parquet"):
        source, output = directory / f"in.{suffix}", directory / f"out.{suffix}"
        peaks = []
        for copies in (1, 10):
            getattr(pl.concat([table.lazy()] * copies), f"sink_{suffix}")(source)
            peaks.append(measure_peak_mebibytes("predict", model, source, "-o", output))
            written = getattr(pl, f"scan_{suffix}")(output).select(pl.len()).collect().item()
            assert written == copies * len(table)
        rows.append([f"{suffix} to {suffix}", *(f"{peak:,.0f} MiB" for peak in peaks)])
        source.unlink()
        output.unlink()
    header = ["peak memory of `predict`", f"{len(table):,} rows", f"{10 * len(table):,} rows"]
    return format_table(header, rows)


def main() -> None:
    tables = make_tables(int(sys.argv[1]) if sys.argv[1:] else ROWS)
    with TemporaryDirectory() as directory:
        reading = format_reading_table(tables, Path(directory))
        memory = format_memory_table(tables["decimals, integers and text"], Path(directory))
    results = f"{reading}\n\n{memory}\n\nMedians of {REPEATS} runs, on {describe_machine()}."
    if sys.argv[1:]:
        print(results)
    else:
        publish_section("docs/performance.md", "reading", results)


if __name__ == "__main__":
    main()
