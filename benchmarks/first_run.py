"""The first run on a machine, with an empty kernel cache, against a script that uses scikit-learn.

python -m benchmarks.first_run [--trial]    # a trial runs each once, and leaves the docs alone
"""

import os
import statistics
import sys
import time
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.publish import describe_machine, format_table, publish_section
from benchmarks.speed.runner import run_python
from gaintree._jit.portable import get_precompiled_directory

PEER = """
import sys
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
X = pd.read_csv(sys.argv[1]).dropna(subset=sys.argv[2])
y = X.pop(sys.argv[2])
tree = DecisionTreeRegressor() if y.dtype.kind == "f" else DecisionTreeClassifier()
tree.fit(pd.get_dummies(X), y)
"""
LARGE_FIT = """
import time
import numpy as np
import gaintree as gt
rng = np.random.default_rng(0)
X = rng.normal(size=(1_000_000, 20)).astype(np.float32)
y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=len(X)) / 2 > 0
model = gt.TreeClassifier()
start = time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - start)
"""


def update_precompiled_kernels() -> None:
    """Bring an editable install's precompiled kernels up to date with its source."""
    run_python("-m", "gaintree.precompile", str(get_precompiled_directory()))


def time_process(cache_directory: str, *arguments: str) -> tuple[float, str]:
    """Return the seconds that a new process takes, and what it prints."""
    start = time.perf_counter()
    output = run_python(*arguments, NUMBA_CACHE_DIR=cache_directory)
    return time.perf_counter() - start, output


def compare_with_script(command: list[str], data: str, target: str, n_repeats: int) -> list[str]:
    runs = []
    for _ in range(n_repeats):
        with TemporaryDirectory() as cache:
            first = time_process(cache, "-m", "gaintree", *command)[0]
            runs.append((first, time_process(cache, "-c", PEER, data, target)[0]))
    first, peer = map(statistics.median, zip(*runs, strict=True))
    return [f"{first:.2f} s", f"{peer:.2f} s", f"{first / peer:.2f}×"]


def measure_first_runs(is_trial: bool) -> None:
    penguins = str(files("gaintree") / "data" / "penguins.csv")
    adult = str(Path(os.environ["GAINTREE_TABLES"]) / "adult.csv.gz")
    with TemporaryDirectory() as directory:
        model = f"{directory}/model.json"
        time_process(directory, "-m", "gaintree", "fit", penguins, "-t", "species", "-o", model)
        jobs = {
            "`fit` on penguins": (["fit"], penguins, "species"),
            "the same with C4.5": (["fit", "--algorithm", "c45"], penguins, "species"),
            "a regression on penguins": (["fit"], penguins, "body_mass_g"),
            "`predict` on penguins": (["predict", model], penguins, "species"),
            "`fit` on adult": (["fit"], adult, "income"),
        }
        rows = []
        for name, (start, data, target) in jobs.items():
            command = [*start, data, "-t", target] if start[0] == "fit" else [*start, data]
            rows.append([name, *compare_with_script(command, data, target, 1 if is_trial else 3)])
        seconds = float(time_process(directory, "-c", LARGE_FIT)[1])
        n_compiled = len(list(Path(directory).rglob("*.nbc")))
    header = ["`gaintree`", "first run", "scikit-learn script", "first run ÷ script"]
    markdown = (
        f"{format_table(header, rows)}\n\n"
        f"A first default fit of 1M × 20 takes {seconds:.1f} s, and compiles {n_compiled} kernels."
        f"\n\nMeasured on {describe_machine()}; numba {version('numba')}."
    )
    if is_trial:
        print(markdown)
    else:
        publish_section("docs/performance.md", "first-run", markdown)


if __name__ == "__main__":
    update_precompiled_kernels()
    measure_first_runs("--trial" in sys.argv)
