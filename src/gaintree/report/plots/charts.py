"""Plots of the gain, pruning, lift, ROC and calibration curves, and of importances."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from gaintree._util.text import make_printable
from gaintree.errors import DataError
from gaintree.explain.curve import GainCurveData
from gaintree.model import PruningCurve
from gaintree.monitor import curves
from gaintree.monitor.outcome import Outcome
from gaintree.objectives import get_objective
from gaintree.report import labels
from gaintree.report.labels import shorten_text
from gaintree.report.palette import BLUE, CLASS_COLOURS, INK, LINE, MUTED, ORANGE
from gaintree.report.plots.figure import (
    MAX_PLOT_VALUE,
    Picture,
    configure_column_axis,
    create_figure,
    format_percent_tick,
    set_heading,
    with_plot_style,
)
from gaintree.tree import Tree
from gaintree.tree.conditions import format_category
from gaintree.tree.text import format_rate

MAX_LEAF_MARKERS = 30  # with so few leaves, each is marked


@with_plot_style
def plot_lift(outcome: Outcome) -> Picture:
    """Plot the cumulative gains and the lift against the fraction of rows selected."""
    curve = curves.compute_gains_curve(outcome)
    figure = Picture(figsize=(9, 4.6), layout="constrained")
    gains, lifts = figure.subplots(1, 2)
    _draw_cumulative_curve(gains, curve)
    gains.set_title(
        f"Share of all {shorten_text(outcome.subject, 26)} captured", loc="left", size=10
    )
    # Within a leaf the captured share rises in a straight line, and so lift falls in a curve.
    x = np.union1d(curve.x[1:], np.linspace(0, 1, 401)[1:])
    lift = np.interp(x, curve.x, curve.y) / x
    lifts.plot(x, lift, color=BLUE, lw=2)
    lifts.axhline(1, color=MUTED, lw=1, ls="--")
    _mark_point(lifts, curve.x[curve.marked], curve.y[curve.marked] / curve.x[curve.marked])
    lifts.set(xlim=(0, 1), ylim=(0, 1.08 * lift.max()))
    lifts.set_title("Lift: times the overall figure", loc="left", size=10)
    lifts.xaxis.set_major_formatter(format_percent_tick)
    lifts.grid()
    for axes in (gains, lifts):
        axes.set_xlabel(f"share of {outcome.weight_name} taken, highest prediction first")
    figure.suptitle(shorten_text(curve.summary, 76), x=0.02, ha="left", size=12, weight="bold")
    note = f"On {outcome.rows_text}. The dashed lines are what taking rows at random gives."
    figure.supxlabel(note, x=0.02, ha="left", size=9, color=MUTED)
    return figure


@with_plot_style
def plot_roc(outcome: Outcome) -> Picture:
    """The ROC curve, with the Kolmogorov-Smirnov distance drawn where it is measured."""
    if outcome.is_mistakes:
        return _plot_roc_by_class(outcome)
    curve = curves.compute_roc_curve(outcome)
    figure, axes = create_figure(5.6, 5.8)
    _draw_cumulative_curve(axes, curve)
    x, y = curve.x[curve.marked], curve.y[curve.marked]
    axes.plot([x, x], [x, y], color=INK, lw=1, ls=":")
    axes.set(
        xlabel="other rows taken (false positive rate)",
        ylabel=f"{shorten_text(outcome.subject, 24)} taken (true positive rate)",
    )
    subtitle = f"On {outcome.rows_text}, taken from the highest probability down."
    set_heading(axes, curve.summary, f"{subtitle}\nThe diagonal is chance; the dotted line is KS.")
    return figure


def _plot_roc_by_class(outcome: Outcome) -> Picture:
    figure, axes = create_figure(5.6, 5.8)
    for class_outcome, colour in zip(
        outcome.split_by_class(len(CLASS_COLOURS)), CLASS_COLOURS, strict=False
    ):
        curve = curves.compute_roc_curve(class_outcome)
        # The space keeps Matplotlib from hiding a label that starts with an underscore.
        label = f" {shorten_text(class_outcome.subject, 20)}: {curve.summary}"
        axes.plot(curve.x, curve.y, color=colour, lw=1.8, label=label, clip_on=False)
    _format_unit_axes(axes)
    axes.legend(loc="lower right")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    subtitle = f"On {outcome.rows_text}. The diagonal is chance."
    set_heading(axes, "Each class against all the others", subtitle)
    return figure


@with_plot_style
def plot_calibration(outcome: Outcome) -> Picture:
    """Observed against expected, for each leaf or for each tenth of the rows."""
    if max(np.abs(outcome.actual).max(), np.abs(outcome.expected).max()) > MAX_PLOT_VALUE:
        raise DataError("The target has values too large to draw. Rescale it.")
    points = curves.compute_calibration(outcome)
    expected, observed = points.expected, points.observed
    figure, axes = create_figure(5.6, 5.8)
    axes.vlines(expected, observed.low, observed.high, color=BLUE, lw=1.2, alpha=0.6)
    areas = 14 + 130 * observed.weight / observed.weight.max()
    axes.scatter(expected, observed.mean, areas, color=BLUE, ec="white", zorder=3, clip_on=False)
    low, high = points.span
    axes.plot([low, high], [low, high], color=MUTED, lw=1, ls="--")
    name = shorten_text(outcome.name, 44)
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.set(xlabel=f"expected {name}", ylabel=f"observed {name}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:z,.10g}" if outcome.is_number else format_percent_tick)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.grid()
    subtitle = (
        f"On {outcome.rows_text}. On the diagonal, the tree is right.\n"
        "A larger dot has more rows; its line is the 95% interval."
    )
    set_heading(axes, points.summary, subtitle)
    return figure


def _draw_cumulative_curve(axes: Axes, curve: curves.CumulativeCurve) -> None:
    dots = "o" if len(curve.x) <= MAX_LEAF_MARKERS else ""
    axes.plot(curve.x, curve.y, color=BLUE, lw=2, marker=dots, ms=4, clip_on=False)
    axes.fill_between(curve.x, curve.x, curve.y, color=BLUE, alpha=0.1, lw=0)
    _mark_point(axes, curve.x[curve.marked], curve.y[curve.marked])
    _format_unit_axes(axes)


def _format_unit_axes(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=MUTED, lw=1, ls="--")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.xaxis.set_major_formatter(format_percent_tick)
    axes.yaxis.set_major_formatter(format_percent_tick)
    axes.grid()


def _mark_point(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", ms=8, mfc="white", mec=INK, mew=1.6, clip_on=False, zorder=4)


MAX_POINTS = 2000
MAX_DOTS = 30  # with so few thresholds, each is marked
MAX_BARS = 40

MAX_LINEAR_LEAVES = 30  # past this the scale is logarithmic, as the small sizes matter most


@with_plot_style
def plot_gain_curve(curve: GainCurveData) -> Picture:
    """The column's histogram, the target on each side, the impurity on each side, and the gain."""
    sizes = np.abs(curve.values.astype(np.float64))
    if (np.isfinite(sizes) & (sizes > MAX_PLOT_VALUE)).any():
        raise DataError(f"Column {curve.column.name!r} has values too large to draw. Rescale it.")
    figure = Picture(figsize=(9, 6.4), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True).ravel()
    counts, rates, impurities, gains = panels
    name, target = (
        shorten_text(make_printable(text), 24) for text in (curve.column.name, curve.target)
    )
    unit = ", in bits" if get_objective(curve.criterion).is_in_bits else ""

    edges, rows = curve.compute_histogram(MAX_BARS)
    counts.bar(edges[:-1], rows, np.diff(edges), align="edge", color=LINE, ec="white", lw=0.5)
    counts.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    counts.yaxis.set_major_formatter("{x:,.0f}")
    curve = curve.downsample(MAX_POINTS)
    dots = "o" if len(curve.thresholds) <= MAX_DOTS else ""
    for axes, above, below, overall in (
        (rates, curve.rate_above, curve.rate_below, curve.rate),
        (impurities, curve.impurity_above, curve.impurity_below, curve.impurity),
    ):
        axes.plot(curve.thresholds, above, color=BLUE, marker=dots, ms=3.5)
        axes.plot(curve.thresholds, below, color=ORANGE, marker=dots, ms=3.5)
        axes.axhline(overall, color=MUTED, lw=1, ls="--")
    gains.plot(curve.thresholds, curve.gain, color=INK, marker=dots, ms=3.5)
    gains.fill_between(curve.thresholds, curve.gain, color=INK, alpha=0.07, lw=0)
    gains.set_ylim(bottom=0)
    rate = f"Mean of {target}"
    if curve.positive is not None:
        rate = f"Share with {target} = {shorten_text(format_category(curve.positive), 16)}"
        rates.yaxis.set_major_formatter(format_percent_tick)

    impurity = curve.impurity_name[0].upper() + curve.impurity_name[1:]
    titles = [f"Rows by {name}", rate, impurity + unit, f"Gain of splitting at t{unit}"]
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True), start=1):
        axes.set_title(f"{number}. {title}", loc="left", size=10, weight="bold")
        axes.grid(axis="y")
        if curve.best is not None:
            axes.axvline(curve.thresholds[curve.best], color=INK, lw=0.8, ls=":")
    for axes in panels[2:]:
        configure_column_axis(axes.xaxis, curve.column)
        axes.set_xlabel(f"threshold t on {axes.get_xlabel()}")
    if curve.best is not None:
        peak = curve.thresholds[curve.best], curve.gain[curve.best]
        gains.plot(*peak, "o", ms=8, mfc="white", mec=INK, mew=1.6, clip_on=False)
    sides = [f"T: rows with {name} ≥ t", f"F: rows with {name} < t", "D: all rows"]
    figure.legend(rates.lines[:3], sides, loc="outside lower center", ncols=3)
    figure.suptitle(_format_best_test(curve, name), x=0.02, ha="left", size=13, weight="bold")
    return figure


