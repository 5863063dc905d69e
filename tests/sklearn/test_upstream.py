"""The installed scikit-learn's own tree tests, run on the drop-in classes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = ["test_tree", "test_monotonic_tree", "test_export", "test_split"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Whether each upstream test passed, by its name."""
    directory = tmp_path_factory.mktemp("upstream")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line"]
    command += ["-p", "tests.sklearn.upstream_plugin", "--pyargs"]
    command += [f"sklearn.tree.tests.{module}" for module in MODULES]
    environment = {
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
        "RESULTS_PATH": "results.json",
    }
    process = subprocess.run(
        command, env=os.environ | environment, cwd=directory, capture_output=True, text=True
    )
    assert process.returncode in (0, 1), process.stdout + process.stderr
    return json.loads((directory / "results.json").read_text())


def test_upstream_pass_rate_is_at_least_90_percent(results):
    assert len(results) > 300
    assert sum(results.values()) >= 0.9 * len(results)


def test_upstream_failures_are_exactly_the_expected_ones(results):
    lines = Path(__file__).with_name("expected_failures.txt").read_text().splitlines()
    expected = {line for line in lines if line and not line.startswith("#")}
    assert {name for name, passed in results.items() if not passed} == expected
