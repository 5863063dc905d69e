"""Optimal trees beside ConTree's, at depths 2 and 3: `python -m benchmarks.optimal [TABLE ...]`.

GAINTREE_TABLES must name the directory of public tables. Naming tables prints without publishing.
"""

import statistics
import sys
import time

import numpy as np
import polars as pl
from pycontree import ConTree
from sklearn import datasets

import gaintree as gt
from benchmarks.publish import describe_machine, format_table, publish_section
from tests.tables import load_public

BUNDLED = {
    "wine": datasets.load_wine,
    "breast-cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}
DEPTHS = {
    "iris": (2, 3),
    "wine": (2, 3),
    "breast-w": (2, 3),
    "breast-cancer": (2, 3),
    "vehicle": (2, 3),
    "digits": (2,),  # the larger tables would make the run too long at depth 3
    "spambase": (2,),
    "letter": (2,),
}
SECONDS_OF_REPEATS = 1.0


def load_table(name):
    """Return float rows without missing values, which ConTree rejects, and class indices."""
    if name in BUNDLED:
        return BUNDLED[name](return_X_y=True)
    X, y = load_public(name)
    X = X.cast(pl.Float64).to_numpy()
    is_complete = ~np.isnan(X).any(axis=1)
    return X[is_complete], np.unique(y.to_numpy()[is_complete], return_inverse=True)[1]


def measure_fit(model, X, y):
    """The seconds of the fastest fit among those that start within a second, and its errors."""
    times = []
    while sum(times) < SECONDS_OF_REPEATS:
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times), int((model.predict(X) != y).sum())


def compare_fits(X, y, depth):
    """The errors, and the seconds of ConTree, of gaintree on one thread, and on all."""
    estimators = [
        gt.OptimalTreeClassifier(max_depth=depth, time_limit=None, n_jobs=n) for n in (1, -1)
    ]
    results = [measure_fit(model, X, y) for model in (ConTree(max_depth=depth), *estimators)]
    seconds, errors = zip(*results, strict=True)
    if len(set(errors)) > 1:
        raise SystemExit(f"The optima differ at depth {depth}: {errors}")
    return errors[0], seconds


def main(names):
    gt.OptimalTreeClassifier().fit(*load_table("iris"))  # compiles
    gt.OptimalTreeClassifier().fit(*load_table("breast-w"))
    rows, ratios = [], []
    for name in names or DEPTHS:
        X, y = load_table(name)
        for depth in DEPTHS[name]:
            errors, (peer, single, shared) = compare_fits(X, y, depth)
            ratios.append((peer / single, peer / shared))
            times = [f"{1000 * seconds:,.1f}" for seconds in (peer, single, shared)]
            size = f"{len(X):,} × {X.shape[1]}"
            rows.append([name, size, str(depth), f"{errors:,}", *times, f"{peer / single:.2f}"])
            print(*rows[-1], file=sys.stderr)
    header = ["table", "size", "depth", "errors", "ConTree, ms", "one thread, ms", "all cores, ms"]
    single, shared = map(statistics.geometric_mean, zip(*ratios, strict=True))
    report = (
        f"{format_table([*header, 'ConTree ÷ one thread'], rows)}\n\n"
        f"By geometric mean gaintree is {single:.2f} times as fast as ConTree on one thread, and "
        f"{shared:.2f} times on all cores. Measured on {describe_machine()}."
    )
    if names:
        print(report)
    else:
        publish_section("docs/performance.md", "optimal", report)


if __name__ == "__main__":
    main(sys.argv[1:])
