"""Export the tree as ONNX: a `TreeEnsemble` finds the leaf, whose outputs are then gathered."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from gaintree._util.typing import Array
from gaintree.errors import ExportError, MissingExtraError
from gaintree.export import INVALID_CHARACTERS, check_not_blending
from gaintree.export.binary import BinaryNode, to_binary
from gaintree.export.check import ExportResult, Runner
from gaintree.schema import Column, Kind
from gaintree.table import conform_rows
from gaintree.tree import Tree
from gaintree.tree.conditions import CategoryCondition, Condition, RangeCondition

if TYPE_CHECKING:
    from onnx import ModelProto


import math
from collections.abc import Iterable
from itertools import count

from gaintree.errors import import_extra
from gaintree.export import UniqueNames
from gaintree.export.binary import Thresholds, collect_thresholds
from gaintree.schema import MISSING, Category
from gaintree.table import Rows, Values
from gaintree.table.category_normalization import list_case_variants, map_normalized_codes

OUTPUT_NAMES = ("prediction", "probabilities", "leaf")


class InputSpec(NamedTuple):
    """The model input for one column, with a mask input if its type has no NaN."""

    name: str
    dtype: np.dtype[Any]  # object for text
    mask: str | None  # the name of the boolean input that is true at missing values
    thresholds: Thresholds


def make_input_specs(tree: Tree) -> tuple[list[InputSpec], UniqueNames]:
    """Return each column's input, and a generator of unused names for intermediate values."""
    names, inputs = UniqueNames([*tree.schema.names, *OUTPUT_NAMES]), []
    for column, thresholds in zip(tree.schema.columns, collect_thresholds(tree), strict=True):
        name = (
            names.reserve_name(column.name) if column.name in (*OUTPUT_NAMES, "") else column.name
        )
        dtype = _choose_dtype(column, thresholds)
        mask = None if dtype.kind == "f" else names.reserve_name(f"{name}_missing")
        inputs.append(InputSpec(name, dtype, mask, thresholds))
    return inputs, names


def _select_input_columns(tree: Tree, tested_only: bool) -> tuple[Tree, list[int]]:
    """Return the tree with only the columns that are inputs, and their original indices."""
    if not tested_only:
        return tree, list(range(len(tree.schema.columns)))
    features = list(tree.features_used) or [0]  # a single leaf needs an input for the row count
    schema = replace(tree.schema, columns=tuple(tree.schema.columns[j] for j in features))
    new_features = np.where(tree.is_leaf, tree.feature, np.searchsorted(features, tree.feature))
    return replace(tree, schema=schema, feature=new_features.astype(tree.feature.dtype)), features


def make_onnx_inputs(tree: Tree, rows: Rows, tested_only: bool = False) -> dict[str, Array]:
    """Convert rows to the model's inputs. Columns that the tree never tests are all missing."""
    inputs, used_features = {}, set(tree.features_used)
    all_missing = Values(np.full(rows.n_rows, MISSING, np.int32))
    input_tree, features = _select_input_columns(tree, tested_only)
    for feature, spec in zip(features, make_input_specs(input_tree)[0], strict=True):
        column = tree.schema.columns[feature]
        values = rows.column(feature) if feature in used_features else all_missing
        missing = values.is_missing()
        if column.is_category:
            data = _make_category_table(column, spec.dtype)[values.data]
        else:
            data = (
                values.data.astype(np.float64) if not spec.mask else _clip_to_integers(values, spec)
            )
        inputs[spec.name] = data if spec.mask else np.where(missing, np.nan, data)
        if spec.mask:
            inputs[spec.mask] = missing
    return inputs


