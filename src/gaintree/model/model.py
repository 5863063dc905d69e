"""What a fit gives: the tree, and the record of how it was made."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gaintree._util.text import format_count
from gaintree._util.typing import Floats
from gaintree._util.version import __version__
from gaintree.errors import ModelFileError, SettingError
from gaintree.model.edits import EditHistory
from gaintree.model.evaluation import Evaluation, Folds
from gaintree.model.labelled import DataSpec
from gaintree.model.profiles import Profile
from gaintree.model.provenance import TableRecord, list_hashed_features
from gaintree.model.sizes import Sizes
from gaintree.table import Rows
from gaintree.table.roles import ColumnRoles, ValidationScheme
from gaintree.tree import Tree
from gaintree.tree.edit import drop_untested_categories
from gaintree.tree.intervals import Calibration, predict_interval

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class PruningCurve:
    """Training and validation score at each size that pruning considered, smallest first."""

    metric: str  # what the scores are, in words; higher is better
    leaves: tuple[int, ...]
    alpha: tuple[float, ...]
    training: tuple[float, ...]
    validation: tuple[float, ...]
    validation_error: tuple[float, ...]  # one standard error
    chosen: int  # the position of the size that was kept
    ceiling: float | None = None  # the teacher's score on the same rows

    def to_frame(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(
            {
                "leaves": self.leaves,
                "alpha": self.alpha,
                "training_score": self.training,
                "validation_score": self.validation,
                "validation_error": self.validation_error,
                "chosen": [size == self.chosen for size in range(len(self.leaves))],
            }
        )


@dataclass(frozen=True)
class Model:
    """Everything that a model file holds. The estimators and the command both wrap one."""

    tree: Tree
    algorithm: str  # as in `learners.registry`
    settings: Mapping[str, Any]  # the learner's, by parameter name
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    validation: ValidationScheme | None = None  # None until a score needs it
    provenance: Sequence[TableRecord] = ()  # the tables that it learned from, the latest last
    fingerprint: str | None = None  # format 2's record of the training table
    profiles: Iterable[Profile] = ()  # of the tested columns; none from Dask or from format 1
    folds: Folds | None = None
    pruning_curve: PruningCurve | None = None  # if validation chose the size
    size_curve: PruningCurve | None = None  # otherwise, if the command cross-validated it
    evaluation: Evaluation | None = None  # on rows that it did not learn from
    error_quantiles: Calibration = ()  # for `tree.intervals`, from held-out rows
    sizes: Sizes | None = None  # an auto tree at its other sizes
    optimal: bool | None = None  # whether an optimal search ran to its proof
    edits: EditHistory | None = None  # if a person changed the tree
    release: str = __version__  # that made it

    @property
    def data_spec(self) -> DataSpec:
        """What reading labelled rows for this model needs to know."""
        hashed_features = list_hashed_features(self.provenance)
        return DataSpec(self.tree.schema, self.roles, self.validation, hashed_features)

    def predict_intervals(self, rows: Rows, level: float, exposure: Floats | None = None) -> Floats:
        """Return the ends of a range that holds the fraction `level` of new rows' targets."""
        if not self.tree.schema.target.is_regression:
            raise SettingError("Prediction intervals are for numbers, and this tree has classes.")
        if self.tree.schema.target.survival:
            raise SettingError("A hazard ratio has no prediction interval. Use the leaves' curves.")
        if not (isinstance(level, float | np.floating) and 0 < level < 1):
            raise SettingError(f"The level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if not self.error_quantiles:
            raise SettingError(
                "Intervals are calibrated on held-out rows, and this model records none. Fit it "
                'again with prune="auto", or with the command, which cross-validates every tree.'
            )
        return predict_interval(self.tree, self.error_quantiles, rows, float(level), exposure)

    def with_size(self, n_leaves: int) -> Model:
        """The auto model with another number of leaves, or as many as it keeps."""
        if self.sizes is None or self.pruning_curve is None:
            raise SettingError(
                "This model has no other sizes. Only an auto tree keeps them, until it is edited "
                f"or refitted. Fit again with at most {format_count(n_leaves, 'leaf', 'leaves')}."
            )
        tree, curve = (
            drop_untested_categories(self.sizes.trees.get_tree(n_leaves)),
            self.pruning_curve,
        )
        if tree.n_leaves == self.tree.n_leaves:
            return self
        nearest = int(np.abs(np.array(curve.leaves) - tree.n_leaves).argmin())
        return replace(
            self,
            tree=tree,
            settings={**self.settings, "max_leaf_nodes": n_leaves},
            pruning_curve=replace(curve, chosen=nearest),
            profiles=self.sizes.select_profiles(tree),
            error_quantiles=self.sizes.select_calibration(tree),
            provenance=self.provenance or (TableRecord(),),
            fingerprint=None,  # these two were of the other tree
            evaluation=None,
        )

    def make_settings_error(self, cause: str) -> ModelFileError:
        """The error for settings that this release does not accept."""
        return ModelFileError(
            f"Cannot use the model's settings: {format_load_error(self.release, cause)}"
        )


def format_load_error(release: str, cause: str) -> str:
    """Explain why a file from `release` cannot be read: it is newer than ours, or damaged."""

    def parse_version(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]

    if parse_version(release) > parse_version(__version__):
        return (
            f"it is from gaintree {release}, and uses something that {__version__} lacks "
            f"({cause}). Upgrade gaintree."
        )
    return f"it is damaged, or not a gaintree model ({cause}). Restore it, or fit again."
