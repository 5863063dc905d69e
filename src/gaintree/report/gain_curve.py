"""The public `gain_curve` function, and its result."""

from numpy.typing import ArrayLike

from gaintree._util.lazy_types import DataFrame, Picture
from gaintree._util.text import format_count
from gaintree.explain.curve import GainCurveData, compute_gain_curve
from gaintree.measures.inputs import read_pair
from gaintree.schema import Category


class GainCurve:
    """The gain of `x >= t` at each threshold t, returned by `gain_curve`.

    Parameters
    ----------
    curve : GainCurveData
        The statistics to present.
    """

    def __init__(self, curve: GainCurveData) -> None:
        self._curve = curve

    @property
    def pos_label(self) -> Category | None:
        """The class whose rate the curve shows, or None for a numeric target."""
        return self._curve.positive

    def to_frame(self) -> DataFrame:
        """Tabulate the curve.

        Returns
        -------
        polars.DataFrame
            One row per threshold, ascending, with the gain, and the row count, rate or mean,
            and impurity on each side.
        """
        return self._curve.to_frame()

    def plot(self) -> Picture:
        """Plot the histogram, the rates, the impurities and the gain.

        Returns
        -------
        Picture
            A Matplotlib figure with four panels.
        """
        from gaintree.report.plots.charts import plot_gain_curve

        return plot_gain_curve(self._curve)

    def _repr_svg_(self) -> str | None:
        """Draw the curve in a notebook."""
        return None if self._curve.best is None else self.plot()._repr_svg_()

    def __repr__(self) -> str:
        curve = self._curve
        if curve.best is None:
            return "<GainCurve: no thresholds>"
        best = f"the best is {curve.format_test(curve.best)}, gain {curve.gain[curve.best]:.5g}"
        return f"<GainCurve: {format_count(len(curve.gain), 'threshold')}; {best}>"


def gain_curve(
    x: ArrayLike,
    y: ArrayLike,
    pos_label: Category | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    criterion: str = "auto",
) -> GainCurve:
    """Compute the gain of `x >= t` at every midpoint t between adjacent values.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        Numbers, dates or timestamps. Missing values join the side where they gain most.
    y : array-like of shape (n_samples,)
        The target.
    pos_label : str, number or bool, optional
        The class whose rate is shown: by default 1, true or yes, or else the rarest.
        The gain uses every class.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row.
    criterion : str, default="auto"
        The impurity measure, as in `best_split`.

    Returns
    -------
    GainCurve
        The gain and the statistics of both sides at each threshold.
    """
    table, measure = read_pair(x, y, sample_weight, criterion)
    return GainCurve(compute_gain_curve(table, 0, measure, pos_label))
