"""The model file as typed records. `docs/model-format.md` explains it, and has its JSON Schema.

Format 3 has every key of the earlier formats, so these records read all, and `read` migrates them.
A new feature adds keys that are left out where it is unused, so older releases open what they can.
"""

from typing import Annotated, Any, Literal, TypeGuard

import msgspec

from gaintree._util.limits import MAX_CLASSES, MAX_COLUMNS
from gaintree.model.edits import Action, Start
from gaintree.model.profiles import Profile
from gaintree.model.provenance import TableRecord
from gaintree.objectives import OBJECTIVES
from gaintree.schema import Kind
from gaintree.tree.intervals import ErrorQuantiles

VERSION = 3
MAX_BYTES = 2**30

Scalar = str | bool | int | float
Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
OptionalFloat = float | None  # JSON has no infinity or NaN
Threshold = int | float | Literal["inf", "-inf"]
Size = Annotated[float, msgspec.Meta(gt=0, le=1e300)]
TestName = Literal["at_least", "at_most", "is_missing", "category"]
StopName = Literal[
    "pure",
    "no_split",
    "max_depth",
    "min_samples_split",
    "min_impurity",
    "max_purity",
    "min_impurity_decrease",
    "max_leaf_nodes",
    "no_gain",
    "empty",
    "pruned",
    "edited",
]
NO_CODES: frozenset[int] = frozenset()
NO_BOUNDS = (None, None)
# Dicts, whose keys need not be text. `monotonic_cst` may be a plain list instead.
PAIRED_SETTINGS = ("class_weight", "ordered_features", "costs", "monotonic_cst", "round_to")
LABEL_TYPES = r"^(bool|u?int(8|16|32|64)|float(16|32|64)|object|U|S)$"


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A misspelt key is an error, since leaving it out could silently change a route."""


class Header(msgspec.Struct):
    """What every version of the format starts with."""

    format: Literal["gaintree"]
    version: int
    release: str = ""


class ColumnRecord(Record):
    name: str
    kind: Kind
    has_missing: bool = msgspec.field(default=False, name="has_gaps")
    categories: tuple[Scalar, ...] = ()
    declared: bool = False
    unit: Literal["s", "ms", "us", "ns"] = "us"
    time_zone: str | None = None
    notation: Literal[".", ",", "dmy", "mdy", "ymd"] | None = None
    symbol: str | None = None
    span: tuple[Size, Size] | None = None
    ordered: bool = False
    rare: frozenset[Index] = NO_CODES
    monotonic: Literal[-1, 0, 1] = 0
    step: NonNegative = 0
    is_excluded: bool = False


class SurvivalRecord(Record):
    event_value: Scalar
    censored_values: tuple[Scalar, ...]
    times: Annotated[tuple[NonNegative, ...], msgspec.Meta(min_length=1)]
    hazards: tuple[Annotated[float, msgspec.Meta(gt=0)], ...]


class SurvivalCurveRecord(Record):
    times: tuple[NonNegative, ...]
    survival: tuple[Annotated[float, msgspec.Meta(ge=0, le=1)], ...]
    end: NonNegative


class TargetRecord(Record):
    name: str
    classes: Annotated[tuple[Scalar, ...], msgspec.Meta(max_length=MAX_CLASSES)]
    tie_order: tuple[Index, ...]
    n_declared: Index
    dtype: Annotated[str, msgspec.Meta(pattern=LABEL_TYPES)]
    positive: Index | None = None
    costs: tuple[tuple[NonNegative, ...], ...] = ()
    class_weights: tuple[NonNegative, ...] = ()
    bounds: tuple[OptionalFloat, OptionalFloat] = NO_BOUNDS
    exposure: str = ""
    positive_is_default: bool = False
    weight_kind: Literal["auto", "sampling", "frequency"] = "auto"
    threshold: NonNegative | None = None
    survival: SurvivalRecord | None = None


class SplitRecord(Record):
    column: Index
    test: TestName
    children: list[Index]
    missing_branch: Index
    threshold: Threshold | None = None
    categories: list[list[Index]] | None = None  # the codes of each branch
    unseen_branch: Index | None = None
    by_hand: bool = False


class NodeRecord(Record):
    id: Index
    rows: list[NonNegative]
    value: list[float]
    weights: list[NonNegative] | None = None  # left out where they equal `rows`
    mean: float | None = None  # left out where it equals `value`
    spread: NonNegative = 0.0
    median: float | None = None  # if nodes predict another center than the mean
    loss: NonNegative | None = None  # the impurity, if no other field gives it
    curve: SurvivalCurveRecord | None = None  # at the leaves of a survival tree
    effective_size: NonNegative | None = None  # with sample weights only
    frequency: NonNegative | None = None  # with frequency weights only
    split: SplitRecord | None = None
    stop: StopName | None = None


class CurveRecord(Record):
    metric: str
    leaves: tuple[Index, ...]
    alpha: tuple[OptionalFloat, ...]
    training: tuple[OptionalFloat, ...]
    validation: tuple[OptionalFloat, ...]
    validation_error: tuple[OptionalFloat, ...]
    chosen: Index
    ceiling: OptionalFloat = None


class FoldsRecord(Record):
    kind: Literal["random", "copies", "groups", "time", "given"]
    count: Index
    column: str = ""


class MetricRecord(Record):
    name: Annotated[str, msgspec.Meta(pattern="^[a-z0-9_]+$")]
    tree: OptionalFloat
    baseline: OptionalFloat
    spread: OptionalFloat
    low: OptionalFloat = None
    high: OptionalFloat = None


class ClassRecord(Record):
    label: Scalar | None
    rows: Index
    precision: OptionalFloat
    recall: OptionalFloat


class EvaluationRecord(Record):
    basis: Literal["hold-out", "unverified", "cross-validated"]
    n_rows: Index
    n_folds: Index
    weighted: bool
    baseline: Scalar
    metrics: Annotated[tuple[MetricRecord, ...], msgspec.Meta(min_length=1)]
    standing: Literal["better", "unclear", "no_better"]
    classes: tuple[ClassRecord, ...]
    confusion: list[list[NonNegative]] | None
    folds: FoldsRecord | None
    deciding_metric: Literal["", "auc"] = ""
    positive_class: Scalar | None = None
    threshold: NonNegative | None = None
    lacks_weights: bool = False
    known_groups: str = ""
    optimistic_metrics: tuple[MetricRecord, ...] = ()


class RolesRecord(Record):
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    identifiers: tuple[str, ...] = ()
    target_copies: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()


class ValidationRecord(Record):
    kind: Literal["random", "groups", "time"]
    column: str = ""
    is_inferred: bool = False
    token_range: tuple[Index, Index] | None = None


class StepRecord(Record):
    action: Action
    path: tuple[int, ...]
    node: int
    column: str | None
    at: Scalar | None
    categories: tuple[tuple[Scalar, ...], ...] | None
    missing: int | None
    levels: int | None
    is_replaced: bool = False
    held_out_gain: float | None = None


class HoldoutRecord(Record):
    kind: Literal["random", "copies", "groups", "time"]
    seed: Annotated[int, msgspec.Meta(ge=0)]
    thresholds: tuple[float, ...] = ()
    hashes: bytes = b""


class EditsRecord(Record):
    start: Start
    holdout: float
    steps: tuple[StepRecord, ...]
    fingerprint: str | None = None  # format 2
    rule: HoldoutRecord | None = None


class SizesRecord(Record):
    order: list[Index]  # the nodes that are split, in the order in which the sizes add them
    nodes: Annotated[list[NodeRecord], msgspec.Meta(min_length=1)]
    profiles: tuple[Profile, ...] = ()
    error_quantiles: tuple[tuple[float, ...], ...] = ()  # format 2's calibration
    calibration: tuple[tuple[ErrorQuantiles, ...], ...] = ()


class Document(Record):
    format: Literal["gaintree"]
    version: Literal[1, 2, 3]
    algorithm: Literal["cart", "id3", "c45", "auto", "optimal", "survival"]
    settings: dict[str, Scalar | list[Scalar | list[Scalar | list[Scalar]]] | None]
    named: bool
    columns: Annotated[list[ColumnRecord], msgspec.Meta(min_length=1, max_length=MAX_COLUMNS)]
    target: TargetRecord
    criterion: Annotated[str, msgspec.Meta(pattern=f"^({'|'.join(OBJECTIVES)})$")]
    blends: bool
    pruning_curve: CurveRecord | None
    optimal: bool | None
    nodes: Annotated[list[NodeRecord], msgspec.Meta(min_length=1)]
    missing_words: tuple[str, ...] = msgspec.field(default=(), name="gap_words")
    release: str = "1.0.0"
    smoothing: NonNegative = 0.0
    taught: bool = False
    fingerprint: str | None = None  # format 2
    folds: FoldsRecord | None = None
    size_curve: CurveRecord | None = None
    evaluation: EvaluationRecord | None = None
    edits: EditsRecord | None = None
    roles: RolesRecord | None = None
    validation: ValidationRecord | None = None
    provenance: tuple[TableRecord, ...] = ()
    profiles: tuple[Profile, ...] = ()
    error_quantiles: tuple[float, ...] = ()  # format 2's calibration
    calibration: tuple[ErrorQuantiles, ...] = ()
    sizes: SizesRecord | None = None


def is_paired(setting: object) -> TypeGuard[list[list[Any]]]:
    """Whether a setting is a list of keys and values. A key may be a pair of classes."""

    def is_pair(item: object) -> TypeGuard[list[Any]]:
        return isinstance(item, list) and len(item) == 2

    return isinstance(setting, list) and all(map(is_pair, setting))


def build_json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Document),
    }
