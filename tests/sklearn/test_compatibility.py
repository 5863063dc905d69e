"""A release of scikit-learn or skl2onnx that gaintree does not know must not fail silently."""

import subprocess
import sys

import pytest
import sklearn

import gaintree as gt
from gaintree.export.sklearn import nodes
from gaintree.sklearn import DecisionTreeClassifier
from gaintree.sklearn.converters import register_with_skl2onnx

X, y = [[0.0], [1.0]], [0, 1]


class TreeWithNewParameter(DecisionTreeClassifier):
    def __init__(self, *, oblique=False):
        super().__init__()
        self.oblique = oblique


def test_fit_accepts_unknown_parameter_only_at_its_default():
    assert TreeWithNewParameter().fit(X, y).score(X, y) == 1
    with pytest.raises(gt.GaintreeError, match=f"oblique=True.*{sklearn.__version__}"):
        TreeWithNewParameter(oblique=True).fit(X, y)


@pytest.mark.parametrize("change", ["argument", "state"])
def test_make_tree_names_the_version_when_the_layout_changes(change):
    tree_class, arguments, state = nodes.get_numeric_template(1, 0).tree.__reduce__()

    class ChangedTree:
        def __reduce__(self):
            if change == "argument":
                return tree_class, (*arguments, 0), state
            return tree_class, arguments, state | {"leaf_models": []}

    with pytest.raises(gt.GaintreeError, match=f"scikit-learn {sklearn.__version__}"):
        nodes.make_tree(ChangedTree(), state["nodes"], state["values"][:, 0], max_depth=0)


def test_import_emits_no_warning():
    subprocess.run([sys.executable, "-W", "error", "-c", "import gaintree.sklearn"], check=True)


def test_register_with_skl2onnx_warns_when_its_registry_has_moved(monkeypatch):
    monkeypatch.delattr("skl2onnx._parse.sklearn_parsers_map")
    with pytest.warns(gt.GaintreeWarning, match="skl2onnx"):
        register_with_skl2onnx()