def _choose_dtype(column: Column, thresholds: Thresholds) -> np.dtype[Any]:
    if column.is_category:
        if column.is_boolean:
            return np.dtype(bool)
        first = next(iter(column.categories), "")
        if not isinstance(first, int):
            return np.dtype(object if isinstance(first, str) else np.float64)
    elif not thresholds.is_integer:
        return np.dtype(np.float64)
    largest = max(map(int, column.categories or thresholds.values), default=0)
    return np.dtype(np.uint64 if largest >= 2**63 else np.int64)


def _make_category_table(column: Column, dtype: np.dtype[Any]) -> Array:
    """Return the value for each code. The negative codes, unseen and missing, get a new value."""
    reserved_values = {*column.categories, *map_normalized_codes(column.categories)}
    candidates: Iterable[Category] = ("?" * n for n in count()) if dtype.kind == "O" else count()
    unseen_value = next(value for value in candidates if value not in reserved_values)
    return np.array([*column.categories, unseen_value, unseen_value], dtype)


def _clip_to_integers(values: Values, spec: InputSpec) -> Array:
    """Clip values to the input's integer type, which preserves their side of every threshold."""
    data = np.where(values.is_missing(), 0, values.data)
    limits = np.iinfo(spec.dtype)
    if data.dtype == spec.dtype:
        return data
    clipped = [math.floor(min(max(value, limits.min), limits.max)) for value in data.tolist()]
    return np.array(clipped, spec.dtype)


ML_DOMAIN = "ai.onnx.ml"

# A category is its code plus FIRST_CODE: onnxruntime is fastest on small positive members.
MISSING_CODE, FIRST_CODE, UNSEEN_CODE = 1, 2, 0


class GraphBuilder:
    """A builder of operators and constants. Each `add_` method returns the name of its result."""

    def __init__(self, names: UniqueNames) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = names

    def add_node(
        self, operator: str, *inputs: str | Array, output: str = "", **attributes: Any
    ) -> str:
        output = output or self._names.reserve_name(f"{operator}_{len(self.nodes)}")
        input_names = [
            operand if isinstance(operand, str) else self._add_constant(operand)
            for operand in inputs
        ]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = self.onnx.numpy_helper.from_array(value)
        self.nodes.append(self.onnx.helper.make_node(operator, input_names, [output], **attributes))
        return output

    def add_cast(self, value: str, dtype: type) -> str:
        return self.add_node("Cast", value, to=self.get_tensor_type(np.dtype(dtype)))

    def add_lookup(self, value: str, keys: Array, values: Array, default: int) -> str:
        """Map `value` from `keys` to `values`, as a double."""
        kind = {"O": "strings", "i": "int64s"}.get(keys.dtype.kind)
        key_attributes = {f"keys_{kind}": keys.tolist()} if kind else {"keys_tensor": keys}
        result = self.add_node(
            "LabelEncoder",
            value,
            domain=ML_DOMAIN,
            values_int64s=values.tolist(),
            default_int64=default,
            **key_attributes,
        )
        return self.add_cast(result, np.float64)

    def make_value_info(self, name: str, dtype: np.dtype[Any], *shape: int, doc: str = "") -> Any:
        """Declare an input or output, with one entry per row."""
        return self.onnx.helper.make_tensor_value_info(
            name, self.get_tensor_type(dtype), ["rows", *shape], doc
        )

    def get_tensor_type(self, dtype: np.dtype[Any]) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(dtype))

    def _add_constant(self, array: Array) -> str:
        name = self._names.reserve_name(f"constant_{len(self.constants)}")
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name


