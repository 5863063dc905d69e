"""Export the tree as a JavaScript module without dependencies."""

import json
import math
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from gaintree.errors import ExportError
from gaintree.export.check import ExportResult, Runner, format_temporal_columns
from gaintree.export.outline import Outline
from gaintree.schema import Column, Kind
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

_MAX_SAFE_INTEGER = 2**53 - 1

_HEADER = """\
// A decision tree, exported by gaintree. It has no dependencies.
// A row is an object of column: value, with null or NaN for a missing value."""

_REGRESSOR = """\
/** Return the predicted number. */
export function predict(row) {
  return LEAVES[apply(row)];
}"""

_CLASSIFIER = """\
/** Return the predicted class. */
export function predict(row) {
  return LEAVES[apply(row)].label;
}

/** Return the probability of each class, in the order of CLASSES. */
export function predictProba(row) {
  return [...LEAVES[apply(row)].probabilities];
}"""

_APPLY = """\
/** Return the number of the row's leaf. */
export function apply(row) {
  const x = readRow(row);"""

_BLENDING = """\
/** Return the probability of each class, in the order of CLASSES. */
export function predictProba(row) {
  const sums = CLASSES.map(() => 0);
  for (const [leaf, fraction] of computeLeafFractions(row)) {
    LEAVES[leaf].probabilities.forEach((probability, k) => (sums[k] += fraction * probability));
  }
  return sums;
}

/** Return the number of the leaf with the largest fraction of the row. */
export function apply(row) {
  return computeLeafFractions(row).reduce((best, next) => (next[1] > best[1] ? next : best))[0];
}

/** Return [leaf, fraction] for each leaf reached. A missing value takes every branch. */
function computeLeafFractions(row) {
  const values = readRow(row);
  const leaves = [];
  const pending = [[0, 1]];
  while (pending.length) {
    const [node, fraction] = pending.pop();
    if (!TESTS[node]) {
      leaves.push([node, fraction]);
      continue;
    }
    const value = values[TESTS[node].column];
    for (const [child, childFraction, test] of TESTS[node].branches.toReversed()) {
      if (value === null ? childFraction > 0 : test(value)) {
        pending.push([child, value === null ? fraction * childFraction : fraction]);
      }
    }
  }
  return leaves;
}"""

_READ_ROW = """\
/** Return the tested values in the form that the tests compare, with null where missing. */
function readRow(row) {
  const values = Object.create(null);
  for (const [name, read, ...details] of COLUMNS) {
    const value = Object.hasOwn(row, name) ? row[name] : undefined;
    if (value === undefined) {
      throw new TypeError(`The row lacks "${name}". Give null if its value is missing.`);
    }
    values[name] = value === null || Number.isNaN(value) ? null : read(name, value, ...details);
  }
  return values;
}"""

_READ_FUNCTIONS = {
    "readNumber": """\
function readNumber(name, value, isFloat) {
  if (!["number", "bigint", "boolean"].includes(typeof value)) {
    throw new TypeError(`Column "${name}" needs a number, not the ${typeof value} "${value}".`);
  }
  return isFloat ? Number(value) : value;
}""",
    "readCategory": """\
/** A number or a boolean and its text are the same category, as are the `spellings`. */
function readCategory(name, value, categories, spellings) {
  const toText = (each) => String(each).replace(/^(true|false)$/i, (text) => text.toLowerCase());
  const code = spellings.get(toText(value).replace(/^ +| +$/g, "").toLowerCase());
  if (code !== undefined) return categories[code];
  const isText = typeof value === "string";
  if (isText !== (typeof categories[0] === "string")) {
    return categories.findLast((category) => toText(category) === toText(value)) ?? value;
  }
  return isText ? value : (categories.find((category) => category == value) ?? value);
}""",
    "readTime": r"""
/** Return the days, or finer ticks, since 1970. A Date needs a column with a time zone. */
function readTime(name, value, ticksPerDay, hasZone) {
  const text = value instanceof Date ? value.toISOString() : String(value);
  const pattern =
    /^(\d{4}-\d\d-(\d\d))(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)?)?$/;
  const [, date, day, time = "00:00", fraction = "", zone] = pattern.exec(text) ?? [];
  const milliseconds = Date.parse(`${date}T${time}${zone ?? "Z"}`);
  const isValid = !Number.isNaN(milliseconds) && new Date(date).getUTCDate() === Number(day);
  if (!isValid || Boolean(zone) !== hasZone) {
    const expected = `ISO 8601 text ${hasZone ? "with" : "without"} a time zone`;
    throw new TypeError(`Column "${name}" needs ${expected}, not "${text}".`);
  }
  const nanoseconds = BigInt(milliseconds) * 1000000n + BigInt(fraction.padEnd(9, "0").slice(0, 9));
  const tick = 86400000000000n / BigInt(ticksPerDay);
  return nanoseconds / tick - (nanoseconds % tick < 0n ? 1n : 0n);
}""".lstrip(),
}


