"""The one tree that every learner produces and every reader reads."""

from gaintree.tree.build import MutableNode, assemble_tree
from gaintree.tree.node import Node, Split, Test
from gaintree.tree.stop import Stop
from gaintree.tree.tree import Tree

__all__ = [
    "MutableNode",
    "Node",
    "Split",
    "Stop",
    "Test",
    "Tree",
    "assemble_tree",
]
