"""The estimator for right-censored data."""

from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gaintree._util.typing import ColumnLike, Floats, RoleLike, TableLike
from gaintree.errors import SettingError
from gaintree.estimators.base import TreeEstimator
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.learners.params import SurvivalParams


@fill_docstrings
class SurvivalTree(SurvivalParams, TreeEstimator):
    """A binary tree for right-censored times, with a Kaplan-Meier curve in each leaf.

    `predict` gives the hazard ratio against all training rows: higher means an earlier event.
    Wherever a method takes `y`, that is the event and the duration, as in `fit`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $feature_importances_ $n_features_in_ $feature_names_in_ $pruning_curve_

    Examples
    --------
    >>> import gaintree as gt
    >>> X = {"dose": [1] * 20 + [2] * 20}
    >>> y = {"relapsed": [True] * 30 + [False] * 10, "days": list(range(1, 41))}
    >>> model = gt.SurvivalTree().fit(X, y)
    >>> model.predict_survival_function({"dose": [1, 2]}, times=[10]).round(2).tolist()
    [[0.5], [1.0]]
    """

    _algorithm = "survival"
    _task = "regression"

    def fit(  # type: ignore[override]
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: RoleLike = None,
        groups: RoleLike = None,
        time: RoleLike = None,
    ) -> Self:
        """Fit the tree.

        Parameters
        ----------
        $X
        y : frame or structured array of shape (n_samples, 2)
            The event and the duration, as in scikit-survival.
        $sample_weight $groups $time

        Returns
        -------
        self
            The fitted estimator.
        """
        return super().fit(X, cast(ColumnLike, y), sample_weight, groups, time=time)

    def predict_survival_function(self, X: TableLike, times: ArrayLike) -> Floats:
        """Predict the probability of having had no event by each of `times`.

        Parameters
        ----------
        $X
        times : array-like of shape (n_times,)
            In the unit of the durations. Past a leaf's longest duration, its curve stays level.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The Kaplan-Meier estimate of each row's leaf.
        """
        from gaintree.tree.predict import predict_survival

        times = np.atleast_1d(times)
        if times.ndim != 1 or times.dtype.kind not in "iuf" or np.isnan(times).any():
            raise SettingError("times must be a list of numbers, such as [365, 730].")
        return predict_survival(self.tree_, self.apply(X), times.astype(np.float64))

    def score(self, X: TableLike, y: TableLike, sample_weight: RoleLike = None) -> float:
        """Return Harrell's concordance on labelled rows.

        Parameters
        ----------
        $X
        y : frame or structured array of shape (n_samples, 2)
            The event and the duration, as in scikit-survival.
        $sample_weight

        Returns
        -------
        float
            The share of comparable pairs in which the earlier event has the higher risk.
        """
        from gaintree.evaluate.survival import estimate_survival_metrics

        table = self._read_table(X, y, sample_weight, tested_only=True)
        return estimate_survival_metrics(self.tree_, table)["concordance"].value
