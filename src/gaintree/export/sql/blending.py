"""The query for a tree that blends its branches for a missing value, as C4.5 does.

The plain query has a column per leaf, with the fraction of the row that reaches it. If the tree is
too large for that, or the database cannot drop those columns, a recursive query moves each row down
one level per step, and a missing value produces one row per branch.

Both multiply fractions in the same order as `predict`, so they select the same leaf.
"""

import textwrap
from collections.abc import Sequence

import numpy as np
from sqlglot import parse_one

from gaintree.errors import ExportError
from gaintree.export import UniqueNames
from gaintree.export.sql.conditions import ROW_ALIAS, ConditionWriter
from gaintree.tree import Node, Tree
from gaintree.tree.tree import BLEND_TOLERANCE

MAX_PLAIN_NODES, MAX_PLAIN_DEPTH = 500, 50  # databases plan slowly for more columns
FAN_OUT = 16  # a node's test is found by comparing its number with at most this many, repeatedly

_PLAIN_QUERY = """\
WITH
-- The share of a row that takes each branch: all or none, or a part if its value is missing.
{branches} AS (
  SELECT
    {t}.*,
    {branch_columns}
  FROM {table} AS {t}
),
-- The share of it that reaches each leaf.
{leaves} AS (
  SELECT
    {t}.*,
    {leaf_columns}
  FROM {branches} AS {t}
),
{blended} AS (
  SELECT
    {t}.*,
    {sums}
  FROM {leaves} AS {t}
)
SELECT
  {t}.{star},
  {outputs}
FROM {blended} AS {t}"""

_RECURSIVE_QUERY = """\
WITH RECURSIVE
{numbered} AS {materialized}(
  SELECT {t}.*, ROW_NUMBER() OVER ({order}) AS {row} FROM {table} AS {t}
),
-- The outcome of node n's test is a child or, if missing, -1 - n: every child, with its share.
{moves_table},
{leaves_table},
{walk}{walk_columns} AS (
  SELECT {t}.{row}, -1 AS {node}, {one} AS {share}, {starting}, 0 AS {outcome}
  FROM {numbered} AS {t}
  UNION ALL
  SELECT {t}.{row}, m.node, {t}.{share} * m.share, {carried}, {test}
  FROM {walk} AS {t}
  JOIN {moves} AS m ON m.outcome = {t}.{outcome}
),
{blended} AS (
  SELECT
    w.{row},
    l.node,
    ROW_NUMBER() OVER (PARTITION BY w.{row} ORDER BY w.{share} DESC, l.place) AS standing,
    {sums}
  FROM {whole_walk} AS w
  JOIN {leaves} AS l ON l.node = w.{node}
)
SELECT
  {t}.{star},
  {outputs}
FROM {numbered} AS {t}
JOIN {blended} AS b ON b.{row} = {t}.{row} AND b.standing = 1
ORDER BY {t}.{row}"""


def render_blending_query(
    tree: Tree,
    writer: ConditionWriter,
    table: str,
    outputs: Sequence[str],
    unique_names: UniqueNames,
    extra_expressions: Sequence[str],
) -> str:
    """Render the query. `table` and `outputs` are already quoted SQL."""
    is_small = tree.n_nodes <= MAX_PLAIN_NODES and tree.max_depth <= MAX_PLAIN_DEPTH
    render_query = (
        _render_plain_query
        if is_small and writer.dialect.supports_star_except
        else _render_recursive_query
    )
    return render_query(tree, writer, table, outputs, unique_names, extra_expressions)


