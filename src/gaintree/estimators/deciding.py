"""Methods that set and defend decisions: the threshold, reason codes and counterfactuals."""

from collections.abc import Sequence
from typing import Self

from gaintree._util.lazy_types import DataFrame
from gaintree._util.typing import ColumnLike, RoleLike, TableLike
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.editing import EditMixin
from gaintree.estimators.fitted import FittedModelMixin
from gaintree.schema import Category


@fill_docstrings
class DecisionMixin(FittedModelMixin):
    """The methods that tell a row why it got its prediction, and what would change that."""

    def get_reason_codes(
        self, X: TableLike, top: int = 4, adverse: Category | None = None
    ) -> DataFrame:
        """Rank the columns that counted against each row, in words that can go in a letter.

        A column's contribution is the net rise in the adverse class's probability at its splits
        on the row's path. A column that did not raise it is never listed.

        Parameters
        ----------
        $X
        top : int, default=4
            The most reasons for one row.
        adverse : class label, optional
            The class to give reasons for; by default the positive class. For a regressor, "high"
            (the default) or "low".

        Returns
        -------
        polars.DataFrame
            The `row`, counted from 0, and each reason's `rank` from 1, `feature`, `reason` and
            `contribution`. A row with nothing against it is absent.
        """
        from gaintree.explain.reason_codes import get_reason_codes

        return get_reason_codes(self.tree_, self._read_rows(X), top, adverse, self.n_jobs)

    def find_counterfactuals(
        self,
        X: TableLike,
        target: Category | tuple[float | None, float | None] | None = None,
        immutable: Sequence[str | int] = (),
    ) -> DataFrame:
        """Find the smallest change that gives each row another prediction.

        The smallest has the fewest columns, and then the least total move in training quantiles.
        Each new value is the nearest at its column's own precision.

        Parameters
        ----------
        $X
        target : class label, float or pair of float, optional
            The class to reach; by default any other than the row's. A regressor needs the value
            to reach, or a range `(low, high)` in which one end may be None.
        immutable : list of str or int, default=()
            The columns that must not change.

        Returns
        -------
        polars.DataFrame
            One row per change: the `row` of `X`, the new `leaf`, the `feature`, its `value` and
            its `new_value`, and the new `prediction`. The values are floats if every tested
            column holds numbers, and text otherwise. Where no change is needed or possible,
            `feature` is null and `note` says which.
        """
        from gaintree.explain.counterfactuals import find_counterfactuals

        return find_counterfactuals(self._fitted, X, target, immutable)


@fill_docstrings
class ThresholdMixin(EditMixin):
    """The methods that choose a classifier's operating point."""

    def tune_threshold(
        self,
        X: TableLike,
        y: ColumnLike,
        *,
        min_recall: float | None = None,
        min_precision: float | None = None,
        min_specificity: float | None = None,
        max_positive_rate: float | None = None,
        sample_weight: RoleLike = None,
        groups: RoleLike = None,
        time: RoleLike = None,
    ) -> Self:
        """Return a new model whose decision threshold meets the required rates on new rows.

        Pass held-out rows, or the whole training table, which is then predicted out of fold. With
        `min_recall` the threshold is the highest that meets every requirement; otherwise it is
        the lowest.

        Parameters
        ----------
        $X $y
        min_recall : float, optional
            The least share of the positive rows to predict as positive (sensitivity).
        min_precision : float, optional
            The least share of the positive predictions that are right.
        min_specificity : float, optional
            The least share of the other rows to predict as not positive.
        max_positive_rate : float, optional
            The largest share of all rows to predict as positive.
        $sample_weight $groups $time

        Returns
        -------
        estimator
            A fitted estimator of the same class, with `threshold_`. This one is unchanged.
        """
        from gaintree.evaluate.threshold import Requirements, tune_threshold

        requirements = Requirements(
            min_recall=min_recall,
            min_precision=min_precision,
            min_specificity=min_specificity,
            max_positive_rate=max_positive_rate,
        )
        table = self._read_table(X, y, sample_weight, groups=groups, time=time)
        return self._wrap_model(tune_threshold(self._fitted, table, requirements).model)

    @property
    def threshold_(self) -> float | None:
        """The probability from which the positive class is predicted; None unless it was tuned."""
        return self.tree_.schema.target.threshold
