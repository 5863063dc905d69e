"""`python -m gaintree.precompile OUTPUT_DIRECTORY [GROUP ...]`, which the build hook runs."""

import sys
from pathlib import Path

from gaintree.precompile.jobs import DEFAULT_GROUPS, GROUPS
from gaintree.precompile.runner import compile_portable

if __name__ == "__main__":
    output_directory, *groups = sys.argv[1:]
    compile_portable(
        GROUPS if groups == ["all"] else groups or DEFAULT_GROUPS, Path(output_directory)
    )