def _render_plain_query(
    tree: Tree,
    writer: ConditionWriter,
    table: str,
    outputs: Sequence[str],
    unique_names: UniqueNames,
    extra_expressions: Sequence[str],
) -> str:
    render_number = writer.dialect.render_output_number
    branch_columns: dict[str, str] = {}  # each intermediate column's name and expression
    leaf_columns: dict[str, str] = {}
    sums: dict[str, str] = {}
    products: dict[int, list[str]] = {0: []}
    leaf_fractions: dict[int, str] = {}  # by leaf, in reading order

    def add_column(columns: dict[str, str], name: str, expression: str) -> str:
        name = unique_names.reserve_name(f"tree_{name}")
        columns[name] = expression
        return f"{ROW_ALIAS}.{name}"

    for node in tree.walk():
        if tree.is_leaf[node.id]:
            leaf_fractions[node.id] = add_column(
                leaf_columns, f"leaf_{node.id}", " * ".join(products[node.id])
            )
        for condition, child in node.branches:
            fraction = (
                f"CASE WHEN {writer.render_is_missing(condition.column)} "
                f"THEN {render_number(float(tree.branch_fraction[child.id]))} "
                f"WHEN {writer.render_condition(condition)} THEN 1 ELSE 0 END"
            )
            products[child.id] = [
                *products[node.id],
                add_column(branch_columns, f"branch_{child.id}", fraction),
            ]
    probabilities = []
    for k, values in enumerate(tree.value.T.tolist()):
        terms = [
            f"{fraction} * {render_number(values[leaf])}"
            for leaf, fraction in leaf_fractions.items()
            if values[leaf]
        ]
        probabilities.append(
            add_column(sums, f"class_{k}", _render_sum(terms or [render_number(0.0)]))
        )
    largest = add_column(sums, "largest", _render_maximum(list(leaf_fractions.values()), writer))
    leaf = _render_case(
        [f"{fraction} = {largest} THEN {leaf}" for leaf, fraction in leaf_fractions.items()]
    )
    output_expressions = [
        _render_predicted_class(tree, writer, probabilities),
        leaf,
        *probabilities,
        *extra_expressions,
    ]

    def render_columns(columns: dict[str, str]) -> str:
        return ",\n    ".join(f"{expression} AS {name}" for name, expression in columns.items())

    return _PLAIN_QUERY.format(
        **{
            part: unique_names.reserve_name(f"tree_{part}")
            for part in ("branches", "leaves", "blended")
        },
        t=ROW_ALIAS,
        table=table,
        branch_columns=render_columns(branch_columns),
        leaf_columns=render_columns(leaf_columns),
        sums=render_columns(sums),
        star=_render_star_except([*branch_columns, *leaf_columns, *sums], writer),
        outputs=",\n  ".join(map("{} AS {}".format, output_expressions, outputs, strict=True)),
    )


def _render_recursive_query(
    tree: Tree,
    writer: ConditionWriter,
    table: str,
    outputs: Sequence[str],
    unique_names: UniqueNames,
    extra_expressions: Sequence[str],
) -> str:
    dialect = writer.dialect
    if tree.max_depth >= dialect.max_recursions:
        raise ExportError(
            f"Blending takes one step of recursion per level, and this tree has {tree.max_depth:,} "
            f"levels, but {dialect.title} can take only {dialect.max_recursions - 1:,}. "
            'Fit with missing="branch", or with a smaller max_depth.'
        )
    parts = ("numbered", "moves", "leaves", "walk", "blended", "row", "node", "share", "outcome")
    names = {part: unique_names.reserve_name(f"tree_{part}") for part in parts}
    columns = [tree.schema.columns[feature] for feature in tree.features_used]
    classes = [f"p{k}" for k in range(tree.schema.target.width)]
    probabilities = [f"b.{p}" for p in classes]
    output_expressions = [
        _render_predicted_class(tree, writer, probabilities),
        "b.node",
        *probabilities,
        *extra_expressions,
    ]
    # The rows are numbered once where the database guarantees that. Elsewhere they are sorted, so
    # that two numberings can differ only between rows that get the same prediction.
    order = (
        ""
        if dialect.supports_materialized
        else "ORDER BY " + ", ".join(map(writer.render_comparable, columns))
    )
    feature_names = [dialect.quote_name(column.name) for column in columns]
    walk_columns = [names["row"], names["node"], names["share"], *feature_names, names["outcome"]]
    return _RECURSIVE_QUERY.format(
        **names,
        t=ROW_ALIAS,
        table=table,
        materialized="MATERIALIZED " if dialect.supports_materialized else "",
        order=order,
        moves_table=dialect.render_values_table(
            names["moves"], ["outcome", "node", "share"], _make_transition_rows(tree, writer)
        ),
        leaves_table=dialect.render_values_table(
            names["leaves"], ["node", "place", *classes], _make_leaf_rows(tree, writer)
        ),
        one=dialect.cast_to_double(dialect.render_double(1.0)),
        walk_columns=f" ({', '.join(walk_columns)})" if dialect.lists_recursive_columns else "",
        starting=", ".join(map(writer.render_without_collation, columns)),
        carried=", ".join(map(writer.render_reference, columns)),
        test=_render_outcome(tree, writer, "m.node"),
        sums=",\n    ".join(
            f"SUM(w.{names['share']} * l.{p}) OVER (PARTITION BY w.{names['row']}) AS {p}"
            for p in classes
        ),
        star=_render_star_except([names["row"]], writer) if dialect.supports_star_except else "*",
        whole_walk=dialect.unlimited_recursion_template.format(names["walk"]),
        outputs=",\n  ".join(map("{} AS {}".format, output_expressions, outputs, strict=True)),
    )


