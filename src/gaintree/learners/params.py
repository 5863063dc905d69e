"""Every parameter, declared once: its default, what it allows, and its help in the command.

A learner and its estimator inherit the same class from here. A parameter that scikit-learn's trees
also have means the same.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from gaintree._util.lazy_types import Category, FoldsLike, RandomState
from gaintree._util.limits import MAX_OPTIMAL_DEPTH
from gaintree.learners import param_validation
from gaintree.learners.param_validation import (
    declare_param,
    make_choice_constraint,
    make_count_constraint,
    make_integer_constraint,
    make_real_constraint,
    override_param,
)
from gaintree.objectives import EXPOSURE_CRITERION, list_criteria

PRUNERS = ("auto", "none", "cost_complexity", "error_based", "reduced_error")


@dataclass(kw_only=True, eq=False, repr=False)
class CommonParams:
    min_weight_fraction_leaf: float = declare_param(
        0.0, make_real_constraint(0, 0.5), "The least share of all weight in a leaf."
    )
    weight_kind: str = declare_param(
        "auto",
        make_choice_constraint("auto", "sampling", "frequency"),
        "sampling, or frequency if a weight counts identical rows.",
        "KIND",
    )
    categorical_features: str | Collection[str | int] | None = declare_param(
        "auto", param_validation.COLUMNS
    )
    keep_features: Collection[str | int] | None = declare_param(None, param_validation.COLUMN_LIST)
    ignore_features: Collection[str | int] | None = declare_param(
        None, param_validation.COLUMN_LIST
    )
    n_jobs: int | None = declare_param(
        -1, param_validation.THREADS, "Threads; every core by default.", "N"
    )
    random_state: int | RandomState | None = declare_param(
        0, param_validation.SEED, "The seed of the folds; 0.", "N"
    )
    verbose: bool | int = declare_param(False, param_validation.FLAG, "Always show progress.")

    # Where a subclass does not make these parameters, they have no effect.
    ordered_features = cast(Any, None)
    monotonic_cst = cast(Any, None)
    round_to = cast(Any, None)
    costs = cast(Any, None)
    pos_label = cast(Any, None)
    class_weight = cast(Any, None)
    max_purity = 1.0
    confidence = 0.25
    # For the drop-in: scikit-learn's thresholds, and its ways with missing values.
    _follows_scikit_learn = False


@dataclass(kw_only=True, eq=False, repr=False)
class ClassParams(CommonParams):
    class_weight: Mapping[Category, float] | str | None = declare_param(
        None, param_validation.CLASS_WEIGHTS, "balanced, or such as bad=5,good=1.", "WEIGHTS"
    )
    pos_label: Category | None = declare_param(None, param_validation.LABEL)


@dataclass(kw_only=True, eq=False, repr=False)
class CostParams(ClassParams):
    costs: Mapping[Category | tuple[Category, Category], float] | None = declare_param(
        None, param_validation.COSTS
    )


@dataclass(kw_only=True, eq=False, repr=False)
class ConstraintParams(CommonParams):
    monotonic_cst: Mapping[str | int, int] | Sequence[int] | None = declare_param(
        None, param_validation.DIRECTIONS
    )
    round_to: Mapping[str | int, float | str] | str | None = declare_param(
        None, param_validation.STEPS
    )


@dataclass(kw_only=True, eq=False, repr=False)
class BinaryParams(CommonParams):
    """For trees with two branches at every split."""

    ordered_features: Mapping[str | int, Sequence[Category]] | None = declare_param(
        None, param_validation.ORDERS
    )


@dataclass(kw_only=True, eq=False, repr=False)
class StoppingParams(CommonParams):
    max_depth: int | None = declare_param(
        None, make_integer_constraint(0).allow_none(), "The most tests on a path.", "N"
    )
    max_leaf_nodes: int | None = declare_param(
        None, make_integer_constraint(1).allow_none(), "The most leaves.", "N"
    )
    min_samples_split: int | float = declare_param(
        2, make_count_constraint(2), "The fewest rows to split, or a fraction of all.", "N"
    )
    min_samples_leaf: int | float = declare_param(
        1, make_count_constraint(1), "The fewest rows in a leaf, or a fraction of all.", "N"
    )
    min_impurity: float = declare_param(0.0, make_real_constraint(0), "Stop at this impurity.")
    min_impurity_decrease: float = declare_param(
        0.0, make_real_constraint(0), "The least weighted gain worth a split."
    )


@dataclass(kw_only=True, eq=False, repr=False)
class ClassStoppingParams(StoppingParams, ClassParams):
    max_purity: float = declare_param(
        1.0, make_real_constraint(0, 1), "Stop when one class has this share."
    )


@dataclass(kw_only=True, eq=False, repr=False)
class PruningParams(CommonParams):
    prune: str = declare_param(
        "auto",
        make_choice_constraint(*(method for method in PRUNERS if method != "error_based")),
        "auto, none, cost_complexity, error_based or reduced_error.",
        "METHOD",
    )
    ccp_alpha: float | None = declare_param(
        None, make_real_constraint(0).allow_none(), "Cost-complexity: the price of a leaf."
    )
    validation_fraction: float = declare_param(
        1 / 3, param_validation.FRACTION, "Reduced-error: the share held out; a third."
    )
    cv: FoldsLike = declare_param(5, param_validation.FOLDS)
    smoothing: float | str = declare_param(
        "auto",
        param_validation.SMOOTHING,
        "Rows' worth of its parent in each value; 0 for none.",
        "ROWS",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class ClassPruningParams(PruningParams, ClassParams):
    prune: str = override_param(PruningParams, "prune", "auto", make_choice_constraint(*PRUNERS))
    confidence: float = declare_param(
        0.25, param_validation.FRACTION, "Error-based: lower prunes more; 0.25."
    )


@dataclass(kw_only=True, eq=False, repr=False)
class CartParams(PruningParams, StoppingParams, BinaryParams, ConstraintParams):
    criterion: str = declare_param(
        "squared_error",
        make_choice_constraint(*list_criteria("regression")),
        "entropy, gini or gain_ratio; for id3, gain or gain_ratio; for numbers, "
        + " or ".join(", ".join(list_criteria("regression")).rsplit(", ", 1))
        + ".",
        "NAME",
    )
    lookahead: int = declare_param(
        1, make_integer_constraint(1, 2), "2 looks two levels down.", "N"
    )
    split_selection: str = declare_param(
        "auto",
        make_choice_constraint("auto", "adjusted", "gain"),
        "adjusted for chance, or plain gain.",
        "HOW",
    )
    max_features: str | int | float | None = declare_param(
        None,
        param_validation.MAX_FEATURES,
        "Columns drawn at each node: a number, a fraction, sqrt or log2.",
        "N",
    )
    splitter: str = declare_param(
        "best",
        make_choice_constraint("best", "random"),
        "best, or a random cut of each column.",
        "HOW",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class CartClassifierParams(ClassPruningParams, ClassStoppingParams, CostParams, CartParams):
    criterion: str = override_param(
        CartParams,
        "criterion",
        "entropy",
        make_choice_constraint(*list_criteria("classification")),
    )


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalParams(CartParams):
    criterion: str = override_param(
        CartParams, "criterion", EXPOSURE_CRITERION, make_choice_constraint(EXPOSURE_CRITERION)
    )
    # A leaf's curve needs more rows than its mean would.
    min_samples_leaf: int | float = override_param(StoppingParams, "min_samples_leaf", 0.05)
    event_value: Category | None = declare_param(None, param_validation.LABEL)


@dataclass(kw_only=True, eq=False, repr=False)
class ID3Params(ClassPruningParams, ClassStoppingParams, CostParams):
    criterion: str = override_param(
        CartParams, "criterion", "gain", make_choice_constraint("gain", "gain_ratio")
    )
    prune: str = override_param(ClassPruningParams, "prune", "none")


@dataclass(kw_only=True, eq=False, repr=False)
class C45Params(ClassPruningParams):
    prune: str = override_param(ClassPruningParams, "prune", "error_based")
    min_branch_weight: float = declare_param(
        2, param_validation.POSITIVE, "c45: the rows that two branches need; 2."
    )
    subtree_raising: bool = declare_param(
        True, param_validation.FLAG, "c45: let pruning lift a branch; on."
    )
    missing: str = declare_param(
        "blend",
        make_choice_constraint("blend", "branch"),
        "c45: blend a missing value, or branch.",
        "HOW",
    )
    min_gap: float = declare_param(0.0, make_real_constraint(0), "c45: 1e-5 reproduces J48.")
    max_depth: int | None = override_param(StoppingParams, "max_depth", None)


@dataclass(kw_only=True, eq=False, repr=False)
class AutoParams(BinaryParams, ConstraintParams):
    max_leaf_nodes: int | None = override_param(StoppingParams, "max_leaf_nodes", None)
    max_depth: int | None = override_param(StoppingParams, "max_depth", None)
    time_limit: float | None = declare_param(
        None,
        make_real_constraint(0).allow_none(),
        "auto and optimal: the time for each fit.",
        "SECONDS",
    )
    cv: FoldsLike = override_param(PruningParams, "cv", 5)
    teacher: object = declare_param(None, param_validation.MODEL)


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifierParams(CostParams, AutoParams):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class OptimalParams(ClassParams, BinaryParams):
    max_depth: int = override_param(
        StoppingParams, "max_depth", 3, make_integer_constraint(0, MAX_OPTIMAL_DEPTH)
    )
    leaf_penalty: float = declare_param(
        0.0, make_real_constraint(0), "optimal: the cost of a leaf."
    )
    time_limit: float | None = override_param(AutoParams, "time_limit", 60)
