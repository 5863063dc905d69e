"""Export the tree as a Python module that needs only the standard library."""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from gaintree.export import python_parts as parts
from gaintree.export.check import ExportResult, Runner, format_temporal_columns
from gaintree.export.outline import Outline
from gaintree.schema import Category, Column, Kind
from gaintree.table.category_normalization import map_normalized_codes
from gaintree.tree import Tree
from gaintree.tree.conditions import (
    Bound,
    CategoryCondition,
    Condition,
    MissingCondition,
    RangeCondition,
    format_condition,
)
from gaintree.tree.tree import BLEND_TOLERANCE

_MODULE_HEADER = '''\
"""A decision tree, exported by gaintree. It needs only the standard library.

A row is a dict of column: value, with None or NaN for a missing value.
"""

'''

_REGRESSOR = '''\
def predict(row):
    """The predicted number."""
    return LEAVES[apply(row)]
'''

_CLASSIFIER = '''\
def predict(row):
    """The predicted class."""
    return LEAVES[apply(row)][0]


def predict_proba(row):
    """The probability of each class, in the order of CLASSES."""
    return list(LEAVES[apply(row)][1])
'''

_APPLY = '''\
def apply(row):
    """The number of the row's leaf."""
    x = _read(row, COLUMNS)
'''

_BLENDING = '''\
def predict(row):
    """The predicted class: the first in TIE_ORDER that ties with the likeliest."""
    probabilities = predict_proba(row)
{threshold_test}    least = max(probabilities[k] for k in TIE_ORDER) - {tolerance!r}
    return next(CLASSES[k] for k in TIE_ORDER if probabilities[k] >= least)


def predict_proba(row):
    """The probability of each class, in the order of CLASSES."""
    shares = _share_out(_read(row, COLUMNS), TESTS)
    weighted = [[share * p for p in LEAVES[leaf][1]] for leaf, share in shares.items()]
    return [sum(parts) for parts in zip(*weighted)]


def apply(row):
    """The number of the leaf with the largest share of the row."""
    shares = _share_out(_read(row, COLUMNS), TESTS)
    return max(shares, key=shares.get)
'''


_THRESHOLD_TEST = """\
    if probabilities[{0.positive}] >= {0.threshold!r}:  # the decision threshold
        return CLASSES[{0.positive}]
"""


def to_python(tree: Tree) -> str:
    """Return the source of a module with `predict`, `apply` and, for classes, `predict_proba`."""
    target = tree.schema.target
    columns = [tree.schema.columns[feature] for feature in tree.features_used]
    converters = {column.name: _get_converter(column) for column in columns}
    helpers: list[Callable[..., Any]] = [parts._read, *(f for f, _ in converters.values())]
    header = _MODULE_HEADER
    if parts._ticks in helpers:
        header += "import datetime\n"
    if parts._integer in helpers:
        header += "import numbers\n"
        helpers.append(parts._float)
    header += "from typing import Any\n"
    if not target.is_regression:
        header += f"\nCLASSES = {list(target.classes)!r}\n"
    if tree.blends:
        helpers.append(parts._share_out)
        header += f"TIE_ORDER = {list(target.competing_classes)!r}\n"
        threshold_test = "" if target.threshold is None else _THRESHOLD_TEST.format(target)
        functions = _BLENDING.format(threshold_test=threshold_test, tolerance=BLEND_TOLERANCE)
        body = [functions, "\n".join(_render_test_table(tree))]
    else:
        body = [
            _REGRESSOR if target.is_regression else _CLASSIFIER,
            _APPLY + "\n".join(_render_branches(tree)),
        ]
    converter_lines = [
        f"    {name!r}: ({f.__name__},{rest})," for name, (f, rest) in converters.items()
    ]
    sections = [
        header,
        *body,
        "\n".join(_render_leaf_table(tree)),
        *map(inspect.getsource, dict.fromkeys(helpers)),
        "\n".join(["# How each tested column is read.", "COLUMNS = {", *converter_lines, "}"]),
    ]
    return "\n\n\n".join(section.rstrip() for section in sections) + "\n"


def export_bytes(tree: Tree) -> bytes:
    return to_python(tree).encode()


