"""A palette that stays distinguishable with colour blindness."""

import numpy as np

from gaintree._util.typing import Floats
from gaintree.tree import Tree

INK = "#1c2430"
MUTED = "#5b6675"
GREY = "#a9b1bc"
LINE = "#c5ccd6"
ALERT = "#b34700"
FAINT = "#e9ecf1"

# Okabe and Ito's set, with three from Paul Tol's "muted" set in place of its black and yellow.
CLASS_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#882255",
    "#999933",
    "#332288",
)
BLUE, ORANGE = CLASS_COLOURS[:2]
LOW_TO_HIGH = (BLUE, GREY, ORANGE)


def get_class_colour(class_index: int) -> str:
    """The colour of a class. Past nine classes, the colours repeat."""
    return CLASS_COLOURS[class_index % len(CLASS_COLOURS)]


def has_colour_per_class(tree: Tree) -> bool:
    return 0 < len(tree.schema.target.classes) <= len(CLASS_COLOURS)


def compute_mean_range(tree: Tree) -> tuple[float, float]:
    """Return the 2% and 98% quantiles of the leaf means, the ends of the colour scale."""
    means, weights = tree.value[tree.is_leaf, 0], tree.weight[tree.is_leaf]
    low, high = np.quantile(means, [0.02, 0.98], weights=weights, method="inverted_cdf")
    return (float(low), float(high)) if low < high else (float(means.min()), float(means.max()))


def get_node_colours(tree: Tree) -> list[str]:
    """Each node's colour: that of its class, or of its mean's place on the scale.

    Where colours repeat, a node's mix cannot be shown, so one that has no majority is grey.
    """
    if tree.schema.target.is_regression:
        return get_mean_colours(tree, tree.value[:, 0])
    is_clear = has_colour_per_class(tree) | tree.is_leaf | (tree.value.max(axis=1) >= 0.5)
    return [
        get_class_colour(k) if clear else GREY
        for k, clear in zip(tree.displayed_label, is_clear, strict=True)
    ]


def get_mean_colours(tree: Tree, means: Floats) -> list[str]:
    low, high = compute_mean_range(tree)
    scaled = (means / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halves cannot overflow
    stops = np.array([_parse_hex_colour(colour) for colour in LOW_TO_HIGH])
    mixed = np.column_stack([np.interp(scaled, [0, 0.5, 1], channel) for channel in stops.T])
    return [f"#{bytes(colour).hex()}" for colour in mixed.round().astype(np.uint8)]


def tint_colour(colour: str, strength: float) -> str:
    """Blend `colour` with white. A `strength` of 0 gives white."""
    return "#" + bytes(round(255 - strength * (255 - c)) for c in _parse_hex_colour(colour)).hex()


def _parse_hex_colour(colour: str) -> list[int]:
    return list(bytes.fromhex(colour.removeprefix("#")))