def _encode_as_doubles(graph: GraphBuilder, spec: InputSpec, column: Column) -> str:
    """Encode an input as category codes, or as numbers or integer ranks with NaN for missing."""
    if column.is_category:
        codes_by_value: dict[Category, int] = {
            text: code
            for key, code in map_normalized_codes(column.categories).items()
            for text in list_case_variants(key)
        }
        codes_by_value |= {
            category: code for code, category in enumerate(column.categories or [""])
        }  # never empty
        keys = np.array(list(codes_by_value), spec.dtype)
        value, keys = (
            (spec.name, keys) if keys.dtype.kind in "Of" else _convert_to_signed(graph, spec, keys)
        )
        codes = graph.add_lookup(
            value, keys, np.array(list(codes_by_value.values())) + FIRST_CODE, UNSEEN_CODE
        )
        missing = spec.mask or graph.add_node("IsNaN", spec.name)
        return graph.add_node("Where", missing, np.array(float(MISSING_CODE)), codes)
    if not spec.mask:
        return spec.name
    ranks = _compute_rank(
        graph, *_convert_to_signed(graph, spec, np.array(spec.thresholds.values, spec.dtype))
    )
    return graph.add_node("Where", spec.mask, np.array(np.nan), graph.add_cast(ranks, np.float64))


def _convert_to_signed(graph: GraphBuilder, spec: InputSpec, constants: Array) -> tuple[str, Array]:
    """Convert an input and the constants that it is compared with to int64, preserving order."""
    value = graph.add_cast(spec.name, np.int64)
    signed = constants.astype(np.int64)
    if spec.dtype != np.uint64:
        return value, signed
    sign = np.array(np.iinfo(np.int64).min)
    return graph.add_node("BitwiseXor", value, sign), signed ^ sign


def _compute_rank(graph: GraphBuilder, value: str, thresholds: Array) -> str:
    """Count the sorted `thresholds` that are at most `value`, by bisection in exact integers."""
    n_steps = len(thresholds).bit_length()
    padded = np.append(thresholds, thresholds[-1:].repeat(2**n_steps - len(thresholds)))
    rank = graph.add_node("Mul", value, np.array(0))
    for step in (2**power for power in reversed(range(n_steps))):
        threshold = graph.add_node(
            "Gather", padded, graph.add_node("Add", rank, np.array(step - 1))
        )
        reached = graph.add_cast(graph.add_node("GreaterOrEqual", value, threshold), np.int64)
        rank = graph.add_node("Add", rank, graph.add_node("Mul", reached, np.array(step)))
    return rank


# onnxruntime loads a tree by recursion, one call per test and per member of a set, and crashes
# when its stack runs out. Larger sets are looked up before the tree, as a column of their own.
MAX_ONNX_DEPTH = 10_000
MAX_MEMBERS = 32

AT_MOST, BELOW, UNEQUAL, MEMBER = 0, 1, 5, 6  # TreeEnsemble's modes


class EnsembleTest(NamedTuple):
    """A binary node's test, in the terms of `TreeEnsemble`."""

    feature: int
    mode: int
    split: float = 0.0
    is_nan_true: bool = False
    members: tuple[int, ...] = ()


def to_onnx(tree: Tree, tested_only: bool = False) -> ModelProto:
    """Return a model with the outputs `prediction`, `probabilities` (for classes) and `leaf`."""
    check_not_blending(tree, "ONNX")
    tree, _ = _select_input_columns(tree, tested_only)
    _check_text(tree)
    inputs, names = make_input_specs(tree)
    graph, target = GraphBuilder(names), tree.schema.target
    _add_tree_ensemble(graph, tree, inputs)
    predictions = tree.value[:, 0] if target.is_regression else _get_node_labels(tree)
    graph.add_node("Gather", predictions, "leaf", output="prediction")
    outputs = [
        graph.make_value_info("prediction", predictions.dtype),
        graph.make_value_info("leaf", np.dtype("i8")),
    ]
    if not target.is_regression:
        graph.add_node("Gather", tree.value, "leaf", output="probabilities")
        outputs.insert(1, graph.make_value_info("probabilities", tree.value.dtype, target.width))

    input_infos = []
    for spec, column in zip(inputs, tree.schema.columns, strict=True):
        input_infos.append(graph.make_value_info(spec.name, spec.dtype, doc=_describe_unit(column)))
        if spec.mask:
            input_infos.append(
                graph.make_value_info(spec.mask, np.dtype(bool), doc="true if missing")
            )
    helper = graph.onnx.helper
    model: ModelProto = helper.make_model(
        helper.make_graph(graph.nodes, "tree", input_infos, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)],
        ir_version=10,
        producer_name="gaintree",
    )
    helper.set_model_props(model, {"classes": json.dumps(target.classes)})
    return model


