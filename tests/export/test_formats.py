"""Behaviour specific to the Python, ONNX and DOT exports."""

import ast
import datetime as dt
import shutil
import subprocess
import sys
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from onnx.reference import ReferenceEvaluator

import gaintree as gt
from gaintree._util.text import make_printable
from gaintree.errors import ExportError
from gaintree.export.dot import to_dot
from gaintree.export.onnx import make_onnx_inputs, to_onnx
from gaintree.export.python import to_python
from gaintree.table import conform_rows
from gaintree.tree.predict import apply
from tests.export.cases import (
    SPECIAL_NAMES,
    fit_tree,
    make_chain_case,
    make_random_case,
    make_special_name_case,
)
from tests.tables import load_bundled


def load_exported_module(tree):
    module = {}
    exec(to_python(tree), module)
    return module


@pytest.mark.parametrize("blends", [False, True])
def test_python_imports_only_standard_library(blends):
    nodes = list(ast.walk(ast.parse(to_python(make_random_case(0, blends)[0]))))
    imported = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    imported |= {n.module for n in nodes if isinstance(n, ast.ImportFrom)}
    assert imported <= sys.stdlib_module_names


def test_python_accepts_pandas_and_numpy_values():
    start = pd.Timestamp("2020-01-01")
    timestamps = [start, start + pd.Timedelta(1, "ns"), pd.NaT]
    predict = load_exported_module(fit_tree({"x": timestamps}, ["early", "late", "gap"]))["predict"]
    inputs = [*timestamps, dt.date(2020, 1, 1), timestamps[1].to_datetime64(), pd.NA]
    assert [predict({"x": x}) for x in inputs] == ["early", "late", "gap"] * 2

    predict = load_exported_module(fit_tree({"x": [0.69999999, 0.70000001]}, ["low", "high"]))[
        "predict"
    ]
    assert [predict({"x": x}) for x in (np.float32(0.7), Decimal("0.7"))] == ["low", "high"]

    predict = load_exported_module(fit_tree({"x": ["1", "2", "True"]}, [0, 1, 2]))["predict"]
    assert [predict({"x": x}) for x in (np.int64(1), 2.0, True)] == [0, 1, 2]


def test_python_raises_on_invalid_rows():
    predict = load_exported_module(fit_tree({"x": [1, 2]}, ["a", "b"]))["predict"]
    with pytest.raises(KeyError, match="lacks 'x'"):
        predict({"X": 1})
    with pytest.raises(ValueError, match="held numbers"):
        predict({"x": "1"})
    predict = load_exported_module(
        fit_tree({"x": [dt.date(2020, 1, d) for d in (1, 2)]}, ["a", "b"])
    )["predict"]
    with pytest.raises(ValueError, match="no time zone"):
        predict({"x": dt.datetime(2020, 1, 1, tzinfo=dt.UTC)})


def test_onnx_is_valid():
    onnx.checker.check_model(to_onnx(make_random_case(0)[0]), full_check=True)


@pytest.mark.parametrize("seed", range(4))
def test_onnx_reference_evaluator_matches_leaves(seed):
    tree, frame = make_random_case(seed)[:2]
    rows = conform_rows(frame, tree.schema, tree.features_used)
    (leaves,) = ReferenceEvaluator(to_onnx(tree)).run(["leaf"], make_onnx_inputs(tree, rows))
    np.testing.assert_array_equal(leaves, apply(tree, rows))


def test_onnx_accepts_manually_built_inputs():
    onnxruntime = pytest.importorskip("onnxruntime")
    X = pl.DataFrame({"size": [1, 2, 3, 3, 3], "colour": ["red", "red", "red", "", None]})
    model = gt.TreeClassifier(prune="none").fit(X, list("abcde"))
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    feed = {
        "size": np.array([1.0, 3.0, 3.0]),
        "colour": np.array(["red", "", "red"], object),
        "colour_missing": np.array([False, False, True]),
    }
    assert [info.name for info in session.get_inputs()] == list(feed) == list(model.onnx_inputs(X))
    assert [info.name for info in session.get_outputs()] == ["prediction", "probabilities", "leaf"]
    assert session.run(["prediction"], feed)[0].tolist() == ["a", "d", "e"]


def test_to_onnx_raises_on_unrepresentable_tree(monkeypatch):
    with pytest.raises(ExportError, match="NUL"):
        to_onnx(fit_tree({"x": ["a\0", "b"]}, [0, 1]))
    with pytest.raises(ExportError, match="max_depth"):
        to_onnx(make_chain_case(10_001)[0])
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        to_onnx(make_chain_case(1)[0])


def render_dot_texts(dot):
    """The text that Graphviz draws for each node and edge, by its name."""
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    groups = ElementTree.fromstring(svg.stdout).iterfind("{*}g/{*}g")
    return {g.findtext("{*}title"): [t.text for t in g.iterfind("{*}text")] for g in groups}


def test_dot_renders_nodes_and_edges():
    texts = render_dot_texts(gt.ID3Classifier().fit(*load_bundled("weather")).to_dot())
    assert texts["0"] == ["outlook", "yes (64%, 9 of 14)"]
    assert texts["0->1"] == ["overcast"]
    assert texts["1"] == ["yes (100%, 4 of 4)", "leaf 1"]
    assert len(texts) == 8 + 7


def test_dot_escapes_special_names():
    lines = {
        line
        for text in render_dot_texts(to_dot(make_special_name_case()[0])).values()
        for line in text
    }
    assert lines >= set(map(make_printable, SPECIAL_NAMES))


def test_dot_splits_long_category_lists():
    names = [f"category number {i:025}" for i in range(1000)]
    texts = render_dot_texts(to_dot(fit_tree({"x": names}, np.arange(1000) % 2)))
    assert names[0] in " ".join(texts["0->1"] + texts["0->2"])


def test_python_decodes_bytes_like_model():
    X = pl.DataFrame({"x": [b"a", b"b", b"b"]})
    model = gt.TreeClassifier(prune="none").fit(X, ["no", "yes", "yes"])
    assert load_exported_module(model.tree_)["predict"]({"x": b"a"}) == "no"
