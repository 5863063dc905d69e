"""The layout of the tree plot: the text, size and position of each box."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaintree._util.text import format_count
from gaintree._util.typing import Floats
from gaintree.report import labels
from gaintree.report.palette import ALERT, BLUE, INK, MUTED
from gaintree.report.plots.figure import measure_text_width
from gaintree.tree import Node, Tree
from gaintree.tree.text import (
    EDITED_MARKER,
    format_prediction_parts,
    list_displayed_branches,
    select_expanded_nodes,
)

# All lengths are in points, and y runs down the page.
PADDING = 7.0
STRIP = 4.0  # the bar of class shares along a card's foot
CURVE_HEIGHT = 64.0
LEADING = 1.28
PREFERRED_WIDTH = 800.0  # a wider tree has its words wrapped, and then is turned on its side
LINE_LENGTHS = (22, 14, 16)  # to a line, in each of those arrangements


class TextLine(NamedTuple):
    text: str
    size: float
    weight: str = "normal"
    colour: str = INK


class Annotation(NamedTuple):
    """Further lines in a node's box. Empty ones are skipped."""

    lines: Sequence[str]
    is_alert: bool = False


@dataclass
class Box:
    """Centred lines of text, around the point (x, y)."""

    lines: list[TextLine]
    width: float
    height: float
    x: float = 0.0
    y: float = 0.0

    @classmethod
    def from_lines(cls, lines: list[TextLine], padding_x: float, padding_y: float) -> Box:
        """A box that holds the lines with this much to spare."""
        if not lines:
            return cls([], 0, 0)
        width = max(measure_text_width(line.text, line.size, line.weight) for line in lines)
        return cls(lines, width + padding_x, sum(line.size * LEADING for line in lines) + padding_y)


@dataclass
class Card:
    """A node's box, with the label of its incoming edge."""

    node: int | None  # None stands for the branches of the root that found no room
    parent: int  # a position among the cards
    n_rows: float
    is_open: bool
    body: Box
    label: Box
    curve: tuple[float, float] = (0, 0)  # the free band in which its edge may swing across


class TreeLayout(NamedTuple):
    cards: list[Card]
    width: float
    height: float
    sideways: bool


def compute_layout(
    tree: Tree,
    max_leaves: int,
    max_depth: int | None,
    *,
    node_ids: bool = True,
    annotations: Mapping[int, Annotation] | None = None,
) -> TreeLayout:
    """Return the first layout within `PREFERRED_WIDTH`, or else the narrowest."""
    layouts = []
    for line_length, sideways in zip(LINE_LENGTHS, (False, False, True), strict=True):
        cards = _make_cards(tree, max_leaves, max_depth, line_length, node_ids, annotations or {})
        layouts.append(_position_cards(cards, sideways))
        if layouts[-1].width <= PREFERRED_WIDTH:
            break
    return min(layouts, key=lambda layout: layout.width)


def _make_cards(
    tree: Tree,
    max_leaves: int,
    max_depth: int | None,
    line_length: int,
    node_ids: bool,
    annotations: Mapping[int, Annotation],
) -> list[Card]:
    """The cards level by level, with their words wrapped to about this many characters."""
    expanded = select_expanded_nodes(tree, max_leaves, max_depth)
    leaves_below = tree.sum_subtrees(tree.is_leaf)

    def make_card(node: Node, parent: int, edge_label: str) -> Card:
        if node.id in expanded:
            lines = _make_split_lines(node, line_length)
        else:
            lines = _make_prediction_lines(node, leaves_below[node.id], line_length)
        if annotation := annotations.get(node.id):
            colour = ALERT if annotation.is_alert else BLUE
            texts = (
                text for line in annotation.lines for text in _wrap_text(line, line_length + 4)
            )
            lines[-1:-1] = [TextLine(text, 9, colour=colour) for text in texts]
        if not node_ids and (node.id in expanded or node.is_leaf):
            lines.pop()
        label = [TextLine(text, 9) for text in _wrap_text(edge_label, line_length)]
        body = Box.from_lines(lines, 2 * PADDING, PADDING + STRIP + 2)
        n_rows = tree.n_rows[node.id]
        return Card(node.id, parent, n_rows, node.id in expanded, body, Box.from_lines(label, 7, 3))

    cards = [make_card(tree[0], -1, "")]
    for position, parent in enumerate(cards):  # the list grows as it is read
        if parent.node is not None and parent.is_open:
            branches = list_displayed_branches(tree[parent.node])
            by_weight = sorted((c.id for _, c in branches), key=lambda c: -tree.weight[c])
            omitted_ids = by_weight[max_leaves - 1 :] if len(branches) > max_leaves else []
            shown_ids = set(by_weight).difference(omitted_ids)
            cards += [
                make_card(c, position, labels.format_edge_label(to))
                for to, c in branches
                if c.id in shown_ids
            ]
            if omitted_ids:
                cards.append(
                    _make_overflow_card(position, len(omitted_ids), tree.n_rows[omitted_ids].sum())
                )
    return cards


def _make_split_lines(node: Node, line_length: int) -> list[TextLine]:
    name = [
        TextLine(text, 10, "bold")
        for text in _wrap_text(labels.format_feature_name(node) + "?", line_length)
    ]
    mark = f", {EDITED_MARKER}" if node.id in node.tree.edited_nodes else ""
    rows = TextLine(format_count(node.tree.n_rows[node.id], "row") + mark, 9, colour=MUTED)
    tree, (value, rate, _) = node.tree, format_prediction_parts(node)
    if rate and tree.displayed_class is None:
        rate = labels.format_prediction(node)[0]
    outcome = [TextLine(text, 9) for text in _wrap_text(rate or value, line_length + 2)]
    return [*name, *outcome, rows, TextLine(f"node {node.id}", 8, colour=MUTED)]