class _FeatureMatrix:
    """The columns of the matrix that the tree reads, each added on first use."""

    def __init__(self, graph: GraphBuilder, tree: Tree, inputs: list[InputSpec]) -> None:
        self._graph, self._inputs = graph, dict(zip(tree.schema.names, inputs, strict=True))
        self._indices: dict[Any, int] = {}
        self.columns: list[str] = []

    def _get_index(self, column: Column) -> int:
        if column.name not in self._indices:
            self._indices[column.name] = len(self.columns)
            self.columns.append(_encode_as_doubles(self._graph, self._inputs[column.name], column))
        return self._indices[column.name]

    def make_test(self, condition: Condition) -> EnsembleTest:
        feature, spec = self._get_index(condition.column), self._inputs[condition.column.name]
        if isinstance(condition, CategoryCondition):
            members = [code + FIRST_CODE for code in condition.codes]
            if condition.missing:
                members.append(MISSING_CODE)
            return self._make_membership_test(feature, tuple(sorted(members)))
        assert isinstance(condition, RangeCondition)
        if condition.column.is_category:  # any non-missing category
            return EnsembleTest(feature, UNEQUAL, MISSING_CODE)
        if condition.high is None:  # any non-missing value
            return EnsembleTest(feature, AT_MOST, np.inf)
        index = spec.thresholds.find_index(condition)
        threshold = index + 1 if spec.thresholds.is_integer else spec.thresholds.values[index]
        return EnsembleTest(feature, BELOW, threshold, condition.missing)

    def _make_membership_test(self, feature: int, members: tuple[int, ...]) -> EnsembleTest:
        if not members:
            return EnsembleTest(feature, BELOW, -np.inf)
        if len(members) <= MAX_MEMBERS:
            return EnsembleTest(feature, MEMBER, members=members)
        if (feature, members) not in self._indices:
            self._indices[feature, members] = len(self.columns)
            codes = self._graph.add_cast(self.columns[feature], np.int64)
            keys = np.array(members)
            self.columns.append(self._graph.add_lookup(codes, keys, np.zeros_like(keys), 1))
        return EnsembleTest(self._indices[feature, members], BELOW, 1)


def _add_tree_ensemble(graph: GraphBuilder, tree: Tree, inputs: list[InputSpec]) -> None:
    features = _FeatureMatrix(graph, tree, inputs)
    binary = _reorder_depth_first(to_binary(tree))
    if len(binary) == 1:  # the operator needs a test, so both of its outcomes lead to the root
        binary = [BinaryNode([0], RangeCondition(tree.schema.columns[0]), 1, 2), *binary * 2]
    tests = {
        i: features.make_test(item.condition) for i, item in enumerate(binary) if item.condition
    }
    _check_depth(binary, tests)
    is_leaf = np.array([item.condition is None for item in binary])
    ensemble_index = (
        np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    )  # numbered separately
    true_children, false_children = np.array(
        [(binary[i].true_child, binary[i].false_child) for i in tests]
    ).T
    feature, mode, split, is_nan_true, member_sets = zip(*tests.values(), strict=True)
    members = [value for item in member_sets if item for value in (*item, np.nan)]
    columns = [graph.add_node("Unsqueeze", column, np.array([1])) for column in features.columns]
    leaf_ids = graph.add_node(
        "TreeEnsemble",
        graph.add_node("Concat", *columns, axis=1),
        domain=ML_DOMAIN,
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=feature,
        nodes_modes=np.array(mode, np.uint8),
        nodes_splits=np.array(split, np.float64),
        nodes_missing_value_tracks_true=list(map(int, is_nan_true)),
        nodes_truenodeids=ensemble_index[true_children].tolist(),
        nodes_trueleafs=is_leaf[true_children].astype(int).tolist(),
        nodes_falsenodeids=ensemble_index[false_children].tolist(),
        nodes_falseleafs=is_leaf[false_children].astype(int).tolist(),
        membership_values=np.array(members) if members else None,
        leaf_targetids=[0] * int(is_leaf.sum()),
        leaf_weights=np.array([item.nodes[0] for item in binary if not item.condition], np.float64),
    )
    graph.add_node("Squeeze", graph.add_cast(leaf_ids, np.int64), np.array([1]), output="leaf")


