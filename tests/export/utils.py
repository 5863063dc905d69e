"""Run each export, and compare its results with the tree's."""

import shutil
from importlib import import_module

import numpy as np
import pytest

from gaintree.export import EXPORTERS, sql
from gaintree.table import conform_rows
from gaintree.tree import predict

ENGINES = ["duckdb", "sqlite", "python", "onnx", "javascript"]


def make_runner(engine, tree):
    if engine not in EXPORTERS:
        return sql.make_runner(tree, b"", engine)
    if engine == "onnx":
        pytest.importorskip("onnxruntime")
    if engine == "javascript" and not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    module = import_module(EXPORTERS[engine].module)
    return module.make_runner(tree, module.export_bytes(tree))


def assert_result_matches_tree(tree, frame, result):
    rows = conform_rows(frame, tree.schema, tree.features_used)
    assert list(result.leaf) == predict.apply(tree, rows).tolist()
    assert list(result.prediction) == predict.predict(tree, rows).tolist()
    if tree.schema.target.classes:
        expected = predict.predict_values(tree, rows)
        np.testing.assert_allclose(result.probabilities, expected, rtol=0, atol=1e-9)


def assert_export_matches_tree(engine, tree, frame):
    assert_result_matches_tree(tree, frame, make_runner(engine, tree)(frame))
