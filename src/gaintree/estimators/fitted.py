"""The model inside an estimator, which each group of methods reads."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning, NotFittedError

from gaintree._util.typing import ColumnLike
from gaintree.model import Model
from gaintree.model.labelled import conform_labelled
from gaintree.table import Rows, Table, conform_rows
from gaintree.table.roles import RoleArguments
from gaintree.tree import Tree


class FittedModelMixin:
    """Holds the model once there is one."""

    _model: Model
    n_jobs: int | None

    @property
    def tree_(self) -> Tree:
        """The fitted tree."""
        return self._fitted.tree

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _read_rows(self, X: object) -> Rows:
        """The columns of X that the tree tests, read as in training."""
        tree = self.tree_
        return conform_rows(X, tree.schema, tree.features_used, type(self).__name__)

    def _read_table(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        tested_only: bool = False,
    ) -> Table:
        """Labelled rows, with the roles that are passed or else recorded in the model."""
        arguments = RoleArguments(
            sample_weight=sample_weight, groups=groups, exposure=exposure, time=time
        )
        needed = self.tree_.features_used if tested_only else None
        return conform_labelled(
            self._fitted.data_spec, X, ravel_target(y), arguments, needed=needed
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)


def ravel_target(y: ColumnLike) -> Any:
    """Accept a table of one column as the target, with the warning that scikit-learn gives."""
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple):
        y = np.array(y, dtype=object)
    if getattr(y, "shape", ())[1:] != (1,):
        return y
    message = "A column-vector y was passed when a 1d array was expected. Pass its one column."
    warnings.warn(message, DataConversionWarning, stacklevel=3)
    if isinstance(y, np.ndarray):
        return np.asarray(y)[:, 0]
    from gaintree.table.sources import open_source

    return open_source(y).fetch(0)
