"""The whole SELECT: the table's columns, then the prediction, the leaf and the probabilities."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from gaintree._util.typing import Array
from gaintree.errors import ExportError, SettingError, warn_user
from gaintree.export import UniqueNames, check_not_blending
from gaintree.export.outline import Outline
from gaintree.export.sql.blending import render_blending_query
from gaintree.export.sql.conditions import ROW_ALIAS, ConditionWriter
from gaintree.export.sql.dialects import Dialect, get_dialect
from gaintree.export.sql.reasons import render_reasons
from gaintree.schema import Category, Schema
from gaintree.tree import Tree
from gaintree.tree.conditions import CategoryCondition, format_category

type RenderCase = Callable[[Array, Callable[[Any], str]], str]

MAX_NESTING_DEPTH = 10  # SQLite's parser allows about 15, and the user's own query needs some


def to_sql(
    tree: Tree,
    table: str | Sequence[str] = "data",
    dialect: str = "duckdb",
    reasons: int = 0,
    adverse: Any = None,
) -> str:
    """Return a query that adds the prediction, leaf, probabilities and reasons to each row."""
    writer = ConditionWriter(get_dialect(dialect))
    if not writer.dialect.supports_blending:
        check_not_blending(tree, writer.dialect.title)
    _check_distinct_names(tree, writer.dialect)
    parts = _parse_table_name(table)
    source = ".".join(map(writer.dialect.quote_name, parts))
    render_case = _make_case_renderer(tree, writer)
    reason_expressions = (
        list(render_reasons(tree, writer, reasons, adverse, lambda texts: render_case(texts, str)))
        if reasons != 0
        else []
    )
    names = _make_output_names(tree.schema, writer.dialect, reasons)
    outputs = list(map(writer.dialect.quote_name, names))
    if tree.blends and tree.n_nodes > 1:
        unique_names = UniqueNames([*tree.schema.names, *parts])
        query = render_blending_query(
            tree, writer, source, outputs, unique_names, reason_expressions
        )
    else:
        columns, size = [f"{ROW_ALIAS}.*"], 0
        expressions = chain(_render_outputs(tree, writer.dialect, render_case), reason_expressions)
        for expression, output in zip(expressions, outputs, strict=True):
            columns.append(f"{expression} AS {output}")
            size += len(expression)
            _check_length(size, writer.dialect)  # incrementally, to bound memory
        query = "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source} AS {ROW_ALIAS}"
    query = _render_order_comments(tree) + query
    _check_length(len(query), writer.dialect)
    return query


def _check_length(n_characters: int, dialect: Dialect) -> None:
    if n_characters > dialect.max_characters:
        raise ExportError(
            f"The query would be longer than {dialect.max_characters:,} characters, the limit for "
            f"{dialect.title}. Fit a smaller tree with max_leaf_nodes, or export to ONNX or Python."
        )


def _make_output_names(schema: Schema, dialect: Dialect, n_reasons: int) -> list[str]:
    """Name the added columns, with a numeric suffix where a model column has the same name."""
    preferred_names = [
        "prediction",
        "leaf",
        *(f"probability_{label}" for label in schema.target.classes),
        *(f"reason_{rank + 1}" for rank in range(n_reasons)),
    ]
    names = UniqueNames([*schema.names, schema.target.name], dialect.names_ignore_case)
    actual_names = [names.reserve_name(dialect.sanitize_name(name)) for name in preferred_names]
    if renamed := [
        f"{old!r} is {new!r}"
        for old, new in zip(preferred_names, actual_names, strict=True)
        if new != old
    ]:
        message = f"Some of the query's columns cannot have their usual name: {', '.join(renamed)}."
        warn_user(message)
    return actual_names


def _make_case_renderer(tree: Tree, writer: ConditionWriter) -> RenderCase:
    """Return a function that renders one output as a CASE, with only the tests that affect it.

    A lookup by leaf would need a join, which loses the row order, or a subquery, in which a column
    of the table could shadow an output.
    """

    @cache
    def render_tests() -> tuple[Outline, dict[int, str]]:
        outline = Outline(tree)
        conditions = outline.conditions.items()
        return outline, {node: writer.render_condition(test) for node, test in conditions}

    return lambda outputs, render_value: "\n  ".join(
        _render_case_lines(
            *render_tests(),
            outputs,
            render_value,
            min(MAX_NESTING_DEPTH, writer.dialect.max_case_depth),
        )
    )


def _render_outputs(tree: Tree, dialect: Dialect, render_case: RenderCase) -> Iterator[str]:
    target = tree.schema.target
    if target.is_regression:
        yield dialect.cast_to_double(render_case(tree.value[:, 0], dialect.render_output_number))
    else:
        yield render_case(
            np.array(target.classes, dtype=object)[tree.label], dialect.render_literal
        )
    yield render_case(np.arange(tree.n_nodes), dialect.render_literal)
    for k in range(len(target.classes)):
        yield dialect.cast_to_double(render_case(tree.value[:, k], dialect.render_output_number))


def _parse_table_name(table: str | Sequence[str]) -> Sequence[str]:
    parts = table.split(".") if isinstance(table, str) else table
    if not (isinstance(parts, list | tuple) and parts and all(isinstance(p, str) for p in parts)):
        raise SettingError(
            f"table must be a name such as 'loans' or 'bank.loans', or a list of its parts, not "
            f"{type(table).__name__}."
        )
    return parts


def _check_distinct_names(tree: Tree, dialect: Dialect) -> None:
    """Raise if two columns differ only in case, and the database ignores case."""
    counts = Counter(name.lower() for name in tree.schema.names)
    for name in (tree.schema.names[feature] for feature in tree.features_used):
        if dialect.names_ignore_case and counts[name.lower()] > 1:
            raise ExportError(
                f"Column {name!r} differs from another only in case, which {dialect.title} "
                "ignores. Rename one of them and fit again."
            )


def _render_case_lines(
    outline: Outline,
    tests: Mapping[int, str],
    outputs: Array,
    render_value: Callable[[Category], str],
    max_depth: float,
) -> Iterator[str]:
    """Yield the lines of the expression that selects each row's leaf entry in `outputs`.

    A block that would nest too deeply is flattened: its condition prefixes each of its lines.
    """
    render_cached = cache(render_value)
    blocks: list[str | None] = [None]  # for each open block, its prefix condition or None
    has_started = False
    for line in outline.iter_lines(outputs):
        result = (
            "CASE"
            if line.opens_block
            else render_cached(outputs.item(outline.get_first_leaf(line.node)))
        )
        if not has_started and line.is_else:
            yield result
            return
        if not has_started:
            has_started = True
            yield "CASE"
        prefix, depth = blocks[-1], blocks.count(None)
        indent = "  " * depth
        if line.is_else:
            blocks.pop()
            yield f"{indent}WHEN {prefix} THEN {result}" if prefix else f"{indent}ELSE {result}"
            if not prefix:
                yield f"{indent[2:]}END"
            continue
        test = f"{prefix} AND ({tests[line.node]})" if prefix else tests[line.node]
        if line.opens_block and depth + outline.nesting_depth[line.node] > max_depth:
            blocks.append(test if prefix else f"({test})")
            continue
        if line.opens_block:
            blocks.append(None)
        yield f"{indent}WHEN {test} THEN {result}"


def _render_order_comments(tree: Tree) -> str:
    """Explain the tests on ordered categories, which SQL must write as lists of values."""
    ordered = [j for j in tree.features_used if tree.schema.columns[j].ordered]
    tests: dict[str, None] = {}
    for node in np.flatnonzero(np.isin(tree.feature, ordered)).tolist():
        for condition, _ in tree[node].branches:
            if isinstance(condition, CategoryCondition):
                values = ", ".join(map(format_category, condition.members))
                tests[f"{replace(condition, missing=False)}: {values}"] = None
    # Spark would substitute ${...} even in a comment.
    return "".join(f"-- {test.replace('${', '$ {')}\n" for test in tests)
