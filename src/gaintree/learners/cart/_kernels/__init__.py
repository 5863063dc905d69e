"""The binary tree's compiled inner loops. Read `state` first, then `subtree`, which calls the rest.

Glossary (see also `splitting.entries` and `splitting.criteria`)
    node         the rows at positions [start, stop) of every column's sorted entries
    column       within these modules, one column's entries for one node
    cut          a position in a column: the entries before it go left, to branch 0. Missing values
                 sort last, so the cut just before them is the test "is missing"
    scan         one pass along a column that finds its best cut
    score to beat
                 the best score so far plus the tie tolerance. A cut must exceed it, so the first
                 column and the lowest threshold win ties
    upper bound  a score that no cut of a column exceeds. A column is scanned only if its upper
                 bound exceeds the score to beat
"""
