"""scikit-learn's two decision trees, grown by gaintree. Change the import, and nothing else."""

from gaintree.sklearn.converters import register_with_skl2onnx
from gaintree.sklearn.trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]

register_with_skl2onnx()
