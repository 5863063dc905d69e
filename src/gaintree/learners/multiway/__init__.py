"""Trees with a branch per category: ID3 and C4.5."""
