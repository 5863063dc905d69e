"""Run numpydoc's validation on every public name. `make lint` calls this."""

import inspect
import sys

from numpydoc.validate import validate

import gaintree as gt
import gaintree.sklearn
from tests.surface.listing import RESULTS, list_members

# Sections that not every name needs, and the rule that a summary starts below the quotes.
IGNORED_CODES = {"GL01", "ES01", "SA01", "EX01"}


def list_public_names():
    names = [f"gaintree.{name}" for name in gt.__all__]
    names += [f"gaintree.sklearn.{name}.to_gaintree" for name in gaintree.sklearn.__all__]
    owners = {f"gaintree.{name}": getattr(gt, name) for name in gt.__all__}
    owners |= {f"{owner.__module__}.{owner.__name__}": owner for owner in RESULTS}
    methods = {
        getattr(owner, member): f"{owner_name}.{member}"
        for owner_name, owner in owners.items()
        if inspect.isclass(owner)
        for member in list_members(owner)
        if inspect.isfunction(getattr(owner, member, None))
    }
    return [*names, *methods.values()]


def list_problems(name):
    result = validate(name)
    problems = [f"{code} {text}" for code, text in result["errors"] if code not in IGNORED_CODES]
    if name.endswith(("Classifier", "Regressor", "Tree")):
        sections = ("Attributes", "Examples")
        problems += [f"No {each} section" for each in sections if each not in result["docstring"]]
    return [f"{name}: {problem}" for problem in problems]


if __name__ == "__main__":
    sys.exit("\n".join(line for name in list_public_names() for line in list_problems(name)) or 0)
