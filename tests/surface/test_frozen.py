"""With these settings, every release grows the same trees and gives the same predictions.

`frozen.json.gz` holds the outputs of release 1.1. Running this file with that release on the path
writes it; never regenerate it with a later one. `prune="auto"` and the auto trees are left out,
because they may improve.
"""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import gaintree as gt
from tests.tables import load_bundled, make_random_table

FROZEN_PATH = Path(__file__).with_name("frozen.json.gz")
ESTIMATORS = {
    "entropy": gt.TreeClassifier(prune="none"),
    "gini": gt.TreeClassifier(prune="none", criterion="gini", min_samples_leaf=3),
    "best first": gt.TreeClassifier(prune="none", max_leaf_nodes=7, class_weight="balanced"),
    "ccp_alpha": gt.TreeClassifier(ccp_alpha=0.02),
    "cost_complexity": gt.TreeClassifier(prune="cost_complexity"),
    "error_based": gt.TreeClassifier(prune="error_based"),
    "reduced_error": gt.TreeClassifier(prune="reduced_error"),
    "look-ahead": gt.TreeClassifier(prune="none", lookahead=2, max_depth=3),
    "ID3": gt.ID3Classifier(),
    "ID3 gain_ratio": gt.ID3Classifier(criterion="gain_ratio", prune="reduced_error"),
    "C4.5": gt.C45Classifier(),
    "C4.5 unpruned": gt.C45Classifier(prune="none", missing="branch"),
    "optimal": gt.OptimalTreeClassifier(max_depth=2, time_limit=None),
    "regression": gt.TreeRegressor(prune="none"),
    "regression ccp_alpha": gt.TreeRegressor(ccp_alpha=0.05),
    "regression cost_complexity": gt.TreeRegressor(prune="cost_complexity"),
    "regression reduced_error": gt.TreeRegressor(prune="reduced_error"),
    "regression look-ahead": gt.TreeRegressor(prune="none", lookahead=2, max_depth=3),
    "poisson": gt.TreeRegressor(prune="none", criterion="poisson", max_depth=4),
    "absolute_error": gt.TreeRegressor(prune="none", criterion="absolute_error", max_depth=4),
    "monotonic": gt.TreeRegressor(prune="none", monotonic_cst={"float": 1}, max_depth=4),
    "round_to": gt.TreeRegressor(prune="none", round_to={"float": 0.25}, max_depth=4),
}


def generate_cases(estimator):
    """Yield a name, X, y, sample weights and the rows to predict."""
    for name in ("penguins", "iris", "weather", "weather-numeric"):
        if is_classifier(estimator):
            X, y = load_bundled(name)
            yield name, X, y, None, X
    for seed in range(3):
        X, y = make_random_table(seed, 200, 2 + seed if is_classifier(estimator) else 0)
        if estimator.get_params().get("criterion") == "poisson":
            y = y.abs().ceil()
        weights = np.arange(200) % 4 / 2 + 0.5 if seed == 2 else None
        yield f"random {seed}", X, y, weights, make_random_table(seed + 10, 100)[0]


def round_values(values):
    """Round to millionths. The odd offset keeps fractions such as 1/128 off the boundary."""
    return np.floor(np.asarray(values) * 1e6 + 0.37).astype(int).tolist()


def compute_outputs(estimator):
    outputs = {}
    for name, X, y, weights, X_new in generate_cases(estimator):
        model = clone(estimator).fit(X, y, weights)
        tree = model.tree_
        predict = model.predict_proba if is_classifier(model) else model.predict
        splits = [(node.id, node.split) for node in tree.walk() if node.split]
        outputs[f"{name}: splits"] = [
            f"node {node}: feature {split.feature}, threshold {split.threshold!r}"
            for node, split in splits
        ]
        outputs[f"{name}: parents"] = tree.parent.tolist()
        outputs[f"{name}: rows"] = round_values(tree.rows)
        outputs[f"{name}: weights"] = round_values(tree.weights)
        outputs[f"{name}: leaves"] = model.apply(X_new).tolist()
        outputs[f"{name}: predictions"] = round_values(predict(X_new))
        if not tree.blends:
            sql_lines = model.to_sql().splitlines()
            outputs[f"{name}: SQL"] = [line for line in sql_lines if not line.startswith("--")]
    return outputs


@cache
def read_frozen_outputs():
    return json.loads(gzip.decompress(FROZEN_PATH.read_bytes()))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_fit_matches_release(name):
    actual = compute_outputs(ESTIMATORS[name])
    for output, expected in read_frozen_outputs()[name].items():
        assert actual[output] == expected, output


if __name__ == "__main__":
    frozen = {name: compute_outputs(estimator) for name, estimator in ESTIMATORS.items()}
    FROZEN_PATH.write_bytes(gzip.compress(json.dumps(frozen).encode(), mtime=0))
