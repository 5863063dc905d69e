"""Compile and cache kernels. No other package imports Numba or LLVM."""