def _reorder_depth_first(binary: list[BinaryNode]) -> list[BinaryNode]:
    """Reorder the nodes, since runtimes pair sets with tests in list order or depth-first order."""
    order, pending = [], [0]
    while pending:
        order.append(pending.pop())
        if (node := binary[order[-1]]).condition:
            pending += node.false_child, node.true_child
    new_index = {old: new for new, old in enumerate(order)} | {-1: -1}
    return [
        binary[i]._replace(
            true_child=new_index[binary[i].true_child], false_child=new_index[binary[i].false_child]
        )
        for i in order
    ]


def _check_depth(binary: list[BinaryNode], tests: dict[int, EnsembleTest]) -> None:
    depth = [0] * len(binary)
    for i, test in tests.items():
        depth[binary[i].true_child] = depth[binary[i].false_child] = depth[i] + (
            len(test.members) or 1
        )
    if max(depth) > MAX_ONNX_DEPTH:
        raise ExportError(
            f"The tree takes {max(depth):,} comparisons on its longest path, and onnxruntime can "
            f"crash past {MAX_ONNX_DEPTH:,}. Fit with a max_depth, or export to SQL or Python."
        )


def _check_text(tree: Tree) -> None:
    schema = tree.schema
    categories = [value for j in tree.features_used for value in schema.columns[j].categories]
    for value in (*schema.names, *schema.target.classes, *categories):
        if isinstance(value, str) and INVALID_CHARACTERS.search(value):
            raise ExportError(
                f"ONNX cannot hold the text {value!r}. Remove its NUL or broken characters and "
                "fit again, or export to Python."
            )


def _get_node_labels(tree: Tree) -> Array:
    target = tree.schema.target
    labels = (
        np.array(target.classes, object) if isinstance(target.classes[0], str) else target.labels
    )
    return labels[tree.label]


def _describe_unit(column: Column) -> str:
    if column.kind is Kind.TIMESTAMP:
        return f"{column.unit} since 1970-01-01" + (" UTC" if column.time_zone else "")
    return "days since 1970-01-01" if column.kind is Kind.DATE else ""


def export_bytes(tree: Tree, tested_only: bool = False) -> bytes:
    return bytes(to_onnx(tree, tested_only).SerializeToString())


def make_runner(tree: Tree, content: bytes, tested_only: bool = False) -> Runner:
    """Return a function that runs the serialized model `content` in onnxruntime."""
    try:
        import onnxruntime
    except ImportError as error:
        raise MissingExtraError(
            "--check runs an ONNX model with onnxruntime, which is not installed. The 'onnx' "
            "extra includes it on Python 3.14, but it has no build for Python 3.15. Run the check "
            "on Python 3.14, or export without --check."
        ) from error
    session = onnxruntime.InferenceSession(content)

    def run_export(frame: pl.DataFrame) -> ExportResult:
        inputs = make_onnx_inputs(
            tree, conform_rows(frame, tree.schema, tree.features_used), tested_only
        )
        prediction, *rest, leaf = session.run(None, inputs)
        return ExportResult(prediction.tolist(), leaf.tolist(), rest[0] if rest else np.empty(0))

    return run_export