def to_javascript(tree: Tree) -> str:
    """Return an ES module that exports `predict`, `apply` and, for classes, `predictProba`."""
    target = tree.schema.target
    columns = [tree.schema.columns[feature] for feature in tree.features_used]
    readers = {column.name: _get_reader(column) for column in columns}
    sections = [_HEADER]
    if not target.is_regression:
        sections.append(f"export const CLASSES = {_render_array(target.classes)};")
    if tree.blends:
        sections += [_render_blending_predict(tree), _BLENDING, "\n".join(_render_test_table(tree))]
    else:
        sections.append(_REGRESSOR if target.is_regression else _CLASSIFIER)
        sections.append("\n".join([_APPLY, *_render_branches(tree), "}"]))
    column_lines = [
        f"  [{_render_literal(name)}, {function}, {arguments}],"
        for name, (function, arguments) in readers.items()
    ]
    sections += [
        "\n".join(_render_leaf_table(tree)),
        "\n".join(["// How each tested column is read.", "const COLUMNS = [", *column_lines, "];"]),
        _READ_ROW,
        *dict.fromkeys(_READ_FUNCTIONS[function] for function, _ in readers.values()),
    ]
    return "\n\n".join(sections) + "\n"


def export_bytes(tree: Tree) -> bytes:
    return to_javascript(tree).encode()


def make_runner(tree: Tree, content: bytes) -> Runner:
    """Return a function that runs the module source `content` on each row, in Node.js."""
    node = shutil.which("node")
    if node is None:
        raise ExportError("--check runs JavaScript with Node.js, and `node` is not on PATH.")
    classes = tree.schema.target.classes
    names = [tree.schema.names[feature] for feature in tree.features_used]
    outputs = "predict(row), apply(row)"
    if classes:
        outputs = "CLASSES.indexOf(predict(row)), apply(row), ...predictProba(row)"

    def run_export(frame: pl.DataFrame) -> ExportResult:
        typed = format_temporal_columns(frame).cast({pl.Decimal: pl.Float64}).to_dict()
        columns = ", ".join(_render_array(typed[name]) for name in names)
        driver = f"""
            const columns = [{columns}];
            console.log(JSON.stringify(Array.from({{ length: {len(frame)} }}, (_, i) => {{
              const row = Object.fromEntries(COLUMNS.map(([name], j) => [name, columns[j][i]]));
              return [{outputs}];
            }})));"""
        process = subprocess.run(
            [node, "--input-type=module"], input=content + driver.encode(), capture_output=True
        )
        if process.returncode:
            raise ExportError(f"Node.js failed: {process.stderr.decode(errors='replace')[-1000:]}")
        records = json.loads(process.stdout)
        for record in records:
            record[0] = classes[record[0]] if classes else float(record[0])
        return ExportResult.from_records(records, tree)

    return run_export


def _get_reader(column: Column) -> tuple[str, str]:
    """Return the name of the function that converts a column's values, and its extra arguments."""
    if column.is_category:
        spellings = ", ".join(map(_render_array, map_normalized_codes(column.categories).items()))
        return "readCategory", f"{_render_array(column.categories)}, new Map([{spellings}])"
    if column.is_number:
        return "readNumber", _render_literal(column.kind is Kind.FLOAT)
    return "readTime", f"{column.ticks_per_day}, {_render_literal(bool(column.time_zone))}"


def _render_blending_predict(tree: Tree) -> str:
    """Render `Tree.choose_classes`, because blended probabilities have no leaf to decide them."""
    target = tree.schema.target
    if target.costs:
        raise ExportError(
            "This tree blends its branches and has costs, which the JavaScript export does not "
            'support. Fit with missing="branch" (--missing branch).'
        )
    lines = [
        "/** Return the predicted class. */",
        "export function predict(row) {",
        "  const probabilities = predictProba(row);",
    ]
    if target.threshold is not None:
        is_positive = f"probabilities[{target.positive}] >= {_render_literal(target.threshold)}"
        lines.append(f"  if ({is_positive}) return CLASSES[{target.positive}];")
    lines += [
        f"  const tieOrder = {_render_array(target.competing_classes)};",
        f"  const minimum = Math.max(...tieOrder.map((k) => probabilities[k])) - "
        f"{BLEND_TOLERANCE!r};",
        "  return CLASSES[tieOrder.find((k) => probabilities[k] >= minimum)];",
    ]
    return "\n".join([*lines, "}"])


