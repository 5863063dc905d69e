"""Registering the two classes with skl2onnx, which looks a model up by its exact class."""

import warnings
from importlib.metadata import version
from importlib.util import find_spec

from gaintree.errors import warn_user
from gaintree.sklearn.trees import DecisionTreeClassifier, DecisionTreeRegressor


def register_with_skl2onnx() -> None:
    """Have each class converted as its parent class is, if skl2onnx is installed."""
    if find_spec("skl2onnx") is None:
        return
    try:
        # The caller did not import skl2onnx, and should not see the warnings of its imports.
        with warnings.catch_warnings(action="ignore"):
            from skl2onnx._parse import sklearn_parsers_map as parsers
            from skl2onnx._supported_operators import sklearn_operator_name_map as operators
        for subclass in (DecisionTreeClassifier, DecisionTreeRegressor):
            operators[subclass] = operators[subclass.__bases__[-1]]
        parsers[DecisionTreeClassifier] = parsers[DecisionTreeClassifier.__bases__[-1]]
    except (ImportError, KeyError) as error:
        warn_user(
            f"gaintree.sklearn cannot register its classes with skl2onnx {version('skl2onnx')} "
            f"({type(error).__name__}: {error}). Use to_gaintree().to_onnx() to write ONNX."
        )
