"""The main workloads against an earlier release and the quick peers, and then the first run.

    python -m benchmarks.release CHECKOUT [--trial]

It takes about four minutes. A trial shortens the tables, runs each once and publishes nothing.
"""

import argparse
import json
import pickle
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.publish import describe_machine, format_duration, format_table, publish_section
from benchmarks.speed.libraries import FITS, make_gaintree_model, make_scikit_learn_model
from benchmarks.speed.measure import measure_median_time
from benchmarks.speed.runner import find_source_directory, run_python

N_ROUNDS = 3
SECONDS_OF_REPEATS = 0.4
TRIAL_ROWS = 70_000
WARM_UP_ROWS = 400_000  # enough to load the kernels of the whole table
DEPTH_8, DEFAULT = {"max_depth": 8}, {"prune": "auto"}
# Each fit's table, settings and peer. A peer that takes minutes is left to `benchmarks.speed`.
FIT_WORKLOADS = {
    "1M × 20, depth 8": ("1M", DEPTH_8, "LightGBM"),
    "1M × 20, fully grown": ("1M", {}, None),
    "1M × 20, default": ("1M", DEFAULT, None),
    "1M × 20 named columns, default": ("1M frame", DEFAULT, None),
    "500k × 20, regression": ("regression", {"regression": True}, None),
    "adult, fully grown": ("adult", {}, "scikit-learn"),
    "adult, default": ("adult", DEFAULT, None),
    "letter, fully grown": ("letter", {}, "scikit-learn"),
}
THREAD_WORKLOADS = ("1M × 20, depth 8", "1M × 20, default")
ONE_THREAD = ", one thread"
ONE_ROW = "`predict` of one pandas row of letter"


def measure_seconds(call):
    return measure_median_time(call, SECONDS_OF_REPEATS)[0]


def measure_gaintree(load_table, directory):
    """Return the seconds of each workload, in whichever gaintree is on the path."""
    seconds = {}
    for name, (table, settings, _) in FIT_WORKLOADS.items():
        X, y, _ = load_table(table)
        make_gaintree_model(**settings).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
        seconds[name] = measure_seconds(partial(make_gaintree_model(**settings).fit, X, y))
        if name in THREAD_WORKLOADS:
            model = make_gaintree_model(n_jobs=1, **settings)
            seconds[name + ONE_THREAD] = measure_seconds(partial(model.fit, X, y))
    X, y, _ = load_table("adult")
    model = make_gaintree_model(**DEFAULT).fit(X, y)
    calls = {
        "`report` on adult": partial(model.report, X, y, directory / "report.html"),
        "`shap_values` on adult": partial(model.shap_values, X),
        "`predict` on adult": partial(model.predict, X),
        "`score` on adult": partial(model.score, X, y),
        "`predict` of one pandas row of adult": partial(model.predict, X[:1]),
    }
    X, y, _ = load_table("letter")
    calls[ONE_ROW] = partial(make_gaintree_model().fit(X, y).predict, X[:1])
    for name, call in calls.items():
        call()
        seconds[name] = measure_seconds(call)
    return seconds


def measure_peers(load_table, directory):
    seconds = {}
    for name, (table, settings, peer) in FIT_WORKLOADS.items():
        if peer:
            X, y, _ = load_table(table)
            FITS[peer](X[:200], y[:200], None, **settings)
            seconds[name] = measure_seconds(partial(FITS[peer], X, y, None, **settings))
    X, y, _ = load_table("letter")
    seconds[ONE_ROW] = measure_seconds(partial(make_scikit_learn_model().fit(X, y).predict, X[:1]))
    return seconds


def measure_time_outside_kernels(load_table, directory):
    """Return the fraction of each one-thread fit that no kernel accounts for."""
    from gaintree._jit.decorators import Kernel

    kernel_seconds = []

    def call_timed(kernel, *arguments):
        start = time.perf_counter()
        result = kernel.compiled(*arguments)
        kernel_seconds.append(time.perf_counter() - start)
        return result

    Kernel.__call__ = call_timed
    fractions = {}
    for name in THREAD_WORKLOADS:
        table, settings, _ = FIT_WORKLOADS[name]
        X, y, _ = load_table(table)
        model = make_gaintree_model(n_jobs=1, **settings).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
        kernel_seconds.clear()
        start = time.perf_counter()
        model.fit(X, y)
        fractions[name] = 1 - sum(kernel_seconds) / (time.perf_counter() - start)
    return fractions


