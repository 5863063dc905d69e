"""Globals of kernels that have one form in Python and another in compiled code.

The Python form serves `NUMBA_DISABLE_JIT=1`, under which a debugger can step through a kernel.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any


def resolve_global(function: Callable[..., Any], name: str) -> Any:
    """Return a global of `function`. Indexing `__globals__` would not resolve a lazy import."""
    return eval(name, function.__globals__)


class Native:
    """A function or constant that is `python_value` in Python and `factory()` in compiled code."""

    def __init__(self, python_value: Any, factory: Callable[[], Any]) -> None:
        self.python_value = python_value
        self._factory = factory

    def __call__(self, *arguments: Any) -> Any:
        return self.python_value(*arguments)

    def __bool__(self) -> bool:
        return bool(self.python_value)

    @cached_property
    def compiled(self) -> Any:
        return self._factory()
