"""Tables whose names, values or shapes are hard to show."""

import datetime as dt

import numpy as np
import polars as pl

MARKUP = "</script><b>x</b>"
MATHS = "$x^2$"
BROKEN_MATHS = "_$\\frac{$ {{ 7*7 }}"


def make_markup_table():
    """Each awkward name is a column, a category and a class."""
    names = [MARKUP, MATHS, BROKEN_MATHS]
    rows = np.arange(60)
    X = pl.DataFrame({MARKUP: [names[i % 3] for i in rows], MATHS: rows // 3})
    return X, pl.Series(BROKEN_MATHS, [names[(i % 3 + (i >= 30)) % 3] for i in rows])


def make_multilingual_table():
    rows = np.arange(90)
    X = pl.DataFrame(
        {
            "العمر": rows // 3 + 20,
            "região": [["São Paulo", "Москва", "القاهرة"][i % 3] for i in rows],
        }
    )
    labels = ["não", "да", "نعم"]
    return X, pl.Series("решение", [labels[(i // 30 + (i % 3 == 0)) % 3] for i in rows])


def _make_alternating_labels(values):
    return pl.DataFrame({"x": values, "z": np.zeros(len(values))}), [
        "ab"[i // 2 % 2] for i in range(len(values))
    ]


def make_extreme_tables():
    """X and y by name, each with values at the edge of what a column can hold."""
    before_1970 = dt.datetime(1969, 12, 31, 23, 59, 59)
    steps = np.arange(8)
    return {
        "infinite": _make_alternating_labels(
            [-np.inf, -1e300, -1e-300, 0, 5e-324, 1e300, np.inf, np.inf]
        ),
        "tiny": _make_alternating_labels(steps * 1e-300),
        "unsigned": _make_alternating_labels(np.uint64(2**64 - 9) + steps.astype(np.uint64)),
        "nanoseconds": _make_alternating_labels(np.datetime64("2024-02-29T10:00", "ns") + steps),
        "early": _make_alternating_labels(
            [before_1970 + dt.timedelta(milliseconds=250 * i) for i in range(8)]
        ),
        "zoned": _make_alternating_labels(
            pl.Series([dt.datetime(2024, 6, 1, i) for i in range(8)]).dt.replace_time_zone(
                "Asia/Kolkata"
            )
        ),
        "far dates": _make_alternating_labels([dt.date(1 + 1428 * i, 1, 1) for i in range(8)]),
    }
