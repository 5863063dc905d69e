"""The tree as a scikit-learn pipeline. Unlike the other exports, this imports scikit-learn."""

from gaintree.export.sklearn.pipeline import to_sklearn

__all__ = ["to_sklearn"]
