"""A tree with the record of how it was made, and the JSON file that holds both."""

from gaintree.model.evaluation import Folds
from gaintree.model.model import Model, PruningCurve

__all__ = ["Folds", "Model", "PruningCurve"]
