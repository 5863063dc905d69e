"""The released names, signatures and options all stay.

`released.txt` lists the surface of release 1.1, which includes all of 1.0's. Never edit it.
"""

import ast
import doctest
import re
from pathlib import Path

import pytest

import gaintree as gt
from tests.surface.listing import list_public_surface

RELEASED = Path(__file__).with_name("released.txt").read_text(encoding="utf-8").splitlines()
API_PAGE = Path(__file__).parents[2] / "docs" / "api.md"


@pytest.fixture(scope="module")
def surface():
    return list_public_surface()


def parse_parameters(line):
    """The positional and the keyword-only parameters, each as a name and its default or None."""
    arguments = ast.parse(f"def f{line[line.index('(') :]}: ...").body[0].args
    padded = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    return [
        [(p.arg, default and ast.unparse(default)) for p, default in zip(*pair, strict=True)]
        for pair in ((arguments.args, padded), (arguments.kwonlyargs, arguments.kw_defaults))
    ]


def is_compatible(current, released):
    """Whether a program written for the `released` line works with the line `current`."""
    if released.startswith("gaintree "):
        return current.split()[:2] == released.split()[:2] and {*released.split()} <= {
            *current.split()
        }
    if re.split(r"[( ]", current)[0] != re.split(r"[( ]", released)[0]:
        return False
    if " -> " in released and " -> " in current:
        old, new = (ast.literal_eval(line.partition(" -> ")[2]) for line in (released, current))
        return [column for column in new if column in old] == old
    if not (released.endswith(")") and current.endswith(")")):
        return current == released
    (old_positional, old_keywords), (positional, keywords) = (
        parse_parameters(released),
        parse_parameters(current),
    )
    required = {name for name, default in (*old_positional, *old_keywords) if default is None}
    positional, keywords = (  # a required parameter may gain a default
        [(name, None if name in required else default) for name, default in each]
        for each in (positional, keywords)
    )
    old, new = {*old_positional, *old_keywords}, {*positional, *keywords}
    return (
        positional[: len(old_positional)] == old_positional
        and old <= new
        and all(default for _, default in new - old)
    )


def test_released_surface_is_supported(surface):
    assert [
        old for old in RELEASED if not any(is_compatible(current, old) for current in surface)
    ] == []


@pytest.mark.parametrize("name", [n for n in gt.__all__ if ">>>" in getattr(gt, n).__doc__])
def test_docstring_example_runs(name):
    runner = doctest.DocTestRunner()
    example = doctest.DocTestParser().get_doctest(getattr(gt, name).__doc__, {}, name, None, 0)
    assert runner.run(example).failed == 0


def test_api_page_names_every_export():
    text = API_PAGE.read_text(encoding="utf-8")
    assert [name for name in gt.__all__ if not re.search(rf"`{name}[`(]", text)] == []
