"""Reading a test back from its words, as a person would."""

import datetime as dt
import operator
import re

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def read_like(value, text):
    if isinstance(value, dt.date):
        return type(value).fromisoformat(text)
    return int(text) if re.fullmatch(r"-?\d+", text) else float(text)


def evaluate_test(test, row):
    """Whether a row passes one test, going by nothing but its words."""
    name = next(word for word in test.split() if word in row)
    value, (before, _, after) = row[name], test.removesuffix(" or missing").partition(name)
    before, after = before.strip(), after.strip()
    if value is None:
        return test.endswith((" or missing", " is missing"))
    if after.startswith("is "):
        return after == "is not missing"
    if listed := re.fullmatch(r"(=|!=|in|not in) \{?(.*?)\}?", after):
        return (str(value).lower() in listed[2].split(", ")) == (listed[1] in ("=", "in"))
    sign, bound = after.split(" ", 1)
    low, _, low_sign = before.rpartition(" ")
    above_low = not low or COMPARE[low_sign](read_like(value, low), value)
    return above_low and COMPARE[sign](value, read_like(value, bound))
