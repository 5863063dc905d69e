"""The SQL expressions of the reason codes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gaintree._util.typing import Array
from gaintree.explain.reason_codes import Reason, rank_reasons
from gaintree.export.sql.conditions import ConditionWriter
from gaintree.tree import Tree
from gaintree.tree.conditions import CategoryCondition


def render_reasons(
    tree: Tree,
    writer: ConditionWriter,
    top: int,
    adverse: Any,
    render_by_leaf: Callable[[Array], str],
) -> Iterator[str]:
    """Render one expression per rank. `render_by_leaf` selects among one expression per node."""
    node_mask = np.ones(tree.n_nodes, bool) if tree.blends else tree.is_leaf
    reasons_by_node = rank_reasons(tree, node_mask, top, adverse)
    for rank in range(top):
        texts = np.full(tree.n_nodes, "NULL", object)
        for node, reasons in reasons_by_node.items():
            if rank < len(reasons):
                texts[node] = _render_text(reasons[rank], writer)
        if (texts == "NULL").all():  # a bare NULL would have no type
            yield "NULLIF({0}, {0})".format(writer.dialect.render_literal(""))
        else:
            yield _render_by_path(tree, writer, texts) if tree.blends else render_by_leaf(texts)


def _render_text(reason: Reason, writer: ConditionWriter) -> str:
    column, render_literal = reason.condition.column, writer.dialect.render_literal
    arms = []
    if reason.condition.missing and reason.text != reason.missing_text:
        arms.append((writer.render_is_missing(column), reason.missing_text))
    if reason.accepts_uncommon:
        common_codes = frozenset(range(len(column.categories))) - column.rare
        is_uncommon = CategoryCondition(column, common_codes, negated=True)
        arms.append((writer.render_condition(is_uncommon), reason.uncommon_text))
    if not arms:
        return render_literal(reason.text)
    tests = " ".join(f"WHEN {test} THEN {render_literal(text)}" for test, text in arms)
    return f"CASE {tests} ELSE {render_literal(reason.text)} END"


def _render_by_path(tree: Tree, writer: ConditionWriter, texts: Array) -> str:
    """Select the text of a row's leaf, or of the first node at which its value is missing."""
    arms, tests_by_node = [], {0: list[str]()}
    for node in tree.walk():
        tests = tests_by_node.pop(node.id)
        for condition, child in node.branches:
            tests_by_node[child.id] = [*tests, writer.render_condition(condition)]
        if not node.is_leaf:
            tests.append(writer.render_is_missing(tree.schema.columns[tree.feature[node.id]]))
        if texts[node.id] != "NULL":
            arms.append(f"\n    WHEN ({') AND ('.join(tests)}) THEN {texts[node.id]}")
    return f"CASE{''.join(arms)}\n  END"
