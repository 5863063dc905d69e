"""Methods that check the model on other rows: segments, drift, lift and calibration."""

from typing import TYPE_CHECKING, Any

from gaintree._util.forks import check_polars_usable
from gaintree._util.lazy_types import (
    DataFrame,
    Picture,
)
from gaintree._util.typing import ColumnLike, RoleLike, TableLike
from gaintree.errors import warn_user
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.fitted import FittedModelMixin
from gaintree.schema import Category
from gaintree.table.groups import with_breakdown
from gaintree.table.targets import read_weights
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES

if TYPE_CHECKING:
    from gaintree.monitor.outcome import Outcome


@fill_docstrings
class EvaluationMixin(FittedModelMixin):
    """The methods that check a model on other rows."""

    def evaluate(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        *,
        groups: RoleLike = None,
        exposure: RoleLike = None,
        time: RoleLike = None,
        by: RoleLike = None,
        selected: Category | None = None,
    ) -> DataFrame:
        """Score the model on labelled rows, as `gaintree evaluate` does.

        The weights, groups, exposure and time of the fit are taken from the columns of `X` that
        have the recorded names, unless they are passed.

        Parameters
        ----------
        $X $y $sample_weight $groups $exposure $time $by $selected

        Returns
        -------
        polars.DataFrame
            Each `metric` with its `value`, its 95% interval from `low` to `high`, and the
            `baseline`. `basis` says whether these are hold-out or training rows, and `weighted`,
            `standing` and any `positive_class` are as in the command's JSON. With `by`, each
            `group` has its `rows` and these metrics, and also `selection_rate` and
            `selection_ratio`, which is that rate over the highest group's.
        """
        from gaintree.evaluate.group_scores import score_groups
        from gaintree.evaluate.scoring import score_model

        check_polars_usable()
        table = self._read_table(
            X, y, sample_weight, exposure, groups=groups, time=time, tested_only=True
        )
        evaluation = score_model(self._fitted, table)
        if evaluation.lacks_weights or evaluation.known_groups:
            warn_user(evaluation.conclusion)
        if by is None:
            return evaluation.to_frame()
        return score_groups(self._fitted, with_breakdown(table, X, by), selected).to_frame()

    def segments(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        *,
        exposure: RoleLike = None,
        pos_label: Category | None = None,
        max_categories: int | None = MAX_LISTED_CATEGORIES,
    ) -> DataFrame:
        """Compare what each leaf expects with what these rows show, riskiest leaf first.

        Parameters
        ----------
        $X $y $sample_weight $exposure $pos_label $max_categories

        Returns
        -------
        polars.DataFrame
            The `leaf`, its `rule`, and its `rows` and their `share`. The rate or mean that is
            `expected`, and the one `observed`, whose 95% interval is `low` to `high`. `lift`,
            `cumulative_capture` and `cumulative_share`. `differs` is "higher" or "lower" where the
            rows are clearly not as expected. Then the `prediction`; a rate's `events` and
            `exposure`; and the `positive_class` that the rates are of.
        """
        from gaintree.monitor.segments import compute_segments

        return compute_segments(
            self._build_outcome(X, y, sample_weight, exposure, pos_label), max_categories
        )

    def drift(
        self, X: TableLike, sample_weight: RoleLike = None, *, by_bin: bool = False
    ) -> DataFrame:
        """Measure how far the rows of `X` have drifted from the training rows, without labels.

        Parameters
        ----------
        $X
        sample_weight : array, optional
            For a model with weight_kind="frequency": how many identical rows each row counts as.
        by_bin : bool
            Whether to list each leaf and bin.

        Returns
        -------
        polars.DataFrame
            A row whose `name` is "leaf", and then one for each tested column: the population
            stability index `psi`, a word for the `shift`, the rows with `new_categories`,
            `new_missing` values and values `out_of_range`, and a `note`.
            With `by_bin`, a row for each leaf and each bin instead: its `name`, `bin`, `rows`,
            `training_share`, `share`, and part of the `psi`.
        """
        from gaintree.monitor.drift import NO_PROFILES_MESSAGE, Drift

        rows = self._read_rows(X)
        counts = Drift(self._fitted).add_rows(rows, X, read_weights(sample_weight, rows.n_rows))
        if counts.lacks_profiles:
            warn_user(NO_PROFILES_MESSAGE)
        return counts.to_bin_frame() if by_bin else counts.to_frame()

    def plot_lift(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        *,
        exposure: RoleLike = None,
        pos_label: Category | None = None,
    ) -> Picture:
        """Plot cumulative capture and lift.

        Parameters
        ----------
        $X $y $sample_weight $exposure $pos_label

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.charts import plot_lift

        return plot_lift(self._build_outcome(X, y, sample_weight, exposure, pos_label))

    def plot_calibration(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        *,
        exposure: RoleLike = None,
        pos_label: Category | None = None,
    ) -> Picture:
        """Plot observed against expected rates or means.

        Parameters
        ----------
        $X $y $sample_weight $exposure $pos_label

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.charts import plot_calibration

        return plot_calibration(self._build_outcome(X, y, sample_weight, exposure, pos_label))

    def _build_outcome(
        self, X: Any, y: Any, sample_weight: Any, exposure: Any, pos_label: Any
    ) -> Outcome:
        from gaintree.monitor.outcome import Outcome

        table = self._read_table(X, y, sample_weight, exposure, tested_only=True)
        return Outcome(self._fitted, table, pos_label)
