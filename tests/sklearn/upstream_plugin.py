"""A pytest plugin that runs scikit-learn's own tests with our two classes instead of its own.

For each test that fitted one of our classes, it records whether the test passed, in the JSON file
that the environment variable RESULTS_PATH names.
"""

import json
import os
from functools import wraps
from pathlib import Path

import pytest
import sklearn.ensemble  # first, so that forests and boosting keep their own trees
import sklearn.tree

from gaintree.sklearn import DecisionTreeClassifier, DecisionTreeRegressor

# Slow cases in which scikit-learn grows the trees.
DESELECTED = ("ExtraTree", "RandomForest", "test_random_categorical_split_unbiased_public_api")
fitting_tests = set()
results = {}


def get_current_test():
    return os.environ["PYTEST_CURRENT_TEST"].split("::")[-1].rpartition(" (")[0]


def record_calls(fit):
    @wraps(fit)
    def recording_fit(*args, **kwargs):
        fitting_tests.add(get_current_test())
        return fit(*args, **kwargs)

    return recording_fit


def pytest_configure():
    for estimator_class in (DecisionTreeClassifier, DecisionTreeRegressor):
        estimator_class.fit = record_calls(estimator_class.fit)
        setattr(sklearn.tree, estimator_class.__name__, estimator_class)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not any(name in item.name for name in DESELECTED)]


def pytest_runtest_logreport(report: pytest.TestReport):
    name = report.nodeid.split("::")[-1]
    if report.when == "call" and name in fitting_tests and not report.skipped:
        results[name] = report.passed


def pytest_sessionfinish():
    Path(os.environ["RESULTS_PATH"]).write_text(json.dumps(results))
