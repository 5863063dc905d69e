"""What a new process imports."""

import subprocess
import sys

import numpy as np
import pytest

import gaintree as gt
from tests.tables import get_bundled_path, load_bundled

PENGUINS = str(get_bundled_path("penguins"))
COMMAND = """
import atexit, sys
atexit.register(lambda: print(*{"numba", "numpy", "polars"} & sys.modules.keys(), file=sys.stderr))
from gaintree.cli import main
main()
"""
REPEATED_PREDICTION = """
import sys
import numpy as np
from gaintree._jit.decorators import MAX_UNCOMPILED_ROWS
from gaintree.model.read import read_model
from gaintree.table import Rows
from gaintree.tree.predict import apply

tree = read_model("model.json").tree
matrix = np.random.default_rng(0).normal(size=(MAX_UNCOMPILED_ROWS, 3))
matrix[::7, 0] = np.nan
rows = Rows(schema=tree.schema, n_rows=len(matrix), matrix=matrix)
first_leaves = apply(tree, rows)
print("numba" in sys.modules, (apply(tree, rows) == first_leaves).all(), "numba" in sys.modules)
"""


@pytest.fixture
def run_python(tmp_path):
    def run(code, *arguments):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("estimator_class", [gt.TreeClassifier, gt.C45Classifier])
def test_reading_commands_do_not_import_numba(run_python, tmp_path, estimator_class):
    estimator_class().fit(*load_bundled("penguins")).save(tmp_path / "model.json")
    for arguments in (
        ["show", "model.json"],
        ["rules", "model.json"],
        ["predict", "model.json", PENGUINS],
        ["export", "model.json", "--format", "python", "--check", PENGUINS],
    ):
        process = run_python(COMMAND, *arguments)
        assert process.returncode == 0, process.stderr
        assert "numba" not in process.stderr
        assert "numpy" in process.stderr


@pytest.mark.parametrize("arguments", [["fit", "typo", "-t", "y"], ["predict", "typo", PENGUINS]])
def test_missing_file_is_reported_before_heavy_imports(run_python, arguments):
    process = run_python(COMMAND, *arguments)
    assert (process.returncode, process.stderr) == (
        1,
        "Error: typo: No such file or directory.\n\n",
    )


@pytest.mark.parametrize("estimator_class", [gt.TreeClassifier, gt.C45Classifier])
def test_routing_imports_numba_after_row_limit(run_python, tmp_path, estimator_class):
    X = np.random.default_rng(0).normal(size=(200, 3))
    estimator_class().fit(X, X.sum(axis=1) > 0).save(tmp_path / "model.json")
    process = run_python(REPEATED_PREDICTION)
    assert process.stdout.split() == ["False", "True", "True"], process.stderr
