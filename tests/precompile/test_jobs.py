"""The default jobs cover the common fits, and the build hook puts their code into the wheel."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

import gaintree as gt
from gaintree.precompile.runner import compile_for_host
from tests.jit.utils import run_python

ROOT = Path(__file__).parents[2]
COVERAGE = """
import sys
sys.modules.update(dict.fromkeys({blocked}))
from gaintree._jit.cache import used_files
from gaintree.precompile.jobs import DEFAULT_GROUPS, JOBS

for job in JOBS:
    if job.group in DEFAULT_GROUPS:
        job.run()
precompiled = set(used_files)
for name in {blocked}:
    del sys.modules[name]

import numpy as np
import pandas as pd
import gaintree as gt
from gaintree.sklearn import DecisionTreeClassifier, DecisionTreeRegressor
from tests.tables import make_random_table

for n_rows, settings in ((100, {{}}), (3000, {{}}), (70_000, {{"max_depth": 3}})):
    frame, y = make_random_table(0, n_rows, 0)
    y, weights = y.to_numpy(), np.arange(n_rows) % 3 + 1
    matrix = np.random.default_rng(0).normal(size=(n_rows, 3)) + y[:, None]
    integers = (9 * matrix).astype(int)
    for X in (frame, frame.to_pandas(), matrix, pd.DataFrame(matrix), integers, matrix[:, :1]):
        model = gt.TreeClassifier(**settings).fit(X, y > 0)
        model.score(X, y > 0)
        model.shap_values(X[:5])
        gt.TreeRegressor(**settings).fit(X, y).predict(X)
    gt.TreeClassifier(class_weight="balanced", **settings).fit(frame, y.round()).predict(frame)
    gt.TreeRegressor(criterion="poisson", **settings).fit(frame, abs(y), weights)
    DecisionTreeClassifier(**settings).fit(matrix, y > 0, weights).predict_proba(matrix)
    DecisionTreeRegressor(**settings).fit(pd.DataFrame(matrix), y).predict(pd.DataFrame(matrix))
    if not settings:
        gt.C45Classifier().fit(frame, y.round()).predict(frame)
        gt.ID3Classifier().fit(frame, y > 0).predict(frame)
for estimator_class in (gt.TreeClassifier, gt.C45Classifier):
    frame, y = make_random_table(0)
    model = estimator_class().fit(frame, y)
    model.report(frame, y, {report_path!r})
    model.rules()
    gt.cross_validate(model, frame, y)
print(*sorted(path.name for path in used_files - precompiled))
"""


def list_runtime_only_modules():
    """Return the modules of the dependencies that the build environment lacks."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    names = set(project["project"]["dependencies"]) - set(project["build-system"]["requires"])
    names = {re.match(r"[\w-]+", name)[0] for name in names}
    return [
        module
        for module, distributions in packages_distributions().items()
        if names & {name.lower().replace("_", "-") for name in distributions}
    ]


def test_default_jobs_cover_common_fits_with_build_requirements_alone(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    blocked = list_runtime_only_modules()
    assert "sklearn" in blocked
    assert (
        run_python(COVERAGE.format(blocked=blocked, report_path=str(tmp_path / "report.html")))
        == ""
    )


def test_wheel_fits_without_compiling(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"GAINTREE_PRECOMPILE": "c45"}, check=True)
    [wheel] = tmp_path.glob("*.whl")
    [tag] = parse_wheel_filename(wheel.name)[3]
    assert tag in sys_tags()
    assert (tag.abi != "none", tag.platform != "any") == (True, True)
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    cache_directory = tmp_path / "cache"
    paths = {"PYTHONPATH": str(tmp_path / "site"), "NUMBA_CACHE_DIR": str(cache_directory)}
    penguins = tmp_path / "site/gaintree/data/penguins.csv"
    fit = [sys.executable, "-m", "gaintree", "fit", penguins, "-t", "species", "--algorithm", "c45"]
    process = subprocess.run(
        fit, cwd=tmp_path, env=os.environ | paths, capture_output=True, text=True, check=True
    )
    assert "compiling" not in process.stderr
    assert not list(cache_directory.rglob("*.nbc"))
    assert not list((tmp_path / "site").rglob("find_best_subset*.nbc"))  # of another job


def test_compile_command_fills_cache_for_host():
    """This test shares the suite's cache, where other tests may have done part of the work."""
    command = [sys.executable, "-m", "gaintree", "compile", "--only", "optimal"]
    subprocess.run(command, check=True)
    fit = """
import gaintree as gt
from gaintree.learners.optimal._kernels.two_levels import search_two_levels as kernel
gt.OptimalTreeClassifier(max_depth=2).fit([[0.5], [1.5], [2.5]], [0, 1, 0])
print(len(kernel.compiled.stats.cache_hits), len(kernel.compiled.stats.cache_misses))
"""
    assert run_python(fit) == "1 0"


def test_unknown_job_raises():
    with pytest.raises(gt.GaintreeError, match=r"'typo'.*regression"):
        compile_for_host(["typo"])
