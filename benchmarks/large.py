"""Fits on Dask: beside the in-memory engine and XGBoost, and on three times the workers' memory.

It writes 5 GB of Parquet, and the second part needs as much again for Dask's shuffle.
"""

import argparse
import logging
import pickle
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np

import gaintree as gt
from benchmarks.publish import describe_machine, format_table, publish_section
from benchmarks.speed.runner import OTHER, Runner, find_source_directory
from gaintree.learners.dask.workers import start_local_cluster

PAGE = "docs/performance.md"
FILE_ROWS, N_WORKERS = 250_000, 2
NAMES = [f"x{j}" for j in range(20)]


def write_files(directory, n_rows):
    """The speed benchmark's million rows, repeated with fresh noise to keep values distinct."""
    import polars as pl  # here, or every worker would load them with this module
    from sklearn.datasets import make_classification

    firsts = range(0, n_rows, FILE_ROWS)
    paths = [str(directory / f"{first:09}.parquet") for first in firsts]
    if all(Path(path).exists() for path in paths):
        return paths
    X, y = make_classification(
        10**6, 20, n_informative=10, n_redundant=2, flip_y=0.05, random_state=0
    )
    X, rng = X.astype(np.float32), np.random.default_rng(0)
    directory.mkdir(parents=True, exist_ok=True)
    for first, path in zip(firsts, paths, strict=True):
        rows = slice(first % len(y), first % len(y) + FILE_ROWS)
        noisy = X[rows] + rng.standard_normal((FILE_ROWS, 20), np.float32) / 4
        frame = pl.DataFrame(noisy, NAMES).with_columns(y=y[rows].astype(np.int8))
        frame.write_parquet(path, compression="uncompressed")
    return paths


def time_call(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def time_best_of_two(call):
    """The first touch of fresh memory is slow on a virtual machine."""
    return min(time_call(call), time_call(call), key=lambda run: run[0])


def fit_parquet(paths, depth):
    frame = dd.read_parquet(paths)
    return gt.TreeClassifier(prune="none", max_depth=depth).fit(frame[NAMES], frame["y"])


def load_kernels(paths):
    """Import, and compile or load the kernels."""
    with dask.config.set({"gaintree.hand-off-rows": FILE_ROWS // 2}):
        fit_parquet(paths[:2], 4)


def read_peak_memory(reset=False):
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def compare_with_peers(paths, other_checkout):
    import polars as pl
    import xgboost.dask

    def fit_xgboost(client):
        frame = dd.read_parquet(paths).persist()  # or its label's partitions would be fused
        rows = xgboost.dask.DaskQuantileDMatrix(client, frame[NAMES], frame["y"])
        settings = {"tree_method": "hist", "max_depth": 8, "objective": "binary:logistic"}
        loopback = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
        return xgboost.dask.train(client, settings, rows, 1, coll_cfg=loopback)["booster"]

    with start_local_cluster(N_WORKERS, "8GB") as client:
        load_kernels(paths)
        dask_seconds, model = time_best_of_two(lambda: fit_parquet(paths, 8))
        xgboost_seconds, booster = time_best_of_two(lambda: fit_xgboost(client))
    frame = pl.read_parquet(paths)
    X, y = np.ascontiguousarray(frame.drop("y").to_numpy()), frame["y"]
    local = gt.TreeClassifier(prune="none", max_depth=8)
    local.fit(X[:200_000], y[:200_000])
    memory, _ = time_best_of_two(lambda: local.fit(X, y))
    if other_checkout:
        before = time_checkout(other_checkout, X, y.to_numpy())
        print(
            f"{other_checkout} in memory: {before:.1f} s. Dask takes {dask_seconds / before:.2f}× "
            f"that."
        )
    same = "the same tree" if local.to_text() == model.to_text() else "**another tree**"
    rows = [
        [
            "gaintree in memory, from an array",
            f"{memory:.1f} s",
            "1×",
            f"{local.get_n_leaves()} leaves",
        ],
        [
            "gaintree on Dask, from Parquet",
            f"{dask_seconds:.1f} s",
            f"{dask_seconds / memory:.1f}×",
            same,
        ],
        [
            "XGBoost's Dask `hist`, from Parquet",
            f"{xgboost_seconds:.1f} s",
            f"{xgboost_seconds / memory:.1f}×",
            f"{booster.get_dump()[0].count('leaf=')} leaves, binned",
        ],
    ]
    table = format_table([f"{len(y):,} × 20, depth 8", "time", "against memory", "result"], rows)
    method = "The better of two runs each. Two workers of one thread and 8 GB each"
    return f"{table}\n\n{method}, on {describe_machine()}."


def time_checkout(source, X, y):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "rows.pickle").write_bytes(pickle.dumps((X, y, None), protocol=5))
        runner = Runner(Path(directory), source)
        return min(runner.fit(OTHER, "rows", max_depth=8)["seconds"] for _ in range(2))


class LevelHandler(logging.Handler):
    """Collects each level's log record, with the time that it took."""

    def __init__(self):
        super().__init__()
        self.records, self.count_lost = [], lambda: 0

    def emit(self, record):
        self.records.append((*record.args, record.created))
        print(
            f"{record.getMessage()}; {self.count_lost()} workers restarted so far", file=sys.stderr
        )


def measure_out_of_core(paths, limit):
    levels, log = LevelHandler(), logging.getLogger("gaintree.distributed")
    with start_local_cluster(N_WORKERS, limit) as client:
        load_kernels(paths)
        log.addHandler(levels)
        log.setLevel(logging.INFO)
        read_peak_memory(reset=True)
        workers = set(client.nthreads())
        levels.count_lost = lambda: len(workers - set(client.nthreads()))
        seconds, model = time_call(lambda: fit_parquet(paths, 10))
        peaks = [f"{peak / 1e6:,.0f} MB" for peak in client.run(read_peak_memory).values()]
        client_peak = read_peak_memory()
        n_restarted = levels.count_lost()
    log.removeHandler(levels)
    n_rows, size = len(paths) * FILE_ROWS, sum(Path(path).stat().st_size for path in paths)
    return (
        f"{n_rows:,} × 20 float32 ({size / 1e9:.1f} GB in {len(paths)} Parquet files) on two "
        f"workers of {limit / 1e6:,.0f} MB each, to depth 10: **{seconds:.0f} s**, "
        f"{model.get_n_leaves():,} leaves. The workers' resident memory peaked at "
        f"{' and '.join(peaks)}, with {n_restarted} restarts, and that of the client and scheduler "
        f"at {client_peak / 1e6:,.0f} MB. Measured on {describe_machine()}. The workers sent "
        f"{sum(record[4] for record in levels.records) / 1e9:.1f} GB of summaries."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="keep the files here, for the next run")
    parser.add_argument("--only", choices=["peers", "beyond"], help="run one of the two parts")
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument(
        "--against", type=find_source_directory, help="also time that gaintree in memory"
    )
    options = parser.parse_args()
    show = print if options.small else partial(publish_section, PAGE)
    n_rows = 2 * 10**6 if options.small else 10**7 if options.only == "peers" else 60 * 10**6
    with tempfile.TemporaryDirectory() as directory:
        paths = write_files(options.data or Path(directory), n_rows)
        if options.only != "beyond":
            show("beside peers", compare_with_peers(paths[:40], options.against))
        if options.only != "peers":
            show("beyond memory", measure_out_of_core(paths, limit=750 * 10**6))


if __name__ == "__main__":
    main()
