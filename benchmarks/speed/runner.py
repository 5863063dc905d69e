"""Running measurements one at a time, each in a new process."""

import argparse
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from llvmlite import binding

OTHER = "other checkout"


class Runner:
    def __init__(self, directory: Path, other_checkout=None, environment=None):
        self.directory, self.other_checkout, self.environment = (
            directory,
            other_checkout,
            environment or {},
        )
        self.results = {}

    def fit(self, library, table, **settings):
        """Another library's fit is slow, so one measurement serves every row that needs it."""
        job = (library, table, json.dumps(settings))
        if library in ("gaintree", OTHER) or job not in self.results:
            self.results[job] = self.run_measurement("fit", library, table, settings)
        return self.results[job]

    def alternate_fits(self, *fits):
        """Our fits, each a table and its settings, with the median time of three turns each."""
        rounds = [
            [self.fit("gaintree", table, **settings) for table, settings in fits] for _ in range(3)
        ]
        return [
            sorted(runs, key=lambda fit: fit["seconds"])[1] for runs in zip(*rounds, strict=True)
        ]

    def run_measurement(self, what, library, table, settings=None):
        path, environment = self.directory / f"{table}.pickle", dict(self.environment)
        if not path.exists():
            from benchmarks.speed.tables import TABLES  # slow to import

            path.write_bytes(pickle.dumps(TABLES[table](), protocol=5))
        job = {"what": what, "library": library, "table": str(path), "settings": settings}
        if library == OTHER:
            job["library"], environment["PYTHONPATH"] = "gaintree", str(self.other_checkout)
        printed = run_python("-m", "benchmarks.speed.measure", json.dumps(job), **environment)
        result = json.loads(printed.splitlines()[-1])
        print(what, library, table, settings or "", result, file=sys.stderr)
        return result


def run_python(*arguments, **environment):
    command = [sys.executable, *arguments]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout


def find_source_directory(text):
    """The directory that holds the package, in a checkout that is named on the command line."""
    for directory in (Path(text, "src"), Path(text)):
        if (directory / "gaintree" / "__init__.py").exists():
            return directory.resolve()
    raise argparse.ArgumentTypeError(f"{text} is not a checkout of gaintree")


def make_environment_without_avx512():
    """The environment in which neither NumPy nor Numba uses AVX-512."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]["found"]
    features = binding.get_host_cpu_features().flatten()
    return {
        "NPY_DISABLE_CPU_FEATURES": " ".join(
            f for f in extensions if f.startswith(("AVX512", "X86_V4"))
        ),
        "NUMBA_CPU_FEATURES": features.replace("+avx512", "-avx512").replace("+avx10", "-avx10"),
    }
