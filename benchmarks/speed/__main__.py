"""Measure speed and memory, and write docs/performance.md."""

import argparse
import datetime as dt
import math
import statistics
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from benchmarks.publish import (
    ROOT,
    describe_machine,
    format_duration,
    format_table,
    publish_section,
)
from benchmarks.speed import chart
from benchmarks.speed.runner import (
    OTHER,
    Runner,
    find_source_directory,
    make_environment_without_avx512,
)
from benchmarks.speed.tables import ADVERSE_KINDS

PAGE = "docs/performance.md"
SKLEARN = "scikit-learn"
PACKAGES = {SKLEARN: "scikit-learn", "LightGBM": "lightgbm", "XGBoost": "xgboost-cpu", "YDF": "ydf"}
SHALLOW = {"regression": True, "max_depth": 8}
REAL = [SKLEARN, "YDF"]

# name, table, settings, and peers
WORKLOADS = [
    ("1M × 20, depth 8", "1M", {"max_depth": 8}, ["LightGBM", "XGBoost", "YDF"]),
    ("1M × 20, fully grown", "1M", {}, [SKLEARN, "XGBoost", "YDF"]),
    ("1M × 20, our default against their unpruned", "1M", {"prune": "auto"}, [SKLEARN]),
    ("1M × 20, float64", "1M float64", {}, []),
    ("1M × 20, Gini", "1M", {"criterion": "gini"}, []),
    ("500k × 20, fractional weights", "weighted", {}, []),
    ("500k × 20, regression", "regression", {"regression": True}, [SKLEARN]),
    ("500k × 20, depth 8, Poisson", "counts", SHALLOW | {"criterion": "poisson"}, [SKLEARN]),
    (
        "500k × 20, depth 8, absolute error",
        "regression",
        SHALLOW | {"criterion": "absolute_error"},
        [SKLEARN],
    ),
    (
        "500k × 20, depth 8, monotonic",
        "regression",
        SHALLOW | {"monotonic_cst": [1, 0, -1, 0] * 5},
        [SKLEARN],
    ),
    ("200k × 20, 10 classes", "10 classes", {}, [SKLEARN]),
    ("5,000 × 2,000", "wide", {}, [SKLEARN]),
    ("flights", "flights", {}, REAL),
    ("adult", "adult", {}, REAL),
    ("letter", "letter", {}, REAL),
    ("150 × 4 (iris)", "iris", {}, [SKLEARN]),
    ("1,000 × 20", "1k", {}, [SKLEARN]),
]
FIT_HEADER = ["workload", "library", "time", "leaves", "peak MB", "gaintree is faster by"]


def format_ratio(ratio):
    return f"{ratio:.3g}×"


def alternate_fits(runner, table, settings, peers):
    """Return each library's fit. gaintree's is timed both before and after the others."""
    runs = [runner.fit("gaintree", table, **settings)]
    unpruned = {name: value for name, value in settings.items() if name != "prune"}
    fits = {}
    if runner.other_checkout:
        with suppress(SystemExit):  # it may lack this row's settings
            fits[OTHER] = runner.fit(OTHER, table, **settings)
    fits |= {peer: runner.fit(peer, table, **unpruned) for peer in peers}
    if fits:
        runs.append(runner.fit("gaintree", table, **settings))
    seconds = statistics.median(run["seconds"] for run in runs)
    return {"gaintree": runs[0] | {"seconds": seconds}, **fits}


def format_fit_table(fits, libraries):
    """The fits of each workload: gaintree's, and those of the given libraries."""

    def format_cells(fit):
        return [format_duration(fit["seconds"]), f"{fit['leaves']:,}", f"{fit['bytes'] / 1e6:,.0f}"]

    rows = []
    for name, by_library in fits.items():
        gaintree_result = by_library["gaintree"]
        rows.append([name, "**gaintree**", *format_cells(gaintree_result), ""])
        for library, fit in by_library.items():
            if library in libraries:
                rows.append(
                    [
                        "",
                        library,
                        *format_cells(fit),
                        format_ratio(fit["seconds"] / gaintree_result["seconds"]),
                    ]
                )
    return format_table(FIT_HEADER, rows)