def _make_prediction_lines(node: Node, n_leaves: float, line_length: int) -> list[TextLine]:
    headline, evidence = labels.format_prediction(node)
    # Where room is short, "good: 9% bad" takes two lines.
    is_divided = node.tree.displayed_class is not None and line_length < max(LINE_LENGTHS)
    parts = re.split(r"(?<=:) ", headline, maxsplit=1) if is_divided else [headline]
    has_curve = node.id in (node.tree.curves or ())  # it is drawn over the blank lines
    tag = f"leaf {node.id}" if node.is_leaf else f"{n_leaves:,.0f} leaves"
    return [
        *(TextLine(text, 10, "bold") for part in parts for text in _wrap_text(part, line_length)),
        *(TextLine(text, 9) for text in _wrap_text(evidence, line_length + 2)),
        *[TextLine(" " * 30, CURVE_HEIGHT / 5 / LEADING)] * (5 if has_curve else 0),
        TextLine(tag, 8, colour=MUTED),
    ]


def _make_overflow_card(parent: int, n_branches: int, n_rows: float) -> Card:
    lines = [
        TextLine(f"{n_branches:,} more branches", 10),
        TextLine(format_count(n_rows, "row"), 9, colour=MUTED),
    ]
    body = Box.from_lines(lines, 2 * PADDING, 2 * PADDING)
    return Card(None, parent, n_rows, False, body, Box.from_lines([], 0, 0))


def _wrap_text(text: str, width: int) -> list[str]:
    """Wrap `text` to about `width` characters, preferring breaks between phrases."""
    lines = [""]
    for phrase in re.split(
        r"(?<=, )|(?<= )(?=or missing$|and [\d,]+ more)", labels.shorten_text(text, 110)
    ):
        if phrase == "or missing" or len(lines[-1] + phrase.rstrip()) > width:
            lines.append("")
        # A phrase that is too long breaks at a space, or within a name_like_this; a number never.
        tokens = re.findall(r"(?:[<>≤≥] )?\S{1,28}?(?:[_/]|\s+|$)|\S{1,20}|\s+", phrase)
        for word in tokens if len(phrase.rstrip()) > width + 4 else [phrase]:
            if len(lines[-1] + word.rstrip()) > width:
                lines.append("")
            lines[-1] += word
    return [line.strip() for line in lines if line.strip()]


def _position_cards(cards: list[Card], sideways: bool) -> TreeLayout:
    """Each level is a band for curves, a band of answers, then a band of cards."""

    def get_extent(box: Box) -> tuple[float, float]:
        """Along the level, then from one level towards the next."""
        return (box.height, box.width) if sideways else (box.width, box.height)

    parents = [card.parent for card in cards]
    bodies = np.array([get_extent(card.body) for card in cards])
    labels = np.array([get_extent(card.label) for card in cards])
    breadths = np.maximum(bodies[:, 0], labels[:, 0])
    centres = _pack_subtrees(parents, breadths.tolist(), spacing=6 if sideways else 10)
    levels = np.zeros(len(cards), int)
    for i in range(1, len(cards)):
        levels[i] = levels[parents[i]] + 1
    offset = 0.0
    for level in range(levels.max() + 1):
        members = np.flatnonzero(levels == level).tolist()
        swing = np.abs(centres[members] - centres[np.take(parents, members)]).max()
        curves, stub = (float(np.clip(swing / 4, 24, 44)), 7) if level else (0, 0)
        label_band = labels[members, 1].max()
        start = offset + curves + label_band + stub
        for i in members:
            card = cards[i]
            card.curve = (offset, offset + curves)
            spots = (
                (card.label, start - stub - label_band / 2),
                (card.body, start + bodies[i, 1] / 2),
            )
            for box, along in spots:
                box.x, box.y = (along, centres[i]) if sideways else (centres[i], along)
        offset = start + bodies[members, 1].max()
    breadth = float((centres + breadths / 2).max())
    width, height = (offset, breadth) if sideways else (breadth, offset)
    return TreeLayout(cards, width, height, sideways)


def _pack_subtrees(parents: Sequence[int], breadths: Sequence[float], spacing: float) -> Floats:
    """The centre of each box along its level, with subtrees packed as closely as `spacing` allows.

    Parents come before their children, and each stands midway between its first and last.
    A subtree's outline is an array with a row per level: how far it reaches to either side.
    """
    children: list[list[int]] = [[] for _ in parents]
    for child, parent in enumerate(parents[1:], start=1):
        children[parent].append(child)
    centres = np.zeros(len(parents))  # from the parent's centre, until the last loop
    outlines: dict[int, Floats] = {}
    for node in reversed(range(len(parents))):
        below = np.empty((0, 2))
        for child in children[node]:
            centres[child], below = _append_outline(below, outlines.pop(child), spacing)
        middle = centres[children[node][-1]] / 2 if children[node] else 0.0
        centres[children[node]] -= middle
        outlines[node] = np.vstack([[-breadths[node] / 2, breadths[node] / 2], below - middle])
    centres[0] = -outlines[0][:, 0].min()
    for child, parent in enumerate(parents[1:], start=1):
        centres[child] += centres[parent]
    return centres


def _append_outline(placed: Floats, outline: Floats, spacing: float) -> tuple[float, Floats]:
    """How far an outline must move to clear those placed so far, and the outline of them all."""
    shared = min(len(placed), len(outline))
    shift = float((placed[:shared, 1] - outline[:shared, 0]).max() + spacing) if shared else 0.0
    moved = outline + shift
    together = np.column_stack([placed[:shared, 0], moved[:shared, 1]])
    return shift, np.vstack([together, placed[shared:], moved[shared:]])
