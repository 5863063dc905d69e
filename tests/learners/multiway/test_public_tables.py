"""The trees that Weka 3.6.14 grew on the public tables."""

import json

import numpy as np
import pytest

import gaintree as gt
from gaintree.tree import Stop
from tests.learners.multiway.weka import assert_same_as_j48, format_tree_lines, parse_tree
from tests.tables import get_public_directory, load_public

NOMINAL = ["car", "contact-lenses", "kr-vs-kp", "nursery", "splice", "tic-tac-toe", "weather"]
OTHERS = [
    *["adult", "audiology", "autos", "bank-marketing", "breast-w", "colic", "credit-a", "credit-g"],
    *["heart-c", "hepatitis", "hypothyroid", "iris", "letter", "mushroom", "penguins", "sick"],
    *["spambase", "titanic", "vehicle", "weather-numeric"],
]


def read_weka_results(name):
    return json.loads((get_public_directory() / "j48" / f"{name}.json").read_text())


@pytest.mark.parametrize(("key", "prune"), [("default", "error_based"), ("unpruned", "none")])
@pytest.mark.parametrize("name", NOMINAL + OTHERS)
def test_c45_matches_j48(name, key, prune):
    X, y = load_public(name, declared=True)
    results = read_weka_results(name)
    expected = results[key]
    model = gt.C45Classifier(min_gap=1e-5, prune=prune).fit(X, y)
    assert_same_as_j48(model.tree_, expected["tree"])
    assert (model.get_n_leaves(), model.tree_.n_nodes) == (expected["leaves"], expected["size"])
    assert (model.predict(X) == np.array(results["classes"])[expected["predictions"]]).all()


@pytest.mark.parametrize("name", NOMINAL)
def test_id3_matches_weka_id3(name):
    X, y = load_public(name, declared=True)
    tree = gt.ID3Classifier().fit(X, y).tree_
    is_empty = tree.stop[tree.preorder[1:]] == Stop.EMPTY  # Weka has no answer there
    actual = [
        (line.depth, line.test, "null" if empty else line.label)
        for line, empty in zip(format_tree_lines(tree), is_empty, strict=True)
    ]
    assert actual == [
        (x.depth, x.test, x.label) for x in parse_tree(read_weka_results(name)["id3"]["tree"])
    ]
