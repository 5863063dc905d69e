"""A tree of three leaves whose figures can be worked by hand.

band   training rows   bad   rate
low         100          5    5%
mid          60         12   20%
high         40         20   50%
"""

import polars as pl

import gaintree as gt


def make_loans(**bands):
    """X and y, from each band's rows and how many of them are bad."""
    rows = [
        (band, "bad" if i < bad else "good") for band, (n, bad) in bands.items() for i in range(n)
    ]
    frame = pl.DataFrame(rows, schema=["band", "status"], orient="row")
    return frame.drop("status"), frame["status"]


def fit_three_leaves(**settings):
    training = make_loans(low=(100, 5), mid=(60, 12), high=(40, 20))
    return gt.TreeClassifier(prune="none", **settings).fit(*training)


def make_later_loans():
    return make_loans(low=(50, 2), mid=(30, 15), high=(20, 8))
