"""C4.5's whole fit against the build time that Weka's J48 reports for the same tree.

python -m benchmarks.c45 [TABLE ...]

Needs Debian's weka, and GAINTREE_TABLES naming the directory of public tables.
"""

import re
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import gaintree as gt
from benchmarks.publish import describe_machine, format_table, publish_section
from tests.learners.multiway import weka
from tests.tables import load_public

TABLES = ["adult", "letter"]
HEADER = ["table", "rows", "leaves", "J48", "gaintree", "faster by", "on one thread", "faster by"]


def time_j48(X, y) -> tuple[float, str]:
    """The best of three build times, which leave out Java's start and reading; and the tree."""
    with tempfile.TemporaryDirectory() as directory:
        weka.write_arff(Path(directory, "table.arff"), X, y)
        runs = [weka.run_weka("trees.J48", "-t", Path(directory, "table.arff")) for _ in range(3)]
    seconds = min(float(re.search(r"to build model: ([\d.]+)", run)[1]) for run in runs)
    return seconds, weka.split_printed_trees(runs[0])[0]


def compare_table(name: str) -> list[str]:
    X, y = load_public(name, declared=True)
    j48_seconds, printed = time_j48(X, y)
    model = gt.C45Classifier(min_gap=1e-5).fit(X, y)  # also loads the compiled kernels
    weka.assert_same_as_j48(model.tree_, printed)
    line = [name, f"{len(y):,}", f"{model.get_n_leaves():,}", f"{j48_seconds:.2f} s"]
    for n_jobs in (-1, 1):
        fit = partial(model.set_params(n_jobs=n_jobs).fit, X, y)
        gaintree_seconds = min(timeit.repeat(fit, number=1, repeat=3))
        line += [f"{gaintree_seconds:.3f} s", f"{j48_seconds / gaintree_seconds:.0f}×"]
    return line


def main() -> None:
    table = format_table(HEADER, [compare_table(name) for name in sys.argv[1:] or TABLES])
    results = f"{table}\n\nBest of three runs each, on {describe_machine()}."
    if sys.argv[1:]:
        print(results)
    else:
        publish_section("docs/performance.md", "c45", results)


if __name__ == "__main__":
    main()
