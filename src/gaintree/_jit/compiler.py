"""Create Numba dispatchers for kernels."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload

from gaintree._jit.cache import KernelCache
from gaintree._jit.interrupts import guard_compilation
from gaintree._jit.linking import InlinedCompiler, KernelCompiler
from gaintree._jit.native import Native, resolve_global
from gaintree.errors import GaintreeError

# Numba raises on an option that it does not know.
_KERNEL_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": KernelCompiler,
}
_INLINED_OPTIONS = _KERNEL_OPTIONS | {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "pipeline_class": InlinedCompiler,
}


def _check_overridden_names(owner: object, *names: str) -> None:
    """Raise if Numba lacks a private attribute that we replace, which would have no effect."""
    for name in names:
        if not hasattr(owner, name):
            raise GaintreeError(
                f"gaintree does not support Numba {numba.__version__}, which has no {name!r}. "
                "Reinstall gaintree to get the version of Numba that it requires."
            )


_check_overridden_names(Compiler, "compile_extra")
_check_overridden_names(
    JITCodeLibrary,
    "add_linking_library",
    "_optimize_functions",
    "_optimize_final_module",
    "_finalize_final_module",
)


def make_dispatcher(function: Callable[..., Any], inlined: bool = False, lean: bool = False) -> Any:
    """Return a Numba dispatcher, which compiles `function` once per signature."""
    if numba.config.DISABLE_JIT:
        return function
    function = _bind_intrinsics(function)
    if inlined:
        return numba.njit(**_INLINED_OPTIONS)(function)
    memory_options = {"_nrt": False} if lean else {}
    dispatcher = numba.njit(**_KERNEL_OPTIONS, **memory_options, nogil=True)(function)
    _check_overridden_names(dispatcher, "_cache")
    if function.__module__.startswith("gaintree."):  # the cache hashes only this package's sources
        dispatcher._cache = KernelCache(function)
    guard_compilation(dispatcher)
    return dispatcher


def _bind_intrinsics(function: Any) -> Any:
    """Copy `function`, with each `Native` among its globals replaced by its compiled form."""
    namespace = dict(function.__globals__)
    for name in namespace.keys() & function.__code__.co_names:
        value = resolve_global(function, name)
        namespace[name] = value.compiled if isinstance(value, Native) else value
    copy = FunctionType(
        function.__code__, namespace, None, function.__defaults__, function.__closure__
    )
    copy.__module__ = function.__module__
    copy.__qualname__ = function.__qualname__
    return copy


def overload_by_type(versions: Mapping[type, Any]) -> Callable[..., Any]:
    """Return the compiled form of `dispatch_by_type(versions)`."""

    def call_overload(*arguments: Any) -> Any:
        raise NotImplementedError("Only compiled code can call this.")

    @overload(call_overload, strict=False, jit_options=_INLINED_OPTIONS)  # type: ignore[untyped-decorator]
    def select_implementation(*arguments: Any) -> Any:
        return _bind_intrinsics(versions[arguments[0].instance_class].py_func)

    return call_overload
