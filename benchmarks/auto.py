"""How long an auto tree takes beside the default tree, and whether threads change it."""

import time

import gaintree as gt
from benchmarks.publish import describe_machine, format_table, publish_section
from benchmarks.speed.tables import TABLES


def time_fit(estimator, X, y):
    start = time.perf_counter()
    estimator.fit(X, y)
    return f"{time.perf_counter() - start:.3g} s, {estimator.get_n_leaves():,} leaves"


def main():
    rows = []
    for name, table in (("adult", "adult"), ("1M × 20", "1M")):
        X, y, _ = TABLES[table]()
        for estimator_class in (gt.TreeClassifier, gt.AutoTreeClassifier):  # loads the kernels
            estimator_class(cv=2).fit(X[:2000], y[:2000])
        auto = gt.AutoTreeClassifier()
        rows.append([name, time_fit(auto, X, y), time_fit(gt.TreeClassifier(), X, y)])
        if table == "adult":
            assert gt.AutoTreeClassifier(n_jobs=1).fit(X, y).to_text() == auto.to_text()
    header = ["table", "AutoTreeClassifier", "TreeClassifier"]
    publish_section(
        "docs/performance.md", "times", f"{format_table(header, rows)}\n\nOn {describe_machine()}."
    )


if __name__ == "__main__":
    main()
