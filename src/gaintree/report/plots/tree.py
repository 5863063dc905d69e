"""Plot a tree, with features in the nodes, conditions on the edges, and predictions in leaves."""

import textwrap
from collections.abc import Callable, Mapping
from itertools import takewhile
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path

from gaintree._util.text import make_printable
from gaintree.errors import SettingError
from gaintree.report import labels, palette
from gaintree.report.palette import FAINT, LINE, MUTED, tint_colour
from gaintree.report.plots.figure import (
    Picture,
    measure_text_width,
    use_plot_style,
    with_plot_style,
)
from gaintree.report.plots.tree_layout import (
    CURVE_HEIGHT,
    LEADING,
    PADDING,
    STRIP,
    Annotation,
    Box,
    Card,
    TreeLayout,
    compute_layout,
)
from gaintree.tree import Tree
from gaintree.tree.survival import SurvivalCurve
from gaintree.tree.text import LEGIBLE_LEAVES

MAX_LEAVES = 500
MARGIN = 18.0
MIN_WIDTH = 380.0
MAX_EDGE_WIDTH = 15.0


@with_plot_style
def plot_tree(
    tree: Tree,
    *,
    max_leaves: int = LEGIBLE_LEAVES,
    max_depth: int | None = None,
    title: str | None = None,
    notes: bool = True,
    node_ids: bool = True,
    annotations: Mapping[int, Annotation] | None = None,
    note: str = "",
) -> Picture:
    """Draw the tree, folding the branches that explain least until `max_leaves` ends are left."""
    figure = Picture(label=f"A decision tree with {labels.format_tree_size(tree)}")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    width, height = _draw_tree(
        axes, tree, max_leaves, max_depth, title, notes, node_ids, annotations, note
    )
    # One unit is one point, so that text fills the boxes that were measured for it.
    figure.set_size_inches(width / 72, height / 72)
    return figure


def plot_tree_on(
    axes: Axes,
    tree: Tree,
    max_leaves: int,
    max_depth: int | None,
    title: str | None,
    notes: bool,
    node_ids: bool,
) -> Any:
    """`plot_tree` on the caller's axes, in the place of what they held. Gives their figure."""
    if not isinstance(axes, Axes):
        raise SettingError(f"ax must be one Matplotlib Axes, not {type(axes).__name__}.")
    with use_plot_style():
        axes.clear()
        _draw_tree(axes, tree, max_leaves, max_depth, title, notes, node_ids)
    for text in axes.texts:
        text.set_text(labels.isolate_rtl_text(text.get_text()))
        text.set_in_layout(False)  # it lies within the axes, once it is scaled
    axes.set_aspect("equal", anchor="N")
    axes.add_artist(_Scaler(axes))
    return axes.figure


class _Scaler(Artist):
    """Drawn first, it sizes text and lines to whatever room the figure's layout left the axes."""

    zorder = -1

    def __init__(self, axes: Axes) -> None:
        super().__init__()
        self._sizes: list[tuple[Callable[[float], None], float]] = []
        self._sizes += [(text.set_fontsize, float(text.get_fontsize())) for text in axes.texts]
        self._sizes += [(patch.set_linewidth, patch.get_linewidth()) for patch in axes.patches]
        self._drawn_on = axes

    def draw(self, renderer: Any) -> None:
        axes = self._drawn_on
        scale = axes.bbox.width / renderer.points_to_pixels(1) / axes.viewLim.width
        for set_size, size in self._sizes:
            set_size(size * scale)


