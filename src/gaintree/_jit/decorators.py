"""Decorators for kernels: Python functions that Numba compiles, at build time or on first use.

Kernels release the GIL and run on our own thread pool: Numba's `parallel=True` aborts under other
libraries' threads and kills forked children. There is no `fastmath`, because NaN means missing.

A kernel called from Python returns numbers or fills arrays, and does a bounded amount of work:
Ctrl-C waits for it, and returning a named tuple while a signal is pending crashes Numba.
"""

import sys
from collections.abc import Callable, Mapping
from functools import cached_property, update_wrapper
from typing import Any, cast

import numpy as np

from gaintree._jit.native import Native
from gaintree._util.typing import Array

# For more than this in one process, a plain Python loop takes longer than importing Numba.
MAX_UNCOMPILED_NODES = 100_000
MAX_UNCOMPILED_ROWS = 5_000

# A kernel that is passed a bare constant is compiled again for it. `as_int(0)` is not a constant.
as_int = cast(Callable[[Any], int], np.int64)


def as_read_only(array: Array) -> Array:
    """Return a read-only view, so that writable and read-only inputs share one specialisation."""
    view = array.view()
    view.flags.writeable = False
    return view


class Kernel:
    """A function and its Numba options. Numba is imported only when it is first compiled."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        self.py_func = function
        self.options = options
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)

    @cached_property
    def compiled(self) -> Any:
        from gaintree._jit.compiler import make_dispatcher

        # If two threads race, both use the dispatcher that was stored first.
        return vars(self).setdefault("compiled", make_dispatcher(self.py_func, **self.options))

    @property
    def _numba_type_(self) -> Any:
        """The type that Numba reads when it compiles a caller of this kernel."""
        return self.compiled._numba_type_


class _InlinedKernel(Kernel):
    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)


class _ReaderKernel(Kernel):
    """A kernel that reading a model needs. A little work does not import Numba for it."""

    def __init__(self, function: Callable[..., Any], max_items: int, **options: bool) -> None:
        super().__init__(function, **options)
        self._remaining_items = max_items

    def __call__(self, *arguments: Any) -> Any:
        if "numba" not in sys.modules:
            self._remaining_items -= len(arguments[0])
            if self._remaining_items >= 0:
                return self.py_func(*arguments)
        return self.compiled(*arguments)


def dispatch_by_type(versions: Mapping[type, Any]) -> Callable[..., Any]:
    """Return an inlined function that calls `versions[type(first_argument)]`, a named tuple class.

    The dispatch happens at compile time, so a fit compiles only the version that it uses.
    """

    def make_overload() -> Any:
        from gaintree._jit.compiler import overload_by_type

        return overload_by_type(versions)

    return Native(lambda first, *rest: versions[type(first)](first, *rest), make_overload)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark `function` as a kernel: compiled once per signature, and cached on disk."""
    return cast(Function, Kernel(function))


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a kernel that allocates nothing, so that its array slices need no reference counts."""
    return cast(Function, Kernel(function, lean=True))


def tree_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a kernel that iterates over the nodes in its first argument. Small trees use Python."""
    return cast(Function, _ReaderKernel(function, MAX_UNCOMPILED_NODES))


def routing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a lean kernel that routes the rows in its first argument. A few rows use Python."""
    return cast(Function, _ReaderKernel(function, MAX_UNCOMPILED_ROWS, lean=True))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that is inlined into the kernels that call it, and cached with them."""
    return cast(Function, _InlinedKernel(function, inlined=True))
