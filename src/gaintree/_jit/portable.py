"""The instruction set and the directory of the kernels that are compiled with the package."""

import sys
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from typing import NamedTuple

# Relative to the package. Virtual environments of two Python versions can share one checkout.
PRECOMPILED_PATH = f"_jit/precompiled/{sys.implementation.cache_tag}"

_X86_64_V3_FEATURES = (
    "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,"
    "+ssse3,+xsave"
)


class Processor(NamedTuple):
    """An LLVM target, in the terms of `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""

    name: str
    features: str


def get_precompiled_directory() -> Traversable:
    return resources.files("gaintree") / PRECOMPILED_PATH


@cache
def get_host_processor() -> Processor:
    from llvmlite import binding
    from numba.core import codegen

    return Processor(binding.get_host_cpu_name(), codegen.get_host_cpu_features())


def get_portable_processor() -> Processor:
    """Return x86-64-v3 (AVX2) if the host has it, and otherwise its architecture's baseline."""
    if set(_X86_64_V3_FEATURES.split(",")) <= set(get_host_processor().features.split(",")):
        return Processor("x86-64-v3", _X86_64_V3_FEATURES)
    return Processor("generic", "")
