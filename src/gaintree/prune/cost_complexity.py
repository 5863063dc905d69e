"""Cost-complexity pruning: the subtree with the least impurity plus alpha per leaf."""

from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Floats
from gaintree.prune._weakest_link import NONE, find_groups
from gaintree.tree import Tree
from gaintree.tree.edit import collapse_nodes


class WeakestLinks(NamedTuple):
    """When each node's split is pruned. Splits that go together count at the topmost of them."""

    alpha: Floats  # the penalty per leaf from which the split is pruned; -inf at a leaf
    gain: Floats  # what pruning the group loses
    leaves: Floats  # how many leaves that saves


def find_weakest_links(tree: Tree, gains: Floats) -> WeakestLinks:
    """Return the order of pruning, given what each node's own split gains."""
    links = WeakestLinks(
        np.full(tree.n_nodes, -np.inf), gains.copy(), np.maximum(tree.n_children - 1.0, 0)
    )
    find_groups(
        tree.parent, links.gain, links.leaves, links.alpha, np.full((3, tree.n_nodes), NONE)
    )
    return links


def prune_cost_complexity(tree: Tree, ccp_alpha: float) -> Tree:
    """Return the smallest subtree of least cost. As in scikit-learn, 0 prunes nothing."""
    if ccp_alpha == 0:
        return tree
    alpha = find_weakest_links(tree, tree.cost_decrease).alpha
    return collapse_nodes(tree, to_impurity_units(tree, alpha) <= ccp_alpha)


def compute_pruning_path(tree: Tree) -> tuple[Floats, Floats]:
    """Return the alpha of each step from the whole tree to its root, and the impurity after it."""
    links = find_weakest_links(tree, tree.cost_decrease)
    steps = np.flatnonzero(links.leaves)
    steps = steps[np.argsort(links.alpha[steps], kind="stable")]
    alphas = np.concatenate(([0], links.alpha[steps]))
    costs = np.cumsum(np.concatenate(([tree.cost[tree.is_leaf].sum()], links.gain[steps])))
    return to_impurity_units(tree, alphas), to_impurity_units(tree, costs)


def to_impurity_units(tree: Tree, costs: Floats) -> Floats:
    """Convert `Tree.cost` to impurity, clipped to the largest float."""
    with np.errstate(over="ignore"):
        return np.minimum(costs * tree.cost_unit * tree.cost_unit, np.finfo(np.float64).max)
