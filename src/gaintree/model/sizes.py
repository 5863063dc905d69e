"""A tree at every size, from its root alone to all of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from gaintree._util.typing import Bools, Floats, Ints
from gaintree.model.profiles import Profile
from gaintree.tree import Tree
from gaintree.tree.edit import collapse_nodes
from gaintree.tree.intervals import Calibration
from gaintree.tree.values import constrain_values, smooth_values


@dataclass(frozen=True)
class NestedTrees:
    """A binary tree whose splits are in an order, so that each size adds one to the last."""

    tree: Tree  # its values are not yet constrained, since that depends on the size
    min_leaves: Ints  # for each node, the fewest leaves with which it is split

    @classmethod
    def from_alphas(cls, tree: Tree, alpha: Floats) -> NestedTrees:
        """Splits come in the reverse of the order of pruning; among equals, parents first."""
        return cls(tree, np.argsort(np.argsort(-alpha, kind="stable")) + 2)

    def smooth_values(self, smoothing: float, row_weight: float) -> NestedTrees:
        """Smooth toward the parents' values or, in a tree that still has them, the teacher's."""
        teacher_values = self.tree.value if self.tree.is_surrogate else None
        return replace(self, tree=smooth_values(self.tree, smoothing, row_weight, teacher_values))

    def remove_splits(self, splits: Bools) -> NestedTrees:
        """Return the trees without these splits. The others keep their order."""
        is_kept, old = ~self.tree.find_descendants(splits), self.tree
        tree = collapse_nodes(old, splits)
        tree = replace(
            tree, value=old.value[is_kept], smoothing=old.smoothing, is_distilled=old.is_distilled
        )
        if old.effective_size is not None:
            tree = replace(tree, effective_size=old.effective_size[is_kept])
        if old.frequency is not None:
            tree = replace(tree, frequency=old.frequency[is_kept])
        return self.from_alphas(tree, np.where(tree.is_leaf, -np.inf, -self.min_leaves[is_kept]))

    def limit_size(self, n_leaves: int) -> NestedTrees:
        return self.remove_splits(self.min_leaves > n_leaves)

    def get_tree(self, n_leaves: int) -> Tree:
        """Return the finished tree with `n_leaves` leaves, or the largest."""
        return constrain_values(self.limit_size(n_leaves).tree)

    def accumulate_gains(self, start: float, gains: Floats, n_sizes: int) -> Floats:
        """For 1 to `n_sizes` leaves, `start` plus the gains of the splits that the tree has."""
        return np.asarray(
            start + np.cumsum(np.bincount(self.min_leaves - 1, gains, n_sizes)[:n_sizes])
        )


@dataclass(frozen=True)
class Sizes:
    """What an auto model keeps, so that it can take another size without its rows."""

    trees: NestedTrees
    profiles: Iterable[Profile] = ()  # of the columns that any size tests
    error_quantiles: tuple[Calibration, ...] = ()  # at 1, 2, 4, 8... leaves

    def select_profiles(self, tree: Tree) -> tuple[Profile, ...]:
        def as_listed(profile: Profile) -> Profile:
            if not profile.codes or tree.schema.columns[profile.column].categories:
                return profile
            *counts, missing = profile.rows  # this size asks only whether the text is missing
            return msgspec.structs.replace(profile, codes=(), rows=(sum(counts), missing))

        return tuple(
            as_listed(profile) for profile in self.profiles if profile.column in tree.features_used
        )

    def select_calibration(self, tree: Tree) -> Calibration:
        """Return that of the next size up, whose leaves understate their errors no less."""
        counts = self.error_quantiles[: (tree.n_leaves - 1).bit_length() + 1]
        return counts[-1] if counts else ()
