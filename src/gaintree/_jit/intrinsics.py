"""Portable LLVM intrinsics that Numba lacks: vector arithmetic, prefetching and bit operations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gaintree._jit.native import Native
from gaintree._util.typing import Array, Ints

VECTOR_BYTES = 64


def _make_elementwise(
    numpy_operation: Callable[[Ints, Ints], Ints], emit_operation: Callable[[Any, Any, Any], Any]
) -> Callable[[Ints, Ints], None]:
    """Return a kernel function `f(target, other)` that stores the elementwise result in `target`.

    Each argument is a *vector*: a contiguous array of `VECTOR_BYTES` bytes, in 32, 16 or 8 *lanes*.
    Numba's own loops over them run at half the speed.
    """
    return Native(
        lambda target, other: np.copyto(np.asarray(target), numpy_operation(target, other)),
        lambda: _compile_elementwise(emit_operation),
    )


def _compile_elementwise(emit_operation: Callable[[Any, Any, Any], Any]) -> Any:
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lane = context.get_data_type(signature.args[0].dtype)
        vector = ir.VectorType(lane, 8 * VECTOR_BYTES // lane.width)
        target, other = (
            builder.bitcast(
                context.make_array(array_type)(context, builder, array).data, vector.as_pointer()
            )
            for array_type, array in zip(signature.args, arguments, strict=True)
        )
        result = emit_operation(
            builder, builder.load(target, align=1), builder.load(other, align=1)
        )
        builder.store(result, target, align=1)

    def type_call(typing_context: Any, target: Any, other: Any) -> Any:
        return types.void(target, other), emit_code

    return intrinsic(type_call)


add_vector = _make_elementwise(np.add, lambda builder, a, b: builder.add(a, b))
maximize_vector = _make_elementwise(
    np.maximum, lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b)
)
copy_vector = _make_elementwise(lambda a, b: b, lambda builder, a, b: b)


def _type_prefetch(typing: Any, array: Any, index: Any) -> Any:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        element = cgutils.get_item_pointer(context, builder, array, view, arguments[1:])
        address = builder.bitcast(element, ir.IntType(8).as_pointer())
        # Read access, into every cache level, as data.
        access_mode, locality, cache_type = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        values = [address, access_mode, locality, cache_type]
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type), values
        )

    return types.void(array, index), emit_code


def _skip_prefetch(array: Array, index: Any) -> None:
    """Do nothing: Python has no prefetch instruction."""


def _compile_prefetch() -> Any:
    from numba.extending import intrinsic

    return intrinsic(_type_prefetch)


prefetch: Callable[[Array, Any], None] = Native(_skip_prefetch, _compile_prefetch)


N_BITS = 16  # elements that `pack_lowest_bits` reads


def _pack_lowest_bits(array: Array, start: int) -> int:
    """Pack the lowest bits of `N_BITS` consecutive elements, with `array[start]` in bit 0."""
    return sum((int(array[start + i]) & 1) << i for i in range(N_BITS))


def _emit_pack_lowest_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from llvmlite import ir

    array, start = arguments
    data = context.make_array(signature.args[0])(context, builder, array).data
    vector = ir.VectorType(start.type, N_BITS)
    elements = builder.load(
        builder.bitcast(builder.gep(data, [start]), vector.as_pointer()), align=8
    )
    bits = builder.trunc(elements, ir.VectorType(ir.IntType(1), N_BITS))
    return builder.zext(builder.bitcast(bits, ir.IntType(N_BITS)), start.type)


def _compile_pack_lowest_bits() -> Any:
    from numba import types
    from numba.extending import intrinsic

    return intrinsic(
        lambda typing, array, start: (types.uint64(array, types.uint64), _emit_pack_lowest_bits)
    )


def _compile_count_ones() -> Any:
    from numba import types
    from numba.extending import intrinsic

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(*arguments)

    return intrinsic(lambda typing, bits: (types.uint64(types.uint64), emit_code))


pack_lowest_bits: Callable[..., np.uint64] = Native(_pack_lowest_bits, _compile_pack_lowest_bits)
count_ones: Callable[..., np.uint64] = Native(
    lambda bits: int(bits).bit_count(), _compile_count_ones
)