def _format_best_test(curve: GainCurveData, name: str) -> str:
    if curve.best is None:
        return f"{name} offers no threshold to split at"
    gain = curve.gain[curve.best]
    gain_text = f"{gain:.4f}" if 1e-3 <= gain < 10 else f"{gain:.4g}"
    return (
        f"The best test is {shorten_text(curve.format_test(curve.best), 48)}, with gain {gain_text}"
    )


@with_plot_style
def plot_pruning_curve(curve: PruningCurve) -> Picture:
    """Both scores at every size that pruning considered, with the chosen size marked."""
    figure, axes = create_figure(7, 4.4)
    leaves, validation = curve.leaves, np.array(curve.validation)
    error = np.array(curve.validation_error)
    is_linear = leaves[-1] <= MAX_LINEAR_LEAVES
    dots = "o" if is_linear else ""
    axes.plot(leaves, curve.training, "--", color=ORANGE, marker=dots, ms=3.5, label="training")
    axes.plot(leaves, validation, color=BLUE, lw=2, marker=dots, ms=3.5, label="validation")
    axes.fill_between(leaves, validation - error, validation + error, color=BLUE, alpha=0.14, lw=0)
    if curve.ceiling is not None:
        axes.axhline(curve.ceiling, color=INK, lw=1, ls="-.", label="teacher")
    size, score = leaves[curve.chosen], validation[curve.chosen]
    axes.axvline(size, color=INK, lw=0.8, ls=":")
    axes.plot(size, score, "o", ms=8, mfc="white", mec=INK, mew=1.6, label="chosen size")

    if is_linear:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if leaves[-1] < 2000 else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    if labels.is_percentage(curve):
        axes.yaxis.set_major_formatter(format_percent_tick)
    axes.set(xlabel="leaves", ylabel=curve.metric)
    axes.grid(axis="y")
    axes.legend(loc="best")
    subtitle = "Validation scores rows that the tree did not see; the band is one standard error."
    subtitle += labels.format_metric_note(curve).replace(" ", "\n", 1)
    set_heading(axes, labels.format_size_score(curve, curve.chosen), subtitle)
    return figure


@with_plot_style
def plot_importances(tree: Tree) -> Picture:
    """A bar for each column that the tree tests, longest first."""
    bars = labels.list_importances(tree)
    figure, axes = create_figure(7, 1.3 + 0.3 * max(len(bars), 1))
    drawn = axes.barh(
        range(len(bars)), [importance for _, importance in bars], height=0.68, color=BLUE
    )
    axes.bar_label(drawn, [format_rate(importance) for _, importance in bars], padding=4, size=9)
    names = [labels.shorten_text(name, 32) for name, _ in bars]
    axes.set_yticks(range(len(bars)), names, size=10, color=INK)
    axes.tick_params(left=False)
    axes.set(xticks=[], ylim=(max(len(bars), 1) - 0.5, -0.5))
    axes.margins(x=0.1)
    axes.spines["bottom"].set_visible(False)
    target = labels.shorten_text(make_printable(tree.schema.target.name), 26)
    figure.suptitle(
        f"What the tree uses to predict {target}", x=0.02, ha="left", size=12, weight="bold"
    )
    figure.supxlabel(labels.format_importance_note(tree), x=0.02, ha="left", size=9, color=MUTED)
    return figure
