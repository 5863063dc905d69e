"""Binary trees, for classes and for numbers: the exact best split at every node."""
