"""Awkward random tables, fitted by the real J48 and by us."""

import re

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.learners.multiway import c45
from tests.learners.multiway import weka

pytestmark = [
    pytest.mark.skipif(not weka.IS_INSTALLED, reason="Debian's weka is not installed"),
    pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning"),
]

SETTINGS = {
    "": {},
    "-U": {"prune": "none"},
    "-S": {"subtree_raising": False},
    "-C 0.1 -M 5": {"confidence": 0.1, "min_branch_weight": 5},
    "-C 0.5 -M 1": {"confidence": 0.5, "min_branch_weight": 1},
}
SEEDS = [*range(6), 10, 28, 31]  # in the last three, branches tie for heaviest when one is raised


def make_adverse_table(seed):
    """Many categories, ties, tiny scales, lots of gaps, and classes that no row has."""
    rng = np.random.default_rng(seed)
    n_rows, signal, columns = int(rng.integers(12, 200)), 0, []
    for name in "abcdefg"[: rng.integers(2, 8)]:
        n_values = int(rng.choice([2, 2, 3, 5, 12, 60]))
        steps = rng.integers(0, n_values - rng.integers(0, n_values // 2), n_rows)
        signal += rng.normal(size=n_values)[steps // rng.integers(1, 4) * (rng.random() < 0.8)]
        if rng.random() < 0.55:
            names = [f"v{code}" for code in rng.permutation(n_values)]
            column = pl.Series(name, [names[step] for step in steps], pl.Enum(names))
        else:
            column = pl.Series(name, steps * rng.choice([1, 0.1, 0.1, 7e-6, 7.3e-7]))
        missing_rate = rng.random(n_rows) < rng.choice([0, 0, 0, 0.1, 0.4, 0.8])
        columns.append(column.scatter(np.flatnonzero(missing_rate), None))
    ranks = (signal + rng.normal(size=n_rows) / 2).argsort().argsort()
    classes = [f"k{k}" for k in rng.permutation(rng.integers(4, 7))]
    labels = [classes[k] for k in ranks * rng.integers(2, 5) // n_rows]
    return pl.DataFrame(columns), pl.Series("y", labels, pl.Enum(classes))


@pytest.mark.parametrize("seed", SEEDS)
def test_c45_matches_j48_trees(seed, tmp_path):
    X, y = make_adverse_table(seed)
    weka.write_arff(tmp_path / "table.arff", X, y)
    printed = weka.run_j48(tmp_path / "table.arff", SETTINGS)
    for settings, text in zip(SETTINGS.values(), printed, strict=True):
        weka.assert_same_as_j48(gt.C45Classifier(min_gap=1e-5, **settings).fit(X, y).tree_, text)


def test_random_tables_exercise_many_values_rule(monkeypatch):
    def texts():
        model = gt.C45Classifier(min_gap=1e-5, prune="none")
        return [model.fit(*make_adverse_table(seed)).to_text() for seed in SEEDS]

    with_the_rule = texts()
    monkeypatch.setattr(c45, "MAX_CATEGORIES_PER_ROW", np.inf)
    assert texts() != with_the_rule


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_c45_matches_j48_probabilities(seed, tmp_path):
    X, y = make_adverse_table(seed)
    train, test, half = tmp_path / "train.arff", tmp_path / "test.arff", len(y) // 2
    weka.write_arff(train, X[:half], y[:half])
    weka.write_arff(test, X[half:], y[half:])
    printed = weka.run_weka("trees.J48", "-U", "-t", train, "-T", test, "-p", "0", "-distribution")
    rows = re.findall(r"\S*\d,\S+", printed.replace("*", ""))
    expected = np.array([row.split(",") for row in rows], float)
    model = gt.C45Classifier(min_gap=1e-5, prune="none").fit(X[:half], y[:half])
    order = [y.dtype.categories.to_list().index(label) for label in model.classes_]
    assert model.predict_proba(X[half:]) == pytest.approx(expected[:, order], abs=6e-4)