def measure_rows(runner, workloads, options):
    """The fits of the chosen rows. Another checkout's are printed, but never published."""
    fits = {
        name: alternate_fits(runner, table, settings, [p for p in peers if p in options.peers])
        for name, table, settings, peers in workloads
        if not options.rows or any(text in name for text in options.rows)
    }
    if fits and runner.other_checkout:
        print(format_fit_table(fits, [OTHER]), end="\n\n")
    return fits


def output_section(options, name, markdown):
    if options.publishes:
        publish_section(PAGE, name, markdown)
    else:
        print(markdown)


def publish_fits(runner, options):
    fits = measure_rows(runner, WORKLOADS, options)
    packages = ["numba", *(PACKAGES[peer] for peer in options.peers)]
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    footer = (
        f"Measured on {dt.date.today()}: {describe_machine()} ({get_host_cpu_name()}); {versions}."
    )
    output_section(options, "fits", f"{format_fit_table(fits, PACKAGES)}\n\n{footer}")
    if options.publishes:
        panels = {
            name: {
                library: fit["seconds"] for library, fit in fits[name].items() if library != OTHER
            }
            for name, *_ in WORKLOADS[:2]
        }
        chart.draw_chart(panels, ROOT / "docs/images/speed.png")


def publish_adverse(runner, options):
    limits = {"fully grown": {}, "depth 8": {"max_depth": 8}}
    workloads = [
        (f"{kind}, {name}", kind, limits[name], []) for kind in ADVERSE_KINDS for name in limits
    ]
    if fits := measure_rows(runner, workloads, options):
        output_section(options, "adverse", format_fit_table(fits, []))


def publish_others(runner, options):
    def format_row(name, gaintree_result, peer_result, against):
        return [
            name,
            format_duration(gaintree_result),
            f"{against}: {format_duration(peer_result)}",
            format_ratio(peer_result / gaintree_result),
        ]

    gaintree_result, peer_result = (
        runner.run_measurement("predict", library, "1M") for library in ("gaintree", SKLEARN)
    )
    one, two = (
        fit["seconds"]
        for fit in runner.alternate_fits(("1M", {"n_jobs": 1}), ("1M", {"n_jobs": 2}))
    )
    rows = [
        format_row("`predict`, 1M rows", gaintree_result["all"], peer_result["all"], SKLEARN),
        format_row("`predict`, one row", gaintree_result["one"], peer_result["one"], SKLEARN),
        format_row("`fit` on two threads, 1M × 20", two, one, "one thread"),
    ]
    output_section(options, "others", format_table(["", "gaintree", "against", "faster by"], rows))


def publish_scaling(runner, options):
    small, large = runner.alternate_fits(("1M", {"max_depth": 12}), ("10M", {"max_depth": 12}))
    rows = [
        [
            name,
            format_duration(fit["seconds"]),
            format_ratio(fit["seconds"] / small["seconds"]),
            f"{fit['bytes'] / math.prod(fit['shape']):.1f}",
        ]
        for name, fit in (("1M × 20", small), ("10M × 20", large))
    ]
    header = ["depth 12", "time", "growth", "bytes a cell, beyond the input"]
    output_section(options, "scaling", format_table(header, rows))


SECTIONS = {
    "fits": publish_fits,
    "scaling": publish_scaling,
    "adverse": publish_adverse,
    "others": publish_others,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="these tables of the page")
    option("--rows", nargs="+", metavar="TEXT", help="only print the fits whose names hold a TEXT")
    option("--peers", nargs="*", choices=PACKAGES, default=PACKAGES, help="only these libraries")
    option(
        "--against", type=find_source_directory, metavar="CHECKOUT", help="also time that gaintree"
    )
    option("--without-avx512", action="store_true", help="in NumPy and Numba; only print")
    options = parser.parse_args()
    options.publishes = not (options.rows or options.without_avx512)
    with tempfile.TemporaryDirectory() as directory:
        environment = make_environment_without_avx512() if options.without_avx512 else {}
        runner = Runner(Path(directory), options.against, environment)
        for section in options.only:
            if not options.rows or section in ("fits", "adverse"):
                SECTIONS[section](runner, options)


if __name__ == "__main__":
    main()
