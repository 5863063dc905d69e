"""The tree of a given depth that costs least, found by branch and bound.

The method follows Briţa, van der Linden and Demirović, "Optimal Classification Trees for
Continuous Feature Data Using Dynamic Programming with Branch-and-Bound" (AAAI 2025): solve both
sides of one threshold, and let the results rule out the thresholds around it.

Glossary
    cost         a tree's weighted errors, plus a price for each leaf, as a whole number
    test         a column and a way to divide it, as one integer; the smaller wins a tie
    stump        a tree of one test
    ordering     a node's rows in a sequence along which each test is a cut
    lane         one element of a SIMD vector, which sums one side of one cut
    lower bound  a cost that no tree for some rows can go below
    limit        the cost that a tree must go below to be of use
"""
