"""Scoring a tree with very many classes, a block of classes at a time.

An array of nodes × classes can take hundreds of megabytes. Smoothing is linear and the Brier score
is a sum over classes, so neither the smoothed values nor the held-out sums need to exist whole.
The bounds on automatic smoothing are not linear, so these scores are those without the bounds.
"""

import numpy as np

from gaintree._util.threads import split_range
from gaintree._util.typing import Floats, Ints
from gaintree.objectives.base import Score, Scorer
from gaintree.objectives.classification import BrierSkillScorer
from gaintree.tree import Tree
from gaintree.tree._walks import shrink_to_parent
from gaintree.tree.predict import compute_leaf_fractions

MIN_CELLS = 2**22  # of nodes × classes
CLASSES_PER_BLOCK = 32


def needs_class_blocks(scorer: Scorer, tree: Tree) -> bool:
    is_large = tree.value.size >= MIN_CELLS and tree.value.shape[1] >= 2 * CLASSES_PER_BLOCK
    has_observed_values = not (tree.smoothing or tree.is_distilled)
    return is_large and has_observed_values and isinstance(scorer, BrierSkillScorer)


def score_class_blocks(
    scorer: Scorer, tree: Tree, rows: Ints, smoothings: tuple[float, ...], row_weight: float
) -> list[Score]:
    """Return the Brier skill on these rows of the scorer's table, for each smoothing."""
    assert isinstance(scorer, BrierSkillScorer)
    positions, leaves, fractions = compute_leaf_fractions(tree, scorer.table.take(rows))
    y = scorer.table.y[rows[positions]]
    weights = fractions * scorer.weights[rows[positions]]
    node_weights = tree.sum_subtrees(np.bincount(leaves, weights, tree.n_nodes))
    squared_norms, products = np.zeros((2, len(smoothings), tree.n_nodes))
    n_classes = tree.value.shape[1]
    for block in split_range(n_classes, n_classes // CLASSES_PER_BLOCK):
        observed = np.ascontiguousarray(tree.value[:, block])
        is_in_block = (block.start <= y) & (y < block.stop)
        cells = leaves[is_in_block] * observed.shape[1] + y[is_in_block] - block.start
        leaf_sums = np.bincount(cells, weights[is_in_block], observed.size)
        sums = tree.sum_subtrees(leaf_sums.reshape(observed.shape))
        for index, smoothing in enumerate(smoothings):
            value: Floats = observed.copy()
            if smoothing:
                shrink_to_parent(tree.parent, tree.weight / row_weight, smoothing, value)
            squared_norms[index] += np.einsum("ij,ij->i", value, value)
            products[index] += np.einsum("ij,ij->i", value, sums)
    return [
        scorer.score_products(tree, node_weights, *pair)
        for pair in zip(squared_norms, products, strict=True)
    ]