def _make_transition_rows(tree: Tree, writer: ConditionWriter) -> list[list[str]]:
    render_number = writer.dialect.render_output_number
    transitions = [["0", "0", render_number(1.0)]]  # a row's first step is into the root
    for node in range(1, tree.n_nodes):
        transitions.append([str(node), str(node), render_number(1.0)])
        if fraction := float(tree.branch_fraction[node]):
            transitions.append([str(-1 - tree.parent[node]), str(node), render_number(fraction)])
    return transitions


def _make_leaf_rows(tree: Tree, writer: ConditionWriter) -> list[list[str]]:
    leaves = tree.preorder[tree.is_leaf[tree.preorder]]
    return [
        [
            str(leaf),
            str(position),
            *map(writer.dialect.render_output_number, tree.value[leaf].tolist()),
        ]
        for position, leaf in enumerate(leaves.tolist())
    ]


def _render_outcome(tree: Tree, writer: ConditionWriter, current: str) -> str:
    """Render the outcome of the test at node `current`, or NULL at a leaf."""
    nodes = np.flatnonzero(~tree.is_leaf).tolist()
    cases = [
        (node, _render_node_test(tree[node], writer)) for node in nodes
    ]  # each with its highest node
    operator = "="
    while len(cases) > 1 or operator == "=":
        groups = [cases[start : start + FAN_OUT] for start in range(0, len(cases), FAN_OUT)]
        cases = [
            (
                group[-1][0],
                _render_case([f"{current} {operator} {n} THEN {case}" for n, case in group]),
            )
            for group in groups
        ]
        operator = "<="
    return cases[0][1]


def _render_node_test(node: Node, writer: ConditionWriter) -> str:
    *others, (condition, last) = node.branches
    arms = [f"{writer.render_is_missing(condition.column)} THEN {-1 - node.id}"]
    arms += [f"{writer.render_condition(condition)} THEN {child.id}" for condition, child in others]
    return f"CASE {' '.join(f'WHEN {arm}' for arm in arms)} ELSE {last.id} END"


def _render_predicted_class(tree: Tree, writer: ConditionWriter, probabilities: list[str]) -> str:
    """Render `Tree.choose_classes`: any threshold, then the first class that ties with the best."""
    target, dialect = tree.schema.target, writer.dialect
    *earlier, last = target.competing_classes
    labels = [dialect.render_literal(label) for label in target.classes]
    arms = []
    if target.threshold is not None and (k := target.positive) is not None:
        threshold = dialect.render_output_number(target.threshold)
        arms.append(f"{probabilities[k]} >= {threshold} THEN {labels[k]}")
    tolerance = dialect.render_output_number(BLEND_TOLERANCE)
    competing = [probabilities[k] for k in sorted(target.competing_classes)]
    tie_threshold = f"{_render_maximum(competing, writer)} - {tolerance}"
    arms += [f"{probabilities[k]} >= {tie_threshold} THEN {labels[k]}" for k in earlier]
    return _render_case(arms, f" ELSE {labels[last]}") if arms else labels[last]


def _render_maximum(values: list[str], writer: ConditionWriter) -> str:
    while len(values) > 1:  # in groups, as SQLite takes only 127 arguments
        groups = [values[start : start + 100] for start in range(0, len(values), 100)]
        values = [f"{writer.dialect.greatest}({', '.join(g)})" if g[1:] else g[0] for g in groups]
    return values[0]


def _render_sum(terms: list[str]) -> str:
    """Add the terms in groups, because each + adds a level to the database's parse tree."""
    groups = [" + ".join(terms[start : start + 20]) for start in range(0, len(terms), 20)]
    return "\n      + ".join(f"({group})" for group in groups)


def _render_star_except(names: list[str], writer: ConditionWriter) -> str:
    star = parse_one(f"* EXCEPT ({', '.join(names)})").sql(writer.dialect.sqlglot_name)
    return textwrap.fill(star, 100, subsequent_indent="    ")


def _render_case(arms: list[str], else_clause: str = "") -> str:
    return "CASE" + "".join(f"\n    WHEN {arm}" for arm in arms) + f"{else_clause}\n  END"
