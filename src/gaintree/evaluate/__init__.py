"""How good a tree is, beside the answer that needs no tree."""
