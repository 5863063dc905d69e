"""Split explanations: the candidate splits at a node, and why one was chosen."""
