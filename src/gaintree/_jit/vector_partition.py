"""The SIMD form of the partition step, for x86 processors with AVX2 or AVX-512.

Numba cannot compress a vector to selected lanes, so this emits LLVM IR. The scalar loop in
`partition` does the same on other processors, and for the remaining entries.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from gaintree._jit.native import Native


def _has_feature(name: str) -> bool:
    from numba import config
    from numba.core import codegen

    features = config.CPU_FEATURES
    return f"+{name}" in (codegen.get_host_cpu_features() if features is None else features)


HAS_VECTOR_PARTITION = Native(False, lambda: _has_feature("avx2"))
N_VECTOR_ENTRIES = 16  # entries that one call moves

_BIT, _HALF, _WORD = ir.IntType(1), ir.IntType(32), ir.IntType(64)


def _compile_partition_vector(sides_are_by_row: bool) -> Any:
    from numba import types
    from numba.extending import intrinsic

    # Any AVX-512 can compress. This feature marks the generations that gain by it.
    n_lanes, compress = (
        (8, _compress_avx512) if _has_feature("avx512vbmi2") else (4, _compress_avx2)
    )

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        column, sides, scratch = (
            context.make_array(array_type)(context, builder, array).data
            for array_type, array in zip(signature.args[:3], arguments, strict=False)
        )
        first_side, start, n_first, n_second = arguments[3:]
        all_lanes_mask, groups = _WORD(2**n_lanes - 1), []
        swap_mask = builder.mul(first_side, all_lanes_mask)
        # Emit all loads before any store, so that no load depends on a store.
        for offset in range(0, N_VECTOR_ENTRIES, n_lanes):
            position = builder.add(start, _WORD(offset))
            address = _get_vector_pointer(builder, column, position, n_lanes)
            side_bits = (
                _gather_sides(builder, sides, address, n_lanes)
                if sides_are_by_row
                else _load_sides(builder, sides, position, n_lanes)
            )
            is_second = builder.xor(side_bits, swap_mask)
            groups.append((builder.load(address, align=8), is_second))
        for entries, is_second in groups:
            # Whole vectors are written. What follows the selected entries is overwritten later.
            first_entries = compress(builder, entries, builder.xor(is_second, all_lanes_mask))
            builder.store(
                first_entries, _get_vector_pointer(builder, column, n_first, n_lanes), align=8
            )
            second_entries = compress(builder, entries, is_second)
            builder.store(
                second_entries, _get_vector_pointer(builder, scratch, n_second, n_lanes), align=8
            )
            n_moved = builder.ctpop(is_second)
            n_first = builder.sub(builder.add(n_first, _WORD(n_lanes)), n_moved)
            n_second = builder.add(n_second, n_moved)
        return context.make_tuple(builder, signature.return_type, [n_first, n_second])

    def type_call(
        typing: Any,
        column: Any,
        sides: Any,
        scratch: Any,
        side: Any,
        start: Any,
        n_first: Any,
        n_second: Any,
    ) -> Any:
        if not column.is_contig:
            return None
        return types.UniTuple(types.uint64, 2)(
            column, sides, scratch, *[types.uint64] * 4
        ), emit_code

    return intrinsic(type_call)


# The first looks up each entry's side by its row, and the second by its position.
partition_vector: Callable[..., Any] = Native(None, lambda: _compile_partition_vector(True))
partition_word_vector: Callable[..., Any] = Native(None, lambda: _compile_partition_vector(False))


def _load_sides(builder: Any, sides: Any, position: Any, n_lanes: int) -> Any:
    """Load the sides at consecutive positions, and return one bit per lane."""
    vector = ir.VectorType(ir.IntType(8), n_lanes)
    address = builder.bitcast(builder.gep(sides, [position]), vector.as_pointer())
    bits = builder.trunc(builder.load(address, align=1), ir.VectorType(_BIT, n_lanes))
    return builder.zext(builder.bitcast(bits, ir.IntType(n_lanes)), _WORD)


def _gather_sides(builder: Any, sides: Any, address: Any, n_lanes: int) -> Any:
    """Look up the side of each entry in a vector, and return one bit per lane."""
    halves, bits = builder.bitcast(address, _HALF.as_pointer()), _WORD(0)
    for lane in reversed(range(n_lanes)):
        tag = builder.zext(builder.load(builder.gep(halves, [_WORD(2 * lane)])), _WORD)
        side = builder.load(builder.gep(sides, [builder.lshr(tag, _WORD(1))]))
        bits = builder.add(builder.shl(bits, _WORD(1)), builder.zext(side, _WORD))
    return bits


def _compress_avx512(builder: Any, entries: Any, lane_mask: Any) -> Any:
    """Move the selected entries of eight to the front, with AVX-512's compress instruction."""
    mask = builder.bitcast(builder.trunc(lane_mask, ir.IntType(8)), ir.VectorType(_BIT, 8))
    return _call_intrinsic(builder, "avx512.mask.compress.v8i64", entries, entries, mask)


def _compress_avx2(builder: Any, entries: Any, lane_mask: Any) -> Any:
    """Move the selected entries of four to the front, with a table of AVX2 permutations."""
    halves = ir.VectorType(_HALF, 8)
    table = builder.module.globals.get("compress_permutations")
    if table is None:
        orders = [sorted(range(8), key=lambda i: not bits >> i // 2 & 1) for bits in range(16)]
        values = ir.Constant.literal_array([halves(order) for order in orders])
        table = ir.GlobalVariable(builder.module, values.type, "compress_permutations")
        table.initializer, table.global_constant, table.linkage = values, True, "internal"
    order = builder.load(builder.gep(table, [_WORD(0), lane_mask]))
    moved = _call_intrinsic(builder, "avx2.permd", builder.bitcast(entries, halves), order)
    return builder.bitcast(moved, entries.type)


def _get_vector_pointer(builder: Any, array: Any, index: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(array, [index]), ir.VectorType(_WORD, count).as_pointer())


def _call_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    function_type = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(
        builder.module.declare_intrinsic(f"llvm.x86.{name}", fnty=function_type), values
    )