def make_runner(tree: Tree, content: bytes) -> Runner:
    """Return a function that runs the module source `content` on each row."""
    module: dict[str, Any] = {}
    exec(compile(content, "<exported tree>", "exec"), module)
    probabilities = module.get("predict_proba", lambda row: [])

    def run_export(frame: pl.DataFrame) -> ExportResult:
        rows = format_temporal_columns(frame).iter_rows(named=True)
        records = [(module["predict"](r), module["apply"](r), *probabilities(r)) for r in rows]
        return ExportResult.from_records(records, tree)

    return run_export


def _get_converter(column: Column) -> tuple[Callable[..., Any], str]:
    """Return the function that converts a column's values, and its extra arguments as source."""
    if column.is_category:
        categories = ", ".join(map(_render_literal, column.categories))
        return parts._category, f" [{categories}], {map_normalized_codes(column.categories)!r}"
    if column.is_number:
        return parts._float if column.kind is Kind.FLOAT else parts._integer, ""
    return parts._ticks, f" {column.ticks_per_day}, {bool(column.time_zone)}"


def _render_branches(tree: Tree) -> Iterator[str]:
    outline = Outline(tree)
    for line in outline.iter_lines(np.arange(tree.n_nodes)):
        indent = "    " * (line.level + 1)
        if not line.is_else:
            condition = outline.conditions[line.node]
            test = _render_condition(condition, f"x[{condition.column.name!r}]")
            yield f"{indent}if {test}:{_render_comment(condition)}"
            indent += "    "
        if not line.opens_block:
            yield f"{indent}return {line.node}"


def _render_test_table(tree: Tree) -> Iterator[str]:
    yield "# node: (column, [(child, its share of a missing value, its condition), ...])"
    yield "TESTS = {"
    for node in tree.walk():
        if branches := node.branches:
            yield f"    {node.id}: ({branches[0][0].column.name!r}, ["
            for condition, child in branches:
                fraction = float(tree.branch_fraction[child.id])
                test = _render_value_test(condition, "x")
                comment = _render_comment(condition)
                yield f"        ({child.id}, {fraction!r}, lambda x: {test}),{comment}"
            yield "    ]),"
    yield "}"


def _render_leaf_table(tree: Tree) -> Iterator[str]:
    target = tree.schema.target
    yield "# leaf: mean" if target.is_regression else "# leaf: (class, probabilities)"
    yield "LEAVES = {"
    for leaf in np.flatnonzero(tree.is_leaf).tolist():
        value = tree.value[leaf].tolist()
        output = value[0] if target.is_regression else (target.classes[tree.label[leaf]], value)
        yield f"    {leaf}: {output!r},"
    yield "}"


def _render_condition(condition: Condition, variable: str) -> str:
    if isinstance(condition, MissingCondition):
        return f"{variable} is None"
    test = _render_value_test(condition, variable)
    if condition.missing:
        return f"{variable} is None" if test == "False" else f"{variable} is None or {test}"
    if isinstance(condition, CategoryCondition) and not condition.negated:
        return test
    return f"{variable} is not None" if test == "True" else f"{variable} is not None and {test}"


def _render_value_test(condition: Condition, variable: str) -> str:
    """Render the condition for a value that is known not to be missing."""
    match condition:
        case RangeCondition(low=Bound(value, inclusive)):
            return f"{variable} {'>=' if inclusive else '>'} {_render_literal(value)}"
        case RangeCondition(high=Bound(value, inclusive)):
            return f"{variable} {'<=' if inclusive else '<'} {_render_literal(value)}"
        case CategoryCondition(values=[only], negated=negated):
            return f"{variable} {'!=' if negated else '=='} {_render_literal(only)}"
        case CategoryCondition(values=[_, *_] as values, negated=negated):
            members = ", ".join(map(_render_literal, values))
            return f"{variable} {'not in' if negated else 'in'} {{{members}}}"
        case RangeCondition() | CategoryCondition(negated=True):
            return "True"
    return "False"


def _render_comment(condition: Condition) -> str:
    """Return a comment for a test on dates or ordered categories, whose code is hard to read."""
    column = condition.column
    is_time = isinstance(condition, RangeCondition) and not column.is_number
    return f"  # {format_condition(condition, named=False)}" if is_time or column.ordered else ""


def _render_literal(value: Category) -> str:
    return f'float("{value}")' if isinstance(value, float) and math.isinf(value) else repr(value)
