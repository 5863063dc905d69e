"""From a `Table` to a `Model`, with a folder for each way of learning.

`params` declares what users can set, and `pipeline` holds the order of a fit.
"""