def _draw_tree(
    axes: Axes,
    tree: Tree,
    max_leaves: int,
    max_depth: int | None,
    title: str | None,
    notes: bool,
    node_ids: bool,
    annotations: Mapping[int, Annotation] | None = None,
    note: str = "",
) -> tuple[float, float]:
    """Draw the tree on `axes`, and return its width and height in data units."""
    _check_size(max_leaves, max_depth)
    layout = compute_layout(tree, max_leaves, max_depth, node_ids=node_ids, annotations=annotations)
    width = max(layout.width, MIN_WIDTH)
    left = (layout.width - width) / 2
    axes.set_axis_off()

    colours = palette.get_node_colours(tree)
    for card in layout.cards:
        colour = LINE if card.node is None else colours[card.node]
        if card.parent >= 0:
            _draw_edge(axes, layout, card, colour)
        _draw_card(axes, tree, card, colour)
    title = labels.format_title(tree) if title is None else make_printable(str(title))
    top = _draw_heading(axes, tree, title, left, width)
    bottom = _draw_notes(axes, tree, layout, left, width, note) if notes else layout.height
    axes.set(xlim=(left - MARGIN, left + width + MARGIN), ylim=(bottom + MARGIN, top - MARGIN))
    return width + 2 * MARGIN, bottom - top + 2 * MARGIN


def _check_size(max_leaves: object, max_depth: object) -> None:
    if not isinstance(max_leaves, Integral) or not 2 <= int(max_leaves) <= MAX_LEAVES:
        raise SettingError(
            f"max_leaves must be a whole number from 2 to {MAX_LEAVES}, not {max_leaves!r}. "
            "The report shows a tree of any size."
        )
    if max_depth is not None and (not isinstance(max_depth, Integral) or int(max_depth) < 0):
        raise SettingError(f"max_depth must be a whole number from 0 up, not {max_depth!r}.")


def _draw_edge(axes: Axes, layout: TreeLayout, card: Card, colour: str) -> None:
    """Straight out of the parent, a curve across, then straight through the answer to the card."""
    turn = slice(None, None, -1 if layout.sideways else 1)  # to (along the level, between levels)

    parent = layout.cards[card.parent].body
    curve_start, curve_end = card.curve
    middle = (curve_start + curve_end) / 2
    source, start = [parent.x, parent.y][turn]
    target, end = [card.body.x, card.body.y][turn]
    points = [(source, along) for along in (start, curve_start, middle)]
    points += [(target, along) for along in (middle, curve_end, end)]
    steps = [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]
    thickness = 0.9 + MAX_EDGE_WIDTH * card.n_rows / layout.cards[0].n_rows
    path = Path([point[turn] for point in points], steps)
    axes.add_artist(PathPatch(path, fc="none", ec=tint_colour(colour, 0.5), lw=thickness, zorder=1))
    if card.label.lines:
        _draw_box(axes, card.label, "white", "none")
        _draw_lines(axes, card.label, 1.5)


def _draw_card(axes: Axes, tree: Tree, card: Card, colour: str) -> None:
    body = card.body
    is_folded = _is_folded(tree, card)
    if card.is_open:
        outline = _draw_box(axes, body, "white", MUTED)
    else:
        outline = _draw_box(axes, body, tint_colour(colour, 0.05 if is_folded else 0.16), colour)
        outline.set_linestyle((0, (3, 2)) if is_folded else "solid")
    _draw_lines(axes, body, PADDING - 2)
    if tree.curves and card.node is not None and card.node in tree.curves:
        _draw_survival_curve(axes, tree.curves, card.node, body, colour)
    if card.node is not None:
        left, top = body.x - body.width / 2, body.y + body.height / 2 - STRIP
        for fraction, part in _get_class_bar_segments(tree, card.node, colour):
            bar = Rectangle((left, top), fraction * body.width, STRIP, fc=part, lw=0, zorder=3)
            axes.add_artist(bar).set_clip_path(outline)
            left += fraction * body.width


