"""Compile kernels before their first use: when the package is built, or by `gaintree compile`."""
