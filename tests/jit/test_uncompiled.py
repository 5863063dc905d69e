"""Under `NUMBA_DISABLE_JIT=1`, kernels run as Python and give the same trees."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np
import gaintree as gt

X = np.random.default_rng(0).normal(size=(600, 2))
y = X.sum(axis=1) > 0
print(gt.TreeClassifier(prune="none", max_depth=3).fit(X, y).to_text())
print(gt.C45Classifier().fit(X[:80], y[:80]).to_text())
print(gt.OptimalTreeClassifier(max_depth=2).fit(X[:40], y[:40]).to_text())
"""


def run_program(disable_jit):
    environment = os.environ | {"NUMBA_DISABLE_JIT": disable_jit}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)


def test_disabled_jit_gives_same_trees():
    assert run_program("1") == run_program("0") != b""