def _draw_survival_curve(
    axes: Axes, curves: Mapping[int, SurvivalCurve], leaf: int, box: Box, colour: str
) -> None:
    """Draw the leaf's curve over the blank lines of its box, on the time axis of all leaves."""
    text_lines = takewhile(lambda line: line.text.strip(), box.lines)
    top = box.y - box.height / 2 + PADDING + 4 + sum(line.size for line in text_lines) * LEADING
    left, width, height = box.x - box.width / 2 + 16, box.width - 24, CURVE_HEIGHT - 20
    curve, end = curves[leaf], max(each.end for each in curves.values()) or 1.0
    xs = left + width * np.repeat([0, *curve.times, curve.end], 2)[1:-1] / end
    ys = top + height * (1 - np.repeat([1, *curve.survival], 2))
    frame = Rectangle((left, top), width, height, fc="white", ec=LINE, lw=0.6, zorder=3)
    axes.add_artist(frame)
    steps = Path(np.column_stack([xs, ys]))
    axes.add_artist(PathPatch(steps, fc="none", ec=colour, lw=1.3, zorder=4))
    ticks = [(left - 3, top + 5, "1"), (left - 3, top + height + 4, "0")]
    for x, y, text in [*ticks, (left + width, top + height + 9, f"{end:,.4g}")]:
        axes.text(x, y, text, size=7, color=MUTED, ha="right")


def _is_folded(tree: Tree, card: Card) -> bool:
    return not card.is_open and (card.node is None or not tree.is_leaf[card.node])


def _get_class_bar_segments(tree: Tree, node: int, colour: str) -> list[tuple[float, str]]:
    """The parts of the bar under a card: every class's share or, among many, the winner's."""
    if tree.schema.target.is_regression:
        return [(1.0, colour)]
    fractions = tree.rows[node] / (tree.n_rows[node] or 1)
    if palette.has_colour_per_class(tree):
        return [
            (fraction, palette.get_class_colour(k))
            for k, fraction in enumerate(fractions)
            if fraction
        ]
    return [(fractions[tree.label[node]], colour), (1 - fractions[tree.label[node]], FAINT)]


def _draw_box(axes: Axes, box: Box, fill: str, edge: str) -> FancyBboxPatch:
    corner = (box.x - box.width / 2, box.y - box.height / 2)
    shape = "round,pad=0,rounding_size=4"
    patch = FancyBboxPatch(corner, box.width, box.height, shape, fc=fill, ec=edge, lw=0.8, zorder=2)
    axes.add_artist(patch)
    return patch


def _draw_lines(axes: Axes, box: Box, inset: float) -> None:
    y = box.y - box.height / 2 + inset
    for text, size, weight, colour in box.lines:
        axes.text(box.x, y + size, text, size=size, weight=weight, color=colour, ha="center")
        y += size * LEADING


def _draw_heading(axes: Axes, tree: Tree, title: str, left: float, width: float) -> float:
    """The title and the key to the colours, above y = 0. Returns where they begin."""
    x, row, legend_entries = left, 0, []
    for name, colour in labels.make_colour_key(tree):
        needed = 13 + measure_text_width(name, 9)
        if x > left and x + needed > left + width:
            x, row = left, row + 1
        legend_entries.append((x, row, name, colour))
        x += needed + 14
    key_top = -14.0 - (15 * (row + 1) if legend_entries else 0)
    for x, row, name, colour in legend_entries:
        axes.add_artist(Rectangle((x, key_top + 15 * row + 3), 9, 9, fc=colour, lw=0))
        axes.text(x + 13, key_top + 15 * row + 11, name, size=9)
    title = labels.shorten_text(title, int(width / 11))
    axes.text(left, key_top - 20, title, size=14, weight="bold")
    axes.text(left, key_top - 5, labels.format_tree_size(tree), size=9, color=MUTED)
    return key_top - 32


def _draw_notes(
    axes: Axes, tree: Tree, layout: TreeLayout, left: float, width: float, note: str
) -> float:
    """Draw the footnotes below the tree, and return their bottom coordinate."""
    notes = [note] if note else []
    if len(layout.cards) > 1:
        notes.append("A wider edge carries more rows.")
    if any(_is_folded(tree, card) for card in layout.cards):
        notes.append("A dashed box stands for branches that are folded away.")
    if tree.curves:
        notes.append("Each leaf shows its Kaplan-Meier curve.")
    notes += labels.list_footnotes(tree)
    y = layout.height + (10 if notes else 0)
    for line in textwrap.wrap(" ".join(notes), int(width / 4.5)):
        y += 11
        axes.text(left, y, line, size=8, color=MUTED)
    return y
