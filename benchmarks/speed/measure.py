"""One measurement, in a process of its own: `python -m benchmarks.speed.measure JOB_AS_JSON`."""

import ctypes
import json
import pickle
import statistics
import sys
import time
from pathlib import Path

from benchmarks.speed.libraries import FITS, MODELS

BUDGET = 1.5  # seconds: a call is repeated while it has had less, and its median time is kept


def measure_median_time(call, budget=BUDGET):
    times = []
    while sum(times) < budget and len(times) < 2000:
        result = None  # or the last model's memory would count against the next
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def read_memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def measure_fit(library, X, y, weights, settings):
    is_gaintree = library in ("gaintree", "drop-in") and not hasattr(X, "tocsr")
    warm_up_rows = slice(400_000 if is_gaintree else 200)  # imports, and loads the kernels
    FITS[library](
        X[warm_up_rows],
        y[warm_up_rows],
        None if weights is None else weights[warm_up_rows],
        **settings,
    )
    ctypes.CDLL(None).malloc_trim(0)  # or what that freed would be used again, and not counted
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_memory("VmRSS")
    seconds, count_leaves = measure_median_time(lambda: FITS[library](X, y, weights, **settings))
    return {
        "seconds": seconds,
        "bytes": read_memory("VmHWM") - before,
        "leaves": int(count_leaves()),
    }


def measure_predict(library, X, y):
    """Both libraries predict with a fully grown tree, fitted on a fifth of the rows."""
    model = MODELS[library]().fit(X[: len(y) // 5], y[: len(y) // 5])
    model.predict(X[:1])
    return {
        "all": measure_median_time(lambda: model.predict(X))[0],
        "one": measure_median_time(lambda: model.predict(X[:1]))[0],
    }


def main(job):
    X, y, weights = pickle.loads(Path(job["table"]).read_bytes())
    if job["what"] == "predict":
        return measure_predict(job["library"], X, y)
    return measure_fit(job["library"], X, y, weights, job["settings"]) | {"shape": X.shape}


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]))))
