"""Export the tree in Graphviz's DOT language."""

import textwrap

from gaintree._util.text import make_printable
from gaintree.tree import Tree
from gaintree.tree.conditions import format_condition
from gaintree.tree.text import list_displayed_branches, summarize_node

MAX_LINE_LENGTH = 60  # characters; Graphviz does not wrap, and rejects very long strings
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(tree: Tree) -> str:
    """Return a graph with a box for each node, named by its ID, and a condition on each edge."""
    lines = [
        "digraph tree {",
        "  graph [ordering=out];",
        '  node [shape=box, fontname="Helvetica"];',
        '  edge [fontname="Helvetica"];',
    ]
    for node in tree.walk():
        branches = list_displayed_branches(node)
        if not branches:
            label = _format_label(summarize_node(node), f"leaf {node.id}")
            lines.append(f"  {node.id} [label={label}, style=rounded];")
            continue
        label = _format_label(make_printable(branches[0][0].column.name), summarize_node(node))
        lines.append(f"  {node.id} [label={label}];")
        for condition, child in branches:
            label = _format_label(format_condition(condition, named=False))
            lines.append(f"  {node.id} -> {child.id} [label={label}];")
    return "\n".join([*lines, "}\n"])


def export_bytes(tree: Tree) -> bytes:
    return to_dot(tree).encode()


def _format_label(*paragraphs: str) -> str:
    """Quote and wrap a label, escaping the backslashes and HTML entities that Graphviz parses."""
    lines = [line for text in paragraphs for line in textwrap.wrap(text, MAX_LINE_LENGTH) or [""]]
    escaped = [line.translate(_ESCAPES) for line in lines]
    return '"' + ('\\n" + "' if len(lines) > 3 else "\\n").join(escaped) + '"'
