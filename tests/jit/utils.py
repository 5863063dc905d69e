"""Utilities that run a new interpreter and create an uncompiled kernel."""

import subprocess
import sys

from gaintree._jit.decorators import kernel


def run_python(code):
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def make_kernel():
    """Return a new dispatcher, which has only the disk cache, as in a new process."""

    def double(number):
        return 2 * number

    double.__module__ = "gaintree._jit.decorators"
    return kernel(double).compiled