def run_worker(function_name, directory):
    def load_table(name):
        return pickle.loads((directory / f"{name}.pickle").read_bytes())

    warnings.simplefilter("ignore")
    print(json.dumps(globals()[function_name](load_table, directory)))


def measure_in_process(function, directory, **environment):
    code = (
        "import sys, pathlib, benchmarks.release as release; "
        "release.run_worker(sys.argv[1], pathlib.Path(sys.argv[2]))"
    )
    output = run_python("-c", code, function.__name__, str(directory), **environment)
    print(function.__name__, output.strip(), file=sys.stderr)
    return json.loads(output.splitlines()[-1])


def write_tables(directory, n_rows):
    from benchmarks.speed.tables import TABLES

    for name in {table for table, _, _ in FIT_WORKLOADS.values()}:
        X, y, _ = TABLES[name]()
        content = pickle.dumps((X[:n_rows], y[:n_rows], None), protocol=5)
        (directory / f"{name}.pickle").write_bytes(content)


def format_results(current, release, peers, outside_kernels):
    peer_names = {name: peer for name, (_, _, peer) in FIT_WORKLOADS.items()}
    peer_names[ONE_ROW] = "scikit-learn"
    rows = [
        [
            name,
            format_duration(seconds),
            f"{release[name] / seconds:.2f}×",
            f"{peers[name] / seconds:.3g}× {peer_names[name]}" if name in peers else "",
        ]
        for name, seconds in current.items()
    ]
    thread_rows = [
        [
            name,
            *(f"{times[name + ONE_THREAD] / times[name]:.2f}×" for times in (current, release)),
            f"{outside_kernels[name]:.0%}",
        ]
        for name in THREAD_WORKLOADS
    ]
    thread_header = [
        "fit",
        "all cores against one",
        "in the release",
        "one thread's time outside kernels",
    ]
    score_ratio = current["`score` on adult"] / current["`predict` on adult"]
    header = ["workload", "time", "faster than the release by", "faster than"]
    return (
        f"{format_table(header, rows)}\n\n"
        f"{format_table(thread_header, thread_rows)}\n\n"
        f"`score` takes {score_ratio:.2f} times as long as `predict`."
    )


def main():
    from benchmarks import first_run

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=find_source_directory, help="of the earlier release")
    parser.add_argument("--trial", action="store_true", help="only check that it runs")
    options = parser.parse_args()
    first_run.update_precompiled_kernels()
    # Release 1.1 would otherwise interpret its small jobs.
    release_environment = {"PYTHONPATH": str(options.checkout), "GAINTREE_COMPILE": "1"}
    version = run_python(
        "-c", "import gaintree; print(gaintree.__version__)", **release_environment
    )
    samples = {side: defaultdict(list) for side in ("current", "release", "peers")}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_tables(directory, TRIAL_ROWS if options.trial else None)
        # With an empty cache, the current version runs the precompiled code that users get.
        current_environment = {"NUMBA_CACHE_DIR": str(directory / "cache")}
        sides = {
            "current": partial(measure_in_process, measure_gaintree, **current_environment),
            "release": partial(measure_in_process, measure_gaintree, **release_environment),
            "peers": partial(measure_in_process, measure_peers),
        }
        for _ in range(1 if options.trial else N_ROUNDS):
            for side, measure in sides.items():
                for workload, seconds in measure(directory).items():
                    samples[side][workload].append(seconds)
        outside_kernels = measure_in_process(
            measure_time_outside_kernels, directory, **current_environment
        )
    medians = (
        {workload: statistics.median(times) for workload, times in by_workload.items()}
        for by_workload in samples.values()
    )
    markdown = (
        f"{format_results(*medians, outside_kernels)} The release is {version.strip()}.\n"
        f"Medians of {N_ROUNDS} alternating runs, on {describe_machine()}."
    )
    if options.trial:
        print(markdown)
    else:
        publish_section("docs/performance.md", "release", markdown)
    first_run.measure_first_runs(options.trial)


if __name__ == "__main__":
    main()
