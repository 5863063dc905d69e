"""Reading X and y by scikit-learn's rules, with its errors, into a `Table`."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite, column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from gaintree._util.typing import Array
from gaintree.errors import DataError
from gaintree.schema import Schema, Target
from gaintree.sklearn.categorical import get_categories, make_categorical_column
from gaintree.table import Table, targets
from gaintree.table.arrays import normalize_categories
from gaintree.table.build import read_columns
from gaintree.table.sources import open_source
from gaintree.table.table import Values

MAX_CLASS_FRACTION = 0.5  # scikit-learn warns if n_classes / n_samples is larger


def validate_fit_input(estimator: Any, X: Any, y: Any, check_input: bool) -> tuple[Any, Array]:
    """X as float32, and y as one column. Sets `n_features_in_` and `feature_names_in_`."""
    # The full checks take longer than the fit of a small table.
    if check_input and _are_finite_arrays(X, y):
        estimator.n_features_in_, X = X.shape[1], X.astype(np.float32, copy=False)
        vars(estimator).pop("feature_names_in_", None)
    elif check_input:
        X_params = {"dtype": np.float32, "accept_sparse": "csc", "ensure_all_finite": False}
        y_params = {"dtype": None, "ensure_2d": False}
        X, y = validate_data(estimator, X, y, validate_separately=(X_params, y_params))
        name = type(estimator).__name__
        assert_all_finite(X, allow_nan=not issparse(X), estimator_name=name, input_name="X")
    else:
        estimator.n_features_in_, X = X.shape[1], X.astype(np.float32, copy=False)
    return X, validate_single_target(estimator, y)


def validate_single_target(estimator: Any, y: Any) -> Array:
    """Return `y` as a 1-D array, or raise if it has several columns."""
    y = np.atleast_1d(y)
    if y.size != len(y):
        kind = "Classifier" if is_classifier(estimator) else "Regressor"
        raise DataError(
            f"y has {y.shape[1]} columns, and this tree learns one target. Wrap it in "
            f"sklearn.multioutput.MultiOutput{kind}, which fits a tree for each."
        )
    return np.asarray(y if y.ndim == 1 else column_or_1d(y, warn=True))


def _are_finite_arrays(X: Any, y: Any) -> bool:
    """Whether both are arrays of numbers that are finite, even as float32."""
    return all(
        type(array) is np.ndarray
        and array.ndim == n_dimensions
        and array.size
        and array.dtype.kind in "biuf"
        and max(float(array.max()), -float(array.min())) < np.finfo(np.float32).max
        for array, n_dimensions in ((X, 2), (y, 1))
    )


def encode_classes(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    classes, codes = targets.find_distinct_values(y)
    if len(classes) > MAX_CLASS_FRACTION * len(y):
        check_classification_targets(y)
    return classes.astype(y.dtype), codes.astype(np.int32, copy=False)


def make_class_target(classes: Array, codes: Array, class_weight: Any) -> Target:
    """Return a target that keeps every class, even one whose rows all have zero weight."""
    labels = normalize_categories(classes.tolist())
    dtype, order = targets.get_label_dtype(classes, labels), tuple(range(len(labels)))
    target = Target(
        "y",
        tuple(labels),
        tie_order=order,
        n_declared=len(labels),
        dtype=dtype,
        task="classification",
    )
    if class_weight is None:
        return target
    factors = np.empty(len(classes))
    factors[codes] = compute_sample_weight(class_weight, classes[codes])
    return replace(target, class_weights=tuple(factors.tolist()))


def compute_row_weights(X: Any, target: Target, y: Array, sample_weight: Any) -> Any:
    weights = None if sample_weight is None else _check_sample_weight(sample_weight, X, dtype=float)
    if target.class_weights:
        weights = np.take(target.class_weights, y) * (1.0 if weights is None else weights)
    return targets.read_weights(weights, len(y))


def make_table(estimator: Any, X: Any, target: Target, y: Array, weights: Any) -> Table:
    """Return the training table of the float32 matrix `X`, in which categories are codes."""
    source = open_source(X)
    is_named = hasattr(estimator, "feature_names_in_")
    names = list(estimator.feature_names_in_) if is_named else [f"x{j}" for j in range(X.shape[1])]
    columns, data = read_columns(source, names, set(), None)
    if categories := get_categories(estimator):
        typed = [
            make_categorical_column(column.name, X[:, j], categories[j])
            if j in categories
            else (column, Values(np.ascontiguousarray(X[:, j])))
            for j, column in enumerate(columns)
        ]
        columns = tuple(column for column, _ in typed)
        data = {"columns": {j: values for j, (_, values) in enumerate(typed)}}
    schema = Schema(columns, target, named=is_named)
    return Table(schema=schema, n_rows=len(y), y=y, **data).with_weights(weights)


def is_float32(X: Any, is_categorical: Array | None) -> bool:
    """Return whether every numeric column of `X` is float32, the precision of `tree_`."""
    dtypes = getattr(X, "dtypes", [getattr(X, "dtype", None)])
    if is_categorical is not None and hasattr(X, "dtypes"):
        dtypes = compress(dtypes, ~is_categorical)
    return all(str(dtype).lower() == "float32" for dtype in dtypes)
