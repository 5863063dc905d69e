"""Decision regions: what the tree predicts over two columns, with the rows on top."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.patheffects import withStroke

from gaintree._util.text import make_printable
from gaintree._util.typing import Array, Floats, Ints
from gaintree.errors import DataError, SettingError
from gaintree.report import palette
from gaintree.report.labels import shorten_text
from gaintree.report.palette import MUTED
from gaintree.report.plots.figure import (
    MAX_PLOT_VALUE,
    Picture,
    configure_column_axis,
    create_figure,
    set_heading,
    with_plot_style,
)
from gaintree.schema import Column
from gaintree.table import Rows, Table, Values
from gaintree.tree import Test, Tree
from gaintree.tree.conditions import format_category
from gaintree.tree.predict import apply, predict_values

MAX_CELLS = 300  # along one side; more thresholds than this are finer than the picture
MAX_WORK = 2e8  # cells × leaves × classes, as blending can send every cell to every leaf
MAX_CATEGORIES = 40
MAX_POINTS = 2000
MARKERS = "os^DvP<X>"  # so that classes differ in shape as well as colour


@dataclass(frozen=True)
class GridAxis:
    """One axis of the plane, cut wherever the tree's answer can change."""

    feature: int
    column: Column
    edges: Floats
    coordinates: Floats  # where each row of the table stands; NaN where it cannot be drawn

    @property
    def centres(self) -> Array:
        middles = self.edges[:-1] / 2 + self.edges[1:] / 2
        return middles.astype(np.int32) if self.column.is_category else middles


@with_plot_style
def plot_regions(tree: Tree, table: Table, features: Sequence[str | int] | None = None) -> Picture:
    """The regions over two columns, by default the most important."""
    tree = replace(tree, schema=table.schema)  # which names the categories of untested columns
    pair = _select_features(tree, features)
    x_axis, y_axis = (_make_grid_axis(tree, table, feature) for feature in pair)
    has_all_features = set(tree.features_used) <= set(pair)
    figure, axes = create_figure(7.4, 5.8)
    predictions = _draw_regions(axes, tree, x_axis, y_axis, has_all_features)
    n_drawn = _draw_rows(figure, axes, tree, table, x_axis, y_axis)
    if not tree.schema.target.is_regression and not palette.has_colour_per_class(tree):
        _label_regions(axes, tree, x_axis, y_axis, predictions)
    axes.set(xlim=x_axis.edges[[0, -1]], ylim=y_axis.edges[[0, -1]])
    _configure_axis(axes.xaxis, x_axis.column)
    _configure_axis(axes.yaxis, y_axis.column)

    dots = f"{n_drawn:,} of the {table.n_rows:,} rows" if n_drawn < table.n_rows else "the rows"
    notes = f"Shading is the prediction; the marks are {dots}."
    if not has_all_features:
        notes += "\nThe tree also tests other columns; the shading averages over those."
    target = shorten_text(make_printable(tree.schema.target.name), 30)
    set_heading(axes, f"How the tree predicts {target}", notes)
    return figure


def _select_features(tree: Tree, features: Sequence[str | int] | None) -> list[int]:
    columns = tree.schema.columns
    if features is None:
        ranked = np.argsort(-tree.importances, kind="stable").tolist()
        drawable = [j for j in ranked if len(columns[j].categories) <= MAX_CATEGORIES]
        if len(drawable) < 2:
            raise DataError(
                f"Decision regions need two columns of numbers, dates or up to {MAX_CATEGORIES} "
                "categories, and this model does not have two."
            )
        return drawable[:2]
    pair = (
        [] if isinstance(features, str | int) else [tree.schema.find_position(f) for f in features]
    )
    if len(pair) != 2 or pair[0] == pair[1]:
        raise SettingError(f"Decision regions need two different columns, not {features!r}.")
    return pair


def _make_grid_axis(tree: Tree, table: Table, feature: int) -> GridAxis:
    column, values = tree.schema.columns[feature], table.column(feature)
    coordinates = values.data.astype(np.float64)
    coordinates[values.is_missing() | (np.abs(coordinates) > MAX_PLOT_VALUE)] = np.nan
    if np.isnan(coordinates).all():
        raise DataError(f"Column {column.name!r} has no values to draw. Choose another.")
    if column.is_category:
        if len(column.categories) > MAX_CATEGORIES:
            raise DataError(
                f"Column {column.name!r} has {len(column.categories):,} categories, and an axis "
                f"has room for {MAX_CATEGORIES}. Choose another."
            )
        jitter = np.random.default_rng(feature).uniform(-0.32, 0.32, len(coordinates))
        edges = np.arange(-0.5, len(column.categories), dtype=np.float64)
        return GridAxis(
            feature, column, edges, np.where(coordinates < 0, np.nan, coordinates + jitter)
        )
    low = np.nanmin(coordinates)
    high = np.nanmax(coordinates)
    margin = (high / 25 - low / 25) or max(abs(low) / 1000, 1)
    low, high = low - margin, high + margin
    thresholds = np.unique(
        tree.threshold[(tree.feature == feature) & (tree.test != Test.IS_MISSING)]
    )
    thresholds = thresholds[(low < thresholds) & (thresholds < high)]
    max_cells = int(
        np.clip((MAX_WORK / (tree.n_leaves * tree.value.shape[1])) ** 0.5, 30, MAX_CELLS)
    )
    if len(thresholds) > max_cells:
        return GridAxis(feature, column, np.linspace(low, high, max_cells), coordinates)
    return GridAxis(feature, column, np.array([low, *thresholds, high]), coordinates)


