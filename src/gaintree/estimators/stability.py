"""Methods that assess a tree's stability and update it, and the comparison of two models."""

from collections.abc import Iterable
from typing import Self

from gaintree._util.forks import check_polars_usable
from gaintree._util.lazy_types import ModelDifference, Stability
from gaintree._util.typing import ColumnLike, RoleLike, TableLike
from gaintree.errors import SettingError
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.editing import EditMixin
from gaintree.estimators.fitted import FittedModelMixin


@fill_docstrings
class StabilityMixin(EditMixin):
    """The methods that show how a tree changes with its rows."""

    def assess_stability(
        self,
        X: TableLike,
        y: ColumnLike,
        *,
        n_resamples: int = 200,
        sample_weight: RoleLike = None,
        groups: RoleLike = None,
        exposure: RoleLike = None,
        time: RoleLike = None,
    ) -> Stability:
        """Refit on resamples of the training rows, and count how often each split recurs.

        Each resample is half of the rows, in whole groups and whole periods. The weights, groups,
        exposure and time that the model was fitted with must be passed, or be columns of `X`.

        Parameters
        ----------
        $X $y
        n_resamples : int, default=200
            The number of refits.
        $sample_weight $groups $exposure $time

        Returns
        -------
        Stability
            Its `splits`, `features`, `agreement` and `plot`.
        """
        from gaintree.stability.assessment import assess_stability

        check_polars_usable()
        table = self._read_table(X, y, sample_weight, exposure, groups=groups, time=time)
        return assess_stability(self._fitted, table, n_resamples)

    def update_splits(
        self,
        X: TableLike,
        y: ColumnLike,
        *,
        max_changes: int = 3,
        locked: Iterable[int] = (),
        sample_weight: RoleLike = None,
        groups: RoleLike = None,
        exposure: RoleLike = None,
        time: RoleLike = None,
    ) -> Self:
        """Return a new model with the few edits that clearly gain on these rows.

        An edit moves a threshold, splits a node anew, or collapses one. It is chosen on two thirds
        of the rows and tested on the others. All rows then give the counts and predictions.

        Parameters
        ----------
        $X $y
        max_changes : int, default=3
            The most edits. With 0, or if none gains, the result is that of `refit`.
        locked : iterable of int, default=()
            Nodes whose branches keep their splits, besides those that were locked in the editor.
        $sample_weight $groups $exposure $time

        Returns
        -------
        estimator
            A fitted estimator of the same class. This one is unchanged.
        """
        from gaintree.stability.update import update_splits

        table = self._read_table(X, y, sample_weight, exposure, groups=groups, time=time)
        return self._wrap_model(update_splits(self._fitted, table, max_changes, locked))


def compare_models(
    old: FittedModelMixin,
    new: FittedModelMixin,
    X: TableLike,
    y: ColumnLike | None = None,
    *,
    sample_weight: RoleLike = None,
    exposure: RoleLike = None,
) -> ModelDifference:
    """Compare two fitted models: their splits, their decisions on `X`, and their scores.

    Parameters
    ----------
    old : gaintree estimator
        The earlier model.
    new : gaintree estimator
        The later model. It may be of another learner, and test other columns.
    X : frame or array-like of shape (n_samples, n_features)
        The rows, with the columns that either model tests.
    y : array-like of shape (n_samples,), optional
        The target of each row, for the scores.
    sample_weight : array-like or str, optional
        The weights of the scores; by default the column that each model recorded.
    exposure : array-like or str, optional
        The exposure of the scores; by default the column that each model recorded.

    Returns
    -------
    ModelDifference
        Its `splits`, `transitions`, `rows`, `changed_share`, `scores` and `plot`.
    """
    from gaintree.stability import comparison

    check_polars_usable()
    for name, model in (("old", old), ("new", new)):
        if not isinstance(model, FittedModelMixin):
            raise SettingError(
                f"{name} must be one of gaintree's trees, not {type(model).__name__}."
            )
    labelled = None
    if y is not None:
        labelled = (
            old._read_table(X, y, sample_weight, exposure, tested_only=True),
            new._read_table(X, y, sample_weight, exposure, tested_only=True),
        )
    rows = old._read_rows(X), new._read_rows(X)
    return comparison.compare_models(old._fitted, new._fitted, rows, labelled)
