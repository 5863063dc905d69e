"""The exact search by histograms, which the in-memory grower and Dask share.

`binning` puts a table's cells into bins. At a node, `edges` scores the cuts between bins, `bounds`
rules out the bins that can hold no better cut, and `fetching` sorts the rows of the others.
"""