def _draw_regions(
    axes: Axes, tree: Tree, x_axis: GridAxis, y_axis: GridAxis, has_all_features: bool
) -> Array:
    """Shade each cell by the prediction at its centre. Returns the cells' classes, or means.

    The other columns are left as missing values and blended: a test of one of them sends the cell
    down every branch, in the shares that the training rows took.
    """
    x, y = np.meshgrid(x_axis.centres, y_axis.centres)
    columns = dict.fromkeys(tree.features_used, Values(np.full(x.size, np.nan)))
    columns |= {x_axis.feature: Values(x.ravel()), y_axis.feature: Values(y.ravel())}
    centres = Rows(schema=tree.schema, n_rows=x.size, columns=columns)
    values = predict_values(tree if has_all_features else replace(tree, blends=True), centres)
    predictions: Array
    if tree.schema.target.is_regression:
        predictions = values[:, 0]
        fills = to_rgba_array(palette.get_mean_colours(tree, predictions), alpha=0.4)
    else:
        predictions = tree.choose_classes(values)
        colours = [palette.get_class_colour(label) for label in predictions]
        fills = to_rgba_array(colours, alpha=0.04 + 0.22 * values.max(axis=1))
    fills = 1 - (1 - fills[:, :3]) * fills[:, 3:]  # opaque, or seams would show between cells
    mesh = axes.pcolormesh(x_axis.edges, y_axis.edges, fills.reshape(*x.shape, 3))
    mesh.set_rasterized(True)
    if has_all_features or tree.schema.target.classes:
        regions = apply(tree, centres) if has_all_features else predictions
        _draw_borders(axes, x_axis.edges, y_axis.edges, regions.reshape(x.shape))
    return predictions.reshape(x.shape)


def _draw_borders(axes: Axes, xs: Floats, ys: Floats, regions: Array) -> None:
    row, column = np.nonzero(regions[:, 1:] != regions[:, :-1])
    axes.vlines(xs[column + 1], ys[row], ys[row + 1], color=MUTED, lw=0.6)
    row, column = np.nonzero(regions[1:] != regions[:-1])
    axes.hlines(ys[row + 1], xs[column], xs[column + 1], color=MUTED, lw=0.6)


def _draw_rows(
    figure: Picture, axes: Axes, tree: Tree, table: Table, x_axis: GridAxis, y_axis: GridAxis
) -> int:
    """Mark the rows, with a key to the marks. Returns how many there were room for."""
    target = tree.schema.target
    drawable = ~np.isnan(x_axis.coordinates + y_axis.coordinates) & (
        target.is_regression | (table.y >= 0)
    )
    rows = np.flatnonzero(drawable)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), MAX_POINTS), replace=False)
    x, y, actual = x_axis.coordinates[rows], y_axis.coordinates[rows], table.y[rows]
    size = float(np.clip(8000 / (len(rows) + 1), 10, 44))
    if target.is_regression:
        colours = LinearSegmentedColormap.from_list("mean", palette.LOW_TO_HIGH)
        scale = ScalarMappable(Normalize(*palette.compute_mean_range(tree)), colours)
        axes.scatter(x, y, size, scale.to_rgba(actual), edgecolors="white", lw=0.4, zorder=3)
        name = shorten_text(make_printable(target.name), 40)
        figure.colorbar(scale, ax=axes, label=name, extend="both", aspect=30, shrink=0.7)
    elif palette.has_colour_per_class(tree):
        marks = []
        for k, (colour, marker) in enumerate(zip(palette.CLASS_COLOURS, MARKERS, strict=True)):
            in_class = actual == k
            marks.append(
                axes.scatter(x[in_class], y[in_class], size, colour, marker=marker, zorder=3)
            )
            marks[-1].set(edgecolor="white", linewidth=0.4)
        names = [shorten_text(format_category(label), 20) for label in target.classes]
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "markerscale": 7 / size**0.5}
        axes.legend(marks[: len(names)], names, handletextpad=0.2, **beside)
    else:
        axes.scatter(x, y, size / 2, MUTED, alpha=0.2, lw=0, zorder=3)
    return len(rows)


def _label_regions(
    axes: Axes, tree: Tree, x_axis: GridAxis, y_axis: GridAxis, labels: Ints
) -> None:
    """Write each region's class at the point farthest from its border."""
    from scipy import ndimage

    xs, ys = (np.linspace(side.edges[0], side.edges[-1], 102)[1:-1] for side in (x_axis, y_axis))
    raster = labels[np.searchsorted(y_axis.edges, ys) - 1][:, np.searchsorted(x_axis.edges, xs) - 1]
    for label in np.unique(raster):
        name = shorten_text(format_category(tree.schema.target.classes[label]), 14)
        regions, count = ndimage.label(raster == label)
        stretch = (1, 3 / (len(name) + 1))  # a long name needs more room across
        clearance = ndimage.distance_transform_edt(np.pad(regions, 1), stretch)[1:-1, 1:-1]
        for row, column in ndimage.maximum_position(clearance, regions, range(1, count + 1)):
            if clearance[row, column] >= 2.5:
                text = axes.text(xs[column], ys[row], name, ha="center", va="center", zorder=4)
                text.set(weight="bold", path_effects=[withStroke(linewidth=2.5, foreground="w")])


def _configure_axis(axis: Axis, column: Column) -> None:
    if not column.is_category:
        configure_column_axis(axis, column)
        return
    names = [shorten_text(format_category(value), 24) for value in column.categories]
    axis.set_ticks(range(len(names)), names)
    axis.set_label_text(shorten_text(make_printable(column.name), 50))
    if axis is axis.axes.xaxis and len(names) * max(map(len, names)) > 64:
        for label in axis.get_ticklabels():
            label.set(rotation=30, ha="right", rotation_mode="anchor")
