import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gaintree as gt
from gaintree.objectives import OBJECTIVES, get_objective
from gaintree.objectives.base import Objective

DIRECTORY = Path(__file__).parent
REGISTRY_LINE = '    "pinball": ("regression", "pinball", "Pinball"),\n'


def test_new_objective_needs_one_module_and_one_registry_line(tmp_path):
    package = shutil.copytree(Path(gt.__file__).parent, tmp_path / "gaintree")
    shutil.copy(DIRECTORY / "pinball.py", package / "objectives")
    registry = package / "objectives" / "__init__.py"
    source = registry.read_text(encoding="utf-8")
    registry.write_text(source.replace("\n}\n", f"\n{REGISTRY_LINE}}}\n", 1), encoding="utf-8")

    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", DIRECTORY / "pinball_cases.py"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_get_objective_raises_on_unknown_criterion():
    with pytest.raises(gt.GaintreeError, match="pinball"):
        get_objective("pinball")


@pytest.mark.parametrize("criterion", OBJECTIVES)
def test_prefix_impurities_equal_generic_form(criterion):
    objective = get_objective(criterion)
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=40).astype(float if objective.task == "regression" else int)
    arguments = y, rng.uniform(0.1, 2, 40), np.arange(1, 41)
    expected = Objective.compute_prefix_impurities(objective, *arguments)
    assert objective.compute_prefix_impurities(*arguments) == pytest.approx(expected, abs=1e-12)
