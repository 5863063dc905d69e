"""How a tree changes with its rows: under resampling, between two models, and in an update."""
