"""One exact decision tree, learned fast from a table as it is, that shows why."""

from importlib import import_module

from gaintree._util import forks as _forks  # noqa: F401
from gaintree._util.version import __version__ as __version__

TYPE_CHECKING = False  # `typing` is slow to import, and the command cannot yet catch Ctrl-C
if TYPE_CHECKING:
    from gaintree.errors import GaintreeError, GaintreeWarning
    from gaintree.estimators.stability import compare_models
    from gaintree.estimators.survival import SurvivalTree
    from gaintree.estimators.trees import (
        AutoTreeClassifier,
        AutoTreeRegressor,
        C45Classifier,
        ID3Classifier,
        OptimalTreeClassifier,
        TreeClassifier,
        TreeRegressor,
        cross_validate,
        load,
    )
    from gaintree.io import read_table
    from gaintree.io.read import example_table
    from gaintree.measures.information import (
        conditional_entropy,
        entropy,
        gain_ratio,
        gini,
        information_gain,
        kl_divergence,
        specific_gain,
        split_information,
    )
    from gaintree.measures.ranking import rank_features
    from gaintree.measures.thresholds import best_split
    from gaintree.report.gain_curve import gain_curve

__all__ = [
    "AutoTreeClassifier",
    "AutoTreeRegressor",
    "C45Classifier",
    "GaintreeError",
    "GaintreeWarning",
    "ID3Classifier",
    "OptimalTreeClassifier",
    "SurvivalTree",
    "TreeClassifier",
    "TreeRegressor",
    "best_split",
    "compare_models",
    "conditional_entropy",
    "cross_validate",
    "entropy",
    "example_table",
    "gain_curve",
    "gain_ratio",
    "gini",
    "information_gain",
    "kl_divergence",
    "load",
    "rank_features",
    "read_table",
    "specific_gain",
    "split_information",
]

# Each name is imported on first use, so that `import gaintree` loads nothing heavy.
_HOMES = {
    "AutoTreeClassifier": "estimators.trees",
    "AutoTreeRegressor": "estimators.trees",
    "C45Classifier": "estimators.trees",
    "GaintreeError": "errors",
    "GaintreeWarning": "errors",
    "ID3Classifier": "estimators.trees",
    "OptimalTreeClassifier": "estimators.trees",
    "SurvivalTree": "estimators.survival",
    "TreeClassifier": "estimators.trees",
    "TreeRegressor": "estimators.trees",
    "best_split": "measures.thresholds",
    "compare_models": "estimators.stability",
    "conditional_entropy": "measures.information",
    "cross_validate": "estimators.trees",
    "entropy": "measures.information",
    "example_table": "io.read",
    "gain_curve": "report.gain_curve",
    "gain_ratio": "measures.information",
    "gini": "measures.information",
    "information_gain": "measures.information",
    "kl_divergence": "measures.information",
    "load": "estimators.trees",
    "rank_features": "measures.ranking",
    "read_table": "io",
    "specific_gain": "measures.information",
    "split_information": "measures.information",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # or type checkers would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gaintree' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"gaintree.{_HOMES[name]}"), name)
        return globals()[name]
