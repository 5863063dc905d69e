"""C4.5's pruning: a subtree goes when a pessimistic estimate of its errors is no better."""