def _render_branches(tree: Tree) -> Iterator[str]:
    outline = Outline(tree)
    for line in outline.iter_lines(np.arange(tree.n_nodes)):
        indent = "  " * (line.level + 1)
        if line.is_else:
            yield f"{indent}return {line.node};"
            if line.level:
                yield f"{indent[2:]}}}"
            continue
        condition = outline.conditions[line.node]
        test = _render_condition(condition, f"x[{_render_literal(condition.column.name)}]")
        body = "{" if line.opens_block else f"return {line.node};"
        yield f"{indent}if ({test}) {body}{_render_comment(condition)}"


def _render_test_table(tree: Tree) -> Iterator[str]:
    yield "// A branch is [child, its fraction of a missing value, its condition]."
    yield "const TESTS = {"
    for node in tree.walk():
        if branches := node.branches:
            name = _render_literal(branches[0][0].column.name)
            yield f"  {node.id}: {{ column: {name}, branches: ["
            for condition, child in branches:
                fraction = float(tree.branch_fraction[child.id])
                test = _render_value_test(condition, "x")
                yield f"    [{child.id}, {fraction!r}, (x) => {test}],{_render_comment(condition)}"
            yield "  ] },"
    yield "};"


def _render_leaf_table(tree: Tree) -> Iterator[str]:
    target = tree.schema.target
    yield "const LEAVES = {"
    for leaf in np.flatnonzero(tree.is_leaf).tolist():
        values = tree.value[leaf].tolist()
        if target.is_regression:
            yield f"  {leaf}: {_render_literal(values[0])},"
        else:
            label = _render_literal(target.classes[tree.label[leaf]])
            yield f"  {leaf}: {{ label: {label}, probabilities: {_render_array(values)} }},"
    yield "};"


def _render_condition(condition: Condition, variable: str) -> str:
    test = _render_value_test(condition, variable)
    if condition.missing:
        return f"{variable} === null" + ("" if test == "false" else f" || {test}")
    if isinstance(condition, CategoryCondition) and not condition.negated:
        return test
    return f"{variable} !== null" + ("" if test == "true" else f" && {test}")


def _render_value_test(condition: Condition, variable: str) -> str:
    """Render the condition for a value that is known not to be missing."""
    match condition:
        case RangeCondition(low=Bound(value, inclusive)):
            return f"{variable} {'>=' if inclusive else '>'} {_render_literal(value)}"
        case RangeCondition(high=Bound(value, inclusive)):
            return f"{variable} {'<=' if inclusive else '<'} {_render_literal(value)}"
        case CategoryCondition(values=[only], negated=negated):
            return f"{variable} {'!==' if negated else '==='} {_render_literal(only)}"
        case CategoryCondition(values=[_, *_] as values, negated=negated):
            return f"{'!' if negated else ''}{_render_array(values)}.includes({variable})"
        case MissingCondition() | CategoryCondition(negated=False):
            return "false"
    return "true"


def _render_comment(condition: Condition) -> str:
    """Return a comment for a test on dates or ordered categories, whose code is hard to read."""
    column = condition.column
    if not column.ordered and (column.is_number or not isinstance(condition, RangeCondition)):
        return ""
    return f" // {_escape_markup(format_condition(condition, named=False))}"


def _render_array(values: Iterable[Any]) -> str:
    return f"[{', '.join(map(_render_literal, values))}]"


def _render_literal(value: Any) -> str:
    """Render a value as JSON does, but an integer that a number cannot hold as a BigInt."""
    if isinstance(value, int) and abs(value) > _MAX_SAFE_INTEGER:
        return f"{value}n"
    if isinstance(value, float) and math.isfinite(value):
        return repr(value).removesuffix(".0")
    return _escape_markup(json.dumps(value, ensure_ascii=False))


def _escape_markup(text: str) -> str:
    """Escape what would end an HTML script element, and surrogates, which UTF-8 lacks."""
    escaped = text.replace("</", "\\u003c/").replace("<!", "\\u003c!")
    return escaped.encode(errors="backslashreplace").decode()
